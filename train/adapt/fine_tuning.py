"""Fine-tuning the lesion network on photos that may say only whether they have exudates.

The network learns its own first maps, corrected by each label. So it keeps what the labels say nothing about.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.answers.query import Finding
from medvqa.findings import CERTAIN, MAP_PX
from train.adapt.first_maps import MappedPhoto
from train.engine.loop import Batch, Task
from train.engine.storage import Weights
from train.grounded.vision.lesions import with_slower_swin

CROP_CELLS = 112  # a cell is two pixels of the view
CROPS_PER_LABEL = 5  # in a batch
SQUARE_CELLS = 14  # crops are drawn, and maps compared, by squares of this side
CLEAR_LOGIT = 3.0  # what the strongest spot should reach in a photo with exudates
MAX_RAISE_LOGITS = 3.0  # a spot that needs more is unlikely to be the exudate that was meant
PLAIN_SQUARE_ODDS = 0.004  # of being drawn, against 1 for a square with a clear spot
GAIN_RANGE = (0.85, 1.15)
PIXEL_LOSS_WEIGHT = 8  # against the squares', as nearly every pixel is background


@dataclass(frozen=True, eq=False)
class Example:
    """A photo to train on. Its arrays are on disk, since a clinic's may not fit in memory."""

    has_exudates: bool
    contrast: Path  # (VIEW_PX, VIEW_PX, 3) float16
    target: Path  # (MAP_PX, MAP_PX, channels) float16 probabilities
    odds: np.ndarray  # for each square, flattened: the probability that a crop is drawn around it


def stored_examples(photos: Iterable[MappedPhoto], folder: Path) -> list[Example]:
    examples = []
    for number, photo in enumerate(photos):
        found = {name: expit(np.where(photo.retina, logits, -CERTAIN)) for name, logits in photo.logits.items()}
        exudates = exudate_target(photo)
        # Crops go to the exudates, and to whatever was wrongly taken for one.
        interest = np.maximum(exudates, found[Finding.HARD_EXUDATES]) + PLAIN_SQUARE_ODDS * photo.retina
        squares = MAP_PX // SQUARE_CELLS
        odds = interest.reshape(squares, SQUARE_CELLS, squares, SQUARE_CELLS).max((1, 3)).ravel().astype(float)
        example = Example(
            photo.has_exudates, folder / f"{number}.npy", folder / f"{number}-target.npy", odds / odds.sum()
        )
        np.save(example.contrast, photo.contrast.astype(np.float16))
        np.save(example.target, np.dstack([*(found | {Finding.HARD_EXUDATES: exudates}).values()]).astype(np.float16))
        examples.append(example)
    return examples


def exudate_target(photo: MappedPhoto) -> np.ndarray:
    """(MAP_PX, MAP_PX) probabilities: none, the mask, or the network's own map raised until a spot is clear."""
    if not photo.has_exudates:
        return np.zeros(photo.retina.shape, np.float32)
    if photo.marks is not None and photo.marks.any():
        return photo.marks
    logits = np.where(photo.retina, photo.logits[Finding.HARD_EXUDATES], -CERTAIN)
    return expit(logits + np.clip(CLEAR_LOGIT - logits.max(), 0, MAX_RAISE_LOGITS))


class AdaptTask(Task):
    """`score` validates a lesion network's weights as part of the whole model."""

    def __init__(self, network: nn.Module, examples: list[Example], score: Callable[[Weights], float]) -> None:
        super().__init__(network.to(memory_format=torch.channels_last))  # type: ignore[call-overload]
        self.pools = [[one for one in examples if one.has_exudates is label] for label in (True, False)]
        self.score_weights = score

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return with_slower_swin(self.network, learning_rate)

    def batch(self, index: int, rng: np.random.Generator) -> Batch:
        crops = [_crop(pool[at], rng) for pool in self.pools for at in rng.integers(len(pool), size=CROPS_PER_LABEL)]
        contrast, target = (torch.from_numpy(np.stack(part, dtype=np.float32)) for part in zip(*crops, strict=True))
        return {"contrast": contrast, "target": target}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        network.eval()  # a few photos must not replace the normalisation's statistics
        logits, target = network(batch["contrast"]).float(), batch["target"].permute(0, 3, 1, 2)
        pixels = F.binary_cross_entropy_with_logits(logits, target)
        squares = F.binary_cross_entropy_with_logits(
            F.max_pool2d(logits, SQUARE_CELLS), F.max_pool2d(target, SQUARE_CELLS)
        )
        return logits.shape[1] * (PIXEL_LOSS_WEIGHT * pixels + squares)

    def validate(self) -> float:
        return self.score_weights(self.network.state_dict())


def _crop(example: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The contrast and the target around one square, mirrored at random."""
    square = np.array(divmod(rng.choice(len(example.odds), p=example.odds), MAP_PX // SQUARE_CELLS))
    before = rng.integers(SQUARE_CELLS, CROP_CELLS - 2 * SQUARE_CELLS, size=2)  # keeps it clear of the crop's edges
    top, left = np.clip(square * SQUARE_CELLS - before, 0, MAP_PX - CROP_CELLS)
    mirror = tuple(np.flatnonzero(rng.random(2) < 0.5).tolist())
    contrast, target = (
        np.flip(
            np.load(path, mmap_mode="r")[n * top : n * (top + CROP_CELLS), n * left : n * (left + CROP_CELLS)], mirror
        )
        for path, n in ((example.contrast, 2), (example.target, 1))
    )
    return contrast * np.float32(rng.uniform(*GAIN_RANGE)), target
