"""`python -m train adapt`, on simulated photos and a model that has been made to miss their exudates."""

import csv
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import medvqa
from medvqa.answers.confidence import Calibration
from medvqa.answers.query import Finding
from medvqa.files.photo import open_photo
from medvqa.inference.checkpoint import SHIPPED, load_checkpoint, save_checkpoint
from medvqa.teaching.cases import EXAMPLES, TeachingCase
from tests.train.conftest import train
from tests.train.test_fake_cuda import assert_runs_on_cuda, needs_cuda_build
from train.adapt.fine_tuning import AdaptTask, stored_examples
from train.adapt.first_maps import mapped_photos
from train.adapt.recalibration import fitted_scale_and_shift
from train.adapt.split import TURNS, split_cases
from train.cli import main
from train.data.cases import labelled
from train.engine.loop import Schedule, fit
from train.engine.storage import read_json
from train.grounded.vision.lesion_weights import lesion_network


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Eight patients, of whom every second has exudates."""
    folder, rows = tmp_path_factory.mktemp("clinic"), ["image,exudates,patient"]
    for number in range(8):
        picture = Image.fromarray(open_photo(EXAMPLES[2 * (number % 2)].path).pixels)
        picture.rotate(number).resize((900, 900)).save(folder / f"{number}.jpg", quality=95)
        rows.append(f"{number}.jpg,{'yes' if number % 2 else 'no'},Doe-{number}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


def case(number, exudates, patient=""):
    return TeachingCase("", Path(str(number)), None, exudates=exudates, patient=patient)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["", *"abcdef"]), st.integers(0, 30))), st.integers(0, 9))
def test_no_patient_or_photo_stands_in_two_parts_and_each_part_has_both_labels(rows, seed):
    rows = [*rows, *((number % 2 == 0, "", 100 + number) for number in range(8))]
    cases = [case(photo, exudates, patient) for exudates, patient, photo in rows]
    digests = [f"digest {photo}" for *_, photo in rows]
    parts, sides = split_cases(cases, digests, seed), defaultdict(set)
    for one, digest, part in zip(cases, digests, parts, strict=True):
        sides[digest].add(part)
        sides[one.patient or digest].add(part)
    assert all(len(its_parts) == 1 for its_parts in sides.values())
    assert {(part, one.exudates) for one, part in zip(cases, parts, strict=True)} == {
        (part, label) for part in TURNS for label in (True, False)
    }
    assert split_cases(cases[::-1], digests[::-1], seed) == parts[::-1]


def test_recalibration_follows_many_labels_and_not_one():
    calibration, rng = Calibration(1, 0.01), np.random.default_rng(0)
    logits = rng.normal(0, 4, 300)
    labels = rng.random(300) < 1 / (1 + np.exp(-(logits - 3)))
    scale, shift = fitted_scale_and_shift([(x, 30, y) for x, y in zip(logits, labels, strict=True)], calibration)
    assert -shift / scale == pytest.approx(3, abs=0.5)
    scale, shift = fitted_scale_and_shift([(6, 30, True), (-6, 30, False), (5, 30, False)], calibration)
    assert abs(shift / scale) < 2  # fitting the odd one would take over 5


def test_recalibrating_mends_a_model_that_misses_exudates(clinic, tmp_path, capsys):
    checkpoint = load_checkpoint(SHIPPED)
    checkpoint.description["thresholds"]["photo_heads"]["hard_exudates"] = {
        "weights": {"hard_exudates.strongest": 1},
        "bias": -12,
    }
    save_checkpoint(checkpoint, tmp_path / "start")
    train(
        "adapt",
        "--data",
        clinic,
        "--model",
        tmp_path / "start",
        "--method",
        "recalibrate",
        "--run",
        run := tmp_path / "run",
    )
    metrics = read_json(run / "held-out/metrics.json")
    assert (metrics["overall"]["hits"], metrics["second_model"]["overall"]["hits"]) == (1, 2)
    assert "ahead on the held-out photos, but may be no better" in capsys.readouterr().out  # only two
    split, reported = (
        list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
        for path in (run / "split.csv", run / "held-out/predictions.csv")
    )
    assert {row["image"] for row in reported} == {row["image"] for row in split if row["part"] == "held-out"}
    description = medvqa.load(run / "model").description
    assert "results" not in description
    assert description["adapted"]["photos"] == {"training": 4, "validation": 2, "held-out": 2}
    assert not any(b"Doe-" in path.read_bytes() for path in run.rglob("*") if path.suffix in (".csv", ".json"))


def test_fine_tuning_fuses_its_ingredients_with_the_start_and_refuses_changed_labels(clinic, tmp_path, capsys):
    clinic = shutil.copytree(clinic, tmp_path / "clinic")
    command = ["adapt", "--data", str(clinic), "--steps", "1", "--run", str(run := tmp_path / "run")]
    train(*command)
    soup = medvqa.load(run / "model").description["soups"]["adapted lesions"]
    scores = {entry["name"]: entry["score"] for entry in soup["ingredients"]}
    assert len(scores) == 4 and soup["score"] >= scores["the starting model"] > 0.75
    printed = capsys.readouterr().out
    assert "Before and after, on 2 held-out photos" in printed
    assert "is no better on the held-out photos, so keep the starting model" in printed  # which got both right
    assert not list(run.rglob("*.npy"))
    table = clinic / "labels.csv"
    table.write_text(table.read_text().replace("0.jpg,no", "0.jpg,yes").replace("1.jpg,yes", "1.jpg,no"))
    assert main(command) == 2
    assert "other settings" in capsys.readouterr().err


@pytest.fixture
def contrary_task(model, tmp_path):
    """Its labels say that the spots of the grade 2 example are no exudates."""
    cases = [TeachingCase("", EXAMPLES[grade].path, None, exudates=grade == 1) for grade in (1, 2)]
    examples = stored_examples(mapped_photos(model, cases), tmp_path)
    return AdaptTask(lesion_network(load_checkpoint(SHIPPED)), examples, lambda weights: 0)


def test_a_photo_that_the_model_declines_whole_is_not_trained_on(model, tmp_path, caplog):
    Image.open(EXAMPLES[2].path).resize((380, 380)).save(small := tmp_path / "small.png")
    cases = [TeachingCase("", small, None, exudates=True, origin="Row 2"), *EXAMPLES[:2]]
    assert [photo.has_exudates for photo in mapped_photos(model, cases)] == [False, True]
    assert "Row 2 is left out" in caplog.text


def test_an_ungradable_photo_is_no_evidence_against_exudates(tmp_path):
    Image.new("L", (9, 9)).save(blank := tmp_path / "blank.png")
    cases = [
        TeachingCase("", Path("a.jpg"), None, mask=blank, gradable=False),
        TeachingCase("", Path("b.jpg"), None, exudates=False, gradable=False),
        TeachingCase("", Path("c.jpg"), None, mask=blank),
    ]
    assert [one.exudates for one in labelled(cases)] == [None, None, False]


def test_fine_tuning_unlearns_what_the_labels_deny(model, contrary_task, tmp_path):
    batch = contrary_task.batch(0, np.random.default_rng(0))

    def marked():
        logits = contrary_task.network.cpu().eval()(batch["contrast"]).detach()
        return int((logits[5:, model.image.channels.index(Finding.HARD_EXUDATES)] > 0).sum())

    before = marked()
    fit(contrary_task, Schedule(6, (1,), 1e-3, keep=1), tmp_path / "run")
    assert marked() < before / 2


@needs_cuda_build
def test_fine_tuning_on_a_fake_cuda_device(contrary_task):
    assert_runs_on_cuda(contrary_task)


def test_too_few_patients_are_refused_before_anything_is_written(clinic, tmp_path, capsys):
    clinic = shutil.copytree(clinic, tmp_path / "clinic")
    (clinic / "labels.csv").write_text((clinic / "labels.csv").read_text().replace("Doe-3", "Doe-1"))
    assert main(["adapt", "--data", str(clinic), "--run", str(tmp_path / "run")]) == 2
    assert "at least 4 patients with exudates and 4 without, and the table has 3 and 4" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
