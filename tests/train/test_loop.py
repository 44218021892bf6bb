import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.overrides import TorchFunctionMode

from medvqa.errors import MedVQAError
from tests.train.conftest import train
from train.cli import main
from train.engine import loop, parallel
from train.engine.loop import Schedule, Task, fit
from train.engine.storage import read_json

SCHEDULE = Schedule(steps=20, validate_at=(0.25, 0.5, 0.75, 1), learning_rate=0.05, keep=2)


class Line(Task):
    def __init__(self, scores=None, target=3.0):
        torch.manual_seed(0)
        super().__init__(nn.Sequential(nn.Linear(1, 8), nn.Dropout(0.2), nn.Linear(8, 1)))
        self.scores, self.target = scores, target

    def batch(self, index, rng):
        return {"x": torch.from_numpy(rng.normal(size=(8, 1))).float()}

    def loss(self, network, batch):
        return (network(batch["x"]) - self.target * batch["x"]).square().mean()

    def validate(self):
        held_out = {"x": torch.tensor([[1.0], [-1.0]], device=self.device)}
        return self.scores.pop(0) if self.scores else -float(self.loss(self.network, held_out))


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


@pytest.mark.skipif(sys.platform != "linux", reason="batches are made ahead only on Linux")
def test_batches_made_by_other_processes_give_the_same_weights(tmp_path, monkeypatch):
    class Slow(Line):
        has_slow_batches, makers = True, set()

        def batch(self, index, rng):
            return {**super().batch(index, rng), "maker": torch.tensor(os.getpid())}

        def loss(self, network, batch):
            self.makers.add(int(batch.get("maker", -1)))
            return super().loss(network, batch)

    expected = fit(Line(), SCHEDULE, tmp_path / "alone")
    monkeypatch.setattr(parallel, "spare_cores", lambda: 2)
    torch.testing.assert_close(fit(Slow(), SCHEDULE, tmp_path / "helped").weights, expected.weights, rtol=0, atol=0)
    assert len(Slow.makers - {-1, os.getpid()}) == 2


class Interrupted(Line):
    def batch(self, index, rng):
        if index == 12:
            raise Killed
        return super().batch(index, rng)


def test_the_fp16_loss_scale_survives_a_resume(tmp_path, monkeypatch):
    scalers = []

    class Scaling(loop.Accelerator):
        def __init__(self, **options):
            super().__init__(**options)
            self.scaler = torch.amp.GradScaler(self.device.type, init_scale=1, growth_interval=3)
            scalers.append(self.scaler)

    monkeypatch.setattr(loop, "Accelerator", Scaling)
    fit(Line(), SCHEDULE, tmp_path / "whole")
    with pytest.raises(Killed):
        fit(Interrupted(), SCHEDULE, tmp_path / "killed")
    fit(Line(), SCHEDULE, tmp_path / "killed")
    whole, _, resumed = scalers
    assert resumed.get_scale() == whole.get_scale() == 2 ** (SCHEDULE.steps // 3)


def test_a_run_saved_without_a_loss_scale_resumes_unless_its_network_is_laid_out_differently(tmp_path):
    with pytest.raises(Killed):
        fit(Interrupted(), SCHEDULE, tmp_path / "killed")
    state = torch.load(path := tmp_path / "killed/resume.pt")
    del state["scaler"]
    torch.save({**state, "weights": dict(reversed(state["weights"].items()))}, path)
    with pytest.raises(MedVQAError, match="other library versions"):
        fit(Line(), SCHEDULE, tmp_path / "killed")
    torch.save(state, path)
    expected = fit(Line(), SCHEDULE, tmp_path / "whole").weights
    torch.testing.assert_close(fit(Line(), SCHEDULE, tmp_path / "killed").weights, expected, rtol=0, atol=0)


def test_the_loop_makes_no_float64_tensor_which_mps_lacks(tmp_path):
    class InFloat32(Line):
        def batch(self, index, rng):
            return {"x": torch.randn(8, 1)}

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            assert getattr(result, "dtype", None) is not torch.float64, function
            return result

    with Watch():
        fit(InFloat32(scores=[1 / 3] * 5), SCHEDULE, tmp_path)
    assert read_json(tmp_path / "history.json")[0]["score"] == 1 / 3


def test_training_says_its_device_and_refuses_one_that_is_not_there(paper_options, tmp_path, capsys, caplog):
    command = ["paper", *paper_options, "--epochs", "1", "--epoch-size", "32", "--run", str(tmp_path / "run")]
    assert main([*command, "--device", "cuda:99"]) == 2
    assert "'cuda:99' isn't available" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
    train(*command)
    assert "Training on the " in caplog.text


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
    options = ["paper", *paper_options, "--epochs", "2", "--learning-rate", "1e-3", "--device", "cpu", "--run"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback}
    command = [*launch, f"--master-port={free_port}", "-m", "--", "train", *options, str(tmp_path / "two")]
    subprocess.run(command, env=environment, check=True, timeout=300)
    alone = [sys.executable, "-m", "train", *options, str(tmp_path / "one"), "--accumulate", "2"]
    subprocess.run(alone, env=environment, check=True, timeout=300)  # this process may have settled on a GPU
    assert read_json(tmp_path / "two/run.json")["settings"]["processes"] == 2
    two, one = (load_file(tmp_path / name / "soup/head.safetensors") for name in ("two", "one"))
    torch.testing.assert_close(two, one, rtol=0, atol=2e-3)
