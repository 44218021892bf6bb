"""Ask a retinal photograph about diabetic macular edema. For research and teaching; not a medical device."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from medvqa.errors import MedVQAError

if TYPE_CHECKING:
    from medvqa.inference.model import Model

__version__ = "0.3.0"
__all__ = ["MedVQAError", "load"]


def load(path: str | Path | None = None, device: str = "auto") -> Model:
    """Load the checkpoint folder at `path`, or the shipped model, on `auto`, `cpu`, `cuda[:N]` or `mps`."""
    from medvqa.inference.loading import (
        load_model,  # torch takes seconds to import, and `medvqa --help` doesn't need it
    )

    return load_model(path, device)
