"""What was found in a photo. Every answer, count and overlay derives from this, so they can't disagree."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

import cv2
import numpy as np

from medvqa.answers.query import Finding
from medvqa.errors import MedVQAError
from medvqa.retina.view import VIEW_PX

MAP_PX = VIEW_PX // 2
VIEW_PER_MAP = VIEW_PX / MAP_PX
CELL_CENTRES = ((np.arange(MAP_PX) + 0.5) * VIEW_PER_MAP).astype(np.float32)  # in view pixels
DISC_TO_FOVEA_DD = 2.5
TYPICAL_DD_VIEW_PX = 135  # in a 50° photo
CERTAIN = 30.0  # a margin that leaves no doubt
ADDED_LESION_RADIUS_DD = 0.04
DISMISS_REACH_DD = 0.15
Point = tuple[float, float]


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
    finding: Finding = Finding.HARD_EXUDATES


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

    def __post_init__(self) -> None:
        for layer in (self.retina, *self.margins.values()):
            layer.flags.writeable = False

    def margin(self, finding: Finding) -> np.ndarray:
        """For a landmark, the margin falls with the distance from its edge."""
        if finding in self.margins:
            return self.margins[finding]
        centre, radius = (self.disc, 0.5) if finding is Finding.DISC else (self.fovea, 0.05)
        if centre is None:
            return np.full((MAP_PX, MAP_PX), -CERTAIN, np.float32)
        return np.where(self.retina, np.float32(40) * (radius - self.distances(centre)), np.float32(-CERTAIN))

    def distances(self, centre: Point) -> np.ndarray:
        """Each cell's distance from `centre`, in disc diameters."""
        return distances_from(centre) / np.float32(self.disc_diameter)

    def corrected(self, action: str, point: Point, finding: Finding) -> "Findings":
        if not all(0 <= value < VIEW_PX for value in point) or not self.retina[cell_of(point)]:
            raise MedVQAError("That point is outside the retina.")
        if action == "move fovea":
            return replace(self, fovea=point)
        if action == "move disc":
            return replace(self, disc=point)
        if action not in ("add lesion", "dismiss lesion") or finding not in self.margins:
            raise MedVQAError(f"There is no correction {action!r} for {finding.replace('_', ' ')}.")
        margin, distances = self.margins[finding].copy(), self.distances(point)
        if action == "add lesion":
            margin[(distances <= max(ADDED_LESION_RADIUS_DD, distances.min())) & self.retina] = CERTAIN
        else:
            margin[_lesion_near(margin > 0, distances)] = -CERTAIN
        return replace(self, margins={**self.margins, finding: margin})


def distances_from(centre: Point) -> np.ndarray:
    """Each cell's distance from `centre`, in view pixels."""
    return np.sqrt(
        np.square(CELL_CENTRES - np.float32(centre[0])) + np.square(CELL_CENTRES - np.float32(centre[1]))[:, None]
    )


def cell_of(point: Point) -> tuple[int, int]:
    """The (row, column) of the cell that holds a point of the view."""
    return int(point[1] / VIEW_PER_MAP), int(point[0] / VIEW_PER_MAP)


def lowest(values: np.ndarray, where: np.ndarray) -> tuple[float, Point]:
    """The lowest of a map's values within a mask that isn't empty, and where it is."""
    value, _, (column, row), _ = cv2.minMaxLoc(values, where.view(np.uint8))
    return value, (float(CELL_CENTRES[column]), float(CELL_CENTRES[row]))


def _lesion_near(marked: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The nearest lesion, with the fringe that almost passed the threshold."""
    if not (marked & (distances <= DISMISS_REACH_DD)).any():
        raise MedVQAError("There is no outlined lesion at that point.")
    labels = cv2.connectedComponents(marked.view(np.uint8))[1]
    lesion = labels == labels[cell_of(lowest(distances, marked)[1])]
    return lesion | (cv2.dilate(lesion.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool) & ~marked)
