"""Fitting the thresholds, the photo heads and the calibration of confidence, on validation photos."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from medvqa.answers.confidence import Calibration
from medvqa.answers.query import LESIONS, Finding
from medvqa.findings import CERTAIN, TYPICAL_DD_VIEW_PX, distances_from
from medvqa.inference.image.detection import ARTEFACT_LOGIT, ARTEFACTS, anatomy_of, lesion_maps
from medvqa.inference.image.reader import ImageReader, prepare
from medvqa.inference.image.spots import spot_features, support
from medvqa.inference.image.thresholds import REFERABLE, PhotoHead, Thresholds
from medvqa.networks.lesions import CHANNELS
from train.data.protocol import RADII_DD
from train.grounded.vision.corpus import Sample

log = logging.getLogger(__name__)

EXUDATES = Finding.HARD_EXUDATES
CIRCLES_PER_PHOTO = 300
CANDIDATE_LOGITS = np.arange(-6, 6, 0.1)
SMOOTHING_LOGITS = 0.5  # so that a threshold lands mid-gap instead of next to one photo
SPECIFICITY = 0.975  # over eyes known to be without it, for each finding that has too few positives to learn from
MIN_BALANCED_ACCURACY = 0.8  # on regions, for a lesion other than hard exudates to be answered
MIN_SENSITIVITY = 0.35  # at SPECIFICITY, for a look-alike or another disease to be named
REGION_SPECIFICITY = 0.9
MISS_COST = 1.25  # missing exudates, against a false alarm: the first reassures
PENALTY = 0.002  # on a photo head's squared weights, in units of each feature's spread
# The features that each learned head may use, with the sign that makes sense for each.
EXUDATE_FEATURES = {f"{EXUDATES}.{part}": 1 for part in ("strongest", "many", "area", "support")}
EXUDATE_FEATURES[f"{Finding.DRUSEN}.strongest"] = -1
REFERABLE_FEATURES = {f"{finding}.{part}": 1 for finding in LESIONS for part in ("strongest", "many", "area")}


@dataclass(frozen=True, eq=False)
class Observation:
    """What the networks make of a validation photo."""

    sample: Sample
    features: dict[str, float]
    other_disease: float  # logit
    maps: dict[Finding, np.ndarray]  # logits for the lesions, and the disc's margin; empty unless it has masks


@dataclass(frozen=True)
class Trials:
    """Yes-or-no questions with known answers, and the evidence for each."""

    logits: np.ndarray
    truths: np.ndarray

    def balanced_accuracy(self) -> float:
        right = (self.logits > 0) == self.truths
        return float(np.mean([right[self.truths == side].mean() for side in np.unique(self.truths)]))

    def specific_threshold(self, specificity: float = SPECIFICITY) -> float:
        negatives = self.logits[~self.truths]
        return round(float(np.quantile(negatives, specificity)), 2) if len(negatives) else 0.0

    def sensitivity(self, threshold: float) -> float:
        return float(np.sum(self.logits[self.truths] > threshold) / max(1, self.truths.sum()))


def observe(reader: ImageReader, sample: Sample) -> Observation:
    prepared = prepare(sample.view)
    [overview], [logits] = reader.overviews([prepared]), reader.lesion_maps([prepared])
    anatomy = anatomy_of(prepared.view, overview)
    maps = lesion_maps(logits, anatomy.retina)
    kept = {**{finding: maps[finding] for finding in LESIONS}, Finding.DISC: anatomy.margin(Finding.DISC)}
    return Observation(
        sample, spot_features(maps), overview.verdicts["other_disease"], kept if sample.has_marks else {}
    )


def fitted_thresholds(seen: Sequence[Observation], question: float) -> tuple[Thresholds, dict[str, float]]:
    """Also returns the figures that decided which findings are named. `question` is the question network's own."""
    spots: dict[str, float] = dict.fromkeys(ARTEFACTS, ARTEFACT_LOGIT)
    heads = dict.fromkeys(spots, PhotoHead({}, CERTAIN))  # one of these is plain by itself
    calibrations: dict[str, Calibration] = {Finding.DISC: _calibration(_regions(Finding.DISC, seen, lambda _: CERTAIN))}
    figures = {}
    for finding in LESIONS:
        known = [(one, one.sample.has[finding]) for one in seen if finding in one.sample.has]
        head = (
            _learned_head([*known, *_without_red_lesions(known)], EXUDATE_FEATURES, MISS_COST)
            if finding is EXUDATES
            else _specific_head(known, f"{finding}.strongest")
        )
        level = _spot_threshold(finding, seen)
        regions = _regions(finding, seen, lambda one, head=head: head.logit(one.features), level)  # type: ignore[misc]
        figures[f"{finding}: balanced accuracy on regions"] = regions.balanced_accuracy()
        if finding is EXUDATES or regions.balanced_accuracy() >= MIN_BALANCED_ACCURACY:
            spots[finding], heads[finding] = level, head
            calibrations[finding] = _calibration(regions, _photos(known, head))
    for finding in Finding.DRUSEN, Finding.SCARS:
        known = [(one, one.sample.has[finding]) for one in seen if finding in one.sample.has]
        head = _specific_head(known, f"{finding}.many")
        outlined = [(min(head.logit(one.features), one.features[f"{finding}.strongest"]), has) for one, has in known]
        figures[f"{finding}: sensitivity"] = sensitivity = _trials(outlined).sensitivity(0)
        if sensitivity >= MIN_SENSITIVITY:
            spots[finding], heads[finding], calibrations[finding] = 0.0, head, _calibration(_photos(known, head))
    graded = [(one, one.sample.referable) for one in seen if one.sample.referable is not None]
    heads[REFERABLE] = _learned_head(graded, REFERABLE_FEATURES)
    diseases = _trials([(one.other_disease, one.sample.other_disease) for one in seen])
    limit = diseases.specific_threshold()
    figures["other disease: sensitivity"] = sensitivity = diseases.sensitivity(limit)
    log.info("thresholds: %s", figures)
    return Thresholds(spots, heads, calibrations, limit if sensitivity >= MIN_SENSITIVITY else None, question), figures


