"""Setting the thresholds and the calibration of confidence, on validation data."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from medvqa.answers.query import LESIONS, Finding
from medvqa.answers.rules import Calibration
from medvqa.findings import TYPICAL_DD_VIEW_PX, distances_from
from medvqa.inference.detection import findings_of, photo_logits
from medvqa.inference.thresholds import Thresholds
from medvqa.inference.vision import Prediction
from medvqa.networks.lesions import CHANNELS
from medvqa.retina.quality import Quality
from train.data.protocol import RADII_DD
from train.grounded.vision.corpus import Sample

log = logging.getLogger(__name__)

CIRCLES_PER_PHOTO = 600
MIN_BALANCED_ACCURACY = 0.85  # on regions, for a lesion other than hard exudates to be answered
CANDIDATES = np.arange(-8, 12, 0.05)
SUPPORT_WEIGHTS = (0, 0.25, 0.5, 0.75, 1)
REGION_SPECIFICITY = 0.9
LOWEST_LESION_LOGIT = -1.0  # under this, outlines spread far beyond the lesions
SMOOTHING_LOGITS = 0.5  # so that a threshold lands mid-gap instead of next to one photo
QUALITY_ALLOWANCE = Quality(light=0.45, contrast=0.75, sharpness=0.92)  # for cameras unlike those seen
Predictions = dict[Sample, Prediction]


@dataclass(frozen=True)
class Trials:
    """Yes-or-no questions with known answers, and the evidence for each."""

    logits: np.ndarray
    truths: np.ndarray

    def balanced_accuracy(self, threshold: float) -> float:
        right = (self.logits > threshold) == self.truths
        return float(np.mean([right[self.truths == side].mean() for side in np.unique(self.truths)]))

    def auc(self) -> float:
        return float(roc_auc_score(self.truths, self.logits))

    def threshold_at(self, specificity: float) -> float:
        """Steadier than the best balanced accuracy, which is nearly flat over several logits for regions."""
        return round(float(np.quantile(self.logits[~self.truths], specificity)), 2)

    def best_threshold(self) -> float:
        """The one with the best smoothed balanced accuracy."""
        said_yes = expit((self.logits - CANDIDATES[:, None]) / SMOOTHING_LOGITS)
        weights = np.where(self.truths, 1 / max(1, self.truths.sum()), -1 / max(1, (~self.truths).sum()))
        return round(float(CANDIDATES[(said_yes @ weights).argmax()]), 2)


def with_lesion_thresholds(thresholds: Thresholds, scans: Predictions) -> tuple[Thresholds, dict[str, float]]:
    """Also returns each lesion's balanced accuracy on regions. Those under the bar get no threshold."""
    levels: dict[str, tuple[float, float]] = {}
    accuracies: dict[str, float] = {}
    calibrations: dict[str, Calibration] = {}
    weight = max(SUPPORT_WEIGHTS, key=lambda weight: _gate_trials(Finding.HARD_EXUDATES, scans, weight).auc())
    thresholds = replace(thresholds, support_weight=weight)
    for finding in LESIONS:
        maps = {sample: scan.logits[CHANNELS.index(finding)] for sample, scan in scans.items()}
        lesion = max(LOWEST_LESION_LOGIT, _region_trials(finding, maps).threshold_at(REGION_SPECIFICITY))
        levels[finding] = lesion, _gate_trials(finding, scans, weight).best_threshold()
        trial = replace(thresholds, lesions={finding: levels[finding]})
        margins = {sample: findings_of(scan, trial).margin(finding) for sample, scan in scans.items()}
        regions = _region_trials(finding, margins)
        accuracies[finding] = regions.balanced_accuracy(0)
        calibrations[finding] = _calibration(regions, _photo_trials(finding, {s: m.max() for s, m in margins.items()}))
        log.info("%s: thresholds %s, balanced accuracy on regions %.3f", finding, levels[finding], accuracies[finding])
        if finding is not Finding.HARD_EXUDATES and accuracies[finding] < MIN_BALANCED_ACCURACY:
            del levels[finding], calibrations[finding]
    discs = {sample: findings_of(scan, thresholds).margin(Finding.DISC) for sample, scan in scans.items()}
    calibrations[Finding.DISC] = _calibration(_region_trials(Finding.DISC, discs))
    return replace(thresholds, lesions=levels, calibrations=calibrations), accuracies


def quality_floor(gradable: list[Quality]) -> Quality:
    """A little under the worst half percent of real photos, which all count as gradable."""
    return Quality(
        **{
            name: round(allowance * float(np.percentile([getattr(quality, name) for quality in gradable], 0.5)), 4)
            for name, allowance in vars(QUALITY_ALLOWANCE).items()
        }
    )


def _region_trials(finding: Finding, maps: dict[Sample, np.ndarray]) -> Trials:
    """Random circles on the photos that have masks; the same ones on every call."""
    rng = np.random.default_rng(0)
    trials = []
    for sample, logits in maps.items():
        if sample.marks is None:
            continue
        marked = sample.marks[..., CHANNELS.index(finding)] > 0
        on_retina = np.argwhere(sample.view.retina[::8, ::8]) * 8
        for y, x in rng.choice(on_retina, CIRCLES_PER_PHOTO):
            circle = distances_from((x, y)) <= rng.uniform(*RADII_DD) * TYPICAL_DD_VIEW_PX
            trials.append((logits[circle].max(), marked[circle].any()))
    return Trials(*map(np.array, zip(*trials, strict=True)))


def _photo_trials(finding: Finding, strengths: dict[Sample, float]) -> Trials:
    """The photos of which it is known whether they have the finding."""
    trials = []
    for sample, strength in strengths.items():
        if sample.marks is not None:
            trials.append((strength, bool(sample.marks[..., CHANNELS.index(finding)].any())))
        elif finding is Finding.HARD_EXUDATES or not sample.has_retinopathy:
            trials.append((strength, finding is Finding.HARD_EXUDATES and sample.has_exudates))
    return Trials(*map(np.array, zip(*trials, strict=True)))


def _gate_trials(finding: Finding, scans: Predictions, support_weight: float) -> Trials:
    strengths = {
        s: photo_logits(scan.logits, s.view.retina[::2, ::2], support_weight)[finding] for s, scan in scans.items()
    }
    return _photo_trials(finding, strengths)


def _calibration(*groups: Trials) -> Calibration:
    """The likeliest one, with each group of trials counting equally."""

    def surprise(values: np.ndarray) -> float:
        probability = np.vectorize(Calibration(*values).probability)
        return -sum(np.log(probability(np.where(group.truths, group.logits, -group.logits))).mean() for group in groups)

    slope, doubt = minimize(surprise, [1, 0.02], bounds=[(0.05, 10), (0.005, 0.3)]).x
    return Calibration(round(float(slope), 3), round(float(doubt), 4))
