"""The paper's search over learning rates and batch sizes."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from accelerate import PartialState

import medvqa
from medvqa.files.writing import write_file
from train.data.items import OVERALL_TYPES, read_items
from train.engine.loop import Diverged
from train.engine.run_folder import claim
from train.engine.storage import read_json, write_json
from train.evaluation.evaluate import evaluate, markdown_table
from train.evaluation.metrics import as_percent
from train.papers.paper import PaperRecipe

log = logging.getLogger(__name__)

LEARNING_RATES = (1e-5, 8e-5, 9e-5, 1e-4, 2e-4, 3e-4, 1e-3)
BATCH_SIZES = (16, 32, 64, 128)
MODELS = {"best": "best value", "soup": "greedy soup"}
Result = dict[str, Any]


def sweep(
    recipe: PaperRecipe,
    folder: Path,
    command: str,
    rates: tuple[float, ...] = LEARNING_RATES,
    sizes: tuple[int, ...] = BATCH_SIZES,
) -> str:
    """Every rate at the recipe's batch size, then every size at the rate that validated best. Returns the table."""
    read_items(recipe.data, "test")  # a missing file must not wait to be found after hours of training
    with PartialState().main_process_first():
        claim(folder, recipe.settings)
    results = [_result(replace(recipe, learning_rate=rate), folder, command) for rate in rates]
    rate = max(results, key=_score)["learning_rate"]
    others = [size for size in sizes if size != recipe.batch_size]
    results += [_result(replace(recipe, learning_rate=rate, batch_size=size), folder, command) for size in others]
    chosen = max(results, key=_score)
    rows = [row for result in results for row in _rows(result, result is chosen)]
    table = markdown_table(("Learning rate", "Batch", "Model", "Validation", "Test overall", *OVERALL_TYPES), rows)
    if PartialState().is_main_process:
        write_json(folder / "sweep.json", {"chosen": chosen["run"], "runs": results})
        write_file(folder / "sweep.md", table, overwrite=True)
    return table


def _result(recipe: PaperRecipe, folder: Path, command: str) -> Result:
    run = folder / f"lr-{recipe.learning_rate:g}-batch-{recipe.batch_size}"
    if not (run / "result.json").exists():
        result: Result = {
            "run": run.name,
            "learning_rate": recipe.learning_rate,
            "batch_size": recipe.batch_size,
            "models": {},
        }
        try:
            recipe.train(run, command)
            for name in MODELS if PartialState().is_main_process else ():
                model = medvqa.load(run / name, str(PartialState().device))
                [soup] = model.description["soups"].values()
                test = evaluate(model, read_items(recipe.data, "test"), run / f"{name}-test")
                result["models"][name] = {
                    "validation": soup["score"],
                    "overall": test["overall"],
                    "types": test["types"],
                }
        except Diverged as error:  # a result like any other, in a search over rates
            log.warning("%s: %s", run.name, error)
        if PartialState().is_main_process:
            write_json(run / "result.json", result)
        PartialState().wait_for_everyone()
    return read_json(run / "result.json")


def _score(result: Result) -> float:
    return result["models"]["soup"]["validation"] if result["models"] else -1


def _rows(result: Result, chosen: bool) -> list[list[str]]:
    setting = [f"{result['learning_rate']:g}", str(result["batch_size"])]
    return [
        [
            *setting,
            MODELS[name] + (" (chosen)" if chosen and name == "soup" else ""),
            f"{100 * scores['validation']:.1f}",
            as_percent(scores["overall"]),
            *(as_percent(scores["types"][kind]) if kind in scores["types"] else "" for kind in OVERALL_TYPES),
        ]
        for name, scores in result["models"].items()
    ] or [[*setting, "diverged", *[""] * (2 + len(OVERALL_TYPES))]]
