"""A "no" needs a view, and nothing that was seen is hidden."""

from dataclasses import replace

import numpy as np
import pytest

from medvqa.answers.claim import ClaimKind
from medvqa.answers.query import Finding
from medvqa.findings import CELL_CENTRES, Correction, Obstacle
from medvqa.overlay import layers_of
from medvqa.retina.quality import Flaw
from tests.answers.scenes import DD, DISC, FOVEA, RETINA, at, blob, in_photo, judge, obscured, scene

MACULA = blob(0, 0, 2)
EXUDATES = Finding.HARD_EXUDATES


def kinds_drawn(reading, answer):
    return {(layer.kind, layer.style) for layer in layers_of(reading, answer)}


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [(Obstacle.SHADOW, "dark"), (Obstacle.GLARE, "glare"), (Obstacle.HAZE, "hazy"), (Obstacle.BLUR, "blurred")],
)
def test_an_unreadable_macula_gets_no_reassurance_and_the_cause_is_named(obstacle, cause):
    reading = scene(referable=0.1, **obscured(MACULA, obstacle))
    for question in ("grade", "referable", "absence of=lesions in=macula", "count of=haemorrhages", "screening"):
        answer = reading.ask(question)
        assert (answer.value, answer.answerability) == (None, 0.17)
        assert cause in answer.text
        assert ("unreadable", "hatched") in kinds_drawn(reading, answer)
    assert reading.ask("gradable").value == "no" and cause in reading.ask("gradable").text
    assert reading.ask("presence of=hard_exudates in=near_disc&outside_macula").value == "no"
    assert "could not be assessed" in reading.ask("describe").text


def test_a_description_of_an_unreadable_photo_names_no_field():
    text = scene(landmark_certainty=0.6, **obscured(RETINA)).ask("describe").explanation
    assert text.startswith("Colour fundus photograph. Little or none of it can be read")


def test_the_cause_is_the_commonest_in_the_place_asked_about():
    fields = obscured(RETINA, Obstacle.HAZE)
    fields["obstacles"][blob(0, 0, 1)] = list(Obstacle).index(Obstacle.GLARE)
    reading = scene(**fields)
    assert "glare" in reading.ask("presence of=drusen in=fovea").text
    assert "hazy" in reading.ask("presence of=drusen in=macula").text


def test_a_clear_yes_stands_in_a_poor_photo_but_a_faint_one_or_a_total_does_not():
    clear = scene(hard_exudates=[(0, 0.5), (0.5, 0), (0, -0.5, 0.04, 1)], **obscured(RETINA))
    questions = ("grade", "count of=hard_exudates", "count of=hard_exudates is>1", "count of=hard_exudates is>2")
    assert [clear.ask(question).value for question in questions] == ["2", None, "yes", None]
    assert [clear.ask(f"distance of=hard_exudates is<={dd}dd").value for dd in (1, 0.2)] == ["yes", None]
    assert clear.ask("presence of=hard_exudates in=inferior").value is None
    assert "rules nothing out" in clear.ask("gradable").text
    assert "at least 3 hard exudates" in clear.ask("describe").text


@pytest.mark.parametrize(("dd", "hidden", "grade"), [(0.95, True, None), (0.95, False, "2"), (0.6, True, "2")])
def test_a_hidden_fovea_settles_no_close_call_between_grades_1_and_2(dd, hidden, grade):
    reading = scene(hard_exudates=[(0, dd)], **obscured(blob(0, 0, 0.5) & hidden))
    assert reading.ask("grade").value == grade


def test_a_passing_remark_claims_no_more_than_its_own_question_would():
    reading = scene(hard_exudates=[(0, 2.2), (0, -2.4)], referable=0.2, **obscured(blob(0, 0, 1.5)))
    assert reading.ask("distance of=hard_exudates").value is None
    assert all("nearest seen" in reading.ask(question).text for question in ("presence of=hard_exudates", "describe"))
    assert "what may be the right eye" in scene(landmark_certainty=0.6, disc=at(1.9, 1.6)).ask("describe").text
    # An eye with no referable retinopathy may still need referring, for its maculopathy or for another disease.
    described = scene(hard_exudates=[(0, 0.5)], referable=0.2, other_disease=0.9).ask("describe")
    assert described.value == "right eye, grade 2, no referable retinopathy"


