"""What a question asks: the meaning that is composed from the user's words.

A question is a tuple of Queries: one as a rule, more when several are asked, and none when it is unclear.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import product
from typing import Any

MICRONS_PER_DD = 1500  # the ETDRS convention
DISC_AREA_DD2 = math.pi / 4


class Form(StrEnum):
    """The kind of question."""

    PRESENCE = auto()  # "Are there ...?"
    ABSENCE = auto()  # "Is it free of ...?"
    COUNT = auto()
    AREA = auto()  # in total
    LOCATION = auto()
    DISTANCE = auto()  # from the origin to the nearest one
    GRADE = auto()
    EDEMA = auto()  # "Is there DME?"
    REASON = auto()  # "Why this grade?"
    EYE = auto()  # left or right
    CENTRE_INVOLVEMENT = auto()
    RETINOPATHY = auto()  # its presence or its stage
    TREATMENT = auto()
    PROGNOSIS = auto()
    OTHER_DISEASE = auto()  # a named disease or sign that isn't assessed, such as glaucoma or new vessels
    SEVERAL = auto()  # questions that couldn't be told apart
    UNRELATED = auto()
    LARGEST = auto()  # the size of the largest lesion
    SHARE = auto()  # the percentage of the place that is covered
    QUADRANTS = auto()  # "How many quadrants have ...?"
    MOST = auto()  # "Which quadrant has most?", "More above or below?": the place is an Each
    IDENTIFY = auto()  # "What is this?", or with findings "Are these exudates or drusen?"
    DESCRIBE = auto()
    GRADABLE = auto()  # of the photo, or of a place: "Can the macula be seen well enough?"
    REFERABLE = auto()  # "Is there referable diabetic retinopathy?"
    SCREENING = auto()  # the criteria of a screening programme's maculopathy grade
    ABNORMAL = auto()  # "Is anything else wrong?", "Is it normal?"
    CHANGE = auto()  # since another visit, or against the other eye
    NOT_ENGLISH = auto()
    UNSTATED = auto()  # a follow-up that keeps the last form: "and superiorly?", "what about drusen?"


class Finding(StrEnum):
    HARD_EXUDATES = auto()
    HAEMORRHAGES = auto()
    MICROANEURYSMS = auto()
    COTTON_WOOL_SPOTS = auto()
    DISC = auto()
    FOVEA = auto()
    DRUSEN = auto()
    SCARS = auto()  # and atrophy
    REFLECTIONS = auto()
    MARKS = auto()  # arrows, lines and text that someone added


class Place(StrEnum):
    """A place with a name."""

    UNSTATED = auto()  # the chosen region if there is one, else the whole photo
    WHOLE = auto()
    CHOSEN = auto()  # "this region", "here"
    FOVEA = auto()  # within 1 DD, as in DME VQA
    MACULA = auto()  # within 2 DD, which is also the whole ETDRS grid
    OUTSIDE_FOVEA = auto()
    OUTSIDE_MACULA = auto()
    NEAR_DISC = auto()  # "peripapillary": within 1 DD of the disc's centre
    SUPERIOR = auto()  # these eight are 90° wedges from the fovea
    INFERIOR = auto()
    NASAL = auto()
    TEMPORAL = auto()
    SUPEROTEMPORAL = auto()
    SUPERONASAL = auto()
    INFEROTEMPORAL = auto()
    INFERONASAL = auto()
    UPPER_HALF = auto()  # "above the fovea", "upper"
    LOWER_HALF = auto()
    UNKNOWN = auto()  # a place that has no definition here, such as "along the arcades"
    FOVEAL_CENTRE = auto()  # "subfoveal", "foveola", "central subfield": within 1/3 DD
    INNER_RING = auto()  # ETDRS: 1/3 to 1 DD. A subfield is the overlap of a ring and a wedge
    OUTER_RING = auto()  # ETDRS: 1 to 2 DD
    ON_DISC = auto()  # "disc haemorrhage": on the disc or at its margin
    NASAL_HALF = auto()
    TEMPORAL_HALF = auto()
    LEFT_HALF = auto()  # of the picture
    RIGHT_HALF = auto()
    SAME = auto()  # "there": the last answer's place


class Origin(StrEnum):
    """What a distance is measured from."""

    FOVEA = auto()  # its centre
    DISC = auto()  # its margin
    DISC_CENTRE = auto()
    CHOSEN = auto()  # the chosen region's edge


class Unit(StrEnum):
    DD = "dd"
    MICRONS = "um"
    MM = "mm"
    DISC_AREAS = "da"
    SQUARE_MM = "mm2"
    PERCENT = "%"


class Relation(StrEnum):
    AT_LEAST = ">="
    AT_MOST = "<="
    MORE = ">"
    LESS = "<"
    EQUAL = "="


class Eye(StrEnum):
    LEFT = auto()
    RIGHT = auto()


class Programme(StrEnum):
    """A screening programme."""

    ENGLAND = auto()
    SCOTLAND = auto()


DD_PER_UNIT = {Unit.DD: 1.0, Unit.MICRONS: 1 / MICRONS_PER_DD, Unit.MM: 1000 / MICRONS_PER_DD}
DISC_AREAS_PER_UNIT = {Unit.DISC_AREAS: 1.0, Unit.SQUARE_MM: DD_PER_UNIT[Unit.MM] ** 2 / DISC_AREA_DD2}


@dataclass(frozen=True)
class Quantity:
    number: float
    unit: Unit | None = None  # None for a count or a grade


@dataclass(frozen=True)
class Band:
    """The retina at some distance from an origin: "within 500 microns of the fovea", "1 to 2 DD from the disc"."""

    origin: Origin = Origin.FOVEA
    within: Quantity | None = None
    beyond: Quantity | None = None


@dataclass(frozen=True)
class ClockHours:
    """Around the fovea, as the photo is viewed: one hour's 30° wedge, or clockwise from `first` to `last`."""

    first: int
    last: int


