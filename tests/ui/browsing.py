"""What a user does on the page, for the browser tests."""

import csv
import io
import shutil
from pathlib import Path

from playwright.sync_api import expect

from medvqa.teaching.cases import EXAMPLES

PHONE = {"width": 390, "height": 844, "has_touch": True}


def upload(page, path, grade):
    page.set_input_files("#photo_files", path)
    expect(page.locator("#ask_name b")).to_have_text(Path(path).name)
    expect_grade(page, grade)


def expect_grade(page, grade):
    expect(page.locator("#ask_grade .grade")).to_have_attribute("data-grade", str(grade))


def on_screen(page, point, viewer="ask_viewer"):
    """Where a point of the view is, with the photo shown whole."""
    page.locator(f"#{viewer} .photo").scroll_into_view_if_needed()
    box = page.locator(f"#{viewer} .photo").bounding_box()
    scale = min(box["width"], box["height"]) / 896
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return middle[0] + (point[0] - 448) * scale, middle[1] + (point[1] - 448) * scale


def click(page, point, tool=None):
    if tool:
        page.locator("#tool").get_by_text(tool).click()
    page.mouse.click(*on_screen(page, point))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, dropdown, option):
    page.locator(f"#{dropdown} input").click()
    page.get_by_role("option", name=option, exact=True).click()


def ask(page, question):
    answers = page.locator("#ask_history .exchange")
    count = answers.count()
    page.fill("#question input", question)
    page.press("#question input", "Enter")
    expect(answers).to_have_count(count + 1)
    expect(page.locator("#question input")).to_have_value("")
    return answers.first.get_attribute("data-value")


def download(page, name):
    with page.expect_download() as saved:
        press(page, name)
    return Path(saved.value.path()).read_bytes()


def rows_of(table):
    """A saved table's rows, by their photo's name."""
    return {row["image"]: row for row in csv.DictReader(io.StringIO(table.decode("utf-8-sig")))}


def cells(page, selector):
    return page.locator(f"#worklist_table [role=gridcell] {selector}")


def clinic_folder(parent):
    """Two patients with the same file name, a file that is no photo, and a system file."""
    folder = parent / "clinic"
    for name, case in (("anna/left.jpg", EXAMPLES[0]), ("bob/left.jpg", EXAMPLES[2])):
        (folder / name).parent.mkdir(parents=True)
        shutil.copy(case.path, folder / name)
    (folder / "<i>notes.jpg").write_bytes(b"not a photo")
    (folder / "bob/Thumbs.db").write_bytes(b"system")
    return folder
