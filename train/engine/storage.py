"""Storing a run's JSON and weights."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from medvqa.files.writing import replacing

Weights = dict[str, Tensor]


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=1, default=str) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def write_weights(path: Path, weights: Weights) -> None:
    with replacing(path) as partial:
        save_file({name: value.detach().cpu().contiguous() for name, value in weights.items()}, partial)


def as_json(content: Any) -> Any:
    """What `content` would be if it were written and read back."""
    return json.loads(json.dumps(content, default=str))


def half_precision(weights: Weights) -> Weights:
    return {name: value.half() if value.is_floating_point() else value for name, value in weights.items()}
