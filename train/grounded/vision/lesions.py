"""Teaching the lesion network."""

import logging
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.answers.query import LESIONS, Finding
from medvqa.networks.lesions import CHANNELS, LesionNetwork
from train.engine.loop import Batch, Task
from train.engine.parallel import in_threads
from train.grounded.vision.cameras import Rng, pick
from train.grounded.vision.corpus import Sample
from train.grounded.vision.crops import (
    DRUSEN,
    EXUDATES,
    SCARS,
    Crop,
    anywhere,
    as_another_camera,
    cut_crop,
    paste_lesions,
)
from train.grounded.vision.survey import Survey, logits_on_retina

log = logging.getLogger(__name__)

CHANNEL_WEIGHTS = (1.0, 0.4, 0.25, 0.3, 0.12, 0.2, 0.12, 0.12, 0.12)
PRETRAINED_RATE_SHARE = 0.12
NEGATIVES_VALIDATED = 110  # of the other cameras' photos, which would otherwise take most of a run's time
SUSPECT_SHARE = 0.7  # of the crops from eyes without exudates, those that hold a spot that the survey fell for


@dataclass(frozen=True)
class Mix:
    """How many of a batch's crops come from each kind of photo, and how often they are altered."""

    marked_exudates: int = 3
    marked_others: int = 2
    graded: int = 3  # IDRiD's eyes with exudates and no mask
    referable: int = 1  # other cameras' eyes with retinopathy
    clear: int = 2  # IDRiD's eyes without exudates
    normal: int = 2
    drusen: int = 2
    look_alikes: int = 1
    scars: int = 1
    augmentation: float = 1.0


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


