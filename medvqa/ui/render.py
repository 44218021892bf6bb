"""Filling the templates. All text is escaped."""

import base64
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from medvqa.answers.confidence import percent
from medvqa.answers.wording import NOT_A_DEVICE
from medvqa.overlay import DASHES
from medvqa.retina.view import VIEW_PX

STATIC = Path(__file__).with_name("static")


def data_uri(jpeg: bytes) -> str:
    """Pictures travel inside replies, so none has an address that another visitor could ask for."""
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def static_text(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def style(*names: str) -> str:
    """Style sheets of STATIC, for the `head` of a gr.HTML."""
    return f"<style>{''.join(map(static_text, names))}</style>"


def _svg_path(outlines: Sequence[np.ndarray]) -> str:
    return "".join(f"M{' '.join(f'{value:.1f}' for value in outline.ravel().tolist())}Z" for outline in outlines)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("medvqa.ui"), autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False
)
_templates.filters |= {"svg_path": _svg_path, "data_uri": data_uri, "percent": percent}
_templates.globals |= {
    "VIEW_PX": VIEW_PX,
    "DASHES": DASHES,
    "NOT_A_DEVICE": NOT_A_DEVICE,
    "unique_id": lambda: secrets.token_hex(4),
}
parts: Any = _templates.get_template("parts.html").module  # its macros, which every template can call too


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values, parts=parts)
