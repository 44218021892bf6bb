"""From a checkpoint to the model of its recipe."""

from pathlib import Path

import torch

from medvqa.errors import MedVQAError
from medvqa.inference.checkpoint import SHIPPED, Checkpoint, damaged, load_checkpoint
from medvqa.inference.device import CPU, device_and_note, first_line, unused_gpu_note
from medvqa.inference.grounded import GroundedModel
from medvqa.inference.model import Model


def load_model(path: str | Path | None, device: str) -> Model:
    """The model in the checkpoint folder at `path`, or the shipped one, on the named device.

    Under `auto`, a GPU that can't hold the model gives way to the CPU, and the model's `device_note` says why.
    """
    chosen, note = device_and_note(device)
    checkpoint = load_checkpoint(Path(path) if path else SHIPPED)
    try:
        model = model_from(checkpoint, chosen)
    except RuntimeError as error:
        # PyTorch raises the same class for a GPU's faults and for weights that don't fit. The CPU tells them apart.
        model = model_from(checkpoint, CPU)
        cause = f"the model failed to load on it ({first_line(error)})"
        if device != "auto":
            raise MedVQAError(f"The device {device!r} can't be used: {cause}.") from error
        note = unused_gpu_note(cause)
    model.device_note = note
    return model


def model_from(checkpoint: Checkpoint, device: torch.device) -> Model:
    """Raises MedVQAError for a checkpoint that is wrong, and RuntimeError where a GPU may be to blame."""
    recipe = checkpoint.description.get("recipe")
    try:
        with torch.random.fork_rng(devices=[]):  # new layers draw random weights, which would move the caller's seed
            if recipe == "grounded":
                return GroundedModel(checkpoint, device)
            if recipe == "paper":
                from medvqa.inference.paper import PaperModel  # transformers is slow to import

                return PaperModel(checkpoint, device)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and device.type != "cpu":
            raise
        raise damaged(error) from error
    raise MedVQAError(f"A checkpoint of the recipe {recipe!r} can't answer questions: use grounded or paper.")