def with_new_channels(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """A lesion network's weights, with each look-alike that it lacks starting as a shy copy of the exudates."""
    weights = dict(weights)
    for name in ("head.weight", "head.bias", "context_head.weight", "context_head.bias"):
        added = weights[name][[EXUDATES] * (len(CHANNELS) - len(weights[name]))]
        weights[name] = torch.cat([weights[name], added - 1 if name.endswith("bias") else added])
    return weights


class LesionTask(Task):
    """Masks teach what lesions look like. A survey of the other photos adds hard negatives, and more lesions."""

    network: LesionNetwork
    has_slow_batches = True

    def __init__(self, network: LesionNetwork, corpus: list[Sample], survey: Survey | None, mix: Mix) -> None:
        super().__init__(network.to(memory_format=torch.channels_last))  # type: ignore[call-overload]
        self.survey, self.mix = survey, mix
        training = [sample for sample in corpus if sample.split == "train"]
        masked = [sample for sample in training if sample.has_marks]
        self.lesions = [
            [(sample, centres) for sample in masked if len(centres := _centres(sample, channel))]
            for channel in range(len(LESIONS))
        ]
        clear = [sample for sample in training if sample.grade == 0]

        def of(*groups: str) -> list[Sample]:
            return [sample for sample in training if sample.group in groups] or clear

        self.pools = {
            "graded": [sample for sample in training if sample.grade] or clear,
            # A survey takes laser scars for exudates.
            "referable": [sample for sample in of("referable", "exudates") if "laser" not in sample.diagnosis],
            "clear": clear,
            "normal": of("normal", "mild"),
            "drusen": of("drusen"),
            "look_alikes": of("look-alike"),
            "scars": [sample for sample in training if sample.has.get(Finding.SCARS)] or clear,
        }
        self.suspects = {name: _suspects(pool, survey) for name, pool in self.pools.items()} if survey else {}
        known = [sample for sample in corpus if sample.split == "val" and Finding.HARD_EXUDATES in sample.has]
        others = [sample for sample in known if not sample.idrid]
        self.validation = [sample for sample in known if sample.idrid]
        self.validation += [
            others[at] for at in np.random.default_rng(0).permutation(len(others))[:NEGATIVES_VALIDATED]
        ]
        self.figures: dict[str, float] = {}  # the parts of the last validation's score

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return with_slower_swin(self.network, learning_rate)

    def batch(self, index: int, rng: Rng) -> Batch:
        """In few bytes, since it may cross from another process to a GPU. `target` and `known` run from 0 to 255."""
        mix = self.mix
        crops = [self._on_lesion(EXUDATES, rng) for _ in range(mix.marked_exudates)]
        crops += [self._on_lesion(int(rng.integers(1, len(LESIONS))), rng) for _ in range(mix.marked_others)]
        crops += [self._from(pool, rng) for pool in self.pools for _ in range(getattr(mix, pool))]
        crops = [as_another_camera(crop, mix.augmentation, rng) for crop in crops]
        return {
            "contrast": torch.stack([torch.from_numpy(crop.contrast).half() for crop in crops]),
            "target": torch.from_numpy(np.stack([(255 * crop.target).astype(np.uint8) for crop in crops])),
            "known": torch.from_numpy(np.stack([(255 * crop.known).astype(np.uint8) for crop in crops])),
        }

    def _on_lesion(self, channel: int, rng: Rng) -> Crop:
        sample, centres = pick(self.lesions[channel] or self.lesions[EXUDATES], rng)
        return cut_crop(sample, pick(centres, rng) if rng.random() < 0.85 else anywhere(rng), None, rng)

    def _from(self, pool: str, rng: Rng) -> Crop:
        crop = self._suspect(pool, rng)
        if pool in ("clear", "normal") and rng.random() < 0.4:
            donor = self._on_lesion(EXUDATES if rng.random() < 0.7 else int(rng.integers(1, len(LESIONS))), rng)
            paste_lesions(crop, donor, list(range(len(LESIONS))), rng)
        elif pool == "clear" and self.survey and rng.random() < 0.25:
            paste_lesions(crop, self._suspect("drusen", rng), [DRUSEN], rng)
        elif pool == "drusen" and rng.random() < 0.1:
            paste_lesions(crop, self._on_lesion(EXUDATES, rng), [EXUDATES], rng)
        return crop

    def _suspect(self, pool: str, rng: Rng) -> Crop:
        sample, near = pick(self.pools[pool], rng), anywhere(rng)
        if self.survey and (pool in ("graded", "referable") or rng.random() < SUSPECT_SHARE):
            spots, odds = self.suspects[pool]
            sample, near = spots[np.searchsorted(odds, rng.random())]
        return cut_crop(sample, near, self.survey, rng)

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        logits = network(batch["contrast"].float()).float()
        channels = logits.shape[1]
        target, known = (batch[part][..., :channels].permute(0, 3, 1, 2) / 255 for part in ("target", "known"))
        target = (1.3 * target).clamp(max=1)  # a speck covers only part of its pixel
        over_batch = (0, 2, 3)
        marked = logits.sigmoid() * known
        dice = 1 - (2 * (marked * target).sum(over_batch) + 20) / ((marked + target * known).sum(over_batch) + 20)
        pixels = F.binary_cross_entropy_with_logits(logits, target, known, reduction="none").mean(over_batch)
        strongest, present = F.max_pool2d(logits.masked_fill(known == 0, -20), 14), F.max_pool2d(target * known, 14)
        areas = _area_loss(strongest, present) + 0.5 * _area_loss(F.max_pool2d(strongest, 4), F.max_pool2d(present, 4))
        losses = dice + 8 * pixels + 1.5 * areas
        # One by one, since copying the weights to a GPU would make it wait.
        return torch.stack([weight * loss for weight, loss in zip(CHANNEL_WEIGHTS, losses, strict=False)]).sum()

    def validate(self) -> float:
        """The mean of three figures for hard exudates that need no threshold.

        They are the AUPR over IDRiD's marked pixels, and the AUC with which IDRiD's eyes that have exudates are told
        from its other eyes, and from the other cameras' eyes without them, drusen and scars included.
        """
        found = in_threads(lambda sample: logits_on_retina(self.network, sample)[EXUDATES].copy(), self.validation)
        maps = dict(zip(self.validation, found, strict=True))
        pairs = [(sample.marks[..., EXUDATES] > 127, logits) for sample, logits in maps.items() if sample.has_marks]
        marked, logits = (np.concatenate(side, axis=None) for side in zip(*pairs, strict=True))
        self.figures = {"pixels": float(average_precision_score(marked, logits))}
        for name, from_idrid in ("idrid", True), ("other_cameras", False):
            photos = [s for s in maps if s.has[Finding.HARD_EXUDATES] or bool(s.idrid) == from_idrid]
            truths = [sample.has[Finding.HARD_EXUDATES] for sample in photos]
            if not all(truths):
                self.figures[name] = float(roc_auc_score(truths, [maps[sample].max() for sample in photos]))
        log.info("lesions: %s", ", ".join(f"{name} {value:.4f}" for name, value in self.figures.items()))
        return float(np.mean(list(self.figures.values())))


def _suspects(samples: list[Sample], survey: Survey) -> tuple[list[tuple[Sample, np.ndarray]], np.ndarray]:
    """The survey's spots that are worth a crop, and their cumulative odds of being drawn."""
    spots, odds = [], []
    for sample in samples:
        found = survey.spots(sample)
        chances = expit(found[..., 2])
        weights = np.zeros_like(chances)
        for channel, finding in enumerate(LESIONS):
            has, share = sample.has.get(finding), 1 if channel == EXUDATES else 0.4
            if has is False:  # capped, since the likeliest "false" lesions may be real
                weights[channel] = share * np.sqrt(chances[channel].clip(1e-4, 0.5))
            elif has:  # each photo alike, so that one with a single faint exudate counts
                weights[channel] = (chances[channel] > 0.5) | (chances[channel] == chances[channel].max())
                weights[channel] /= weights[channel].sum()
            elif sample.referable and not sample.idrid:
                weights[channel] = share * (chances[channel] > 0.7) + 1e-4
        for channel in DRUSEN, SCARS:
            if (has := sample.has.get(CHANNELS[channel])) is not None:
                weights[channel] = (0.4 if has else 0.1) * np.sqrt(chances[channel].clip(1e-4, 0.5))
        spots += [(sample, spot[:2]) for spot in found.reshape(-1, 3)]
        odds.append(weights.ravel())
    cumulative = np.cumsum(odds, dtype=float)
    return spots, cumulative / cumulative[-1]


def _area_loss(strongest: Tensor, present: Tensor) -> Tensor:
    """Score each square by its strongest pixel, as a question about a region is, so that a speck counts in full."""
    clear_cut = ((present > 0.4) | (present < 0.02)).float()
    losses = F.binary_cross_entropy_with_logits(strongest, (present > 0.4).float(), clear_cut, reduction="none")
    return losses.mean((0, 2, 3))


def _centres(sample: Sample, channel: int) -> np.ndarray:
    """One point per marked lesion, so that small ones are drawn as often as large ones."""
    return 2 * cv2.connectedComponentsWithStats((sample.marks[..., channel] > 60).astype(np.uint8))[3][1:] + 1
