"""Making the grounded model: its networks trained and fused, then the answerability head, then the thresholds."""

import logging
import shutil
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from accelerate import PartialState
from torch import nn

from medvqa.errors import MedVQAError
from medvqa.files.idrid import read_idrid
from medvqa.files.photo import open_photo
from medvqa.inference.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from medvqa.inference.image.answerability import claim_head
from medvqa.inference.image.reader import ImageReader, image_networks
from medvqa.inference.migration import named_outputs
from medvqa.inference.quantization import narrowed, widened
from medvqa.networks.lesions import CHANNELS, LesionNetwork
from medvqa.networks.overview import VERDICTS, OverviewNetwork
from medvqa.networks.readability import ReadabilityNetwork
from train.engine.defaults import ELECTRA
from train.engine.loop import Task, fit
from train.engine.recipe import INITIAL_SEED, Recipe
from train.engine.run_folder import claim, finished_soup, is_finished, kept_checkpoints, write_soup
from train.engine.storage import as_json, read_json, write_json
from train.grounded.text.stage import QUESTION_SCHEDULE, QuestionStage
from train.grounded.vision.answerability import HeadTask, labelled_claims
from train.grounded.vision.corpus import Sample, load_corpus, split_by_pairs
from train.grounded.vision.lesion_weights import network_weights
from train.grounded.vision.lesions import LesionTask, Mix, with_new_channels
from train.grounded.vision.overview import OverviewTask, with_new_verdicts
from train.grounded.vision.readability import POOR_GROUPS, ReadabilityTask
from train.grounded.vision.stages import HEAD_SCHEDULE, IMAGE_SCHEDULES, INGREDIENTS, LESION_STAGES, SWIN_DEPTHS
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
    minutes: float | None = None
    scale: float = 1  # of each stage's steps
    seed: int = 42

    @cached_property
    def config(self) -> dict[str, Any]:
        return {**SWIN_DEPTHS, "channels": list(CHANNELS), "verdicts": list(VERDICTS), **self.questions.config}

    @cached_property
    def questions(self) -> QuestionStage:
        return QuestionStage(self.text_encoder, self.start)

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
        with PartialState().main_process_first():
            claim(folder, self.settings)
        if is_finished(folder / stage):
            return finished_soup(folder / stage)
        if stage == LESION_SOUP:
            return self._lesion_soup(folder)
        schedule = SCHEDULES[stage]
        steps = sum(other.steps for name, other in SCHEDULES.items() if name != "lesions" or not self.start)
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
        teacher = self._started("overview") if self.start else None
        if teacher:  # a network with more blocks gives those that this one has
            overview.load_state_dict(teacher.state_dict(), strict=False)
        else:
            overview.swin.load_pretrained()
        others = [open_photo(path).pixels for path, split in split_by_pairs(self.not_fundus) if split == "train"]
        return OverviewTask(overview, corpus, others, teacher)

    def _lesion_task(self, name: str, folder: Path) -> LesionTask:
        def trained(stage: str) -> LesionNetwork:
            if self.start and stage == "lesions":
                return cast(LesionNetwork, self._started("lesions"))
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
        assert isinstance(task, LesionTask)
        task.network.to(PartialState().device)
        ingredients = [replace(kept_checkpoints(folder / name)[0], name=name) for name in INGREDIENTS]
        soup = greedy_soup(ingredients, task.score)
        figures = {}
        for name in (*INGREDIENTS, "soup"):
            task.score(finished_soup(folder / name).weights if name in INGREDIENTS else soup.weights)
            figures[name] = task.figures
        history = finished_soup(folder / "clinics").record["history"]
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

    def _started(self, name: str) -> nn.Module:
        """One of the image networks of `start`, on the device, with all the outputs of a new one."""
        assert self.start
        checkpoint = load_checkpoint(self.start)
        config = checkpoint.description["config"] | {"channels": CHANNELS, "verdicts": VERDICTS}
        weights = network_weights(checkpoint, name)
        network = image_networks(config)[name]
        network.load_state_dict(with_new_channels(weights) if name == "lesions" else with_new_verdicts(weights))
        return network.to(PartialState().device).eval()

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
