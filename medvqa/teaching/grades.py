"""The grades that a student, a reference or the model can give, and the rule behind them."""

import math
from enum import StrEnum

from medvqa.answers.answer import Answer
from medvqa.answers.places import FOVEA_RADIUS_DD


class Grade(StrEnum):
    ZERO = "0"
    ONE = "1"
    TWO = "2"
    UNGRADABLE = "ungradable"

    @property
    def label(self) -> str:
        return "Can't be graded" if self is Grade.UNGRADABLE else f"Grade {self}"


# Each is true of its own grade alone.
MEANINGS = {
    Grade.ZERO: "no hard exudates anywhere",
    Grade.ONE: "hard exudates, all farther than 1 disc diameter from the fovea",
    Grade.TWO: "hard exudates within 1 disc diameter of the fovea",
    Grade.UNGRADABLE: "the macula can't be seen well enough",
}


def grade_by_rule(nearest_dd: float) -> Grade:
    """The grade of a readable photo whose nearest hard exudate is this far from the fovea: infinite if it has none."""
    if math.isinf(nearest_dd):
        return Grade.ZERO
    return Grade.TWO if nearest_dd <= FOVEA_RADIUS_DD else Grade.ONE


def grade_given(answer: Answer) -> Grade:
    """The grade in a model's answer to the grade question. Declining it is the answer "can't be graded"."""
    return Grade(answer.value) if answer.value in set(Grade) else Grade.UNGRADABLE
