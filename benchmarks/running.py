"""Starting the product as a user does, and watching its time and memory."""

import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

APP = Path(__file__).parent.parent / "app.py"


@dataclass
class Running:
    process: psutil.Popen
    peak_mb: float = 0
    seconds: float = 0
    url: str = ""

    @property
    def memory_mb(self) -> float:
        return self.process.memory_info().rss / 1e6


def start(*arguments: str | Path) -> Running:
    running = Running(psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL))

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while True:
                running.peak_mb = max(running.peak_mb, running.memory_mb)
                time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    return running


def run_medvqa(*arguments: str | Path) -> Running:
    started = time.perf_counter()
    running = start("-m", "medvqa", *arguments)
    if running.process.wait():
        raise SystemExit(f"medvqa {arguments[0]} failed")
    running.seconds = time.perf_counter() - started
    return running


@contextmanager
def serving(device: str) -> Iterator[Running]:
    """`python app.py` on loopback. Its `seconds` are the wait for the page."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    started = time.perf_counter()
    running = start(APP, "--port", str(port), "--device", device)
    running.url = f"http://127.0.0.1:{port}/"
    try:
        with httpx.Client() as client:
            while not running.seconds:
                if running.process.poll() is not None or time.perf_counter() - started > 120:
                    raise SystemExit("the server didn't start")
                time.sleep(0.1)
                with suppress(httpx.TransportError):
                    client.get(running.url).raise_for_status()
                    running.seconds = time.perf_counter() - started
        yield running
    finally:
        running.process.kill()


class Visitor:
    """Makes the page's requests."""

    def __init__(self, url: str) -> None:
        self.client = httpx.Client(base_url=url, headers={"X-Visit": secrets.token_hex(20)}, timeout=300)

    def do(self, action: str, **arguments: Any) -> Any:
        return self.client.post(f"page/do/{action}", json=arguments).raise_for_status().json()

    def send(self, action: str, file: Path) -> Any:
        headers = {"X-Arguments": "{}"}
        return (
            self.client.post(f"page/do/{action}", content=file.read_bytes(), headers=headers).raise_for_status().json()
        )
