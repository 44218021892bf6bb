"""An answer and its evidence."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from medvqa.answers.query import Finding, Query

BORDERLINE_BELOW = 0.7
CONFIDENCE_WORDS = ((0.9, "high"), (BORDERLINE_BELOW, "moderate"), (0.0, "borderline"))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What to draw. Masks are (MAP_PX, MAP_PX) bool and cover the reading's view; points are in view pixels."""

    finding: Finding
    area: np.ndarray | None  # where it looked; None for the whole photo
    found: np.ndarray  # the finding's pixels in that area
    decisive: tuple[float, float] | None = None  # on the lesion that settles the answer


@dataclass(frozen=True)
class Answer:
    value: str | None  # "yes", "no", a grade, a number or a word; None when declined
    confidence: float | None  # the probability that the value is right; None when declined
    answerability: float | None  # 0 to 1; None from a recipe that has no such score
    understood: str  # the question as it was understood; empty if it wasn't
    explanation: str  # the answer in words, or why there is none and what to do
    corrected: bool = False  # whether it rests on a user's corrections
    query: Query | None = None
    evidence: Evidence | None = field(default=None, repr=False, compare=False)

    @property
    def status(self) -> str:
        return "declined" if self.value is None else "answered"

    @property
    def text(self) -> str:
        parts = (self.understood, self.explanation, "This follows your corrections." if self.corrected else "")
        return " ".join(part for part in parts if part)

    @property
    def confidence_words(self) -> str:
        confidence = self.confidence
        return "" if confidence is None else next(words for floor, words in CONFIDENCE_WORDS if confidence >= floor)

    def to_dict(self) -> dict[str, Any]:
        names = ("status", "value", "confidence", "answerability", "understood", "text", "corrected")
        return {name: getattr(self, name) for name in names}
