"""What a line drawn round a place means: all that it surrounds. A shape that only may be one is refused."""

import cv2
import numpy as np

from medvqa.errors import MedVQAError

MIN_INSIDE_PER_LINE = 1.5  # by area: a circle drawn with a pen of up to about a fifth of its radius
SPECK_SIDE = 0.01  # of the picture's long side; a square of it is the largest gap that brush strokes leave by accident
MIN_RING_SIDE = 0.035  # of the picture's long side: about a third of a disc diameter
DASH_GAP = 0.03  # of the picture's long side
MIN_RIM_DRAWN = 0.55  # of a convex hull's perimeter, for an open or dashed line to count as going round it
RIM_REACH = 0.05  # of the root of the hull's area: how far a wavering line strays from it
MIDDLE_DEPTH, MAX_IN_MIDDLE = 0.18, 0.1  # of that root, and of the marks: a cluster of lesions has more in its middle


def filled(marked: np.ndarray) -> np.ndarray:
    """A (height, width) bool mask with its closed outlines filled in. An open one or a thick ring is a MedVQAError."""
    long_side = max(marked.shape)
    region = marked.astype(np.uint8)
    shapes, _ = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for shape in shapes:
        x, y, width, height = cv2.boundingRect(shape)
        box = np.s_[y : y + height, x : x + width]
        whole = cv2.drawContours(np.zeros((height, width), np.uint8), [shape], 0, 1, cv2.FILLED, offset=(-x, -y))
        line = whole & marked[box]
        inside = whole - line
        if np.count_nonzero(inside) >= MIN_INSIDE_PER_LINE * np.count_nonzero(line):
            if _patch_areas(line)[:-1].sum() > (SPECK_SIDE * long_side) ** 2:
                raise _unclear("an outline round other marks, and either could be the region")
        elif inside.any() and _patch_areas(inside)[-1] > (SPECK_SIDE * long_side) ** 2:
            raise _unclear("a shape with a hole, which may or may not be part of the region")
        region[box] |= whole
        _check_closed(whole, long_side)
    if len(shapes) > 1:
        _check_no_broken_line(region, long_side)
    return region.view(bool)


def _patch_areas(patches: np.ndarray) -> np.ndarray:
    """In pixels, from the smallest up."""
    return np.sort(cv2.connectedComponentsWithStats(patches)[2][1:, cv2.CC_STAT_AREA])


def _check_no_broken_line(region: np.ndarray, long_side: int) -> None:
    """Dashes, and the pieces that compression leaves of a thin line: all of them together, and each close group."""
    gap_px = max(3, round(DASH_GAP * long_side))
    joined = cv2.dilate(region, np.ones((gap_px, gap_px), np.uint8))
    groups, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for x, y, width, height in {cv2.boundingRect(region), *map(cv2.boundingRect, groups)}:
        _check_closed(region[y : y + height, x : x + width], long_side)


def _check_closed(marks: np.ndarray, long_side: int) -> None:
    """Refuse marks that run along the rim of their convex hull, and leave its middle empty."""
    contours, _ = cv2.findContours(marks, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(np.concatenate(contours))
    area = cv2.contourArea(hull)
    if area < max((MIN_RING_SIDE * long_side) ** 2, (1 + MIN_INSIDE_PER_LINE) * np.count_nonzero(marks)):
        return
    rim = cv2.polylines(np.zeros_like(marks), [hull], True, 1)
    rim_to_marks = cv2.distanceTransform(1 - marks, cv2.DIST_L2, 3)[rim > 0] / np.sqrt(area)
    marks_to_rim = cv2.distanceTransform(1 - rim, cv2.DIST_L2, 3)[marks > 0] / np.sqrt(area)
    if np.mean(rim_to_marks <= RIM_REACH) > MIN_RIM_DRAWN and np.mean(marks_to_rim > MIDDLE_DEPTH) < MAX_IN_MIDDLE:
        raise _unclear("a line that goes round a place but isn't closed")


def _unclear(cause: str) -> MedVQAError:
    return MedVQAError(f"The mask has {cause}, so fill the whole region in.")
