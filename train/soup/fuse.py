"""The `soup` command: fusing the checkpoints of one run, or the best checkpoint of each of several."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from accelerate import PartialState

from medvqa.errors import MedVQAError
from train.engine.loop import Task
from train.engine.run_folder import RUN_FORMAT, kept_checkpoints, write_soup
from train.engine.storage import read_json
from train.grounded.recipe import GroundedRecipe
from train.papers.paper import PaperRecipe
from train.papers.vt_transformer import AnswerabilityRecipe
from train.soup.averaging import Ingredient, Soup, greedy_soup, uniform_soup
from train.soup.learned import learned_soup

RECIPES = {recipe.name: recipe for recipe in (PaperRecipe, AnswerabilityRecipe)}
# What makes scores comparable and weights averageable. Learning rates, batch sizes and seeds may differ.
SHARED_SETTINGS = (
    "recipe",
    "image_encoder",
    "text_encoder",
    "fusion",
    "frozen",
    "from_scratch",
    "config",
    "data",
    "validation_size",
)


def fuse(runs: Sequence[Path], method: str, out: Path, command: str) -> None:
    """Write a checkpoint to `out` or, for a stage of the grounded recipe, a finished stage."""
    ingredients = ingredients_of(runs)
    name, _, stage = read_json(runs[0] / "run.json")["settings"].get("recipe", "").partition(" ")
    if name not in RECIPES and name != GroundedRecipe.name:
        raise MedVQAError(f"Only runs of grounded, {' and '.join(RECIPES)} can be fused, and {runs[0]} isn't one.")
    learned = method == "learned"
    if stage:
        write_soup(
            _fused(ingredients, GroundedRecipe.of_run(runs[0].parent).task(stage, runs[0].parent, learned), method), out
        )
    else:
        recipe = RECIPES[name].of_run(runs[0])
        task = recipe.task(learned)
        recipe.save(task, _fused(ingredients, task, method), out, command)


def _fused(ingredients: Sequence[Ingredient], task: Task, method: str) -> Soup:
    task.network.to(PartialState().device)
    if method == "learned":
        return learned_soup(ingredients, task)
    return {"greedy": greedy_soup, "uniform": uniform_soup}[method](ingredients, task.score)


def ingredients_of(runs: Sequence[Path]) -> list[Ingredient]:
    """Runs that don't belong together are refused with the reason."""
    for run in runs:
        if not (run / "history.json").exists():
            raise MedVQAError(
                f"{run} isn't a run with a validated checkpoint; for the grounded recipe, name one of its stages."
            )
    if len({run.resolve() for run in runs}) < len(runs):
        raise MedVQAError("A run is named twice.")
    first, *_ = records = [read_json(run / "run.json") for run in runs]
    for run, record in zip(runs, records, strict=True):
        if record["format"] > RUN_FORMAT:
            raise MedVQAError(f"{run} was made by a newer medvqa, so upgrade.")
        for name in SHARED_SETTINGS:
            if (theirs := record["settings"].get(name)) != (ours := first["settings"].get(name)):
                raise MedVQAError(f"{run} and {runs[0]} can't be fused: their {name} is {theirs!r} and {ours!r}.")
        if record.get("initial_weights") != first.get("initial_weights"):
            raise MedVQAError(f"{run} and {runs[0]} can't be fused: they didn't start from the same weights.")
    if len(runs) == 1:
        return kept_checkpoints(runs[0])
    return [replace(best, name=f"{run.name} {best.name}") for run in runs for best in kept_checkpoints(run)[:1]]
