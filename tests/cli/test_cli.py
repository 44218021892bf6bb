"""`medvqa batch` and the other commands, mostly on a stand-in model that reads a photo's grade from its first pixel."""

import csv
import json
import subprocess
import sys
import weakref
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import medvqa
from medvqa.cli.batch import grade_photo, grades_csv
from medvqa.cli.commands import main
from medvqa.inference.model import Model
from tests.photos import retina, saved

UNGRADABLE = 9


@dataclass
class FakeAnswer:
    status: str
    value: str | None
    confidence: float | None
    answerability: float
    text: str

    def to_dict(self):
        return asdict(self)


class FakeReading:
    def __init__(self, grade):
        self.grade = grade

    def ask(self, question, region=None):
        if not question:
            raise medvqa.MedVQAError("The question is empty.")
        if self.grade == UNGRADABLE:
            return FakeAnswer("declined", None, None, 0.1, "Not gradable.")
        return FakeAnswer("answered", str(self.grade), 0.9, 1.0, f"{question} {'here' if region else 'anywhere'}")


class FakeModel(Model):
    photos_at_once = 1

    def __init__(self):
        self.grades_read, self.interrupt_at = [], None
        self.photos, self.most_photos_alive = weakref.WeakSet(), 0

    def _prepare(self, photo):
        return photo

    def _read(self, prepared):
        [photo] = prepared
        grade = int(photo.pixels[0, 0, 0])
        if grade == self.interrupt_at:
            return [SimpleNamespace(ask=self._interrupt)]
        self.grades_read.append(grade)
        self.photos.add(photo)
        self.most_photos_alive = max(self.most_photos_alive, len(self.photos))
        return [FakeReading(grade)]

    def _interrupt(self, question, region):
        self.on_disk = Path("out.csv").read_bytes()
        raise KeyboardInterrupt


@pytest.fixture
def fake(monkeypatch, tmp_path):
    model = FakeModel()
    monkeypatch.setattr(medvqa, "load", lambda path, device: model)
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for grade in (0, 1, 2, UNGRADABLE):
        Path(f"in/{grade}.png").write_bytes(saved(np.full((4, 4, 3), grade, np.uint8), "PNG"))
    return model


def batch(text, *options):
    Path("in/q.csv").write_text(text, "utf-8")
    return main(["batch", "in/q.csv", "--out", "out.csv", *options])


