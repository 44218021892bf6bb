"""Teaching the overview network."""

import logging
import math
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.findings import Point
from medvqa.inference.image.landmarks import Landmark, locate
from medvqa.networks.overview import HEAT_PX, LANDMARKS, VERDICTS, OverviewNetwork
from medvqa.retina.thumbnail import THUMBNAIL_PX, thumbnail_of
from medvqa.retina.view import VIEW_PX, view_of
from train.engine.loop import Batch, Task
from train.engine.parallel import in_threads
from train.grounded.vision.cameras import Rng, blurred, log_uniform, pick, smooth_noise
from train.grounded.vision.corpus import Sample
from train.grounded.vision.impostors import TRAINED_KINDS, WIDE_KINDS, Pictures, disguised, ultra_widefield
from train.grounded.vision.lesions import with_slower_swin
from train.grounded.vision.look_alikes import drawn_mark, ink
from train.grounded.vision.obstacles import obscured
from train.grounded.vision.readability import any_obstacle

log = logging.getLogger(__name__)

SOURCE_PX = 224  # views are shrunk to this once, with room to zoom in
HIT_VIEW_PX = 40  # a landmark this far off scores nothing
ONE_FIELD_SHARES = (0.8, 1.05)
SURE = 0.8  # a teacher's certainty of a landmark
RIM_PX = 3  # nearer the rim than this, a landmark counts as neither in nor out
Row = tuple[np.ndarray, np.ndarray, np.ndarray]  # a thumbnail, its heat maps, and its verdicts: 1, 0 or NaN


