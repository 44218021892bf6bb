"""Each flow of the page, in headless Chromium, on the shipped model."""

import base64
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from medvqa.cli.commands import main
from medvqa.teaching.cases import EXAMPLES
from tests.ui.conftest import serving

# In the view of the example photo.
EXUDATES, CLEAR, FOVEA = (700, 385), (400, 720), (450, 445)


def upload(page, path, grade):
    page.set_input_files("#photo_file", path)
    expect(page.locator("#ask_grade .grade")).to_have_attribute("data-grade", str(grade))


def on_screen(page, point, tab="ask"):
    box = page.locator(f"#{tab}_viewer .photo").bounding_box()
    scale = min(box["width"], box["height"]) / 896
    return box["x"] + box["width"] / 2 + (point[0] - 448) * scale, box["y"] + box["height"] / 2 + (
        point[1] - 448
    ) * scale


def click(page, point, tab="ask"):
    page.locator(f"#{tab}_viewer .photo").scroll_into_view_if_needed()
    page.mouse.click(*on_screen(page, point, tab))


def ask(page, question):
    answers = page.locator("#ask_history button")
    count = answers.count()
    page.fill("#question", question)
    page.press("#question", "Enter")
    expect(answers).to_have_count(count + 1)
    return answers.first.get_attribute("data-value")


def download(page, name):
    with page.expect_download() as saved:
        page.get_by_role("button", name=name, exact=True).click()
    return Path(saved.value.path()).read_bytes()


def test_upload_ask_and_a_new_photo_clears_everything(visit):
    page = visit()
    expect(page.get_by_text("This is not a medical device").first).to_be_visible()
    upload(page, EXAMPLES[2].path, 2)
    expect(page.locator("#ask_grade")).to_contain_text(
        re.compile(r"DME risk grade 2: hard exudates 0\.\d disc diameters")
    )
    assert ask(page, "Any exudates in the macula?") == "yes"
    expect(page.locator("#ask_history")).to_contain_text("Understood as: Are there hard exudates in the macula")
    assert page.evaluate(
        "[document.documentElement, document.querySelector('main')].every(e => e.scrollHeight <= e.clientHeight)"
    )
    page.get_by_role("button", name="Healthy").click()
    expect(page.locator("#ask_grade")).to_contain_text("Retinopathy was not assessed")
    expect(page.locator("#ask_history li")).to_have_count(0)
    page.get_by_role("button", name="Grade 1, simulated").click()
    expect(page.locator("#ask_tags")).to_contain_text("Simulated")


def test_mistakes_get_one_sentence(visit):
    page = visit()
    upload(page, EXAMPLES[2].path, 2)
    for question, cause in (("  ", "The question is empty."), ("Any exudates in this region?", "no region was chosen")):
        page.fill("#question", question)
        page.press("#question", "Enter")
        expect(page.locator("#ask_error")).to_contain_text(cause)
        expect(page.locator("#question")).to_have_value(question)
    page.set_input_files("#photo_file", {"name": "x.jpg", "mimeType": "image/jpeg", "buffer": b"not a photo"})
    expect(page.locator("#ask_error")).to_contain_text("photo")
    expect(page.locator("#ask_grade .grade")).to_have_count(0)


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (1920, 1080), (390, 844)])
def test_a_circle_lands_on_the_right_pixels_at_any_size(visit, width, height):
    page = visit(width=width, height=height)
    upload(page, EXAMPLES[1].path, 1)
    for point, value in ((EXUDATES, "yes"), (CLEAR, "no")):
        click(page, point)
        expect(page.locator("#ask_legend")).to_contain_text("Chosen region")
        assert ask(page, "Are there hard exudates in this region?") == value
        box = page.locator("#ask_overlay .region").evaluate(
            "g => { const b = g.getBBox(); return [b.x, b.y, b.width] }"
        )
        assert box == pytest.approx([point[0] - 90, point[1] - 90, 180], abs=5)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_regions_by_name_brush_and_mask(visit, tmp_path):
    page = visit()
    upload(page, EXAMPLES[1].path, 1)
    for name, value in (("temporal", "yes"), ("fovea", "no")):
        page.select_option("#region_name", name)
        assert ask(page, "Any exudates here?") == value
    page.get_by_role("button", name="Brush").click()
    for start, value in ((CLEAR, "no"), ((EXUDATES[0], 300), "yes")):
        page.mouse.move(*on_screen(page, start))
        page.mouse.down()
        page.mouse.move(*on_screen(page, (start[0], start[1] + 100)), steps=4)
        page.mouse.up()
        assert ask(page, "Any exudates here?") == value
    Image.fromarray(cv2.circle(np.zeros((448, 448), np.uint8), (200, 360), 30, 255, -1)).save(tmp_path / "mask.png")
    page.set_input_files("#mask_file", tmp_path / "mask.png")
    assert ask(page, "Any exudates here?") == "no"


