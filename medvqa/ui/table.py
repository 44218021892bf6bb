"""The Worklist tab: every open photo in a table, which can be saved, and the report of several photos."""

import html
from collections.abc import Iterator
from typing import Any

import gradio as gr

from medvqa.errors import MedVQAError
from medvqa.ui.ask import Updates, add_buttons
from medvqa.ui.page import Page
from medvqa.ui.render import parts, render
from medvqa.ui.report import NumberedPhoto, Unread
from medvqa.ui.visits import Visit
from medvqa.ui.worklist import Row

MAX_REPORT_PHOTOS = 100
# Heading, Gradio's type of cell, and width.
COLUMNS = (
    ("#", "number", "4%"),
    ("Photo", "html", "6%"),
    ("File", "html", "23%"),
    ("Grade", "html", "10%"),
    ("Retinopathy", "html", "11%"),
    ("Eye", "str", "6%"),
    ("Review", "str", "9%"),
    ("Reason", "html", "31%"),
)
CONFIRM_CLOSE = """(numbers) => {
  const which = numbers?.length ? "the chosen photos" : "all photos";
  return [confirm(`Close ${which}? Their questions and corrections are deleted.`) ? (numbers ?? []) : null];
}"""


def build(page: Page) -> None:
    WorklistTab(page)


