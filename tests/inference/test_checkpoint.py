import json
import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import medvqa
from medvqa.errors import MedVQAError
from medvqa.inference.checkpoint import SHIPPED, load_checkpoint, save_checkpoint
from medvqa.inference.quantization import narrowed, widened


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "model")


def edit(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_shipped_checkpoint_is_small_and_records_its_soups(model):
    sizes = [path.stat().st_size for path in SHIPPED.iterdir()]
    assert sum(sizes) < 45e6
    assert {path.suffix for path in SHIPPED.iterdir()} == {".json", ".safetensors"}
    assert len(model.description["soups"]["lesions"]["ingredients"]) >= 4
    for soup in model.description["soups"].values():
        assert len(soup["ingredients"]) >= 2
        assert soup["score"] >= max(ingredient["score"] for ingredient in soup["ingredients"])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: edit(folder, format=3), "newer than this medvqa"),
        (lambda folder: edit(folder, config={}), "damaged"),
        (lambda folder: edit(folder, recipe="os"), "can't answer questions"),
        (lambda folder: (folder / "model.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "model.json").unlink(), "isn't a checkpoint"),
        (lambda folder: (folder / "text.safetensors").unlink(), "damaged"),
        (lambda folder: torch.save({"a": 1}, folder / "image.safetensors"), "image.safetensors isn't the file"),
    ],
)
def test_a_bad_checkpoint_is_a_clear_error(copy, spoil, cause):
    spoil(copy)
    with pytest.raises(MedVQAError, match=cause):
        medvqa.load(copy)


def test_saving_never_writes_into_a_folder_of_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(MedVQAError, match="not a checkpoint"):
        save_checkpoint(load_checkpoint(SHIPPED), tmp_path)


@given(st.integers(0, 99), st.sampled_from([(200, 100), (64, 48, 3, 3)]), st.floats(0.01, 50))
def test_int8_storage_loses_at_most_half_a_step_and_nothing_the_second_time(seed, shape, size):
    weights = {"w": size * torch.randn(shape, generator=torch.Generator().manual_seed(seed)), "n": torch.tensor(3)}
    stored = narrowed(weights)
    restored = widened(stored)
    assert stored["w"].dtype is torch.int8 and restored.keys() == weights.keys() and restored["n"] == 3
    assert (restored["w"] - weights["w"]).abs().max() <= 0.51 * weights["w"].abs().max() / 127
    assert torch.equal(widened(narrowed(restored))["w"], restored["w"])
