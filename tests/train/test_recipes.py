"""Each recipe, tiny, through train, soup, evaluate and ask."""

import json
from collections import Counter
from dataclasses import replace

import pytest
from scipy.stats import entropy

import medvqa
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.cli.commands import main as medvqa_main
from medvqa.errors import MedVQAError
from medvqa.networks.swin import SwinPyramid
from medvqa.teaching.cases import EXAMPLES
from tests.train.conftest import train
from train.cli import main
from train.data.items import read_items
from train.engine.storage import read_json
from train.grounded.recipe import SCHEDULES
from train.grounded.vision.stages import INGREDIENTS
from train.papers.paper import PaperRecipe


def losses(run):
    return [entry["loss"] for entry in read_json(run / "history.json")]


@pytest.fixture(scope="module")
def paper_run(paper_options, tmp_path_factory):
    run = tmp_path_factory.mktemp("paper")
    train("paper", *paper_options, "--learning-rate", 3e-3, "--epoch-size", 256, "--run", run)
    return run


@pytest.fixture(scope="module")
def always_no(dme_vqa):
    """The validation accuracy of a model that has learned nothing."""
    expected = [item.expected for item in read_items(dme_vqa, "val")]
    return expected.count("no") / len(expected)


def test_the_paper_recipe_learns_and_is_evaluated(paper_run, dme_vqa, always_no, tmp_path):
    answers = Counter(item.expected for item in read_items(dme_vqa, "train"))
    assert losses(paper_run)[-1] < 0.8 * entropy(list(answers.values()))  # the loss of knowing only how often each is
    train("evaluate", "--model", paper_run / "soup", "--data", dme_vqa, "--split", "val", "--out", tmp_path)
    metrics = read_json(tmp_path / "metrics.json")
    assert metrics["overall"]["value"] > always_no
    # Training and the product prepare pictures and masks alike.
    assert metrics["overall"]["value"] == pytest.approx(read_json(paper_run / "soup.json")["score"])
    assert {path.name for path in tmp_path.glob("*.png")} == {"confusion.png", "curves.png"}


