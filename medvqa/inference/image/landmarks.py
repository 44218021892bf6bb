"""From the overview's heat maps to the disc and the fovea."""

from typing import NamedTuple

import cv2
import numpy as np

from medvqa.findings import Point
from medvqa.networks.overview import HEAT_PX
from medvqa.retina.view import VIEW_PX

PEAK_RADIUS_CELLS = 3  # about half a disc diameter


class Landmark(NamedTuple):
    point: Point  # in view pixels
    present: float  # the probability that it is there, against not being in the picture
    certainty: float  # the probability that it is there, against being anywhere else


def locate(heat: np.ndarray) -> Landmark:
    """From one landmark's (HEAT_PX² + 1,) logits: one for each cell, then one for its absence."""
    odds = np.exp(heat - heat.max())
    cells = (odds[:-1] / odds.sum()).reshape(HEAT_PX, HEAT_PX) + 1e-20
    peak_y, peak_x = np.unravel_index(cv2.blur(cells, (3, 3)).argmax(), cells.shape)
    y, x = np.indices(cells.shape)
    near = cells * (np.hypot(x - peak_x, y - peak_y) <= PEAK_RADIUS_CELLS)
    centre = [float((np.average(axis, weights=near) + 0.5) * VIEW_PX / HEAT_PX) for axis in (x, y)]
    there = float(near.sum())
    return Landmark((centre[0], centre[1]), there / (there + float(odds[-1] / odds.sum())), min(1.0, there))
