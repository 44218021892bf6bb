"""The shipped model on real photographs. These guard against regressions; the model card has the figures."""

import csv

from medvqa.cli.commands import main


def test_batch_on_the_validation_table(data, tmp_path):
    assert main(["batch", str(data / "benchmark/idrid-val.csv"), "--out", str(tmp_path / "answers.csv")]) == 0
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))

    def accuracy(chosen):
        return sum(row["answer"] == row["expected"] for row in chosen) / len(chosen)

    assert accuracy([row for row in rows if row["type"] != "disc"]) >= 0.92
    assert accuracy([row for row in rows if row["type"] == "disc"]) >= 0.97
