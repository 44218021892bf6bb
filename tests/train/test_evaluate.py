"""`python -m train evaluate` on a researcher's own folder."""

import csv
import re
import shutil

import pytest

from medvqa.inference.checkpoint import SHIPPED, load_checkpoint, save_checkpoint
from medvqa.teaching.cases import EXAMPLES
from tests.train.conftest import train
from train.cli import main
from train.engine.storage import read_json

# The third label is wrong, and the fourth file is no photo.
TABLE = """image,grade,exudates,patient
healthy.jpg,0,,Doe-1931
mild.jpg,,yes,Doe-1931
=severe&co.jpg,,no,Roe-1954
broken.jpg,,yes,Poe-1960
healthy too.jpg,,,Poe-1960
"""


@pytest.fixture
def clinic(tmp_path):
    (folder := tmp_path / "clinic").mkdir()
    for name, case in zip(("healthy", "mild", "=severe&co", "healthy too"), [*EXAMPLES, EXAMPLES[0]], strict=True):
        shutil.copy(case.path, folder / f"{name}.jpg")
    (folder / "broken.jpg").write_text("not a photo")
    (folder / "labels.csv").write_text(TABLE)
    return folder


def rows_of(folder):
    return list(csv.DictReader((folder / "predictions.csv").read_text(encoding="utf-8-sig").splitlines()))


def test_each_prediction_is_saved_and_each_mistake_shown(clinic, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    train("evaluate", "--data", clinic)
    out, printed = tmp_path / "results", capsys.readouterr().out
    assert [(row["image"], row["type"], row["value"], row["right"]) for row in rows_of(out)] == [
        ("healthy.jpg", "grade", "0", "1"),
        ("healthy.jpg", "whole", "no", "1"),
        ("healthy.jpg", "fovea", "no", "1"),
        ("mild.jpg", "whole", "yes", "1"),
        ("'=severe&co.jpg", "whole", "yes", "0"),
        ("broken.jpg", "whole", "error", "0"),
    ]
    metrics = read_json(out / "metrics.json")
    assert [metrics[name]["value"] for name in ("overall", "answered", "of_answered")] == [4 / 6, 5 / 6, 4 / 5]
    assert metrics["types"]["whole"]["count"] == 4
    assert "| specificity | 50.0 |" in printed and "Errors about 1 of the photos" in printed
    page = (out / "mistakes.html").read_text(encoding="utf-8")
    assert re.findall("<h3>(.*)</h3>", page) == ["=severe&amp;co.jpg", "broken.jpg"]
    assert page.count('src="data:image/jpeg') == 1 and "http" not in page.replace("http-equiv", "")
    assert not any(b"-19" in path.read_bytes() for path in out.iterdir() if path.suffix in (".csv", ".html"))


def test_two_models_are_compared_question_by_question(clinic, tmp_path, capsys):
    checkpoint = load_checkpoint(SHIPPED)
    checkpoint.description["thresholds"]["question"] = 2  # so that it declines every question
    save_checkpoint(checkpoint, tmp_path / "timid")
    train("evaluate", "--data", clinic, "--compare", tmp_path / "timid", "--out", out := tmp_path / "out")
    metrics = read_json(out / "metrics.json")
    difference = metrics["difference"]["overall"]
    assert (metrics["second_model"]["overall"]["value"], difference["lost"], difference["gained"]) == (0, 4, 0)
    assert difference["low"] <= difference["value"] == pytest.approx(-4 / 6)
    assert difference["high"] > 0  # all four are about one patient
    assert f"{metrics['second_model']['model']} is no better than {metrics['model']}" in capsys.readouterr().out
    assert [row["model"] for row in rows_of(out)] == 6 * [metrics["model"]] + 6 * [metrics["second_model"]["model"]]


@pytest.mark.parametrize(
    ("table", "out", "cause"),
    [
        ("image,grade\nhealthy.jpg,\n", "out", "No case has a label"),
        ("image,grade\nhealthy.jpg,0\nhealthy.jpg,2\n", "out", "Row 3 of the cases table names the same photo"),
        (TABLE, "clinic", "another folder"),
        (TABLE, ".", "predictions.csv isn't from an earlier evaluation"),
    ],
)
def test_what_cannot_be_used_is_refused_and_nothing_is_lost(clinic, tmp_path, capsys, table, out, cause):
    (clinic / "labels.csv").write_text(table)
    (tmp_path / "predictions.csv").write_text("mine")
    assert main(["evaluate", "--data", str(clinic), "--out", str(tmp_path / out)]) == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / "predictions.csv").read_text() == "mine"


def test_the_paper_recipe_points_a_cases_folder_to_adapt(clinic, tmp_path, capsys):
    assert main(["paper", "--data", str(clinic), "--run", str(tmp_path / "run")]) == 2
    assert "python -m train adapt" in capsys.readouterr().err
