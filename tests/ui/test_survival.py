"""Work survives Back, a cut, a restart and an expiry, in headless Chromium."""

from playwright.sync_api import expect

from medvqa.teaching.cases import EXAMPLES
from tests.ui.browsing import ask, cells, click, clinic_folder, expect_grade, press, upload
from tests.ui.conftest import CLEAR, EXUDATES, serving, wait_until

HEALTHY, GRADE_1, GRADE_2 = (case.path for case in EXAMPLES)


def work_on_a_photo(page):
    upload(page, HEALTHY, 0)
    ask(page, "Any exudates?")
    click(page, CLEAR, "Add lesion")
    expect_the_work(page)


def expect_the_work(page):
    expect_grade(page, 1)
    expect(page.locator("#ask_history .exchange").last).to_have_attribute("data-value", "yes")


def test_back_a_cut_and_a_lost_reply_keep_everything_and_another_browser_sees_none_of_it(visit, server):
    page, other = visit(), visit()
    work_on_a_photo(page)
    page.goto(f"{server.url}theme.css")
    page.go_back()
    expect_the_work(page)

    page.context.set_offline(True)
    click(page, EXUDATES, "Add lesion")
    expect(page.locator("#notice")).to_contain_text("can't be reached")
    page.context.set_offline(False)
    expect(page.locator("#undo")).to_contain_text("(2)")
    expect(page.locator("#notice")).to_be_hidden()

    page.route("**/run/undo*", lambda route: (route.fetch(), route.abort()), times=1)
    page.locator("#undo").click()
    ask(page, "How many exudates are there?")
    expect(page.locator("#undo")).to_contain_text("(1)")
    expect(other.locator("#ask_name")).to_have_text("No photo is open")


def test_a_folder_is_read_whole_over_a_cut_and_rows_stay_under_the_pointer(visit, tmp_path):
    page = visit()
    page.route("**/gradio_api/upload", lambda route: route.abort(), times=1)
    page.route("**/call/read_file/*", lambda route: route.abort(), times=1)
    page.get_by_role("tab", name="Worklist").click()
    page.locator("#worklist_table").hover()
    page.set_input_files("#folder_files", clinic_folder(tmp_path))
    expect(cells(page, "[data-grade]")).to_have_text(["Failed", "Grade 0", "Grade 2"])
    page.reload()
    expect(cells(page, "[data-grade]")).to_have_text(["Failed", "Grade 0", "Grade 2"])
    press(page, "Most urgent first")
    expect(cells(page, "[data-grade]")).to_have_text(["Grade 2", "Failed", "Grade 0"])


def test_a_dropped_folder_keeps_its_paths(visit, tmp_path):
    page = visit()
    drag = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(clinic_folder(tmp_path))], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        drag.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 20, "data": data})
    expect(cells(page, ".file")).to_have_text(["clinic/bob/left.jpg", "clinic/<i>notes.jpg", "clinic/anna/left.jpg"])


def test_a_restart_is_named_and_the_tab_restores_its_work(visit, model, free_port):
    with serving(model, port=free_port) as server:
        page = visit(server.url)
        work_on_a_photo(page)
    with serving(model, port=free_port) as server:
        page.locator("#ask_grade .grade").click()
        expect(page.locator("#notice")).to_contain_text("The server was restarted")
        wait_until(
            lambda: page.wait_for_timeout(50) or any(visit.worklist.current for visit in server.shared.visits.all())
        )
        page.reload()
        expect_the_work(page)


def test_an_idle_visit_is_warned_then_deleted_and_can_be_restored(visit, model):
    with serving(model, idle_seconds=8) as server:
        limits = vars(server.shared.settings)
        limits["idle_seconds"] = 600  # while the work is done, however slow the machine
        page = visit(server.url)
        work_on_a_photo(page)
        limits["idle_seconds"] = 8
        expect(page.locator("#notice")).to_contain_text("will delete your photos")
        expect(page.locator("#notice")).to_contain_text("was idle for 8 seconds")
        assert not server.shared.visits.all()
        limits["idle_seconds"] = 600
        press(page, "Restore")
        wait_until(
            lambda: page.wait_for_timeout(50) or any(visit.worklist.current for visit in server.shared.visits.all())
        )
        page.reload()
        expect_the_work(page)


def test_an_evicted_photo_comes_back_by_itself_after_signing_in(visit, model):
    with serving(model, password="class", max_open_photos=1, max_parked_bytes=1) as server:
        page = visit(server.url)
        page.fill("[type=text]", "anyone")
        page.fill("[type=password]", "class")
        press(page, "Login")
        page.wait_for_selector("#examples button")
        work_on_a_photo(page)
        upload(page, GRADE_2, 2)
        assert server.shared.visits.all()[0].worklist.rows[0].evicted
        press(page, "Previous")
        expect_the_work(page)
