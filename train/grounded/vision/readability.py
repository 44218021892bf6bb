"""Teaching the readability network, from real poor photos and from good ones that are partly hidden."""

import logging
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.findings import MAP_PX, Obstacle
from medvqa.networks.readability import ReadabilityNetwork
from medvqa.retina.contrast import LIGHT_WEIGHTS
from medvqa.retina.texture import TEXTURE_PX, texture_of
from train.engine.loop import Batch, Task
from train.grounded.vision import look_alikes
from train.grounded.vision.cameras import Rng, blurred, log_uniform, pick
from train.grounded.vision.corpus import Sample
from train.grounded.vision.obstacles import GREEN_LEVELS, obscured

log = logging.getLogger(__name__)

CELLS = TEXTURE_PX // 2
OBSTACLE_ODDS = {Obstacle.SHADOW: 0.32, Obstacle.GLARE: 0.18, Obstacle.HAZE: 0.18, Obstacle.BLUR: 0.32}
POOR_GROUPS = {"unreadable": 1.0, "hazy": 0.6}  # with how far a group's label is trusted
UNVOUCHED_TRUST = 0.4  # a diagnosis was made from the photo, but nobody said that it is readable
DIM_SHARE = 0.4  # of a good photo's median light: its darker parts have no label
DUSTY_SHARE = 0.2
UNLABELLED = -100
VALIDATION_BATCHES = 25


@dataclass(frozen=True, eq=False)
class Example:
    texture: np.ndarray  # (TEXTURE_PX, TEXTURE_PX, TEXTURE_FEATURES)
    readable: np.ndarray  # (CELLS, CELLS) float32, 0 or 1
    trust: np.ndarray  # likewise, 0 to 1
    obstacle: np.ndarray  # (CELLS, CELLS) int64: its position in Obstacle, or UNLABELLED


def example_of(sample: Sample, obstacle: Obstacle | None, rng: Rng, altered: bool = True) -> Example:
    """A photo as a labelled example. `altered` changes its camera, and `obstacle` hides some of it."""
    layers = cv2.resize(sample.layers, (MAP_PX, MAP_PX), interpolation=cv2.INTER_AREA)
    pixels, retina = cv2.cvtColor(layers, cv2.COLOR_RGBA2RGB), cv2.extractChannel(layers, 3) == 255
    inside = _shares(retina) > 0.5
    central = np.hypot(*(np.indices(inside.shape) + 0.5) / CELLS - 0.5) < 0.28
    if sample.group in POOR_GROUPS:
        readable, trust = np.zeros_like(inside), POOR_GROUPS[sample.group] * np.where(central, 1, 0.3)
    else:
        light = _shares(sample.lighting[..., :3] @ LIGHT_WEIGHTS)
        readable = light > DIM_SHARE * np.median(light[inside])
        if sample.idrid:  # every one was graded, however dark its macula
            readable |= central
        else:  # the clinics' "normal" includes photos that show next to nothing
            readable &= _shares(sample.lighting[..., 1]) > GREEN_LEVELS[1]
        trust = readable * (1 if sample.group in ("idrid", "normal") else UNVOUCHED_TRUST)
    pixels = _another_camera(pixels, rng) if altered else pixels
    cause = np.full(inside.shape, UNLABELLED)
    if obstacle:
        hidden = obscured(pixels, obstacle, rng)
        lost = _shares(hidden.lost) > 0.6
        pixels, readable, trust = (
            hidden.pixels,
            readable & ~lost,
            np.where(lost, 1, trust * (_shares(hidden.kept) > 0.8)),
        )
        cause[lost & inside] = list(Obstacle).index(obstacle)
    if altered and rng.random() < DUSTY_SHARE:
        pixels = _with_dust(pixels, rng)
    texture = texture_of(cv2.copyTo(pixels, retina.view(np.uint8)), retina)
    return Example(texture, readable.astype(np.float32), (trust * inside).astype(np.float32), cause)


