"""Finding the camera's field of view, and the square view of it that the networks read."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from medvqa.files.photo import Photo
from medvqa.retina.field_mask import field_mask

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
        width, height = max(1, round(photo_size[0] * zoom)), max(1, round(photo_size[1] * zoom))
        left, top = round(self.left * zoom), round(self.top * zoom)
        columns, rows = range(max(left, 0), min(left + side, width)), range(max(top, 0), min(top + side, height))
        view = np.zeros((side, side, *pixels.shape[2:]), pixels.dtype)
        if columns and rows:
            window = view[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
            window[:] = _resized_window(pixels, (width, height), columns, rows).reshape(window.shape)
        return view


def _resized_window(pixels: np.ndarray, size: tuple[int, int], columns: range, rows: range) -> np.ndarray:
    """`resize(pixels, size)[rows, columns]`, in memory that doesn't grow with the magnification."""
    height, width = pixels.shape[:2]
    if size[0] * size[1] <= max(width * height, 4 * len(columns) * len(rows)):
        resized = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[0] < width else cv2.INTER_LINEAR)
        return resized[rows.start : rows.stop, columns.start : columns.stop]
    step_x, step_y = width / size[0], height / size[1]
    x, y = max(0, int(columns.start * step_x) - 1), max(0, int(rows.start * step_y) - 1)
    part = pixels[y : math.ceil(rows.stop * step_y) + 1, x : math.ceil(columns.stop * step_x) + 1]
    to_part = np.array(
        [[step_x, 0, (columns.start + 0.5) * step_x - 0.5 - x], [0, step_y, (rows.start + 0.5) * step_y - 0.5 - y]]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(part, to_part, (len(columns), len(rows)), flags=flags, borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True, eq=False)
class View:
    frame: Frame
    pixels: np.ndarray  # (VIEW_PX, VIEW_PX, 3) uint8 RGB, black outside the retina
    retina: np.ndarray  # (VIEW_PX, VIEW_PX) bool


def view_of(photo: Photo) -> View:
    """Cut the field of view out of a photo. A picture with no border is taken whole; two eyes are a MedVQAError."""
    searched, (left, top) = photo, (0, 0)
    field, frame = _search(searched)
    if frame.side < 0.5 * max(photo.size):  # too few search pixels fell on the field to trace it well
        searched, (left, top) = _surroundings(photo, frame)
        field, frame = _search(searched)
    # The rim is a steep edge that would read as a bright lesion.
    retina = cv2.erode(frame.cut(field, searched.size), np.ones((7, 7), np.uint8), borderValue=0) > 127
    frame = Frame(frame.left + left, frame.top + top, frame.side)
    return View(frame, cv2.copyTo(frame.cut(photo.pixels, photo.size), retina.view(np.uint8)), retina)


def _search(photo: Photo) -> tuple[np.ndarray, Frame]:
    """The field's mask, which covers the photo at the search size, and the square around the field."""
    height, width = photo.pixels.shape[:2]
    shrink = SEARCH_PX / max(height, width)
    field = field_mask(cv2.resize(photo.pixels, (max(1, round(width * shrink)), max(1, round(height * shrink)))))
    x, y, w, h = np.multiply(cv2.boundingRect(field), max(photo.size) / SEARCH_PX).tolist()
    side = max(w, h)
    return field, Frame(x + (w - side) / 2, y + (h - side) / 2, side)


def _surroundings(photo: Photo, frame: Frame) -> tuple[Photo, tuple[int, int]]:
    """The part of the photo around a frame, and where that part starts."""
    step = photo.size[0] / photo.pixels.shape[1]
    margin = 0.15 * frame.side
    x, y = (max(0, int((start - margin) / step)) for start in (frame.left, frame.top))
    right, bottom = (math.ceil((start + frame.side + margin) / step) for start in (frame.left, frame.top))
    part = photo.pixels[y:bottom, x:right]
    return Photo(part, (round(part.shape[1] * step), round(part.shape[0] * step))), (round(x * step), round(y * step))
