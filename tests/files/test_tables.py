import csv
import io
import os
import re
import unicodedata
import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medvqa import MedVQAError
from medvqa.files.tables import csv_file, read_table
from tests.photos import mangled

COLUMNS = ("image", "question", "region")
ROWS = [("œil 1.jpg", "Any exudates, here?", "circle:10,20.5,3"), ("b.jpg", "Grade?", "")]
CLEAN = 'image,question,region\nœil 1.jpg,"Any exudates, here?","circle:10,20.5,3"\nb.jpg,Grade?,\n'


def workbook(*sheets, formats=None, merged=None, hidden=None):
    book = openpyxl.Workbook()
    for index, rows in enumerate(sheets):
        sheet = book.create_sheet() if index else book.active
        for row in rows:
            sheet.append(row)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    if merged:
        sheet.merge_cells(merged)
    if hidden:
        book.worksheets[hidden].sheet_state = "hidden"
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("clinic", numbered=False) / "questions.csv"

    def read(content, required=COLUMNS[:2]):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, required, optional=["region"])

    return read


SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Excel's CSV": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": "\r\n".join("\t".join(row) for row in (COLUMNS, *ROWS)).encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\nimage;question;region\nœil 1.jpg;Any exudates, here?;circle:10,20.5,3\nb.jpg;Grade?;\n",
    "tabs": "\n".join("\t".join(row) for row in (COLUMNS, *ROWS)),
    "header spelling": CLEAN.replace("image,question,region", " Image , QUESTION,Region\xa0"),
    "title and empty rows": "Clinic, March,\n,,\n" + CLEAN.replace("\nb", "\n\n, ,\nb") + ",,\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "unquoted circle": CLEAN.replace('"circle:10,20.5,3"', "circle:10,20.5,3"),
    "short row": CLEAN.replace("Grade?,", "Grade?"),
    "xlsx": workbook([["Clinic"], [], COLUMNS, ROWS[0], [], ROWS[1]]),
    "xlsx second sheet": workbook([["Notes"]], [COLUMNS, *ROWS]),
    "xlsx empty template": workbook([COLUMNS], [COLUMNS, *ROWS]),
    "xlsx hidden copy": workbook([COLUMNS, *ROWS], [COLUMNS, ROWS[0]], hidden=1),
}


@pytest.mark.parametrize("name", SAVED)
def test_tables_as_people_save_them(read, name):
    table = read(SAVED[name])
    assert [tuple(table.cell(row, column) for column in COLUMNS) for row in table.rows] == ROWS
    assert len(table.columns) == 3 and not any(row.problem for row in table.rows)


def test_an_unquoted_circle_leaves_later_columns_in_place(read):
    assert read("image,region,question\na.jpg,circle:1,2,3,Here?").rows[0].cells == ("a.jpg", "circle:1,2,3", "Here?")


def test_a_workbooks_numbers_read_as_typed(read):
    table = read(workbook([["image", "Grade"], ["a.jpg", 0], ["b.jpg", 2.0]]), required=("image", "grade"))
    assert [table.cell(row, "grade") for row in table.rows] == ["0", "2"]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (123, "000000", "000123"),
        (1234567, "000000", "1234567"),
        (12345, r"00\-00-00", "01-23-45"),
        (7, '"IMG_"000".jpg"', "IMG_007.jpg"),
        (1.2345, "0.00", "1.2345"),
        (1234, "#,##0", "1234"),
        (0.07, "0%", "7%"),
        (datetime(2024, 3, 1), "dd/mm/yyyy", "2024-03-01"),
        (True, "General", "TRUE"),
    ],
)
def test_a_workbooks_cell_reads_as_it_is_shown(read, value, number_format, shown):
    table = read(workbook([["id", *COLUMNS], [value, *ROWS[0]]], formats={"A2": number_format}))
    assert table.cell(table.rows[0], "id") == shown


def test_a_merged_cell_holds_for_each_of_its_rows(read):
    table = read(workbook([COLUMNS, ["a", "Q", "fovea"], ["b", "Q"], ["c", "Q"]], merged="C2:C3"))
    assert [table.cell(row, "region") for row in table.rows] == ["fovea", "fovea", ""]


