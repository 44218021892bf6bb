"""Each kind of question, on findings whose right answers are known by construction."""

import pytest

from medvqa.answers.query import LESIONS
from medvqa.errors import MedVQAError
from medvqa.region import Mask
from tests.answers.scenes import blob, in_photo, scene
from train.grounded.text.notation import format_queries, parse_queries, same_meaning

# A right eye: to the right is nasal, and 3 o'clock.
EYE = scene(
    hard_exudates=[(-0.8, 0), (-1.5, 0.3, 0.1), (-1.4, 0.6), (0.2, 2.5, 0.4)],
    haemorrhages=[(0, -1.5, 0.1), (1.2, 1.0)],
    microaneurysms=[(0.5, 0.1, 0.02)],
    drusen=[(0.3, -0.6)],
    referable=0.9,
)
CIRCLE = (*in_photo(-1.45, 0.45), 90)  # around the second and third exudates


@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("presence of=hard_exudates in=fovea", "yes"),
        ("presence of=hard_exudates in=foveal_centre", "no"),
        ("presence of=hard_exudates in=fovea<1100um", "no"),
        ("presence of=hard_exudates in=fovea<1.2mm", "yes"),
        ("presence of=haemorrhages in=on_disc", "no"),
        ("presence of=haemorrhages in=disc<1dd", "no"),
        ("presence of=haemorrhages in=disc<1.2dd", "yes"),
        ("presence of=haemorrhages in=disc_centre<1.2dd", "no"),
        ("count of=hard_exudates in=fovea>1dd<2dd", "2"),
        ("count of=hard_exudates in=inner_ring&temporal", "1"),
        ("count of=hard_exudates in=outer_ring&nasal", "0"),
        ("count of=hard_exudates in=clock9", "2"),
        ("count of=hard_exudates in=clock10-1", "2"),
        ("count of=haemorrhages in=clock2|clock6", "2"),
        ("count of=hard_exudates in=macula&upper_half&outside_fovea", "2"),
        ("count of=hard_exudates in=right_half", "1"),
        ("count of=haemorrhages in=quadrants", "superior: 0; inferior: 1; nasal: 1; temporal: 0"),
        ("count of=haemorrhages|microaneurysms", "3"),
        ("count of=haemorrhages+microaneurysms", "haemorrhages: 2; microaneurysms: 1"),
        ("presence of=haemorrhages in=quadrants", "no"),
        ("presence of=haemorrhages in=upper_half+lower_half", "yes"),
        ("presence of=hard_exudates+cotton_wool_spots", "no"),
        ("presence of=hard_exudates|cotton_wool_spots", "yes"),
        ("absence of=lesions in=macula", "no"),
        ("absence of=lesions in=foveal_centre", "yes"),
        ("count of=hard_exudates is>3", "yes"),
        ("count of=hard_exudates is>4", "no"),
        ("count of=hard_exudates is>=4", "yes"),
        ("count of=hard_exudates in=upper_half is>lower_half", "yes"),
        ("count of=haemorrhages is>of:hard_exudates", "no"),
        ("most of=hard_exudates", "temporal"),
        ("most of=haemorrhages in=upper_half+lower_half", "equal"),
        ("most of=cotton_wool_spots", "none"),
        ("most of=hard_exudates+haemorrhages in=quadrants", "temporal"),
        ("quadrants of=hard_exudates", "2"),
        ("presence of=hard_exudates size>0.5da", "yes"),
        ("presence of=hard_exudates in=macula size>0.5da", "no"),
        ("count of=hard_exudates size>250um", "2"),
        ("area of=hard_exudates in=macula is>0.5da", "no"),
        ("distance of=hard_exudates is<=1dd", "yes"),
        ("distance of=cotton_wool_spots is<=1dd", "no"),
        ("distance of=cotton_wool_spots is>1dd", "none"),
        ("largest of=cotton_wool_spots", "none"),
        ("location of=hard_exudates", "superior temporal"),
        ("grade is>=1", "yes"),
        ("grade is=1", "no"),
        ("grade eye=right", "2"),
        ("eye eye=left", "no"),
        ("gradable", "yes"),
        ("referable", "yes"),
        ("abnormal", "abnormal"),
        ("identify of=hard_exudates|drusen in=inferior", "drusen"),
        ("identify of=hard_exudates|drusen in=foveal_centre", "neither"),
        ("describe", "right eye, grade 2, referable"),
        ("eye ; grade", "right; 2"),
        ("presence of=haemorrhages in=inferior ; count", "yes; 1"),
        ("grade ; treatment", "2; declined"),
    ],
)
def test_values(question, value):
    assert EYE.ask(question).value == value


