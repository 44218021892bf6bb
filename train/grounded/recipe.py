"""Making the grounded model: three encoders trained and fused, then thresholds, then the answerability head."""

import logging
import shutil
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState

from medvqa.errors import MedVQAError
from medvqa.files.idrid import read_idrid
from medvqa.files.photo import open_photo
from medvqa.inference.checkpoint import Checkpoint, save_checkpoint
from medvqa.inference.grounded import IMAGE_FEATURES, GroundedModel
from medvqa.inference.thresholds import Thresholds
from medvqa.networks.answerability import AnswerabilityHead
from medvqa.networks.lesions import LesionNetwork
from medvqa.networks.overview import OverviewNetwork
from medvqa.retina.contrast import contrast_of
from medvqa.retina.quality import Quality, quality_of
from train.engine.defaults import ELECTRA
from train.engine.loop import Schedule, Task, fit
from train.engine.recipe import INITIAL_SEED, Recipe
from train.engine.run_folder import claim, finished_soup, is_finished
from train.engine.storage import as_json, half_precision
from train.grounded.text.sampling import drawn_questions, validation_questions
from train.grounded.text.stage import QUESTION_SCHEDULE, QuestionStage
from train.grounded.vision.answerability import FeaturePairs, HeadTask, answerability_cases
from train.grounded.vision.corpus import Sample, load_corpus, split_by_pairs
from train.grounded.vision.lesions import LesionTask
from train.grounded.vision.overview import OverviewTask
from train.grounded.vision.thresholds import quality_floor, with_lesion_thresholds
from train.soup.averaging import Soup

log = logging.getLogger(__name__)

SWIN_DEPTHS = {"lesion_depths": [1, 2, 2], "overview_depths": [1, 2, 4]}
SCHEDULES = {
    "lesions": Schedule(2800, (0.22, 0.55, 0.84, 0.92, 1), learning_rate=2e-3, weight_decay=0.05),
    "overview": Schedule(1100, (0.3, 0.8, 0.9, 1), learning_rate=2e-3, weight_decay=0.05),
    "questions": QUESTION_SCHEDULE,
}
HEAD_SCHEDULE = Schedule(1500, (0.4, 0.6, 0.8, 1), learning_rate=1e-3)
TIME_SHARES = {"lesions": 0.5, "overview": 0.2, "questions": 0.3}
PHOTOS_FOR_THE_HEAD = 200
UNSET = Thresholds({}, {}, 0.0, Quality(0, 0, 0), fundus=0.0, landmark=0.5, question=0.0)


