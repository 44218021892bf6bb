"""What was found in a photo. Every answer, count and overlay derives from this, so they can't disagree."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property

import cv2
import numpy as np

from medvqa.answers.coordinates import Coordinates, Point
from medvqa.answers.query import LANDMARKS, LESIONS, LOOK_ALIKES, Finding
from medvqa.answers.spots import Spots
from medvqa.errors import MedVQAError
from medvqa.retina.view import VIEW_PX

MAP_PX = VIEW_PX // 2
VIEW_PER_MAP = VIEW_PX / MAP_PX
CELL_CENTRES = ((np.arange(MAP_PX) + 0.5) * VIEW_PER_MAP).astype(np.float32)  # in view pixels
DISC_TO_FOVEA_DD = 2.5
TYPICAL_DD_VIEW_PX = 135  # in a 50° photo
MIN_DD_VIEW_PX = TYPICAL_DD_VIEW_PX / 2  # a smaller disc isn't that of one 30° to 55° field
CERTAIN = 30.0  # a margin that leaves no doubt
DISC_RADIUS_DD = 0.5
LANDMARK_RADII_DD = {Finding.DISC: DISC_RADIUS_DD, Finding.FOVEA: 0.05}
LANDMARK_MARGIN_PER_DD = 40
ADDED_LESION_RADIUS_DD = 0.04
DISMISS_REACH_DD = 0.15
FRINGE = np.ones((7, 7), np.uint8)  # the cells around a lesion that almost passed its threshold
MOVES = {"move fovea": Finding.FOVEA, "move disc": Finding.DISC}


class Obstacle(StrEnum):
    """Why a part of a photo can't be read."""

    SHADOW = auto()  # too little light, or lashes
    GLARE = auto()
    HAZE = auto()
    BLUR = auto()  # also low resolution and heavy compression


@dataclass(frozen=True)
class Correction:
    """A user's overruling, at (x, y) in pixels of the upright photo."""

    action: str  # "move fovea", "move disc", "dismiss lesion" or "add lesion"
    x: float
    y: float
    finding: Finding | str = Finding.HARD_EXUDATES


