"""The shipped model: Swin finds lesions and landmarks once a photo, and ELECTRA reads each question."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from medvqa.checkpoint import Checkpoint
from medvqa.contrast import contrast_of
from medvqa.device import answering_dtype, mixed_precision, sent_to
from medvqa.field import VIEW_PX, View, view_of
from medvqa.findings import (
    CERTAIN,
    DISC_TO_FOVEA_DD,
    MAP_PX,
    TYPICAL_DD_VIEW_PX,
    VIEW_PER_MAP,
    Findings,
    Point,
    distances_from,
)
from medvqa.grounded_reading import GroundedReading
from medvqa.model import Model
from medvqa.models.answerability import AnswerabilityHead
from medvqa.models.language import QuestionNetwork, queries_of
from medvqa.models.lesions import CHANNELS, SIDE_MULTIPLE, LesionNetwork
from medvqa.models.overview import FEATURES, OverviewNetwork, locate, overview_input
from medvqa.models.swin import fold_batch_norms
from medvqa.photo import Photo
from medvqa.quality import Quality, flaw_of, quality_of
from medvqa.question import LESIONS, Finding, Query
from medvqa.rules import Calibration

IMAGE_FEATURES = FEATURES + 4
REMEMBERED_QUESTIONS = 512
LIT_LEVEL = 5
CLEAR_LOGIT = 2.0
EXTENSIVE_CELLS = 80  # about 2% of the disc's area
SUPPORT_LOGITS = (-1.0, 3.0)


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


@dataclass(frozen=True, eq=False)
class Prepared:
    """A view as the networks take it."""

    view: View
    contrast: np.ndarray
    quality: Quality
    overview: np.ndarray


@dataclass(frozen=True, eq=False)
class Glance:
    """What can be told of a view without searching it for lesions, before any threshold."""

    view: View
    quality: Quality
    fundus: float  # logit
    disc: tuple[Point, float]  # with its probability
    fovea: tuple[Point, float]
    features: np.ndarray  # (FEATURES,)


@dataclass(frozen=True, eq=False)
class Scan:
    glance: Glance
    logits: np.ndarray  # (CHANNELS, MAP_PX, MAP_PX)


class GroundedModel(Model):
    summary = (
        "The grounded recipe is answering: unlike the paper's model, it finds the lesions once "
        "and derives every answer from them."
    )

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        super().__init__(checkpoint, device)
        config = checkpoint.description["config"]
        self.thresholds = Thresholds.from_json(checkpoint.description["thresholds"])
        self.lesions = LesionNetwork(config["lesion_depths"])
        self.overview = OverviewNetwork(config["overview_depths"])
        self.questions = QuestionNetwork(config["electra"], checkpoint.vocabulary)
        self.answerability = AnswerabilityHead(IMAGE_FEATURES, self.questions.width)
        image = nn.ModuleDict({"lesions": self.lesions, "overview": self.overview})
        for name, network in {"image": image, "text": self.questions, "answerability": self.answerability}.items():
            network.load_state_dict(checkpoint.weights[name])
            network.to(device).eval().requires_grad_(False)
        self.questions.to(answering_dtype(device))  # fetching its weights takes longer than using them
        fold_batch_norms(image)
        image.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.meaning_of = lru_cache(REMEMBERED_QUESTIONS)(self._meaning_of)

    def _prepare(self, photo: Photo) -> tuple[tuple[int, int], Prepared]:
        return photo.size, prepare(view_of(photo))

    def _read(self, prepared: Sequence[tuple[tuple[int, int], Prepared]]) -> list[GroundedReading]:
        sizes, views = zip(*prepared, strict=True)
        limits, glances = self.thresholds, self.glances(views)
        flaws = [flaw_of(seen.view, seen.fundus > limits.fundus, seen.quality, limits.quality) for seen in glances]
        maps = iter(self.lesion_logits([view.contrast for view, flaw in zip(views, flaws, strict=True) if not flaw]))
        readings = []
        for size, glance, flaw in zip(sizes, glances, flaws, strict=True):
            findings = None if flaw else findings_of(Scan(glance, next(maps)), limits)
            understand = partial(self._understand, self.image_features(glance))
            readings.append(GroundedReading(size, glance.view, findings, flaw, understand, limits.calibrations))
        return readings

    @torch.inference_mode()
    def glances(self, views: Sequence[Prepared]) -> list[Glance]:
        with mixed_precision(self.device):
            overview = self.overview(self._batch_of([one.overview for one in views]))
        return [
            Glance(one.view, one.quality, float(fundus), locate(heat[0]), locate(heat[1]), features)
            for one, heat, fundus, features in zip(
                views, *(part.float().cpu().numpy() for part in overview), strict=True
            )
        ]

    @torch.inference_mode()
    def lesion_logits(self, contrasts: Sequence[np.ndarray]) -> np.ndarray:
        """(N, CHANNELS, MAP_PX, MAP_PX). Only views of one height share a pass, since padding would change them."""
        logits = np.full((len(contrasts), len(CHANNELS), MAP_PX, MAP_PX), -CERTAIN, np.float32)
        spans = [_lit_rows(contrast) for contrast in contrasts]
        for height in {height for _, height in spans} - {0}:
            tops = {index: top for index, (top, its_height) in enumerate(spans) if its_height == height}
            with mixed_precision(self.device):
                found = self.lesions(self._batch_of([contrasts[at][top : top + height] for at, top in tops.items()]))
            for (index, top), rows in zip(tops.items(), found.float().cpu().numpy(), strict=True):
                logits[index, :, top // 2 : (top + height) // 2] = rows
        return logits

    def scan(self, view: View) -> Scan:
        """All that the networks make of a view, for setting and measuring thresholds."""
        prepared = prepare(view)
        return Scan(self.glances([prepared])[0], self.lesion_logits([prepared.contrast])[0])

    def image_features(self, glance: Glance) -> Tensor:
        """(1, IMAGE_FEATURES): Swin's, then the headroom above the quality limits and Swin's three verdicts."""
        floor = self.thresholds.quality
        headroom = min((value + 1e-6) / (vars(floor)[name] + 1e-6) for name, value in vars(glance.quality).items())
        measures = [math.tanh(8 * math.log(headroom)), math.tanh(glance.fundus), glance.disc[1], glance.fovea[1]]
        return self._batch_of([np.append(glance.features, 5 * np.array(measures)).astype(np.float32)])

    @torch.inference_mode()
    def _meaning_of(self, question: str) -> tuple[Query | None, Tensor]:
        meaning = self.questions(self.questions.tokenize([question]).to(self.device))
        [(query, certainty)] = queries_of(meaning)
        return query if certainty >= self.thresholds.question else None, meaning.features.float()

    @torch.inference_mode()
    def _understand(self, image_features: Tensor, question: str) -> tuple[Query | None, float]:
        query, text_features = self.meaning_of(question)
        return query, float(self.answerability(image_features, text_features))

    def _batch_of(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return sent_to(self.device, torch.from_numpy(np.stack(arrays)))


def prepare(view: View) -> Prepared:
    contrast = contrast_of(view)
    return Prepared(view, contrast.pixels, quality_of(view, contrast), overview_input(view.pixels, view.retina))


def _lit_rows(contrast: np.ndarray) -> tuple[int, int]:
    """The top and height of what is worth searching: many cameras cut the field off above and below."""
    lit = np.flatnonzero(contrast[:, ::8, 1].any(axis=1))
    if not len(lit):
        return 0, 0
    height = min(VIEW_PX, -(-(lit[-1] + 2 - lit[0]) // SIDE_MULTIPLE) * SIDE_MULTIPLE)
    return min(lit[0], VIEW_PX - height) // 2 * 2, height


def findings_of(scan: Scan, thresholds: Thresholds) -> Findings:
    glance = scan.glance
    retina = glance.view.retina[::2, ::2] & (cv2.blur(glance.view.pixels[::2, ::2, 0], (5, 5)) > LIT_LEVEL)
    margins = {}
    in_photo = photo_logits(scan.logits, retina, thresholds.support_weight)
    for name, (lesion, photo) in thresholds.lesions.items():
        logits = np.where(retina, scan.logits[CHANNELS.index(Finding(name))], np.float32(-CERTAIN))
        # Faint spots count only in a photo that also has a clear one.
        margins[Finding(name)] = np.minimum(logits - np.float32(lesion), np.float32(in_photo[Finding(name)] - photo))
    disc, fovea = (point if sure >= thresholds.landmark else None for point, sure in (glance.disc, glance.fovea))
    diameter = _disc_diameter(disc, fovea, scan.logits[CHANNELS.index(Finding.DISC)])
    return Findings(margins, retina, disc, fovea, diameter)


def photo_logits(logits: np.ndarray, retina: np.ndarray, support_weight: float) -> dict[Finding, float]:
    """The evidence that a photo has each lesion at all: its two strongest spots, and what supports them.

    Exudates leak from damaged vessels, so a lone yellow dot in an eye with no red lesion is likelier a druse or dust.
    Red lesions support it, and so does an area that a few drusen wouldn't cover. Support is capped, so it settles
    only doubtful cases.
    """
    maps = {finding: logits[CHANNELS.index(finding)] for finding in LESIONS}
    peaks = {finding: _strongest_spots(found, retina) for finding, found in maps.items()}
    red = (peaks[Finding.HAEMORRHAGES] + peaks[Finding.MICROANEURYSMS]) / 2
    evidence = {}
    for finding, found in maps.items():
        extent = 4 * (np.count_nonzero(retina & (found > CLEAR_LOGIT)) / EXTENSIVE_CELLS - 1)
        evidence[finding] = peaks[finding] + support_weight * float(np.clip(np.maximum(red, extent), *SUPPORT_LOGITS))
    return evidence


def _strongest_spots(logits: np.ndarray, retina: np.ndarray) -> float:
    peaks = logits[retina & (logits == cv2.dilate(logits, np.ones((7, 7), np.uint8)))]
    return float(np.sort(peaks)[-2:].mean()) if len(peaks) else -CERTAIN


def _disc_diameter(disc: Point | None, fovea: Point | None, disc_logits: np.ndarray) -> float:
    """From the distance between the landmarks, which varies less between eyes than the disc does; else its outline."""
    if disc is None:
        return TYPICAL_DD_VIEW_PX
    cells = np.count_nonzero((disc_logits > 0) & (distances_from(disc) < TYPICAL_DD_VIEW_PX))
    diameter = math.dist(disc, fovea) / DISC_TO_FOVEA_DD if fovea else 2 * VIEW_PER_MAP * math.sqrt(cells / math.pi)
    return max(diameter, TYPICAL_DD_VIEW_PX / 2)