def output(*columns, path="out.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [tuple(row[column] for column in columns) if columns else row for row in csv.DictReader(file)]


def test_rows_come_back_in_order_and_each_photo_is_read_once(fake, capsys):
    assert batch("id,image,question,answer\na,2.png,Q1,x\nb,9.png,Q2,y\nc,./2.png,=Q3,z\n") == 0
    assert sorted(fake.grades_read) == [2, UNGRADABLE]
    assert Path("out.csv").read_text("utf-8-sig").splitlines() == [
        "id,image,question,input_answer,status,answer,confidence,answerability,text",
        "a,2.png,Q1,x,answered,2,0.9000,1.0000,Q1 anywhere",
        "b,9.png,Q2,y,declined,,,0.1000,Not gradable.",
        "c,./2.png,'=Q3,z,answered,2,0.9000,1.0000,'=Q3 anywhere",
    ]
    assert capsys.readouterr() == ("", "2 answered, 1 declined, 0 failed.\n")


def test_regions_are_passed_on_and_masks_are_beside_the_table(fake):
    Path("in/masks").mkdir()
    Path("in/masks/m.png").write_bytes(saved(np.full((4, 4), 255, np.uint8), "PNG"))
    regions = ["", "fovea", "circle:1,2,1.5", r"masks\M.png"]
    assert batch("image,question,region\n" + "".join(f"1.png,Q,{region}\n" for region in regions)) == 0
    assert output("text") == [("Q anywhere",), ("Q here",), ("Q here",), ("Q here",)]


@given(st.lists(st.sampled_from([*'1,;./\\"-\0', "circle:", "nan", "1e999", "fovea", "0.png", "C:", "é" * 200])))
def test_a_mangled_region_spoils_at_most_its_row(fake, pieces):
    assert batch(f"image,question,region\n1.png,Q,{''.join(pieces)}\n2.png,Q,\n") in (0, 1)
    assert output("answer")[1:] == [("2",)]


def test_a_bad_row_marks_only_itself(fake, capsys):
    assert batch("image,question\ngone.png,Q\nq.csv,Q\n,Q\n1.png,\n1.png,Q,extra\n1.png,Q\n") == 1
    assert output("status") == [("error",)] * 5 + [("answered",)]
    causes = ["not found", "not a picture", "names no file", "question is empty", "more cells"]
    assert all(cause in text for cause, (text,) in zip(causes, output("text"), strict=False))
    assert "1 answered, 0 declined, 5 failed" in capsys.readouterr().err


@pytest.mark.parametrize("killed", [False, True])
def test_an_interrupted_batch_resumes(fake, killed):
    table = "image,question\n0.png,=A\n1.png,B\n2.png,C\n0.png,D\n"
    batch(table)
    uninterrupted = Path("out.csv").read_bytes()
    fake.interrupt_at = 2
    assert batch(table) == 130
    assert output("question") == [("'=A",), ("B",), ("D",)]
    if killed:
        Path("out.csv").write_bytes(fake.on_disk + b"2.png,C,answered,2,0.9000,1.0000,C any")
    fake.interrupt_at, fake.grades_read = None, []
    assert batch(table, "--resume") == 0
    assert fake.grades_read == [2] and Path("out.csv").read_bytes() == uninterrupted


def test_resuming_retries_failed_and_edited_rows(fake):
    assert batch("image,question\n0.png,A\n1.png,B\nlate.png,C\n") == 1
    Path("in/2.png").rename("in/late.png")
    fake.grades_read = []
    assert batch("image,question\n0.png,A\n1.png,Edited\nlate.png,C\n", "--resume") == 0
    assert sorted(fake.grades_read) == [1, 2]
    assert batch("id,image,question\n1,0.png,A\n", "--resume") == 2 and len(output()) == 3


@pytest.mark.parametrize("source", ["in/q.csv", "in"])
@pytest.mark.parametrize("out", ["in/q.csv", "in/../in/q.csv", "in/0.png", "in/1.png"])
def test_an_input_is_never_overwritten(fake, capsys, source, out):
    Path("in/q.csv").write_text("image,question,region\n0.png,Q,1.png\n")
    before = Path(out).read_bytes()
    assert main(["batch", source, "--out", out]) == 2
    assert "overwrite" in capsys.readouterr().err and Path(out).read_bytes() == before


def test_a_folder_is_graded_most_urgent_first(fake, capsys):
    Path("in/sub").mkdir()
    Path("in/2.png").rename("in/sub/NO_EXTENSION")
    Path("in/notes.txt").write_text("Not a photo")
    Path("in/.DS_Store").touch()
    for _ in range(2):  # the second run must not take the first one's output for a photo
        assert main(["batch", "in", "--out", "in/grades.csv"]) == 1
        names = [name for (name,) in output("image", path="in/grades.csv")]
        assert names == ["sub/NO_EXTENSION", "9.png", "notes.txt", "1.png", "0.png"]
    assert "1 hidden" in capsys.readouterr().err
    on_the_page = grades_csv((name, grade_photo(fake, Path("in", name))) for name in reversed(names))
    assert on_the_page == Path("in/grades.csv").read_bytes()


def test_photos_are_not_kept(fake):
    for copy in range(50):
        Path(f"in/copy{copy}.png").write_bytes(Path("in/1.png").read_bytes())
    assert main(["batch", "in", "--out", "out.csv"]) == 0
    assert len(fake.grades_read) == 54 and fake.most_photos_alive <= 2


def test_ask_prints_a_sentence_or_json(fake, capsys):
    assert main(["ask", "in/2.png", "Grade?"]) == 0
    assert capsys.readouterr().out == "Grade? anywhere\nConfidence: 90%\n"
    assert main(["ask", "in/2.png", "Grade?", "--region", "fovea", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["text"] == "Grade? here"


@pytest.mark.parametrize(
    ("cause", "argv"),
    [
        ("not found", ["ask", "gone.jpg", "Q"]),
        ("question is empty", ["ask", "in/0.png", ""]),
        ("overwrite", ["ask", "in/0.png", "Q", "--overlay", "in/0.png"]),
        ("overwrite", ["ask", "in/0.png", "Q", "--region", "in/1.png", "--overlay", "in/1.png"]),
        ("end in .png", ["ask", "in/0.png", "Q", "--overlay", "out"]),
        ("not found", ["batch", "gone.csv", "--out", "out.csv"]),
        ("ends in .csv", ["batch", "in", "--out", "out.xlsx"]),
        ("doesn't exist", ["batch", "in", "--out", "gone/out.csv"]),
    ],
)
def test_a_mistake_gets_one_sentence(fake, capsys, cause, argv):
    assert main(argv) == 2
    out, err = capsys.readouterr()
    assert not out and cause in err and err.count("\n") == 1


def test_the_shipped_model_answers_alike_by_api_ask_and_batch(model, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(medvqa, "load", lambda path, device: model)
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("in/eye.tif").write_bytes(saved(retina(1411), "TIFF"))
    question, region = "Are there hard exudates in this region?", "circle:700,700,200"
    expected = model.read(retina(1411)).ask(question, region)
    assert main(["ask", "in/eye.tif", question, "--region", region, "--json", "--overlay", "overlay.png"]) == 0
    assert json.loads(capsys.readouterr().out) == expected.to_dict()
    with Image.open("overlay.png") as overlay:
        assert overlay.format == "PNG"
    assert batch(f"image,question,region\neye.tif,{question},{region}\n") == 0
    assert output("answer", "text") == [("no", expected.text)]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "medvqa", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[2])
    assert "batch" in run.stdout and not any(name in run.stderr for name in ("numpy", "torch", "gradio", "PIL"))
