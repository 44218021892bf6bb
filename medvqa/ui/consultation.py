"""One open photo: its questions, the chosen region and the corrections. Points and radii are in view pixels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import cv2
import numpy as np

from medvqa.answers.answer import Answer
from medvqa.answers.place_words import words_for
from medvqa.answers.places import area_of, drawn_cells
from medvqa.answers.query import Finding, Place
from medvqa.answers.reading import Reading, checked_question
from medvqa.errors import MedVQAError
from medvqa.files.masks import check_mask_shape, open_mask
from medvqa.files.photo import PhotoSource, open_photo
from medvqa.findings import Correction, Point
from medvqa.overlay import Layer, layers_of, outlines_of
from medvqa.region import Circle, Mask, Region
from medvqa.retina.display import retina_jpeg
from medvqa.ui.notes import MASK_PX, MAX_CORRECTIONS, MAX_QUESTIONS, Asked, Notes, region_of, written

if TYPE_CHECKING:
    from medvqa.inference.model import Model

DISPLAY_PX = 1400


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

    answer: Answer
    compared: Answer | None


class Consultation:
    """Every change is written to `notes`, and one that raises MedVQAError changes nothing."""

    def __init__(self, photo: ReadPhoto, notes: Notes | None = None) -> None:
        self.photo = photo
        self.notes = notes or Notes()
        self.compared_grade = photo.compared.summary.grade if photo.compared else None
        self._adopt(self._corrected_reading())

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

    def ask(self, question: str) -> None:
        """It may follow up the answer that is shown, or else the last one."""
        notes, question = self.notes, checked_question(question)
        if len(self.history) >= MAX_QUESTIONS:
            raise MedVQAError(f"A photo takes {MAX_QUESTIONS} questions.")
        latest = len(self.history) - 1 if self.history else None
        asked = Asked(question=question, region=notes.region, after=latest if notes.shown is None else notes.shown)
        self.shown = self._add_exchange(asked)
        if self.shown.region is not None and not asked.region and asked.after is not None:  # carried over
            notes.region = asked.region = notes.questions[asked.after].region
        notes.questions.append(asked)
        notes.shown = len(self.history) - 1

    def was_just_asked(self, question: str) -> bool:
        """Whether the last answer is on screen, and is to this very question."""
        return self.notes.shown == len(self.history) - 1 and self.shown.question == checked_question(question)

    def show(self, index: int | None) -> None:
        """Put an earlier answer's evidence on the photo, with its region in force. None is the grade."""
        if index is None or not 0 <= index < len(self.history):
            self.shown, self.notes.shown = self.grade, None
            return
        self.shown, self.notes.shown = self.answer_with_evidence(index), index
        if self.shown.region is not None:
            self.notes.region = self.notes.questions[index].region

    def answer_with_evidence(self, index: int) -> Answer:
        return self.reading.ask_again(self.history[index].answer)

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
        finding = added if action == "add lesion" else Finding.HARD_EXUDATES
        if action == "dismiss lesion" and self.reading.findings:
            outlined = self.reading.findings.finding_near(point, [one.finding for one in self.layers if one.finding])
            if outlined is None:
                raise MedVQAError("There is no outlined lesion at that point.")
            finding = outlined
        correction = Correction(action, *self.reading.view.frame.to_photo(*point), finding)
        reading = self.reading.corrected(correction)
        self.notes.corrections.append(correction)
        self._adopt(reading)

    def undo(self) -> None:
        del self.notes.corrections[-1:]
        self._adopt(self._corrected_reading())

    @property
    def layers(self) -> list[Layer]:
        """The shown answer's evidence, and always the region in force."""
        layers = layers_of(self.reading, self.shown)
        if (cells := self.cells_of(self.region)) is None:
            return layers
        area = self.shown.evidence.area if self.shown.evidence else None
        if area is not None and not (area & ~cells).any() and self.shown.region is not None:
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

    def _corrected_reading(self) -> Reading:
        return reduce(lambda reading, one: reading.corrected(one), self.notes.corrections, self.photo.reading)

    def _adopt(self, reading: Reading) -> None:
        self.reading = reading
        self.grade, eye, referable = reading.summary
        self.eye = eye.value
        self.referable = referable if reading.findings and reading.findings.referable is not None else None
        self.shown = self.grade  # the answer whose evidence is on the photo
        self.history: list[Exchange] = []
        for asked in self.notes.questions:
            self._add_exchange(asked)
        self.show(self.notes.shown)

    def _add_exchange(self, asked: Asked) -> Answer:
        earlier = self.history[asked.after] if asked.after is not None and asked.after < len(self.history) else None
        region, compared = region_of(asked.region), None
        answer = self.reading.ask(asked.question, region, earlier.answer if earlier else None)
        if self.photo.compared:
            try:
                compared = _light(
                    self.photo.compared.ask(asked.question, region, earlier.compared if earlier else None)
                )
            except MedVQAError as error:  # it mustn't cost the first model's answer
                compared = Answer(None, None, None, "", str(error))
        self.history.append(Exchange(_light(answer), compared))
        return answer


def _light(answer: Answer) -> Answer:
    return replace(answer, evidence=None, draw_png=None)


def _mask_size(width: int, height: int) -> tuple[int, int]:
    shrink = MASK_PX / max(width, height)
    return max(1, round(width * shrink)), max(1, round(height * shrink))
