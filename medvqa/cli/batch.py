"""Answering a table of questions, or grading a folder of photos."""

from __future__ import annotations

import csv
import io
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from medvqa.answers.reading import GRADE_QUESTION, Reading
from medvqa.errors import MedVQAError
from medvqa.files.photo import PhotoSource
from medvqa.files.tables import Row, Table, csv_file, csv_lines, read_table
from medvqa.region import parse_region

if TYPE_CHECKING:
    from medvqa.answers.answer import Answer
    from medvqa.inference.model import Model

SYSTEM_FILES = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Result:
    """The cells that a batch adds to a row."""

    status: str  # answered, declined or error
    answer: str = ""
    confidence: str = ""
    answerability: str = ""
    text: str = ""

    @classmethod
    def of(cls, answer: Answer) -> Result:
        confidence, answerability = (
            "" if score is None else f"{score:.4f}" for score in (answer.confidence, answer.answerability)
        )
        return cls(answer.status, answer.value or "", confidence, answerability, answer.text)

    @classmethod
    def failed(cls, cause: MedVQAError | str) -> Result:
        return cls("error", text=str(cause))


RESULT_COLUMNS = tuple(field.name for field in fields(Result))


@dataclass(frozen=True)
class Task:
    """One row to answer."""

    cells: tuple[str, ...]  # written back as they came
    photo: Path | Result  # a Result where the row is wrong before any photo is read
    question: str = GRADE_QUESTION
    region: str = ""


@dataclass(frozen=True)
class Batch:
    source: Path
    columns: tuple[str, ...]
    tasks: tuple[Task, ...]
    folder: Path  # what masks' paths are relative to
    hidden_files: int = 0


@dataclass(frozen=True)
class Summary:
    statuses: Counter[str]
    resumed: int
    hidden_files: int

    def __str__(self) -> str:
        counts = self.statuses
        text = f"{counts['answered']} answered, {counts['declined']} declined, {counts['error']} failed"
        if self.resumed:
            text += f"; {self.resumed} kept from the earlier run"
        if self.hidden_files:
            text += f"; {self.hidden_files} hidden or system files and folders left out"
        return f"{text}."


def grade_reading(reading: Reading) -> Result:
    return Result.of(reading.ask(GRADE_QUESTION))


def grade_photo(model: Model, source: PhotoSource) -> Result:
    """One photo's row in a table of grades. A file that can't be read gives an `error` row."""
    try:
        return grade_reading(model.read(source))
    except MedVQAError as error:
        return Result.failed(error)


def urgency(result: Result) -> int:
    """Sort key for a table of grades: grade 2, the photos that a person must grade, then grades 1 and 0."""
    order = ("2", "declined", "error", "1", "0")
    key = result.answer or result.status
    return order.index(key) if key in order else len(order)


def grades_csv(grades: Iterable[tuple[str, Result]]) -> bytes:
    """The file that `medvqa batch FOLDER` writes, from (name, result) pairs in any order."""
    ordered = sorted(grades, key=lambda grade: (urgency(grade[1]), grade[0]))
    return csv_file(("image", *RESULT_COLUMNS), ((name, *astuple(result)) for name, result in ordered))


def run_batch(source: Path, out: Path, load_model: Callable[[], Model], *, resume: bool = False) -> Summary:
    """Answer every row of a table, or grade every file under a folder, into the CSV file `out`.

    Rows reach `out` photo by photo, and are put in order at the end. The model loads once the input has been checked.
    """
    batch = _folder_batch(source, out) if source.is_dir() else _table_batch(source)
    _check_output(batch, out)
    results = _earlier_results(batch, out) if resume and out.exists() else {}
    resumed = len(results)
    pending = [index for index in range(len(batch.tasks)) if index not in results]
    answers = _answer_by_photo(load_model(), batch, pending) if pending else iter(())
    _save(batch, results, out)
    try:
        with (
            out.open("ab", buffering=0) as file,
            tqdm(total=len(batch.tasks), initial=resumed, unit="row", disable=None, leave=False) as progress,
        ):
            for finished in answers:
                results.update(finished)
                file.write(csv_lines(_rows(batch, finished)))
                progress.update(len(finished))
    finally:
        _save(batch, results, out)
    return Summary(Counter(result.status for result in results.values()), resumed, batch.hidden_files)


def _table_batch(source: Path) -> Batch:
    table = read_table(source, required=("image", "question"), optional=("region",))
    # A table's own `answer` or `status` column must not be taken for ours.
    columns = tuple(f"input_{name}" if name.casefold() in RESULT_COLUMNS else name for name in table.columns)
    return Batch(source, columns, tuple(_task(table, row) for row in table.rows), table.folder)


def _task(table: Table, row: Row) -> Task:
    if row.problem:
        return Task(row.cells, Result.failed(row.problem))
    region = table.cell(row, "region")
    try:
        if Path(region.strip('"')).suffix[1:2].isalpha():  # a mask's file, and not a name or a circle
            region = str(table.locate(region))
        return Task(row.cells, table.locate(table.cell(row, "image")), table.cell(row, "question"), region)
    except MedVQAError as error:
        return Task(row.cells, Result.failed(error))


