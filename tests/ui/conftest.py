import os
import shutil
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from medvqa.teaching.cases import EXAMPLES
from medvqa.ui.demo import Demo
from medvqa.ui.settings import Settings

expect.set_options(timeout=30_000)
# In the view of the example photos.
EXUDATES, CLEAR, FOVEA = (700, 385), (400, 720), (450, 445)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)


@contextmanager
def serving(model, cases=EXAMPLES, other=None, **settings):
    """A launched page. Its `url` is where, and `shared` is its Page. With `cases=None` the settings choose them."""
    demo = Demo(Settings(**settings), loaded=(model, other), cases=cases)
    _, demo.url, _ = demo.launch(quiet=True, prevent_thread_lock=True)
    try:
        yield demo
    finally:
        demo.close(verbose=False)


@pytest.fixture(scope="package")
def server(model):
    with serving(model) as running:
        yield running


@pytest.fixture(scope="package")
def browser():
    path = os.environ.get("MEDVQA_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium on PATH, or MEDVQA_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, server):
    """Opens the page in a browser of its own. The test fails on any script error or request to another host."""
    contexts, faults = [], []

    def open_page(url=server.url, width=1366, height=768, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": height}, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith((url, "data:", "blob:")) or faults.append(request.url)
        )
        page.set_default_timeout(60_000)
        page.goto(url)
        page.wait_for_selector("#examples button, [type=password]", state="attached")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
