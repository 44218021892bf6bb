"""The `/ask` endpoint for `gradio_client`."""

from typing import Any

import gradio as gr

from medvqa.files.masks import open_mask
from medvqa.region import Mask, parse_region
from medvqa.ui.page import PHOTO_QUEUE, Page, as_gradio_error
from medvqa.ui.uploads import UPLOAD_PREFIX


def build(page: Page) -> None:
    def ask(photo: str, question: str, region: str = "") -> dict[str, Any]:
        """Answer a question about a photo, sent with `handle_file`. The region is a name, circle:x,y,r or a mask."""
        photo, question, region = (str(value or "") for value in (photo, question, region))  # Gradio checks no type
        with as_gradio_error():
            file = page.uploads.take(photo)
            is_mask = region.startswith(UPLOAD_PREFIX)
            chosen = Mask(open_mask(page.uploads.take(region))) if is_mask else parse_region(region, folder=None)
            return page.models.main.read(file).ask(question, chosen).to_dict()

    gr.api(ask, api_name="ask", **PHOTO_QUEUE)
