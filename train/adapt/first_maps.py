"""What the starting model makes of a clinic's photos, before any threshold."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from medvqa.answers.query import Finding
from medvqa.errors import MedVQAError
from medvqa.files.masks import check_mask_shape
from medvqa.findings import MAP_PX
from medvqa.inference.grounded import GroundedModel
from medvqa.inference.image.reader import prepare
from medvqa.teaching.cases import TeachingCase

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class MappedPhoto:
    """A labelled photo with the lesion network's output. Maps are (MAP_PX, MAP_PX) and cover the view."""

    has_exudates: bool
    contrast: np.ndarray  # (VIEW_PX, VIEW_PX, 3): the network's input
    retina: np.ndarray  # bool
    logits: dict[Finding, np.ndarray]  # for each of the network's channels, in order
    marks: np.ndarray | None  # the share of each cell that the case's mask marks, if it has one


def mapped_photos(model: GroundedModel, cases: Sequence[TeachingCase]) -> Iterator[MappedPhoto]:
    """One at a time, for the cases that say whether they have exudates. One that is declined whole is left out."""
    labels = set()
    for case in (case for case in cases if case.exudates is not None):
        try:
            reading, mask = model.read(case.path), case.exudate_mask()
            if reading.findings is None:
                raise MedVQAError(reading.summary.grade.explanation)
            if mask is not None and mask.any():
                check_mask_shape(mask, reading.photo_size)
        except MedVQAError as error:
            log.warning("%s is left out. %s", case.origin, error)
            continue
        view, size = reading.view, reading.photo_size
        marks = None if mask is None else view.frame.cut(mask * np.uint8(255), size, MAP_PX) / np.float32(255)
        labels.add(case.exudates)
        [logits] = model.image.lesion_maps([prepared := prepare(view)])
        yield MappedPhoto(bool(case.exudates), prepared.contrast, view.retina[::2, ::2], logits, marks)
    if len(labels) < 2:
        raise MedVQAError("Too few of the photos can be read: adapting needs some with exudates and some without.")
