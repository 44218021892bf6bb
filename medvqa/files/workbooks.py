"""The cells of an Excel workbook as text, as the sheet shows them."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import repeat
from typing import Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries

from medvqa.errors import MedVQAError
from medvqa.files.limits import MAX_FILE_BYTES

MAX_COLUMNS = 256
FORMULA_TAG = re.compile(rb"<(\w+:)?f[ >/]")
MERGED_RANGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
# The parts of a number format that an ID may have: digits, quoted or escaped text, and separators.
ID_FORMAT_PART = re.compile(r'(0)|"([^"]*)"|\\(.)|([- /:()])')


class Unreadable(str):
    """A cell that holds an error, such as #REF!, or a formula that was never calculated."""


def visible_sheets(data: bytes) -> Iterator[Iterator[list[str]]]:
    """Each visible sheet of an .xlsx file, as its rows from the first on. A merged cell's value fills its column."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise MedVQAError("The table is not an Excel workbook, so save it as .xlsx or CSV.")
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise MedVQAError(f"The workbook unpacks to more than the limit of {MAX_FILE_BYTES // 10**6} MB.")
    values = _opened(data, values=True)
    for entry, part in values.parser.find_sheets():
        if entry.state == "visible" and "chartsheet" not in part.Type:
            # Read row by row, openpyxl tells neither which cells are merged nor which values come from formulas.
            xml = values.archive.read(part.target)
            formulas = _cells(_opened(data, values=False), entry.name) if FORMULA_TAG.search(xml) else None
            merged = [range_boundaries(cells.decode()) for cells in MERGED_RANGE.findall(xml)]
            yield _with_merged_cells(_rows(_cells(values, entry.name), formulas), merged)


def _opened(data: bytes, *, values: bool) -> ExcelReader:
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=values)
    reader.read()
    return reader


def _cells(reader: ExcelReader, name: str) -> Iterator[tuple[Any, ...]]:
    sheet = reader.wb[name]
    sheet.reset_dimensions()  # some programs record a size that would cut rows off
    return sheet.iter_rows()


def _rows(values: Iterator[tuple[Any, ...]], formulas: Iterator[tuple[Any, ...]] | None) -> Iterator[list[str]]:
    for cells, typed in zip(values, formulas or repeat(()), strict=False):
        if any(cell.value is not None for cell in cells[MAX_COLUMNS:]):
            raise MedVQAError(f"The workbook has more than the limit of {MAX_COLUMNS} columns.")
        yield list(map(_shown, cells[:MAX_COLUMNS], typed or cells))


def _with_merged_cells(rows: Iterator[list[str]], merged: list[tuple[int, ...]]) -> Iterator[list[str]]:
    starting: dict[int, list[tuple[int, int]]] = {}
    for left, top, _, bottom in merged:
        starting.setdefault(top, []).append((left - 1, bottom))
    running: dict[int, tuple[str, int]] = {}  # by column: the value, and the last row that shows it
    for number, row in enumerate(rows, 1):
        running |= {column: (row[column], bottom) for column, bottom in starting.get(number, ()) if column < len(row)}
        running = {column: (value, bottom) for column, (value, bottom) in running.items() if bottom >= number}
        if any(row):
            for column, (value, _) in running.items():
                row += [""] * (column + 1 - len(row))
                row[column] = value
        yield row


def _shown(cell: Any, typed: Any) -> str:
    """A number keeps all its digits, whatever its format rounds away."""
    value = cell.value
    if value is None:  # a formula that gave empty text has the type "str"
        is_uncalculated = typed.data_type == "f" and cell.data_type != "str"
        return Unreadable(typed.value if isinstance(typed.value, str) else "=") if is_uncalculated else ""
    if cell.data_type == "e":
        return Unreadable(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float):
        return _number(value, cell.number_format.partition(";")[0])
    return str(value)


def _number(value: float, number_format: str) -> str:
    if number_format.endswith("%"):
        return f"{100 * value:.15g}%"
    parts = ID_FORMAT_PART.findall(number_format)
    places = sum(bool(digit) for digit, *_ in parts)
    if value < 0 or value % 1 or not places or ID_FORMAT_PART.sub("", number_format):
        return str(value).removesuffix(".0")
    digits = f"{int(value):0{places}}"
    extra = len(digits) - places  # digits beyond the format's go into its first place
    fillers = iter([digits[: extra + 1], *digits[extra + 1 :]])
    return "".join(next(fillers) if digit else "".join(text) for digit, *text in parts)
