"""The photographs of the grounded recipe, each decoded once, with all that is known of it."""

import logging
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from medvqa.answers.query import Finding
from medvqa.errors import MedVQAError
from medvqa.files.idrid import IdridPhoto, read_idrid
from medvqa.files.photo import open_photo
from medvqa.findings import MAP_PX
from medvqa.networks.lesions import CHANNELS
from medvqa.retina.contrast import contrast_of
from medvqa.retina.view import View, view_of
from train.data.protocol import read_marks

log = logging.getLogger(__name__)


PICTURE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff"}
PAIRS_PER_HELD_OUT_PAIR = 3


@dataclass(frozen=True, eq=False)
class Sample:
    name: str  # with its source, as in "idrid-B/IDRiD_001"
    split: str
    view: View
    contrast: np.ndarray  # (VIEW_PX, VIEW_PX, 3) float16
    marks: np.ndarray | None = None  # (MAP_PX, MAP_PX, CHANNELS) uint8: how much of each pixel is marked
    grade: int | None = None
    has_retinopathy: bool = True
    disc: tuple[float, float] | None = None  # in view pixels
    fovea: tuple[float, float] | None = None

    @property
    def source(self) -> str:
        return self.name.split("/")[0]

    @property
    def has_exudates(self) -> bool:
        return self.grade != 0


def load_corpus(
    idrid: Path, no_exudates: Path | None, splits: tuple[str, ...] = ("train", "val"), limit: int | None = None
) -> list[Sample]:
    """`limit` takes that many of IDRiD's photos, evenly spaced."""
    photos = [photo for photo in read_idrid(idrid) if photo.split in splits]
    photos = photos[:: max(1, len(photos) // limit)][:limit] if limit else photos
    healthy = [(path, split) for path, split in split_by_pairs(no_exudates) if split in splits]
    log.info("decoding %d photos", len(photos) + len(healthy))
    return [_idrid_sample(photo) for photo in photos] + [_healthy_sample(path, split) for path, split in healthy]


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


def _idrid_sample(labels: IdridPhoto) -> Sample:
    photo = open_photo(labels.path)
    view = view_of(photo)
    contrast = contrast_of(view).pixels.astype(np.float16)
    if not labels.masks:
        disc, fovea = (centre and view.frame.to_view(*centre) for centre in (labels.disc, labels.fovea))
        name = f"idrid-B/{labels.path.stem}"
        return Sample(
            name, labels.split, view, contrast, None, labels.grade, labels.retinopathy_grade != 0, disc, fovea
        )
    marks = np.zeros((MAP_PX, MAP_PX, len(CHANNELS)), np.uint8)
    for finding, path in labels.masks.items():
        in_view = view.frame.cut(read_marks(path).astype(np.uint8) * 255, photo.size)
        marks[..., CHANNELS.index(finding)] = cv2.resize(in_view, (MAP_PX, MAP_PX), interpolation=cv2.INTER_AREA)
    rows, columns = np.nonzero(marks[..., CHANNELS.index(Finding.DISC)] > 127)
    disc = 2 * float(columns.mean() + 0.5), 2 * float(rows.mean() + 0.5)
    return Sample(f"idrid-A/{labels.path.stem}", labels.split, view, contrast, marks, disc=disc)


def _healthy_sample(path: Path, split: str) -> Sample:
    view = view_of(open_photo(path))
    contrast = contrast_of(view).pixels.astype(np.float16)
    return Sample(f"{path.parent.name}/{path.stem}", split, view, contrast, grade=0, has_retinopathy=False)
