"""The picture of a retina that people are shown: its view, with no metadata and nothing from the corners."""

import cv2
import numpy as np

from medvqa.files.photo import Photo
from medvqa.retina.view import View

JPEG_QUALITY = 92


def retina_jpeg(photo: Photo, view: View, side: int, anonymous: bool = False) -> bytes:
    """A (side, side) JPEG. `anonymous` also blacks out the corners of a photo that has no border."""
    return masked_jpeg(view.frame.cut(photo.pixels, photo.size, side), view, anonymous)


def masked_jpeg(pixels: np.ndarray, view: View, anonymous: bool) -> bytes:
    """`pixels` is the view at any size."""
    side = len(pixels)
    shown = cv2.resize(view.retina.astype(np.uint8) * 255, (side, side))
    if anonymous:
        shown &= _inscribed_oval(shown)
    retina = cv2.cvtColor(cv2.copyTo(pixels, cv2.compare(shown, 127, cv2.CMP_GT)), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", retina, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def _inscribed_oval(shown: np.ndarray) -> np.ndarray:
    """A camera's round field, even one cut off above and below, is kept whole. A rectangle loses its corners."""
    left, top, width, height = cv2.boundingRect(shown)
    if cv2.countNonZero(shown) < 0.95 * width * height:
        width = height = len(shown)
        left = top = 0
    box = (left + width / 2, top + height / 2), (width, height), 0
    return cv2.ellipse(np.zeros_like(shown), box, 255, -1)
