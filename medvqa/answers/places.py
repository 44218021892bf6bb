"""Laying a region on a photo's findings: which cells it covers, and whether the picture shows enough of it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from medvqa.answers.query import Place
from medvqa.findings import CELL_CENTRES, MAP_PX, VIEW_PER_MAP, Findings, distances_from
from medvqa.region import Circle, Mask, Region
from medvqa.retina.view import Frame

FOVEA_RADIUS_DD = 1.0
MACULA_RADIUS_DD = 2.0
NEAR_DISC_RADIUS_DD = 1.0
MIN_SEEN_SHARE = 0.25  # of a region that the user drew
MIN_SEEN_FOVEA_SHARE = 0.9
MIN_SEEN_MACULA_SHARE = 0.75
# The direction from the fovea, as (nasal, up), and the half-angle in degrees.
SECTORS = {
    Place.SUPERIOR: ((0, 1), 45),
    Place.INFERIOR: ((0, -1), 45),
    Place.NASAL: ((1, 0), 45),
    Place.TEMPORAL: ((-1, 0), 45),
    Place.SUPERONASAL: ((1, 1), 45),
    Place.SUPEROTEMPORAL: ((-1, 1), 45),
    Place.INFERONASAL: ((1, -1), 45),
    Place.INFEROTEMPORAL: ((-1, -1), 45),
    Place.UPPER_HALF: ((0, 1), 90),
    Place.LOWER_HALF: ((0, -1), 90),
}
WORDS = {
    Place.WHOLE: "in this photo",
    Place.FOVEA: "within 1 disc diameter of the fovea",
    Place.MACULA: "in the macula (within 2 disc diameters of the fovea)",
    Place.OUTSIDE_FOVEA: "more than 1 disc diameter from the fovea",
    Place.OUTSIDE_MACULA: "outside the macula (more than 2 disc diameters from the fovea)",
    Place.NEAR_DISC: "near the optic disc (within 1 disc diameter of its centre)",
    Place.UPPER_HALF: "in the half of the retina above the fovea",
    Place.LOWER_HALF: "in the half of the retina below the fovea",
}
NO_MACULA = "The macula isn't fully in the picture. Use a photo centred on it, or mark the fovea if it is there."
NO_DISC = "The optic disc isn't in the picture, and this is measured from it. Use a photo that shows it, or mark it."
OFF_RETINA = "That region lies mostly outside the photographed retina. Pick one on the retina."


@dataclass(frozen=True, eq=False)
class Area:
    cells: np.ndarray  # (MAP_PX, MAP_PX) bool, on the retina
    unseen: str = ""  # if the picture shows too little of the region to rule a finding out: why, and what to do


def words_for(region: Region) -> str:
    if isinstance(region, Place):
        return WORDS.get(region, f"in the {region} quadrant")
    return "in the chosen circle" if isinstance(region, Circle) else "in the marked region"


def area_of(region: Region, findings: Findings, frame: Frame, photo_size: tuple[int, int]) -> Area:
    if isinstance(region, Place):
        return named_area(region, findings)
    cells = drawn_cells(region, frame, photo_size) & findings.retina
    size = region.area if isinstance(region, Circle) else float(region.pixels.mean()) * math.prod(photo_size)
    size_in_cells = min(size * (frame.scale / VIEW_PER_MAP) ** 2, int(np.count_nonzero(findings.retina)))
    return Area(cells, "" if np.count_nonzero(cells) > MIN_SEEN_SHARE * size_in_cells else OFF_RETINA)


def named_area(place: Place, findings: Findings) -> Area:
    retina, fovea, disc = findings.retina, findings.fovea, findings.disc
    if place is Place.WHOLE:
        return Area(retina)
    if place is Place.NEAR_DISC:
        return Area(retina & (findings.distances(disc) <= NEAR_DISC_RADIUS_DD)) if disc else _nowhere(NO_DISC)
    if fovea is None:
        return _nowhere(NO_MACULA)
    distances = findings.distances(fovea)
    if place in SECTORS:
        (nasal, up), half_angle = SECTORS[place]
        if nasal and disc is None:
            return _nowhere(NO_DISC)
        rightward = nasal if disc and disc[0] > fovea[0] else -nasal
        along = (rightward * (CELL_CENTRES - fovea[0]) - up * (CELL_CENTRES - fovea[1])[:, None]) / math.hypot(
            nasal, up
        )
        cells = retina & (along >= distances * findings.disc_diameter * math.cos(math.radians(half_angle)) - 1e-3)
        seen = _seen_share(cells & (distances <= MACULA_RADIUS_DD), MACULA_RADIUS_DD, findings) * 180 / half_angle
        return Area(cells, "" if seen >= 0.5 else OFF_RETINA)
    is_fovea = place in (Place.FOVEA, Place.OUTSIDE_FOVEA)
    radius, needed = (FOVEA_RADIUS_DD, MIN_SEEN_FOVEA_SHARE) if is_fovea else (MACULA_RADIUS_DD, MIN_SEEN_MACULA_SHARE)
    inside = distances <= radius
    if place in (Place.OUTSIDE_FOVEA, Place.OUTSIDE_MACULA):
        return Area(retina & ~inside) if (retina & ~inside).any() else _nowhere(OFF_RETINA)
    seen = _seen_share(retina & inside, radius, findings) >= needed
    return Area(
        retina & inside, ("" if seen else NO_MACULA) or ("" if is_fovea else named_area(Place.FOVEA, findings).unseen)
    )


def _seen_share(cells: np.ndarray, radius_dd: float, findings: Findings) -> float:
    return np.count_nonzero(cells) / (math.pi * (radius_dd * findings.disc_diameter / VIEW_PER_MAP) ** 2)


def _nowhere(reason: str) -> Area:
    return Area(np.zeros((MAP_PX, MAP_PX), bool), reason)


def drawn_cells(region: Circle | Mask, frame: Frame, photo_size: tuple[int, int]) -> np.ndarray:
    """The cells that a region touches, so that a tiny circle or a thin stroke isn't lost."""
    if isinstance(region, Circle):
        return distances_from(frame.to_view(region.x, region.y)) <= max(
            region.radius * frame.scale, VIEW_PER_MAP * 0.75
        )
    in_view = frame.cut(region.pixels.astype(np.uint8) * 255, photo_size)
    return cv2.resize(in_view, (MAP_PX, MAP_PX), interpolation=cv2.INTER_AREA) > 0
