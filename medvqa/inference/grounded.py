"""The shipped model: Swin finds lesions and landmarks once a photo, and ELECTRA reads each question."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from medvqa.answers.claim import Claim, ClaimKind
from medvqa.answers.grounded_reading import GroundedReading
from medvqa.files.photo import Photo
from medvqa.findings import Findings
from medvqa.inference.checkpoint import Checkpoint
from medvqa.inference.detection import findings_of
from medvqa.inference.migration import migrated
from medvqa.inference.model import Model
from medvqa.inference.questions import QuestionReader
from medvqa.inference.thresholds import Thresholds
from medvqa.inference.vision import ImageReader, OverviewResult, Prediction, Prepared, prepare
from medvqa.networks.answerability import AnswerabilityHead
from medvqa.networks.overview import FEATURES
from medvqa.retina.quality import flaw_of
from medvqa.retina.view import view_of

IMAGE_FEATURES = FEATURES + 4


class GroundedModel(Model):
    summary = (
        "The grounded recipe is answering: unlike the paper's model, it finds the lesions once "
        "and derives every answer from them."
    )

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        checkpoint = migrated(checkpoint)
        super().__init__(checkpoint, device)
        config = checkpoint.description["config"]
        self.thresholds = Thresholds.from_json(checkpoint.description["thresholds"])
        self.image = ImageReader(config, checkpoint.weights["image"], device)
        self.questions = QuestionReader.load(
            config, checkpoint.weights["text"], checkpoint.vocabulary, self.thresholds.question, device
        )
        self.answerability = AnswerabilityHead(IMAGE_FEATURES, config["electra"]["hidden_size"])
        self.answerability.load_state_dict(checkpoint.weights["answerability"])
        self.answerability.to(device).eval().requires_grad_(False)

    def _prepare(self, photo: Photo) -> tuple[tuple[int, int], Prepared]:
        return photo.size, prepare(view_of(photo))

    def _read(self, prepared: Sequence[tuple[tuple[int, int], Prepared]]) -> list[GroundedReading]:
        sizes, views = zip(*prepared, strict=True)
        limits, overviews = self.thresholds, self.image.overviews(views)
        flaws = [flaw_of(seen.view, seen.fundus > limits.fundus, seen.quality, limits.quality) for seen in overviews]
        maps = iter(
            self.image.lesion_logits([view.contrast for view, flaw in zip(views, flaws, strict=True) if not flaw])
        )
        readings = []
        for size, overview, flaw in zip(sizes, overviews, flaws, strict=True):
            findings = None if flaw else findings_of(Prediction(overview, next(maps)), limits)
            readings.append(
                GroundedReading(
                    size, overview.view, findings, flaw, self.questions.meaning_of, limits.calibrations, _judge
                )
            )
        return readings

    def image_features(self, overview: OverviewResult) -> Tensor:
        """(1, IMAGE_FEATURES): Swin's, then the headroom above the quality limits and Swin's three verdicts."""
        floor = self.thresholds.quality
        headroom = min((value + 1e-6) / (vars(floor)[name] + 1e-6) for name, value in vars(overview.quality).items())
        measures = [math.tanh(8 * math.log(headroom)), math.tanh(overview.fundus), overview.disc[1], overview.fovea[1]]
        return torch.tensor(
            np.append(overview.features, 5 * np.array(measures))[None], dtype=torch.float32, device=self.device
        )


def _judge(findings: Findings | None, claim: Claim) -> float:
    """A rule, until the checkpoint has a head for claims."""
    if findings is None or claim.kind is ClaimKind.UNSUPPORTED or not claim.cells.any():
        return 0.0
    readable = (findings.readability[claim.cells] > 0).mean() > 0.85
    return float(readable or claim.margin > 3 if claim.kind is ClaimKind.PRESENCE else readable and claim.coverage >= 1)
