"""Finding the one picture in a file, and decoding the kinds that Pillow alone would get wrong."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from medvqa.errors import MedVQAError
from medvqa.files.limits import damaged, reading_header, room_for, several_frames
from medvqa.files.pixel_formats import eight_bit, upright, uprighting

# Pillow's other formats are of no use here, and EPS would start Ghostscript.
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM", "AVIF")
SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*")
HEIF_BRANDS = (b"hei", b"hev", b"mif", b"msf")
END_OF_JPEG = b"\xff\xd9"
MP_ENTRIES_TAG = 0xB002
PNG_DEPTH_AT = 24  # bytes into the file
JPEG_2000_START, JPEG_2000_DEPTH_AT = b"\xff\x4f\xff\x51", 42  # bytes into the codestream
PPM_HEADER = re.compile(rb"P6(?:(?:\s|#.*\n)+(\d+)){3}")  # width, height, and the highest level

MAX_TIFF_PAGES = 16
MAX_THUMBNAIL_SIDE = 0.6  # of the largest page's
CHANNEL_BY_CHANNEL = 2  # a TIFF's planar configuration
IMAGEJ_SIZES_TAG, IMAGEJ_BLOCKS_TAG = 50838, 50839
IMAGEJ_PALETTE_BYTES = 3 * 256


@contextmanager
def opened_picture(data: bytes, noun: str) -> Iterator[Image.Image]:
    """Yield the one picture in a file, whatever its extension. Messages call the file "the `noun`".

    An 8-bit picture's pixels are not decoded yet. Decode them within the block, which holds `room_for` them.
    """
    image: Image.Image = identified(data, noun)
    if image.format in ("JPEG", "MPO") and data.find(END_OF_JPEG, image.fp.tell()) < 0:  # type: ignore[attr-defined]
        raise damaged(noun)  # an interrupted copy ends in zeros, which would decode without complaint
    is_composite = _is_imagej_composite(image)
    if not is_composite:
        with reading_header(noun):
            _seek_only_picture(image, noun)
    with room_for(*image.size, noun, is_jpeg_2000=image.format == "JPEG2000"):
        if is_composite:
            image = _merged_channels(image, noun)
        elif has_deep_colour(data, image):
            image = decoded_deep_colour(data, image, noun)
        yield image


def identified(data: bytes, noun: str) -> ImageFile.ImageFile:
    """A picture file with only its header read."""
    if data[4:8] == b"ftyp" and data[8:11] in HEIF_BRANDS:
        from pillow_heif import HeifImageFile

        return HeifImageFile(io.BytesIO(data))
    try:
        with reading_header(noun):
            return Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        if data.startswith(SIGNATURES):
            raise damaged(noun) from None
    kind = "a PDF document, not a picture" if data.startswith(b"%PDF") else "not a picture in a known format"
    raise MedVQAError(f"The {noun} file is {kind}, so export it as JPEG, PNG or TIFF.")


def _seek_only_picture(image: Image.Image, noun: str) -> None:
    """Pass over thumbnails and a phone's depth or gain maps, but never choose between two real pictures."""
    if image.format == "MPO":
        entries = image.mpinfo[MP_ENTRIES_TAG]  # type: ignore[attr-defined]
        several = any(entry["Attribute"]["MPType"].startswith("Multi-Frame") for entry in entries[1:])
    elif image.format == "TIFF":
        sides = [max(page.size) for page in _pages(image)]
        several = sum(side > MAX_THUMBNAIL_SIDE * max(sides) for side in sides) > 1
        image.seek(sides.index(max(sides)))
    else:
        several = getattr(image, "is_animated", False)
    if several:
        raise several_frames(noun)


def _pages(tiff: Image.Image) -> Iterator[Image.Image]:
    for page in range(MAX_TIFF_PAGES):
        try:
            tiff.seek(page)
        except EOFError:
            return
        yield tiff


