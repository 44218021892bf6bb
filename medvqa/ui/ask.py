"""The Ask tab: the selected photo of the worklist, its tools and its answers."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import gradio as gr

from medvqa.answers.query import LESIONS, Finding
from medvqa.answers.wording import NAMES, SUGGESTIONS
from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.region import REGION_NAMES
from medvqa.retina.view import view_of
from medvqa.ui.browser import Browser
from medvqa.ui.consultation import Consultation
from medvqa.ui.intake import new_key, read_case
from medvqa.ui.notes import MAX_LABEL_CHARACTERS
from medvqa.ui.page import Page
from medvqa.ui.render import render
from medvqa.ui.viewer import Pick, emptied, retina_viewer, shown
from medvqa.ui.visits import Visit
from medvqa.ui.worklist import Row, thumbnail_of

CORRECTIONS = ("move fovea", "move disc", "dismiss lesion", "add lesion")
BRUSH_SHARE = 0.4  # of the size control, which is a circle's radius
POINTER_PX = 6
EXAMPLE_BUTTONS = 3
EXAMPLE_PX = 144
REGION_QUESTION = "Are there hard exudates in this region?"
NO_PHOTO = "Drop colour fundus photographs or a folder here, or try an example."
# A click on anything with data-index inside a gr.HTML becomes its `select` event.
SELECTS = """element.addEventListener("click", ({ target }) => {
  const data = target.closest("[data-index], [data-zoom-to]")?.dataset;
  if (data?.zoomTo) document.querySelector("#ask_viewer .viewer").viewer.zoomTo(data.zoomTo.split(",").map(Number));
  else if (data) trigger("select", { index: data.index === "" ? null : +data.index, question: data.question ?? "" });
});"""
SET_POINTER = f"""(tool, size) => {{
  const radius = {{ circle: size, brush: {BRUSH_SHARE} * size }}[tool] ?? {POINTER_PX};
  document.querySelector("#ask_viewer .viewer").viewer.setPointer(radius, tool === "brush");
}}"""
Updates = dict[Any, Any]


def build(page: Page) -> None:
    page.ask = AskTab(page)


def add_buttons() -> None:
    for title, picker, variant in (("Add photos", "photo_files", "primary"), ("Add a folder", "folder_files", None)):
        button = gr.Button(title, variant=variant or "secondary", size="md", min_width=60)  # type: ignore[arg-type]
        button.click(None, js=f"() => document.getElementById('{picker}').click()")


class AskTab:
    """`outputs` are the components that `drawn` and `open_case` update."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self._example_picture = lru_cache(EXAMPLE_BUTTONS * 4)(self._draw_example)
        # Which photo the user sees. It goes with each action, so that none lands on another photo.
        self.screen = gr.Textbox(visible=False, container=False, render=False, elem_id="screen")
        with gr.Tab("Ask", id="ask", elem_id="ask", render_children=True) as self.tab, gr.Row(elem_id="ask_layout"):
            self.screen.render()
            with gr.Column(elem_id="ask_tools"):
                self._lay_out_tools()
            with gr.Column(elem_id="ask_photo"):
                self._lay_out_photo()
            with gr.Column(elem_id="ask_dialogue"):
                self._lay_out_dialogue()
        self.outputs = [
            *(self.screen, page.browser.component, page.tabs, self.viewer, self.heading, self.previous, self.next),
            *(self.grade, self.history, self.question, self.region_bar, self.region_words, self.region_name),
            *(self.undo, self.label),
        ]
        self._wire_list()
        self._wire_photo()

    def _lay_out_tools(self) -> None:
        with gr.Column(elem_id="ask_source"):
            with gr.Row():
                add_buttons()
            self.examples = clickable("examples")
            more = len(self.page.cases) > EXAMPLE_BUTTONS
            self.more_examples = gr.Dropdown(
                [], label="More examples", visible=more, allow_custom_value=True, elem_id="more_examples"
            )
        with gr.Column(elem_id="ask_pointer", elem_classes="needs-photo"):
            tools = [(tool.capitalize(), tool) for tool in ("circle", "brush", *CORRECTIONS)]
            self.tool = gr.Radio(tools, value="circle", label="A click on the photo", elem_id="tool")
            self.size = gr.Slider(10, 250, 90, step=1, label="Size", buttons=[], elem_id="size")
            kinds = [(NAMES[finding].capitalize(), finding.value) for finding in LESIONS]
            self.kind = gr.Dropdown(kinds, label="Kind of lesion", filterable=False, elem_id="kind")
            self.undo = gr.Button("Undo", size="md", interactive=False, elem_id="undo")
        with gr.Row(elem_id="ask_region", elem_classes="needs-photo"):
            names = [("Whole photo" if name == "whole" else name.capitalize(), name) for name in REGION_NAMES]
            self.region_name = gr.Dropdown(names, label="Region", filterable=False, min_width=60, elem_id="region_name")
            mask = gr.Button("Mask…", size="md", scale=0, min_width=70)
            mask.click(None, js="() => document.getElementById('mask_file').click()")
        with gr.Column(elem_id="ask_record", elem_classes="needs-photo"):
            self.label = gr.Textbox(
                label="Case label",
                interactive=True,
                placeholder="Optional",
                max_lines=1,
                max_length=MAX_LABEL_CHARACTERS,
                html_attributes=gr.InputHTMLAttributes(autocomplete="off", spellcheck=False),
                elem_id="case_label",
            )
            with gr.Row():
                self.report = gr.Button("Report", size="md", min_width=60)
                self.json = gr.Button("JSON", size="md", min_width=60)

    def _lay_out_photo(self) -> None:
        with gr.Row(elem_id="ask_bar"):
            step: dict[str, Any] = {"size": "md", "scale": 0, "min_width": 60, "interactive": False}
            self.previous = gr.Button("Previous", elem_classes="repeats", **step)
            self.heading = gr.HTML(apply_default_css=False, elem_id="ask_name")
            self.next = gr.Button("Next", elem_classes="repeats", **step)
        self.viewer = retina_viewer("ask_viewer", NO_PHOTO)

    def _lay_out_dialogue(self) -> None:
        self.grade = clickable("ask_grade")
        with gr.Row(visible=False, elem_id="region_bar") as self.region_bar:
            self.region_words = gr.HTML(apply_default_css=False)
            self.clear_region = gr.Button("Clear region", size="sm", scale=0, min_width=110)
        with gr.Column(elem_id="ask_question", elem_classes="needs-photo"):
            self.question = gr.Textbox(
                label="Question",
                show_label=False,
                placeholder="Ask about this photo",
                submit_btn="Ask",
                max_lines=1,
                html_attributes=gr.InputHTMLAttributes(autocomplete="off", spellcheck=False),
                elem_id="question",
            )
            with gr.Row(elem_id="suggestions"):
                self.suggestions = [
                    gr.Button(text, size="sm", elem_classes="needs-region" if text == REGION_QUESTION else None)
                    for text in dict.fromkeys((REGION_QUESTION, *SUGGESTIONS))
                ]
        self.history = clickable("ask_history")

    def _wire_list(self) -> None:
        """What changes which photo is shown."""
        page, browser = self.page, self.page.browser.component
        page.on(page.opened, self._restore, outputs=self.outputs, name="restore")
        page.on([self.tab.select, browser.listed], self._refresh, [self.screen], self.outputs, name="refresh")
        page.on(browser.progress, self._refresh, [self.screen], self.outputs, trigger_mode="always_last")
        examples = [self.examples, self.more_examples]
        page.on([page.opened, self.tab.select], self._list_examples, outputs=examples, name="examples")

        def open_example(visit: Visit, event: gr.EventData) -> Updates:
            return self.open_case(visit, int(event.index))

        def open_listed(visit: Visit, index: int | str | None) -> Any:
            return self.open_case(visit, index) if isinstance(index, int) else gr.skip()

        page.on(self.examples.select, open_example, outputs=self.outputs, slow=True, name="example")
        page.on(self.more_examples.select, open_listed, [self.more_examples], self.outputs, slow=True)
        for button, step in ((self.previous, -1), (self.next, 1)):

            def move(visit: Visit, screen: str, step: int = step) -> Updates:
                if _row_on(screen, visit):
                    visit.worklist.selected = visit.worklist.neighbour(step) or visit.worklist.selected
                return self.drawn(visit)

            page.on(button.click, move, [self.screen], self.outputs, name=button.value.lower())
        page.on(browser.labelled, _set_label, [self.screen], [browser], name="label")

    def _wire_photo(self) -> None:
        """What is done to the photo that is shown."""
        browser = self.page.browser.component
        gr.on([self.tool.change, self.size.change], None, [self.tool, self.size], js=SET_POINTER)
        self._acts("pick", self.viewer.pick, self._pick, [self.tool, self.size, self.kind])
        self._acts("resize", self.size.input, self._resize, [self.tool, self.size], trigger_mode="always_last")
        self._acts("region", self.region_name.input, self._name_region, [self.region_name])
        self._acts("clear_region", self.clear_region.click, lambda photo, _: photo.choose(""))
        self._acts("mask", browser.mask, lambda photo, event: photo.choose_mask(self.page.uploads.take(event.upload)))
        self._acts("undo", self.undo.click, lambda photo, _: photo.undo())
        self._acts("question", self.question.submit, self._submit, [self.question])
        clicks = [button.click for button in self.suggestions]
        self._acts("suggestion", clicks, lambda photo, event: photo.ask(event.target.value))
        self._acts("show", [self.grade.select, self.history.select], self._select)
        self._acts("report", self.report.click, lambda photo, _: self._save(photo, "html"))
        self._acts("report_json", self.json.click, lambda photo, _: self._save(photo, "json"))

    def _acts(
        self,
        name: str,
        triggers: Any,
        change: Callable[..., Updates | None],
        inputs: Sequence[Any] = (),
        **options: Any,
    ) -> None:
        """Call `change(consultation, event, *inputs)` on the photo that the user sees, then draw it again."""

        def act(visit: Visit, screen: str, *values: Any, event: gr.EventData) -> Updates:
            if visit.worklist.selected is None:
                raise MedVQAError("Open a photo first.")
            if (row := _row_on(screen, visit)) is None:  # the list has moved on since
                return self.drawn(visit)
            corrections = len(row.notes.corrections)
            further = change(row.consultation, event, *values)
            if len(row.notes.corrections) != corrections:
                row.regrade()
            return self.drawn(visit, screen) | (further or {})

        self.page.on(triggers, act, [self.screen, *inputs], self.outputs, name=name, **options)

    def _pick(self, photo: Consultation, event: gr.EventData, tool: str, size: float, kind: str) -> None:
        pick = Pick.of(event)
        if tool == "circle":
            photo.choose_circle(pick.point, size)
        elif tool == "brush":
            photo.paint(pick.points, BRUSH_SHARE * size)
        else:
            photo.correct(tool, pick.point, Finding(kind))

    def _resize(self, photo: Consultation, _: gr.EventData, tool: str, size: float) -> None:
        if tool == "circle":
            photo.resize_circle(size)

    def _name_region(self, photo: Consultation, _: gr.EventData, name: str | None) -> None:
        if name and name != (photo.notes.region or "whole"):
            photo.choose(name)

    def _submit(self, photo: Consultation, _: gr.EventData, question: str) -> Updates:
        # Enter pressed twice sends the question again before the box is emptied, or sends the emptied box.
        if question and not photo.was_just_asked(question):
            photo.ask(question)
        return {self.question: gr.update(value="")}

    def _select(self, photo: Consultation, event: gr.EventData) -> None:
        """An answer, the grade, or a question that an answer offers."""
        if event.question:
            photo.ask(str(event.question))
        else:
            photo.show(event.index)

    def _save(self, photo: Consultation, suffix: str) -> Updates:
        return {self.page.browser.component: self.page.browser.saving_report([(1, photo)], suffix)}

    def open_case(self, visit: Visit, index: int) -> Updates:
        """Put `page.cases[index]` in the worklist and show it. It reads a photo, so wire it with `slow=True`."""
        case, worklist = self.page.case(visit, index), visit.worklist
        row = next((row for row in worklist.rows if row.case == index), None)
        if row is None or not row.held:
            photo = read_case(self.page, case)
            row = row or worklist.add(new_key(), case.title, index)
            row.hold(photo)
        return self.open_row(visit, row)

    def open_row(self, visit: Visit, row: Row) -> Updates:
        visit.worklist.selected, visit.tab = row, "ask"
        return self.drawn(visit) | {self.page.tabs: gr.update(selected="ask")}

    def _restore(self, visit: Visit) -> Updates:
        return self.drawn(visit) | {self.page.tabs: gr.update(selected=visit.tab)}

    def _refresh(self, visit: Visit, screen: str) -> Updates:
        row = visit.worklist.selected
        if screen != _screen_of(row) or (row and not row.held) or (row and not row.reviewed and visit.tab == "ask"):
            return self.drawn(visit, screen)
        return self._drawn_bar(visit)

    def drawn(self, visit: Visit, screen: str = "") -> Updates:
        """Updates that show the selected row. The picture and the text boxes are left alone if `screen` shows it."""
        row, photo = visit.worklist.selected, visit.worklist.current
        notes = photo.notes if photo else None
        if row and photo and visit.tab == "ask":
            row.reviewed = True
        region, corrections = (notes.region, notes.corrections) if notes else ("", [])
        undo = f"Undo “{corrections[-1].action}” ({len(corrections)})" if corrections else "Undo"
        is_new = screen != _screen_of(row)
        updates = self._drawn_bar(visit) | {
            self.screen: _screen_of(row),
            self.page.browser.component: self.page.browser.keeping(row),
            self.grade: render("grade.html", photo=photo, row=row),
            self.history: render("history.html", photo=photo),
            self.region_bar: gr.update(visible=bool(region)),
            self.region_words: render("region.html", photo=photo),
            self.region_name: region if region in REGION_NAMES else None if region else "whole",
            self.undo: gr.update(value=undo, interactive=bool(corrections)),
        }
        if is_new:
            updates[self.label] = row.notes.label if row else ""
        if photo:
            tags = ["Simulated"] if photo.photo.simulated else []
            updates[self.viewer] = shown(photo.layers, photo.picture if is_new else None, tags, photo.photo.credit)
        else:
            reading = "Reading the photo…" if self.page.models.ready else "Loading the model, then reading the photo…"
            updates[self.viewer] = emptied((row.problem or reading) if row else NO_PHOTO)
        return updates

    def _drawn_bar(self, visit: Visit) -> Updates:
        worklist = visit.worklist
        return {
            self.heading: render("heading.html", worklist=worklist, row=worklist.selected),
            self.previous: gr.update(interactive=worklist.neighbour(-1) is not None),
            self.next: gr.update(interactive=worklist.neighbour(1) is not None),
        }

    def _list_examples(self, visit: Visit) -> tuple[str, Any]:
        withheld = self.page.withheld(visit)
        offered = [(case.title, index) for index, case in enumerate(self.page.cases) if index not in withheld]
        buttons = [(title, index, self._example_picture(index)) for title, index in offered[:EXAMPLE_BUTTONS]]
        return render("examples.html", examples=buttons), gr.update(choices=offered, value=None)

    def _draw_example(self, index: int) -> bytes:
        try:
            return thumbnail_of(view_of(open_photo(self.page.cases[index].source)).pixels, EXAMPLE_PX)
        except MedVQAError:  # its file has gone; a click on it says so
            return b""


def clickable(elem_id: str) -> gr.HTML:
    template = '<div aria-live="polite">${value}</div>'
    return gr.HTML(html_template=template, js_on_load=SELECTS, apply_default_css=False, elem_id=elem_id)


def _screen_of(row: Row | None) -> str:
    return "none" if row is None else f"{row.key} {'held' if row.held else 'lacking'}"


def _row_on(screen: str, visit: Visit) -> Row | None:
    """The selected row, if it is the one that `screen` shows."""
    row = visit.worklist.selected
    return row if row and (screen or "").startswith(f"{row.key} ") else None


def _set_label(visit: Visit, screen: str, event: gr.EventData) -> Any:
    if row := visit.worklist.find((screen or "").partition(" ")[0]):
        row.notes.label = " ".join(str(event.text).split())[:MAX_LABEL_CHARACTERS]
    return Browser.keeping(row) if row and row is visit.worklist.selected else gr.skip()
