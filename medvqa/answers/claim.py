"""What an answer would claim of a place. The answerability head judges whether the picture can bear it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np

from medvqa.findings import Findings

ANSWERABLE_FROM = 0.5


class ClaimKind(StrEnum):
    PRESENCE = auto()  # something is there: a "yes", or grade 2
    ABSENCE = auto()  # nothing more is there: a "no", a total, a nearest distance, or grade 0 or 1
    UNSUPPORTED = auto()  # the question asks for what no picture can give here


@dataclass(frozen=True, eq=False)
class Claim:
    kind: ClaimKind
    cells: np.ndarray  # (MAP_PX, MAP_PX) bool, on the retina: what was found for a PRESENCE, else the place
    coverage: float = 1.0  # the share of the place that is in the picture, over the share needed: 1 or more is enough
    margin: float = 0.0  # for a PRESENCE, the strongest margin of what was found


# A claim's answerability, from 0 to 1. The findings are None for a picture that has none.
Judge = Callable[[Findings | None, Claim], float]
