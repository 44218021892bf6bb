"""`medvqa batch` and the other commands, mostly on a stand-in model that reads a grade from a photo's first pixel."""

import csv
import io
import json
import re
import subprocess
import sys
import weakref
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import medvqa
from medvqa.cli.commands import main
from medvqa.inference.model import Model
from medvqa.overlay import draw_overlay
from medvqa.teaching.cases import EXAMPLES
from tests.photos import retina, saved

UNGRADABLE, FLAGGED = 9, 255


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
    def __init__(self, grade, is_referable, has_other_disease):
        self.grade, self.findings = grade, SimpleNamespace(other_disease=float(has_other_disease))
        referable = FakeAnswer("answered", "yes" if is_referable else "no", 0.8, 1.0, "")
        self.summary = SimpleNamespace(grade=self.ask("Grade?"), referable=referable)

    def ask(self, question, region=None):
        if not question:
            raise medvqa.MedVQAError("The question is empty.")
        if self.grade == UNGRADABLE:
            return FakeAnswer("declined", None, None, 0.1, "Not gradable.")
        return FakeAnswer("answered", str(self.grade), 0.9, 1.0, f"{question} {'here' if region else 'anywhere'}")


class FakeModel(Model):
    photos_at_once, device, device_summary, version = 1, torch.device("cpu"), "Running on a stand-in.", "first"
    description = {"recipe": "paper"}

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
        return [FakeReading(grade, *photo.pixels[0, 0, 1:] == FLAGGED)]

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
        photo(f"in/{grade}.png", grade)
    return model


def photo(path, grade, referable=0, other_disease=0):
    Path(path).write_bytes(saved(np.full((4, 4, 3), (grade, referable, other_disease), np.uint8), "PNG"))


def folder(*options):
    return main(["batch", "in", "--out", "out.csv", *options])


def batch(text, *options):
    Path("in/q.csv").write_text(text, "utf-8")
    return main(["batch", "in/q.csv", "--out", "out.csv", *options])


