"""Teaching the question network."""

import random
import string
from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoTokenizer, ElectraModel

from medvqa.answers.query import Place, Query
from medvqa.inference.spelling import WORD
from medvqa.networks.language import LABELS, QuestionNetwork, queries_of
from train.engine.loop import Batch, Task
from train.grounded.text.phrasings import lexicon, sample_question
from train.grounded.text.written import Labelled, sample_written, written_questions

BATCH_SIZE = 32
BATCHES_PER_POOL = 8
COMMON_WORDS = 3000
WRITTEN_SHARE = 0.45
UNLABELLED = -100


def drawn_questions(count: int, seed: int) -> Labelled:
    """The grammar covers every label evenly, and the written questions add turns of phrase that it lacks."""
    rng = random.Random(seed)
    return [(sample_written if rng.random() < WRITTEN_SHARE else sample_question)(rng) for _ in range(count)]


def same_meaning(found: Query, meant: Query) -> bool:
    """Whether the user would get the answer they asked for. Any two refusals count as the same."""

    def outcome(query: Query) -> Query | None:
        if not query.is_answerable:
            return None
        return Query(query.form, query.finding, Place.WHOLE if query.place is Place.UNSTATED else query.place)

    return outcome(found) == outcome(meant)


def trimmed_vocabulary(pretrained: str) -> dict[str, list[str]]:
    """The pieces of our own words, every letter, and the commonest words of English."""
    tokenizer = AutoTokenizer.from_pretrained(pretrained)
    ids = tokenizer.get_vocab()
    by_frequency = sorted(ids, key=ids.__getitem__)
    counts = Counter(word for text, _ in drawn_questions(20_000, seed=0) for word in WORD.findall(text.lower()))
    written = Counter(word for text, _ in written_questions("train") for word in WORD.findall(text.lower()))
    words = {word for word, count in written.items() if word in ids or count > 2}  # the others may be typos
    words |= {part for word in lexicon() for part in WORD.findall(word)}
    terms = sorted(words, key=lambda word: (-counts[word], word))
    kept = {*tokenizer.all_special_tokens, *tokenizer.tokenize(" ".join(terms)), *string.punctuation}
    kept |= {prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase + string.digits}
    kept |= {*by_frequency[ids["the"] : ids["the"] + COMMON_WORDS]}
    return {
        "pieces": [piece for piece in by_frequency if piece in kept],
        "terms": terms,
        "other_words": [piece for piece in by_frequency if len(piece) > 3 and WORD.fullmatch(piece)],
    }


def load_pretrained(network: QuestionNetwork, pretrained: str) -> None:
    """Take ELECTRA's first layers, with the feed-forward units that matter most to our questions."""
    tokenizer = AutoTokenizer.from_pretrained(pretrained)
    config = network.electra.config
    source = ElectraModel.from_pretrained(pretrained, num_hidden_layers=config.num_hidden_layers).eval()
    activity: list[Tensor] = []
    for layer in source.encoder.layer:
        layer.intermediate.register_forward_hook(lambda _, __, output: activity.append(output))
    sample = tokenizer([text for text, _ in drawn_questions(128, seed=0)], padding=True, return_tensors="pt")
    with torch.no_grad():
        source(**sample)
    weights = source.state_dict()
    for index, outputs in enumerate(activity):
        outputs = outputs[sample["attention_mask"].bool()]
        up, down = (f"encoder.layer.{index}.{part}.dense" for part in ("intermediate", "output"))
        ranked = (outputs.std(0) * weights[f"{down}.weight"].norm(dim=0)).argsort(descending=True)
        kept, dropped = ranked[: config.intermediate_size], ranked[config.intermediate_size :]
        weights[f"{down}.bias"] += weights[f"{down}.weight"][:, dropped] @ outputs[:, dropped].mean(0)
        weights[f"{down}.weight"] = weights[f"{down}.weight"][:, kept]
        weights |= {f"{up}.{part}": weights[f"{up}.{part}"][kept] for part in ("weight", "bias")}
    pieces = [network.tokenizer.id_to_token(index) for index in range(config.vocab_size)]
    name = "embeddings.word_embeddings.weight"
    weights[name] = weights[name][tokenizer.convert_tokens_to_ids(pieces)]
    network.electra.load_state_dict(weights)


def understand(network: QuestionNetwork, questions: Labelled) -> list[tuple[Query, float]]:
    device = next(network.parameters()).device
    batches = (questions[start : start + 16] for start in range(0, len(questions), 16))
    return [
        found for batch in batches for found in queries_of(network(network.tokenize([q for q, _ in batch]).to(device)))
    ]


class QuestionTask(Task):
    network: QuestionNetwork

    def __init__(self, network: QuestionNetwork) -> None:
        super().__init__(network)
        # Frozen, so that words we never train on stay next to their synonyms.
        network.electra.embeddings.word_embeddings.requires_grad_(False)
        self.validation = written_questions("val")

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return [
            {"params": [p for p in self.network.electra.parameters() if p.requires_grad], "lr": learning_rate},
            {"params": list(self.network.heads.parameters()), "lr": 8 * learning_rate},
        ]

    def batch(self, index: int, rng: np.random.Generator) -> Batch:
        # Questions of like length, so that little of the batch is padding.
        pool = sorted(drawn_questions(BATCH_SIZE * BATCHES_PER_POOL, int(rng.integers(2**31))), key=lambda q: len(q[0]))
        start = BATCH_SIZE * int(rng.integers(BATCHES_PER_POOL))
        texts, queries = zip(*pool[start : start + BATCH_SIZE], strict=True)
        batch = {"tokens": self.network.tokenize([_mistyped(text, rng) for text in texts])}
        for part, labels in LABELS.items():
            values = [getattr(query, part) for query in queries]
            batch[part] = torch.tensor([labels.index(value) if value else UNLABELLED for value in values])
        return batch

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        meaning = network(batch["tokens"])
        losses = [
            F.cross_entropy(getattr(meaning, part).float(), batch[part], reduction="none", label_smoothing=0.01)
            for part in LABELS
        ]
        return torch.stack(losses).sum(0).mean()

    def validate(self) -> float:
        """The share of held-out phrasings that are understood."""
        found = understand(self.network, self.validation)
        return float(
            np.mean([same_meaning(query, meant) for (query, _), (_, meant) in zip(found, self.validation, strict=True)])
        )


def _mistyped(text: str, rng: np.random.Generator) -> str:
    """Now and then, drop, double or swap a letter. The speller misses some of these, as it will in use."""
    if len(text) < 10 or rng.random() > 0.15:
        return text
    at = int(rng.integers(len(text) - 1))
    first, second = text[at], text[at + 1]
    return text[:at] + rng.choice([second, first + first + second, second + first]) + text[at + 2 :]
