"""The evidence as outlines, which the page, the report and `--overlay` all draw."""

from __future__ import annotations

from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image

from medvqa.answers.answer import Answer, Evidence
from medvqa.answers.confidence import percent
from medvqa.answers.figure import Caption, draw_figure
from medvqa.answers.layer import COLOURS, DASHES, Layer
from medvqa.answers.places import FOVEA_RADIUS_DD
from medvqa.answers.query import LANDMARKS, LOOK_ALIKES, Finding
from medvqa.answers.spots import Spots
from medvqa.answers.wording import NAMES, NOT_A_DEVICE
from medvqa.findings import VIEW_PER_MAP, Findings, Point

if TYPE_CHECKING:
    from medvqa.answers.reading import Reading

__all__ = ["COLOURS", "DASHES", "Layer", "circle", "draw_overlay", "layers_of", "lesion_outlines", "outlines_of"]

CROSS_PX = 7
CIRCLE_POINTS = 72
OUTLINE_TOLERANCE_CELLS = 0.7


def layers_of(reading: Reading, answer: Answer | None) -> list[Layer]:
    """From the bottom up: what is unreadable, where the answer looked, the landmarks, and the spots.

    A layer of spots has one outline for each, so a count equals the outlines of the layers of kind "lesions".
    """
    findings, evidence = reading.findings, answer.evidence if answer else None
    if findings is None:
        return []
    layers = [Layer("unreadable", "Unreadable", outlines_of(findings.unreadable))]
    if evidence and evidence.area is not None:
        layers.append(Layer("region", "Region asked about", outlines_of(evidence.area)))
    if findings.disc:
        layers.append(Layer("disc", "Optic disc", [circle(findings.disc, findings.disc_diameter / 2)]))
    if findings.fovea and findings.has_scale:
        ring = circle(findings.fovea, FOVEA_RADIUS_DD * findings.disc_diameter)
        layers.append(Layer("fovea", "Fovea and its 1-DD circle", [ring, *cross(findings.fovea)]))
    elif findings.fovea:
        layers.append(Layer("fovea", "Fovea", cross(findings.fovea)))
    layers += _spot_layers(findings, evidence, is_declined=answer is not None and answer.value is None)
    return [layer for layer in layers if layer.outlines]


def _spot_layers(findings: Findings, evidence: Evidence | None, is_declined: bool) -> list[Layer]:
    asked = {one: numbers for one, numbers in evidence.counted.items() if one not in LANDMARKS} if evidence else {}
    unasked = findings.among((*LOOK_ALIKES, *([] if asked else [Finding.HARD_EXUDATES])))
    counted = {**{one: np.arange(len(findings.spots(one))) for one in unasked}, **asked}
    layers = []
    for finding, numbers in counted.items():
        name, outlines, wanted = NAMES[finding], _in_view(findings.spots(finding)), set(numbers.tolist())
        others = [outline for number, outline in enumerate(outlines) if number not in wanted]
        kind, label = ("look-alike", f"Looks like {name}") if finding in LOOK_ALIKES else ("lesions", name.capitalize())
        layers += [
            Layer("possible", f"Possible {name}", _in_view(findings.near_misses(finding)), finding),
            Layer("elsewhere", f"{name.capitalize()} {'not counted' if is_declined else 'elsewhere'}", others, finding),
            Layer(kind, label, [outlines[number] for number in numbers], finding),
        ]
    return layers


def _in_view(spots: Spots) -> list[np.ndarray]:
    return [outline * VIEW_PER_MAP for outline in spots.outlines] if len(spots) else []


def outlines_of(cells: np.ndarray) -> list[np.ndarray]:
    """The edges of a bool map and of its holes, as polygons in view pixels."""
    contours, _ = cv2.findContours(cells.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [(cv2.approxPolyDP(one, OUTLINE_TOLERANCE_CELLS, True)[:, 0] + 0.5) * VIEW_PER_MAP for one in contours]


def lesion_outlines(cells: np.ndarray) -> list[np.ndarray]:
    """One polygon in view pixels around each spot of a bool map, standing clear of it."""
    marked = np.ascontiguousarray(cells, bool)
    return _in_view(Spots(marked, marked))


def circle(centre: Point, radius: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, CIRCLE_POINTS, endpoint=False)
    return np.add(centre, radius * np.column_stack([np.cos(angles), np.sin(angles)]))


def cross(centre: Point) -> list[np.ndarray]:
    return [np.array([centre - arm, centre + arm]) for arm in CROSS_PX * np.eye(2)]


def draw_overlay(reading: Reading, answer: Answer) -> Image.Image:
    """An RGB picture of the retina with the answer's evidence, a scale bar, a legend, the question and the answer.

    Its top square is the reading's view, so nothing outside the retina is shown.
    """
    findings, evidence = reading.findings, answer.evidence
    confidence = (
        "" if answer.confidence is None else f"Confidence {percent(answer.confidence)} ({answer.confidence_words})."
    )
    caption = Caption(
        answer.understood or answer.question,
        answer.text.removeprefix(answer.understood).strip(),
        f"{confidence or 'Declined.'} {NOT_A_DEVICE}",
    )
    decisive = evidence.decisive if evidence and evidence.finding not in LANDMARKS else None
    disc_diameter = findings.disc_diameter if findings and findings.has_scale else None
    return draw_figure(reading.view.pixels, layers_of(reading, answer), caption, decisive, disc_diameter)
