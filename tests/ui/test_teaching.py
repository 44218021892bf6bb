"""The Quiz, Sandbox and How it works tabs in a browser. The model may get a simulated case wrong."""

import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from medvqa.answers.reading import GRADE_QUESTION
from medvqa.retina.view import VIEW_PX
from medvqa.teaching.cases import EXAMPLES, load_cases
from medvqa.teaching.grades import grade_given
from medvqa.teaching.simulated_cases import SIMULATED_CASES
from tests.ui.browsing import PHONE, ask, press
from tests.ui.conftest import serving

UNGRADABLE = "Can't be graded"


@pytest.fixture(scope="module")
def lesson(model):
    """The simulated cases, in a quiz of a grade 2, an ungradable one and a grade 0."""
    with serving(model, cases=None, quiz="1,7,2") as running:
        yield running


def go_to(page, tab):
    page.get_by_role("tab", name=tab).click()
    return page


def at_case(page, title):
    expect(page.locator("#quiz_progress h2")).to_contain_text(f"{title} ")
    expect(page.locator("#quiz_viewer .photo")).to_be_visible()


def answer(page, grade):
    page.locator("#quiz_choice").get_by_label(f"{grade}:").check()
    press(page, "Submit")
    return page.locator("#quiz_result .verdict")


def click_retina(page, viewer, x, y):
    """At a point in view pixels, whatever the zoom."""
    photo = page.locator(f"#{viewer} .photo")
    photo.scroll_into_view_if_needed()
    to_screen = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    on_screen = photo.evaluate(to_screen, [x, y])
    page.mouse.click(on_screen["x"], on_screen["y"])


def expect_marks(page, count):
    expect(page.locator("#quiz_viewer .layer[data-kind=marks] path").first).to_have_attribute(
        "d", re.compile(rf"^(M[^M]+){{{count}}}$")
    )


