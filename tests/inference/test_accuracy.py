"""The shipped model on real photographs. These guard against regressions; the model card has the figures."""

import csv

from medvqa.answers.query import Form, Query
from medvqa.cli.commands import main
from train.grounded.text.questions import same_meaning
from train.grounded.text.written import written_questions


def test_batch_on_the_validation_table(data, tmp_path):
    assert main(["batch", str(data / "benchmark/idrid-val.csv"), "--out", str(tmp_path / "answers.csv")]) == 0
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))

    def accuracy(chosen):
        return sum(row["answer"] == row["expected"] for row in chosen) / len(chosen)

    assert accuracy([row for row in rows if row["type"] != "disc"]) >= 0.92
    assert accuracy([row for row in rows if row["type"] == "disc"]) >= 0.97


def test_phrasings_kept_out_of_training(model):
    pairs = [(model.meaning_of(text)[0] or Query(Form.UNRELATED), meant) for text, meant in written_questions("val")]
    wrong = [found for found, meant in pairs if not same_meaning(found, meant)]
    assert len(wrong) <= 0.03 * len(pairs)
    assert sum(found.is_answerable for found in wrong) <= 0.01 * len(pairs)
