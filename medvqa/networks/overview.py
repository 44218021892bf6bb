"""The network that looks at the whole picture: what it shows, and where the disc and the fovea are."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from medvqa.networks.swin import STAGE_WIDTHS, SwinPyramid, channels_first, conv_block
from medvqa.retina.thumbnail import THUMBNAIL_PX

HEAT_PX = THUMBNAIL_PX // 4
LANDMARKS = 2
# Of a new network; a checkpoint names its own. "one_field" is false of a montage or an ultra-widefield picture.
VERDICTS = ("fundus", "one_field", "other_disease")


class Overview(NamedTuple):
    heat: Tensor  # (N, 2, HEAT_PX² + 1) logits for the disc and the fovea: each cell, then "not in the picture"
    verdicts: Tensor  # (N, verdicts) logits


class OverviewNetwork(nn.Module):
    def __init__(self, depths: list[int], verdicts: int = len(VERDICTS)) -> None:
        super().__init__()
        self.swin = SwinPyramid(depths, width=48)
        self.heat = nn.Sequential(conv_block(48, 32), nn.Conv2d(32, LANDMARKS, 3, padding=1))
        self.norm = nn.LayerNorm(STAGE_WIDTHS[-1])
        self.verdicts = nn.Linear(STAGE_WIDTHS[-1], LANDMARKS + verdicts)

    def forward(self, thumbnails: Tensor) -> Overview:
        """`thumbnails` is (N, THUMBNAIL_PX, THUMBNAIL_PX, 3), from `thumbnail_of`."""
        merged, tokens = self.swin(self.swin.patch_embed(channels_first(thumbnails)))
        verdicts = self.verdicts(self.norm(tokens).mean((1, 2)))
        absent = verdicts[:, :LANDMARKS, None] + 2 * math.log(HEAT_PX)  # starts level with all the cells together
        return Overview(torch.cat([self.heat(merged).flatten(2), absent], dim=2), verdicts[:, LANDMARKS:])
