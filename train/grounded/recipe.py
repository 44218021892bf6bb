"""Making the grounded model: its networks trained and fused, then the answerability head, then the thresholds."""

import logging
import shutil
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from accelerate import PartialState

from medvqa.errors import MedVQAError
from medvqa.files.idrid import read_idrid
from medvqa.files.photo import open_photo
from medvqa.inference.checkpoint import Checkpoint, save_checkpoint
from medvqa.inference.image.answerability import claim_head
from medvqa.inference.image.reader import ImageReader
from medvqa.inference.migration import named_outputs
from medvqa.inference.quantization import narrowed, widened
from medvqa.networks.lesions import LesionNetwork
from medvqa.networks.overview import OverviewNetwork
from medvqa.networks.readability import ReadabilityNetwork
from train.engine.defaults import ELECTRA
from train.engine.loop import Task, fit
from train.engine.recipe import INITIAL_SEED, Recipe
from train.engine.run_folder import claim, finished_soup, is_finished, kept_checkpoints, write_soup
from train.engine.storage import Weights, as_json, read_json, write_json
from train.grounded.start import Start
from train.grounded.text.stage import QUESTION_SCHEDULE, QuestionStage
from train.grounded.vision.answerability import HeadTask, labelled_claims
from train.grounded.vision.corpus import Sample, load_corpus, split_by_pairs
from train.grounded.vision.lesions import LesionTask, Mix
from train.grounded.vision.overview import OverviewTask
from train.grounded.vision.readability import POOR_GROUPS, ReadabilityTask
from train.grounded.vision.stages import HEAD_SCHEDULE, IMAGE_CONFIG, IMAGE_SCHEDULES, INGREDIENTS, LESION_STAGES
from train.grounded.vision.survey import survey
from train.grounded.vision.thresholds import fitted_thresholds, observe
from train.soup.averaging import Soup, greedy_soup

log = logging.getLogger(__name__)

SCHEDULES = {**IMAGE_SCHEDULES, "questions": QUESTION_SCHEDULE}
LESION_SOUP = "lesion-soup"
CACHE = "cache"  # in a run's folder: decoded photos and surveys, which are made again if it is deleted
PICTURES_FOR_THE_HEAD = {"train": 900, "val": 300}


