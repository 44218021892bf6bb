"""Answering with the paper's model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from tokenizers import Tokenizer

from medvqa.answers.answer import Answer
from medvqa.answers.query import Place
from medvqa.answers.reading import Reading, no_region_chosen
from medvqa.files.photo import Photo
from medvqa.inference.checkpoint import Checkpoint
from medvqa.inference.device import mixed_precision, running_on
from medvqa.inference.encoders import encoder_from
from medvqa.inference.model import Model
from medvqa.networks.paper import ANSWERS, PaperNetwork
from medvqa.region import Circle, Mask, Region
from medvqa.retina.view import view_of

NO_EVIDENCE = (
    "The paper's model has no evidence map or answerability score, and gives one of its five answers to anything."
)


def squashed(photo: Photo, side: int) -> np.ndarray:
    """The whole photo as (side, side, 3) uint8, whatever its proportions."""
    return cv2.resize(photo.pixels, (side, side), interpolation=cv2.INTER_AREA)


def squashed_mask(region: Circle | Mask | None, photo_size: tuple[int, int], side: int) -> np.ndarray:
    """(side, side) bool, to lay over `squashed`. A circle is in the pixels of a photo of (width, height)."""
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
        swin = encoder_from(config["swin"], checkpoint.weights["image"], attention="sdpa")
        electra = encoder_from(config["electra"], checkpoint.weights["text"], attention="sdpa")
        self.network = PaperNetwork(swin, electra, Tokenizer.from_str(checkpoint.vocabulary))
        self.network.head.load_state_dict(checkpoint.weights["head"])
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
        with running_on(device), mixed_precision(device):
            logits = self.network(**{name: value.to(device) for name, value in inputs.items()}).cpu()
        confidence, index = logits[0].float().softmax(0).max(0)
        value = ANSWERS[int(index)]
        words = f"DME risk grade {value}" if value.isdigit() else value.capitalize()
        return Answer(value, round(float(confidence), 4), None, "", f"{words}. {NO_EVIDENCE}")
