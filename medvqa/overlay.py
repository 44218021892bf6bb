"""The evidence as outlines, which the page, the report and `--overlay` all draw."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from medvqa.answers.answer import Answer
from medvqa.answers.places import FOVEA_RADIUS_DD
from medvqa.answers.query import LESIONS, Finding
from medvqa.answers.reading import Reading
from medvqa.answers.wording import NAMES
from medvqa.findings import VIEW_PER_MAP, Point

# Far apart in lightness as well as hue, for colour-blind readers, and none of them a retina's red.
COLOURS = {
    "lesions": "#00e5ff",
    "elsewhere": "#8fb8c4",
    "disc": "#4d6bff",
    "fovea": "#ffffff",
    "region": "#ffe600",
    "reference": "#ff7ad9",
    "marks": "#ffe600",
}
CLEARANCE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # between a lesion and its outline
CROSS_PX = 7


@dataclass(frozen=True, eq=False)
class Layer:
    kind: str  # a key of COLOURS
    label: str
    outlines: list[np.ndarray]  # closed polygons, each (points, 2), in view pixels

    @property
    def colour(self) -> str:
        return COLOURS[self.kind]


def layers_of(reading: Reading, answer: Answer | None) -> list[Layer]:
    """The landmarks, the lesions that the answer rests on, and where it looked."""
    findings, evidence = reading.findings, answer and answer.evidence
    layers = []
    if evidence and evidence.area is not None:
        layers.append(Layer("region", "Region asked about", outlines_of(evidence.area)))
    if findings:
        if findings.disc:
            layers.append(Layer("disc", "Optic disc", [circle(findings.disc, findings.disc_diameter / 2)]))
        if findings.fovea:
            ring = circle(findings.fovea, FOVEA_RADIUS_DD * findings.disc_diameter)
            layers.append(Layer("fovea", "Fovea and its 1-DD circle", [ring, *cross(findings.fovea)]))
        about_lesions = evidence if evidence and evidence.finding in LESIONS else None
        finding = about_lesions.finding if about_lesions else Finding.HARD_EXUDATES
        marked = findings.margin(finding) > 0
        found = about_lesions.found if about_lesions else marked
        name = NAMES[finding].capitalize()
        layers.append(Layer("elsewhere", f"{name} elsewhere", lesion_outlines(marked & ~found)))
        layers.append(Layer("lesions", name, lesion_outlines(found)))
    return [layer for layer in layers if layer.outlines]


def outlines_of(cells: np.ndarray) -> list[np.ndarray]:
    contours, _ = cv2.findContours(cells.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [(cv2.approxPolyDP(contour, 0.7, True)[:, 0] + 0.5) * VIEW_PER_MAP for contour in contours]


def lesion_outlines(cells: np.ndarray) -> list[np.ndarray]:
    return outlines_of(cv2.dilate(cells.astype(np.uint8), CLEARANCE))


def circle(centre: Point, radius: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    return np.add(centre, radius * np.column_stack([np.cos(angles), np.sin(angles)]))


def cross(centre: Point) -> list[np.ndarray]:
    return [np.array([centre - arm, centre + arm]) for arm in CROSS_PX * np.eye(2)]


def draw_overlay(reading: Reading, answer: Answer) -> Image.Image:
    """The retina with the answer's evidence and a legend. Nothing outside the retina is shown."""
    picture = Image.fromarray(reading.view.pixels)
    draw = ImageDraw.Draw(picture)
    font = ImageFont.load_default(15)
    for row, layer in enumerate(layers_of(reading, answer)):
        for colour, width in (("black", 4), (layer.colour, 2)):
            for outline in layer.outlines:
                draw.line([*outline.ravel(), *outline[0]], fill=colour, width=width, joint="curve")
        draw.text((8, 6 + 19 * row), layer.label, fill=layer.colour, font=font, stroke_width=2, stroke_fill="black")
    return picture
