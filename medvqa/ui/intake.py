"""Taking files into the worklist. The browser first lists them all, so that none can go missing, then sends each."""

import hashlib
import secrets
from dataclasses import replace

import gradio as gr
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from medvqa.errors import MedVQAError
from medvqa.files.paths import is_left_out
from medvqa.files.photo import open_photo
from medvqa.retina.display import retina_jpeg
from medvqa.teaching.quiz import Case
from medvqa.ui.consultation import DISPLAY_PX, ReadPhoto
from medvqa.ui.notes import Notes
from medvqa.ui.page import PHOTO_QUEUE, Page, as_gradio_error
from medvqa.ui.render import data_uri
from medvqa.ui.visits import Visit
from medvqa.ui.worklist import MAX_ROWS, Row, Worklist

MAX_DETAIL_PX = 6000
MAX_NAME_CHARACTERS = 4096
ANOTHER_FILE = "Another file of this name was added. Add this one again, and your work on it comes back."


class Entry(BaseModel):
    """A file as the browser lists it. The fields after `problem` come with a visit that is being restored."""

    key: str = Field(pattern=r"^\w{1,32}$")
    name: str = Field(max_length=MAX_NAME_CHARACTERS)  # with the folders that were dropped
    problem: str = Field("", max_length=200)  # why the browser can't send it
    case: int | None = None
    digest: str = Field("", max_length=64)
    notes: Notes = Notes()
    reviewed: bool = False


class Intake:
    def __init__(self, page: Page) -> None:
        self.page = page
        for quick in (self.list_files, self.lacking):
            gr.api(quick, api_visibility="private", queue=False)
        for call in (self.read_file, self.detail):
            gr.api(call, api_visibility="private", **PHOTO_QUEUE)

    def list_files(self, entries: list, select: str, request: gr.Request) -> list:
        """Give each Entry a row, and put the one with the key `select` in Ask.

        Returns each row's key, which may be that of a row that lacked this file, or None for a system file.
        """
        with as_gradio_error():
            try:
                listed = TypeAdapter(list[Entry]).validate_python(entries)
            except ValidationError:
                raise MedVQAError("The list of files is malformed, so reload the page.") from None
            visit = self.page.visit_of(request)
            with visit.lock:
                worklist = visit.worklist
                rows = _rows_for(
                    [entry for entry in listed if not any(map(is_left_out, entry.name.split("/")))], worklist
                )
                worklist.selected = rows.get(select) or worklist.selected or next(iter(rows.values()), None)
                return [rows[entry.key].key if entry.key in rows else None for entry in listed]

    def lacking(self, request: gr.Request) -> list:
        """The keys of the rows that failed or were dropped."""
        with as_gradio_error():
            return [row.key for row in self.page.visit_of(request).worklist.rows if row.problem]

    def read_file(self, key: str, upload: str, request: gr.Request) -> dict:
        """Read a listed row's upload, or its example. Returns the key of the row that has it, and its digest."""
        with as_gradio_error():
            visit = self.page.visit_of(request)
            file = self.page.uploads.take(upload) if upload else b""
            digest = hashlib.sha256(file).hexdigest()
            with visit.lock:
                row = _row_for_file(visit.worklist, key, digest)
            if row and not row.held:
                self._read(visit, row, file)
            self.page.visits.make_room()
            return {"key": row and row.key, "digest": digest}

    def _read(self, visit: Visit, row: Row, file: bytes) -> None:
        page = self.page
        try:
            if row.case is None:
                photo = ReadPhoto.of(file, page.models.main, page.models.other)
            else:
                photo = read_case(page, page.case(visit, row.case))
            with visit.lock:
                row.hold(photo)
        except MedVQAError as error:
            row.problem = str(error)

    def detail(self, key: str, upload: str, request: gr.Request) -> str:
        """A row's picture at the photo's own resolution. The browser sends the file again, since it is never kept."""
        with as_gradio_error():
            visit = self.page.visit_of(request)
            file = self.page.uploads.take(upload) if upload else b""
            with visit.lock:
                row = visit.worklist.find(key)
                if row is None or (row.case is None and row.digest != hashlib.sha256(file).hexdigest()):
                    raise MedVQAError("That isn't the file of this photo.")
                view = row.consultation.reading.view
                source = file if row.case is None else self.page.case(visit, row.case).source
            side = min(MAX_DETAIL_PX, max(DISPLAY_PX, round(view.frame.side)))
            return data_uri(retina_jpeg(open_photo(source, full_size=True), view, side))


def read_case(page: Page, case: Case) -> ReadPhoto:
    photo = ReadPhoto.of(case.source, page.models.main, page.models.other)
    return replace(photo, simulated=case.simulated, credit=case.credit)


def new_key() -> str:
    return secrets.token_hex(8)


def _rows_for(entries: list[Entry], worklist: Worklist) -> dict[str, Row]:
    """By the entries' keys. A list that wouldn't fit adds nothing."""
    by_key = {row.key: row for row in worklist.rows}
    lacking = {row.path: row for row in worklist.rows if row.problem}
    known = [by_key.get(entry.key) or lacking.pop(entry.name, None) for entry in entries]
    if len(worklist.rows) + known.count(None) > MAX_ROWS:
        raise MedVQAError(f"The list holds {MAX_ROWS} photos, so none was added; `medvqa batch` takes any number.")
    rows = {}
    for entry, row in zip(entries, known, strict=True):
        if row is None:
            row = worklist.add(entry.key, entry.name, entry.case)
            row.digest, row.notes, row.reviewed = entry.digest, entry.notes, entry.reviewed
        row.problem = "" if row.held else entry.problem
        rows[entry.key] = row
    return rows


def _row_for_file(worklist: Worklist, key: str, digest: str) -> Row | None:
    """None if the row has been closed meanwhile."""
    row = worklist.find(key)
    if row is None or row.case is not None:
        return row
    chosen = worklist.selected is row
    twin = next((old for old in worklist.rows if (old.path, old.digest) == (row.path, digest)), None)
    if twin is not row and row.digest and (row.thumbnail or row.notes != Notes()):
        row.problem = "" if row.held else ANOTHER_FILE
        row = twin or worklist.add(new_key(), row.path)
    elif twin and twin is not row:  # the same file, added again
        worklist.remove(row)
        row = twin
    row.digest = digest
    worklist.selected = row if chosen else worklist.selected
    return row
