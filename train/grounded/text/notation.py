"""Queries as short text, for labelling questions in a table.

    presence of=hard_exudates in=macula&upper_half
    count of=haemorrhages|microaneurysms in=fovea<500um is>5
    count of=hard_exudates in=upper_half is>lower_half ; grade eye=left
    presence of=hard_exudates words=circinate

The form comes first, and `;` parts two questions.

| Field | Holds |
|---|---|
| `of=` | Findings. `lesions` is any of the four |
| `in=` | Places: a name, `fovea<2dd`, `disc>1dd<3mm`, `clock3`, `clock2-4`, `quadrants` or `subfields` |
| `is`, `size` | A Relation, then a quantity such as `5`, `0.5da` or `10%`. `is` also takes a place, or `of:` findings |
| `from=`, `unit=`, `eye=`, `programme=` | The value of an Origin, Unit, Eye or Programme |
| `words=` | Words that can't be honoured, with `,` between them and `_` for a space |

From the loosest to the tightest, `+` is Each, `|` Either, `&` Overlap and `!` Outside. Brackets group.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from medvqa.answers.query import (
    ANY_LESION,
    DD_PER_UNIT,
    DISC_AREAS_PER_UNIT,
    EACH_QUADRANT,
    EACH_SUBFIELD,
    Band,
    ClockHours,
    Comparison,
    Each,
    Either,
    Eye,
    Finding,
    Form,
    Origin,
    Outside,
    Overlap,
    Place,
    Programme,
    Quantity,
    Query,
    Relation,
    Unit,
    What,
    Where,
    each,
    either,
    outside,
    overlap,
)

SIGNS = {Each: "+", Either: "|", Overlap: "&"}
JOINERS: dict[str, Callable[..., Any]] = {"+": each, "|": either, "&": overlap}
SHORTHANDS = {"lesions": ANY_LESION, "quadrants": EACH_QUADRANT, "subfields": EACH_SUBFIELD}
CHOICES = {
    "from": ("origin", Origin),
    "unit": ("unit", Unit),
    "eye": ("eye", Eye),
    "programme": ("programme", Programme),
}
# The named places that are Bands around the fovea, by (beyond, within) in DD.
RINGS = {
    (None, 0.333): Place.FOVEAL_CENTRE,
    (None, 1.0): Place.FOVEA,
    (None, 2.0): Place.MACULA,
    (0.333, 1.0): Place.INNER_RING,
    (1.0, 2.0): Place.OUTER_RING,
    (1.0, None): Place.OUTSIDE_FOVEA,
    (2.0, None): Place.OUTSIDE_MACULA,
}


def parse_queries(text: str) -> tuple[Query, ...]:
    """The queries that `text` spells. Anything else is a ValueError."""
    return tuple(_query(part.split()) for part in text.split(";") if part.strip())


def format_queries(queries: Sequence[Query]) -> str:
    """The text that `parse_queries` reads back."""
    return " ; ".join(map(_query_text, queries))


def same_meaning(first: Sequence[Query], second: Sequence[Query]) -> bool:
    """Whether two questions ask the same, whatever their units, the order of their lists and their defaults."""
    return list(map(_plain_query, first)) == list(map(_plain_query, second))


def _query(words: list[str]) -> Query:
    fields: dict[str, Any] = {}
    for word in words[1:]:
        name, _, value = word.partition("=")
        if compared := re.fullmatch(r"(is|size)([<>]=?|=)(.+)", word):
            comparison = Comparison(Relation(compared[2]), _compared_to(compared[3]))
            fields["comparison" if compared[1] == "is" else "size"] = comparison
        elif name == "of":
            fields["finding"] = _tree(value, Finding)
        elif name == "in":
            fields["place"] = _tree(value, _place)
        elif name == "words":
            fields["unhonoured"] = tuple(value.replace("_", " ").split(","))
        elif name in CHOICES:
            fields[CHOICES[name][0]] = CHOICES[name][1](value)
        else:
            raise ValueError(f"{word!r} is not a field of a query")
    return Query(Form(words[0]), **fields)


def _compared_to(text: str) -> Quantity | Where | What:
    if text[0].isdigit():
        return _quantity(text)
    return _tree(text.removeprefix("of:"), Finding if text.startswith("of:") else _place)


def _quantity(text: str) -> Quantity:
    unit = text.lstrip("0123456789.")
    return Quantity(float(text.removesuffix(unit)), Unit(unit) if unit else None)


def _place(text: str) -> Where:
    if hours := re.fullmatch(r"clock(\d+)(?:-(\d+))?", text):
        return ClockHours(int(hours[1]), int(hours[2] or hours[1]))
    if (band := re.fullmatch(r"(\w+)(?:>([^<]+))?(?:<(.+))?", text)) and (band[2] or band[3]):
        beyond, within = (_quantity(limit) if limit else None for limit in (band[2], band[3]))
        return Band(Origin(band[1]), within, beyond)
    return Place(text)


def _tree(text: str, leaf: Callable[[str], Any]) -> Any:
    for sign, join in JOINERS.items():
        if len(parts := _split_outside_brackets(text, sign)) > 1:
            return join(*(_tree(part, leaf) for part in parts))
    if text.startswith("!"):
        return outside(_tree(text[1:], leaf))
    if text.startswith("(") and text.endswith(")"):
        return _tree(text[1:-1], leaf)
    return SHORTHANDS.get(text) or leaf(text)


def _split_outside_brackets(text: str, sign: str) -> list[str]:
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == sign and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _query_text(query: Query) -> str:
    words = [str(query.form)]
    words += [f"{name}={_text(tree)}" for name, tree in (("of", query.finding), ("in", query.place)) if tree]
    for name, comparison in (("is", query.comparison), ("size", query.size)):
        if comparison:
            words.append(f"{name}{comparison.relation}{'of:' * comparison.is_to_a_finding}{_text(comparison.to)}")
    words += [f"{name}={value}" for name, (field, _) in CHOICES.items() if (value := getattr(query, field))]
    if query.unhonoured:
        words.append("words=" + ",".join(re.sub(r"[\s,;]", "_", word) for word in query.unhonoured))
    return " ".join(words)


def _text(tree: Any, nested: bool = False) -> str:
    if shorthand := next((name for name, value in SHORTHANDS.items() if value == tree), None):
        return shorthand
    match tree:
        case Quantity(number, unit):
            return f"{number:f}".rstrip("0").rstrip(".") + (unit or "")
        case Band(origin, within, beyond):
            return origin + "".join(sign + _text(limit) for sign, limit in ((">", beyond), ("<", within)) if limit)
        case ClockHours(first, last):
            return f"clock{first}" if first == last else f"clock{first}-{last}"
        case Outside(place):
            return "!" + _text(place, nested=True)
        case Each(parts) | Either(parts) | Overlap(parts):
            joined = SIGNS[type(tree)].join(_text(part, nested=True) for part in parts)
            return f"({joined})" if nested else joined
    return str(tree)


def _plain_query(query: Query) -> Query:
    return replace(
        query,
        finding=_plain(query.finding),
        place=_plain(query.place or Place.UNSTATED),
        comparison=_plain(query.comparison),
        size=_plain(query.size),
        origin=query.origin or Origin.FOVEA,
        unit=None if query.unit in (Unit.DD, Unit.DISC_AREAS, Unit.PERCENT) else query.unit,
        unhonoured=("",) * bool(query.unhonoured),
    )


def _plain(tree: Any) -> Any:
    match tree:
        case Quantity(number, unit) if unit in DD_PER_UNIT:
            return Quantity(round(number * DD_PER_UNIT[unit], 3), Unit.DD)
        case Quantity(number, unit) if unit in DISC_AREAS_PER_UNIT:
            return Quantity(round(number * DISC_AREAS_PER_UNIT[unit], 3), Unit.DISC_AREAS)
        case Comparison(relation, to):
            return Comparison(relation, _plain(to))
        case Band(origin, within, beyond):
            band = Band(origin, _plain(within), _plain(beyond))
            limits = tuple(limit and limit.number for limit in (band.beyond, band.within))
            return RINGS.get(limits, band) if origin is Origin.FOVEA else band  # type: ignore[arg-type]
        case Outside(Band(origin, within, None)):
            return _plain(Band(origin, None, within))
        case Outside(Place.FOVEAL_CENTRE):
            return Band(Origin.FOVEA, None, Quantity(0.333, Unit.DD))
        case Outside(place):
            return outside(_plain(place))
        case Each(parts) | Either(parts) | Overlap(parts):
            return type(tree)(tuple(sorted(map(_plain, parts), key=_text)))
    return tree
