import pytest
import torch

import medvqa
from medvqa.cases import EXAMPLES
from medvqa.errors import MedVQAError
from medvqa.reading import GRADE_QUESTION
from train.evaluate import predict
from train.items import read_items

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("name", ["cuda:99", "tpu"])
def test_a_device_that_is_not_there_is_a_clear_error(name):
    with pytest.raises(MedVQAError, match=f"{name}' isn't available: this machine has cpu"):
        medvqa.load(device=name)


def test_running_out_of_gpu_memory_fails_one_request(model, monkeypatch):
    def exhausted(_):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr(model, "lesion_logits", exhausted)
        with pytest.raises(MedVQAError, match="ran out of memory"):
            model.read(EXAMPLES[2].path)
    assert model.read(EXAMPLES[2].path).ask(GRADE_QUESTION).value == "2"


def test_bfloat16_gives_the_same_grade(monkeypatch):
    monkeypatch.setattr("medvqa.device.has_bf16", lambda device: True)
    assert medvqa.load(device="cpu").read(EXAMPLES[1].path).ask(GRADE_QUESTION).value == "1"


@needs_cuda
def test_cuda_grades_the_examples_as_the_cpu_does(model):
    on_gpu = medvqa.load(device="cuda")
    for case in EXAMPLES:
        expected, given = (one.read(case.path).ask(GRADE_QUESTION) for one in (model, on_gpu))
        assert given.value == expected.value
        assert given.confidence == pytest.approx(expected.confidence, abs=0.03)


@needs_cuda
def test_cuda_keeps_99_percent_of_the_validation_answers(model, data):
    items = read_items(data / "benchmark/idrid-val.csv", "val")
    on_cpu, on_gpu = (predict(one.read, items) for one in (model, medvqa.load(device="cuda")))
    assert sum(a.value == b.value for a, b in zip(on_cpu, on_gpu, strict=True)) >= 0.99 * len(items)
