"""The retina viewer: one gr.HTML that zooms, pans, draws layers and reports clicks. It works in any gr.Blocks.

viewer = retina_viewer("my_viewer")
button.click(lambda: shown(layers, picture=jpeg), outputs=viewer)
viewer.pick(on_pick)  # def on_pick(event: gr.EventData): Pick.of(event).point
"""

from collections.abc import Sequence
from typing import Annotated, Any

import gradio as gr
from pydantic import BaseModel, Field, ValidationError

from medvqa.errors import MedVQAError
from medvqa.findings import Point
from medvqa.overlay import Layer
from medvqa.retina.view import VIEW_PX
from medvqa.ui.render import data_uri, parts, static_text, style

MAX_ZOOM = 12
Coordinate = Annotated[float, Field(ge=-VIEW_PX, le=2 * VIEW_PX)]


class Pick(BaseModel):
    """A click, or the points of a brush stroke, in view pixels."""

    points: list[tuple[Coordinate, Coordinate]] = Field(min_length=1)
    zoom: float = Field(1, ge=1, le=MAX_ZOOM)

    @classmethod
    def of(cls, event: gr.EventData) -> "Pick":
        try:
            return cls.model_validate(event, from_attributes=True)
        except ValidationError:
            raise MedVQAError("That click is outside the photo.") from None

    @property
    def point(self) -> Point:
        return self.points[0]


def retina_viewer(elem_id: str, placeholder: str = "") -> gr.HTML:
    """Its outputs are `shown` and `emptied`, and its trigger is `pick`.

    It is no subclass, since Gradio would write a .pyi file beside this one on import.
    """
    return gr.HTML(
        {"message": placeholder},
        html_template=str(parts.viewer(elem_id)),
        js_on_load=f"const MAX_ZOOM = {MAX_ZOOM};{static_text('viewer.js')}",
        head=style("overlay.css", "viewer.css"),
        apply_default_css=False,
        elem_id=elem_id,
        elem_classes="retina-viewer",
        picture="",
    )


def shown(
    layers: Sequence[Layer],
    picture: bytes | None = None,
    tags: Sequence[str] = (),
    credit: str = "",
    keep_zoom: bool = False,
) -> dict[str, Any]:
    """An update that draws `layers`. `picture` is a square JPEG of the view; without one, the present one stays.

    A new picture is shown whole, unless `keep_zoom`.
    """
    value = {
        "overlay": str(parts.overlay(layers)),
        "legend": str(parts.legend(layers)),
        "tags": str(parts.tags(tags, credit)),
        "keep_zoom": keep_zoom,
    }
    return gr.update(value=value) if picture is None else gr.update(value=value, picture=data_uri(picture))


def emptied(message: str) -> dict[str, Any]:
    """An update that takes the picture away."""
    return gr.update(value={"message": message}, picture="")
