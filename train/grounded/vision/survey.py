"""A trained network's marks on the photos that have no masks. With their diagnoses, these become labels."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from medvqa.answers.query import Finding
from medvqa.findings import CERTAIN, MAP_PX, VIEW_PER_MAP
from medvqa.inference.image.reader import lesion_logits
from medvqa.networks.lesions import CHANNELS, LesionNetwork
from medvqa.retina.contrast import contrast_of
from train.engine.parallel import in_threads
from train.grounded.vision.cameras import blurred
from train.grounded.vision.corpus import Sample, store_array

log = logging.getLogger(__name__)

LEVELS_PER_LOGIT = 8  # logits are stored as bytes, with 0 at level 128
SPOTS_PER_CHANNEL = 6
SPOT_SPACING_CELLS = 25
RED_LESIONS = slice(CHANNELS.index(Finding.HAEMORRHAGES), CHANNELS.index(Finding.MICROANEURYSMS) + 1)
DUST_LOGIT, DUSTY_SHARE, MIN_DUSTY_EYES = -2, 0.12, 12
MIN_PALENESS = 0.27  # the log of the green's ratio to its surroundings'
LOGITS_PER_PALENESS = 20
GLARING_RIM = np.ones((61, 61), np.uint8)  # cells


@dataclass(frozen=True)
class Survey:
    folder: Path

    def levels(self, sample: Sample) -> np.ndarray:
        """(MAP_PX, MAP_PX, channels) uint8, which `as_logits` reads."""
        return np.asarray(np.load(self.folder / sample.name / "levels.npy", mmap_mode="r"))

    def spots(self, sample: Sample) -> np.ndarray:
        """(channels, SPOTS_PER_CHANNEL, 3): the strongest separate spots, best first, as view x, y and logit."""
        return np.load(self.folder / sample.name / "spots.npy")


def as_logits(levels: np.ndarray) -> np.ndarray:
    return (levels.astype(np.float32) - 128) / LEVELS_PER_LOGIT


def logits_on_retina(network: LesionNetwork, sample: Sample) -> np.ndarray:
    """(channels, MAP_PX, MAP_PX), very low off the retina."""
    view = sample.view
    return np.where(view.retina[::2, ::2], lesion_logits(network, [contrast_of(view).pixels])[0], -CERTAIN)


def survey(network: LesionNetwork, samples: Sequence[Sample], folder: Path) -> Survey:
    """Run the lesion network over the training photos that have a diagnosis and no masks, unless that is done."""
    marks = Survey(folder)

    def mark(sample: Sample, dust: np.ndarray | None = None) -> None:
        logits = logits_on_retina(network, sample)
        if sample.has.get(Finding.SCARS):
            logits[CHANNELS.index(Finding.SCARS)] = pale_patches(sample)
        if dust is not None:
            logits[RED_LESIONS][:, dust] = -CERTAIN
        levels = np.clip(logits * LEVELS_PER_LOGIT + 128.5, 0, 255).astype(np.uint8)
        store_array(folder / sample.name / "levels.npy", np.ascontiguousarray(levels.transpose(1, 2, 0)))
        store_array(folder / sample.name / "spots.npy", np.array([_spots(channel) for channel in logits], np.float32))

    samples = [s for s in samples if s.split == "train" and not s.has_marks and (s.has or s.referable)]
    missing = [sample for sample in samples if not (folder / sample.name / "spots.npy").exists()]
    log.info("%s: marking %d photos", folder.name, len(missing))
    bloodless = {sample for sample in samples if sample.has.get(Finding.HAEMORRHAGES) is False}
    in_threads(mark, [sample for sample in missing if sample in bloodless])
    for source in {sample.source for sample in missing}:
        dust = camera_dust(marks, [sample for sample in bloodless if sample.source == source])
        in_threads(partial(mark, dust=dust), [s for s in missing if s.source == source and s not in bloodless])
    return marks


def camera_dust(marks: Survey, bloodless: Sequence[Sample]) -> np.ndarray:
    """(MAP_PX, MAP_PX) bool: where one camera shows a red lesion in many eyes that have no haemorrhage.

    IDRiD's has a speck that would otherwise be taught as a haemorrhage in half of the eyes with retinopathy.
    """
    eyes = np.zeros((MAP_PX, MAP_PX))
    for sample in bloodless:
        found = marks.levels(sample)[..., RED_LESIONS].max(axis=2) > 128 + DUST_LOGIT * LEVELS_PER_LOGIT
        eyes += cv2.dilate(found.view(np.uint8), np.ones((3, 3), np.uint8))
    dust = eyes > max(MIN_DUSTY_EYES, DUSTY_SHARE * len(bloodless))
    return cv2.dilate(dust.view(np.uint8), np.ones((7, 7), np.uint8)) > 0


def pale_patches(sample: Sample) -> np.ndarray:
    """(MAP_PX, MAP_PX) logits for what is far paler than the retina around it. In a scarred eye, that is the scars."""
    layers = cv2.resize(sample.layers, (MAP_PX, MAP_PX), interpolation=cv2.INTER_AREA)
    green, retina = layers[..., 1], layers[..., 3] == 255
    filled = np.where(retina, green, np.median(green[retina])).astype(np.uint8)
    around = cv2.medianBlur(cv2.resize(filled, (56, 56), interpolation=cv2.INTER_AREA), 31)
    paleness = np.log((blurred(green.astype(np.float32), 2) + 8) / (cv2.resize(around, green.shape) + 8.0))
    inner = cv2.erode(retina.view(np.uint8), GLARING_RIM, borderValue=0) > 0
    level = max(MIN_PALENESS, np.percentile(paleness * inner, 99.5) / 2)
    return np.where(inner, LOGITS_PER_PALENESS * (paleness - level), -1)


def _spots(logits: np.ndarray) -> list[tuple[float, float, float]]:
    left, spots = logits.copy(), []
    for _ in range(SPOTS_PER_CHANNEL):
        _, logit, _, (x, y) = cv2.minMaxLoc(left)
        spots.append((VIEW_PER_MAP * (x + 0.5), VIEW_PER_MAP * (y + 0.5), logit))
        cv2.circle(left, (x, y), SPOT_SPACING_CELLS, -CERTAIN, -1)
    return spots
