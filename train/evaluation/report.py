"""The `evaluate` command: one model's or two models' answers to labelled questions, as a folder of results."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from medvqa.errors import MedVQAError
from medvqa.files.tables import csv_file
from medvqa.files.writing import check_writable, write_file
from medvqa.inference.checkpoint import DESCRIPTION_FILE, load_checkpoint
from medvqa.inference.device import choose_device
from medvqa.inference.loading import load_model
from medvqa.inference.model import Model
from medvqa.teaching.cases import read_cases
from train.data.cases import about_cases, labelled
from train.data.items import Item, is_dme_vqa, read_items
from train.evaluation.evaluate import RESULT_FILES, comparison_table, predict_each, results_table, write_results
from train.evaluation.metrics import Prediction, differences, summarize
from train.evaluation.mistakes import mistakes_page

PREDICTIONS_FILE, MISTAKES_FILE = "predictions.csv", "mistakes.html"
PREDICTION_COLUMNS = (
    "model",
    "image",
    "question",
    "region",
    "type",
    "expected",
    "value",
    "right",
    "confidence",
    "text",
)


def evaluate_checkpoints(paths: Sequence[Path], device: str, data: Path, split: str, out: Path) -> str:
    """Measure one checkpoint or two, and write the results to `out`. Returns what to print."""
    if len(paths) > 2:
        raise MedVQAError("One model can be evaluated, or two compared.")
    check_results_folder(out, data)
    if any(_recipe_of(path) == "answerability" for path in paths):
        return _evaluate_answerability(paths, device, data, split, out)
    items = read_questions(data, split)
    models = [load_model(path, device) for path in paths]
    summary = write_report([(model, predict_each(model, items)) for model in models], data, out)
    return f"{models[0].device_summary}\n\n{summary}"


def read_questions(data: Path, split: str) -> list[Item]:
    """From a benchmark table, a split of a DME VQA folder, or a cases folder."""
    if data.is_dir() and not is_dme_vqa(data):
        return about_cases(labelled(read_cases(data)))
    return read_items(data, split)


def check_results_folder(out: Path, data: Path) -> None:
    """Refuse `out` before any slow work. An earlier evaluation in it may be replaced, and nothing else."""
    if out.exists() and not out.is_dir():
        raise MedVQAError(f"{out} is a file, and the results need a folder.")
    if out.resolve() == data.resolve():
        raise MedVQAError("A cases folder may hold only one table, so write the results to another folder.")
    for name in (*RESULT_FILES, PREDICTIONS_FILE, MISTAKES_FILE):
        if (out / name).exists() and not _is_ours(out / name):
            raise MedVQAError(f"{out / name} isn't from an earlier evaluation, so choose another folder.")
        check_writable(out / name, overwrite=True, noun="results")


def write_report(results: Sequence[tuple[Model, Sequence[Prediction]]], data: Path, out: Path) -> str:
    """Write the figures, predictions and mistakes of one or two models on the same questions. Returns a summary."""
    name_of = partial(name_within, data)
    figures = [{"model": model.version, **summarize(predictions)} for model, predictions in results]
    if len(results) == 2:
        figures[0] |= {"second_model": figures[1], "difference": differences(results[0][1], results[1][1])}
    write_results(figures[0], results[0][0].description, out)
    rows = [_row(model, name_of(one.item.image), one) for model, predictions in results for one in predictions]
    write_file(out / PREDICTIONS_FILE, csv_file(PREDICTION_COLUMNS, rows), overwrite=True)
    write_file(out / MISTAKES_FILE, mistakes_page(results, name_of).encode(errors="replace"), overwrite=True)
    lines = [comparison_table(figures[0]) if len(results) == 2 else results_table(figures[0])]
    if failed := {one.item.image for _, predictions in results for one in predictions if one.failed}:
        lines.append(
            f"Errors about {len(failed)} of the photos count as declined: {PREDICTIONS_FILE} gives each cause."
        )
    return "\n".join([*lines, f"Wrote metrics.json, {PREDICTIONS_FILE}, {MISTAKES_FILE} and plots to {out}"])


def name_within(data: Path, photo: Path) -> str:
    """The photo's path from the folder `data`, or from the folder of the table `data`."""
    root, photo = (data if data.is_dir() else data.parent).absolute(), photo.absolute()
    return (photo.relative_to(root) if photo.is_relative_to(root) else photo).as_posix()


def _row(model: Model, photo: str, prediction: Prediction) -> list[str]:
    item, confidence = prediction.item, prediction.confidence
    asked = [model.version, photo, item.question, item.region_text, item.type, item.expected]
    value = "error" if prediction.failed else prediction.value
    return [*asked, value, str(int(prediction.right)), "" if confidence is None else f"{confidence:g}", prediction.text]


def _is_ours(path: Path) -> bool:
    try:
        if path.name == PREDICTIONS_FILE:
            return path.read_bytes().startswith(csv_file(PREDICTION_COLUMNS, []))
        return "soups" in json.loads(path.with_name("metrics.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def _recipe_of(checkpoint: Path) -> str | None:
    """Without reading its weights. Loading it says what is wrong with one that has none."""
    try:
        return json.loads((checkpoint / DESCRIPTION_FILE).read_bytes())["recipe"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _evaluate_answerability(paths: Sequence[Path], device: str, data: Path, split: str, out: Path) -> str:
    from train.data.vizwiz import read_labelled
    from train.papers.vt_transformer import Encoded, VtTransformer, answerability_results  # slow to import

    if len(paths) > 1:
        raise MedVQAError("Only models that answer questions can be compared, so evaluate these one at a time.")
    checkpoint, pairs = load_checkpoint(paths[0]), read_labelled(data, split)
    network = VtTransformer.from_checkpoint(checkpoint).to(choose_device(device))
    results = answerability_results(pairs, Encoded(network, pairs, frozen=True).scores())
    write_results(results, checkpoint.description, out)
    for name in (PREDICTIONS_FILE, MISTAKES_FILE):  # they would be another model's
        (out / name).unlink(missing_ok=True)
    return json.dumps({name: results[name] for name in ("average_precision", "f1_unanswerable")})
