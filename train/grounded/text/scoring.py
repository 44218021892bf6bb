"""Scoring how questions are understood, and setting the threshold on validation questions."""

from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum, auto

import numpy as np
from scipy.special import expit

from medvqa.answers.follow_ups import completed
from medvqa.answers.query import Form, Place, Query
from medvqa.answers.refusals import FORMS_ABOUT_THE_MACULA, refusal_of
from medvqa.inference.text.reader import QuestionReader
from train.grounded.text.notation import same_meaning
from train.grounded.text.written import written

WRONG_ANSWER_COST = 4  # of answering a different question, where declining an answerable one costs 1
Meaning = tuple[Query, ...]


class Outcome(StrEnum):
    RIGHT = auto()
    DECLINED = auto()
    ANSWERED_AS_ANOTHER = auto()


def is_answered(meaning: Meaning) -> bool:
    """Whether every question in it would be answered, given a good photo."""
    return bool(meaning) and all(refusal_of(query) is None for query in meaning)


def outcome_of(found: Meaning, *meant: Meaning) -> Outcome:
    """`meant` holds each fair reading of the question."""
    if not is_answered(found):
        return Outcome.DECLINED
    is_right = any(same_meaning(_plain(found), _plain(meaning)) for meaning in meant)
    return Outcome.RIGHT if is_right else Outcome.ANSWERED_AS_ANOTHER


def share_understood(reader: QuestionReader, questions: Iterable[tuple[str, Meaning]]) -> float:
    """The share of questions that get the right answer or refusal, however unsure the network is."""
    wanted = {True: Outcome.RIGHT, False: Outcome.DECLINED}
    outcomes = [(outcome_of(reader.understand(text).queries, meant), meant) for text, meant in questions]
    return float(np.mean([outcome is wanted[is_answered(meant)] for outcome, meant in outcomes]))


def question_threshold(reader: QuestionReader) -> float:
    """The certainty under which declining costs less than answering, on validation questions."""
    found = [(reader.understand(question.whole.text), question.queries) for question in written("val")]
    gains = {Outcome.RIGHT: 1, Outcome.DECLINED: 0, Outcome.ANSWERED_AS_ANOTHER: -WRONG_ANSWER_COST}
    gain = np.array([gains[outcome_of(understood.queries, meant)] for understood, meant in found])
    certainty = np.array([understood.certainty for understood, _ in found])
    # No lower than where a calibrated certainty breaks even: validation has too few mistakes to show that it is safe.
    candidates = np.arange(WRONG_ANSWER_COST / (1 + WRONG_ANSWER_COST), 0.97, 0.01)
    return round(float(candidates[(expit((certainty - candidates[:, None]) / 0.02) @ gain).argmax()]), 2)


def _plain(meaning: Meaning) -> list[Query]:
    """A later question is filled in from the one before, and a place that goes without saying is left out."""
    plain: list[Query] = []
    for query in meaning:
        query = completed(query, plain[-1], has_region=False) if plain else query
        implied = [Place.WHOLE, *[Place.CHOSEN] * (query.form is Form.IDENTIFY)]
        implied += [Place.MACULA] * (query.form in FORMS_ABOUT_THE_MACULA)
        plain.append(replace(query, place=None) if query.place in implied else query)
    return plain
