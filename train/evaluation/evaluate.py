"""Evaluating a checkpoint through the same calls that users make."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from medvqa.answers.reading import Reading
from medvqa.inference.model import Model
from train.data.items import Item
from train.engine.storage import write_json
from train.evaluation.metrics import DECLINED, Prediction, as_interval, as_percent, summarize
from train.evaluation.plots import plot_confusion, plot_curves


def predict(read: Callable[[Path], Reading], items: Sequence[Item]) -> list[Prediction]:
    by_photo = defaultdict(list)
    for item in items:
        by_photo[item.image].append(item)
    predictions = []
    for image, asked in tqdm(by_photo.items(), unit="photo", disable=None, leave=False):
        reading = read(image)
        for item in asked:
            answer = reading.ask(item.question, item.open_region())
            predictions.append(Prediction(item, answer.value or DECLINED, answer.confidence))
    return predictions


def evaluate(model: Model, items: Sequence[Item], out: Path) -> dict[str, Any]:
    results = {"model": model.version, **summarize(predict(model.read, items))}
    write_results(results, model.description, out)
    return results


def write_results(results: dict[str, Any], description: dict[str, Any], out: Path) -> None:
    write_json(out / "metrics.json", {**results, "soups": description["soups"]})
    plot_confusion(results["confusion"], out / "confusion.png")
    plot_curves(description["soups"], out / "curves.png")


def results_table(results: dict[str, Any]) -> str:
    shares = {"overall": results["overall"], **results["types"], "C1": results["c1"], "C2": results["c2"]}
    rows = [(name, as_percent(value), as_interval(value), value["count"]) for name, value in shares.items()]
    scores = {**results["classes"], "macro": results["macro"], "weighted": results["weighted"]}
    classes = [
        (name, *(f"{row[score]:.4f}" for score in ("precision", "recall", "f1"))) for name, row in scores.items()
    ]
    tables = (
        markdown_table(("", "%", "95% interval", "Count"), rows),
        markdown_table(("", "Precision", "Recall", "F1"), classes),
    )
    return "\n".join(tables)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))
