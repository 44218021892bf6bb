"""Cutting a question into words, and the words into ELECTRA's pieces."""

import re
import unicodedata
from typing import NamedTuple

from tokenizers import BertWordPieceTokenizer

from medvqa.inference.text.spelling import Speller

# A number, a run of letters or one symbol. So "<500um" is three words, which can each have a tag.
WORD = re.compile(r"\d+(?:[.,/⁄]\d+)?|(?<![\w.])\.\d+|[^\W\d_]+|\S")
FRACTION_AFTER_DIGIT = re.compile(r"(?<=\d)(?=[¼½¾⅓⅔])")  # normalising "1½" would give "11⁄2"


class Word(NamedTuple):
    text: str  # in lower case, with typos mended
    start: int  # where it was typed, in characters of the normalised question
    end: int


class Encoded(NamedTuple):
    question: str  # normalised
    words: list[Word]
    tokens: list[int]
    first_tokens: list[int]  # for each word, its first index in `tokens`


def normalised(question: str) -> str:
    return unicodedata.normalize("NFKC", FRACTION_AFTER_DIGIT.sub(" ", question)).replace("’", "'")


class WordEncoder:
    """`vocabulary` holds ELECTRA's word `pieces`, and the Speller's `terms` and `other_words`."""

    def __init__(self, vocabulary: dict[str, list[str]]) -> None:
        self.speller = Speller(vocabulary["terms"], vocabulary["other_words"])
        self.tokenizer = BertWordPieceTokenizer({piece: index for index, piece in enumerate(vocabulary["pieces"])})

    def encode(self, question: str) -> Encoded:
        """The question's words and tokens. A word that has no token, such as a control character, is left out."""
        question = normalised(question)
        mended, end = "", 0
        offsets: list[tuple[Word, int]] = []
        for match in WORD.finditer(question):
            mended += question[end : match.start()]
            corrected, end = self.speller.corrected(match[0]), match.end()
            for part in re.finditer(r"\S+", corrected):  # the speller parts words that ran together
                offsets.append((Word(part[0], *match.span()), len(mended) + part.start()))
            mended += corrected
        encoding = self.tokenizer.encode(mended)
        found = [(word, token) for word, offset in offsets if (token := encoding.char_to_token(offset)) is not None]
        return Encoded(question, [word for word, _ in found], encoding.ids, [token for _, token in found])
