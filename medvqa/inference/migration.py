"""Opening a grounded checkpoint of an earlier format in today's classes."""

from dataclasses import replace
from typing import Any

from medvqa.answers.query import LESIONS, Finding
from medvqa.inference.checkpoint import FORMAT, SHIPPED, Checkpoint, load_checkpoint
from medvqa.inference.text.migration import with_word_tags


def migrated(checkpoint: Checkpoint) -> Checkpoint:
    """The same model, as the current format would hold it."""
    if checkpoint.description.get("format") == 1:
        checkpoint = _with_readability(checkpoint)
    return with_word_tags(checkpoint)


def named_outputs(config: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's or a run's config. In format 1 the image networks' outputs were fixed, so it doesn't name them."""
    return {"channels": [*LESIONS, Finding.DISC], "verdicts": ["fundus"], **config}


def _with_readability(checkpoint: Checkpoint) -> Checkpoint:
    """Format 1 can't tell what is readable, and its answerability head decided nothing. It borrows the shipped ones,
    which read only the photo. Its rule for a whole photo becomes the photo head that computes the same."""
    shipped, old = load_checkpoint(SHIPPED).weights, checkpoint.description["thresholds"]
    readability = {name: value for name, value in shipped["image"].items() if name.startswith("readability.")}
    weights = {"image": checkpoint.weights["image"] | readability, "answerability": shipped["answerability"]}
    thresholds = {
        "spots": {name: spot for name, (spot, _) in old["lesions"].items()},
        "photo_heads": {
            name: {"weights": {f"{name}.strongest": 1, f"{name}.support": old["support_weight"]}, "bias": -photo}
            for name, (_, photo) in old["lesions"].items()
        },
        "calibrations": {
            name: {"slope": one["slope"], "disagreement": one["doubt"]} for name, one in old["calibrations"].items()
        },
        "other_disease": None,
        "question": old["question"],
    }
    description = {
        "format": FORMAT,
        "config": named_outputs(checkpoint.description["config"]),
        "thresholds": thresholds,
    }
    return replace(checkpoint, description=checkpoint.description | description, weights=checkpoint.weights | weights)
