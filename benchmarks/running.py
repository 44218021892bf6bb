"""Starting the product as a user does, and watching its time and memory."""

import json
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

from medvqa.errors import MedVQAError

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
    """`python app.py` on loopback. Its `seconds` are the wait for the page's HTML; the model loads behind that."""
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
                time.sleep(0.05)
                with suppress(httpx.TransportError):
                    client.get(running.url).raise_for_status()
                    running.seconds = time.perf_counter() - started
        yield running
    finally:
        running.process.kill()


class Visitor:
    """Makes the requests that the page makes in a browser. `shown` holds each component's value, by its elem_id."""

    def __init__(self, url: str, client: httpx.Client | None = None) -> None:
        self.client = client or httpx.Client()
        self.client.base_url, self.client.timeout = httpx.URL(url), httpx.Timeout(300)
        config = self.client.get("config").raise_for_status().json()
        self._events = {event["api_name"]: event for event in config["dependencies"]}
        self._names = {part["id"]: part["props"].get("elem_id") or part["id"] for part in config["components"]}
        self._session = secrets.token_hex(8)
        self.shown = {self._names[part["id"]]: part["props"].get("value") for part in config["components"]}
        self.client.headers["X-Visit"] = self.call("pulse", "", True, True)["token"]
        self.do("restore")

    def call(self, name: str, *data: Any) -> Any:
        """A quick function of browser.py or intake.py."""
        return next(iter(self._run(name, {"data": data})), None)

    def send(self, name: str, key: str, file: Path | bytes) -> Any:
        """Upload a row's file, and call a queued function of intake.py on it."""
        job = self.client.post(f"gradio_api/call/{name}", json={"data": [key, self.upload(file)]}).raise_for_status()
        events = self.client.get(f"gradio_api/call/{name}/{job.json()['event_id']}").text
        reply = json.loads(events.rpartition("data: ")[2])
        if "event: complete" not in events:
            raise MedVQAError(reply["error"])
        return reply[0]

    def upload(self, file: Path | bytes) -> str:
        content = file.read_bytes() if isinstance(file, Path) else file
        return self.client.post("gradio_api/upload", files={"files": ("photo", content)}).raise_for_status().json()[0]

    def add(self, files: Mapping[str, Path | bytes]) -> list[str]:
        """Add files by name, and return their rows' keys. A single one opens in Ask."""
        entries = [{"key": secrets.token_hex(8), "name": name} for name in files]
        keys = self.call("list_files", entries, entries[0]["key"] if len(files) == 1 else "")
        read = [self.send("read_file", key, file)["key"] for key, file in zip(keys, files.values(), strict=True) if key]
        self.do("refresh")
        return read

    def open(self, file: Path) -> str:
        return self.add({f"{secrets.token_hex(4)}.jpg": file})[0]

    def do(self, name: str, event: dict[str, Any] | None = None, tab: str = "ask", **typed: Any) -> dict[Any, Any]:
        """Fire an event of the page, after setting the components in `typed`. Returns `shown`."""
        wiring = self._events[name]
        self.shown |= typed
        self.client.headers["X-Tab"] = tab
        data = [self.shown[self._names[part]] for part in wiring["inputs"]]
        for part, value in zip(wiring["outputs"], self._run(name, {"data": data, "event_data": event}), strict=True):
            if isinstance(value, dict) and value.get("__type__") == "update":
                self.shown |= value.get("props", {})
                value = value.get("value", self.shown[self._names[part]])
            self.shown[self._names[part]] = value
        return self.shown

    def ask(self, question: str) -> str:
        """The history of answers, as HTML."""
        return self.do("question", question=question)["ask_history"]

    def pick(self, tool: str, *points: tuple[float, float], **typed: Any) -> dict[Any, Any]:
        return self.do("pick", {"points": points, "zoom": 1}, tool=tool, **typed)

    def save(self, name: str, **typed: Any) -> str:
        """The content of the file that an event saves."""
        return self.do(name, **typed)["browser"]["file"]["content"]

    def _run(self, name: str, body: dict[str, Any]) -> list[Any]:
        reply = self.client.post(f"gradio_api/run/{name}", json=body | {"session_hash": self._session}).json()
        if "error" in reply:
            raise MedVQAError(reply["error"])
        return reply["data"]
