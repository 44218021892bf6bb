"""What every tab is built from: the models, the visits, and `on`, which wires an event to the visitor's own work."""

from __future__ import annotations

import html
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import gradio as gr

from medvqa.errors import MedVQAError
from medvqa.teaching.quiz import Case
from medvqa.ui.models import Models
from medvqa.ui.settings import Settings
from medvqa.ui.uploads import Uploads
from medvqa.ui.visits import TOKEN_HEADER, Visit, Visits

if TYPE_CHECKING:
    from medvqa.ui.ask import AskTab
    from medvqa.ui.browser import Browser

# One photo is read at a time, as each already uses every core. Questions don't wait in this queue.
PHOTO_QUEUE: dict[str, Any] = {"queue": True, "concurrency_id": "photos", "concurrency_limit": 1}
REFUSAL_TITLE = "medvqa"
TAB_HEADER = "x-tab"


class Page:
    # Set as the page is laid out, before any tab that a project adds.
    browser: Browser
    tabs: gr.Tabs
    ask: AskTab

    def __init__(self, settings: Settings, models: Models, cases: tuple[Case, ...]) -> None:
        self.settings = settings
        self.models = models
        self.cases = cases
        self.visits = Visits(settings)
        self.uploads = Uploads(settings)
        self.local_only = False  # whether only this machine can connect
        self.withheld: Callable[[Visit], Collection[int]] = lambda visit: ()  # the cases that Ask mustn't open yet

    @property
    def opened(self) -> Any:
        """The trigger that fires once a page has its visit: on a load, a reload, and after a restart or expiry."""
        return self.browser.component.opened

    def on(
        self,
        triggers: Any,
        fn: Callable[..., Any],
        inputs: Sequence[Any] = (),
        outputs: Sequence[Any] = (),
        *,
        slow: bool = False,
        name: str | None = None,
        **options: Any,
    ) -> None:
        """As `gr.on`, but it calls `fn(visit, *inputs)`, and also passes `event`, a gr.EventData, if `fn` takes it.

        A MedVQAError is shown to the user. `slow` is for an `fn` that reads a photo. `name` names its route.
        """
        wants_event = "event" in inspect.signature(fn).parameters

        def handle(request: gr.Request, event: gr.EventData, *values: Any) -> Any:
            if TOKEN_HEADER not in request.headers:  # it fired before the page's own script ran
                return gr.skip() if outputs else None
            with as_gradio_error(html.escape if slow else str):
                visit = self.visit_of(request)
                with visit.lock:
                    visit.sessions.add(str(request.session_hash))
                    visit.tab = request.headers.get(TAB_HEADER, visit.tab)
                    reply = fn(visit, *values, **({"event": event} if wants_event else {}))
                self.visits.make_room()
                return reply

        handle.__name__ = name or "event"
        queueing = {**PHOTO_QUEUE, "trigger_mode": "once"} if slow else {"queue": False, "trigger_mode": "multiple"}
        options = {"api_visibility": "private", "show_progress": "hidden", **queueing, **options}
        # One by one, since gr.on doesn't take the triggers that a gr.HTML names itself.
        for trigger in triggers if isinstance(triggers, list) else [triggers]:
            trigger(handle, list(inputs), list(outputs), **options)

    def visit_of(self, request: gr.Request) -> Visit:
        """The visit that a request of the page belongs to. It counts as activity."""
        token = request.headers.get(TOKEN_HEADER, "")
        if (visit := self.visits.find(token)) is None:
            raise MedVQAError(self.visits.why_gone(token))
        visit.touch()
        return visit

    def case(self, visit: Visit, index: int) -> Case:
        if not 0 <= index < len(self.cases):
            raise MedVQAError("There is no such example.")
        if index in self.withheld(visit):
            raise MedVQAError("That case opens once you have answered it in the quiz.")
        return self.cases[index]


@contextmanager
def as_gradio_error(quote: Callable[[str], str] = str) -> Iterator[None]:
    """Pass a MedVQAError's sentence to the caller, and keep it out of the log. Gradio's toasts are HTML."""
    try:
        yield
    except MedVQAError as error:
        raise gr.Error(quote(str(error)), title=REFUSAL_TITLE, print_exception=False) from None
