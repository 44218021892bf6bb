"""Tables as spreadsheets save them, and CSV that a spreadsheet can open safely."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from medvqa.errors import MedVQAError
from medvqa.files.limits import MAX_FILE_BYTES, decoding, read_file
from medvqa.files.text import decode_text

MAX_TABLE_BYTES = 20_000_000
MAX_ROWS = 200_000
MAX_SHEET_COLUMNS = 256
HEADER_WITHIN_ROWS = 50
NUMBER = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")
CIRCLE_START = re.compile(r"\s*circle\s*:[^,]*", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    number: int  # the line of a CSV file or the row of a sheet, from 1
    cells: tuple[str, ...]
    problem: str | None = None  # why these cells can't be trusted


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
        text = written.strip().strip('"').replace("\\", "/")  # Explorer's "Copy as path" adds the quotes
        if not text:
            raise MedVQAError("This row names no file.")
        if PureWindowsPath(text).drive and not Path(text).drive and not text.startswith("/"):
            text = _below(self.folder, PureWindowsPath(text))
        try:
            return _as_spelt_on_disk(self.folder / text)
        except (OSError, ValueError):
            return self.folder / text  # whoever opens it reports why it can't be read


def read_table(path: str | Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read a CSV or .xlsx file from the first row that has all the `required` lower-case column names.

    Empty rows are dropped. A malformed row is kept, with its `problem`.
    """
    data = read_file(path, "table", MAX_TABLE_BYTES)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise MedVQAError("The table is an old .xls or a password-protected workbook, so save it as .xlsx or CSV.")
    with decoding("table"):
        for rows in _sheets(data) if data.startswith(b"PK\3\4") else _csv_readings(data):
            if header := _find_header(rows, required):
                names = _names(header.cells)
                if twice := [name for name in (*required, *optional) if names.count(name) > 1]:
                    raise MedVQAError(f"The table has more than one column named {twice[0]}, so rename the others.")
                return _table(header, rows, Path(path).absolute().parent)
    raise MedVQAError(f"The table needs a header row with the columns {' and '.join(required)}.")


def _csv_readings(data: bytes) -> Iterator[Iterator[Row]]:
    lines = io.StringIO(decode_text(data, "table"), newline="").readlines()
    return (_csv_rows(lines, delimiter) for delimiter in ",;\t|")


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


def _sheets(data: bytes) -> Iterator[Iterator[Row]]:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise MedVQAError("The table is not an Excel workbook, so save it as .xlsx or CSV.")
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise MedVQAError(f"The workbook unpacks to more than the limit of {MAX_FILE_BYTES // 10**6} MB.")
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    for sheet in sorted(book.worksheets, key=lambda sheet: sheet is not book.active):
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # some programs record a size that would cut rows off
            yield _sheet_rows(sheet.iter_rows(values_only=True, max_col=MAX_SHEET_COLUMNS))


def _sheet_rows(sheet: Iterable[Sequence[object]]) -> Iterator[Row]:
    for number, values in enumerate(sheet, 1):
        used = max((index + 1 for index, value in enumerate(values) if value is not None), default=0)
        yield Row(number, _rejoin_circle(["" if value is None else str(value) for value in values[:used]]))


def _names(cells: Iterable[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def _find_header(rows: Iterator[Row], required: Sequence[str]) -> Row | None:
    for row in rows:
        if row.number > HEADER_WITHIN_ROWS:
            break
        if set(required) <= set(_names(row.cells)):
            return row
    return None


def _table(header: Row, body: Iterator[Row], folder: Path) -> Table:
    rows = []
    for row in body:
        if _used_width(row):
            rows.append(row)
        if len(rows) > MAX_ROWS:
            raise MedVQAError(f"The table has more than the limit of {MAX_ROWS:,} rows.")
    if not rows:
        raise MedVQAError("The table has no rows below its header.")
    width = max(min(_used_width(row), len(header.cells)) for row in (header, *rows))
    return Table(tuple(cell.strip() for cell in header.cells[:width]), tuple(_fit(row, width) for row in rows), folder)


def _used_width(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row.cells) if cell.strip()), default=0)


def _fit(row: Row, width: int) -> Row:
    if _used_width(row) <= width:
        return Row(row.number, (row.cells + ("",) * width)[:width], row.problem)
    problem = f"Row {row.number} has more cells than the header, so quote any text with a comma, or name the column."
    return Row(row.number, (*row.cells[: width - 1], ",".join(row.cells[width - 1 :])), row.problem or problem)


def _below(folder: Path, foreign: PureWindowsPath) -> str:
    """The part of another computer's path that lies in `folder`. A file's name alone could be another patient's."""
    parts = foreign.parts
    for index in range(1, len(parts) - 1):
        if parts[index].casefold() == folder.name.casefold():
            return "/".join(parts[index + 1 :])
        if (folder / parts[index]).is_dir():
            return "/".join(parts[index:])
    raise MedVQAError("This row's path is on a Windows drive that isn't here, so make it relative to the table.")


def _as_spelt_on_disk(path: Path) -> Path:
    """Windows ignores letter case, and macOS stores accents as separate characters."""
    if path.exists() or path == path.parent:
        return path
    parent = _as_spelt_on_disk(path.parent)
    matches = [entry for entry in parent.iterdir() if _folded(entry.name) == _folded(path.name)]
    return matches[0] if len(matches) == 1 else parent / path.name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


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
