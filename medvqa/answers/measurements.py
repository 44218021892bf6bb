"""A photo's row of measurements. Each count, area and distance is the answer to that question."""

from collections.abc import Callable
from typing import Any

from medvqa.answers.place_words import label_for
from medvqa.answers.places import Unsupported
from medvqa.answers.query import EACH_SUBFIELD, LESIONS, LOOK_ALIKES, Form, Place, Query, Where
from medvqa.answers.remarks import unreadable_share
from medvqa.answers.rules import Rules
from medvqa.retina.view import Frame

PLACES: dict[str, Where] = {
    "": Place.WHOLE,
    **{"_" + label_for(place).replace(" ", "_"): place for place in EACH_SUBFIELD.parts},
}
MEASURES = {"count": Form.COUNT, "area_da": Form.AREA, "distance_dd": Form.DISTANCE}
QUESTIONS = {
    "eye": Query(Form.EYE, place=Place.WHOLE),
    "gradable": Query(Form.GRADABLE, place=Place.WHOLE),
    "dme_grade": Query(Form.GRADE, place=Place.WHOLE),
    "referable_retinopathy": Query(Form.REFERABLE, place=Place.WHOLE),
    **{
        f"{finding}_{name}{suffix}": Query(form, finding, place)
        for suffix, place in PLACES.items()
        for finding in (LESIONS if suffix else (*LESIONS, *LOOK_ALIKES))
        for name, form in MEASURES.items()
    },
}
NUMBERS: dict[Form, Callable[[str], float]] = {Form.GRADE: int, Form.COUNT: int, Form.AREA: float, Form.DISTANCE: float}
READABLE = {"readable_share": Place.WHOLE, "macula_readable_share": Place.MACULA, "fovea_readable_share": Place.FOVEA}
LAYOUT = ("fovea_x", "fovea_y", "disc_x", "disc_y", "disc_diameter_px", *READABLE)
COLUMNS = ("width_px", "height_px", "corrected", *LAYOUT, *QUESTIONS)


def answered_columns(value_of: Callable[[Query], str | None]) -> dict[str, Any]:
    """The columns that are answers. One that is declined is None, as is the distance to a lesion that isn't there."""
    values = {column: value_of(query) for column, query in QUESTIONS.items()}
    return {
        column: None if value is None or value == "none" else NUMBERS.get(QUESTIONS[column].form, str)(value)
        for column, value in values.items()
    }


def layout_columns(rules: Rules, frame: Frame) -> dict[str, float]:
    """The landmarks in the photo's pixels, and the readable shares. What isn't known is left out."""
    findings, columns = rules.findings, {}
    for name, point in (("fovea", findings.fovea), ("disc", findings.disc)):
        if point:
            columns[f"{name}_x"], columns[f"{name}_y"] = (round(float(value), 1) for value in frame.to_photo(*point))
    if findings.has_scale:
        columns["disc_diameter_px"] = round(float(findings.disc_diameter / frame.scale), 1)
    for name, place in READABLE.items():
        try:
            columns[name] = round(float(1 - unreadable_share(findings, rules.area(place).cells)), 3)
        except Unsupported:
            continue
    return columns
