"""Teaching the question network to label questions and tag their words."""

import random
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.answers.query import Form
from medvqa.inference.text.reader import QuestionReader
from train.engine.loop import Batch, Task
from train.grounded.text.held_out import uses_held_out
from train.grounded.text.markup import Marked
from train.grounded.text.sampling import training_questions
from train.grounded.text.scoring import share_understood
from train.grounded.text.written import written

ROWS = 10
ROW_TOKENS = 64
FITS_TRIED = 4  # questions that found no room, before a batch counts as full
UNLABELLED = -100
HEAD_RATE_FACTOR = 8
TAG_LOSS_WEIGHT = 0.3  # of each word, where a question's form has 1
LABEL_SMOOTHING = 0.01
STRANGE_WORD_SHARE = 0.35
INSERTED_WORD_SHARE = 0.03
# A word that is declined by name, a long word of the history before a question, and a gap in the question itself.
NAMED_WORD = re.compile(r"«(?:qualifier|other_finding|unknown) (?:[a-z]{1,4} )*([a-z]{5,})")
HISTORY_WORD = re.compile(r"(?<![«\w])([a-z]{6,})\b(?=[^«»¶?]*\. )")
GAP = re.compile(r" (?![^«]*»)(?!.*[.?!,;:] )")
ADJECTIVE = re.compile(r"[a-z]{3,}(al|ic|ous|ed|ing|ar|ive|ate|ent|ant|y|ish|less|ful|oid)")


class QuestionTask(Task):
    """With `on_validation`, batches hold validation questions only."""

    def __init__(
        self, reader: QuestionReader, config: dict[str, Any], vocabulary: dict[str, list[str]], on_validation: bool
    ) -> None:
        super().__init__(reader.network)
        # Frozen, so that words we never train on stay next to their synonyms.
        reader.network.electra.pieces.requires_grad_(False)
        self.reader, self.on_validation = reader, on_validation
        self.forms = {form: index for index, form in enumerate(config["question_heads"]["form"])}
        self.tags = {tag: index for index, tag in enumerate(config["word_tags"])}
        terms, pieces = set(vocabulary["terms"]), set(vocabulary["pieces"])
        strange = [word for word in vocabulary["other_words"] if word not in terms and not uses_held_out(word)]
        pools = [[word for word in strange if word in pieces], list(filter(ADJECTIVE.fullmatch, strange)), strange]
        self.strange_words = [pool for pool in pools if pool]

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        trained = [(name, value) for name, value in self.network.named_parameters() if value.requires_grad]
        return [
            {"params": [value for name, value in trained if name.startswith("electra.") == is_encoder], "lr": rate}
            for is_encoder, rate in ((True, learning_rate), (False, HEAD_RATE_FACTOR * learning_rate))
        ]

    def batch(self, index: int, rng: np.random.Generator) -> Batch:
        return self._packed(self.questions(random.Random(int(rng.integers(2**31)))))

    def questions(self, rng: random.Random) -> Iterator[Marked]:
        """The endless stream that a batch is filled from."""
        while self.on_validation:
            yield rng.choice(written("val")).whole
        for question in training_questions(rng):
            yield question._replace(markup=self._with_strange_word(question.markup, rng))

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        logits = network(batch["tokens"], batch["positions"])
        form, tags = (
            F.cross_entropy(
                found.float().flatten(0, 1), meant.flatten(), reduction="sum", label_smoothing=LABEL_SMOOTHING
            )
            for found, meant in ((logits.heads["form"], batch["form"]), (logits.tags, batch["tags"]))
        )
        starts = F.binary_cross_entropy_with_logits(
            logits.starts.float(), (batch["starts"] == 1).float(), (batch["starts"] >= 0).float(), reduction="sum"
        )
        return (form + TAG_LOSS_WEIGHT * (tags + starts)) / (batch["form"] >= 0).sum()

    def validate(self) -> float:
        return share_understood(self.reader, [(question.whole.text, question.queries) for question in written("val")])

    def _with_strange_word(self, markup: str, rng: random.Random) -> str:
        """Any English word may be a qualifier, anywhere in a question. In a history it changes nothing."""
        for pattern in (NAMED_WORD, HISTORY_WORD):
            if self.strange_words and rng.random() < STRANGE_WORD_SHARE and (found := list(pattern.finditer(markup))):
                start, end = rng.choice(found).span(1)
                markup = markup[:start] + rng.choice(rng.choice(self.strange_words)) + markup[end:]
        if self.strange_words and rng.random() < INSERTED_WORD_SHARE and (gaps := list(GAP.finditer(markup))):
            at = rng.choice(gaps).end()
            markup = f"{markup[:at]}«qualifier {rng.choice(rng.choice(self.strange_words))}» {markup[at:]}"
        return markup

    def _packed(self, questions: Iterable[Marked]) -> Batch:
        """Questions end to end in ROWS rows. Each token of padding is a question of its own, with no labels."""
        batch = {name: np.zeros((ROWS, ROW_TOKENS), np.int64) for name in ("tokens", "positions")}
        batch |= {name: np.full((ROWS, ROW_TOKENS), UNLABELLED) for name in ("form", "tags", "starts")}
        used, misfits = np.zeros(ROWS, int), 0
        for question in questions:
            encoded = self.reader.encoder.encode(question.text)
            length = len(encoded.tokens)
            fitting = np.flatnonzero(used + length <= ROW_TOKENS)
            if not len(fitting):
                if used.any() and (misfits := misfits + 1) == FITS_TRIED:
                    break
                continue
            row, start = fitting[0], used[fitting[0]]
            used[row] += length
            batch["tokens"][row, start : start + length] = encoded.tokens
            batch["positions"][row, start : start + length] = range(length)
            batch["form"][row, start] = self.forms[question.form]
            tags, starts = question.labels_of(encoded.words)
            firsts = start + np.array(encoded.first_tokens, int)
            if question.teaches_tags:
                batch["tags"][row, firsts] = [self.tags[tag] for tag in tags]
            if question.is_tagged or question.form is not Form.SEVERAL:
                batch["starts"][row, firsts] = starts
        return {name: torch.from_numpy(values) for name, values in batch.items()}
