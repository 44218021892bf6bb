"""One photo on the page: its questions, the chosen region and the corrections."""

from dataclasses import dataclass, replace
from functools import reduce

import cv2
import numpy as np

from medvqa.answers.answer import Answer
from medvqa.answers.grounded_reading import GroundedReading
from medvqa.answers.places import area_of, drawn_cells, words_for
from medvqa.answers.query import LESIONS, Finding, Place
from medvqa.answers.reading import GRADE_QUESTION, Reading
from medvqa.errors import MedVQAError
from medvqa.files.masks import open_mask
from medvqa.files.photo import PhotoSource, open_photo
from medvqa.findings import Correction, Point
from medvqa.inference.model import Model
from medvqa.overlay import Layer, layers_of, outlines_of
from medvqa.region import Circle, Mask, Region
from medvqa.retina.display import retina_jpeg

DISPLAY_PX = 1400
MASK_PX = 768  # the long side at which a brush or mask is kept
MAX_QUESTIONS = 100
MAX_CORRECTIONS = 200


@dataclass(frozen=True)
class Exchange:
    question: str
    region: Region | None
    answer: Answer  # without its evidence, which is large and quick to derive again


class Consultation:
    def __init__(self, model: Model, source: PhotoSource, simulated: bool = False, credit: str = "") -> None:
        photo = open_photo(source)
        self._uncorrected = self.reading = model.read(photo)
        self.picture = retina_jpeg(photo, self.reading.view, DISPLAY_PX)
        self.simulated = simulated
        self.credit = credit
        self.grade = self.shown = self.reading.ask(GRADE_QUESTION)  # `shown` has its evidence on the photo
        self.history: list[Exchange] = []
        self.shown_index: int | None = None
        self.region: Region | None = None
        self.corrections: list[Correction] = []

    def ask(self, question: str) -> None:
        if len(self.history) >= MAX_QUESTIONS:
            raise MedVQAError(f"A photo takes {MAX_QUESTIONS} questions, so save the report and open it again.")
        self.shown, self.shown_index = self.reading.ask(question, self.region), len(self.history)
        self.history.append(Exchange(question, self.region, replace(self.shown, evidence=None)))

    def show(self, index: int | None) -> None:
        """Put an earlier answer's evidence on the photo, or with None the grade's."""
        exchange = self.history[index] if index is not None and 0 <= index < len(self.history) else None
        self.shown = self.reading.ask(exchange.question, exchange.region) if exchange else self.grade
        self.shown_index = index if exchange else None

    def choose(self, region: Region | None) -> None:
        self.region = region
        self.show(None)  # an answer about the last region must not seem to be about this one

    def choose_circle(self, centre: Point, radius: float) -> None:
        """In view pixels."""
        frame = self.reading.view.frame
        self.choose(Circle(*frame.to_photo(*centre), radius / frame.scale))

    def paint(self, stroke: list[Point], radius: float, fresh: bool) -> None:
        """Add a brush stroke, in view pixels, to the marked region."""
        frame, (width, height) = self.reading.view.frame, self._mask_size
        canvas = np.zeros((height, width), np.uint8)
        if isinstance(self.region, Mask) and not fresh:
            canvas |= self.region.pixels
        zoom = width / self.reading.photo_size[0]
        points = np.floor(np.array([frame.to_photo(*point) for point in (stroke[0], *stroke)]) * zoom).astype(np.int32)
        cv2.polylines(canvas, [points], False, 1, max(1, round(2 * radius / frame.scale * zoom)))
        if not canvas.any():
            raise MedVQAError("That stroke is outside the photo.")
        self.choose(Mask(canvas.view(bool)))

    def choose_mask(self, file: bytes) -> None:
        marked = open_mask(file).astype(np.uint8) * 255
        self.choose(Mask(cv2.resize(marked, self._mask_size, interpolation=cv2.INTER_AREA) > 0))

    def correct(self, action: str, point: Point) -> None:
        """At a point in view pixels. A lesion is of the kind that is outlined now."""
        if len(self.corrections) >= MAX_CORRECTIONS:
            raise MedVQAError(f"A photo takes {MAX_CORRECTIONS} corrections.")
        evidence = self.shown.evidence
        finding = evidence.finding if evidence and evidence.finding in LESIONS else Finding.HARD_EXUDATES
        correction = Correction(action, *self.reading.view.frame.to_photo(*point), finding)
        self._adopt(_corrected(self.reading, correction), [*self.corrections, correction])

    def undo(self) -> None:
        self._adopt(reduce(_corrected, self.corrections[:-1], self._uncorrected), self.corrections[:-1])

    def _adopt(self, reading: Reading, corrections: list[Correction]) -> None:
        self.reading, self.corrections = reading, corrections
        self.grade = reading.ask(GRADE_QUESTION)
        self.history = [
            replace(old, answer=replace(reading.ask(old.question, old.region), evidence=None)) for old in self.history
        ]
        self.show(self.shown_index)

    @property
    def layers(self) -> list[Layer]:
        """The shown answer's evidence; with the grade, or where there is no evidence, the chosen region."""
        layers = layers_of(self.reading, self.shown)
        region = self.region if self.shown_index is None else self.history[self.shown_index].region
        if (self.shown_index is None or not self.reading.findings) and (cells := self._cells_of(region)) is not None:
            layers.insert(0, Layer("region", "Chosen region", outlines_of(cells)))
        return layers

    @property
    def region_words(self) -> str:
        return words_for(self.region or Place.WHOLE)

    def _cells_of(self, region: Region | None) -> np.ndarray | None:
        reading = self.reading
        if isinstance(region, Circle | Mask):
            return drawn_cells(region, reading.view.frame, reading.photo_size)
        if region is None or region is Place.WHOLE or reading.findings is None:
            return None
        return area_of(region, reading.findings, reading.view.frame, reading.photo_size).cells

    @property
    def _mask_size(self) -> tuple[int, int]:
        width, height = self.reading.photo_size
        return max(1, round(MASK_PX * width / max(width, height))), max(1, round(MASK_PX * height / max(width, height)))


def _corrected(reading: Reading, correction: Correction) -> Reading:
    if not isinstance(reading, GroundedReading):
        raise MedVQAError("This recipe has no evidence map to correct.")
    return reading.corrected(correction)
