"""Questions about the whole eye: its grade, its side, whether it is gradable, and the flags."""

from dataclasses import replace

import numpy as np

from medvqa.answers.answer import BORDERLINE_BELOW
from medvqa.answers.claim import Claim, ClaimKind
from medvqa.answers.confidence import AMBIGUOUS_CONFIDENCE, NEAR_MISS_CONFIDENCE, chance_under, given, logit
from medvqa.answers.place_words import listed, words_for
from medvqa.answers.places import MAX_TILT_DEGREES, NO_DISC, NO_MACULA, ON_ITS_SIDE, Unsupported, tilt_degrees
from medvqa.answers.query import LESIONS, Eye, Finding, Form, Place, Quantity, Query, either
from medvqa.answers.remarks import (
    FLAGGED_FROM,
    MENTIONED_UNREADABLE_SHARE,
    other_disease,
    remarks_on,
    unreadable_share,
)
from medvqa.answers.rules import HOLDS, OBSTACLES, Rules, Sighting, Support, Verdict, weakest
from medvqa.answers.units import dd_text
from medvqa.answers.wording import GRADE_RULE, NEEDS_OCT, NOT_ASSESSED, counted, sentences
from medvqa.findings import CERTAIN, lowest

# Graders and the model each place the fovea's circle a little differently.
LIKELY_RADII_DD = (0.8, 0.9, 1.0, 1.1, 1.2)
TILT_ERROR_DEGREES = 12  # the spread of the disc's direction from the fovea, in upright photos
NEEDS_NO_VIEW = 1.0  # the answerability of what any picture can bear
EXUDATES = Finding.HARD_EXUDATES
REFERABLE = "There are signs of referable diabetic retinopathy."
NONE_OUTLINED = "No lesion is outlined."
NO_RETINOPATHY_FLAG = "This model has no weights for referable diabetic retinopathy."
NEVER_NORMAL = "But this model can't rule other diseases out, so it never calls a retina normal."
OTHERS_NOT_RULED_OUT = "Other diseases aren't ruled out."


def grade(rules: Rules, query: Query) -> Verdict:
    """Answer GRADE, EDEMA or REASON."""
    verdict = risk_grade(rules)
    flags = (_retinopathy_remark(rules, verdict), other_disease(rules.findings))
    if verdict.value is None:
        return replace(verdict, explanation=sentences(verdict.explanation, *flags))
    words = sentences(
        verdict.explanation,
        GRADE_RULE if query.form is Form.REASON else "",
        *flags,
        NEEDS_OCT if query.form is Form.EDEMA or verdict.value == "0" else "",
    )
    if query.form is Form.GRADE and query.comparison and isinstance(query.comparison.to, Quantity):
        value = "yes" if HOLDS[query.comparison.relation](int(verdict.value), query.comparison.to.number) else "no"
        return replace(verdict, value=value, explanation=sentences(f"{value}.", words))
    return replace(verdict, explanation=words)


def risk_grade(rules: Rules) -> Verdict:
    """The DME risk grade with its reason, and nothing about the flags."""
    anywhere = rules.sighting(EXUDATES, Place.WHOLE)
    try:
        central = rules.sighting(EXUDATES, Place.FOVEA)
    except Unsupported as cause:
        return _ungraded(rules.unsupported(str(cause)), rules, anywhere)
    distances, evidence = rules.findings.coordinates.from_fovea, anywhere.evidence
    has_any = rules.chance_in((EXUDATES,), rules.findings.retina)
    if not len(anywhere):
        number, support, confidence = 0, rules.support_for_absence_in_eye(), 1 - has_any
        reason = "no hard exudates were found"
    else:
        distance, nearest = lowest(distances, anywhere.found)
        evidence, reason = replace(evidence, decisive=nearest), f"hard exudates {dd_text(distance)} from the fovea"
        is_near = float(np.mean([rules.chance_in((EXUDATES,), distances <= radius) for radius in LIKELY_RADII_DD]))
        is_near = given(rules.findings.landmark_certainty, is_near)
        if len(central):
            number, support, confidence = 2, rules.support_for_presence(central), is_near
            if distance > LIKELY_RADII_DD[0]:  # a hidden fovea is placed too loosely to settle so close a call
                support = weakest(support, rules.support_for_absence(rules.area(Place.FOVEAL_CENTRE), central.where))
        else:
            support = weakest(
                rules.support_for_absence(central.area, central.where), rules.support_for_presence(anywhere)
            )
            number, confidence, reason = 1, has_any * (1 - is_near), f"{reason}, none within 1"
    if number < 2 and (central if number else anywhere).near_misses:
        confidence = min(confidence, NEAR_MISS_CONFIDENCE)
    borderline = "This grade is borderline." if confidence < BORDERLINE_BELOW else ""
    words = sentences(f"DME risk grade {number}: {reason}.", borderline, remarks_on(anywhere))
    verdict = Verdict.of(support, str(number), words, confidence, evidence)
    return verdict if support.holds else _ungraded(verdict, rules, anywhere)


