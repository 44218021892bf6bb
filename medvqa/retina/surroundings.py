"""What surrounds the camera's field without being black: a border, a window's chrome, labels and burnt-in text.

Lengths are in pixels of the small copy that `field_mask` searches, and levels run from 0 to 255.
"""

import cv2
import numpy as np

BLACK_LEVEL = 16  # a border up to this bright is a camera's own
RED_PER_BLUE, RED_MARGIN_LEVELS = 1.3, 4  # a retina's red exceeds its blue by this factor, and this much more

# Flat colours, as software draws them. Shares are of the picture's area or of its edge.
FLAT_PATCH_PX = 5
SAMPLE_STEP_PX = 3
MAX_FLAT_COLOURS, MIN_FLAT_SHARE = 8, 0.003
FLAT_TOLERANCE_LEVELS = 5
MIN_PAGE_EDGE_SHARE, MIN_PAGE_SHARE = 0.01, 0.08  # with less of both, it is a burnt-out disc or a flare
MIN_BAR_LEVEL, MIN_BAR_EDGE_SHARE, MAX_BAR_SHARE = 160, 0.03, 0.25  # a reddish title bar

# A noisy border.
CORNER_PX = 8
NOISE_PERCENTILE = 70  # of the corners' pixels, so that a label may fill one of the four
MAX_NOISE_LEVELS, MIN_TOLERANCE_LEVELS = 6, 3

# Text.
MIN_LABEL_PX = 5
LETTER_PX = 25  # the widest stroke of a letter, and the tallest word on a label
MIN_INK_LEVELS = 70  # of green, above the letter's surroundings
LETTER_GAP_PX = (5, 15)  # the (height, width) across which letters join into a line
RIM_PX = 5
MIN_PIXELS_OUTSIDE = 8  # of the field, for a line or a label to count as starting there


def square(side_px: int) -> np.ndarray:
    """A structuring element."""
    return np.ones((side_px, side_px), np.uint8)


def brightest_channel(pixels: np.ndarray) -> np.ndarray:
    """The highest of each pixel's three levels, as (height, width)."""
    red, green, blue = cv2.split(pixels)
    return np.maximum(np.maximum(red, green), blue)


def page_of(smooth: np.ndarray) -> np.ndarray:
    """Where a border that isn't black, a margin, a label or a window's chrome shows. Unlike a retina, they are even.

    It takes a denoised (height, width, 3) uint8 RGB picture, and returns (height, width) bool.
    """
    page = _noisy_border(smooth)
    for colour in _flat_colours(smooth):
        area = _near(smooth, colour, FLAT_TOLERANCE_LEVELS)
        edge = np.concatenate([area[0], area[-1], area[:, 0], area[:, -1]]).mean()
        if _is_reddish(colour):  # a title bar may be, but so are a retina's shadows, which JPEG flattens
            is_page = colour.max() > MIN_BAR_LEVEL and edge > MIN_BAR_EDGE_SHARE and area.mean() < MAX_BAR_SHARE
        else:
            is_page = edge > MIN_PAGE_EDGE_SHARE or area.mean() > MIN_PAGE_SHARE
        if is_page:
            page |= area
    return cv2.dilate(page.view(np.uint8), square(3)) > 0  # with the pixels where it blends into the photo


def _is_reddish(colour: np.ndarray) -> bool:
    red, green, blue = colour.tolist()
    return red >= green and red > RED_PER_BLUE * blue + RED_MARGIN_LEVELS


def _near(pixels: np.ndarray, colour: np.ndarray, tolerance: int) -> np.ndarray:
    return cv2.inRange(pixels, tuple((colour - tolerance).tolist()), tuple((colour + tolerance).tolist())) > 0


def _flat_colours(smooth: np.ndarray) -> list[np.ndarray]:
    sampled = np.s_[::SAMPLE_STEP_PX, ::SAMPLE_STEP_PX]
    flat = brightest_channel(cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, square(FLAT_PATCH_PX)))[sampled] == 0
    samples = smooth[sampled][flat].astype(int)
    _, firsts, counts = np.unique(samples @ [256**2, 256, 1], return_index=True, return_counts=True)
    commonest = [
        index for index in np.argsort(-counts)[:MAX_FLAT_COLOURS] if counts[index] > MIN_FLAT_SHARE * flat.size
    ]
    return [colour for colour in samples[firsts[commonest]] if colour.max() > BLACK_LEVEL]


def _noisy_border(smooth: np.ndarray) -> np.ndarray:
    """A scanned or filmed border is never flat, but it fills the corners."""
    ends = (slice(CORNER_PX), slice(-CORNER_PX, None))
    corners = np.concatenate([smooth[rows, columns].reshape(-1, 3) for rows in ends for columns in ends]).astype(int)
    colour = np.median(corners, axis=0).astype(int)
    noise = int(np.percentile(np.abs(corners - colour).max(axis=1), NOISE_PERCENTILE))
    if noise > MAX_NOISE_LEVELS or colour.max() <= BLACK_LEVEL or _is_reddish(colour):
        return np.zeros(smooth.shape[:2], bool)
    return _near(smooth, colour, MIN_TOLERANCE_LEVELS + 2 * noise)


def writing_across_rim(small: np.ndarray, field: np.ndarray, page: np.ndarray) -> np.ndarray:
    """Labels and lines of bright text that start outside the field. Their ends inside it would read as exudates.

    It takes the RGB picture, its field as uint8 and its `page_of`, and returns (height, width) bool.
    """
    labels = cv2.morphologyEx(page.view(np.uint8), cv2.MORPH_OPEN, square(MIN_LABEL_PX))
    strokes = cv2.morphologyEx(cv2.extractChannel(small, 1), cv2.MORPH_TOPHAT, square(LETTER_PX))
    ink = (strokes > MIN_INK_LEVELS) & (labels == 0)
    outside = cv2.dilate(field, square(RIM_PX)) == 0
    lines = cv2.dilate(ink.view(np.uint8), np.ones(LETTER_GAP_PX, np.uint8))
    labels = cv2.morphologyEx(labels, cv2.MORPH_CLOSE, square(LETTER_PX))  # over the words on them
    return _patches_holding(lines, ink & outside) | _patches_holding(labels, page & outside)


def _patches_holding(patches: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    if not seeds.any():
        return seeds
    count, numbers = cv2.connectedComponents(patches)
    return (np.bincount(numbers[seeds], minlength=count) >= MIN_PIXELS_OUTSIDE)[numbers] & (numbers > 0)
