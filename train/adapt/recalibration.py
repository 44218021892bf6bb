"""Refitting the decision that a photo has hard exudates at all. No weight and no outline changes."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import product

import numpy as np

from medvqa.answers.confidence import Calibration
from medvqa.answers.query import Finding
from medvqa.inference.checkpoint import Checkpoint
from medvqa.inference.image.detection import lesion_maps
from medvqa.inference.image.spots import spot_features
from medvqa.inference.image.thresholds import PhotoHead, Thresholds
from train.adapt.first_maps import MappedPhoto
from train.engine.storage import as_json

log = logging.getLogger(__name__)

EXUDATES = Finding.HARD_EXUDATES
SCALES = np.geomspace(1 / 4, 4, 9).tolist()
SHIFTS_LOGITS = np.linspace(-20, 20, 161).tolist()
# How far another clinic is expected to move each, so that a few photos can't move them far without good reason.
TYPICAL_LOG_SCALE, TYPICAL_SHIFT_LOGITS = 0.5, 1.0
LEAST_PROBABILITY = 1e-3  # so that no one wrong label decides


def recalibrated(start: Checkpoint, photos: Iterable[MappedPhoto]) -> Checkpoint:
    """`start` with its photo head for hard exudates scaled and shifted to fit the labels (Platt scaling)."""
    thresholds = Thresholds.from_json(start.description["thresholds"])
    head, trials = thresholds.photo_heads[EXUDATES], []
    for photo in photos:
        maps = lesion_maps(photo.logits, photo.retina)
        spot_margin = float(maps[EXUDATES].max()) - thresholds.spots[EXUDATES]
        trials.append((head.logit(spot_features(maps)), spot_margin, photo.has_exudates))
    scale, shift = fitted_scale_and_shift(trials, thresholds.calibrations[EXUDATES])
    log.info("the photo's logit of exudates is multiplied by %.2f and shifted by %+.2f", scale, shift)
    head = PhotoHead({name: scale * weight for name, weight in head.weights.items()}, scale * head.bias + shift)
    thresholds = replace(thresholds, photo_heads={**thresholds.photo_heads, EXUDATES: head})
    changed = as_json(asdict(thresholds))
    return replace(start, description={**start.description, "thresholds": changed})


def fitted_scale_and_shift(
    trials: Sequence[tuple[float, float, bool]], calibration: Calibration
) -> tuple[float, float]:
    """The likeliest pair, from each photo's logit, its strongest spot's margin and its label.

    It searches a grid, since the confidence levels off and leaves no gradient at a photo that is far wrong.
    """

    def cost(scale: float, shift: float) -> float:
        total = (math.log(scale) / TYPICAL_LOG_SCALE) ** 2 / 2 + math.log1p((shift / TYPICAL_SHIFT_LOGITS) ** 2)
        for logit, spot_margin, has_exudates in trials:
            yes = calibration.probability(min(spot_margin, scale * logit + shift))
            total -= math.log(max(yes if has_exudates else 1 - yes, LEAST_PROBABILITY))
        return total

    return min(product(SCALES, SHIFTS_LOGITS), key=lambda pair: cost(*pair))
