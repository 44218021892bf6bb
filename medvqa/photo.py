"""Decoding a file into a Photo."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

WORKING_SIDE_PX = 1400


@dataclass(frozen=True, eq=False)
class Photo:
    pixels: np.ndarray  # (height, width, 3) uint8 RGB, upright, possibly reduced
    size: tuple[int, int]  # (width, height) of the upright original, which regions refer to


def open_photo(source: str | Path) -> Photo:
    with Image.open(source) as image:
        size = image.size
        image.draft("RGB", (WORKING_SIDE_PX, WORKING_SIDE_PX))
        return Photo(np.asarray(ImageOps.exif_transpose(image).convert("RGB")), size)
