"""Taking the camera out of a view: what is left is each pixel's contrast with its surroundings."""

from dataclasses import dataclass

import cv2
import numpy as np

from medvqa.retina.view import VIEW_PX, View

BACKGROUND_PX = 112
LIGHT_WEIGHTS = np.array([0.2, 0.7, 0.1], np.float32)  # red often saturates, and blue is often empty
VESSEL_PERCENTILE = 4  # the darkest few percent of a retina are its vessels


@dataclass(frozen=True, eq=False)
class Contrast:
    pixels: np.ndarray  # (VIEW_PX, VIEW_PX, 3) float32 RGB, 0 outside the retina; a vessel's green is about -1
    light: float  # the background's median level, 0 to 255
    vessel_depth: float  # how much darker a vessel is than its background, as a share of that background


def contrast_of(view: View) -> Contrast:
    """Measure contrast in units of the photo's own vessels, which every retina has and lesions barely change."""
    inside = cv2.resize(view.retina.astype(np.float32), (BACKGROUND_PX,) * 2, interpolation=cv2.INTER_AREA)
    if inside.max() < 1:
        return Contrast(np.zeros(view.pixels.shape, np.float32), 0.0, 0.0)
    background = _background(view.pixels, inside)
    light = background @ LIGHT_WEIGHTS
    typical_light = float(np.median(light[inside == 1]))
    # Evens out vignetting, short of turning the noise in a shadow into lesions.
    gain = np.repeat(1 / (0.75 * light + 0.25 * typical_light + 2)[..., None], 3, axis=2)
    size = (VIEW_PX, VIEW_PX)
    pixels = view.pixels.astype(np.float32)
    pixels -= cv2.resize(background, size)
    pixels *= cv2.resize(gain, size)
    green = cv2.blur(pixels[..., 1], (3, 3))[::3, ::3][view.retina[::3, ::3]]
    vessel_depth = max(0.0, -float(np.percentile(green, VESSEL_PERCENTILE)))
    pixels *= 1 / (vessel_depth + 0.01)
    return Contrast(cv2.copyTo(pixels, view.retina.view(np.uint8)), typical_light, vessel_depth)


def _background(pixels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A median, so that a large exudate isn't taken for background. It continues past the rim."""
    small = cv2.resize(pixels, inside.shape, interpolation=cv2.INTER_AREA).astype(np.float32)
    weight = inside[..., None]
    beyond = cv2.GaussianBlur(small, (0, 0), 2) / (cv2.GaussianBlur(inside, (0, 0), 2)[..., None] + 1e-9)
    filled = np.clip(small + (1 - weight) * beyond + 0.5, 0, 255).astype(np.uint8)
    return cv2.GaussianBlur(cv2.medianBlur(filled, 11).astype(np.float32), (0, 0), 1)