def output(*columns, path="out.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [tuple(row[column] for column in columns) if columns else row for row in csv.DictReader(file)]


def test_rows_come_back_in_order_and_each_photo_is_read_once(fake, capsys):
    assert batch("id,image,question,answer\na,2.png,Q1,x\nb,9.png,Q2,y\nc,./2.png,=Q3,z\n") == 0
    assert sorted(fake.grades_read) == [2, UNGRADABLE]
    assert [line.rsplit(",", 2)[0] for line in Path("out.csv").read_text("utf-8-sig").splitlines()] == [
        "id,image,question,input_answer,status,answer,confidence,answerability,text",
        "a,2.png,Q1,x,answered,2,0.9000,1.0000,Q1 anywhere",
        "b,9.png,Q2,y,declined,,,0.1000,Not gradable.",
        "c,./2.png,'=Q3,z,answered,2,0.9000,1.0000,'=Q3 anywhere",
    ]
    assert capsys.readouterr() == ("", "Running on a stand-in.\n2 answered, 1 declined, 0 failed.\n")


def test_regions_are_passed_on_and_masks_are_beside_the_table(fake):
    Path("in/masks").mkdir()
    Path("in/masks/m.png").write_bytes(saved(np.full((4, 4), 255, np.uint8), "PNG"))
    regions = ["", "fovea", "circle:1,2,1.5", r"masks\M.png"]
    assert batch("image,question,region\n" + "".join(f"1.png,Q,{region}\n" for region in regions)) == 0
    assert output("text") == [("Q anywhere",), ("Q here",), ("Q here",), ("Q here",)]


@given(st.lists(st.sampled_from([*'1,;./\\"-\0', "circle:", "nan", "1e999", "fovea", "0.png", "C:", "é" * 200])))
def test_a_mangled_region_spoils_at_most_its_row(fake, pieces):
    assert batch(f"image,question,region\n1.png,Q,{''.join(pieces)}\n2.png,Q,\n", "--overwrite") in (0, 1)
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
    assert batch(table, "--overwrite") == 130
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


@pytest.mark.parametrize("mask", ["mask.png", "./mask", "mask.001"])
def test_resuming_notices_a_changed_photo_mask_or_model(fake, mask):
    table = f"image,question,region\n0.png,A,\n1.png,B,{mask}\n9.png,C,\n"
    Path("in", mask).write_bytes(saved(np.full((4, 4), 255, np.uint8), "PNG"))

    def read_on_resuming():
        fake.grades_read = []
        assert batch(table, "--resume") == 0
        return sorted(fake.grades_read)

    assert read_on_resuming() == [0, 1, UNGRADABLE] and read_on_resuming() == []
    photo("in/0.png", 2)
    assert read_on_resuming() == [2] and output("answer") == [("2",), ("1",), ("",)]
    Path("in", mask).write_bytes(saved(np.ones((4, 4), np.uint8), "PNG"))
    assert read_on_resuming() == [1]
    fake.version = "second"
    assert read_on_resuming() == [1, 2, UNGRADABLE]


@pytest.mark.parametrize("source", ["folder", "table", "shortened table"])
def test_resuming_keeps_the_rows_of_photos_that_were_moved_away(fake, capsys, source):
    table = "image,question\n0.png,A\n2.png,B\n"
    run = folder if source == "folder" else lambda option: batch(table, option)
    run("--resume")
    before = Path("out.csv").read_bytes()
    Path("in/2.png").rename("2.png")
    table = table.removesuffix("2.png,B\n") if source == "shortened table" else table
    assert run("--resume") == 0 and Path("out.csv").read_bytes() == before
    assert "1 of them for photos that are no longer there" in capsys.readouterr().err


def test_a_first_release_output_resumes_without_being_trusted(fake):
    Path("out.csv").write_text(
        "image,status,answer,confidence,answerability,text\n2.png,answered,0,0.99,1,Stale\ngone.png,answered,1,0.9,1,Old\n"
    )
    assert folder("--resume") == 0
    assert dict(output("image", "answer")) == {"0.png": "0", "1.png": "1", "2.png": "2", "9.png": "", "gone.png": "1"}


def test_an_existing_file_is_replaced_only_on_request(fake, capsys):
    Path("out.csv").write_text("image,grade\nmine.jpg,2\n")
    assert folder() == folder("--resume") == 2 and "--overwrite" in capsys.readouterr().err
    Path("out.csv").chmod(0o400)
    assert folder("--overwrite") == 2 and "read-only" in capsys.readouterr().err
    assert output("grade") == [("2",)] and not fake.grades_read
    Path("out.csv").chmod(0o600)
    mode = Path("out.csv").stat().st_mode
    assert folder("--overwrite") == 0 and len(output()) == 4 and Path("out.csv").stat().st_mode == mode
    assert folder() == 2 and "--resume" in capsys.readouterr().err and len(output()) == 4


def test_resuming_never_drops_a_users_own_column(fake):
    folder()
    noted = Path("out.csv").read_bytes().replace(b"\r\n", b",my note\r\n")
    Path("out.csv").write_bytes(noted)
    assert folder("--resume") == 2 and Path("out.csv").read_bytes() == noted


@pytest.mark.parametrize("source", ["in/q.csv", "in"])
@pytest.mark.parametrize("out", ["in/q.csv", "in/../in/q.csv", "in/0.png", "in/1.png"])
def test_an_input_is_never_overwritten(fake, capsys, source, out):
    Path("in/q.csv").write_text("image,question,region\n0.png,Q,1.png\n")
    before = Path(out).read_bytes()
    assert main(["batch", source, "--out", out, "--overwrite"]) == 2
    assert "one of the inputs" in capsys.readouterr().err and Path(out).read_bytes() == before


def test_a_folder_is_graded_most_urgent_first(fake, capsys):
    Path("in/sub").mkdir()
    Path("in/2.png").rename("in/sub/NO_EXTENSION")
    photo("in/referable.png", 0, referable=FLAGGED)
    photo("in/detached.png", 0, other_disease=FLAGGED)
    Path("in/notes.txt").write_text("Not a photo")
    Path("in/.DS_Store").touch()
    for _ in range(2):  # the second run must not take the first one's output for a photo
        assert main(["batch", "in", "--out", "in/grades.csv", "--overwrite"]) == 1
        assert output("image", "answer", "referable", "other_disease", path="in/grades.csv") == [
            ("sub/NO_EXTENSION", "2", "no", ""),
            ("referable.png", "0", "yes", ""),
            ("detached.png", "0", "no", "yes"),
            ("9.png", "", "no", ""),
            ("notes.txt", "", "", ""),
            ("1.png", "1", "no", ""),
            ("0.png", "0", "no", ""),
        ]
    assert "1 hidden" in capsys.readouterr().err


def test_a_model_without_findings_has_nothing_to_measure(fake, capsys):
    assert folder("--measure") == folder("--masks", "masks") == 2
    assert "marks no lesions" in capsys.readouterr().err and not Path("out.csv").exists()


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


def test_ask_never_rounds_a_confidence_up_to_certainty(fake, monkeypatch, capsys):
    monkeypatch.setattr(FakeReading, "ask", lambda *_: FakeAnswer("answered", "yes", 0.998, 1.0, "Yes."))
    assert main(["ask", "in/2.png", "Any exudates?"]) == 0
    assert capsys.readouterr().out == "Yes.\nConfidence: 99%\n"


def test_ask_prints_into_a_windows_pipe(fake, monkeypatch):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["ask", "in/2.png", "Within ⅓ DD or 500 µm?"]) == 0
    assert "or 500 µm?".encode("cp1252") in pipe.buffer.getvalue()


