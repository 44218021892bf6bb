"""The page as a gr.Blocks, which brings its privacy guards wherever it is launched or mounted."""

from __future__ import annotations

import asyncio
import mimetypes
import os
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gradio as gr
from gradio.routes import App
from starlette.middleware import Middleware

from medvqa.errors import MedVQAError
from medvqa.files.limits import MAX_FILE_BYTES
from medvqa.teaching.cases import EXAMPLES, load_cases
from medvqa.teaching.quiz import Case
from medvqa.teaching.simulated_cases import SIMULATED_CASES
from medvqa.ui import ask, endpoint, how, quiz, sandbox, table
from medvqa.ui.browser import Browser
from medvqa.ui.gate import Gate
from medvqa.ui.intake import Intake
from medvqa.ui.models import Models
from medvqa.ui.page import Page
from medvqa.ui.render import render
from medvqa.ui.settings import LOCAL_NAMES, LOOPBACK, Settings, on_space
from medvqa.ui.theme import theme

if TYPE_CHECKING:
    from medvqa.inference.model import Model

# Each lays out one gr.Tab. Ask comes first, since the others open photos in it.
TABS: tuple[Callable[[Page], None], ...] = (
    ask.build,
    table.build,
    quiz.build,
    sandbox.build,
    how.build,
)
MAX_WAITING_PHOTOS = 64
MAX_SESSIONS = 200  # Gradio's, each with a copy of what it last sent; nothing here needs them
MAX_SWEEP_SECONDS = 10
SIGN_IN = "Type any name, and the password that you were given."


class Demo(gr.Blocks):
    """`tabs` lay out the page; `loaded` and `cases` stand in for the models and the cases that `settings` name."""

    auth: Any

    def __init__(
        self,
        settings: Settings | None = None,
        tabs: tuple[Callable[[Page], None], ...] = TABS,
        loaded: tuple[Model, Model | None] | None = None,
        cases: tuple[Case, ...] | None = None,
    ) -> None:
        settings = settings or Settings()
        if os.environ.get("SPACES_ZERO_GPU"):
            _declare_gpu_function()
            settings = replace(settings, device="cpu")
        cases = cases or (load_cases(settings.cases) if settings.cases else (*EXAMPLES, *SIMULATED_CASES))
        self.shared = page = Page(settings, Models(settings, loaded), cases)
        super().__init__(title="medvqa", analytics_enabled=False, fill_width=True)
        with self:
            gr.HTML(render("header.html", on_space=on_space()), apply_default_css=False, elem_id="header")
            page.browser = Browser(page)
            with gr.Tabs(elem_id="tabs", overflow_behavior="wrap") as page.tabs:
                for build in tabs:
                    build(page)
            gr.HTML('<p id="about">Loading the model…</p>', apply_default_css=False, elem_id="footer")
            # Every event tells the server which tab is shown, so that a reload returns to it.
            page.on([tab.select for tab in page.tabs.children if isinstance(tab, gr.Tab)], lambda visit: None)
            Intake(page)
            endpoint.build(page)

    def queue(self, **options: Any) -> Any:  # type: ignore[override]
        """As Gradio's, which calls it for every Blocks, but bounded."""
        return super().queue(**{"max_size": MAX_WAITING_PHOTOS} | options)

    def launch(self, **options: Any) -> Any:  # type: ignore[override]
        """As Gradio's, at the settings' address. Nothing in the environment can turn sharing on."""
        settings = self.shared.settings
        host = options.pop("server_name", None) or settings.host or ("0.0.0.0" if on_space() else LOOPBACK)
        blocks = not options.pop("prevent_thread_lock", False)
        options = {"server_port": settings.port, "share": False, "theme": theme(), "footer_links": []} | options
        self.shared.local_only = host in LOCAL_NAMES and not options["share"]
        closed: dict[str, Any] = {"ssr_mode": False, "mcp_server": False, "enable_monitoring": False, "num_workers": 0}
        try:
            with _without_proxy():
                address = f"[{host.strip('[]')}]" if ":" in host else host
                launched = super().launch(server_name=address, prevent_thread_lock=True, **options | closed)
        except OSError as error:
            where = f"{host}:{port}" if (port := options["server_port"]) else host
            raise MedVQAError(f"Can't listen on {where}, so choose another --port or --host.") from error
        if blocks and self.is_running:
            self.block_thread()
        return launched

    def guarded(self, app_kwargs: dict[str, Any]) -> dict[str, Any]:
        """Set what both `launch` and `gr.mount_gradio_app` reset, and add the gate and the clean-up to `app_kwargs`."""
        self.run_history = False  # it would put questions in the browser's storage
        self.max_file_size = MAX_FILE_BYTES
        self.state_session_capacity = MAX_SESSIONS
        if self.shared.settings.password and not getattr(self, "auth", None):
            self.auth, self.auth_message = self._knows_password, SIGN_IN
        for suffix, kind in ((".js", "text/javascript"), (".css", "text/css")):
            mimetypes.add_type(kind, suffix)  # Windows' registry may say text/plain, which browsers refuse
        own_lifespan = app_kwargs.get("lifespan") or (lambda _: nullcontext())

        @asynccontextmanager
        async def lifespan(app: App) -> AsyncIterator[Any]:
            cleaning = asyncio.create_task(_keep_clean(app))
            try:
                async with own_lifespan(app) as state:
                    yield state
            finally:
                cleaning.cancel()

        return app_kwargs | {"middleware": [*app_kwargs.get("middleware", []), Middleware(Gate)], "lifespan": lifespan}

    def sweep(self) -> None:
        """Delete what has had its time, along with the copy that Gradio keeps of every value that passed through it."""
        page, holder = self.shared, self.state_holder
        page.visits.sweep()
        page.uploads.sweep()
        live = {session for visit in page.visits.all() for session in tuple(visit.sessions)}
        with holder.lock:
            for session in set(holder.session_data) - live:
                del holder.session_data[session]
                holder.time_last_used.pop(session, None)

    def _knows_password(self, _: str, password: str) -> bool:
        return secrets.compare_digest(password.encode(), str(self.shared.settings.password).encode())


async def _keep_clean(app: App) -> None:
    while True:
        demo: Any = app.get_blocks()
        settings = demo.shared.settings
        await asyncio.sleep(min(MAX_SWEEP_SECONDS, settings.idle_seconds / 4, settings.upload_seconds / 4))
        demo.sweep()


@contextmanager
def _without_proxy() -> Iterator[None]:
    """Gradio calls its own server as it starts, which a proxy can't reach."""
    before = os.environ.get("no_proxy")  # noqa: SIM112 (the lower-case name wins)
    os.environ["no_proxy"] = "*"  # noqa: SIM112
    try:
        yield
    finally:
        del os.environ["no_proxy"]  # noqa: SIM112
        os.environ.update({} if before is None else {"no_proxy": before})


def _declare_gpu_function() -> None:
    """ZeroGPU starts only if a GPU function is declared. None is called: the CPU answers, and spends no quota."""
    import spaces

    spaces.GPU(lambda: None)


# `gr.mount_gradio_app` gives a Blocks no say in the app that is made for it, so a Demo that was mounted without the
# right arguments would serve with no guard. Both it and `launch` make that app here. Other Blocks are left alone.
_create_app = App.create_app


def _create_guarded_app(blocks: gr.Blocks, app: App | None = None, app_kwargs: Any = None, **options: Any) -> App:
    return _create_app(
        blocks, app, blocks.guarded(app_kwargs or {}) if isinstance(blocks, Demo) else app_kwargs, **options
    )


App.create_app = staticmethod(_create_guarded_app)  # type: ignore[assignment]