def _ungraded(refusal: Verdict, rules: Rules, exudates: Sighting) -> Verdict:
    if not len(exudates) or not rules.support_for_presence(exudates).holds:
        return refusal
    words = sentences(refusal.explanation, "Hard exudates are outlined in the part that can be seen.")
    return replace(refusal, explanation=words, evidence=exudates.evidence)


def _retinopathy_remark(rules: Rules, graded: Verdict) -> str:
    if rules.findings.referable is None:
        return NOT_ASSESSED if graded.value == "0" else ""
    is_flagged = rules.findings.referable >= FLAGGED_FROM
    return REFERABLE if is_flagged and referable(rules, Query(Form.REFERABLE)).value else ""


def referable(rules: Rules, query: Query) -> Verdict:
    findings, chance = rules.findings, rules.findings.referable
    if chance is None:
        return rules.unsupported(NO_RETINOPATHY_FLAG)
    lesions = rules.sighting(either(*findings.among(LESIONS)), Place.WHOLE)
    if chance >= FLAGGED_FROM:
        value, confidence, support = "yes", chance, _support_for_flag(rules, chance, lesions)
        headline = "Yes: there are signs of referable diabetic retinopathy, which is moderate or worse."
        remark = "" if len(lesions) else "The flag rests on the look of the whole photo."
    else:
        value, confidence, support = "no", 1 - chance, rules.support_for_absence_in_eye()
        headline = "No: referable diabetic retinopathy, which is moderate or worse, was not found in this field."
        remark = "Mild retinopathy isn't ruled out."
        if any(len(numbers) for one, numbers in lesions.counted.items() if one is not Finding.MICROANEURYSMS):
            confidence = min(confidence, NEAR_MISS_CONFIDENCE)
            remark = "This is borderline: in diabetes, any lesion but a microaneurysm would make it moderate."
    words = sentences(headline, _outlined(lesions) or NONE_OUTLINED, remark, other_disease(findings))
    return Verdict.of(support, value, words, confidence, lesions.evidence)


def _outlined(spots: Sighting) -> str:
    counts = [counted(one, len(numbers)) for one, numbers in spots.counted.items() if len(numbers)]
    return f"Outlined: {listed(counts)}." if counts else ""


def _support_for_flag(rules: Rules, chance: float, spots: Sighting) -> Support:
    """A flag stands on a clear spot, or else on the whole photo."""
    if len(spots) and (support := rules.support_for_presence(spots)).holds:
        return support
    retina = rules.findings.retina
    score = rules.judge(rules.findings, Claim(ClaimKind.PRESENCE, retina, margin=logit(chance)))
    return Support(score, rules.why_declined(retina, words_for(Place.WHOLE)))


def abnormal(rules: Rules, query: Query) -> Verdict:
    """The value is "abnormal", which also fits "Is it healthy?". A retina is never called normal."""
    findings = rules.findings
    spots = rules.sighting(either(*findings.among((*LESIONS, Finding.DRUSEN, Finding.SCARS))), Place.WHOLE)
    words = sentences(
        "This retina isn't normal.",
        _outlined(spots),
        REFERABLE if (findings.referable or 0) >= FLAGGED_FROM else "",
        other_disease(findings) or OTHERS_NOT_RULED_OUT,
    )
    if (flag := max(findings.other_disease or 0, findings.referable or 0)) >= FLAGGED_FROM:
        return Verdict.of(_support_for_flag(rules, flag, spots), "abnormal", words, flag, spots.evidence)
    if len(spots):
        return Verdict.of(rules.support_for_presence(spots), "abnormal", words, rules.confidence(spots), spots.evidence)
    return rules.unsupported(sentences(NONE_OUTLINED, remarks_on(spots), NEVER_NORMAL))


