"""Which photographic criteria of the English and Scottish maculopathy grades are met.

The two programmes use the same codes for different things, so a code is never given without its country.
"""

import math
from dataclasses import dataclass

from medvqa.answers.answer import merged
from medvqa.answers.presence import presence
from medvqa.answers.query import RED_LESIONS, Finding, Form, Place, Programme, Query, What, leaves
from medvqa.answers.refusals import not_reliable
from medvqa.answers.remarks import other_disease
from medvqa.answers.rules import Rules, Verdict
from medvqa.answers.wording import sentences


@dataclass(frozen=True)
class Criterion:
    code: str
    words: str
    finding: What  # without which, in `place`, it can't be met
    place: Place
    unjudged: str = ""  # why it can't be judged even with that


# The higher grade comes first.
CRITERIA = {
    Programme.ENGLAND: (
        Criterion("M1", "an exudate within 1 disc diameter of the fovea", Finding.HARD_EXUDATES, Place.FOVEA),
        Criterion(
            "M1",
            "a group or ring of exudates in the macula",
            Finding.HARD_EXUDATES,
            Place.MACULA,
            "there are exudates there, but their pattern isn't assessed",
        ),
        Criterion(
            "M1",
            "a microaneurysm or haemorrhage within 1 disc diameter, with acuity of 6/12 or worse",
            RED_LESIONS,
            Place.FOVEA,
            "there is one, but the acuity isn't known",
        ),
    ),
    Programme.SCOTLAND: (
        Criterion("M2", "an exudate within 1 disc diameter of the fovea", Finding.HARD_EXUDATES, Place.FOVEA),
        Criterion(
            "M2",
            "a blot haemorrhage within 1 disc diameter",
            Finding.HAEMORRHAGES,
            Place.FOVEA,
            "there is a haemorrhage, but blots aren't told from dots",
        ),
        Criterion("M1", "an exudate between 1 and 2 disc diameters", Finding.HARD_EXUDATES, Place.OUTER_RING),
    ),
}
NOT_ADVICE = "Thickening can't be judged from one photo. These are criteria, not a screening outcome or advice."


def screening(rules: Rules, query: Query) -> Verdict:
    programmes = [query.programme] if query.programme else list(Programme)
    judged = {criterion: _judged(rules, criterion) for one in programmes for criterion in CRITERIA[one]}
    answered = [verdict for verdict in judged.values() if verdict.value]
    if not answered:
        return next(iter(judged.values()))
    values, words, grounds = [], [], []
    for programme in programmes:
        country, criteria = programme.capitalize(), CRITERIA[programme]
        met = [one for one in criteria if judged[one].value == "yes" and not one.unjudged]
        is_settled = all(judged[one].value == "no" for one in criteria)
        outcome = f"an {met[0].code} criterion is met" if met else "none is met" if is_settled else "can't be settled"
        values.append(f"{country}: {outcome}")
        words += [f"{country} {one.code}, {one.words}: {_status(one, judged[one])}." for one in criteria]
        grounds += met[:1] or [one for one in criteria if judged[one].value]
    causes = [verdict.explanation for verdict in judged.values() if verdict.value is None]
    # Criteria that look at the same lesions stand or fall together, so the weakest speaks for each finding.
    weakest = {
        finding: min(judged[one].confidence or 0 for one in grounds if one.finding == finding)
        for finding in {one.finding for one in grounds}
    }
    return Verdict(
        "; ".join(values),
        sentences(*words, *causes[:1], NOT_ADVICE, other_disease(rules.findings)),
        min(verdict.answerability for verdict in answered),
        math.prod(weakest.values()),
        merged([verdict.evidence for verdict in answered]),
    )


def _judged(rules: Rules, criterion: Criterion) -> Verdict:
    if missing := [one for one in leaves(criterion.finding) if one not in rules.findings.margins]:
        return rules.unsupported(not_reliable(missing))
    return rules.answer_or_decline(presence, Query(Form.PRESENCE, criterion.finding, criterion.place))


def _status(criterion: Criterion, verdict: Verdict) -> str:
    if verdict.value is None:
        return "can't be judged"
    if verdict.value == "yes" and criterion.unjudged:
        return f"can't be judged ({criterion.unjudged})"
    return ("met" if verdict.value == "yes" else "not met") + (", but borderline" if verdict.is_borderline else "")
