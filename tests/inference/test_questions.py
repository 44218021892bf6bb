"""The shipped model reading questions. These guard against regressions; the model card has the figures."""

from collections import Counter

import numpy as np
import pytest

from medvqa.teaching.cases import EXAMPLES
from train.grounded.text.figures import held_out_figures
from train.grounded.text.notation import format_queries, parse_queries, same_meaning
from train.grounded.text.scoring import Outcome, is_answered, outcome_of
from train.grounded.text.written import written


@pytest.mark.parametrize(
    ("question", "meaning"),
    [
        ("Are there hard exudates in this region?", "presence of=hard_exudates in=chosen"),
        ("Are there hard exudates in this image?", "presence of=hard_exudates in=whole"),
        ("Are there hard exudates in the fovea?", "presence of=hard_exudates in=fovea"),
        ("Are there optic discs in this region?", "presence of=disc in=chosen"),
        ("What is the diabetic macular edema grade for this image?", "grade"),
        ("Are there subfoveal exudates?", "presence of=hard_exudates in=foveal_centre"),
        ("Any disc haemorrhage?", "presence of=haemorrhages in=on_disc"),
        ("What's the DESP maculopathy grade?", "screening programme=england"),
        ("Any exudates in the left eye?", "presence of=hard_exudates eye=left"),
        ("Is there DME in this region?", "edema in=chosen"),
        ("What percentage of the macula is covered by exudates?", "share of=hard_exudates in=macula"),
        ("Any bleeds within 650µm of the optic disc?", "presence of=haemorrhages in=disc<650um"),
        ("More than seven MAs in the upper macula?", "count of=microaneurysms in=upper_half&macula is>7"),
        ("Are there drusen, and how many?", "presence of=drusen ; count"),
        ("and superiorly?", "unstated in=superior"),
        ("Gibt es Blutungen nahe der Fovea?", "not_english"),
    ],
)
def test_a_question_is_read_as_meant(model, question, meaning):
    found = model.questions.meaning_of(question)
    assert same_meaning(found, parse_queries(meaning)), format_queries(found)


@pytest.mark.parametrize(
    ("question", "named"),
    [
        ("Is there a circinate ring?", "circinate"),
        ("Are there large exudates?", "large"),
        ("Are there Corrugated exudates in the macula?", "Corrugated"),
        ("Any haemorrhages along the arcades?", "arcades"),
    ],
)
def test_a_word_that_cant_be_honoured_declines_by_name(model, question, named):
    reading = model.read(EXAMPLES[2].path)
    answer = reading.ask(question)
    assert answer.value is None and named in answer.explanation
    assert is_answered(model.questions.meaning_of(answer.suggestion))


def test_validation_questions(model):
    outcomes = Counter(
        (is_answered(question.queries), outcome_of(model.questions.meaning_of(question.whole.text), question.queries))
        for question in written("val")[::2]
    )
    assert outcomes[True, Outcome.DECLINED] <= 0.05 * outcomes[True, Outcome.RIGHT]
    assert sum(outcomes[answered, Outcome.ANSWERED_AS_ANOTHER] for answered in (True, False)) <= 0.01 * outcomes.total()


def test_wordings_that_were_never_trained_on_are_declined_or_right(model):
    for _, outcomes, data in held_out_figures(model.questions, questions=20):
        assert np.mean(outcomes) >= 0.9, data


def test_every_word_gets_a_tag(model):
    tagged = [(word.text, word.tag) for word in model.questions.tagged("Any exudtes <500um?")]
    assert tagged == [
        ("any", "filler"),
        ("exudates", "hard_exudates"),
        ("<", "less"),
        ("500", "number"),
        ("um", "microns"),
        ("?", "filler"),
    ]


def test_a_text_too_long_to_read_whole_is_unclear(model):
    assert model.questions.meaning_of("Are there exudates? " + "㈱" * 400) == ()
