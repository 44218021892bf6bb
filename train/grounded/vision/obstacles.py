"""Hiding parts of a retina as clinics do, and knowing where. Pictures are square uint8 RGB views of any size."""

from dataclasses import dataclass

import cv2
import numpy as np

from medvqa.findings import Obstacle
from medvqa.retina.view import VIEW_PX
from train.grounded.vision.cameras import Rng, at_resolution, blurred, jpeg, log_uniform, smooth_noise

WHOLE_SHARE = 0.3
# Each pair is where exudates are surely lost, and where they are surely kept. Between them there is no label.
GREEN_LEVELS = (14, 22)  # of the retina's own light
LOCAL_LIGHT_SHARES = (0.35, 0.55)
CONTRAST_SHARES = {"whole": (0.32, 0.65), "local": (0.5, 0.75)}  # a veil over everything is partly normalised away
BLUR_SIGMAS_VIEW_PX = (2.3, 1.0)
FIELD_WIDTHS_PX = (290, 500)
JPEG_QUALITIES = (9, 45)


@dataclass(frozen=True, eq=False)
class Obscured:
    pixels: np.ndarray
    lost: np.ndarray  # (side, side) bool: a small exudate would not be seen
    kept: np.ndarray  # likewise: it would be seen as well as before


def obscured(pixels: np.ndarray, obstacle: Obstacle, rng: Rng) -> Obscured:
    """An obstacle of any strength, down to a harmless one, over the whole picture or a part."""
    whole = rng.random() < WHOLE_SHARE and obstacle is not Obstacle.GLARE
    extent = np.ones(pixels.shape[:2], np.float32) if whole else _extent(len(pixels), obstacle, rng)
    if obstacle is Obstacle.BLUR:
        degraded, lost, kept = _without_detail(pixels, rng)
        light = cv2.blendLinear(degraded, pixels, extent, 1 - extent).astype(np.float32)
        return Obscured(_recorded(light, 1.5, rng), (extent > 0.8) & lost, (extent < 0.15) | kept)
    passed, veil = _veil(pixels, obstacle, rng)
    share = 1 - extent * np.float32(1 - passed)
    seen = blurred(pixels, rng.uniform(0.3, 0.8)) if obstacle is Obstacle.HAZE and whole else pixels
    light = seen * share[..., None] + extent[..., None] * veil
    green = cv2.blur(cv2.extractChannel(pixels, 1), (15, 15)) * share
    contrast = green / (green + extent * veil[1] + 1e-3) * (green + extent * veil[1] < 262)
    lost_below, kept_above = CONTRAST_SHARES["whole" if whole else "local"]
    lost, kept = contrast < lost_below, contrast > kept_above
    if obstacle is Obstacle.SHADOW:
        lost |= (green < GREEN_LEVELS[0]) & (share < 0.6) | (share < (0 if whole else LOCAL_LIGHT_SHARES[0]))
        kept &= (green > GREEN_LEVELS[1]) & (share > (0 if whole else LOCAL_LIGHT_SHARES[1]))
    untouched = extent < 0.03
    noise = 3 if obstacle is Obstacle.SHADOW else 1.2
    return Obscured(_recorded(light, noise, rng), lost & ~untouched, (kept & ~lost) | untouched)


def _veil(pixels: np.ndarray, obstacle: Obstacle, rng: Rng) -> tuple[float, np.ndarray]:
    """The share of the retina's light that passes, and the stray RGB light that is added."""
    if obstacle is Obstacle.SHADOW:
        passed = log_uniform(0.02, 0.8, rng) * (rng.random() < 0.85)
        stray = rng.choice([0, rng.uniform(2, 30)], p=[0.4, 0.6]) * np.array(
            [rng.uniform(0.4, 1.3), 1, rng.uniform(0.5, 1.4)]
        )
    elif obstacle is Obstacle.GLARE:
        white = rng.uniform(190, 255) * np.array([rng.uniform(0.8, 1.1), 1, rng.uniform(0.6, 1.1)])
        passed = float(rng.choice([0, rng.uniform(0, 0.95), 1], p=[0.2, 0.55, 0.25]))
        stray = white * (1 - passed if passed < 1 else log_uniform(0.08, 1.2, rng))
    else:
        own = np.array(cv2.mean(pixels, cv2.extractChannel(pixels, 0))[:3])
        grey = rng.uniform(50, 200) * np.array([1, rng.uniform(0.75, 1.1), rng.uniform(0.2, 1.05)])
        passed = log_uniform(0.04, 0.95, rng)
        stray = (own + rng.random() * (grey - own)) * (1 - passed)
    return passed, stray.astype(np.float32)


