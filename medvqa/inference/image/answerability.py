"""Running the answerability head: can this picture bear this claim about this place?"""

import math

import numpy as np
import torch
from torch import Tensor

from medvqa.answers.claim import Claim, ClaimKind
from medvqa.answers.places import FOVEA_RADIUS_DD, MACULA_RADIUS_DD
from medvqa.findings import CELL_CENTRES, VIEW_PER_MAP, Findings
from medvqa.networks.answerability import AnswerabilityHead
from medvqa.retina.view import VIEW_PX

PLACE_FEATURES = 7
STRIDE = 4  # readability varies slowly, so a large place is sampled at every fourth cell
MIN_SAMPLES = 30
CLEAR_MARGIN = 2.0  # a lesion this far past its threshold is believed wherever it lies


def claim_head() -> AnswerabilityHead:
    """VT-Transformer's head, with the place's features for the image and the kind of claim for the question."""
    return AnswerabilityHead(PLACE_FEATURES, len(ClaimKind), width=16)


def unreadable_shares(readability: np.ndarray, cells: np.ndarray, findings: Findings) -> tuple[float, ...]:
    """How much of a place is lost, from (MAP_PX, MAP_PX) logits of readability and the place's bool cells.

    The shares are of the place, of the fovea's circle and of the macula. Last comes the place's share of the retina.
    """
    stride = STRIDE if np.count_nonzero(cells[::STRIDE, ::STRIDE]) >= MIN_SAMPLES else 1
    rows, columns = (stride * index for index in np.nonzero(cells[::stride, ::stride]))
    lost = 0.5 - np.tanh(readability[rows, columns]) / 2  # steep, so that slight doubts all over add up to little
    x, y = findings.fovea or (VIEW_PX / 2, VIEW_PX / 2)  # one that wasn't found may be hidden, most likely there
    offsets = np.hypot(CELL_CENTRES[columns] - x, CELL_CENTRES[rows] - y)
    radii = (radius * findings.disc_diameter for radius in (FOVEA_RADIUS_DD, MACULA_RADIUS_DD))
    central = [lost[offsets <= r].sum() * (stride * VIEW_PER_MAP) ** 2 / (math.pi * r**2) for r in radii]
    return (
        float(lost.mean()),
        *map(float, central),
        len(lost) * stride**2 / max(1, int(np.count_nonzero(findings.retina))),
    )


def place_features(findings: Findings | None, claim: Claim) -> np.ndarray:
    """(PLACE_FEATURES,) float32: how unreadable the place is, whether it is in view, and how clear a find is."""
    if findings is None or not claim.cells.any():
        return np.array([1, 1, 1, 1, 1, 1, 0], np.float32)
    share, fovea, macula, size = unreadable_shares(findings.readability, claim.cells, findings)
    clear = 0.5 + math.tanh(claim.margin - CLEAR_MARGIN) / 2
    return np.array([share, share * (1 - size), fovea, macula, claim.coverage < 1, 0, clear], np.float32)


class Answerability:
    """A `Judge`. It stays on the CPU, since the head is far smaller than the cost of reaching a GPU."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.head = claim_head().eval().requires_grad_(False)
        self.head.load_state_dict(weights)
        self.kinds = dict(zip(ClaimKind, torch.eye(len(ClaimKind))[:, None], strict=True))

    def __call__(self, findings: Findings | None, claim: Claim) -> float:
        return float(self.head(torch.from_numpy(place_features(findings, claim))[None], self.kinds[claim.kind]))
