"""Whether a finding is there, where it is, and what a spot is."""

import math

import cv2
import numpy as np

from medvqa.answers.answer import merged
from medvqa.answers.place_words import listed
from medvqa.answers.places import NO_MACULA, Unsupported
from medvqa.answers.query import (
    COMPASS,
    LANDMARKS,
    LESIONS,
    Form,
    Place,
    Query,
    either,
    leaves,
)
from medvqa.answers.remarks import near_misses, other_disease, remarks_on
from medvqa.answers.rules import Rules, Sighting, Support, Verdict, weakest
from medvqa.answers.units import dd_text
from medvqa.answers.wording import NAMES, counted, name_of, sentences
from medvqa.findings import Findings, Point, cell_of, lowest

NO_SPOT_CHOSEN = "Choose the spot as a region first, so that it is clear what “this” is."


def sighting_for(rules: Rules, query: Query) -> Sighting:
    assert query.finding is not None and query.place is not None
    return rules.sighting(query.finding, query.place, query.size)


def presence(rules: Rules, query: Query) -> Verdict:
    """Answer PRESENCE or ABSENCE."""
    sighting = sighting_for(rules, query)
    value = "yes" if bool(len(sighting)) == (query.form is Form.PRESENCE) else "no"
    words = f"{value.capitalize()}: {_statement(rules, sighting)}"
    return Verdict.of(_support(rules, sighting), value, words, rules.confidence(sighting), sighting.evidence)


def nothing_found(rules: Rules, sighting: Sighting, value: str) -> Verdict:
    """The answer to a measurement of what isn't there."""
    words = sentences(_statement(rules, sighting))
    return Verdict.of(_support(rules, sighting), value, words, rules.confidence(sighting), sighting.evidence)


def location(rules: Rules, query: Query) -> Verdict:
    sighting = sighting_for(rules, query)
    if not len(sighting):
        return nothing_found(rules, sighting, "none")
    evidence = sighting.evidence
    if evidence.finding in LANDMARKS and evidence.decisive:
        side = _side_of_picture(evidence.decisive, rules.findings)
        words = sentences(f"{sighting.name} is marked, at the {side} of the picture.")
        return Verdict.of(rules.support_for_presence(sighting), side, words, rules.confidence(sighting), evidence)
    quadrants = quadrants_of(rules, sighting)
    spread = f"{listed(quadrants)} quadrants, the largest area first" if quadrants[1:] else f"{quadrants[0]} quadrant"
    words = sentences(f"In the {spread}.", _nearest(rules, sighting.found), remarks_on(sighting))
    # Each quadrant that is named must have one, and each that isn't must have none.
    chances = {side: rules.chance_in(evidence.findings, sighting.area.cells & cells) for side, cells in _compass(rules)}
    confidence = math.prod(chance if side in quadrants else 1 - chance for side, chance in chances.items())
    confidence *= rules.findings.landmark_certainty
    return Verdict.of(rules.support_for_total(sighting), " ".join(quadrants), words, confidence, evidence)


def quadrants_of(rules: Rules, sighting: Sighting) -> list[Place]:
    """The quadrants that a sighting reaches, from the largest area of it to the smallest."""
    sizes = {side: np.count_nonzero(sighting.found & cells) for side, cells in _compass(rules)}
    return sorted((side for side in COMPASS if sizes[side]), key=lambda side: -sizes[side])


