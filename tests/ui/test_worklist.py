"""The worklist, the reports and what the server keeps, through a launched page's own requests."""

import csv
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmarks.running import Visitor
from medvqa.errors import MedVQAError
from medvqa.findings import MAP_PX
from medvqa.region import Mask
from medvqa.teaching.cases import EXAMPLES
from medvqa.ui.consultation import Consultation, ReadPhoto
from medvqa.ui.notes import region_of, written
from medvqa.ui.parking import STEPS_PER_LOGIT, PackedMap, ParkedPhoto
from tests.ui.conftest import CLEAR, EXUDATES, serving

HEALTHY, GRADE_1, GRADE_2 = (case.path for case in EXAMPLES)


def table_of(visitor):
    return {row["image"]: row for row in csv.DictReader(io.StringIO(visitor.save("table").lstrip("\ufeff")))}


def test_the_saved_table_has_every_photo_and_each_correction(server):
    visitor = Visitor(server.url)
    visitor.add({"anna/left.jpg": HEALTHY, "bob/left.jpg": b"broken", "bob/Thumbs.db": b"x", ".git/a.jpg": b"x"})
    visitor.call("list_files", [{"key": "late", "name": "never sent.jpg"}], "")
    visitor.pick("add lesion", CLEAR)
    visitor.do("label", {"text": "=Case 7"})
    table = table_of(visitor)
    assert {name: row["status"] for name, row in table.items()} == {
        "anna/left.jpg": "answered",
        "bob/left.jpg": "error",
        "never sent.jpg": "error",
    }
    anna = table["anna/left.jpg"]
    assert (anna["answer"], anna["eye"], anna["reviewed"], anna["corrected"]) == ("1", "left", "yes", "yes")
    assert anna["label"].endswith("=Case 7") and not anna["label"].startswith("=")
    visitor.do("undo")
    assert [table_of(visitor)["anna/left.jpg"][column] for column in ("answer", "corrected")] == ["0", "no"]


def test_a_file_added_again_keeps_its_row_and_another_of_its_name_gets_its_own(server):
    visitor = Visitor(server.url)
    keys = [visitor.add({"left.jpg": photo})[0] for photo in (HEALTHY, HEALTHY, GRADE_2)]
    assert keys[0] == keys[1] != keys[2]
    assert {name: row["answer"] for name, row in table_of(visitor).items()} == {"left.jpg": "0", "left.jpg (2)": "2"}


def test_an_action_never_lands_on_a_photo_that_the_user_was_not_seeing(server):
    visitor = Visitor(server.url)
    visitor.add({"a.jpg": HEALTHY, "b.jpg": GRADE_1})
    first = visitor.shown["screen"]
    second_picture = visitor.do("next").pop("picture")
    assert visitor.pick("add lesion", CLEAR, screen=first)["picture"] == second_picture
    assert {row["corrected"] for row in table_of(visitor).values()} == {"no"}


def test_other_visitors_never_cost_the_first_one_a_correction(model):
    with serving(model, max_open_photos=1, max_parked_bytes=1, max_visits=3) as server:
        first = Visitor(server.url)
        first.add({"eye.jpg": HEALTHY})
        first.pick("add lesion", CLEAR)
        first.ask("Any exudates?")
        for _ in range(3):  # those who opened nothing make way first
            last = Visitor(server.url)
        last.open(GRADE_2)
        assert "short of memory" in first.do("refresh")["ask_viewer"]["message"]
        assert table_of(first)["eye.jpg"]["answer"] == "1"
        first.add({"eye.jpg": GRADE_2})  # another photo of that name
        assert "Corrected" not in first.shown["ask_grade"]
        first.add({"eye.jpg": HEALTHY})
        assert 'data-grade="1"' in first.shown["ask_grade"] and 'data-value="yes"' in first.shown["ask_history"]


def test_the_json_gives_each_question_the_region_that_it_used(server):
    visitor = Visitor(server.url)
    visitor.open(GRADE_1)
    visitor.pick("circle", EXUDATES)
    visitor.ask("Any exudates in this region?")
    visitor.ask("Any exudates in the macula?")
    visitor.pick("brush", (300, 600), (400, 600), size=50)
    visitor.ask("Any exudates here?")
    record = json.loads(visitor.save("report_json"))
    circle, macula, painted = record["questions"]
    assert record["format"] == 1 and circle["region"].startswith("circle:")
    assert (macula["region"], macula["region_outlines"], painted["region"]) == (None, None, "mask")
    [outline] = np.array(painted["region_outlines"])
    assert [*outline.min(0), *outline.max(0)] == pytest.approx([280, 580, 420, 620], abs=5)


