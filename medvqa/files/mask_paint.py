"""Which pixels of a mask's picture are painted. A picture that breaks one of these rules is refused:

1. The background is black, white or transparent, and shows along the picture's edge.
2. Each mark has one flat colour, with at most a soft edge.
3. Nothing else stands out from the background.

Levels run from 0 to 255. A pixel's contrast is its difference from the background, in the channel that differs most.
"""

import cv2
import numpy as np
from PIL import Image

from medvqa.errors import MedVQAError

NOISE_LEVELS = 32  # how far JPEG moves a flat colour
MAX_EXACT_COLOURS = 16  # a picture with so few has no noise, so that its faintest level is meant too

MARKED_CONTRAST = 0.45  # of the highest: half way up a soft edge, but under a palette's 128 beside its 255
MARKED_OPACITY = 0.125  # of the highest: a translucent fill or a single stroke, beside overlapping ones
MAX_PAINTED_EDGE = 2 / 3  # of the picture's edge; half of a photo has 1/2 of it, and a background more
MAX_INK_LEVEL, INK_TINT_LEVELS = 160, 8  # black or grey on white; a lighter grey is too faint to be marked
MIN_PANEL_SHARE, MIN_PANEL_FILL = 0.4, 0.98  # of the picture, and of the rectangle round the marks

SOFT_EDGE_PX = 6  # how far anti-aliasing, enlarging and JPEG's ringing reach into a mark
# Within five pixels, by background: more than noise or a soft brush makes. With transparency, only the alpha is soft.
COLOUR_STEP_LEVELS = {"black": 48, "white": 48, "transparent": 16}
SAMPLES_ACROSS = 128
MIN_SAMPLES = 200
MAIN_COLOURS, MIN_MAIN_SHARE = 8, 0.4  # paint's commonest colours cover this much of it, and a photograph's don't

FLAT_PATCH_PX = 17  # wider than a JPEG block, which noise can tint evenly
TINT_LEVELS = 4  # a flat patch fainter than this is the background, rounded
MIN_FAINT_MARK_PX = 20  # in area; JPEG's specks are smaller
MIN_MARKED_SHARE = 0.2  # of a mark with its soft edge; noise alone lifts less of a faint one that high
STRIPS = 8  # counted in turn: at the limit of pixels, counting all at once would take another gigabyte
FAINT_PATCH_PX, FAINT_PATCH_UNEVENNESS = 5, 1 / 12  # of its own contrast; a soft edge is steeper


def painted_pixels(pixels: np.ndarray, *, may_be_inverted: bool) -> np.ndarray:
    """The marks of a uint8 picture, (height, width) or (height, width, 3 or 4), as (height, width) bool.

    Unless `may_be_inverted`, marks may cover the picture's edge. An unclear picture is a MedVQAError.
    """
    colours = _exact_colours(pixels)
    pixels, contrast, background = _against_background(pixels)
    lowest, peak = int(contrast.min()), int(contrast.max())
    if peak == 0:
        return np.zeros(contrast.shape, bool)
    if lowest == peak and colours is not None and len(colours) == 1:
        is_white = peak == 1 or peak > 255 - NOISE_LEVELS
        if pixels.ndim == 3 or (may_be_inverted and not is_white):
            raise _unclear("is one colour all over, which could be a region or a background")
        return np.ones(contrast.shape, bool)
    if peak < NOISE_LEVELS and background != "transparent":  # class numbers
        if ((contrast > 0) & (contrast < peak)).any():
            raise _several_levels()
    elif lowest < NOISE_LEVELS and background != "transparent":
        contrast, peak = contrast - np.uint8(lowest), peak - lowest
    marked = contrast > (MARKED_OPACITY if background == "transparent" else MARKED_CONTRAST) * peak

    if colours is None:
        _check_no_photograph(pixels, marked)
    if lowest >= NOISE_LEVELS and pixels.ndim == 2:
        raise _several_levels()
    if marked.all() or lowest >= NOISE_LEVELS:
        raise _unclear("has no black, white or transparent background")
    if may_be_inverted and peak > 1 and _edge(marked).mean() > MAX_PAINTED_EDGE:
        raise _inverted(pixels, background)
    if colours is None or len(colours) > 2:
        _check_one_colour_each(pixels, marked, 0 if colours is not None else COLOUR_STEP_LEVELS[background])
        _check_nothing_fainter(contrast, marked, is_exact=colours is not None)
    if background == "white" and _is_a_figures_panel(marked):
        raise _unclear("is a large rectangle with white margins, like a colour-mapped figure")
    return marked


def _exact_colours(pixels: np.ndarray) -> np.ndarray | None:
    """The picture's few colours, as (colours, channels), or None if it has noise or many shades."""
    counted = Image.fromarray(pixels).getcolors(MAX_EXACT_COLOURS)
    if counted is None:
        return None
    colours = np.array([colour for _, colour in counted]).reshape(len(counted), -1)
    bright = colours[colours[:, :3].max(axis=1) >= NOISE_LEVELS]  # dim ones may be class numbers
    differences = np.abs(bright[:, None] - bright).max(axis=2)
    return None if (differences == 1).any() else colours


