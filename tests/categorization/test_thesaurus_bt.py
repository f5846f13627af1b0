"""ThesaurusBT, and the reading of sales tables."""

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onoma
from onoma.categorization.sales import Sales


def make_table(columns, *rows):
    return pd.DataFrame(rows, columns=columns.split())


def predict_categories(sales, thesaurus, **options):
    return onoma.categorize(sales, thesaurus, method="thesaurus", **options).category.tolist()


def test_table_1_of_the_paper():
    sales = make_table(
        "store product family",
        ("ccb2d6", "Tray of Fry", "On-site catering"),
        ("3e1cf7", "large fry", "Catering to take away 10 - 707140"),
        ("609ba4", "TRAY FRY", "ALIM5.5"),
        ("379949", "FRY PLATE ONLY", "BAR"),
        ("379949", "MID. TRAY FRY TAKEOUT", "Catering to take away"),
        ("aa1590", "Fries Tray", "Snack"),
        ("bc33d3", "TRAY OF FRY", "CATERING 10"),
        ("ab18ef", "NOODLE FRY", "Tabletry"),
        ("8abc19", "PIK FRY", "Confectionery 20"),
    )
    thesaurus = make_table(
        "category keyword", ("catering", "catering"), ("takeaway", "away catering"), ("sweets", "confectionery")
    )
    expected = "catering takeaway catering unknown takeaway catering catering unknown sweets"
    assert predict_categories(sales, thesaurus) == expected.split()


def test_table_2_and_figure_2_of_the_paper():
    sales = make_table(
        "store barcode product family_id family quantity",
        ("db5c2", "3102", "Bread", "1", "Bread", 2338),
        ("db5c2", "3151", "Cookie", "2", "Pastry", 2378),
        ("bb49f", "6970313641110", "Clearomiser Q16 PRO", "3", "Misc 20.", 3),
        ("bb49f", "3145", "COFFEE", "4", "HOT", 83253),
        ("bb49f", "_A36", "PHILIP MORRIS 20", "900", "Cigarettes", 26125),
        ("other", "6970313641110", "Q16", "5", "E-cigarette", 1),
        ("other", "3102", "coffee", "6", "Hot drinks", 14),
        ("other", "2000000000015", "Mystery", "5", "E-cigarette", 1),
        ("db5c2", "2000000000015", "Riddle", "7", "Misc", 5),
    )
    thesaurus = make_table(
        "category keyword", ("bakery", "bread"), ("food", "pastry"), ("vape", "e-cigarette"), ("drink", "hot drink")
    )
    families = make_table("family_id category", ("900", "tobacco"))
    assert (
        predict_categories(sales, thesaurus, families=families)
        == "bakery food vape drink tobacco vape drink vape unknown".split()
    )
    pivot = onoma.categorize(sales, thesaurus, method="thesaurus", families=families, pivot=True).set_index("store")
    assert pivot.loc["bb49f"].to_dict() == {
        "bakery": 0,
        "food": 0,
        "vape": 3,
        "drink": 83253,
        "tobacco": 26125,
        "unknown": 0,
    }


@given(
    st.lists(
        st.tuples(
            st.sampled_from("stu"), st.sampled_from(["p1", "p2"]), st.sampled_from(["tea", "jam", "jam tea", "x"])
        ),
        min_size=1,
    )
)
def test_the_vote_counts_stores(rows):
    def find_winner(product):
        votes = {
            word: sum(name == product and word in family for _, name, family in set(rows)) for word in ("tea", "jam")
        }
        return max(votes, key=votes.get) if any(votes.values()) else "unknown"

    thesaurus = make_table("category keyword", ("tea", "tea"), ("jam", "jam"))
    assert predict_categories(make_table("store product family", *rows), thesaurus) == [
        find_winner(row[1]) for row in rows
    ]


