"""The paper's architecture as one would first write it: eager fp32 PyTorch, decoding the file for each question.

Its weights are random, which takes the same time and needs no download.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from transformers import ElectraConfig, ElectraModel, SwinConfig, SwinModel

TOKENS = 12


def plain_pixels(paths: Sequence[Path]) -> Tensor:
    pictures = [
        np.asarray(Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)) for path in paths
    ]
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255


class Baseline(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.swin = SwinModel(SwinConfig(embed_dim=128, depths=[2, 2, 18, 2], num_heads=[4, 8, 16, 32]))
        self.electra = ElectraModel(
            ElectraConfig(embedding_size=768, hidden_size=768, num_attention_heads=12, intermediate_size=3072)
        )
        self.head = nn.Sequential(nn.Linear(1024 + 768, 128), nn.LeakyReLU(), nn.LayerNorm(128), nn.Linear(128, 5))

    def forward(self, paths: Sequence[Path]) -> Tensor:
        device = self.swin.device
        text = self.electra(torch.randint(1000, 2000, (len(paths), TOKENS), device=device)).last_hidden_state[:, 0]
        return self.head(torch.cat([self.swin(plain_pixels(paths).to(device)).pooler_output, text], dim=1))

    @torch.no_grad()
    def answer(self, path: Path) -> int:
        return int(self([path]).argmax())
