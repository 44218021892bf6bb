import csv
import re
import shutil
from collections import Counter
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image

from medvqa.errors import MedVQAError
from medvqa.files.idrid import read_idrid
from tests.train.conftest import train
from train.cli import main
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


def test_the_benchmark_is_the_same_wherever_and_at_whatever_size_idrid_is(tiny_idrid, tmp_path):
    doubled = shutil.copytree(tiny_idrid, tmp_path / "doubled")
    for path in doubled.glob("B*/1*/*/*.jpg"):
        with Image.open(path) as photo:
            photo.resize((2 * photo.width, 2 * photo.height)).save(path)
    for path in doubled.glob("C*/2*/*/*.csv"):
        path.write_text(re.sub(r"(?<=,)\d+", lambda number: str(2 * int(number[0])), path.read_text()))
    for name, idrid in (("first", tiny_idrid), ("again", tiny_idrid), ("large", doubled)):
        train("build-benchmark", "--idrid", idrid, "--out", tmp_path / name)
    assert (tmp_path / "first/idrid-val.csv").read_bytes() == (tmp_path / "again/idrid-val.csv").read_bytes()
    items, large = (read_items(tmp_path / name / "idrid-test.csv", "test") for name in ("first", "large"))
    assert Counter(item.type for item in items) == {"grade": 3, "whole": 3, "fovea": 3, "region": 24, "disc": 4}
    for item, other in zip(items, large, strict=True):
        assert (item.image.name, item.question, item.expected) == (other.image.name, other.question, other.expected)
        if item.region:
            scale = 2 if "B. Disease" in str(item.image) else 1
            assert astuple(other.region) == pytest.approx(np.multiply(astuple(item.region), scale), abs=2)
    assert main(["build-benchmark", "--idrid", str(tiny_idrid), "--out", str(tmp_path / "first")]) == 2
