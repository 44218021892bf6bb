"""Building a data set in the DME VQA layout from IDRiD: the questions that each photo's own labels answer."""

import math
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from medvqa.answers.query import Finding
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.files.idrid import IdridPhoto, read_idrid
from medvqa.files.photo import Photo, open_photo
from medvqa.findings import DISC_TO_FOVEA_DD
from medvqa.inference.paper import squashed_mask
from medvqa.region import Circle
from medvqa.retina.view import view_of
from train.data.items import SPLITS, WHOLE_MASK, Item, image_file, mask_file, questions_file
from train.engine.storage import write_json

RADII_DD = (0.5, 1.5)
REGIONS_PER_MASKED_PHOTO = 20
REGIONS_PER_CLEAR_PHOTO = 4
DISC_REGIONS_PER_ANSWER = 2
MASK_PX = 448
IN_REGION = "Are there hard exudates in this region?"


def build_dme_vqa(idrid: Path, out: Path, seed: int = 42) -> dict[str, int]:
    """Returns the number of questions in each split."""
    photos = read_idrid(idrid)
    if out.exists() and any(out.iterdir()):
        raise MedVQAError(f"{out} isn't empty, so choose a new folder.")
    rng = np.random.default_rng(seed)
    counts = {}
    for split in SPLITS:
        _write_mask(None, (1, 1), mask_file(out, split, WHOLE_MASK))
        image_file(out, split, "").mkdir(parents=True)
        records: list[dict[str, str | int]] = []
        for labels in tqdm([photo for photo in photos if photo.split == split], desc=split, disable=None):
            name = f"{'A' if labels.masks else 'B'}_{labels.path.name}"
            shutil.copyfile(labels.path, image_file(out, split, name))
            photo = open_photo(labels.path)
            for item in _about_masks(labels, photo, rng) if labels.masks else _about_grade(labels, photo, rng):
                mask_name = f"{Path(name).stem}_{len(records)}.tif" if item.region else WHOLE_MASK
                if isinstance(item.region, Circle):
                    _write_mask(item.region, photo.size, mask_file(out, split, mask_name))
                records.append(_record(item, name, mask_name, len(records)))
        write_json(questions_file(out, split), records)
        counts[split] = len(records)
    return counts


def read_marks(path: Path) -> np.ndarray:
    """An IDRiD mask as bool. Its marks are red, in a palette or an RGBA file."""
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB").getchannel("R")) > 0


def _about_grade(labels: IdridPhoto, photo: Photo, rng: np.random.Generator) -> Iterator[Item]:
    path, grade = labels.path, labels.grade
    yield Item(path, GRADE_QUESTION, None, "grade", str(grade), "main")
    yield Item(path, "Are there hard exudates in this image?", None, "whole", _word(grade != 0), "sub")
    yield Item(path, "Are there hard exudates in the fovea?", None, "fovea", _word(grade == 2), "sub")
    if labels.disc and labels.fovea:
        diameter = math.dist(labels.disc, labels.fovea) / DISC_TO_FOVEA_DD
        yield Item(path, IN_REGION, Circle(*labels.fovea, diameter), "region", _word(grade == 2), "sub", "macula")
        for circle in _circles(photo, diameter, REGIONS_PER_CLEAR_PHOTO if grade == 0 else 0, rng):
            yield Item(path, IN_REGION, circle, "region", "no", "ind", "random")


def _about_masks(labels: IdridPhoto, photo: Photo, rng: np.random.Generator) -> Iterator[Item]:
    exudates, disc = (
        np.argwhere(read_marks(labels.masks[finding])) if finding in labels.masks else np.empty((0, 2))
        for finding in (Finding.HARD_EXUDATES, Finding.DISC)
    )
    diameter = 2 * math.sqrt(len(disc) / math.pi)
    for circle in _circles(photo, diameter, REGIONS_PER_MASKED_PHOTO, rng):
        yield Item(labels.path, IN_REGION, circle, "region", _word(_holds(circle, exudates)), "ind", "random")
    candidates = [(circle, _holds(circle, disc[::7])) for circle in _circles(photo, diameter, 60, rng)]
    for answer in (True, False):
        for circle in [circle for circle, holds in candidates if holds == answer][:DISC_REGIONS_PER_ANSWER]:
            question = "Are there optic discs in this region?"
            yield Item(labels.path, question, circle, "region", _word(_holds(circle, disc)), "ind", "random")


def _circles(photo: Photo, disc_diameter: float, count: int, rng: np.random.Generator) -> list[Circle]:
    view = view_of(photo)
    centres = rng.choice(np.argwhere(view.retina[::4, ::4]) * 4, count)
    return [Circle(*view.frame.to_photo(x, y), rng.uniform(*RADII_DD) * disc_diameter) for y, x in centres]


def _holds(circle: Circle, pixels: np.ndarray) -> bool:
    return bool((np.hypot(pixels[:, 1] + 0.5 - circle.x, pixels[:, 0] + 0.5 - circle.y) <= circle.radius).any())


def _word(answer: bool) -> str:
    return "yes" if answer else "no"


def _write_mask(circle: Circle | None, photo_size: tuple[int, int], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(squashed_mask(circle, photo_size, MASK_PX).astype(np.uint8) * 255).save(
        path, compression="tiff_lzw"
    )


def _record(item: Item, image_name: str, mask_name: str, number: int) -> dict[str, str | int]:
    return {
        "image_name": image_name,
        "question": item.question,
        "question_id": number,
        "question_type": "inside" if item.type == "region" else item.type,
        "mask_name": mask_name,
        "answer": int(item.expected) if item.type == "grade" else item.expected,
        "center": item.center,
        "role": item.role,
    }
