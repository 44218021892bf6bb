"""What a model of any recipe offers, and loading one."""

import importlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch

from medvqa.checkpoint import SHIPPED, Checkpoint, damaged, load_checkpoint
from medvqa.device import choose_device, keep_freed_memory
from medvqa.errors import MedVQAError
from medvqa.photo import Photo, PhotoSource, open_photo
from medvqa.reading import Reading

RECIPES = {"grounded": "GroundedModel", "paper": "PaperModel"}  # each in the module of its name


class Model(ABC):
    """Keeps no state of any photo, so threads can share one."""

    summary: str  # a sentence for users on which recipe is answering

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.description: dict[str, Any] = checkpoint.description
        self.device = device
        keep_freed_memory()

    @property
    def version(self) -> str:
        """The recipe, and a digest of its weights and thresholds."""
        return f"{self.description['recipe']}-{self.description.get('version', 'unsaved')}"

    def read(self, source: PhotoSource) -> Reading:
        """Look at a photo once: a path, a file's bytes, a Pillow image or an RGB array."""
        photo = open_photo(source)
        try:
            return self._read(photo)
        except torch.OutOfMemoryError as error:
            raise MedVQAError("The GPU ran out of memory, so try again or use the CPU.") from error

    @abstractmethod
    def _read(self, photo: Photo) -> Reading: ...


def load_model(path: str | Path | None, device: str) -> Model:
    chosen = choose_device(device)
    return model_from(load_checkpoint(Path(path) if path else SHIPPED), chosen)


def model_from(checkpoint: Checkpoint, device: torch.device) -> Model:
    recipe = checkpoint.description.get("recipe")
    if not isinstance(recipe, str) or recipe not in RECIPES:
        raise MedVQAError(f"A checkpoint of the recipe {recipe!r} can't answer questions: use {' or '.join(RECIPES)}.")
    build = getattr(importlib.import_module(f"medvqa.models.{recipe}"), RECIPES[recipe])
    try:
        return build(checkpoint, device)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(error) from error
