"""The sandbox: lesions placed on the healthy example, graded by the rule and by the model."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from medvqa.answers.answer import Answer
from medvqa.answers.places import FOVEA_RADIUS_DD
from medvqa.answers.query import Finding
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.findings import Point, distances_from
from medvqa.overlay import Layer, circle, layers_of
from medvqa.retina.display import retina_jpeg
from medvqa.retina.view import VIEW_PX, View, view_of
from medvqa.teaching.grades import Grade, grade_by_rule, grade_given
from medvqa.teaching.simulation import CLUSTER_RADIUS_DD, SimulatedRetina, healthy_pixels, rng_at

if TYPE_CHECKING:
    from medvqa.inference.model import Model

PAINTERS = {
    Finding.HARD_EXUDATES: SimulatedRetina.add_exudates,
    Finding.DRUSEN: SimulatedRetina.add_drusen,
    Finding.HAEMORRHAGES: SimulatedRetina.add_haemorrhage,
}
MAX_LESIONS = 30
CIRCLE_EDGE_DD = 0.12  # this near the 1-DD circle, one faint speck or a slightly different fovea decides the grade
CLUSTER_REACH_DD = 1.4 * CLUSTER_RADIUS_DD  # its outermost specks


@dataclass(frozen=True)
class Placed:
    finding: Finding  # one of PAINTERS
    point: Point  # in view pixels


@dataclass(frozen=True, eq=False)
class Trial:
    """A sandbox's photo, and the two grades of it."""

    placed: tuple[Placed, ...]
    nearest_dd: float  # from the true fovea to the nearest painted exudate; infinite with none
    answer: Answer  # the model's grade
    missed: int  # the clusters of exudates in which the model outlined none
    layers: list[Layer]
    picture: bytes  # the view as a JPEG

    @classmethod
    def of(cls, placed: tuple[Placed, ...], model: Model, picture_px: int) -> Trial:
        """Paint the lesions and read the photo. The last one is a MedVQAError if it can't go where it is."""
        retina, frame = SimulatedRetina.healthy(), _healthy_view().frame
        if placed:
            _check_place(placed[-1].point, retina)
        if len(placed) > MAX_LESIONS:
            raise MedVQAError(f"The sandbox holds {MAX_LESIONS} lesions, so undo one or clear it.")
        for lesion in placed:
            centre = frame.to_photo(*lesion.point)
            PAINTERS[lesion.finding](retina, centre, rng_at(centre))  # type: ignore[operator]
        photo = open_photo(retina.rgb())
        reading = model.read(photo)
        answer = reading.ask(GRADE_QUESTION)
        layers, missed = layers_of(reading, answer), []
        if reading.findings:
            found = reading.findings.margin(Finding.HARD_EXUDATES) > 0
            reach = CLUSTER_REACH_DD * retina.disc_diameter * frame.scale
            clusters = [lesion.point for lesion in placed if lesion.finding is Finding.HARD_EXUDATES]
            if missed := [circle(at, reach) for at in clusters if not found[distances_from(at) <= reach].any()]:
                layers.append(Layer("reference", "Exudates that the model missed", missed))
        picture = retina_jpeg(photo, reading.view, picture_px)
        return cls(placed, retina.nearest_exudate_dd(), replace(answer, evidence=None), len(missed), layers, picture)

    @property
    def grade(self) -> Grade:
        """By the rule."""
        return grade_by_rule(self.nearest_dd)

    @property
    def reason(self) -> str:
        """Why the rule gives its grade."""
        if self.grade is Grade.ZERO:
            return "There are no hard exudates." + (" Drusen and haemorrhages don't count." if self.placed else "")
        distance = np.ceil(100 * self.nearest_dd) / 100  # up, so that one just outside is never shown as 1.00
        side = "inside" if self.grade is Grade.TWO else "outside"
        return f"The nearest hard exudate is {distance:.2f} disc diameters from the fovea, {side} the 1-DD circle."

    @property
    def agrees(self) -> bool:
        return grade_given(self.answer) is self.grade

    @property
    def verdict(self) -> str:
        """How the model's grade compares with the rule's."""
        given = grade_given(self.answer)
        clusters = sum(lesion.finding is Finding.HARD_EXUDATES for lesion in self.placed)
        which = "the cluster" if clusters == 1 else f"{self.missed} of the {clusters} clusters"
        if self.agrees:
            return "The model agrees with the rule" + (f", though it missed {which}." if self.missed else ".")
        if given is Grade.UNGRADABLE:
            return "The model gave no grade."
        if {given, self.grade} == {Grade.ONE, Grade.TWO} and abs(self.nearest_dd - FOVEA_RADIUS_DD) < CIRCLE_EDGE_DD:
            return "The model is wrong, narrowly: it puts the nearest exudate on the other side of the circle's edge."
        if given < self.grade:
            return f"The model is wrong: it missed {which if self.missed else 'the exudates that decide the grade'}."
        return "The model is wrong: it took something else for hard exudates."


@cache
def _healthy_view() -> View:
    return view_of(open_photo(healthy_pixels()))


def _check_place(point: Point, retina: SimulatedRetina) -> None:
    view = _healthy_view()
    if not all(0 <= value < VIEW_PX for value in point) or not view.retina[int(point[1]), int(point[0])]:
        raise MedVQAError("That point is outside the retina.")
    if math.dist(view.frame.to_photo(*point), retina.disc) < retina.disc_diameter / 2:
        raise MedVQAError("That is the optic disc, so choose a point on the retina around it.")
