"""Privacy and limits, over HTTP on loopback."""

import base64
import io
import logging
import secrets
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image

from medvqa.answers.reading import GRADE_QUESTION
from medvqa.teaching.cases import EXAMPLES
from medvqa.ui import visits
from tests.ui.conftest import serving


def visitor(server, **options):
    client = httpx.Client(base_url=server.url, headers={"X-Visit": secrets.token_hex(20)}, timeout=120, **options)

    def do(action, file=None, **arguments):
        if file is None:
            return client.post(f"page/do/{action}", json=arguments)
        return client.post(f"page/do/{action}", content=file, headers={"X-Arguments": "{}"})

    return do


@pytest.fixture(scope="module")
def client(server):
    return Client(server.url, verbose=False, analytics_enabled=False)


@pytest.fixture
def audited():
    """What the process opens or connects to while the list is in use."""
    events, listening = [], [True]
    wanted = ("socket.connect", "socket.getaddrinfo", "open")
    sys.addaudithook(lambda event, arguments: listening and event in wanted and events.append((event, arguments)))
    yield events
    listening.clear()


def test_the_named_endpoint(client, model, tmp_path):
    photo = handle_file(EXAMPLES[1].path)
    assert (
        client.predict(photo, GRADE_QUESTION, api_name="/ask")
        == model.read(EXAMPLES[1].path).ask(GRADE_QUESTION).to_dict()
    )
    assert client.predict(photo, "Any exudates here?", "fovea", api_name="/ask")["value"] == "no"
    Image.fromarray(np.pad(np.full((100, 35), 255, np.uint8), ((0, 0), (65, 0)))).save(tmp_path / "mask.png")
    assert (
        client.predict(photo, "Any exudates here?", handle_file(tmp_path / "mask.png"), api_name="/ask")["value"]
        == "yes"
    )


def test_a_visitor_cannot_make_the_server_read_its_own_files(client, server):
    path = str(EXAMPLES[2].path)
    with pytest.raises(AppError, match="opens no path"):
        client.predict(path, GRADE_QUESTION, api_name="/ask")
    with pytest.raises(AppError, match="isn't known"):
        client.predict(handle_file(path), "Any exudates here?", path, api_name="/ask")
    do = visitor(server)
    do("example", index=0)
    assert "isn't known" in do("region", text=path).json()["error"]
    for route in (
        f"gradio_api/file={path}",
        "page/static/%2e%2e/server.py",
        "gradio_api/proxy=x",
        "gradio_api/call/ask",
    ):
        assert httpx.get(server.url + route).status_code == 404


def test_a_url_is_never_fetched(client, server, monkeypatch):
    fetched = []
    for name in ("async_ssrf_protected_download", "ssrf_protected_download"):
        monkeypatch.setattr(f"gradio.processing_utils.{name}", lambda *arguments, **_: fetched.append(arguments))
    url = f"{server.url}page/thumbnail/0"
    with pytest.raises(AppError, match="fetches no URL"):
        client.predict(handle_file(url), GRADE_QUESTION, api_name="/ask")
    assert httpx.get(f"{server.url}gradio_api/file={url}").status_code == 404
    assert not fetched


def test_the_server_contacts_no_host_and_writes_and_logs_nothing(model, audited, caplog, capfd):
    exif = Image.Exif()
    exif[270] = "Jane Doe"
    Image.open(EXAMPLES[2].path).save(file := io.BytesIO(), "JPEG", exif=exif, quality=95)
    caplog.set_level(logging.INFO)
    audited.clear()
    with serving(model) as server:
        do = visitor(server)
        picture = do("open", file.getvalue()).json()["picture"]
        do("ask", text="Does Jane Doe have exudates?")
        httpx.post(
            f"{server.url}gradio_api/upload", files={"files": ("Jane Doe.jpg", file.getvalue() * 9)}
        ).raise_for_status()
    assert b"Jane" not in base64.b64decode(picture.partition(",")[2])
    assert "Jane" not in caplog.text + "".join(capfd.readouterr())
    hosts = {arguments[0] for event, arguments in audited if event == "socket.getaddrinfo"}
    hosts |= {arguments[1][0] for event, arguments in audited if event == "socket.connect"}
    assert hosts == {"127.0.0.1"}
    written = [arguments[0] for event, arguments in audited if event == "open" and arguments[2] & 3]
    assert [path for path in written if "__pycache__" not in str(path) and not isinstance(path, int)] == []


def test_another_sites_name_is_refused(server):
    assert httpx.get(server.url, headers={"Host": "other.invalid"}).status_code == 403


def test_a_password(model):
    with serving(model, password="clé") as server:
        for route in ("", "config", "page/thumbnail/0"):
            assert httpx.get(server.url + route, auth=("", "wrong")).status_code == 401
        assert visitor(server)("example", index=0).status_code == 401
        assert visitor(server, auth=("anyone", "clé"))("example", index=0).status_code == 200
        client = Client(server.url, verbose=False, analytics_enabled=False, httpx_kwargs={"auth": ("", "clé")})
        assert client.predict(handle_file(EXAMPLES[0].path), GRADE_QUESTION, api_name="/ask")["value"] == "0"


def test_a_huge_upload_is_refused_before_it_is_sent(server):
    address = httpx.URL(server.url)
    with socket.create_connection((address.host, address.port), timeout=30) as connection:
        headers = f"Host: localhost\r\nX-Visit: {'a' * 40}\r\nX-Arguments: {{}}\r\nContent-Length: 200000000\r\n\r\n"
        connection.sendall(f"POST /page/do/open HTTP/1.1\r\n{headers}".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_a_full_queue_says_busy_while_questions_go_on(server, monkeypatch):
    do = visitor(server)
    do("example", index=2)
    monkeypatch.setattr(server.state.photos, "capacity", 0)
    refused = visitor(server)("example", index=0)
    assert (refused.status_code, "busy" in refused.json()["error"]) == (503, True)
    assert 'data-value="yes"' in do("ask", text="Any exudates?").json()["slots"]["ask_history"]


def test_photos_in_memory_are_bounded_and_expire(server, monkeypatch):
    monkeypatch.setattr(visits, "MAX_PHOTOS", 1)
    first, second = visitor(server), visitor(server)
    first("example", index=0)
    second("example", index=0)
    assert [do("ask", text="Any exudates?").status_code for do in (first, second)] == [400, 200]
    monkeypatch.setattr(visits, "IDLE_MINUTES", 0)
    server.state.visits.sweep()
    assert len(server.state.visits) == 0


def test_visitors_who_upload_the_same_file_at_once_each_get_their_answer(server):
    def consult(_):
        do = visitor(server)
        do("open", EXAMPLES[1].path.read_bytes())
        return do("ask", text="Any exudates in the fovea?").json()["slots"]["ask_history"]

    with ThreadPoolExecutor(5) as pool:
        [history] = set(pool.map(consult, range(5)))
    assert history.count('data-value="no"') == 1
