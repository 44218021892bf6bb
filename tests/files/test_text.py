import pytest

from medvqa import MedVQAError
from medvqa.files.text import decode_text, read_number


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Häggström © 2020", "Peña", "Conceição", "à gauche", "500 µm", "l’œil"])
def test_text_as_windows_saves_it(text, encoding):
    assert decode_text(f"{text}\r\n".encode(encoding), "credit") == f"{text}\r\n"


@pytest.mark.parametrize(
    ("text", "encoding"), [("Иванов", "cp1251"), ("张伟", "gbk"), ("Ελένη", "cp1253"), ("Łukasz", "cp1250")]
)
def test_another_alphabets_code_page_is_refused_not_garbled(text, encoding):
    assert decode_text(text.encode(), "table") == text
    with pytest.raises(MedVQAError, match="save it as UTF-8"):
        decode_text(text.encode(encoding), "table")


@pytest.mark.parametrize(
    ("cell", "number"),
    [("2", 2), ("2,0", 2), (" 2.00", 2), ("-0,125", -0.125), ("2.0E+00", 2), ("", None), ("NA", None), ("n/a", None)],
)
def test_numbers_as_people_write_them(cell, number):
    assert read_number(cell, "grade") == number


@pytest.mark.parametrize("cell", ["1,234", "two", "1_0", "inf", "1-2", "#REF!"])
def test_an_unclear_number_is_refused(cell):
    with pytest.raises(MedVQAError, match="grade"):
        read_number(cell, "grade")
