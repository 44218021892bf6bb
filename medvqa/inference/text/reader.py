"""Running the question network: text to tagged words, and those to Queries."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from medvqa.answers.query import FORMS_ABOUT_A_FINDING, FORMS_THAT_NEED_A_FINDING, Form, Query
from medvqa.inference.device import answering_dtype, running_on
from medvqa.inference.text.composition import compose
from medvqa.inference.text.negation import dropped_negations
from medvqa.inference.text.phrases import phrases_of
from medvqa.inference.text.tags import TAGS, Kind
from medvqa.inference.text.words import Encoded, Word, WordEncoder
from medvqa.networks.language import MAX_TOKENS, QuestionNetwork

REMEMBERED_QUESTIONS = 512
MAX_QUESTIONS_IN_ONE = 4
CHOICES_WEIGHED = 3  # of a head's or a word's likeliest labels
MIN_PROBABILITY_WEIGHED = 0.02
Choices = list[tuple[str, float]]  # labels with their probabilities, likeliest first


class TaggedWord(NamedTuple):
    text: str  # in lower case, with typos mended
    tag: str  # the fine label, such as "hard_exudates" or "microns"
    kind: Kind
    probability: float


class Understanding(NamedTuple):
    queries: tuple[Query, ...]
    certainty: float  # the probability of this meaning, were only its least sure word in doubt
    doubted: tuple[Query, ...] = ()  # the same, if that word is one that can't be honoured


class _Labelled(NamedTuple):
    encoded: Encoded
    heads: dict[str, Choices]
    tags: list[Choices]  # for each word
    starts: list[float]  # for each word, the probability that another question starts with it


def build_network(config: dict[str, Any], vocabulary: dict[str, list[str]]) -> QuestionNetwork:
    """An untrained network of the sizes in a checkpoint's `config`: `electra`, `question_heads` and `word_tags`."""
    heads = {name: len(labels) for name, labels in config["question_heads"].items()}
    return QuestionNetwork(
        {"vocab_size": len(vocabulary["pieces"]), **config["electra"]}, heads, len(config["word_tags"])
    )


class QuestionReader:
    """Reads questions with a network. Under `threshold`, the certainty of a meaning is too low to answer by it.

    The `form` head labels the question with a Form. Any other head gives a tag that holds for the whole question.
    """

    def __init__(
        self, network: QuestionNetwork, config: dict[str, Any], vocabulary: dict[str, list[str]], threshold: float
    ) -> None:
        self.network, self.encoder, self.threshold = network, WordEncoder(vocabulary), threshold
        self._head_labels: dict[str, list[str]] = config["question_heads"]
        self._tags: list[str] = config["word_tags"]
        self._remembered = lru_cache(REMEMBERED_QUESTIONS)(self.understand)

    @classmethod
    def load(
        cls,
        config: dict[str, Any],
        weights: dict[str, Tensor],
        vocabulary: dict[str, list[str]],
        threshold: float,
        device: torch.device,
    ) -> "QuestionReader":
        """From a checkpoint's parts."""
        with torch.device("meta"):  # random weights would take longer to draw than these do to load
            network = build_network(config, vocabulary)
        network.load_state_dict(weights, assign=True)
        # In bf16 itself, since fetching its weights takes longer than using them.
        network.to(device, answering_dtype(device)).eval().requires_grad_(False)
        return cls(network, config, vocabulary, threshold)

    def meaning_of(self, question: str) -> tuple[Query, ...]:
        """One Query for each question in the text, or none if it is unclear."""
        return accepted(self._remembered(question), self.threshold)

    def tagged(self, question: str) -> list[TaggedWord]:
        """Each word, number and symbol with its likeliest tag."""
        labelled = self._label(question)
        return [
            TaggedWord(word.text, tag, TAGS[tag][0], probability)
            for word, [(tag, probability), *_] in zip(labelled.encoded.words, labelled.tags, strict=True)
        ]

    def understand(self, question: str) -> Understanding:
        """The likeliest meaning, however unsure."""
        labelled = self._label(question)
        if not labelled.encoded.words:
            return Understanding((), 0.0)
        text, words, starts = labelled.encoded.question, labelled.encoded.words, [0.0, *labelled.starts[1:]]
        cuts = [index for index, start in enumerate(starts) if start > 0.5]
        if len(cuts) >= MAX_QUESTIONS_IN_ONE:
            return Understanding((Query(Form.SEVERAL),), 1.0)
        edges = pairwise([0, *(words[cut].start for cut in cuts), len(text)])
        parts = [_one_question(self._label(text[start:end]) if cuts else labelled) for start, end in edges]
        # A cut that was missed would drop a question. One that is a word out does no harm.
        missed = max((start for at, start in enumerate(starts) if all(abs(at - cut) > 1 for cut in cuts)), default=0)
        certainty = min(1 - missed, *(part.certainty for part in parts))
        if not cuts:
            return parts[0]._replace(certainty=certainty)
        return Understanding(sharing_a_subject([part.queries[0] for part in parts]), certainty)

    @torch.inference_mode()
    def _label(self, question: str) -> _Labelled:
        encoded = self.encoder.encode(question)
        if len(encoded.tokens) > MAX_TOKENS:  # cutting it short would drop words
            encoded = self.encoder.encode("")
        device = self.network.tagger.weight.device
        with running_on(device):
            tokens = torch.tensor([encoded.tokens], device=device)
            logits = self.network(tokens, torch.arange(tokens.shape[1], device=device)[None])
            heads = {name: _choices(logits.heads[name][0, :1], labels)[0] for name, labels in self._head_labels.items()}
            tags = _choices(logits.tags[0], self._tags)
            starts = logits.starts[0].float().sigmoid().tolist()
        tags = [tags[token] for token in encoded.first_tokens]
        form, likeliest = heads["form"][0][0], [choices[0][0] for choices in tags]
        for index in dropped_negations(form, encoded.question, encoded.words, likeliest):
            tags[index] = [(Kind.QUALIFIER.value, 1.0)]
        return _Labelled(encoded, heads, tags, [starts[token] for token in encoded.first_tokens])


