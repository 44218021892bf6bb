"""Reading a download of IDRiD, split so that no eye stands on both sides.

Parts A (masks) and B (grades) share eyes under different names. The official test sets are kept;
`idrid_split.json` numbers the training photos that are held out for validation, and those that show a test eye.
"""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from medvqa.answers.query import Finding
from medvqa.errors import MedVQAError

CREDIT = "IDRiD (Porwal, Pachade, Kokare et al., Data 3(3):25, 2018), CC BY 4.0"
MASK_FOLDERS = {
    Finding.MICROANEURYSMS: ("1. Microaneurysms", "MA"),
    Finding.HAEMORRHAGES: ("2. Haemorrhages", "HE"),
    Finding.HARD_EXUDATES: ("3. Hard Exudates", "EX"),
    Finding.COTTON_WOOL_SPOTS: ("4. Soft Exudates", "SE"),
    Finding.DISC: ("5. Optic Disc", "OD"),
}
SETS = {"Training": "a. Training Set", "Testing": "b. Testing Set"}


@dataclass(frozen=True)
class IdridPhoto:
    """Part A's photos have masks. Part B's have grades and centres, in the photo's own pixels."""

    path: Path
    split: str  # train, val, test or unused
    masks: dict[Finding, Path] = field(default_factory=dict)  # in part A, a lesion with no mask is absent
    grade: int | None = None
    retinopathy_grade: int | None = None
    disc: tuple[float, float] | None = None
    fovea: tuple[float, float] | None = None


def is_idrid(folder: Path) -> bool:
    return (folder / "B. Disease Grading").is_dir()


def read_idrid(folder: Path) -> list[IdridPhoto]:
    """Every photo of parts A and B. A missing part, table or photo is an error."""
    held_out = json.loads(Path(__file__).with_name("idrid_split.json").read_text())
    photos: list[IdridPhoto] = []
    for official in SETS:
        photos += _masked(folder, official, held_out["A"])
        photos += _graded(folder, official, held_out["B"])
    return photos


def _masked(folder: Path, official: str, held_out: dict[str, list[int]]) -> Iterator[IdridPhoto]:
    part = folder / "A. Segmentation"
    truths = _existing(part / "2. All Segmentation Groundtruths" / SETS[official])
    for path in sorted(_existing(part / "1. Original Images" / SETS[official]).glob("IDRiD_*.jpg")):
        masks = {found: truths / name / f"{path.stem}_{code}.tif" for found, (name, code) in MASK_FOLDERS.items()}
        _existing(masks[Finding.DISC])
        yield IdridPhoto(path, _split(path, official, held_out), {f: m for f, m in masks.items() if m.exists()})


def _graded(folder: Path, official: str, held_out: dict[str, list[int]]) -> Iterator[IdridPhoto]:
    part, centres = folder / "B. Disease Grading", folder / "C. Localization" / "2. Groundtruths"
    discs = _table(centres / "1. Optic Disc Center Location", official)
    foveas = _table(centres / "2. Fovea Center Location", official)
    for name, (retinopathy, grade) in _table(part / "2. Groundtruths", official).items():
        path = _existing(part / "1. Original Images" / SETS[official] / f"{name}.jpg")
        split = _split(path, official, held_out)
        yield IdridPhoto(path, split, {}, int(grade), int(retinopathy), discs.get(name), foveas.get(name))


def _split(path: Path, official: str, held_out: dict[str, list[int]]) -> str:
    if official == "Testing":
        return "test"
    number = int(path.stem.removeprefix("IDRiD_"))
    return next((split for split, numbers in held_out.items() if number in numbers), "train")


def _table(folder: Path, official: str) -> dict[str, tuple[float, float]]:
    """The two numbers that follow each photo's name."""
    path = _existing(next(folder.glob(f"*{official}*.csv"), folder / f"*{official}*.csv"))
    rows = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
    return {row[0]: (float(row[1]), float(row[2])) for row in rows if row and row[0].startswith("IDRiD_")}


def _existing(path: Path) -> Path:
    if not path.exists():
        raise MedVQAError(f"This IDRiD download is incomplete: {path} is missing.")
    return path
