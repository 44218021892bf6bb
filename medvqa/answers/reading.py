"""A photo that a model has read, ready for questions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from medvqa.answers.answer import Answer
from medvqa.errors import MedVQAError
from medvqa.findings import Findings
from medvqa.region import Region, RegionSource, as_region
from medvqa.retina.view import View

MAX_QUESTION_CHARACTERS = 500
GRADE_QUESTION = "What is the diabetic macular edema grade for this image?"


@dataclass(frozen=True, eq=False)
class Reading(ABC):
    """Immutable, so threads can share one."""

    photo_size: tuple[int, int]  # (width, height) of the upright photo
    view: View
    findings: Findings | None  # None if the picture can't be read, or the recipe has no evidence map

    def ask(self, question: str, region: RegionSource = None) -> Answer:
        """Answer or decline. `region` is a name, `circle:x,y,r`, or a mask as a file or an array.

        A place named in the question wins over `region`. Input that can't be used raises MedVQAError.
        """
        return self._answer(checked_question(question), as_region(region))

    @abstractmethod
    def _answer(self, question: str, region: Region | None) -> Answer: ...


def checked_question(question: str) -> str:
    """The question on one line, without invisible characters."""
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise MedVQAError(f"The question has {len(question)} characters, and the limit is {MAX_QUESTION_CHARACTERS}.")
    printable = "".join(character for character in " ".join(question.split()) if character.isprintable()).strip()
    if not printable:
        raise MedVQAError("The question is empty.")
    return printable


def no_region_chosen() -> MedVQAError:
    return MedVQAError("The question is about “this region”, but no region was chosen.")