def test_grade_1_needs_the_foveas_circle_and_grade_0_the_retina():
    assert scene(hard_exudates=[(0, 2)], **obscured(blob(0, 0, 0.6))).ask("grade").value is None
    periphery = obscured(~MACULA)
    assert scene(hard_exudates=[(0, 1.5)], **periphery).ask("grade").value == "1"
    assert scene(**periphery).ask("grade").value is None
    assert float(scene(hard_exudates=[(0, 1.5)], **periphery).ask("distance of=hard_exudates").value) > 1


def test_a_place_that_is_off_the_picture_is_not_ruled_out():
    reading = scene(retina=RETINA & (at(0.3, 0)[0] < CELL_CENTRES))
    for question in ("grade", "presence of=drusen in=fovea", "presence of=drusen in=upper_half"):
        assert "isn't fully in the picture" in reading.ask(question).explanation
    assert reading.ask("presence of=drusen in=near_disc").value == "no"
    assert "was not assessed" in reading.ask("presence of=drusen").text


@pytest.mark.parametrize("score", [0.0, 0.49, 0.5, 0.73])
def test_the_judge_alone_decides_and_its_score_is_reported(score):
    reading = replace(scene(hard_exudates=[(0, 1.5)], referable=0.2), judge=lambda findings, claim: score)
    questions = ("grade", "eye", "referable", "presence of=drusen", "area of=hard_exudates", "location of=disc")
    for answer in map(reading.ask, questions):
        assert (answer.answerability, answer.value is not None) == (score, score >= 0.5)


def test_each_grade_makes_its_own_claims():
    def claims(**spots):
        made = []
        replace(scene(**spots), judge=lambda *asked: made.append(asked[1]) or judge(*asked)).ask("grade")
        return [(claim.kind, round(np.sqrt(claim.cells.sum() / np.pi) * 2 / DD, 1)) for claim in made]

    assert claims() == [(ClaimKind.ABSENCE, 3.7)]
    assert claims(hard_exudates=[(0, 2, 0.1)]) == [(ClaimKind.ABSENCE, 1.0), (ClaimKind.PRESENCE, 0.1)]
    assert claims(hard_exudates=[(0, 0.5, 0.1)]) == [(ClaimKind.PRESENCE, 0.1)]


def test_without_a_scale_there_is_no_grade_or_size_until_the_landmarks_are_marked():
    reading = scene(hard_exudates=[(0, 0.5)], disc=None, has_scale=False, disc_diameter=50)
    for question in ("grade", "area of=hard_exudates", "distance of=hard_exudates", "presence of=drusen in=macula"):
        assert reading.ask(question).value is None and "scale" in reading.ask(question).text
    assert [reading.ask(f"count of=hard_exudates in={place}").value for place in ("whole", "superior")] == ["1", "1"]
    assert "disc diameter" not in reading.ask("presence of=hard_exudates").text
    assert reading.lesions("hard exudates")[0]["distance_dd"] is None
    marked = reading.corrected(Correction("move disc", *in_photo(2.5, 0)))
    assert (marked.ask("grade").value, marked.findings.disc_diameter) == ("2", DD)
    assert reading.corrected(Correction("move disc", *in_photo(0.6, 0))).ask("grade").value is None


def test_look_alikes_are_named_and_outlined_but_never_counted():
    reading = scene(drusen=[(0, 0.5), (0.4, 0)], marks=[(2, 2, 0.2)])
    for question in ("grade", "presence of=hard_exudates"):
        answer = reading.ask(question)
        assert answer.value in ("0", "no")
        assert "The yellow spots outlined look like drusen." in answer.text and "drawn marks" in answer.text
    layers = [layer for layer in layers_of(reading, answer) if layer.finding]
    assert [(layer.style, len(layer.outlines)) for layer in layers] == [("dashed", 2), ("dashed", 1)]
    assert layers[0].colour != layers[1].colour
    assert "drusen" not in reading.ask("presence of=hard_exudates in=temporal").text
    overruled = reading.corrected(Correction("add lesion", *in_photo(0, 0.5)))
    assert overruled.ask("grade ; count of=drusen").value == "2; 1"


