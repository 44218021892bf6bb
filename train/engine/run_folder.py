"""A run's folder: its settings, its validations, the checkpoints that it keeps, and their soup."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

import medvqa
from medvqa.errors import MedVQAError
from train.engine.storage import as_json, read_json, write_json, write_weights
from train.soup.averaging import Ingredient, Soup

RUN_FORMAT = 1


def claim(folder: Path, settings: dict[str, Any], **facts: str) -> None:
    """Record a new run's settings and versions, or check that they are those of the run being resumed."""
    path = folder / "run.json"
    if not path.exists():
        versions = {name: version(name) for name in ("torch", "timm", "transformers", "accelerate", "numpy")}
        versions |= {"medvqa": medvqa.__version__, "python": platform.python_version()}
        write_json(path, {"format": RUN_FORMAT, "settings": settings, "versions": versions, **facts})
    if read_json(path)["settings"] != as_json(settings):
        raise MedVQAError(f"{folder} holds a run with other settings (see its run.json), so choose another folder.")


def check_is_free_or_a_run(folder: Path) -> None:
    if folder.exists() and not (folder / "run.json").exists() and (folder.is_file() or any(folder.iterdir())):
        raise MedVQAError(f"{folder} holds files that are not a run, so choose another folder.")


def is_finished(folder: Path) -> bool:
    return (folder / "soup.json").exists()


def finished_soup(folder: Path) -> Soup:
    history = read_json(folder / "history.json") if (folder / "history.json").exists() else []
    return Soup(load_file(folder / "soup.safetensors"), {**read_json(folder / "soup.json"), "history": history})


def write_soup(soup: Soup, folder: Path) -> None:
    write_weights(folder / "soup.safetensors", soup.weights)
    write_json(folder / "soup.json", soup.record)


def kept_checkpoints(folder: Path) -> list[Ingredient]:
    """A run's best checkpoints, best first; of equals, the earlier."""
    keep = read_json(folder / "run.json")["settings"]["schedule"]["keep"]
    best = sorted(read_json(folder / "history.json"), key=lambda entry: -entry["score"])[:keep]
    return [
        Ingredient(f"step {entry['step']}", entry["score"], checkpoint_path(folder, entry["step"])) for entry in best
    ]


def checkpoint_path(folder: Path, step: int) -> Path:
    return folder / "checkpoints" / f"step-{step}.safetensors"
