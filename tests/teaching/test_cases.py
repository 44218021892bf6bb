import shutil
from unittest.mock import create_autospec

import huggingface_hub
import numpy as np
import pytest
from PIL import Image

from medvqa.cli.space import push_space, write_space
from medvqa.errors import MedVQAError
from medvqa.teaching.cases import EXAMPLES, load_cases


@pytest.fixture
def folder(tmp_path):
    (cases := tmp_path / "cases").mkdir()
    shutil.copy(EXAMPLES[1].path, cases / "Jane Doe.JPG")
    Image.fromarray(np.pad(np.full((20, 20), 255, np.uint8), 40)).save(cases / "mask.png")
    (cases / "grades.csv").write_text(
        "\ufeffImage ;Grade;mask\r\nJane Doe.JPG;1;mask.png\r\nJane Doe.JPG;;\r\n", encoding="utf-8"
    )
    (cases / "CREDIT.txt").write_text("Our clinic")
    return cases


def test_a_teachers_folder(folder):
    cases = load_cases(folder)
    assert [(case.title, case.grade, bool(case.mask), case.credit) for case in cases] == [
        ("Case 1", 1, True, "Our clinic"),
        ("Case 2", None, False, "Our clinic"),
    ]


@pytest.mark.parametrize(
    ("row", "cause"), [("Jane Doe.JPG,3", "Row 2.*isn't 0, 1, 2"), ("gone.jpg,1", "Row 2.*not found")]
)
def test_a_wrong_row_is_named(folder, row, cause):
    (folder / "grades.csv").write_text(f"image,grade\n{row}\n")
    with pytest.raises(MedVQAError, match=cause):
        load_cases(folder)


def test_idrid_gives_only_photos_the_model_never_saw(data):
    cases = load_cases(data / "idrid")
    assert len(cases) == 130
    assert {case.path.parent.name for case in cases} == {"b. Testing Set"}


def test_a_space_takes_cases_along_without_names_or_corners(folder, tmp_path):
    write_space(space := tmp_path / "space", cases=folder)
    cases = load_cases(space / "cases")
    assert [(case.grade, bool(case.mask), case.credit) for case in cases] == [
        (1, True, "Our clinic"),
        (None, False, "Our clinic"),
    ]
    assert not any(b"Jane" in path.read_bytes() or "Jane" in path.name for path in (space / "cases").iterdir())
    assert np.asarray(Image.open(EXAMPLES[1].path))[:120, :200].max() > 200  # burnt-in text
    assert np.asarray(Image.open(cases[0].path))[:120, :200].max() < 10
    assert "Our clinic" in (space / "README.md").read_text()
    assert "gradio" in (space / "requirements.txt").read_text()
    with pytest.raises(MedVQAError, match="isn't empty"):
        write_space(space)


def test_pushing_creates_a_gradio_space_and_uploads_the_folder(tmp_path, monkeypatch):
    hub = create_autospec(huggingface_hub.HfApi)
    monkeypatch.setattr(huggingface_hub, "HfApi", hub)
    push_space(tmp_path, "me/demo")
    hub.return_value.create_repo.assert_called_once_with(
        "me/demo", repo_type="space", space_sdk="gradio", exist_ok=True
    )
    assert hub.return_value.upload_folder.call_args.kwargs["folder_path"] == tmp_path
