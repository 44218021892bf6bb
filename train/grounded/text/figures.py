"""The model card's figures for questions: the test set, and the wordings that were kept out of training."""

import csv
import random
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

from medvqa.answers.query import DECLINED_FORMS
from medvqa.inference.text.reader import QuestionReader
from train.grounded.text.held_out import held_out, uses_held_out
from train.grounded.text.notation import parse_queries
from train.grounded.text.phrasings import sample_question
from train.grounded.text.scoring import Outcome, outcome_of
from train.grounded.text.written import FOLDER

HELD_OUT_QUESTIONS = 200  # of each kind


class QuestionFigure(NamedTuple):
    name: str
    outcomes: list[bool]  # for each question; the figure is the share of True
    data: str


def question_figures(reader: QuestionReader) -> Iterator[QuestionFigure]:
    """Every figure, from the reader of the model under audit."""
    yield from blind_figures(reader)
    yield from held_out_figures(reader)


def blind_figures(reader: QuestionReader) -> Iterator[QuestionFigure]:
    """On `test.csv`, which was written without sight of the grammar or the training questions."""
    outcomes: dict[str, list[Outcome]] = {"yes": [], "no": []}
    with (FOLDER / "test.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            readings = [parse_queries(row[column]) for column in ("meaning", "also_right") if row[column]]
            outcomes[row["answerable"]].append(outcome_of(reader.meaning_of(row["question"]), *readings))
    for name, some, counted in (
        ("Answerable questions understood", outcomes["yes"], Outcome.RIGHT),
        ("Other questions declined", outcomes["no"], Outcome.DECLINED),
        ("Answered as a different question", outcomes["yes"] + outcomes["no"], Outcome.ANSWERED_AS_ANOTHER),
    ):
        yield QuestionFigure(name, [outcome is counted for outcome in some], "Model-labelled test questions")


def held_out_figures(reader: QuestionReader, questions: int = HELD_OUT_QUESTIONS) -> Iterator[QuestionFigure]:
    """On the grammar's single questions that hold a wording of `held_out.toml` where it changes the meaning."""
    for kind in held_out():
        rng = random.Random(0)
        drawn = (sample_question(rng) for _ in count())
        using = (
            (question.text, question.query())
            for question in drawn
            if question.form not in DECLINED_FORMS and uses_held_out(question.text, kind)
        )
        # A qualifier may also turn up in a remark before the question, where it is rightly passed over.
        meant = (
            (text, query)
            for text, query in using
            if (query.is_answerable if kind == "combined_places" else uses_held_out(" ".join(query.unhonoured), kind))
        )
        outcomes = [outcome_of(reader.meaning_of(text), (query,)) for text, query in islice(meant, questions)]
        safe = [outcome is not Outcome.ANSWERED_AS_ANOTHER for outcome in outcomes]
        yield QuestionFigure("Declined or right", safe, f"Grammar questions with unseen {kind.replace('_', ' ')}")
