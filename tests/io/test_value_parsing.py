import numpy as np
import pyarrow as pa
import pytest

from onoma.io.value_parsing import parse_dates, parse_numbers


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["$1,299.50", "1,250", "-3", "(4.5)", "12.5 gbp", "1e3", "7-"], [1299.5, 1250, -3, -4.5, 12.5, 1000, -7]),
        (["1.299,50 €", "1,250", "1.250", "−0,5", "21 %", "1 000,5"], [1299.5, 1.25, 1250, -0.5, 21, 1000.5]),
        (["0,250", "2,5", "2.5"], [0.25, 2.5, 2.5]),
        (["abc", "1-2", None, "1.2.3", "12ab"], [np.nan] * 5),
    ],
)
def test_a_column_decides_its_decimal_mark(texts, numbers):
    parsed, is_ambiguous = parse_numbers(pa.array(texts))
    assert parsed.tolist() == pytest.approx(numbers, nan_ok=True) and not is_ambiguous.any()


def test_single_group_of_three_digits_is_ambiguous():
    assert parse_numbers(pa.array(["1,250", "3"]))[1].tolist() == [True, False]


def test_dates_in_many_spellings():
    texts = [
        "2020-03-04",
        "2020/3/4 10:30",
        "20200304",
        "4 March 2020",
        "Mar 4th, 2020",
        "04.03.2020",
        "4-Mar-20",
        "2020年3月4日",
    ]
    assert parse_dates(pa.array(texts)).tolist() == [20200304] * len(texts)
    assert parse_dates(pa.array(["3/4/2020", "12/25/99"])).tolist() == [20200304, 19991225]
    assert np.isnan(parse_dates(pa.array(["2020-13-01", "12345", None]))).all()