@pytest.mark.parametrize(
    ("question", "number"),
    [
        ("largest of=hard_exudates", 0.64),
        ("largest of=hard_exudates unit=um", 1200),
        ("area of=hard_exudates in=superior unit=mm2", 1.13),
        ("share of=haemorrhages in=macula", 100 * (0.1**2 + 0.04**2) / 2**2),
        ("distance of=hard_exudates", 0.76),
        ("distance of=hard_exudates unit=um", 1140),
        ("distance of=haemorrhages from=disc", 1.1),
    ],
)
def test_measures_are_those_of_the_drawn_circles(question, number):
    assert float(EYE.ask(question).value) == pytest.approx(number, rel=0.1)


@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("count of=hard_exudates", "2"),
        ("count of=hard_exudates in=!chosen", "2"),
        ("count of=hard_exudates in=chosen<0.5dd", "3"),
        ("count of=hard_exudates in=whole", "4"),
        ("identify", "hard exudates"),
        ("location of=disc", "right"),
        ("presence of=disc", "yes"),
        ("presence of=disc in=chosen", "no"),
        ("grade", "2"),
        ("edema in=chosen", None),
    ],
)
def test_a_chosen_region_narrows_only_questions_about_lesions(question, value):
    assert EYE.ask(question, CIRCLE).value == value


@pytest.mark.parametrize(
    ("question", "understood"),
    [
        ("most of=drusen", "Which quadrant has the most drusen?"),
        ("most of=drusen in=upper_half+lower_half", "Are there more drusen above the fovea or below the fovea?"),
        ("count of=drusen is<of:haemorrhages", "Are there fewer drusen in this photo than haemorrhages?"),
        ("absence of=drusen|haemorrhages in=nasal", "Are drusen and haemorrhages absent in the nasal quadrant?"),
        ("absence of=drusen in=upper_half|lower_half", "Are drusen absent above the fovea and below the fovea?"),
        ("count of=drusen in=disc<2mm", "How many drusen are there within 2 mm of the optic disc's margin?"),
    ],
)
def test_the_question_is_restated(question, understood):
    assert EYE.ask(question).understood == understood


def test_the_quadrant_with_most_is_borderline_if_another_has_the_largest_area():
    split = EYE.ask("most of=hard_exudates")
    assert split.confidence_words == "borderline" and "By area, superior has most." in split.text
    agreed = scene(hard_exudates=[(-0.8, 0), (-1.5, 0.3), (-1.4, 0.6)]).ask("most of=hard_exudates")
    assert agreed.confidence_words == "high" and "area" not in agreed.text


def test_a_left_eye_swaps_nasal_but_not_the_clock():
    left = scene(hard_exudates=[(-0.8, 0)], disc=(148.0, 448.0))
    places = ("nasal", "temporal", "clock9", "clock3")
    assert [left.ask(f"presence of=hard_exudates in={place}").value for place in places] == ["yes", "no", "yes", "no"]


def test_follow_ups_carry_over_what_they_leave_out():
    answer = EYE.ask("presence of=hard_exudates in=macula")
    for question, understood, value in [
        ("count", "How many hard exudates are there in the macula", "3"),
        ("unstated in=superior", "How many hard exudates are there in the superior quadrant?", "1"),
        ("unstated of=haemorrhages", "How many haemorrhages are there in the superior quadrant?", "0"),
        ("presence of=hard_exudates in=same", "Are there hard exudates in the superior quadrant?", "yes"),
        ("unstated is>1", "Are there more than 1 hard exudates in the superior quadrant?", "no"),
        ("grade", "What is the DME risk grade?", "2"),
        ("count", "How many hard exudates are there in this photo?", "4"),
        ("count of=drusen", "How many drusen are there in this photo?", "1"),
    ]:
        answer = EYE.ask(question, after=answer)
        assert (answer.understood[: len(understood)], answer.value) == (understood, value)


def test_a_follow_up_keeps_the_region_and_what_could_not_be_judged():
    in_circle = EYE.ask("presence of=hard_exudates in=chosen", CIRCLE)
    assert EYE.ask("count", after=in_circle).value == "2"
    assert EYE.ask("count", "fovea", after=in_circle).value == "1"
    assert EYE.ask("count of=hard_exudates", after=in_circle).value == "4"
    identified = EYE.ask("identify", CIRCLE)
    assert EYE.ask("count", after=identified).value == "2"
    assert EYE.ask("unstated in=chosen", (*in_photo(0.3, -0.6), 30), after=identified).value == "drusen"
    assert "'large'" in EYE.ask("count", after=EYE.ask("presence of=hard_exudates words=large")).text
    with pytest.raises(MedVQAError, match="earlier answer"):
        EYE.ask("count", after="yes")


