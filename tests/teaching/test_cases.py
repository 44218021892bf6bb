import shutil

import numpy as np
import pytest
from PIL import Image

from medvqa.cli.space import write_space
from medvqa.errors import MedVQAError
from medvqa.teaching.cases import EXAMPLES, load_cases, read_cases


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
    ("row", "cause"),
    [
        ("Jane Doe.JPG,3", "isn't 0, 1, 2"),
        ("Jane Doe.JPG,1.5", "isn't 0, 1, 2"),
        ("Jane Doe.JPG,mild", "isn't 0, 1, 2"),
        ("gone.jpg,1", "photo was not found"),
        ("Jane Doe.JPG,1,gone.png", "mask was not found"),
        ("cut.jpg,1", "photo"),
        ("Jane Doe.JPG,1,cut.jpg", "mask"),
        ("Jane Doe.JPG,1,wide.png", "different shape"),
        ("Jane Doe.JPG,2,blank.png", "blank"),
        ("Jane Doe.JPG,0,,yes", "Grade 0 means no exudates"),
        ("Jane Doe.JPG,,,perhaps", "isn't yes, no or empty"),
    ],
)
def test_a_wrong_row_or_a_bad_file_is_named(folder, row, cause):
    (folder / "cut.jpg").write_bytes(EXAMPLES[0].path.read_bytes()[:20_000])
    Image.fromarray(np.pad(np.full((20, 200), 255, np.uint8), 40)).save(folder / "wide.png")
    Image.new("L", (100, 100)).save(folder / "blank.png")
    (folder / "grades.csv").write_text(f"image,grade,mask,exudates\n{row}\n")
    with pytest.raises(MedVQAError, match=f"Row 2 of the cases table: .*{cause}"):
        load_cases(folder)


def test_a_blank_mask_means_no_exudates(folder):
    Image.new("L", (100, 100)).save(folder / "mask.png")
    (folder / "grades.csv").write_text("image,grade,mask\nJane Doe.JPG,0,mask.png\n")
    [case] = load_cases(folder)
    assert not case.exudate_mask().any()


def test_grades_as_people_write_them(folder):
    written = {"2,0": "2", "1.0": "1", "Grade 0": "0", "NA": None, "n/a": None, "": None, "Ungradable": "ungradable"}
    (folder / "grades.csv").write_text("image;grade;mask\n" + "".join(f"Jane Doe.JPG;{cell};NA\n" for cell in written))
    assert [case.reference for case in read_cases(folder)] == list(written.values())


def test_exudates_in_place_of_a_grade(folder):
    rows = "".join(f"Jane Doe.JPG,{cells}\n" for cells in ("Yes,007", "no,007", "NA,NA"))
    (folder / "grades.csv").write_text(f"image,Exudates,patient\n{rows}")
    assert [(case.exudates, case.grade, case.reference, case.patient) for case in read_cases(folder)] == [
        (True, None, None, "007"),
        (False, None, "0", "007"),
        (None, None, None, ""),
    ]
    (folder / "grades.csv").write_text("image,label\nJane Doe.JPG,1\n")
    with pytest.raises(MedVQAError, match="grade .* or exudates"):
        read_cases(folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_credit_from_any_editor(folder, encoding):
    (folder / "CREDIT.txt").write_text("Hôpital Saint-Éloi – © 2024", encoding=encoding)
    assert read_cases(folder)[0].credit == "Hôpital Saint-Éloi – © 2024"


def test_idrid_gives_only_photos_the_model_never_saw(data):
    cases = read_cases(data / "idrid")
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
