import json

import pytest
import torch
from PIL import Image

import medvqa
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.inference.checkpoint import SHIPPED, load_checkpoint
from medvqa.teaching.cases import EXAMPLES
from train.cli import main
from train.lesson import soup


def test_the_lesson_makes_a_soup_that_answers(tmp_path, monkeypatch, capsys):
    for name, small in (("TRAINING_PHOTOS", 1), ("HELD_OUT_PHOTOS", 1), ("LINE_POINTS", 3)):
        monkeypatch.setattr(soup, name, small)
    assert main(["lesson", "--run", str(tmp_path), "--steps", "3", "--device", "cpu"]) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert f"--compare {tmp_path / 'best'}" in capsys.readouterr().out
    assert Image.open(tmp_path / "soup.png").width > 1000
    scores = sorted(one["validation"] for one in results["ingredients"])
    assert len(set(scores)) == len(soup.VARIATIONS)
    assert results["soups"][-1]["validation"] >= scores[-1]
    assert [(line["scores"][0], line["scores"][-1]) for line in results["lines"]] == [
        (scores[-1], scores[-2]),
        (scores[-1], scores[0]),
    ]

    fused, shipped = (load_checkpoint(folder) for folder in (tmp_path / "soup", SHIPPED))
    joined = [one["name"].replace(" ", "-") for one in results["ingredients"] if one["joined"]]
    heads = [soup.load_file(tmp_path / "ingredients" / name / "soup.safetensors")["head.weight"] for name in joined]
    head = fused.weights["image"]["lesions.head.weight"]
    assert head.float().numpy() == pytest.approx(torch.stack(heads).mean(0).numpy(), rel=2e-3, abs=1e-6)
    assert not torch.equal(head, shipped.weights["image"]["lesions.head.weight"])
    assert "results" not in fused.description, "the shipped model's figures aren't this one's"
    assert medvqa.load(tmp_path / "best", "cpu").read(EXAMPLES[2].path).ask(GRADE_QUESTION).understood


def test_the_lesson_leaves_a_folder_of_other_files_alone(tmp_path, capsys):
    (tmp_path / "soup.png").write_text("mine")
    assert main(["lesson", "--run", str(tmp_path), "--device", "cpu"]) == 2
    assert "choose another folder" in capsys.readouterr().err
    assert (tmp_path / "soup.png").read_text() == "mine"
