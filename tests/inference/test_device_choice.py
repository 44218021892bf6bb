"""Machines that CI doesn't have, with PyTorch's and the system's answers stood in for."""

import shutil
import sys
import threading

import pytest
import torch

import medvqa
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.inference import device as devices
from medvqa.inference import loading
from medvqa.inference.checkpoint import SHIPPED, load_checkpoint, save_checkpoint
from medvqa.inference.device import CPU, device_and_note, running_on
from medvqa.networks.answerability import AnswerabilityHead
from medvqa.teaching.cases import EXAMPLES

NO_KERNELS = (
    "CUDA error: no kernel image is available for execution on the device\n"
    "CUDA kernel errors might be asynchronously reported at some other API call"
)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up a PyTorch `build`, the `gpus` that it lists (each None, or the error that it raises), and a card."""

    def set_up(build="13.0", gpus=(), card="0x10de"):
        (slot := tmp_path / "pci/0000.01.00.0").mkdir(parents=True)
        (slot / "vendor").write_text(f"{card}\n")
        (slot / "class").write_text("0x030000\n")
        ones = torch.ones

        def ones_on(*size, device=None, **options):
            if device is None or torch.device(device).type != "cuda":
                return ones(*size, device=device, **options)
            if error := gpus[torch.device(device).index or 0]:
                raise error
            return ones(*size)

        monkeypatch.setattr(devices, "PCI_DEVICES", slot.parent)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch, "ones", ones_on)
        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpus))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))

    return set_up


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"build": None}, "built without CUDA"),
        ({}, "driver for CUDA 13.0"),
        ({"gpus": [torch.AcceleratorError(NO_KERNELS)]}, "no kernels for it"),
        ({"gpus": [RuntimeError("CUDA error: device is busy\nmore")]}, "failed to start (CUDA error: device is busy)"),
    ],
)
def test_an_unused_card_is_explained(machine, setting, cause):
    machine(**setting)
    device, note = device_and_note("auto")
    assert device == CPU
    assert note.startswith("An NVIDIA GPU is present but unused") and cause in note
    with pytest.raises(MedVQAError) as refusal:
        device_and_note("cuda")
    assert cause in str(refusal.value)


def test_auto_passes_over_a_card_that_fails(machine):
    machine(gpus=[torch.AcceleratorError(NO_KERNELS), None])
    assert device_and_note("auto") == (torch.device("cuda:1"), "")
    assert device_and_note("cpu") == (CPU, "An NVIDIA GPU is present but unused: the CPU was asked for.")


@pytest.mark.skipif(sys.platform == "win32", reason="its stand-in for nvidia-smi is a shell script")
def test_a_card_is_found_through_its_driver_where_there_is_no_list_of_devices(machine, tmp_path):
    machine(build=None, card="0x8086")
    assert device_and_note("auto") == device_and_note("cpu") == (CPU, "")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA GeForce RTX 3060 (UUID: GPU-0)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert "built without CUDA" in device_and_note("auto")[1]


def test_a_gpu_that_fails_while_loading_is_not_a_damaged_checkpoint(machine, monkeypatch, tmp_path):
    machine(gpus=[None])
    build = loading.GroundedModel

    def build_unless_on_gpu(checkpoint, device):
        if device.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has")
        return build(checkpoint, device)

    monkeypatch.setattr(loading, "GroundedModel", build_unless_on_gpu)
    model = medvqa.load()
    assert model.device_summary.startswith("Running on the CPU in ")
    assert model.device_summary.endswith("unused: the model failed to load on it (CUDA out of memory).")
    with pytest.raises(MedVQAError, match="'cuda' can't be used.*out of memory"):
        medvqa.load(device="cuda")
    checkpoint = load_checkpoint(shutil.copytree(SHIPPED, tmp_path / "model"))
    checkpoint.weights["image"].popitem()
    save_checkpoint(checkpoint, tmp_path / "model")
    with pytest.raises(MedVQAError, match="damaged"):
        medvqa.load(tmp_path / "model")


def test_a_gpu_that_fails_later_fails_one_request():
    with pytest.raises(MedVQAError, match=r"failed \(MPS backend out of memory\)"), running_on(torch.device("mps")):
        raise RuntimeError("MPS backend out of memory. Tried to allocate 2 GB")
    with pytest.raises(RuntimeError, match="a bug"), running_on(CPU):
        raise RuntimeError("a bug")


def test_every_network_runs_under_the_lock_that_mps_needs(model, monkeypatch):
    monkeypatch.setitem(devices.DEVICE_LOCKS, "cpu", lock := threading.RLock())
    held = {}

    def record(module, inputs):
        kind = type(module)
        if kind.__module__.startswith("medvqa.") and kind is not AnswerabilityHead:  # that one stays on the CPU
            held[kind.__name__] = held.get(kind.__name__, True) and lock._is_owned()

    with torch.nn.modules.module.register_module_forward_pre_hook(record):
        for reading in model.read_each(case.path for case in EXAMPLES[1:3]):
            reading.ask(GRADE_QUESTION)
            reading.ask("Are there any hard exudates in the superotemporal quadrant of this one?")
    assert len(held) >= 3
    assert [name for name, always in held.items() if not always] == []
