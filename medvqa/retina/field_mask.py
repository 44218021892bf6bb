"""Finding the camera's field in a picture.

Lengths are in pixels of a small copy of the photo, about 450 on its long side, and levels run from 0 to 255.
"""

import cv2
import numpy as np

from medvqa.errors import MedVQAError
from medvqa.retina.circles import RIM_TOLERANCE_PX, Circle, circles_through, fitted_circle, on_rims
from medvqa.retina.montage import is_montage
from medvqa.retina.surroundings import BLACK_LEVEL, brightest_channel, page_of, square, writing_across_rim

# What is lit: brighter than the border by a share of the way to the retina's level. The two levels are quantiles.
BORDER_QUANTILE, RETINA_QUANTILE = 0.02, 0.9
MAX_BORDER_PER_RETINA = 0.25  # a picture with no border has none of its own level
LIT_SHARE, NOISE_LEVELS = 0.07, 2
MIN_PATCH_PX = 9  # anything thinner is text or a line

RIM_POINTS = 150  # sampled from an outline
CANDIDATE_STEP = 3  # of those points
CANDIDATE_SPACINGS = (12, 4)  # a candidate circle passes through three points, a twelfth or a quarter of a turn apart
MIN_RIM_SHARE = 0.4  # of a circle, which the outline must follow
MIN_HULL_PER_AREA = 1.008  # beyond this an outline isn't convex
MIN_BULGE_PER_RADIUS = 1.03


def field_mask(small: np.ndarray) -> np.ndarray:
    """The field of a (height, width, 3) uint8 RGB picture, as (height, width) uint8 of 0 or 255.

    It is the convex hull of the largest lit patch, less any text; with no such patch, it is the whole picture.
    Several photos in one picture are a MedVQAError.
    """
    smooth = cv2.medianBlur(small, 3)
    page = page_of(smooth)
    brightest = brightest_channel(smooth)
    brightest[page] = 0
    lit = _lit(brightest)
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return np.full_like(lit, 255)
    if is_montage(smooth, lit, page):
        raise MedVQAError("The picture shows more than one eye or photo, so crop or export one at a time.")
    patch = _without_labels(max(contours, key=cv2.contourArea), lit.shape)
    field = cv2.fillConvexPoly(np.zeros_like(lit), cv2.convexHull(patch), 255)
    without_text = np.where(writing_across_rim(small, field, page), np.uint8(0), field)
    return without_text if without_text.any() else field


def _lit(brightest: np.ndarray) -> np.ndarray:
    share_below = np.cumsum(np.bincount(brightest.ravel())) / brightest.size
    border, retina = np.searchsorted(share_below, [BORDER_QUANTILE, RETINA_QUANTILE]).tolist()
    if retina <= min(border + NOISE_LEVELS, BLACK_LEVEL):  # the border is so wide that it holds both
        retina = int(brightest.max())
    floor = min(border, MAX_BORDER_PER_RETINA * retina)
    mask = brightest > floor + max(NOISE_LEVELS, LIT_SHARE * (retina - floor))
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, square(MIN_PATCH_PX))


def _circle_along(contour: np.ndarray) -> Circle | None:
    """A circle that much of the contour follows, even if the rest is clipped or bulges."""
    points = contour[:: max(1, len(contour) // RIM_POINTS), 0].astype(float)
    firsts = np.arange(0, len(points), CANDIDATE_STEP)
    triples = np.hstack([firsts + np.arange(3)[:, None] * (len(points) // part) for part in CANDIDATE_SPACINGS])
    centres, radii = circles_through(points[triples % len(points)])
    if not len(radii):
        return None
    on_rim = on_rims(points, centres, radii)
    step = cv2.arcLength(contour, True) / len(points)
    best = int(np.argmax(on_rim.sum(axis=1) / np.maximum(len(points), 2 * np.pi * radii / step)))
    if on_rim[best].sum() * step < MIN_RIM_SHARE * 2 * np.pi * radii[best]:
        return None
    return fitted_circle(points[on_rim[best]])


def _without_labels(contour: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The contour, less what sticks out of its circle: bold text or a label that touches the field."""
    hull = cv2.convexHull(contour)
    # An oval field also leaves its circle, but stays convex.
    is_convex = cv2.contourArea(hull) < MIN_HULL_PER_AREA * cv2.contourArea(contour)
    if is_convex or (circle := _circle_along(contour)) is None:
        return contour
    centre, radius = circle
    if np.hypot(*(hull[:, 0] - centre).T).max() < MIN_BULGE_PER_RADIUS * radius + RIM_TOLERANCE_PX:
        return contour
    patch = cv2.drawContours(np.zeros(shape, np.uint8), [contour], 0, 1, cv2.FILLED)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    patch[np.hypot(columns - centre[0], rows - centre[1]) > radius + 0.5] = 0  # to the far side of the rim's pixels
    return cv2.findNonZero(patch) if patch.any() else contour