def test_vat_or_another_column_resolves_an_ambiguous_keyword(examples):
    result = onoma.categorize(pd.read_csv(examples / "sales.csv"), examples / "thesaurus.csv", method="thesaurus")
    assert result.set_index("product").category[["Draught lager", "Lemonade"]].tolist() == ["alcohol", "soft drinks"]
    sales = make_table(
        "store product family aisle", ("s", "a", "mice", "Pets"), ("s", "b", "mice", "it"), ("s", "c", "mice", "7")
    )
    thesaurus = make_table(
        "category keyword aisle ambiguous", ("animals", "mice", "pets", 1), ("devices", "mice", "IT|office", 1)
    )
    assert predict_categories(sales, thesaurus, settle_by="aisle") == ["animals", "devices", "unknown"]
    assert Sales.from_stores([sales], None).table.get_texts("aisle").to_pylist() == ["Pets", "it", "7"]


def test_an_unfitted_categorizer_reports_that(examples):
    categorizer = onoma.Categorizer(examples / "thesaurus.csv")
    with pytest.raises(onoma.InputError, match="not fitted"):
        categorizer.suggest(examples / "sales.csv")
    with pytest.raises(onoma.InputError, match="not fitted"):
        categorizer.ask(examples / "sales.csv", 1)


def test_a_keyword_with_two_categories_is_reported(capsys, monkeypatch):
    monkeypatch.setenv("ONOMA_QUIET", "0")
    thesaurus = make_table("category keyword", ("snacks", "chips"), ("hardware", "Chip"))
    result = onoma.categorize(make_table("store product family", ("s", "a", "chips")), thesaurus, method="thesaurus")
    assert "'chips': snacks, hardware" in capsys.readouterr().err
    assert (result.category[0], result.reason[0]) == ("unknown", "keyword 'chips' is ambiguous: snacks, hardware")


def test_non_latin_scripts_and_additional_stop_words():
    sales = make_table(
        "store product family",
        ("s", "蛋炒饭", "炒饭类"),
        ("s", "Батон", "ХЛЕБ"),
        ("t", "promo батон", "x"),
        ("t", "Vert", "Thés"),
    )
    thesaurus = make_table("category keyword", ("rice", "炒饭"), ("bread", "хлеб"), ("tea", "thé"))
    assert predict_categories(sales, thesaurus, stop_words=["PROMO"]) == ["rice", "bread", "bread", "tea"]


def test_decimal_commas_percent_signs_and_literal_na_are_parsed(tmp_path, examples):
    (tmp_path / "sales.csv").write_text(
        "Store;Product;Family;Quantity;VAT\nNA;NA;Drinks;1.000,5;5,50 %\nNA;NA;;-2,5;\nNA;None;;;\n"
    )
    pivot = onoma.categorize(tmp_path / "sales.csv", examples / "thesaurus.csv", method="thesaurus", pivot=True)
    assert pivot.select(["store", "soft drinks", "unknown"]).to_pylist() == [
        {"store": "NA", "soft drinks": 998, "unknown": 1}
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("store,product\n", "has no sales"),
        ("store,name\ns,a\n", "no column 'product'"),
        ("store,product\ns,a\n,b\n", "line 3: store is empty"),
        ("store,product,quantity\ns,a,1\ns,b,many\n", "line 3: quantity is 'many'"),
        ('store,product,quantity\ns,a,"1,250"\n', "decimal"),
    ],
)
def test_invalid_sales_raise_input_error(tmp_path, examples, content, message):
    (tmp_path / "sales.csv").write_text(content)
    with pytest.raises(onoma.InputError, match=message):
        onoma.categorize(tmp_path / "sales.csv", examples / "thesaurus.csv", pivot=True)


def test_parquet_and_csv_give_equal_results(tmp_path, examples):
    pd.read_csv(examples / "sales.csv").to_parquet(tmp_path / "sales.parquet")
    results = (
        onoma.categorize(path, examples / "thesaurus.csv")
        for path in (tmp_path / "sales.parquet", examples / "sales.csv")
    )
    parquet_rows, csv_rows = (
        pa.table(result).select(["product", "category", "score", "reason"]).to_pylist() for result in results
    )
    assert parquet_rows == csv_rows
