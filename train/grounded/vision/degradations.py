"""Spoiling a whole photo until its small exudates can't be seen. The grounded model never trains on these."""

from collections.abc import Callable

import cv2
import numpy as np

from train.grounded.vision.cameras import Rng, blurred, jpeg


def too_blurred(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    """A Gaussian blur whose sigma is 0.6% to 2% of the picture's short side."""
    return _recorded(blurred(pixels.astype(np.float32), rng.uniform(0.006, 0.02) * min(pixels.shape[:2])), rng)


def too_dark(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    """3% to 10% of the light."""
    return _recorded(pixels * np.float32(rng.uniform(0.03, 0.1)), rng)


def washed_out(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    """A pale veil over the field that leaves 8% to 20% of the picture."""
    kept = np.float32(rng.uniform(0.08, 0.2))
    veil = np.array([1, rng.uniform(0.8, 1), rng.uniform(0.65, 1)], np.float32) * np.float32(rng.uniform(170, 255))
    return _recorded(kept * pixels + (1 - kept) * veil * (pixels.max(axis=2, keepdims=True) > 15), rng)


def _recorded(light: np.ndarray, rng: Rng) -> np.ndarray:
    """Up to 1.5 grey levels of sensor noise, then JPEG."""
    noise = rng.standard_normal(light.shape, np.float32) * np.float32(rng.uniform(0, 1.5))
    return jpeg(cv2.convertScaleAbs(np.maximum(light + noise, 0)), 90)


DEGRADATIONS: dict[str, Callable[[np.ndarray, Rng], np.ndarray]] = {
    "blurred": too_blurred,
    "dark": too_dark,
    "washed out": washed_out,
}
