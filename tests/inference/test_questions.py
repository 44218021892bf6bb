"""The shipped model reading questions."""

from medvqa.inference.tags import Kind


def test_every_word_gets_a_tag(model):
    words = model.questions.tagged("Any exudtes <500um?")
    assert [word.text for word in words] == ["any", "exudates", "<", "500", "um", "?"]
    assert words[0].kind is Kind.FILLER and 0.5 < words[0].probability <= 1


def test_a_text_too_long_to_read_whole_is_unclear(model):
    assert model.questions.meaning_of("Are there exudates? " + "㈱" * 400) == ()
