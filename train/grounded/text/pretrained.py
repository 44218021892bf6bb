"""Starting the question network from a published ELECTRA, or from a checkpoint of ours."""

import random
import string
from collections import Counter
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer, ElectraConfig, ElectraModel

from medvqa.answers.query import Form
from medvqa.errors import MedVQAError
from medvqa.inference.checkpoint import Checkpoint
from medvqa.inference.text.migration import from_transformers, with_word_tags
from medvqa.inference.text.spelling import WORD
from medvqa.inference.text.tags import TAGS
from medvqa.networks.language import QuestionNetwork
from train.engine.pretrained import pretrained_encoder
from train.grounded.text.held_out import uses_held_out
from train.grounded.text.phrasings import lexicon
from train.grounded.text.sampling import training_questions
from train.grounded.text.written import written

LAYERS = 3
COMMON_WORDS = 4500
QUESTIONS_FOR_WORD_COUNTS = 10_000
QUESTIONS_FOR_PRUNING = 128


def question_config(pretrained: str) -> dict[str, Any]:
    """A checkpoint's entries for the question network: ELECTRA's first layers at half width, and the labels."""
    source = ElectraConfig.from_pretrained(pretrained)
    electra = {name: getattr(source, name) for name in ("embedding_size", "hidden_size", "num_attention_heads")}
    electra["num_hidden_layers"] = min(LAYERS, source.num_hidden_layers)
    electra["intermediate_size"] = source.intermediate_size // 2
    return {"electra": electra, "question_heads": {"form": list(map(str, Form))}, "word_tags": list(TAGS)}


def trimmed_vocabulary(pretrained: str) -> dict[str, list[str]]:
    """The pieces of our own words, every letter, and the commonest words of English."""
    tokenizer = AutoTokenizer.from_pretrained(pretrained)
    ids = tokenizer.get_vocab()
    by_frequency = sorted(ids, key=ids.__getitem__)
    counts = Counter(WORD.findall(" ".join(_sample(QUESTIONS_FOR_WORD_COUNTS))))
    in_written = Counter(WORD.findall(" ".join(question.whole.text for question in written("train"))))
    words = {word for word, count in in_written.items() if word in ids or count > 2}  # the others may be typos
    words |= {part for word in lexicon() for part in WORD.findall(word)}
    terms = sorted((word for word in words if not uses_held_out(word)), key=lambda word: (-counts[word], word))
    kept = {*tokenizer.all_special_tokens, *tokenizer.tokenize(" ".join(terms)), *string.punctuation, *"≤≥⁄μ"}
    kept |= {prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase + string.digits + "μ"}
    kept |= {*by_frequency[ids["the"] : ids["the"] + COMMON_WORDS]}
    return {
        "pieces": [piece for piece in by_frequency if piece in kept],
        "terms": terms,
        "other_words": [piece for piece in by_frequency if len(piece) > 3 and WORD.fullmatch(piece)],
    }


def load_pretrained(network: QuestionNetwork, pieces: list[str], pretrained: str) -> None:
    """Take ELECTRA's first layers, with the feed-forward units that matter most to our questions."""
    tokenizer, layers = AutoTokenizer.from_pretrained(pretrained), network.electra.layers
    source = pretrained_encoder(pretrained, ElectraModel).eval()
    del source.encoder.layer[len(layers) :]
    activity: list[Tensor] = []
    for layer in source.encoder.layer:
        layer.intermediate.register_forward_hook(lambda _, __, output: activity.append(output))
    sample = tokenizer(_sample(QUESTIONS_FOR_PRUNING), padding=True, return_tensors="pt")
    with torch.no_grad():
        source(**sample)
    weights = from_transformers(source.state_dict(), len(layers))
    for index, outputs in enumerate(activity):
        outputs = outputs[sample["attention_mask"].bool()]
        up, down = f"layers.{index}.intermediate", f"layers.{index}.output"
        ranked = (outputs.std(0) * weights[f"{down}.weight"].norm(dim=0)).argsort(descending=True)
        kept, dropped = ranked.tensor_split([len(network.electra.get_parameter(f"{up}.bias"))])
        weights[f"{down}.bias"] += weights[f"{down}.weight"][:, dropped] @ outputs[:, dropped].mean(0)
        weights[f"{down}.weight"] = weights[f"{down}.weight"][:, kept]
        weights |= {f"{up}.{part}": weights[f"{up}.{part}"][kept] for part in ("weight", "bias")}
    weights["pieces.weight"] = weights["pieces.weight"][tokenizer.convert_tokens_to_ids(pieces)]
    network.electra.load_state_dict(weights)


@torch.no_grad()
def load_trained(network: QuestionNetwork, config: dict[str, Any], start: Checkpoint) -> None:
    """Take a checkpoint's layers, and its heads' rows for the labels that both have.

    The pieces' embeddings stay: they are never trained, and the vocabularies may differ.
    """
    start = with_word_tags(start)
    theirs, weights = start.description["config"], start.weights["text"]
    if theirs["electra"] != config["electra"]:
        raise MedVQAError("The starting checkpoint's question network has other sizes than this text encoder gives.")
    labels = {"heads.form": [side["question_heads"]["form"] for side in (config, theirs)]}
    labels["tagger"] = [side["word_tags"] for side in (config, theirs)]
    for name, parameter in network.named_parameters():
        if (module := name.rpartition(".")[0]) in labels:
            ours, known = labels[module]
            for label in set(ours) & set(known):
                parameter[ours.index(label)] = weights[name][known.index(label)]
        elif module != "electra.pieces" and (module != "splitter" or weights["splitter.weight"].any()):
            parameter.copy_(weights[name])


def _sample(count: int) -> list[str]:
    return [question.text for question in islice(training_questions(random.Random(0)), count)]
