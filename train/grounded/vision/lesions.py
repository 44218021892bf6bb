"""Teaching the lesion network."""

import logging
from typing import Any

import cv2
import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.answers.query import LESIONS
from medvqa.networks.lesions import LesionNetwork
from train.engine.loop import Batch, Task
from train.grounded.vision.cameras import Rng, pick
from train.grounded.vision.corpus import Sample
from train.grounded.vision.crops import EXUDATES, UNSURE, Crop, anywhere, as_another_camera, cut_crop, paste_exudates

log = logging.getLogger(__name__)

CHANNEL_WEIGHTS = (1.0, 0.35, 0.25, 0.3, 0.2)
PRETRAINED_RATE_SHARE = 0.12
LAST_REVIEW = 0.65  # of the run: a later search of the photos would cost more than it could still teach
SUSPECTS_PER_PHOTO = 6


def with_slower_swin(network: nn.Module, learning_rate: float) -> list[dict[str, Any]]:
    """Parameter groups in which what was pretrained moves less than what is new."""
    pretrained = ("swin.layers", "swin.patch_embed")
    named = list(network.named_parameters())
    return [
        {
            "params": [p for name, p in named if name.startswith(pretrained)],
            "lr": learning_rate * PRETRAINED_RATE_SHARE,
        },
        {"params": [p for name, p in named if not name.startswith(pretrained)], "lr": learning_rate},
    ]


