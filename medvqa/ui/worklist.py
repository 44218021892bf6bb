"""A visit's list of photos. A row keeps the user's work and its result, whether or not its photo is still held."""

import itertools
import time
from dataclasses import astuple, dataclass, field

import cv2
import numpy as np

from medvqa.errors import MedVQAError
from medvqa.files.tables import csv_file
from medvqa.results import GRADE_COLUMNS, Result, grade_reading, urgency
from medvqa.ui.consultation import Consultation, ReadPhoto
from medvqa.ui.notes import Notes
from medvqa.ui.parking import ParkedPhoto

MAX_ROWS = 2000
THUMBNAIL_PX = 72
THUMBNAIL_QUALITY = 70
OWN_COLUMNS = ("eye", "label", "reviewed", "corrected")
NOT_READ = "This photo hadn't been read yet."
EVICTED = "The server ran short of memory and dropped this photo. Add its file again, and your work on it comes back."


@dataclass(eq=False)
class Row:
    key: str
    number: int
    path: str  # as it was dropped
    name: str  # the path, numbered if another row has it too
    case: int | None = None  # an example's index
    digest: str = ""  # of the file, so that the notes never land on another photo
    notes: Notes = field(default_factory=Notes)
    problem: str = ""  # why the photo isn't held; empty while it waits to be read
    reviewed: bool = False  # whether Ask has shown it
    eye: str = ""
    thumbnail: bytes = b""
    last_used: float = 0
    opened: Consultation | None = None
    parked: ParkedPhoto | None = None
    _result: Result | None = None
    _uncorrected: Result | None = None

    @property
    def held(self) -> bool:
        return bool(self.opened or self.parked)

    @property
    def waiting(self) -> bool:
        return not self.held and not self.problem

    @property
    def evicted(self) -> bool:
        return self.problem == EVICTED

    @property
    def result(self) -> Result:
        return self._result or Result.failed(self.problem or NOT_READ)

    @property
    def consultation(self) -> Consultation:
        self.last_used = time.monotonic()
        if self.opened is None:
            if self.parked is None:
                raise MedVQAError(self.problem or "The photo is still being read.")
            self.opened = Consultation(self.parked.unparked(), self.notes)
        return self.opened

    def hold(self, photo: ReadPhoto) -> None:
        self.opened, self.parked, self.problem = Consultation(photo, self.notes), None, ""
        self.thumbnail = thumbnail_of(photo.reading.view.pixels)
        self._uncorrected = grade_reading(photo.reading)
        self.regrade()

    def regrade(self) -> None:
        """Bring the row up to date with the corrections."""
        consultation = self.consultation
        self._result = grade_reading(consultation.reading) if self.notes.corrections else self._uncorrected
        self.eye = consultation.eye or ""

    def park(self) -> None:
        if self.opened:
            self.parked, self.opened = self.parked or ParkedPhoto(self.opened.photo), None

    def evict(self) -> None:
        self.opened, self.parked, self.problem = None, None, EVICTED


def thumbnail_of(pixels: np.ndarray, side: int = THUMBNAIL_PX) -> bytes:
    """A JPEG of a square RGB picture."""
    small = cv2.cvtColor(cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, THUMBNAIL_QUALITY])[1].tobytes()


class Worklist:
    """Rows stay where they are until `sort` is called."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.selected: Row | None = None  # the one in Ask
        self._numbers = itertools.count(1)

    @property
    def current(self) -> Consultation | None:
        """The photo in Ask, if it is held."""
        return self.selected.consultation if self.selected and self.selected.held else None

    def find(self, key: str) -> Row | None:
        return next((row for row in self.rows if row.key == key), None)

    def numbered(self, number: int) -> Row:
        for row in self.rows:
            if row.number == number:
                return row
        raise MedVQAError("That photo is no longer in the list.")

    def add(self, key: str, path: str, case: int | None = None) -> Row:
        if len(self.rows) >= MAX_ROWS:
            raise MedVQAError(f"The list holds {MAX_ROWS} photos; `medvqa batch` takes any number.")
        taken = {row.name for row in self.rows}
        names = itertools.chain([path], (f"{path} ({count})" for count in itertools.count(2)))
        self.rows.append(Row(key, next(self._numbers), path, next(name for name in names if name not in taken), case))
        return self.rows[-1]

    def remove(self, row: Row) -> None:
        if row is self.selected:
            self.selected = self.neighbour(1) or self.neighbour(-1)
        self.rows.remove(row)

    def neighbour(self, step: int) -> Row | None:
        """The row `step` places after the selected one."""
        index = self.rows.index(self.selected) + step if self.selected else -1
        return self.rows[index] if 0 <= index < len(self.rows) else None

    def by_urgency(self) -> list[Row]:
        return sorted(self.rows, key=lambda row: (urgency(row.result), row.name))

    def sort(self) -> None:
        self.rows = self.by_urgency()

    def csv(self) -> bytes:
        """The table of `medvqa batch FOLDER`, with corrections applied, and OWN_COLUMNS. Every row is in it."""
        lines = (
            (row.name, *astuple(row.result), row.eye, row.notes.label, _yes(row.reviewed), _yes(row.notes.corrections))
            for row in self.by_urgency()
        )
        return csv_file(("image", *GRADE_COLUMNS, *OWN_COLUMNS), lines)


def _yes(value: object) -> str:
    return "yes" if value else "no"
