"""The network that reads a question: ELECTRA's first layers, with one head for each part of a Query."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from tokenizers import BertWordPieceTokenizer
from torch import Tensor, nn
from transformers.models.electra.modeling_electra import ElectraConfig, ElectraModel

from medvqa.answers.query import FORMS_ABOUT_A_FINDING, Finding, Form, Place, Query
from medvqa.inference.spelling import Speller

MAX_TOKENS = 512
LABELS: dict[str, list[Any]] = {"form": list(Form)[:17], "finding": list(Finding)[:6], "place": list(Place)[:19]}


class Meaning(NamedTuple):
    form: Tensor  # (N, labels) logits
    finding: Tensor
    place: Tensor
    features: Tensor  # (N, hidden size)


class QuestionNetwork(nn.Module):
    """`vocabulary` holds ELECTRA's word `pieces`, and the Speller's `terms` and `other_words`."""

    def __init__(self, electra: dict[str, Any], vocabulary: dict[str, list[str]]) -> None:
        super().__init__()
        self.speller = Speller(vocabulary["terms"], vocabulary["other_words"])
        self.tokenizer = BertWordPieceTokenizer({piece: index for index, piece in enumerate(vocabulary["pieces"])})
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.electra = ElectraModel(ElectraConfig(vocab_size=len(vocabulary["pieces"]), **electra))
        self.width: int = self.electra.config.hidden_size
        self.heads = nn.ModuleDict({part: nn.Linear(self.width, len(labels)) for part, labels in LABELS.items()})

    def tokenize(self, questions: Sequence[str]) -> Tensor:
        """(N, tokens) ids, padded with 0."""
        encodings = self.tokenizer.encode_batch([self.speller.corrected(question) for question in questions])
        return torch.tensor([encoding.ids for encoding in encodings])

    def forward(self, tokens: Tensor) -> Meaning:
        present = tokens != 0
        states = self.electra(tokens, attention_mask=present).last_hidden_state
        features = (states * present[..., None]).sum(1) / present.sum(1, keepdim=True)
        form, finding, place = (head(features) for head in self.heads.values())
        return Meaning(form, finding, place, features)


def queries_of(meaning: Meaning) -> list[tuple[Query, float]]:
    """Each question's likeliest Query, with its probability."""
    queries = []
    for row in zip(*(logits.float().softmax(1).cpu() for logits in meaning[:3]), strict=True):
        form, finding, place = (int(part.argmax()) for part in row)
        query, certainty = Query(list(Form)[form]), float(row[0][form])
        if query.form in FORMS_ABOUT_A_FINDING:
            query = Query(query.form, list(Finding)[finding], list(Place)[place])
            certainty *= float(row[1][finding] * row[2][place])
        queries.append((query, certainty))
    return queries