@pytest.mark.parametrize(
    ("question", "reason", "suggestion"),
    [
        ("presence of=hard_exudates words=circinate", "I can't judge 'circinate'.", "Are there hard exudates?"),
        ("count of=drusen in=unknown words=arcades", "'arcades'", "How many drusen are there?"),
        ("presence of=hard_exudates eye=left", "shows the right eye", "Are there hard exudates?"),
        ("edema in=superior", "whole eye", "Are there hard exudates in the superior quadrant?"),
        ("centre_involvement", "OCT", "Are there hard exudates in the foveal centre?"),
        ("retinopathy", "stage", "Is there referable diabetic retinopathy?"),
        ("other_disease words=IRMA", "'IRMA'", "What does this photo show?"),
        ("count", "no earlier question", "How many hard exudates are there?"),
        ("presence of=drusen in=fovea<3", "needs a number of disc diameters", "Are there drusen?"),
        ("presence of=drusen in=clock14", "1 to 12", "Are there drusen?"),
        ("count of=drusen is>2mm", "comparison", "How many drusen are there?"),
        ("area of=disc", "not measured", "Where is the optic disc?"),
        ("location of=disc|fovea", "one at a time", "Where is the optic disc?"),
        ("distance of=disc", "sets the scale", "Where is the optic disc?"),
        ("not_english", "English only", ""),
        ("", "wasn't understood", ""),
    ],
)
def test_a_refusal_gives_its_reason_and_the_nearest_question(question, reason, suggestion):
    answer = EYE.answer(parse_queries(question))
    assert (answer.value, answer.confidence, answer.suggestion) == (None, None, suggestion)
    assert reason in answer.text
    assert suggestion in answer.text and "You can ask" in answer.text


def test_what_a_model_has_no_weights_for_is_declined_by_name():
    first_release = scene(kinds=LESIONS, hard_exudates=[(1, 1)])
    for question, name in [("presence of=drusen", "drusen"), ("referable", "referable diabetic retinopathy")]:
        answer = first_release.ask(question)
        assert answer.value is None and name in answer.explanation
    assert first_release.ask("retinopathy").suggestion == "What does this photo show?"
    assert "Drusen and scars can look alike" in first_release.ask("grade").text


@pytest.mark.parametrize(
    ("spots", "england", "scotland"),
    [
        ({}, "none is met", "none is met"),
        ({"hard_exudates": [(0, 2.6)]}, "none is met", "none is met"),
        ({"hard_exudates": [(0, 1.5)]}, "can't be settled", "an M1 criterion is met"),
        ({"hard_exudates": [(0, 1.5), (0, 0.5)]}, "an M1 criterion is met", "an M2 criterion is met"),
        ({"microaneurysms": [(0, 0.5)]}, "can't be settled", "none is met"),
        ({"haemorrhages": [(0, 0.5)]}, "can't be settled", "can't be settled"),
    ],
)
def test_screening_criteria_name_their_country(spots, england, scotland):
    reading = scene(**spots)
    assert reading.ask("screening").value == f"England: {england}; Scotland: {scotland}"
    assert reading.ask("screening programme=england").value == f"England: {england}"


def test_a_description_has_every_part():
    text = EYE.ask("describe").explanation
    parts = ("right eye", "centred on the macula", "readable", "grade 2", "4 hard exudates", "2 haemorrhages")
    parts += ("1 microaneurysm", "No cotton-wool spots", "look like drusen", "signs of referable", "OCT")
    assert [part for part in parts if part not in text] == []


def test_metric_units_and_a_stretched_mask_are_owned_up_to():
    assert "1,500 microns" in EYE.ask("presence of=drusen in=fovea<500um").text
    assert "stretched" in EYE.ask("presence of=drusen", Mask(blob(0, 0, 2))).text
    assert "stretched" not in EYE.ask("grade", Mask(blob(0, 0, 2))).text
    with pytest.raises(MedVQAError, match="different shape"):
        EYE.ask("presence of=drusen", Mask(blob(0, 0, 2)[:250]))


def test_the_notation_reads_back_and_ignores_how_a_thing_is_said():
    text = "count of=drusen|scars in=!(macula&nasal)|disc>1dd<3mm is<=of:marks size>63um eye=left ; grade words=a_b,c"
    assert parse_queries(format_queries(parse_queries(text))) == parse_queries(text)
    said = ["count of=drusen|scars in=fovea<0.5mm", "count of=scars|drusen in=foveal_centre", "count of=scars in=fovea"]
    first, same, other = map(parse_queries, said)
    assert same_meaning(first, same) and not same_meaning(first, other)
    with pytest.raises(ValueError, match="makula"):
        parse_queries("count in=makula")
