"""The qualifiers and places that are kept out of training, to measure what happens to words that were never seen."""

import re
import tomllib
from functools import cache
from pathlib import Path


@cache
def held_out() -> dict[str, list[str]]:
    """The wordings in `held_out.toml`, by kind."""
    return tomllib.loads(Path(__file__).with_name("held_out.toml").read_text(encoding="utf-8"))


@cache
def _pattern(kind: str | None) -> re.Pattern[str]:
    wordings = [wording for name, some in held_out().items() if kind in (None, name) for wording in some]
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, wordings))})s?\b")


def uses_held_out(text: str, kind: str | None = None) -> bool:
    """Whether a lower-case text holds a wording of this kind, or of any."""
    return bool(_pattern(kind).search(text))
