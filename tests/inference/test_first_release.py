"""The first release's own checkpoint, taken from the history, in today's code."""

import subprocess
from pathlib import Path

import pytest

import medvqa
from medvqa.teaching.cases import EXAMPLES

RELEASE = "6396c2f"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", "--output", folder / "weights.tar", f"{RELEASE}:medvqa/weights"]
    if subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True).returncode:
        pytest.skip(f"needs a clone with the commit {RELEASE}")
    subprocess.run(["tar", "-xf", "weights.tar"], cwd=folder, check=True)
    return medvqa.load(folder, device="cpu")


def test_it_opens_and_answers(first):
    assert first.version == "grounded-b7381b00be"
    readings = [first.read(case.path) for case in EXAMPLES]
    assert [reading.ask("What is the DME grade?").value for reading in readings] == ["0", "1", "2"]
    assert [reading.ask("Any exudates near the fovea?").value for reading in readings] == ["no", "no", "yes"]


def test_what_it_has_no_weights_for_is_declined_by_name(first):
    summary = first.read(EXAMPLES[0].path).summary
    assert summary.referable.value is None
    assert "no weights for referable" in summary.referable.text
