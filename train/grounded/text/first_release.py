"""Fusing the question stage of a format-1 run, whose checkpoints have transformers' names and no tagger."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from medvqa.answers.query import FORMS_ABOUT_A_FINDING, Query
from medvqa.inference.text.migration import FIRST_LABELS, first_weights_migrated
from medvqa.inference.text.reader import QuestionReader, query_of
from train.engine.loop import Batch, Task
from train.engine.storage import Weights
from train.grounded.text.sampling import validation_questions
from train.grounded.text.scoring import share_understood
from train.grounded.text.task import UNLABELLED

BATCH_SIZE = 32


class FirstReleaseTask(Task):
    """Its network holds the weights as they are stored, and `reader`'s runs them.

    A run doesn't store its vocabulary, so `reader` brings today's, with the same untrained embeddings.
    Scores and batches come from the validation questions that the old labels can express.
    """

    def __init__(self, stored: Weights, electra: dict[str, Any], reader: QuestionReader) -> None:
        super().__init__(_module_of(stored))
        self.electra, self.reader = electra, reader
        forms, findings, places = FIRST_LABELS["question_heads"].values()
        self.labels: dict[Query, tuple[int, ...]] = {}
        for form_index, form in enumerate(forms):
            for finding, place in np.ndindex(len(findings), len(places)):
                indices = (finding, place) if form in FORMS_ABOUT_A_FINDING else (UNLABELLED, UNLABELLED)
                self.labels[query_of(form, "", [], [], [findings[finding], places[place]])] = (form_index, *indices)
        self.questions = [(text, query) for text, query in validation_questions() if query in self.labels]

    def batch(self, index: int, rng: np.random.Generator) -> Batch:
        chosen = [self.questions[number] for number in rng.integers(len(self.questions), size=BATCH_SIZE)]
        tokens = [torch.tensor(self.reader.encoder.encode(text).tokens) for text, _ in chosen]
        return {
            "tokens": nn.utils.rnn.pad_sequence(tokens, batch_first=True),
            "positions": nn.utils.rnn.pad_sequence([torch.arange(len(row)) for row in tokens], batch_first=True),
            "labels": torch.tensor([self.labels[query] for _, query in chosen]),
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        logits = functional_call(self.reader.network, self._migrated(), (batch["tokens"], batch["positions"]))
        pairs = zip(logits.heads.values(), batch["labels"].T, strict=True)
        return torch.stack([F.cross_entropy(found[:, 0], meant, reduction="sum") for found, meant in pairs]).mean()

    def validate(self) -> float:
        self.reader.network.load_state_dict(self._migrated())
        return share_understood(self.reader, [(text, (query,)) for text, query in self.questions])

    def _migrated(self) -> Weights:
        weights = first_weights_migrated(dict(self.network.named_parameters()), self.electra)
        weights["electra.pieces.weight"] = self.reader.network.to(self.device).eval().electra.pieces.weight
        return {name: value.to(self.device) for name, value in weights.items()}


def _module_of(weights: Weights) -> nn.Module:
    """A module with no forward pass, whose parameters have these dotted names."""
    root = nn.Module()
    for name, value in weights.items():
        *path, leaf = name.split(".")
        module = root
        for part in path:
            if part not in dict(module.named_children()):
                module.add_module(part, nn.Module())
            module = module.get_submodule(part)
        module.register_parameter(leaf, nn.Parameter(value.float()))
    return root
