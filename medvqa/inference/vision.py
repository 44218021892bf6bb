"""Running the image networks on views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from medvqa.findings import (
    CERTAIN,
    MAP_PX,
    Point,
)
from medvqa.inference.device import mixed_precision, sent_to
from medvqa.networks.lesions import CHANNELS, SIDE_MULTIPLE, LesionNetwork
from medvqa.networks.overview import OverviewNetwork, locate, overview_input
from medvqa.networks.swin import fold_batch_norms
from medvqa.retina.contrast import contrast_of
from medvqa.retina.quality import Quality, quality_of
from medvqa.retina.view import VIEW_PX, View


@dataclass(frozen=True, eq=False)
class Prepared:
    """A view as the networks take it."""

    view: View
    contrast: np.ndarray
    quality: Quality
    overview: np.ndarray


@dataclass(frozen=True, eq=False)
class OverviewResult:
    """What can be told of a view without searching it for lesions, before any threshold."""

    view: View
    quality: Quality
    fundus: float  # logit
    disc: tuple[Point, float]  # with its probability
    fovea: tuple[Point, float]
    features: np.ndarray  # (FEATURES,)


@dataclass(frozen=True, eq=False)
class Prediction:
    overview: OverviewResult
    logits: np.ndarray  # (CHANNELS, MAP_PX, MAP_PX)


class ImageReader:
    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], device: torch.device) -> None:
        self.device = device
        self.lesions = LesionNetwork(config["lesion_depths"])
        self.overview = OverviewNetwork(config["overview_depths"])
        networks = nn.ModuleDict({"lesions": self.lesions, "overview": self.overview})
        networks.load_state_dict(weights)
        networks.to(device).eval().requires_grad_(False)
        fold_batch_norms(networks)
        networks.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def overviews(self, views: Sequence[Prepared]) -> list[OverviewResult]:
        with mixed_precision(self.device):
            overview = self.overview(self._batch_of([one.overview for one in views]))
        return [
            OverviewResult(one.view, one.quality, float(fundus), locate(heat[0]), locate(heat[1]), features)
            for one, heat, fundus, features in zip(
                views, *(part.float().cpu().numpy() for part in overview), strict=True
            )
        ]

    @torch.inference_mode()
    def lesion_logits(self, contrasts: Sequence[np.ndarray]) -> np.ndarray:
        """(N, CHANNELS, MAP_PX, MAP_PX). Only views of one height share a pass, since padding would change them."""
        logits = np.full((len(contrasts), len(CHANNELS), MAP_PX, MAP_PX), -CERTAIN, np.float32)
        spans = [_lit_rows(contrast) for contrast in contrasts]
        for height in {height for _, height in spans} - {0}:
            tops = {index: top for index, (top, its_height) in enumerate(spans) if its_height == height}
            with mixed_precision(self.device):
                found = self.lesions(self._batch_of([contrasts[at][top : top + height] for at, top in tops.items()]))
            for (index, top), rows in zip(tops.items(), found.float().cpu().numpy(), strict=True):
                logits[index, :, top // 2 : (top + height) // 2] = rows
        return logits

    def predict(self, view: View) -> Prediction:
        """All that the networks make of a view, for setting and measuring thresholds."""
        prepared = prepare(view)
        return Prediction(self.overviews([prepared])[0], self.lesion_logits([prepared.contrast])[0])

    def _batch_of(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return sent_to(self.device, torch.from_numpy(np.stack(arrays)))


def prepare(view: View) -> Prepared:
    contrast = contrast_of(view)
    return Prepared(view, contrast.pixels, quality_of(view, contrast), overview_input(view.pixels, view.retina))


def _lit_rows(contrast: np.ndarray) -> tuple[int, int]:
    """The top and height of what is worth searching: many cameras cut the field off above and below."""
    lit = np.flatnonzero(contrast[:, ::8, 1].any(axis=1))
    if not len(lit):
        return 0, 0
    height = min(VIEW_PX, -(-(lit[-1] + 2 - lit[0]) // SIDE_MULTIPLE) * SIDE_MULTIPLE)
    return min(lit[0], VIEW_PX - height) // 2 * 2, height
