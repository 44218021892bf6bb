"""Filling in what a question leaves unsaid, from the question before it and from the chosen region."""

from dataclasses import fields, replace
from typing import Any

from medvqa.answers.answer import Answer
from medvqa.answers.query import (
    DECLINED_FORMS,
    EACH_QUADRANT,
    FORMS_THAT_NEED_A_FINDING,
    LANDMARKS,
    Band,
    Each,
    Either,
    Finding,
    Form,
    Origin,
    Outside,
    Overlap,
    Place,
    Quantity,
    Query,
    Where,
    each,
    either,
    leaves,
    one_by_one,
    outside,
    overlap,
)
from medvqa.answers.refusals import FORMS_ABOUT_THE_MACULA, FORMS_WITH_A_FINDING, UNITS, places_in
from medvqa.answers.wording import NAMES

MEASURING_FORMS = (Form.COUNT, Form.AREA, Form.SHARE, Form.DISTANCE)


def is_follow_up(query: Query) -> bool:
    """Whether it leaves out a part that only an earlier question can give."""
    lacks_a_finding = query.finding is None and query.form in FORMS_THAT_NEED_A_FINDING
    return query.form is Form.UNSTATED or lacks_a_finding or Place.SAME in leaves(query.place)


def uses_chosen_region(query: Query) -> bool:
    places = places_in(query)
    origins = [query.origin, *(place.origin for place in places if isinstance(place, Band))]
    return Place.CHOSEN in places or Origin.CHOSEN in origins


def last_asked(answer: Answer) -> Query | None:
    """What a follow-up builds on. After "What is this?", its subject is whatever that turned out to be."""
    if not answer.queries:
        return None
    query = answer.queries[-1]
    named = [finding for finding, name in NAMES.items() if name in (answer.value or "").split("; ")[-1]]
    return replace(query, finding=either(*named)) if query.form is Form.IDENTIFY and named else query


def completed(query: Query, earlier: Query | None, has_region: bool) -> Query:
    """The query with its form and its place made explicit. It is still a follow-up if `earlier` can't complete it."""
    if query.form in DECLINED_FORMS:
        return query
    if earlier and is_follow_up(query):
        query = _carried_over(query, earlier)
    query = _with_plain_form(replace(query, place=query.place or Place.UNSTATED))
    assert query.place is not None
    default = Place.CHOSEN if has_region and _follows_chosen_region(query) else Place.WHOLE
    place = default if query.place is Place.UNSTATED else _substituted(query.place, Place.SAME, default)
    if query.form is Form.IDENTIFY and place is Place.CHOSEN and not has_region:
        place = Place.WHOLE  # "Are these exudates or drusen?"
    if query.form is Form.MOST:  # it compares places, so its findings are counted together
        query = replace(query, finding=either(*one_by_one(query.finding)))
        place = place if isinstance(place, Each) else overlap(place, EACH_QUADRANT)
    return replace(query, place=place)


def _carried_over(query: Query, earlier: Query) -> Query:
    if Place.SAME in leaves(query.place) and query.place:
        query = replace(query, place=_substituted(query.place, Place.SAME, earlier.place or Place.UNSTATED))
        if not is_follow_up(query):
            return query
    said: dict[str, Any] = {part.name: getattr(query, part.name) for part in fields(query)}
    said = {name: value for name, value in said.items() if value not in (None, (), Form.UNSTATED, Place.UNSTATED)}
    if query.form is Form.UNSTATED and earlier.form is Form.IDENTIFY:
        earlier = replace(earlier, finding=None)  # "and here?" asks afresh
    if query.form is Form.UNSTATED and (earlier.form in FORMS_WITH_A_FINDING or not query.finding):
        # A new finding has none of the old one's qualifiers.
        return replace(replace(earlier, unhonoured=(), size=None) if query.finding else earlier, **said)
    # The grade is about hard exudates, so "how many?" after it means those.
    finding = Finding.HARD_EXUDATES if earlier.form in FORMS_ABOUT_THE_MACULA else earlier.finding
    subject = Query(Form.UNSTATED, finding, earlier.place, size=earlier.size, eye=earlier.eye)
    return replace(subject, **{"unhonoured": () if query.finding else earlier.unhonoured, **said})


def _with_plain_form(query: Query) -> Query:
    """The form that a fragment, or another way of asking, comes down to."""
    form, comparison = query.form, query.comparison
    if form is Form.UNSTATED and query.finding or form is Form.IDENTIFY and len(leaves(query.finding)) == 1:
        form = Form.PRESENCE
    if form is Form.DESCRIBE and query.place not in (Place.UNSTATED, Place.WHOLE) and not query.finding:
        form = Form.IDENTIFY
    if form is Form.PRESENCE and comparison:  # "Any exudates?", then "more than ten?"
        unit = comparison.to.unit if isinstance(comparison.to, Quantity) else None
        form = next(measuring for measuring in MEASURING_FORMS if unit in UNITS[measuring])
    return replace(query, form=form)


def _follows_chosen_region(query: Query) -> bool:
    """A question about the eye or its landmarks isn't narrowed by a region that happens to be chosen."""
    about_landmarks = bool(set(leaves(query.finding)) & set(LANDMARKS))
    return query.form in FORMS_WITH_A_FINDING and not about_landmarks and not uses_chosen_region(query)


def _substituted(place: Where, old: Place, new: Where) -> Where:
    match place:
        case Outside(inner):
            return outside(_substituted(inner, old, new))
        case Overlap(parts) | Either(parts) | Each(parts):
            join = overlap if isinstance(place, Overlap) else either if isinstance(place, Either) else each
            return join(*(_substituted(part, old, new) for part in parts))
    return new if place is old else place