def identify(rules: Rules, query: Query) -> Verdict:
    """Say what is in a place, or which of the findings that the question offers."""
    assert query.place is not None
    if query.finding is None and query.place is Place.WHOLE:
        return rules.unsupported(NO_SPOT_CHOSEN)
    known = tuple(rules.findings.margins)
    offered = leaves(query.finding) or (*known, *LANDMARKS)
    sightings = {one: rules.sighting(one, query.place, query.size) for one in dict.fromkeys((*offered, *known))}
    seen = sorted((one for one in sightings if len(sightings[one])), key=lambda one: -sightings[one].found.sum())
    everything = rules.sighting(either(*known), query.place)
    # A spot that is too faint to name makes the whole answer unsure.
    supports = [rules.support_for_presence(sightings[one]) for one in seen if one in offered]
    named = [NAMES[one] for one in seen if one in offered]
    if not any(one in LESIONS for one in seen if one in offered):
        supports.append(rules.support_for_absence(everything.area, everything.where))
    outlined = [NAMES[one] if one in LANDMARKS else counted(one, len(sightings[one])) for one in seen]
    missing = [one for one in leaves(query.finding) if one not in seen]
    words = sentences(
        f"Outlined {everything.where}: {listed(outlined)}." if seen else "",
        f"No {name_of(either(*missing))} were found there." if missing else "",
        "" if seen or missing else f"Nothing that this model can name was found {everything.where}.",
        "" if seen else f"It knows only {listed([NAMES[one] for one in known])}.",
        near_misses(everything),
        other_disease(rules.findings),
    )
    value = listed(named) if named else "neither" if query.finding else "none"
    confidence = math.prod(rules.confidence(sightings[one]) for one in offered if one in seen or one in known)
    evidence = merged([sightings[one].evidence for one in seen or offered])
    return Verdict.of(weakest(*supports), value, words, confidence, evidence)


def _compass(rules: Rules) -> list[tuple[Place, np.ndarray]]:
    return [(side, rules.area(side).cells) for side in COMPASS]


def _support(rules: Rules, sighting: Sighting) -> Support:
    if len(sighting):
        return rules.support_for_presence(sighting)
    finding = sighting.evidence.finding
    if finding in LANDMARKS and sighting.area.coverage >= 1 and len(elsewhere := rules.sighting(finding, Place.WHOLE)):
        return rules.support_for_presence(elsewhere)  # there is only one, so seeing it elsewhere rules it out here
    return rules.support_for_absence(sighting.area, sighting.where)


def _statement(rules: Rules, sighting: Sighting) -> str:
    """Starts in lower case."""
    name, where, findings = sighting.name, sighting.where, sighting.evidence.findings
    if findings[0] in LANDMARKS:
        return f"{name} is {'' if len(sighting) else 'not '}{where}."
    if len(sighting):
        seen = [NAMES[one] for one, numbers in sighting.counted.items() if len(numbers)]
        statement = f"{name if sighting.size else listed(seen)} are outlined {where}."
        return f"{statement} {sentences(_nearest(rules, sighting.found), remarks_on(sighting))}".strip()
    elsewhere = rules.sighting(either(*findings), Place.WHOLE, sighting.size)
    rest = sentences(
        remarks_on(sighting),
        "Some are outlined elsewhere." if len(elsewhere) else "",
        _nearest(rules, elsewhere.found),
        _unseen_macula(rules) if sighting.evidence.area is None else "",
        other_disease(rules.findings),
    )
    return f"no {name} were found {where}. {rest}".strip()


def _nearest(rules: Rules, found: np.ndarray) -> str:
    """Only of what is seen: this answer hasn't ruled out a nearer one."""
    findings = rules.findings
    if findings.fovea is None or not findings.has_scale or not found.any():
        return ""
    return f"The nearest seen is {dd_text(lowest(findings.coordinates.from_fovea, found)[0])} from the fovea."


def _unseen_macula(rules: Rules) -> str:
    try:
        is_seen = rules.area(Place.FOVEA).coverage >= 1
    except Unsupported as cause:
        is_seen = str(cause) != NO_MACULA
    return "" if is_seen else "The macula isn't fully in the picture, so it was not assessed."


def _side_of_picture(point: Point, findings: Findings) -> str:
    left, _, width, _ = cv2.boundingRect(findings.retina.view(np.uint8))
    return ("left", "centre", "right")[min(2, 3 * (cell_of(point)[1] - left) // width)]
