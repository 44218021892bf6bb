"""From tagged words to a Query. The network plays no part here."""

import random

import pytest

from medvqa.answers.query import DECLINED_FORMS, Form
from medvqa.inference.text.numbers import read_number
from medvqa.inference.text.reader import query_of, sharing_a_subject
from medvqa.inference.text.tags import TAGS
from medvqa.inference.text.words import Word
from train.grounded.text.markup import Marked
from train.grounded.text.notation import format_queries

ANY = "«hard_exudates exudates» "


def composed(form, markup):
    return Marked(markup, Form(form)).query()


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("500", 500),
        ("1,500", 1500),
        ("0,5", 0.5),
        (".25", 0.25),
        ("1 1⁄2", 1.5),
        ("a", 1),
        ("half a", 0.5),
        ("two - thirds of a", 2 / 3),
        ("one and a half", 1.5),
        ("one and half", 1.5),
        ("2 and quarter", 2.25),
        ("one half", 0.5),
        ("0.125", 0.125),
        ("1.500", None),
        ("twenty - five", 25),
        ("fifteen hundred", 1500),
        ("two hundred and fifty", 250),
        ("half a dozen", 6),
        ("five six", None),
        ("1/0", None),
        ("several", None),
        ("9" * 400, None),
    ],
)
def test_numbers_are_read(text, number):
    assert read_number(text) == number


@pytest.mark.parametrize(
    ("markup", "place"),
    [
        ("«within within» «number 500»«microns um» of the «from_disc disc»", "disc<500um"),
        ("«more over» «number 2» «mm mm» from «from_chosen here»", "chosen>2mm"),
        ("between «number 1» «range and» «number 2» «dd dd» out", "fovea>1dd<2dd"),
        (
            "«outside beyond» «number 1» «dd dd» but «within within» «number 2» «dd dd» of «from_disc it»",
            "disc>1dd<2dd",
        ),
        ("from «number 10» «range to» «number two» «clock o'clock»", "clock10-2"),
        ("at «number 3» «or or» «number 9» «clock o'clock»", "clock3|clock9"),
        ("in «clock clock hour» «number 7»", "clock7"),
        ("«near near» the «on_disc disc»", "near_disc"),
        ("«near near» the «fovea fovea» «or or» «on_disc disc»", "fovea|near_disc"),
        ("«temporal temporal» to the «from_fovea fovea» in «whole this photo»", "temporal"),
        ("in the «upper_half upper» «temporal temporal» quadrant", "superotemporal"),
        ("in the «inner_ring inner» «nasal nasal» subfield of the «macula grid»", "inner_ring&nasal"),
        (
            "in the «upper_half upper» «and and» «lower_half lower» «macula macula»",
            "(upper_half&macula)+(lower_half&macula)",
        ),
        ("«outside outside» the «upper_half upper» «macula macula»", "!(upper_half&macula)"),
        ("«outside outside» the «macula macula» «superior superiorly»", "outside_macula&superior"),
        ("«superior superiorly»«comma ,» «nasal nasally» «or or» «temporal temporally»", "superior|nasal|temporal"),
    ],
)
def test_places_are_composed(markup, place):
    assert format_queries([composed("presence", ANY + markup)]) == f"presence of=hard_exudates in={place}"


