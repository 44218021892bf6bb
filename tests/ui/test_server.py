"""Privacy, limits and the ways to start, over HTTP on loopback."""

import base64
import gc
import io
import logging
import mimetypes
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gradio as gr
import httpx
import numpy as np
import pytest
import uvicorn
from fastapi import FastAPI
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image

from benchmarks.running import Visitor
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.teaching.cases import EXAMPLES
from medvqa.ui.demo import Demo
from medvqa.ui.settings import Settings
from tests.ui.conftest import serving, wait_until

ROOT = Path(__file__).parents[2]


def client_of(url, **options):
    return Client(url, verbose=False, analytics_enabled=False, **options)


@pytest.fixture(scope="module")
def client(server):
    return client_of(server.url)


@pytest.fixture
def audited():
    """What the process opens or connects to while the list is in use."""
    events, listening = [], [True]
    wanted = ("socket.connect", "socket.getaddrinfo", "open")
    sys.addaudithook(lambda event, arguments: listening and event in wanted and events.append((event, arguments)))
    yield events
    listening.clear()


def written_files(audited):
    written = [arguments[0] for event, arguments in audited if event == "open" and arguments[2] & 3]
    return [path for path in written if "__pycache__" not in str(path) and not isinstance(path, int)]


def assert_closed(url):
    path = EXAMPLES[2].path
    for route in (f"file={path}", f"file={url}config", "proxy=x", "deep_link?session_hash=x", "runs"):
        assert httpx.get(f"{url}gradio_api/{route}").json() == {"error": "There is no such page."}
    assert httpx.post(f"{url}gradio_api/component_server/").status_code == 404


def test_the_named_endpoint(client, model, tmp_path):
    photo = handle_file(EXAMPLES[1].path)
    expected = model.read(EXAMPLES[1].path).ask(GRADE_QUESTION).to_dict()
    assert client.predict(photo, GRADE_QUESTION, api_name="/ask") == expected
    assert client.predict(photo, "Any exudates here?", "fovea", api_name="/ask")["value"] == "no"
    Image.fromarray(np.pad(np.full((100, 35), 255, np.uint8), ((0, 0), (65, 0)))).save(mask := tmp_path / "mask.png")
    assert client.predict(photo, "Any exudates here?", handle_file(mask), api_name="/ask")["value"] == "yes"
    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/ask"]


def test_a_visitor_cannot_make_the_server_read_its_own_files(client, server):
    path = str(EXAMPLES[2].path)
    with pytest.raises(AppError, match="opens no path"):
        client.predict(path, GRADE_QUESTION, api_name="/ask")
    with pytest.raises(AppError, match="isn't known"):
        client.predict(handle_file(path), "Any exudates here?", path, api_name="/ask")
    assert_closed(server.url)


def test_a_url_is_never_fetched(client, server, monkeypatch):
    fetched = []
    for name in ("async_ssrf_protected_download", "ssrf_protected_download"):
        monkeypatch.setattr(f"gradio.processing_utils.{name}", lambda *arguments, **_: fetched.append(arguments))
    url = f"{server.url}favicon.ico"
    with pytest.raises(AppError, match="fetches no URL"):
        client.predict(handle_file(url), GRADE_QUESTION, api_name="/ask")
    visitor = Visitor(server.url)
    with pytest.raises(MedVQAError, match="Open a photo first"):
        visitor.ask({"path": url, "meta": {"_type": "gradio.FileData"}})
    assert not fetched


def test_the_server_contacts_no_host_and_writes_and_logs_nothing(model, audited, caplog, capfd):
    exif = Image.Exif()
    exif[270] = "Jane Doe"
    Image.open(EXAMPLES[2].path).save(file := io.BytesIO(), "JPEG", exif=exif, quality=95)
    caplog.set_level(logging.INFO)
    audited.clear()
    with serving(model) as server:
        visitor = Visitor(server.url)
        visitor.add({"Jane Doe.jpg": file.getvalue()})
        visitor.ask("Does Jane Doe have exudates?")
        with pytest.raises(MedVQAError, match="limit"):
            visitor.ask("Jane " * 200)
        visitor.save("report")
        visitor.upload(file.getvalue() * 9)
    assert b"Jane" not in base64.b64decode(visitor.shown["picture"].partition(",")[2])
    assert "Jane" not in caplog.text + "".join(capfd.readouterr())
    hosts = {arguments[0] for event, arguments in audited if event == "socket.getaddrinfo"}
    hosts |= {arguments[1][0] for event, arguments in audited if event == "socket.connect"}
    assert hosts == {"127.0.0.1"}
    assert written_files(audited) == []


def test_a_plain_mount_has_the_guards_and_the_clean_up(model, audited, free_port):
    demo = Demo(Settings(upload_seconds=2), loaded=(model, None))
    app = gr.mount_gradio_app(FastAPI(), demo, "/eyes")
    host = uvicorn.Server(uvicorn.Config(app, port=free_port, log_level="warning"))
    threading.Thread(target=host.run, daemon=True).start()
    try:
        wait_until(lambda: host.started)
        url = f"http://127.0.0.1:{free_port}/eyes/"
        assert_closed(url)
        assert "default-src 'self'" in httpx.get(url).headers["Content-Security-Policy"]
        assert httpx.get(f"{url}config").json()["run_history"] is False
        client = client_of(url)
        audited.clear()
        assert client.predict(handle_file(EXAMPLES[0].path), GRADE_QUESTION, api_name="/ask")["value"] == "0"
        Visitor(url).upload(b"never used")
        wait_until(lambda: demo.shared.uploads.held_bytes == 0)
        assert written_files(audited) == []
    finally:
        host.should_exit = True


