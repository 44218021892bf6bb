"""The `/ask` endpoint for `gradio_client`. Its uploads wait in memory under a secret, and are used once."""

import secrets
import time
from typing import Any

import gradio as gr
from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from medvqa.errors import MedVQAError
from medvqa.files.limits import MAX_FILE_BYTES
from medvqa.files.masks import open_mask
from medvqa.inference.model import Model
from medvqa.region import Mask, parse_region
from medvqa.ui.lanes import MAX_WAITING_BYTES, Busy, Lane

UPLOAD_SECONDS = 300
UPLOAD_PREFIX = "upload-"


class Endpoint:
    def __init__(self, model: Model, lane: Lane) -> None:
        self.model = model
        self.lane = lane
        self._uploads: dict[str, tuple[float, bytes]] = {}

    async def upload(self, request: Request) -> list[str]:
        """Stands in for Gradio's route, which would write the file to a shared cache under its own name."""
        with self.lane.receiving(request, MAX_FILE_BYTES + 10_000) as chunks:
            parser = MultiPartParser(request.headers, chunks, max_files=1, max_fields=0)  # type: ignore[arg-type]
            parser.spool_max_size = 2 * MAX_FILE_BYTES  # so that it never reaches the disk
            try:
                file = (await parser.parse()).get("files")
            except (MultiPartException, KeyError, ValueError):
                file = None
            if not isinstance(file, UploadFile):
                raise MedVQAError("The upload must be one file.")
            content = await file.read()
        if len(content) + sum(len(held) + 10_000 for _, held in self._uploads.values()) > MAX_WAITING_BYTES:
            raise Busy
        secret = UPLOAD_PREFIX + secrets.token_hex(16)
        self._uploads[secret] = time.monotonic(), content
        return [secret]

    async def ask(self, photo: str, question: str, region: str = "") -> dict[str, Any]:
        """Answer a question about a photo, sent with `handle_file`. The region is a name, circle:x,y,r or a mask."""
        try:
            mask = self._take(region) if region.startswith(UPLOAD_PREFIX) else None
            return await self.lane.run(self._answer, self._take(photo), question, region, mask)
        except MedVQAError as error:
            raise gr.Error(str(error), print_exception=False) from None

    def _answer(self, photo: bytes, question: str, region: str, mask: bytes | None) -> dict[str, Any]:
        chosen = parse_region(region, folder=None) if mask is None else Mask(open_mask(mask))
        return self.model.read(photo).ask(question, chosen).to_dict()

    def _take(self, secret: str) -> bytes:
        if secret not in self._uploads:
            raise MedVQAError("Send a file of your own with handle_file: this server opens no path and fetches no URL.")
        return self._uploads.pop(secret)[1]

    def sweep(self) -> None:
        stale = time.monotonic() - UPLOAD_SECONDS
        self._uploads = {secret: upload for secret, upload in self._uploads.items() if upload[0] > stale}
