"""Queues of work. Photos and follow-up questions each have their own, so a question never waits for an upload."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from starlette.requests import Request

from medvqa.errors import MedVQAError
from medvqa.files.limits import MAX_FILE_BYTES
from medvqa.ui.gate import limited_stream

MAX_WAITING_BYTES = 4 * MAX_FILE_BYTES


class Busy(MedVQAError):
    def __init__(self) -> None:
        super().__init__("The server is busy, so try again in a moment.")


class Lane:
    """One job at a time, as each already uses every core. Call it only from the server's event loop."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._waiting = 0
        self._bytes = 0
        self._worker = ThreadPoolExecutor(1)

    async def run(self, job: Callable[..., Any], *arguments: Any) -> Any:
        if self._waiting >= self.capacity:
            raise Busy
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._worker.submit(job, *arguments))
        finally:
            self._waiting -= 1

    @contextmanager
    def receiving(self, request: Request, limit: int = MAX_FILE_BYTES) -> Iterator[AsyncIterator[bytes]]:
        """An upload's chunks, which count against the lane's memory until the block ends."""
        received = 0

        async def chunks() -> AsyncIterator[bytes]:
            nonlocal received
            async for chunk in limited_stream(request, limit):
                received += len(chunk)
                self._bytes += len(chunk)
                if self._bytes > MAX_WAITING_BYTES:
                    raise Busy
                yield chunk

        try:
            yield chunks()
        finally:
            self._bytes -= received
