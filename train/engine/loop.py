"""The training loop of every recipe: train, validate on a schedule, keep the best checkpoints, fuse them."""

import hashlib
import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, PartialState
from accelerate.utils import broadcast_object_list, reduce
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from medvqa.errors import MedVQAError
from medvqa.files.writing import replacing
from medvqa.inference.device import sent_to
from medvqa.inference.startup import keep_freed_memory
from train.engine.device import training_precision
from train.engine.parallel import made_ahead
from train.engine.run_folder import checkpoint_path, claim, finished_soup, is_finished, kept_checkpoints, write_soup
from train.engine.storage import Weights, write_json, write_weights
from train.soup.averaging import Soup, greedy_soup

log = logging.getLogger(__name__)

REPORT_SECONDS = 30
WARMUP_SHARE = 0.03
Batch = dict[str, Tensor]


class Diverged(MedVQAError):
    pass


@dataclass(frozen=True)
class Schedule:
    """Progress runs from 0 to 1, by steps or by the time budget, whichever is further along."""

    steps: int
    validate_at: tuple[float, ...]  # values of progress, ending with 1
    learning_rate: float
    minutes: float | None = None  # for training steps; validation and the soup come on top
    weight_decay: float = 0.01
    max_gradient_norm: float | None = 1.0
    accumulate: int = 1  # batches per step in each process
    patience: int | None = None  # stop after this many validations with no gain
    keep: int = 3  # checkpoints offered to the soup
    seed: int = 42


class Task(ABC):
    """What a recipe gives the loop."""

    has_slow_batches = False  # and `batch` keeps no state and uses no GPU, so that other processes can make them

    def __init__(self, network: nn.Module) -> None:
        self.network = network

    @abstractmethod
    def batch(self, index: int, rng: np.random.Generator) -> Batch:
        """The run's `index`-th batch, counted across processes. It draws only on `rng`, so that a run can resume."""

    @abstractmethod
    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        """`network` is the task's own, wrapped for mixed precision and several processes."""

    @abstractmethod
    def validate(self) -> float:
        """Score `self.network`; higher is better. The loop sets evaluation mode and turns gradients off."""

    def rate_factor(self, progress: float) -> float:
        """A short warm-up, then a cosine that ends high enough for the last checkpoints to differ."""
        return min(1, 0.02 + progress / WARMUP_SHARE) * (0.05 + 0.95 * (1 + math.cos(math.pi * progress)) / 2)

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return [{"params": list(self.network.parameters()), "lr": learning_rate}]

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def score(self, weights: Weights | None = None) -> float:
        if weights is not None:
            self.network.load_state_dict(weights)
        self.network.eval()
        with torch.no_grad():
            return self.validate()


@dataclass
class Position:
    step: int = 0
    seconds: float = 0
    history: list[dict[str, Any]] = field(default_factory=list)  # one entry per validation

    def progress(self, schedule: Schedule) -> float:
        by_time = self.seconds / (60 * schedule.minutes) if schedule.minutes else 0
        return min(1, max(self.step / schedule.steps, by_time))

    def finished(self, schedule: Schedule) -> bool:
        if not self.history:
            return False
        since_gain = len(self.history) - 1 - int(np.argmax([entry["score"] for entry in self.history]))
        return self.history[-1]["progress"] >= 1 or since_gain == schedule.patience


def fit(task: Task, schedule: Schedule, folder: Path, settings: dict[str, Any] | None = None) -> Soup:
    """Train in `folder`, or carry on from its last validation, and leave the greedy soup in `task.network`.

    `settings` are the recipe's own. A folder that was started with other settings is refused.
    """
    precision = training_precision(PartialState().device)
    accelerator = Accelerator(
        gradient_accumulation_steps=schedule.accumulate, mixed_precision="no" if precision == "fp32" else precision
    )
    with accelerator.main_process_first():
        settings = {"schedule": asdict(schedule), "processes": accelerator.num_processes, **(settings or {})}
        claim(folder, settings, initial_weights=_digest(task.network))
    task.network.to(accelerator.device)
    keep_freed_memory()
    if not is_finished(folder):
        _train(task, schedule, folder, accelerator)
        if accelerator.is_main_process:
            soup = greedy_soup(kept_checkpoints(folder), task.score)
            write_soup(soup, folder)
            (folder / "resume.pt").unlink()
        accelerator.wait_for_everyone()
    soup = finished_soup(folder)
    task.network.eval().load_state_dict(soup.weights)
    return soup


