"""Laying a place on a photo's findings: which cells it covers, and how much of it the picture shows."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import cv2
import numpy as np

from medvqa.answers.coordinates import Coordinates, Point
from medvqa.answers.query import (
    Band,
    ClockHours,
    Each,
    Either,
    Eye,
    Origin,
    Outside,
    Overlap,
    Place,
    Quantity,
    Unit,
    Where,
    leaves,
)
from medvqa.answers.units import in_dd
from medvqa.findings import DISC_RADIUS_DD, MAP_PX, VIEW_PER_MAP, Findings, distances_from
from medvqa.region import Circle, Mask, Region
from medvqa.retina.view import Frame

CENTRE_RADIUS_DD = 1 / 3
FOVEA_RADIUS_DD = 1.0
MACULA_RADIUS_DD = 2.0
NEAR_DISC_RADIUS_DD = 1.0
ON_DISC_RADIUS_DD = 0.6
MIN_RADIUS_VIEW_PX = 0.75 * VIEW_PER_MAP  # the smallest circle that is sure to hold a cell's centre
MIN_SEEN_DRAWN_SHARE = 0.25
# For a place measured from a landmark: a radius around that in DD, and the share of the place within it that the
# picture must show.
MIN_SEEN_AROUND_FOVEA = ((FOVEA_RADIUS_DD, 0.9), (MACULA_RADIUS_DD, 0.75))
MIN_SEEN_AROUND_DISC = ((NEAR_DISC_RADIUS_DD, 0.5),)
DEGREES_PER_HOUR = 30
MAX_TILT_DEGREES = 45  # of the line between the landmarks: any more and the photo is on its side


def _band(origin: Origin, beyond_dd: float | None, within_dd: float | None) -> Band:
    within, beyond = (None if limit is None else Quantity(limit, Unit.DD) for limit in (within_dd, beyond_dd))
    return Band(origin, within, beyond)


BANDS = {
    Place.FOVEAL_CENTRE: _band(Origin.FOVEA, None, CENTRE_RADIUS_DD),
    Place.FOVEA: _band(Origin.FOVEA, None, FOVEA_RADIUS_DD),
    Place.MACULA: _band(Origin.FOVEA, None, MACULA_RADIUS_DD),
    Place.INNER_RING: _band(Origin.FOVEA, CENTRE_RADIUS_DD, FOVEA_RADIUS_DD),
    Place.OUTER_RING: _band(Origin.FOVEA, FOVEA_RADIUS_DD, MACULA_RADIUS_DD),
    Place.OUTSIDE_FOVEA: _band(Origin.FOVEA, FOVEA_RADIUS_DD, None),
    Place.OUTSIDE_MACULA: _band(Origin.FOVEA, MACULA_RADIUS_DD, None),
    Place.NEAR_DISC: _band(Origin.DISC_CENTRE, None, NEAR_DISC_RADIUS_DD),
    Place.ON_DISC: _band(Origin.DISC_CENTRE, None, ON_DISC_RADIUS_DD),
}
# In degrees: a wedge's middle, from straight up towards the nasal side, and its width.
WEDGES = {
    Place.SUPERIOR: (0, 90),
    Place.SUPERONASAL: (45, 90),
    Place.NASAL: (90, 90),
    Place.INFERONASAL: (135, 90),
    Place.INFERIOR: (180, 90),
    Place.INFEROTEMPORAL: (225, 90),
    Place.TEMPORAL: (270, 90),
    Place.SUPEROTEMPORAL: (315, 90),
    Place.UPPER_HALF: (0, 180),
    Place.NASAL_HALF: (90, 180),
    Place.LOWER_HALF: (180, 180),
    Place.TEMPORAL_HALF: (270, 180),
}
NO_MACULA = "The macula isn't fully in the picture. Use a photo centred on it, or mark the fovea if it is there."
NO_DISC = "The optic disc isn't in the picture, and this is measured from it. Use a photo that shows it, or mark it."
NO_SCALE = (
    "This needs the picture's scale, which can't be measured: it doesn't show the disc and the fovea as one 30° to "
    "55° field does. Use such a photo, or mark the disc and the fovea."
)
ON_ITS_SIDE = "The disc lies above or below the fovea, so the photo is on its side. Turn it upright."
OFF_RETINA = "That region lies mostly outside the photographed retina. Pick one on the retina."
NOWHERE = "None of the photographed retina lies there."


class Unsupported(Exception):
    """The picture lacks a landmark or the scale that a question needs. The message says which, and what to do."""


@dataclass(frozen=True, eq=False)
class Area:
    cells: np.ndarray  # (MAP_PX, MAP_PX) bool, on the retina
    coverage: float = 1.0  # the share of the place that is in the picture, over the share needed
    off_picture: str = OFF_RETINA  # what to say if that is too little
    follows_landmarks: bool = False  # whether it would move with them

    @cached_property
    def cells_away(self) -> np.ndarray:
        """Each cell's distance from the area, in cells."""
        return cv2.distanceTransform((~self.cells).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def area_of(region: Region, findings: Findings, frame: Frame, photo_size: tuple[int, int]) -> Area:
    """A chosen region's area. It is empty if the region can't be placed, and `off_picture` then says why."""
    if isinstance(region, Place):
        try:
            return Layout(findings).area(region)
        except Unsupported as cause:
            return Area(np.zeros_like(findings.retina), 0.0, str(cause))
    cells = drawn_cells(region, frame, photo_size) & findings.retina
    size = region.area if isinstance(region, Circle) else float(region.pixels.mean()) * math.prod(photo_size)
    size_in_cells = min(size * (frame.scale / VIEW_PER_MAP) ** 2, int(np.count_nonzero(findings.retina)))
    return Area(cells, np.count_nonzero(cells) / (MIN_SEEN_DRAWN_SHARE * max(size_in_cells, 1)))


def drawn_cells(region: Circle | Mask, frame: Frame, photo_size: tuple[int, int]) -> np.ndarray:
    """The cells that a region touches, as a bool map, so that a tiny circle or a thin stroke isn't lost."""
    if isinstance(region, Circle):
        return distances_from(frame.to_view(region.x, region.y)) <= max(region.radius * frame.scale, MIN_RADIUS_VIEW_PX)
    in_view = frame.cut(region.pixels.astype(np.uint8) * 255, photo_size)
    return cv2.resize(in_view, (MAP_PX, MAP_PX), interpolation=cv2.INTER_AREA) > 0


def tilt_degrees(disc: Point, fovea: Point) -> float:
    """How far the line between the landmarks is from level, from 0 to 90."""
    return math.degrees(math.atan2(abs(disc[1] - fovea[1]), abs(disc[0] - fovea[0])))


def _unit_circle_samples(rings: int = 12) -> tuple[np.ndarray, np.ndarray]:
    steps = np.arange(-rings, rings + 1, dtype=np.float32) / rings
    x, y = np.meshgrid(steps, steps)
    return x[x**2 + y**2 < 1], y[x**2 + y**2 < 1]


UNIT_CIRCLE_X, UNIT_CIRCLE_Y = _unit_circle_samples()


@dataclass(frozen=True, eq=False)
class Layout:
    """Lays places on one photo. Its methods raise Unsupported where a landmark or the scale is missing."""

    findings: Findings
    chosen: Area | None = None
    laterality: str | None = None  # tells the nasal side when the disc isn't in the picture

    def area(self, place: Where) -> Area:
        if place is Place.WHOLE:
            return Area(self.findings.retina)
        if place is Place.CHOSEN:
            return self._chosen()
        cells = self._covers(place, self.findings.coordinates) & self.findings.retina
        origins = {_origin_of(leaf) for leaf in leaves(place)}
        coverages = [(1.0 if cells.any() else 0.0, NOWHERE)]
        if Origin.FOVEA in origins:
            coverages.append((self._coverage(place, self.findings.fovea, MIN_SEEN_AROUND_FOVEA), NO_MACULA))
        if origins & {Origin.DISC, Origin.DISC_CENTRE}:
            coverages.append((self._coverage(place, self.findings.disc, MIN_SEEN_AROUND_DISC), OFF_RETINA))
        if Origin.CHOSEN in origins and not isinstance(place, Outside):
            coverages.append((self._chosen().coverage, self._chosen().off_picture))
        coverage, off_picture = min(coverages)
        return Area(cells, coverage, off_picture, bool(origins - {None, Origin.CHOSEN}))

    def distances(self, origin: Origin, points: Coordinates | None = None) -> np.ndarray:
        """The distance in DD of every cell, or of `points`, from an origin."""
        findings, points = self.findings, points or self.findings.coordinates
        if origin is Origin.FOVEA and findings.fovea is None:
            raise Unsupported(NO_MACULA)
        if origin in (Origin.DISC, Origin.DISC_CENTRE) and findings.disc is None:
            raise Unsupported(NO_DISC)
        if not findings.has_scale:
            raise Unsupported(NO_SCALE)
        if origin is Origin.CHOSEN:
            return self._at(self._chosen().cells_away, points) * np.float32(VIEW_PER_MAP / findings.disc_diameter)
        if origin is Origin.DISC:
            return np.maximum(points.from_disc - np.float32(DISC_RADIUS_DD), 0)
        return points.from_fovea if origin is Origin.FOVEA else points.from_disc

    def _chosen(self) -> Area:
        assert self.chosen is not None
        if not self.chosen.cells.any():
            raise Unsupported(self.chosen.off_picture)
        return self.chosen

    def _covers(self, place: Where, points: Coordinates) -> np.ndarray:
        match place:
            case Outside(inner):
                return ~self._covers(inner, points)
            case Overlap(parts):
                return reduce(np.logical_and, (self._covers(part, points) for part in parts))
            case Either(parts) | Each(parts):
                return reduce(np.logical_or, (self._covers(part, points) for part in parts))
            case Band():
                return self._in_band(place, points)
            case ClockHours(first, last):
                hours = (last - first) % 12 + 1
                return self._in_wedge((first - 0.5) * DEGREES_PER_HOUR, hours * DEGREES_PER_HOUR, points)
            case Place.CHOSEN:
                return self._at(self._chosen().cells, points)
            case Place.LEFT_HALF | Place.RIGHT_HALF:
                left, _, width, _ = cv2.boundingRect(self.findings.retina.view(np.uint8))
                return (points.x < (left + width / 2) * VIEW_PER_MAP) == (place is Place.LEFT_HALF)
            case Place() if place in BANDS:
                return self._in_band(BANDS[place], points)
            case Place() if place in WEDGES:
                middle, width = WEDGES[place]
                return self._in_wedge(self._as_viewed(middle) - width / 2, width, points)
        return np.ones_like(points.x, bool)

    def _in_band(self, band: Band, points: Coordinates) -> np.ndarray:
        distances = self.distances(band.origin, points)
        within = max(in_dd(band.within), MIN_RADIUS_VIEW_PX / self.findings.disc_diameter) if band.within else math.inf
        return (distances <= within) & (distances > in_dd(band.beyond)) if band.beyond else distances <= within

    def _in_wedge(self, start: float, width: float, points: Coordinates) -> np.ndarray:
        """Clockwise from `start`, in degrees."""
        if self.findings.fovea is None:
            raise Unsupported(NO_MACULA)
        start = (start + 180) % 360 - 180
        if start + width >= 180:
            return (points.degrees >= start) | (points.degrees < start + width - 360)
        return (points.degrees >= start) & (points.degrees < start + width)

    def _as_viewed(self, degrees_towards_nasal: float) -> float:
        disc, fovea = self.findings.disc, self.findings.fovea
        if disc and fovea and tilt_degrees(disc, fovea) >= MAX_TILT_DEGREES:
            raise Unsupported(ON_ITS_SIDE)
        if fovea is None or degrees_towards_nasal % 180 == 0:
            return degrees_towards_nasal
        if disc is None and self.laterality is None:
            raise Unsupported(NO_DISC)
        nasal_is_right = disc[0] > fovea[0] if disc else self.laterality == Eye.RIGHT
        return degrees_towards_nasal if nasal_is_right else -degrees_towards_nasal

    def _coverage(self, place: Where, centre: Point | None, needs: tuple[tuple[float, float], ...]) -> float:
        """Judged on sample points, since the map ends where the picture does."""
        assert centre is not None
        findings, coverages = self.findings, []
        for radius_dd, share in needs:
            radius = np.float32(radius_dd * findings.disc_diameter)
            x, y = centre[0] + radius * UNIT_CIRCLE_X, centre[1] + radius * UNIT_CIRCLE_Y
            points = Coordinates(x, y, findings.fovea, findings.disc, findings.disc_diameter)
            in_view = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < MAP_PX * VIEW_PER_MAP)
            seen = (in_view & self._at(findings.retina, points))[self._covers(place, points)]
            coverages += [float(seen.mean()) / share] if len(seen) else []
        return min(coverages, default=1.0)

    def _at(self, values: np.ndarray, points: Coordinates) -> np.ndarray:
        """A map's values at some points."""
        if points is self.findings.coordinates:
            return values
        rows, columns = (np.clip(axis / VIEW_PER_MAP, 0, MAP_PX - 1).astype(int) for axis in (points.y, points.x))
        return values[rows, columns]


def _origin_of(place: Place | Band | ClockHours) -> Origin | None:
    if isinstance(place, Band):
        return place.origin
    if isinstance(place, ClockHours) or place in WEDGES:
        return Origin.FOVEA
    return BANDS[place].origin if place in BANDS else Origin.CHOSEN if place is Place.CHOSEN else None
