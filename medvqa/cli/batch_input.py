"""What a batch has to do: the rows of a table of questions, or the files of a folder."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.files.paths import files_under
from medvqa.files.tables import CIRCLE_START, Row, Table, read_table


@dataclass(frozen=True)
class Task:
    """One row to answer."""

    cells: tuple[str, ...]  # written back as they came
    photo: Path | None  # None where the row has a `problem`
    question: str = GRADE_QUESTION
    region: str = ""  # as written
    mask: Path | None = None  # the file that `region` names, if it does
    problem: str = ""


@dataclass(frozen=True)
class Batch:
    source: Path
    columns: tuple[str, ...]
    tasks: tuple[Task, ...]
    folder: Path  # what the rows' paths are relative to
    is_folder: bool = False
    hidden_files: int = 0

    @property
    def inputs(self) -> set[Path]:
        """Every file that the batch reads."""
        return {self.source, *(path for task in self.tasks for path in (task.photo, task.mask) if path)}


def table_batch(source: Path) -> Batch:
    """A task for each row of a CSV or .xlsx file."""
    table = read_table(source, required=("image", "question"), optional=("region",))
    return Batch(source, table.columns, tuple(_task(table, row) for row in table.rows), table.folder)


def _task(table: Table, row: Row) -> Task:
    if row.problem:
        return Task(row.cells, None, problem=row.problem)
    region = table.cell(row, "region")
    try:
        is_file = re.search(r"[./\\]", region) and not CIRCLE_START.match(region)
        mask = table.locate(region) if is_file else None
        return Task(row.cells, table.locate(table.cell(row, "image")), table.cell(row, "question"), region, mask)
    except MedVQAError as error:
        return Task(row.cells, None, problem=str(error))


def folder_batch(folder: Path, is_output: Callable[[Path], bool]) -> Batch:
    """A task to grade each file under a folder, but for what an earlier batch wrote there."""
    paths, hidden = files_under(folder)
    tasks = tuple(Task((path.relative_to(folder).as_posix(),), path) for path in paths if not is_output(path))
    if not tasks:
        raise MedVQAError("The folder holds no files.")
    return Batch(folder, ("image",), tasks, folder, is_folder=True, hidden_files=hidden)