def test_a_cell_that_cannot_be_read_is_not_taken_as_empty(read):
    rows = [["a", "Q", '="fovea"'], ["b", "Q", "#REF!"], ["=A2", "=B2"], ["c", "Q", None, "=1+1"]]
    table = read(workbook([[*COLUMNS, "note"], *rows]))
    causes = ["region cell of row 2 holds a formula", "row 3 holds #REF!", "image cell of row 4"]
    assert all(cause in row.problem for cause, row in zip(causes, table.rows[:3], strict=True))
    assert (table.rows[3].problem, table.cell(table.rows[3], "note")) == (None, "=1+1")


@pytest.mark.parametrize("value", ["fovea", ""])
def test_a_formula_gives_its_saved_value(read, value):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook([COLUMNS, ["a", "Q", "=D2"]]))) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            calculated = f'<c r="C2" t="str"><f>D2</f><v>{value}</v></c>'
            new.writestr(name, re.sub('<c r="C2".*?</c>', calculated, old.read(name).decode()))
    table = read(file.getvalue())
    assert (table.cell(table.rows[0], "region"), table.rows[0].problem) == (value, None)


def test_a_malformed_row_marks_only_itself(read):
    table = read('image,question\na,Big, or small?\nb,"Open quote\nc,Fine\nd,"Two\nlines"\n')
    assert [row.cells[0] for row in table.rows] == ["a", "b", "c", "d"]
    assert "Row 2 has more cells" in table.rows[0].problem and "Line 3" in table.rows[1].problem
    assert [(row.cells[1], row.problem) for row in table.rows[2:]] == [("Fine", None), ("Two\nlines", None)]


@pytest.mark.parametrize(
    ("cause", "content"),
    [
        ("is empty", ""),
        ("columns image and question", "photo,question\na,b"),
        ("no rows", "image,question\n,\n"),
        ("more than one column named region", "image,question,region,Region\na,b,c,d"),
        ("encoding is unclear", CLEAN.replace("œil", "Иванов").encode("cp1251")),
        ("encoding is unclear", CLEAN.encode("utf-16")[:-1]),
        ("old .xls", b"\xd0\xcf\x11\xe0"),
        ("damaged", SAVED["xlsx"][:999]),
        ("Sheets 1 and 3", workbook([COLUMNS, ROWS[0]], [["Notes"]], [COLUMNS, ROWS[1]])),
        ("limit of 256 columns", workbook([[*COLUMNS, *range(300)], ROWS[0]])),
    ],
    ids=range(10),
)
def test_unusable_tables_name_the_cause(read, cause, content):
    with pytest.raises(MedVQAError, match=cause):
        read(content)


@pytest.mark.skipif(os.name == "nt", reason="about Windows paths on other systems")
def test_paths_typed_on_windows(read):
    table = read(CLEAN)
    photo = table.folder / "photos" / unicodedata.normalize("NFD", "é.jpg")
    photo.parent.mkdir()
    photo.touch()
    for written in (r"photos\é.jpg", r".\Photos\É.JPG", r'"C:\Users\me\Clinic\photos\é.jpg"', r"D:\photos\é.jpg"):
        assert table.locate(written).samefile(photo)
    with pytest.raises(MedVQAError, match="Windows drive"):
        table.locate(r"C:\other patient\é.jpg")


def test_formulas_are_written_as_text():
    cells = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "-0.5", "a=b", "é"]
    written = csv_file(["=head"], [cells])
    assert written.startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(io.StringIO(written.decode("utf-8-sig")))) == [
        ["'=head"],
        ["'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "'\t=1", "-0.5", "a=b", "é"],
    ]


@settings(max_examples=200)
@given(
    mangled([content.encode() if isinstance(content, str) else content for content in SAVED.values()])
    | st.text('a1,;"\r\n\0\\/:. ').map("image,question\n".__add__)
)
def test_a_mangled_table_is_read_or_refused(read, content):
    try:
        table = read(content)
        assert all(len(row.cells) == len(table.columns) for row in table.rows)
        for row in table.rows:
            table.locate(table.cell(row, "image"))
    except MedVQAError:
        pass