def _against_background(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
    """The picture without alpha, and with one channel if it is grey; each pixel's contrast; the background's name."""
    if pixels.ndim == 2:
        return pixels, pixels, "black"
    if pixels.shape[2] == 4:
        pixels, alpha = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), cv2.extractChannel(pixels, 3)
        if alpha.min() < max(1, alpha.max() // 2):
            return pixels, alpha, "transparent"
    red, green, blue = cv2.split(pixels)
    brightest, darkest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    if np.array_equal(brightest, darkest):
        return brightest, brightest, "black"
    is_colourful = (brightest - darkest).max() >= NOISE_LEVELS
    if is_colourful and (_edge(darkest) > 255 - NOISE_LEVELS).sum() > (_edge(brightest) < NOISE_LEVELS).sum():
        if ((brightest < MAX_INK_LEVEL) & (brightest - darkest < INK_TINT_LEVELS)).any():
            raise _unclear("has black or grey as well as colour on white, like a figure with axes or margins")
        return pixels, 255 - darkest, "white"
    return pixels, brightest, "black"


def _check_no_photograph(pixels: np.ndarray, marked: np.ndarray) -> None:
    step = max(1, min(marked.shape) // SAMPLES_ACROSS)
    samples = pixels[::step, ::step][_interior(marked)[::step, ::step]]
    counts = np.sort(np.unique(samples, axis=0, return_counts=True)[1])
    if len(samples) >= MIN_SAMPLES and counts[-MAIN_COLOURS:].sum() < MIN_MAIN_SHARE * len(samples):
        raise _unclear("looks like a photograph or has smooth shades")


def _check_one_colour_each(pixels: np.ndarray, marked: np.ndarray, step_levels: int) -> None:
    """Where one colour borders another, either may be the region, and the other a figure's or a retina's ground."""
    interior = _interior(marked)
    for channel in cv2.split(pixels):
        steps = _unevenness(cv2.blur(channel, (3, 3)) if step_levels else channel, 5)
        if (interior & (steps > step_levels)).any():
            if pixels.ndim == 2:
                raise _several_levels()
            raise _unclear("has colours that touch, like a colour-mapped figure, and any could be the region")


def _check_nothing_fainter(contrast: np.ndarray, marked: np.ndarray, is_exact: bool) -> None:
    """What is too faint to be marked must be noise or a soft edge: neither a flat patch, nor a mark of its own."""
    visible = contrast > (0 if is_exact else NOISE_LEVELS)
    flat = visible & (_unevenness(contrast, FAINT_PATCH_PX) <= cv2.multiply(contrast, FAINT_PATCH_UNEVENNESS))
    flat |= (contrast > TINT_LEVELS) & (_unevenness(contrast, FLAT_PATCH_PX) <= 1)
    if (flat & ~marked).any():
        raise _several_levels()
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(visible.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    strips = zip(np.array_split(numbers, STRIPS), np.array_split(marked, STRIPS), strict=True)
    marked_areas = np.sum([np.bincount(strip[where], minlength=len(stats)) for strip, where in strips], axis=0)[1:]
    if ((areas >= (1 if is_exact else MIN_FAINT_MARK_PX)) & (marked_areas < MIN_MARKED_SHARE * areas)).any():
        raise _several_levels()


def _is_a_figures_panel(marked: np.ndarray) -> bool:
    """What a colour map leaves of a mask that is empty, or whose marks are too fine to see."""
    _, _, width, height = cv2.boundingRect(marked.view(np.uint8))
    area = np.count_nonzero(marked)
    return bool(area > max(MIN_PANEL_SHARE * marked.size, MIN_PANEL_FILL * width * height) and not _edge(marked).any())


def _interior(marked: np.ndarray) -> np.ndarray:
    return cv2.erode(marked.view(np.uint8), np.ones((2 * SOFT_EDGE_PX + 1,) * 2, np.uint8)).view(bool)


def _unevenness(levels: np.ndarray, side_px: int) -> np.ndarray:
    """The highest less the lowest level in the square around each pixel."""
    return cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((side_px, side_px), np.uint8))


def _edge(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _inverted(pixels: np.ndarray, background: str) -> MedVQAError:
    if background == "transparent":
        return _unclear("is painted around a transparent hole, and either could be the region")
    if pixels.ndim == 2:
        return _unclear("is black on white or grey, and either could be the region")
    return _unclear("is a shape on a coloured background, and either could be the region")


def _several_levels() -> MedVQAError:
    return _unclear("has several grey levels, classes or shades, and any of them could be the region")


def _unclear(cause: str) -> MedVQAError:
    return MedVQAError(f"The mask {cause}, so paint the region in one colour on black or a transparent background.")
