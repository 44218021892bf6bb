"""An answer and its evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from medvqa.answers.confidence import percent
from medvqa.answers.query import Finding, Query
from medvqa.region import Region

BORDERLINE_BELOW = 0.7
CONFIDENCE_WORDS = ((0.9, "high"), (BORDERLINE_BELOW, "moderate"), (0.0, "borderline"))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What to draw. Maps are (MAP_PX, MAP_PX) bool and cover the reading's view; points are in view pixels."""

    counted: Mapping[Finding, np.ndarray]  # for each finding asked about, the numbers of the spots that it rests on
    area: np.ndarray | None  # where it looked; None for the whole photo
    found: np.ndarray  # those spots' cells in that area
    decisive: tuple[float, float] | None = None  # on the lesion that settles the answer

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(self.counted)

    @property
    def finding(self) -> Finding:
        """The first of them."""
        return self.findings[0]


def merged(parts: Sequence[Evidence | None]) -> Evidence | None:
    """The evidence of several answers together."""
    given = [part for part in parts if part]
    if len(given) < 2:
        return given[0] if given else None
    counted: dict[Finding, np.ndarray] = {}
    for finding, numbers in (item for part in given for item in part.counted.items()):
        counted[finding] = np.union1d(counted.get(finding, numbers), numbers)
    areas = [part.area for part in given if part.area is not None]
    found = reduce(np.logical_or, (part.found for part in given))
    decisive = next((part.decisive for part in given if part.decisive), None)
    return Evidence(counted, reduce(np.logical_or, areas) if areas else None, found, decisive)


@dataclass(frozen=True, repr=False)
class Answer:
    value: str | None  # "yes", "no", a grade, a number or a few words; None when declined
    confidence: float | None  # the probability that the value is right; None when declined
    answerability: float | None  # 0 to 1; None from a recipe that has no such score
    understood: str  # the question as it was understood; empty if it wasn't
    explanation: str  # the answer in words, or why there is none and what to do
    corrected: bool = False  # whether it rests on a user's corrections
    queries: tuple[Query, ...] = ()  # what was asked, with whatever a follow-up carried over
    evidence: Evidence | None = field(default=None, compare=False)
    suggestion: str = ""  # for a declined question, the nearest one that can be asked
    question: str = field(default="", compare=False)  # as it was typed
    region: Region | None = field(default=None, compare=False)  # the chosen region, if the answer used it
    draw_png: Callable[["Answer"], bytes] | None = field(default=None, compare=False)  # for notebooks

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
        """The documented fields, as `medvqa ask --json` prints them."""
        names = ("status", "value", "confidence", "answerability", "understood", "text", "corrected")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        result = "declined" if self.confidence is None else f"{self.value!r}, confidence {percent(self.confidence)}"
        return f"<Answer {result}: {self.text}>"

    def _repr_png_(self) -> bytes | None:
        return self.draw_png(self) if self.draw_png else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "draw_png": None}  # which holds the reading, and through it the model


class Summary(NamedTuple):
    """The three answers that head a photo's results."""

    grade: Answer  # "0", "1" or "2"
    eye: Answer  # "left" or "right"
    referable: Answer  # diabetic retinopathy: "yes" or "no"