def any_obstacle(rng: Rng) -> Obstacle:
    return list(OBSTACLE_ODDS)[rng.choice(len(OBSTACLE_ODDS), p=list(OBSTACLE_ODDS.values()))]


class ReadabilityTask(Task):
    has_slow_batches = True

    def __init__(self, network: ReadabilityNetwork, corpus: list[Sample]) -> None:
        super().__init__(network)
        self.pools = {split: _pools([s for s in corpus if s.split == split]) for split in ("train", "val")}
        self.validation: list[Batch] = []

    def batch(self, index: int, rng: Rng, split: str = "train") -> Batch:
        idrid, others, poor = self.pools[split]
        examples = [example_of(pick(pool, rng), any_obstacle(rng), rng) for pool in [idrid] * 4 + [others] * 5]
        examples += [example_of(pick(pool, rng), None, rng) for pool in [idrid] * 2 + [others] * 3 + [poor] * 3]
        turns = rng.integers(4, size=len(examples))
        return {
            part: torch.from_numpy(
                np.stack([np.rot90(vars(one)[part], k) for one, k in zip(examples, turns, strict=True)])
            )
            for part in vars(examples[0])
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        logits = network(batch["texture"]).float()
        readable = F.binary_cross_entropy_with_logits(logits[:, 0], batch["readable"], batch["trust"])
        return 2 * readable + F.cross_entropy(logits[:, 1:], batch["obstacle"], reduction="none").mean()

    def validate(self) -> float:
        """The AUC over the well-labelled cells of validation photos, real and partly hidden."""
        if not self.validation:
            rng = np.random.default_rng(0)
            self.validation = [self.batch(index, rng, "val") for index in range(VALIDATION_BATCHES)]
        texture, readable, trust = (
            torch.cat([batch[part] for batch in self.validation]) for part in ("texture", "readable", "trust")
        )
        logits = self.network(texture.to(self.device))[:, 0].float().cpu()
        return float(roc_auc_score(readable[trust == 1], logits[trust == 1]))


def _pools(samples: list[Sample]) -> tuple[list[Sample], list[Sample], list[Sample]]:
    """IDRiD's photos, the other good ones and the poor ones."""
    idrid = [sample for sample in samples if sample.idrid]
    others = [sample for sample in samples if not sample.idrid and sample.group not in POOR_GROUPS]
    return idrid, others or idrid, [sample for sample in samples if sample.group in POOR_GROUPS] or idrid


def _another_camera(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    """Changes that leave a photo as readable as it was."""
    gains = np.exp(rng.normal(0, [0.15, 0.08, 0.35]) + rng.normal(0, 0.12)).clip(max=1.5)
    mixing = np.diag(gains) + rng.random() ** 3 * np.array([[-0.3, 0.3, 0], [0, 0, 0], [0, 0.7, 0]])
    pixels = cv2.transform(pixels, mixing)
    if rng.random() < 0.25:
        amount = log_uniform(0.2, 1.2, rng)
        pixels = cv2.addWeighted(pixels, 1 + amount, blurred(pixels, 1), -amount, 0)
    if rng.random() < 0.06:
        pixels[look_alikes.drawn_mark(MAP_PX, rng) > 0.8] = look_alikes.ink(rng)
    return pixels


def _with_dust(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    """Specks on the lens are sharp however little of the retina shows, so they must not pass for its detail."""
    specks = np.zeros(pixels.shape[:2], np.uint8)
    for centre in rng.normal(rng.uniform(100, 350, 2), rng.uniform(30, 150), (rng.integers(3, 70), 2)).astype(int):
        cv2.circle(specks, centre.tolist(), round(log_uniform(1, 9, rng)), round(log_uniform(4, 50, rng)), -1)
    return cv2.add(pixels, cv2.merge([blurred(specks, rng.uniform(0.6, 2))] * 3))


def _shares(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values.astype(np.float32), (CELLS, CELLS), interpolation=cv2.INTER_AREA)
