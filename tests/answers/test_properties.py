"""Whatever is found and whatever is asked, the answers, outlines and exports agree."""

import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from medvqa.answers import query as q
from medvqa.answers.claim import ANSWERABLE_FROM
from medvqa.answers.measurements import QUESTIONS
from medvqa.errors import MedVQAError
from medvqa.findings import Correction
from medvqa.overlay import layers_of
from medvqa.region import Circle
from tests.answers.scenes import at, blob, in_photo, obscured, scene
from train.grounded.text.notation import format_queries, parse_queries

offsets = st.floats(-2.4, 2.4)
spots = st.lists(st.tuples(offsets, offsets, st.sampled_from([0.015, 0.04, 0.3]), st.sampled_from([1, 6])), max_size=8)
shadows = st.tuples(offsets, offsets, st.sampled_from([0, 0, 1, 3])).map(lambda circle: obscured(blob(*circle)))
scenes = st.builds(
    lambda shadow, **fields: scene(**shadow, **fields),
    shadows,
    hard_exudates=spots,
    haemorrhages=spots,
    drusen=spots,
    possible=st.tuples(offsets, offsets).map(lambda point: {q.Finding.HARD_EXUDATES: blob(*point)}),
    fovea=st.sampled_from([at(0, 0)] * 4 + [at(-3, 0.5), None]),
    disc=st.sampled_from([at(2.5, 0.2), at(-2.5, 0)] * 2 + [at(0, 2.5), None]),
    has_scale=st.sampled_from([True] * 5 + [False]),
    referable=st.sampled_from([None, 0.1, 0.9]),
)
circles = st.builds(lambda right, up, radius: Circle(*in_photo(right, up), radius), offsets, offsets, st.floats(1, 500))
lengths = st.builds(q.Quantity, st.sampled_from([0, 0.3, 1, 2.5]), st.sampled_from([q.Unit.DD, q.Unit.MM]))
quantities = st.builds(q.Quantity, st.sampled_from([0, 0.5, 2, 500]), st.none() | st.sampled_from(q.Unit))
plain_places = (
    st.sampled_from(q.Place)
    | st.builds(q.Band, st.sampled_from(q.Origin), lengths, st.none() | lengths)
    | st.builds(q.ClockHours, st.integers(1, 12), st.integers(1, 12))
)
places = (
    plain_places
    | st.builds(q.outside, plain_places)
    | st.one_of(st.builds(join, plain_places, plain_places) for join in (q.overlap, q.either, q.each))
    | st.just(q.EACH_QUADRANT)
)
plain_findings = st.sampled_from([q.Finding.HARD_EXUDATES, q.Finding.HAEMORRHAGES]) | st.sampled_from(q.Finding)
findings = plain_findings | st.one_of(st.builds(join, plain_findings, plain_findings) for join in (q.either, q.each))


def rarely(strategy):
    return st.integers(0, 5).flatmap(lambda number: strategy if number == 5 else st.none())


queries = st.builds(
    q.Query,
    st.sampled_from(q.FORMS_THAT_NEED_A_FINDING) | st.sampled_from(q.Form),
    findings | st.none(),
    places | st.none(),
    rarely(st.builds(q.Comparison, st.sampled_from(q.Relation), quantities | places | findings)),
    rarely(st.builds(q.Comparison, st.sampled_from(q.Relation), quantities)),
    rarely(st.sampled_from(q.Origin)),
    rarely(st.sampled_from(q.Unit)),
    rarely(st.sampled_from(q.Eye)),
)


@settings(max_examples=100)
@given(scenes, st.lists(st.lists(queries, min_size=1, max_size=2), min_size=4, max_size=4), circles | st.none())
def test_any_question_is_answered_or_declined_by_its_score(reading, questions, region):
    answer = None
    for question in questions:
        assert parse_queries(format_queries(question)) == tuple(question)
        try:
            answer = reading.answer(question, region, answer)
        except MedVQAError as error:
            assert "no region was chosen" in str(error)
            continue
        assert (
            (answer.value is not None) == (answer.answerability >= ANSWERABLE_FROM) == (answer.confidence is not None)
        )
        assert 0 <= (answer.confidence or 0) <= 1 and answer.explanation
        assert reading.ask_again(answer) == answer
        layers_of(reading, answer)


@given(scenes, st.sampled_from(["fovea", "disc", "chosen"]), circles)
def test_a_yes_within_a_radius_is_a_yes_within_any_larger_one(reading, origin, region):
    radii = (0.25, 0.5, 1, 1.5, 2, 4)
    values = [reading.ask(f"presence of=hard_exudates in={origin}<{dd}dd", region).value for dd in radii]
    if "yes" in values:
        assert set(values[values.index("yes") :]) == {"yes"}
    distance = reading.ask(f"distance of=hard_exudates in=whole from={origin}", region).value
    if distance is not None:
        nearest = np.inf if distance == "none" else float(distance)
        assert all(value in (None, "yes" if nearest <= dd else "no") for dd, value in zip(radii, values, strict=True))


@given(scenes, st.sampled_from(["whole", "macula", "nasal", "clock11-2", "!chosen"]), circles, st.integers(0, 5))
def test_a_count_agrees_with_its_thresholds_its_presence_and_its_outlines(reading, place, region, limit):
    def ask(form, comparison=""):
        return reading.ask(f"{form} of=hard_exudates|haemorrhages in={place} {comparison}", region)

    count = ask("count")
    if count.value is None:
        assert ask("count", f"is>{limit}").value != "no"
        return
    number = int(count.value)
    assert (
        (ask("count", f"is>{limit}").value == "yes")
        == (number > limit)
        != (ask("count", f"is<={limit}").value == "yes")
    )
    assert ask("presence").value == ("yes" if number else "no")
    assert sum(len(layer.outlines) for layer in layers_of(reading, count) if layer.kind == "lesions") == number


@given(scenes)
def test_the_grade_agrees_with_the_questions_that_define_it(reading):
    grade = reading.ask("grade").value
    whole, fovea = (reading.ask(f"presence of=hard_exudates in={place}").value for place in ("whole", "fovea"))
    assert (reading.ask("gradable").value == "yes") == (grade is not None)
    assert (fovea == "yes") == (grade == "2")
    assert grade is None or whole == ("no" if grade == "0" else "yes")
    assert grade != "1" or fovea == "no"


@given(spots.filter(len), st.integers(0, 7))
def test_one_dismiss_removes_one_outline(drawn, pick):
    reading = scene(hard_exudates=drawn)
    before = reading.lesions("hard exudates")
    right, up, *_ = drawn[pick % len(drawn)]
    after = reading.corrected(Correction("dismiss lesion", *in_photo(right, up))).lesions("hard exudates")
    assert len(after) == len(before) - 1 and all(record in before for record in after)


@settings(max_examples=8)
@given(scenes)
def test_exports_equal_the_answers(reading):
    row, records = reading.measurements(), reading.lesions("hard exudates")
    for column, query in QUESTIONS.items():
        value = reading.ask(format_queries([query])).value
        assert row[column] == (None if value in (None, "none") else type(row[column])(value))
    pieces = cv2.connectedComponents(reading.mask("hard exudates").view(np.uint8))[0] - 1
    assert pieces == len(records) and row["hard_exudates_count"] in (None, pieces)
    if row["hard_exudates_distance_dd"] is not None:
        assert min(record["distance_dd"] for record in records) == row["hard_exudates_distance_dd"]
