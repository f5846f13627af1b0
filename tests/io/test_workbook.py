import datetime
import zipfile

import pytest
import xlsxwriter

from onoma import InputError, OutputError
from onoma.io import workbook
from onoma.io.atomic import reject_overwrite
from onoma.io.table_input import read_table

JANUARY = [["id", "text"], [1, "Berlin"]]
FEBRUARY = [["Text", "ID"], ["Tokyo", 2]]


def write_workbook(path, sheets, hidden=()):
    with xlsxwriter.Workbook(path) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
            sheet.hide() if title in hidden else sheet.activate()
    return path


def read_texts(location):
    return read_table(location, expected=("id", "text"), required=("text",)).get_texts("text").to_pylist()


def test_visible_sheets_with_the_same_columns_are_all_read(tmp_path):
    sheets = {"Old": [["id", "text"], [0, "Madrid"]], "Notes": [["Read me"]], "Jan": JANUARY, "Feb": FEBRUARY}
    path = write_workbook(tmp_path / "a.xlsx", {**sheets, "Users": [["id", "name"], [1, "Ann"]], "Empty": []}, ["Old"])
    assert read_texts(path) == ["Berlin", "Tokyo"]
    assert read_table(path, required=["text"]).describe_row(1) == f"{path}#Feb, line 2"
    assert read_texts(f"{path}#feb") == ["Tokyo"]
    assert read_texts(f"{path}#Old") == ["Madrid"]


def test_an_ambiguous_choice_lists_the_sheets(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", {"Jan": JANUARY, "Mail": [["from", "text"], ["Ann", "Hi"]]})
    with pytest.raises(InputError, match=r"Jan \(id, text\); Mail \(from, text\).*a.xlsx#Jan"):
        read_texts(path)
    with pytest.raises(InputError, match=r"no sheet 'May'\. Its sheets are: Jan, Mail"):
        read_texts(f"{path}#May")
    with pytest.raises(OutputError, match="also an input"):
        reject_overwrite(path, [f"{path}#Jan"])


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (501, "00000", "00501"),
        (1234567, "00000", "1234567"),
        (12345678, "000-00-0000", "012-34-5678"),
        (42, '"INV-"0000', "INV-0042"),
        (1234, r"00\.000", "01.234"),
        (1200, "#,##0", "1200"),
        (300, '0 "kg"', "300"),
        (5, '"$"0', "5"),
        (0.123456789012345, "0.00", "0.123456789012345"),
        (1.5e-10, "General", "1.5e-10"),
        (123456789012345, "General", "123456789012345"),
        (datetime.date(2020, 1, 2), "dd/mm/yy", "2020-01-02"),
        (datetime.datetime(2020, 1, 2, 3, 4), "dd/mm/yy hh:mm", "2020-01-02 03:04:00"),
        (True, "General", "true"),
    ],
)
def test_ids_are_read_as_displayed_and_numbers_at_full_precision(tmp_path, value, number_format, expected):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(2, 1, "text")
        sheet.write(3, 1, value, book.add_format({"num_format": number_format}))
    assert read_texts(tmp_path / "a.xlsx") == [expected]


def test_a_workbook_that_expands_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_EXPANDED_BYTES", 1_000_000)
    path = write_workbook(tmp_path / "a.xlsx", {"Jan": JANUARY})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2_000_000))
    with pytest.raises(InputError, match="when expanded, exceeds the limit of 1 MB"):
        read_texts(path)
