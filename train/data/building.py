"""Writing the protocol's questions about IDRiD: as benchmark tables, or as a data set in the DME VQA layout."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from medvqa.errors import MedVQAError
from medvqa.files.idrid import IdridPhoto, read_idrid
from medvqa.files.tables import csv_file
from medvqa.files.writing import write_file
from medvqa.inference.paper import squashed_mask
from medvqa.region import Circle
from train.data.items import SPLITS, TABLE_COLUMNS, WHOLE_MASK, Item, image_file, mask_file, questions_file
from train.data.protocol import about_idrid_photo
from train.engine.storage import write_json

MASK_PX = 448


def build_benchmark(idrid: Path, out: Path) -> dict[str, int]:
    """Write `idrid-val.csv` and `idrid-test.csv` into `out`. Returns the number of questions in each."""
    photos = read_idrid(idrid)
    check_empty(out)
    tables = {
        f"idrid-{split}.csv": [
            [_path_from(out, item.image), item.question, item.region_text, item.type, item.expected]
            for labels in _of_split(photos, split)
            for item in about_idrid_photo(labels)
            if item.center != "macula"  # the fovea question asks the same
        ]
        for split in ("val", "test")
    }
    for name, rows in tables.items():
        write_file(out / name, csv_file(TABLE_COLUMNS, rows), overwrite=False)
    return {name: len(rows) for name, rows in tables.items()}


def build_dme_vqa(idrid: Path, out: Path) -> dict[str, int]:
    """Write `visual/`, `masks/` and `qa/` into `out`. Returns the number of questions in each split."""
    photos = read_idrid(idrid)
    check_empty(out)
    counts = {}
    for split in SPLITS:
        _write_mask(None, (1, 1), mask_file(out, split, WHOLE_MASK))
        image_file(out, split, "").mkdir(parents=True)
        records: list[dict[str, str | int]] = []
        for labels in _of_split(photos, split):
            name = f"{'A' if labels.masks else 'B'}_{labels.path.name}"
            shutil.copyfile(labels.path, image_file(out, split, name))
            for item in about_idrid_photo(labels):
                mask_name = f"{Path(name).stem}_{len(records)}.tif" if item.region else WHOLE_MASK
                if isinstance(item.region, Circle):
                    with Image.open(labels.path) as photo:
                        _write_mask(item.region, photo.size, mask_file(out, split, mask_name))
                records.append(_record(item, name, mask_name, len(records)))
        write_json(questions_file(out, split), records)
        counts[split] = len(records)
    return counts


def check_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MedVQAError(f"{folder} isn't an empty folder, so choose a new one.")


def _of_split(photos: Sequence[IdridPhoto], split: str) -> Iterator[IdridPhoto]:
    yield from tqdm([photo for photo in photos if photo.split == split], desc=split, disable=None)


def _path_from(folder: Path, photo: Path) -> str:
    """Relative, so that both can move together. Windows has no such path between drives."""
    folder, photo = folder.resolve(), photo.resolve()
    return (Path(os.path.relpath(photo, folder)) if photo.drive == folder.drive else photo).as_posix()


def _write_mask(circle: Circle | None, photo_size: tuple[int, int], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    mask = squashed_mask(circle, photo_size, MASK_PX)
    Image.fromarray(mask.astype(np.uint8) * 255).save(path, compression="tiff_lzw")


def _record(item: Item, image_name: str, mask_name: str, number: int) -> dict[str, str | int]:
    return {
        "image_name": image_name,
        "question": item.question,
        "question_id": number,
        "question_type": "inside" if item.region else item.type,
        "mask_name": mask_name,
        "answer": int(item.expected) if item.type == "grade" else item.expected,
        "center": item.center,
        "role": item.role,
    }
