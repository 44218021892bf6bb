"""One row of a model card."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from medvqa.answers.grounded_reading import GroundedReading
from train.evaluation.metrics import Share, as_interval, as_percent

WHOLE_QUESTION = "Are there hard exudates in this image?"
Read = Callable[[Path], GroundedReading]


@dataclass(frozen=True)
class Figure:
    measure: str
    result: str
    interval: str
    data: str


def counted(measure: str, measured: Share, data: str) -> Figure:
    return Figure(
        measure, f"{as_percent(measured)}% ({measured['hits']} of {measured['count']})", as_interval(measured), data
    )
