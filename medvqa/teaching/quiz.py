"""One student's quiz. Each step names the case that it is about, so one that is sent twice does no harm."""

import math
from dataclasses import dataclass, field

from medvqa.errors import MedVQAError
from medvqa.findings import Point
from medvqa.teaching.cases import TeachingCase
from medvqa.teaching.grades import Grade
from medvqa.teaching.simulated_cases import SimulatedCase

MAX_MARKS = 500
Case = TeachingCase | SimulatedCase


@dataclass(frozen=True)
class Attempt:
    case: Case
    guess: Grade
    marks: tuple[Point, ...]  # in view pixels
    model_grade: Grade

    @property
    def right(self) -> bool | None:
        """None where there is no reference to be right against."""
        return None if self.case.reference is None else self.guess is self.case.reference


@dataclass(frozen=True)
class Score:
    cases: int  # those answered that have a reference
    student: int
    model: int


@dataclass
class Quiz:
    order: list[Case] = field(default_factory=list)  # of all rounds so far
    position: int = 0  # in `order`; one past its end at the summary
    marks: list[Point] = field(default_factory=list)  # on the current case, in view pixels
    attempts: dict[Case, Attempt] = field(default_factory=dict)
    problem: str = ""  # why the current case couldn't be read, which lets the student skip it

    @property
    def current(self) -> Case | None:
        """The case on the screen, answered or not. None before the start and at the summary."""
        return self.order[self.position] if self.position < len(self.order) else None

    @property
    def score(self) -> Score:
        scored = [attempt for attempt in self.attempts.values() if attempt.right is not None]
        return Score(
            len(scored),
            sum(attempt.guess is attempt.case.reference for attempt in scored),
            sum(attempt.model_grade is attempt.case.reference for attempt in scored),
        )

    def toggle_mark(self, case: Case, point: Point, reach: float) -> None:
        """Remove the nearest mark within `reach` of `point`, or else add one. Both are in view pixels."""
        if case != self.current or case in self.attempts:
            return
        nearest = min(self.marks, key=lambda mark: math.dist(mark, point), default=None)
        if nearest and math.dist(nearest, point) <= reach:
            self.marks.remove(nearest)
        elif len(self.marks) < MAX_MARKS:
            self.marks.append(point)
        else:
            raise MedVQAError(f"A case takes {MAX_MARKS} marks, so remove one first.")

    def answer(self, case: Case, guess: Grade, model_grade: Grade) -> bool:
        """Record the first answer to the current case. Returns whether this was it."""
        if case != self.current or case in self.attempts:
            return False
        self.attempts[case], self.problem = Attempt(case, guess, tuple(self.marks), model_grade), ""
        return True

    def move_on(self, case: Case) -> None:
        """Leave `case` for the next one, if it is the current one, and is answered or has a problem."""
        if case == self.current and (case in self.attempts or self.problem):
            self.position, self.marks, self.problem = self.position + 1, [], ""
