"""Joining tagged words into phrases: "within", "500", "microns" and "fovea" become one place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from medvqa.answers.query import (
    COMPASS,
    DD_PER_UNIT,
    Band,
    ClockHours,
    Comparison,
    Either,
    Origin,
    Outside,
    Place,
    Quantity,
    Relation,
    Unit,
    each,
    either,
    leaves,
    outside,
    overlap,
)
from medvqa.inference.text.numbers import read_number
from medvqa.inference.text.tags import FILLER, TAGS, Kind
from medvqa.inference.text.words import Word

DIAGONALS = {
    (Place.SUPERIOR, Place.NASAL): Place.SUPERONASAL,
    (Place.SUPERIOR, Place.TEMPORAL): Place.SUPEROTEMPORAL,
    (Place.INFERIOR, Place.NASAL): Place.INFERONASAL,
    (Place.INFERIOR, Place.TEMPORAL): Place.INFEROTEMPORAL,
}
HALVES = {
    Place.UPPER_HALF: Place.SUPERIOR,
    Place.LOWER_HALF: Place.INFERIOR,
    Place.NASAL_HALF: Place.NASAL,
    Place.TEMPORAL_HALF: Place.TEMPORAL,
}
DIRECTIONS = (*COMPASS, *DIAGONALS.values(), *HALVES)
RINGS = (Place.INNER_RING, Place.OUTER_RING)
NEAR = {Place.ON_DISC: Place.NEAR_DISC, Place.FOVEAL_CENTRE: Place.FOVEA}
NEAR |= {place: place for place in (Place.FOVEA, Place.MACULA, Place.NEAR_DISC, Place.UNKNOWN)}
LANDMARK_PLACES = {Place.FOVEA: Origin.FOVEA, Place.FOVEAL_CENTRE: Origin.FOVEA, Place.ON_DISC: Origin.DISC}
JOINS = ("and", "or", "comma")
NAMED = ("qualifier", "other_finding", "unknown")  # their words are quoted back


class Phrase(NamedTuple):
    """`role` is the kind of a finding, place, origin or comparison, one of the roles below, or else the tag."""

    role: str
    value: Any
    start: int  # in characters of the question
    end: int


# Roles that only joining gives. Each holds a Comparison to a Quantity.
LIMIT = "limit"  # "more than five"
SIZE_LIMIT = "size limit"  # "larger than 125 microns"
DISTANCE_LIMIT = "distance limit"  # "within 1 DD"
Joined = tuple[int, list[tuple[str, Any]]] | None  # how many phrases a rule takes, and the roles and values it gives


def phrases_of(words: Sequence[Word], tags: Sequence[str]) -> list[Phrase]:
    """One phrase for each run of words that share a tag, without the fillers."""
    runs: list[tuple[str, int, int]] = []
    for index, tag in enumerate(tags):
        if runs and runs[-1][0] == tag and (tag not in NAMED or runs[-1][2] == index - 1):
            runs[-1] = (tag, runs[-1][1], index)
        elif tag != FILLER:
            runs.append((tag, index, index))
    phrases = []
    for tag, first, last in runs:
        (kind, value), role = TAGS[tag], tag
        if kind is Kind.QUANTITY:
            number = read_number(" ".join(word.text for word in words[first : last + 1]))
            role, value = ("qualifier", None) if number is None else (kind, Quantity(number))
        elif kind is not Kind.SCOPE and value is not None and tag not in ("larger", "smaller", "within"):
            role = kind
        phrases.append(Phrase(role, value, words[first].start, words[last].end))
    return phrases


def joined(phrases: Sequence[Phrase], measures_distance: bool) -> list[Phrase]:
    """The phrases after every rule, tightest first. What no rule takes is left as it is.

    With `measures_distance`, "within 1 DD of the fovea" stays a limit and an origin, and isn't made a place.
    """
    rules = [_quantity, _clock_hours, _clock_hour_named, _limit, _size_after, _size_before]
    rules += [] if measures_distance else [_two_limits, _band]
    rules += [_nearness, _like_places, _modified_place, _direction_from_fovea, _outside, _unlike_places, _findings]
    phrases = list(phrases)
    for rule in rules:
        for index in reversed(range(len(phrases))):  # from the right, where a list has its "and" or "or"
            while found := rule(phrases[index:]):
                count, results = found
                start, end = phrases[index].start, phrases[index + count - 1].end
                phrases[index : index + count] = [Phrase(role, value, start, end) for role, value in results]
    return phrases


def is_direction(place: Any) -> bool:
    """Whether it is made only of wedges from the fovea."""
    return not isinstance(place, Outside) and all(
        leaf in DIRECTIONS or isinstance(leaf, ClockHours) for leaf in leaves(place)
    )


def _quantity(phrases: Sequence[Phrase]) -> Joined:
    match phrases:
        case [Phrase(Kind.QUANTITY, Quantity(number, None)), Phrase(Kind.UNIT, unit), *_]:
            return 2, [(Kind.QUANTITY, Quantity(number, unit))]
        case [Phrase(Kind.COMPARISON | "larger" | "smaller") as first, Phrase("than"), Phrase(Kind.QUANTITY), *_]:
            return 2, [first[:2]]
        case [Phrase(Kind.COMPARISON | "larger" | "smaller") as first, Phrase(Kind.UNIT, Unit.DISC_AREAS), *_]:
            return 2, [first[:2], (Kind.QUANTITY, Quantity(1, Unit.DISC_AREAS))]  # "larger than the disc"
    return None


def _clock_hours(phrases: Sequence[Phrase]) -> Joined:
    match phrases:
        case [Phrase(Kind.QUANTITY, value), Phrase("clock"), *_] if first := _hour(value):
            return 2, [(Kind.PLACE, ClockHours(first, first))]
        case [Phrase(_, value), Phrase("range"), Phrase(_, ClockHours(_, last)), *_] if first := _hour(value):
            return 3, [(Kind.PLACE, ClockHours(first, last))]
        case [Phrase(Kind.QUANTITY, value), join, Phrase(_, ClockHours()), *_] if join.role in JOINS:
            return (1, [(Kind.PLACE, ClockHours(first, first))]) if (first := _hour(value)) else None
    return None


def _clock_hour_named(phrases: Sequence[Phrase]) -> Joined:
    """As in "clock hour 3"."""
    return _clock_hours(phrases[:2][::-1])


def _hour(value: Any) -> int | None:
    if isinstance(value, ClockHours):
        return value.first
    is_hour = isinstance(value, Quantity) and value.unit is None and value.number in range(1, 13)
    return int(value.number) if is_hour else None


def _limit(phrases: Sequence[Phrase]) -> Joined:
    after = (Relation.AT_LEAST, Relation.AT_MOST)  # "five or more"
    match phrases:
        case [Phrase(Kind.COMPARISON, relation), Phrase(Kind.QUANTITY, quantity), *_]:
            return 2, [(LIMIT, Comparison(relation, quantity))]
        case [Phrase("larger" | "smaller", relation), Phrase(Kind.QUANTITY, quantity), *_]:
            return 2, [(SIZE_LIMIT, Comparison(relation, quantity))]
        case [Phrase("within" | "outside", relation), Phrase(Kind.QUANTITY, length), *_] if length.unit in DD_PER_UNIT:
            return 2, [(DISTANCE_LIMIT, Comparison(relation or Relation.MORE, length))]
        case [Phrase(Kind.QUANTITY, quantity), Phrase(Kind.COMPARISON, relation), *_] if relation in after:
            return 2, [(LIMIT, Comparison(relation, quantity))]
        case [Phrase(Kind.QUANTITY, quantity), noun, Phrase(Kind.COMPARISON, relation), *_] if relation in after:
            return 3, [(LIMIT, Comparison(relation, quantity)), noun[:2]]
    return None


def _size_after(phrases: Sequence[Phrase]) -> Joined:
    match phrases:
        case [Phrase(role, limit), Phrase("size"), *_] if role in (LIMIT, SIZE_LIMIT):
            return 2, [(SIZE_LIMIT, limit)]
    return None


def _size_before(phrases: Sequence[Phrase]) -> Joined:
    return _size_after(phrases[:2][::-1])


def _two_limits(phrases: Sequence[Phrase]) -> Joined:
    """The range from 1 to 2 DD may be put as "beyond 1 DD but within 2 DD"."""
    count = 3 if len(phrases) > 2 and phrases[1].role == "and" else 2
    ends = [*phrases[:1], *phrases[count - 1 : count]]
    bands = [_band_of(end.value) for end in ends if end.role in (LIMIT, DISTANCE_LIMIT)]
    near, far = ([limit for band in bands if band and (limit := getattr(band, side))] for side in ("beyond", "within"))
    return (count, [(Kind.QUANTITY, near[0]), ("range", None), (Kind.QUANTITY, far[0])]) if near and far else None


def _band_of(limit: Any) -> Band | None:
    if limit.to.unit not in DD_PER_UNIT or limit.relation is Relation.EQUAL:
        return None
    return Band(within=limit.to) if limit.relation in (Relation.LESS, Relation.AT_MOST) else Band(beyond=limit.to)


def _band(phrases: Sequence[Phrase]) -> Joined:
    match phrases:
        case [Phrase(Kind.QUANTITY, near), Phrase("range"), Phrase(Kind.QUANTITY, far), *_] if far.unit in DD_PER_UNIT:
            near = Quantity(near.number, near.unit or far.unit)
            if (
                near.unit not in DD_PER_UNIT
                or near.number * DD_PER_UNIT[near.unit] >= far.number * DD_PER_UNIT[far.unit]
            ):
                return None
            count, band = 3, Band(within=far, beyond=near if near.number else None)
        case [Phrase(role, limit), *rest] if role in (LIMIT, DISTANCE_LIMIT) and (found := _band_of(limit)):
            if role == LIMIT and limit.to.unit is not Unit.DD and not (rest and rest[0].role == Kind.ORIGIN):
                return None  # "drusen under 125 microns" may well be a size
            count, band = 1, found
        case _:
            return None
    match phrases[count:]:
        case [Phrase(Kind.ORIGIN, one), Phrase("and" | "or" as join), Phrase(Kind.ORIGIN, other), *_]:
            return count + 3, [(Kind.PLACE, _listed(replace(band, origin=one), join, replace(band, origin=other)))]
        case [Phrase(Kind.ORIGIN, origin), *_]:
            return count + 1, [(Kind.PLACE, replace(band, origin=origin))]
        case [Phrase(Kind.PLACE, place), *_] if place in LANDMARK_PLACES:  # its origin, tagged as a place
            return count + 1, [(Kind.PLACE, replace(band, origin=LANDMARK_PLACES[place]))]
        case [Phrase(Kind.PLACE, Place.CHOSEN), *_]:  # "within 1 DD here" may be measured from there or not
            return count + 1, [(Kind.PLACE, Place.UNKNOWN)]
    return count, [(Kind.PLACE, band)]


def _nearness(phrases: Sequence[Phrase]) -> Joined:
    match phrases:
        case [Phrase("near"), Phrase(Kind.PLACE, one), join, Phrase(Kind.PLACE, other), *_] if (
            join.role in JOINS and one in NEAR and other in NEAR
        ):
            return 4, [(Kind.PLACE, _listed(NEAR[one], join.role, NEAR[other]))]
        case [Phrase("near"), Phrase(Kind.PLACE, place), *_] if place in NEAR or isinstance(place, ClockHours):
            return 2, [(Kind.PLACE, NEAR.get(place, place))]
    return None


def _like_places(phrases: Sequence[Phrase]) -> Joined:
    """The "and" of "the upper and lower macula" binds before "macula" does."""
    match phrases:
        case [Phrase(Kind.PLACE, one), join, Phrase(Kind.PLACE, other), *_] if join.role in JOINS:
            if (is_direction(one) and is_direction(other)) or (one in RINGS and other in RINGS):
                return 3, [(Kind.PLACE, _listed(one, join.role, other))]
    return None


def _modified_place(phrases: Sequence[Phrase]) -> Joined:
    """Places with no word between them: "upper macula", "inner nasal", "upper temporal"."""
    match phrases:
        case [Phrase(Kind.PLACE, one) as first, Phrase(Kind.PLACE, other) as second, *_] if (
            second.start <= first.end + 1
        ):
            sides = HALVES.get(one, one), HALVES.get(other, other)
            if diagonal := DIAGONALS.get(sides) or DIAGONALS.get(sides[::-1]):
                return 2, [(Kind.PLACE, diagonal)]
            if (is_direction(one) and not is_direction(other)) or one in RINGS:
                return 2, [(Kind.PLACE, overlap(one, other))]
    return None


def _direction_from_fovea(phrases: Sequence[Phrase]) -> Joined:
    """Directions are always taken from the fovea, so saying so adds nothing, and another origin is no place here."""
    match phrases:
        case [Phrase(Kind.PLACE, place), Phrase(Kind.ORIGIN, origin), *_] if is_direction(place):
            return 2, [(Kind.PLACE, place if origin is Origin.FOVEA else Place.UNKNOWN)]
    return None


def _outside(phrases: Sequence[Phrase]) -> Joined:
    match phrases:
        case [Phrase("outside"), Phrase(Kind.PLACE, one), join, Phrase(Kind.PLACE), *_] if join.role in JOINS:
            return 4, [(Kind.PLACE, Place.UNKNOWN)]  # it is unclear how far "outside" reaches
        case [Phrase("outside"), Phrase(Kind.PLACE, one), *_]:
            return 2, [(Kind.PLACE, outside(one))]
    return None


def _unlike_places(phrases: Sequence[Phrase]) -> Joined:
    match phrases:
        case [Phrase(Kind.PLACE, one), join, Phrase(Kind.PLACE, other), *_] if join.role in JOINS:
            return 3, [(Kind.PLACE, _listed(one, join.role, other))]
    return None


def _findings(phrases: Sequence[Phrase]) -> Joined:
    match phrases:
        case [Phrase(Kind.FINDING, one), join, Phrase(Kind.FINDING, other), *_] if join.role in JOINS:
            return 3, [(Kind.FINDING, _listed(one, join.role, other))]
        case [Phrase(Kind.FINDING) as one, Phrase(Kind.COMPARISON, Relation.MORE) as more, Phrase(Kind.FINDING), *_]:
            return 2, [more[:2], one[:2], ("than", None)]  # "do exudates outnumber drusen"
        case [Phrase(Kind.FINDING, Either() as group), Phrase("outside"), Phrase(Kind.FINDING, other), *_]:
            rest = [finding for finding in group.parts if finding not in leaves(other)]
            return (3, [(Kind.FINDING, either(*rest))]) if rest else None
    return None


def _listed(first: Any, join: str, rest: Any) -> Any:
    """A comma means whatever the "and" or "or" after it does."""
    return (either if join == "or" or (join == "comma" and isinstance(rest, Either)) else each)(first, rest)
