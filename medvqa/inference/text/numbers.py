"""Reading the words that were tagged as a number."""

import re

SMALL_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
VALUES = {word: value for value, word in enumerate(SMALL_NUMBERS.split())}
VALUES |= {word: 20 + 10 * index for index, word in enumerate(TENS.split())}
MULTIPLES = {"dozen": 12, "hundred": 100, "thousand": 1000}
PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "eighth": 8, "tenth": 10}
ONE = ("a", "an", "single")
MAX_DIGITS = 9


def read_number(text: str) -> float | None:
    """The value of "500", "1,500", "0,5", "1 1/2", "a third of a" or "one and a half". None if it is no number."""
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):  # "1.500" is one and a half to some, and 1,500 to others
        return None
    text = re.sub(rf"\band[\s-]+(?=(?:{'|'.join(PARTS)})\b)", "and a ", text)  # "one and half" isn't one half
    words = [word for word in re.split(r"[\s-]+", text.replace("⁄", "/")) if word and word not in ("of", "and")]
    while len(words) > 1 and words[-1] in ONE:  # "half a", "a single"
        words.pop()
    if not words or any(len(word) > MAX_DIGITS and not word.isalpha() for word in words):
        return None
    if words == ["half", "a", "dozen"]:
        return 6.0
    *before, last = words
    if parts := PARTS.get(last.removesuffix("s")):
        whole, count = _whole(before[:-1]), _whole(before[-1:] or ["one"])
        return None if whole is None or count is None else whole + count / parts
    if fraction := re.fullmatch(r"(\d+)/([1-9]\d*)", last):
        whole = _whole(before)
        return None if whole is None else whole + int(fraction[1]) / int(fraction[2])
    if not before and re.fullmatch(r"[1-9]\d{0,2},\d{3}", last):
        return float(last.replace(",", ""))
    if not before and re.fullmatch(r"\d*[.,]\d+", last):
        return float(last.replace(",", "."))
    return _whole(words)


def _whole(words: list[str]) -> float | None:
    total = 0
    for word in words:
        if word in MULTIPLES:
            total = total // 1000 * 1000 + (total % 1000 or 1) * MULTIPLES[word]
            continue
        value = 1 if word in ONE else int(word) if word.isdecimal() else VALUES.get(word)
        # A word may only fill the zeros of what came before: "twenty five" is a number, and "five six" is not.
        if value is None or total % 10 ** len(str(value)) or total == 10:
            return None
        total += value
    return float(total)