def test_the_paper_schedule_is_the_papers(paper_run):
    schedule = read_json(paper_run / "run.json")["settings"]["schedule"]
    assert (schedule["weight_decay"], schedule["patience"], schedule["keep"], schedule["seed"]) == (1e-3, 10, 3, 42)
    assert [entry["step"] for entry in read_json(paper_run / "history.json")][:4] == [8, 16, 24, 32]
    task = PaperRecipe.of_run(paper_run).task()
    assert [task.rate_factor(progress) for progress in (0, 0.09, 0.1, 0.35)] == pytest.approx([1, 1, 0.9, 0.729])
    seen = [example for index in range(-(-task.size // 16)) for example in task.examples_of(index)]
    assert sorted(seen[: task.size]) == list(range(task.size))
    assert len(task.batch(0, None)["tokens"]) <= 5


def test_a_paper_checkpoint_answers_and_says_what_it_lacks(paper_run, tmp_path, capsys):
    options = ["--model", str(paper_run / "best"), "--json", "--overlay", str(tmp_path / "overlay.png")]
    assert medvqa_main(["ask", str(EXAMPLES[2].path), GRADE_QUESTION, *options]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["value"] in ("0", "1", "2")
    assert answer["answerability"] is None
    assert "no evidence map or answerability score" in answer["text"]
    reading = medvqa.load(paper_run / "soup").read(EXAMPLES[2].path)
    assert reading.ask("Are there hard exudates in this region?", "macula").value is None
    with pytest.raises(MedVQAError, match="no region was chosen"):
        reading.ask("Are there hard exudates in this region?")


@pytest.mark.parametrize("method", ["greedy", "uniform", "learned"])
def test_soups_of_one_run(paper_run, always_no, tmp_path, method):
    train("soup", paper_run, "--method", method, "--out", tmp_path / "soup")
    [soup] = medvqa.load(tmp_path / "soup").description["soups"].values()
    assert (soup["method"], len(soup["ingredients"])) == (method, 3)
    assert soup["score"] > always_no


def test_separate_runs_fuse_only_if_they_belong_together(paper_run, paper_options, tmp_path, capsys):
    short = ["paper", *paper_options, "--epochs", 1]
    train(*short, "--seed", 1, "--run", tmp_path / "reseeded")
    train("soup", paper_run, tmp_path / "reseeded", "--out", tmp_path / "soup")
    [soup] = medvqa.load(tmp_path / "soup").description["soups"].values()
    assert [entry["name"].split()[0] for entry in soup["ingredients"]] == [paper_run.name, "reseeded"]
    train(*short, "--validation-size", 5, "--run", tmp_path / "other")
    assert main(["soup", str(paper_run), str(tmp_path / "other"), "--out", str(tmp_path / "refused")]) == 2
    assert "their validation_size is 5 and None" in capsys.readouterr().err


def test_a_sweep_chooses_by_validation_and_resumes(paper_options, tmp_path, capsys, monkeypatch):
    command = ["sweep", *paper_options, "--epochs", 2, "--epoch-size", 320, "--run", tmp_path, "--batch-sizes", 16, 32]
    train(*command, "--learning-rates", 1e-9, 3e-3, 1e30)
    table = capsys.readouterr().out
    runs = [run["run"] for run in read_json(tmp_path / "sweep.json")["runs"]]
    assert runs == ["lr-1e-09-batch-16", "lr-0.003-batch-16", "lr-1e+30-batch-16", "lr-0.003-batch-32"]
    assert "| 1e+30 | 16 | diverged |" in table
    assert [line.split()[1] for line in table.splitlines() if "chosen" in line] == ["0.003"]
    monkeypatch.setattr(PaperRecipe, "train", lambda *_: pytest.fail("a finished run was trained again"))
    train(*command, "--learning-rates", 1e-9, 3e-3, 1e30)
    assert capsys.readouterr().out == table


@pytest.mark.parametrize(
    ("image", "ablation"), [("vit", []), ("resnet", ["--from-scratch", "--frozen", "--fusion", "concatenation"])]
)
def test_the_answerability_recipe(vizwiz, encoders, tmp_path, capsys, image, ablation):
    run, encoding = tmp_path / "run", ["--image-encoder", encoders / image, "--text-encoder", encoders / "bert"]
    train(
        "answerability",
        "--data",
        vizwiz,
        *encoding,
        *ablation,
        "--learning-rate",
        2e-3,
        "--epoch-size",
        192,
        "--run",
        run,
    )
    assert losses(run)[-1] < 0.9 * losses(run)[0]
    train("soup", run, "--method", "uniform", "--out", tmp_path / "soup")
    train("evaluate", "--model", run / "soup", "--data", vizwiz, "--split", "val", "--out", tmp_path)
    assert read_json(tmp_path / "metrics.json")["average_precision"] == pytest.approx(
        read_json(run / "soup.json")["score"], abs=0.01
    )
    capsys.readouterr()
    train("score", tmp_path / "soup", EXAMPLES[0].path, "Any exudates?")
    assert 0 < float(capsys.readouterr().out) < 1
    with pytest.raises(MedVQAError, match="can't answer questions"):
        medvqa.load(run / "soup")


def test_the_grounded_recipe(tiny_idrid, encoders, dme_vqa, tmp_path, monkeypatch):
    monkeypatch.setattr(SwinPyramid, "load_pretrained", lambda _: None)
    for stage in (*INGREDIENTS, "clinics", "overview"):  # these only have to run
        monkeypatch.setitem(SCHEDULES, stage, replace(SCHEDULES[stage], steps=500 if stage == "overview" else 1))
    run = tmp_path / "run"
    train("grounded", "--idrid", tiny_idrid, "--text-encoder", encoders / "electra", "--scale", 0.006, "--run", run)
    for stage in ("lesions", "readability", "questions", "answerability"):
        assert losses(run / stage)[-1] < losses(run / stage)[0], stage
    model = medvqa.load(run / "model")
    sizes = {name: len(soup["ingredients"]) for name, soup in model.description["soups"].items()}
    assert sizes == {"lesions": 4, "overview": 2, "readability": 3, "questions": 3, "answerability": 3}
    assert model.description["command"].startswith("python -m train grounded")
    assert 0 <= model.read(EXAMPLES[2].path).ask(GRADE_QUESTION).answerability <= 1
    train("soup", run / "questions", "--method", "uniform", "--out", tmp_path / "questions")
    assert read_json(tmp_path / "questions/soup.json")["method"] == "uniform"
    train("soup", run / "clear-eyes", run / "cameras", "--method", "uniform", "--out", tmp_path / "lesion-soup")
    assert len(read_json(tmp_path / "lesion-soup/soup.json")["ingredients"]) == 2
    train("evaluate", "--model", run / "model", "--data", dme_vqa, "--out", tmp_path / "results")
    assert read_json(tmp_path / "results/metrics.json")["types"]["grade"]["count"] == 3