@dataclass(frozen=True, kw_only=True)
class GroundedRecipe(Recipe):
    name = "grounded"
    idrid: Path
    no_exudates: Path | None = None
    clinics: Path | None = None
    not_fundus: Path | None = None
    text_encoder: str = ELECTRA
    start: Path | None = None  # a checkpoint to train further, in place of the stage "lesions"
    keep: tuple[str, ...] = ()  # stages whose networks are taken from `start` as they are
    minutes: float | None = None
    scale: float = 1  # of each stage's steps
    seed: int = 42

    def __post_init__(self) -> None:
        if self.keep and not self.start:
            raise MedVQAError("--keep needs --start, the checkpoint whose networks are kept.")

    @property
    def settings(self) -> dict[str, Any]:
        """Without an empty `keep`, which the folders of earlier releases' runs don't record."""
        return {name: value for name, value in super().settings.items() if name != "keep" or value}

    @cached_property
    def config(self) -> dict[str, Any]:
        return IMAGE_CONFIG | self.questions.config

    @cached_property
    def questions(self) -> QuestionStage:
        return QuestionStage(self.text_encoder, self.start, "questions" in self.keep)

    @cached_property
    def _start(self) -> Start:
        assert self.start
        return Start(self.start)

    def train(self, folder: Path, out: Path, command: str) -> None:
        stages = (LESION_SOUP, "overview", "readability", "questions")
        soups = {stage.replace(LESION_SOUP, "lesions"): self.train_stage(stage, folder) for stage in stages}
        image = {f"{net}.{name}": value for net in list(soups)[:3] for name, value in soups[net].weights.items()}
        stored = {"image": narrowed(image), "text": narrowed(soups["questions"].weights)}
        # All that follows is fitted to the weights as they are stored.
        reader = ImageReader(self.config, widened(stored["image"]), PartialState().device)
        corpus = self._corpus(folder)
        soups["answerability"] = self._train_head(reader, corpus, folder / "answerability")
        stored["answerability"] = soups["answerability"].weights
        seen = [
            observe(reader, sample) for sample in corpus if sample.split == "val" and sample.group not in POOR_GROUPS
        ]
        thresholds, figures = fitted_thresholds(seen, self.questions.threshold(widened(stored["text"])))
        description = {
            "recipe": self.name,
            "config": self.config,
            "thresholds": asdict(thresholds),
            "command": command,
            "soups": {stage: soup.record for stage, soup in soups.items()},
            "validation": figures,
            "training_files": self._training_files(corpus),
        }
        if PartialState().is_main_process:
            save_checkpoint(Checkpoint(as_json(description), stored, self.questions.vocabulary), out)
            log.info("wrote %s", out)

    def train_stage(self, stage: str, folder: Path) -> Soup:
        """Train one stage in its subfolder of the run, after those that it starts from, or fetch it if that is done."""
        if stage not in (*SCHEDULES, LESION_SOUP):
            raise MedVQAError(f"The stages are {', '.join(SCHEDULES)} and {LESION_SOUP}.")
        read_idrid(self.idrid)  # a wrong path must not claim the folder
        if self.keep:
            self._start.check_can_be_kept()
        with PartialState().main_process_first():
            claim(folder, self.settings)
        if is_finished(folder / stage):
            return finished_soup(folder / stage)
        if stage in self.keep:
            return self._start.kept(stage)
        if stage == LESION_SOUP:
            return self._lesion_soup(folder)
        schedule = SCHEDULES[stage]
        skipped = ("lesions", *self.keep) if self.start else ()
        steps = sum(other.steps for name, other in SCHEDULES.items() if name not in skipped)
        minutes = self.minutes and self.minutes * schedule.steps / steps
        schedule = replace(schedule, steps=max(1, round(schedule.steps * self.scale)), minutes=minutes, seed=self.seed)
        task = self._lesion_task(stage, folder) if stage in LESION_STAGES else self.task(stage, folder)
        kind = "clinics" if stage in INGREDIENTS else stage  # so that `soup` takes the ingredients together
        return fit(task, schedule, folder / stage, {"recipe": f"grounded {kind}", "config": self.config})

    def task(self, stage: str, folder: Path, on_validation: bool = False) -> Task:
        """A stage of the run in `folder`. With `on_validation`, its batches come from the validation data."""
        torch.manual_seed(INITIAL_SEED)
        if stage not in SCHEDULES:
            raise MedVQAError(f"The stages that can be fused are {', '.join(SCHEDULES)}.")
        if stage == "questions":
            return self.questions.task(on_validation, folder / stage)
        begun = folder / stage / "run.json"
        config = named_outputs(read_json(begun)["settings"]["config"]) if begun.exists() else self.config
        corpus = self._corpus(folder)
        if on_validation:
            corpus = [replace(one, split=split) for one in corpus if one.split == "val" for split in ("train", "val")]
        if stage == "readability":
            return ReadabilityTask(ReadabilityNetwork(), corpus)
        if stage in LESION_STAGES:
            return LesionTask(LesionNetwork(config["lesion_depths"], len(config["channels"])), corpus, None, Mix())
        overview = OverviewNetwork(config["overview_depths"], len(config["verdicts"]))
        teacher = self._start.network("overview") if self.start else None
        if teacher:  # a network with more blocks gives those that this one has
            overview.load_state_dict(teacher.state_dict(), strict=False)
        else:
            overview.swin.load_pretrained()
        others = [open_photo(path).pixels for path, split in split_by_pairs(self.not_fundus) if split == "train"]
        return OverviewTask(overview, corpus, others, teacher)

    def _lesion_task(self, name: str, folder: Path) -> LesionTask:
        @cache
        def trained(stage: str) -> LesionNetwork:
            if self.start and stage == "lesions":
                return cast(LesionNetwork, self._start.network("lesions"))
            network = LesionNetwork(self.config["lesion_depths"])
            network.load_state_dict(self.train_stage(stage, folder).weights)
            return network.to(PartialState().device).eval()

        stage, marks, corpus = LESION_STAGES[name], None, self._corpus(folder)
        torch.manual_seed(INITIAL_SEED)
        network = LesionNetwork(self.config["lesion_depths"])
        if stage.after:
            network.load_state_dict(trained(stage.after).state_dict())
        else:
            network.swin.load_pretrained()
        if stage.teacher:
            teacher = trained(stage.teacher)
            with PartialState().main_process_first():
                marks = survey(teacher, corpus, folder / CACHE / f"marks-{stage.teacher}")
        return LesionTask(network, corpus, marks, stage.mix)

    def _lesion_soup(self, folder: Path) -> Soup:
        """The greedy soup of the ingredients. Its record also has each one's validation figures, and its own."""
        for name in INGREDIENTS:
            self.train_stage(name, folder)
        task = self.task("clinics", folder)
        task.network.to(PartialState().device)
        ingredients = [replace(kept_checkpoints(folder / name)[0], name=name) for name in INGREDIENTS]
        validations = {name: finished_soup(folder / name).record["history"][-1] for name in INGREDIENTS}
        by_score = {entry["score"]: entry.get("figures") for entry in validations.values()}

        def validate(weights: Weights) -> float:
            score = task.score(weights)
            by_score[score] = task.figures
            return score

        soup = greedy_soup(ingredients, validate)
        figures = {name: by_score[entry["score"]] for name, entry in (validations | {"soup": soup.record}).items()}
        history = self.train_stage("clinics", folder).record["history"]
        if PartialState().is_main_process:
            write_json(folder / LESION_SOUP / "history.json", history)
            write_soup(Soup(soup.weights, {**soup.record, "figures": figures}), folder / LESION_SOUP)
        PartialState().wait_for_everyone()
        return finished_soup(folder / LESION_SOUP)

    def _train_head(self, reader: ImageReader, corpus: list[Sample], folder: Path) -> Soup:
        rng = np.random.default_rng(self.seed)
        claims = [
            labelled_claims(
                reader.networks["readability"],
                [sample for sample in corpus if sample.split == split],
                max(10, round(pictures * min(1, self.scale))),
                rng,
            )
            for split, pictures in PICTURES_FOR_THE_HEAD.items()
        ]
        if PartialState().is_main_process:  # it takes seconds, and must follow any network that was fused again
            shutil.rmtree(folder, ignore_errors=True)
        torch.manual_seed(self.seed)
        schedule = replace(HEAD_SCHEDULE, seed=self.seed)
        return fit(HeadTask(claim_head(), *claims), schedule, folder, {"recipe": "grounded answerability"})

    def _corpus(self, folder: Path) -> list[Sample]:
        with PartialState().main_process_first():
            return load_corpus(self.idrid, self.no_exudates, self.clinics, folder / CACHE / "photos")

    def _training_files(self, corpus: list[Sample]) -> dict[str, dict[str, str]]:
        """By split and source, the names of the files."""
        named = [(sample.split, sample.name) for sample in corpus]
        named += [(split, f"not-fundus/{path.stem}") for path, split in split_by_pairs(self.not_fundus)]
        files: dict[str, dict[str, str]] = {}
        for split, name in named:
            source, stem = name.split("/")
            sources = files.setdefault(split, {})
            sources[source] = f"{sources.get(source, '')} {stem}".strip()
        return files
