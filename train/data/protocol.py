"""The DME VQA protocol: the questions that a photo's own labels answer."""

import math
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from medvqa.answers.query import Finding
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.files.idrid import IdridPhoto
from medvqa.findings import DISC_TO_FOVEA_DD
from medvqa.region import Circle
from train.data.items import Item

SEED = 42
RADII_DD = (0.5, 1.5)
REGIONS_PER_MASKED_PHOTO = 20
REGIONS_PER_CLEAR_PHOTO = 4
DISC_REGIONS_PER_ANSWER = 2
MAX_DRAWS = 1000  # of a centre, for one photo
LIT_RED_LEVEL = 20  # of 255; the surround of IDRiD's photos is darker
IN_PHOTO = "Are there hard exudates in this image?"
IN_FOVEA = "Are there hard exudates in the fovea?"
IN_REGION = "Are there hard exudates in this region?"
DISC_IN_REGION = "Are there optic discs in this region?"


def about_grade(photo: Path, grade: int) -> list[Item]:
    """The `grade`, `whole` and `fovea` questions."""
    return [
        Item(photo, GRADE_QUESTION, None, "grade", str(grade), "main"),
        about_exudates(photo, grade > 0),
        Item(photo, IN_FOVEA, None, "fovea", _word(grade == 2), "sub"),
    ]


def about_exudates(photo: Path, present: bool) -> Item:
    return Item(photo, IN_PHOTO, None, "whole", _word(present), "sub")


def about_idrid_photo(labels: IdridPhoto) -> Iterator[Item]:
    """Every question about it. Regions are circles in its own pixels, and fall on the same places at any size."""
    if labels.grade is None:
        yield from _about_masks(labels)
        return
    yield from about_grade(labels.path, labels.grade)
    if labels.disc and labels.fovea:
        diameter = math.dist(labels.disc, labels.fovea) / DISC_TO_FOVEA_DD
        macula = Circle(*labels.fovea, diameter)
        yield Item(labels.path, IN_REGION, macula, "region", _word(labels.grade == 2), "sub", "macula")
        for circle in islice(_circles(labels, diameter), REGIONS_PER_CLEAR_PHOTO if labels.grade == 0 else 0):
            yield Item(labels.path, IN_REGION, circle, "region", "no", "ind", "random")


def read_marks(path: Path) -> np.ndarray:
    """An IDRiD mask as (height, width) bool. Its marks are red, in a palette or an RGBA file."""
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB").getchannel("R")) > 0


def _about_masks(labels: IdridPhoto) -> Iterator[Item]:
    exudates, disc = (
        np.argwhere(read_marks(labels.masks[finding])) if finding in labels.masks else np.empty((0, 2))
        for finding in (Finding.HARD_EXUDATES, Finding.DISC)
    )
    circles = _circles(labels, 2 * math.sqrt(len(disc) / math.pi))
    for circle in islice(circles, REGIONS_PER_MASKED_PHOTO):
        yield Item(labels.path, IN_REGION, circle, "region", _word(_holds(circle, exudates)), "ind", "random")
    for answer in (True, False):
        for circle in islice((one for one in circles if _holds(one, disc) == answer), DISC_REGIONS_PER_ANSWER):
            yield Item(labels.path, DISC_IN_REGION, circle, "disc", _word(answer), "ind", "random")


def _circles(labels: IdridPhoto, disc_diameter: float) -> Iterator[Circle]:
    """Random circles that lie within the photo and are centred on its lit part, in whole pixels.

    They depend on the photo alone: not on which others there are, nor on how a model outlines the retina.
    """
    name = f"{labels.path.parent.name}/{labels.path.stem}"  # IDRiD's training and test sets reuse names
    rng = np.random.default_rng([SEED, zlib.crc32(name.encode())])
    try:
        with Image.open(labels.path) as image:
            width, height = image.size
            image.thumbnail((256, 256))
            lit = np.asarray(image.convert("RGB"))[..., 0] > LIT_RED_LEVEL
    except OSError as error:
        raise MedVQAError(f"{labels.path} can't be read, so download it again.") from error
    for x, y, radius in rng.uniform((0, 0, RADII_DD[0]), (1, 1, RADII_DD[1]), (MAX_DRAWS, 3)).tolist():
        room = min(x * width, y * height, (1 - x) * width, (1 - y) * height)
        if lit[int(y * lit.shape[0]), int(x * lit.shape[1])] and radius * disc_diameter <= room:
            yield Circle(round(x * width), round(y * height), round(radius * disc_diameter))


def _holds(circle: Circle, pixels: np.ndarray) -> bool:
    """Whether it holds any of the (N, 2) rows and columns."""
    return bool((np.hypot(pixels[:, 1] + 0.5 - circle.x, pixels[:, 0] + 0.5 - circle.y) <= circle.radius).any())


def _word(answer: bool) -> str:
    return "yes" if answer else "no"