@dataclass(frozen=True, eq=False)
class Findings:
    """Maps are (MAP_PX, MAP_PX) and cover the view. Points and lengths are in view pixels."""

    # Logits past the threshold, for each lesion and look-alike that the model names: it is wherever this is above 0.
    margins: Mapping[Finding, np.ndarray]
    retina: np.ndarray  # bool
    disc: Point | None  # None when it isn't in the picture
    fovea: Point | None
    disc_diameter: float  # a guess unless `has_scale`
    has_scale: bool = True  # whether the disc diameter was measured
    # Logits that a lesion would be seen there: a cell of the retina is unreadable below 0.
    readability: np.ndarray = field(default_factory=lambda: np.full((MAP_PX, MAP_PX), CERTAIN, np.float32))
    # uint8: each cell's likeliest Obstacle, by its position in the enum. It means nothing where the cell is readable.
    obstacles: np.ndarray = field(default_factory=lambda: np.zeros((MAP_PX, MAP_PX), np.uint8))
    possible: Mapping[Finding, np.ndarray] = field(default_factory=dict)  # bool: near misses, not counted as lesions
    landmark_certainty: float = 1.0  # the probability that the disc and the fovea are where they are marked
    # Probabilities, on which 0.5 decides. None if the model has no weights for them.
    referable: float | None = None  # moderate or worse diabetic retinopathy
    other_disease: float | None = None  # something else is plainly wrong, such as a detachment
    moved: frozenset[Finding] = frozenset()  # the landmarks that a user has marked

    def __post_init__(self) -> None:
        for layer in (self.retina, self.readability, self.obstacles, *self.margins.values(), *self.possible.values()):
            layer.flags.writeable = False

    @cached_property
    def coordinates(self) -> Coordinates:
        """Of every cell."""
        return Coordinates(CELL_CENTRES, CELL_CENTRES[:, None], self.fovea, self.disc, self.disc_diameter)

    @cached_property
    def unreadable(self) -> np.ndarray:
        """A bool map of the retina where a lesion could have been missed."""
        return self.retina & (self.readability < 0)

    @cached_property
    def _spots(self) -> dict[tuple[Finding, str], Spots]:
        return {}

    def among(self, findings: Iterable[Finding]) -> list[Finding]:
        """Those of these lesions and look-alikes that the model has a map for."""
        return [finding for finding in findings if finding in self.margins]

    def margin(self, finding: Finding) -> np.ndarray:
        """A finding's map. For a landmark, the margin falls with the distance from its edge."""
        if finding not in LANDMARKS:
            return self.margins[finding]
        if (self.disc if finding is Finding.DISC else self.fovea) is None:
            return np.full((MAP_PX, MAP_PX), -CERTAIN, np.float32)
        distances = self.coordinates.from_disc if finding is Finding.DISC else self.coordinates.from_fovea
        margin = np.float32(LANDMARK_MARGIN_PER_DD) * (LANDMARK_RADII_DD[finding] - distances)
        return np.where(self.retina, margin, np.float32(-CERTAIN))

    def spots(self, finding: Finding) -> Spots:
        """A finding's separate lesions, each of which is counted once and outlined once."""
        if (finding, "found") not in self._spots:
            margin = self.margin(finding)
            self._spots[finding, "found"] = Spots((margin > 0) & self.retina, margin)
        return self._spots[finding, "found"]

    def near_misses(self, finding: Finding) -> Spots:
        """A finding's possible lesions, leaving out those that are only the fringe of a lesion."""
        if (finding, "possible") not in self._spots:
            margin, possible = self.margin(finding), np.zeros_like(self.retina)
            if finding in self.possible:
                possible = _apart_from(self.possible[finding] & self.retina, _grown(margin > 0))
            self._spots[finding, "possible"] = Spots(possible, margin)
        return self._spots[finding, "possible"]

    def distances(self, centre: Point) -> np.ndarray:
        """Each cell's distance from `centre`, in disc diameters."""
        return self.coordinates.distances(centre)

    def finding_near(self, point: Point, among: Iterable[Finding]) -> Finding | None:
        """Which of these findings has the outline nearest to a point, or None if none is within a click's reach."""
        distances = self.distances(point)
        reaches = {finding: self._nearest(finding, distances)[0] for finding in self.among(among)}
        return min((one for one in reaches if reaches[one] <= DISMISS_REACH_DD), key=reaches.__getitem__, default=None)

    def corrected(self, action: str, point: Point, finding: Finding) -> "Findings":
        """New findings, after one of a Correction's actions at a point."""
        if not all(0 <= value < VIEW_PX for value in point) or not self.retina[cell_of(point)]:
            raise MedVQAError("That point is outside the retina.")
        if action in MOVES:
            return self._with_landmark(MOVES[action], point)
        if action not in ("add lesion", "dismiss lesion") or finding not in self.margins:
            raise MedVQAError(f"There is no correction {action!r} for {finding.replace('_', ' ')}.")
        distances = self.distances(point)
        if action == "add lesion":
            return self._with(finding, (distances <= max(ADDED_LESION_RADIUS_DD, distances.min())) & self.retina)
        reach, spots, number = self._nearest(finding, distances)
        if reach > DISMISS_REACH_DD:
            raise MedVQAError("There is no outlined lesion at that point.")
        return self._without(finding, spots.map_of([number]))

    def _nearest(self, finding: Finding, distances: np.ndarray) -> tuple[float, Spots, int]:
        """The nearest outline, sure or possible: its distance, and its number among its spots."""
        outlines = [
            (float(distance), spots, number)
            for spots in (self.spots(finding), self.near_misses(finding))
            for number, distance in enumerate(spots.lowest(distances))
        ]
        return min(outlines, key=lambda outline: outline[0], default=(math.inf, self.spots(finding), 0))

    def _with_landmark(self, landmark: Finding, point: Point) -> "Findings":
        disc, fovea = (point, self.fovea) if landmark is Finding.DISC else (self.disc, point)
        moved = self.moved | {landmark}
        # The doubt is taken to be shared equally between the two landmarks, and a user's mark has none.
        certainty = self.landmark_certainty if moved == self.moved else math.sqrt(self.landmark_certainty)
        certainty = 1.0 if moved == set(LANDMARKS) else certainty
        findings = replace(self, disc=disc, fovea=fovea, moved=moved, landmark_certainty=certainty)
        if disc is None or fovea is None:
            return findings
        diameter = math.dist(disc, fovea) / DISC_TO_FOVEA_DD
        return replace(findings, disc_diameter=max(diameter, MIN_DD_VIEW_PX), has_scale=diameter >= MIN_DD_VIEW_PX)

    def _with(self, finding: Finding, cells: np.ndarray) -> "Findings":
        findings = self
        for other in self.among(LOOK_ALIKES) if finding in LESIONS else ():
            if len(mistaken := self.spots(other).touching(cells)):
                findings = findings._without(other, self.spots(other).map_of(mistaken))
        margin = np.where(cells, np.float32(CERTAIN), self.margins[finding])
        return replace(findings, margins={**findings.margins, finding: margin})

    def _without(self, finding: Finding, cells: np.ndarray) -> "Findings":
        """Without a spot, or the fringe that would be left to cast doubt on a "no"."""
        margin, others = self.margins[finding], self.near_misses(finding)
        possible = others.map_of(list(range(len(others)))) & ~cells
        cleared = cells | (_grown(cells) & (margin <= 0) & ~possible)
        margins = {**self.margins, finding: np.where(cleared, np.float32(-CERTAIN), margin)}
        return replace(self, margins=margins, possible={**self.possible, finding: possible})


