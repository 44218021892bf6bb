"""Cases from files: the built-in examples, a folder with a table of labels, or the test photos of IDRiD."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from medvqa.answers.query import Finding
from medvqa.errors import MedVQAError
from medvqa.files import idrid
from medvqa.files.masks import check_mask_shape, open_lesion_mask
from medvqa.files.photo import open_photo
from medvqa.files.tables import Row, Table, read_table
from medvqa.files.text import decode_text, is_missing, read_number
from medvqa.retina.view import view_of
from medvqa.teaching.grades import Grade
from medvqa.teaching.simulation import HEALTHY_CREDIT, HEALTHY_PHOTO

CREDIT_FILE = "CREDIT.txt"
TABLE_SUFFIXES = (".csv", ".xlsx")
LABEL_COLUMNS = ("grade", "exudates")
UNGRADABLE_WORDS = ("ungradable", "ungradeable", "unreadable", "u", "can't be graded", "can’t be graded")
YES_OR_NO = {
    **dict.fromkeys(("yes", "y", "true", "present", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("no", "n", "false", "absent", "0", "0.0", "0,0"), False),
}
MAX_CHECKING_THREADS = 4  # each holds a decoded photo


@dataclass(frozen=True)
class TeachingCase:
    """A photo with its labels. A label that nobody gave is None."""

    title: str  # never the file's name, which may identify a patient
    path: Path
    grade: int | None  # 0, 1 or 2
    credit: str = ""
    mask: Path | None = None  # of the hard exudates; a blank one means that there are none
    simulated: bool = False
    exudates: bool | None = None  # whether it has hard exudates, by its own column or by its grade
    gradable: bool = True  # False where the label says that the photo can't be graded
    patient: str = ""  # for splitting data, never for showing
    origin: str = ""  # where it is listed, for messages
    explanation = ""  # only a simulated case knows why it has its grade

    @property
    def reference(self) -> Grade | None:
        """The right answer in the quiz."""
        if not self.gradable:
            return Grade.UNGRADABLE
        if self.grade is None:
            return Grade.ZERO if self.exudates is False else None
        return Grade(str(self.grade))

    @property
    def source(self) -> Path:
        """What `open_photo` and `Model.read` take."""
        return self.path

    def exudate_mask(self) -> np.ndarray | None:
        """(height, width) bool at the mask's own size, which covers the upright photo. None without a mask."""
        return open_lesion_mask(self.mask) if self.mask else None


EXAMPLES = tuple(
    TeachingCase(title, HEALTHY_PHOTO.with_name(name), grade, HEALTHY_CREDIT, simulated=grade > 0, exudates=grade > 0)
    for title, name, grade in (
        ("Healthy", HEALTHY_PHOTO.name, 0),
        ("Grade 1, simulated", "grade-1-simulated.jpg", 1),
        ("Grade 2, simulated", "grade-2-simulated.jpg", 2),
    )
)


def load_cases(folder: Path | None) -> tuple[TeachingCase, ...]:
    """The examples, or `read_cases(folder)` with every photo and mask opened once.

    A bad file is a MedVQAError that names its row: otherwise it would be found out in class.
    """
    if folder is None:
        return EXAMPLES
    cases = read_cases(folder)
    with ThreadPoolExecutor(min(MAX_CHECKING_THREADS, os.cpu_count() or 1)) as threads:
        list(threads.map(_check_files, cases))
    return cases


def read_cases(folder: Path) -> tuple[TeachingCase, ...]:
    """The cases of a folder that holds one table, or of an IDRiD download, in order. No photo is opened."""
    if not folder.is_dir():
        raise MedVQAError(f"The cases folder {folder} was not found.")
    if idrid.is_idrid(folder):
        return _idrid_cases(folder)
    tables = [path for path in folder.iterdir() if path.suffix.lower() in TABLE_SUFFIXES and path.name[0] not in ".~"]
    if len(tables) != 1:
        raise MedVQAError(
            f"The cases folder needs one table with the columns image and grade, and it has {len(tables)}."
        )
    table = read_table(tables[0], required=("image",), optional=(*LABEL_COLUMNS, "mask", "patient"))
    if not {column.casefold() for column in table.columns} & set(LABEL_COLUMNS):
        raise MedVQAError("The cases table needs a column named grade (0, 1 or 2) or exudates (yes or no).")
    credit_file = folder / CREDIT_FILE
    credit = decode_text(credit_file.read_bytes(), "credit").strip() if credit_file.is_file() else ""
    return tuple(_case(table, row, f"Case {number}", credit) for number, row in enumerate(table.rows, 1))


def _idrid_cases(folder: Path) -> tuple[TeachingCase, ...]:
    """The photos that the shipped model never trained on, the graded ones first."""
    unseen = [photo for photo in idrid.read_idrid(folder) if photo.split == "test"]
    cases = []
    for number, photo in enumerate(sorted(unseen, key=lambda photo: photo.grade is None), 1):
        mask = photo.masks.get(Finding.HARD_EXUDATES)
        exudates = mask is not None if photo.grade is None else photo.grade > 0
        origin = str(photo.path.relative_to(folder))
        cases.append(
            TeachingCase(f"Case {number}", photo.path, photo.grade, idrid.CREDIT, mask, False, exudates, origin=origin)
        )
    return tuple(cases)


def _case(table: Table, row: Row, title: str, credit: str) -> TeachingCase:
    origin = f"Row {row.number} of the cases table"
    with _blaming(origin):
        if row.problem:
            raise MedVQAError(row.problem)
        written, mask_name, patient = (table.cell(row, column) for column in ("grade", "mask", "patient"))
        gradable = written.casefold() not in UNGRADABLE_WORDS
        grade = _grade(written) if gradable else None
        exudates = _has_exudates(table.cell(row, "exudates"), grade)
        path, mask = table.locate(table.cell(row, "image")), None if is_missing(mask_name) else table.locate(mask_name)
        for noun, file in (("photo", path), ("mask", mask)):
            if file and not file.is_file():
                raise MedVQAError(f"Its {noun} was not found.")
    patient = "" if is_missing(patient) else patient
    return TeachingCase(title, path, grade, credit, mask, False, exudates, gradable, patient, origin)


def _grade(cell: str) -> int | None:
    problem = MedVQAError(f"The grade {cell[:40]!r} isn't 0, 1, 2, ungradable or empty.")
    try:
        number = read_number(cell.casefold().removeprefix("grade"), "grade")
    except MedVQAError:
        raise problem from None
    if number not in (None, 0, 1, 2):
        raise problem
    return None if number is None else int(number)


def _has_exudates(cell: str, grade: int | None) -> bool | None:
    said = YES_OR_NO.get(cell.casefold())
    if grade is None:
        if said is None and not is_missing(cell):
            raise MedVQAError(f"Under exudates, {cell[:40]!r} isn't yes, no or empty.")
        return said
    # Beside a grade, the column may hold a teacher's own notes, such as "circinate".
    if said not in (None, grade > 0):
        raise MedVQAError(f"Grade {grade} means {'some' if grade else 'no'} exudates, but that column says {cell}.")
    return grade > 0


def _check_files(case: TeachingCase) -> None:
    with _blaming(case.origin):
        photo = open_photo(case.path)
        view_of(photo)  # refuses two eyes in one picture
        if (mask := case.exudate_mask()) is None:
            return
        if mask.any():
            check_mask_shape(mask, photo.size)
        elif case.exudates:
            raise MedVQAError("Its mask is blank, which means no exudates, but its label says that it has some.")


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except MedVQAError as error:
        raise MedVQAError(f"{origin}: {error}") from None
