"""Summing up a photo's lesion maps in a few numbers, for the decisions that concern the whole photo."""

import math
from collections.abc import Mapping

import cv2
import numpy as np

from medvqa.answers.query import Finding

PEAK_SPACING = np.ones((7, 7), np.uint8)  # cells: peaks closer than this are one spot
FAINTEST_LOGIT = -8.0
CLEAR_LOGIT = 2.0
MANY_SPOTS = 10
EXTENSIVE_CELLS = 80  # about 2% of the disc's area
SUPPORT_LOGITS = (-1.0, 3.0)


def spot_features(maps: Mapping[Finding, np.ndarray]) -> dict[str, float]:
    """From each finding's (MAP_PX, MAP_PX) logits, which are very low off the retina, to features by name.

    "FINDING.strongest" and "FINDING.many" are the mean logits of its 2 and its MANY_SPOTS strongest spots, and
    "FINDING.area" is the log of the cells that clearly show it. "FINDING.support" is the stronger of two reasons to
    believe a faint spot: red lesions, since exudates leak from damaged vessels, and an area that dust wouldn't cover.
    """
    features, clear = {}, {}
    for finding, logits in maps.items():
        peaks = logits[(logits > FAINTEST_LOGIT) & (logits == cv2.dilate(logits, PEAK_SPACING))]
        strongest = np.sort(np.append(peaks, [FAINTEST_LOGIT] * MANY_SPOTS))[-MANY_SPOTS:]
        clear[finding] = int(np.count_nonzero(logits > CLEAR_LOGIT))
        features[f"{finding}.strongest"] = float(strongest[-2:].mean())
        features[f"{finding}.many"] = float(strongest.mean())
        features[f"{finding}.area"] = math.log1p(clear[finding])
    red = (features[f"{Finding.HAEMORRHAGES}.strongest"] + features[f"{Finding.MICROANEURYSMS}.strongest"]) / 2
    for finding, cells in clear.items():
        features[f"{finding}.support"] = support(red, cells)
    return features


def support(red_logit: float, clear_cells: float) -> float:
    """Capped, so that it settles only doubtful cases."""
    return float(np.clip(max(red_logit, 4 * (clear_cells / EXTENSIVE_CELLS - 1)), *SUPPORT_LOGITS))