def _train(task: Task, schedule: Schedule, folder: Path, accelerator: Accelerator) -> None:
    optimizer = torch.optim.AdamW(
        task.parameter_groups(schedule.learning_rate), weight_decay=schedule.weight_decay, fused=True
    )
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    position = _resume(task, optimizer, accelerator.scaler, folder)
    network, optimizer = accelerator.prepare(task.network, optimizer)
    batches = _batches(task, schedule, position.step, accelerator)
    losses: list[Tensor] = []
    reported = position.seconds
    while not position.finished(schedule):
        started = time.monotonic()
        for group, rate in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = rate * task.rate_factor(position.progress(schedule))
        losses += _step(task, network, optimizer, schedule, batches, accelerator)
        position.step += 1
        position.seconds += time.monotonic() - started
        position.seconds = _of_main_process(position.seconds)  # all must agree on when to report and validate
        progress = position.progress(schedule)
        validated = position.history[-1]["progress"] if position.history else 0
        due = any(validated + 1e-9 < mark <= progress + 1e-9 for mark in schedule.validate_at)
        if due or position.seconds - reported > REPORT_SECONDS:
            recent = _mean_loss(losses[-50:], position.step)
            log.info("%s: %3.0f%%, step %d, loss %.4f", folder.name, 100 * progress, position.step, recent)
            reported = position.seconds
        if due:
            loss, losses = _mean_loss(losses, position.step), []
            score = _of_main_process(float(task.score()))
            log.info("%s: validation score %.4f at step %d", folder.name, score, position.step)
            position.history.append(
                {"step": position.step, "progress": progress, "seconds": position.seconds, "loss": loss, "score": score}
            )
            if accelerator.is_main_process:
                _save(task, optimizer, accelerator.scaler, position, folder)


def _batches(task: Task, schedule: Schedule, first_step: int, accelerator: Accelerator) -> Iterator[tuple[int, Batch]]:
    """This process's batches from `first_step` on, each with a seed for its dropout, so that a resumed run repeats."""

    def seeded_batch(index: int) -> tuple[int, Batch]:
        rng = np.random.default_rng([schedule.seed, index])
        return int(rng.integers(2**31)), task.batch(index, rng)

    per_step = schedule.accumulate * accelerator.num_processes
    first = first_step * per_step + accelerator.process_index
    indices = range(first, schedule.steps * per_step, accelerator.num_processes)
    return made_ahead(seeded_batch, indices) if task.has_slow_batches else map(seeded_batch, indices)


def _step(
    task: Task,
    network: nn.Module,
    optimizer: Optimizer,
    schedule: Schedule,
    batches: Iterator[tuple[int, Batch]],
    accelerator: Accelerator,
) -> list[Tensor]:
    network.train()
    losses = []
    for seed, batch in islice(batches, schedule.accumulate):
        torch.manual_seed(seed)
        with accelerator.accumulate(network):
            loss = task.loss(network, {name: sent_to(accelerator.device, part) for name, part in batch.items()})
            accelerator.backward(loss)
            if accelerator.sync_gradients and schedule.max_gradient_norm:
                accelerator.clip_grad_norm_(network.parameters(), schedule.max_gradient_norm)
            optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.detach())  # read later: reading it now would make a GPU wait
    return losses


def _mean_loss(losses: list[Tensor], step: int) -> float:
    loss = float(reduce(torch.stack(losses).mean(), "mean"))
    if not math.isfinite(loss):
        raise Diverged(f"Training diverged: the loss was {loss} by step {step}, so try a lower learning rate.")
    return loss


def _of_main_process(value: float) -> float:
    """Sent as an object, since a tensor would need float64, which MPS lacks."""
    return broadcast_object_list([value])[0]


def _digest(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for parameter in network.parameters():
        digest.update(parameter.detach().cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]


def _save(task: Task, optimizer: Optimizer, scaler: GradScaler | None, position: Position, folder: Path) -> None:
    """Replacing resume.pt commits the validation: all that it refers to is written before, and pruned after."""
    weights = task.network.state_dict()
    write_weights(checkpoint_path(folder, position.step), weights)
    write_json(folder / "history.json", position.history)
    state = {
        "weights": weights,
        "optimizer": optimizer.state_dict(),
        "scaler": scaler.state_dict() if scaler else None,
        "position": asdict(position),
    }
    with replacing(folder / "resume.pt") as partial:
        torch.save(state, partial)
    for path in set((folder / "checkpoints").iterdir()) - {kept.path for kept in kept_checkpoints(folder)}:
        path.unlink()


def _resume(task: Task, optimizer: Optimizer, scaler: GradScaler | None, folder: Path) -> Position:
    if not (folder / "resume.pt").exists():
        return Position()
    state = torch.load(folder / "resume.pt", map_location="cpu", weights_only=True)
    if list(state["weights"]) != list(task.network.state_dict()):  # the optimiser's state goes by their order
        raise MedVQAError(
            f"{folder} was started with other library versions (see its run.json), which lay the network out "
            "differently, so finish it with those or fuse what it has with `python -m train soup`."
        )
    task.network.load_state_dict(state["weights"])
    optimizer.load_state_dict(state["optimizer"])
    if scaler and state.get("scaler"):  # only a run in fp16 has one
        scaler.load_state_dict(state["scaler"])
    log.info("%s: resuming at step %d", folder.name, state["position"]["step"])
    return Position(**state["position"])
