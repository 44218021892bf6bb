"""The thresholds that turn the networks' outputs into findings."""

from dataclasses import dataclass
from typing import Any

from medvqa.answers.rules import Calibration
from medvqa.retina.quality import Quality


@dataclass(frozen=True)
class Thresholds:
    """Set on validation data."""

    lesions: dict[str, tuple[float, float]]  # by finding: the logit of a lesion, and that which the photo must reach
    calibrations: dict[str, Calibration]
    support_weight: float
    quality: Quality
    fundus: float  # logit
    landmark: float  # probability
    question: float  # probability

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Thresholds":
        calibrations = {name: Calibration(**fields) for name, fields in values["calibrations"].items()}
        return cls(**{**values, "calibrations": calibrations, "quality": Quality(**values["quality"])})