@dataclass(frozen=True)
class Outside:
    place: Where


@dataclass(frozen=True)
class Overlap:
    """The retina that is in all of these: "the upper macula". Build it with `overlap`."""

    parts: tuple[Where, ...]


@dataclass(frozen=True)
class Either[Part]:
    """Places or findings taken as one: "exudates or haemorrhages", "red lesions". Build it with `either`."""

    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Each[Part]:
    """Places or findings answered one by one: "both exudates and haemorrhages", "each quadrant".

    A "yes" needs a yes for all of them. Build it with `each`.
    """

    parts: tuple[Part, ...]


Where = Place | Band | ClockHours | Outside | Overlap | Either[Any] | Each[Any]
What = Finding | Either[Finding] | Each[Any]


@dataclass(frozen=True)
class Comparison:
    """Against a quantity ("more than five"), another place ("than below") or another finding ("than drusen")."""

    relation: Relation
    to: Quantity | Where | What

    @property
    def is_to_a_finding(self) -> bool:
        return not isinstance(self.to, Quantity) and isinstance(leaves(self.to)[0], Finding)


@dataclass(frozen=True)
class Query:
    """One question's meaning.

    A follow-up leaves parts out, with `Form.UNSTATED`, `Place.SAME`, or no finding where the form needs one.
    """

    form: Form
    finding: What | None = None
    place: Where | None = None  # None is the same as Place.UNSTATED
    comparison: Comparison | None = None  # makes a yes or no of a measurement or of the grade
    size: Comparison | None = None  # only lesions of this size: a length is their longest width, or give an area
    origin: Origin | None = None  # of a DISTANCE; None is the fovea
    unit: Unit | None = None  # wanted in the answer
    eye: Eye | None = None  # the eye that the question names. With Form.EYE: "Is this the left eye?"
    programme: Programme | None = None  # for SCREENING; None is both
    unhonoured: tuple[str, ...] = ()  # the user's words that change the meaning and fit nowhere above

    @property
    def is_answerable(self) -> bool:
        """Whether it is a kind of question that is answered, given a good photo and any earlier answer it needs."""
        return self.form not in DECLINED_FORMS and not self.unhonoured and Place.UNKNOWN not in leaves(self.place)


