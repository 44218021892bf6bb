"""The shipped model, through the public interface."""

import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.findings import Correction
from medvqa.overlay import draw_overlay
from medvqa.retina.quality import Flaw
from medvqa.retina.view import VIEW_PX
from medvqa.teaching.cases import EXAMPLES
from train.grounded.vision.degradations import DEGRADATIONS
from train.grounded.vision.impostors import LEFT_OUT_KINDS

IN_PHOTO = "Are there hard exudates in this image?"
IN_REGION = "Are there hard exudates in this region?"
FOVEA, DISC = (706, 700), (225, 645)  # of the example photo


@pytest.fixture(scope="module")
def readings(model):
    return [model.read(case.path) for case in EXAMPLES]


@pytest.fixture(scope="module")
def pixels():
    return [open_photo(case.path).pixels for case in EXAMPLES]


@pytest.mark.parametrize(
    ("question", "region", "values"),
    [
        (GRADE_QUESTION, None, ["0", "1", "2"]),
        ("DMO grade pls", None, ["0", "1", "2"]),
        ("Is there DME?", None, ["0", "1", "2"]),
        ("Why this grade?", None, ["0", "1", "2"]),
        (IN_PHOTO, None, ["no", "yes", "yes"]),
        ("any hard exudtes?", None, ["no", "yes", "yes"]),
        ("Are there hard exudates in the fovea?", None, ["no", "no", "yes"]),
        ("Are there hard exudates in the fovea?", "whole", ["no", "no", "yes"]),
        ("Is the fovea free of exudates?", None, ["yes", "yes", "no"]),
        ("HEx temporally?", None, ["no", "yes", "yes"]),
        ("exudates near the ONH?", None, ["no", "no", "no"]),
        (IN_REGION, "circle:1100,600,120", ["no", "yes", "yes"]),
        (IN_REGION, "circle:600,1150,120", ["no", "no", "no"]),
        ("Any exudates?", "fovea", ["no", "no", "yes"]),
        (IN_REGION, " Nasal ", ["no", "no", "no"]),
        ("Are there optic discs in this region?", "circle:230,650,60", ["yes"] * 3),
        ("Are there optic discs in this region?", "circle:1000,700,200", ["no"] * 3),
        ("Which eye is this?", None, ["left"] * 3),
        ("Where is the optic disc?", None, ["left"] * 3),
    ],
)
def test_the_examples(readings, question, region, values):
    answers = [reading.ask(question, region) for reading in readings]
    assert [answer.value for answer in answers] == values
    assert all(answer.answerability > 0.5 and answer.text.startswith(answer.understood) for answer in answers)


def test_measurements(readings):
    healthy, mild, _ = readings
    assert healthy.ask("How many exudates are there?").value == "0"
    assert 4 <= int(mild.ask("How many exudates are there?").value) <= 96  # four clusters of 24 flecks
    assert mild.ask("Where are the exudates?").value.split()[0] == "temporal"
    assert 1.6 <= float(mild.ask("How far is the nearest exudate from the fovea?").value) <= 2.1
    assert 0.03 <= float(mild.ask("What area do the exudates cover?").value) <= 0.3


def test_edema_is_never_denied(readings):
    text = readings[0].ask("Does this patient have macular oedema?").text
    assert all(words in text for words in ("risk grade 0", "needs OCT"))


@pytest.mark.parametrize(
    "question",
    [
        "Is the edema centre-involving?",
        "What is the diabetic retinopathy grade?",
        "Should I inject anti-VEGF?",
        "Will she go blind?",
        "Is there glaucoma?",
        "Are there exudates along the arcades?",
        "What are hard exudates?",
        "Is the fovea spared?",
        "asdf qwer zxcv",
        "黄斑に白斑はありますか",
    ],
)
def test_other_questions_are_declined_with_what_can_be_asked(readings, question):
    answer = readings[2].ask(question)
    assert (answer.value, answer.confidence) == (None, None)
    assert answer.answerability < 0.5
    assert "You can ask" in answer.text


def test_soft_exudates_are_not_hard_ones(readings):
    answer = readings[2].ask("Are there soft exudates?")
    assert answer.value != "yes"
    assert "cotton-wool spots" in answer.text


@pytest.mark.parametrize(
    ("question", "region", "cause"),
    [
        (" \n\u200b", None, "question is empty"),
        ("exudates? " * 60, None, "limit is 500"),
        (IN_REGION, None, "no region was chosen"),
        (IN_REGION, "circle:1,2", "three numbers"),
        (IN_REGION, "circle:1,2,nan", "radius above 0"),
        (IN_REGION, "makula", "isn't known"),
        (IN_REGION, "absent.png", "not found"),
    ],
)
def test_unusable_input_names_its_cause(readings, question, region, cause):
    with pytest.raises(MedVQAError, match=cause):
        readings[0].ask(question, region)


