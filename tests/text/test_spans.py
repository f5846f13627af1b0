import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onoma.text.hashing import factorize_rows
from onoma.text.spans import mark_covered, rank_within_groups

pytestmark = pytest.mark.kernels

PAIRS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)))


@given(PAIRS)
def test_ranges_cover_their_positions(pairs):
    start, end = np.sort(np.array(pairs, int).reshape(-1, 2)).T
    expected = [any(min(pair) <= position < max(pair) for pair in pairs) for position in range(9)]
    assert mark_covered(start, end, 9).tolist() == expected


@given(st.lists(st.integers(0, 5)).map(sorted))
def test_rows_are_ranked_within_their_group(groups):
    assert rank_within_groups(np.array(groups)).tolist() == [
        groups[:row].count(group) for row, group in enumerate(groups)
    ]


@given(PAIRS)
def test_rows_are_factorized_in_order_of_appearance(pairs):
    ids, first_rows = factorize_rows(*np.array(pairs, int).reshape(-1, 2).T)
    distinct = list(dict.fromkeys(pairs))
    assert ids.tolist() == list(map(distinct.index, pairs)) and first_rows.tolist() == list(map(pairs.index, distinct))
