"""The character n-gram kernel, compared with plain slicing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onoma.categorization.ridge import count_character_ngrams

pytestmark = pytest.mark.kernels


def list_ngrams(word):
    padded = f" {word} "
    return {padded[start : start + length] for length in (3, 4, 5) for start in range(len(padded) - length + 1)}


@given(st.lists(st.text("abé", min_size=1, max_size=7), max_size=5))
def test_character_ngrams_are_the_substrings(words):
    ngram_sets = list(map(list_ngrams, words))
    matrix = count_character_ngrams(words)[0].sign()
    expected = [[len(left & right) for right in ngram_sets] for left in ngram_sets]
    assert (matrix @ matrix.T).toarray().tolist() == expected
