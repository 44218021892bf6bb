"""A whole session in Firefox. Playwright drives only its own build, so this speaks Marionette, which any build has."""

import json
import shutil
import socket
import subprocess

import pytest

from medvqa.teaching.cases import EXAMPLES
from tests.ui.browsing import rows_of
from tests.ui.conftest import CLEAR, wait_until


class Firefox:
    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self._read()
        self.do("NewSession", capabilities={})

    def do(self, command, **arguments):
        body = json.dumps([0, 1, f"WebDriver:{command}", arguments]).encode()
        self.stream.write(b"%d:%s" % (len(body), body))
        self.stream.flush()
        _, _, error, result = self._read()
        assert error is None, error["message"]
        return result and result.get("value", result)

    def _read(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def run(self, script, *arguments):
        return self.do("ExecuteScript", script=script, args=arguments)

    def find(self, selector, text="", shown=True):
        """Waits for an element that holds the text."""
        script = """const [selector, text, shown] = arguments;
          return [...document.querySelectorAll(selector)].find((e) => e.textContent.includes(text) && (!shown || e.checkVisibility()))"""  # noqa: E501
        wait_until(lambda: self.run(script, selector, text, shown))
        return self.run(script, selector, text, shown)

    def click(self, selector, text="", x=0, y=0):
        element = self.find(selector, text)
        self.run("arguments[0].scrollIntoView({ block: 'end' })", element)
        steps = [{"type": "pointerMove", "origin": element, "x": x, "y": y}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.do("PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def type(self, selector, text, shown=True):
        [element] = self.find(selector, shown=shown).values()
        self.do("ElementSendKeys", id=element, text=text)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on PATH")
    profile = tmp_path_factory.mktemp("firefox")
    # Port 0 picks a free one. Without DNS, Firefox's own services reach no host.
    preferences = {"marionette.port": 0, "browser.download.folderList": 2, "browser.download.dir": str(profile)}
    preferences |= {"browser.download.alwaysOpenPanel": False, "network.dns.disabled": True}
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in preferences.items()))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = profile / "MarionetteActivePort"
            wait_until(lambda: port.exists() and port.read_text())
            with socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=90) as connection:
                browser = Firefox(connection)
                browser.downloads = profile
                yield browser
        finally:
            process.terminate()


@pytest.mark.parametrize(("width", "height"), [(1366, 850), (450, 930)], ids=["desktop", "phone"])
def test_a_whole_session(firefox, server, width, height):
    firefox.do("SwitchToWindow", handle=firefox.do("NewWindow", type="tab")["handle"])
    firefox.do("SetWindowRect", width=width, height=height)
    firefox.do("Navigate", url=server.url)
    firefox.find("#examples button")
    firefox.type("#photo_files", "\n".join(str(case.path) for case in EXAMPLES), shown=False)  # it can't pick a folder
    firefox.find("#worklist_table [data-row='2'] .pill", "Grade 0")
    firefox.click("#worklist_table [role=gridcell] .file", "healthy.jpg")
    firefox.find("#ask_grade .grade", "grade 0")
    firefox.type("#question input", "Any exudates?\ue007")  # and Enter
    firefox.find(".exchange[data-value=no]")
    firefox.click("#tool label", "Add lesion")
    side = firefox.run(
        "return Math.min(arguments[0].clientWidth, arguments[0].clientHeight)", firefox.find("#ask_viewer .photo")
    )
    firefox.click("#ask_viewer .photo", "", *(round((value - 448) * side / 896) for value in CLEAR))
    firefox.find(".exchange[data-value=yes]")
    firefox.click("button", "Previous")
    firefox.find("#ask_name", "grade-1")
    firefox.do("Refresh")
    firefox.find("#ask_name", "grade-1")
    firefox.click("button", "Next")
    firefox.find("#ask_grade .grade[data-grade='1']")
    firefox.click("[role=tab]", "Worklist")
    firefox.click("button", "Save the table")
    saved = firefox.downloads / "medvqa-grades.csv"
    wait_until(lambda: saved.exists() and saved.stat().st_size)
    table = rows_of(saved.read_bytes())
    saved.unlink()
    assert {name: (row["answer"], row["corrected"]) for name, row in table.items()} == {
        "healthy.jpg": ("1", "yes"),
        "grade-2-simulated.jpg": ("2", "no"),
        "grade-1-simulated.jpg": ("1", "no"),
    }
