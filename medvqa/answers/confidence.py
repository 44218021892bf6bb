"""How likely an answer is to be right.

Only `Calibration` is fitted. The rest are reasoned models of error, built on it.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

NEAR_MISS_CONFIDENCE = 0.65  # the most that an answer gets if a possible lesion would change it
AMBIGUOUS_CONFIDENCE = 0.5  # where two equally good grounds give different answers
LANDMARK_ERROR_DD = 0.1
# A measurement counts as right within these.
TOLERATED_SHARE = 0.25  # of a count or a size
TOLERATED_DD = 0.25  # of a distance
# Standard deviations, as shares of the measurement: graders split, merge and outline lesions differently.
COUNT_ERROR = 0.55
SIZE_ERROR = 0.25
SCALE_ERROR = 0.06
QUADRANTS_ERROR = 0.3  # in quadrants, where one without lesions could have a faint one


@dataclass(frozen=True)
class Calibration:
    """Turns a margin into the probability that a grader would see the finding."""

    slope: float
    disagreement: float  # the share of even the clearest cases on which a grader differs

    def probability(self, margin: float) -> float:
        return 0.5 + (0.5 - self.disagreement) * math.tanh(self.slope * margin / 2)


def chance_under(limit: float, spread: float) -> float:
    """That a normal error, with this standard deviation, is under `limit`."""
    return NormalDist().cdf(limit / spread) if spread else float(limit >= 0)


def chance_within(tolerance: float, spread: float) -> float:
    """That such an error is within `tolerance` either way."""
    return 2 * chance_under(tolerance, spread) - 1


def given(certainty: float, confidence: float) -> float:
    """The confidence of a yes or no that is only a guess unless something of this certainty holds."""
    return certainty * confidence + (1 - certainty) / 2


def logit(probability: float) -> float:
    probability = min(max(probability, 1e-6), 1 - 1e-6)
    return math.log(probability / (1 - probability))


def percent(probability: float) -> str:
    """Never 100%, which would promise certainty."""
    return f"{min(probability, 0.99):.0%}"
