"""Reading a picture that marks a region."""

import math
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from PIL import Image

from medvqa.errors import MedVQAError
from medvqa.files.limits import check_pixels, decoding, read_file
from medvqa.files.pixel_formats import open_picture, picture_of_array, plain_picture, upright, uprighting

MaskSource: TypeAlias = str | Path | bytes | Image.Image | np.ndarray

SHAPE_TOLERANCE = 0.005  # of the aspect ratio, beyond what rounding a side to whole pixels does to it
SMALLEST_ROUNDED_PX = 16
NOISE_LEVELS = 32  # how far JPEG moves a flat colour, out of 255
ADVICE = "so paint the region in one colour on a plain black or transparent background"


def open_mask(source: MaskSource, *, allow_empty: bool = False) -> np.ndarray:
    """The marked pixels, as (height, width) bool at the mask's own size.

    The region is white or grey on black, colour on black or white, or anything on a transparent background.
    """
    with decoding("mask"):
        image = _open(source)
        check_pixels(*image.size, "mask")
        turn = uprighting(image)
        pixels = np.asarray(upright(plain_picture(image), turn))
    if image.format == "JPEG" and 0 < pixels.max() < NOISE_LEVELS:
        raise MedVQAError("The mask is too faint to tell from JPEG noise, so save it as PNG, or in white on black.")
    # A program that passes an array means its true values, however much of the picture they cover.
    marked = _marked(pixels, may_be_inverted=not isinstance(source, np.ndarray))
    if not (marked.any() or allow_empty):
        raise MedVQAError("The mask is empty: it marks no region.")
    return marked


def check_mask_shape(mask: np.ndarray, photo_size: tuple[int, int]) -> bool:
    """Whether a (height, width) mask must be stretched to cover an upright photo of (width, height).

    A mask may have any size, but only a square, as DME VQA's masks are, may differ from its photo in shape.
    Any other is a MedVQAError.
    """
    (height, width), (photo_width, photo_height) = mask.shape, photo_size
    distortion = abs(math.log(width / height * photo_height / photo_width))
    is_turned = (height, width) == photo_size and width != height
    if distortion <= SHAPE_TOLERANCE + 1 / max(SMALLEST_ROUNDED_PX, min(width, height)) and not is_turned:
        return False
    if width == height:
        return True
    sizes = f"The mask is {width} × {height} pixels and the photo {photo_width} × {photo_height}"
    if (width - height) * (photo_width - photo_height) < 0:
        raise MedVQAError(f"{sizes}: one is rotated, as when a tool ignores EXIF, so turn the mask as the photo shows.")
    raise MedVQAError(f"{sizes}, a different shape, so export the mask uncropped and without margins.")


def _open(source: MaskSource) -> Image.Image:
    if isinstance(source, Image.Image):
        return source
    if isinstance(source, np.ndarray):
        return picture_of_array(source, "mask")
    return open_picture(read_file(source, "mask"), "mask")


def _marked(pixels: np.ndarray, may_be_inverted: bool) -> np.ndarray:
    if pixels.ndim == 2:
        return _marked_in_grey(pixels, may_be_inverted)
    red, green, blue, *alpha = cv2.split(pixels)
    brightest, darkest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    if alpha and alpha[0].min() < max(1, alpha[0].max() // 2):
        return _marked_on_transparent(pixels, brightest, alpha[0])
    if (brightest - darkest).max() < NOISE_LEVELS:
        return _marked_in_grey(brightest, may_be_inverted)
    on_black, on_white = np.mean(brightest < NOISE_LEVELS), np.mean(darkest > 255 - NOISE_LEVELS)
    paint = brightest if on_black >= on_white else 255 - darkest
    marked = paint > 0.4 * paint.max()
    is_one_colour = len(_flat_colours(pixels, marked)) <= 1 and marked.all()
    if not (on_black or on_white or is_one_colour):
        raise _ambiguous("has no black, white or transparent background")
    return marked


def _marked_in_grey(levels: np.ndarray, may_be_inverted: bool) -> np.ndarray:
    peak = int(levels.max())
    flat = _flat_colours(levels, levels > peak // 8)
    if flat.size and flat.min() < 0.75 * peak:
        raise _ambiguous("has several grey levels, and any of them could be the region")
    marked = levels > peak // 2
    if may_be_inverted and peak > 1 and _surrounds_the_rest(marked):
        raise _ambiguous("is black on white, and either could be the region")
    return marked


def _marked_on_transparent(pixels: np.ndarray, brightest: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    painted = alpha > alpha.max() // 4
    if _surrounds_the_rest(painted) and brightest[painted].max() < NOISE_LEVELS:
        raise _ambiguous("is black with a transparent hole, and either could be the region")
    _flat_colours(pixels, painted)
    lit = painted & (brightest >= NOISE_LEVELS)
    return lit if lit.any() else painted  # black beside another colour is background


def _flat_colours(pixels: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """The main colours of the marks, away from their soft edges. Refuses a photograph, which has no main colours."""
    interior = cv2.erode(marked.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
    step = max(1, min(marked.shape) // 128)
    samples = pixels[::step, ::step][interior[::step, ::step]]
    if len(samples) < 200:
        return samples[:0]
    colours, counts = np.unique(samples, axis=0, return_counts=True)
    if np.sort(counts)[-8:].sum() < 0.4 * len(samples):
        raise _ambiguous("looks like a photograph or has smooth shades")
    return colours[counts > 0.05 * len(samples)]


def _surrounds_the_rest(marked: np.ndarray) -> bool:
    edge = np.concatenate([marked[0], marked[-1], marked[:, 0], marked[:, -1]])
    return bool(edge.mean() > 0.9 and not marked.all())


def _ambiguous(cause: str) -> MedVQAError:
    return MedVQAError(f"The mask {cause}, {ADVICE}.")
