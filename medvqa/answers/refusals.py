"""Which questions are declined whatever the photo shows, why, and the nearest one that isn't."""

import math
from dataclasses import dataclass, replace

from medvqa.answers.place_words import listed
from medvqa.answers.query import (
    FORMS_THAT_NEED_A_FINDING,
    LANDMARKS,
    Band,
    ClockHours,
    Each,
    Either,
    Finding,
    Form,
    Origin,
    Place,
    Quantity,
    Query,
    Unit,
    Where,
    leaves,
    one_by_one,
)
from medvqa.answers.units import AREA_UNITS, LENGTH_UNITS
from medvqa.answers.wording import NAMES, NEEDS_OCT, QUESTIONS_ABOUT_LANDMARKS

MAX_PARTS = 40  # each lesion in each subfield is 36
MAX_NUMBER = 1e6
CAN_ASK = (
    "You can ask for a description, the DME risk grade, referable retinopathy, which eye this is, whether it is "
    "gradable, and whether a place has lesions, with their number, size and distance."
)
UNSURE = "The question wasn't understood well enough to answer."
EVERYWHERE = (None, Place.UNSTATED, Place.WHOLE)
EXUDATES_THERE = Query(Form.PRESENCE, Finding.HARD_EXUDATES)
# The units that each form can be measured in. The first is the default.
UNITS: dict[Form, tuple[Unit | None, ...]] = {
    Form.COUNT: (None,),
    Form.QUADRANTS: (None,),
    Form.GRADE: (None,),
    Form.REASON: (None,),
    Form.AREA: AREA_UNITS,
    Form.SHARE: (Unit.PERCENT,),
    Form.LARGEST: (*AREA_UNITS, *LENGTH_UNITS),
    Form.DISTANCE: LENGTH_UNITS,
}
FORMS_WITH_A_FINDING = (*FORMS_THAT_NEED_A_FINDING, Form.IDENTIFY, Form.UNSTATED)
FORMS_WITH_A_PLACE = (*FORMS_WITH_A_FINDING, Form.GRADABLE)
FORMS_ABOUT_THE_MACULA = (Form.GRADE, Form.EDEMA, Form.REASON, Form.SCREENING)


@dataclass(frozen=True)
class Refusal:
    reason: str
    nearest: Query | None = None  # a question that can be answered


DECLINED = {
    Form.CENTRE_INVOLVEMENT: Refusal(
        "Centre involvement, thickening and fluid need OCT or a stereo examination.",
        replace(EXUDATES_THERE, place=Place.FOVEAL_CENTRE),
    ),
    Form.RETINOPATHY: Refusal(
        "The stage of diabetic retinopathy isn't graded here, and mild retinopathy can't be ruled out.",
        Query(Form.REFERABLE),
    ),
    Form.TREATMENT: Refusal("Treatment, referral and follow-up are for a clinician to decide.", Query(Form.SCREENING)),
    Form.PROGNOSIS: Refusal("Vision and prognosis can't be told from one photograph.", Query(Form.GRADE)),
    Form.OTHER_DISEASE: Refusal("That disease or sign isn't assessed here.", Query(Form.DESCRIBE)),
    Form.CHANGE: Refusal("One photo is read at a time, so it can't be compared with another.", Query(Form.DESCRIBE)),
    Form.SEVERAL: Refusal("That reads as several questions that can't be told apart, so ask them one at a time."),
    Form.UNRELATED: Refusal("That isn't a question that this model can answer from the photo."),
    Form.NOT_ENGLISH: Refusal("Questions are understood in English only."),
}


def refusal_of(query: Query) -> Refusal | None:
    """Why a query can't be answered from any photo, or None if it can. A follow-up's missing parts are no fault."""
    if query.form is Form.OTHER_DISEASE and query.unhonoured:
        return Refusal(f"I can't judge {_quoted(query)}: it isn't assessed here.", Query(Form.DESCRIBE))
    if query.form in DECLINED:
        return DECLINED[query.form]
    faults = (_unhonoured, _unknown_place, _needless_place, _needless_finding, _landmark, _numbers, _too_many)
    refusal = next(filter(None, (fault(query) for fault in faults)), None)
    if refusal and refusal.nearest and (further := refusal_of(refusal.nearest)):
        return Refusal(refusal.reason, further.nearest)
    return refusal


def not_reliable(findings: list[Finding]) -> str:
    names = [NAMES[one] + (" (soft exudates)" if one is Finding.COTTON_WOOL_SPOTS else "") for one in findings]
    return f"This model doesn't find {listed(names, 'or')} reliably enough to answer about them."


def places_in(query: Query) -> tuple[Where, ...]:
    """Every named place, Band and ClockHours that a query speaks of."""
    to = query.comparison.to if query.comparison and not query.comparison.is_to_a_finding else None
    return (*leaves(query.place), *(() if isinstance(to, Quantity) else leaves(to)))


def findings_in(query: Query) -> tuple[Finding, ...]:
    """Every finding that a query speaks of."""
    comparison = query.comparison
    others = leaves(comparison.to) if comparison and comparison.is_to_a_finding else ()  # type: ignore[arg-type]
    return (*leaves(query.finding), *others)


def _quoted(query: Query) -> str:
    return listed([f"'{word}'" for word in query.unhonoured], "or")


