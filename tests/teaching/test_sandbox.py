from dataclasses import replace
from types import SimpleNamespace

import pytest

from medvqa.answers.query import Finding
from medvqa.errors import MedVQAError
from medvqa.teaching.cases import EXAMPLES
from medvqa.teaching.sandbox import MAX_LESIONS, Placed, Trial

FAR, NEAR = (Placed(Finding.HARD_EXUDATES, point) for point in ((720, 380), (510, 470)))


@pytest.fixture(scope="module")
def blind(model):
    """A model that sees the healthy photo, whatever it is given."""
    healthy = model.read(EXAMPLES[0].path)
    return SimpleNamespace(read=lambda photo: healthy)


def test_the_rule_grades_what_the_model_missed(blind):
    far, both = (Trial.of(placed, blind, 64) for placed in ((FAR,), (FAR, NEAR)))
    assert (far.grade, far.verdict) == ("1", "The model is wrong: it missed the cluster.")
    assert (both.grade, both.verdict) == ("2", "The model is wrong: it missed 2 of the 2 clusters.")
    assert len(both.layers[-1].outlines) == 2


@pytest.mark.parametrize(
    ("nearest_dd", "given", "words"),
    [
        (0.5, "2", "agrees with the rule."),
        (0.95, "1", "narrowly"),
        (1.05, "2", "narrowly"),
        (0.5, "1", "missed the exudates that decide"),
        (float("inf"), "2", "took something else"),
        (0.5, None, "no grade"),
    ],
)
def test_the_verdict_names_the_kind_of_mistake(blind, nearest_dd, given, words):
    trial = Trial.of((), blind, 64)
    assert words in replace(trial, nearest_dd=nearest_dd, answer=replace(trial.answer, value=given)).verdict


@pytest.mark.parametrize(
    ("placed", "cause"),
    [
        ((replace(FAR, point=(5, 5)),), "outside the retina"),
        ((replace(FAR, point=(-40, 400)),), "outside the retina"),
        ((replace(FAR, point=(135, 415)),), "optic disc"),
        ((FAR,) * (MAX_LESIONS + 1), "holds 30"),
    ],
)
def test_what_cannot_be_placed_is_refused(blind, placed, cause):
    with pytest.raises(MedVQAError, match=cause):
        Trial.of(placed, blind, 64)
