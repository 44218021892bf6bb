"""The question stage of the grounded recipe."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from medvqa.inference.checkpoint import load_checkpoint
from medvqa.inference.text.migration import FIRST_LABELS
from medvqa.inference.text.reader import QuestionReader, build_network
from train.engine.loop import Schedule, Task
from train.engine.pretrained import downloading
from train.engine.run_folder import kept_checkpoints
from train.engine.storage import Weights, read_json
from train.grounded.text.first_release import FirstReleaseTask
from train.grounded.text.pretrained import load_pretrained, load_trained, question_config, trimmed_vocabulary
from train.grounded.text.scoring import question_threshold
from train.grounded.text.task import QuestionTask

QUESTION_SCHEDULE = Schedule(5000, (0.4, 0.8, 0.9, 1), learning_rate=2e-4)


@dataclass(frozen=True)
class QuestionStage:
    """All that the recipe needs of it. `start` is a checkpoint whose question network is trained further."""

    text_encoder: str
    start: Path | None = None

    @cached_property
    def config(self) -> dict[str, Any]:
        """Its entries in the checkpoint's config."""
        with downloading(self.text_encoder):
            return question_config(self.text_encoder)

    @cached_property
    def vocabulary(self) -> dict[str, list[str]]:
        with downloading(self.text_encoder):
            return trimmed_vocabulary(self.text_encoder)

    def task(self, on_validation: bool = False, folder: Path | None = None) -> Task:
        """With `on_validation`, its batches hold validation questions only. `folder` is the stage's own."""
        if folder and (folder / "history.json").exists():
            begun = read_json(folder / "run.json")["settings"]["config"]
            if "word_tags" not in begun:
                stored = load_file(kept_checkpoints(folder)[0].path)
                return FirstReleaseTask(stored, begun["electra"], self._pretrained(begun | FIRST_LABELS))
        reader = self._pretrained(self.config)
        if self.start:
            load_trained(reader.network, self.config, load_checkpoint(self.start))
        return QuestionTask(reader, self.config, self.vocabulary, on_validation)

    def threshold(self, weights: Weights) -> float:
        """The least certainty at which these weights should answer, from the validation questions."""
        return question_threshold(QuestionReader.load(self.config, weights, self.vocabulary, 0, torch.device("cpu")))

    def _pretrained(self, config: dict[str, Any]) -> QuestionReader:
        network = build_network(config, self.vocabulary)
        with downloading(self.text_encoder):
            load_pretrained(network, self.vocabulary["pieces"], self.text_encoder)
        return QuestionReader(network, config, self.vocabulary, threshold=0)
