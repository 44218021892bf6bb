"""A batch's table of results: writing it as the rows finish, and reading it back to resume."""

import csv
import io
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from medvqa.cli.batch_input import Batch
from medvqa.errors import MedVQAError
from medvqa.files.limits import read_file
from medvqa.files.tables import csv_file, csv_lines
from medvqa.files.writing import write_file
from medvqa.results import ANSWER_COLUMNS, GRADE_COLUMNS, Result, urgency

# What a row was made from. They are named so that no column of a user's, such as a camera's `model`, is displaced.
MODEL_COLUMN, CHECKSUM_COLUMN = "medvqa_model", "medvqa_checksum"


@dataclass(frozen=True)
class OutputRow:
    cells: tuple[str, ...]  # the input's
    added: dict[str, str]  # by column; one that is missing is empty


class Output:
    """The CSV file at `path`: the batch's own columns, its results, any `extra_columns`, and their origin."""

    def __init__(self, path: Path, batch: Batch, extra_columns: Sequence[str]) -> None:
        results = GRADE_COLUMNS if batch.is_folder else ANSWER_COLUMNS
        self.path, self.is_sorted_by_urgency = path, batch.is_folder
        self.added_columns = tuple(dict.fromkeys((*results, *extra_columns, MODEL_COLUMN, CHECKSUM_COLUMN)))
        # A table's own `answer` or `status` column must not be taken for ours.
        self.input_columns = tuple(
            f"input_{name}" if name.casefold() in self.added_columns else name for name in batch.columns
        )

    def save(self, rows: Iterable[OutputRow]) -> None:
        """Replace the file with these rows."""
        if self.is_sorted_by_urgency:
            rows = sorted(rows, key=lambda row: (urgency(_result(row)), row.cells))
        content = csv_file((*self.input_columns, *self.added_columns), map(self._cells, rows))
        try:
            write_file(self.path, content, overwrite=True)
        except OSError as error:
            raise MedVQAError(f"The output can't be written, or is open in a spreadsheet ({error.strerror}).") from None

    def append(self, rows: Iterable[OutputRow]) -> None:
        """Add rows to a file that `save` began, so that a killed batch keeps them."""
        with self.path.open("ab") as file:
            file.write(csv_lines(map(self._cells, rows)))

    def finished_rows(self) -> list[OutputRow]:
        """The file's answered and declined rows. It may lack some of the added columns, but have no others."""
        header, *rows = _complete_rows(self.path) or [[]]
        width = len(self.input_columns)
        has_same_input = as_saved(header[:width]) == as_saved(self.input_columns)
        if not (has_same_input and set(ANSWER_COLUMNS) <= set(header[width:]) <= set(self.added_columns)):
            raise MedVQAError(
                "The output to resume has other columns than this batch writes, "
                "so repeat the earlier run's options, or give --out another name."
            )
        # A row with no checksum is answered again when its photo is there, which fills in the columns that it lacks.
        unknown = {} if len(header) == width + len(self.added_columns) else {CHECKSUM_COLUMN: ""}
        saved = (
            OutputRow(tuple(row[:width]), dict(zip(header[width:], row[width:], strict=True)) | unknown)
            for row in rows
            if len(row) == len(header)
        )
        return [row for row in saved if row.added["status"] in ("answered", "declined")]

    def _cells(self, row: OutputRow) -> tuple[str, ...]:
        return (*row.cells, *(row.added.get(column, "") for column in self.added_columns))


def as_saved(cells: Sequence[str]) -> bytes:
    """Cells in a form that is the same before they are written and after they are read back."""
    return csv_lines([cells])


def is_results(path: Path) -> bool:
    """Whether a batch wrote this file."""
    return any(set(ANSWER_COLUMNS) <= set(header) for header in _complete_rows(path)[:1])


def _result(row: OutputRow) -> Result:
    return Result(*(row.added.get(column, "") for column in GRADE_COLUMNS))


def _complete_rows(path: Path) -> list[list[str]]:
    """A run that was killed may have left half a row."""
    try:
        lines, _, _ = read_file(path, "output", limit=sys.maxsize).rpartition(b"\n")
        return list(csv.reader(io.StringIO(lines.decode("utf-8-sig"), newline="")))
    except (MedVQAError, UnicodeDecodeError, csv.Error):
        return []
