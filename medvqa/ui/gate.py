"""What may reach Gradio. Its routes can read files, fetch URLs and write uploads, so only those listed are open."""

import copy
import json
import re

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from medvqa.errors import MedVQAError
from medvqa.ui.settings import LOCAL_NAMES
from medvqa.ui.uploads import body_chunks
from medvqa.ui.visits import TOKEN_HEADER, Visit

MAX_JSON_BYTES = 4_000_000
REQUEST_HEADER = "x-request"  # the page gives a request the same id each time that it tries it
UPLOAD_PATH = "/gradio_api/upload"
STATIC_PATHS = re.compile(r"/(assets|static|svelte)/.*|/(theme\.css|favicon\.ico|manifest\.json)")
CALL_PATHS = re.compile(r"/gradio_api/(queue/join|(run|call)/\w+)/?")
OTHER_PATHS = re.compile(
    r"/(config|login|logout)?/?"
    r"|/gradio_api/(info|upload|queue/data|call/\w+/\w+|heartbeat/[\w-]+|startup-events|app_id|dev/reload)/?"
)
HEADERS = {
    # The browser itself then refuses any other host. Gradio's own scripts are inline, and use eval.
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; form-action 'self'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Gate:
    """ASGI middleware for a Gradio app whose Blocks is a `Demo`."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS if STATIC_PATHS.fullmatch(path) else {**HEADERS, "Cache-Control": "no-store"})
            await send(message)

        try:
            responder = await self._responder(Request(scope, receive), path)
        except MedVQAError as error:
            responder = _refusal(str(error), 400)
        await responder(scope, receive, send_with_headers)

    async def _responder(self, request: Request, path: str) -> ASGIApp:
        demo = request.app.get_blocks()  # looked up each time, since `gradio app.py` swaps it on a change
        page = demo.shared
        # Another site can point its own name at this machine.
        if page.local_only and request.url.hostname not in LOCAL_NAMES:
            return _refusal("This server answers only at localhost.", 403)
        is_call, is_upload = CALL_PATHS.fullmatch(path), path.rstrip("/") == UPLOAD_PATH
        if not (is_call or is_upload):
            is_open = STATIC_PATHS.fullmatch(path) or OTHER_PATHS.fullmatch(path)
            return self.app if is_open else _refusal("There is no such page.", 404)
        if not await request.app.is_authenticated(request):
            return _refusal("Sign in first.", 401)
        if is_upload:
            return JSONResponse([await page.uploads.receive(request)])
        body = b"".join([chunk async for chunk in body_chunks(request, MAX_JSON_BYTES, page.settings)])
        app = _with_body(self.app, _without_files(body))
        if TOKEN_HEADER not in request.headers:
            return app
        if (visit := page.visits.find(request.headers[TOKEN_HEADER])) is None:
            return _refusal(page.visits.why_gone(request.headers[TOKEN_HEADER]), 410)
        return _once(app, visit, request.headers[REQUEST_HEADER]) if REQUEST_HEADER in request.headers else app


def _refusal(sentence: str, status: int) -> Response:
    return JSONResponse({"error": sentence}, status)


def _without_files(body: bytes) -> bytes:
    """Gradio opens or downloads whatever argument is shaped like a file, so each becomes its path, as mere text."""
    try:
        return json.dumps(json.loads(body, object_hook=lambda it: str(it["path"]) if "path" in it else it)).encode()
    except (ValueError, RecursionError):
        raise MedVQAError("The request isn't JSON.") from None


def _with_body(app: ASGIApp, body: bytes) -> ASGIApp:
    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        pending = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return pending.pop() if pending else await receive()

        await app(scope, replay, send)

    return call


def _once(app: ASGIApp, visit: Visit, request_id: str) -> ASGIApp:
    """A request that is tried again because its reply was lost gets that reply, and doesn't run twice."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        reply: list[Message] = []

        async def keep(message: Message) -> None:
            reply.append(message)

        async with visit.turn:
            if visit.last_reply[0] != request_id:
                await app(scope, receive, keep)
                visit.last_reply = request_id, reply
            messages = copy.deepcopy(visit.last_reply[1])
        for message in messages:
            await send(message)

    return call
