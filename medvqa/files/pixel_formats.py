"""Picture files and arrays as 8-bit Pillow images: what photos and masks have in common."""

import io

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from medvqa.errors import MedVQAError
from medvqa.files.limits import check_pixels, damaged, too_many_pixels

# Pillow's other formats are of no use here, and EPS would start Ghostscript.
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM", "AVIF")
SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*")
SENSOR_DEPTHS = (8, 10, 12, 14, 16)
MAX_TIFF_PAGES = 16
UPRIGHTING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def open_picture(data: bytes, noun: str) -> Image.Image:
    """The one picture in a file, whatever its extension. An 8-bit picture's pixels are not decoded yet."""
    image = _identify(data, noun)
    if image.format in ("JPEG", "MPO") and data.find(b"\xff\xd9", image.fp.tell()) < 0:  # type: ignore[attr-defined]
        raise damaged(noun)  # an interrupted copy ends in zeros, which would decode without complaint
    _seek_only_picture(image, noun)
    check_pixels(*image.size, noun)
    return _decode_deep_colour(data, image, noun) if _has_deep_colour(data, image) else image


def _identify(data: bytes, noun: str) -> Image.Image:
    if data[4:8] == b"ftyp" and data[8:11] in (b"hei", b"hev", b"mif", b"msf"):
        from pillow_heif import HeifImageFile

        return HeifImageFile(io.BytesIO(data))
    try:
        return Image.open(io.BytesIO(data), formats=FORMATS)
    except Image.DecompressionBombError:
        raise too_many_pixels(noun) from None
    except UnidentifiedImageError:
        if data.startswith(SIGNATURES):
            raise damaged(noun) from None
        kind = "a PDF document, not a picture" if data.startswith(b"%PDF") else "not a picture in a known format"
        raise MedVQAError(f"The {noun} file is {kind}, so export it as JPEG, PNG or TIFF.") from None


def _seek_only_picture(image: Image.Image, noun: str) -> None:
    """Pass over thumbnails and a phone's depth or gain maps, but never choose between two real pictures."""
    if image.format == "MPO":
        entries = image.mpinfo[0xB002]  # type: ignore[attr-defined]
        several = any(entry["Attribute"]["MPType"].startswith("Multi-Frame") for entry in entries[1:])
    elif image.format == "TIFF":
        sides = _page_sides(image)
        several = sum(side > 0.6 * max(sides) for side in sides) > 1
        image.seek(sides.index(max(sides)))
    else:
        several = getattr(image, "is_animated", False)
    if several:
        raise several_frames(noun)


def _page_sides(tiff: Image.Image) -> list[int]:
    sides = []
    for page in range(MAX_TIFF_PAGES):
        try:
            tiff.seek(page)
        except EOFError:
            break
        sides.append(max(tiff.size))
    return sides


def several_frames(noun: str) -> MedVQAError:
    return MedVQAError(f"The {noun} file holds several frames or pages, so export the one you want on its own.")


def _has_deep_colour(data: bytes, image: Image.Image) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return max(image.tag_v2[ExifTags.Base.BitsPerSample]) > 8  # type: ignore[attr-defined]
    return image.format == "PNG" and data[24] == 16


def _decode_deep_colour(data: bytes, header: Image.Image, noun: str) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 16 dark levels of a 12-bit sensor's data."""
    if header.format == "TIFF" and header.getexif().get(ExifTags.Base.PlanarConfiguration) == 2:
        # OpenCV would scramble it without a word.
        raise MedVQAError(f"The {noun} is a 16-bit TIFF stored channel by channel, so save it interleaved, or as PNG.")
    turn = uprighting(header)  # also finds damage, on which OpenCV would print its own errors
    if header.format == "TIFF":
        _, (samples,) = cv2.imdecodemulti(
            np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED, range=(header.tell(), header.tell() + 1)
        )
    else:
        samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    to_rgb = cv2.COLOR_BGR2RGB if samples.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
    return upright(Image.fromarray(cv2.cvtColor(eight_bit(samples), to_rgb)), turn)


def uprighting(image: Image.Image) -> Image.Transpose | None:
    """The turn that EXIF still asks for once the pixels are loaded: Pillow and OpenCV turn a TIFF themselves."""
    image.load()
    return UPRIGHTING.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def upright(image: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    return image if turn is None else image.transpose(turn)


def eight_bit(samples: np.ndarray) -> np.ndarray:
    """Scale to uint8 by the depth that the colour samples really use. Floats may run from 0 to 1."""
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype == bool:
        return samples * np.uint8(255)
    if samples.ndim == 3 and samples.shape[2] == 4:
        return np.dstack([eight_bit(samples[..., :3]), eight_bit(samples[..., 3])])
    scaled = np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0)
    peak = float(scaled.max())
    if samples.dtype.kind == "f" and peak < 2:
        white = 1.0
    else:
        white = next((2**bits - 1 for bits in SENSOR_DEPTHS if peak < 2**bits), peak)
    scaled *= 255 / white
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def picture_of_array(array: np.ndarray, noun: str) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype.kind not in "buif" or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise MedVQAError(
            f"A {noun} array must hold numbers shaped (height, width) or (height, width, 3 or 4), "
            f"not {array.dtype} {array.shape}."
        )
    check_pixels(array.shape[1], array.shape[0], noun)
    return Image.fromarray(eight_bit(array))


def plain_picture(image: Image.Image) -> Image.Image:
    """The image in mode L, RGB or RGBA."""
    if image.mode.startswith(("I", "F")):  # `convert` would clip these to white
        return Image.fromarray(eight_bit(np.asarray(image)))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")) and profile[16:20] == b"CMYK":
        from PIL import ImageCms

        srgb = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)