def test_switches_zoom_and_red_free(visit, tmp_path):
    Image.open(EXAMPLES[2].path).resize((3000, 3000)).save(tmp_path / "large.jpg", quality=95)
    page = visit()
    upload(page, tmp_path / "large.jpg", 2)
    page.locator("#ask_legend").get_by_label("Optic disc").uncheck()
    ask(page, "Why this grade?")
    expect(page.locator("#ask_overlay .disc")).to_be_hidden()
    expect(page.locator("#ask_overlay .lesions")).to_be_visible()
    before = page.get_attribute("#ask_picture", "href")
    page.get_by_role("button", name="Deciding lesion").click()
    expect(page.locator("#ask")).to_have_attribute("aria-busy", "false")
    after = page.get_attribute("#ask_picture", "href")
    assert [picture_of(uri).width // 100 for uri in (before, after)] == [14, 29]
    page.locator("#ask").get_by_role("button", name="Red-free").click()
    expect(page.locator("#ask_picture")).to_have_css("filter", re.compile("red-free"))


def picture_of(uri):
    return Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))


def test_corrections_follow_through_and_undo(visit):
    page = visit()
    upload(page, EXAMPLES[0].path, 0)
    assert ask(page, "Any exudates?") == "no"
    grade = page.locator("#ask_grade .grade")
    for tool, point, value in (
        ("Add lesion", CLEAR, "1"),
        ("Move fovea", (400, 650), "2"),
        ("Dismiss lesion", CLEAR, "0"),
    ):
        page.get_by_role("button", name=tool, exact=True).click()
        click(page, point)
        expect(grade).to_have_attribute("data-grade", value)
        expect(page.locator("#ask_history button")).to_have_attribute("data-value", "no" if value == "0" else "yes")
        expect(page.locator("#ask_history")).to_contain_text("Corrected")
    for value in "210":
        page.get_by_role("button", name="Undo").first.click()
        expect(grade).to_have_attribute("data-grade", value)
    expect(page.locator("#ask .flag")).to_have_count(0)


def test_the_report_holds_the_retina_and_no_name(visit, tmp_path):
    hostile = "<img src=x onerror=alert(1)> any exudates?"
    page = visit()
    upload(page, shutil.copy(EXAMPLES[2].path, tmp_path / "Jane Doe.jpg"), 2)
    ask(page, hostile)
    expect(page.locator("#ask_history .question")).to_have_text(hostile)
    page.fill("#case_label", "<b>Case 7</b>")
    html, record = download(page, "Report").decode(), json.loads(download(page, "JSON"))
    assert "Jane" not in html and "<img src=x" not in html and "&lt;b&gt;Case 7" in html
    assert not re.search(r'(src|href)="(?!data:|#)', html)
    assert (record["grade"]["value"], record["questions"][0]["question"]) == ("2", hostile)
    assert record["model"]["version"] in html and record["picture"] in html
    assert np.asarray(picture_of(record["picture"]))[:120, :200].max() < 10  # the file has text in this corner


