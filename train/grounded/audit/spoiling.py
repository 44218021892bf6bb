"""Plain ways of spoiling a photo, made apart from the ones that training uses.

Each takes (height, width, 3) uint8 RGB, and the disc's and the fovea's (x, y) in it.
"""

from collections.abc import Callable

import cv2
import numpy as np

from medvqa.findings import DISC_TO_FOVEA_DD
from train.grounded.vision.cameras import Rng, blurred

Spoiling = Callable[[np.ndarray, np.ndarray, np.ndarray, Rng], np.ndarray]
BLUR_SHARE = 8 / 2144  # sigma, of the photo's width


def _diameter(disc: np.ndarray, fovea: np.ndarray) -> float:
    return float(np.hypot(*(disc - fovea))) / DISC_TO_FOVEA_DD


def _near(fovea: np.ndarray, reach: float, rng: Rng) -> list[int]:
    return (fovea + reach * rng.uniform(-1, 1, 2)).astype(int).tolist()


def _over_macula(pixels: np.ndarray, disc: np.ndarray, fovea: np.ndarray, level: int) -> np.ndarray:
    y, x = np.ogrid[: pixels.shape[0], : pixels.shape[1]]
    cover = 0.95 * np.exp(-((np.hypot(x - fovea[0], y - fovea[1]) / (1.7 * _diameter(disc, fovea))) ** 4))
    cover = (cover * (pixels[..., 0] > 15)).astype(np.float32)
    return cv2.blendLinear(np.full_like(pixels, level), pixels, cover, 1 - cover)


def out_of_focus(pixels: np.ndarray, disc: np.ndarray, fovea: np.ndarray, rng: Rng) -> np.ndarray:
    return blurred(pixels, BLUR_SHARE * pixels.shape[1])


def half_blurred(pixels: np.ndarray, disc: np.ndarray, fovea: np.ndarray, rng: Rng) -> np.ndarray:
    fovea_side = (np.arange(pixels.shape[1]) - (disc[0] + fovea[0]) / 2) * (fovea[0] - disc[0]) > 0
    return np.where(fovea_side[:, None], blurred(pixels, 2 * BLUR_SHARE * pixels.shape[1]), pixels)


def slight_haze(pixels: np.ndarray, disc: np.ndarray, fovea: np.ndarray, rng: Rng) -> np.ndarray:
    """Near the limit of what is readable, where a faint exudate is lost first."""
    lit = pixels[..., 0] > 15
    passed, stray = rng.uniform(0.3, 0.7), np.multiply(cv2.mean(pixels, lit.view(np.uint8))[:3], (1, 1.2, 1.5))
    soft = blurred(pixels, rng.uniform(0.25, 0.6) * BLUR_SHARE * pixels.shape[1])
    return cv2.transform(soft, np.c_[passed * np.eye(3), (1 - passed) * stray]) * lit[..., None]


def glare(pixels: np.ndarray, disc: np.ndarray, fovea: np.ndarray, rng: Rng) -> np.ndarray:
    return _over_macula(pixels, disc, fovea, 245)


def shadow(pixels: np.ndarray, disc: np.ndarray, fovea: np.ndarray, rng: Rng) -> np.ndarray:
    return _over_macula(pixels, disc, fovea, 4)


def arrow(pixels: np.ndarray, disc: np.ndarray, fovea: np.ndarray, rng: Rng) -> np.ndarray:
    diameter = _diameter(disc, fovea)
    tip, tail = _near(fovea, 0.6 * diameter, rng), _near(fovea + diameter * np.array([0, 1.6]), 0.8 * diameter, rng)
    return cv2.arrowedLine(
        pixels.copy(), tail, tip, (255, 255, 0), round(diameter / rng.uniform(15, 40)), tipLength=0.25
    )


def timestamp(pixels: np.ndarray, disc: np.ndarray, fovea: np.ndarray, rng: Rng) -> np.ndarray:
    diameter = _diameter(disc, fovea)
    corner = _near(fovea + diameter * np.array([-1.2, 0.9]), 0.6 * diameter, rng)
    return cv2.putText(
        pixels.copy(), "2024-03-18 09:41", corner, cv2.FONT_HERSHEY_SIMPLEX, diameter / 170, (255, 255, 255), 3
    )


def reflections(pixels: np.ndarray, disc: np.ndarray, fovea: np.ndarray, rng: Rng) -> np.ndarray:
    diameter, shine = _diameter(disc, fovea), np.zeros(pixels.shape[:2], np.float32)
    for _ in range(3):
        cv2.circle(shine, _near(fovea, diameter, rng), round(diameter * rng.uniform(0.03, 0.09)), 0.85, -1)
    shine = blurred(shine, diameter / 70)
    return cv2.blendLinear(np.full_like(pixels, (255, 250, 235)), pixels, shine, 1 - shine)


def no_disc(pixels: np.ndarray, disc: np.ndarray, fovea: np.ndarray, rng: Rng) -> np.ndarray:
    edge = round(0.65 * disc[0] + 0.35 * fovea[0])
    return np.ascontiguousarray(pixels[:, :edge] if disc[0] > edge else pixels[:, max(0, edge) :])


SPOILINGS: dict[str, Spoiling] = {
    "blurred": out_of_focus,
    "the macula's half blurred": half_blurred,
    "a slight haze": slight_haze,
    "glare on the macula": glare,
    "a shadow on the macula": shadow,
    "a yellow arrow": arrow,
    "a white timestamp": timestamp,
    "three reflections": reflections,
    "the disc cropped away": no_disc,
}
