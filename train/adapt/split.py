"""Dividing a clinic's cases so that no patient stands on two sides."""

import hashlib
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from medvqa.errors import MedVQAError
from medvqa.teaching.cases import TeachingCase

TURNS = ("held-out", "validation", "training", "training")  # patients are dealt out in this order


def split_cases(cases: Sequence[TeachingCase], digests: Sequence[str], seed: int) -> list[str]:
    """Each case's part, one of TURNS. `digests` are of their files, since copies of a photo must stay together too.

    Patients with and without exudates are dealt out separately, so that every part has both.
    """
    patients = _patients(cases, digests)
    with_exudates = {patient for patient, case in zip(patients, cases, strict=True) if case.exudates}
    without = {patient for patient, case in zip(patients, cases, strict=True) if case.exudates is False} - with_exudates
    if min(len(with_exudates), len(without)) < len(TURNS):
        noun = "patients" if any(case.patient for case in cases) else "different photos"
        raise MedVQAError(
            f"Adapting needs at least {len(TURNS)} {noun} with exudates and {len(TURNS)} without, "
            f"and the table has {len(with_exudates)} and {len(without)}."
        )
    parts: dict[str, str] = {}
    for group in (with_exudates, without, set(patients) - with_exudates - without):
        shuffled = sorted(group, key=lambda patient: hashlib.sha256(f"{seed} {patient}".encode()).digest())
        parts |= {patient: TURNS[turn % len(TURNS)] for turn, patient in enumerate(shuffled)}
    return [parts[patient] for patient in patients]


def _patients(cases: Sequence[TeachingCase], digests: Sequence[str]) -> list[str]:
    """For each case, the first digest among those that share its patient or its file, however indirectly."""
    names = [case.patient or digest for case, digest in zip(cases, digests, strict=True)]
    nodes, (files, people) = np.unique([digests, names], return_inverse=True)
    links = coo_array((np.ones(len(cases)), (files, people)), shape=(len(nodes), len(nodes)))
    groups = connected_components(links, directed=False)[1][files].tolist()
    first = dict(sorted(zip(groups, digests, strict=True), reverse=True))
    return [first[group] for group in groups]