@pytest.mark.parametrize(
    ("cause", "argv"),
    [
        ("not found", ["ask", "gone.jpg", "Q"]),
        ("question is empty", ["ask", "in/0.png", ""]),
        ("overwrite", ["ask", "in/0.png", "Q", "--overlay", "in/0.png"]),
        ("overwrite", ["ask", "in/0.png", "Q", "--region", "in/1.png", "--overlay", "in/1.png"]),
        ("already exists", ["ask", "in/0.png", "Q", "--overlay", "in/1.png"]),
        ("end in .html", ["report", "in/0.png", "--out", "out.pdf"]),
        ("give it a folder", ["batch", "in", "--out", "out.csv", "--masks", "in/0.png"]),
        ("end in .png", ["ask", "in/0.png", "Q", "--overlay", "out"]),
        ("not found", ["batch", "gone.csv", "--out", "out.csv"]),
        ("end in .csv", ["batch", "in", "--out", "out.xlsx"]),
        ("doesn't exist", ["batch", "in", "--out", "gone/out.csv"]),
    ],
)
def test_a_mistake_gets_one_sentence(fake, capsys, cause, argv):
    assert main(argv) == 2
    out, err = capsys.readouterr()
    assert not out and cause in err and err.count("\n") == 1


@pytest.fixture
def shipped(model, monkeypatch, tmp_path):
    monkeypatch.setattr(medvqa, "load", lambda path, device: model)
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("in/eye.jpg").write_bytes(EXAMPLES[2].path.read_bytes())
    return model


def test_the_shipped_model_answers_alike_by_api_ask_and_batch(shipped, model, capsys):
    Path("in/eye.tif").write_bytes(saved(retina(1411), "TIFF"))
    question, region = "Are there hard exudates in this region?", "circle:700,700,200"
    expected = model.read(retina(1411)).ask(question, region)
    assert main(["ask", "in/eye.tif", question, "--region", region, "--json", "--overlay", "overlay.png"]) == 0
    assert json.loads(capsys.readouterr().out) == expected.to_dict()
    with Image.open("overlay.png") as overlay:
        assert overlay.format == "PNG"
    assert batch(f"image,question,region\neye.tif,{question},{region}\n") == 0
    assert output("answer", "text") == [("no", expected.text)]


def test_a_mask_of_another_shape_is_refused_and_a_square_is_said_to_be_stretched(shipped):
    Image.fromarray(np.pad(retina(900), ((0, 0), (150, 150), (0, 0)))).save("in/wide.bmp")
    for name, shape in {"same": (90, 120), "square": (90, 90), "portrait": (120, 90)}.items():
        Image.fromarray(np.pad(np.ones(np.subtract(shape, 60), bool), 30)).save(f"in/{name}.png")
    rows = (f"wide.bmp,Are there hard exudates in this region?,{name}.png\n" for name in ("same", "square", "portrait"))
    assert batch("image,question,region\n" + "".join(rows)) == 1
    same, square, portrait = output()
    assert "stretched" not in same["text"] and "stretched" in square["text"]
    assert portrait["status"] == "error" and "rotated" in portrait["text"]