class LesionTask(Task):
    """Masks teach what lesions look like. Graded photos add hard negatives, and exudates that the network finds."""

    def __init__(self, network: LesionNetwork, corpus: list[Sample]) -> None:
        super().__init__(network)
        training = [sample for sample in corpus if sample.split == "train"]
        self.validation = [sample for sample in corpus if sample.split == "val"]
        self.masked = [sample for sample in training if sample.marks is not None]
        self.graded = [sample for sample in training if sample.grade]
        self.clear = [sample for sample in training if sample.grade == 0 and sample.source.startswith("idrid")]
        self.other_cameras = [sample for sample in training if not sample.source.startswith("idrid")] or self.clear
        self.lesions = [
            [(sample, centres) for sample in self.masked if len(centres := _centres(sample, channel))]
            for channel in range(len(LESIONS))
        ]
        self.memory = {"suspects": {}, "own_marks": {}}

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return with_slower_swin(self.network, learning_rate)

    def batch(self, index: int, rng: Rng) -> Batch:
        crops = [
            *(self._on_lesion(EXUDATES, rng) for _ in range(3)),
            *(self._on_lesion(int(rng.integers(1, len(LESIONS))), rng) for _ in range(2)),
            cut_crop(pick(self.masked, rng), anywhere(rng), rng),
            *(self._negative(self.clear, rng, paste_share=0.2) for _ in range(2)),
            *(self._negative(self.other_cameras, rng, paste_share=0.4) for _ in range(2)),
            *(self._weak_positive(rng) for _ in range(2)),
        ]
        crops = [as_another_camera(crop, rng) for crop in crops]
        return {
            part: torch.from_numpy(np.stack([getattr(crop, part) for crop in crops]))
            for part in ("contrast", "target", "known")
        }

    def _on_lesion(self, channel: int, rng: Rng) -> Crop:
        sample, centres = pick(self.lesions[channel] or self.lesions[EXUDATES], rng)
        return cut_crop(sample, pick(centres, rng), rng)

    def _negative(self, samples: list[Sample], rng: Rng, paste_share: float) -> Crop:
        sample, near = pick(samples, rng), anywhere(rng)
        if self.memory["suspects"] and rng.random() < 0.6:
            suspects = [(one, spot) for one in samples for spot in self.memory["suspects"][one.name]]
            # Capped, since the likeliest "false" exudates of a grade-0 photo may be real.
            odds = np.sqrt(np.clip([probability for _, (_, _, probability) in suspects], 1e-4, 0.5))
            sample, spot = suspects[rng.choice(len(suspects), p=odds / odds.sum())]
            near = np.array(spot[:2])
        crop = cut_crop(sample, near, rng)
        if rng.random() < paste_share:
            paste_exudates(crop, self._on_lesion(EXUDATES, rng), rng)
        return crop

    def _weak_positive(self, rng: Rng) -> Crop:
        if not self.memory["own_marks"]:
            return self._negative(self.clear, rng, paste_share=0.7)
        sample = pick(self.graded, rng)
        suspects = self.memory["suspects"][sample.name]
        spot = pick([suspects[0], *(spot for spot in suspects[1:] if spot[2] > 0.5)], rng)
        return cut_crop(sample, np.array(spot[:2]), rng, self.memory["own_marks"][sample.name].numpy())

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        logits = network(batch["contrast"]).float()
        target, known = (batch[part].permute(0, 3, 1, 2) for part in ("target", "known"))
        target = (1.3 * target).clamp(max=1)  # a speck covers only part of its pixel
        over_batch = (0, 2, 3)
        marked = logits.sigmoid() * known
        dice = 1 - (2 * (marked * target).sum(over_batch) + 20) / ((marked + target * known).sum(over_batch) + 20)
        pixels = F.binary_cross_entropy_with_logits(logits, target, known, reduction="none").mean(over_batch)
        areas = _area_loss(logits, target, known, 14) + 0.3 * _area_loss(logits, target, known, 56)
        losses = dice + 8 * pixels + 1.5 * areas
        # One by one, since copying the weights to a GPU would make it wait.
        return torch.stack([weight * loss for weight, loss in zip(CHANNEL_WEIGHTS, losses, strict=True)]).sum()

    def validate(self) -> float:
        """The mean of two figures for hard exudates that need no threshold: AUC over photos and AUPR over pixels."""
        maps = [self._exudate_logits(sample) for sample in self.validation]
        by_photo = roc_auc_score([sample.has_exudates for sample in self.validation], [found.max() for found in maps])
        pairs = [
            (s.marks[..., EXUDATES] > 127, m) for s, m in zip(self.validation, maps, strict=True) if s.marks is not None
        ]
        by_pixel = average_precision_score(*(np.concatenate(side, axis=None) for side in zip(*pairs, strict=True)))
        log.info("lesions: AUC over photos %.4f, AUPR over pixels %.4f", by_photo, by_pixel)
        return float(by_photo + by_pixel) / 2

    def review(self, progress: float) -> None:
        """Search the photos that have no masks for what looks most like an exudate."""
        if progress > LAST_REVIEW:
            return
        for sample in dict.fromkeys([*self.clear, *self.other_cameras, *self.graded]):
            probability = 1 / (1 + np.exp(-self._exudate_logits(sample)))
            self.memory["suspects"][sample.name] = _peaks(probability)
            if sample.has_exudates:
                # The grade vouches for the best candidate, however faint.
                sure = probability >= min(0.5, 0.7 * probability.max())
                unsure = cv2.dilate(((probability > 0.03) | sure).astype(np.uint8), np.ones((5, 5), np.uint8))
                self.memory["own_marks"][sample.name] = torch.from_numpy(np.where(sure, np.uint8(255), unsure * UNSURE))

    def _exudate_logits(self, sample: Sample) -> np.ndarray:
        contrast = torch.from_numpy(sample.contrast).to(self.device).float()
        return self.network(contrast[None])[0, EXUDATES].float().cpu().numpy()


def _area_loss(logits: Tensor, target: Tensor, known: Tensor, side: int) -> Tensor:
    """Score each square by its strongest pixel, as a question about a region is, so that a speck counts in full."""
    strongest = F.max_pool2d(logits.masked_fill(known == 0, -20), side)
    marked = F.max_pool2d(target * known, side)
    clear_cut = ((marked > 0.4) | (marked < 0.02)).float()
    losses = F.binary_cross_entropy_with_logits(strongest, (marked > 0.4).float(), clear_cut, reduction="none")
    return losses.mean((0, 2, 3))


def _centres(sample: Sample, channel: int) -> np.ndarray:
    """One point per marked lesion, so that small ones are drawn as often as large ones."""
    assert sample.marks is not None
    return 2 * cv2.connectedComponentsWithStats((sample.marks[..., channel] > 60).astype(np.uint8))[3][1:] + 1


def _peaks(probability: np.ndarray) -> list[tuple[float, float, float]]:
    """The strongest separate spots, best first, as (x, y, probability) in view pixels."""
    left = probability.copy()
    peaks = []
    for _ in range(SUSPECTS_PER_PHOTO):
        _, value, _, (x, y) = cv2.minMaxLoc(left)
        peaks.append((2.0 * x + 1, 2.0 * y + 1, value))
        cv2.circle(left, (x, y), 25, 0, -1)
    return peaks
