"""Making a crop of contrast look as if another camera had taken it, of a younger or darker eye."""

from typing import Any

import cv2
import numpy as np

Rng = np.random.Generator
JPEG_LEVELS_PER_UNIT = 16  # about a vessel's depth in a real photo's grey levels


def blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def smooth_noise(side: int, grain: float, rng: Rng) -> np.ndarray:
    """(side, side) noise of about unit strength, in blobs `grain` pixels wide."""
    cells = max(2, round(side / grain))
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)


def pick(choices: Any, rng: Rng) -> Any:
    """One item of a sequence, which `rng.choice` would first turn into an array."""
    return choices[rng.integers(len(choices))]


def log_uniform(low: float, high: float, rng: Rng) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def recoloured(contrast: np.ndarray, rng: Rng) -> np.ndarray:
    """Cameras agree on green. Red may be saturated or strong, and blue empty or a second green."""
    if rng.random() < 0.15:
        return contrast
    mixing = [
        [rng.uniform(0.1, 1.4), rng.uniform(0, 0.9) * (rng.random() < 0.65), 0],
        [rng.uniform(-0.05, 0.15), 1, 0],
        [0, rng.uniform(0, 0.7) * (rng.random() < 0.65), rng.uniform(0, 1.3)],
    ]
    return cv2.transform(contrast, np.array(mixing, np.float32))


def with_sheen(contrast: np.ndarray, rng: Rng) -> np.ndarray:
    """Add the normal bright things that are not exudates: the sheen of a young retina, and light on vessels."""
    side = len(contrast)
    vessels = np.clip(-1.6 * blurred(contrast[..., 1].copy(), 1.2) - 0.4, 0, 1)
    shine = np.zeros((side, side), np.float32)
    if rng.random() < 0.7:
        shape = np.clip(4 * blurred(vessels, rng.uniform(2.5, 7)), 0, 1)
        if rng.random() < 0.4:  # the ring around the macula
            ring = cv2.circle(
                np.zeros_like(shine), rng.integers(side, size=2).tolist(), int(rng.integers(45, 100)), 1, 9
            )
            shape = np.maximum(shape, blurred(ring, 4))
        patches = np.clip(smooth_noise(side, rng.uniform(14, 50), rng) + rng.uniform(-0.4, 0.5), 0, 1)
        glitter = np.clip(1 + rng.uniform(0.15, 0.7) * _streaks(side, rng), 0, None)
        shine += shape * (1 - vessels) * patches * glitter * rng.uniform(0.6, 2.4)
    if rng.random() < 0.3:  # nerve fibres
        shine += _streaks(side, rng) * np.clip(smooth_noise(side, 90, rng), 0, 1) * rng.uniform(0.1, 0.35)
    if rng.random() < 0.3:  # the light reflex along an artery
        shine += np.clip(3 * blurred(vessels, 1.5) - 2, 0, 1) * np.clip(smooth_noise(side, 25, rng), 0, 1) * 1.8
    white = np.array([rng.uniform(0.5, 1.1), 1, rng.uniform(0.5, 1.4)], np.float32)
    return contrast + shine[..., None] * white


def _streaks(side: int, rng: Rng) -> np.ndarray:
    """Fine noise, drawn out in one direction."""
    dx, dy = rng.integers(-4, 5, size=2).tolist()
    line = cv2.line(np.zeros((9, 9), np.float32), (4 - dx, 4 - dy), (4 + dx, 4 + dy), 1)
    noise = cv2.filter2D(smooth_noise(side, rng.uniform(1.5, 3), rng), -1, line)
    return noise / noise.std()


def reshot(contrast: np.ndarray, rng: Rng) -> np.ndarray:
    """Change the sharpness, strength, noise and compression."""
    side = len(contrast)
    focus = rng.random()
    if focus < 0.45:
        contrast = contrast + rng.uniform(0.3, 1.8) * (contrast - blurred(contrast, rng.uniform(0.8, 2.5)))
    elif focus < 0.65:
        contrast = blurred(contrast, rng.uniform(0.4, 1.3))
    # In a dark eye, bright things stand out further than vessels do.
    contrast = np.maximum(contrast, contrast * log_uniform(1, 1.7, rng)) if rng.random() < 0.3 else contrast
    contrast = contrast * log_uniform(0.7, 1.35, rng)
    if rng.random() < 0.25:  # the choroid showing through
        choroid = np.exp(-np.square(smooth_noise(side, rng.uniform(14, 30), rng) / 0.4)) - 0.3
        contrast += (choroid * rng.uniform(0.3, 1.5))[..., None] * np.array([1, rng.uniform(0.1, 0.4), 0.1], np.float32)
    if rng.random() < 0.6:
        grain = rng.uniform(1, 2.2)
        noise = np.dstack([smooth_noise(side, grain, rng) for _ in range(3)])
        contrast += (noise * rng.uniform(0.2, 1) + noise[..., 1:2] * rng.random()) * log_uniform(0.03, 0.16, rng)
    if rng.random() < 0.3:
        levels = np.clip(128.5 + contrast * JPEG_LEVELS_PER_UNIT, 0, 255).astype(np.uint8)
        contrast += (jpeg(levels, int(rng.integers(55, 95))).astype(np.float32) - levels) / JPEG_LEVELS_PER_UNIT
    return contrast.astype(np.float32)


def jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    """RGB pixels after a trip through JPEG."""
    encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1]


def at_resolution(pixels: np.ndarray, share: float) -> np.ndarray:
    """As if it had been stored with `share` of the pixels along each side."""
    small = cv2.resize(pixels, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, pixels.shape[1::-1])
