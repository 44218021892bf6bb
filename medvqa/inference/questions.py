"""Running the question network: text to a Query."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from medvqa.answers.query import Query
from medvqa.inference.device import answering_dtype
from medvqa.networks.language import QuestionNetwork, queries_of

REMEMBERED_QUESTIONS = 512


class QuestionReader:
    def __init__(
        self,
        config: dict[str, Any],
        weights: dict[str, Tensor],
        vocabulary: Any,
        threshold: float,
        device: torch.device,
    ) -> None:
        self.network = QuestionNetwork(config["electra"], vocabulary)
        self.network.load_state_dict(weights)
        # In bf16 itself, since fetching its weights takes longer than using them.
        self.network.to(device, answering_dtype(device)).eval().requires_grad_(False)
        self.threshold, self.device = threshold, device
        self.meaning_of = lru_cache(REMEMBERED_QUESTIONS)(self._meaning_of)

    @torch.inference_mode()
    def _meaning_of(self, question: str) -> tuple[Query | None, Tensor]:
        meaning = self.network(self.network.tokenize([question]).to(self.device))
        [(query, certainty)] = queries_of(meaning)
        return query if certainty >= self.threshold else None, meaning.features.float()
