"""The routes, and starting the server."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import unquote

import gradio as gr
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from medvqa.answers.wording import SUGGESTIONS
from medvqa.errors import MedVQAError
from medvqa.files.limits import MAX_FILE_BYTES
from medvqa.inference.model import Model
from medvqa.region import REGION_NAMES
from medvqa.teaching.cases import EXAMPLES, TeachingCase
from medvqa.ui.actions import THUMBNAIL_PX, Actions, Arguments
from medvqa.ui.consultation import Consultation
from medvqa.ui.endpoint import Endpoint
from medvqa.ui.gate import LOCAL_NAMES, MAX_JSON_BYTES, Gate, error_response, read_body
from medvqa.ui.lanes import Busy, Lane
from medvqa.ui.render import STATIC, render
from medvqa.ui.report import LIMITS
from medvqa.ui.visits import IDLE_MINUTES, Visits

MAX_WAITING_PHOTOS = 64
MAX_WAITING_QUESTIONS = 256
SWEEP_SECONDS = 10


def build_server(
    model: Model, cases: tuple[TeachingCase, ...], host: str, password: str | None = None, on_space: bool = False
) -> gr.Server:
    visits, actions = Visits(), Actions(model, cases)
    photos, questions = Lane(MAX_WAITING_PHOTOS), Lane(MAX_WAITING_QUESTIONS)
    endpoint = Endpoint(model, photos)
    local_only = host in LOCAL_NAMES
    page = render(
        "page.html",
        model=model,
        cases=cases,
        on_space=on_space,
        local_only=local_only,
        regions=REGION_NAMES,
        suggestions=SUGGESTIONS,
        limits=LIMITS,
        idle_minutes=IDLE_MINUTES,
        max_file_bytes=MAX_FILE_BYTES,
    )

    async def housekeep() -> None:
        await photos.run(
            Consultation, model, EXAMPLES[0].path
        )  # the first reading is the slowest, so no visitor gets it
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            visits.sweep()
            endpoint.sweep()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(housekeep())
        yield
        task.cancel()

    server = gr.Server(title="medvqa", lifespan=lifespan, docs_url=None, redoc_url=None, openapi_url=None)
    server.state.visits, server.state.photos = visits, photos
    server.add_middleware(Gate, password=password, local_only=local_only)
    server.mount("/page/static", StaticFiles(directory=STATIC))
    server.post("/gradio_api/upload")(endpoint.upload)
    server.api(endpoint.ask, name="ask", concurrency_limit=None)

    @server.exception_handler(MedVQAError)
    async def explain(_: Request, error: MedVQAError) -> Response:
        return error_response(str(error), 503 if isinstance(error, Busy) else 400)

    @server.api_route("/", methods=["GET", "HEAD"])
    async def home() -> Response:
        return HTMLResponse(page)

    @server.get("/page/thumbnail/{index}")
    async def thumbnail(index: int) -> Response:
        return Response(await questions.run(actions.case_picture, index, THUMBNAIL_PX), media_type="image/jpeg")

    @server.post("/page/leave")
    async def leave(request: Request) -> None:
        visits.end(request.headers.get("x-visit", ""))

    @server.post("/page/do/{name}")
    async def act(name: str, request: Request) -> Response:
        """Arguments are JSON in the body or, beside a file, in a header. Never in the URL, which proxies log."""
        visit = visits.of(request.headers.get("x-visit", ""))
        if name in actions.quick:
            given = _arguments(await read_body(request, MAX_JSON_BYTES))
            return JSONResponse(await questions.run(actions.quick[name], visit, given))
        if name not in actions.slow:
            raise MedVQAError("There is no such action.")
        with photos.receiving(request) as chunks:
            if "x-arguments" in request.headers:
                given = _arguments(unquote(request.headers["x-arguments"]))
                given.file = b"".join([chunk async for chunk in chunks])
            else:
                given = _arguments(await read_body(request, MAX_JSON_BYTES))
            reply = await photos.run(actions.slow[name], visit, given)
        visits.sweep()
        return JSONResponse(reply)

    return server


def _arguments(text: str | bytes) -> Arguments:
    try:
        return Arguments.model_validate_json(text)
    except ValidationError:
        raise MedVQAError("The request is malformed, so reload the page.") from None


def launch(server: gr.Server, host: str, port: int | None) -> str:
    """Start serving in the background, and return the address. Nothing in the environment can turn sharing on."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    try:
        _, url, _ = server.launch(
            server_name=f"[{host}]" if ":" in host else host,
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise MedVQAError(
            f"Can't listen on {host}{f':{port}' if port else ''}, so choose another --port or --host."
        ) from error
    return url
