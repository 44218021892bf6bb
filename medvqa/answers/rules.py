"""What every kind of question shares: looking for findings in a place, and asking whether the picture bears that."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from medvqa.answers.answer import BORDERLINE_BELOW, Evidence
from medvqa.answers.claim import ANSWERABLE_FROM, Claim, ClaimKind, Judge
from medvqa.answers.confidence import (
    LANDMARK_ERROR_DD,
    NEAR_MISS_CONFIDENCE,
    SIZE_ERROR,
    Calibration,
    chance_under,
    given,
    logit,
)
from medvqa.answers.place_words import words_for
from medvqa.answers.places import NO_SCALE, Area, Layout, Unsupported
from medvqa.answers.query import (
    LANDMARKS,
    Comparison,
    Finding,
    Place,
    Quantity,
    Query,
    Relation,
    Unit,
    What,
    Where,
    leaves,
)
from medvqa.answers.units import LENGTH_UNITS, area_in, length_in
from medvqa.answers.wording import name_of
from medvqa.findings import MAP_PX, VIEW_PER_MAP, Findings, Obstacle, highest
from medvqa.region import Region

HOLDS: dict[Relation, Callable[[float, float], bool]] = {
    Relation.MORE: operator.gt,
    Relation.LESS: operator.lt,
    Relation.AT_LEAST: operator.ge,
    Relation.AT_MOST: operator.le,
    Relation.EQUAL: operator.eq,
}
# What is wrong with a part of the photo, and what to do.
OBSTACLES = {
    Obstacle.SHADOW: ("too dark or in shadow", "Retake the photo with more light, a wider pupil and the lashes clear."),
    Obstacle.GLARE: ("washed out by glare", "Retake the photo with less flash and the camera centred on the pupil."),
    Obstacle.HAZE: ("too hazy", "Clean the lens and retake the photo. A cataract can also do this."),
    Obstacle.BLUR: ("too blurred or coarse", "Refocus and retake the photo, or use the original file."),
}
NOT_CLEAR = "The photo isn't clear enough {where} to rule a lesion out. Retake it."
TOO_FAINT = "Something is outlined {where}, but too faintly to be sure of in this photo. Retake it."
NO_CELLS = np.zeros((MAP_PX, MAP_PX), bool)
NO_CELLS.flags.writeable = False


@dataclass(frozen=True)
class Support:
    """The judge's score for a claim."""

    score: float
    cause: str = ""  # if that is too low: why, and what to do

    @property
    def holds(self) -> bool:
        return self.score >= ANSWERABLE_FROM


def weakest(*supports: Support) -> Support:
    return min(supports, key=lambda support: support.score)


@dataclass(frozen=True)
class Verdict:
    value: str | None  # None declines
    explanation: str
    answerability: float
    confidence: float | None = None
    evidence: Evidence | None = None

    @property
    def is_borderline(self) -> bool:
        return self.confidence is not None and self.confidence < BORDERLINE_BELOW

    @classmethod
    def of(cls, support: Support, value: str, words: str, confidence: float, evidence: Evidence | None) -> "Verdict":
        """This answer if its support holds, and otherwise a refusal that counts no lesion."""
        if support.holds:
            return cls(value, words, support.score, confidence, evidence)
        return cls(
            None, support.cause, support.score, None, evidence and nothing_counted(evidence.findings, evidence.area)
        )


def nothing_counted(findings: tuple[Finding, ...], area: np.ndarray | None = None) -> Evidence | None:
    """The evidence of a refusal: what was asked about, and where."""
    return Evidence(dict.fromkeys(findings, np.empty(0, int)), area, NO_CELLS) if findings else None


def unsupported(judge: Judge, findings: Findings | None, cause: str) -> Verdict:
    """A refusal of what this picture, or any, can't give."""
    return Verdict(None, cause, judge(findings, Claim(ClaimKind.UNSUPPORTED, NO_CELLS, 0.0)))


