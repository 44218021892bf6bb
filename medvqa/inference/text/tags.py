"""The tags that ELECTRA gives to words, and the part of a Query that each stands for."""

from enum import StrEnum, auto
from typing import Any

from medvqa.answers.query import (
    ANY_LESION,
    EACH_QUADRANT,
    EACH_SUBFIELD,
    LANDMARKS,
    RED_LESIONS,
    Eye,
    Finding,
    Origin,
    Outside,
    Place,
    Programme,
    Relation,
    Unit,
)


class Kind(StrEnum):
    """A word's role in the question."""

    FILLER = auto()  # it adds nothing to the form: "are there", "please", the patient's history
    FINDING = auto()
    PLACE = auto()
    ORIGIN = auto()  # what a distance or a direction is taken from
    QUANTITY = auto()
    UNIT = auto()
    COMPARISON = auto()
    CONNECTIVE = auto()  # "and", "outside", "than"
    SCOPE = auto()  # "largest", "left eye", "Scottish"
    QUALIFIER = auto()  # it changes the meaning, and can't be honoured


FILLER = "filler"
ELSEWHERE = Outside(Place.SAME)
# By tag, its kind and its value in a Query. A tag with no value acts by its name.
TAGS: dict[str, tuple[Kind, Any]] = {
    FILLER: (Kind.FILLER, None),
    **{f"the_{name}" if name in LANDMARKS else str(name): (Kind.FINDING, name) for name in Finding},
    "lesions": (Kind.FINDING, ANY_LESION),
    "red_lesions": (Kind.FINDING, RED_LESIONS),
    **{str(place): (Kind.PLACE, place) for place in Place if place is not Place.UNSTATED},
    "each_quadrant": (Kind.PLACE, EACH_QUADRANT),
    "each_subfield": (Kind.PLACE, EACH_SUBFIELD),
    "elsewhere": (Kind.PLACE, ELSEWHERE),
    **{f"from_{origin}": (Kind.ORIGIN, origin) for origin in Origin},
    "number": (Kind.QUANTITY, None),
    **{unit.name.lower(): (Kind.UNIT, unit) for unit in Unit},
    "clock": (Kind.UNIT, None),
    "quadrants": (Kind.UNIT, None),
    **{relation.name.lower(): (Kind.COMPARISON, relation) for relation in Relation},
    "larger": (Kind.COMPARISON, Relation.MORE),
    "smaller": (Kind.COMPARISON, Relation.LESS),
    "within": (Kind.COMPARISON, Relation.AT_MOST),
    **dict.fromkeys(("and", "or", "comma", "range", "than", "near", "outside"), (Kind.CONNECTIVE, None)),
    **dict.fromkeys(("largest", "nearest", "size", "together"), (Kind.SCOPE, None)),
    **{f"{eye}_eye": (Kind.SCOPE, eye) for eye in Eye},
    **{str(programme): (Kind.SCOPE, programme) for programme in Programme},
    "qualifier": (Kind.QUALIFIER, None),
    "exudate_pattern": (Kind.QUALIFIER, Finding.HARD_EXUDATES),  # "circinate ring", which implies its finding
    "haemorrhage_type": (Kind.QUALIFIER, Finding.HAEMORRHAGES),  # "blots"
    "other_finding": (Kind.QUALIFIER, None),
}
