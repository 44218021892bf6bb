"""Opening a question network that labelled only whole questions, and stored transformers' parameter names."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from medvqa.inference.checkpoint import Checkpoint
from medvqa.inference.text.tags import FILLER

FIRST_HEADS = {
    "form": "presence absence count area location distance grade edema reason eye centre_involvement retinopathy "
    "treatment prognosis other_disease several unrelated",
    "finding": "hard_exudates haemorrhages microaneurysms cotton_wool_spots the_disc the_fovea",
    "place": f"{FILLER} whole chosen fovea macula outside_fovea outside_macula near_disc superior inferior nasal "
    "temporal superotemporal superonasal inferotemporal inferonasal upper_half lower_half unknown",
}
FIRST_LABELS: dict[str, Any] = {
    "question_heads": {name: labels.split() for name, labels in FIRST_HEADS.items()},
    "word_tags": [FILLER],
}
LAYER_NAMES = {
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "intermediate": "intermediate.dense",
    "output": "output.dense",
    "output_norm": "output.LayerNorm",
}
NEVER_LOGIT = -20.0


def with_word_tags(checkpoint: Checkpoint) -> Checkpoint:
    """The same model with a tagger that calls every word a filler, so that its heads decide as they did."""
    config = checkpoint.description["config"]
    if "word_tags" in config:
        return checkpoint
    weights = {**checkpoint.weights, "text": first_weights_migrated(checkpoint.weights["text"], config["electra"])}
    return replace(checkpoint, description={**checkpoint.description, "config": config | FIRST_LABELS}, weights=weights)


def first_weights_migrated(old: dict[str, Tensor], electra: dict[str, Any]) -> dict[str, Tensor]:
    """The weights of a QuestionNetwork with FIRST_LABELS. `electra` holds the sizes."""
    stored = {name.removeprefix("electra."): value for name, value in old.items()}
    weights = {
        f"electra.{name}": value for name, value in from_transformers(stored, electra["num_hidden_layers"]).items()
    }
    weights |= {name: value for name, value in old.items() if name.startswith("heads.")}
    for head, bias in (("tagger", 0.0), ("splitter", NEVER_LOGIT)):
        weights[f"{head}.weight"] = torch.zeros(1, electra["hidden_size"])
        weights[f"{head}.bias"] = torch.tensor([bias])
    return weights


def from_transformers(stored: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    """The weights of our `Electra` from the first `layers` of an `ElectraModel`, under its published names."""
    positions, types = (stored[f"embeddings.{kind}_embeddings.weight"] for kind in ("position", "token_type"))
    weights = {
        "pieces.weight": stored["embeddings.word_embeddings.weight"],
        "positions.weight": positions.float() + types[0].float(),
    }
    for part in ("weight", "bias"):
        weights[f"embedding_norm.{part}"] = stored[f"embeddings.LayerNorm.{part}"]
        if f"embeddings_project.{part}" in stored:
            weights[f"projection.{part}"] = stored[f"embeddings_project.{part}"]
        for index in range(layers):
            ours, theirs = f"layers.{index}", f"encoder.layer.{index}"
            weights |= {f"{ours}.{new}.{part}": stored[f"{theirs}.{old}.{part}"] for new, old in LAYER_NAMES.items()}
            weights[f"{ours}.query_key_value.{part}"] = torch.cat(
                [stored[f"{theirs}.attention.self.{name}.{part}"] for name in ("query", "key", "value")]
            )
    return weights
