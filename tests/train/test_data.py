import csv
import shutil

import numpy as np
import pytest

from medvqa.errors import MedVQAError
from medvqa.files.idrid import read_idrid
from train.data.items import read_items
from train.data.protocol import read_marks
from train.data.vizwiz import read_labelled, read_vizwiz
from train.engine.storage import read_json, write_json
from train.grounded.vision.corpus import split_by_pairs


def test_our_split_is_the_leak_free_one(data):
    with (data / "idrid-splits.csv").open() as file:
        expected = {row["image"]: row["split"] for row in csv.DictReader(file)}
    assert {p.path.relative_to(data / "idrid").as_posix(): p.split for p in read_idrid(data / "idrid")} == expected


def test_eyes_of_every_other_camera_are_held_out(data):
    held_out = [path for path, split in split_by_pairs(data / "no-exudates") if split == "val"]
    assert len(held_out) >= 20
    assert {path.parent.name for path in held_out} == {"chase", "hrf", "palm"}


def test_the_rgba_mask_is_not_all_marked(data):
    [path] = (data / "idrid").rglob("IDRiD_81_EX.tif")
    assert 0 < read_marks(path).mean() < 0.1


def test_a_built_data_set_reads_back_with_answers_that_follow_from_the_labels(dme_vqa, tiny_idrid):
    items = read_items(dme_vqa, "test")
    assert [item.expected for item in items if item.type == "grade"] == ["0", "1", "2"]
    assert [item.expected for item in items if item.type == "whole"] == ["no", "yes", "yes"]
    assert [item.expected for item in items if item.type == "fovea"] == ["no", "no", "yes"]
    [path] = tiny_idrid.glob("A*/2*/b*/3*/*.tif")
    marks = np.argwhere(read_marks(path)) * 448 // 705
    regions = [item for item in items if item.image.name.startswith("A") and "exudates" in item.question]
    assert len(regions) == 20
    assert [item.expected == "yes" for item in regions] == [
        item.open_region().pixels[*marks.T].any() for item in regions
    ]
    assert {record["answer"] for record in read_json(dme_vqa / "qa/testqa.json")} == {0, 1, 2, "yes", "no"}


def test_unused_photos_stay_out_of_a_built_data_set(dme_vqa, tiny_idrid):
    used = [photo for photo in read_idrid(tiny_idrid) if photo.split != "unused"]
    assert len(list(dme_vqa.glob("visual/*/*.jpg"))) == len(used) == len(read_idrid(tiny_idrid)) - 2


def test_a_misnamed_file_is_reported(dme_vqa, tmp_path):
    folder = shutil.copytree(dme_vqa, tmp_path / "copy")
    mask = next(folder.glob("masks/val/maskA/A_*.tif"))
    mask.rename(mask.with_suffix(".tiff"))
    with pytest.raises(MedVQAError, match=f"{mask.name} is missing"):
        read_items(folder, "val")


def test_vizwiz_test_records_have_no_label(tmp_path):
    (tmp_path / "test").mkdir()
    (tmp_path / "test/a.jpg").touch()
    write_json(tmp_path / "Annotations/test.json", [{"image": "a.jpg", "question": "What is this?"}])
    assert [(pair.question, pair.answerable) for pair in read_vizwiz(tmp_path, "test")] == [("What is this?", None)]
    with pytest.raises(MedVQAError, match="aren't all labelled"):
        read_labelled(tmp_path, "test")
