import numpy as np
import pytest
import torch

import medvqa
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.inference.device import has_bf16, mixed_precision
from medvqa.teaching.cases import EXAMPLES
from train.data.items import read_items
from train.evaluation.evaluate import predict

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
needs_bf16 = pytest.mark.skipif(not has_bf16(torch.device("cpu")), reason="needs a CPU with bf16")


@pytest.mark.parametrize("name", ["cuda:99", "tpu"])
def test_a_device_that_is_not_there_is_a_clear_error(name):
    with pytest.raises(MedVQAError, match=f"{name}' isn't available: this machine has cpu"):
        medvqa.load(device=name)


def test_running_out_of_gpu_memory_fails_one_request(model, monkeypatch):
    def exhausted(_):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr(model, "_read", exhausted)
        with pytest.raises(MedVQAError, match="ran out of memory"):
            model.read(EXAMPLES[2].path)
    assert model.read(EXAMPLES[2].path).ask(GRADE_QUESTION).value == "2"


@pytest.mark.parametrize("at_once", [1, 3, 8])
def test_photos_read_together_answer_as_each_does_alone(model, monkeypatch, at_once):
    healthy, mild, severe = (open_photo(case.path).pixels for case in EXAMPLES)
    blank = np.zeros((500, 500, 3), np.uint8)
    sources = [mild, b"no photo", severe[150:-150], blank, np.hstack([healthy, healthy]), severe, healthy]
    monkeypatch.setattr(model, "photos_at_once", at_once)
    readings = list(model.read_each(sources))
    grades = ["error" if isinstance(one, MedVQAError) else one.ask(GRADE_QUESTION).value for one in readings]
    assert grades == ["1", "error", "2", None, "error", "2", "0"]
    assert readings[2].findings.fovea == pytest.approx(model.read(sources[2]).findings.fovea, abs=1)
    assert list(model.read_each([])) == []


def test_bfloat16_gives_the_same_grade(monkeypatch):
    monkeypatch.setattr("medvqa.inference.device.has_bf16", lambda device: True)
    assert medvqa.load(device="cpu").read(EXAMPLES[1].path).ask(GRADE_QUESTION).value == "1"


def test_fp32_can_be_asked_for(monkeypatch):
    monkeypatch.setattr("medvqa.inference.device.has_bf16", lambda device: True)
    monkeypatch.setenv("MEDVQA_FP32", "1")
    with mixed_precision(torch.device("cpu")):
        assert (torch.eye(2) @ torch.eye(2)).dtype is torch.float32


@needs_cuda
def test_cuda_grades_the_examples_as_the_cpu_does(model):
    on_gpu = medvqa.load(device="cuda")
    for case in EXAMPLES:
        expected, given = (one.read(case.path).ask(GRADE_QUESTION) for one in (model, on_gpu))
        assert given.value == expected.value
        assert given.confidence == pytest.approx(expected.confidence, abs=0.03)


@pytest.mark.parametrize("device", [pytest.param("cpu", marks=needs_bf16), pytest.param("cuda", marks=needs_cuda)])
def test_a_faster_path_keeps_99_percent_of_the_validation_answers(data, device, monkeypatch):
    items = read_items(data / "benchmark/idrid-val.csv", "val")
    photos = list(dict.fromkeys(item.image for item in items))
    fast = predict(dict(zip(photos, medvqa.load(device=device).read_each(photos), strict=True)).get, items)
    monkeypatch.setenv("MEDVQA_FP32", "1")
    plain = predict(medvqa.load(device="cpu").read, items)
    assert sum(a.value == b.value for a, b in zip(fast, plain, strict=True)) >= 0.99 * len(items)
