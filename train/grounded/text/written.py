"""Model-labelled questions that were written one by one, apart from the grammar.

`train.csv` and `val.csv` hold each question with its tags, as in `markup.py`. Where two are asked in one, `form`
names each one's, with `;` between.
"""

import csv
import random
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from medvqa.answers.query import FORMS_THAT_NEED_A_FINDING, LESIONS, Form, Place, Query
from medvqa.inference.text.reader import sharing_a_subject
from train.grounded.text.markup import Marked
from train.grounded.text.phrasings import NEVER_ONE_OF_TWO, as_typed, draw_names, say

FOLDER = Path(__file__).with_name("written_questions")
LESION_TAGS = "|".join(LESIONS)
PLURAL_LESIONS = re.compile(rf"«(?:{LESION_TAGS}) [^»]*s»")
ANY_LESIONS = re.compile(rf"«(?:{LESION_TAGS}|qualifier) ")
PLACE_TAGS = "|".join(Place)
PLACE_PHRASE = re.compile(
    rf"(?:\b(?:in|at|inside|within)|«(?:near|outside) [^»]*») (?:the )?«(?:{PLACE_TAGS}) [^»]*»"
    rf"|«(?:{PLACE_TAGS}) \w+ly»"
)
SWAP_SHARE = 0.5
FORM_BALANCE = 0.75  # a form is drawn by this power of its number of questions


class Written(NamedTuple):
    whole: Marked
    parts: tuple[Marked, ...]  # each question that it asks

    @property
    def queries(self) -> tuple[Query, ...]:
        return sharing_a_subject([part.query() for part in self.parts])


@cache
def written(split: str) -> list[Written]:
    """The questions of `train` or `val`."""
    with (FOLDER / f"{split}.csv").open(encoding="utf-8", newline="") as file:
        return [_written(row["question"], row["form"], row["tagged"] == "yes") for row in csv.DictReader(file)]


def _written(markup: str, forms: str, is_tagged: bool) -> Written:
    texts = markup.split("¶") if ";" in forms else [markup]
    parts = tuple(
        Marked(text.strip(), Form(form), is_tagged) for text, form in zip(texts, forms.split(";"), strict=True)
    )
    return Written(Marked(markup, Form.SEVERAL, is_tagged) if len(parts) > 1 else parts[0], parts)


def sample_written(rng: random.Random) -> Marked:
    """A training question, often about another finding or place, so that it can't be learned by heart."""
    groups = _by_form()
    whole, parts = rng.choice(rng.choices(groups, [len(group) ** FORM_BALANCE for group in groups])[0])
    question = rng.choice([whole, whole, rng.choice(parts)])
    if question.form is Form.SEVERAL and rng.random() < SWAP_SHARE:
        first, second = rng.sample(_short_questions(), 2)
        question = Marked(f"{first.rstrip('?.')} {say('then', '', '', rng)} {second}", Form.SEVERAL)
    markup = question.markup
    if question.form in FORMS_THAT_NEED_A_FINDING and question.is_tagged:
        subject, place = draw_names({"subject": "findings", "place": "named"}, rng)
        if rng.random() < SWAP_SHARE:
            markup = with_place(markup, say("at", "", place, rng))
        if rng.random() < SWAP_SHARE:
            markup = with_finding(markup, say("xs", subject, "", rng))
    return question._replace(markup=markup if question.form is Form.NOT_ENGLISH else as_typed(markup, rng))


@cache
def _by_form() -> list[list[Written]]:
    groups = ([question for question in written("train") if question.whole.form is form] for form in Form)
    return [group for group in groups if group]


@cache
def _short_questions() -> list[str]:
    """Those of one sentence that can stand beside another."""
    return [
        whole.markup
        for whole, _ in written("train")
        if whole.teaches_tags and whole.form not in NEVER_ONE_OF_TWO and not re.search(r"[.?,;:] ", whole.markup)
    ]


def with_finding(markup: str, wording: str) -> str:
    """Unchanged unless it names lesions once, in the plural."""
    return PLURAL_LESIONS.sub(lambda _: wording, markup) if len(ANY_LESIONS.findall(markup)) == 1 else markup


def with_place(markup: str, wording: str) -> str:
    """Unchanged unless one plain phrase says all of its place."""
    rest, count = PLACE_PHRASE.subn("", markup)
    is_plain = count == 1 and not re.search(rf"«(?:{PLACE_TAGS}|from_\w+|within|near|outside|than) ", rest)
    return PLACE_PHRASE.sub(lambda _: wording, markup) if is_plain else markup
