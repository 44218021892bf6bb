"""One open photo: its questions, the chosen region and the corrections. Points and radii are in view pixels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import cv2
import numpy as np

from medvqa.answers.answer import Answer
from medvqa.answers.grounded_reading import GroundedReading
from medvqa.answers.place_words import words_for
from medvqa.answers.places import area_of, drawn_cells
from medvqa.answers.query import LESIONS, Finding, Place
from medvqa.answers.reading import GRADE_QUESTION, Reading, checked_question
from medvqa.errors import MedVQAError
from medvqa.files.masks import check_mask_shape, open_mask
from medvqa.files.photo import PhotoSource, open_photo
from medvqa.findings import Correction, Point
from medvqa.overlay import Layer, layers_of, outlines_of
from medvqa.region import Circle, Mask, Region
from medvqa.results import REFERABLE_QUESTION
from medvqa.retina.display import retina_jpeg
from medvqa.ui.notes import MASK_PX, MAX_CORRECTIONS, MAX_QUESTIONS, Asked, Notes, region_of, written

if TYPE_CHECKING:
    from medvqa.inference.model import Model

DISPLAY_PX = 1400
EYE_QUESTION = "Which eye is this?"


@dataclass(frozen=True, eq=False)
class ReadPhoto:
    """All that is kept of a file."""

    reading: Reading  # without corrections
    picture: bytes  # the view as a JPEG of DISPLAY_PX
    compared: Reading | None = None  # by a second model
    simulated: bool = False
    credit: str = ""

    @classmethod
    def of(cls, source: PhotoSource, model: Model, other: Model | None = None) -> ReadPhoto:
        photo = open_photo(source)
        reading = model.read(photo)
        return cls(reading, retina_jpeg(photo, reading.view, DISPLAY_PX), other.read(photo) if other else None)


@dataclass(frozen=True)
class Exchange:
    """Its answers lack their evidence, which is large and quick to derive again."""

    question: str
    region: Region | None  # the chosen region, if the answer is about it
    answer: Answer
    compared: Answer | None


class Consultation:
    """Every change is written to `notes`, and one that raises MedVQAError changes nothing."""

    def __init__(self, photo: ReadPhoto, notes: Notes | None = None) -> None:
        self.photo = photo
        self.notes = notes or Notes()
        self.compared_grade = photo.compared.ask(GRADE_QUESTION) if photo.compared else None
        self._adopt(reduce(_corrected, self.notes.corrections, photo.reading))

    @classmethod
    def open(cls, model: Model, source: PhotoSource, label: str = "") -> Consultation:
        consultation = cls(ReadPhoto.of(source, model))
        consultation.notes.label = label
        return consultation

    @property
    def picture(self) -> bytes:
        return self.photo.picture

    @property
    def region(self) -> Region | None:
        """The region in force, which "this region" means."""
        return region_of(self.notes.region)

    @property
    def shown_question(self) -> str:
        return GRADE_QUESTION if self.notes.shown is None else self.history[self.notes.shown].question

    def ask(self, question: str) -> None:
        """It may follow up the answer that is shown, or else the last one."""
        notes, question = self.notes, checked_question(question)
        if len(self.history) >= MAX_QUESTIONS:
            raise MedVQAError(f"A photo takes {MAX_QUESTIONS} questions.")
        latest = len(self.history) - 1 if self.history else None
        asked = Asked(question=question, region=notes.region, after=latest if notes.shown is None else notes.shown)
        self.shown = self._answer(asked)
        self.history.append(self._exchange(asked, self.shown))
        notes.questions.append(asked)
        notes.shown = len(self.history) - 1

    def was_just_asked(self, question: str) -> bool:
        """Whether the last answer is on screen, and is to this very question."""
        return self.notes.shown == len(self.history) - 1 and self.history[-1].question == checked_question(question)

    def show(self, index: int | None) -> None:
        """Put an earlier answer's evidence on the photo, with its region in force. None is the grade."""
        if index is None or not 0 <= index < len(self.history):
            self.shown, self.notes.shown = self.grade, None
            return
        self.shown, self.notes.shown = self.answer_with_evidence(index), index
        if self.history[index].region is not None:
            self.notes.region = self.notes.questions[index].region

    def answer_with_evidence(self, index: int) -> Answer:
        return self._answer(self.notes.questions[index])

    def choose(self, region: str) -> None:
        """By its name or as `written`. An empty text clears it."""
        self.notes.region = "" if region_of(region) is Place.WHOLE else region
        self.show(None)  # an answer about the last region must not seem to be about this one

    def choose_circle(self, centre: Point, radius: float) -> None:
        frame = self.reading.view.frame
        self.choose(written(Circle(*frame.to_photo(*centre), radius / frame.scale)))

    def resize_circle(self, radius: float) -> None:
        if isinstance(circle := self.region, Circle):
            self.choose_circle(self.reading.view.frame.to_view(circle.x, circle.y), radius)

    def paint(self, stroke: list[Point], radius: float) -> None:
        """Add a brush stroke to the marked region, or start one."""
        frame, (width, height) = self.reading.view.frame, _mask_size(*self.reading.photo_size)
        canvas = np.zeros((height, width), np.uint8)
        if isinstance(marked := self.region, Mask):
            canvas |= cv2.resize(marked.pixels.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
        zoom = width / self.reading.photo_size[0]
        points = np.floor(np.array([frame.to_photo(*point) for point in (stroke[0], *stroke)]) * zoom).astype(np.int32)
        cv2.polylines(canvas, [points], False, 1, max(1, round(2 * radius / frame.scale * zoom)))
        if not canvas.any():
            raise MedVQAError("That stroke is outside the photo.")
        self.choose(written(Mask(canvas.view(bool))))

    def choose_mask(self, file: bytes) -> None:
        marked = open_mask(file)
        check_mask_shape(marked, self.reading.photo_size)
        size = _mask_size(marked.shape[1], marked.shape[0])
        self.choose(written(Mask(cv2.resize(marked.astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA) > 0)))

    def correct(self, action: str, point: Point, added: Finding = Finding.HARD_EXUDATES) -> None:
        """`added` is the kind for "add lesion". What is dismissed is the outline at the point."""
        if len(self.notes.corrections) >= MAX_CORRECTIONS:
            raise MedVQAError(f"A photo takes {MAX_CORRECTIONS} corrections.")
        evidence = self.shown.evidence
        outlined = evidence.finding if evidence and evidence.finding in LESIONS else Finding.HARD_EXUDATES
        finding = {"add lesion": added, "dismiss lesion": outlined}.get(action, Finding.HARD_EXUDATES)
        correction = Correction(action, *self.reading.view.frame.to_photo(*point), finding)
        reading = _corrected(self.reading, correction)
        self.notes.corrections.append(correction)
        self._adopt(reading)

    def undo(self) -> None:
        del self.notes.corrections[-1:]
        self._adopt(reduce(_corrected, self.notes.corrections, self.photo.reading))

    @property
    def layers(self) -> list[Layer]:
        """The shown answer's evidence, and always the region in force."""
        layers = layers_of(self.reading, self.shown)
        if (cells := self.cells_of(self.region)) is None:
            return layers
        area = self.shown.evidence.area if self.shown.evidence else None
        if area is not None and not (area & ~cells).any() and self._shown_region is not None:
            layers = [layer for layer in layers if layer.kind != "region"]  # it would be drawn twice
        return [Layer("region", "Chosen region", outlines_of(cells)), *layers]

    @property
    def region_words(self) -> str:
        return words_for(self.region or Place.WHOLE)

    def cells_of(self, region: Region | None) -> np.ndarray | None:
        """(MAP_PX, MAP_PX) bool, or None if there is no region or nothing to place it by."""
        reading = self.reading
        if isinstance(region, Circle | Mask):
            return drawn_cells(region, reading.view.frame, reading.photo_size)
        if region is None or reading.findings is None:
            return None
        return area_of(region, reading.findings, reading.view.frame, reading.photo_size).cells

    @property
    def _shown_region(self) -> Region | None:
        return None if self.notes.shown is None else self.history[self.notes.shown].region

    def _adopt(self, reading: Reading) -> None:
        self.reading = reading
        self.grade = self.shown = reading.ask(GRADE_QUESTION)  # `shown` has its evidence on the photo
        findings = reading.findings
        self.eye = reading.ask(EYE_QUESTION).value if findings else None
        self.referable = reading.ask(REFERABLE_QUESTION) if findings and findings.referable is not None else None
        self.history: list[Exchange] = []
        for asked in self.notes.questions:
            self.history.append(self._exchange(asked, self._answer(asked)))
        self.show(self.notes.shown)

    def _answer(self, asked: Asked) -> Answer:
        return self.reading.ask(asked.question, region_of(asked.region))

    def _exchange(self, asked: Asked, answer: Answer) -> Exchange:
        region = region_of(asked.region)
        compared = self.photo.compared.ask(asked.question, region) if self.photo.compared else None
        used = region is not None and words_for(region) in answer.understood
        return Exchange(
            asked.question,
            region if used else None,
            replace(answer, evidence=None),
            compared and replace(compared, evidence=None),
        )


def _corrected(reading: Reading, correction: Correction) -> Reading:
    if not isinstance(reading, GroundedReading):
        raise MedVQAError("This recipe has no evidence map to correct.")
    return reading.corrected(correction)


def _mask_size(width: int, height: int) -> tuple[int, int]:
    shrink = MASK_PX / max(width, height)
    return max(1, round(width * shrink)), max(1, round(height * shrink))