def test_a_batch_exports_what_the_reading_holds(shipped):
    reading = shipped.read("in/eye.jpg")
    Path("in/letter.png").write_bytes(saved(np.full((600, 600, 3), 250, np.uint8), "PNG"))
    assert folder("--measure", "--masks", "in/masks", "--overlays", "in/masks") == 0
    eye, letter = output()
    assert all(eye[name] == ("" if value is None else str(value)) for name, value in reading.measurements().items())
    assert int(eye["hard_exudates_count"]) > 0 and letter["hard_exudates_count"] == ""
    for name in reading.mask_names:
        assert np.array_equal(np.asarray(Image.open(f"in/masks/eye.jpg.{name}.png")), reading.mask(name))
    overlay = np.asarray(Image.open(Path("in/masks", eye["overlay"])))
    assert np.array_equal(overlay, draw_overlay(reading, reading.summary.grade))
    assert [path.name for path in Path("in/masks").glob("letter*")] == ["letter.png.overlay.png"]
    assert folder("--measure", "--masks", "in/masks", "--overlays", "in/masks", "--resume") == 0
    assert output() == [eye, letter]  # the pictures are not taken for photos


def test_pictures_follow_their_photo_and_replace_no_one_elses(shipped, capsys):
    table, mask = "image,question\neye.jpg,Any hard exudates?\n", Path("masks/eye.jpg.hard_exudates.png")
    assert batch(table) == batch(table, "--resume", "--masks", "masks", "--measure") == 0
    assert np.asarray(Image.open(mask)).any() and output("eye") != [("",)]
    Path("in/eye.jpg").write_bytes(EXAMPLES[0].path.read_bytes())
    assert batch(table, "--resume", "--measure") == batch(table, "--resume", "--masks", "masks", "--measure") == 0
    assert not np.asarray(Image.open(mask)).any()
    mask.write_bytes(own := saved(np.ones((9, 9), bool), "PNG"))
    assert batch(table, "--resume", "--masks", "masks", "--measure") == 2
    assert main(["batch", "in/q.csv", "--out", "other.csv", "--masks", "masks"]) == 2
    assert "--overwrite" in capsys.readouterr().err and mask.read_bytes() == own
    assert batch(table, "--overwrite", "--masks", "masks") == 0 and mask.read_bytes() != own


def test_each_question_gets_its_overlay_inside_the_folder(shipped):
    Path("in/eye.jpg").rename("eye.jpg")
    table = "image,question\n../eye.jpg,Any hard exudates?\n../eye.jpg,Which eye is this?\n"
    assert batch(table, "--overlays", "overlays") == 0
    assert sorted(output("overlay")) == [(path.name,) for path in sorted(Path("overlays").iterdir())]


def test_a_report_notes_a_bad_file_and_names_photos_only_on_request(shipped, capsys):
    Path("in/eye.jpg").rename("in/Doe.jpg")
    assert main(["report", "gone.jpg", "--out", "report.html"]) == 2 and not Path("report.html").exists()
    assert main(["report", "in/Doe.jpg", "gone.jpg", "--out", "report.html"]) == 1
    report, (_, printed) = Path("report.html").read_text("utf-8"), capsys.readouterr()
    assert "Photo 2: The photo file was not found." in printed and shipped.device_summary in printed
    assert "data:image/jpeg" in report and "not found" in report and "Doe.jpg" not in report + printed
    assert re.findall("<h2>(Photo.*)</h2>", report) == ["Photo 1", "Photo 2"]
    assert main(["report", "in/Doe.jpg", "--out", "report.html"]) == 2 and "--overwrite" in capsys.readouterr().err
    assert main(["report", "in/Doe.jpg", "--out", "report.json", "--names"]) == 0
    record = json.loads(Path("report.json").read_bytes())
    assert (record["label"], record["grade"]) == ("Doe.jpg", shipped.read("in/Doe.jpg").summary.grade.to_dict())
    assert main(["report", "gone.jpg", "in/Doe.jpg", "--out", "both.json"]) == 1
    assert [record["label"] for record in json.loads(Path("both.json").read_bytes())] == ["Photo 1", "Photo 2"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "medvqa", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[2])
    assert "batch" in run.stdout and not any(name in run.stderr for name in ("numpy", "torch", "gradio", "PIL"))
