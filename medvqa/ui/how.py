"""The How it works tab: the open photo and question at each step, and then the checkpoint's own figures."""

from functools import cache
from typing import Any

import cv2
import gradio as gr
import numpy as np

from medvqa.answers.grounded_reading import GroundedReading
from medvqa.answers.layer import FINDING_COLOURS
from medvqa.answers.query import LOOK_ALIKES
from medvqa.answers.wording import NAMES
from medvqa.retina.display import masked_jpeg
from medvqa.teaching import steps
from medvqa.teaching.cases import EXAMPLES
from medvqa.teaching.glossary import about_data, terms_in
from medvqa.ui.consultation import Consultation
from medvqa.ui.page import Page
from medvqa.ui.render import render
from medvqa.ui.report import LIMITS
from medvqa.ui.visits import Visit

PICTURE_PX = 640


def build(page: Page) -> None:
    with gr.Tab("How it works", id="how", elem_id="how") as tab, gr.Column(elem_classes="sheet"):
        followed = gr.HTML(
            "<p>Following the photo through the model…</p>", apply_default_css=False, elem_id="how_steps"
        )
        figures = gr.HTML(apply_default_css=False, elem_id="how_figures")

    @cache
    def example() -> str:
        return _steps(page, Consultation.open(page.models.main, EXAMPLES[-1].source), is_example=True)

    def drawn(visit: Visit) -> Any:
        if visit.tab != "how":
            return gr.skip()
        photo = visit.worklist.current
        return _steps(page, photo, is_example=False) if photo else example(), _figures(page)

    page.on([tab.select, page.opened], drawn, outputs=[followed, figures], name="how")


def _steps(page: Page, photo: Consultation, is_example: bool) -> str:
    model: Any = page.models.main
    view, findings = photo.reading.view, photo.reading.findings
    grounded = isinstance(photo.reading, GroundedReading)
    pictures: dict[str, np.ndarray | None] = {"view": view.pixels}
    colours = {}
    if grounded:
        pictures["normalised"] = steps.normalised_retina(view)
    if findings:
        colours = {finding: FINDING_COLOURS[finding] for finding in findings.margins}
        pictures["lesions"] = steps.lesion_map(view, findings, colours)
        pictures["readability"] = steps.readability_map(view, findings)
    size = (PICTURE_PX, PICTURE_PX)
    return render(
        "how_steps.html",
        model=model,
        photo=photo,
        grounded=grounded,
        is_example=is_example,
        pictures={
            name: masked_jpeg(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), view, anonymous=False)
            for name, pixels in pictures.items()
            if pixels is not None
        },
        lesion_key={NAMES[finding].capitalize(): colour for finding, colour in colours.items()},
        has_look_alikes=any(finding in colours for finding in LOOK_ALIKES),
        readability_key={"Readable": steps.READABLE_COLOUR, "Unreadable": steps.UNREADABLE_COLOUR},
        words=model.questions.tagged(photo.shown.question) if grounded else [],
        tags_words=grounded and len(model.description["config"].get("word_tags", ())) > 1,  # not only "filler"
    )


def _figures(page: Page) -> str:
    about = page.models.main.description
    results = about.get("results", [])
    by_data: dict[str, list[dict[str, str]]] = {}
    for row in results:
        by_data.setdefault(row["data"], []).append(row)
    return render(
        "how_figures.html",
        about=about,
        data_sets=[(name, about_data(name), rows) for name, rows in by_data.items()],
        terms=terms_in(row["measure"] for row in results),
        limits=LIMITS,
    )