def _without_detail(pixels: np.ndarray, rng: Rng) -> tuple[np.ndarray, bool, bool]:
    """Defocused, shaken, shrunk or compressed; and whether small exudates are then surely lost, or surely kept."""
    zoom, kind = len(pixels) / VIEW_PX, rng.random()
    if kind < 0.55:
        sigma = log_uniform(0.6, 12, rng)
        return blurred(pixels, sigma * zoom), sigma > BLUR_SIGMAS_VIEW_PX[0], sigma < BLUR_SIGMAS_VIEW_PX[1]
    if kind < 0.7:
        reach, angle = round(zoom * log_uniform(9, 30, rng)), rng.uniform(0, np.pi)
        tip = np.rint(reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)
        line = cv2.line(np.zeros((2 * reach + 1,) * 2, np.float32), (reach - tip).tolist(), (reach + tip).tolist(), 1)
        return cv2.filter2D(pixels, -1, line / line.sum()), True, False
    if kind < 0.85:
        width = log_uniform(110, 700, rng)
        return (
            at_resolution(pixels, min(1, width / len(pixels))),
            width < FIELD_WIDTHS_PX[0],
            width > FIELD_WIDTHS_PX[1],
        )
    quality, stored = round(log_uniform(2, 70, rng)), (int(rng.integers(500, 1300)),) * 2
    compressed = cv2.resize(jpeg(cv2.resize(pixels, stored), quality), pixels.shape[:2], interpolation=cv2.INTER_AREA)
    return compressed, quality < JPEG_QUALITIES[0], quality > JPEG_QUALITIES[1]


def _extent(side: int, obstacle: Obstacle, rng: Rng) -> np.ndarray:
    """(side, side) from 0 to 1: a half, a patch, a box, a crescent at the rim, clouds or lashes."""
    cells = side // 2
    y, x = (np.indices((cells, cells), np.float32) + 0.5) / cells - 0.5
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.integers(4) * np.pi / 2
    along, across = (x * float(np.cos(turn)) + y * float(np.sin(turn)) for turn in (angle, angle + np.pi / 2))
    along, across = along - rng.normal(0, 0.1), across - rng.normal(0, 0.1)
    size, stretch = log_uniform(0.07, 0.4, rng), log_uniform(0.6, 1.6, rng)
    match rng.choice(["half", "patch", "box", "crescent", "clouds", "lashes"], p=[0.2, 0.37, 0.08, 0.12, 0.13, 0.1]):
        case "half":
            depth = along
        case "patch":
            depth = size - np.hypot(along * stretch, across / stretch)
        case "box":
            depth = size - np.maximum(np.abs(along * stretch), np.abs(across / stretch))
        case "crescent":
            depth = np.hypot(along + 0.2, across) - rng.uniform(0.35, 0.65)
        case "lashes" if obstacle is not Obstacle.BLUR:
            comb = np.sin((across + rng.normal(0, 0.5) * along**2) * rng.uniform(25, 90))
            depth = along - rng.uniform(0, 0.3) + 0.15 * comb + 0.05 * smooth_noise(cells, cells / 6, rng)
        case _:
            depth = 0.1 * (smooth_noise(cells, cells / rng.uniform(2, 5), rng) - 0.3)
    edge = 0.002 if rng.random() < 0.25 else log_uniform(0.02, 0.3, rng)
    ramp = np.clip(0.5 + depth / edge, 0, 1).astype(np.float32)
    return cv2.resize(ramp * ramp * (3 - 2 * ramp), (side, side))


def _recorded(light: np.ndarray, most_noise: float, rng: Rng) -> np.ndarray:
    """Often with sensor noise, so that grain doesn't come to mean detail, and with JPEG."""
    if rng.random() < 0.6:
        light = light + (smooth_noise(len(light), rng.uniform(1, 1.6), rng) * rng.uniform(0, most_noise))[..., None]
    pixels = cv2.convertScaleAbs(np.maximum(light, 0))
    return jpeg(pixels, int(rng.integers(85, 99))) if rng.random() < 0.3 else pixels
