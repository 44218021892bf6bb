"""A photo's row in a table of results, and the order of a table of grades. The page and `medvqa batch` share them."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

from medvqa.answers.reading import Reading
from medvqa.answers.remarks import other_disease
from medvqa.errors import MedVQAError

if TYPE_CHECKING:
    from medvqa.answers.answer import Answer


@dataclass(frozen=True)
class Result:
    """An answer as the cells of a table. The last three are filled in beside a grade alone."""

    status: str  # answered, declined or error
    answer: str = ""
    confidence: str = ""
    answerability: str = ""
    text: str = ""
    referable: str = ""  # retinopathy: yes, no, or empty if that was declined
    referable_confidence: str = ""
    other_disease: str = ""  # yes, or empty: the model can't rule other diseases out

    @classmethod
    def of(cls, answer: Answer) -> Result:
        return cls(
            answer.status, answer.value or "", _score(answer.confidence), _score(answer.answerability), answer.text
        )

    @classmethod
    def failed(cls, cause: MedVQAError | str) -> Result:
        return cls("error", text=str(cause))


GRADE_COLUMNS = tuple(field.name for field in fields(Result))
ANSWER_COLUMNS = GRADE_COLUMNS[: GRADE_COLUMNS.index("referable")]


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.4f}"


def grade_reading(reading: Reading) -> Result:
    """A photo's DME risk grade, with the flags for retinopathy and other disease where the model has them."""
    summary = reading.summary
    return replace(
        Result.of(summary.grade),
        referable=summary.referable.value or "",
        referable_confidence=_score(summary.referable.confidence),
        other_disease="yes" if reading.findings and other_disease(reading.findings) else "",
    )


def urgency(result: Result) -> tuple[bool, ...]:
    """Sort key for a table of grades, most urgent first.

    Grade 2 leads, then the flags, then the photos that a person must grade, then grades 1 and 0.
    """
    reasons = (
        result.answer == "2",
        result.referable == "yes",
        result.other_disease == "yes",
        result.status == "declined",
        result.status == "error",
        result.answer == "1",
        result.referable != "no",
    )
    return tuple(not reason for reason in reasons)
