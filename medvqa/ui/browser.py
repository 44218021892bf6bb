"""The part of the page that lives in the browser: the visit's token, the files that it holds, and saving a file.

static/visit.js and static/files.js call the functions here and in intake.py. They aren't events of components,
because Gradio reloads the page when such a call is cut off, and the browser would then lose hold of the files.
"""

import time
from collections.abc import Iterable
from typing import Any

import gradio as gr

from medvqa.files.limits import MAX_FILE_BYTES
from medvqa.ui.page import REFUSAL_TITLE, Page
from medvqa.ui.render import STATIC, render, static_text, style
from medvqa.ui.report import WRITERS, NumberedPhoto
from medvqa.ui.settings import in_words
from medvqa.ui.uploads import BUSY
from medvqa.ui.worklist import Row

MAX_PULSE_SECONDS = 15
MAX_WARNING_SECONDS = 120
RELOADED = "The page was reloaded before this photo was read, so add its file again."


class Browser:
    """Its `component` triggers `opened`, `mask`, `labelled`, and for files `listed`, `progress` and `settled`."""

    def __init__(self, page: Page) -> None:
        self.page = page
        idle_seconds = page.settings.idle_seconds
        self.component = gr.HTML(
            html_template=render("browser.html"),
            js_on_load=static_text("visit.js") + static_text("files.js"),
            # Here, and not in `launch`, so that a mounted page has its styles too.
            head=style(*sorted(sheet.name for sheet in STATIC.glob("*.css"))),
            apply_default_css=False,
            elem_id="browser",
            max_file_bytes=MAX_FILE_BYTES,
            busy=BUSY,
            refusal_title=REFUSAL_TITLE,
            pulse_seconds=min(MAX_PULSE_SECONDS, idle_seconds / 8),
            warning_seconds=min(MAX_WARNING_SECONDS, idle_seconds / 2),
        )
        for call in (self.pulse, self.leave):
            gr.api(call, api_visibility="private", queue=False)

    def pulse(self, token: str, loaded: bool, active: bool) -> dict[str, Any]:
        """Find or begin a tab's visit. `loaded`: the page has just loaded. `active`: the user has done something."""
        page = self.page
        page.models.start_loading()
        visit = page.visits.find(token)
        gone = page.visits.why_gone(token) if token and visit is None else ""
        if visit is None and not active:
            return {"gone": gone}
        visit = visit or page.visits.begin()
        visit.closed_at = None  # another tab with the same token may have closed
        if active:
            visit.touch()
        if loaded:
            with visit.lock:
                for row in visit.worklist.rows:
                    row.problem = RELOADED if row.waiting else row.problem
        status = {"has_work": visit.has_work, "seconds_left": page.visits.seconds_left(visit), "about": self.about()}
        return {"token": visit.token, "gone": gone, **status}

    def leave(self, token: str) -> None:
        if visit := self.page.visits.find(token):
            visit.closed_at = time.monotonic()

    def about(self) -> str:
        """The footer: the model and its device, or nothing while they load, and where photos go."""
        page = self.page
        if not page.models.ready:
            return ""
        where = "stay on this computer" if page.local_only else "are held in the server's memory"
        model = page.models.main
        idle = in_words(page.settings.idle_seconds)
        return f"{model.summary} {model.device_summary} Photos {where}, until the page has been idle for {idle}."

    @staticmethod
    def keeping(row: Row | None, keys: list[str] | None = None) -> dict[str, Any]:
        """An update that gives the browser the work on the row in Ask, from which it can restore a lost visit.

        `keys` are those of all rows, after some were removed.
        """
        entry = row and {
            "key": row.key,
            "name": row.path,
            "case": row.case,
            "digest": row.digest,
            "notes": row.notes.model_dump(mode="json"),
            "reviewed": row.reviewed,
        }
        return gr.update(value={"entry": entry, "evicted": bool(row and row.evicted), "keys": keys})

    @staticmethod
    def saving(name: str, content: str) -> dict[str, Any]:
        """An update that makes the browser save a file. No download has an address."""
        return gr.update(value={"file": {"name": name, "content": content, "time": time.time()}})

    def saving_report(self, photos: Iterable[NumberedPhoto], suffix: str) -> dict[str, Any]:
        """The same for a report. `suffix` is "html" or "json"."""
        return self.saving(f"medvqa-report.{suffix}", WRITERS[f".{suffix}"](photos, self.page.models.main))
