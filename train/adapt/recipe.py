"""The `adapt` command: split a clinic's cases, adapt the model on some, and compare before and after on the rest."""

import hashlib
import logging
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import PartialState

from medvqa.errors import MedVQAError
from medvqa.files.tables import csv_file
from medvqa.files.writing import write_file
from medvqa.inference.checkpoint import SHIPPED, Checkpoint, load_checkpoint, save_checkpoint
from medvqa.inference.grounded import GroundedModel
from medvqa.inference.loading import load_model
from medvqa.inference.migration import migrated
from medvqa.teaching.cases import TeachingCase, read_cases
from train.adapt.fine_tuning import AdaptTask, stored_examples
from train.adapt.first_maps import mapped_photos
from train.adapt.recalibration import recalibrated
from train.adapt.split import TURNS, split_cases
from train.data.cases import about_cases, labelled
from train.data.items import DECLINED, OVERALL_TYPES
from train.engine.loop import Schedule, fit
from train.engine.recipe import Recipe
from train.engine.run_folder import check_is_free_or_a_run, claim
from train.engine.storage import Weights, as_json, write_weights
from train.evaluation.evaluate import predict_each
from train.evaluation.metrics import Prediction, differences
from train.evaluation.report import name_within, write_report
from train.grounded.vision.lesion_weights import derived, lesion_network, with_lesion_weights
from train.soup.averaging import Ingredient, greedy_soup

log = logging.getLogger(__name__)

LEARNING_RATES = (5e-5, 1.5e-4, 4e-4)  # one ingredient each
STARTING_MODEL = "the starting model"
Parts = dict[str, list[TeachingCase]]  # by the names in TURNS


@dataclass(frozen=True, kw_only=True)
class AdaptRecipe(Recipe):
    name = "adapt"
    data: Path
    model: Path | None = None
    method: str = "fine-tune"  # or "recalibrate"
    steps: int = 100  # for each ingredient
    minutes: float | None = None  # for the steps of all the ingredients together
    seed: int = 42

    def adapt(self, run: Path, command: str) -> str:
        """Write split.csv, the checkpoint `model` and the report `held-out` into `run`. Returns what to print."""
        if PartialState().num_processes > 1:
            raise MedVQAError("Adapting runs in one process.")
        check_is_free_or_a_run(run)
        cases = labelled(read_cases(self.data))
        digests = [hashlib.sha256(case.path.read_bytes()).hexdigest() for case in cases]
        split = split_cases(cases, digests, self.seed)
        before = load_model(self.model, str(PartialState().device))
        if not isinstance(before, GroundedModel):
            raise MedVQAError("Only a model of the grounded recipe can be adapted.")
        claim(run, {**self.settings, "start": before.version, "cases": _fingerprint(cases, digests, split)})
        rows = [(name_within(self.data, case.path), part) for case, part in zip(cases, split, strict=True)]
        write_file(run / "split.csv", csv_file(("image", "part"), rows), overwrite=True)
        sizes = Counter(split)
        log.info("%(training)d photos for training, %(validation)d for validation, and %(held-out)d held out", sizes)
        parts = {part: [case for case, its in zip(cases, split, strict=True) if its == part] for part in TURNS}

        start = migrated(load_checkpoint(self.model or SHIPPED))
        if self.method == "recalibrate":
            adapted = recalibrated(start, mapped_photos(before, parts["training"] + parts["validation"]))
        else:
            adapted = self._fine_tuned(start, before, parts, run)
        record = {"start": before.version, "method": self.method, "photos": dict(sizes)}
        save_checkpoint(derived(adapted, command=command, adapted=record), run / "model")
        return self._report(before, parts["held-out"], run)

    def _fine_tuned(self, start: Checkpoint, before: GroundedModel, parts: Parts, run: Path) -> Checkpoint:
        """`start`, with the greedy soup of its own lesion network and one fine-tuned at each learning rate."""
        questions = about_cases(parts["validation"])

        def score(weights: Weights) -> float:
            model = GroundedModel(with_lesion_weights(start, weights), before.device)
            return brier_score(predict_each(model, questions))

        write_weights(run / "start.safetensors", lesion_network(start).state_dict())
        ingredients = [
            Ingredient(STARTING_MODEL, brier_score(predict_each(before, questions)), run / "start.safetensors")
        ]
        with tempfile.TemporaryDirectory(dir=run) as scratch:
            examples = stored_examples(mapped_photos(before, parts["training"]), Path(scratch))
            minutes = self.minutes and self.minutes / len(LEARNING_RATES)
            for number, rate in enumerate(LEARNING_RATES):
                seed, folder = len(LEARNING_RATES) * self.seed + number, run / f"rate-{rate:g}"
                schedule = Schedule(self.steps, (1,), rate, minutes, weight_decay=0, keep=1, seed=seed)
                tuned = fit(AdaptTask(lesion_network(start), examples, score), schedule, folder)
                ingredients.append(Ingredient(folder.name, tuned.record["score"], folder / "soup.safetensors"))
        log.info("fusing them with %s", STARTING_MODEL)
        soup = greedy_soup(ingredients, score)
        adapted = with_lesion_weights(start, soup.weights)
        soups = {**start.description["soups"], "adapted lesions": as_json(soup.record)}
        return replace(adapted, description={**adapted.description, "soups": soups})

    def _report(self, before: GroundedModel, held_out: Sequence[TeachingCase], run: Path) -> str:
        questions = about_cases(held_out)
        results = [
            (model, predict_each(model, questions)) for model in (before, load_model(run / "model", str(before.device)))
        ]
        (_, first), (_, second) = results
        advice = _advice(differences(first, second)["overall"], run / "model")
        heading = f"Before and after, on {len(held_out)} held-out photos:"
        return f"{heading}\n\n{write_report(results, self.data, run / 'held-out')}\n\n{advice}"


def _advice(difference: dict[str, Any], model: Path) -> str:
    if difference["low"] > 0:
        return f"The adapted model is better on the held-out photos. To use it: medvqa serve --model {model}"
    if difference["value"] > 0:
        return (
            "The adapted model is ahead on the held-out photos, but may be no better: so few can't rule out chance. "
            f"Test it on more: python -m train evaluate --data OTHER_CASES --compare {model}"
        )
    return f"The adapted model is no better on the held-out photos, so keep {STARTING_MODEL} in place of {model}"


def brier_score(predictions: Sequence[Prediction]) -> float:
    """One minus the mean squared error of the confidence. On a few photos, accuracy would tie nearly every model.

    A declined question counts as a coin toss.
    """
    errors = [
        0.5 if one.value == DECLINED or one.confidence is None else one.confidence - one.right
        for one in predictions
        if one.item.type in OVERALL_TYPES
    ]
    return 1 - float(np.mean(np.square(errors)))


def _fingerprint(cases: Sequence[TeachingCase], digests: Sequence[str], split: Sequence[str]) -> str:
    """Changes with any photo, label or part, so that a run isn't resumed on photos that it then reports on."""
    labels = [(case.grade, case.exudates, case.mask and case.mask.read_bytes()) for case in cases]
    return hashlib.sha256(repr([digests, labels, split]).encode()).hexdigest()[:16]
