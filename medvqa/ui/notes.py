"""A user's work on one photo, as plain data. With the photo, it gives every answer again."""

import base64
import zlib

import numpy as np
from pydantic import BaseModel, Field

from medvqa.errors import MedVQAError
from medvqa.findings import Correction
from medvqa.region import Circle, Mask, Region, parse_region

MAX_QUESTIONS = 100
MAX_CORRECTIONS = 200
MAX_LABEL_CHARACTERS = 100
MASK_PX = 768  # the long side at which a painted or uploaded mask is kept
MASK_PREFIX = "mask:"


class Asked(BaseModel):
    question: str
    region: str = ""  # the one that was chosen then, whether or not the question used it
    after: int | None = Field(default=None, ge=0)  # the earlier question that it may follow up


class Notes(BaseModel):
    """Regions are written as by `written`."""

    label: str = Field(default="", max_length=MAX_LABEL_CHARACTERS)
    questions: list[Asked] = Field(default=[], max_length=MAX_QUESTIONS)
    corrections: list[Correction] = Field(default=[], max_length=MAX_CORRECTIONS)
    region: str = ""
    shown: int | None = Field(default=None, ge=0)  # the question whose evidence is on the photo; None for the grade's


def written(region: Circle | Mask) -> str:
    """A drawn region as text. A named one is written as its name."""
    if isinstance(region, Circle):
        return f"circle:{region.x:.1f},{region.y:.1f},{region.radius:.1f}"
    height, width = region.pixels.shape
    return f"{MASK_PREFIX}{width}:{height}:{base64.b64encode(zlib.compress(np.packbits(region.pixels).data)).decode()}"


def region_of(text: str) -> Region | None:
    """The reverse of `written`. It never names a file."""
    if not text.startswith(MASK_PREFIX):
        return parse_region(text, folder=None)
    try:
        _, width, height, packed = text.split(":")
        bits = np.frombuffer(zlib.decompressobj().decompress(base64.b64decode(packed), MASK_PX**2), np.uint8)
        return Mask(np.unpackbits(bits)[: int(width) * int(height)].reshape(int(height), int(width)).view(bool))
    except (ValueError, zlib.error):
        raise MedVQAError("The marked region is damaged, so mark it again.") from None
