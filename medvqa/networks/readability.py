"""The network that maps where a lesion would be seen, and what is in the way elsewhere."""

import torch
from torch import Tensor, nn

from medvqa.findings import Obstacle
from medvqa.networks.swin import channels_first, conv_block, doubled
from medvqa.retina.texture import TEXTURE_FEATURES


class ReadabilityNetwork(nn.Module):
    """A small U-Net. It needs the context, since a healthy fovea is as dark and as plain as a shadow."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv_block(TEXTURE_FEATURES, 32, kernel=1), conv_block(32, 32, kernel=4, stride=2))
        self.coarse = nn.Sequential(conv_block(32, 48, kernel=4, stride=2), conv_block(48, 48), conv_block(48, 32))
        self.overall = nn.Conv2d(32, 32, 1)
        self.head = nn.Sequential(conv_block(64, 32), nn.Conv2d(32, 1 + len(Obstacle), 1))

    def forward(self, texture: Tensor) -> Tensor:
        """(N, H, W, TEXTURE_FEATURES) to (N, 1 + Obstacles, H/2, W/2) logits: readable, then each obstacle."""
        fine = self.fine(channels_first(texture))
        coarse = self.coarse(fine)
        coarse = coarse + self.overall(coarse.mean((2, 3), keepdim=True))
        return self.head(torch.cat([fine, doubled(coarse)], dim=1))