def expect_no_sideways_scroll(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    beyond = "all => all.filter(one => one.getBoundingClientRect().right > innerWidth).map(one => one.outerHTML)"
    assert not page.locator("[role=tabpanel] :is(table, img, p, button):visible").evaluate_all(beyond)


@pytest.mark.parametrize("size", [{}, PHONE], ids=["desktop", "phone"])
def test_a_whole_quiz_with_a_reload_in_the_middle(visit, lesson, model, size):
    first, second, third = (SIMULATED_CASES[index] for index in (0, 6, 1))
    page = go_to(visit(lesson.url, **size), "Quiz")
    progress = page.locator("#quiz_progress")
    at_case(page, "Case 1")
    expect(progress).to_contain_text("Question 1 of 3")
    expect(progress).to_contain_text("only simulated cases")
    expect(page.locator("#quiz_viewer .tags")).to_contain_text("Simulated")
    expect(page.locator("#quiz_viewer .layer")).to_have_count(0)
    reading = model.read(first.source)
    rows, columns = first.exudate_mask().nonzero()
    click_retina(page, "quiz_viewer", *reading.view.frame.to_view(float(columns[0]), float(rows[0])))
    click_retina(page, "quiz_viewer", VIEW_PX / 2, 0.8 * VIEW_PX)
    expect_marks(page, 2)
    expect(answer(page, "Grade 2")).to_contain_text("Right: grade 2. The nearest hard exudate is 0.4 disc diameters")
    expect(page.locator("#quiz_result")).to_contain_text("Your marks on exudates: 1 of 2, by the reference outlines")
    expect(page.locator("#quiz_viewer .layer[data-kind=reference]")).to_have_count(1)
    press(page, "Next case")
    at_case(page, "Case 7")
    click_retina(page, "quiz_viewer", 300, 300)
    expect_marks(page, 1)

    page.reload()
    at_case(page, "Case 7")
    expect(progress).to_contain_text("Question 2 of 3")
    expect(progress).to_contain_text("Your score: 1 of 1")
    expect_marks(page, 1)
    expect(answer(page, UNGRADABLE)).to_contain_text("Right")
    press(page, "Next case")
    at_case(page, "Case 2")
    expect(answer(page, "Grade 1")).to_contain_text("Not quite: the reference is “Grade 0”")
    expect_no_sideways_scroll(page)
    press(page, "See the summary")

    expect(progress).to_contain_text("Your score: 2 of 3")
    cells = page.locator("#quiz_summary tbody tr")
    for index, (case, mine) in enumerate(((first, "Grade 2 ✓"), (second, f"{UNGRADABLE} ✓"), (third, "Grade 1 ✗"))):
        given = grade_given(model.read(case.source).ask(GRADE_QUESTION))
        models = f"{given.label} {'✓' if given is case.reference else '✗'}"
        expect(cells.nth(index).locator("th, td")).to_have_text(
            [case.title, mine, case.reference.label, models, "Open"]
        )
    expect(page.get_by_role("button", name=re.compile("Next case|more case"))).to_have_count(0)
    expect_no_sideways_scroll(page)
    press(page, "Open Case 7 in Ask")
    expect(page.locator("#ask_name")).to_contain_text("Case 7")
    expect(page.locator("#ask_viewer .photo")).to_be_visible()


def test_a_double_tap_on_next_grades_nothing(visit, lesson):
    page = go_to(visit(lesson.url, **PHONE), "Quiz")
    at_case(page, "Case 1")
    answer(page, "Grade 2")
    page.get_by_role("button", name="Next case").tap()
    at_case(page, "Case 7")
    # Whichever control has come to lie under the finger, one tap on it is no answer.
    page.get_by_role("button", name="Submit").tap()
    page.wait_for_timeout(1000)  # that tap may have been dropped as the second of two; the next one is by itself
    page.get_by_role("button", name="Submit").tap()
    expect(page.get_by_text("Choose a grade first.")).to_be_visible()
    page.locator("#quiz_choice").get_by_label("Grade 0:").tap()
    page.reload()
    at_case(page, "Case 7")
    expect(page.locator("#quiz_progress")).to_contain_text("Your score: 1 of 1")
    expect(page.get_by_role("button", name="Submit")).to_be_visible()


def test_zoomed_in_a_click_beside_a_mark_adds_another(visit, lesson):
    page = go_to(visit(lesson.url), "Quiz")
    at_case(page, "Case 1")
    for _ in range(4):
        page.locator("#quiz_viewer").get_by_label("Zoom in").click()
    for count, x in ((1, 440), (2, 448), (3, 456), (2, 440.5)):
        click_retina(page, "quiz_viewer", x, 448)
        expect_marks(page, count)


def test_a_lost_reply_and_a_restart_are_no_dead_ends(visit, model, free_port):
    lost = []

    def lose_once(route):
        if lost:
            return route.continue_()
        lost.append(route.fetch())
        route.abort()

    with serving(model, cases=None, quiz="1-3", port=free_port) as server:
        page = go_to(visit(server.url), "Quiz")
        at_case(page, "Case 1")
        page.locator("#quiz_choice").get_by_label("Grade 2:").check()
        page.route("**/gradio_api/run/predict*", lose_once)
        press(page, "Submit")
        press(page, "Next case")
        at_case(page, "Case 2")
        assert lost
        expect(page.locator("#quiz_progress")).to_contain_text("Your score: 1 of 1")
    with serving(model, cases=None, quiz="1-3", port=free_port):
        expect(answer(page, "Grade 0")).to_contain_text("Right")
        press(page, "Next case")
        at_case(page, "Case 3")


def test_a_teacher_holds_cases_back_and_sees_the_counts(visit, model, capsys):
    with serving(model, cases=None, quiz="3,1", hold_back=True) as server:
        code = re.search(r"The teacher's code is (\w+)", capsys.readouterr().out)[1]
        student = visit(server.url)

        def offered():
            go_to(student, "Ask").locator("#more_examples input").click()
            expect(student.get_by_role("option", name="Case 2", exact=True)).to_be_visible()
            return student.get_by_role("option", name=re.compile("^Case [13]$"))

        expect(offered()).to_have_count(0)
        at_case(go_to(student, "Quiz"), "Case 3")
        expect(answer(student, "Grade 2")).to_be_visible()
        expect(offered()).to_contain_text(["Case 3"])
        expect(student.get_by_role("option", name="Case 1", exact=True)).to_have_count(0)

        teacher = go_to(visit(server.url), "Quiz")
        at_case(teacher, "Case 3")
        teacher.get_by_role("button", name="For the teacher").click()
        teacher.get_by_label("Teacher's code").fill("wrong")
        press(teacher, "Unlock")
        expect(teacher.get_by_text("That isn't the teacher's code")).to_be_visible()
        rows = teacher.locator("#teacher_cases tbody tr:has(th)")
        expect(rows).to_have_count(0)
        teacher.get_by_label("Teacher's code").fill(code)
        press(teacher, "Unlock")
        expect(rows.first.locator("th, td")).to_have_text(["Case 3", "Grade 1", "0", "0", "1", "0", "Open"])
        expect(answer(teacher, "Grade 1")).to_be_visible()
        press(teacher, "Refresh the counts")
        expect(rows.first.locator("th, td")).to_have_text(["Case 3", "Grade 1", "0", "1", "1", "0", "Open"])
        teacher.locator("#teacher_grade").get_by_label(UNGRADABLE).check()
        expect(rows.locator("th")).to_have_text(["Case 7", "Case 14", "Case 22", "Case 27"])
        teacher.locator("#teacher_grade").get_by_label("Grade 2").check()
        press(teacher, "Open Case 1 in Ask")
        expect(teacher.locator("#ask_name")).to_contain_text("Case 1")


def test_a_teachers_cases_with_a_blank_mask_no_grade_and_a_file_that_goes(visit, model, tmp_path):

    Image.new("L", (200, 200)).save(tmp_path / "blank.png")
    shutil.copy(EXAMPLES[1].path, gone := tmp_path / "gone.jpg")
    rows = ("image,grade,mask", f"{EXAMPLES[0].path},0,blank.png", f"{EXAMPLES[2].path},,", "gone.jpg,1,")
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    with serving(model, cases=load_cases(tmp_path), quiz="1-3") as server:
        page = go_to(visit(server.url), "Quiz")
        gone.unlink()
        at_case(page, "Case 1")
        expect(page.locator("#quiz_progress")).not_to_contain_text("simulated")
        click_retina(page, "quiz_viewer", 400, 400)
        expect(answer(page, "Grade 0")).to_contain_text("Right")
        expect(page.locator("#quiz_result")).to_contain_text("0 of 1, by the reference outlines")
        press(page, "Next case")
        at_case(page, "Case 2")
        expect(answer(page, "Grade 1")).to_contain_text("only the model's opinion")
        press(page, "Next case")
        expect(page.locator("#quiz_result")).to_contain_text("This case can't be read")
        press(page, "Skip this case")
        expect(page.locator("#quiz_summary tbody tr")).to_have_count(2)
        expect(page.locator("#quiz_progress")).to_contain_text("Your score: 1 of 1")


def test_the_sandbox_shows_the_rule_beside_the_model(visit, lesson):
    page = go_to(visit(lesson.url), "Sandbox")

    def expect_grade(by_rule):
        expect(page.locator("#sandbox .rule")).to_have_attribute("data-grade", by_rule)
        agrees = page.locator("#sandbox .grade:not(.rule)").get_attribute("data-grade") == by_rule
        assert ("agrees" in page.locator("#sandbox .verdict").inner_text()) == agrees

    expect_grade("0")
    click_retina(page, "sandbox_viewer", 720, 380)
    expect_grade("1")
    click_retina(page, "sandbox_viewer", 510, 470)
    expect_grade("2")
    page.reload()
    expect_grade("2")
    press(page, "Undo")
    expect_grade("1")
    press(page, "Clear")
    expect_grade("0")
    page.locator("#sandbox").get_by_label("Drusen", exact=True).check()
    click_retina(page, "sandbox_viewer", 510, 470)
    expect(page.locator("#sandbox .rule")).to_contain_text("Drusen and haemorrhages don't count")
    expect_grade("0")


def test_how_it_works_follows_the_open_photo_and_question_on_a_phone(visit, lesson, model):
    page = go_to(visit(lesson.url, **PHONE), "How it works")
    steps = page.locator("#how_steps")
    expect(steps).to_contain_text("This is a simulated example")
    before = {name: steps.locator(f"[data-step={name}]").get_attribute("src") for name in ("normalised", "lesions")}

    go_to(page, "Ask").locator("#examples button", has_text="Healthy").click()
    expect(page.locator("#ask_viewer .photo")).to_be_visible()
    question = "Are there haemorrhages in the macula?"
    ask(page, question)
    go_to(page, "How it works")
    expect(steps.locator(".question")).to_contain_text(question)
    for name, source in before.items():
        assert steps.locator(f"[data-step={name}]").get_attribute("src") != source
    assert steps.locator("img").evaluate_all("all => all.every(picture => picture.naturalWidth > 0)")
    tagged = [word for word in model.questions.tagged(question) if word.kind != "filler"]
    shown_tags = steps.locator(".words li:not([data-kind=filler])")
    expect(shown_tags).to_have_text([re.compile(rf"{word.text}\s*{word.kind}: ") for word in tagged])
    expect(steps.locator(".answer")).to_contain_text(model.read(EXAMPLES[0].path).ask(question).text)

    figures = page.locator("#how_figures")
    figures.locator("details").evaluate_all("all => all.forEach(details => details.open = true)")
    text = figures.inner_text()
    assert all(row["result"] in text for row in model.description["results"])
    assert all(one["name"] in text for soup in model.description["soups"].values() for one in soup["ingredients"])
    assert "IDRiD is a public set" in text
    expect_no_sideways_scroll(page)
