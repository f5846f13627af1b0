import csv

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from onoma import InputError
from onoma.io.table_input import read_table

EXPECTED = ("id", "text")
NAMES = st.sampled_from(["id", "text", "name", "City", "state", "2024", "unit price"])
CELLS = st.sampled_from(["", "id", "ID", "text", "name", "7", "0.5", "Acme", "a, b", "a; b; c", 'a "b"', "a\nb", "x|y"])


@st.composite
def tables(draw):
    header = draw(st.lists(NAMES, min_size=1, max_size=5, unique=True))
    row = st.lists(CELLS, min_size=len(header), max_size=len(header)).filter(any)
    return header, draw(st.lists(row, min_size=1, max_size=6))


def write_rows(path, rows, separator):
    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path) as workbook:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
        return
    # In a single column, nothing but its quotes shows that a separator is text.
    quoting = csv.QUOTE_ALL if max(map(len, rows)) == 1 else csv.QUOTE_MINIMAL
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)


def read_rows(path):
    rows = read_table(path, expected=EXPECTED, encoding="utf-8").rows
    return [rows.column_names, *(list(row.values()) for row in rows.to_pylist())]


@given(tables(), st.sampled_from(["a.csv", "a.xlsx"]), st.sampled_from(",;\t"))
def test_a_rectangular_table_keeps_every_row(tmp_path_factory, table, name, separator):
    header, rows = table
    path = tmp_path_factory.mktemp("table") / name
    write_rows(path, [header, *rows], separator)
    assert read_rows(path) == [header, *rows]


@given(tables(), st.sampled_from(["a.csv", "a.xlsx"]), st.sampled_from(",;\t"), st.booleans(), st.integers(0, 2))
def test_a_table_under_a_title_keeps_every_row(tmp_path_factory, table, name, separator, is_padded, subtitle_width):
    header, rows = table
    if len(header) == 1:  # A title above a single column is recognized only by an expected name.
        header = ["text"]
    subtitle = ["Exported", "May 2024"][: min(subtitle_width, len(header) - 1)]
    titles = [row + [""] * (len(header) - len(row)) * is_padded for row in (["Quarterly report"], subtitle, [])]
    path = tmp_path_factory.mktemp("table") / name
    write_rows(path, [*titles, header, *rows], separator)
    assert read_rows(path) == [header, *rows]


@pytest.mark.parametrize(
    ("content", "header", "row_count"),
    [
        (",name,address\n0,Acme,Mill Lane\n1,Zenith,Quay Road\n", ["column_1", "name", "address"], 2),
        (",name,state\na,Zenith,ID\nb,Acme,WA\n", ["column_1", "name", "state"], 2),
        (",name\n0,Acme\n1,Zenith\n", ["column_1", "name"], 2),
        ("name,city,\nAcme,Salem,\nZenith,Boise,call back\n", ["name", "city", "column_3"], 2),
        ("name,\nAcme,call back\nZenith,\n", ["name", "column_2"], 2),
        ("name,city,state\nAcme,Salem,OR\nZenith,Boise,ID\nOrlo,Fresno,CA\n", ["name", "city", "state"], 3),
        ("sender,type,body\n\nu1,text,Hello\n\nu2,text,Bye\n", ["sender", "type", "body"], 2),
        ("sender;body\nu1;Hello, text, and more\n", ["sender", "body"], 1),
        ("Suppliers,,\nname,city,state\nAcme,Salem,OR\n", ["name", "city", "state"], 1),
        ("Messages,\nid,text\n1,Hello\n", ["id", "text"], 1),
        ("Sales\nstore,units\nNorth,3\n", ["store", "units"], 1),
    ],
)
def test_only_positive_evidence_makes_a_title(tmp_path, content, header, row_count):
    (tmp_path / "a.csv").write_text(content)
    columns, *rows = read_rows(tmp_path / "a.csv")
    assert (columns, len(rows)) == (header, row_count)


def test_a_skipped_title_is_reported(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("ONOMA_QUIET", raising=False)
    (tmp_path / "a.csv").write_text("Report\n\nid,text\n1,Hello\n")
    read_rows(tmp_path / "a.csv")
    assert "the header is on line 3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        (
            "a.tsv",
            '1\t"open in Paris\n2\tTokyo\n3\ta pipe of 5"\n4\tEnd\n',
            ['"open in Paris', "Tokyo", 'a pipe of 5"', "End"],
        ),
        ("a.tsv", '1\t"Yes" said the mayor\n', ['"Yes" said the mayor']),
        ("a.tsv", '1\t"Yes"\n2\ta pipe of 5"\n', ['"Yes"', 'a pipe of 5"']),
        ("a.tsv", '1\t"Yes" he said\n2\n', ['"Yes" he said', ""]),
        ("a.tsv", '1\t"""Yes"" he said"\n2\t"a\tb"\n', ['"Yes" he said', "a\tb"]),
        ("a.tsv", '1\t"two\nlines"\n2\ta pipe of 5"\n', ["two\nlines", 'a pipe of 5"']),
        ("a.csv", '1,"Yes" said the mayor\n', ['"Yes" said the mayor']),
    ],
)
def test_quotes_are_syntax_only_in_a_file_that_was_quoted(tmp_path, name, content, texts):
    (tmp_path / name).write_text(("id\ttext\n" if name == "a.tsv" else "id,text\n") + content)
    assert [text for _, text in read_rows(tmp_path / name)[1:]] == texts


def test_a_misplaced_quote_among_quoted_cells_is_an_error(tmp_path):
    (tmp_path / "a.csv").write_text('id,text\n1,"a, b"\n2,"He said \\"hi\\""\n')
    with pytest.raises(InputError, match="line 3: a quote opens"):
        read_rows(tmp_path / "a.csv")


def test_group_labels_above_the_header_are_skipped(tmp_path):
    (tmp_path / "a.csv").write_text("Message,,Sender,\nid,text,name,city\n1,Hello,Acme,Salem\n")
    assert read_rows(tmp_path / "a.csv") == [["id", "text", "name", "city"], ["1", "Hello", "Acme", "Salem"]]
