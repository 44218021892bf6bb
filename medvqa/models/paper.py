"""The paper's model (Al-Hadhrami et al., 2023): the masked photo through Swin, the question through ELECTRA, an MLP."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import ElectraConfig, ElectraModel, SwinConfig, SwinModel

from medvqa.answer import Answer
from medvqa.checkpoint import Checkpoint
from medvqa.device import mixed_precision
from medvqa.field import view_of
from medvqa.model import Model
from medvqa.photo import Photo
from medvqa.question import Place
from medvqa.reading import Reading, no_region_chosen
from medvqa.region import Circle, Mask, Region

ANSWERS = ("0", "1", "2", "no", "yes")
HIDDEN_UNITS = 128
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NO_EVIDENCE = (
    "The paper's model has no evidence map or answerability score, and gives one of its five answers to anything."
)


class PaperNetwork(nn.Module):
    def __init__(self, swin: SwinModel, electra: ElectraModel, tokenizer: Tokenizer) -> None:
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

    def parts(self) -> dict[str, nn.Module]:
        return {"image": self.swin, "text": self.electra, "head": self.head}

    def config(self) -> dict[str, Any]:
        configs = {"swin": self.swin.config, "electra": self.electra.config}
        return {name: config.to_diff_dict() for name, config in configs.items()}


def normalised(pictures: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """From (..., 3) uint8. Channel by channel, since copying the constants to a GPU would make it wait."""
    return torch.stack([(pictures[..., c] / 255 - mean[c]) / std[c] for c in range(3)], dim=-1)


def squashed(photo: Photo, side: int) -> np.ndarray:
    return cv2.resize(photo.pixels, (side, side), interpolation=cv2.INTER_AREA)


def squashed_mask(region: Circle | Mask | None, photo_size: tuple[int, int], side: int) -> np.ndarray:
    if region is None:
        return np.ones((side, side), bool)
    if isinstance(region, Mask):
        return cv2.resize(region.pixels.astype(np.uint8) * 255, (side, side), interpolation=cv2.INTER_AREA) > 127
    x, y = ((np.arange(side) + 0.5) * length / side for length in photo_size)
    return np.hypot(x - region.x, (y - region.y)[:, None]) <= region.radius


class PaperModel(Model):
    summary = f"The paper recipe is answering. {NO_EVIDENCE}"

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        super().__init__(checkpoint, device)
        config = checkpoint.description["config"]
        # A config may name an attention kernel to download and run, so the choice isn't left to it.
        swin = SwinModel(SwinConfig(**{**config["swin"], "attn_implementation": "sdpa"}))
        electra = ElectraModel(ElectraConfig(**{**config["electra"], "attn_implementation": "sdpa"}))
        self.network = PaperNetwork(swin, electra, Tokenizer.from_str(checkpoint.vocabulary))
        for name, part in self.network.parts().items():
            part.load_state_dict(checkpoint.weights[name])
        self.network.to(device).eval()

    def _prepare(self, photo: Photo) -> Reading:
        return PaperReading(photo.size, view_of(photo), None, self.network, squashed(photo, self.network.side))

    def _read(self, prepared: Sequence[Reading]) -> Sequence[Reading]:
        return prepared  # its networks need the question


@dataclass(frozen=True, eq=False)
class PaperReading(Reading):
    network: PaperNetwork
    picture: np.ndarray

    @torch.inference_mode()
    def _answer(self, question: str, region: Region | None) -> Answer:
        if region is None and re.search(r"\bthis region\b", question, re.IGNORECASE):
            raise no_region_chosen()
        if isinstance(region, Place) and region is not Place.WHOLE:
            return Answer(
                None,
                None,
                None,
                "",
                "The paper's model finds no landmarks, so mark the region with a circle or a mask.",
            )
        mask = squashed_mask(None if isinstance(region, Place) else region, self.photo_size, self.network.side)
        if not mask.any():
            return Answer(None, None, None, "", "That region is outside the photo or too small for the paper's model.")
        device = next(self.network.parameters()).device
        inputs = self.network.inputs([self.picture], [mask], [question])
        with mixed_precision(device):
            logits = self.network(**{name: value.to(device) for name, value in inputs.items()})
        confidence, index = logits[0].float().softmax(0).max(0)
        value = ANSWERS[int(index)]
        words = f"DME risk grade {value}" if value.isdigit() else value.capitalize()
        return Answer(value, round(float(confidence), 4), None, "", f"{words}. {NO_EVIDENCE}")