def test_many_photos_give_the_table_of_the_command(visit, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, case in zip(("a.jpg", "=b.jpg", "<i>c.jpg"), EXAMPLES, strict=True):
        shutil.copy(case.path, folder / name)
    Image.new("RGB", (600, 600), "white").save(folder / "blank.png")
    (folder / "broken.jpg").write_bytes(b"broken")
    page = visit()
    page.get_by_role("tab", name="Many photos").click()
    page.set_input_files("#many_files", sorted(folder.iterdir()))
    expect(page.locator("#many_table .pill")).to_have_text(["2", "declined", "error", "1", "0"])
    expect(page.locator("#many_table .name").first).to_have_text("<i>c.jpg")
    main(["batch", str(folder), "--out", str(tmp_path / "grades.csv")])
    assert download(page, "Download CSV") == (tmp_path / "grades.csv").read_bytes()
    page.get_by_role("button", name="Open").nth(2).click()
    expect(page.locator("#ask_grade .grade")).to_have_attribute("data-grade", "1")


def test_the_quiz_scores_against_the_teachers_label(visit, model):
    case = replace(EXAMPLES[1], title="Case 1", grade=2)
    with serving(model, (case, replace(case, grade=None))) as server:
        page = visit(server.url)
        page.get_by_role("tab", name="Quiz").click()
        verdicts = []
        for _ in range(2):
            expect(page.locator("#quiz_panel .choices")).to_be_visible()
            expect(page.locator("#quiz_overlay .lesions")).to_have_count(0)
            click(page, (685, 355), "quiz")
            click(page, CLEAR, "quiz")
            page.get_by_role("button", name="Grade 2 Some").click()
            expect(page.locator("#quiz_panel")).to_contain_text("Your marks on exudates: 1 of 2")
            expect(page.locator("#quiz_overlay .lesions")).to_be_visible()
            verdicts.append(page.inner_text("#quiz_panel .verdict"))
            page.get_by_role("button", name="Next case").click()
        assert sorted("only the model's opinion" in text for text in verdicts) == [False, True]
        expect(page.locator("#quiz_score")).to_have_text("Your score: 1 of 1. The model's: 0 of 1.")


def test_the_sandbox_goes_from_0_to_1_to_2(visit):
    page = visit()
    page.get_by_role("tab", name="Sandbox").click()
    grade = page.locator("#sandbox_grade .grade")
    expect(grade).to_have_attribute("data-grade", "0")
    for point, value in ((EXUDATES, "1"), ((FOVEA[0] + 60, FOVEA[1]), "2")):
        click(page, point, "sandbox")
        expect(grade).to_have_attribute("data-grade", value)
    page.get_by_role("button", name="Clear").click()
    expect(grade).to_have_attribute("data-grade", "0")


def test_how_it_works_reads_the_checkpoint(visit, model):
    page = visit()
    page.get_by_role("tab", name="How it works").click()
    expect(page.locator("#how")).to_contain_text(f"{model.description['soups']['lesions']['score']:.4f}")
    expect(page.locator("#how")).to_contain_text(model.description["results"][0]["result"])


def test_two_browsers_share_nothing_and_store_nothing(visit, server):
    one, other = visit(), visit()
    upload(one, EXAMPLES[2].path, 2)
    upload(other, EXAMPLES[0].path, 0)
    assert (ask(one, "Any exudates?"), ask(other, "Are there exudates?")) == ("yes", "no")
    expect(other.locator("#ask_history .question")).to_have_text(["Are there exudates?"])
    for page in (one, other):
        page.get_by_role("tab", name="Quiz").click()
    one.get_by_role("button", name="Grade 0 No").click()
    expect(one.locator("#quiz_score")).to_contain_text("of 1.")
    other.get_by_role("button", name="Grade 0 No").click()
    expect(other.locator("#quiz_score")).to_contain_text("of 1.")
    assert one.context.storage_state(indexed_db=True) == {"cookies": [], "origins": []}
    assert one.evaluate("sessionStorage.length") == 0
    held = len(server.state.visits)
    with one.expect_request("**/page/leave"):
        one.evaluate("dispatchEvent(new Event('pagehide'))")
    one.wait_for_timeout(500)
    assert len(server.state.visits) == held - 1


def test_the_main_flow_by_keyboard_alone(visit):
    page = visit()

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"{selector} can't be reached with Tab")

    # Before the tabbing: Playwright takes a moment to start catching the dialog.
    page.on("filechooser", lambda chooser: chooser.set_files(EXAMPLES[1].path))
    tab_to("#photo_file")
    page.keyboard.press("Space")
    expect(page.locator("#ask_grade .grade")).to_have_attribute("data-grade", "1")
    tab_to("#ask_viewer .photo")
    for key in [*["ArrowRight"] * 12, *["ArrowUp"] * 3, "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#ask_legend")).to_contain_text("Chosen region")
    tab_to("#question")
    page.keyboard.type("exudates here?\n")
    expect(page.locator("#ask_history button")).to_have_attribute("data-value", "yes")
