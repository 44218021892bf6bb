"""Questions as a grader types them, through the shipped question network, about findings that the test draws."""

from dataclasses import replace

import pytest

from medvqa.answers.wording import SUGGESTIONS
from tests.answers.test_forms import CIRCLE, EYE


@pytest.fixture(scope="module")
def reading(model):
    return replace(EYE, understand=model.questions.meaning_of)


@pytest.mark.parametrize(
    ("question", "region", "value"),
    [
        ("Are there subfoveal exudates?", None, "no"),
        ("Any exudates within 1200 microns of the fovea?", None, "yes"),
        ("Any exudates within one and half disc diameters of the fovea?", None, "yes"),
        ("Any disc haemorrhage?", None, "no"),
        ("What's the DESP maculopathy grade?", None, "England: an M1 criterion is met"),
        ("Where is the optic disc?", CIRCLE, "right"),
        ("What percentage of the macula is covered by exudates?", None, "0.32"),
        ("Describe this photo", None, "right eye, grade 2, referable"),
        ("Is this gradable?", None, "yes"),
        ("What is this?", CIRCLE, "hard exudates"),
        ("Is the macula clear?", None, "no"),
        ("Are these exudates or drusen?", CIRCLE, "hard exudates"),
        ("Is there referable diabetic retinopathy?", None, "yes"),
        ("Are there more than five exudates?", None, "no"),
        ("Are there more exudates above than below?", None, "yes"),
        ("Are there exudates and what is the grade?", None, "yes; 2"),
        ("Poor control, no symptoms. Is this gradable?", None, "yes"),
        ("Is there referable retinopathy or not?", None, "yes"),
        ("Are there no more than five exudates?", None, "yes"),
        ("How many exudates are not in the macula?", None, "1"),
    ],
)
def test_the_question_that_was_asked_is_answered(reading, question, region, value):
    assert reading.ask(question, region).value == value


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("Is there a circinate ring?", "circinate"),
        ("Are there large exudates?", "'large'"),
        ("Are there more exudates or haemorrhages?", "'or'"),
        ("Any exudates in the left eye?", "shows the right eye"),
        ("Is there DME in this region?", "whole eye"),
        ("Is the edema centre-involving?", "OCT"),
        ("What is the diabetic retinopathy grade?", "stage"),
        ("Should I inject anti-VEGF?", "clinician"),
        ("Is there glaucoma?", "isn't assessed"),
    ],
)
def test_a_refusal_has_its_true_reason_and_offers_what_can_be_answered(reading, question, reason):
    refusal = reading.ask(question, CIRCLE)
    assert refusal.value is None and reason in refusal.explanation
    assert reading.ask(refusal.suggestion, CIRCLE).value is not None


@pytest.mark.parametrize(
    ("question", "named"),
    [
        ("Can referable retinopathy be ruled out?", "ruled out"),
        ("Is referable retinopathy absent?", "absent"),
        ("Is the photo of poor quality?", "poor"),
        ("How many quadrants are free of haemorrhages?", "free"),
        ("How many quadrants don't have exudates?", "don't"),
        ("Which quadrants have no exudates?", "no"),
        ("Which quadrant is least affected by exudates?", "least"),
        ("What percentage of the macula is not covered by exudates?", "not"),
        ("Is the nearest exudate not within 1 DD of the fovea?", "not"),
        ("Is the macula not clear?", "not"),
        ("Can we rule referable DR out?", "rule"),
        ("Which quadrant has the lowest number of exudates?", "lowest"),
        ("Which quadrants are clear?", "clear"),
        ("Which quadrants do the exudates spare?", "spare"),
    ],
)
def test_a_negated_question_never_gets_the_answer_to_its_opposite(reading, question, named):
    refusal = reading.ask(question)
    assert refusal.value is None and f"I can't judge '{named}" in refusal.explanation
    assert reading.ask(refusal.suggestion).value is not None


def test_another_language_is_told_so(reading):
    assert "English only" in reading.ask("Gibt es harte Exsudate?").text


def test_follow_ups(reading):
    answer, values = None, []
    for question in ("Any exudates in the macula?", "and superiorly?", "how large?", "what about haemorrhages?"):
        answer = reading.ask(question, after=answer)
        values.append(answer.value)
    assert values == ["yes", "yes", "0.64", "0"]
    assert answer.understood == "How much area do haemorrhages cover in the superior quadrant?"


def test_every_suggested_question_is_answered_with_no_region_chosen(reading):
    assert [question for question in SUGGESTIONS if reading.ask(question).value is None] == []
