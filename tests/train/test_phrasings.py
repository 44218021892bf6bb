"""The questions that the question network is trained on."""

import random
import re
from itertools import islice

import numpy as np
import pytest

from medvqa.answers.query import DECLINED_FORMS, Finding, Form, Place, Query, leaves
from medvqa.inference.text.tags import TAGS
from train.grounded.text import phrasings
from train.grounded.text.held_out import held_out, uses_held_out
from train.grounded.text.markup import Marked
from train.grounded.text.phrasings import lexicon, sample_question
from train.grounded.text.sampling import training_questions
from train.grounded.text.stage import QuestionStage
from train.grounded.text.written import with_finding, with_place, written


@pytest.fixture(scope="module")
def samples():
    rng = random.Random(0)
    return [sample_question(rng) for _ in range(8000)]


@pytest.fixture(scope="module")
def meanings(samples):
    return [(question.text, question.query()) for question in samples]


def test_a_seed_gives_the_same_questions(samples):
    rng = random.Random(0)
    assert [sample_question(rng) for _ in range(100)] == samples[:100]


def test_every_label_is_drawn(samples, meanings):
    assert {question.form for question in samples} == set(Form)
    used = {tag for question in samples for tag in re.findall(r"«(\w+) ", question.markup)}
    assert used == set(TAGS)
    assert sum(query.is_answerable for _, query in meanings) / len(meanings) == pytest.approx(0.62, abs=0.05)


def test_questions_are_varied_and_well_formed(samples):
    assert len({question.text for question in samples}) > 0.9 * len(samples)
    for question in samples:
        assert question.text.strip() and not re.search(r"[{}\[\]|«»¶]", question.text), question
        assert ("¶" in question.markup) == (question.form is Form.SEVERAL), question


def test_nearly_all_that_is_meant_to_be_answered_composes(samples, meanings):
    named = re.compile("«(qualifier|unknown|other_finding|exudate_pattern|haemorrhage_type) ")
    answerable = [
        query.is_answerable
        for question, (_, query) in zip(samples, meanings, strict=True)
        if question.form not in DECLINED_FORMS and not named.search(question.markup)
    ]
    assert np.mean(answerable) > 0.97  # the rest are such as "above the disc"


def test_no_question_has_two_answerable_meanings(meanings):
    seen = {}
    for text, query in meanings:
        if query.is_answerable:
            assert seen.setdefault(text.strip("?!. "), query) == query, text


def test_soft_exudates_are_never_hard(meanings):
    alone = re.compile(r"[^(,]*\bsoft exud")
    for text, query in meanings:
        if query.is_answerable and not query.comparison and alone.match(text):
            assert Finding.COTTON_WOOL_SPOTS in leaves(query.finding) or "lesions" in text, text


@pytest.mark.parametrize("rule", ["presence", "presence_plain", "absence", "count", "area"])
def test_every_frame_says_its_place(rule):
    rng = random.Random(0)
    for _ in range(500):
        assert "«nasal " in phrasings.say(rule, "HARD_EXUDATES", "NASAL", rng)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("are there hard exudates in this region?", Query(Form.PRESENCE, Finding.HARD_EXUDATES, Place.CHOSEN)),
        ("are there hard exudates in this image?", Query(Form.PRESENCE, Finding.HARD_EXUDATES, Place.WHOLE)),
        ("are there hard exudates in the fovea?", Query(Form.PRESENCE, Finding.HARD_EXUDATES, Place.FOVEA)),
        ("are there optic discs in this region?", Query(Form.PRESENCE, Finding.DISC, Place.CHOSEN)),
        ("what is the diabetic macular edema grade for this image?", Query(Form.GRADE)),
    ],
)
def test_benchmark_questions_are_frequent(meanings, text, query):
    assert meanings.count((text, query)) >= 3


def test_lexicon_has_whole_words_and_covers_the_questions(samples):
    words = lexicon()
    assert {"haemorrhages", "hemorrhage", "centre", "center", "dmo", "hex", "drusen", "naevus", "scars"} <= words
    assert not {"dis", "neovasculari", "qualifier", ""} & words
    used = [word for question in samples for word in re.findall(r"[^\W\d_]+", question.text)]
    assert sum(word in words for word in used) > 0.97 * len(used)


def test_no_validation_question_is_trained_on():
    def words(split):
        return {tuple(re.findall(r"\w+|[<>#]", question.whole.text)) for question in written(split)}

    assert len(words("train")) > 5000
    assert not words("train") & words("val")


def test_held_out_wordings_are_in_the_grammar_and_never_trained_on(samples):
    assert all(any(uses_held_out(question.text, kind) for question in samples) for kind in held_out())
    assert not any(uses_held_out(question.text) for question in islice(training_questions(random.Random(0)), 3000))


def test_drawn_and_altered_questions_keep_their_markup_whole():
    for question in islice(training_questions(random.Random(1)), 6000):
        tags = re.findall(r"«(\w+) ", question.markup)
        assert len(tags) == question.markup.count("«") == question.markup.count("»"), question


def test_swapping_a_finding_or_place_changes_the_meaning_with_it():
    markup = "count the «hard_exudates hard exudates» in the «macula macula»"
    swapped = Marked(with_place(with_finding(markup, "«drusen drusen»"), "«nasal nasally»"), Form.COUNT)
    assert (swapped.text, swapped.query()) == (
        "count the drusen nasally",
        Query(Form.COUNT, Finding.DRUSEN, Place.NASAL),
    )
    both = "count «hard_exudates exudates» «or or» «haemorrhages bleeds» in the «upper_half upper» «macula macula»"
    assert with_place(with_finding(both, "«drusen drusen»"), "«nasal nasally»") == both


def test_batches_are_full_and_a_learned_soup_sees_only_validation_questions(encoders):
    task = QuestionStage(str(encoders / "electra")).task(on_validation=True)
    assert set(islice(task.questions(random.Random(0)), 500)) <= {question.whole for question in written("val")}
    batch = task.batch(0, np.random.default_rng(0))
    assert (batch["tokens"] > 0).float().mean() > 0.7
