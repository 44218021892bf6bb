"""Telling the camera's field from what surrounds it: a border, a window's chrome, burnt-in text.

Lengths are in pixels of a small copy of the photo, about 450 on its long side.
"""

import cv2
import numpy as np

from medvqa.errors import MedVQAError

BLACK_LEVEL = 16  # a border up to this bright is a camera's own
RIM_TOLERANCE_PX = 1.5


def field_mask(small: np.ndarray) -> np.ndarray:
    """The field as 0 or 255: the convex hull of the largest lit patch, less any text. With no such patch, all of it."""
    smooth = cv2.medianBlur(small, 3)
    page = _page(smooth)
    brightest = _brightest(smooth)
    brightest[page] = 0
    lit = _lit(brightest)
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return np.full_like(lit, 255)
    if _shows_two_eyes(smooth, contours):
        raise MedVQAError("The picture shows more than one eye, so crop or export one eye at a time.")
    patch = _without_labels(max(contours, key=cv2.contourArea), lit.shape)
    field = cv2.fillConvexPoly(np.zeros_like(lit), cv2.convexHull(patch), 255)
    without_text = np.where(_writing_across_rim(small, field, page), np.uint8(0), field)
    return without_text if without_text.any() else field


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def _brightest(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(pixels)
    return np.maximum(np.maximum(red, green), blue)


def _is_reddish(colour: np.ndarray) -> bool:
    red, green, blue = colour.tolist()
    return red >= green and red > 1.3 * blue + 4


def _lit(brightest: np.ndarray) -> np.ndarray:
    share_below = np.cumsum(np.bincount(brightest.ravel())) / brightest.size
    floor, lit = np.searchsorted(share_below, [0.02, 0.9]).tolist()
    if lit <= min(floor + 2, BLACK_LEVEL):  # the border is so wide that it holds both
        lit = int(brightest.max())
    floor = min(floor, 0.25 * lit)
    mask = brightest > floor + max(2, 0.07 * (lit - floor))
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _square(9))


def _page(smooth: np.ndarray) -> np.ndarray:
    """Where a border that isn't black, a margin, a label or a window's chrome shows. Unlike a retina, they are even."""
    page = _noisy_border(smooth)
    for colour in _flat_colours(smooth):
        area = _near(smooth, colour, 5)
        edge = np.concatenate([area[0], area[-1], area[:, 0], area[:, -1]]).mean()
        if _is_reddish(colour):  # a title bar may be, but so are a retina's shadows, which JPEG flattens
            is_page = colour.max() > 160 and edge > 0.03 and area.mean() < 0.25
        else:  # unless it is a burnt-out disc or a flare
            is_page = edge > 0.01 or area.mean() > 0.08
        if is_page:
            page |= area
    return cv2.dilate(page.view(np.uint8), _square(3)) > 0  # with the pixels where it blends into the photo


def _near(pixels: np.ndarray, colour: np.ndarray, tolerance: int) -> np.ndarray:
    return cv2.inRange(pixels, tuple((colour - tolerance).tolist()), tuple((colour + tolerance).tolist())) > 0


def _flat_colours(smooth: np.ndarray) -> list[np.ndarray]:
    flat = _brightest(cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, _square(5)))[::3, ::3] == 0
    samples = smooth[::3, ::3][flat].astype(int)
    _, firsts, counts = np.unique(samples @ [65536, 256, 1], return_index=True, return_counts=True)
    commonest = [samples[firsts[index]] for index in np.argsort(-counts)[:8] if counts[index] > 0.003 * flat.size]
    return [colour for colour in commonest if colour.max() > BLACK_LEVEL]


def _noisy_border(smooth: np.ndarray) -> np.ndarray:
    """A scanned or filmed border is never flat, but it fills the corners."""
    ends = (slice(8), slice(-8, None))
    corners = np.concatenate([smooth[rows, columns].reshape(-1, 3) for rows in ends for columns in ends]).astype(int)
    colour = np.median(corners, axis=0).astype(int)
    spread = int(np.percentile(np.abs(corners - colour).max(axis=1), 70))
    if spread > 6 or colour.max() <= BLACK_LEVEL or _is_reddish(colour):
        return np.zeros(smooth.shape[:2], bool)
    return _near(smooth, colour, 3 + 2 * spread)


