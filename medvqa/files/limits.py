"""Reading a user's file within the limits. No message holds a file's name, since names identify patients."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from medvqa.errors import MedVQAError

MAX_FILE_BYTES = 150_000_000
MAX_PIXELS = 100_000_000
MAX_JPEG_2000_PIXELS = 50_000_000  # its decoder holds every sample in 32 bits
LARGE_PIXELS = 30_000_000
_ONE_LARGE_PICTURE, _ONE_HEADER = threading.RLock(), threading.RLock()


def read_file(source: str | Path | bytes, noun: str, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a file that messages call "the `noun`"."""
    if isinstance(source, bytes):
        _check_bytes(len(source), noun, limit)
        return source
    path = Path(source)
    try:
        if path.is_dir():
            raise MedVQAError(f"The {noun}'s path is a folder, not a file.")
        if not path.is_file():
            raise MedVQAError(f"The {noun} file was not found.")
        _check_bytes(path.stat().st_size, noun, limit)
        return path.read_bytes()
    except OSError as error:
        raise MedVQAError(f"The {noun} file can't be opened ({error.strerror}).") from None


def _check_bytes(count: int, noun: str, limit: int) -> None:
    if count == 0:
        raise MedVQAError(f"The {noun} file is empty.")
    if count > limit:
        raise MedVQAError(f"The {noun} file is {count / 1e6:.1f} MB, over the limit of {limit / 1e6:.0f} MB.")


def check_pixels(width: int, height: int, noun: str) -> None:
    """Refuse a picture with no pixels, or with too many."""
    if width < 1 or height < 1:
        raise MedVQAError(f"The {noun} has no pixels.")
    if width * height > MAX_PIXELS:
        raise _too_many_pixels(noun)


def _too_many_pixels(noun: str) -> MedVQAError:
    return MedVQAError(f"The {noun} is larger than the limit of {MAX_PIXELS // 10**6} megapixels.")


@contextmanager
def reading_header(noun: str) -> Iterator[None]:
    """Put our limit in place of Pillow's, which warns of a "bomb" below it. Warning filters are shared by threads."""
    try:
        with _ONE_HEADER, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    except Image.DecompressionBombError:
        raise _too_many_pixels(noun) from None


@contextmanager
def room_for(width: int, height: int, noun: str, *, is_jpeg_2000: bool = False) -> Iterator[None]:
    """Check a picture's size before it is decoded in the block. Large ones take turns, or their memory would add up."""
    check_pixels(width, height, noun)
    if is_jpeg_2000 and width * height > MAX_JPEG_2000_PIXELS:
        limit = MAX_JPEG_2000_PIXELS // 10**6
        raise MedVQAError(f"The {noun} is over JPEG 2000's limit of {limit} megapixels, so export it as PNG or JPEG.")
    if width * height < LARGE_PIXELS:
        yield
        return
    with _ONE_LARGE_PICTURE, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        yield


def several_frames(noun: str) -> MedVQAError:
    return MedVQAError(f"The {noun} file holds several frames or pages, so export the one you want on its own.")


def damaged(noun: str) -> MedVQAError:
    return MedVQAError(f"The {noun} file is damaged or cut short, so export or copy it again.")


@contextmanager
def decoding(noun: str) -> Iterator[None]:
    """Decoders raise nearly any type on a damaged file, and may quote its metadata: replace what they say."""
    try:
        yield
    except MedVQAError:
        raise
    except Exception:
        raise damaged(noun) from None
