"""Questions with known answers, from a benchmark table or a data set in the DME VQA layout."""

from dataclasses import dataclass
from pathlib import Path

from medvqa.errors import MedVQAError
from medvqa.files.masks import open_mask
from medvqa.files.tables import read_table
from medvqa.region import Circle, Mask, parse_region
from train.engine.storage import read_json

OVERALL_TYPES = ("grade", "whole", "fovea", "region")
TABLE_COLUMNS = ("image", "question", "region", "type", "expected")
DECLINED = "declined"  # in place of an answer
WHOLE_MASK = "whole_image_mask.tif"
SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Item:
    image: Path
    question: str
    region: Circle | Path | None  # a path is a mask's
    type: str  # one of OVERALL_TYPES, or one that is reported apart: "disc" or "ungradable"
    expected: str
    role: str = "ind"  # "main" for the grade, "sub" for what bears on it
    center: str = "none"  # "macula", "random" or "none"
    patient: str = ""  # where the data names one

    @property
    def subject(self) -> str | Path:
        """Whom it is about. Questions about one patient, or else one photo, are not independent."""
        return self.patient or self.image

    @property
    def region_text(self) -> str:
        """As a table gives it."""
        if isinstance(self.region, Circle):
            return f"circle:{self.region.x:g},{self.region.y:g},{self.region.radius:g}"
        return self.region.name if self.region else ""

    def open_region(self) -> Circle | Mask | None:
        return Mask(open_mask(self.region)) if isinstance(self.region, Path) else self.region


def read_items(source: Path, split: str) -> list[Item]:
    """A table is read whole. Of a DME VQA folder, one split is. Missing files are reported at once."""
    items = _dme_vqa(source, split) if source.is_dir() else _table(source)
    paths = {path for item in items for path in (item.image, item.region) if isinstance(path, Path)}
    check_files(paths)
    if not items:
        raise MedVQAError(f"{source} has no {split} questions.")
    return items


def check_files(paths: set[Path]) -> None:
    if missing := sorted(path for path in paths if not path.is_file()):
        others = f", and so are {len(missing) - 1} more files" if missing[1:] else ""
        raise MedVQAError(f"{missing[0]} is missing{others}.")


def is_dme_vqa(folder: Path) -> bool:
    return (folder / "qa").is_dir() or (folder / "visual").is_dir()


def questions_file(folder: Path, split: str) -> Path:
    return folder / "qa" / f"{split}qa.json"


def image_file(folder: Path, split: str, name: str) -> Path:
    return folder / "visual" / split / name


def mask_file(folder: Path, split: str, name: str) -> Path:
    return folder / "masks" / split / "maskA" / name


def _dme_vqa(folder: Path, split: str) -> list[Item]:
    if not is_dme_vqa(folder):
        raise MedVQAError(
            f"{folder} isn't in the DME VQA layout; to train on a folder of graded photos, use `python -m train adapt`."
        )
    path = questions_file(folder, split)
    check_files({path})
    try:
        return [
            Item(
                image_file(folder, split, record["image_name"]),
                record["question"],
                None if record["mask_name"] == WHOLE_MASK else mask_file(folder, split, record["mask_name"]),
                {"inside": "region"}.get(record["question_type"], record["question_type"]),
                str(record["answer"]).lower(),
                record["role"],
                record["center"],
            )
            for record in read_json(path)
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise MedVQAError(f"{path} isn't a list of DME VQA records ({type(error).__name__}: {error}).") from None


def _table(path: Path) -> list[Item]:
    table = read_table(path, required=("image", "question", "type", "expected"), optional=("region",))
    items = []
    for row in table.rows:
        image, question, kind, expected = (table.cell(row, name) for name in ("image", "question", "type", "expected"))
        region = parse_region(table.cell(row, "region"), folder=None)
        if row.problem or not isinstance(region, Circle | None):
            raise MedVQAError(row.problem or f"Row {row.number} has a region that isn't a circle or empty.")
        role = {"grade": "main", "whole": "sub", "fovea": "sub"}.get(kind, "ind")
        items.append(Item(table.locate(image), question, region, kind, expected.lower(), role))
    return items