def test_a_near_miss_is_outlined_and_makes_borderline_the_grade_that_it_would_change():
    def graded(possible, **spots):
        reading = scene(possible={EXUDATES: blob(*possible)}, **spots)
        return reading, reading.ask("grade")

    reading, answer = graded((0, 1.5))
    assert (answer.value, answer.confidence_words) == ("0", "borderline")
    assert "borderline" in answer.text and "1 possible hard exudate" in answer.text
    assert ("possible", "dotted") in kinds_drawn(reading, answer)
    assert reading.corrected(Correction("dismiss lesion", *in_photo(0, 1.5))).ask("grade").confidence_words == "high"
    assert graded((0, 0.5), hard_exudates=[(0, 2)])[1].confidence_words == "borderline"
    assert graded((0, 1.5), hard_exudates=[(0, 2)])[1].confidence_words == "high"
    assert "possible" not in graded((0, 2, 0.07), hard_exudates=[(0, 2)])[1].text  # only its fringe


def test_the_flags_stand_beside_the_grade():
    severe = scene(haemorrhages=[(0, 2), (0, -2)], referable=0.95, other_disease=0.8)
    grade, eye, referable = severe.summary
    assert (grade.value, eye.value, referable.value, referable.confidence) == ("0", "right", "yes", 0.95)
    assert "referable" in grade.text and "Something else looks wrong" in grade.text
    assert "2 haemorrhages" in referable.text and referable.evidence.found.any()
    healthy = scene(referable=0.05, other_disease=0.1)
    assert (healthy.summary.referable.value, healthy.ask("abnormal").value) == ("no", None)
    assert "Something else" not in healthy.summary.grade.text
    assert scene(haemorrhages=[(0, 2)], referable=0.05).summary.referable.confidence_words == "borderline"


def test_the_eyes_confidence_follows_the_landmarks_and_the_file():
    level, unsure, tilted = scene(), scene(landmark_certainty=0.6), scene(disc=at(1.9, 1.6))
    assert level.ask("eye").confidence > 0.98 > 0.85 > max(one.ask("eye").confidence for one in (unsure, tilted))
    assert scene(disc=at(0.3, 2.5)).ask("eye").value is None
    no_disc = scene(laterality="left", disc=None, hard_exudates=[(-1, 0)])
    assert no_disc.ask("eye ; presence of=hard_exudates in=nasal").value == "left; yes"
    mirrored = scene(laterality="left").ask("eye")
    assert (mirrored.value, mirrored.confidence_words) == ("left", "borderline") and "mirrored" in mirrored.text
    assert scene(laterality="left").ask("grade eye=left").value is None


def test_a_count_or_a_distance_has_its_own_confidence():
    sure, doubtful = [(-2, 0)], [(-2, 0), (0.3, 0, 0.04, 0.1)]
    for form in ("count", "distance"):
        present, measured, less_sure = (
            scene(hard_exudates=spots).ask(f"{asked} of=hard_exudates").confidence
            for spots, asked in ((doubtful, "presence"), (sure, form), (doubtful, form))
        )
        assert present > measured > less_sure + 0.2


def test_a_no_just_short_of_a_lesion_is_less_sure():
    near, far = (scene(hard_exudates=[(0, up)]).ask("presence of=hard_exudates in=fovea") for up in (1.08, 1.6))
    assert near.value == far.value == "no" and near.confidence < 0.9 < far.confidence


def test_moving_a_landmark_rescales_and_an_earlier_answer_can_be_asked_again():
    reading = scene(hard_exudates=[(-1.2, 0)], landmark_certainty=0.64)
    answer = reading.ask("unstated in=fovea", after=reading.ask("count of=hard_exudates"))
    moved = reading.corrected(Correction("move disc", *in_photo(3.25, 0)))
    assert moved.findings.disc_diameter == pytest.approx(1.3 * DD)
    assert (answer.value, moved.ask_again(replace(answer, evidence=None)).value) == ("0", "1")
    assert moved.findings.landmark_certainty == pytest.approx(0.8)
    assert moved.corrected(Correction("move fovea", *in_photo(0, 0))).findings.landmark_certainty == 1
    assert (reading.findings.disc, reading.findings.fovea) == (DISC, FOVEA)


def test_a_picture_with_no_findings_declines_with_its_flaw():
    reading = replace(scene(), findings=None, flaw=Flaw.SMALL)
    for answer in map(reading.ask, ("grade", "describe", "count of=drusen", "treatment")):
        assert (answer.value, answer.answerability, answer.explanation) == (None, 0.03, Flaw.SMALL)
    assert reading.ask("gradable").value == "no"
    assert replace(reading, flaw=Flaw.NOT_FUNDUS).ask("gradable").value is None
