"""Tables as spreadsheets save them, and CSV that a spreadsheet can open safely."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path

from medvqa.errors import MedVQAError
from medvqa.files.limits import decoding, read_file
from medvqa.files.paths import located
from medvqa.files.text import decode_text

MAX_TABLE_BYTES = 20_000_000
MAX_ROWS = 200_000
HEADER_WITHIN_ROWS = 50
DELIMITERS = ",;\t|"
XLSX_SIGNATURE, XLS_SIGNATURE = b"PK\3\4", b"\xd0\xcf\x11\xe0"
NUMBER = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")
CIRCLE_START = re.compile(r"\s*circle\s*:[^,]*", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    number: int  # the line of a CSV file or the row of a sheet, from 1
    cells: tuple[str, ...]
    problem: str | None = None  # why these cells can't be trusted
    unreadable: tuple[int, ...] = ()  # the positions of a workbook's cells that have no value to give


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]  # as the file spells them; every row has one cell for each
    rows: tuple[Row, ...]
    folder: Path

    def cell(self, row: Row, column: str) -> str:
        """The trimmed cell under the lower-case name `column`, or "" if the table has no such column."""
        names = _names(self.columns)
        return row.cells[names.index(column)].replace("\xa0", " ").strip() if column in names else ""

    def locate(self, written: str) -> Path:
        """The file that a cell names, relative to the table, even if it was typed on Windows."""
        return located(written, self.folder)


def read_table(path: str | Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read a CSV or .xlsx file from the first row that has all the `required` lower-case column names.

    Empty rows are dropped. A row that is malformed, or has an unreadable cell in a `required` or `optional` column,
    is kept with its `problem`.
    """
    data = read_file(path, "table", MAX_TABLE_BYTES)
    if data.startswith(XLS_SIGNATURE):
        raise MedVQAError("The table is an old .xls or a password-protected workbook, so save it as .xlsx or CSV.")
    with decoding("table"):
        header, rows = (_only_sheet if data.startswith(XLSX_SIGNATURE) else _csv)(data, required)
    names, used = _names(header.cells), (*required, *optional)
    if twice := [name for name in used if names.count(name) > 1]:
        raise MedVQAError(f"The table has more than one column named {twice[0]}, so rename the others.")
    if not rows:
        raise MedVQAError("The table has no rows below its header.")
    width = max(min(_used_width(row), len(header.cells)) for row in (header, *rows))
    fitted = tuple(_fit(_with_unreadable_cells_named(row, names, used), width) for row in rows)
    return Table(tuple(cell.strip() for cell in header.cells[:width]), fitted, Path(path).absolute().parent)


def _csv(data: bytes, required: Sequence[str]) -> tuple[Row, list[Row]]:
    lines = io.StringIO(decode_text(data, "table"), newline="").readlines()
    for delimiter in DELIMITERS:
        rows = _csv_rows(lines, delimiter)
        if header := _find_header(rows, required):
            return header, _filled(rows)
    raise _no_header(required)


def _csv_rows(lines: list[str], delimiter: str) -> Iterator[Row]:
    start = 0
    while start < len(lines):
        remaining = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(remaining, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield Row(start + 1, _rejoin_circle(next(reader)))
            start += reader.line_num
        except csv.Error:  # go on from the next line, or an open quote would swallow the rows below it
            cells = tuple(lines[start].rstrip("\r\n").split(delimiter))
            yield Row(start + 1, cells, f"Line {start + 1} has a stray or unclosed quotation mark.")
            start += 1


def _rejoin_circle(cells: Sequence[str]) -> tuple[str, ...]:
    """An unquoted `circle:x,y,r` arrives as three cells."""
    for index, cell in enumerate(cells[:-2]):
        if CIRCLE_START.fullmatch(cell) and all(map(NUMBER.fullmatch, cells[index + 1 : index + 3])):
            return (*cells[:index], ",".join(cells[index : index + 3]), *cells[index + 3 :])
    return tuple(cells)


def _only_sheet(data: bytes, required: Sequence[str]) -> tuple[Row, list[Row]]:
    """A second sheet of rows may be more of them or an old copy, so it is neither added nor passed over."""
    from medvqa.files.workbooks import Unreadable, visible_sheets  # openpyxl is slow to import

    def row_of(number: int, cells: list[str]) -> Row:
        joined = _rejoin_circle(cells)
        return Row(number, joined, None, tuple(at for at, cell in enumerate(joined) if isinstance(cell, Unreadable)))

    tables = {}
    for position, sheet in enumerate(visible_sheets(data), 1):
        rows = starmap(row_of, enumerate(sheet, 1))
        if header := _find_header(rows, required):
            tables[position] = header, _filled(rows)
    if not tables:
        raise _no_header(required)
    with_rows = [position for position, (_, body) in tables.items() if body]
    if len(with_rows) > 1:
        raise MedVQAError(
            f"Sheets {with_rows[0]} and {with_rows[1]} of the workbook both have the columns {' and '.join(required)}, "
            "so put all the rows on one sheet, or hide the others."
        )
    return tables[min(with_rows or tables)]


def _no_header(required: Sequence[str]) -> MedVQAError:
    return MedVQAError(f"The table needs a header row with the columns {' and '.join(required)}.")


def _names(cells: Iterable[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def _find_header(rows: Iterator[Row], required: Sequence[str]) -> Row | None:
    for row in rows:
        if row.number > HEADER_WITHIN_ROWS:
            break
        if set(required) <= set(_names(row.cells)):
            return row
    return None


def _filled(body: Iterator[Row]) -> list[Row]:
    rows = []
    for row in body:
        if _used_width(row):
            rows.append(row)
        if len(rows) > MAX_ROWS:
            raise MedVQAError(f"The table has more than the limit of {MAX_ROWS:,} rows.")
    return rows


def _with_unreadable_cells_named(row: Row, names: Sequence[str], used: Sequence[str]) -> Row:
    for index in row.unreadable:
        if index < len(names) and names[index] in used:
            cause = "a formula with no saved value" if row.cells[index].startswith("=") else row.cells[index]
            advice = "so correct it and save the workbook in a spreadsheet program"
            return replace(row, problem=f"The {names[index]} cell of row {row.number} holds {cause}, {advice}.")
    return row


def _used_width(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row.cells) if cell.strip()), default=0)


def _fit(row: Row, width: int) -> Row:
    if _used_width(row) <= width:
        return Row(row.number, (row.cells + ("",) * width)[:width], row.problem)
    problem = f"Row {row.number} has more cells than the header, so quote any text with a comma, or name the column."
    return Row(row.number, (*row.cells[: width - 1], ",".join(row.cells[width - 1 :])), row.problem or problem)


def as_text(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would run it as a formula."""
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell)
    return f"'{cell}" if runs else cell


def csv_lines(rows: Iterable[Sequence[str]]) -> bytes:
    """Formula-safe rows, to append to a file that `csv_file` began."""
    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")  # a file's name need not be valid Unicode


def csv_file(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> bytes:
    """A whole formula-safe CSV file, with the byte-order mark that makes Excel read it as UTF-8."""
    return "\ufeff".encode() + csv_lines([columns]) + csv_lines(rows)