def test_a_mask_of_any_size_is_a_region(readings, tmp_path):
    mask = cv2.circle(np.zeros((200, 200), np.uint8), (156, 85), 17, 255, -1)
    Image.fromarray(mask).save(tmp_path / "mask.png")
    assert readings[1].ask(IN_REGION, tmp_path / "mask.png").value == "yes"
    assert readings[1].ask(IN_REGION, mask[:, ::-1] > 0).value == "no"


@pytest.mark.parametrize("kind", LEFT_OUT_KINDS)
def test_kinds_of_picture_left_out_of_training_are_declined(model, pixels, kind):
    answer = model.read(kind(pixels, np.random.default_rng(1))).ask(IN_PHOTO)
    assert answer.value is None
    assert "colour fundus photograph" in answer.text


@pytest.mark.parametrize(("name", "cause"), [("blurred", "blurred"), ("dark", "dark"), ("washed out", "glare|hazy")])
def test_a_spoilt_photo_never_gets_no(model, pixels, name, cause):
    reading = model.read(DEGRADATIONS[name](pixels[0], np.random.default_rng(0)))
    for answer in map(reading.ask, (IN_PHOTO, GRADE_QUESTION)):
        assert answer.value is None and re.search(cause, answer.text)


def test_red_free_and_tiny_photos_are_declined_with_the_cause(model, pixels):
    assert model.read(np.ascontiguousarray(pixels[2][..., [1, 1, 1]])).flaw is Flaw.NO_COLOUR
    assert model.read(pixels[2] * np.uint8([0, 1, 0])).flaw is Flaw.NO_COLOUR
    assert model.read(cv2.resize(pixels[2], (300, 300), interpolation=cv2.INTER_AREA)).flaw is Flaw.SMALL


def test_what_is_out_of_the_picture_is_not_ruled_out(model, pixels, readings):
    reading = model.read(np.ascontiguousarray(pixels[0][:, :600]))
    for question in (GRADE_QUESTION, "Are there hard exudates in the fovea?", "Is the macula free of exudates?"):
        assert reading.ask(question).value is None
        assert "macula isn't fully in the picture" in reading.ask(question).text
    for region in ("circle:30,30,60", "circle:9000,9000,100"):
        assert readings[0].ask(IN_REGION, region).value is None


def test_landmarks_are_found_and_a_mirror_swaps_the_eye(model, readings, pixels):
    frame, findings = readings[0].view.frame, readings[0].findings
    assert frame.to_photo(*findings.fovea) == pytest.approx(FOVEA, abs=25)
    assert frame.to_photo(*findings.disc) == pytest.approx(DISC, abs=25)
    mirrored = model.read(np.ascontiguousarray(pixels[1][:, ::-1]))
    assert [mirrored.ask(text).value for text in ("Which eye?", "Where are the exudates?")] == ["right", "temporal"]


def test_corrections_change_every_answer_and_leave_the_original(readings):
    healthy, mild, _ = readings
    added = healthy.corrected(Correction("add lesion", 760, 700))
    assert (added.ask(GRADE_QUESTION).value, added.ask("How many exudates?").value) == ("2", "1")
    assert added.ask(IN_PHOTO).corrected
    assert added.corrected(Correction("dismiss lesion", 762, 702)).ask(GRADE_QUESTION).value == "0"
    moved = mild.corrected(Correction("move fovea", 1050, 600))
    assert moved.ask(GRADE_QUESTION).value == "2"
    assert moved.findings.disc_diameter > 1.5 * mild.findings.disc_diameter
    assert (healthy.ask(GRADE_QUESTION).value, mild.ask(GRADE_QUESTION).value) == ("0", "1")
    with pytest.raises(MedVQAError, match="no outlined lesion"):
        healthy.corrected(Correction("dismiss lesion", 760, 700))
    with pytest.raises(MedVQAError, match="outside the retina"):
        healthy.corrected(Correction("move fovea", 5, 5))
    with pytest.raises(dataclasses.FrozenInstanceError):
        healthy.findings = None


def test_the_overlay_draws_lesions_only_where_there_are_some(readings):
    def cyan(reading):
        return (np.asarray(draw_overlay(reading, reading.ask(IN_PHOTO))) == (0, 229, 255)).all(2)[:VIEW_PX]

    assert not cyan(readings[0]).any()
    assert np.percentile(np.nonzero(cyan(readings[1]))[1], 5) > 600  # the healthy photo has faint dots of its own


def test_threads_share_a_model(model, readings):
    with ThreadPoolExecutor(3) as pool:
        together = pool.map(lambda case: model.read(case.path).ask(GRADE_QUESTION), EXAMPLES)
    assert list(together) == [reading.ask(GRADE_QUESTION) for reading in readings]
