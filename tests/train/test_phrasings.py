import random
import re
from collections import Counter

import pytest

from medvqa.answers.query import ANSWERABLE_FORMS, FORMS_ABOUT_A_FINDING, LESIONS, Finding, Form, Place, Query
from train.grounded.text import phrasings
from train.grounded.text.phrasings import lexicon, sample_question
from train.grounded.text.written import with_lesion, with_place, written_questions


@pytest.fixture(scope="module")
def samples():
    rng = random.Random(0)
    return [sample_question(rng) for _ in range(8000)]


def test_a_seed_gives_the_same_questions(samples):
    rng = random.Random(0)
    assert [sample_question(rng) for _ in range(100)] == samples[:100]


def test_every_label_is_drawn_in_the_intended_mix(samples):
    forms = Counter(query.form for _, query in samples)
    assert set(forms) == set(Form)
    assert {query.finding for _, query in samples} == {*Finding, None}
    assert {query.place for _, query in samples} == {*Place, None}
    assert forms[Form.PRESENCE] / len(samples) == pytest.approx(0.31, abs=0.03)
    assert forms[Form.ABSENCE] / len(samples) == pytest.approx(0.11, abs=0.02)
    assert sum(forms[form] for form in ANSWERABLE_FORMS) / len(samples) == pytest.approx(0.68, abs=0.03)


def test_questions_are_varied_and_well_formed(samples):
    assert len({text for text, _ in samples}) > 0.9 * len(samples)
    for text, query in samples:
        assert text.strip() and not re.search(r"[{}\[\]|]", text), text
        assert (query.finding is not None) == (query.place is not None) == (query.form in FORMS_ABOUT_A_FINDING)
        if query.form in (Form.COUNT, Form.AREA, Form.DISTANCE):
            assert query.finding in LESIONS


def test_no_question_has_two_meanings(samples):
    meanings = {}
    for text, query in samples:
        assert meanings.setdefault(text.strip("?!. "), query) == query, text


def test_soft_exudates_are_never_hard(samples):
    assert {query.finding for text, query in samples if "soft exud" in text} == {Finding.COTTON_WOOL_SPOTS, None}


@pytest.mark.parametrize("rule", ["presence", "presence_plain", "absence", "count", "area", "location"])
def test_every_frame_says_its_place(rule):
    rng = random.Random(0)
    for _ in range(1000):
        assert "nasal" in phrasings.say(rule, "HARD_EXUDATES", "NASAL", rng)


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
def test_benchmark_questions_are_frequent(samples, text, query):
    assert samples.count((text, query)) >= 15


def test_lexicon_has_whole_words_and_covers_the_questions(samples):
    words = lexicon()
    assert {"haemorrhages", "hemorrhage", "centre", "center", "dmo", "hex", "drusen", "naevus", "scars"} <= words
    assert not {"cent", "dis", "neovasculari", ""} & words
    used = [word for text, _ in samples for word in re.findall(r"[^\W\d_]+", text)]
    assert sum(word in words for word in used) > 0.98 * len(used)


def test_no_held_out_question_is_trained_on():
    def words(split):
        return {tuple(re.findall(r"\w+|[<>#]", text.lower())) for text, _ in written_questions(split)}

    assert len(words("train")) > 5000
    assert not words("train") & (words("val") | words("test") | words("test-hard"))


def test_swapping_a_lesion_or_place_changes_the_label_with_it():
    rng, query = random.Random(0), Query(Form.COUNT, Finding.HARD_EXUDATES, Place.MACULA)
    text, swapped = with_place(
        *with_lesion("count the hard exudates in the macula", query, Finding.HAEMORRHAGES, rng), Place.NASAL, rng
    )
    assert swapped == Query(Form.COUNT, Finding.HAEMORRHAGES, Place.NASAL)
    assert "nasal" in text and "macula" not in text and "exudates" not in text
    for text in ("count the exudates, not the haemorrhages", "count the soft exudates"):
        assert with_lesion(text, query, Finding.MICROANEURYSMS, rng) == (text, query)
    text = "count the macular exudates, and ignore those in the fovea"
    assert with_place(text, query, Place.NASAL, rng) == (text, query)
