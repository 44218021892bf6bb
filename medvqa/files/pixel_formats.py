"""Pictures and arrays of any depth, mode or orientation as upright 8-bit Pillow images, for photos and masks alike."""

import io

import cv2
import numpy as np
from PIL import ExifTags, Image

from medvqa.errors import MedVQAError
from medvqa.files.limits import check_pixels

SENSOR_DEPTHS = (8, 10, 12, 14, 16)
WHITE_16_BIT = 2**16 - 1
SAMPLES_ACROSS = 512  # of a picture's short side, at least, to judge its depth by
LABEL_FRINGE = 0.001  # of those: a label's anti-aliased pixels that are neither pure nor next to one that is
ROWS_AT_ONCE = 256  # as floats, a whole picture at the limit would take 1.6 GB
UPRIGHTING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def uprighting(image: Image.Image) -> Image.Transpose | None:
    """The turn that EXIF still asks for once the pixels are loaded: Pillow and OpenCV turn a TIFF themselves."""
    image.load()
    return UPRIGHTING.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def upright(image: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    """The image after the turn that `uprighting` gave."""
    return image if turn is None else image.transpose(turn)


def eight_bit(samples: np.ndarray) -> np.ndarray:
    """Scale (height, width[, channels]) to uint8 by the depth that the samples really use. Floats may run to 1."""
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype == bool:
        return samples * np.uint8(255)
    if samples.ndim == 3 and samples.shape[2] == 4:
        white = np.array([_white(samples[..., :3])] * 3 + [_white(samples[..., 3])])
    else:
        white = np.array([_white(samples)])
    scaled = np.empty(samples.shape, np.uint8)
    for top in range(0, len(samples), ROWS_AT_ONCE):
        rows = np.nan_to_num(samples[top : top + ROWS_AT_ONCE].astype(np.float32), copy=False, posinf=0)
        rows *= (255 / white).astype(np.float32)
        scaled[top : top + ROWS_AT_ONCE] = rows.clip(0, 255, out=rows).round(out=rows)
    return scaled


def _white(samples: np.ndarray) -> float:
    """The highest level of the sensor that gave these samples."""
    is_float = samples.dtype.kind == "f"
    peak = float(samples.max(initial=0, where=np.isfinite(samples)) if is_float else samples.max())
    if is_float and peak < 2:
        return 1.0
    if 255 < peak <= WHITE_16_BIT and not is_float:
        step = max(1, min(samples.shape[:2]) // SAMPLES_ACROSS)
        some = np.atleast_3d(samples[::step, ::step])
        if some.any() and not (some % (WHITE_16_BIT // 255)).any():  # 8 bits widened to 16, however dark
            return WHITE_16_BIT
        if peak >= 2 ** SENSOR_DEPTHS[-2]:
            peak = _peak_beside_labels(some) or peak
    return next((2**bits - 1 for bits in SENSOR_DEPTHS if peak < 2**bits), peak)


def _peak_beside_labels(samples: np.ndarray) -> float:
    """The photograph's own highest level, or 0.

    Software draws labels and borders at the file's depth, not the sensor's. They are grey or a pure colour.
    """
    drawn = ((samples == 0) | (samples >= WHITE_16_BIT - 255)).all(axis=2)
    if samples.shape[2] > 1:
        drawn |= samples.min(axis=2) == samples.max(axis=2)
    brightest = samples.max(axis=2)
    labels = drawn & (brightest >= 2 ** SENSOR_DEPTHS[-2])
    rest = brightest[~drawn & (cv2.dilate(labels.view(np.uint8), np.ones((5, 5), np.uint8)) == 0)]
    return float(np.quantile(rest, 1 - LABEL_FRINGE)) if labels.any() and rest.size else 0


def picture_of_array(array: np.ndarray, noun: str) -> Image.Image:
    """An array of (height, width) or (height, width, 1, 3 or 4) numbers as an 8-bit image."""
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
