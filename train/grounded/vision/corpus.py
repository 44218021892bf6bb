"""The photographs of the grounded recipe, with all that is known of each."""

import csv
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from pathlib import Path

import cv2
import numpy as np

from medvqa.answers.query import LESIONS, Finding
from medvqa.errors import MedVQAError
from medvqa.files.idrid import IdridPhoto, read_idrid
from medvqa.files.photo import open_photo
from medvqa.files.writing import replacing
from medvqa.findings import MAP_PX, Point
from medvqa.networks.lesions import CHANNELS
from medvqa.retina.contrast import contrast_of
from medvqa.retina.view import Frame, View, view_of
from train.data.protocol import read_marks
from train.engine.parallel import in_threads

log = logging.getLogger(__name__)

PICTURE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff"}
PAIRS_PER_HELD_OUT_PAIR = 3
REFERABLE_FROM_GRADE = 2
SCAR_DIAGNOSES = ("myopia", "chorioretinal atrophy", "laser spots")
PLAIN_DISEASES = (
    *("rhegmatogenous", "rvo", "rao", "vkh", "neoplasm", "fibrosis", "maculopathy", "preretinal", "silicon"),
    *("swelling", "congenital", "dragged", "break", "coloboma", "pigmentosa", "myopia", "myelinated", "bietti"),
)
NO_LESIONS = dict.fromkeys(LESIONS, False)
LESIONS_BY_GRADE: dict[int | None, dict[Finding, bool]] = {
    0: NO_LESIONS,
    1: NO_LESIONS | {Finding.MICROANEURYSMS: True},  # mild retinopathy is microaneurysms alone
}
NO_DRUSEN_OR_SCARS = {Finding.DRUSEN: False, Finding.SCARS: False}


@dataclass(frozen=True, eq=False)
class Sample:
    """A photo is decoded once, into `cache`, since thousands of them don't fit in memory."""

    name: str  # with its source, as in "idrid-B/IDRiD_001"
    split: str
    path: Path
    cache: Path
    group: str  # "idrid", or a group of the clinics' table
    has: dict[Finding, bool] = field(default_factory=dict)  # only what is known
    referable: bool | None = None
    diagnosis: str = ""
    idrid: IdridPhoto | None = None

    @property
    def source(self) -> str:
        return self.name.split("/")[0]

    @property
    def grade(self) -> int | None:
        return self.idrid.grade if self.idrid else None

    @property
    def other_disease(self) -> bool | None:
        """Whether something other than diabetes is plainly wrong; None if the diagnosis doesn't tell."""
        if self.group in ("other", "look-alike"):
            return any(word in self.diagnosis for word in PLAIN_DISEASES) or None
        return False if self.group in ("idrid", "normal", "mild", "referable") else None

    @property
    def has_marks(self) -> bool:
        return bool(self.idrid and self.idrid.masks)

    @property
    def layers(self) -> np.ndarray:
        """(VIEW_PX, VIEW_PX, 4) uint8: the view's RGB, and 255 on the retina."""
        return self._stored("layers")

    @property
    def lighting(self) -> np.ndarray:
        """(BACKGROUND_PX, BACKGROUND_PX, 4) float32: the background's RGB, and the gain that gives contrast."""
        return self._stored("lighting")

    @property
    def marks(self) -> np.ndarray:
        """(MAP_PX, MAP_PX, 5) uint8, if `has_marks`: how much of each cell is marked, for the lesions and the disc."""
        return self._stored("marks")

    @cached_property
    def frame(self) -> Frame:
        return Frame(*self._stored("frame").tolist())

    @property
    def view(self) -> View:
        layers = self.layers
        return View(self.frame, cv2.cvtColor(layers, cv2.COLOR_RGBA2RGB), cv2.extractChannel(layers, 3) > 0)

    @cached_property
    def disc(self) -> Point | None:
        """In view pixels, like `fovea`, if the data set gives it."""
        if self.has_marks:
            rows, columns = np.nonzero(self.marks[..., CHANNELS.index(Finding.DISC)] > 127)
            return 2 * float(columns.mean() + 0.5), 2 * float(rows.mean() + 0.5)
        return self.frame.to_view(*self.idrid.disc) if self.idrid and self.idrid.disc else None

    @cached_property
    def fovea(self) -> Point | None:
        return self.frame.to_view(*self.idrid.fovea) if self.idrid and self.idrid.fovea else None

    def _stored(self, part: str) -> np.ndarray:
        return np.asarray(np.load(self.cache / self.name / f"{part}.npy", mmap_mode="r"))


