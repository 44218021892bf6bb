"""Each flow of Ask and the worklist, in headless Chromium, on the shipped model."""

import base64
import io
import json
import re

import cv2
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from medvqa.cli.commands import main
from medvqa.results import GRADE_COLUMNS
from medvqa.teaching.cases import EXAMPLES
from tests.ui.browsing import (
    PHONE,
    ask,
    cells,
    choose,
    click,
    clinic_folder,
    download,
    expect_grade,
    on_screen,
    press,
    rows_of,
    upload,
)
from tests.ui.conftest import CLEAR, EXUDATES

HEALTHY, GRADE_1, GRADE_2 = (case.path for case in EXAMPLES)


def picture_of(uri):
    return Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))


def expect_circle_at(page, point):
    page.wait_for_function(
        """([x, y]) => {
          const box = document.querySelector("#ask_viewer [data-layer='Chosen region']")?.getBBox();
          return box && [box.x - x + 90, box.y - y + 90, box.width - 180].every((off) => Math.abs(off) < 6);
        }""",
        arg=point,
    )


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desktop", "phone"])
def test_a_whole_session(visit, tmp_path, screen):
    page, folder = visit(**screen), clinic_folder(tmp_path)
    expect(page.get_by_text("This is not a medical device").first).to_be_visible()
    page.set_input_files("#folder_files", folder)
    names = ["clinic/bob/left.jpg", "clinic/<i>notes.jpg", "clinic/anna/left.jpg"]
    expect(cells(page, ".file")).to_have_text(names)
    expect(cells(page, "[data-grade]")).to_have_text(["Grade 2", "Failed", "Grade 0"])
    for pill in cells(page, "[data-grade]").all():
        expect(pill).to_be_in_viewport(ratio=1)
    if not screen:  # before any correction it is the table of the command
        main(["batch", str(folder), "--out", str(tmp_path / "grades.csv")])
        table = rows_of(download(page, "Save the table"))
        for name, row in rows_of((tmp_path / "grades.csv").read_bytes()).items():
            assert all(row[column] == table[f"clinic/{name}"][column] for column in GRADE_COLUMNS)

    cells(page, ".file").last.click()
    expect(page.locator("#ask_name")).to_have_text(re.compile(r"clinic/anna/left.jpg\s*3 of 3"))
    assert ask(page, "Any exudates?") == "no"
    click(page, CLEAR, "Add lesion")
    expect_grade(page, 1)
    page.fill("#case_label input", "Case 7")
    press(page, "Previous")
    expect(page.locator("#ask_viewer .placeholder")).to_contain_text("not a picture")
    press(page, "Previous")
    expect_grade(page, 2)
    expect(page.locator("#ask_history .exchange")).to_have_count(0)
    expect(page.locator("#case_label input")).to_have_value("")

    page.reload()
    expect_grade(page, 2)
    for name in names[1:]:
        press(page, "Next")
        expect(page.locator("#ask_name b")).to_have_text(name)
    expect(page.locator("#ask_history .exchange")).to_have_attribute("data-value", "yes")
    expect(page.locator("#case_label input")).to_have_value("Case 7")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert screen or page.evaluate("document.documentElement.scrollHeight <= innerHeight")

    page.get_by_role("tab", name="Worklist").click()
    expect(cells(page, "[data-grade]")).to_have_text(["Grade 2", "Failed", "Grade 1"])
    table = rows_of(download(page, "Save the table"))
    assert [[table[name][column] for column in ("answer", "label", "reviewed", "corrected")] for name in names] == [
        ["2", "", "yes", "no"],
        ["", "", "no", "no"],
        ["1", "Case 7", "yes", "yes"],
    ]
    choose(page, "chosen", "3. clinic/bob/left.jpg")
    page.keyboard.press("Escape")
    record = json.loads(download(page, "JSON"))
    assert record["grade"]["value"] == "2"
    assert np.asarray(picture_of(record["picture"]))[:120, :200].max() < 10  # the file has text in this corner
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Close")
    expect(cells(page, ".file")).to_have_text(names[1:])
    assert page.context.storage_state(indexed_db=True) == {"cookies": [], "origins": []}
    assert re.fullmatch('{"medvqa-visit":"[0-9a-f]{48}"}', page.evaluate("JSON.stringify(sessionStorage)"))


