"""A trained network's marks on the photos that have no masks. With their diagnoses, these become labels."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from medvqa.findings import CERTAIN, VIEW_PER_MAP
from medvqa.inference.image.reader import lesion_logits
from medvqa.networks.lesions import LesionNetwork
from medvqa.retina.contrast import contrast_of
from train.grounded.vision.corpus import Sample, store_array

log = logging.getLogger(__name__)

LEVELS_PER_LOGIT = 8  # logits are stored as bytes, with 0 at level 128
SPOTS_PER_CHANNEL = 6
SPOT_SPACING_CELLS = 25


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
    samples = [s for s in samples if s.split == "train" and not s.has_marks and (s.has or s.referable)]
    missing = [sample for sample in samples if not (folder / sample.name / "spots.npy").exists()]
    log.info("%s: marking %d photos", folder.name, len(missing))
    for sample in missing:
        logits = logits_on_retina(network, sample)
        levels = np.clip(logits * LEVELS_PER_LOGIT + 128.5, 0, 255).astype(np.uint8)
        store_array(folder / sample.name / "levels.npy", np.ascontiguousarray(levels.transpose(1, 2, 0)))
        store_array(folder / sample.name / "spots.npy", np.array([_spots(channel) for channel in logits], np.float32))
    return Survey(folder)


def _spots(logits: np.ndarray) -> list[tuple[float, float, float]]:
    left, spots = logits.copy(), []
    for _ in range(SPOTS_PER_CHANNEL):
        _, logit, _, (x, y) = cv2.minMaxLoc(left)
        spots.append((VIEW_PER_MAP * (x + 0.5), VIEW_PER_MAP * (y + 0.5), logit))
        cv2.circle(left, (x, y), SPOT_SPACING_CELLS, -CERTAIN, -1)
    return spots