def _learned_head(known: Sequence[tuple[Observation, bool]], signs: dict[str, int], miss_cost: float = 1) -> PhotoHead:
    """A logistic regression in which each answer counts by its cost, and IDRiD as much as the other cameras."""
    values = np.array([[one.features[name] for name in signs] for one, _ in known])
    mean, spread = values.mean(0), values.std(0) + 1e-6
    kinds = [(truth, bool(one.sample.idrid)) for one, truth in known]
    counts, sources = Counter(kinds), Counter(truth for truth, _ in set(kinds))
    shares = np.array(
        [(miss_cost if kind[0] else 1) / (1 + miss_cost) / counts[kind] / sources[kind[0]] for kind in kinds]
    )
    sides = np.array([1 if truth else -1 for _, truth in known])

    def loss(fitted: np.ndarray) -> float:
        logits = (values - mean) / spread @ fitted[1:] + fitted[0]
        return -shares @ log_expit(sides * logits) + PENALTY * np.square(fitted[1:]).sum()

    bounds = [(None, None), *((0, None) if sign > 0 else (None, 0) for sign in signs.values())]
    bias, *scaled = minimize(loss, np.zeros(len(bounds)), bounds=bounds).x
    weights = scaled / spread
    used = {name: round(float(weight), 4) for name, weight in zip(signs, weights, strict=True) if abs(weight) > 1e-4}
    return PhotoHead(used, round(float(bias - weights @ mean), 4))


