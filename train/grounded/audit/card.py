"""The `audit` command."""

import logging
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import cast

import medvqa
from medvqa.errors import MedVQAError
from medvqa.files.idrid import read_idrid
from medvqa.inference.checkpoint import SHIPPED, write_description
from medvqa.inference.grounded import GroundedModel
from train.engine.storage import write_json
from train.evaluation.evaluate import markdown_table
from train.evaluation.metrics import share
from train.grounded.audit.benchmarks import benchmarks, landmarks, pixels, retinopathy
from train.grounded.audit.clinics import clinics
from train.grounded.audit.figure import Read, counted
from train.grounded.audit.robustness import declining, spoilt, steadiness
from train.grounded.text.figures import question_figures

log = logging.getLogger(__name__)


def audit(path: Path | None, device: str, data: Path, others: Path | None, out: Path, record: bool) -> str:
    """Writes the figures, and the test table's metrics and plots, to `out`. Returns them as a table."""
    model = medvqa.load(path, device)
    if not isinstance(model, GroundedModel):
        raise MedVQAError("Only a grounded model can be audited; `evaluate` takes any.")
    read = cast(Read, cache(model.read))
    idrid = read_idrid(data / "idrid")
    test = [photo for photo in idrid if photo.split == "test"]
    graded = [photo for photo in test if not photo.masks]
    figures = []
    for part in (
        benchmarks(model, read, data / "benchmark", out),
        retinopathy(read, graded),
        clinics(model, data / "clinics"),
        spoilt(model, read, [photo for photo in idrid if photo.split == "val" and not photo.masks]),
        landmarks(read, graded),
        pixels(model, read, [photo for photo in test if photo.masks]),
        steadiness(model, read, graded),
        declining(model, read, graded, data, others),
        (counted(name, share(outcomes), source) for name, outcomes, source in question_figures(model.questions)),
    ):
        for figure in part:
            log.info("%s, %s: %s", figure.data, figure.measure, figure.result)
            figures.append(figure)
    rows = [asdict(figure) for figure in figures]
    write_json(out / "figures.json", {"model": model.version, "figures": rows})
    if record:
        write_description(path or SHIPPED, {**model.description, "results": rows})
    return markdown_table(("Measure", "Result", "95% interval", "Measured on"), [tuple(row.values()) for row in rows])
