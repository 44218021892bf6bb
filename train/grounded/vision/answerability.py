"""Teaching the answerability head, on the finished readability network's maps."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.answers.claim import Claim, ClaimKind
from medvqa.answers.places import FOVEA_RADIUS_DD, MACULA_RADIUS_DD
from medvqa.findings import CERTAIN, MAP_PX, TYPICAL_DD_VIEW_PX, Findings, distances_from
from medvqa.inference.image.answerability import CLEAR_MARGIN, place_features, unreadable_shares
from medvqa.retina.view import VIEW_PX
from train.engine.loop import Batch, Task
from train.grounded.vision.cameras import Rng, log_uniform, pick
from train.grounded.vision.corpus import Sample
from train.grounded.vision.crops import anywhere
from train.grounded.vision.readability import POOR_GROUPS, any_obstacle, example_of

BATCH_SIZE = 512
OBSCURED_SHARE = 0.55
# How much may truly be lost, for a "no" to stand: of a small place, of the whole retina, the fovea and the macula.
MAX_LOST = {"spot": 0.12, "retina": 0.35, "fovea": 0.12, "macula": 0.22}


@torch.no_grad()
def labelled_claims(readability: nn.Module, samples: list[Sample], pictures: int, rng: Rng) -> Batch:
    """Claims about real and partly hidden photos, with whether each can be borne. Those in doubt are left out."""
    device = next(readability.parameters()).device
    samples = [sample for sample in samples if sample.group in ("idrid", "normal", "unreadable")]
    rows: list[tuple[np.ndarray, int, bool]] = []
    for _ in range(pictures):
        sample = pick(samples, rng)
        hidden = sample.group not in POOR_GROUPS and rng.random() < OBSCURED_SHARE
        example = example_of(sample, any_obstacle(rng) if hidden else None, rng, altered=hidden)
        logits = readability(torch.from_numpy(example.texture[None]).to(device))[0, 0].float().cpu().numpy()
        seen, lost, doubtful = (
            cv2.resize(cells.astype(np.float32), (MAP_PX, MAP_PX))
            for cells in (logits, (example.trust > 0) & (example.readable == 0), example.trust * example.readable == 0)
        )
        findings = Findings(
            {}, sample.layers[::2, ::2, 3] > 0, None, sample.fovea, TYPICAL_DD_VIEW_PX, readability=seen
        )
        at_best, at_worst = (CERTAIN * (0.5 - cells) for cells in (lost, doubtful))
        for claim in _claims(findings, rng):
            if (borne := _is_borne(claim, at_best, findings)) == _is_borne(claim, at_worst, findings):
                rows.append((place_features(findings, claim), list(ClaimKind).index(claim.kind), borne))
    places, kinds, targets = (torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True))
    return {"place": places, "kind": F.one_hot(kinds, len(ClaimKind)).float(), "target": targets.float()}


def _claims(findings: Findings, rng: Rng) -> list[Claim]:
    def circle(centre: np.ndarray | tuple[float, float], radius_dd: float) -> np.ndarray:
        return findings.retina & (distances_from((centre[0], centre[1])) <= radius_dd * findings.disc_diameter)

    fovea = findings.fovea or (VIEW_PX / 2, VIEW_PX / 2)
    places = [findings.retina] * 2 + [circle(fovea, radius) for radius in (FOVEA_RADIUS_DD, MACULA_RADIUS_DD)]
    places += [circle(anywhere(rng), log_uniform(0.3, 3, rng)) for _ in range(3)]
    anything = pick([*places, np.zeros_like(findings.retina)], rng)
    return [
        *(Claim(ClaimKind.ABSENCE, place) for place in places),
        *(Claim(ClaimKind.PRESENCE, circle(anywhere(rng), 0.1), margin=log_uniform(0.05, 8, rng)) for _ in range(3)),
        Claim(ClaimKind.PRESENCE, pick(places, rng), pick([0.5, 1], rng), log_uniform(0.05, 8, rng)),
        Claim(ClaimKind.ABSENCE, anything, coverage=0.5),
        Claim(pick(list(ClaimKind), rng), anything, pick([0.5, 1], rng)),
    ]


def _is_borne(claim: Claim, readability: np.ndarray, findings: Findings) -> bool:
    """The rule that the head learns to apply to a predicted map, here applied to the true one."""
    if claim.kind is ClaimKind.UNSUPPORTED or not claim.cells.any():
        return False
    share, fovea, macula, size = unreadable_shares(readability, claim.cells, findings)
    if claim.kind is ClaimKind.PRESENCE:
        return claim.margin > CLEAR_MARGIN or share < 0.5
    allowed = np.interp(size, [0, 1], [MAX_LOST["spot"], MAX_LOST["retina"]])
    return bool(claim.coverage >= 1 and share < allowed and fovea < MAX_LOST["fovea"] and macula < MAX_LOST["macula"])


class HeadTask(Task):
    def __init__(self, head: nn.Module, training: Batch, validation: Batch) -> None:
        super().__init__(head)
        self.training, self.validation = training, validation

    def batch(self, index: int, rng: Rng) -> Batch:
        rows = torch.from_numpy(rng.integers(len(self.training["target"]), size=BATCH_SIZE))
        return {name: column[rows] for name, column in self.training.items()}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return F.mse_loss(network(batch["place"], batch["kind"]), batch["target"])

    def validate(self) -> float:
        """One minus the mean squared error."""
        return 1 - float(
            self.loss(self.network, {name: part.to(self.device) for name, part in self.validation.items()})
        )