def test_gradio_app_py_serves_the_guarded_page_behind_a_proxy(free_port):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        proxy = f"http://127.0.0.1:{unused.getsockname()[1]}"
    environment = {name: value for name, value in os.environ.items() if name.lower() != "no_proxy"}
    environment |= {"HTTP_PROXY": proxy, "http_proxy": proxy, "GRADIO_SHARE": "True"}
    command = [Path(sys.executable).with_name("gradio"), "app.py", "--", "--port", str(free_port)]
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, start_new_session=True) as server:
        try:
            assert any(line.startswith(b"medvqa is at http://127.0.0.1") for line in server.stdout)
            assert_closed(f"http://127.0.0.1:{free_port}/")
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def test_the_page_is_built_without_torch_and_the_report_without_gradio():
    check = "import sys, medvqa.ui.report; assert 'gradio' not in sys.modules; import app; app.demo.launch"
    subprocess.run([sys.executable, "-c", f"{check}; assert 'torch' not in sys.modules"], cwd=ROOT, check=True)


def test_scripts_keep_their_type_where_the_system_calls_them_text(model):
    for suffix in (".js", ".css"):
        mimetypes.add_type("text/plain", suffix)
    with serving(model) as server:
        assets = re.findall(r'"\./(assets/[^"]+)"', httpx.get(server.url).text)
        kinds = {httpx.get(server.url + asset).headers["Content-Type"].partition(";")[0] for asset in assets}
    assert {kind.partition("/")[2] for kind in kinds} == {"javascript", "css"}


def test_another_sites_name_is_refused(server):
    assert httpx.get(server.url, headers={"Host": "other.invalid"}).status_code == 403


def test_a_password(model):
    with serving(model, password="clé") as server, httpx.Client(base_url=server.url) as browser:
        assert browser.post("login", data={"username": "anyone", "password": "wrong"}).status_code == 400
        assert browser.get("config").status_code == 401
        for route in ("upload", "run/pulse", "queue/join", "call/read_file"):
            assert browser.post(f"gradio_api/{route}", json={"data": []}).status_code == 401
        client = client_of(server.url, auth=("anyone", "clé"))
        assert client.predict(handle_file(EXAMPLES[0].path), GRADE_QUESTION, api_name="/ask")["value"] == "0"


def start_upload(url, length):
    connection = socket.create_connection((httpx.URL(url).host, httpx.URL(url).port), timeout=30)
    headers = f"Host: localhost\r\nContent-Type: multipart/form-data; boundary=x\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(f"POST /gradio_api/upload HTTP/1.1\r\n{headers}--x\r\n".encode())
    return connection


def reply_on(connection):
    reply = b""
    with connection:
        while b"}" not in reply:
            reply += connection.recv(4096)
    return reply


def test_a_huge_upload_is_refused_before_it_is_sent(server):
    assert b"over the limit" in reply_on(start_upload(server.url, 200_000_000))


def test_a_stalled_upload_times_out_and_busy_is_a_sentence(model):
    photo = EXAMPLES[0].path
    with serving(model, stall_seconds=0.5, max_upload_bytes=int(1.5 * photo.stat().st_size)) as server:
        assert b"stalled" in reply_on(start_upload(server.url, 1000))
        assert server.shared.uploads.held_bytes == 0
        Visitor(server.url).upload(photo)
        with pytest.raises(AppError, match=r"^The server is busy, so try again in a moment\.$"):
            client_of(server.url).predict(handle_file(photo), GRADE_QUESTION, api_name="/ask")


def test_a_launched_server_deletes_idle_visits_closed_pages_and_unused_uploads(model):
    with serving(model, idle_seconds=6, closed_seconds=1, upload_seconds=2) as server:
        idle, closed = Visitor(server.url), Visitor(server.url)
        closed.call("leave", closed.client.headers["X-Visit"])
        idle.add({"Jane Doe.jpg": EXAMPLES[0].path})
        unused = idle.upload(b"never used")
        visits = server.shared.visits
        photo = weakref.ref(visits.find(idle.client.headers["X-Visit"]).worklist.current.photo)

        def copies():
            return str([list(session.components) for session in list(server.state_holder.session_data.values())])

        assert "Jane Doe" in copies()
        wait_until(lambda: not visits.all() and "Jane Doe" not in copies())
        gc.collect()
        assert photo() is None
        for visitor, cause in ((idle, "idle for 6 seconds"), (closed, "left for")):
            with pytest.raises(MedVQAError, match=cause):
                visitor.ask("Any exudates?")
        with pytest.raises(MedVQAError, match="send the file again"):
            server.shared.uploads.take(unused)


def test_a_request_that_is_tried_again_runs_once(server):
    visitor = Visitor(server.url)
    visitor.open(EXAMPLES[0].path)
    visitor.client.headers["X-Request"] = "the same"
    for _ in range(2):
        shown = visitor.pick("add lesion", (400, 720))
    assert shown["undo"].endswith("(1)")


def test_visitors_who_upload_the_same_file_at_once_each_get_their_answer(server):
    def consult(_):
        visitor = Visitor(server.url)
        visitor.open(EXAMPLES[1].path)
        return visitor.ask("Any exudates in the fovea?")

    with ThreadPoolExecutor(4) as pool:
        [history] = set(pool.map(consult, range(4)))
    assert history.count('data-value="no"') == 1
