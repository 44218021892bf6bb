"""Finding the camera's field of view, and the square view of it that the networks read."""

from dataclasses import dataclass

import cv2
import numpy as np

from medvqa.photo import Photo

VIEW_PX = 896  # the field's diameter in a view; the smallest marked exudates are about 3 px wide at this size
SEARCH_PX = 448


@dataclass(frozen=True)
class Frame:
    """Where a view lies in its photo. Coordinates are (x, y), with a pixel's centre at +0.5."""

    left: float
    top: float
    side: float  # all in pixels of the upright original

    @property
    def scale(self) -> float:
        """View pixels per photo pixel."""
        return VIEW_PX / self.side

    def to_view(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.left) * self.scale, (y - self.top) * self.scale

    def to_photo(self, x: float, y: float) -> tuple[float, float]:
        return x / self.scale + self.left, y / self.scale + self.top

    def cut(self, pixels: np.ndarray, photo_size: tuple[int, int], side: int = VIEW_PX) -> np.ndarray:
        """Resample the frame out of `pixels`, which cover the whole photo at any size, to (side, side)."""
        zoom = side / self.side
        size = max(1, round(photo_size[0] * zoom)), max(1, round(photo_size[1] * zoom))
        resized = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_LINEAR)
        shift = np.array([[1, 0, -round(self.left * zoom)], [0, 1, -round(self.top * zoom)]], np.float32)
        return cv2.warpAffine(resized, shift, (side, side), flags=cv2.INTER_NEAREST)


@dataclass(frozen=True, eq=False)
class View:
    frame: Frame
    pixels: np.ndarray  # (VIEW_PX, VIEW_PX, 3) uint8 RGB, black outside the retina
    retina: np.ndarray  # (VIEW_PX, VIEW_PX) bool


def view_of(photo: Photo) -> View:
    """Cut the field of view out of a photo. A picture with no border is taken whole."""
    height, width = photo.pixels.shape[:2]
    shrink = SEARCH_PX / max(height, width)
    small = cv2.resize(photo.pixels, (max(1, round(width * shrink)), max(1, round(height * shrink))))
    field = _field_mask(cv2.medianBlur(small, 3))
    x, y, w, h = np.multiply(cv2.boundingRect(field), max(photo.size) / SEARCH_PX).tolist()
    side = max(w, h)
    frame = Frame(x + (w - side) / 2, y + (h - side) / 2, side)
    # The rim is a steep edge that would read as a bright lesion.
    retina = cv2.erode(frame.cut(field, photo.size), np.ones((7, 7), np.uint8), borderValue=0) > 127
    pixels = frame.cut(photo.pixels, photo.size)
    return View(frame, cv2.copyTo(pixels, retina.view(np.uint8)), retina)


def _field_mask(small: np.ndarray) -> np.ndarray:
    """The convex hull, as 0 or 255, of the largest patch that is lit."""
    brightest = small.max(axis=2)
    floor, lit = np.percentile(brightest, [2, 90])
    floor = min(floor, 0.25 * lit)
    mask = (brightest > floor + max(2, 0.07 * (lit - floor))).astype(np.uint8)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return np.full_like(mask, 255)
    return cv2.fillConvexPoly(np.zeros_like(mask), cv2.convexHull(max(contours, key=cv2.contourArea)), 255)
