"""From findings to a value, its confidence and its explanation."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from medvqa.answers.answer import BORDERLINE_BELOW, Evidence
from medvqa.answers.places import FOVEA_RADIUS_DD, NO_DISC, NO_MACULA, Area, named_area
from medvqa.answers.query import LESIONS, Finding, Form, Place
from medvqa.answers.wording import GRADE_RULE, LOOK_ALIKES, NAMES, NEEDS_OCT, NOT_ASSESSED, listed
from medvqa.findings import CERTAIN, VIEW_PER_MAP, Findings, Point, cell_of, lowest

# Graders and the model each place the fovea's circle a little differently.
LIKELY_RADII_DD = (0.8, 0.9, 1.0, 1.1, 1.2)
COMPASS = (Place.SUPERIOR, Place.INFERIOR, Place.NASAL, Place.TEMPORAL)
DISC_AREA_DD2 = math.pi / 4


@dataclass(frozen=True)
class Verdict:
    value: str | None  # None declines
    explanation: str
    confidence: float | None = None
    evidence: Evidence | None = None


@dataclass(frozen=True)
class Calibration:
    """Turns a margin into the probability that a grader would see the finding."""

    slope: float
    doubt: float  # the share of even the clearest cases on which a grader differs

    def probability(self, margin: float) -> float:
        return 0.5 + (0.5 - self.doubt) * math.tanh(self.slope * margin / 2)


@dataclass(frozen=True)
class Rules:
    findings: Findings
    calibrations: dict[str, Calibration]  # by finding

    def about(self, form: Form, finding: Finding, area: Area, where: str) -> Verdict:
        """Answer one of FORMS_ABOUT_A_FINDING. `where` is the area in words."""
        margin = self.findings.margin(finding)
        found = (margin > 0) & area.cells
        present = bool(found.any())
        decisive = lowest(-margin, found)[1] if present else None
        whole = area.cells is self.findings.retina
        evidence = Evidence(finding, None if whole else area.cells, found, decisive)
        # Part of a region can prove a presence, but not an absence or a total.
        if area.unseen and not (present and form in (Form.PRESENCE, Form.ABSENCE)):
            return Verdict(None, area.unseen, evidence=replace(evidence, found=np.zeros_like(found), decisive=None))
        probability = self._probability(finding, area.cells)
        confidence = probability if present else 1 - probability
        if form in (Form.PRESENCE, Form.ABSENCE):
            value = "yes" if present == (form is Form.PRESENCE) else "no"
            explanation = f"{value.capitalize()}: {self._sighting(finding, found, where, whole)}"
            return Verdict(value, explanation, confidence, evidence)
        if not present:
            value = "0" if form in (Form.COUNT, Form.AREA) else "none"
            sighting = self._sighting(finding, found, where, whole)
            return Verdict(value, sighting[0].upper() + sighting[1:], confidence, evidence)
        measure = {
            Form.COUNT: self._count,
            Form.AREA: self._size,
            Form.LOCATION: self._location,
            Form.DISTANCE: self._distance,
        }
        verdict = measure[form](finding, found, where)
        return replace(verdict, confidence=confidence if verdict.value else None, evidence=evidence)

    def grade(self, form: Form) -> Verdict:
        """Answer GRADE, EDEMA or REASON."""
        findings, exudates = self.findings, Finding.HARD_EXUDATES
        marked = findings.margin(exudates) > 0
        circle = named_area(Place.FOVEA, findings)
        near = marked & circle.cells
        if findings.fovea is None or (circle.unseen and not near.any()):
            elsewhere = " Hard exudates are outlined in the part that it shows." if marked.any() else ""
            return Verdict(None, NO_MACULA + elsewhere, evidence=Evidence(exudates, None, marked))
        distances = findings.distances(findings.fovea)
        anywhere = self._probability(exudates, findings.retina)
        central = float(np.mean([self._probability(exudates, distances <= radius) for radius in LIKELY_RADII_DD]))
        if marked.any():
            distance, decisive = lowest(distances, marked)
            grade, confidence = (2, central) if near.any() else (1, anywhere * (1 - central))
            reason = f"hard exudates {_in_dd(distance)} from the fovea" + (", none within 1" if grade == 1 else "")
        else:
            grade, confidence, decisive, reason = 0, 1 - anywhere, None, "no hard exudates were found"
        sentences = [
            f"DME risk grade {grade}: {reason}.",
            "This grade is borderline." if confidence < BORDERLINE_BELOW else "",
            GRADE_RULE if form is Form.REASON else "",
            LOOK_ALIKES if grade else NOT_ASSESSED,
            NEEDS_OCT if form is Form.EDEMA or not grade else "",
        ]
        return Verdict(
            str(grade), " ".join(filter(None, sentences)), confidence, Evidence(exudates, None, marked, decisive)
        )

    def eye(self) -> Verdict:
        disc, fovea = self.findings.disc, self.findings.fovea
        if disc is None or fovea is None:
            return Verdict(None, NO_MACULA if disc else NO_DISC)
        if abs(disc[0] - fovea[0]) <= abs(disc[1] - fovea[1]):
            return Verdict(
                None, "The disc lies above or below the fovea, so the photo is on its side. Turn it upright."
            )
        side = "right" if disc[0] > fovea[0] else "left"
        explanation = (
            f"The {side} eye, unless the photo is mirrored or upside down: the disc is to the {side} of the fovea."
        )
        evidence = Evidence(Finding.DISC, None, self.findings.margin(Finding.DISC) > 0)
        return Verdict(side, explanation, self.calibrations[Finding.DISC].probability(CERTAIN), evidence)

    def _probability(self, finding: Finding, cells: np.ndarray) -> float:
        strongest = float(self.findings.margin(finding).max(where=cells, initial=-CERTAIN))
        return self.calibrations[finding if finding in LESIONS else Finding.DISC].probability(strongest)

    def _sighting(self, finding: Finding, found: np.ndarray, where: str, whole: bool) -> str:
        name, fovea = NAMES[finding], self.findings.fovea
        if finding not in LESIONS:
            return f"{name} is {'' if found.any() else 'not '}{where}."
        present = found.any()
        sentences = [f"{name} are outlined {where}." if present else f"no {name} were found {where}."]
        nearby = found if present else self.findings.margin(finding) > 0
        if fovea and nearby.any():
            distance = lowest(self.findings.distances(fovea), nearby)[0]
            subject = "The nearest" if present else "There are some elsewhere; the nearest"
            sentences.append(f"{subject} is {_in_dd(distance)} from the fovea.")
        if present and finding is Finding.HARD_EXUDATES:
            sentences.append(LOOK_ALIKES)
        if whole and not present and named_area(Place.FOVEA, self.findings).unseen:
            sentences.append("The macula isn't fully in the picture, so it was not assessed.")
        return " ".join(sentences)

    def _count(self, finding: Finding, found: np.ndarray, where: str) -> Verdict:
        labels = cv2.connectedComponents((self.findings.margin(finding) > 0).view(np.uint8))[1]
        count = len(np.unique(labels[found]))
        return Verdict(
            str(count), f"{count} outlined {where}. Lesions that touch count as one, and the faintest are missed."
        )

    def _size(self, finding: Finding, found: np.ndarray, where: str) -> Verdict:
        disc_areas = np.count_nonzero(found) * (VIEW_PER_MAP / self.findings.disc_diameter) ** 2 / DISC_AREA_DD2
        value = np.format_float_positional(disc_areas, precision=2, fractional=False, trim="-")
        share = 100 * np.count_nonzero(found) / np.count_nonzero(self.findings.retina)
        percent = np.format_float_positional(share, precision=2, fractional=False, trim="-")
        return Verdict(value, f"About {value} disc areas {where}, or {percent}% of the photographed retina.")

    def _distance(self, finding: Finding, found: np.ndarray, where: str) -> Verdict:
        if (unseen := named_area(Place.FOVEA, self.findings).unseen) or not self.findings.fovea:
            return Verdict(None, unseen)
        distance = lowest(self.findings.distances(self.findings.fovea), found)[0]
        return Verdict(_rounded(distance), f"The nearest {where} is {_in_dd(distance)} from the fovea.")

    def _location(self, finding: Finding, found: np.ndarray, where: str) -> Verdict:
        findings = self.findings
        if finding not in LESIONS:
            side = _side_of_picture(lowest(-findings.margin(finding), found)[1], findings)
            return Verdict(side, f"{NAMES[finding].capitalize()} is marked, at the {side} of the picture.")
        if findings.fovea is None or findings.disc is None:
            return Verdict(None, NO_DISC if findings.fovea else NO_MACULA)
        sizes = {place: np.count_nonzero(found & named_area(place, findings).cells) for place in COMPASS}
        quadrants = sorted((place for place in COMPASS if sizes[place]), key=lambda place: -sizes[place])
        nearest = _in_dd(lowest(findings.distances(findings.fovea), found)[0])
        spread = (
            f"{listed(quadrants)} quadrants, most in the {quadrants[0]}"
            if quadrants[1:]
            else f"{quadrants[0]} quadrant"
        )
        return Verdict(" ".join(quadrants), f"In the {spread}. The nearest is {nearest} from the fovea.")


def _side_of_picture(point: Point, findings: Findings) -> str:
    left, _, width, _ = cv2.boundingRect(findings.retina.astype(np.uint8))
    return ("left", "centre", "right")[min(2, 3 * (cell_of(point)[1] - left) // width)]


def _rounded(distance: float) -> str:
    """To a tenth, but never down to the grade's boundary from outside it."""
    tenths = round(distance, 1)
    return f"{math.ceil(distance * 100) / 100:.2f}" if tenths == FOVEA_RADIUS_DD < distance else f"{tenths:.1f}"


def _in_dd(distance: float) -> str:
    return f"{'under 0.1' if distance < 0.05 else _rounded(distance)} disc diameters"
