"""Answerability data in VizWiz's layout: `SPLIT.json`, and the pictures in `SPLIT/`."""

from dataclasses import dataclass
from pathlib import Path

from medvqa.errors import MedVQAError
from train.data.items import check_files
from train.engine.storage import read_json


@dataclass(frozen=True)
class Pair:
    image: Path
    question: str
    answerable: int | None  # VizWiz's test records have no label


def read_vizwiz(folder: Path, split: str) -> list[Pair]:
    """The annotations may also stand in `Annotations/`, as VizWiz's archive unpacks."""
    path = next(folder.glob(f"[Aa]nnotations/{split}.json"), folder / f"{split}.json")
    check_files({path})
    try:
        pairs = [
            Pair(folder / split / record["image"], record["question"], record.get("answerable"))
            for record in read_json(path)
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise MedVQAError(f"{path} isn't a list of VizWiz records ({type(error).__name__}: {error}).") from None
    check_files({pair.image for pair in pairs})
    return pairs


def read_labelled(folder: Path, split: str) -> list[Pair]:
    pairs = read_vizwiz(folder, split)
    if not pairs or any(pair.answerable not in (0, 1) for pair in pairs):
        raise MedVQAError(f"The {split} records aren't all labelled answerable 0 or 1, so use another split.")
    return pairs