def leaves(tree: Where | What | None) -> tuple[Any, ...]:
    """The named places, Bands, ClockHours or Findings that something is made of."""
    if isinstance(tree, Outside):
        return leaves(tree.place)
    if isinstance(tree, Overlap | Either | Each):
        return tuple(dict.fromkeys(leaf for part in tree.parts for leaf in leaves(part)))
    return () if tree is None else (tree,)


def one_by_one(tree: Any) -> tuple[Any, ...]:
    """The parts of an Each, or else the thing itself."""
    return tree.parts if isinstance(tree, Each) else (tree,)


def overlap(*places: Where) -> Where:
    """Where all the places meet. "Each quadrant of the macula" becomes an Each of four Overlaps."""
    if any(isinstance(place, Each) for place in places):
        return each(*(overlap(*parts) for parts in product(*map(one_by_one, places))))
    limits = [place for place in places if place not in (Place.UNSTATED, Place.WHOLE)]
    if not limits:
        return Place.WHOLE if Place.WHOLE in places else Place.UNSTATED
    return _joined(Overlap, limits)


def either(*parts: Any) -> Any:
    """Places, or findings, taken as one."""
    return _joined(Either, parts)


def each(*parts: Any) -> Any:
    """Places, or findings, answered one by one."""
    return _joined(Each, parts)


def outside(place: Where) -> Where:
    if isinstance(place, Outside):
        return place.place
    if isinstance(place, Each):  # "outside the macula and the disc" is outside both
        return Outside(either(*place.parts))
    opposites = {Place.FOVEA: Place.OUTSIDE_FOVEA, Place.MACULA: Place.OUTSIDE_MACULA}
    opposites |= {far: near for near, far in opposites.items()}
    return opposites.get(place, Outside(place)) if isinstance(place, Place) else Outside(place)


def _joined(kind: Any, parts: Iterable[Any]) -> Any:
    flat = dict.fromkeys(inner for part in parts for inner in (part.parts if isinstance(part, kind) else (part,)))
    return kind(tuple(flat)) if len(flat) > 1 else next(iter(flat))


LESIONS = (Finding.HARD_EXUDATES, Finding.HAEMORRHAGES, Finding.MICROANEURYSMS, Finding.COTTON_WOOL_SPOTS)
LOOK_ALIKES = (Finding.DRUSEN, Finding.SCARS, Finding.REFLECTIONS, Finding.MARKS)
LANDMARKS = (Finding.DISC, Finding.FOVEA)
ANY_LESION = Either(LESIONS)  # "lesions", "anything", and what a "clear" macula is free of
RED_LESIONS = Either((Finding.HAEMORRHAGES, Finding.MICROANEURYSMS))
COMPASS = (Place.SUPERIOR, Place.INFERIOR, Place.NASAL, Place.TEMPORAL)
EACH_QUADRANT = Each(COMPASS)
EACH_SUBFIELD: Each[Where] = Each(
    (
        Place.FOVEAL_CENTRE,
        *(Overlap((ring, side)) for ring in (Place.INNER_RING, Place.OUTER_RING) for side in COMPASS),
    )
)
FORMS_ABOUT_A_FINDING = (Form.PRESENCE, Form.ABSENCE, Form.COUNT, Form.AREA, Form.LOCATION, Form.DISTANCE)
FORMS_THAT_NEED_A_FINDING = (*FORMS_ABOUT_A_FINDING, Form.LARGEST, Form.SHARE, Form.QUADRANTS, Form.MOST)
# These are recognised so that they can be declined by name.
DECLINED_FORMS = (
    Form.CENTRE_INVOLVEMENT,
    Form.RETINOPATHY,
    Form.TREATMENT,
    Form.PROGNOSIS,
    Form.OTHER_DISEASE,
    Form.SEVERAL,
    Form.UNRELATED,
    Form.CHANGE,
    Form.NOT_ENGLISH,
)