def accepted(understanding: Understanding, threshold: float) -> tuple[Query, ...]:
    """The meaning if it is sure enough. If not, the word in doubt is named where it can be, or there is none."""
    return understanding.queries if understanding.certainty >= threshold else understanding.doubted


def sharing_a_subject(queries: Sequence[Query]) -> tuple[Query, ...]:
    """In "count and locate the exudates", the first question takes its finding and place from the next."""
    shared = list(queries)
    for index in reversed(range(len(shared) - 1)):
        query, following = shared[index : index + 2]
        is_named = any(earlier.finding for earlier in queries[: index + 1])
        if query.form in FORMS_THAT_NEED_A_FINDING and not is_named and following.finding:
            shared[index] = replace(
                query,
                finding=following.finding,
                place=query.place or following.place,
                size=following.size,
                eye=query.eye or following.eye,
                unhonoured=query.unhonoured + following.unhonoured,
            )
    return tuple(shared)


def query_of(
    form: str, question: str, words: Sequence[Word], tags: Sequence[str], implied: Sequence[str] = ()
) -> Query:
    """Compose a tagged question. `implied` tags belong to no word, and count only where the form has a finding."""
    if form in FORMS_ABOUT_A_FINDING:
        words, tags = [*words, *[Word("", len(question), len(question))] * len(implied)], [*tags, *implied]
    return compose(Form(form), phrases_of(words, tags), question)


def _choices(logits: Tensor, labels: list[str]) -> list[Choices]:
    probabilities, indices = logits.float().softmax(1).topk(min(CHOICES_WEIGHED, len(labels)))
    return [
        [(labels[index], probability) for index, probability in zip(*row, strict=True)]
        for row in zip(indices.tolist(), probabilities.tolist(), strict=True)
    ]


def _one_question(labelled: _Labelled) -> Understanding:
    """A doubt between two labels counts only if they give different Queries."""
    question, words = labelled.encoded.question, labelled.encoded.words
    heads = [labelled.heads["form"], *(choices for name, choices in labelled.heads.items() if name != "form")]
    decisions = [*heads, *labelled.tags]
    best = [choices[0][0] for choices in decisions]

    def composed(labels: list[str]) -> Query:
        return query_of(labels[0], question, words, labels[len(heads) :], labels[1 : len(heads)])

    query = composed(best)
    certainties, rivals = [], []
    for index, [(_, certainty), *others] in enumerate(decisions):
        for label, probability in others:
            if probability >= MIN_PROBABILITY_WEIGHED:
                rival = composed([*best[:index], label, *best[index + 1 :]])
                if rival == query:
                    certainty += probability
                elif rival.unhonoured and index >= len(heads):
                    rivals.append((probability, rival))
        certainties.append(certainty)
    if query.form not in FORMS_ABOUT_A_FINDING:
        certainties[1 : len(heads)] = [1.0] * (len(heads) - 1)
    of_heads = math.prod(certainties[: len(heads)])
    if not query.is_answerable:  # it is declined whatever its other words are
        return Understanding((query,), of_heads, (query,) if query.unhonoured else ())
    doubted = (max(rivals, key=lambda rival: rival[0])[1],) if rivals else ()
    return Understanding((query,), of_heads * min(certainties[len(heads) :], default=1), doubted)
