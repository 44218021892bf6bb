"""Text and numbers as editors and spreadsheets save them."""

import re

import ftfy

from medvqa.errors import MedVQAError

MISSING_VALUES = ("", "na", "n/a", "n.a.", "nan", "<na>", "null")
DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# What other code pages look like when they are read as Western: a run of accents, or a sign in place of a letter.
GARBLED = re.compile(r"[^\0-\x7f\xa0]{4}|[£¥¯³¹][a-z]{2}")


def decode_text(data: bytes, noun: str) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows' Western code page. Messages call the file "the `noun`"."""
    try:
        text, encoding = ftfy.guess_bytes(data)
        if encoding.startswith("utf") or not GARBLED.search(text):
            return text.removeprefix("\ufeff")
    except UnicodeDecodeError:
        pass
    raise MedVQAError(f'The {noun}\'s text encoding is unclear, so save it as UTF-8 (in Excel, "CSV UTF-8").')


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or says that there is no value, as R, pandas and people write it."""
    return cell.strip().casefold() in MISSING_VALUES


def read_number(cell: str, noun: str) -> float | None:
    """A number with a decimal point or comma, or None if it `is_missing`. Anything else is a MedVQAError."""
    text = cell.strip().casefold()
    if is_missing(text):
        return None
    if THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise MedVQAError(f"The comma in the {noun} {text} could mark thousands or decimals, so use a point or none.")
    if not DECIMAL.fullmatch(text):
        raise MedVQAError(f"The {noun} {cell[:40]!r} isn't a number.")
    return float(text.replace(",", "."))