@dataclass(frozen=True, eq=False)
class Sighting:
    """The spots of some findings that reach into an area."""

    findings: Findings
    counted: Mapping[Finding, np.ndarray]  # their numbers, by finding
    area: Area
    name: str  # the findings in words
    where: str  # the area in words
    size: Comparison | None = None  # that they have passed

    def __len__(self) -> int:
        return sum(map(len, self.counted.values()))

    def __iter__(self) -> Iterator[tuple[Finding, int]]:
        return ((finding, int(number)) for finding, numbers in self.counted.items() for number in numbers)

    @cached_property
    def found(self) -> np.ndarray:
        """A bool map of their cells in the area."""
        maps = (self.findings.spots(finding).map_of(numbers) for finding, numbers in self.counted.items())
        return reduce(np.logical_or, maps) & self.area.cells

    @cached_property
    def near_misses(self) -> dict[Finding, int]:
        """How many possible lesions are in the area, for the findings that have some."""
        counts = {one: len(self.findings.near_misses(one).touching(self.area.cells)) for one in self.counted}
        return {finding: count for finding, count in counts.items() if count}

    @cached_property
    def evidence(self) -> Evidence:
        peaks = [
            highest(self.findings.margin(one), self.found) for one, numbers in self.counted.items() if len(numbers)
        ]
        area = None if self.area.cells is self.findings.retina else self.area.cells
        return Evidence(self.counted, area, self.found, max(peaks)[1] if peaks else None)

    def only(self, keeps: Callable[[Finding, int], bool]) -> "Sighting":
        counted = {
            finding: np.array([number for number in numbers if keeps(finding, int(number))], int)
            for finding, numbers in self.counted.items()
        }
        return replace(self, counted=counted)


