"""From a checkpoint to the model of its recipe."""

from pathlib import Path

import torch

from medvqa.errors import MedVQAError
from medvqa.inference.checkpoint import SHIPPED, Checkpoint, damaged, load_checkpoint
from medvqa.inference.device import choose_device
from medvqa.inference.grounded import GroundedModel
from medvqa.inference.model import Model


def load_model(path: str | Path | None, device: str) -> Model:
    """The model in the checkpoint folder at `path`, or the shipped one, on the named device."""
    chosen = choose_device(device)
    return model_from(load_checkpoint(Path(path) if path else SHIPPED), chosen)


def model_from(checkpoint: Checkpoint, device: torch.device) -> Model:
    recipe = checkpoint.description.get("recipe")
    try:
        if recipe == "grounded":
            return GroundedModel(checkpoint, device)
        if recipe == "paper":
            from medvqa.inference.paper import PaperModel  # transformers' Swin is slow to import

            return PaperModel(checkpoint, device)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(error) from error
    raise MedVQAError(f"A checkpoint of the recipe {recipe!r} can't answer questions: use grounded or paper.")
