"""Circles along the outline of a lit patch. Lengths are in pixels of the small copy that `field_mask` searches."""

from typing import NamedTuple

import numpy as np

RIM_TOLERANCE_PX = 1.5
MIN_TRIANGLE_PX = 1  # twice its area; three points that span less lie on a line


class Circle(NamedTuple):
    centre: np.ndarray  # (x, y)
    radius: float


def circles_through(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 2) centres and (n,) radii of the circles through (3, triples, 2) points, where they aren't in line."""
    a, b, c = triples
    chords = np.stack([b - a, c - a], axis=1)
    bent = np.abs(np.linalg.det(chords)) > MIN_TRIANGLE_PX
    offsets = np.linalg.solve(2 * chords[bent], np.square(chords[bent]).sum(axis=2, keepdims=True))[..., 0]
    return a[bent] + offsets, np.hypot(*offsets.T)


def on_rims(points: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Which of the (points, 2) lie on each circle, as (circles, points) bool."""
    dx, dy = points[:, 0] - centres[:, :1], points[:, 1] - centres[:, 1:]
    distances = np.hypot(dx, dy)
    return np.abs(distances - radii[:, None]) < RIM_TOLERANCE_PX


def fitted_circle(rim: np.ndarray) -> Circle:
    """The least-squares circle through (points, 2)."""
    *centre, offset = np.linalg.lstsq(np.c_[2 * rim, np.ones(len(rim))], np.square(rim).sum(axis=1))[0]
    return Circle(np.array(centre), float(np.sqrt(offset + np.square(centre).sum())))
