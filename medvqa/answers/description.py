"""A photo in one paragraph, fit for a letter. It is put together from the answers to the separate questions."""

import math

from medvqa.answers.answer import merged
from medvqa.answers.confidence import AMBIGUOUS_CONFIDENCE
from medvqa.answers.grading import eye, readability_words, referable, risk_grade
from medvqa.answers.place_words import listed
from medvqa.answers.places import Unsupported
from medvqa.answers.presence import quadrants_of
from medvqa.answers.query import LANDMARKS, LESIONS, Finding, Form, Place, Query, either
from medvqa.answers.remarks import look_alikes_in, other_disease
from medvqa.answers.rules import Rules, Verdict
from medvqa.answers.units import dd_text
from medvqa.answers.wording import NAMES, NEEDS_OCT, NOT_ASSESSED, counted, sentences
from medvqa.findings import VIEW_PX, Findings, lowest

GRADES = {
    "0": "no hard exudates",
    "1": "hard exudates, but none within 1 disc diameter of the fovea",
    "2": "hard exudates within 1 disc diameter of the fovea",
}


def describe(rules: Rules, query: Query) -> Verdict:
    findings = rules.findings
    side, graded = eye(rules, Query(Form.EYE)), risk_grade(rules)
    flag = rules.answer_or_decline(referable, Query(Form.REFERABLE))
    look_alikes = [NAMES[kind] for kind in look_alikes_in(findings, findings.retina)]
    words = sentences(
        f"Colour fundus photograph{_of_the_eye(side)}{f', {_field(findings)}' if _sees_landmarks(rules) else ''}.",
        readability_words(rules, findings.retina),
        _grade(graded),
        *_lesions(rules),
        f"There are also what look like {listed(look_alikes)}, not counted as lesions." if look_alikes else "",
        _retinopathy(flag, findings),
        other_disease(findings),
        NEEDS_OCT,
    )
    lesions = [rules.sighting(one, Place.WHOLE).evidence for one in findings.among(LESIONS)]
    evidence = merged([graded.evidence, *lesions])
    headlines = {
        f"{side.value} eye": side,
        f"grade {graded.value}": graded,
        "referable" if flag.value == "yes" else "no referable retinopathy": flag,
    }
    answered = {headline: verdict for headline, verdict in headlines.items() if verdict.value}
    if not answered:
        return Verdict(None, words, graded.answerability, None, evidence)
    value = ", ".join([*answered, *([] if graded.value else ["ungraded"])])
    score = min(verdict.answerability for verdict in answered.values())
    return Verdict(value, words, score, math.prod(one.confidence or 0 for one in answered.values()), evidence)


def _of_the_eye(side: Verdict) -> str:
    if side.value is None:
        return ""
    if side.confidence == AMBIGUOUS_CONFIDENCE:
        return f" of the {side.value} eye by its file, though it looks like the other"
    return f" of {'what may be ' if side.is_borderline else ''}the {side.value} eye"


def _sees_landmarks(rules: Rules) -> bool:
    """In a poor photo, neither where they are marked nor that they are missing can be trusted."""
    landmarks = rules.sighting(either(*LANDMARKS), Place.WHOLE)
    return (rules.support_for_presence(landmarks) if len(landmarks) else rules.support_for_total(landmarks)).holds


def _field(findings: Findings) -> str:
    disc, fovea, middle = findings.disc, findings.fovea, (VIEW_PX / 2, VIEW_PX / 2)
    if disc and fovea:
        return "centred on the " + ("macula" if math.dist(fovea, middle) <= math.dist(disc, middle) else "optic disc")
    if disc or fovea:
        return "showing the optic disc but not the fovea" if disc else "showing the fovea but not the optic disc"
    return "showing neither the optic disc nor the fovea"


def _grade(graded: Verdict) -> str:
    if graded.value is None:
        return f"No DME risk grade can be given. {graded.explanation}"
    return f"DME risk grade {graded.value}{', borderline' if graded.is_borderline else ''}: {GRADES[graded.value]}."


def _lesions(rules: Rules) -> list[str]:
    seen, absent, unsure = [], [], []
    for finding in LESIONS:
        sighting = rules.sighting(finding, Place.WHOLE) if finding in rules.findings.margins else None
        if sighting is not None and len(sighting) and rules.support_for_presence(sighting).holds:
            at_least = "" if rules.support_for_total(sighting).holds else "at least "
            verb = "is" if len(sighting) == 1 else "are"
            seen.append(f"There {verb} {at_least}{counted(finding, len(sighting))}{_whereabouts(rules, finding)}.")
        elif sighting is None or not rules.support_for_total(sighting).holds:
            unsure.append(NAMES[finding])
        elif sighting.near_misses:
            seen.append(f"{NAMES[finding]} are possible, but too faint to count.")
        else:
            absent.append(NAMES[finding])
    return [
        *seen,
        f"No {listed(absent, 'or')} were found." if absent else "",
        f"{listed(unsure)} could not be assessed." if unsure else "",
    ]


def _whereabouts(rules: Rules, finding: Finding) -> str:
    sighting, findings = rules.sighting(finding, Place.WHOLE), rules.findings
    try:
        quadrants = quadrants_of(rules, sighting)
    except Unsupported:
        return ""
    words = f", in the {listed(quadrants)} quadrant{'s' if quadrants[1:] else ''}"
    words = f", in all four quadrants and mostly {quadrants[0]}" if len(quadrants) == 4 else words
    if not findings.has_scale:
        return words
    distance = dd_text(lowest(findings.coordinates.from_fovea, sighting.found)[0])
    return f"{words}, {'the nearest seen ' if len(sighting) > 1 else ''}{distance} from the fovea"


def _retinopathy(flag: Verdict, findings: Findings) -> str:
    if flag.value is None:
        return NOT_ASSESSED if findings.referable is None else "Referable retinopathy can't be judged from this photo."
    signs = "There are signs" if flag.value == "yes" else "There are no signs"
    return f"{signs} of referable diabetic retinopathy{', but this is borderline' if flag.is_borderline else ''}."
