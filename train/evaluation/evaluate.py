"""Evaluating a checkpoint through the same calls that users make."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from medvqa.answers.reading import Reading
from medvqa.errors import MedVQAError
from medvqa.inference.model import Model
from train.data.items import DECLINED, Item
from train.engine.storage import write_json
from train.evaluation.metrics import Prediction, Share, as_interval, as_percent, summarize, verdict_on
from train.evaluation.plots import plot_confusion, plot_curves

RESULT_FILES = ("metrics.json", "confusion.png", "curves.png")


def predict(read: Callable[[Path], Reading], items: Sequence[Item]) -> list[Prediction]:
    """A prediction for each item, photo by photo. `read` is called once for each photo."""
    return _predictions(items, lambda photos: map(read, photos))


def predict_each(model: Model, items: Sequence[Item]) -> list[Prediction]:
    """As `predict`, but faster, and a photo that can't be opened only fails its own questions."""
    return _predictions(items, model.read_each)


def _predictions(
    items: Sequence[Item], read_each: Callable[[Iterable[Path]], Iterable[Reading | MedVQAError]]
) -> list[Prediction]:
    by_photo: dict[Path, list[Item]] = {}
    for item in items:
        by_photo.setdefault(item.image, []).append(item)
    readings = tqdm(read_each(by_photo), total=len(by_photo), unit="photo", disable=None, leave=False)
    return [
        _prediction(reading, item) for reading, asked in zip(readings, by_photo.values(), strict=True) for item in asked
    ]


def _prediction(reading: Reading | MedVQAError, item: Item) -> Prediction:
    try:
        if isinstance(reading, MedVQAError):
            raise reading
        answer = reading.ask(item.question, item.open_region())
    except MedVQAError as error:
        return Prediction(item, DECLINED, text=str(error), failed=True)
    return Prediction(item, answer.value or DECLINED, answer.confidence, answer.text)


def evaluate(model: Model, items: Sequence[Item], out: Path) -> dict[str, Any]:
    """Write the RESULT_FILES to `out`, and return the figures."""
    results = {"model": model.version, **summarize(predict(model.read, items))}
    write_results(results, model.description, out)
    return results


def write_results(results: dict[str, Any], description: dict[str, Any], out: Path) -> None:
    metrics, confusion, curves = (out / name for name in RESULT_FILES)
    write_json(metrics, {**results, "soups": description["soups"]})
    plot_confusion(results["confusion"], confusion)
    plot_curves(description["soups"], curves)


def results_table(results: dict[str, Any]) -> str:
    """`summarize`'s figures as Markdown."""
    shares = {
        **_main_shares(results),
        "answered": results["answered"],
        "right, of those answered": results["of_answered"],
        "C1": results["c1"],
        "C2": results["c2"],
    }
    rows = [(name, as_percent(one), as_interval(one), one["count"]) for name, one in shares.items() if one["count"]]
    scores = {**results["classes"], "macro": results["macro"], "weighted": results["weighted"]}
    classes = [
        (name, *(f"{row[score]:.4f}" for score in ("precision", "recall", "f1"))) for name, row in scores.items()
    ]
    tables = (
        markdown_table(("", "%", "95% interval", "Count"), rows),
        markdown_table(("", "Precision", "Recall", "F1"), classes),
    )
    return "\n".join(tables)


def comparison_table(results: dict[str, Any]) -> str:
    """As Markdown: the figures of a model that has a `second_model` and their `difference`, and the verdict."""
    models = results["model"], results["second_model"]["model"]
    first, second, gaps = map(_main_shares, (results, results["second_model"], results["difference"]))
    rows = [
        (
            name,
            as_percent(first[name]),
            as_percent(second[name]),
            f"{100 * gap['value']:+.1f}",
            f"{100 * gap['low']:+.1f} to {100 * gap['high']:+.1f}",
            gap["count"],
        )
        for name, gap in gaps.items()
    ]
    table = markdown_table(("% right", *models, "Difference", "95% interval", "Count"), rows)
    return f"{table}\n{models[1]} is {verdict_on(gaps['overall'])} {models[0]} on these photos."


def _main_shares(results: dict[str, Any]) -> dict[str, Share]:
    named = {"whole yes": "sensitivity to exudates", "whole no": "specificity"}
    recalls = {name: results["recall"][key] for key, name in named.items() if key in results["recall"]}
    return {"overall": results["overall"], **results["types"], **recalls}


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))
