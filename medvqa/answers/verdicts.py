"""From a complete, answerable Query to its Verdict: choosing the rule, and joining the parts of "each"."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product

from medvqa.answers import grading, measures, presence
from medvqa.answers.answer import merged
from medvqa.answers.description import describe
from medvqa.answers.place_words import label_for
from medvqa.answers.places import Unsupported
from medvqa.answers.query import FORMS_THAT_NEED_A_FINDING, Band, Each, Form, Quantity, Query, leaves, one_by_one
from medvqa.answers.refusals import places_in
from medvqa.answers.remarks import remarks_on
from medvqa.answers.rules import Rules, Verdict, nothing_counted
from medvqa.answers.screening import screening
from medvqa.answers.units import METRIC_UNITS
from medvqa.answers.wording import METRIC_ESTIMATE, name_of, sentences

DECLINED_PART = "declined"  # stands for one part's value among others that are answered
RULES: dict[Form, Callable[[Rules, Query], Verdict]] = {
    Form.PRESENCE: presence.presence,
    Form.ABSENCE: presence.presence,
    Form.LOCATION: presence.location,
    Form.IDENTIFY: presence.identify,
    **dict.fromkeys(measures.MEASURES, measures.measurement),
    **dict.fromkeys((Form.GRADE, Form.EDEMA, Form.REASON), grading.grade),
    Form.EYE: grading.eye,
    Form.GRADABLE: grading.gradable,
    Form.REFERABLE: grading.referable,
    Form.ABNORMAL: grading.abnormal,
    Form.SCREENING: screening,
    Form.DESCRIBE: describe,
}


def verdict_on(rules: Rules, query: Query) -> Verdict:
    """The answer to a query that `completed` has filled in and `refusal_of` has let through."""
    try:
        verdict = _verdict(rules, query)
    except Unsupported as cause:
        return replace(rules.unsupported(str(cause)), evidence=nothing_counted(leaves(query.finding)))
    if verdict.value and _is_metric(query):
        return replace(verdict, explanation=sentences(verdict.explanation, METRIC_ESTIMATE))
    return verdict


def together(verdicts: list[Verdict], value: str, words: str) -> Verdict:
    """Several verdicts as one, which is declined only if all of them are."""
    answered = [verdict for verdict in verdicts if verdict.value]
    score = min(verdict.answerability for verdict in answered or verdicts)
    evidence = merged([verdict.evidence for verdict in verdicts])
    if not answered:
        return Verdict(None, sentences(*(verdict.explanation for verdict in verdicts)), score, None, evidence)
    return Verdict(value, words, score, math.prod(verdict.confidence or 0 for verdict in answered), evidence)


def _verdict(rules: Rules, query: Query) -> Verdict:
    parts = _parts(rules, query)
    if query.form is Form.MOST:
        return measures.most(rules, {label: replace(part, form=Form.COUNT) for label, part in parts.items()})
    if len(parts) == 1:
        return RULES[query.form](rules, query)
    verdicts = {label: rules.answer_or_decline(RULES[query.form], part) for label, part in parts.items()}
    verdict = _one_by_one(query, verdicts)
    if verdict.value is None or query.form not in FORMS_THAT_NEED_A_FINDING:
        return verdict
    remarks = remarks_on(presence.sighting_for(rules, query))
    return replace(verdict, explanation=sentences(verdict.explanation, remarks))


def _parts(rules: Rules, query: Query) -> dict[str, Query]:
    """A query for each finding and place of an "each", by a label for it."""
    findings = (query.finding,) if query.form is Form.IDENTIFY else one_by_one(query.finding)
    parts = {}
    for finding, place in product(findings, one_by_one(query.place)):
        labels = [name_of(finding)] if len(findings) > 1 else []
        labels += [label_for(place, rules.region)] if isinstance(query.place, Each) else []
        parts[", ".join(labels)] = replace(query, finding=finding, place=place)
    return parts


def _one_by_one(query: Query, verdicts: Mapping[str, Verdict]) -> Verdict:
    values = "; ".join(f"{label}: {verdict.value or DECLINED_PART}" for label, verdict in verdicts.items())
    declined = [verdict for verdict in verdicts.values() if verdict.value is None]
    cause = declined[0].explanation if declined else ""
    is_yes_or_no = query.comparison or query.form in (Form.PRESENCE, Form.ABSENCE, Form.GRADABLE)
    if not is_yes_or_no:
        joined = together(list(verdicts.values()), values, sentences(f"{values}{measures.unit_note(query)}.", cause))
        return joined if joined.value else replace(joined, explanation=cause)
    joined = together(list(verdicts.values()), "yes", sentences("Yes, for each.", f"{values}."))
    # One "no" settles it, however much else is unseen. A "yes" needs every part.
    if noes := [verdict for verdict in verdicts.values() if verdict.value not in ("yes", None)]:
        surest = max(noes, key=lambda verdict: verdict.confidence or 0)
        words = sentences("No, not for each.", f"{values}.", cause)
        return Verdict("no", words, surest.answerability, surest.confidence, joined.evidence)
    if declined:
        words = sentences(f"{values}." if joined.value else "", cause)
        return Verdict(None, words, declined[0].answerability, None, joined.evidence)
    return joined


def _is_metric(query: Query) -> bool:
    bands = [place for place in places_in(query) if isinstance(place, Band)]
    limits = [limit for band in bands for limit in (band.within, band.beyond)]
    limits += [one.to for one in (query.comparison, query.size) if one and isinstance(one.to, Quantity)]
    return any(unit in METRIC_UNITS for unit in (query.unit, *(limit.unit for limit in limits if limit)))
