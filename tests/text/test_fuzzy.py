import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from rapidfuzz.distance import OSA

from onoma.text.edit_distance import Spellings
from onoma.text.fuzzy import WORD_LENGTHS, FuzzyIndex, FuzzyWorkspace, find_closest_word
from onoma.text.stems import hash_stems

pytestmark = pytest.mark.kernels

WORD = st.text("abéš", min_size=1, max_size=11) | st.text("ab", min_size=60, max_size=64)


def add_typos(vocabulary, queries):
    return (
        queries
        + [word[1:2] + word[:1] + word[2:] for word in vocabulary]
        + [word[:3] + word[4:] + "a" for word in vocabulary]
    )


@njit(_nrt=False)
def call_find_closest_word(index, word, scratch):
    return find_closest_word(index, word, scratch)


@given(st.lists(WORD, unique=True, max_size=30), st.lists(WORD, max_size=10))
def test_closest_word_matches_brute_force(vocabulary, queries):
    index = FuzzyIndex.build(Spellings.from_words(vocabulary), 1)
    for query in add_typos(vocabulary, queries):
        distance, row = min(((OSA.distance(query, word), row) for row, word in enumerate(vocabulary)), default=(9, -1))
        result = call_find_closest_word(index, Spellings.from_words([query]).letters, FuzzyWorkspace.allocate())
        assert result == (row if distance <= 1 else -1)


@given(st.lists(WORD, unique=True, max_size=30), st.lists(WORD, max_size=10), st.integers(2, 5), st.integers(1, 40))
def test_search_matches_brute_force(vocabulary, queries, letters_per_edit, query_max_edits):
    queries, max_edits = add_typos(vocabulary, queries), WORD_LENGTHS // letters_per_edit
    matches = FuzzyIndex.build(Spellings.from_words(vocabulary), 2).search(
        Spellings.from_words(queries), max_edits, np.full(len(queries), query_max_edits)
    )
    pairs = [(i, j, OSA.distance(query, word)) for i, query in enumerate(queries) for j, word in enumerate(vocabulary)]
    expected = [
        (i, j, d)
        for i, j, d in pairs
        if 0 < d <= min(query_max_edits, max_edits[max(len(queries[i]), len(vocabulary[j]))])
    ]
    assert sorted(zip(*matches, strict=True)) == expected


def test_a_plural_shares_its_stem_with_the_singular_only():
    singular = "city movie box disease virus psychosis vertebra ear hero class".split()
    plural = "cities movies boxes diseases viruses psychoses vertebrae ears heroes classes".split()
    (stems, is_plural), (plural_stems, looks_plural) = (
        hash_stems(Spellings.from_words(words)) for words in (singular, plural)
    )
    assert stems.tolist() == plural_stems.tolist() and len(set(stems)) == len(singular)
    assert looks_plural.all() and not is_plural.any()
