"""Pictures of what the grounded model makes of a photo. Each is (side, side, 3) uint8 RGB, and covers the view."""

import cv2
import numpy as np
from PIL import ImageColor

from medvqa.answers.query import Finding
from medvqa.findings import CERTAIN, MAP_PX, Findings
from medvqa.retina.contrast import contrast_of
from medvqa.retina.view import View

LEVELS_PER_VESSEL = 45  # in the normalised picture, how much darker than mid-grey a vessel is
BACKDROP_SHARE = 0.4  # of the photo's brightness, under a map
READABLE_COLOUR, UNREADABLE_COLOUR = "#2f8fdd", "#ffb000"


def normalised_retina(view: View) -> np.ndarray:
    """What the lesion network is given, with no contrast as mid-grey."""
    levels = np.clip(128 + LEVELS_PER_VESSEL * contrast_of(view).pixels, 0, 255).astype(np.uint8)
    return cv2.copyTo(levels, view.retina.view(np.uint8))


def lesion_map(view: View, findings: Findings, colours: dict[Finding, str]) -> np.ndarray:
    """Each finding's scores in its colour, which is at half strength where a score just reaches its threshold."""
    picture = _backdrop(view)
    for finding, colour in reversed(colours.items()):
        # Widened by a cell, or the smallest would vanish on a phone.
        strength = _probability(cv2.dilate(findings.margins[finding], np.ones((3, 3), np.uint8)))
        picture += strength * (ImageColor.getrgb(colour) - picture)
    return picture.astype(np.uint8)


def readability_map(view: View, findings: Findings) -> np.ndarray | None:
    """From UNREADABLE_COLOUR to READABLE_COLOUR. None if the model judges only the photo as a whole."""
    if (findings.readability == CERTAIN).all():
        return None
    readable = _probability(findings.readability)
    tint = readable * ImageColor.getrgb(READABLE_COLOUR) + (1 - readable) * ImageColor.getrgb(UNREADABLE_COLOUR)
    return (_backdrop(view) + (1 - BACKDROP_SHARE) * tint * findings.retina[..., None]).astype(np.uint8)


def _backdrop(view: View) -> np.ndarray:
    green = cv2.resize(view.pixels[..., 1], (MAP_PX, MAP_PX), interpolation=cv2.INTER_AREA)
    return np.dstack([green * np.float32(BACKDROP_SHARE * 255 / max(1, green.max()))] * 3)


def _probability(logits: np.ndarray) -> np.ndarray:
    return (0.5 + 0.5 * np.tanh(logits / 2))[..., None]
