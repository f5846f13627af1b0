import gzip
import re
from datetime import UTC, date, datetime

import pandas as pd
import pyarrow as pa
import pytest

from onoma import InputError
from onoma.io.table_input import apply_column_mapping, read_table
from onoma.io.table_output import write_table

CLEAN = 'id,name,count\n007,"Zürich, café",1200\nNA,Genève,3\n'


def read_columns(path):
    table = read_table(path, expected=("id", "name"))
    return [
        table.get_texts("id").to_pylist(),
        table.get_texts("name").to_pylist(),
        table.get_counts("count").to_pylist(),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", CLEAN.encode()),
        ("bom.csv", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("unicode.txt", CLEAN.encode("utf-16")),
        ("windows.csv", CLEAN.encode("cp1252")),
        ("packed.CSV.gz", gzip.compress(CLEAN.encode())),
        ("german.csv", "sep=;\nID; Name ;Count\n007;Zürich, café;1.200\nNA;Genève;3,0\n".encode()),
        ("tabs.tsv", "id\tname\tcount\t\n007\tZürich, café\t1,200\t\nNA\tGenève\t3\n".encode()),
        ("titled.csv", ("Our places, as of May\n\n" + CLEAN.replace("\nNA", "\n,,\n\nNA") + "\n\n").encode()),
        (
            "rows.jsonl",
            '{"id":"007","name":"Zürich, café","count":1200}\n{"id":"NA","name":"Genève","count":3}'.encode(),
        ),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_columns(tmp_path / name) == [["007", "NA"], ["Zürich, café", "Genève"], [1200, 3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,name,count\na,"two\nlines",1\nb,x,many\n', "line 4: count is 'many'"),
        ("id,name,count\na,x,1\nb,x,1,2\n", "line 3: the row has more cells"),
        ('id,name,count\na,x,1\nb,"x,1\nc,y,2\n', "line 3: a quote opens"),
        ("id,name,Name\na,b,c\n", "two columns are named"),
        ("\n\n", "is empty"),
    ],
)
def test_errors_name_their_line(tmp_path, content, message):
    (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_columns(tmp_path / "bad.csv")


def test_a_file_that_is_cut_off_inside_a_character_names_its_last_line(tmp_path):
    (tmp_path / "cut.csv").write_bytes((CLEAN + "x,café").encode()[:-1])
    with pytest.raises(InputError, match="line 4: the bytes are not utf-8"):
        read_columns(tmp_path / "cut.csv")


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.zst", "out.xlsx", "out.parquet", "out.jsonl"])
def test_text_comes_back_unchanged(tmp_path, name):
    values = ["=1+1", "'=1", "@x", "-5", "+41 44 123", "-cmd|x", "007", "{=A1}", "<r>a & b</r>", 'a "b"\nc']
    write_table(pa.table({"name": values}), tmp_path / name)
    assert read_table(tmp_path / name, expected=["name"]).rows["name"].to_pylist() == values


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    write_table(pa.table({"name": ["=1+1", "-5", "+41 44 123"]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == ['"\'=1+1"', '"-5"', '"+41 44 123"']


@pytest.mark.parametrize(
    ("last", "rows"), [("Total,,1203", 2), ("GRAND TOTAL:,,1203.0", 2), ("Total,an oil firm,9", 3)]
)
def test_a_sum_under_the_rows_is_not_one_of_them(tmp_path, last, rows):
    (tmp_path / "in.csv").write_text(CLEAN + last, "utf-8")
    assert len(read_table(tmp_path / "in.csv")) == rows


def test_labels_are_alike_however_their_accents_are_written():
    table = read_table(pa.table({"store": ["café", "cafe\u0301 "]}))
    assert table.factorize("store").values.to_pylist() == ["café"]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl"])
def test_columns_of_any_type_are_written(tmp_path, name):
    columns = {
        "day": ([date(2020, 1, 2)], "2020-01-02"),
        "moment": ([datetime(2020, 1, 2, 3, tzinfo=UTC)], "2020-01-02.03:00:00.*Z"),
        "long": ([2**62 + 1], str(2**62 + 1)),
        "list": ([["a"]], r'\["a"\]'),
        "missing": ([float("nan")], "None"),
        "view": (pa.array(["=1"], pa.string_view()), "=1"),
    }
    write_table(pa.table({column: values for column, (values, _) in columns.items()}), tmp_path / name)
    table = read_table(tmp_path / name)
    assert all(re.fullmatch(text, str(table.get_texts(column)[0].as_py())) for column, (_, text) in columns.items())
    assert name != "out.csv" or "'=1" in (tmp_path / name).read_text()


def test_a_parquet_file_may_have_nested_columns(tmp_path):
    write_table(pa.table({"name": ["a"], "tags": [["b"]]}), tmp_path / "in.parquet")
    assert read_table(tmp_path / "in.parquet", dictionary_encode=True).get_texts("tags").to_pylist() == ['["b"]']


def test_column_mapping_renames_headers():
    rows = pa.table({"Company Name": ["Acme"], "name": ["a contact"]})
    table = apply_column_mapping(rows, {"name": "company name"}, ["id", "name"], None)
    assert table.get_texts("name").to_pylist() == ["Acme"] and table.headers == rows.column_names
    with pytest.raises(InputError, match="no column 'Firm'"):
        apply_column_mapping(rows, {"name": "Firm"}, ["id", "name"], None)


def test_data_frames_as_people_have_them():
    frame = pd.DataFrame({"id": ["007", "b", "c"], "name": pd.Series([1664, None, "cut \ud83d"], dtype=object)})
    table = read_table(frame.set_index("id"))
    assert table.rows.to_pydict() == {"name": ["1664", None, "cut ?"], "id": ["007", "b", "c"]}
    with pytest.raises(InputError, match="unique column names"):
        read_table(pd.concat([frame, frame], axis=1))


@pytest.mark.parametrize(
    ("content", "products"),
    [
        ("s1,bread,300\ns1,beer,200\ns1,Subtotal,500\ns2,milk,10\ns2,Subtotal,10\n", ["bread", "beer", "milk"]),
        ("s1,bread,3\ns1,beer,2\ns1 Total,,5\ns2,milk,1\ns2 Total,,1\nGrand Total,,6\n", ["bread", "beer", "milk"]),
        ("s1,bread,3\ns1,beer,2\n,Total,5\ns2,milk,1\n,Total,1\n", ["bread", "beer", "milk"]),
        ("s1,bread,1\ns1,Total,1\n", ["bread", "Total"]),
        ("s1,bread,1\ns1,beer,1\ns1,Colgate Total,2\n", ["bread", "beer", "Colgate Total"]),
        ("s1,bread,1\ns1,beer,1\nsouth,Total,2\n", ["bread", "beer", "Total"]),
    ],
)
def test_subtotals_are_dropped_and_products_named_total_are_kept(tmp_path, content, products):
    (tmp_path / "sales.csv").write_text("store,product,quantity\n" + content)
    for dictionary_encode in (False, True):
        table = read_table(tmp_path / "sales.csv", dictionary_encode=dictionary_encode)
        assert table.get_texts("product").to_pylist() == products


@pytest.mark.parametrize("legacy_row_count", [1, 50])
def test_a_mixture_of_encodings_names_the_invalid_line(tmp_path, legacy_row_count):
    content = CLEAN.encode() + "x,Café in Paris,1\n".encode("cp1252") * legacy_row_count
    (tmp_path / "mixed.csv").write_bytes(content)
    with pytest.raises(InputError, match="line 4: the byte 0xe9 is not UTF-8"):
        read_columns(tmp_path / "mixed.csv")


def test_a_legacy_encoding_with_accidentally_valid_utf8_is_not_a_mixture(tmp_path):
    names = ["联通", "中国工商银行股份有限公司", "北京市海淀区中关村大街的一家商店", "我们昨天在上海看了一部电影"]
    (tmp_path / "gbk.csv").write_bytes("\n".join(["name", *names]).encode("gbk"))
    assert read_table(tmp_path / "gbk.csv").get_texts("name").to_pylist() == names


def test_a_lone_surrogate_in_a_key_names_its_line(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id": "1"}\n{"na\\ud83dme": "Acme"}\n')
    with pytest.raises(InputError, match=r"line 2: the key .* lone surrogate"):
        read_table(tmp_path / "in.jsonl")
