"""The fitted numbers that turn the networks' outputs into findings."""

from dataclasses import dataclass
from typing import Any

from medvqa.answers.confidence import Calibration

REFERABLE = "referable"


@dataclass(frozen=True)
class PhotoHead:
    """A logistic regression on a photo's `spot_features`: does the photo have the finding at all?"""

    weights: dict[str, float]  # by feature
    bias: float

    def logit(self, features: dict[str, float]) -> float:
        return self.bias + sum(weight * features[name] for name, weight in self.weights.items())


@dataclass(frozen=True)
class Thresholds:
    """Set on validation data."""

    spots: dict[str, float]  # for each finding that the model names: the logit above which a cell is part of one
    photo_heads: dict[str, PhotoHead]  # for each of those, and for REFERABLE if the model judges that
    calibrations: dict[str, Calibration]
    other_disease: float | None  # a logit of the overview's; None if the model doesn't judge that
    question: float  # probability

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Thresholds":
        heads = {name: PhotoHead(**fields) for name, fields in values["photo_heads"].items()}
        calibrations = {name: Calibration(**fields) for name, fields in values["calibrations"].items()}
        return cls(**{**values, "photo_heads": heads, "calibrations": calibrations})