def _is_imagej_composite(image: Image.Image) -> bool:
    """ImageJ saves a colour photo's three channels as grey pages."""
    if image.format != "TIFF":
        return False
    lines = str(image.tag_v2.get(ExifTags.Base.ImageDescription)).splitlines()  # type: ignore[attr-defined]
    return any(line.startswith("ImageJ=") for line in lines) and {"images=3", "channels=3"} <= set(lines)


def _merged_channels(tiff: Image.Image, noun: str) -> Image.Image:
    order = _imagej_channel_order(tiff, noun)
    if [(page.size, len(page.getbands())) for page in _pages(tiff)] != [(tiff.size, 1)] * 3:
        raise damaged(noun)
    if tiff.mode == "F":  # at the limit, three pages of floats would take more than a gigabyte
        raise MedVQAError(f"The {noun} is a 32-bit ImageJ composite, so convert it to RGB Color there.")
    channels = [np.asarray(page) for page in _pages(tiff)]
    samples = np.dstack([channels[index] for index in order])
    del channels
    return Image.fromarray(eight_bit(samples))


def _imagej_channel_order(tiff: Image.Image, noun: str) -> list[int]:
    """The pages that are red, green and blue: the first three in turn, unless their palettes say otherwise."""
    tags = tiff.tag_v2  # type: ignore[attr-defined]
    blocks = np.split(
        np.frombuffer(tags.get(IMAGEJ_BLOCKS_TAG, b""), np.uint8), np.cumsum(tags.get(IMAGEJ_SIZES_TAG, 0))
    )
    brightest = [(block.reshape(3, -1)[:, -1] > 0).tolist() for block in blocks if len(block) == IMAGEJ_PALETTE_BYTES]
    primaries = np.eye(3, dtype=bool).tolist()
    if all(map(all, brightest)):  # none, or all grey
        return [0, 1, 2]
    if sorted(brightest) != sorted(primaries):
        raise MedVQAError(f"The {noun}'s ImageJ channels aren't red, green and blue, so convert it to RGB Color there.")
    return [brightest.index(primary) for primary in primaries]


def has_deep_colour(data: bytes, header: Image.Image) -> bool:
    """Whether a file, opened as `header`, holds colour of more than 8 bits a channel."""
    if header.mode not in ("RGB", "RGBA"):
        return False
    if header.format == "TIFF":
        return max(header.tag_v2[ExifTags.Base.BitsPerSample]) > 8  # type: ignore[attr-defined]
    if header.format == "JPEG2000":
        return data[data.index(JPEG_2000_START) + JPEG_2000_DEPTH_AT] + 1 == 16  # Pillow scales other depths rightly
    if header.format == "PPM":
        return (match := PPM_HEADER.match(data)) is not None and int(match[1]) == 2**16 - 1
    return header.format == "PNG" and data[PNG_DEPTH_AT] == 16


def decoded_deep_colour(data: bytes, header: Image.Image, noun: str) -> Image.Image:
    """Decode with OpenCV, and close `header`. Pillow keeps only the high byte: 16 dark levels of 12-bit data."""
    if header.format == "TIFF" and header.getexif().get(ExifTags.Base.PlanarConfiguration) == CHANNEL_BY_CHANNEL:
        # OpenCV would scramble it without a word.
        raise MedVQAError(f"The {noun} is a 16-bit TIFF stored channel by channel, so save it interleaved, or as PNG.")
    # This also finds damage, on which OpenCV would print its own errors. Pillow's 16-bit PPM decoder is too slow.
    turn = None if header.format == "PPM" else uprighting(header)
    page = header.tell()
    header.close()
    _, (samples,) = cv2.imdecodemulti(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED, range=(page, page + 1))
    samples = eight_bit(samples)
    cv2.cvtColor(samples, cv2.COLOR_BGR2RGB if samples.shape[2] == 3 else cv2.COLOR_BGRA2RGBA, dst=samples)
    return upright(Image.fromarray(samples), turn)
