"""Drawing the look-alikes that no data set marks. Each shape is a (side, side) float32 opacity from 0 to 1."""

import string
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from train.grounded.vision.cameras import Rng, blurred, log_uniform, pick, smooth_noise

INKS = (
    *[(255, 255, 255), (255, 255, 0)] * 4,
    *((255, 215, 0), (255, 240, 150), (220, 220, 220), (255, 165, 0), (0, 255, 0), (0, 255, 255)),
    *((0, 0, 0), (0, 0, 0), (255, 0, 0), (0, 80, 255), (255, 0, 255)),
)
CHARACTERS = list(string.digits * 4 + string.ascii_uppercase + string.ascii_lowercase + "::--//..**+#    ")


def ink(rng: Rng) -> np.ndarray:
    """An RGB colour that people annotate in."""
    return np.clip(np.add(pick(INKS, rng), rng.normal(0, 8, 3)), 0, 255).astype(np.float32)


def drawn_mark(side: int, rng: Rng) -> np.ndarray:
    """An arrow, an outline, a cross or some text, near the middle."""
    canvas = np.zeros((side, side), np.uint8)
    centre, size = side / 2 + rng.uniform(-70, 70, 2), log_uniform(25, 190, rng)
    angle, width = rng.uniform(0, 2 * np.pi), round(log_uniform(1, 12, rng))
    along, across = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    smooth = cv2.LINE_AA

    def at(forward: float, sideways: float) -> list[int]:
        return (centre + size * (forward * along + sideways * across)).astype(int).tolist()

    match rng.choice(["text", "arrow", "solid arrow", "oval", "box", "cross"], p=[0.4, 0.2, 0.2, 0.1, 0.05, 0.05]):
        case "text":
            canvas = _text(canvas, centre, rng)
        case "arrow":
            cv2.arrowedLine(canvas, at(-0.5, 0), at(0.5, 0), 255, width, smooth, tipLength=rng.uniform(0.1, 0.45))
        case "solid arrow":
            shaft, head = rng.uniform(0.01, 0.09) * (rng.random() < 0.8), rng.uniform(0.1, 0.2)
            half = [(-0.5, shaft), (0.5 - 1.8 * head, shaft), (0.5 - 1.8 * head, head), (0.5, 0)]
            corners = [at(*corner) for corner in half] + [at(forward, -sideways) for forward, sideways in half[::-1]]
            cv2.fillPoly(canvas, [np.array(corners)], 255, smooth)
        case "oval":
            axes = (size * rng.uniform(0.5, 0.8, 2)).astype(int).tolist()
            cv2.ellipse(canvas, at(0, 0), axes, np.degrees(angle), 0, 360, 255, min(width, 6), smooth)
        case "box":
            cv2.rectangle(canvas, at(-0.7, 0), at(0.7, 0), 255, min(width, 6))
        case "cross":
            cv2.line(canvas, at(-0.25, 0), at(0.25, 0), 255, min(width, 4), smooth)
            cv2.line(canvas, at(0, -0.25), at(0, 0.25), 255, min(width, 4), smooth)
    return canvas.astype(np.float32) / 255


def _text(canvas: np.ndarray, centre: np.ndarray, rng: Rng) -> np.ndarray:
    text, height = "".join(rng.choice(CHARACTERS, rng.choice([1, 2, 6, 12, 20]))), round(log_uniform(11, 60, rng))
    left, top = (centre - [0.25 * height * len(text), height / 2]).astype(int).tolist()
    if rng.random() < 0.4:
        face, weight = int(rng.integers(5)), int(rng.integers(1, 2 + height // 14))
        return cv2.putText(canvas, text, (left, top + height), face, height / 28, 255, weight, cv2.LINE_AA)
    picture = Image.fromarray(canvas)
    bold = int(rng.integers(1 + height // 18))
    ImageDraw.Draw(picture).text((left, top), text, 255, _font(height), stroke_width=bold)
    return np.asarray(picture)


@cache
def _font(height: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(height)


def lens_spots(side: int, rng: Rng, largest_radius_px: float = 26) -> np.ndarray:
    """Specks of dust and ghosts of the flash: round, even and out of focus, or burnt out."""
    shine = np.zeros((side, side), np.float32)
    for centre in (side / 2 + rng.uniform(-95, 95, (rng.integers(1, 5), 2))).astype(int).tolist():
        radius = log_uniform(3, largest_radius_px, rng)
        axes = round(radius), max(2, round(radius * rng.choice([1, 1, rng.uniform(0.4, 1)])))
        ring = round(radius / 3) if radius > 9 and rng.random() < 0.12 else -1
        spot = cv2.ellipse(np.zeros_like(shine), centre, axes, rng.uniform(0, 180), 0, 360, 1, ring)
        shine = np.maximum(shine, blurred(spot, max(0.6, radius * log_uniform(0.05, 0.6, rng))))
    return shine


def drusen(side: int, rng: Rng) -> np.ndarray:
    """Round, soft-edged spots, alone or in a field. Exudates are sharper and more ragged."""
    spots = np.zeros((side, side), np.float32)
    count = rng.choice([2, 6, 25])
    for sigma in rng.uniform(2.2, 3.2), rng.uniform(3, 6):
        seeds = np.zeros_like(spots)
        x, y = np.clip(rng.normal(side / 2, 50, (2, count)), 0, side - 1).astype(int)
        seeds[y, x] = rng.uniform(0.5, 1, count) * 2 * np.pi * sigma**2
        spots += blurred(seeds, sigma)
    return np.clip(spots * (1 + 0.15 * smooth_noise(side, 5, rng)), 0, 1)
