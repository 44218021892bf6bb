"""What every recipe's run offers to the commands."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from accelerate import PartialState

from medvqa.errors import MedVQAError
from medvqa.inference.checkpoint import Checkpoint, save_checkpoint
from medvqa.inference.encoders import published_weights
from train.engine.loop import Schedule, Task, fit
from train.engine.run_folder import kept_checkpoints
from train.engine.storage import as_json, read_json
from train.soup.averaging import Soup, best_value

INITIAL_SEED = 42  # of new layers, whatever the run's seed, so that separate runs can be fused


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """Its fields are a run's settings."""

    name: ClassVar[str]

    @property
    def settings(self) -> dict[str, Any]:
        return {"recipe": self.name, **asdict(self)}

    @classmethod
    def of_run(cls, folder: Path) -> Self:
        saved = read_json(folder / "run.json")["settings"]
        is_path = {field.name: "Path" in str(field.type) for field in fields(cls) if field.name in saved}
        return cls(
            **{name: Path(saved[name]) if path and saved[name] else saved[name] for name, path in is_path.items()}
        )


@dataclass(frozen=True, kw_only=True)
class EpochRecipe(Recipe):
    """One network, trained in epochs over a list of examples, and validated at the middle and end of each."""

    soup_name: ClassVar[str]  # what its checkpoints call their one soup
    data: Path
    learning_rate: float = 1e-4
    batch_size: int = 32
    accumulate: int = 1  # pieces that each process cuts its share of a batch into
    epochs: int = 10
    epoch_size: int | None = None  # examples in an epoch, if not all
    validation_size: int | None = None
    minutes: float | None = None
    seed: int = 42

    @abstractmethod
    def task(self, on_validation: bool = False) -> "EpochTask":
        """With `on_validation`, its batches come from the validation data."""

    def save(self, task: "EpochTask", soup: Soup, out: Path, command: str) -> None:
        """Write a checkpoint of the soup, which `command` made, to the folder `out`."""
        task.network.load_state_dict(soup.weights)
        whole = task.whole_network
        weights = {name: published_weights(encoder) for name, encoder in whole.encoders.items()}
        description = {"recipe": self.name, "config": whole.config, "command": command, "settings": self.settings}
        description = as_json({**description, "soups": {self.soup_name: soup.record}})
        weights["head"] = whole.head.state_dict()
        save_checkpoint(Checkpoint(description, weights, whole.tokenizer.to_str()), out)

    @property
    def piece_size(self) -> int:
        pieces = self.accumulate * PartialState().num_processes
        if self.batch_size % pieces:
            raise MedVQAError(
                f"A batch of {self.batch_size} can't be cut into {pieces} equal pieces (processes × accumulate)."
            )
        return self.batch_size // pieces

    def sample(self, examples: list[Any]) -> list[Any]:
        """The validation examples in use: the same ones for every run."""
        chosen = np.sort(np.random.default_rng(0).permutation(len(examples))[: self.validation_size])
        return [examples[index] for index in chosen]

    def train(self, folder: Path, command: str) -> Soup:
        """Leaves the best-value model in `folder`/best and the greedy soup in `folder`/soup."""
        task = self.task()
        schedule = Schedule(
            steps=self.epochs * -(-(self.epoch_size or task.size) // self.batch_size),
            validate_at=tuple(half / (2 * self.epochs) for half in range(1, 2 * self.epochs + 1)),
            learning_rate=self.learning_rate,
            minutes=self.minutes,
            weight_decay=1e-3,
            max_gradient_norm=None,
            accumulate=self.accumulate,
            patience=10,
            seed=self.seed,
        )
        soup = fit(task, schedule, folder, self.settings)
        if PartialState().is_main_process:
            best = best_value(kept_checkpoints(folder))
            self.save(task, Soup(best.weights, {**soup.record, **best.record}), folder / "best", command)
            self.save(task, soup, folder / "soup", command)
        PartialState().wait_for_everyone()
        return soup


class EpochTask(Task):
    DECAY_PER_EPOCH = 0.9
    recipe: EpochRecipe
    whole_network: Any  # with `encoders`, `head`, `config` and `tokenizer`; `network` is the part that trains
    size: int  # the number of training examples

    def rate_factor(self, progress: float) -> float:
        return self.DECAY_PER_EPOCH ** int(progress * self.recipe.epochs + 1e-9)

    def examples_of(self, index: int) -> list[int]:
        """Batch `index` of an endless stream that goes through all the examples, shuffled anew on each pass."""
        positions = range(index * self.recipe.piece_size, (index + 1) * self.recipe.piece_size)
        passes = {position // self.size for position in positions}
        orders = {
            number: np.random.default_rng([self.recipe.seed, number, 0]).permutation(self.size) for number in passes
        }
        return [int(orders[position // self.size][position % self.size]) for position in positions]
