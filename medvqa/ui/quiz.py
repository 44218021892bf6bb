"""The Quiz tab: a student marks and grades a case, and then sees the reference and the model's answer."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import gradio as gr

from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.retina.display import retina_jpeg
from medvqa.retina.view import view_of
from medvqa.teaching.cases import EXAMPLES
from medvqa.teaching.classroom import Classroom
from medvqa.teaching.grades import MEANINGS, Grade, grade_given
from medvqa.teaching.quiz import Case, Quiz
from medvqa.teaching.review import Review, mark_layers
from medvqa.ui.ask import Updates, clickable
from medvqa.ui.consultation import DISPLAY_PX
from medvqa.ui.page import Page
from medvqa.ui.render import render
from medvqa.ui.teacher import TeacherPanel, opens_cases
from medvqa.ui.viewer import Pick, emptied, retina_viewer, shown
from medvqa.ui.visits import Visit

REMEMBERED_CASES = 130  # all of IDRiD's, at about 0.5 MB each
REMOVE_WITHIN_PX = 14  # of the view when it is not zoomed: a click this near a mark removes it
SHOW_PHOTO = "() => document.getElementById('quiz_photo').scrollIntoView({ block: 'nearest' })"


def build(page: Page) -> None:
    cases = [case for case in page.cases if case not in EXAMPLES] or page.cases
    QuizTab(page, Classroom(cases, page.settings.quiz, page.settings.hold_back))


class QuizTab:
    """Every event draws the tab from the visit's quiz, so whatever was lost on the way, the next one puts it right."""

    def __init__(self, page: Page, classroom: Classroom) -> None:
        self.page, self.classroom = page, classroom
        self._picture = lru_cache(REMEMBERED_CASES)(_picture_of)
        self._reviews = lru_cache(REMEMBERED_CASES)(lambda case: Review.of(case, page.models.main))
        self._reading = threading.Lock()
        with gr.Tab("Quiz", id="quiz", elem_id="quiz") as self.tab:
            # The title of the case that the student sees. It goes with each action, so that none lands on another.
            self.screen = gr.Textbox(visible=False)
            with gr.Row(elem_classes="lesson"):
                with gr.Column(elem_id="quiz_photo") as self.photo:
                    self.viewer = retina_viewer("quiz_viewer", "Opening the first case…")
                with gr.Column(elem_id="quiz_side"):
                    self._lay_out_side()
                    TeacherPanel(page, classroom)
        self.outputs = [self.screen, self.photo, self.viewer, self.progress, self.question, self.choice, self.result]
        self.outputs += [self.next, self.more, self.summary]
        self._wire()

    def _lay_out_side(self) -> None:
        self.progress = gr.HTML(apply_default_css=False, elem_id="quiz_progress")
        with gr.Column(visible=False) as self.question:
            self.choice = gr.Radio(
                [(f"{grade.label}: {meaning}", grade.value) for grade, meaning in MEANINGS.items()],
                label="Your DME risk grade",
                info="First click the hard exudates that you see. Click a mark to remove it.",
                elem_id="quiz_choice",
            )
            # A grade takes two controls, so a stray second tap on Next can't give one.
            self.submit = gr.Button("Submit", variant="primary")
        self.result = gr.HTML(apply_default_css=False, elem_id="quiz_result")
        self.next = gr.Button("Next case", variant="primary", visible=False)
        self.summary = clickable("quiz_summary")
        self.more = gr.Button("More cases", visible=False)

    def _wire(self) -> None:
        page, screen = self.page, [self.screen]
        page.on([self.tab.select, page.opened], self._show, screen, self.outputs, name="quiz")
        page.on(self.viewer.pick, self._mark, screen, self.outputs, name="quiz_mark")
        page.on(self.submit.click, self._submit, [*screen, self.choice], self.outputs, name="quiz_submit")
        page.on(self.next.click, self._next, screen, self.outputs, name="quiz_next")
        page.on(self.more.click, self._more, screen, self.outputs, name="quiz_more")
        gr.on([self.next.click, self.more.click], None, js=SHOW_PHOTO)
        opens_cases(page, self.summary)

    def _quiz_and_case(self, visit: Visit, screen: str) -> tuple[Quiz, Case | None]:
        quiz, case = visit.state(Quiz), self.classroom.case_titled(screen)
        if case:
            self.classroom.resume(quiz, case)
        if not quiz.order:
            self.classroom.start_round(quiz)
        return quiz, case

    def _show(self, visit: Visit, screen: str) -> Any:
        if visit.tab != "quiz" and not screen:
            return gr.skip()
        return self._drawn(self._quiz_and_case(visit, screen)[0], screen)

    def _mark(self, visit: Visit, screen: str, event: gr.EventData) -> Updates:
        (quiz, case), pick = self._quiz_and_case(visit, screen), Pick.of(event)
        if case:
            quiz.toggle_mark(case, pick.point, REMOVE_WITHIN_PX / pick.zoom)
        return self._drawn(quiz, screen)

    def _submit(self, visit: Visit, screen: str, choice: str | None) -> Updates:
        quiz, case = self._quiz_and_case(visit, screen)
        if case and case not in quiz.attempts:
            if choice is None:
                raise MedVQAError("Choose a grade first.")
            if review := _unless_unreadable(self._review, case, quiz):
                self.classroom.answer(quiz, case, Grade(choice), grade_given(review.answer))
        return self._drawn(quiz, screen)

    def _next(self, visit: Visit, screen: str) -> Updates:
        quiz, case = self._quiz_and_case(visit, screen)
        if case:
            quiz.move_on(case)
        return self._drawn(quiz, screen)

    def _more(self, visit: Visit, screen: str) -> Updates:
        self.classroom.start_round(quiz := visit.state(Quiz))
        return self._drawn(quiz, screen)

    def _review(self, case: Case) -> Review:
        with self._reading:  # a class that answers one case together has it read once
            return self._reviews(case)

    def _drawn(self, quiz: Quiz, screen: str) -> Updates:
        case = quiz.current
        attempt = quiz.attempts.get(case) if case else None
        review = _unless_unreadable(self._review, attempt.case, quiz) if attempt else None
        picture = _unless_unreadable(self._picture, case, quiz) if case else None
        more = 0 if case else len(self.classroom.next_round(quiz))
        onward = "See the summary" if quiz.position == len(quiz.order) - 1 else "Next case"
        updates = {
            self.screen: case.title if case else "",
            self.photo: gr.update(visible=bool(case)),
            self.viewer: emptied(""),
            self.progress: render("quiz_progress.html", quiz=quiz, only_simulated=self.classroom.only_simulated),
            self.question: gr.update(visible=bool(picture and not attempt)),
            self.result: render("quiz_result.html", attempt=attempt, review=review, problem=quiz.problem),
            self.next: gr.update(value=onward if attempt else "Skip this case", visible=bool(attempt or quiz.problem)),
            self.summary: "" if case else render("quiz_summary.html", quiz=quiz, cases=self.page.cases),
            self.more: gr.update(value=f"{more} more case{'s' * (more != 1)}", visible=bool(more)),
        }
        if case and picture:
            is_new = screen != case.title
            layers = [*(review.layers if review else []), *mark_layers(quiz.marks)]
            tags = ["Simulated"] if case.simulated else []
            updates[self.viewer] = shown(layers, picture if is_new else None, tags, case.credit)
            if is_new:
                updates[self.choice] = gr.update(value=None)
        return updates


def _unless_unreadable[Result](read: Callable[[Case], Result], case: Case, quiz: Quiz) -> Result | None:
    """A file that was sound at the start may have gone since, and that must not trap the student."""
    try:
        return read(case)
    except MedVQAError as error:
        quiz.problem = str(error)
        return None


def _picture_of(case: Case) -> bytes:
    photo = open_photo(case.source)
    return retina_jpeg(photo, view_of(photo), DISPLAY_PX)
