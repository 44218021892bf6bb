"""The network that looks at the whole picture: is it a fundus, and where are the disc and the fovea?"""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from medvqa.networks.swin import STAGE_WIDTHS, SwinPyramid, channels_first, conv_block
from medvqa.retina.view import VIEW_PX

OVERVIEW_PX = 168
HEAT_PX = OVERVIEW_PX // 4
FEATURES = STAGE_WIDTHS[-1]
PEAK_RADIUS_CELLS = 3


class Overview(NamedTuple):
    heat: Tensor  # (N, 2, HEAT_PX² + 1) logits for the disc and the fovea: each cell, then "not in the picture"
    fundus: Tensor  # (N,) logit
    features: Tensor  # (N, FEATURES)


class OverviewNetwork(nn.Module):
    def __init__(self, depths: list[int]) -> None:
        super().__init__()
        self.swin = SwinPyramid(depths, width=48)
        self.heat = nn.Sequential(conv_block(48, 32), nn.Conv2d(32, 2, 3, padding=1))
        self.norm = nn.LayerNorm(FEATURES)
        self.verdicts = nn.Linear(FEATURES, 3)

    def forward(self, images: Tensor) -> Overview:
        """`images` is (N, OVERVIEW_PX, OVERVIEW_PX, 3), from `overview_input`."""
        merged, tokens = self.swin(self.swin.patch_embed(channels_first(images)))
        features = self.norm(tokens).mean((1, 2))
        verdicts = self.verdicts(features)
        # Starts level with all the cells together.
        absent = verdicts[:, :2, None] + 2 * np.log(HEAT_PX)
        return Overview(torch.cat([self.heat(merged).flatten(2), absent], dim=2), verdicts[:, 2], features)


def overview_input(pixels: np.ndarray, retina: np.ndarray) -> np.ndarray:
    """Shrink a view, and remove its overall colour, brightness and contrast, and most of its shading."""
    size = (OVERVIEW_PX, OVERVIEW_PX)
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    inside = (cv2.resize(retina.astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA) == 255).astype(np.float32)
    weight = inside[..., None]
    area = inside.sum() + 1e-6
    centred = (small - (small * weight).sum((0, 1)) / area) * weight
    shading = cv2.blur(centred, (35, 35)) / (cv2.blur(inside, (35, 35))[..., None] + 1e-6)
    detail = (centred - 0.75 * shading) * weight
    return np.arcsinh(detail / (1.2 * np.abs(detail).sum() / (3 * area) + 0.2))


def locate(heat: np.ndarray) -> tuple[tuple[float, float], float]:
    """From one landmark's logits: its (x, y) in view pixels, and the odds of that against its absence, from 0 to 1."""
    odds = np.exp(heat - heat.max())
    cells = (odds[:-1] / odds.sum()).reshape(HEAT_PX, HEAT_PX) + 1e-20
    peak_y, peak_x = np.unravel_index(cv2.blur(cells, (3, 3)).argmax(), cells.shape)
    y, x = np.indices(cells.shape)
    near = cells * (np.hypot(x - peak_x, y - peak_y) <= PEAK_RADIUS_CELLS)
    centre = [float((np.average(axis, weights=near) + 0.5) * VIEW_PX / HEAT_PX) for axis in (x, y)]
    return (centre[0], centre[1]), float(near.sum() / (near.sum() + odds[-1] / odds.sum()))
