"""Composing a Query from a question's form and its tagged phrases.

Each step takes the phrases that it can honour. Whatever is left at the end is quoted in `Query.unhonoured`, so no
word that the network marked as meaningful is dropped.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from medvqa.answers.query import (
    DECLINED_FORMS,
    DISC_AREAS_PER_UNIT,
    EACH_QUADRANT,
    FORMS_THAT_NEED_A_FINDING,
    Comparison,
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
    Relation,
    Unit,
    each,
    either,
    leaves,
    one_by_one,
    outside,
    overlap,
)
from medvqa.answers.refusals import FORMS_ABOUT_THE_MACULA
from medvqa.answers.refusals import UNITS as FORM_UNITS
from medvqa.inference.text.phrases import DISTANCE_LIMIT, JOINS, LIMIT, SIZE_LIMIT, Phrase, is_direction, joined
from medvqa.inference.text.tags import ELSEWHERE, Kind

ABOUT_THE_EYE = (*FORMS_ABOUT_THE_MACULA, Form.EYE, Form.REFERABLE)
CAN_PICK_BY_SIZE = (Form.PRESENCE, Form.ABSENCE, Form.COUNT, Form.LOCATION, Form.QUADRANTS, Form.MOST, Form.UNSTATED)
OUTSIDES = (Place.OUTSIDE_FOVEA, Place.OUTSIDE_MACULA)
OFF_CENTRE = (Place.ON_DISC, Place.NEAR_DISC, Place.CHOSEN)
AT_LEAST_ONE = (Comparison(Relation.AT_LEAST, Quantity(1)), Comparison(Relation.MORE, Quantity(0)))
UNITS = {**FORM_UNITS, Form.UNSTATED: (None, *Unit)}  # in which each form is measured


def compose(form: Form, phrases: Sequence[Phrase], question: str) -> Query:
    """The Query of one question. `phrases` come from `phrases_of`, and their positions are in `question`."""
    others = [phrase for phrase in phrases if phrase.role == "other_finding"]
    only_others = others and all(phrase.role != Kind.FINDING for phrase in phrases)
    if form is Form.OTHER_DISEASE or (only_others and form not in (*DECLINED_FORMS, *FORMS_ABOUT_THE_MACULA)):
        return Query(Form.OTHER_DISEASE, unhonoured=_quoted(others, question))
    if form in DECLINED_FORMS:
        return Query(form)
    draft = _Draft(form, phrases)
    query = draft.finished()
    return query if query.form is Form.SEVERAL else replace(query, unhonoured=_quoted(draft.refused, question))


def _quoted(phrases: Sequence[Phrase], question: str) -> tuple[str, ...]:
    """The phrases as they were typed. Neighbours are quoted together."""
    spans: list[tuple[int, int]] = []
    for phrase in sorted(phrases, key=lambda phrase: phrase.start):
        if spans and phrase.start <= spans[-1][1] + 1:
            spans[-1] = (spans[-1][0], max(phrase.end, spans[-1][1]))
        else:
            spans.append((phrase.start, phrase.end))
    return tuple(dict.fromkeys(question[start:end] for start, end in spans if end > start))


class _Draft:
    """A Query in the making: `pending` phrases move into `query` or into `refused`."""

    def __init__(self, form: Form, phrases: Sequence[Phrase]) -> None:
        self.query, self.pending = Query(form), list(phrases)
        self.refused = self._take("qualifier", "other_finding")
        self.ors = [phrase for phrase in phrases if phrase.role == "or"]

    def finished(self) -> Query:
        together = self._take("together")
        whole = [phrase for phrase in self.pending if phrase.value is Place.WHOLE]  # any other place overrides it
        self.pending = [phrase for phrase in self.pending if phrase not in whole]
        self._scope()
        self.pending = joined(self.pending, self.query.form is Form.DISTANCE)
        self.refused += [phrase for phrase in self.pending if Place.UNKNOWN in leaves(phrase.value)]
        compared = self._other_side()
        if len({phrase.value for phrase in self.pending if phrase.role == Kind.FINDING}) > 1:
            return Query(Form.SEVERAL)  # "exudates in the macula and haemorrhages near the disc"
        self._finding()
        self._set(place=self._place(self._take(Kind.PLACE)))
        if compared:
            self._compare(*compared)
        self._limits()
        self._origin_and_unit()
        if together:
            self._set(finding=_as_one(self.query.finding), place=_as_one(self.query.place))
        if self.query.form is Form.MOST:
            self._places_compared()
        if whole and not self.query.place and self.query.form not in ABOUT_THE_EYE:
            self._set(place=Place.WHOLE)
        if self.query.form in FORMS_ABOUT_THE_MACULA and self.query.place is Place.MACULA:
            self._set(place=None)
        self._take("comma", "size", *(JOINS if self.refused else ()))
        self.refused += self.pending
        return self.query

    def _take(self, *roles: str) -> list[Phrase]:
        taken = [phrase for phrase in self.pending if phrase.role in roles]
        self.pending = [phrase for phrase in self.pending if phrase.role not in roles]
        return taken

    def _only(self, *roles: str) -> Any:
        """The value of the phrases in these roles, or None if they disagree: "left or right" names no eye."""
        values = {phrase.value for phrase in self._take(*roles)}
        return values.pop() if len(values) == 1 else None

    def _set(self, **fields: Any) -> None:
        self.query = replace(self.query, **fields)

    def _scope(self) -> None:
        form, eyes = self.query.form, [phrase for phrase in self.pending if phrase.role in ("left_eye", "right_eye")]
        self._set(eye=self._only("left_eye", "right_eye"))
        if self.query.eye is None and form is not Form.EYE:
            self.refused += eyes
        if form in (Form.GRADE, Form.EDEMA, Form.SCREENING, Form.UNSTATED) and any(
            phrase.role in ("england", "scotland") for phrase in self.pending
        ):
            self._set(form=Form.SCREENING, programme=self._only("england", "scotland"))
        if form in (Form.AREA, Form.LARGEST, Form.UNSTATED) and self._take("largest"):
            self._set(form=Form.LARGEST)
        if form in (Form.DISTANCE, Form.UNSTATED) and self._take("nearest"):
            self._set(form=Form.DISTANCE)
        if form in (Form.PRESENCE, Form.QUADRANTS, Form.UNSTATED) and self._take("quadrants"):
            self._set(form=Form.QUADRANTS)
        if form in (Form.EYE, Form.SCREENING):
            self._take(*JOINS)

    def _finding(self) -> None:
        if self.query.form in FORMS_ABOUT_THE_MACULA:  # these are about hard exudates already
            self.pending = [phrase for phrase in self.pending if phrase.value is not Finding.HARD_EXUDATES]
        if self.query.form in (*FORMS_THAT_NEED_A_FINDING, Form.IDENTIFY, Form.DESCRIBE, Form.UNSTATED):
            implied = [phrase.value for phrase in self.refused if phrase.role == Kind.QUALIFIER and phrase.value]
            self._set(finding=self._only(Kind.FINDING) or next(iter(implied), None))

    def _place(self, phrases: Sequence[Phrase]) -> Any:
        """Where the places all meet."""
        named = [phrase for phrase in phrases if phrase.value != ELSEWHERE]
        if any(isinstance(phrase.value, Outside) or phrase.value in OUTSIDES for phrase in named):
            phrases = named  # "the fovea aside, any elsewhere?"
        directions = {phrase.value for phrase in phrases if is_direction(phrase.value)}
        off_centre = any(leaf in OFF_CENTRE for phrase in phrases for leaf in leaves(phrase.value))
        place = overlap(*(phrase.value for phrase in phrases)) if phrases else None
        if {Place.INNER_RING, Place.OUTER_RING, Place.FOVEAL_CENTRE} & set(_overlapping(place)):  # all in the macula
            place = overlap(*(part for part in _overlapping(place) if part is not Place.MACULA))
        # The top of the disc isn't the part of it that is above the fovea.
        if len(directions) > 1 or (off_centre and _has_direction(place)):
            self.refused += phrases
            return Place.UNKNOWN
        return place

    def _other_side(self) -> tuple[Phrase, list[Phrase]] | None:
        """Takes the "more" of "more above than below", and the findings and places after its "than"."""
        roles = [phrase.role for phrase in self.pending]
        relations = [phrase for phrase in self.pending if phrase.role in (Kind.COMPARISON, "larger", "smaller")]
        if roles.count("than") != 1 or len(relations) != 1:
            return None
        after = [phrase for phrase in self.pending[roles.index("than") :] if phrase.role in (Kind.FINDING, Kind.PLACE)]
        if not after:
            return None
        self.pending = [
            phrase for phrase in self.pending if phrase not in (*after, *relations) and phrase.role != "than"
        ]
        return relations[0], after

    def _compare(self, relation: Phrase, after: list[Phrase]) -> None:
        here, there = self.query.place, self._place([phrase for phrase in after if phrase.role == Kind.PLACE])
        findings = {phrase.value for phrase in after if phrase.role == Kind.FINDING} - {self.query.finding}
        if self.query.form is Form.PRESENCE:
            self._set(form=Form.COUNT if relation.role == Kind.COMPARISON else Form.AREA)
        measured = self.query.form in (Form.COUNT, Form.AREA, Form.SHARE, Form.LARGEST, Form.DISTANCE, Form.UNSTATED)
        if measured and len(findings) == 1 and not (here and there):
            self._set(place=here or there, comparison=Comparison(relation.value, findings.pop()))
        elif measured and not findings and here and there:
            if there == ELSEWHERE:
                there = outside(here)
            elif _has_direction(here) and _has_direction(there):  # "in the macula, more above than below"
                zones = [[part for part in _overlapping(side) if not is_direction(part)] for side in (here, there)]
                if not all(zones):
                    here, there = (overlap(side, *zones[0], *zones[1]) for side in (here, there))
            self._set(place=here, comparison=Comparison(relation.value, there))
        else:
            self.refused += [relation, *after]

    def _limits(self) -> None:
        """A limit is on the answer if it is in the form's own unit, and else on each lesion's size."""
        for phrase in self._take(LIMIT, SIZE_LIMIT, DISTANCE_LIMIT, Kind.QUANTITY):
            limit: Any = Comparison(Relation.EQUAL, phrase.value) if phrase.role == Kind.QUANTITY else phrase.value
            form, unit = self.query.form, limit.to.unit
            if form is Form.PRESENCE and limit in AT_LEAST_ONE:
                continue
            is_size = phrase.role == SIZE_LIMIT and unit in UNITS[Form.LARGEST]
            is_size |= phrase.role == LIMIT and unit in DISC_AREAS_PER_UNIT and form is not Form.UNSTATED
            if form is Form.PRESENCE and not is_size:
                form = Form.COUNT if unit is None else Form.SHARE
            if form is Form.AREA and unit is Unit.PERCENT:
                form = Form.SHARE
            on_answer = unit in UNITS.get(form, ()) and not (is_size and form in (*CAN_PICK_BY_SIZE, Form.DISTANCE))
            if on_answer and not self.query.comparison and (phrase.role != Kind.QUANTITY or unit is None):
                self._set(form=form, comparison=limit)
            elif is_size and not self.query.size and form in (*FORMS_THAT_NEED_A_FINDING, Form.UNSTATED):
                self._set(size=limit)
            else:
                self.refused.append(phrase)

    def _origin_and_unit(self) -> None:
        form = self.query.form
        origins = {phrase.value for phrase in self.pending if phrase.role == Kind.ORIGIN}
        if form in (Form.DISTANCE, Form.UNSTATED) and len(origins) == 1:
            self._set(origin=self._only(Kind.ORIGIN))
        elif origins == {Origin.FOVEA} and form in (Form.LOCATION, Form.MOST):  # they answer by direction from it
            self._take(Kind.ORIGIN)
        units = {phrase.value for phrase in self.pending if phrase.role == Kind.UNIT}
        if form is Form.AREA and units == {Unit.PERCENT}:
            self._set(form=Form.SHARE)
        if len(units) == 1 and units <= set(UNITS.get(self.query.form, ())):
            self._set(unit=self._only(Kind.UNIT))

    def _places_compared(self) -> None:
        """Which has the most is asked of the places that are listed, or else of the quadrants."""
        self.pending = [phrase for phrase in self.pending if phrase.value is not Relation.MORE]
        parts = [each(*part.parts) if isinstance(part, Either) else part for part in _overlapping(self.query.place)]
        if not any(isinstance(part, Each) for part in parts):
            parts.append(EACH_QUADRANT)
            self.refused += self.ors  # "more exudates or drusen?" doesn't ask for a quadrant
        self._set(place=overlap(*parts))


def _as_one(tree: Any) -> Any:
    return either(*one_by_one(tree))


def _overlapping(place: Any) -> tuple[Any, ...]:
    return place.parts if isinstance(place, Overlap) else (place,) if place else ()


def _has_direction(place: Any) -> bool:
    return any(is_direction(part) for part in _overlapping(place))
