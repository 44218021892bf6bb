import json
import shutil

import pytest
import torch

import medvqa
from medvqa.errors import MedVQAError
from medvqa.inference.checkpoint import SHIPPED, load_checkpoint, save_checkpoint


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "model")


def edit(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_shipped_checkpoint_is_small_and_records_its_soups(model):
    sizes = [path.stat().st_size for path in SHIPPED.iterdir()]
    assert max(sizes) < 50e6 and sum(sizes) < 90e6
    assert {path.suffix for path in SHIPPED.iterdir()} == {".json", ".safetensors"}
    for soup in model.description["soups"].values():
        assert len(soup["ingredients"]) == 3
        assert soup["score"] >= max(ingredient["score"] for ingredient in soup["ingredients"])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: edit(folder, format=2), "newer than this medvqa"),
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
