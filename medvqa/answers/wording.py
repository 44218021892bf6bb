"""Findings' names, caveats, and questions restated in plain words."""

import re

from medvqa.answers.place_words import ORIGINS, defined_words_for, listed, words_for
from medvqa.answers.query import (
    EACH_QUADRANT,
    EACH_SUBFIELD,
    LANDMARKS,
    Comparison,
    Each,
    Either,
    Finding,
    Form,
    Origin,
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
    leaves,
    one_by_one,
)
from medvqa.answers.units import UNIT_WORDS, quantity_text
from medvqa.region import Region

NAMES = {
    Finding.HARD_EXUDATES: "hard exudates",
    Finding.HAEMORRHAGES: "haemorrhages",
    Finding.MICROANEURYSMS: "microaneurysms",
    Finding.COTTON_WOOL_SPOTS: "cotton-wool spots",
    Finding.DISC: "the optic disc",
    Finding.FOVEA: "the fovea",
    Finding.DRUSEN: "drusen",
    Finding.SCARS: "scars or atrophy",
    Finding.REFLECTIONS: "reflections",
    Finding.MARKS: "drawn marks or text",
}
SINGULARS = {
    Finding.DRUSEN: "druse",
    Finding.SCARS: "scar or patch of atrophy",
    Finding.MARKS: "drawn mark",
}
NOT_A_DEVICE = "For research and teaching only. This is not a medical device."
NOT_ASSESSED = "Retinopathy was not assessed."
NEEDS_OCT = "A photograph can't show or exclude edema itself: that needs OCT."
GRADE_RULE = (
    "Grade 0 means no hard exudates, 1 some but none within 1 disc diameter of the fovea, and 2 some within it."
)
METRIC_ESTIMATE = "Microns and mm are estimates that take a disc diameter as 1,500 microns."
SUGGESTIONS = (
    "Describe this photo",
    "Any exudates in the macula?",
    "Why this grade?",
    "Where are the exudates?",
    "How many exudates are there?",
    "Is there referable diabetic retinopathy?",
)
SHORTEST_REMARK_CHARACTERS = 30
RELATIONS = {
    Relation.MORE: "more than",
    Relation.LESS: "less than",
    Relation.AT_LEAST: "at least",
    Relation.AT_MOST: "at most",
    Relation.EQUAL: "exactly",
}
SCHEMES = {Programme.ENGLAND: "English", Programme.SCOTLAND: "Scottish", None: "English and Scottish"}
SECTIONS: dict[Where | None, str] = {EACH_QUADRANT: "quadrant", EACH_SUBFIELD: "ETDRS subfield"}
QUESTIONS = {
    Form.PRESENCE: "Are there {name} {where}",
    Form.ABSENCE: "Are {name} absent {where}",
    Form.COUNT: "How many {name} are there {where}",
    Form.AREA: "How much area do {name} cover {where}",
    Form.SHARE: "What percentage of the retina {where} is covered by {name}",
    Form.LARGEST: "How large is the largest of the {name} {where}",
    Form.LOCATION: "Where are the {name} {where}",
    Form.DISTANCE: "How far from {origin} are the nearest {name} {where}",
    Form.QUADRANTS: "How many quadrants have {name} {where}",
    Form.MOST: "Are there more {name} {where}",
    Form.IDENTIFY: "Are these {name} {where}",
    Form.GRADE: "What is the DME risk grade",
    Form.EDEMA: "Is there diabetic macular edema",
    Form.REASON: "Why this DME risk grade",
    Form.EYE: "Which eye is this",
    Form.DESCRIBE: "What does this photo show",
    Form.GRADABLE: "Is the retina readable {where}",
    Form.REFERABLE: "Is there referable diabetic retinopathy",
    Form.SCREENING: "Which {scheme} screening criteria for maculopathy are met",
    Form.ABNORMAL: "Is anything abnormal",
}
QUESTIONS_ABOUT_LANDMARKS = {
    Form.PRESENCE: "Is {name} {where}",
    Form.ABSENCE: "Is {name} absent {where}",
    Form.LOCATION: "Where is {name} {where}",
    Form.DISTANCE: "How far from {origin} is {name}",
}
MEASURES = {
    Form.COUNT: "the number of {name} {where}",
    Form.AREA: "the area of {name} {where}",
    Form.SHARE: "the share that {name} cover {where}",
    Form.LARGEST: "the size of the largest of the {name} {where}",
    Form.DISTANCE: "the distance from {origin} to the nearest {name} {where}",
    Form.QUADRANTS: "the number of quadrants with {name} {where}",
    Form.GRADE: "the DME risk grade",
}


