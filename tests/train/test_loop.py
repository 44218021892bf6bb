import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from medvqa.errors import MedVQAError
from tests.train.conftest import train
from train.engine import loop
from train.engine.loop import Schedule, Task, fit
from train.engine.storage import read_json

SCHEDULE = Schedule(steps=20, validate_at=(0.25, 0.5, 0.75, 1), learning_rate=0.05, keep=2)


class Line(Task):
    def __init__(self, scores=None, target=3.0):
        torch.manual_seed(0)
        super().__init__(nn.Sequential(nn.Linear(1, 8), nn.Dropout(0.2), nn.Linear(8, 1)))
        self.scores, self.target = scores, target

    def batch(self, index, rng):
        return {"x": torch.from_numpy(rng.normal(size=(8, 1))).float() + self.memory.get("shift", 0)}

    def loss(self, network, batch):
        return (network(batch["x"]) - self.target * batch["x"]).square().mean()

    def validate(self):
        return (
            self.scores.pop(0) if self.scores else -float(self.loss(self.network, {"x": torch.tensor([[1.0], [-1.0]])}))
        )

    def review(self, progress):
        self.memory["shift"] = progress


class Killed(BaseException):
    pass


@pytest.mark.parametrize("write", range(1, 15))
def test_a_run_killed_in_any_write_resumes_to_the_same_result(tmp_path, monkeypatch, write):
    expected = fit(Line(), SCHEDULE, tmp_path / "whole")
    replace, writes = loop.Path.replace, iter(range(100))

    def dying(partial, path):
        if next(writes) == write:
            partial.write_bytes(partial.read_bytes()[:20])
            raise Killed
        return replace(partial, path)

    monkeypatch.setattr(loop.Path, "replace", dying)
    with pytest.raises(Killed):
        fit(Line(), SCHEDULE, tmp_path / "killed")
    resumed = fit(Line(), SCHEDULE, tmp_path / "killed")
    torch.testing.assert_close(resumed.weights, expected.weights, rtol=0, atol=0)
    assert resumed.record["ingredients"] == expected.record["ingredients"]


def test_a_run_keeps_its_best_checkpoints_and_stops_without_gain(tmp_path):
    schedule = Schedule(
        steps=10, validate_at=tuple(n / 10 for n in range(1, 11)), learning_rate=0.01, patience=3, keep=2
    )
    fit(Line(scores=[1, 5, 2, 5, 4, 0]), schedule, tmp_path)
    assert [entry["step"] for entry in read_json(tmp_path / "history.json")] == [1, 2, 3, 4, 5]
    assert {path.stem for path in (tmp_path / "checkpoints").iterdir()} == {"step-2", "step-4"}
    run = read_json(tmp_path / "run.json")
    assert run["settings"]["schedule"]["seed"] == 42
    assert torch.__version__.startswith(run["versions"]["torch"])


def test_a_time_budget_ends_a_long_schedule(tmp_path):
    fit(Line(), Schedule(steps=10**9, validate_at=(0.5, 1), learning_rate=0.01, minutes=0.002), tmp_path)
    assert read_json(tmp_path / "history.json")[-1]["progress"] == 1


def test_other_settings_are_refused_and_divergence_is_named(tmp_path):
    fit(Line(), SCHEDULE, tmp_path / "run", {"width": 1})
    with pytest.raises(MedVQAError, match="other settings"):
        fit(Line(), SCHEDULE, tmp_path / "run", {"width": 2})
    with pytest.raises(MedVQAError, match="diverged.*lower learning rate"):
        fit(Line(target=float("inf")), SCHEDULE, tmp_path / "diverged")


def test_two_processes_train_the_model_that_accumulating_does(paper_options, tmp_path, free_port):
    options = ["paper", *paper_options, "--epochs", "2", "--learning-rate", "1e-3", "--run"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    environment = {**os.environ, "ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    command = [*launch, f"--master-port={free_port}", "-m", "--", "train", *options, str(tmp_path / "two")]
    subprocess.run(command, env=environment, check=True, timeout=300)
    train(*options, tmp_path / "one", "--accumulate", 2)
    assert read_json(tmp_path / "two/run.json")["settings"]["processes"] == 2
    two, one = (load_file(tmp_path / name / "soup/head.safetensors") for name in ("two", "one"))
    torch.testing.assert_close(two, one, rtol=0, atol=2e-3)
