"""Scoring answers. A declined question counts as wrong."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from medvqa.errors import MedVQAError
from medvqa.networks.paper import ANSWERS
from train.data.items import DECLINED, OVERALL_TYPES, Item

RESAMPLES = 2000
CALIBRATION_BINS = 10
Share = dict[str, Any]  # value, low, high, hits, count


@dataclass(frozen=True)
class Prediction:
    item: Item
    value: str
    confidence: float | None = None
    text: str = ""  # the answer in words, or why there is none
    failed: bool = False  # the photo or the region couldn't be used; its value is then DECLINED

    @property
    def right(self) -> bool:
        return self.value == self.item.expected


def share(hits: Sequence[bool], photos: Sequence[Hashable] | None = None) -> Share:
    """With its 95% interval, by resampling photos or patients: questions about one are not independent."""
    if not len(hits):
        return {"value": None, "low": None, "high": None, "hits": 0, "count": 0}
    tallies = _tallies(hits, range(len(hits)) if photos is None else photos)
    low, high = _resampled_interval(tallies)
    # Resampling can't see a miss that never happened: the exact bound for so many photos stands in.
    bound = 0.025 ** (1 / len(tallies))
    low, high = (bound, 1.0) if all(hits) else (0.0, 1 - bound) if not any(hits) else (low, high)
    return {"value": float(np.mean(hits)), "low": low, "high": high, "hits": int(sum(hits)), "count": len(hits)}


def accuracy(predictions: Sequence[Prediction]) -> Share:
    return share([p.right for p in predictions], [p.item.subject for p in predictions])


def paired_difference(first: Sequence[Prediction], second: Sequence[Prediction]) -> dict[str, Any]:
    """The second model's accuracy minus the first's on the same questions, with its 95% interval.

    Resampling can't see a disagreement that never happened, so it would make a few look conclusive.
    Each model is therefore given one more subject, of the average size, that it alone gets right.
    """
    gains = [b.right - a.right for a, b in zip(first, second, strict=True)]
    tallies = _tallies(gains, [p.item.subject for p in first])
    size = len(gains) / len(tallies)
    low, high = _resampled_interval([*tallies, (size, size), (-size, size)])
    value = float(np.mean(gains))
    counts = {"gained": gains.count(1), "lost": gains.count(-1), "count": len(gains)}
    return {"value": value, "low": min(low, value), "high": max(high, value), **counts}


def differences(first: Sequence[Prediction], second: Sequence[Prediction]) -> dict[str, Any]:
    """The `paired_difference` for each of the accuracies in `summarize`."""
    theirs = {p.item: p for p in second}
    return _by_question(first, lambda group: paired_difference(group, [theirs[p.item] for p in group]))


def verdict_on(difference: dict[str, Any]) -> str:
    """The words between the second model's name and the first's."""
    if difference["low"] > 0:
        return "better than"
    if difference["high"] < 0:
        return "worse than"
    return "no better than" if difference["value"] <= 0 else "not measurably better than"


def _tallies(values: Sequence[float], subjects: Sequence[Hashable]) -> list[Any]:
    """For each subject, the sum and the number of its values."""
    tallies: dict[Hashable, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for subject, value in zip(subjects, values, strict=True):
        tallies[subject] += value, 1
    return list(tallies.values())


def _resampled_interval(tallies: Sequence[Any]) -> list[float]:
    draws = np.random.default_rng(0).multinomial(len(tallies), [1 / len(tallies)] * len(tallies), RESAMPLES)
    resampled = draws @ np.array(tallies)
    return np.percentile(resampled[:, 0] / resampled[:, 1], [2.5, 97.5]).tolist()


def class_scores(expected: Sequence[str], given: Sequence[str], classes: Sequence[str] = ANSWERS) -> dict[str, Any]:
    """Precision, recall and F1 for each class that is expected somewhere, and their macro and weighted means."""
    labels = [label for label in classes if label in expected]
    *columns, support = precision_recall_fscore_support(expected, given, labels=labels, average=None, zero_division=0)
    scores = dict(zip(("precision", "recall", "f1"), columns, strict=True))
    return {
        "classes": {
            label: {**{name: float(values[i]) for name, values in scores.items()}, "count": int(support[i])}
            for i, label in enumerate(labels)
        },
        "macro": {name: float(values.mean()) for name, values in scores.items()},
        "weighted": {name: float(np.average(values, weights=support)) for name, values in scores.items()},
    }


def consistency(predictions: Sequence[Prediction]) -> dict[str, Share]:
    """C1 and C2 of Tascon-Morales et al."""
    by_photo = defaultdict(list)
    for prediction in predictions:
        by_photo[prediction.item.image].append(prediction)
    implied, grades = [], []
    for about_photo in by_photo.values():
        grade = next((p for p in about_photo if p.item.type == "grade"), None)
        if grade is None:
            continue
        others = [p for p in about_photo if p.item.type != "grade"]
        if grade.right:
            implied += [p for p in others if grade.value == "0" or p.item.type != "region" or p.item.center == "macula"]
        subs = [p for p in others if p.item.role == "sub"]
        if subs and all(p.right for p in subs):
            grades.append(grade)
    return {"c1": accuracy(implied), "c2": accuracy(grades)}


def calibration_error(predictions: Sequence[Prediction]) -> float | None:
    """The expected calibration error of the answers given, in equal-width bins."""
    pairs = np.array([(p.confidence, p.right) for p in predictions if p.confidence is not None], float)
    if not len(pairs):
        return None
    bins = np.minimum(pairs[:, 0] * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, pairs[:, 0] - pairs[:, 1])).sum() / len(pairs))


def summarize(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """Every figure of metrics.json. All but `types` and `recall` are over the OVERALL_TYPES."""
    overall = [p for p in predictions if p.item.type in OVERALL_TYPES]
    if not overall:
        raise MedVQAError(f"No question has one of the types {', '.join(OVERALL_TYPES)}.")
    expected, given = [p.item.expected for p in overall], [p.value for p in overall]
    labels = [*ANSWERS, DECLINED]
    return {
        **_by_question(predictions, accuracy),
        "answered": share([p.value != DECLINED for p in overall], [p.item.subject for p in overall]),
        "of_answered": accuracy([p for p in overall if p.value != DECLINED]),
        **class_scores(expected, given),
        **consistency(overall),
        "calibration_error": calibration_error(overall),
        "confusion": {"labels": labels, "rows": confusion_matrix(expected, given, labels=labels)[:-1].tolist()},
    }


def _by_question(predictions: Sequence[Prediction], measure: Callable[[list[Prediction]], Any]) -> dict[str, Any]:
    """`measure` overall, for each type, and for each type and expected answer."""
    types = dict.fromkeys(p.item.type for p in predictions)
    return {
        "overall": measure([p for p in predictions if p.item.type in OVERALL_TYPES]),
        "types": {kind: measure([p for p in predictions if p.item.type == kind]) for kind in types},
        "recall": {
            f"{kind} {answer}": measure(group)
            for kind in types
            for answer in ANSWERS
            if (group := [p for p in predictions if (p.item.type, p.item.expected) == (kind, answer)])
        },
    }


def as_percent(measured: Share) -> str:
    return "none" if measured["value"] is None else f"{100 * measured['value']:.1f}"


def as_interval(measured: Share) -> str:
    return "" if measured["value"] is None else f"{100 * measured['low']:.1f}–{100 * measured['high']:.1f}"
