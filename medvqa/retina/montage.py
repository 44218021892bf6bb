"""Telling a montage of several photos from one photo, whose field a shadow may have broken up.

A montage has two round fields, two separate crops, or a straight seam where two photos meet. Lengths are in pixels of
the small copy that `field_mask` searches, and levels run from 0 to 255.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from medvqa.retina.circles import RIM_TOLERANCE_PX, Circle, circles_through, fitted_circle, on_rims
from medvqa.retina.surroundings import BLACK_LEVEL, square

MIN_TILE_RADIUS_PX = 20
MIN_TILE_PER_LARGEST = 0.25  # by width; anything smaller is a viewer's thumbnail or icon
MIN_TILED_SHARE = 0.3  # of what is lit; an everyday photo may have a few round or square things in it
MIN_RED_PER_BLUE = 1.1  # even in a hazy photo
MIN_CROP_SOLIDITY = 0.96  # its share of its convex hull; the pieces that a shadow leaves are more ragged
MAX_CROP_ELONGATION = 2.5
TEXTURE_PX = 5
MAX_TEXTURE_SHARE = 0.4  # of the red level, within that distance: an OCT scan's speckle is more
MIN_RETINA_SHARE = 0.6  # of a crop, and of all that is lit: an OCT scan beside a photo is no second eye
CORE_DEPTH = 0.35  # of the deepest that any pixel lies within what is lit
MAX_OVERLAP = 0.2  # of a crop; with more, it is a photo that was already counted

RIM_POINTS, CANDIDATES = 400, 100  # sampled from all outlines; candidates at each spacing
CANDIDATE_SPACINGS_PX = (15, 35, 80)  # along an outline, between the three points of a candidate circle
MIN_ROUGH_RIM_SHARE, MIN_RIM_SHARE = 0.2, 0.35  # of a circle that outlines follow, before and after it is fitted
RIM_SHARPNESS_PX = 2
MIN_LIT_SHARE = 0.6  # of a circle; a round shadow has less
MIN_DISTANCE_PER_RADII = 0.65  # between two fields' centres: those clipped above and below come closer than 1
MAX_CIRCLES_TRIED = 12
MIN_WITHIN_FIELD = 0.97  # of what is lit, for one circle to explain the picture
MIN_FIELD_SOLIDITY = 0.99  # a plain field's share of its convex hull
MAX_FIELD_FILL = 0.92  # of its bounding box; the hull of four fields fills 0.95
MAX_FIELD_ELONGATION = 1.5
MIN_ROUNDNESS = 0.92  # of the smallest circle round it, within that box

SEAM_WIDTHS_PX = (4, 10)  # with its blur, and with a thin gutter
SEAM_AVERAGING_PX = 5  # along the seam
STEP_PER_TEXTURE, MIN_STEP_LEVELS = 2, 3  # across a seam, against the same distance on each side of it
MIN_SEAM_SHARE = 0.5  # of a line between two retinas that is such a step, beyond the share in other lines
JPEG_BLOCKS_QUANTILE = 0.88  # of those lines: heavy compression leaves steps along many
MIN_SEAM_PX = 60


def is_montage(smooth: np.ndarray, lit: np.ndarray, page: np.ndarray) -> bool:
    """Whether a denoised (height, width, 3) uint8 RGB picture holds several photos.

    `lit` is (height, width) uint8 of 0 or 1, and `page` is the picture's `page_of`.
    """
    outlines, _ = cv2.findContours(lit, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    if len(outlines) == 1 and _is_plain_field(outlines[0]):
        return False
    circles = list(_round_fields(outlines, lit))
    retina = cv2.morphologyEx((_is_retina(smooth) & ~page).view(np.uint8), cv2.MORPH_OPEN, square(3))
    if not retina.any() or (circles and cv2.mean(_disc(circles[0], lit), lit)[0] > MIN_WITHIN_FIELD):
        return False
    fields = [lit & _disc(circle, lit) for circle in circles]
    if _are_several(fields, lit):
        return True
    if _has_round_hull(outlines, lit) or not _could_be_photos_of_retinas(smooth, lit, retina):
        return False
    both_ways = ((smooth, retina > 0), (np.ascontiguousarray(smooth.swapaxes(0, 1)), retina.T > 0))
    return _are_several(_with_crops(fields, lit, retina), lit) or any(
        _has_upright_seam(picture, cells, width) for picture, cells in both_ways for width in SEAM_WIDTHS_PX
    )


def _could_be_photos_of_retinas(smooth: np.ndarray, lit: np.ndarray, retina: np.ndarray) -> bool:
    """Drawings and everyday photos have rectangles and seams too, and are declined later for what they are."""
    spread = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, square(TEXTURE_PX))
    is_textured = (spread.any(axis=2) & (spread[..., 0] < MAX_TEXTURE_SHARE * smooth[..., 0])).view(np.uint8)
    return cv2.mean(retina & is_textured, lit)[0] > MIN_RETINA_SHARE


def _are_several(tiles: Sequence[np.ndarray], lit: np.ndarray) -> bool:
    """Whether two of the masks are of a like size, and they all make up much of what is lit."""
    areas = np.array([np.count_nonzero(tile) for tile in tiles])
    alike = areas > MIN_TILE_PER_LARGEST**2 * areas.max(initial=0)
    return bool(alike.sum() > 1 and areas.sum() > MIN_TILED_SHARE * np.count_nonzero(lit))


def _has_round_hull(outlines: Sequence[np.ndarray], lit: np.ndarray) -> bool:
    """Whether the lit pieces together make one field, though its rim is too dim or too broken to be followed."""
    hull = cv2.convexHull(np.concatenate(outlines))
    area, (x, y, width, height) = cv2.contourArea(hull), cv2.boundingRect(hull)
    centre, radius = cv2.minEnclosingCircle(hull)
    around = np.count_nonzero(_disc(Circle(np.array(centre), radius), lit)[y : y + height, x : x + width])
    is_squat = max(width, height) < MAX_FIELD_ELONGATION * min(width, height)
    return is_squat and MIN_ROUNDNESS * around < area < MAX_FIELD_FILL * width * height


def _is_plain_field(outline: np.ndarray) -> bool:
    """Convex, and no rectangle: most photos are settled by this."""
    area, (_, _, width, height) = cv2.contourArea(outline), cv2.boundingRect(outline)
    return MIN_FIELD_SOLIDITY * cv2.contourArea(cv2.convexHull(outline)) < area < MAX_FIELD_FILL * width * height


def _is_retina(colours: np.ndarray) -> np.ndarray:
    red, blue = colours[..., 0], colours[..., 2]
    return red > np.maximum(np.float32(MIN_RED_PER_BLUE) * blue, BLACK_LEVEL)


def _disc(circle: Circle, like: np.ndarray) -> np.ndarray:
    return cv2.circle(np.zeros_like(like), np.round(circle.centre).astype(int), round(circle.radius) + 1, 1, cv2.FILLED)


def _round_fields(outlines: Sequence[np.ndarray], lit: np.ndarray) -> Iterator[Circle]:
    """Lit circles that hardly overlap, the one with the longest rim first. Gaps between touching fields count too."""
    every = np.concatenate(outlines)[:, 0].astype(np.float32)
    step = max(1, len(every) // RIM_POINTS)
    points, firsts = every[::step], np.arange(0, len(every), max(1, len(every) // CANDIDATES))
    triples = np.hstack([firsts + np.arange(3)[:, None] * spacing for spacing in CANDIDATE_SPACINGS_PX])
    centres, radii = circles_through(every[triples % len(every)])
    plausible = (radii > MIN_TILE_RADIUS_PX) & (radii < max(lit.shape))
    centres, radii = centres[plausible], radii[plausible]
    on_rim = on_rims(points, centres, radii)
    rim_px = on_rim.sum(axis=1) * step
    rim_px[rim_px < MIN_ROUGH_RIM_SHARE * 2 * np.pi * radii] = 0
    for _ in range(MAX_CIRCLES_TRIED):
        if not rim_px.any():
            return
        best = int(np.argmax(rim_px))
        circle = fitted_circle(points[on_rim[best]].astype(float))
        is_field = _is_field(circle, lit)
        reach = MIN_DISTANCE_PER_RADII * (radii + radii[best]) if is_field else RIM_TOLERANCE_PX
        rim_px[np.hypot(*(centres - centres[best]).T) < reach] = 0
        if is_field:
            yield circle


def _is_field(circle: Circle, lit: np.ndarray) -> bool:
    """Whether a circle is lit, and the light ends at its rim for much of the way round."""
    angles = np.linspace(0, 2 * np.pi, RIM_POINTS, endpoint=False)
    radii = circle.radius + np.array([-RIM_SHARPNESS_PX, RIM_SHARPNESS_PX])[:, None]
    x, y = (circle.centre[:, None, None] + radii * np.array([np.cos(angles), np.sin(angles)])[:, None]).astype(
        np.float32
    )
    inside, outside = cv2.remap(lit, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return np.mean(inside > outside) > MIN_RIM_SHARE and cv2.mean(lit, _disc(circle, lit))[0] > MIN_LIT_SHARE


def _with_crops(fields: Sequence[np.ndarray], lit: np.ndarray, retina: np.ndarray) -> list[np.ndarray]:
    """The round fields' masks, and those of the other photos that stand apart."""
    depth = cv2.distanceTransform(np.pad(lit, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    cores = (depth > CORE_DEPTH * depth.max()).view(np.uint8)
    tiles = list(fields)
    # A thin white gutter is lit, a pale part isn't red, and oval fields that touch have only their cores apart.
    for crop in (*_crops(lit & retina, retina), *_crops(lit, retina), *_crops(cores, retina)):
        if not any(cv2.mean(tile, crop)[0] > MAX_OVERLAP for tile in tiles):
            tiles.append(crop)
    return tiles


def _crops(patches: np.ndarray, retina: np.ndarray) -> Iterator[np.ndarray]:
    """The patches that are convex, squat and mostly retina, each as a mask."""
    for outline in cv2.findContours(patches, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        _, _, width, height = cv2.boundingRect(outline)
        is_squat = max(2 * MIN_TILE_RADIUS_PX, max(width, height) / MAX_CROP_ELONGATION) < min(width, height)
        if is_squat and cv2.contourArea(outline) > MIN_CROP_SOLIDITY * cv2.contourArea(cv2.convexHull(outline)):
            crop = cv2.drawContours(np.zeros_like(patches), [outline], 0, 1, cv2.FILLED)
            if cv2.mean(retina, crop)[0] > MIN_RETINA_SHARE:
                yield crop


def _has_upright_seam(smooth: np.ndarray, retina: np.ndarray, width: int) -> bool:
    """Whether the colour jumps along most of a column, with retina on both sides. A drawn line has no such jump."""
    if smooth.shape[1] <= 2 * MIN_SEAM_PX:
        return False
    averaged = cv2.blur(smooth, (1, SEAM_AVERAGING_PX))
    red, green, blue = cv2.split(cv2.absdiff(averaged[:, width:], averaged[:, :-width]))
    steps = red.astype(np.int16) + green + blue
    before, across, after = steps[:, : -2 * width], steps[:, width:-width], steps[:, 2 * width :]
    between = retina[:, width : -2 * width] & retina[:, 2 * width : -width]
    between &= retina[:, : -3 * width] & retina[:, 3 * width :]
    jumps = between & (across > STEP_PER_TEXTURE * np.maximum(before, after) + MIN_STEP_LEVELS)
    lengths = between.sum(axis=0)
    area_before = np.cumsum(lengths) / max(1, lengths.sum())
    splits = np.minimum(area_before, 1 - area_before) > MIN_TILE_PER_LARGEST**2
    shares = (jumps.sum(axis=0) / np.maximum(1, lengths))[splits & (lengths > MIN_SEAM_PX)]
    return bool(shares.size and shares.max() > MIN_SEAM_SHARE + np.quantile(shares, JPEG_BLOCKS_QUANTILE))
