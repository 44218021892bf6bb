"""Everyday photos from clinics, by the group that their diagnosis puts them in."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from medvqa.answers.reading import Reading
from medvqa.answers.remarks import FLAGGED_FROM
from medvqa.errors import MedVQAError
from medvqa.inference.grounded import GroundedModel
from train.evaluation.metrics import share
from train.grounded.audit.figure import Figure, counted
from train.grounded.vision.corpus import clinic_samples

GRADED_0, GRADED_ABOVE, GRADED_LOW = "graded 0", "graded 1 or 2", "graded 0 or 1"
OUTCOMES = {
    "unreadable": (GRADED_LOW, "ungraded"),
    "hazy": (GRADED_LOW, "ungraded"),
    "edema": (GRADED_0, GRADED_ABOVE, "ungraded"),
    "normal": (
        *(GRADED_0, GRADED_ABOVE, "ungraded", "haemorrhages outlined", "cotton wool spots outlined"),
        *("drusen outlined", "marks outlined", "flagged referable", "flagged with another disease"),
    ),
    "drusen": (GRADED_ABOVE, "drusen outlined"),
    "look-alike": (GRADED_ABOVE, "scars outlined"),
    "referable": ("flagged referable",),
    "other": ("flagged with another disease",),
}


def clinics(model: GroundedModel, folder: Path) -> Iterator[Figure]:
    """The validation photos, which helped to set the thresholds, with the clinic to which nothing was fitted."""
    samples = [s for s in clinic_samples(folder, cache=Path()) if s.split != "train" and s.group in OUTCOMES]
    seen = defaultdict(list)
    for sample, reading in zip(samples, model.read_each(sample.path for sample in samples), strict=True):
        seen[sample.group].append((sample.split, _outcomes(reading)))
    for group, outcomes in OUTCOMES.items():
        unfitted = [happened for split, happened in seen[group] if split == "measure"]
        for outcome in outcomes if seen[group] else ():
            figure = counted(
                f"`{group}` {outcome}", share([outcome in happened for _, happened in seen[group]]), "Clinics"
            )
            if 0 < len(unfitted) < len(seen[group]):
                apart = f"{sum(outcome in happened for happened in unfitted)} of {len(unfitted)} from the unseen clinic"
                figure = replace(figure, result=f"{figure.result}; {apart}")
            yield figure


def _outcomes(reading: Reading | MedVQAError) -> set[str]:
    if isinstance(reading, MedVQAError) or (findings := reading.findings) is None:
        return {"ungraded"}
    grade = reading.summary.grade.value
    happened = {
        "ungraded": grade is None,
        GRADED_0: grade == "0",
        GRADED_LOW: grade in ("0", "1"),
        GRADED_ABOVE: grade in ("1", "2"),
        "flagged referable": reading.summary.referable.value == "yes",
        "flagged with another disease": (findings.other_disease or 0) >= FLAGGED_FROM,
        **{f"{finding.replace('_', ' ')} outlined": len(findings.spots(finding)) > 0 for finding in findings.margins},
    }
    return {outcome for outcome, it_did in happened.items() if it_did}