def load_corpus(idrid: Path, no_exudates: Path | None, clinics: Path | None, cache: Path) -> list[Sample]:
    """The training and validation photos of all three sources. One that the product refuses outright is left out."""
    samples = [_idrid_sample(photo, cache) for photo in read_idrid(idrid)]
    samples += [
        Sample(f"{path.parent.name}/{path.stem}", split, path, cache, "normal", NO_LESIONS | NO_DRUSEN_OR_SCARS, False)
        for path, split in split_by_pairs(no_exudates)
    ]
    samples += clinic_samples(clinics, cache) if clinics else []
    samples = [sample for sample in samples if sample.split in ("train", "val")]
    return list(compress(samples, in_threads(decode, samples)))


def split_by_pairs(folder: Path | None) -> list[tuple[Path, str]]:
    """Hold out every third pair of files in each subfolder. Neighbours by name may be one person's two eyes."""
    if folder and not folder.is_dir():
        raise MedVQAError(f"{folder} isn't a folder.")
    paths = sorted(p for p in folder.rglob("*") if p.suffix.lower() in PICTURE_SUFFIXES) if folder else []
    return [
        (path, "val" if index // 2 % PAIRS_PER_HELD_OUT_PAIR == 1 else "train")
        for parent in sorted({path.parent for path in paths})
        for index, path in enumerate(p for p in paths if p.parent == parent)
    ]


def clinic_samples(folder: Path, cache: Path) -> Iterator[Sample]:
    """Every row of `folder`/labels.csv, not yet decoded."""
    if not (folder / "labels.csv").is_file():
        raise MedVQAError(f"{folder} has no labels.csv.")
    for row in csv.DictReader((folder / "labels.csv").read_text(encoding="utf-8").splitlines()):
        group, diagnosis = row["group"], row["diagnosis"]
        has = dict(NO_LESIONS) if row["retinopathy"] == "none" else {}
        if row["exudates"]:
            has[Finding.HARD_EXUDATES] = row["exudates"] == "yes"
        if group in ("normal", "mild"):
            has |= NO_DRUSEN_OR_SCARS
        elif group == "drusen":
            has[Finding.DRUSEN] = True
        elif group == "look-alike":
            has[Finding.DRUSEN] = False
        if group in ("look-alike", "other") and any(words in diagnosis for words in SCAR_DIAGNOSES):
            has[Finding.SCARS] = True
        referable = row["retinopathy"] == "referable" if row["retinopathy"] else None
        name = f"clinics-{Path(row['image']).with_suffix('').as_posix()}"
        yield Sample(name, row["split"], folder / row["image"], cache, group, has, referable, diagnosis)


def decode(sample: Sample) -> bool:
    """Fill the sample's cache, unless that is done. False if the photo is refused."""
    folder = sample.cache / sample.name
    if (folder / "frame.npy").exists():
        return True
    try:
        photo = open_photo(sample.path)
        view = view_of(photo)
    except MedVQAError as error:
        log.warning("%s is left out: %s", sample.name, error)
        return False
    contrast = contrast_of(view)
    parts = {
        "layers": np.dstack([view.pixels, view.retina * np.uint8(255)]),
        "lighting": np.dstack([contrast.background, contrast.gain[..., 0]]),
    }
    if sample.idrid and sample.idrid.masks:
        parts["marks"] = np.zeros((MAP_PX, MAP_PX, CHANNELS.index(Finding.DISC) + 1), np.uint8)
        for finding, path in sample.idrid.masks.items():
            in_view = view.frame.cut(read_marks(path) * np.uint8(255), photo.size)
            in_map = cv2.resize(in_view, (MAP_PX, MAP_PX), interpolation=cv2.INTER_AREA)
            parts["marks"][..., CHANNELS.index(finding)] = in_map
    parts["frame"] = np.array([view.frame.left, view.frame.top, view.frame.side])  # last, since it marks the end
    for part, values in parts.items():
        store_array(folder / f"{part}.npy", values)
    return True


def store_array(path: Path, values: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        np.save(file, values)


def _idrid_sample(photo: IdridPhoto, cache: Path) -> Sample:
    if photo.masks:
        has = {finding: finding in photo.masks for finding in LESIONS} | NO_DRUSEN_OR_SCARS
        return Sample(f"idrid-A/{photo.path.stem}", photo.split, photo.path, cache, "idrid", has, idrid=photo)
    has = LESIONS_BY_GRADE.get(photo.retinopathy_grade, {}) | {Finding.HARD_EXUDATES: photo.grade != 0}
    referable = (photo.retinopathy_grade or 0) >= REFERABLE_FROM_GRADE
    return Sample(f"idrid-B/{photo.path.stem}", photo.split, photo.path, cache, "idrid", has, referable, idrid=photo)
