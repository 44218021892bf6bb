"""No two answers about a photo contradict each other."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.findings import Correction
from medvqa.overlay import layers_of
from medvqa.region import REGION_NAMES, Circle
from medvqa.teaching.cases import EXAMPLES

IN_REGION = "Are there hard exudates in this region?"
coordinates = st.integers(-50, 950)
circles = st.tuples(coordinates, coordinates, st.integers(1, 300))
corrections = st.lists(
    st.tuples(st.sampled_from(["move fovea", "move disc", "add lesion", "dismiss lesion"]), coordinates, coordinates),
    max_size=3,
)


@pytest.fixture(scope="module", params=["examples", "real photos"])
def readings(request, model):
    if request.param == "examples":
        return [model.read(case.path) for case in EXAMPLES]
    data = request.getfixturevalue("data")
    paths = [*sorted(data.glob("idrid/B*/1*/a*/*.jpg"))[::40], *sorted(data.glob("hei-med/*"))[::15]]
    return [model.read(path) for path in [*paths, data / "no-exudates/chase/Image_02L.jpg"]]


def corrected(reading, changes):
    for action, x, y in changes:
        try:
            reading = reading.corrected(Correction(action, *reading.view.frame.to_photo(x, y)))
        except MedVQAError:
            continue
    return reading


@settings(max_examples=150)
@given(pick=st.integers(0, 1000), changes=corrections, circle=circles, shift=st.tuples(*[st.integers(-40, 40)] * 2))
def test_answers_agree(readings, pick, changes, circle, shift):
    reading = corrected(readings[pick % len(readings)], changes)
    grade = reading.ask(GRADE_QUESTION).value
    whole = reading.ask("Are there hard exudates in this image?").value
    fovea = reading.ask("Are there hard exudates in the fovea?").value
    if grade is not None:
        # Grade 0 is judged on the whole retina, and the fovea's circle alone may be just too poor for a "no".
        allowed = {"0": [("no", "no"), ("no", None)], "1": [("yes", "no")], "2": [("yes", "yes")]}
        assert (whole, fovea) in allowed[grade]
    if fovea == "yes":
        assert (grade, reading.ask("Any exudates in the macula?").value) == ("2", "yes")
    assert (reading.ask("How many exudates are there?").value == "0") == (whole == "no")

    frame, (x, y, radius) = reading.view.frame, circle
    inner = Circle(*frame.to_photo(x, y), radius / frame.scale)
    outer = Circle(*frame.to_photo(x + shift[0], y + shift[1]), (radius + 60) / frame.scale)
    answer = reading.ask(IN_REGION, inner)
    opposite = reading.ask("Is this region free of exudates?", inner).value
    assert opposite == {"yes": "no", "no": "yes", None: None}[answer.value]
    if answer.value == "yes":
        assert (reading.ask(IN_REGION, outer).value, whole) == ("yes", "yes")
        assert (answer.evidence.found & answer.evidence.area).any()
    assert any(layer.kind == "lesions" for layer in layers_of(reading, answer)) == (answer.value == "yes")


def test_the_four_quadrants_cover_the_photo(readings):
    for reading in readings:
        quadrants = [reading.ask(IN_REGION, name).value for name in ("superior", "inferior", "nasal", "temporal")]
        if None not in quadrants:
            assert ("yes" in quadrants) == (reading.ask(IN_REGION, "whole").value == "yes")


@settings(max_examples=100)
@given(
    question=st.text(max_size=60) | st.just(IN_REGION),
    region=st.text(max_size=20)
    | st.from_regex(r"circle:[-0-9.e,]{0,14}", fullmatch=True)
    | st.sampled_from(list(REGION_NAMES)),
)
def test_any_text_ends_in_an_answer_or_our_own_error(readings, question, region):
    try:
        answer = readings[-1].ask(question, region)
    except MedVQAError as error:
        assert str(error).endswith(".")
    else:
        assert answer.text and 0 <= answer.answerability <= 1