def restated(query: Query, chosen: Region | None = None, defined: bool = True) -> str:
    """An answerable query as a plain question. `defined` adds the size of a named place."""
    words = defined_words_for if defined else words_for
    finding, place = query.finding, query.place or Place.UNSTATED
    if finding and query.form is Form.ABSENCE:  # to be free of either is to be free of both
        finding = each(*leaves(finding))
        place = each(*place.parts) if isinstance(place, Either) else place
    if query.form is Form.MOST:  # "more above or below?"
        place = either(*one_by_one(place))
    parts = {
        "name": name_of(finding, query.size) if finding else "",
        "where": words(place, chosen),
        "origin": ORIGINS[query.origin or Origin.FOVEA],
        "scheme": SCHEMES[query.programme],
    }
    if query.form is Form.EYE and query.eye:
        return f"Is this the {query.eye} eye?"
    question = _template(query, chosen).format(**parts)
    if query.unit and query.unit is not Unit.PERCENT and not query.comparison:
        question = f"{question.strip()}, in{UNIT_WORDS[query.unit][1]}"
    return " ".join(question.split()) + (f", in the {query.eye} eye?" if query.eye else "?")


def name_of(finding: What, size: Comparison | None = None) -> str:
    """Such as "haemorrhages or microaneurysms", or "drusen of more than 63 microns"."""
    names = listed([NAMES[leaf] for leaf in leaves(finding)], "and" if isinstance(finding, Each) else "or")
    if size and isinstance(size.to, Quantity):
        return f"{names} of {RELATIONS[size.relation]} {quantity_text(size.to)}"
    return names


def counted(finding: Finding, count: int) -> str:
    """Such as "1 haemorrhage" or "3 drusen"."""
    return f"{count} {SINGULARS.get(finding, NAMES[finding].removesuffix('s')) if count == 1 else NAMES[finding]}"


def sentences(*parts: str) -> str:
    """The parts that aren't empty, each once and with a capital."""
    return " ".join(dict.fromkeys(part[0].upper() + part[1:] for part in parts if part))


def without_repeats(text: str) -> str:
    """For several answers in a row, which make the same remarks. A short sentence such as "No." may come again."""
    said: list[str] = []
    for sentence in re.split(r"(?<=\.) (?=[A-Z0-9])", text):
        if len(sentence) < SHORTEST_REMARK_CHARACTERS or sentence not in said:
            said.append(sentence)
    return " ".join(said)


def _template(query: Query, chosen: Region | None) -> str:
    form, is_whole = query.form, query.place in (None, Place.UNSTATED, Place.WHOLE)
    if query.comparison and form in MEASURES:
        return _comparison_template(form, query.comparison, chosen)
    if query.finding and leaves(query.finding)[0] in LANDMARKS:
        return QUESTIONS_ABOUT_LANDMARKS[form]
    if form is Form.PRESENCE and isinstance(query.finding, Each):
        return "Are there both {name} {where}" if len(query.finding.parts) == 2 else "Are there all of {name} {where}"
    if form is Form.MOST and query.place in SECTIONS:
        return f"Which {SECTIONS[query.place]} has the most {{name}}"
    if form is Form.IDENTIFY and query.finding is None:
        return "What is there {where}"
    return "Is this photo gradable" if form is Form.GRADABLE and is_whole else QUESTIONS[form]


def _comparison_template(form: Form, comparison: Comparison, chosen: Region | None) -> str:
    to, relation = comparison.to, RELATIONS[comparison.relation]
    if not isinstance(to, Quantity):
        other = f"of {name_of(to)}" if comparison.is_to_a_finding else words_for(to, chosen)  # type: ignore[arg-type]
        if form is Form.COUNT and comparison.relation in (Relation.MORE, Relation.LESS):
            more = "more" if comparison.relation is Relation.MORE else "fewer"
            return f"Are there {more} {{name}} {{where}} than {other.removeprefix('of ')}"
        return f"Is {MEASURES[form]} {relation} that {other}"
    if form is Form.COUNT:
        return f"Are there {relation.replace('less', 'fewer')} {quantity_text(to)} {{name}} {{where}}"
    return f"Is {MEASURES[form]} {relation} {quantity_text(to)}"
