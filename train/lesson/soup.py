"""The `lesson` command: fine-tune a few copies of the shipped lesion network, fuse them, and show what that gains."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from accelerate import PartialState
from safetensors.torch import load_file

from medvqa.inference.checkpoint import SHIPPED, Checkpoint, load_checkpoint, save_checkpoint
from medvqa.inference.migration import migrated
from medvqa.networks.lesions import LesionNetwork
from train.engine.loop import Schedule, fit
from train.engine.run_folder import check_is_free_or_a_run, claim, kept_checkpoints
from train.engine.storage import Weights, half_precision, write_json
from train.grounded.vision.lesion_weights import derived, lesion_network, with_lesion_weights
from train.lesson.results import Line, Results, Scored, plot, table
from train.lesson.task import CAMERAS, LessonTask, Photos, Variation, exudate_score, simulated_photos
from train.soup.averaging import Ingredient, Soup, best_value, greedy_soup, mixed, uniform_soup

log = logging.getLogger(__name__)

TRAINING_PHOTOS = 8  # from each camera
HELD_OUT_PHOTOS = 4  # from each camera for validation, and as many again for the test
LINE_POINTS = 7
VARIATIONS = (
    Variation("blurred", "blurred", 4e-4, augmented=False),
    Variation("noisy", "noisy", 6e-4, augmented=True),
    Variation("compressed", "compressed", 5e-4, augmented=False),
    Variation("rate too high", "noisy", 8e-3, augmented=True),  # so that the greedy soup has something to refuse
)


def make_soup(run: Path, command: str, steps: int, seed: int) -> str:
    """Write soup.png, results.json and the checkpoints `best` and `soup` into `run`. Returns the results as text."""
    check_is_free_or_a_run(run)
    shipped = migrated(load_checkpoint(SHIPPED))
    claim(run, {"recipe": "lesson", "steps": steps, "seed": seed, "model": shipped.description["version"]})
    start = lesion_network(shipped).state_dict()

    def new_network() -> LesionNetwork:
        return lesion_network(shipped).to(PartialState().device)

    log.info("Drawing simulated photos")
    validation, test = (simulated_photos(list(CAMERAS), HELD_OUT_PHOTOS, [seed, split]) for split in (1, 2))
    scorer = new_network()

    def scoring(photos: Photos) -> Callable[[Weights], float]:
        def score(weights: Weights) -> float:
            scorer.load_state_dict(weights)
            return exudate_score(scorer, photos)

        return score

    validate, measure = scoring(validation), scoring(test)
    ingredients = []
    for number, variation in enumerate(VARIATIONS):
        folder = run / "ingredients" / variation.name.replace(" ", "-")
        schedule = Schedule(steps, (1,), variation.learning_rate, keep=1, seed=len(VARIATIONS) * seed + number)
        training = simulated_photos([variation.camera], TRAINING_PHOTOS, [seed, 0])
        fit(LessonTask(new_network(), variation, training, validation), schedule, folder)
        ingredients.append(replace(kept_checkpoints(folder)[0], name=variation.name))

    log.info("The greedy soup tries the ingredients best first:")
    greedy = greedy_soup(ingredients, validate)
    log.info("The uniform soup takes them all:")
    uniform = uniform_soup(ingredients, validate)
    log.info("Scoring the lines between ingredients, and then everything on the test photos")
    joined = {entry["name"]: entry["joined"] for entry in greedy.record["ingredients"]}
    best, second, *_, worst = sorted(ingredients, key=lambda ingredient: -ingredient.score)
    results = Results(
        Scored("shipped network", validate(start), measure(start)),
        [Scored(one.name, one.score, measure(load_file(one.path)), joined[one.name]) for one in ingredients],
        [Scored(f"{s.record['method']} soup", s.record["score"], measure(s.weights)) for s in (uniform, greedy)],
        [_line(best, other, validate) for other in (second, worst)],
    )
    write_json(run / "results.json", results.to_json())
    plot(results, run / "soup.png")
    for name, soup in (("best", best_value(ingredients)), ("soup", greedy)):
        save_checkpoint(_with_lesions(shipped, soup, command), run / name)
    return (
        f"{table(results)}\n\nThe plot is {run / 'soup.png'}. To see the two models side by side:\n"
        f"medvqa serve --model {run / 'soup'} --compare {run / 'best'}"
    )


def _line(first: Ingredient, second: Ingredient, validate: Callable[[Weights], float]) -> Line:
    shares = np.linspace(0, 1, LINE_POINTS).tolist()
    between = [validate(mixed([first, second], [1 - share, share])) for share in shares[1:-1]]
    return Line(first.name, second.name, shares, [first.score, *between, second.score])


def _with_lesions(shipped: Checkpoint, soup: Soup, command: str) -> Checkpoint:
    changed = with_lesion_weights(shipped, soup.weights)
    changed = replace(changed, weights={name: half_precision(part) for name, part in changed.weights.items()})
    return derived(changed, command=command, soups={**shipped.description["soups"], "lesions": soup.record})
