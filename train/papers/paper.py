"""The paper recipe: Swin-base and ELECTRA-base, fine-tuned on DME VQA and fused by greedy soup."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoTokenizer, ElectraModel, SwinModel

from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.inference.paper import squashed, squashed_mask
from medvqa.networks.paper import ANSWERS, PaperNetwork
from train.data.items import Item, read_items
from train.engine.defaults import ELECTRA, SWIN
from train.engine.loop import Batch
from train.engine.pretrained import downloading, pretrained_encoder
from train.engine.recipe import INITIAL_SEED, EpochRecipe, EpochTask

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(EpochRecipe):
    name = "paper"
    soup_name = "swin + electra"
    image_encoder: str = SWIN
    text_encoder: str = ELECTRA

    def task(self, on_validation: bool = False) -> "PaperTask":
        if not self.data.is_dir():
            raise MedVQAError(f"{self.data} isn't a folder in the DME VQA layout.")
        training, validation = read_items(self.data, "train"), self.sample(read_items(self.data, "val"))
        swin = pretrained_encoder(self.image_encoder, SwinModel)
        electra = pretrained_encoder(self.text_encoder, ElectraModel)
        with downloading(self.text_encoder):
            tokenizer = AutoTokenizer.from_pretrained(self.text_encoder).backend_tokenizer
        torch.manual_seed(INITIAL_SEED)
        return PaperTask(
            self, PaperNetwork(swin, electra, tokenizer), validation if on_validation else training, validation
        )


class PaperTask(EpochTask):
    network: PaperNetwork

    def __init__(
        self, recipe: PaperRecipe, network: PaperNetwork, training: list[Item], validation: list[Item]
    ) -> None:
        super().__init__(network)
        self.recipe, self.whole_network, self.size = recipe, network, len(training)
        self.training, self.validation = training, validation
        items = dict.fromkeys(training + validation)
        if unknown := {item.expected for item in items} - set(ANSWERS):
            raise MedVQAError(f"The data has the answer {min(unknown)!r}, and the model's are {', '.join(ANSWERS)}.")
        log.info("decoding the photos and masks of %d questions", len(items))
        self.pictures: dict[Path, np.ndarray] = {}
        self.masks: dict[Item, np.ndarray] = {}
        for item in items:
            try:
                if item.image not in self.pictures:
                    self.pictures[item.image] = squashed(open_photo(item.image), network.side)
                self.masks[item] = np.packbits(squashed_mask(item.open_region(), (1, 1), network.side), axis=1)
            except MedVQAError as error:
                raise MedVQAError(f"{item.region if item.image in self.pictures else item.image}: {error}") from None

    def batch(self, index: int, rng: np.random.Generator) -> Batch:
        return self._batch_of([self.training[example] for example in self.examples_of(index)])

    def _batch_of(self, items: list[Item]) -> Batch:
        masks = [np.unpackbits(self.masks[item], axis=1, count=self.network.side).view(bool) for item in items]
        inputs = self.network.inputs(
            [self.pictures[item.image] for item in items], masks, [item.question for item in items]
        )
        return {**inputs, "answers": torch.tensor([ANSWERS.index(item.expected) for item in items])}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return F.cross_entropy(_logits(network, batch), batch["answers"])

    def validate(self) -> float:
        """Accuracy."""
        right = torch.zeros((), device=self.device)
        for start in range(0, len(self.validation), size := self.recipe.piece_size):
            batch = send_to_device(self._batch_of(self.validation[start : start + size]), self.device)
            right += (_logits(self.network, batch).argmax(1) == batch["answers"]).sum()
        return float(right) / len(self.validation)


def _logits(network: nn.Module, batch: Batch) -> Tensor:
    return network(batch["pictures"], batch["masks"], batch["tokens"], batch["which"]).float()
