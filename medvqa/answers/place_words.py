"""Places in words."""

from collections.abc import Sequence

from medvqa.answers.query import (
    COMPASS,
    EACH_QUADRANT,
    EACH_SUBFIELD,
    Band,
    ClockHours,
    Each,
    Either,
    Origin,
    Outside,
    Overlap,
    Place,
    Where,
    leaves,
)
from medvqa.answers.units import quantity_text
from medvqa.region import Circle, Mask, Region

WORDS: dict[Where, str] = {
    Place.UNSTATED: "",
    Place.WHOLE: "in this photo",
    Place.CHOSEN: "in this region",
    Place.SAME: "in the same place",
    Place.UNKNOWN: "there",
    Place.FOVEA: "within 1 disc diameter of the fovea",
    Place.MACULA: "in the macula",
    Place.OUTSIDE_FOVEA: "more than 1 disc diameter from the fovea",
    Place.OUTSIDE_MACULA: "outside the macula",
    Place.FOVEAL_CENTRE: "in the foveal centre",
    Place.INNER_RING: "in the inner ETDRS ring",
    Place.OUTER_RING: "in the outer ETDRS ring",
    Place.NEAR_DISC: "near the optic disc",
    Place.ON_DISC: "on the optic disc",
    Place.UPPER_HALF: "above the fovea",
    Place.LOWER_HALF: "below the fovea",
    Place.NASAL_HALF: "in the nasal half of the retina",
    Place.TEMPORAL_HALF: "in the temporal half of the retina",
    Place.LEFT_HALF: "in the left half of the picture",
    Place.RIGHT_HALF: "in the right half of the picture",
    EACH_QUADRANT: "in each quadrant",
    EACH_SUBFIELD: "in each ETDRS subfield",
}
DEFINITIONS = {
    Place.MACULA: "within 2 disc diameters of the fovea",
    Place.OUTSIDE_MACULA: "more than 2 disc diameters from the fovea",
    Place.FOVEAL_CENTRE: "within 1/3 disc diameter, about 500 microns",
    Place.INNER_RING: "1/3 to 1 disc diameter from the fovea",
    Place.OUTER_RING: "1 to 2 disc diameters from the fovea",
    Place.NEAR_DISC: "within 1 disc diameter of its centre",
    Place.ON_DISC: "or within 0.1 disc diameters of its margin",
}
ORIGINS = {
    Origin.FOVEA: "the fovea",
    Origin.DISC: "the optic disc's margin",
    Origin.DISC_CENTRE: "the optic disc's centre",
    Origin.CHOSEN: "this region",
}
RINGS = {Place.INNER_RING: "inner", Place.OUTER_RING: "outer"}
PARTS_OF_THE_MACULA = {Place.UPPER_HALF: "upper", Place.LOWER_HALF: "lower", **{side: side.value for side in COMPASS}}


def words_for(place: Where | Region, chosen: Region | None = None) -> str:
    """A place as it would end a sentence, such as "in the upper macula". `chosen` is what "this region" means."""
    match place:
        case Circle():
            return "in the chosen circle"
        case Mask():
            return "in the marked region"
        case Place.CHOSEN if chosen is not None:
            return words_for(chosen)
        case _ if place in WORDS:
            return WORDS[place]
        case Band(origin, within, beyond):
            limits = [f"more than {quantity_text(beyond)}"] if beyond else []
            limits += [f"{'and at most' if beyond else 'within'} {quantity_text(within)}"] if within else []
            return f"{' '.join(limits)} {'from' if beyond else 'of'} {ORIGINS[origin]}"
        case ClockHours(first, last):
            return f"at {first} o'clock" if first == last else f"from {first} to {last} o'clock"
        case Outside(inner):
            words = words_for(inner, chosen)
            is_plain = words.startswith("in ") and len(leaves(inner)) == 1
            return f"outside {words.removeprefix('in ')}" if is_plain else f"anywhere but {words}"
        case Overlap(parts):
            return _named_overlap(parts) or ", ".join(words_for(part, chosen) for part in parts)
        case Either(parts) | Each(parts):
            return listed([words_for(part, chosen) for part in parts], "or" if isinstance(place, Either) else "and")
    return f"in the {place} quadrant"


def defined_words_for(place: Where, chosen: Region | None) -> str:
    """The same, with the size of a place whose name doesn't tell it."""
    parts = leaves(chosen if place is Place.CHOSEN and isinstance(chosen, Place) else place)
    definitions = [DEFINITIONS[part] for part in parts if part in DEFINITIONS]
    definitions += ["around the fovea, as viewed"] * any(isinstance(part, ClockHours) for part in parts)
    words = words_for(place, chosen)
    if place == EACH_SUBFIELD or not definitions:
        return words
    return f"{words} ({'; '.join(definitions)})"


def label_for(place: Where, chosen: Region | None = None) -> str:
    """A place as an entry of a list, such as "superior" or "inner nasal"."""
    return words_for(place, chosen).removeprefix("in the ").removesuffix(" quadrant").removesuffix(" subfield")


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _named_overlap(parts: tuple[Where, ...]) -> str:
    for ring, side in (parts, parts[::-1]) if len(parts) == 2 else ():
        if isinstance(ring, Place) and ring in RINGS and side in COMPASS:
            return f"in the {RINGS[ring]} {side} subfield"
        if ring is Place.MACULA and isinstance(side, Place) and side in PARTS_OF_THE_MACULA:
            return f"in the {PARTS_OF_THE_MACULA[side]} macula"
    return ""
