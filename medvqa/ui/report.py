"""The record of a consultation that a user takes away, as a page or as JSON."""

import json
from dataclasses import asdict
from datetime import datetime
from typing import Any

import cv2
import numpy as np

from medvqa.answers.wording import GRADE_RULE, NEEDS_OCT, NOT_A_DEVICE
from medvqa.inference.model import Model
from medvqa.overlay import layers_of
from medvqa.region import Circle, Mask, Region
from medvqa.retina.display import masked_jpeg
from medvqa.ui.consultation import Consultation
from medvqa.ui.render import STATIC, data_uri, render

REPORT_FORMAT = 1
LIMITS = (
    NOT_A_DEVICE,
    f"The grade is a risk of diabetic macular edema. {GRADE_RULE} {NEEDS_OCT}",
    "Retinopathy and other diseases are not assessed.",
    "Drusen, laser scars and myelinated fibres can be taken for exudates, and faint exudates can be missed.",
)


def report_json(consultation: Consultation, model: Model, label: str) -> str:
    return json.dumps(_record(consultation, model, label), indent=1, ensure_ascii=False)


def report_html(consultation: Consultation, model: Model, label: str) -> str:
    reading = consultation.reading
    evidence = [layers_of(reading, reading.ask(asked.question, asked.region)) for asked in consultation.history]
    return render(
        "report.html",
        record=_record(consultation, model, label),
        consultation=consultation,
        layers=layers_of(reading, consultation.grade),
        evidence=evidence,
        overlay_css=(STATIC / "overlay.css").read_text(encoding="utf-8"),
    )


def _record(consultation: Consultation, model: Model, label: str) -> dict[str, Any]:
    reading = consultation.reading
    return {
        "format": REPORT_FORMAT,
        "label": label,
        "created": datetime.now().astimezone().isoformat(timespec="minutes"),
        "model": {"version": model.version, "summary": model.summary},
        "simulated": consultation.simulated,
        "credit": consultation.credit,
        "grade": consultation.grade.to_dict(),
        "questions": [
            {"question": asked.question, "region": _region_text(asked.region), **asked.answer.to_dict()}
            for asked in consultation.history
        ],
        "corrections": [asdict(correction) for correction in consultation.corrections],
        "limits": LIMITS,
        "photo_size": reading.photo_size,
        "frame": asdict(reading.view.frame),
        "overlay": {
            layer.label: [outline.round(1).tolist() for outline in layer.outlines]
            for layer in layers_of(reading, consultation.grade)
        },
        "picture": _retina_only(consultation),
    }


def _retina_only(consultation: Consultation) -> str | None:
    """A picture that wasn't accepted as a retina could be anything, such as a letter or a face."""
    if getattr(consultation.reading, "flaw", None):
        return None
    pixels = cv2.imdecode(np.frombuffer(consultation.picture, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    return data_uri(masked_jpeg(np.ascontiguousarray(pixels), consultation.reading.view, anonymous=True))


def _region_text(region: Region | None) -> str | None:
    if isinstance(region, Circle):
        return f"circle:{region.x:.0f},{region.y:.0f},{region.radius:.0f}"
    return "mask" if isinstance(region, Mask) else region