@pytest.mark.parametrize(
    ("form", "markup", "meaning"),
    [
        ("presence", "«more more than» «number five» " + ANY, "count of=hard_exudates is>5"),
        ("presence", "«at_least at least» «number one» " + ANY, "presence of=hard_exudates"),
        ("count", "«number 5» " + ANY + "«at_least or more»", "count of=hard_exudates is>=5"),
        ("presence", ANY + "«larger larger than» the «disc_areas disc»", "presence of=hard_exudates size>1da"),
        ("count", ANY + "«more over» «number 125» «microns um» «size wide»", "count of=hard_exudates size>125um"),
        ("area", ANY + "cover «more over» «number half a» «disc_areas da»", "area of=hard_exudates is>0.5da"),
        ("area", ANY + "cover «less under» «number 5»«percent %»", "share of=hard_exudates is<5%"),
        ("area", "«largest largest» " + ANY + "in «mm mm»", "largest of=hard_exudates unit=mm"),
        (
            "distance",
            "«nearest nearest» «within within» «number 1» «mm mm» of «from_disc onh»",
            "distance is<=1mm from=disc",
        ),
        (
            "count",
            "in the «macula macula», «more more» «drusen drusen» «upper_half above» «than than» «lower_half below»",
            "count of=drusen in=macula&upper_half is>lower_half&macula",
        ),
        (
            "count",
            "«more more» «macula macular» «than than» «elsewhere elsewhere»",
            "count in=macula is>outside_macula",
        ),
        ("count", "do «drusen drusen» «more outnumber» «scars scars»", "count of=drusen is>of:scars"),
        ("count", "«drusen drusen» «and and» «scars scars» «together together»", "count of=drusen|scars"),
        (
            "presence",
            "«lesions lesions» «outside besides» «red_lesions h/ma»",
            "presence of=hard_exudates|cotton_wool_spots",
        ),
        ("presence", "«drusen drusen» «nasal nasally» and «scars scars» «temporal temporally»", "several"),
        ("most", "more «upper_half above» «or or» «lower_half below»", "most in=upper_half+lower_half"),
        ("presence", "in «at_least at least» «number 2» «quadrants quadrants»", "quadrants is>=2"),
        ("grade", "«england desp» grade of the «left_eye left eye»", "screening eye=left programme=england"),
        ("edema", "dme in «chosen this region»", "edema in=chosen"),
        ("eye", "«left_eye left» or «right_eye right»", "eye"),
        ("presence", "a «exudate_pattern circinate ring»", "presence of=hard_exudates words=circinate_ring"),
        ("count", "how many «other_finding new vessels»", "other_disease words=new_vessels"),
    ],
)
def test_questions_are_composed(form, markup, meaning):
    assert format_queries([composed(form, markup)]) == meaning


@pytest.mark.parametrize(
    ("markup", "named"),
    [
        ("that are «qualifier Waxing»", "Waxing"),
        ("«unknown along the arcades»", "along the arcades"),
        ("«upper_half above» the «from_disc disc»", "above the disc"),
        ("in the «upper_half top» of «chosen my circle»", "top"),
        ("«number 2» «dd dd» from the «from_fovea fovea»", "2 dd"),
        ("at «number 14» «clock o'clock»", "o'clock"),
        ("between «number 3» «range and» «number 1» «dd dd» out", "1 dd"),
        ("«within within» «number umpteen» «dd dd»", "umpteen"),
        ("«less under» «number 100» «microns microns»", "under 100 microns"),
        ("«near next to» «chosen this spot»", "next to"),
        ("«outside outside»", "outside"),
        ("in the «left_eye left» and «right_eye right eyes»", "left"),
    ],
)
def test_what_fits_nowhere_is_named_as_typed(markup, named):
    query = composed("presence", ANY + markup)
    assert not query.is_answerable
    assert named in " ".join(query.unhonoured)


def test_any_tags_compose_and_a_qualifier_is_never_dropped():
    rng = random.Random(0)
    tags = [*TAGS, *["number", "dd", "and", "or", "than", "more", "outside", "range", "clock", "hard_exudates"] * 6]
    for _ in range(5000):
        chosen = rng.choices(tags, k=rng.randint(0, 7))
        words = [Word(rng.choice("0123"), 2 * index, 2 * index + 1) for index in range(len(chosen))]
        query = query_of(rng.choice(list(Form)), " ".join(word.text for word in words), words, chosen)
        if query.form not in DECLINED_FORMS and {"qualifier", "unknown", "other_finding"} & set(chosen):
            assert query.unhonoured, chosen


def test_an_earlier_question_borrows_a_later_ones_subject():
    queries = [composed("count", "count"), composed("location", "and locate «macula macular» «drusen drusen»")]
    assert format_queries(sharing_a_subject(queries)) == "count of=drusen in=macula ; location of=drusen in=macula"
