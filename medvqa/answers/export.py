"""Findings in the upright photo's own pixels: masks, and a record for each outline."""

from typing import Any

import cv2
import numpy as np

from medvqa.answers.place_words import label_for
from medvqa.answers.places import Unsupported
from medvqa.answers.query import EACH_SUBFIELD, Finding, Unit
from medvqa.answers.rules import Rules
from medvqa.answers.units import length_in
from medvqa.findings import VIEW_PER_MAP, cell_of
from medvqa.retina.view import Frame

# Margins are held between these before they are interpolated, so that no lesion shrinks to nothing or swells.
EDGE_LOGITS = (0.5, 6.0)
MID_GREY = 127.5
CORE, REACH = 0.75, 0.15  # of a cell's weight in linear interpolation
SUBPIXEL_BITS = 4


def mask_in_photo(margin: np.ndarray, marked: np.ndarray, frame: Frame, photo_size: tuple[int, int]) -> np.ndarray:
    """A bool map of the view as (height, width) bool of the photo, with edges where its margins cross 0."""
    weakest, strongest = EDGE_LOGITS
    signed = np.where(marked, np.clip(margin, weakest, strongest), np.clip(margin, -strongest, -weakest))
    levels = np.rint(MID_GREY + signed * (MID_GREY / strongest)).astype(np.uint8)
    step = VIEW_PER_MAP / frame.scale
    to_photo = np.array([[step, 0, frame.left + step / 2 - 0.5], [0, step, frame.top + step / 2 - 0.5]])
    mask = cv2.warpAffine(levels, to_photo, photo_size, flags=cv2.INTER_CUBIC) > MID_GREY
    # Cubic edges are the truest, but they ring, which could split a lesion or join two.
    weights = cv2.warpAffine(marked.astype(np.uint8) * 255, to_photo, photo_size, flags=cv2.INTER_LINEAR)
    mask = (weights > CORE * 255) | (mask & (weights > REACH * 255))
    # Interpolation would part cells that meet only at a corner, which are counted as one lesion.
    links = np.rint((_corner_links(marked) * step + to_photo[:, 2]) * 2**SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(mask.view(np.uint8), list(links), False, 1, shift=SUBPIXEL_BITS)
    return mask


def _corner_links(marked: np.ndarray) -> np.ndarray:
    """(links, 2, 2): the (column, row) of each pair of marked cells that meet only at a corner."""
    top_left, top_right, low_left, low_right = marked[:-1, :-1], marked[:-1, 1:], marked[1:, :-1], marked[1:, 1:]
    falling = np.argwhere(top_left & low_right & ~top_right & ~low_left)[:, None, ::-1] + [[0, 0], [1, 1]]
    rising = np.argwhere(top_right & low_left & ~top_left & ~low_right)[:, None, ::-1] + [[1, 0], [0, 1]]
    return np.concatenate([falling, rising])


def lesion_records(rules: Rules, finding: Finding, frame: Frame) -> list[dict[str, Any]]:
    """A flat dict for each outline of a finding. Sizes and distances in DD are None if the picture has no scale."""
    findings, spots = rules.findings, rules.findings.spots(finding)
    has_scale, step = findings.has_scale, VIEW_PER_MAP / frame.scale
    try:
        subfields = {label_for(place): rules.layout.area(place).cells for place in EACH_SUBFIELD.parts}
    except Unsupported:
        subfields = {}
    distances = spots.lowest(findings.coordinates.from_fovea) if has_scale and findings.fovea else None
    records = []
    for number, positions in enumerate(spots.positions):
        centre = tuple(map(float, positions.mean(0) * VIEW_PER_MAP))
        x, y = frame.to_photo(*centre)
        left, top = frame.to_photo(*map(float, (positions.min(0) - 0.5) * VIEW_PER_MAP))
        right, bottom = frame.to_photo(*map(float, (positions.max(0) + 0.5) * VIEW_PER_MAP))
        cell = cell_of((centre[0], centre[1]))
        pixels = {"x": x, "y": y, "left": left, "top": top, "right": right, "bottom": bottom}
        subfield = next((name for name, cells in subfields.items() if cells[cell]), "outside" if subfields else None)
        records.append(
            {
                "finding": finding.value,
                **{name: round(value, 1) for name, value in pixels.items()},
                "area_px": round(float(spots.sizes[number] * step**2), 1),
                "area_da": rules.size_of(finding, number, Unit.DISC_AREAS) if has_scale else None,
                "width_dd": rules.size_of(finding, number, Unit.DD) if has_scale else None,
                "distance_dd": None if distances is None else length_in(Unit.DD, float(distances[number])),
                "subfield": subfield,
                "confidence": round(rules.chance_of_spot(finding, number), 4),
                "readable": not findings.unreadable[cell],
            }
        )
    return records