def finding_named(name: Finding | str) -> Finding:
    """The finding that a name such as "hard exudates" or "cotton-wool spots" means."""
    key = "_".join(str(name).lower().replace("-", " ").split()).replace("hemor", "haemor")
    key = {"exudates": "hard_exudates", "soft_exudates": "cotton_wool_spots", "optic_disc": "disc"}.get(key, key)
    if key not in list(Finding):
        known = ", ".join(finding.replace("_", " ") for finding in (*LESIONS, *LOOK_ALIKES))
        raise MedVQAError(f"The finding {str(name)[:40]!r} isn't known: use one of {known}.")
    return Finding(key)


def distances_from(centre: Point) -> np.ndarray:
    """Each cell's distance from `centre`, in view pixels."""
    return Coordinates(CELL_CENTRES, CELL_CENTRES[:, None], None, None, 1).distances(centre)


def cell_of(point: Point) -> tuple[int, int]:
    """The (row, column) of the cell that holds a point of the view."""
    return int(point[1] / VIEW_PER_MAP), int(point[0] / VIEW_PER_MAP)


def lowest(values: np.ndarray, where: np.ndarray) -> tuple[float, Point]:
    """The lowest of a map's values within a bool map that isn't empty, and where it is in view pixels."""
    value, _, (column, row), _ = cv2.minMaxLoc(values, where.view(np.uint8))
    return value, (float(CELL_CENTRES[column]), float(CELL_CENTRES[row]))


def highest(values: np.ndarray, where: np.ndarray) -> tuple[float, Point]:
    """As `lowest`, but the value is -CERTAIN where the bool map is empty."""
    _, value, _, (column, row) = cv2.minMaxLoc(values, where.view(np.uint8))
    return value if row >= 0 else -CERTAIN, (float(CELL_CENTRES[column]), float(CELL_CENTRES[row]))


def _grown(cells: np.ndarray) -> np.ndarray:
    return cv2.dilate(cells.view(np.uint8), FRINGE).view(bool)


def _apart_from(marked: np.ndarray, others: np.ndarray) -> np.ndarray:
    spots = Spots(marked, marked)
    return marked & ~spots.map_of(spots.touching(others))
