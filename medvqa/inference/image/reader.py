"""Running the image networks on views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from medvqa.answers.query import Finding
from medvqa.findings import CERTAIN, MAP_PX
from medvqa.inference.device import mixed_precision, sent_to
from medvqa.inference.image.landmarks import Landmark, locate
from medvqa.networks.lesions import SIDE_MULTIPLE, LesionNetwork
from medvqa.networks.overview import OverviewNetwork
from medvqa.networks.readability import ReadabilityNetwork
from medvqa.networks.swin import fold_batch_norms
from medvqa.retina.contrast import contrast_of
from medvqa.retina.texture import texture_of
from medvqa.retina.thumbnail import thumbnail_of
from medvqa.retina.view import VIEW_PX, View


@dataclass(frozen=True, eq=False)
class Prepared:
    """A view as the networks take it."""

    view: View
    contrast: np.ndarray
    thumbnail: np.ndarray
    texture: np.ndarray


@dataclass(frozen=True, eq=False)
class OverviewResult:
    """What can be told of a view without searching it for lesions, before any threshold."""

    verdicts: dict[str, float]  # logits
    disc: Landmark
    fovea: Landmark
    readability: np.ndarray  # (1 + Obstacles, 28, 28) logits over the view: readable, then each obstacle


def image_networks(config: dict[str, Any]) -> nn.ModuleDict:
    """The untrained networks that a checkpoint's `config` describes."""
    return nn.ModuleDict(
        {
            "lesions": LesionNetwork(config["lesion_depths"], len(config["channels"])),
            "overview": OverviewNetwork(config["overview_depths"], len(config["verdicts"])),
            "readability": ReadabilityNetwork(),
        }
    )


class ImageReader:
    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], device: torch.device) -> None:
        self.device = device
        self.channels = [Finding(name) for name in config["channels"]]
        self.verdicts: list[str] = config["verdicts"]
        self.networks = image_networks(config)
        self.networks.load_state_dict(weights)
        self.networks.to(device).eval().requires_grad_(False)
        fold_batch_norms(self.networks)
        self.networks.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def overviews(self, views: Sequence[Prepared]) -> list[OverviewResult]:
        with mixed_precision(self.device):
            heats, verdicts = self.networks["overview"](_batch_of([one.thumbnail for one in views], self.device))
        maps = self.networks["readability"](_batch_of([one.texture for one in views], self.device))
        parts = (part.float().cpu().numpy() for part in (heats, verdicts, maps))
        return [
            OverviewResult(dict(zip(self.verdicts, said.tolist(), strict=True)), locate(heat[0]), locate(heat[1]), seen)
            for heat, said, seen in zip(*parts, strict=True)
        ]

    def lesion_maps(self, views: Sequence[Prepared]) -> list[dict[Finding, np.ndarray]]:
        """For each view, each channel's (MAP_PX, MAP_PX) logits."""
        logits = lesion_logits(self.networks["lesions"], [one.contrast for one in views])
        return [dict(zip(self.channels, maps, strict=True)) for maps in logits]


@torch.inference_mode()
def lesion_logits(network: Any, contrasts: Sequence[np.ndarray]) -> np.ndarray:
    """A LesionNetwork's (N, channels, MAP_PX, MAP_PX) logits for N views' contrast.

    Only views of one height share a pass, since padding would change them.
    """
    device = network.head.weight.device
    logits = np.full((len(contrasts), network.head.out_channels, MAP_PX, MAP_PX), -CERTAIN, np.float32)
    spans = [_lit_rows(contrast) for contrast in contrasts]
    for height in {height for _, height in spans} - {0}:
        tops = {index: top for index, (top, its_height) in enumerate(spans) if its_height == height}
        with mixed_precision(device):
            found = network(_batch_of([contrasts[at][top : top + height] for at, top in tops.items()], device))
        for (index, top), rows in zip(tops.items(), found, strict=True):
            torch.from_numpy(logits[index, :, top // 2 : (top + height) // 2]).copy_(rows)
    return logits


def _batch_of(arrays: Sequence[np.ndarray], device: torch.device) -> Tensor:
    return sent_to(device, torch.from_numpy(np.stack(arrays) if len(arrays) > 1 else arrays[0][None]))


def prepare(view: View) -> Prepared:
    pixels, shares = (
        cv2.resize(layer, (MAP_PX, MAP_PX), interpolation=cv2.INTER_AREA)
        for layer in (view.pixels, view.retina * np.uint8(255))
    )
    retina = shares == 255
    texture = texture_of(cv2.copyTo(pixels, retina.view(np.uint8)), retina)
    return Prepared(view, contrast_of(view).pixels, thumbnail_of(pixels, retina), texture)


def _lit_rows(contrast: np.ndarray) -> tuple[int, int]:
    """The top and height of what is worth searching: many cameras cut the field off above and below."""
    lit = np.flatnonzero(contrast[:, ::8, 1].any(axis=1)).tolist()
    if not lit:
        return 0, 0
    height = min(VIEW_PX, -(-(lit[-1] + 2 - lit[0]) // SIDE_MULTIPLE) * SIDE_MULTIPLE)
    return min(lit[0], VIEW_PX - height) // 2 * 2, height
