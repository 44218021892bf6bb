"""The quiz: a student grades a case and marks its exudates before seeing the reference and the model's answer."""

import random
from dataclasses import dataclass, field

import numpy as np

from medvqa.answers.answer import Answer
from medvqa.answers.places import drawn_cells
from medvqa.answers.query import Finding
from medvqa.answers.reading import GRADE_QUESTION, Reading
from medvqa.errors import MedVQAError
from medvqa.files.masks import open_mask
from medvqa.findings import MAP_PX, Point, distances_from
from medvqa.overlay import Layer, circle, layers_of, lesion_outlines
from medvqa.region import Mask
from medvqa.teaching.cases import TeachingCase

MARK_RADIUS_PX = 24  # of the view; a mark hits if an exudate lies within it
MAX_MARKS = 50


@dataclass(frozen=True)
class Outcome:
    case: TeachingCase
    guess: int
    answer: Answer
    hits: int
    layers: list[Layer]

    @property
    def right(self) -> bool | None:
        """None where there is no reference to be right against."""
        return None if self.case.grade is None else self.guess == self.case.grade


@dataclass
class Quiz:
    remaining: list[int] = field(default_factory=list)
    current: int | None = None  # the index of the case that awaits a grade
    marks: list[Point] = field(default_factory=list)
    scored: int = 0
    student_right: int = 0
    model_right: int = 0

    def next_case(self, case_count: int) -> int:
        """Every case once, in random order, before any comes again."""
        self.remaining = self.remaining or random.sample(range(case_count), case_count)
        self.current, self.marks = self.remaining.pop(), []
        return self.current

    @property
    def open_case(self) -> int:
        if self.current is None:
            raise MedVQAError("Take the next case first.")
        return self.current

    def toggle_mark(self, point: Point) -> None:
        others = [mark for mark in self.marks if np.hypot(*np.subtract(mark, point)) > MARK_RADIUS_PX]
        self.marks = others if len(others) < len(self.marks) else [*self.marks, point][:MAX_MARKS]

    @property
    def layers(self) -> list[Layer]:
        return (
            [Layer("marks", "Your marks", [circle(mark, MARK_RADIUS_PX) for mark in self.marks])] if self.marks else []
        )

    def submit(self, guess: int, case: TeachingCase, reading: Reading) -> Outcome:
        answer = reading.ask(GRADE_QUESTION)
        layers = layers_of(reading, answer) + self.layers
        exudates = (
            reading.findings.margin(Finding.HARD_EXUDATES) > 0 if reading.findings else np.zeros((MAP_PX,) * 2, bool)
        )
        if case.mask:
            exudates = drawn_cells(Mask(open_mask(case.mask)), reading.view.frame, reading.photo_size)
            layers.insert(0, Layer("reference", "Reference exudates", lesion_outlines(exudates)))
        hits = sum(bool(exudates[distances_from(mark) <= MARK_RADIUS_PX].any()) for mark in self.marks)
        outcome = Outcome(case, guess, answer, hits, layers)
        if outcome.right is not None:
            self.scored += 1
            self.student_right += outcome.right
            self.model_right += answer.value == str(case.grade)
        self.current = None
        return outcome
