"""The paper's model (Al-Hadhrami et al., 2023): the masked photo through Swin, the question through ELECTRA, an MLP."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import PreTrainedModel

ANSWERS = ("0", "1", "2", "no", "yes")
HIDDEN_UNITS = 128
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class PaperNetwork(nn.Module):
    def __init__(self, swin: PreTrainedModel, electra: PreTrainedModel, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.swin = swin
        self.electra = electra
        self.tokenizer = tokenizer
        self.tokenizer.enable_padding()
        self.side: int = swin.config.image_size
        self.head = nn.Sequential(
            nn.Linear(swin.num_features + electra.config.hidden_size, HIDDEN_UNITS),
            nn.LeakyReLU(0.01),
            nn.Dropout(0.1),
            nn.LayerNorm(HIDDEN_UNITS),
            nn.Linear(HIDDEN_UNITS, len(ANSWERS)),
        )

    def inputs(
        self, pictures: Sequence[np.ndarray], masks: Sequence[np.ndarray], questions: Sequence[str]
    ) -> dict[str, Tensor]:
        """The arguments of `forward`. Each distinct question is encoded once."""
        distinct, which = np.unique([question.lower() for question in questions], return_inverse=True)
        return {
            "pictures": torch.from_numpy(np.stack(pictures)),
            "masks": torch.from_numpy(np.stack(masks)),
            "tokens": torch.tensor([encoding.ids for encoding in self.tokenizer.encode_batch(distinct.tolist())]),
            "which": torch.from_numpy(which),
        }

    def forward(self, pictures: Tensor, masks: Tensor, tokens: Tensor, which: Tensor) -> Tensor:
        """(N, side, side, 3) uint8 pictures and (N, side, side) bool masks to (N, ANSWERS) logits."""
        pixels = normalised(pictures, IMAGENET_MEAN, IMAGENET_STD) * masks[..., None]
        image = self.swin(pixels.permute(0, 3, 1, 2)).pooler_output
        text = self.electra(tokens, attention_mask=tokens != 0).last_hidden_state[:, 0]
        return self.head(torch.cat([image, text[which]], dim=1))

    @property
    def encoders(self) -> dict[str, nn.Module]:
        return {"image": self.swin, "text": self.electra}

    @property
    def config(self) -> dict[str, Any]:
        configs = {"swin": self.swin.config, "electra": self.electra.config}
        return {name: config.to_diff_dict() for name, config in configs.items()}


def normalised(pictures: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """From (..., 3) uint8. Channel by channel, since copying the constants to a GPU would make it wait."""
    return torch.stack([(pictures[..., c] / 255 - mean[c]) / std[c] for c in range(3)], dim=-1)
