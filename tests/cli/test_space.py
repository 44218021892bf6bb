"""`medvqa space`, with a stand-in for Hugging Face on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import HfApi, constants

from medvqa.cli.commands import main


@pytest.fixture
def hub(monkeypatch):
    """Answers each request with its `status`, and keeps what was posted and uploaded."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = {"url": f"{constants.ENDPOINT}/spaces/me/eyes"} if server.status == 200 else {"error": "Its words."}
            self.send_response(server.status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_POST(self):
            server.posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        def log_message(self, *_):
            pass

    def upload_folder(_, folder_path, **options):
        server.uploaded = options | {"files": {path.name for path in folder_path.iterdir()}}

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.status, server.posted = 200, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(HfApi, "upload_folder", upload_folder)
    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setenv("no_proxy", "*")
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(("options", "hardware"), [([], "zero-a10g"), (["--hardware", "cpu"], "cpu-basic")])
def test_a_push_asks_for_zero_gpu_unless_told_otherwise(hub, tmp_path, options, hardware):
    assert main(["space", str(tmp_path / "new/space"), "--push", "me/eyes", *options]) == 0
    assert (hub.posted[0]["hardware"], hub.posted[0]["sdk"]) == (hardware, "gradio")
    assert hub.uploaded["files"] == {"LICENSE", "README.md", "app.py", "medvqa", "requirements.txt"}
    assert "cases/*" in hub.uploaded["delete_patterns"]
    assert "MIT License" in (tmp_path / "new/space/LICENSE").read_text()


@pytest.mark.parametrize(
    ("status", "cause"),
    [(401, "hf auth login"), (402, "paid plan"), (403, "write access"), (429, "too many"), (500, "try again later")],
)
def test_a_refused_push_gives_its_own_cause_and_leaves_nothing(hub, tmp_path, capsys, status, cause):
    hub.status = status
    assert main(["space", str(tmp_path / "space"), "--push", "me/eyes", "--hardware", "cpu"]) == 2
    message = capsys.readouterr().err
    assert cause in message and "Its words." in message and ("hf auth login" in message) == (status == 401)
    assert not list(tmp_path.iterdir())


def test_offline_and_signed_out_are_told_apart(hub, tmp_path, capsys, monkeypatch, free_port):
    command = ["space", str(tmp_path), "--push", "me/eyes"]
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{free_port}")
    assert main(command) == 2 and "can't be reached" in capsys.readouterr().err
    monkeypatch.setattr("huggingface_hub.get_token", lambda: None)
    assert main(command) == 2 and "Nobody is signed in" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_nothing_half_written(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", full)
    assert main(["space", str(tmp_path / "space")]) == 2
    assert not list(tmp_path.iterdir())
