"""The shipped model on real photographs. These guard against regressions; the model card has the figures."""

import csv

import numpy as np

from medvqa.answers.confidence import NEAR_MISS_CONFIDENCE
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.cli.commands import main
from medvqa.files.idrid import read_idrid
from medvqa.files.photo import open_photo
from train.grounded.audit.spoiling import half_blurred
from train.grounded.vision.corpus import clinic_samples


def test_batch_on_the_validation_table(data, tmp_path):
    assert main(["batch", str(data / "benchmark/idrid-val.csv"), "--out", str(tmp_path / "answers.csv")]) == 0
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))

    def accuracy(chosen):
        return sum(row["answer"] == row["expected"] for row in chosen) / len(chosen)

    assert accuracy([row for row in rows if row["type"] != "disc"]) >= 0.92
    assert accuracy([row for row in rows if row["type"] == "disc"]) >= 0.97


def test_blurred_retina_is_not_taken_for_a_plaque_of_exudate(data, model):
    clear = [photo for photo in read_idrid(data / "idrid") if photo.split == "val" and photo.grade == 0][::2]
    grades = set()
    for photo in clear:
        pixels = half_blurred(open_photo(photo.path).pixels, np.array(photo.disc), np.array(photo.fovea), None)
        grades.add(model.read(pixels).ask(GRADE_QUESTION).value)
    assert grades == {None}


def test_massive_exudates_seldom_get_a_confident_no(data, model, tmp_path):
    """These are training photos, since no others of their kind are labelled."""
    massive = [sample for sample in clinic_samples(data / "clinics", tmp_path) if sample.group == "exudates"]
    answers = [model.read(sample.path).ask("Are there hard exudates in this image?") for sample in massive]
    noes = [answer for answer in answers if answer.value == "no"]
    assert sum(answer.confidence > NEAR_MISS_CONFIDENCE for answer in noes) <= 1 < len(answers)
    assert all("A clinician should see it" in answer.text for answer in noes)
