"""The separate spots of one finding. Counts, outlines, records and Dismiss all use these, so they agree."""

from functools import cached_property

import cv2
import numpy as np

# Two steps of growth leave a gap between a spot and its outline.
CLEARANCE_STEPS = (np.ones((3, 3), np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
OUTLINE_PX_PER_CELL = 4
OUTLINE_LEVEL = 100  # of 255: under half, so that cells which meet at a corner stay joined


class Spots:
    """The groups of marked cells that touch, numbered from 0.

    `marked` is a bool map and `margin` a float map of its shape. Positions are (x, y) in cells, with a cell's
    centre at +0.5.
    """

    def __init__(self, marked: np.ndarray, margin: np.ndarray) -> None:
        self.shape = marked.shape
        self.cells = np.flatnonzero(marked)  # every marked cell, as an index into a flattened map
        labels = cv2.connectedComponents(marked.view(np.uint8))[1] if len(self.cells) else marked
        self.owners = labels.ravel()[self.cells].astype(np.intp) - 1  # the spot that each belongs to
        self.sizes = np.bincount(self.owners)  # in cells
        self.peaks = np.full(len(self), -np.inf, np.float32)  # each spot's strongest margin
        np.maximum.at(self.peaks, self.owners, margin.ravel()[self.cells])

    def __len__(self) -> int:
        return len(self.sizes)

    def touching(self, place: np.ndarray) -> np.ndarray:
        """The numbers of the spots that have a cell in a bool map."""
        return np.flatnonzero(np.bincount(self.owners[place.ravel()[self.cells]]))

    def map_of(self, numbers: np.ndarray | list[int]) -> np.ndarray:
        """A bool map of these spots."""
        wanted = np.zeros(len(self), bool)
        wanted[numbers] = True
        marked = np.zeros(self.shape, bool)
        marked.ravel()[self.cells[wanted[self.owners]]] = True
        return marked

    def lowest(self, values: np.ndarray) -> np.ndarray:
        """Each spot's lowest value in a map."""
        lowest = np.full(len(self), np.inf, np.float32)
        np.minimum.at(lowest, self.owners, values.ravel()[self.cells])
        return lowest

    @cached_property
    def positions(self) -> list[np.ndarray]:
        """For each spot, its cells' centres as (cells, 2) float32."""
        rows, columns = np.divmod(self.cells[np.argsort(self.owners, kind="stable")], self.shape[1])
        return np.split(np.column_stack([columns, rows]).astype(np.float32) + 0.5, np.cumsum(self.sizes))[:-1]

    @cached_property
    def widths(self) -> np.ndarray:
        """Each spot's longest width, in cells."""
        return np.array([2 * cv2.minEnclosingCircle(points)[1] + 1 for points in self.positions])

    @cached_property
    def outlines(self) -> list[np.ndarray]:
        """One closed polygon around each spot, as (points, 2). Neighbours share the gap between them."""
        zones = np.zeros(self.shape, np.uint16)
        zones.ravel()[self.cells] = self.owners + 1
        border = len(CLEARANCE_STEPS) + 1
        zones = np.pad(zones, border)
        for step in CLEARANCE_STEPS:
            zones = np.where(zones > 0, zones, cv2.dilate(zones, step))
        outlines = []
        for number, points in enumerate(self.positions):
            (left, top), (right, bottom) = points.min(0).astype(int), points.max(0).astype(int) + 2 * border + 1
            outlines.append(_traced(zones[top:bottom, left:right] == number + 1) + (left - border, top - border))
        return outlines


def _traced(zone: np.ndarray) -> np.ndarray:
    enlarged = cv2.resize(zone.astype(np.uint8) * 255, None, fx=OUTLINE_PX_PER_CELL, fy=OUTLINE_PX_PER_CELL)
    contours, _ = cv2.findContours(
        (enlarged > OUTLINE_LEVEL).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return (cv2.approxPolyDP(max(contours, key=len), 1.2, True)[:, 0] + 0.5) / OUTLINE_PX_PER_CELL
