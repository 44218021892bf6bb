"""The shipped model on the example photos, hidden or drawn on as clinics do."""

import cv2
import numpy as np
import pytest
from pydicom.dataset import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from medvqa.answers.claim import ANSWERABLE_FROM
from medvqa.answers.query import Finding
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.overlay import layers_of
from medvqa.teaching.cases import EXAMPLES
from train.grounded.audit.spoiling import SPOILINGS
from train.grounded.vision.impostors import ultra_widefield

DISC, FOVEA = np.array([225.0, 645]), np.array([706.0, 700])
IN_REGION = "Are there hard exudates in this region?"


@pytest.fixture(scope="module")
def pixels():
    return [open_photo(case.path).pixels for case in EXAMPLES]


def spoilt(model, photo, name):
    return model.read(SPOILINGS[name](photo, DISC, FOVEA, np.random.default_rng(0)))


@pytest.mark.parametrize("light", [0.03, 0.08])
def test_a_deep_shadow_is_unreadable_out_to_its_edge(model, pixels, light):
    cover = cv2.circle(np.zeros(pixels[0].shape[:2], np.float32), FOVEA.astype(int).tolist(), 380, 1 - light, -1)
    reading = model.read((pixels[0] * (1 - cv2.GaussianBlur(cover, (0, 0), 15))[..., None]).astype(np.uint8))
    for x, y in FOVEA + 270 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]):
        answer = reading.ask(IN_REGION, (x, y, 50))
        assert answer.value is None and "shadow" in answer.text


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("blurred", "blurred"),
        ("the macula's half blurred", "blurred"),
        ("glare on the macula", "glare"),
        ("a shadow on the macula", "shadow"),
    ],
)
def test_a_hidden_macula_is_hatched_and_never_reassuring(model, pixels, name, cause):
    reading = spoilt(model, pixels[0], name)
    for question in (GRADE_QUESTION, "Are there hard exudates in this image?", "How many exudates are in the macula?"):
        answer = reading.ask(question)
        assert answer.value is None and cause in answer.text
        assert 0 < answer.answerability < ANSWERABLE_FROM
    assert any(layer.style == "hatched" for layer in layers_of(reading, answer))
    assert spoilt(model, pixels[2], name).ask(GRADE_QUESTION).value in (None, "2")


def test_the_readable_part_of_a_poor_photo_is_still_answered(model, pixels):
    healthy, diseased = (spoilt(model, photo, "glare on the macula") for photo in pixels[:2])
    assert healthy.ask(IN_REGION, "circle:600,250,110").value == "no"
    assert healthy.ask(IN_REGION, "circle:706,700,110").value is None
    assert diseased.ask("Are there hard exudates in this image?").value == "yes"


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("a yellow arrow", Finding.MARKS),
        ("a white timestamp", Finding.MARKS),
        ("three reflections", Finding.REFLECTIONS),
    ],
)
def test_what_is_not_in_the_eye_is_outlined_and_leaves_the_grade_alone(model, pixels, name, finding):
    for grade, photo in enumerate(pixels):
        reading = spoilt(model, photo, name)
        assert reading.ask(GRADE_QUESTION).value == str(grade)
        assert reading.mask(finding).any()


def test_without_the_disc_there_is_no_grade_but_exudates_are_still_found(model, pixels):
    reading = spoilt(model, pixels[2], "the disc cropped away")
    assert reading.ask(GRADE_QUESTION).value is None
    assert reading.ask("Are there hard exudates in this image?").value == "yes"


@pytest.mark.parametrize("veil", [(235, 190, 200), (200, 195, 190), (230, 200, 160)])
def test_a_thick_pale_veil_is_called_haze_and_not_another_kind_of_picture(model, pixels, veil):
    photo = pixels[0]
    veiled = (0.08 * photo + 0.92 * np.multiply(veil, photo[..., :1] > 15)).astype(np.uint8)
    answer = model.read(veiled).ask(GRADE_QUESTION)
    assert answer.value is None and "hazy" in answer.text


def test_swapped_colours_are_named(model, pixels):
    assert "swapped" in model.read(np.ascontiguousarray(pixels[2][..., ::-1])).ask(GRADE_QUESTION).text


def test_a_wide_picture_or_a_gapless_montage_gets_no_grade(model, pixels):
    tiles = [photo[260:1150, 130:1150] for photo in (pixels[0], pixels[0][:, ::-1], pixels[2], pixels[0][::-1])]
    retinas = [cv2.resize(photo, (448, 448), interpolation=cv2.INTER_AREA) for photo in pixels]
    wide = [cv2.resize(ultra_widefield(retinas, np.random.default_rng(seed)), None, fx=3, fy=3) for seed in range(3)]
    for picture in (np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])]), *wide):
        try:
            answer = model.read(picture).ask(GRADE_QUESTION)
        except MedVQAError as error:
            assert "more than one" in str(error)
        else:
            assert answer.value is None and "ultra-widefield picture or a montage" in answer.text


def test_a_dicom_file_that_names_the_other_eye_is_followed_and_queried(model, pixels, tmp_path):
    file = Dataset()
    file.SOPClassUID, file.ImageLaterality = SecondaryCaptureImageStorage, "R"
    file.set_pixel_data(pixels[0], "RGB", 8)
    file.save_as(tmp_path / "eye.dcm", enforce_file_format=True, implicit_vr=False)
    answer = model.read(tmp_path / "eye.dcm").ask("Which eye is this?")
    assert answer.value == "right" and "looks like a left eye" in answer.text
