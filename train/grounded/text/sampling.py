"""Drawing questions to train on, from the grammar and from the written ones."""

import random
from collections.abc import Iterator
from itertools import islice

from medvqa.answers.query import Form, Query
from train.grounded.text.held_out import uses_held_out
from train.grounded.text.markup import Marked
from train.grounded.text.phrasings import sample_question
from train.grounded.text.written import sample_written, written

WRITTEN_SHARE = 0.4
Labelled = list[tuple[str, Query]]


def training_questions(rng: random.Random) -> Iterator[Marked]:
    """An endless stream. The grammar covers every label, and the written questions add turns of phrase."""
    while True:
        question = (sample_written if rng.random() < WRITTEN_SHARE else sample_question)(rng)
        if not uses_held_out(question.text):
            yield question


def validation_questions() -> Labelled:
    """Single validation questions, each with its Query."""
    return [(question.whole.text, question.whole.query()) for question in written("val") if len(question.parts) == 1]


def drawn_questions(count: int, seed: int) -> Labelled:
    """Single training questions, each with its Query."""
    single = (question for question in training_questions(random.Random(seed)) if question.form is not Form.SEVERAL)
    return [(question.text, question.query()) for question in islice(single, count)]
