"""The Sandbox tab: a student places lesions on a healthy eye, and sees the rule's grade beside the model's."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import gradio as gr

from medvqa.answers.query import Finding
from medvqa.teaching.sandbox import PAINTERS, Placed, Trial
from medvqa.teaching.simulation import HEALTHY_CREDIT
from medvqa.ui.consultation import DISPLAY_PX
from medvqa.ui.page import Page
from medvqa.ui.render import render
from medvqa.ui.viewer import Pick, retina_viewer, shown
from medvqa.ui.visits import Visit


@dataclass
class Sandbox:
    trial: Trial | None = None  # None while nothing is placed

    @property
    def placed(self) -> tuple[Placed, ...]:
        return self.trial.placed if self.trial else ()


def build(page: Page) -> None:
    with gr.Tab("Sandbox", id="sandbox", elem_id="sandbox") as tab, gr.Row(elem_classes="lesson"):
        with gr.Column():
            viewer = retina_viewer("sandbox_viewer", "Reading the healthy photo…")
        with gr.Column():
            grades = gr.HTML(apply_default_css=False, elem_id="sandbox_grades")
            kind = gr.Radio(
                [(finding.replace("_", " ").capitalize(), finding.value) for finding in PAINTERS],
                value=Finding.HARD_EXUDATES.value,
                label="A click on the photo places",
                info="Predict the grade first.",
            )
            with gr.Row():
                undo = gr.Button("Undo", size="md", min_width=60, interactive=False, elem_classes="repeats")
                clear = gr.Button("Clear", size="md", min_width=60, interactive=False)
    outputs = [viewer, grades, undo, clear]

    @cache
    def healthy() -> Trial:
        return Trial.of((), page.models.main, DISPLAY_PX)

    def drawn(visit: Visit) -> Any:
        if visit.tab != "sandbox":
            return gr.skip()
        trial = visit.state(Sandbox).trial or healthy()
        buttons = [gr.update(interactive=bool(trial.placed)) for _ in (undo, clear)]
        photo = shown(trial.layers, trial.picture, ["Simulated"], HEALTHY_CREDIT, keep_zoom=True)
        return photo, render("sandbox.html", trial=trial), *buttons

    def holding(visit: Visit, placed: tuple[Placed, ...]) -> Any:
        visit.state(Sandbox).trial = Trial.of(placed, page.models.main, DISPLAY_PX) if placed else None
        return drawn(visit)

    def place(visit: Visit, finding: str, event: gr.EventData) -> Any:
        return holding(visit, (*visit.state(Sandbox).placed, Placed(Finding(finding), Pick.of(event).point)))

    page.on([tab.select, page.opened], drawn, outputs=outputs, name="sandbox")
    reading: dict[str, Any] = {"outputs": outputs, "slow": True, "trigger_mode": "multiple"}  # no click is dropped
    page.on(viewer.pick, place, [kind], name="sandbox_place", **reading)
    page.on(undo.click, lambda visit: holding(visit, visit.state(Sandbox).placed[:-1]), name="sandbox_undo", **reading)
    page.on(clear.click, lambda visit: holding(visit, ()), name="sandbox_clear", **reading)