def _folder_batch(folder: Path, out: Path) -> Batch:
    paths: list[Path] = []
    hidden = 0
    # A folder that can't be listed, or a link to one, gets a row too, which says that it is no photo.
    for parent, folders, files in os.walk(folder, onerror=lambda error: paths.append(Path(error.filename))):
        left_out = {name for name in folders + files if name.startswith(".") or name.lower() in SYSTEM_FILES}
        hidden += len(left_out)
        folders[:] = [name for name in folders if name not in left_out]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        paths.extend(Path(parent, name) for name in files + links if name not in left_out)
    if out.exists() and _is_answers(out):
        paths = [path for path in paths if not _same_file(path, out)]
    if not paths:
        raise MedVQAError("The folder holds no files.")
    tasks = tuple(Task((path.relative_to(folder).as_posix(),), path) for path in sorted(paths))
    return Batch(folder, ("image",), tasks, folder, hidden)


def _same_file(one: str | Path, other: Path) -> bool:
    try:
        return other.samefile(one)
    except (OSError, ValueError):
        return False


def _check_output(batch: Batch, out: Path) -> None:
    photos = {task.photo for task in batch.tasks if isinstance(task.photo, Path)}
    masks = {batch.folder / task.region for task in batch.tasks if task.region}
    if out.exists() and any(_same_file(path, out) for path in (batch.source, *photos, *masks)):
        raise MedVQAError("The output would overwrite one of the inputs, so give --out another name.")
    if out.suffix.lower() != ".csv":
        raise MedVQAError("The answers are written as CSV, so give --out a name that ends in .csv.")
    if not out.absolute().parent.is_dir():
        raise MedVQAError("The folder for --out doesn't exist.")


def _saved_rows(out: Path) -> list[list[str]]:
    """The complete rows of an earlier output. A run that was killed may have left half of one."""
    try:
        lines, _, _ = out.read_bytes().rpartition(b"\n")
        return list(csv.reader(io.StringIO(lines.decode("utf-8-sig"), newline="")))
    except (OSError, UnicodeDecodeError, csv.Error):
        return []


def _is_answers(out: Path) -> bool:
    return any(tuple(header[-len(RESULT_COLUMNS) :]) == RESULT_COLUMNS for header in _saved_rows(out)[:1])


def _earlier_results(batch: Batch, out: Path) -> dict[int, Result]:
    """Match saved rows by their cells, so that the input may be edited between runs. Failed rows are tried again."""
    header, *rows = _saved_rows(out) or [[]]
    if csv_lines([header]) != csv_lines([(*batch.columns, *RESULT_COLUMNS)]):
        raise MedVQAError("The output to resume has other columns than this batch writes, so give --out another name.")
    width = len(batch.columns)
    saved = {
        csv_lines([row[:width]]): Result(*row[width:])
        for row in rows
        if len(row) == len(header) and row[width] in ("answered", "declined")
    }
    keys = (csv_lines([task.cells]) for task in batch.tasks)
    return {index: saved[key] for index, key in enumerate(keys) if key in saved}


def _rows(batch: Batch, results: dict[int, Result]) -> Iterator[tuple[str, ...]]:
    return ((*batch.tasks[index].cells, *astuple(results[index])) for index in sorted(results))


def _save(batch: Batch, results: dict[int, Result], out: Path) -> None:
    if batch.source.is_dir():
        content = grades_csv((batch.tasks[index].cells[0], result) for index, result in results.items())
    else:
        content = csv_file((*batch.columns, *RESULT_COLUMNS), _rows(batch, results))
    draft = out.with_name(f".{out.name}.{os.getpid()}")  # so that a full disk can't cost the finished rows
    try:
        draft.write_bytes(content)
        draft.replace(out)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise MedVQAError(f"The output can't be written, or is open in a spreadsheet ({error.strerror}).") from None


def _answer_by_photo(model: Model, batch: Batch, pending: Sequence[int]) -> Iterator[dict[int, Result]]:
    """The results of each photo's rows, by their index. A photo is read once, wherever its rows stand."""
    rows_of: dict[Path | Result, list[int]] = defaultdict(list)
    for index in pending:
        rows_of[batch.tasks[index].photo].append(index)
    readings = model.read_each([photo for photo in rows_of if isinstance(photo, Path)])
    for photo, indices in rows_of.items():
        reading = next(readings) if isinstance(photo, Path) else photo
        if isinstance(reading, MedVQAError):
            reading = Result.failed(reading)
        if isinstance(reading, Result):
            yield dict.fromkeys(indices, reading)
        else:
            yield {index: _ask(reading, batch.tasks[index], batch.folder) for index in indices}


def _ask(reading: Reading, task: Task, folder: Path) -> Result:
    try:
        return Result.of(reading.ask(task.question, parse_region(task.region, folder)))
    except MedVQAError as error:
        return Result.failed(error)
