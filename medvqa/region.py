"""The part of a photo that a user picks."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np
from PIL import Image

from medvqa.answers.query import Place
from medvqa.errors import MedVQAError
from medvqa.files.masks import open_mask

_QUADRANTS = (
    "superior",
    "inferior",
    "nasal",
    "temporal",
    "superotemporal",
    "superonasal",
    "inferotemporal",
    "inferonasal",
)
REGION_NAMES = {
    "whole": Place.WHOLE,
    "fovea": Place.FOVEA,
    "macula": Place.MACULA,
    "disc": Place.NEAR_DISC,
    **{name: Place(name) for name in _QUADRANTS},
}
MAX_COORDINATE_PX = 1e6


@dataclass(frozen=True)
class Circle:
    """In pixels of the upright photo, from its top left corner."""

    x: float
    y: float
    radius: float

    def __post_init__(self) -> None:
        if not (all(abs(number) < MAX_COORDINATE_PX for number in (self.x, self.y, self.radius)) and self.radius > 0):
            raise MedVQAError("A circle needs a centre in the photo's pixels and a radius above 0.")

    @property
    def area(self) -> float:
        return math.pi * self.radius**2


@dataclass(frozen=True, eq=False)
class Mask:
    pixels: np.ndarray  # 2-D bool of any size, stretched over the whole upright photo


Region = Place | Circle | Mask
RegionSource = Region | str | Path | np.ndarray | Sequence[float] | None


def as_region(source: RegionSource) -> Region | None:
    """A region from a name, (x, y, r) or `circle:x,y,r` in the photo's pixels, or a mask's file or array."""
    if source is None or isinstance(source, Circle | Mask):
        return source
    if isinstance(source, Place):
        if source in (Place.UNSTATED, Place.CHOSEN, Place.SAME, Place.UNKNOWN):
            raise MedVQAError(f"The place {source.value!r} isn't a region that can be chosen.")
        return source
    if isinstance(source, str):
        return parse_region(source)
    if isinstance(source, tuple | list) or (isinstance(source, np.ndarray) and source.ndim == 1):
        if len(source) != 3 or not all(isinstance(number, Real) for number in source):
            raise MedVQAError("A circle is (x, y, r), three numbers in the photo's pixels. Pass a mask as an array.")
        return Circle(*map(float, source))
    if not isinstance(source, Path | bytes | np.ndarray | Image.Image):
        raise MedVQAError(f"A region is a name, a circle or a mask, not {type(source).__name__}.")
    return Mask(open_mask(source))


def parse_region(text: str, folder: Path | None = Path()) -> Region | None:
    """A name, `circle:x,y,r`, or a mask file's path from `folder`. With no folder, no file is ever read."""
    text = text.strip()
    if not text:
        return None
    if place := REGION_NAMES.get(text.lower()):
        return place
    if circle := re.fullmatch(r"circle\s*:(.*)", text, re.IGNORECASE | re.DOTALL):
        try:
            x, y, radius = map(float, re.split("[,;]", circle[1]))
        except ValueError:
            raise MedVQAError("A circle is written circle:x,y,r, with three numbers in the photo's pixels.") from None
        return Circle(x, y, radius)
    if folder is not None and re.search(r"[./\\]", text):
        return Mask(open_mask(folder / text.replace("\\", "/")))
    choices = f"{', '.join(REGION_NAMES)}{' or' if folder is None else ', a mask file or'} circle:x,y,r"
    raise MedVQAError(f"The region {text[:40]!r} isn't known: use {choices}.")
