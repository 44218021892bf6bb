"""A photo that a model has read, ready for questions."""

import io
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from medvqa.answers.answer import Answer, Summary
from medvqa.answers.query import Finding
from medvqa.errors import MedVQAError
from medvqa.files.masks import check_mask_shape
from medvqa.findings import Correction, Findings
from medvqa.overlay import draw_overlay
from medvqa.region import Mask, Region, RegionSource, as_region
from medvqa.retina.view import View

MAX_QUESTION_CHARACTERS = 500
GRADE_QUESTION = "What is the diabetic macular edema grade for this image?"
NO_FINDINGS = "The paper's model finds no lesions or landmarks"
STRETCHED = "The square mask was stretched over the whole photo."


@dataclass(frozen=True, eq=False, repr=False)
class Reading(ABC):
    """Immutable, so threads can share one. A recipe that has findings overrides the methods that need them."""

    photo_size: tuple[int, int]  # (width, height) of the upright photo
    view: View
    findings: Findings | None  # None if the picture can't be read, or the recipe has no evidence map
    laterality: str | None = field(default=None, kw_only=True)  # "left" or "right", if the file records it

    def __init_subclass__(cls) -> None:
        cls.__repr__ = Reading.__repr__  # type: ignore[method-assign]  # or @dataclass would print every array

    def ask(self, question: str, region: RegionSource = None, after: Answer | None = None) -> Answer:
        """Answer or decline. Input that can't be used raises MedVQAError.

        `region` is a name, a circle as (x, y, r) or `circle:x,y,r` in the upright photo's pixels, or a mask as a file
        or an array. A place named in the question wins over it. A follow-up takes what it leaves out from `after`.
        """
        if after is not None and not isinstance(after, Answer):
            raise MedVQAError(f"`after` is an earlier answer, not {type(after).__name__}.")
        question, chosen = checked_question(question), as_region(region)
        if isinstance(chosen, Mask):
            check_mask_shape(chosen.pixels, self.photo_size)
        return self._finished(self._answer_after(question, chosen, after), question)

    def ask_again(self, answer: Answer) -> Answer:
        """This reading's answer to what an earlier answer was asked, such as after a correction."""
        return self.ask(answer.question, answer.region)

    @property
    def summary(self) -> Summary:
        """The DME risk grade, the eye, and whether there is referable retinopathy."""
        declined = Answer(None, None, None, "", f"{NO_FINDINGS}, so it can't tell.")
        return Summary(self.ask(GRADE_QUESTION), declined, declined)

    def corrected(self, correction: Correction) -> "Reading":
        """A new reading with one more correction. This one is unchanged, so keeping it is the undo."""
        raise MedVQAError(f"{NO_FINDINGS}, so there is nothing to correct.")

    @property
    def mask_names(self) -> tuple[str, ...]:
        """What `mask` can give."""
        return ()

    def mask(self, name: Finding | str) -> np.ndarray:
        """A finding, or "unreadable", as (height, width) bool of the upright photo."""
        raise MedVQAError(f"{NO_FINDINGS}, so it has no masks.")

    def lesions(self, name: Finding | str) -> list[dict[str, Any]]:
        """A flat record for each outline of a finding, in the upright photo's pixels."""
        raise MedVQAError(f"{NO_FINDINGS}, so it has none to list.")

    def measurements(self) -> dict[str, Any]:
        """A flat row with the keys of `measurements.COLUMNS`. What would be declined is None."""
        raise MedVQAError(f"{NO_FINDINGS}, so it has no measurements.")

    def __repr__(self) -> str:
        grade, eye, referable = self.summary
        parts = [
            f"{eye.value} eye" if eye.value else "",
            f"DME risk grade {grade.value}" if grade.value else "ungraded",
            f"referable retinopathy: {referable.value}" if referable.value else "",
        ]
        return f"<Reading of a {self.photo_size[0]} × {self.photo_size[1]} photo: {', '.join(filter(None, parts))}>"

    def _repr_png_(self) -> bytes:
        return self._png(self.summary.grade)

    def _png(self, answer: Answer) -> bytes:
        file = io.BytesIO()
        draw_overlay(self, answer).save(file, "PNG")
        return file.getvalue()

    def _finished(self, answer: Answer, question: str) -> Answer:
        is_stretched = isinstance(answer.region, Mask) and check_mask_shape(answer.region.pixels, self.photo_size)
        explanation = f"{answer.explanation} {STRETCHED}" if is_stretched else answer.explanation
        # Not the bound method, which `dataclasses.asdict` would copy along with the model.
        return replace(answer, explanation=explanation, question=question, draw_png=lambda shown: self._png(shown))

    def _answer_after(self, question: str, region: Region | None, after: Answer | None) -> Answer:
        """For a recipe that has no follow-ups."""
        return replace(self._answer(question, region), region=region)

    @abstractmethod
    def _answer(self, question: str, region: Region | None) -> Answer: ...


def checked_question(question: str) -> str:
    """The question on one line, without invisible characters."""
    if not isinstance(question, str):
        raise MedVQAError(f"A question is text, not {type(question).__name__}.")
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise MedVQAError(f"The question has {len(question)} characters, and the limit is {MAX_QUESTION_CHARACTERS}.")
    printable = "".join(character for character in " ".join(question.split()) if character.isprintable()).strip()
    if not printable:
        raise MedVQAError("The question is empty.")
    return printable


def no_region_chosen() -> MedVQAError:
    return MedVQAError("The question is about “this region”, but no region was chosen.")
