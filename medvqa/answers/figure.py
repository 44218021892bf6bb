"""Drawing the picture that is exported: the retina with its outlines, above a legend and a caption."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from medvqa.answers.coordinates import Point
from medvqa.answers.layer import DASHES, Layer

# All in pixels.
MARGIN = 14
LINE_HEIGHT = 22
TEXT_SIZE = 16
SWATCH = 26
HATCH_SPACING = 10
ARROW_GAP, ARROW_LENGTH = 12, 34
SUBPIXEL_BITS = 4
SHADOW_BRIGHTNESS = 0.75
BLACK, WHITE, GREY = (0, 0, 0), (255, 255, 255), (176, 176, 176)
PLAIN_QUOTES = str.maketrans("“”’", '""\'')  # Pillow's own font has few characters


class Caption(NamedTuple):
    question: str
    answer: str
    footnote: str


def draw_figure(
    view: np.ndarray, layers: Sequence[Layer], caption: Caption, decisive: Point | None, disc_diameter: float | None
) -> Image.Image:
    """`view` is (side, side, 3) uint8 RGB. The deciding lesion's point and the disc diameter are in its pixels."""
    side, retina = len(view), view.copy()
    for layer in layers:
        _draw_layer(retina, layer)
    if decisive:
        _draw_arrow(retina, decisive)
    entries = [*layers, *([None] if decisive else [])]
    lines = [
        (line, colour)
        for text, colour in zip(caption, (WHITE, WHITE, GREY), strict=True)
        for line in _wrapped(text, side)
    ]
    legend, top = _legend_positions(entries, side)
    pixels = np.pad(retina, ((0, top - side + len(lines) * LINE_HEIGHT + MARGIN), (0, 0), (0, 0)))
    for entry, (x, y) in zip(entries, legend, strict=True):
        _draw_swatch(pixels[y : y + LINE_HEIGHT, x : x + SWATCH], entry)
    picture = Image.fromarray(pixels)
    draw = ImageDraw.Draw(picture)
    for entry, (x, y) in zip(entries, legend, strict=True):
        draw.text((x + SWATCH + 4, y + 1), _label(entry), WHITE, _font())
    for row, (line, colour) in enumerate(lines):
        draw.text((MARGIN, top + row * LINE_HEIGHT), line, colour, _font())
    if disc_diameter:
        bottom = side - MARGIN
        draw.rectangle((MARGIN - 1, bottom - 4, MARGIN + round(disc_diameter), bottom), WHITE, BLACK)
        label = "1 DD, about 1.5 mm"
        draw.text((MARGIN, bottom - LINE_HEIGHT - 4), label, WHITE, _font(), stroke_width=2, stroke_fill=BLACK)
    return picture


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(TEXT_SIZE)


def _draw_layer(pixels: np.ndarray, layer: Layer) -> None:
    colour = ImageColor.getrgb(layer.colour)
    if layer.style == "hatched":
        inside = cv2.fillPoly(np.zeros(pixels.shape[:2], np.uint8), _fixed(layer.outlines), 1, shift=SUBPIXEL_BITS)
        rows, columns = np.ogrid[: len(inside), : inside.shape[1]]
        pixels[inside.view(bool) & ((rows + columns) % HATCH_SPACING == 0)] = colour
    dashes = DASHES[layer.style]
    lines = _fixed(
        [dash for outline in layer.outlines for dash in _dashed(outline, *dashes)] if dashes else layer.outlines
    )
    if layer.finding is None and layer.style == "solid":
        cv2.polylines(pixels, lines, True, colour, 2, cv2.LINE_AA, SUBPIXEL_BITS)
        return
    # Thin, with a faint shadow that shows it on a bright exudate, so that it covers no small lesion beside it.
    shadow = cv2.polylines(np.zeros(pixels.shape[:2], np.uint8), lines, not dashes, 1, 2, shift=SUBPIXEL_BITS)
    pixels[shadow.view(bool)] = pixels[shadow.view(bool)] * SHADOW_BRIGHTNESS
    cv2.polylines(pixels, lines, not dashes, colour, 1, cv2.LINE_8, SUBPIXEL_BITS)


def _fixed(polygons: Sequence[np.ndarray]) -> list[np.ndarray]:
    """In OpenCV's fixed point, where a pixel's centre is a whole number."""
    return [np.rint((polygon - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32) for polygon in polygons]


def _dashed(outline: np.ndarray, on: float, off: float) -> list[np.ndarray]:
    closed = np.vstack([outline, outline[:1]])
    along = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(closed, axis=0).T))])
    steps = np.arange(0, along[-1], on + off)[:, None] + np.linspace(0, on, 4)
    return list(np.stack([np.interp(steps, along, axis) for axis in closed.T], axis=-1))


def _draw_arrow(pixels: np.ndarray, target: Point) -> None:
    """It comes from the side of the picture's edge, so that it doesn't lie over the fovea."""
    gap, length = ARROW_GAP, ARROW_LENGTH
    direction = np.where(np.array(target) < len(pixels) / 2, -1, 1)
    if not all(0 <= end < len(pixels) for end in target + direction * (gap + length) / np.sqrt(2)):
        direction = -direction
    tip, tail = (np.rint(target + direction * reach / np.sqrt(2)).astype(int).tolist() for reach in (gap, gap + length))
    for colour, width in ((BLACK, 4), (WHITE, 2)):
        cv2.arrowedLine(pixels, tail, tip, colour, width, cv2.LINE_AA, tipLength=0.3)


def _draw_swatch(cell: np.ndarray, layer: Layer | None) -> None:
    """A legend's entry: a layer's style, or with None the arrow."""
    if layer is None:
        cv2.arrowedLine(
            cell, (2, LINE_HEIGHT // 2), (SWATCH - 3, LINE_HEIGHT // 2), WHITE, 2, cv2.LINE_AA, tipLength=0.3
        )
        return
    box = np.array([(2, 4), (SWATCH - 2, 4), (SWATCH - 2, LINE_HEIGHT - 4), (2, LINE_HEIGHT - 4)]) + 0.5
    _draw_layer(cell, Layer(layer.kind, layer.label, [box], layer.finding))


def _label(layer: Layer | None) -> str:
    if layer is None:
        return "Deciding lesion"
    return f"{layer.label} ({len(layer.outlines)})" if layer.finding else layer.label


def _legend_positions(entries: Sequence[Layer | None], side: int) -> tuple[list[tuple[int, int]], int]:
    """Each entry's top left corner, and the height at which the caption can start."""
    positions, x, y = [], MARGIN, side + MARGIN
    for entry in entries:
        width = SWATCH + round(_font().getlength(_label(entry))) + 2 * MARGIN
        if x + width > side + MARGIN:
            x, y = MARGIN, y + LINE_HEIGHT
        positions.append((x, y))
        x += width
    return positions, y + (LINE_HEIGHT + MARGIN if entries else 0)


def _wrapped(text: str, side: int) -> list[str]:
    lines: list[str] = []
    for word in text.translate(PLAIN_QUOTES).split():
        if lines and _font().getlength(f"{lines[-1]} {word}") <= side - 2 * MARGIN:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