class WorklistTab:
    def __init__(self, page: Page) -> None:
        self.page = page
        with gr.Tab("Worklist", id="worklist", elem_id="worklist") as self.tab:
            self._lay_out()
        browser, ask = page.browser.component, page.ask
        drawn = [self.table, self.summary, self.retry, self.chosen]
        page.on([self.tab.select, page.opened], self._drawn, outputs=drawn, name="worklist")
        page.on(browser.progress, self._drawn, outputs=drawn, trigger_mode="always_last")
        page.on(browser.listed, self._listed, outputs=[*drawn, page.tabs])
        page.on([self.sort.click, browser.settled], self._sort, outputs=[*drawn, *ask.outputs], name="sort")
        page.on(self.table.select, self._open, outputs=ask.outputs, name="open")
        page.on(self.close.click, self._close, [self.chosen], [*drawn, *ask.outputs], name="close", js=CONFIRM_CLOSE)
        page.on(self.csv.click, self._save_table, outputs=[browser], name="table")
        for button, suffix in ((self.report, "html"), (self.json, "json")):

            def save(visit: Visit, numbers: list[int], suffix: str = suffix) -> Any:
                return self._save_report(visit, numbers, suffix)

            page.on(button.click, save, [self.chosen], [browser], name=f"reports_{suffix}")
        self.retry.click(None, js="() => document.dispatchEvent(new Event('medvqa-retry'))")

    def _lay_out(self) -> None:
        with gr.Row(elem_id="worklist_top"):
            add_buttons()
            self.summary = gr.HTML(apply_default_css=False, elem_id="worklist_summary")
            self.retry = gr.Button("Retry", size="md", visible=False, min_width=60)
            self.sort = gr.Button("Most urgent first", size="md", min_width=60)
            self.csv = gr.Button("Save the table", size="md", min_width=60)
        headings, kinds, widths = zip(*COLUMNS, strict=True)
        self.table = gr.Dataframe(
            headers=list(headings),
            datatype=list(kinds),
            column_widths=list(widths),
            type="array",
            label="Open photos",
            show_label=False,
            interactive=False,
            wrap=True,
            buttons=[],
            latex_delimiters=[],
            elem_id="worklist_table",
        )
        with gr.Row(elem_id="worklist_bottom"):
            self.chosen = gr.Dropdown(
                [],
                multiselect=True,
                allow_custom_value=True,  # so that Gradio needn't remember the choices
                label="Photos to report or close (all, if none is chosen)",
                elem_id="chosen",
            )
            self.report = gr.Button("Report", size="md", min_width=60)
            self.json = gr.Button("JSON", size="md", min_width=60)
            self.close = gr.Button("Close", size="md", variant="stop", min_width=60)

    def _drawn(self, visit: Visit) -> Any:
        """Nothing is sent while the tab is hidden: a long table is a megabyte."""
        if visit.tab != "worklist":
            return {self.summary: gr.skip()}
        worklist = visit.worklist
        return {
            self.table: [_cells(row, row is worklist.selected) for row in worklist.rows],
            self.summary: render("summary.html", rows=worklist.rows),
            self.retry: gr.update(visible=any(row.problem for row in worklist.rows)),
            self.chosen: gr.update(choices=[(f"{row.number}. {row.name}", row.number) for row in worklist.rows]),
        }

    def _listed(self, visit: Visit, event: gr.EventData) -> Updates:
        """One file opens in Ask, unless it was dropped on the table. Several are shown in the table."""
        visit.tab = "worklist" if event.count > 1 or visit.tab == "worklist" else "ask"
        return self._drawn(visit) | {self.page.tabs: gr.update(selected=visit.tab)}

    def _sort(self, visit: Visit) -> Updates:
        worklist = visit.worklist
        worklist.sort()
        if visit.tab == "worklist" and worklist.selected and not worklist.selected.reviewed:
            worklist.selected = next(row for row in worklist.rows if not row.reviewed)
        return self._drawn(visit) | self.page.ask.drawn(visit)

    def _open(self, visit: Visit, event: gr.EventData) -> Any:
        # By its number, since the user may have sorted the table by a column.
        number = event.row_value[0]
        return self.page.ask.open_row(visit, visit.worklist.numbered(int(number))) if number else gr.skip()

    def _close(self, visit: Visit, numbers: list[int] | None) -> Any:
        if numbers is None:  # the user thought better of it
            return gr.skip()
        worklist = visit.worklist
        for row in _chosen(visit, numbers):
            worklist.remove(row)
        updates = self._drawn(visit) | self.page.ask.drawn(visit)
        updates[self.chosen] = updates.get(self.chosen, gr.update()) | {"value": []}
        keys = [row.key for row in worklist.rows]
        return updates | {self.page.browser.component: self.page.browser.keeping(worklist.selected, keys)}

    def _save_table(self, visit: Visit) -> Any:
        _chosen(visit, [])
        return self.page.browser.saving("medvqa-grades.csv", visit.worklist.csv().decode())

    def _save_report(self, visit: Visit, numbers: list[int], suffix: str) -> Any:
        rows = _chosen(visit, numbers)
        if len(rows) > MAX_REPORT_PHOTOS:
            raise MedVQAError(f"A report holds {MAX_REPORT_PHOTOS} photos, so choose some of them.")

        def each() -> Iterator[NumberedPhoto]:
            for row in rows:
                photo = row.consultation if row.held else Unread(row.notes.label, row.problem or row.result.text)
                yield row.number, photo
                self.page.visits.make_room()

        return self.page.browser.saving_report(each(), suffix)


def _chosen(visit: Visit, numbers: list[int] | None) -> list[Row]:
    if not visit.worklist.rows:
        raise MedVQAError("Add some photos first.")
    return [visit.worklist.numbered(number) for number in numbers] if numbers else list(visit.worklist.rows)


def _cells(row: Row, selected: bool) -> list[Any]:
    """In the order of COLUMNS. Text is sent as escaped HTML, so that no name is taken for markup."""
    review = "Corrected" if row.notes.corrections else "Reviewed" if row.reviewed else ""
    reason = "" if row.waiting else row.problem or row.result.text.split("? ", 1)[-1]
    return [
        row.number,
        str(parts.thumbnail(row)),
        str(parts.file_name(row, selected)),
        str(parts.grade_pill(row)),
        str(parts.retinopathy(row.result)),
        row.eye.capitalize(),
        review,
        f'<span class="reason">{html.escape(reason)}</span>',
    ]
