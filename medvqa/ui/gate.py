"""What may reach the server. Gradio's own routes can read files and fetch URLs, so they are closed unless listed."""

import base64
import json
import re
import secrets
from collections.abc import AsyncIterator

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from medvqa.errors import MedVQAError

MAX_JSON_BYTES = 200_000
LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")
STARTUP = "/gradio_api/startup-events"  # Gradio calls this itself while it launches
JOIN = "/gradio_api/queue/join"
OPEN_PATHS = re.compile(
    r"/|/page/.*|/config|/gradio_api/(info|upload|queue/join|queue/data|heartbeat/[\w-]+|startup-events)"
)
HEADERS = {
    # The browser itself then refuses any other host, and any script that text might smuggle in.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Gate:
    def __init__(self, app: ASGIApp, password: str | None, local_only: bool) -> None:
        self.app = app
        self.password = password
        self.local_only = local_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        request = Request(scope, receive)
        refusal = self._refusal(request)
        if refusal is None and scope["path"] == JOIN:
            try:
                receive = _replaying(_as_plain_text(await read_body(request, MAX_JSON_BYTES)), receive)
            except MedVQAError as error:
                refusal = error_response(str(error), 400)
        await (refusal or self.app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        path = request.scope["path"]
        # Another site can point its own name at this machine.
        if self.local_only and request.url.hostname not in LOCAL_NAMES:
            return error_response("This server answers only at localhost.", 403)
        if self.password and path != STARTUP and not self._knows_password(request.headers.get("authorization", "")):
            return Response("A password is needed.", 401, {"WWW-Authenticate": 'Basic realm="medvqa", charset="UTF-8"'})
        return None if OPEN_PATHS.fullmatch(path) else error_response("There is no such page.", 404)

    def _knows_password(self, authorization: str) -> bool:
        try:
            given = base64.b64decode(authorization.removeprefix("Basic ")).partition(b":")[2]
        except ValueError:
            return False
        return secrets.compare_digest(given, str(self.password).encode())


def error_response(sentence: str, status: int) -> Response:
    return JSONResponse({"error": sentence}, status)


async def limited_stream(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The request's body, refused as soon as it is known to pass `limit` bytes."""
    too_large = MedVQAError(f"The upload is over the limit of {limit / 1e6:.3g} MB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size = 0
    try:
        async for chunk in request.stream():
            size += len(chunk)
            if size > limit:
                raise too_large
            yield chunk
    except ClientDisconnect:
        raise MedVQAError("The upload was cut short.") from None


async def read_body(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in limited_stream(request, limit)])


def _as_plain_text(body: bytes) -> bytes:
    """Gradio opens or downloads whatever argument is shaped like a file, so it is only ever handed strings."""
    try:
        call = json.loads(body)
        data = [str((value["path"] if isinstance(value, dict) else value) or "") for value in call["data"]]
        return json.dumps({"data": data, "fn_index": 0, "session_hash": str(call["session_hash"])}).encode()
    except (ValueError, KeyError, TypeError, RecursionError):
        raise MedVQAError("The call needs a photo, a question and a region.") from None


def _replaying(body: bytes, receive: Receive) -> Receive:
    pending = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return pending.pop() if pending else await receive()

    return replay
