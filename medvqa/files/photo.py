"""Decoding a file into a Photo."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from medvqa.errors import MedVQAError
from medvqa.files.limits import check_pixels, decoding, read_file
from medvqa.files.picture_formats import opened_picture
from medvqa.files.pixel_formats import picture_of_array, plain_picture, upright, uprighting

WORKING_SIDE_PX = 1400
DICOM_PREAMBLE_BYTES = 128
DICOM_FIRST_TAGS = (b"\x02\0\0\0UL", b"\x08\0")  # old archives omit the preamble
SIDEWAYS = (
    Image.Transpose.ROTATE_90,
    Image.Transpose.ROTATE_270,
    Image.Transpose.TRANSPOSE,
    Image.Transpose.TRANSVERSE,
)


@dataclass(frozen=True, eq=False)
class Photo:
    pixels: np.ndarray  # (height, width, 3) uint8 RGB, upright, read-only, possibly reduced
    size: tuple[int, int]  # (width, height) of the upright original, which regions refer to
    laterality: str | None = None  # "left" or "right", if a DICOM file says which eye it shows


type PhotoSource = str | Path | bytes | Image.Image | np.ndarray | Photo


def open_photo(source: PhotoSource, *, full_size: bool = False) -> Photo:
    """Decode a path, a file's bytes, a Pillow image or an RGB array. A Photo is returned as it is.

    Unless `full_size`, the pixels are reduced by the largest power of two that leaves the short side at least
    WORKING_SIDE_PX. No metadata is kept but a DICOM file's laterality.
    """
    if isinstance(source, Photo):
        return source
    with decoding("photo"), _opened(source) as (image, laterality):
        width, height = image.size
        check_pixels(width, height, "photo")
        reduction = 1 if full_size else _reduction(min(width, height))
        # Drafting would change a caller's image, and makes a HEIC file give its thumbnail.
        if reduction > 1 and image is not source and image.format in ("JPEG", "MPO"):
            image.draft(None, (width // reduction, height // reduction))
            reduction //= round(width / image.width)
        turn = uprighting(image)
        image = _opaque(plain_picture(image))
        image = upright(image.reduce(reduction) if reduction > 1 else image, turn)
        pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    pixels.flags.writeable = False
    return Photo(pixels, (height, width) if turn in SIDEWAYS else (width, height), laterality)


@contextmanager
def _opened(source: PhotoSource) -> Iterator[tuple[Image.Image, str | None]]:
    """Yield the picture, and which eye the file says that it shows."""
    if isinstance(source, Image.Image | np.ndarray):
        yield source if isinstance(source, Image.Image) else picture_of_array(source, "photo"), None
        return
    if not isinstance(source, str | Path | bytes):
        raise MedVQAError(f"A photo is a path, bytes, a Pillow image or an array, not {type(source).__name__}.")
    data = read_file(source, "photo")
    if data.startswith(b"DICM", DICOM_PREAMBLE_BYTES) or data.startswith(DICOM_FIRST_TAGS):
        from medvqa.files.dicom import opened_dicom

        with opened_dicom(data) as opened:
            yield opened
    else:
        with opened_picture(data, "photo") as image:
            yield image, None


def _reduction(short_side: int) -> int:
    return 1 << max(0, (short_side // WORKING_SIDE_PX).bit_length() - 1)


def _opaque(image: Image.Image) -> Image.Image:
    """Show transparent parts as a camera's black border."""
    if image.mode != "RGBA":
        return image
    alpha = image.getchannel("A")
    if alpha.getextrema() in ((0, 0), (255, 255)):  # some exporters leave an unused fourth channel at zero
        return image.convert("RGB")
    flattened = Image.new("RGB", image.size)
    flattened.paste(image, mask=alpha)
    return flattened
