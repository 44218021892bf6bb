"""The record that a user takes away, of one photo or several, as a page or as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from markupsafe import Markup

from medvqa.answers.wording import GRADE_RULE, NEEDS_OCT, NOT_A_DEVICE
from medvqa.overlay import layers_of, outlines_of
from medvqa.region import Circle, Mask, Region
from medvqa.retina.display import masked_jpeg
from medvqa.ui.consultation import Consultation, Exchange
from medvqa.ui.render import data_uri, render, static_text

if TYPE_CHECKING:
    from medvqa.inference.model import Model

REPORT_FORMAT = 1
LIMITS = (
    NOT_A_DEVICE,
    f"The grade is a risk of diabetic macular edema. {GRADE_RULE} {NEEDS_OCT}",
    "Retinopathy is at most flagged as referable or not. It isn't staged, and other diseases aren't ruled out.",
    "Drusen, laser scars and myelinated fibres can be taken for exudates, and faint exudates can be missed.",
)


@dataclass(frozen=True)
class Unread:
    """A photo that belongs in a report, and why it has no answers."""

    label: str
    cause: str


# The number is the one that the user knows the photo by. With no file names, it is all that tells photos apart.
NumberedPhoto = tuple[int, Consultation | Unread]


def report_json(photos: Iterable[NumberedPhoto], model: Model) -> str:
    """One photo's record, or a list of several. An Unread one has `error` in place of its answers."""
    records = [(number, _heading(model) | _record(photo)) for number, photo in photos]
    labelled = [record | {"label": record["label"] or f"Photo {number}"} for number, record in records]
    return json.dumps(records[0][1] if len(records) == 1 else labelled, indent=1, ensure_ascii=False)


def report_html(photos: Iterable[NumberedPhoto], model: Model) -> str:
    """One printable page that needs no other file. `photos` is read one at a time."""
    sections = [{"number": number, **_section(number, photo)} for number, photo in photos]
    return render("report.html", heading=_heading(model), sections=sections, css=Markup(static_text("overlay.css")))


WRITERS = {".html": report_html, ".json": report_json}


def _section(number: int, photo: Consultation | Unread) -> dict[str, Any]:
    if isinstance(photo, Unread):
        return {"label": photo.label, "cause": photo.cause}
    reading = photo.reading
    body = render(
        "report_photo.html",
        number=number,
        photo=photo,
        picture=_retina_only(photo),
        layers=layers_of(reading, photo.grade),
        evidence=[layers_of(reading, photo.answer_with_evidence(index)) for index in range(len(photo.history))],
    )
    return {"label": photo.notes.label, "body": Markup(body)}


def _heading(model: Model) -> dict[str, Any]:
    return {
        "format": REPORT_FORMAT,
        "created": datetime.now().astimezone().isoformat(timespec="minutes"),
        "model": {"version": model.version, "summary": model.summary},
        "limits": LIMITS,
    }


def _record(photo: Consultation | Unread) -> dict[str, Any]:
    if isinstance(photo, Unread):
        return {"label": photo.label, "error": photo.cause}
    reading = photo.reading
    return {
        "label": photo.notes.label,
        "simulated": photo.photo.simulated,
        "credit": photo.photo.credit,
        "eye": photo.eye,
        "grade": photo.grade.to_dict(),
        "referable": photo.referable and photo.referable.to_dict(),
        "questions": [_question(photo, exchange) for exchange in photo.history],
        "corrections": [asdict(correction) for correction in photo.notes.corrections],
        "photo_size": reading.photo_size,
        "frame": asdict(reading.view.frame),
        "overlay": {layer.label: _polygons(layer.outlines) for layer in layers_of(reading, photo.grade)},
        "picture": _retina_only(photo),
    }


def _question(photo: Consultation, exchange: Exchange) -> dict[str, Any]:
    cells = photo.cells_of(exchange.answer.region)
    return {
        "question": exchange.answer.question,
        "region": _region_text(exchange.answer.region),
        "region_outlines": None if cells is None else _polygons(outlines_of(cells)),
        **exchange.answer.to_dict(),
    }


def _polygons(outlines: list[np.ndarray]) -> list[list[list[float]]]:
    return [outline.astype(float).round(1).tolist() for outline in outlines]


def _retina_only(photo: Consultation) -> str | None:
    """A picture that wasn't accepted as a retina could be anything, such as a letter or a face."""
    if getattr(photo.reading, "flaw", None):
        return None
    pixels = cv2.imdecode(np.frombuffer(photo.picture, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    return data_uri(masked_jpeg(np.ascontiguousarray(pixels), photo.reading.view, anonymous=True))


def _region_text(region: Region | None) -> str | None:
    if isinstance(region, Circle):
        return f"circle:{region.x:.0f},{region.y:.0f},{region.radius:.0f}"
    return "mask" if isinstance(region, Mask) else region
