"""Filling the templates. All text is escaped."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from medvqa.answers.query import LESIONS
from medvqa.answers.wording import NOT_A_DEVICE
from medvqa.retina.view import VIEW_PX
from medvqa.teaching.cases import EXAMPLES

STATIC = Path(__file__).with_name("static")
Slots = dict[str, str]  # HTML, by the id of the element that it fills


def data_uri(jpeg: bytes) -> str:
    """Pictures travel inside replies, so none has an address that another visitor could ask for."""
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _svg_path(outlines: Sequence[np.ndarray]) -> str:
    return "".join(f"M{' '.join(map(str, outline.round(1).ravel().tolist()))}Z" for outline in outlines)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("medvqa.ui"), autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False
)
_templates.filters |= {"svg_path": _svg_path, "data_uri": data_uri, "percent": lambda share: f"{min(share, 0.99):.0%}"}
_templates.globals |= {"VIEW_PX": VIEW_PX, "NOT_A_DEVICE": NOT_A_DEVICE, "LESIONS": LESIONS, "EXAMPLES": EXAMPLES}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


def render_slots(template: str, **values: Any) -> Slots:
    """Each block of the template fills the element of the same name."""
    loaded = _templates.get_template(template)
    context = loaded.new_context({**values, "parts": _templates.get_template("parts.html").module})
    return {name: "".join(block(context)) for name, block in loaded.blocks.items()}