def test_one_report_holds_several_photos_and_no_name(server):
    visitor = Visitor(server.url)
    visitor.add({"Jane/left.jpg": GRADE_2, "Jane/right.jpg": HEALTHY, "Jane/notes.txt": b"text"})
    visitor.ask(hostile := "<img src=x onerror=alert(1)> any exudates?")
    visitor.do("label", {"text": "<b>Case 7</b>"})
    html, records = visitor.save("reports_html"), json.loads(visitor.save("reports_json", chosen=[1, 2]))
    assert "Jane" not in html and "<img src=x" not in html and "&lt;b&gt;Case 7" in html and "Not read." in html
    assert not re.search(r'(src|href)="(?!data:|#)', html)
    assert [record["grade"]["value"] for record in records] == ["2", "0"]
    assert records[0]["questions"][0]["question"] == hostile
    assert all(record["model"]["version"] in html and record["picture"] in html for record in records)


def test_a_report_numbers_its_photos_as_the_sorted_worklist_does(server):
    visitor = Visitor(server.url)
    visitor.add({"a.jpg": HEALTHY, "b.jpg": GRADE_2})
    visitor.do("label", {"text": "Case 7"})
    visitor.do("sort")
    assert re.findall("<h2>(Photo.*)</h2>", visitor.save("reports_html")) == ["Photo 2", "Photo 1: Case 7"]
    records = json.loads(visitor.save("reports_json"))
    assert [(record["label"], record["grade"]["value"]) for record in records] == [("Photo 2", "2"), ("Case 7", "0")]


def test_a_visitor_who_has_only_loaded_the_page_has_no_work_to_lose(server):
    visitor = Visitor(server.url)
    visit = server.shared.visits.find(visitor.client.headers["X-Visit"])
    assert "Healthy" in visitor.do("examples")["examples"] and not visit.has_work
    visitor.do("quiz", tab="quiz")
    assert visit.has_work


def test_a_mask_of_another_shape_is_refused(server):
    visitor = Visitor(server.url)
    visitor.open(GRADE_1)
    Image.new("L", (300, 100), 255).save(mask := io.BytesIO(), "PNG")
    with pytest.raises(MedVQAError, match="mask"):
        visitor.do("mask", {"upload": visitor.upload(mask.getvalue())})


def test_a_second_model_answers_beside_the_first(model):
    class Blind:
        """Finds no lesion anywhere."""

        def read(self, photo):
            reading = model.read(photo)
            margins = {finding: np.full_like(margin, -9) for finding, margin in reading.findings.margins.items()}
            return replace(reading, findings=replace(reading.findings, margins=margins, possible={}))

    with serving(model, other=Blind()) as server:
        visitor = Visitor(server.url)
        visitor.open(GRADE_2)
        first, _, second = visitor.shown["ask_grade"].partition("Second model:")
        assert "grade 2" in first and "grade 0" in second
        assert re.search(r'data-value="yes".*Second model:</b> No', visitor.ask("Any exudates?"), re.DOTALL)


def test_a_parked_photo_gives_the_same_answers(model):
    photo = ReadPhoto.of(GRADE_2, model)
    parked = ParkedPhoto(photo)
    before, after = Consultation(photo), Consultation(parked.unparked())
    assert parked.nbytes < 1_500_000 and after.grade.text == before.grade.text
    for question in ("How many exudates?", "How much area do exudates cover?", "Any exudates nasally?", "Which eye?"):
        for consultation in (before, after):
            consultation.ask(question)
        assert after.shown.value == before.shown.value is not None
        assert after.shown.confidence == pytest.approx(before.shown.confidence, abs=0.01)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.floats(0.001, 40))
def test_a_packed_map_keeps_each_sign_and_its_peak(seed, spread):
    logits = (np.random.default_rng(seed).normal(0, spread, (MAP_PX, MAP_PX)).round(3)).astype(np.float32)
    back = PackedMap.of(logits).unpacked()
    assert back.dtype == np.float32 and ((back > 0) == (logits > 0)).all() and back.max() == logits.max()
    assert np.abs(back - logits)[np.abs(logits) < 15].max() <= 1 / STEPS_PER_LOGIT


@given(st.integers(0, 2**32), st.integers(1, 99), st.integers(1, 99))
def test_a_mask_is_read_back_as_it_was_written(seed, height, width):
    pixels = np.random.default_rng(seed).random((height, width)) > 0.5
    assert np.array_equal(region_of(written(Mask(pixels))).pixels, pixels)
