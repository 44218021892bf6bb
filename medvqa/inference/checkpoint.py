"""A checkpoint: a folder of safetensors and JSON that describes itself. Loading one runs no code from it."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from medvqa.errors import MedVQAError
from medvqa.inference.quantization import widened

FORMAT = 2
SHIPPED = Path(__file__).parents[1] / "weights"
DESCRIPTION_FILE = "model.json"
VOCABULARY_FILE = "vocabulary.json"


@dataclass(frozen=True)
class Checkpoint:
    description: dict[str, Any]  # recipe, config, command, soups, and what else the recipe records
    weights: dict[str, dict[str, Tensor]]  # by file: "image", "text", ...
    vocabulary: Any


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """Write `folder`, which must be new, empty or a checkpoint. Weights are stored as given, `narrowed` or not."""
    if folder.exists() and any(folder.iterdir()) and not (folder / DESCRIPTION_FILE).exists():
        raise MedVQAError(f"{folder} holds files that are not a checkpoint, so choose another folder.")
    staging = folder.with_name(folder.name + ".partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    for name, weights in checkpoint.weights.items():
        save_file({key: value.cpu().contiguous() for key, value in weights.items()}, staging / f"{name}.safetensors")
    (staging / VOCABULARY_FILE).write_text(json.dumps(checkpoint.vocabulary), encoding="utf-8")
    digests = {path.name: _digest(path) for path in sorted(staging.iterdir())}
    version = hashlib.sha256(json.dumps([digests, checkpoint.description.get("thresholds")]).encode()).hexdigest()[:10]
    write_description(staging, {**checkpoint.description, "format": FORMAT, "version": version, "files": digests})
    folder.mkdir(exist_ok=True)
    for name in [*digests, DESCRIPTION_FILE]:
        shutil.copymode(staging / DESCRIPTION_FILE, staging / name)  # safetensors writes for its owner alone
        (staging / name).replace(folder / name)
    staging.rmdir()


def write_description(folder: Path, description: dict[str, Any]) -> None:
    (folder / DESCRIPTION_FILE).write_text(json.dumps(description, indent=1) + "\n", encoding="utf-8")


def load_checkpoint(folder: Path) -> Checkpoint:
    if not (folder / DESCRIPTION_FILE).is_file():
        raise MedVQAError(f"{folder} isn't a checkpoint folder: it has no {DESCRIPTION_FILE}.")
    try:
        description = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        if description["format"] > FORMAT:
            raise MedVQAError(
                f"The checkpoint has format {description['format']}, newer than this medvqa's {FORMAT}, so upgrade."
            )
        paths = [folder / Path(name).name for name in description["files"]]
        for path in paths:
            if _digest(path) != description["files"][path.name]:
                raise MedVQAError(f"The checkpoint is damaged: {path.name} isn't the file that was saved.")
        weights = {path.stem: widened(load_file(path)) for path in paths if path.suffix == ".safetensors"}
        return Checkpoint(description, weights, json.loads((folder / VOCABULARY_FILE).read_bytes()))
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise damaged(error) from error


def damaged(cause: Exception) -> MedVQAError:
    return MedVQAError(f"The checkpoint is damaged ({type(cause).__name__}: {str(cause).partition(chr(10))[0]}).")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