def test_what_is_on_screen_is_what_is_asked(visit):
    page = visit()
    page.get_by_role("button", name="Grade 1, simulated").click()
    expect(page.locator("#ask_viewer .tags")).to_contain_text("Simulated")
    page.locator("#suggestions button:visible").first.dblclick()
    answers = page.locator("#ask_history .exchange")
    expect(answers).to_have_attribute("data-value", re.compile("^(?!declined)"))
    for point, value in ((EXUDATES, "yes"), (CLEAR, "no")):
        click(page, point)
        expect_circle_at(page, point)
        assert ask(page, "Are there hard exudates in this region?") == value
    expect(answers).to_have_count(3)
    answers.nth(1).click()
    expect_circle_at(page, EXUDATES)
    assert ask(page, "Any exudates in this region?") == "yes"
    assert ask(page, "Any exudates in the fovea?") == "no"
    expect_circle_at(page, EXUDATES)
    press(page, "Clear region")
    expect(page.locator("#ask_viewer .legend")).not_to_contain_text("Chosen region")
    answers.first.click()
    expect(page.locator("#ask_viewer .legend")).to_contain_text("Region asked about")
    page.locator("#ask_grade .grade").click()
    expect(page.locator("#ask_viewer .legend")).not_to_contain_text("Region asked about")

    page.fill("#question input", "Any exudates in this region?")
    page.press("#question input", "Enter")
    expect(page.get_by_text("no region was chosen")).to_be_visible()
    expect(page.locator("#question input")).to_have_value("Any exudates in this region?")
    ask(page, hostile := "<img src=x onerror=alert(1)> ${1} {{2}}")
    expect(page.locator("#ask_history .question").first).to_have_text(hostile)


def test_regions_by_name_brush_and_mask(visit, tmp_path):
    page = visit(width=1920, height=1080)
    upload(page, GRADE_1, 1)
    for name, value in (("Temporal", "yes"), ("Fovea", "no")):
        choose(page, "region_name", name)
        assert ask(page, "Any exudates here?") == value
    page.locator("#tool").get_by_text("Brush").click()
    for start, value in ((CLEAR, "no"), ((EXUDATES[0], 300), "yes")):
        page.mouse.move(*on_screen(page, start))
        page.mouse.down()
        page.mouse.move(*on_screen(page, (start[0], start[1] + 100)), steps=4)
        page.mouse.up()
        assert ask(page, "Any exudates here?") == value
    Image.fromarray(cv2.circle(np.zeros((448, 448), np.uint8), (200, 360), 30, 255, -1)).save(tmp_path / "mask.png")
    with page.expect_file_chooser() as chooser:
        press(page, "Mask…")
    chooser.value.set_files(tmp_path / "mask.png")
    expect(page.locator("#ask_grade .grade")).to_have_attribute("aria-pressed", "true")
    assert ask(page, "Any exudates here?") == "no"


def test_corrections_follow_through_and_undo(visit):
    page = visit()
    upload(page, HEALTHY, 0)
    assert ask(page, "Any cotton-wool spots?") == "no"
    beside = (CLEAR[0] + 20, CLEAR[1])
    for tool, point, grade in (("Add lesion", CLEAR, 1), ("Move fovea", (400, 650), 2), ("Add lesion", beside, 2)):
        click(page, point, tool)
        expect_grade(page, grade)
    expect(page.locator("#undo")).to_contain_text("(3)")
    choose(page, "kind", "Cotton-wool spots")
    click(page, EXUDATES)
    expect(page.locator("#ask_history .exchange")).to_have_attribute("data-value", "yes")
    expect(page.locator("#ask_history")).to_contain_text("Corrected")
    colours = {page.locator("#ask_viewer .layer[data-kind=lesions] [stroke]").get_attribute("stroke")}
    page.locator("#ask_grade .grade").click()
    expect(page.locator("#ask_viewer .legend")).to_contain_text("Hard exudates")
    colours.add(page.locator("#ask_viewer [data-layer='Hard exudates'] [stroke]").get_attribute("stroke"))
    assert len(colours) == 2

    page.locator("#tool").get_by_text("Dismiss lesion").click()
    page.mouse.dblclick(*on_screen(page, (CLEAR[0] + 8, CLEAR[1])))  # within reach of both
    assert ask(page, "How many exudates are there?") == "1"
    for left in (5, 4, 3, 2, 1):
        page.get_by_role("button", name=re.compile(rf"Undo .*\({left}\)")).click()
    expect_grade(page, 0)
    expect(page.locator("#ask .flag")).to_have_count(0)


