"""The product works away from the checkout: from its wheel, and as a Space."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import httpx
from gradio_client import Client, handle_file

from medvqa.cli.space import write_space
from medvqa.teaching.cases import EXAMPLES

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_the_whole_package_and_answers(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "medvqa", source / "medvqa", ignore=shutil.ignore_patterns("__pycache__"))
    expected = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())
        wheel.extractall(site := tmp_path / "site")
    command = [sys.executable, "-m", "medvqa", "ask", "medvqa/examples/grade-2-simulated.jpg", "DME grade?", "--json"]
    done = subprocess.run(command, cwd=site, check=True, capture_output=True, text=True)
    assert json.loads(done.stdout)["value"] == "2"
    assert len(done.stderr.splitlines()) <= 1, "more than the line that names the device"


def test_a_space_folder_serves_and_answers(tmp_path, free_port):
    (cases := tmp_path / "cases").mkdir()
    (cases / "grades.csv").write_text(f"image,grade\n{EXAMPLES[0].path},0\n")
    write_space(space := tmp_path / "space", cases=cases)
    shutil.rmtree(cases)
    assert re.match(r"---\n(.*\n)*sdk: gradio\n(.*\n)*app_file: app.py\n", (space / "README.md").read_text())
    command = [sys.executable, space / "app.py", "--host", "127.0.0.1"]
    environment = {**os.environ, "SPACE_ID": "me/demo", "GRADIO_SERVER_PORT": str(free_port)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            url = f"http://127.0.0.1:{free_port}/"
            for _ in range(240):
                try:
                    page = httpx.get(url).text
                    break
                except httpx.TransportError:
                    assert server.poll() is None
                    time.sleep(0.5)
            assert "Uploads go to a public server" in page
            answer = Client(url, analytics_enabled=False).predict(
                handle_file(EXAMPLES[1].path), "DME grade?", api_name="/ask"
            )
            assert answer["value"] == "1"
        finally:
            server.kill()
