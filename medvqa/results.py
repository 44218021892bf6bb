"""A photo's row in a table of results, and the order of a table of grades. The page and `medvqa batch` share them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields, replace
from typing import TYPE_CHECKING

from medvqa.answers.reading import GRADE_QUESTION, Reading
from medvqa.errors import MedVQAError
from medvqa.files.photo import PhotoSource
from medvqa.files.tables import csv_file

if TYPE_CHECKING:
    from medvqa.answers.answer import Answer
    from medvqa.inference.model import Model

REFERABLE_QUESTION = "Is there referable diabetic retinopathy?"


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
    result, findings = Result.of(reading.ask(GRADE_QUESTION)), reading.findings
    if findings is None or findings.referable is None:  # a paper model would say yes or no to anything
        return result
    referable = reading.ask(REFERABLE_QUESTION)
    return replace(
        result,
        referable=referable.value or "",
        referable_confidence=_score(referable.confidence),
        other_disease="yes" if (findings.other_disease or 0) > 0.5 else "",
    )


def grade_photo(model: Model, source: PhotoSource) -> Result:
    """One photo's row in a table of grades. A file that can't be read gives an `error` row."""
    try:
        return grade_reading(model.read(source))
    except MedVQAError as error:
        return Result.failed(error)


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


def grades_csv(grades: Iterable[tuple[str, Result]]) -> bytes:
    """A CSV file of grades, most urgent first, from (name, result) pairs in any order."""
    ordered = sorted(grades, key=lambda grade: (urgency(grade[1]), grade[0]))
    return csv_file(("image", *GRADE_COLUMNS), ((name, *astuple(result)) for name, result in ordered))
