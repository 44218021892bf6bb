"""The lesson's task: finding hard exudates in simulated photos from three poor cameras."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
import torch
from sklearn.metrics import average_precision_score
from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.answers.query import Finding
from medvqa.files.photo import open_photo
from medvqa.findings import MAP_PX
from medvqa.inference.device import mixed_precision
from medvqa.networks.lesions import CHANNELS
from medvqa.retina.contrast import contrast_of
from medvqa.retina.view import VIEW_PX, view_of
from medvqa.teaching.camera import COLOURS
from medvqa.teaching.simulated_cases import Eye, drawn
from medvqa.teaching.simulation import Rng
from train.engine.loop import Batch, Task

EXUDATES = CHANNELS.index(Finding.HARD_EXUDATES)
CENTRE_PX = 448  # only the middle of each view is used, which holds the macula
CROP_PX = 160
BATCH_CROPS = 8
ON_EXUDATES_SHARE = 0.5  # of the crops; the rest are anywhere
BLUR_PX = (2.2, 3.0)  # in view pixels
NOISE_LEVELS = (9.0, 13.0)
JPEG_QUALITIES = (10, 18)
EXUDATE_WEIGHT = 10  # against keeping all the other channels as they were


@dataclass(frozen=True)
class Photos:
    contrast: Tensor  # (N, CENTRE_PX, CENTRE_PX, 3), as the lesion network takes it
    exudates: Tensor  # (N, CENTRE_PX / 2, CENTRE_PX / 2): the share of each cell that they cover


@dataclass(frozen=True)
class Variation:
    """How one ingredient's fine-tuning differs from the others'."""

    name: str
    camera: str  # of CAMERAS, which took its training photos
    learning_rate: float
    augmented: bool  # with turned and mirrored crops of varied contrast


def _blurred(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), rng.uniform(*BLUR_PX))


def _noisy(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    noise = rng.uniform(*NOISE_LEVELS) * rng.standard_normal(pixels.shape, np.float32) * (pixels[..., :1] > 0)
    return cv2.add(pixels, noise, dtype=cv2.CV_8U)


def _compressed(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*JPEG_QUALITIES))])[1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)


CAMERAS = {"blurred": _blurred, "noisy": _noisy, "compressed": _compressed}


def simulated_photos(cameras: Sequence[str], each: int, seed: Sequence[int]) -> Photos:
    """`each` eyes from every one of the named CAMERAS. Three in four have exudates, and every other one has drusen."""
    contrasts, masks = [], []
    for camera, number in product(cameras, range(each)):
        rng = np.random.default_rng([*seed, list(CAMERAS).index(camera), number])
        eye = Eye(
            side=rng.choice(["left", "right"]),
            colour=rng.choice(list(COLOURS)),
            nearest_dd=math.inf if number % 4 == 3 else rng.uniform(0.2, 0.9),
            clusters=int(rng.integers(1, 5)),
            ring=rng.random() < 0.3,
            haemorrhages=int(rng.integers(6)),
            drusen=number % 2 == 1,
        )
        pixels, retina = drawn(eye, rng, VIEW_PX)
        photo = open_photo(CAMERAS[camera](pixels, rng))
        view = view_of(photo)
        mask = view.frame.cut(retina.mask(Finding.HARD_EXUDATES).astype(np.float32), photo.size, MAP_PX)
        contrasts.append(_middle(contrast_of(view).pixels, CENTRE_PX))
        masks.append(_middle(mask, CENTRE_PX // 2))
    return Photos(torch.from_numpy(np.stack(contrasts)), torch.from_numpy(np.stack(masks)))


def _middle(pixels: np.ndarray, side: int) -> np.ndarray:
    start = (len(pixels) - side) // 2
    return pixels[start : start + side, start : start + side].copy()


@torch.no_grad()
def logits_of(network: nn.Module, photos: Photos) -> Tensor:
    """(N, channels, CENTRE_PX / 2, CENTRE_PX / 2), on the CPU."""
    device = next(network.eval().parameters()).device
    with mixed_precision(device):
        return torch.cat([network(one.to(device)).float().cpu() for one in photos.contrast.split(1)])


def exudate_score(network: nn.Module, photos: Photos) -> float:
    """The area under the precision-recall curve of exudate pixels, which needs no threshold."""
    found = logits_of(network, photos)[:, EXUDATES]
    return float(average_precision_score((photos.exudates > 0.5).ravel(), found.ravel()))


class LessonTask(Task):
    def __init__(self, network: nn.Module, variation: Variation, training: Photos, validation: Photos) -> None:
        super().__init__(network)
        self.variation, self.training, self.validation = variation, training, validation
        # The true exudates, and for every other channel what the network says before it is fine-tuned.
        self.targets = logits_of(network, training).sigmoid()
        self.targets[:, EXUDATES] = training.exudates
        self.exudate_cells = (training.exudates > 0.5).nonzero().numpy()  # rows of (photo, row, column)

    def batch(self, index: int, rng: Rng) -> Batch:
        contrasts, targets = zip(*(self._crop(rng) for _ in range(BATCH_CROPS)), strict=True)
        return {"contrast": torch.stack(contrasts), "target": torch.stack(targets)}

    def _crop(self, rng: Rng) -> tuple[Tensor, Tensor]:
        cells, side = CENTRE_PX // 2, CROP_PX // 2
        photo, *centre = rng.integers([len(self.targets), cells, cells])
        if rng.random() < ON_EXUDATES_SHARE:
            photo, *centre = rng.choice(self.exudate_cells)
        top, left = np.clip(centre - rng.integers(side // 4, 3 * side // 4, 2), 0, cells - side)
        contrast = self.training.contrast[photo, 2 * top : 2 * (top + side), 2 * left : 2 * (left + side)]
        target = self.targets[photo, :, top : top + side, left : left + side]
        if self.variation.augmented:
            turns = int(rng.integers(4))
            contrast, target = rng.uniform(0.8, 1.25) * contrast.rot90(turns, (0, 1)), target.rot90(turns, (1, 2))
            if rng.random() < 0.5:
                contrast, target = contrast.flip(1), target.flip(2)
        return contrast, target

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        network.eval()  # a few small crops would spoil the batch norms' statistics
        logits = network(batch["contrast"]).float()
        losses = F.binary_cross_entropy_with_logits(logits, batch["target"], reduction="none").mean((0, 2, 3))
        return losses.sum() + (EXUDATE_WEIGHT - 1) * losses[EXUDATES]

    def validate(self) -> float:
        return exudate_score(self.network, self.validation)