@dataclass(frozen=True, eq=False)
class Rules:
    """One photo's findings with one chosen region. Methods raise Unsupported if a landmark or the scale is missing."""

    layout: Layout
    region: Region | None
    calibrations: Mapping[str, Calibration]  # by finding
    judge: Judge
    spot_scores: dict[tuple[Finding, int], float]  # the judge's, kept with the reading
    _areas: dict[Where, Area] = field(default_factory=dict)
    _absences: dict[Area, Support] = field(default_factory=dict)

    @property
    def findings(self) -> Findings:
        return self.layout.findings

    def unsupported(self, cause: str) -> Verdict:
        return unsupported(self.judge, self.findings, cause)

    def answer_or_decline(self, rule: Callable[["Rules", Query], Verdict], query: Query) -> Verdict:
        """A rule's verdict, or a refusal if it raises Unsupported."""
        try:
            return rule(self, query)
        except Unsupported as cause:
            return self.unsupported(str(cause))

    def area(self, place: Where) -> Area:
        if place not in self._areas:
            self._areas[place] = self.layout.area(place)
        if not self._areas[place].cells.any():
            raise Unsupported(self._areas[place].off_picture)
        return self._areas[place]

    def sighting(self, finding: What, place: Where, size: Comparison | None = None) -> Sighting:
        """Look for findings in a place. A spot counts if any of it is there."""
        area = self.area(place)
        counted = {one: self.findings.spots(one).touching(area.cells) for one in leaves(finding)}
        sighting = Sighting(self.findings, counted, area, name_of(finding, size), words_for(place, self.region), size)
        if size is None:
            return sighting
        limit = _quantity(size)
        self.require_scale()
        holds = HOLDS[size.relation]
        return sighting.only(lambda one, number: holds(self.size_of(one, number, limit.unit), limit.number))

    def require_scale(self) -> None:
        if not self.findings.has_scale:
            raise Unsupported(NO_SCALE)

    def size_of(self, finding: Finding, number: int, unit: Unit | None) -> float:
        """A spot's longest width for a unit of length, and otherwise its area."""
        spots, diameter = self.findings.spots(finding), self.findings.disc_diameter
        if unit is not None and unit in LENGTH_UNITS:
            return length_in(unit, spots.widths[number] * VIEW_PER_MAP / diameter)
        return area_in(unit or Unit.DISC_AREAS, int(spots.sizes[number]), diameter)

    def calibration(self, finding: Finding) -> Calibration:
        name = Finding.DISC if finding in LANDMARKS else finding
        return self.calibrations.get(name) or self.calibrations[Finding.HARD_EXUDATES]

    def chance_of_spot(self, finding: Finding, number: int) -> float:
        """That a grader would mark it."""
        return self.calibration(finding).probability(float(self.findings.spots(finding).peaks[number]))

    def chance_in(self, findings: tuple[Finding, ...], cells: np.ndarray) -> float:
        """That a grader would see one of the findings in these cells."""
        return max(self.calibration(one).probability(highest(self.findings.margin(one), cells)[0]) for one in findings)

    def confidence(self, sighting: Sighting) -> float:
        """That a grader would agree on whether there is any."""
        findings, area = tuple(sighting.counted), sighting.area
        if sighting.size:
            chance = self._chance_of_size(sighting, sighting.size)
        elif area.follows_landmarks:
            step = max(1, round(LANDMARK_ERROR_DD * self.findings.disc_diameter / VIEW_PER_MAP))
            shifted = [np.roll(area.cells, shift, axis) for shift in (-step, step) for axis in (0, 1)]
            chance = float(np.mean([self.chance_in(findings, cells) for cells in (area.cells, area.cells, *shifted)]))
        else:
            chance = self.chance_in(findings, area.cells)
        confidence = chance if len(sighting) else 1 - chance
        if area.follows_landmarks or findings[0] in LANDMARKS:
            confidence = given(self.findings.landmark_certainty, confidence)
        return min(confidence, NEAR_MISS_CONFIDENCE) if sighting.near_misses and not len(sighting) else confidence

    def _chance_of_size(self, sighting: Sighting, size: Comparison) -> float:
        limit, chances = _quantity(size), [self.calibration(next(iter(sighting.counted))).disagreement]
        for finding in sighting.counted:
            for number in self.findings.spots(finding).touching(sighting.area.cells):
                measured = self.size_of(finding, number, limit.unit)
                sure = chance_under(abs(measured - limit.number), SIZE_ERROR * measured)
                passes = HOLDS[size.relation](measured, limit.number)
                chances.append(self.chance_of_spot(finding, number) * (sure if passes else 1 - sure))
        return max(chances)

    def support_for_absence(self, area: Area, where: str) -> Support:
        """For the claim that nothing more is in an area."""
        if area not in self._absences:
            score = self.judge(self.findings, Claim(ClaimKind.ABSENCE, area.cells, area.coverage))
            cause = ""
            if score < ANSWERABLE_FROM:
                cause = area.off_picture if area.coverage < 1 else self.why_declined(area.cells, where)
            self._absences[area] = Support(score, cause)
        return self._absences[area]

    def score_of_spot(self, finding: Finding, number: int) -> float:
        """The judge's, for the claim that a spot is there."""
        if (finding, number) not in self.spot_scores:
            spots = self.findings.spots(finding)
            margin = logit(self.findings.landmark_certainty) if finding in LANDMARKS else float(spots.peaks[number])
            claim = Claim(ClaimKind.PRESENCE, spots.map_of([number]), margin=margin)
            self.spot_scores[finding, number] = self.judge(self.findings, claim)
        return self.spot_scores[finding, number]

    def support_for_presence(self, sighting: Sighting) -> Support:
        """For the claim that something is there. One clear spot is enough, so a yes stays one in any larger place."""
        best = -math.inf
        for spot in sorted(sighting, key=lambda spot: -self.findings.spots(spot[0]).peaks[spot[1]]):
            if (best := max(best, self.score_of_spot(*spot))) >= ANSWERABLE_FROM:
                return Support(best)
        return Support(best, self.why_declined(sighting.found, sighting.where, TOO_FAINT))

    def support_for_total(self, sighting: Sighting) -> Support:
        """For the claim that these spots are all that there are."""
        view = self.support_for_absence(sighting.area, sighting.where)
        return weakest(view, self.support_for_presence(sighting)) if len(sighting) and view.holds else view

    def support_for_absence_in_eye(self) -> Support:
        """For the claim that the eye has nothing, which needs the fovea's circle to be in the picture."""
        circle = self.area(Place.FOVEA)
        return self.support_for_absence(replace(circle, cells=self.findings.retina), words_for(Place.WHOLE))

    def commonest_obstacle(self, cells: np.ndarray) -> Obstacle | None:
        """In the unreadable part of a bool map, if it has one."""
        obstacles = self.findings.obstacles[cells & self.findings.unreadable]
        return list(Obstacle)[int(np.bincount(obstacles).argmax())] if len(obstacles) else None

    def why_declined(self, cells: np.ndarray, where: str, otherwise: str = NOT_CLEAR) -> str:
        """Why a claim about these cells was refused. `otherwise` is for when all of them are readable."""
        if (obstacle := self.commonest_obstacle(cells)) is None:
            return otherwise.format(where=where)
        fault, advice = OBSTACLES[obstacle]
        return f"The retina {where} can't be read well enough: the hatched part is {fault}. {advice}"


def _quantity(size: Comparison) -> Quantity:
    assert isinstance(size.to, Quantity)
    return size.to