@dataclass(frozen=True, kw_only=True)
class GroundedRecipe(Recipe):
    name = "grounded"
    idrid: Path
    no_exudates: Path | None = None
    not_fundus: Path | None = None
    text_encoder: str = ELECTRA
    start: Path | None = None  # a checkpoint to train further
    minutes: float | None = None
    scale: float = 1  # of each stage's steps
    seed: int = 42

    @cached_property
    def config(self) -> dict[str, Any]:
        return {**SWIN_DEPTHS, **self.questions.config}

    @cached_property
    def questions(self) -> QuestionStage:
        return QuestionStage(self.text_encoder, self.start)

    @cached_property
    def corpus(self) -> list[Sample]:
        return load_corpus(self.idrid, self.no_exudates)

    def other_pictures(self, split: str) -> list[np.ndarray]:
        return [open_photo(path).pixels for path, its_split in split_by_pairs(self.not_fundus) if its_split == split]

    def train_stage(self, stage: str, folder: Path) -> Soup:
        """Train one encoder in its subfolder of the run, or fetch it if that is done."""
        settings = {"recipe": f"grounded {stage}", "config": self.config}
        read_idrid(self.idrid)  # a wrong path must not claim the folder
        with PartialState().main_process_first():
            claim(folder, self.settings)
        if is_finished(folder / stage):
            return finished_soup(folder / stage)
        schedule = SCHEDULES[stage]
        minutes = self.minutes and self.minutes * TIME_SHARES[stage]
        schedule = replace(schedule, steps=max(1, round(schedule.steps * self.scale)), minutes=minutes, seed=self.seed)
        return fit(self.task(stage), schedule, folder / stage, settings)

    def task(self, stage: str, on_validation: bool = False) -> Task:
        torch.manual_seed(INITIAL_SEED)
        if stage not in SCHEDULES:
            raise MedVQAError(f"The stages that can be fused are {', '.join(SCHEDULES)}.")
        if stage == "questions":
            return self.questions.task(on_validation)
        corpus = self.corpus
        if on_validation:
            corpus = [
                replace(sample, split=split) for sample in corpus if sample.split == "val" for split in ("train", "val")
            ]
        if stage == "lesions":
            lesions = LesionNetwork(self.config["lesion_depths"])
            lesions.swin.load_pretrained()
            return LesionTask(lesions, corpus)
        overview = OverviewNetwork(self.config["overview_depths"])
        overview.swin.load_pretrained()
        return OverviewTask(overview, corpus, self.other_pictures("train"))

    def train(self, folder: Path, out: Path, command: str) -> None:
        soups = {stage: self.train_stage(stage, folder) for stage in SCHEDULES}
        draft = self._uncalibrated(soups)
        model = GroundedModel(draft, PartialState().device)
        with torch.no_grad():
            model.thresholds, accuracies = self._thresholds(model)
        soups["answerability"] = self._train_head(model, folder / "answerability")
        description = {
            **model.description,
            "command": command,
            "thresholds": asdict(model.thresholds),
            "soups": {stage: soup.record for stage, soup in soups.items()},
            "region_balanced_accuracy": accuracies,
            "training_files": self._training_files(),
        }
        weights = {**draft.weights, "answerability": half_precision(soups["answerability"].weights)}
        if PartialState().is_main_process:
            save_checkpoint(Checkpoint(as_json(description), weights, self.questions.vocabulary), out)
            log.info("wrote %s", out)

    def _uncalibrated(self, soups: dict[str, Soup]) -> Checkpoint:
        """At the precision of the checkpoint, so that thresholds are set on the weights that ship."""
        image = {
            f"{stage}.{name}": value
            for stage in ("lesions", "overview")
            for name, value in soups[stage].weights.items()
        }
        torch.manual_seed(self.seed)
        head = AnswerabilityHead(IMAGE_FEATURES, self.config["electra"]["hidden_size"])
        weights = {"image": image, "text": soups["questions"].weights, "answerability": head.state_dict()}
        description = {"recipe": "grounded", "config": self.config, "thresholds": asdict(UNSET)}
        return Checkpoint(
            description, {name: half_precision(part) for name, part in weights.items()}, self.questions.vocabulary
        )

    def _thresholds(self, model: GroundedModel) -> tuple[Thresholds, dict[str, float]]:
        log.info("setting the thresholds")
        thresholds = replace(
            UNSET,
            quality=quality_floor([quality_of(sample.view, contrast_of(sample.view)) for sample in self.corpus]),
            question=self.questions.threshold(model.questions.network.state_dict()),
        )
        return with_lesion_thresholds(
            thresholds, {s: model.image.predict(s.view) for s in self.corpus if s.split == "val"}
        )

    def _train_head(self, model: GroundedModel, folder: Path) -> Soup:
        rng = np.random.default_rng(self.seed)
        pairs = []
        for split, asked in (
            ("train", drawn_questions(1500, self.seed)),
            ("val", validation_questions()),
        ):
            samples = [sample for sample in self.corpus if sample.split == split]
            count = PHOTOS_FOR_THE_HEAD if split == "train" else PHOTOS_FOR_THE_HEAD // 4
            chosen = [samples[index] for index in rng.permutation(len(samples))[:count]]
            pairs.append(FeaturePairs(model, answerability_cases(chosen, self.other_pictures(split), rng), asked))
        task = HeadTask(model.answerability.requires_grad_(True), *pairs)
        if PartialState().is_main_process:  # it takes seconds, and must follow any encoder that was fused again
            shutil.rmtree(folder, ignore_errors=True)
        return fit(task, replace(HEAD_SCHEDULE, seed=self.seed), folder, {"recipe": "grounded answerability"})

    def _training_files(self) -> dict[str, dict[str, str]]:
        """By split and source, the names of the files."""
        named = [(sample.split, sample.name) for sample in self.corpus]
        named += [(split, f"not-fundus/{path.stem}") for path, split in split_by_pairs(self.not_fundus)]
        files: dict[str, dict[str, str]] = {}
        for split, name in named:
            source, stem = name.split("/")
            sources = files.setdefault(split, {})
            sources[source] = f"{sources.get(source, '')} {stem}".strip()
        return files