class OverviewTask(Task):
    """Only IDRiD gives landmarks. A `teacher` adds those of the other cameras' photos, where it is sure of them."""

    has_slow_batches = True

    def __init__(
        self, network: OverviewNetwork, corpus: list[Sample], not_fundus: Pictures, teacher: nn.Module | None = None
    ) -> None:
        super().__init__(network)
        training = [sample for sample in corpus if sample.split == "train"]
        self.validation = [sample for sample in corpus if sample.split == "val"]
        self.shrunk = dict(zip(corpus, in_threads(_shrunk, corpus), strict=True))
        self.located = [sample for sample in training if sample.fovea]
        self.other_cameras = [sample for sample in training if not sample.idrid] or self.located
        self.diseased = [sample for sample in training if sample.other_disease] or self.other_cameras
        self.retinas = [self.shrunk[s][..., :3] for s in training if s.group in ("idrid", "normal", "referable")]
        self.not_fundus = not_fundus
        self.landmarks = {sample: (sample.disc, sample.fovea) for sample in training}
        if teacher:
            self.landmarks |= {s: _agreed_landmarks(teacher, self.shrunk[s]) for s in training if not s.idrid}

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return with_slower_swin(self.network, learning_rate)

    def batch(self, index: int, rng: Rng) -> Batch:
        pools = [self.located] * 6 + [self.other_cameras] * 6 + [self.diseased]
        rows = [self._fundus(pick(pool, rng), rng) for pool in pools]
        rows += [self._impostor(wide, rng) for wide in (False, True, rng.random() < 0.6)]
        columns = (torch.from_numpy(np.stack(column)).float() for column in zip(*rows, strict=True))
        return dict(zip(("images", "heat", "verdicts"), columns, strict=True))

    def _fundus(self, sample: Sample, rng: Rng) -> Row:
        """The photo through another camera: turned, zoomed, perhaps aimed elsewhere or cut off."""
        aimed_elsewhere = rng.random() < (0.3 if all(self.landmarks[sample]) else 0.1)
        zoom = log_uniform(1.05, 2.1, rng) if aimed_elsewhere else log_uniform(0.75, 1.25, rng)
        centre = SOURCE_PX * (0.5 + rng.uniform(-1, 1, 2) * ([0.36, 0.15] if aimed_elsewhere else 0.04))
        angle = rng.normal(0, 10) + (rng.choice([90, 180, 270]) if rng.random() < 0.12 else 0)
        matrix = cv2.getRotationMatrix2D(centre.tolist(), angle, zoom * THUMBNAIL_PX / SOURCE_PX)
        matrix[:, 2] -= centre
        matrix[0] *= rng.choice([-1, 1])
        matrix[:, 2] += THUMBNAIL_PX / 2
        warped = cv2.warpAffine(self.shrunk[sample], matrix, (THUMBNAIL_PX,) * 2)
        retina = (warped[..., 3] == 255) & _aperture(rng, aimed_elsewhere)
        depth = cv2.distanceTransform(np.pad(retina, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        heat = np.zeros((2, HEAT_PX**2 + 1))
        for row, point in zip(heat, self.landmarks[sample], strict=True):
            if point:
                x, y = matrix @ [*(np.multiply(point, SOURCE_PX / VIEW_PX) - 0.5), 1] + 0.5
                row[:] = _heat_target(x, y, depth)
        pixels, diseased = _relit(warped[..., :3], rng), None if aimed_elsewhere else sample.other_disease
        if rng.random() < 0.1:
            pixels, diseased = _with_blots(pixels, rng), diseased or None
        if rng.random() < 0.06:
            mark = cv2.resize(drawn_mark(2 * THUMBNAIL_PX, rng), pixels.shape[:2], interpolation=cv2.INTER_AREA)[
                ..., None
            ]
            pixels = (pixels + mark * (ink(rng) - pixels)).astype(np.uint8)
        if rng.random() < 0.3:  # a landmark that is hidden is still where it was
            pixels, diseased = obscured(pixels, any_obstacle(rng), rng).pixels, diseased and None
        return thumbnail_of(pixels, retina), heat, np.array([True, True, diseased], float)

    def _impostor(self, wide: bool, rng: Rng) -> Row:
        """Retinas that aren't one field of one eye, or else no fundus at all."""
        verdicts = [True, False, None] if wide else [False, None, None]
        if wide and rng.random() < 0.25:  # drawn in the same way, so that only its scale tells a wide picture
            picture, verdicts = ultra_widefield(self.retinas, rng, ONE_FIELD_SHARES), [True, True, None]
        elif not wide and len(self.not_fundus) and rng.random() < 0.1:
            picture = disguised(pick(self.not_fundus, rng), rng)
        else:
            picture = pick(WIDE_KINDS if wide else TRAINED_KINDS, rng)(self.retinas, rng)
        try:
            view = view_of(open_photo(picture))
        except MedVQAError:  # it looked like two eyes, and would be refused before reaching the network
            return self._impostor(wide, rng)
        if wide and view.frame.side < 0.7 * max(picture.shape):  # one tile was cut out, which is one field
            return self._impostor(wide, rng)
        pixels = cv2.resize(view.pixels, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA)
        if rng.random() < 0.8:  # at the size at which a fundus is, or sharpness would give it away
            pixels = _relit(blurred(pixels, 0.45), rng)
        return thumbnail_of(pixels, view.retina), np.zeros((2, HEAT_PX**2 + 1)), np.array(verdicts, float)

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        overview = network(batch["images"])
        landmarks = -(batch["heat"] * overview.heat.float().log_softmax(2)).sum(2).mean()
        truths = batch["verdicts"][:, : overview.verdicts.shape[1]]
        known = truths.isfinite().float()
        verdicts = F.binary_cross_entropy_with_logits(
            overview.verdicts.float(), truths.nan_to_num(), known, reduction="sum"
        )
        return landmarks + 0.7 * verdicts / len(truths)

    def validate(self) -> float:
        """How near the landmarks are found, from 0 (HIT_VIEW_PX away) to 1, less the share of wrong verdicts."""
        errors, mistakes = [], []
        for sample in self.validation:
            [heat], [verdicts] = _overviews(self.network, [self.shrunk[sample]])
            truths = (True, True, sample.other_disease)
            mistakes.append(any(truth not in (None, logit > 0) for truth, logit in zip(truths, verdicts, strict=False)))
            if sample.fovea:
                found = [locate(landmark).point for landmark in heat]
                errors.append(np.linalg.norm(np.subtract(found, np.array([sample.disc, sample.fovea])), axis=1))
        log.info("overview: disc off by %.1f and fovea by %.1f view pixels", *np.mean(errors, axis=0))
        return float(1 - np.minimum(np.array(errors) / HIT_VIEW_PX, 1).mean() - np.mean(mistakes))


def with_new_verdicts(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """An overview network's weights, with each verdict that it lacks starting out undecided."""
    added = LANDMARKS + len(VERDICTS) - len(weights["verdicts.bias"])
    weight, bias = F.pad(weights["verdicts.weight"], (0, 0, 0, added)), F.pad(weights["verdicts.bias"], (0, added))
    return {**weights, "verdicts.weight": weight, "verdicts.bias": bias}


@torch.no_grad()
def _overviews(network: nn.Module, shrunk: list[np.ndarray]) -> list[np.ndarray]:
    """The heat maps, and the verdicts."""
    images = np.stack([thumbnail_of(layers[..., :3], layers[..., 3] == 255) for layers in shrunk])
    return [part.float().cpu().numpy() for part in network(torch.from_numpy(images).to(next(network.parameters())))]


def _agreed_landmarks(teacher: nn.Module, layers: np.ndarray) -> tuple[Point | None, Point | None]:
    """The disc and the fovea, each if it is surely found at one place in the photo and in its mirror image."""
    heats, _ = _overviews(teacher, [layers, layers[:, ::-1].copy()])

    def agreed(plain: Landmark, mirrored: Landmark) -> Point | None:
        x, y = VIEW_PX - mirrored.point[0], mirrored.point[1]
        sure = min(plain.certainty, mirrored.certainty) > SURE and math.dist(plain.point, (x, y)) < HIT_VIEW_PX / 2
        return ((plain.point[0] + x) / 2, (plain.point[1] + y) / 2) if sure else None

    disc, fovea = (agreed(locate(plain), locate(mirrored)) for plain, mirrored in zip(*heats, strict=True))
    return disc, fovea


def _with_blots(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    """Dark and pale patches, as large haemorrhages and scars are, which must not pass for the fovea and the disc."""
    cover = np.zeros(pixels.shape[:2], np.float32)
    for centre in rng.normal(THUMBNAIL_PX / 2, 30, (rng.integers(1, 5), 2)).astype(int).tolist():
        cv2.ellipse(cover, centre, rng.integers(3, 16, 2).tolist(), rng.uniform(0, 180), 0, 360, 1, -1)
    cover = np.clip(blurred(cover, rng.uniform(1, 4)) * (1.3 + 0.5 * smooth_noise(THUMBNAIL_PX, 7, rng)), 0, 1)
    change = np.array(pick([(-0.3, -0.55, -0.4), (-0.3, -0.55, -0.4), (0.3, 0.8, 0.6)], rng)) * rng.uniform(0.5, 1.3)
    return np.clip(pixels * (1 + cover[..., None] * change), 0, 255).astype(np.uint8)


def _shrunk(sample: Sample) -> np.ndarray:
    """RGB, with the retina's mask as a fourth channel."""
    return cv2.resize(sample.layers, (SOURCE_PX, SOURCE_PX), interpolation=cv2.INTER_AREA)


def _aperture(rng: Rng, aimed_elsewhere: bool) -> np.ndarray:
    y, x = np.indices((THUMBNAIL_PX, THUMBNAIL_PX)) / THUMBNAIL_PX - 0.5
    aperture = np.hypot(x, y) < rng.choice([0.5, 0.5, 0.55, 1])
    if aimed_elsewhere and rng.random() < 0.4:
        aperture &= np.abs(x) < rng.uniform(0.2, 0.45)
    elif rng.random() < 0.15:
        aperture &= np.abs(y) < rng.uniform(0.3, 0.45)
    return aperture


def _heat_target(x: float, y: float, depth: np.ndarray) -> np.ndarray:
    inside = 0 <= x < THUMBNAIL_PX and 0 <= y < THUMBNAIL_PX and depth[int(y), int(x)]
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
    height, width = light.shape[:2]
    side = max(height, width)
    shading, patches = (smooth_noise(side, grain * side, rng)[:height, :width, None] for grain in (0.45, 0.35))
    light *= np.exp(rng.normal(0, 0.25, 3)).astype(np.float32) * np.exp(rng.uniform(0, 0.3) * shading)
    if rng.random() < 0.25:  # glare or a coloured fringe
        light += np.clip(patches - 0.8, 0, 1) * rng.uniform(0, 0.5, 3)
    soft = blurred(light, rng.uniform(0.5, 2.5 if rng.random() < 0.2 else 0.9))
    light += rng.choice([-1, 0, *rng.uniform(0, 2, 2)]) * (light - soft)
    light += rng.standard_normal(light.shape, np.float32) * rng.uniform(0, 0.008)
    return np.clip(light * 255, 0, 255).astype(np.uint8)
