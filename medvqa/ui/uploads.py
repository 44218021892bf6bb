"""Uploads wait in memory under a secret, and are used once. Gradio's own route would write them to a shared cache."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from medvqa.errors import MedVQAError
from medvqa.files.limits import MAX_FILE_BYTES
from medvqa.ui.settings import Settings, in_words

UPLOAD_PREFIX = "upload-"
BUSY = UPLOAD_PREFIX + "busy"  # given in place of a secret: gradio_client shows no sentence from a refused upload
ENVELOPE_BYTES = 10_000  # allowed for the form around a file


class Uploads:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._waiting: dict[str, tuple[float, bytes]] = {}
        self._arriving_bytes = 0

    @property
    def held_bytes(self) -> int:
        return self._arriving_bytes + sum(len(file) + ENVELOPE_BYTES for _, file in list(self._waiting.values()))

    async def receive(self, request: Request) -> str:
        """The secret of the one file in a form, or BUSY. Call it from the server's event loop."""
        chunks, counted = body_chunks(request, MAX_FILE_BYTES + ENVELOPE_BYTES, self._settings), 0

        async def while_there_is_room() -> AsyncGenerator[bytes, None]:
            nonlocal counted
            async for chunk in chunks:
                counted += len(chunk)
                self._arriving_bytes += len(chunk)
                if self.held_bytes > self._settings.max_upload_bytes:
                    raise _Full
                yield chunk

        parser = MultiPartParser(request.headers, while_there_is_room(), max_files=1, max_fields=0)
        parser.spool_max_size = 2 * MAX_FILE_BYTES  # so that it never reaches the disk
        try:
            file = (await parser.parse()).get("files")
        except (MultiPartException, KeyError, ValueError):
            file = None
        except _Full:
            file = BUSY
        finally:
            self._arriving_bytes -= counted
        if file == BUSY:
            async for _ in chunks:  # a client that is still sending wouldn't hear the reply
                pass
            return BUSY
        if not isinstance(file, UploadFile):
            raise MedVQAError("The upload must be one file.")
        secret = UPLOAD_PREFIX + secrets.token_hex(16)
        self._waiting[secret] = time.monotonic(), await file.read()
        return secret

    def take(self, secret: str) -> bytes:
        if upload := self._waiting.pop(secret, None):
            return upload[1]
        if secret == BUSY:
            raise MedVQAError("The server is busy, so try again in a moment.")
        if secret.startswith(UPLOAD_PREFIX):
            kept = in_words(self._settings.upload_seconds)
            raise MedVQAError(f"An upload is used once and kept for {kept}, so send the file again.")
        raise MedVQAError("Send a file of your own with handle_file: this server opens no path and fetches no URL.")

    def sweep(self) -> None:
        for secret, (arrived, _) in list(self._waiting.items()):
            if time.monotonic() - arrived > self._settings.upload_seconds:
                self._waiting.pop(secret, None)


class _Full(Exception):
    pass


async def body_chunks(request: Request, limit: int, settings: Settings) -> AsyncGenerator[bytes, None]:
    """A request's body, refused as soon as it is known to pass `limit` bytes, or when it stalls."""
    too_large = MedVQAError(f"The upload is over the limit of {limit / 1e6:.3g} MB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size, stream, deadline = 0, request.stream(), time.monotonic() + settings.upload_seconds
    try:
        while True:
            async with asyncio.timeout(min(settings.stall_seconds, deadline - time.monotonic())):
                chunk = await anext(stream, b"")
            if not chunk:
                return
            size += len(chunk)
            if size > limit:
                raise too_large
            yield chunk
    except TimeoutError:
        raise MedVQAError("The upload stalled, so send it again.") from None
    except ClientDisconnect:
        raise MedVQAError("The upload was cut short.") from None