def _circle_through(contour: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The centre and radius of a circle that much of the contour follows, even if the rest is clipped or bulges."""
    points = contour[:: max(1, len(contour) // 150), 0].astype(float)
    # Each candidate passes through three points, a twelfth or a quarter of the way round from each other.
    firsts = np.arange(0, len(points), 3)
    triples = np.concatenate([firsts + np.arange(3)[:, None] * (len(points) // part) for part in (12, 4)], axis=1)
    a, b, c = points[triples % len(points)]
    chords = np.stack([b - a, c - a], axis=1)
    bent = np.abs(np.linalg.det(chords)) > 1
    if not bent.any():
        return None
    offsets = np.linalg.solve(2 * chords[bent], np.square(chords[bent]).sum(axis=2, keepdims=True))[..., 0]
    centres, radii = a[bent] + offsets, np.hypot(*offsets.T)
    distances = np.hypot(points[:, 0] - centres[:, :1], points[:, 1] - centres[:, 1:])
    on_rim = np.abs(distances - radii[:, None]) < RIM_TOLERANCE_PX
    step = cv2.arcLength(contour, True) / len(points)
    best = int(np.argmax(on_rim.sum(axis=1) / np.maximum(len(points), 2 * np.pi * radii / step)))
    if on_rim[best].sum() * step < 0.4 * 2 * np.pi * radii[best]:
        return None
    rim = points[on_rim[best]]
    *centre, offset = np.linalg.lstsq(np.c_[2 * rim, np.ones(len(rim))], np.square(rim).sum(axis=1))[0]
    return np.array(centre), float(np.sqrt(offset + np.square(centre).sum()))


def _without_labels(contour: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The contour, less what sticks out of its circle: bold text or a label that touches the field."""
    hull = cv2.convexHull(contour)
    # An oval field also leaves its circle, but stays convex.
    if cv2.contourArea(hull) < 1.008 * cv2.contourArea(contour) or (circle := _circle_through(contour)) is None:
        return contour
    centre, radius = circle
    if np.hypot(*(hull[:, 0] - centre).T).max() < 1.03 * radius + RIM_TOLERANCE_PX:
        return contour
    patch = cv2.drawContours(np.zeros(shape, np.uint8), [contour], 0, 1, cv2.FILLED)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    patch[np.hypot(columns - centre[0], rows - centre[1]) > radius + 0.5] = 0
    return cv2.findNonZero(patch) if patch.any() else contour


def _writing_across_rim(small: np.ndarray, field: np.ndarray, page: np.ndarray) -> np.ndarray:
    """Labels and lines of bright text that start outside the field. Their ends inside it would read as exudates."""
    labels = cv2.morphologyEx(page.view(np.uint8), cv2.MORPH_OPEN, _square(5))
    ink = (cv2.morphologyEx(cv2.extractChannel(small, 1), cv2.MORPH_TOPHAT, _square(25)) > 70) & (labels == 0)
    outside = cv2.dilate(field, _square(5)) == 0
    lines = cv2.dilate(ink.view(np.uint8), np.ones((5, 15), np.uint8))
    labels = cv2.morphologyEx(labels, cv2.MORPH_CLOSE, _square(25))  # over the words on them
    return _patches_holding(lines, ink & outside) | _patches_holding(labels, page & outside)


def _patches_holding(patches: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    if not seeds.any():
        return seeds
    count, numbers = cv2.connectedComponents(patches)
    return (np.bincount(numbers[seeds], minlength=count) >= 8)[numbers] & (numbers > 0)


def _shows_two_eyes(smooth: np.ndarray, contours: list[np.ndarray]) -> bool:
    """Whether there are two round, reddish patches of a similar size, apart or touching."""
    patches = cv2.drawContours(np.zeros(smooth.shape[:2], np.uint8), contours, -1, 1, cv2.FILLED)
    depth = cv2.distanceTransform(np.pad(patches, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    cores, _ = cv2.findContours((depth > 0.7 * depth.max()).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if len(cores) < 2:
        return False
    eyes = 0
    for x, y, width, height in map(cv2.boundingRect, cores):
        radius = float(depth[y : y + height, x : x + width].max())
        reach = round(0.7 * radius) + 4
        box = np.s_[max(0, y - reach) : y + height + reach, max(0, x - reach) : x + width + reach]
        outlines, _ = cv2.findContours(patches[box].copy(), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        is_round = _circle_through(max(outlines, key=cv2.contourArea)) is not None
        red, _, blue = smooth[y : y + height, x : x + width].mean(axis=(0, 1))
        eyes += is_round and radius > 20 and red > max(1.1 * blue, BLACK_LEVEL)
    return eyes > 1