def eye(rules: Rules, query: Query) -> Verdict:
    """Which eye it is, or whether it is the one that the query names."""
    verdict, recorded = _eye_by_layout(rules), rules.layout.laterality
    if recorded:
        words, confidence = f"The {recorded} eye, as the DICOM file records.", _highest_confidence(rules)
        if verdict.value == recorded:
            words += f" The disc is to the {recorded} of the fovea, which agrees."
        elif verdict.value:
            words += f" But it looks like a {verdict.value} eye, so the photo may be mirrored or mislabelled."
            confidence = AMBIGUOUS_CONFIDENCE
        score = verdict.answerability if verdict.value else NEEDS_NO_VIEW
        verdict = Verdict(recorded, words, score, confidence, verdict.evidence)
    if query.eye is None or verdict.value is None:
        return verdict
    value = "yes" if verdict.value == query.eye else "no"
    return replace(verdict, value=value, explanation=sentences(f"{value}.", verdict.explanation))


def _eye_by_layout(rules: Rules) -> Verdict:
    disc, fovea = rules.findings.disc, rules.findings.fovea
    if disc is None or fovea is None:
        return rules.unsupported(NO_MACULA if disc else NO_DISC)
    seen = rules.sighting(Finding.DISC, Place.WHOLE)
    if (tilt := tilt_degrees(disc, fovea)) >= MAX_TILT_DEGREES or not len(seen):
        return rules.unsupported(ON_ITS_SIDE if len(seen) else NO_DISC)
    side = Eye.RIGHT if disc[0] > fovea[0] else Eye.LEFT
    words = f"The {side} eye, unless the photo is mirrored or upside down: the disc is to the {side} of the fovea."
    certainty = rules.findings.landmark_certainty * chance_under(MAX_TILT_DEGREES - tilt, TILT_ERROR_DEGREES)
    return Verdict.of(
        rules.support_for_presence(seen), side.value, words, given(certainty, _highest_confidence(rules)), seen.evidence
    )


def _highest_confidence(rules: Rules) -> float:
    return rules.calibration(Finding.DISC).probability(CERTAIN)


def gradable(rules: Rules, query: Query) -> Verdict:
    """For the photo, yes exactly when it gets a grade. For a place, when a "no" could be given there."""
    assert query.place is not None
    if query.place is Place.WHOLE:
        graded = risk_grade(rules)
        support = Support(graded.answerability, graded.explanation)
        is_gradable, words = graded.value is not None, "This photo can be graded."
        if graded.value == "2" and not rules.support_for_absence_in_eye().holds:
            words = "This photo can be graded only because clear exudates lie near the fovea. It rules nothing out."
    else:
        where = words_for(query.place, rules.region)
        support = rules.support_for_absence(rules.area(query.place), where)
        is_gradable, words = support.holds, f"The retina {where} can be read."
    seen = rules.sighting(EXUDATES, query.place)
    words = (
        sentences("Yes.", words, readability_words(rules, seen.area.cells)) if is_gradable else f"No. {support.cause}"
    )
    confidence = min(support.score if is_gradable else 1 - support.score, _highest_confidence(rules))
    return Verdict("yes" if is_gradable else "no", words, NEEDS_NO_VIEW, confidence, seen.evidence)


def readability_words(rules: Rules, cells: np.ndarray) -> str:
    """How much of a bool map is readable."""
    share, obstacle = unreadable_share(rules.findings, cells), rules.commonest_obstacle(cells)
    if obstacle is None:
        return "All of it is readable."
    if share < MENTIONED_UNREADABLE_SHARE:
        return "Nearly all of it is readable."
    if share > 1 - MENTIONED_UNREADABLE_SHARE:
        return f"Little or none of it can be read, being {OBSTACLES[obstacle][0]}."
    return f"About {share:.0%} of it can't be read, being {OBSTACLES[obstacle][0]}."
