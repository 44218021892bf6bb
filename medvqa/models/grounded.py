"""The shipped model: Swin finds lesions and landmarks once a photo, and ELECTRA reads each question."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from medvqa.checkpoint import Checkpoint
from medvqa.contrast import Contrast, contrast_of
from medvqa.device import mixed_precision
from medvqa.field import View, view_of
from medvqa.findings import CERTAIN, DISC_TO_FOVEA_DD, TYPICAL_DD_VIEW_PX, VIEW_PER_MAP, Findings, Point, distances_from
from medvqa.grounded_reading import GroundedReading
from medvqa.model import Model
from medvqa.models.answerability import AnswerabilityHead
from medvqa.models.language import QuestionNetwork, queries_of
from medvqa.models.lesions import CHANNELS, LesionNetwork
from medvqa.models.overview import FEATURES, OverviewNetwork, locate, overview_input
from medvqa.photo import Photo
from medvqa.quality import Quality, flaw_of, quality_of
from medvqa.question import LESIONS, Finding, Query
from medvqa.rules import Calibration

IMAGE_FEATURES = FEATURES + 4
REMEMBERED_QUESTIONS = 512
LIT_LEVEL = 5
PEAKS = 2
RETINOPATHY_LOGITS = (-1.0, 3.0)


@dataclass(frozen=True)
class Thresholds:
    """Set on validation data."""

    lesions: dict[str, tuple[float, float]]  # by finding: the logit of a lesion, and that which the photo must reach
    calibrations: dict[str, Calibration]
    retinopathy_weight: float
    quality: Quality
    fundus: float  # logit
    landmark: float  # probability
    question: float  # probability

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Thresholds":
        calibrations = {name: Calibration(**fields) for name, fields in values["calibrations"].items()}
        return cls(**{**values, "calibrations": calibrations, "quality": Quality(**values["quality"])})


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
        for name, network in self.networks_by_file().items():
            network.load_state_dict(checkpoint.weights[name])
            network.to(device).eval().requires_grad_(False)
        self.meaning_of = lru_cache(REMEMBERED_QUESTIONS)(self._meaning_of)

    def networks_by_file(self) -> dict[str, nn.Module]:
        image = nn.ModuleDict({"lesions": self.lesions, "overview": self.overview})
        return {"image": image, "text": self.questions, "answerability": self.answerability}

    def _read(self, photo: Photo) -> GroundedReading:
        view = view_of(photo)
        contrast = contrast_of(view)
        glance = self.glance(view, contrast)
        flaw = flaw_of(view, glance.fundus > self.thresholds.fundus, glance.quality, self.thresholds.quality)
        findings = None if flaw else findings_of(Scan(glance, self.lesion_logits(contrast)), self.thresholds)
        understand = partial(self._understand, self.image_features(glance))
        return GroundedReading(photo.size, view, findings, flaw, understand, self.thresholds.calibrations)

    @torch.inference_mode()
    def glance(self, view: View, contrast: Contrast) -> Glance:
        with mixed_precision(self.device):
            overview = self.overview(self._batch_of(overview_input(view.pixels, view.retina)))
        quality = quality_of(view, contrast)  # while a GPU is still at work
        heat, fundus, features = (part[0].float().cpu().numpy() for part in overview)
        return Glance(view, quality, float(fundus), locate(heat[0]), locate(heat[1]), features)

    @torch.inference_mode()
    def lesion_logits(self, contrast: Contrast) -> np.ndarray:
        with mixed_precision(self.device):
            return self.lesions(self._batch_of(contrast.pixels))[0].float().contiguous().cpu().numpy()

    def scan(self, view: View) -> Scan:
        """All that the networks make of a view, for setting and measuring thresholds."""
        contrast = contrast_of(view)
        return Scan(self.glance(view, contrast), self.lesion_logits(contrast))

    def image_features(self, glance: Glance) -> Tensor:
        """(1, IMAGE_FEATURES): Swin's, then the headroom above the quality limits and Swin's three verdicts."""
        floor = self.thresholds.quality
        headroom = min((value + 1e-6) / (vars(floor)[name] + 1e-6) for name, value in vars(glance.quality).items())
        measures = [math.tanh(8 * math.log(headroom)), math.tanh(glance.fundus), glance.disc[1], glance.fovea[1]]
        return self._batch_of(np.append(glance.features, 5 * np.array(measures)).astype(np.float32))

    @torch.inference_mode()
    def _meaning_of(self, question: str) -> tuple[Query | None, Tensor]:
        meaning = self.questions(self.questions.tokenize([question]).to(self.device))
        [(query, certainty)] = queries_of(meaning)
        return query if certainty >= self.thresholds.question else None, meaning.features

    @torch.inference_mode()
    def _understand(self, image_features: Tensor, question: str) -> tuple[Query | None, float]:
        query, text_features = self.meaning_of(question)
        return query, float(self.answerability(image_features, text_features))

    def _batch_of(self, array: np.ndarray) -> Tensor:
        batch = torch.from_numpy(array)[None]
        return (
            batch.pin_memory().to(self.device, non_blocking=True)
            if self.device.type == "cuda"
            else batch.to(self.device)
        )


def findings_of(scan: Scan, thresholds: Thresholds) -> Findings:
    glance = scan.glance
    retina = glance.view.retina[::2, ::2] & (cv2.blur(glance.view.pixels[::2, ::2, 0], (5, 5)) > LIT_LEVEL)
    margins = {}
    in_photo = photo_logits(scan.logits, retina, thresholds.retinopathy_weight)
    for name, (lesion, photo) in thresholds.lesions.items():
        logits = np.where(retina, scan.logits[CHANNELS.index(Finding(name))], np.float32(-CERTAIN))
        # Faint spots count only in a photo that also has a clear one.
        margins[Finding(name)] = np.minimum(logits - np.float32(lesion), np.float32(in_photo[Finding(name)] - photo))
    disc, fovea = (point if sure >= thresholds.landmark else None for point, sure in (glance.disc, glance.fovea))
    diameter: float = TYPICAL_DD_VIEW_PX
    if disc:
        disc, diameter = _outlined_disc(disc, scan.logits[CHANNELS.index(Finding.DISC)])
    if disc and fovea:
        diameter = max(math.dist(disc, fovea) / DISC_TO_FOVEA_DD, TYPICAL_DD_VIEW_PX / 2)
    return Findings(margins, retina, disc, fovea, diameter)


def photo_logits(logits: np.ndarray, retina: np.ndarray, retinopathy_weight: float) -> dict[Finding, float]:
    """The evidence that a photo has each lesion at all: its strongest spots, and the signs of retinopathy.

    Exudates leak from damaged vessels, so a lone yellow dot in an eye with no red lesion is likelier a druse or dust.
    The signs are capped, so that they settle only doubtful cases.
    """
    peaks = {finding: _strongest_peaks(logits[CHANNELS.index(finding)], retina) for finding in LESIONS}
    red = (peaks[Finding.HAEMORRHAGES] + peaks[Finding.MICROANEURYSMS]) / 2
    signs = retinopathy_weight * float(np.clip(red, *RETINOPATHY_LOGITS))
    return {finding: peak + signs for finding, peak in peaks.items()}


def _strongest_peaks(logits: np.ndarray, retina: np.ndarray) -> float:
    peaks = logits[retina & (logits == cv2.dilate(logits, np.ones((7, 7), np.uint8)))]
    return float(np.sort(peaks)[-PEAKS:].mean()) if len(peaks) else -CERTAIN


def _outlined_disc(rough: Point, logits: np.ndarray) -> tuple[Point, float]:
    """The centre and diameter of the disc that the lesion network outlines around the overview's estimate."""
    outline = cv2.moments(((logits > 0) & (distances_from(rough) < TYPICAL_DD_VIEW_PX)).astype(np.uint8))
    diameter = 2 * VIEW_PER_MAP * math.sqrt(outline["m00"] / math.pi)
    if diameter < 0.6 * TYPICAL_DD_VIEW_PX:
        return rough, TYPICAL_DD_VIEW_PX
    x, y = ((outline[moment] / outline["m00"] + 0.5) * VIEW_PER_MAP for moment in ("m10", "m01"))
    return ((x + rough[0]) / 2, (y + rough[1]) / 2), diameter
