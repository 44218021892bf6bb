"""What a student is shown of a case once they have answered it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from medvqa.answers.answer import Answer
from medvqa.answers.places import drawn_cells
from medvqa.answers.query import Finding
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.findings import Point, distances_from
from medvqa.overlay import Layer, circle, layers_of, lesion_outlines
from medvqa.region import Mask
from medvqa.teaching.quiz import Case

if TYPE_CHECKING:
    from medvqa.inference.model import Model

# Both in view pixels.
MARK_RADIUS_PX = 9
HIT_WITHIN_PX = 16


@dataclass(frozen=True, eq=False)
class Review:
    """The same for every student, and small enough to keep."""

    answer: Answer  # the model's grade
    layers: list[Layer]  # its evidence, over the reference's outlines
    exudates: np.ndarray | None  # (MAP_PX, MAP_PX) bool: the reference's, else the model's, if it outlines any
    has_reference_outlines: bool

    @classmethod
    def of(cls, case: Case, model: Model) -> Review:
        reading = model.read(case.source)
        answer = reading.ask(GRADE_QUESTION)
        layers = layers_of(reading, answer)
        exudates = reading.findings.margin(Finding.HARD_EXUDATES) > 0 if reading.findings else None
        if (mask := case.exudate_mask()) is not None:
            exudates = drawn_cells(Mask(mask), reading.view.frame, reading.photo_size)
            if exudates.any():
                layers.insert(0, Layer("reference", "Reference exudates", lesion_outlines(exudates)))
        return cls(replace(answer, evidence=None), layers, exudates, mask is not None)

    def hits(self, marks: Sequence[Point]) -> int | None:
        """How many marks, in view pixels, are on exudates. None if there is nothing to compare them with."""
        if self.exudates is None:
            return None
        return sum(bool(self.exudates[distances_from(mark) <= HIT_WITHIN_PX].any()) for mark in marks)


def mark_layers(marks: Sequence[Point]) -> list[Layer]:
    return [Layer("marks", "Your marks", [circle(mark, MARK_RADIUS_PX) for mark in marks])] if marks else []
