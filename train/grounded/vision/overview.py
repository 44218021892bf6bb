"""Teaching the overview network."""

import logging
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.networks.overview import HEAT_PX, OVERVIEW_PX, OverviewNetwork, locate, overview_input
from medvqa.retina.view import VIEW_PX, view_of
from train.engine.loop import Batch, Task
from train.grounded.vision.cameras import Rng, blurred, log_uniform, pick, smooth_noise
from train.grounded.vision.corpus import Sample
from train.grounded.vision.impostors import TRAINED_KINDS, Pictures, disguised
from train.grounded.vision.lesions import with_slower_swin

log = logging.getLogger(__name__)

SOURCE_PX = 224  # views are shrunk to this once, with room to zoom in
HIT_VIEW_PX = 40  # a landmark this far off scores nothing
RIM_PX = 3  # nearer the rim than this, a landmark counts as neither in nor out


class OverviewTask(Task):
    def __init__(self, network: OverviewNetwork, corpus: list[Sample], not_fundus: Pictures) -> None:
        super().__init__(network)
        training = [sample for sample in corpus if sample.split == "train"]
        self.validation = [sample for sample in corpus if sample.split == "val" and sample.fovea]
        self.shrunk = {sample: _shrunk(sample) for sample in training}
        self.located = [sample for sample in training if sample.fovea]
        self.other_cameras = [sample for sample in training if not sample.disc] or self.located
        self.retinas = [pixels[..., :3] for pixels in self.shrunk.values()]
        self.not_fundus = not_fundus

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return with_slower_swin(self.network, learning_rate)

    def batch(self, index: int, rng: Rng) -> Batch:
        pools = [self.located] * 5 + [self.other_cameras]
        rows = [self._fundus(pick(pool, rng), rng) for pool in pools]
        rows += [self._impostor(rng) for _ in range(2)]
        images, heat = (torch.from_numpy(np.stack(column)).float() for column in zip(*rows, strict=True))
        return {"images": images, "heat": heat, "fundus": (torch.arange(len(rows)) < len(pools)).float()}

    def _fundus(self, sample: Sample, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        """The photo through another camera: turned, zoomed, perhaps aimed elsewhere or cut off."""
        aimed_elsewhere = rng.random() < 0.4
        zoom = log_uniform(1.05, 2.1, rng) if aimed_elsewhere else log_uniform(0.9, 1.2, rng)
        centre = SOURCE_PX * (0.5 + rng.uniform(-1, 1, 2) * ([0.36, 0.15] if aimed_elsewhere else 0.04))
        angle = rng.normal(0, 10) + (rng.choice([90, 180, 270]) if rng.random() < 0.12 else 0)
        matrix = cv2.getRotationMatrix2D(centre.tolist(), angle, zoom * OVERVIEW_PX / SOURCE_PX)
        matrix[:, 2] -= centre
        matrix[0] *= rng.choice([-1, 1])
        matrix[:, 2] += OVERVIEW_PX / 2
        warped = cv2.warpAffine(self.shrunk[sample], matrix, (OVERVIEW_PX,) * 2)
        retina = (warped[..., 3] == 255) & _aperture(rng, aimed_elsewhere)
        depth = cv2.distanceTransform(np.pad(retina, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        heat = np.zeros((2, HEAT_PX**2 + 1))
        for row, point in zip(heat, (sample.disc, sample.fovea), strict=True):
            if point:
                x, y = matrix @ [*(np.multiply(point, SOURCE_PX / VIEW_PX) - 0.5), 1] + 0.5
                row[:] = _heat_target(x, y, depth)
        return overview_input(_relit(warped[..., :3], rng), retina), heat

    def _impostor(self, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        if len(self.not_fundus) and rng.random() < 0.1:
            picture = disguised(pick(self.not_fundus, rng), rng)
        else:
            picture = pick(TRAINED_KINDS, rng)(self.retinas, rng)
        try:
            view = view_of(open_photo(_relit(picture, rng) if rng.random() < 0.4 else picture))
        except MedVQAError:  # it looked like two eyes, and would be refused before reaching the network
            return self._impostor(rng)
        return overview_input(view.pixels, view.retina), np.zeros((2, HEAT_PX**2 + 1))

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        overview = network(batch["images"])
        landmarks = -(batch["heat"] * overview.heat.float().log_softmax(2)).sum(2).mean()
        return landmarks + 0.7 * F.binary_cross_entropy_with_logits(overview.fundus.float(), batch["fundus"])

    def validate(self) -> float:
        """How near the disc and the fovea are found, from 0 (HIT_VIEW_PX away or more) to 1."""
        errors = []
        for sample in self.validation:
            image = torch.from_numpy(overview_input(sample.view.pixels, sample.view.retina)).to(self.device)
            found = [locate(heat)[0] for heat in self.network(image[None]).heat[0].float().cpu().numpy()]
            errors.append(np.linalg.norm(np.subtract(found, np.array([sample.disc, sample.fovea])), axis=1))
        log.info("overview: mean error of the disc %.1f and the fovea %.1f view pixels", *np.mean(errors, axis=0))
        return float(1 - np.minimum(np.array(errors) / HIT_VIEW_PX, 1).mean())


def _shrunk(sample: Sample) -> np.ndarray:
    """RGB, with the retina's mask as a fourth channel."""
    layers = np.dstack([sample.view.pixels, sample.view.retina.astype(np.uint8) * 255])
    return cv2.resize(layers, (SOURCE_PX, SOURCE_PX), interpolation=cv2.INTER_AREA)


def _aperture(rng: Rng, aimed_elsewhere: bool) -> np.ndarray:
    y, x = np.indices((OVERVIEW_PX, OVERVIEW_PX)) / OVERVIEW_PX - 0.5
    aperture = np.hypot(x, y) < rng.choice([0.5, 0.5, 0.55, 1])
    if aimed_elsewhere and rng.random() < 0.4:
        aperture &= np.abs(x) < rng.uniform(0.2, 0.45)
    elif rng.random() < 0.15:
        aperture &= np.abs(y) < rng.uniform(0.3, 0.45)
    return aperture


def _heat_target(x: float, y: float, depth: np.ndarray) -> np.ndarray:
    inside = 0 <= x < OVERVIEW_PX and 0 <= y < OVERVIEW_PX and depth[int(y), int(x)]
    if not inside:
        return np.append(np.zeros(HEAT_PX**2), 1)
    rows, columns = np.indices((HEAT_PX, HEAT_PX)) + 0.5
    bump = np.exp(-((columns - x / 4) ** 2 + (rows - y / 4) ** 2) / (2 * 0.8**2))
    return np.append(bump / bump.sum(), 0) * (inside > RIM_PX)


def _relit(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    """Another colour balance, exposure, shading, focus and noise."""
    light = pixels.astype(np.float32) / 255
    light += rng.uniform(0, 1) ** 2 * (light[..., 1:2] - light)
    light **= np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.1, 3)).astype(np.float32)
    light *= (
        np.exp(rng.normal(0, 0.25, 3))
        * np.exp(rng.uniform(0, 0.3) * smooth_noise(len(light), 0.45 * len(light), rng))[..., None]
    )
    if rng.random() < 0.25:  # glare or a coloured fringe
        light += np.clip(smooth_noise(len(light), 0.35 * len(light), rng) - 0.8, 0, 1)[..., None] * rng.uniform(
            0, 0.5, 3
        )
    soft = blurred(light, rng.uniform(0.5, 2.5 if rng.random() < 0.2 else 0.9))
    light += rng.choice([-1, 0, 0, rng.uniform(0, 1.5)]) * (light - soft)
    light += rng.standard_normal(light.shape, np.float32) * rng.uniform(0, 0.008)
    return np.clip(light * 255, 0, 255).astype(np.uint8)
