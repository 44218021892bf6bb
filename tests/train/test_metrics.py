from pathlib import Path

import numpy as np
import pytest

from medvqa.networks.paper import ANSWERS
from train.data.items import DECLINED, Item
from train.evaluation.metrics import (
    Prediction,
    calibration_error,
    consistency,
    differences,
    paired_difference,
    share,
    summarize,
    verdict_on,
)

PAPERS_MATRIX = [[41, 7, 1, 0, 0], [2, 8, 5, 0, 0], [3, 5, 59, 0, 0], [0, 0, 0, 597, 53], [0, 0, 0, 89, 441]]


def predicted(photo, kind, expected, given, role="ind", center="none", confidence=None):
    return Prediction(Item(Path(str(photo)), "", None, kind, expected, role, center), given, confidence)


def test_the_papers_table_follows_from_its_confusion_matrix():
    predictions = [
        predicted(index % 134, "grade" if expected.isdigit() else "region", expected, given)
        for expected, row in zip(ANSWERS, PAPERS_MATRIX, strict=True)
        for given, count in zip(ANSWERS, row, strict=True)
        for index in range(count)
    ]
    results = summarize(predictions)
    assert round(results["overall"]["value"], 4) == 0.8741
    assert [round(value, 4) for value in results["macro"].values()] == [0.7924, 0.8002, 0.7939]
    assert [round(value, 4) for value in results["weighted"].values()] == [0.8767, 0.8741, 0.8745]
    assert [row[:5] for row in results["confusion"]["rows"]] == PAPERS_MATRIX


def test_declined_is_wrong_and_disc_questions_stand_apart():
    results = summarize(
        [predicted(1, "whole", "no", DECLINED), predicted(1, "fovea", "no", "no"), predicted(1, "disc", "no", "no")]
    )
    assert (results["overall"]["hits"], results["overall"]["count"]) == (1, 2)
    assert results["types"]["disc"]["value"] == 1


def test_c1_and_c2():
    scores = consistency(
        [
            predicted("a", "grade", "0", "0", "main"),  # right, so every other question counts in C1
            predicted("a", "whole", "no", "no", "sub"),
            predicted("a", "region", "no", "yes", center="random"),
            predicted("b", "grade", "2", "2", "main"),  # right; its random region doesn't count
            predicted("b", "fovea", "yes", "no", "sub"),
            predicted("b", "region", "yes", "yes", "sub", "macula"),
            predicted("b", "region", "yes", "no", center="random"),
            predicted("c", "grade", "1", "2", "main"),  # wrong, though its sub-question is right
            predicted("c", "whole", "yes", "yes", "sub"),
        ]
    )
    assert (scores["c1"]["hits"], scores["c1"]["count"]) == (2, 4)
    assert (scores["c2"]["hits"], scores["c2"]["count"]) == (1, 2)


def test_intervals_resample_photos_not_questions():
    hits = [True] * 100 + [False] * 100
    by_question, by_photo = share(hits), share(hits, [index // 20 for index in range(200)])
    assert by_question["low"] == pytest.approx(0.43, abs=0.015)
    assert by_photo["low"] == pytest.approx(0.2)
    assert share([True] * 10)["low"] == pytest.approx(0.6915, abs=1e-4)


def test_calibration_error():
    sure = [predicted(0, "whole", "no", given, confidence=1.0) for given in ("no", "no", "no", "yes")]
    unsure = [predicted(0, "whole", "no", "no", confidence=0.55)]
    assert calibration_error(sure + unsure) == pytest.approx(0.8 * 0.25 + 0.2 * 0.45)


def answers(rights, questions_per_photo=1):
    return [
        predicted(photo, "whole", "yes", "yes" if right else "no")
        for photo, right in enumerate(rights)
        for _ in range(questions_per_photo)
    ]


@pytest.mark.parametrize(
    ("gained", "lost", "verdict"),
    [(0, 0, "no better"), (3, 0, "not measurably better"), (1, 3, "no better"), (12, 1, "better"), (0, 9, "worse")],
)
def test_a_few_disagreements_settle_nothing(gained, lost, verdict):
    first, second = answers([0] * gained + [1] * lost + [1] * 20), answers([1] * gained + [0] * lost + [1] * 20)
    difference = differences(first, second[::-1])["overall"]
    assert (difference["gained"], difference["lost"]) == (gained, lost)
    assert difference["value"] == pytest.approx((gained - lost) / len(first))
    assert difference["low"] < difference["value"] < difference["high"]
    assert verdict_on(difference) == f"{verdict} than"


def test_asking_again_about_one_photo_narrows_no_interval():
    once, thrice = (paired_difference(answers([0, 0, 1] * 5, n), answers([1, 0, 1] * 5, n)) for n in (1, 3))
    assert (thrice["low"], thrice["high"]) == pytest.approx((once["low"], once["high"]))


def test_the_paired_interval_holds_the_true_difference_95_times_in_100():
    rng = np.random.default_rng(0)
    outcomes, chances = np.array([(1, 1), (0, 0), (0, 1), (1, 0)]), (0.75, 0.1, 0.12, 0.03)
    samples = (outcomes[rng.choice(4, 25, p=chances)].T for _ in range(200))
    intervals = [paired_difference(answers(first), answers(second)) for first, second in samples]
    assert np.mean([one["low"] <= 0.12 - 0.03 <= one["high"] for one in intervals]) >= 0.95
