"""Teaching cases: the built-in examples, a teacher's folder, or the test photos of IDRiD."""

from dataclasses import dataclass
from pathlib import Path

from medvqa.answers.query import Finding
from medvqa.errors import MedVQAError
from medvqa.files import idrid
from medvqa.files.tables import Row, Table, read_table

CREDIT_FILE = "CREDIT.txt"
GRADES = {
    "": None,
    **{written: grade for grade in range(3) for written in (f"{grade}", f"{grade}.0", f"grade {grade}")},
}


@dataclass(frozen=True)
class TeachingCase:
    title: str  # never the file's name, which may identify a patient
    path: Path
    grade: int | None  # the reference
    credit: str = ""
    mask: Path | None = None  # the reference's hard exudates
    simulated: bool = False


_FOLDER = Path(__file__).parents[1] / "examples"
_CREDIT = "Photograph by Mikael Häggström, CC0"
EXAMPLES = (
    TeachingCase("Healthy", _FOLDER / "healthy.jpg", 0, _CREDIT),
    TeachingCase("Grade 1, simulated", _FOLDER / "grade-1-simulated.jpg", 1, _CREDIT, simulated=True),
    TeachingCase("Grade 2, simulated", _FOLDER / "grade-2-simulated.jpg", 2, _CREDIT, simulated=True),
)


def load_cases(folder: Path | None) -> tuple[TeachingCase, ...]:
    if folder is None:
        return EXAMPLES
    if not folder.is_dir():
        raise MedVQAError(f"The cases folder {folder} was not found.")
    if idrid.is_idrid(folder):
        unseen = sorted(
            (photo for photo in idrid.read_idrid(folder) if photo.split == "test"), key=lambda p: p.grade is None
        )
        return tuple(
            TeachingCase(
                f"Case {number}", photo.path, photo.grade, idrid.CREDIT, photo.masks.get(Finding.HARD_EXUDATES)
            )
            for number, photo in enumerate(unseen, 1)
        )
    tables = [
        path for path in folder.iterdir() if path.suffix.lower() in (".csv", ".xlsx") and path.name[0] not in ".~"
    ]
    if len(tables) != 1:
        raise MedVQAError(
            f"The cases folder needs one table with the columns image and grade, and it has {len(tables)}."
        )
    table = read_table(tables[0], required=("image", "grade"), optional=("mask",))
    credit_file = folder / CREDIT_FILE
    credit = credit_file.read_text(encoding="utf-8-sig", errors="replace").strip() if credit_file.exists() else ""
    return tuple(_case(table, row, f"Case {number}", credit) for number, row in enumerate(table.rows, 1))


def _case(table: Table, row: Row, title: str, credit: str) -> TeachingCase:
    """A wrong row stops the start: a quiz that quietly lacked a case would be found out in class."""
    grade, mask = table.cell(row, "grade").lower(), table.cell(row, "mask")
    try:
        if row.problem or grade not in GRADES:
            raise MedVQAError(row.problem or f"The grade {grade!r} isn't 0, 1, 2 or empty.")
        case = TeachingCase(
            title, table.locate(table.cell(row, "image")), GRADES[grade], credit, table.locate(mask) if mask else None
        )
        if not all(path.is_file() for path in (case.path, case.mask) if path):
            raise MedVQAError("Its photo or mask was not found.")
    except MedVQAError as error:
        raise MedVQAError(f"Row {row.number} of the cases table: {error}") from None
    return case