def _unhonoured(query: Query) -> Refusal | None:
    if not query.unhonoured:
        return None
    advice = " You can pick that place as a region." if Place.UNKNOWN in places_in(query) else ""
    return Refusal(f"I can't judge {_quoted(query)}.{advice}", replace(query, unhonoured=()))


def _unknown_place(query: Query) -> Refusal | None:
    elsewhere = replace(query, place=Place.UNSTATED, comparison=None)
    for place in places_in(query):
        if place is Place.UNKNOWN:
            return Refusal("That place has no definition here, but you can pick it as a region.", elsewhere)
        if isinstance(place, ClockHours) and not {place.first, place.last} <= set(range(1, 13)):
            return Refusal("Clock hours run from 1 to 12.", elsewhere)
        if isinstance(place, Band):
            limits = [limit for limit in (place.beyond, place.within) if limit]
            if not limits or not all(limit.unit in LENGTH_UNITS and _is_usable(limit) for limit in limits):
                return Refusal("A distance needs a number of disc diameters, microns or mm.", elsewhere)
    return None


def _needless_place(query: Query) -> Refusal | None:
    implied = (*EVERYWHERE, *([Place.MACULA] if query.form in FORMS_ABOUT_THE_MACULA else []))
    if query.form in FORMS_WITH_A_PLACE or query.place in implied:
        return None
    if query.form is Form.DESCRIBE:  # of a place, this is the same as "What is there?"
        return None
    reason = "That is judged for the whole eye, not for a part of it."
    if query.form not in FORMS_ABOUT_THE_MACULA:
        return Refusal(reason, replace(query, place=None))
    return Refusal(f"{reason} {NEEDS_OCT}", replace(EXUDATES_THERE, place=query.place))


def _needless_finding(query: Query) -> Refusal | None:
    if query.origin not in (None, Origin.FOVEA) and query.form not in (Form.DISTANCE, Form.UNSTATED):
        return Refusal("Only a distance is measured from somewhere.", replace(query, origin=None))
    if query.programme and query.form not in (Form.SCREENING, Form.UNSTATED):
        reason = "Of a screening programme's grades, only the criteria for maculopathy are judged."
        return Refusal(reason, Query(Form.SCREENING, programme=query.programme))
    is_implied = query.finding is Finding.HARD_EXUDATES and query.form in FORMS_ABOUT_THE_MACULA
    if query.form in FORMS_WITH_A_FINDING or not (query.size or (query.finding and not is_implied)):
        return None
    reason = "That is judged for the whole eye, not for one finding."
    return Refusal(reason, Query(Form.LOCATION, query.finding) if query.finding else Query(query.form))


def _landmark(query: Query) -> Refusal | None:
    findings = findings_in(query)
    if not set(findings) & set(LANDMARKS) or query.form is Form.UNSTATED:
        return None
    where = Query(Form.LOCATION, next(finding for finding in findings if finding in LANDMARKS))
    if query.form is Form.ABSENCE and query.finding is Finding.FOVEA and query.place in EVERYWHERE:
        reason = "The question doesn't say what the fovea should be free of."
        return Refusal(reason, Query(Form.ABSENCE, Finding.HARD_EXUDATES, Place.FOVEA))
    if query.form is Form.DISTANCE and query.origin is not Origin.CHOSEN:
        return Refusal("The disc is taken to be 2.5 disc diameters from the fovea: that is what sets the scale.", where)
    if query.form not in QUESTIONS_ABOUT_LANDMARKS or query.size or query.comparison:
        return Refusal("The optic disc and the fovea are located here, but not measured or assessed.", where)
    is_one_place_for_two = query.form in (Form.LOCATION, Form.DISTANCE) and isinstance(query.finding, Either)
    return (
        None
        if set(findings) <= set(LANDMARKS) and not is_one_place_for_two
        else Refusal(DECLINED[Form.SEVERAL].reason, where)
    )


def _numbers(query: Query) -> Refusal | None:
    size, comparison, units = query.size, query.comparison, UNITS.get(query.form, ())
    if size and not (isinstance(size.to, Quantity) and size.to.unit in UNITS[Form.LARGEST] and _is_usable(size.to)):
        return Refusal("A size needs a number of disc areas, disc diameters, microns or mm.", replace(query, size=None))
    if query.form is Form.UNSTATED:
        return None
    if query.unit and query.unit not in units:
        is_width = query.form is Form.AREA and query.unit in LENGTH_UNITS
        nearest = replace(query, form=Form.LARGEST) if is_width else replace(query, unit=None)
        return Refusal("That unit doesn't fit what is asked.", nearest)
    if comparison is None:
        return None
    if isinstance(comparison.to, Quantity):
        fits = comparison.to.unit in units and _is_usable(comparison.to)
    else:
        fits = bool(units) and query.form in FORMS_WITH_A_FINDING and not isinstance(comparison.to, Each)
    reason = "That comparison can't be made: it needs a number, in a unit that fits what is measured."
    return None if fits else Refusal(reason, replace(query, comparison=None))


def _too_many(query: Query) -> Refusal | None:
    parts = len(one_by_one(query.finding)) * len(one_by_one(query.place))
    return DECLINED[Form.SEVERAL] if parts > MAX_PARTS else None


def _is_usable(quantity: Quantity) -> bool:
    return math.isfinite(quantity.number) and 0 <= quantity.number < MAX_NUMBER
