import pytest

from medvqa.inference.text.spelling import Speller

SPELLER = Speller(["exudates", "hard", "macula", "disc", "fovea"], other_words=["dish", "card"])


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("Hrad EXUDTES?", "hard exudates?"),
        ("exsudats", "exudates"),
        ("hardexudates", "hard exudates"),
        ("ｆｏｖｅａ", "fovea"),
        ("dish card", "dish card"),
        ("melanoma", "melanoma"),
    ],
)
def test_typos_are_mended_and_other_words_left(typed, read):
    assert SPELLER.corrected(typed) == read


@pytest.mark.parametrize("word", ["unselected", "intramacular"])
def test_a_prefix_is_no_typo(word):
    assert Speller(["selected", "extramacular"], []).corrected(word) == word
