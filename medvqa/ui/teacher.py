"""The teacher's part of the Quiz tab: the cases by their reference grade, with the class's answers to each."""

from dataclasses import dataclass

import gradio as gr

from medvqa.errors import MedVQAError
from medvqa.teaching.classroom import Classroom
from medvqa.teaching.grades import Grade
from medvqa.teaching.quiz import Quiz
from medvqa.ui.ask import Updates, clickable
from medvqa.ui.page import Page
from medvqa.ui.render import render
from medvqa.ui.visits import Visit

ALL = "all"


@dataclass
class Teacher:
    code: str = ""  # as this visitor typed it


def opens_cases(page: Page, table: gr.HTML) -> None:
    """Have a `clickable` table's buttons open cases in Ask. Their data-index is a position in `page.cases`."""

    def open_case(visit: Visit, event: gr.EventData) -> Updates:
        return page.ask.open_case(visit, int(event.index))

    page.on(table.select, open_case, outputs=page.ask.outputs, slow=True, name="open_case")


class TeacherPanel:
    """It also tells the page which cases Ask must hold back from a visitor."""

    def __init__(self, page: Page, classroom: Classroom) -> None:
        self.page, self.classroom = page, classroom
        page.withheld = self._withheld
        if classroom.teacher_code:
            print(f"The teacher's code is {classroom.teacher_code}", flush=True)
        with gr.Accordion("For the teacher", open=False, elem_id="teacher") as panel:
            self.code = gr.Textbox(
                label="Teacher's code",
                info="The command that started the page printed it.",
                type="password",
                submit_btn="Unlock",
                visible=False,
                html_attributes=gr.InputHTMLAttributes(autocomplete="off"),
                elem_id="teacher_code",
            )
            with gr.Column(visible=False) as self.unlocked:
                grades = [("All", ALL), *((grade.label, grade.value) for grade in Grade)]
                self.grade = gr.Radio(grades, value=ALL, label="Reference grade", elem_id="teacher_grade")
                refresh = gr.Button("Refresh the counts", size="md")
                self.table = clickable("teacher_cases")
        outputs = [self.code, self.unlocked, self.table]
        page.on([panel.expand, self.grade.input, refresh.click], self._drawn, [self.grade], outputs, name="teacher")
        page.on(self.code.submit, self._unlock, [self.code, self.grade], outputs, name="teacher_unlock")
        opens_cases(page, self.table)

    def _is_teacher(self, visit: Visit) -> bool:
        return self.classroom.is_teacher(visit.state(Teacher).code)

    def _withheld(self, visit: Visit) -> set[int]:
        if self._is_teacher(visit):
            return set()
        quiz = visit.state(Quiz)
        return {index for index, case in enumerate(self.page.cases) if self.classroom.holds_back(case, quiz)}

    def _unlock(self, visit: Visit, code: str, grade: str) -> Updates:
        if not self.classroom.is_teacher(code):
            raise MedVQAError("That isn't the teacher's code. It changes each time the page is started.")
        visit.state(Teacher).code = code
        return self._drawn(visit, grade)

    def _drawn(self, visit: Visit, grade: str) -> Updates:
        allowed, classroom = self._is_teacher(visit), self.classroom
        # The quiz's own cases come first, in its order.
        cases = dict.fromkeys((*classroom.quiz_cases, *classroom.cases)) if allowed else ()
        rows = [(case, classroom.counts(case)) for case in cases if grade in (ALL, case.reference)]
        return {
            self.code: gr.update(value="", visible=not allowed),
            self.unlocked: gr.update(visible=allowed),
            self.table: render("teacher.html", rows=rows, cases=self.page.cases),
        }
