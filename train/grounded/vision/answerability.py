"""Teaching the answerability head, on the features of the finished encoders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.answers.query import Form, Place, Query
from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.inference.grounded import GroundedModel
from medvqa.inference.vision import prepare
from medvqa.networks.answerability import AnswerabilityHead
from medvqa.retina.view import view_of
from train.engine.loop import Batch, Task
from train.grounded.text.sampling import Labelled
from train.grounded.vision.cameras import Rng, pick
from train.grounded.vision.corpus import Sample
from train.grounded.vision.degradations import DEGRADATIONS
from train.grounded.vision.impostors import TRAINED_KINDS, Pictures

BATCH_SIZE = 256
VALIDATION_PAIRS = 8000
PLACES_WITHOUT_THE_MACULA = (Place.UNSTATED, Place.WHOLE, Place.CHOSEN, Place.NEAR_DISC)


@dataclass(frozen=True, eq=False)
class Case:
    pixels: np.ndarray
    gradable: bool
    shows_macula: bool = True

    def can_answer(self, query: Query) -> bool:
        needs_macula = query.form is Form.DISTANCE or query.place not in PLACES_WITHOUT_THE_MACULA
        return self.gradable and query.is_answerable and (self.shows_macula or not needs_macula)


def answerability_cases(samples: Sequence[Sample], not_fundus: Pictures, rng: Rng) -> Iterator[Case]:
    """Each photo, and for each a picture that can't be graded: it degraded, its macula cut off, or no fundus at all."""
    retinas = [sample.view.pixels for sample in samples]
    for index, sample in enumerate(samples):
        pixels = sample.view.pixels
        yield Case(pixels, gradable=True)
        if index % 4 == 0 and sample.disc and sample.fovea:
            edge = round(0.65 * sample.fovea[0] + 0.35 * sample.disc[0])
            yield Case(
                pixels[:, edge:] if sample.disc[0] > edge else pixels[:, :edge], gradable=True, shows_macula=False
            )
        elif index % 4 == 1:
            yield Case(pick(TRAINED_KINDS, rng)(retinas, rng), gradable=False)
        else:
            yield Case(DEGRADATIONS[rng.choice(list(DEGRADATIONS))](pixels, rng), gradable=False)
    yield from (Case(picture, gradable=False) for picture in not_fundus)


class FeaturePairs:
    """Every case paired with every question."""

    def __init__(self, model: GroundedModel, cases: Iterator[Case], questions: Labelled) -> None:
        images, targets = [], []
        for case in cases:
            try:
                view = view_of(open_photo(case.pixels))
            except MedVQAError:  # refused before any network sees it
                continue
            images.append(model.image_features(model.image.overviews([prepare(view)])[0]))
            targets.append([case.can_answer(query) for _, query in questions])
        self.images = torch.cat(images).cpu()
        pieces = model.questions.network.electra.pieces.weight.float().cpu()
        self.texts = torch.stack([pieces[model.questions.encoder.encode(text).tokens].mean(0) for text, _ in questions])
        self.targets = torch.tensor(targets).float()

    def draw(self, count: int, rng: Rng) -> Batch:
        image, text = (torch.from_numpy(rng.integers(size, size=count)) for size in self.targets.shape)
        return {"image": self.images[image], "text": self.texts[text], "target": self.targets[image, text]}


class HeadTask(Task):
    def __init__(self, head: AnswerabilityHead, training: FeaturePairs, validation: FeaturePairs) -> None:
        super().__init__(head)
        self.training = training
        self.validation = validation.draw(VALIDATION_PAIRS, np.random.default_rng(0))

    def batch(self, index: int, rng: Rng) -> Batch:
        return self.training.draw(BATCH_SIZE, rng)

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return F.mse_loss(network(F.dropout(batch["image"], 0.1, network.training), batch["text"]), batch["target"])

    def validate(self) -> float:
        """One minus the mean squared error."""
        return 1 - float(
            self.loss(self.network, {name: part.to(self.device) for name, part in self.validation.items()})
        )
