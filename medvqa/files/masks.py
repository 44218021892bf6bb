"""Reading a picture that marks a region or lesions."""

import math
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
from PIL import Image

from medvqa.errors import MedVQAError
from medvqa.files.limits import check_pixels, decoding, read_file
from medvqa.files.mask_outlines import filled
from medvqa.files.mask_paint import NOISE_LEVELS, painted_pixels
from medvqa.files.picture_formats import opened_picture
from medvqa.files.pixel_formats import picture_of_array, plain_picture, upright, uprighting

type MaskSource = str | Path | bytes | Image.Image | np.ndarray

SHAPE_TOLERANCE = 0.005  # of the aspect ratio
MAX_ROUNDING = 0.05  # the most that rounding a small mask's sides to whole pixels is allowed to add to that


def open_mask(source: MaskSource) -> np.ndarray:
    """The region that a path, a file's bytes, a Pillow image or an array marks, as (height, width) bool at its size.

    The region is white or grey on black, colour on black or white, or anything on a transparent background. A picture's
    closed outline stands for what it surrounds, and an array is taken as it is. An unclear mask is a MedVQAError.
    """
    marked = open_lesion_mask(source)
    if not marked.any():
        raise MedVQAError("The mask is empty: it marks no region.")
    return marked if isinstance(source, np.ndarray) else filled(marked)


def open_lesion_mask(source: MaskSource) -> np.ndarray:
    """As `open_mask`, for a reference's lesions: there may be none, and a ring of them stays a ring."""
    with decoding("mask"), _opened(source) as image:
        check_pixels(*image.size, "mask")
        turn, is_jpeg = uprighting(image), image.format == "JPEG"
        pixels = np.asarray(upright(plain_picture(image), turn))
    del image  # up to 400 MB
    if is_jpeg and 0 < pixels.max() < NOISE_LEVELS:
        raise MedVQAError("The mask is too faint to tell from JPEG noise, so save it as PNG, or in white on black.")
    # A program that passes an array means its true values, however much of the picture they cover.
    return painted_pixels(pixels, may_be_inverted=not isinstance(source, np.ndarray))


def _opened(source: MaskSource) -> AbstractContextManager[Image.Image]:
    if isinstance(source, Image.Image):
        return nullcontext(source)
    if isinstance(source, np.ndarray):
        return nullcontext(picture_of_array(source, "mask"))
    if not isinstance(source, str | Path | bytes):
        raise MedVQAError(f"A mask is a path, bytes, a Pillow image or an array, not {type(source).__name__}.")
    return opened_picture(read_file(source, "mask"), "mask")


def check_mask_shape(mask: np.ndarray, photo_size: tuple[int, int]) -> bool:
    """Whether a (height, width) mask must be stretched to cover an upright photo of (width, height).

    A mask may have any size, but only a square, as DME VQA's masks are, may differ from its photo in shape.
    Any other is a MedVQAError.
    """
    (height, width), (photo_width, photo_height) = mask.shape, photo_size
    distortion = abs(math.log(width / height * photo_height / photo_width))
    is_turned = (height, width) == tuple(photo_size) and width != height
    if distortion <= SHAPE_TOLERANCE + min(MAX_ROUNDING, 1 / min(width, height)) and not is_turned:
        return False
    if width == height:
        return True
    sizes = f"The mask is {width} × {height} pixels and the photo {photo_width} × {photo_height}"
    if (width - height) * (photo_width - photo_height) < 0:
        raise MedVQAError(f"{sizes}: one is rotated, as when a tool ignores EXIF, so turn the mask as the photo shows.")
    raise MedVQAError(f"{sizes}, a different shape, so export the mask uncropped and without margins.")