def _without_red_lesions(known: Sequence[tuple[Observation, bool]]) -> list[tuple[Observation, bool]]:
    """The eyes whose exudates are plain, as if nothing else were wrong. Hardly any validation eye is like that, so a
    head would otherwise learn to overrule a plain exudate for want of a haemorrhage."""
    strongest = f"{EXUDATES}.strongest"
    plain = _trials([(one.features[strongest], truth) for one, truth in known]).specific_threshold()
    return [
        (
            replace(
                one,
                features=one.features
                | {f"{EXUDATES}.support": support(-CERTAIN, np.expm1(one.features[f"{EXUDATES}.area"]))},
            ),
            True,
        )
        for one, truth in known
        if truth and one.features[strongest] > plain
    ]


def _specific_head(known: Sequence[tuple[Observation, bool]], feature: str) -> PhotoHead:
    """One feature against the level that SPECIFICITY sets. Other diseases are left out: they do bleed and scar."""
    plain = [(one.features[feature], truth) for one, truth in known if one.sample.group in ("idrid", "normal")]
    return PhotoHead({feature: 1.0}, -_trials(plain).specific_threshold())


def _spot_threshold(finding: Finding, seen: Sequence[Observation]) -> float:
    """The logit with the best sum of accuracy on regions, for faint spots, and Dice, for tight outlines.

    It is raised if need be, to leave REGION_SPECIFICITY of the clear regions clear.
    """
    regions, masked = _regions(finding, seen, lambda _: CERTAIN), [one for one in seen if one.maps]
    sides = np.where(regions.truths, 1, -1)
    accuracy = expit(sides * (regions.logits - CANDIDATE_LOGITS[:, None]) / SMOOTHING_LOGITS).mean(1)
    logits = np.concatenate([one.maps[finding] for one in masked], axis=None)
    marked = np.concatenate([one.sample.marks[..., CHANNELS.index(finding)] for one in masked], axis=None) / 255
    found, hits = (
        np.histogram(logits, [*CANDIDATE_LOGITS, np.inf], weights=by)[0][::-1].cumsum()[::-1] for by in (None, marked)
    )
    best = CANDIDATE_LOGITS[(accuracy + 2 * hits / (found + marked.sum() + 1)).argmax()]
    return max(round(float(best), 2), regions.specific_threshold(REGION_SPECIFICITY))


def _regions(
    finding: Finding, seen: Sequence[Observation], ceiling: Callable[[Observation], float], level: float = 0
) -> Trials:
    """Margins past `level` in random circles on the photos that have masks; the same circles on every call."""
    rng, trials = np.random.default_rng(0), []
    for one in (one for one in seen if one.maps):
        marked = one.sample.marks[..., CHANNELS.index(finding)] > 0
        for y, x in rng.choice(np.argwhere(one.sample.layers[::8, ::8, 3]) * 8, CIRCLES_PER_PHOTO):
            circle = distances_from((x, y)) <= rng.uniform(*RADII_DD) * TYPICAL_DD_VIEW_PX
            trials.append((min(one.maps[finding][circle].max() - level, ceiling(one)), bool(marked[circle].any())))
    return _trials(trials)


def _photos(known: Sequence[tuple[Observation, bool]], head: PhotoHead) -> Trials:
    return _trials([(head.logit(one.features), truth) for one, truth in known])


def _trials(pairs: Sequence[tuple[float, bool | None]]) -> Trials:
    known = [(logit, truth) for logit, truth in pairs if truth is not None]
    return Trials(np.array([logit for logit, _ in known], float), np.array([truth for _, truth in known], bool))


def _calibration(*groups: Trials) -> Calibration:
    """The likeliest one, with each group counting equally. Each has one certain answer added that proves wrong,
    since so few photos can't show that a grader never differs."""

    def surprise(values: np.ndarray) -> float:
        probability = np.vectorize(Calibration(np.exp(values[0]), expit(values[1]) / 2).probability)
        margins = (np.append(np.where(group.truths, group.logits, -group.logits), -CERTAIN) for group in groups)
        return -sum(np.log(probability(margin)).mean() for margin in margins)

    slope, floor = minimize(surprise, [0, -3]).x
    return Calibration(round(float(np.exp(slope)), 3), round(float(expit(floor) / 2), 4))
