"""Counts, sizes and distances, and comparisons between them."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from medvqa.answers.answer import Evidence, merged
from medvqa.answers.claim import ANSWERABLE_FROM
from medvqa.answers.confidence import (
    AMBIGUOUS_CONFIDENCE,
    COUNT_ERROR,
    LANDMARK_ERROR_DD,
    NEAR_MISS_CONFIDENCE,
    QUADRANTS_ERROR,
    SCALE_ERROR,
    SIZE_ERROR,
    TOLERATED_DD,
    TOLERATED_SHARE,
    chance_under,
    chance_within,
)
from medvqa.answers.place_words import ORIGINS, listed
from medvqa.answers.places import CENTRE_RADIUS_DD, Unsupported
from medvqa.answers.presence import nothing_found, quadrants_of, sighting_for
from medvqa.answers.query import DD_PER_UNIT, Band, Form, Origin, Quantity, Query, Relation, Unit
from medvqa.answers.refusals import UNITS
from medvqa.answers.remarks import remarks_on
from medvqa.answers.rules import HOLDS, Rules, Sighting, Support, Verdict, weakest
from medvqa.answers.units import UNIT_WORDS, area_in, length_in, number_text, quantity_text, two_figures
from medvqa.answers.wording import counted, sentences
from medvqa.findings import VIEW_PER_MAP, lowest

WHOLE_NUMBERS = (Form.COUNT, Form.QUADRANTS)
UNDEFINED_WITHOUT_LESIONS = (Form.DISTANCE, Form.LARGEST)


@dataclass(frozen=True)
class Measure:
    number: float  # rounded as it is shown, so that a comparison agrees with it
    spread: float  # the standard deviation of its error
    confidence: float  # that it is right, within the tolerance
    words: str
    support: Support
    evidence: Evidence


def measurement(rules: Rules, query: Query) -> Verdict:
    """Answer a form that has a unit or is a count, with or without a comparison."""
    sighting = sighting_for(rules, query)
    if query.comparison and not isinstance(query.comparison.to, Quantity):
        return _against_another(rules, query, sighting)
    if query.comparison:
        return _against_a_number(rules, query, sighting)
    measure = _measure(rules, query, sighting)
    value = "none" if not len(sighting) and query.form in UNDEFINED_WITHOUT_LESIONS else number_text(measure.number)
    return Verdict.of(measure.support, value, measure.words, measure.confidence, measure.evidence)


def most(rules: Rules, parts: Mapping[str, Query]) -> Verdict:
    """Which of several counts is the highest. `parts` has a COUNT for each label."""
    counts = {label: _measure(rules, part, sighting_for(rules, part)) for label, part in parts.items()}
    first, second, *_ = sorted(counts.values(), key=lambda count: -count.number)
    winners = [label for label, count in counts.items() if count.number == first.number]
    value = "none" if not first.number else "equal" if len(winners) == len(counts) else listed(winners)
    headline = {"none": "None were found.", "equal": "The counts are equal."}.get(value, f"Most: {value}.")
    numbers = ", ".join(f"{label} {number_text(count.number)}" for label, count in counts.items())
    relation = Relation.MORE if len(winners) == 1 else Relation.EQUAL
    confidence = _chance_of(relation, first, second.number, second.spread, step=1)
    if not first.number:
        confidence = math.prod(count.confidence for count in counts.values())
    words = f"{headline} Outlined: {numbers}."
    # "The most exudate", "the heaviest" and "the largest area" all come to this form, and may not mean a count.
    areas = {label: np.count_nonzero(count.evidence.found) for label, count in counts.items()}
    if (by_area := max(areas, key=areas.__getitem__)) not in winners:
        words, confidence = f"{words} By area, {by_area} has most.", min(confidence, AMBIGUOUS_CONFIDENCE)
    support = weakest(*(count.support for count in counts.values()))
    return Verdict.of(support, value, words, confidence, merged([count.evidence for count in counts.values()]))


def unit_note(query: Query) -> str:
    """Such as " (disc areas)", to follow a list of bare numbers. It is empty where there is no unit."""
    unit = query.unit or UNITS.get(query.form, (None,))[0]
    return f" ({UNIT_WORDS[unit][1].strip()})" if unit else ""


def _against_a_number(rules: Rules, query: Query, sighting: Sighting) -> Verdict:
    assert query.comparison and isinstance(query.comparison.to, Quantity)
    relation, limit = query.comparison.relation, query.comparison.to.number
    measure, caveat = _measure(rules, query, sighting), ""
    if not measure.support.holds and (partial := _settled_by_clear_spots(rules, query, sighting)):
        measure, caveat = partial, "Only the clear ones were counted, and there may be more."
    holds = HOLDS[relation](measure.number, limit)
    value = "yes" if holds else "no"
    if not len(sighting):
        value = "none" if holds and query.form in UNDEFINED_WITHOUT_LESIONS else value
        return Verdict.of(
            measure.support, value, _after_yes_or_no(value, measure.words), measure.confidence, measure.evidence
        )
    step, ceiling = query.form in WHOLE_NUMBERS, 1 - rules.calibration(measure.evidence.finding).disagreement
    if query.form is not Form.DISTANCE:
        # A total errs by a factor, so its spread is taken between it and the limit. To pass one, it must be real.
        measure = replace(measure, spread=measure.spread * math.sqrt((limit + step / 2) / measure.number))
        ceiling = rules.confidence(sighting) if measure.number > limit else ceiling
    confidence = min(_chance_of(relation, measure, limit, 0, step), ceiling)
    possible = sum(sighting.near_misses.values())
    if query.form is Form.COUNT and HOLDS[relation](measure.number + possible, limit) != holds:
        confidence = min(confidence, NEAR_MISS_CONFIDENCE)
    return Verdict.of(
        measure.support, value, _after_yes_or_no(value, measure.words, caveat), confidence, measure.evidence
    )


def _settled_by_clear_spots(rules: Rules, query: Query, sighting: Sighting) -> Measure | None:
    """Unseen lesions can only add to a total or shorten a distance, so the clear ones may already pass a limit."""
    assert query.comparison and isinstance(query.comparison.to, Quantity)
    clear = sighting.only(lambda *spot: rules.score_of_spot(*spot) >= ANSWERABLE_FROM)
    if not len(clear):
        return None
    measure, limit = _measure(rules, query, clear), query.comparison.to.number
    beyond = limit - measure.number if query.form is Form.DISTANCE else measure.number - limit
    settled_at = (
        (Relation.AT_MOST, Relation.MORE) if query.form is Form.DISTANCE else (Relation.AT_LEAST, Relation.LESS)
    )
    if beyond > 0 or (beyond == 0 and query.comparison.relation in settled_at):
        return replace(measure, support=Support(min(rules.score_of_spot(*spot) for spot in clear)))
    return None


def _against_another(rules: Rules, query: Query, sighting: Sighting) -> Verdict:
    assert query.comparison is not None
    relation, part = query.comparison.relation, "finding" if query.comparison.is_to_a_finding else "place"
    other_query = replace(query, **{part: query.comparison.to})  # type: ignore[arg-type]
    other_sighting = sighting_for(rules, other_query)
    own, other = _measure(rules, query, sighting, False), _measure(rules, other_query, other_sighting, False)
    value = "yes" if HOLDS[relation](own.number, other.number) else "no"
    confidence = min(own.confidence, other.confidence)
    if all(math.isfinite(one.number) for one in (own, other)) and (own.number or other.number):
        confidence = _chance_of(relation, own, other.number, other.spread, step=query.form in WHOLE_NUMBERS)
        confidence = min(confidence, 1 - rules.calibration(own.evidence.finding).disagreement)
    words = _after_yes_or_no(value, own.words, other.words, remarks_on(sighting), remarks_on(other_sighting))
    evidence = merged([own.evidence, other.evidence])
    return Verdict.of(weakest(own.support, other.support), value, words, confidence, evidence)


def _chance_of(relation: Relation, measure: Measure, limit: float, limit_spread: float, step: float) -> float:
    """That the truth is on the same side of the limit. `step` is 1 for whole numbers, which tie, and otherwise 0."""
    spread, gap = math.hypot(measure.spread, limit_spread), measure.number - limit
    if relation is Relation.EQUAL:
        equal = chance_under(step / 2 - gap, spread) - chance_under(-step / 2 - gap, spread)
        return 1 - equal if gap else equal if step else measure.confidence
    boundary = step / 2 if relation in (Relation.MORE, Relation.AT_MOST) else -step / 2
    return chance_under(abs(gap - boundary), spread)


def _after_yes_or_no(value: str, *words: str) -> str:
    return sentences("" if value == "none" else f"{value}.", *words)


def _measure(rules: Rules, query: Query, sighting: Sighting, with_remarks: bool = True) -> Measure:
    limit = query.comparison and query.comparison.to
    unit = limit.unit if isinstance(limit, Quantity) else query.unit or UNITS[query.form][0]
    if not len(sighting):
        nothing = nothing_found(rules, sighting, "0")
        words = nothing.explanation if with_remarks else f"No {sighting.name} were found {sighting.where}."
        support = Support(nothing.answerability, nothing.explanation)
        number, confidence = math.inf if query.form is Form.DISTANCE else 0, nothing.confidence or 0.0
        return Measure(number, 0, confidence, words, support, sighting.evidence)
    measure = MEASURES[query.form](rules, sighting, query, unit)
    return replace(measure, words=sentences(measure.words, remarks_on(sighting) if with_remarks else ""))


def _count_variances(rules: Rules, sighting: Sighting) -> list[float]:
    """The variance that each spot adds to a count, since a grader may not mark it."""
    return [chance * (1 - chance) for chance in (rules.chance_of_spot(*spot) for spot in sighting)]


def _total(rules: Rules, sighting: Sighting, number: float, spread: float, tolerance: float, words: str) -> Measure:
    confidence = rules.confidence(sighting) * chance_within(tolerance, spread)
    return Measure(
        number, spread, confidence, words, rules.support_for_total(sighting), replace(sighting.evidence, decisive=None)
    )


def _count(rules: Rules, sighting: Sighting, query: Query, unit: Unit | None) -> Measure:
    count = len(sighting)
    variance = (
        sum(_count_variances(rules, sighting)) + sum(sighting.near_misses.values()) / 4 + (COUNT_ERROR * count) ** 2
    )
    spots = listed([counted(finding, len(numbers)) for finding, numbers in sighting.counted.items()])
    verb = "is" if count == len(sighting.counted) == 1 else "are"
    words = f"{spots} {'of that size ' if sighting.size else ''}{verb} outlined {sighting.where}."
    words += (
        " Those that touch count as one, and the faintest are missed." if count > 1 and not query.comparison else ""
    )
    return _total(rules, sighting, count, math.sqrt(variance), int(TOLERATED_SHARE * count) + 0.5, words)


def _size_error(rules: Rules, sighting: Sighting) -> float:
    """As a share of the total area."""
    sizes = np.array([rules.findings.spots(finding).sizes[number] for finding, number in sighting])
    return math.sqrt(SIZE_ERROR**2 + float(np.dot(_count_variances(rules, sighting), (sizes / sizes.sum()) ** 2)))


def _area(rules: Rules, sighting: Sighting, query: Query, unit: Unit | None) -> Measure:
    rules.require_scale()
    area = area_in(unit or Unit.DISC_AREAS, int(np.count_nonzero(sighting.found)), rules.findings.disc_diameter)
    words = f"{sighting.name} cover about {quantity_text(Quantity(area, unit))} {sighting.where}"
    words += f", or {number_text(_percent(sighting))}% of the retina there."
    return _total(rules, sighting, area, area * _size_error(rules, sighting), area * TOLERATED_SHARE, words)


def _percent(sighting: Sighting) -> float:
    return two_figures(100 * np.count_nonzero(sighting.found) / np.count_nonzero(sighting.area.cells))


def _share(rules: Rules, sighting: Sighting, query: Query, unit: Unit | None) -> Measure:
    percent = _percent(sighting)
    words = f"{sighting.name} cover about {number_text(percent)}% of the retina {sighting.where}."
    return _total(rules, sighting, percent, percent * _size_error(rules, sighting), percent * TOLERATED_SHARE, words)


def _largest(rules: Rules, sighting: Sighting, query: Query, unit: Unit | None) -> Measure:
    rules.require_scale()
    spot = max(sighting, key=lambda spot: rules.size_of(spot[0], spot[1], unit))
    size, alone = rules.size_of(*spot, unit), sighting.only(lambda *other: other == spot)
    area_unit = unit if unit in UNITS[Form.AREA] else Unit.DISC_AREAS
    width_unit = unit if unit in UNITS[Form.DISTANCE] else Unit.DD
    area, width = (quantity_text(Quantity(rules.size_of(*spot, one), one)) for one in (area_unit, width_unit))
    words = f"The largest of the {sighting.name} {sighting.where} covers about {area}, and is {width} across."
    with suppress(Unsupported):
        words += f" It lies in the {quadrants_of(rules, alone)[0]} quadrant."
    measure = _total(rules, sighting, size, size * _size_error(rules, alone), size * TOLERATED_SHARE, words)
    return replace(measure, evidence=replace(sighting.evidence, decisive=alone.evidence.decisive))


def _quadrants(rules: Rules, sighting: Sighting, query: Query, unit: Unit | None) -> Measure:
    quadrants = quadrants_of(rules, sighting)
    cells = (sighting.area.cells & rules.area(side).cells for side in quadrants)
    chances = [rules.chance_in(sighting.evidence.findings, part) for part in cells]
    spread = math.sqrt(sum(chance * (1 - chance) for chance in chances) + (QUADRANTS_ERROR * (len(quadrants) < 4)) ** 2)
    words = f"{sighting.name} are outlined in {len(quadrants)} of the 4 quadrants: {listed(quadrants)}."
    return _total(rules, sighting, len(quadrants), spread, 0.5, words)


def _distance(rules: Rules, sighting: Sighting, query: Query, unit: Unit | None) -> Measure:
    origin, unit, area = query.origin or Origin.FOVEA, unit or Unit.DD, sighting.area
    distances = rules.layout.distances(origin)
    dd, point = lowest(distances, sighting.found)
    number = length_in(unit, dd)
    words = f"The nearest {sighting.where} is {quantity_text(Quantity(number, unit))} from {ORIGINS[origin]}."

    # Only the retina that is nearer than this lesion needs to be readable.
    reach = dd + VIEW_PER_MAP / rules.findings.disc_diameter
    around = rules.area(Band(origin, Quantity(max(reach, CENTRE_RADIUS_DD), Unit.DD)))
    nearer = replace(around, cells=around.cells & area.cells)
    as_near = area.cells & (distances <= dd + TOLERATED_DD)
    rivals = {
        one: np.intersect1d(rules.findings.spots(one).touching(as_near), n) for one, n in sighting.counted.items()
    }
    support = weakest(
        rules.support_for_absence(nearer, sighting.where), rules.support_for_presence(replace(sighting, counted=rivals))
    )

    findings, much_nearer = sighting.evidence.findings, area.cells & (distances < dd - TOLERATED_DD)
    spread = math.hypot(LANDMARK_ERROR_DD, SCALE_ERROR * dd)
    real = rules.chance_in(findings, as_near) * (1 if sighting.size else 1 - rules.chance_in(findings, much_nearer))
    confidence = real * chance_within(TOLERATED_DD, spread) * rules.findings.landmark_certainty
    if any(len(rules.findings.near_misses(one).touching(much_nearer)) for one in findings):
        confidence = min(confidence, NEAR_MISS_CONFIDENCE)
    # If this is the wrong lesion, the distance is out by about a disc diameter.
    spread = math.sqrt(spread**2 + 1 - real) / DD_PER_UNIT[unit]
    return Measure(number, spread, confidence, words, support, replace(sighting.evidence, decisive=point))


MEASURES: dict[Form, Callable[[Rules, Sighting, Query, Unit | None], Measure]] = {
    Form.COUNT: _count,
    Form.AREA: _area,
    Form.SHARE: _share,
    Form.LARGEST: _largest,
    Form.QUADRANTS: _quadrants,
    Form.DISTANCE: _distance,
}
