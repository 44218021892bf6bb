"""What the page can ask of the server. Each action returns the parts of the page that it changes."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, Field

from medvqa.cli.batch import Result, grade_photo, grades_csv, urgency
from medvqa.errors import MedVQAError
from medvqa.files.photo import PhotoSource, open_photo
from medvqa.inference.model import Model
from medvqa.region import parse_region
from medvqa.retina.display import retina_jpeg
from medvqa.retina.view import VIEW_PX, view_of
from medvqa.teaching.cases import EXAMPLES, TeachingCase
from medvqa.teaching.simulation import with_exudates
from medvqa.ui.consultation import DISPLAY_PX, Consultation
from medvqa.ui.render import Slots, data_uri, render_slots
from medvqa.ui.report import report_html, report_json
from medvqa.ui.visits import Visit

MAX_DETAIL_PX = 6000
MAX_TABLE_ROWS = 2000
MAX_CLUSTERS = 30
THUMBNAIL_PX = 144
Coordinate = Annotated[float, Field(ge=-VIEW_PX, le=2 * VIEW_PX)]
Reply = dict[str, Any]  # `slots` of HTML, and perhaps a `picture` or a `file` to save


class Arguments(BaseModel):
    """The arguments of any action. Points and radii are in view pixels."""

    file: bytes = b""
    text: str = ""
    index: int | None = None
    points: list[tuple[Coordinate, Coordinate]] = Field([(0, 0)], min_length=1)
    radius: float = Field(1, gt=0, le=VIEW_PX)
    fresh: bool = False  # a brush stroke that starts a new region
    refusal: str = Field("", max_length=200)  # why the page didn't send a row's file


class Actions:
    def __init__(self, model: Model, cases: tuple[TeachingCase, ...]) -> None:
        self.model = model
        self.cases = cases
        self.case_picture = lru_cache(64)(self._case_picture)
        # These take a file or read a photo, and so queue apart from the quick ones.
        self.slow = {
            "open": self.open,
            "example": self.example,
            "detail": self.detail,
            "mask": self.mask,
            "grade": self.grade,
            "quiz-next": self.quiz_next,
            "quiz-submit": self.quiz_submit,
            "sandbox": self.sandbox,
        }
        self.quick = {
            "ask": _changing(lambda photo, given: photo.ask(given.text)),
            "show": _changing(lambda photo, given: photo.show(given.index)),
            # With no folder, a region can't name a file on the server.
            "region": _changing(lambda photo, given: photo.choose(parse_region(given.text, folder=None))),
            "circle": _changing(lambda photo, given: photo.choose_circle(given.points[0], given.radius)),
            "brush": _changing(lambda photo, given: photo.paint(given.points, given.radius, given.fresh)),
            "correct": _changing(lambda photo, given: photo.correct(given.text, given.points[0])),
            "undo": _changing(lambda photo, given: photo.undo()),
            "report": self.report,
            "report-json": self.report_json,
            "table": self.table,
            "table-csv": self.table_csv,
            "quiz-mark": self.quiz_mark,
        }

    def open(self, visit: Visit, given: Arguments) -> Reply:
        return self._open(visit, given.file)

    def example(self, visit: Visit, given: Arguments) -> Reply:
        case = self.case(given.index)
        return self._open(visit, case.path, case.simulated, case.credit)

    def _open(self, visit: Visit, source: PhotoSource, simulated: bool = False, credit: str = "") -> Reply:
        visit.consultation = None  # even if this one fails, the last eye's answers must go
        visit.consultation = photo = Consultation(self.model, source, simulated, credit)
        return {"slots": _ask_slots(photo), "picture": data_uri(photo.picture)}

    def detail(self, visit: Visit, given: Arguments) -> Reply:
        """The photo at its own resolution. The page sends the file again, since the server never keeps it."""
        view = visit.photo.reading.view
        photo = open_photo(given.file or self.case(given.index).path, full_size=True)
        return {
            "picture": data_uri(retina_jpeg(photo, view, min(MAX_DETAIL_PX, max(DISPLAY_PX, round(view.frame.side)))))
        }

    def mask(self, visit: Visit, given: Arguments) -> Reply:
        visit.photo.choose_mask(given.file)
        return {"slots": _ask_slots(visit.photo)}

    def report(self, visit: Visit, given: Arguments) -> Reply:
        return _saving("medvqa-report.html", report_html(visit.photo, self.model, given.text.strip()))

    def report_json(self, visit: Visit, given: Arguments) -> Reply:
        return _saving("medvqa-report.json", report_json(visit.photo, self.model, given.text.strip()))

    def grade(self, visit: Visit, given: Arguments) -> Reply:
        """Add a row to the table of many photos. `index` is the file's place in the page's list."""
        if given.index == 0:
            visit.grades = []
        if given.index != len(visit.grades):
            raise MedVQAError("The table was deleted while the page was idle, so drop the photos again.")
        if len(visit.grades) >= MAX_TABLE_ROWS:
            raise MedVQAError(f"The page takes {MAX_TABLE_ROWS} photos at a time; `medvqa batch` takes any number.")
        result = Result.failed(given.refusal) if given.refusal else grade_photo(self.model, given.file)
        visit.grades.append((given.text[:255], result))
        return {}

    def table(self, visit: Visit, given: Arguments) -> Reply:
        rows = sorted(enumerate(visit.grades), key=lambda row: (urgency(row[1][1]), row[1][0]))
        return {"slots": render_slots("many.html", rows=rows)}

    def table_csv(self, visit: Visit, given: Arguments) -> Reply:
        if not visit.grades:
            raise MedVQAError("There is no table yet, or it was deleted while the page was idle.")
        return _saving("medvqa-grades.csv", grades_csv(visit.grades).decode())

    def quiz_next(self, visit: Visit, given: Arguments) -> Reply:
        index = visit.quiz.next_case(len(self.cases))
        slots = render_slots("quiz.html", quiz=visit.quiz, case=self.cases[index], outcome=None)
        return {"slots": slots, "picture": data_uri(self.case_picture(index, DISPLAY_PX))}

    def quiz_mark(self, visit: Visit, given: Arguments) -> Reply:
        if visit.quiz.current is None:
            return {}
        visit.quiz.toggle_mark(given.points[0])
        slots = render_slots("quiz.html", quiz=visit.quiz, case=self.cases[visit.quiz.current], outcome=None)
        return {"slots": {name: slots[name] for name in ("quiz_overlay", "quiz_legend")}}

    def quiz_submit(self, visit: Visit, given: Arguments) -> Reply:
        case = self.cases[visit.quiz.open_case]
        if given.index not in (0, 1, 2):
            raise MedVQAError("Choose a grade first.")
        outcome = visit.quiz.submit(int(given.index or 0), case, self.model.read(case.path))
        return {"slots": render_slots("quiz.html", quiz=visit.quiz, case=case, outcome=outcome)}

    def sandbox(self, visit: Visit, given: Arguments) -> Reply:
        """`text` is add, undo or clear."""
        healthy = open_photo(EXAMPLES[0].path)
        clusters = {"add": [*visit.sandbox, given.points[0]], "undo": visit.sandbox[:-1]}.get(given.text, [])
        if len(clusters) > MAX_CLUSTERS:
            raise MedVQAError(f"The sandbox holds {MAX_CLUSTERS} clusters.")
        frame = view_of(healthy).frame
        photo = Consultation(self.model, with_exudates(healthy.pixels, [frame.to_photo(*point) for point in clusters]))
        visit.sandbox = clusters
        slots = render_slots("sandbox.html", photo=photo, layers=photo.layers, credit=EXAMPLES[0].credit)
        return {"slots": slots, "picture": data_uri(photo.picture)}

    def case(self, index: int | None) -> TeachingCase:
        if index is None or not 0 <= index < len(self.cases):
            raise MedVQAError("There is no such example.")
        return self.cases[index]

    def _case_picture(self, index: int, side: int) -> bytes:
        photo = open_photo(self.case(index).path)
        return retina_jpeg(photo, view_of(photo), side)


def _changing(change: Callable[[Consultation, Arguments], None]) -> Callable[[Visit, Arguments], Reply]:
    def action(visit: Visit, given: Arguments) -> Reply:
        change(visit.photo, given)
        return {"slots": _ask_slots(visit.photo)}

    return action


def _ask_slots(photo: Consultation) -> Slots:
    return render_slots("ask.html", photo=photo, layers=photo.layers)


def _saving(name: str, content: str) -> Reply:
    return {"file": {"name": name, "content": content}}
