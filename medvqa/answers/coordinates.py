"""Where points of the view lie with respect to the fovea and the disc."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Everything given is in view pixels. `x` and `y` are float32 and broadcast to the shape of each result."""

    x: np.ndarray
    y: np.ndarray
    fovea: Point | None
    disc: Point | None
    disc_diameter: float

    def offsets(self, centre: Point | None) -> tuple[np.ndarray, np.ndarray]:
        assert centre is not None
        return self.x - np.float32(centre[0]), self.y - np.float32(centre[1])

    def distances(self, centre: Point | None) -> np.ndarray:
        """In disc diameters."""
        right, down = self.offsets(centre)
        return np.sqrt(np.square(right) + np.square(down)) / np.float32(self.disc_diameter)

    @cached_property
    def from_fovea(self) -> np.ndarray:
        return self.distances(self.fovea)

    @cached_property
    def from_disc(self) -> np.ndarray:
        """From its centre."""
        return self.distances(self.disc)

    @cached_property
    def degrees(self) -> np.ndarray:
        """Clockwise around the fovea, from -180 to 180, with 0 straight up."""
        right, down = self.offsets(self.fovea)
        return np.degrees(np.arctan2(right, -down))