def test_switches_zoom_and_red_free(visit, tmp_path):
    Image.open(GRADE_2).resize((3000, 3000)).save(tmp_path / "large.jpg", quality=95)
    page = visit(color_scheme="dark")
    upload(page, tmp_path / "large.jpg", 2)
    expect(page.locator("body")).to_have_class(re.compile("dark"))
    page.locator("#ask_viewer .legend").get_by_label("Optic disc").uncheck()
    ask(page, "Why this grade?")
    expect(page.locator("#ask_viewer .layer[data-kind=disc]")).to_be_hidden()
    expect(page.locator("#ask_viewer [data-layer='Hard exudates']")).to_be_visible()
    picture = page.locator("#ask_viewer_picture")
    before = picture.get_attribute("href")
    page.get_by_role("button", name="Deciding lesion").click()
    page.wait_for_function("size => ask_viewer_picture.getAttribute('href').length !== size", arg=len(before))
    assert [picture_of(uri).width // 100 for uri in (before, picture.get_attribute("href"))] == [14, 29]
    press(page, "Red-free")
    expect(picture).to_have_css("filter", re.compile("red_free"))


def test_on_a_phone_the_evidence_stays_in_view_and_a_pinch_zooms(visit):
    page = visit(**PHONE)
    upload(page, GRADE_1, 1)
    for near in ("#ask_viewer .photo", "#tool"):
        expect(page.locator(near)).to_be_in_viewport(ratio=0.99)
    page.touchscreen.tap(*on_screen(page, EXUDATES))
    expect_circle_at(page, EXUDATES)
    assert ask(page, "Any exudates here?") == "yes"
    page.locator("#ask_history .exchange").click()
    expect(page.locator("#ask_viewer .photo")).to_be_in_viewport(ratio=0.99)

    x, y = on_screen(page, (448, 448))
    touch = page.context.new_cdp_session(page)
    for kind, spread in (("touchStart", 30), ("touchMove", 45), ("touchMove", 60), ("touchMove", 90)):
        fingers = [{"x": x + side * spread, "y": y, "id": side + 1} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("document.querySelector('#ask_viewer .photo').viewBox.baseVal.width < 320")
    box = [float(value) for value in page.get_attribute("#ask_viewer .photo", "viewBox").split()]
    assert box == pytest.approx([896 / 3] * 4, abs=15)
    expect_circle_at(page, EXUDATES)


def test_in_a_spaces_frame_on_a_phone_the_whole_page_can_be_reached(visit, server):
    """A Space's frame doesn't scroll. It takes the height that the page asks for, in iframe-resizer's messages."""
    page = visit(**PHONE)
    host = f"""<body style="margin: 0"><iframe src="{server.url}" scrolling="no" style="width: 100%; height: 600px; border: 0"></iframe>
    <script>
      const frame = document.querySelector("iframe");
      const greet = () => frame.contentWindow.postMessage("[iFrameSizer]f:8:false:false:32:true:true:null:taggedElement", "*");
      frame.onload = greet;
      addEventListener("message", ({{ data }}) => {{
        if (data === "[iFrameResizerChild]Ready") greet();
        const height = String(data).match(/^\\[iFrameSizer]f:([\\d.]+)/)?.[1];
        if (height > 0) frame.style.height = `${{height}}px`;
      }});
    </script>"""  # noqa: E501
    page.set_content(host)
    frame = page.frame_locator("iframe")
    frame.get_by_role("button", name="Grade 2, simulated").click()
    expect_grade(frame, 2)
    frame.get_by_role("button", name="Why this grade?").click()
    expect(frame.locator(".exchange")).to_have_count(1)
    inner = page.frames[1]
    inner.wait_for_function("scrollY === 0 && about.getBoundingClientRect().bottom <= innerHeight")
    assert 844 < page.locator("iframe").bounding_box()["height"] < 2500


def test_the_main_flow_by_keyboard_alone(visit):
    page = visit()

    def tab_to(selector, key="Tab"):
        for _ in range(60):
            page.keyboard.press(key)
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"{selector} can't be reached with Tab")

    # Before the tabbing: Playwright takes a moment to start catching the dialog.
    page.on("filechooser", lambda chooser: chooser.set_files([GRADE_1, HEALTHY]))
    tab_to("#ask_source .primary")
    page.keyboard.press("Space")
    expect(cells(page, "[data-grade]")).to_have_text(["Grade 1", "Grade 0"])
    tab_to("#worklist_table [role=gridcell]")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect_grade(page, 0)
    expect(page.locator("#ask_viewer")).to_be_visible()
    tab_to("#ask_bar button:enabled")
    page.keyboard.press("Enter")
    expect_grade(page, 1)
    tab_to("#ask_viewer .photo")
    for key in [*["ArrowRight"] * 12, *["ArrowUp"] * 3, "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#ask_viewer .legend")).to_contain_text("Chosen region")
    tab_to("#question input")
    page.keyboard.type("exudates here?\n")
    expect(page.locator("#ask_history .exchange")).to_have_attribute("data-value", "yes")
