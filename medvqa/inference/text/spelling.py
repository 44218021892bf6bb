"""Mending typos before ELECTRA reads a question, since one wrong letter shatters a word into unrelated pieces."""

import re
import unicodedata
from collections.abc import Sequence

from rapidfuzz import process
from rapidfuzz.distance import OSA

WORD = re.compile(r"[a-z]+")


class Speller:
    """Corrects towards `terms`, the words of our questions, commonest first. `other_words` are left alone."""

    def __init__(self, terms: Sequence[str], other_words: Sequence[str]) -> None:
        self._terms = list(terms)
        self._term_set = frozenset(terms)
        self._words = self._term_set.union(other_words)

    def corrected(self, text: str) -> str:
        plain = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
        return WORD.sub(lambda match: self._nearest(match[0]), plain)

    def _nearest(self, word: str) -> str:
        if len(word) < 4 or word in self._words:
            return word
        match = process.extractOne(word, self._terms, scorer=OSA.distance, score_cutoff=1 if len(word) < 7 else 2)
        if match and match[1] == 1:
            return match[0]
        for cut in range(2, len(word) - 1):
            if word[:cut] in self._term_set and word[cut:] in self._term_set and len(word) > 6:
                return f"{word[:cut]} {word[cut:]}"
        # Two edits at the start make another word: "unselected", "intramacular".
        return match[0] if match and match[0][0] == word[0] else word
