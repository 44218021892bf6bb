"""`make run` on machines whose `python3` is too old, with stand-ins for the interpreters."""

import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")
ROOT = Path(__file__).parent.parent
INTERPRETER = """#!/bin/sh
case "$1 $2" in
  -c*) exit {too_old} ;;
  "-m pip") [ "$5" = pyjpegls ] && [ -e no-compiler ] && exit 1 ;;
  "-m venv") [ "$3" = --clear ] && rm -rf .venv; mkdir -p .venv/bin; cp "$0" .venv/bin/python ;;
esac
echo "{version} $*" >> calls
"""


@pytest.fixture
def checkout(tmp_path):
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "bin").mkdir()
    for tool in ("make", "rm", "mkdir", "cp", "touch"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    install(tmp_path / "bin/python3", "3.14")
    return tmp_path


def install(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(INTERPRETER.format(version=version, too_old=int(version == "3.14")))
    path.chmod(0o755)


def make(checkout, *options):
    """Its error output, and what the interpreters were asked to do."""
    (calls := checkout / "calls").write_text("")
    environment = {"PATH": str(checkout / "bin")}
    done = subprocess.run(["make", "run", *options], cwd=checkout, env=environment, capture_output=True, text=True)
    return done.stderr, calls.read_text().splitlines()


def test_too_old_a_python_is_named_and_leaves_nothing_behind(checkout):
    errors, calls = make(checkout)
    assert "needs Python 3.15 or later" in errors
    assert calls == []
    assert not (checkout / ".venv").exists()


def test_a_newer_python_is_found_and_replaces_a_broken_environment_once(checkout):
    install(checkout / "bin/python3.15", "3.15")
    install(checkout / ".venv/bin/python", "3.14")
    (checkout / ".venv/app-installed").touch()
    calls = ["-m venv --clear .venv", "-m pip install -e .", "-m pip install --quiet pyjpegls", "app.py"]
    assert make(checkout) == ("", [f"3.15 {call}" for call in calls])
    assert make(checkout) == ("", ["3.15 app.py"])


def test_the_app_runs_where_the_jpeg_ls_decoder_cannot_be_compiled(checkout):
    install(checkout / "bin/python3.15", "3.15")
    (checkout / "no-compiler").touch()
    assert make(checkout)[1][-2:] == ["3.15 -m pip install -e .", "3.15 app.py"]


def test_a_build_of_torch_can_be_chosen(checkout):
    install(checkout / "bin/python3.15", "3.15")
    *_, torch, package, _, _ = make(checkout, "TORCH=cpu")[1]
    assert torch.endswith("--index-url https://download.pytorch.org/whl/cpu")
    assert package == "3.15 -m pip install -e ."
    assert make(checkout, "TORCH=cpu") == make(checkout) == ("", ["3.15 app.py"])
