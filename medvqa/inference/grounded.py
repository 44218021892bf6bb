"""The shipped model: Swin finds lesions and landmarks once a photo, and ELECTRA reads each question."""

from collections.abc import Sequence

import torch

from medvqa.answers.grounded_reading import GroundedReading
from medvqa.files.photo import Photo
from medvqa.findings import CERTAIN
from medvqa.inference.checkpoint import Checkpoint
from medvqa.inference.image.answerability import Answerability
from medvqa.inference.image.detection import findings_of
from medvqa.inference.image.reader import ImageReader, Prepared, prepare
from medvqa.inference.image.thresholds import Thresholds
from medvqa.inference.migration import migrated
from medvqa.inference.model import Model
from medvqa.inference.text.reader import QuestionReader
from medvqa.retina.quality import flaw_of
from medvqa.retina.view import view_of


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
        self.answerability = Answerability(checkpoint.weights["answerability"])

    def _prepare(self, photo: Photo) -> tuple[Photo, Prepared]:
        return photo, prepare(view_of(photo))

    def _read(self, prepared: Sequence[tuple[Photo, Prepared]]) -> list[GroundedReading]:
        photos, views = zip(*prepared, strict=True)
        overviews = self.image.overviews(views)
        flaws = [
            flaw_of(one.view, seen.verdicts["fundus"], seen.verdicts.get("one_field", CERTAIN))
            for one, seen in zip(views, overviews, strict=True)
        ]
        maps = iter(self.image.lesion_maps([one for one, flaw in zip(views, flaws, strict=True) if not flaw]))
        return [
            GroundedReading(
                photo.size,
                one.view,
                None if flaw else findings_of(one.view, overview, next(maps), self.thresholds),
                flaw,
                self.questions.meaning_of,
                self.thresholds.calibrations,
                self.answerability,
                laterality=photo.laterality,
            )
            for photo, one, overview, flaw in zip(photos, views, overviews, flaws, strict=True)
        ]
