"""From the networks' outputs to Findings."""

import math

import cv2
import numpy as np

from medvqa.answers.query import LESIONS, Finding
from medvqa.findings import (
    CERTAIN,
    DISC_TO_FOVEA_DD,
    TYPICAL_DD_VIEW_PX,
    VIEW_PER_MAP,
    Findings,
    Point,
    distances_from,
)
from medvqa.inference.thresholds import Thresholds
from medvqa.inference.vision import Prediction
from medvqa.networks.lesions import CHANNELS

LIT_LEVEL = 5
CLEAR_LOGIT = 2.0
EXTENSIVE_CELLS = 80  # about 2% of the disc's area
SUPPORT_LOGITS = (-1.0, 3.0)


def findings_of(prediction: Prediction, thresholds: Thresholds) -> Findings:
    overview = prediction.overview
    retina = overview.view.retina[::2, ::2] & (cv2.blur(overview.view.pixels[::2, ::2, 0], (5, 5)) > LIT_LEVEL)
    margins = {}
    in_photo = photo_logits(prediction.logits, retina, thresholds.support_weight)
    for name, (lesion, photo) in thresholds.lesions.items():
        logits = np.where(retina, prediction.logits[CHANNELS.index(Finding(name))], np.float32(-CERTAIN))
        # Faint spots count only in a photo that also has a clear one.
        margins[Finding(name)] = np.minimum(logits - np.float32(lesion), np.float32(in_photo[Finding(name)] - photo))
    disc, fovea = (point if sure >= thresholds.landmark else None for point, sure in (overview.disc, overview.fovea))
    diameter = _disc_diameter(disc, fovea, prediction.logits[CHANNELS.index(Finding.DISC)])
    return Findings(margins, retina, disc, fovea, diameter)


def photo_logits(logits: np.ndarray, retina: np.ndarray, support_weight: float) -> dict[Finding, float]:
    """The evidence that a photo has each lesion at all: its two strongest spots, and what supports them.

    Exudates leak from damaged vessels, so a lone yellow dot in an eye with no red lesion is likelier a druse or dust.
    Red lesions support it, and so does an area that a few drusen wouldn't cover. Support is capped, so it settles
    only doubtful cases.
    """
    maps = {finding: logits[CHANNELS.index(finding)] for finding in LESIONS}
    peaks = {finding: _strongest_spots(found, retina) for finding, found in maps.items()}
    red = (peaks[Finding.HAEMORRHAGES] + peaks[Finding.MICROANEURYSMS]) / 2
    evidence = {}
    for finding, found in maps.items():
        extent = 4 * (np.count_nonzero(retina & (found > CLEAR_LOGIT)) / EXTENSIVE_CELLS - 1)
        evidence[finding] = peaks[finding] + support_weight * float(np.clip(np.maximum(red, extent), *SUPPORT_LOGITS))
    return evidence


def _strongest_spots(logits: np.ndarray, retina: np.ndarray) -> float:
    peaks = logits[retina & (logits == cv2.dilate(logits, np.ones((7, 7), np.uint8)))]
    return float(np.sort(peaks)[-2:].mean()) if len(peaks) else -CERTAIN


def _disc_diameter(disc: Point | None, fovea: Point | None, disc_logits: np.ndarray) -> float:
    """From the distance between the landmarks, which varies less between eyes than the disc does; else its outline."""
    if disc is None:
        return TYPICAL_DD_VIEW_PX
    cells = np.count_nonzero((disc_logits > 0) & (distances_from(disc) < TYPICAL_DD_VIEW_PX))
    diameter = math.dist(disc, fovea) / DISC_TO_FOVEA_DD if fovea else 2 * VIEW_PER_MAP * math.sqrt(cells / math.pi)
    return max(diameter, TYPICAL_DD_VIEW_PX / 2)
