"""Taking the camera out of a view: what is left is each pixel's contrast with its surroundings."""

from dataclasses import dataclass

import cv2
import numpy as np

from medvqa.retina.view import VIEW_PX, View

BACKGROUND_PX = 112
LIGHT_WEIGHTS = np.array([0.2, 0.7, 0.1], np.float32)  # red often saturates, and blue is often empty
VESSEL_PERCENTILE = 4  # the darkest few percent of a retina are its vessels
MAX_GAIN = 0.3  # for each grey level: readable photos need less, and more turns noise into exudates


@dataclass(frozen=True, eq=False)
class Contrast:
    """`pixels` is (view - background) * gain, with both enlarged to the view."""

    pixels: np.ndarray  # (VIEW_PX, VIEW_PX, 3) float32 RGB, 0 outside the retina; a vessel's green is about -1
    background: np.ndarray  # (BACKGROUND_PX, BACKGROUND_PX, 3) float32 grey levels
    gain: np.ndarray  # like `background`


def contrast_of(view: View) -> Contrast:
    """Measure contrast in units of the photo's own vessels, which every retina has and lesions barely change."""
    retina, small = view.retina.view(np.uint8), (BACKGROUND_PX, BACKGROUND_PX)
    inside = cv2.resize(retina * np.uint8(255), small, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    if inside.max() < 1:
        nothing = np.zeros((*small, 3), np.float32)
        return Contrast(np.zeros(view.pixels.shape, np.float32), nothing, nothing)
    background = _background(view.pixels, inside)
    light = background @ LIGHT_WEIGHTS
    # Evens out vignetting, short of turning the noise in a shadow into lesions.
    gain = 1 / (0.75 * light + 0.25 * float(np.median(light[inside == 1])) + 2)
    size = (VIEW_PX, VIEW_PX)
    pixels = cv2.subtract(view.pixels, cv2.resize(background, size), mask=retina, dtype=cv2.CV_32F)
    green = cv2.blur(cv2.extractChannel(pixels, 1), (3, 3))[::3, ::3]
    green = (green * cv2.resize(gain, green.shape))[view.retina[::3, ::3]]
    vessel_depth = max(0.0, -float(np.percentile(green, VESSEL_PERCENTILE)))
    gain = cv2.merge([np.minimum(gain / np.float32(vessel_depth + 0.01), MAX_GAIN)] * 3)
    pixels *= cv2.resize(gain, size)
    return Contrast(pixels, background, gain)


def _background(pixels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A median, so that a large exudate isn't taken for background. It continues past the rim."""
    small = cv2.resize(pixels, inside.shape, interpolation=cv2.INTER_AREA).astype(np.float32)
    weight = inside[..., None]
    beyond = cv2.GaussianBlur(small, (0, 0), 2) / (cv2.GaussianBlur(inside, (0, 0), 2)[..., None] + 1e-9)
    filled = np.clip(small + (1 - weight) * beyond + 0.5, 0, 255).astype(np.uint8)
    return cv2.GaussianBlur(cv2.medianBlur(filled, 11).astype(np.float32), (0, 0), 1)
