"""Model-labelled questions that were written one by one, apart from the grammar."""

import csv
import random
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from medvqa.answers.query import LESIONS, Finding, Form, Place, Query
from train.grounded.text.phrasings import as_typed, draw_names, say

Labelled = list[tuple[str, Query]]
EXUDATES = re.compile(r"(?<!soft )(?<!lipid )(?<!yellow )(?<!waxy )(?<!hard )\b(hard )?exudates\b")
LESION_WORDS = re.compile(r"exud|lipid|yellow|wax|hard|soft|ha?em|bleed|blood|aneur|cotton|\b(hex|hes?|mas?|cws)\b")
PLACE = re.compile(
    r"\b(?:in|at) (?:the (?P<name>macula|fovea)|the (?P<quadrant>\w+) quadrant|this (?:region|area))(?=[?.]?$)"
)
SWAP_SHARE = 0.4


@cache
def written_questions(split: str) -> Labelled:
    """`train`, `val`, `test` or `test-hard`. The held-out ones were written without sight of `train`."""
    with (Path(__file__).with_name("written_questions") / f"{split}.csv").open(encoding="utf-8", newline="") as file:
        return [(row["question"], _query(row["form"], row["finding"], row["place"])) for row in csv.DictReader(file)]


def _query(form: str, finding: str, place: str) -> Query:
    return Query(Form(form), Finding(finding), Place(place)) if finding else Query(Form(form))


def sample_written(rng: random.Random) -> tuple[str, Query]:
    """A training question, often about another lesion or place, so that its label can't be learned by heart."""
    text, query = rng.choice(written_questions("train"))
    text = text.lower()
    lesion, place = draw_names({"subject": "lesions", "place": "anywhere"}, rng)
    if rng.random() < SWAP_SHARE:
        text, query = with_lesion(text, query, Finding[lesion], rng)
    if rng.random() < SWAP_SHARE and place != "UNSTATED":
        text, query = with_place(text, query, Place[place], rng)
    return as_typed(text, rng), query


def with_lesion(text: str, query: Query, lesion: Finding, rng: random.Random) -> tuple[str, Query]:
    """Unchanged unless it asks about exudates, and names lesions only once."""
    rest, count = EXUDATES.subn("", text)
    swappable = query.finding is Finding.HARD_EXUDATES or query.form in (Form.TREATMENT, Form.PROGNOSIS, Form.UNRELATED)
    if not swappable or count != 1 or LESION_WORDS.search(rest):
        return text, query
    swapped = EXUDATES.sub(say("xs", lesion.name, "", rng), text)
    return swapped, replace(query, finding=lesion) if query.finding else query


def with_place(text: str, query: Query, place: Place, rng: random.Random) -> tuple[str, Query]:
    """Unchanged unless it ends by plainly naming the place that it asks about."""
    match = PLACE.search(text)
    if not match or query.finding not in LESIONS or query.place != (match["name"] or match["quadrant"] or Place.CHOSEN):
        return text, query
    return PLACE.sub(say("at", "", place.name, rng), text), replace(query, place=place)
