from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onoma.text.hashing import KeyTable, factorize_keys
from onoma.text.phrases import PhraseIndex, allocate_prefix_filter, hash_texts, scan_phrases, select_segmentation
from onoma.text.tokenizer import tokenize

pytestmark = pytest.mark.kernels

WORDS = st.sampled_from("abc")
PHRASES = st.lists(st.lists(WORDS, min_size=1, max_size=4).map(" ".join), unique=True, max_size=12)


def find_phrases(phrases, text):
    prefix_filter = allocate_prefix_filter(len(phrases))
    tokens = tokenize([text])
    return scan_phrases(
        PhraseIndex.from_keys(hash_texts(tokenize(phrases), prefix_filter), prefix_filter), tokens.key, tokens.gap
    )


@given(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 5)), st.lists(st.integers(0, 9)))
def test_a_key_table_is_a_dict(keys, others):
    rows = {key: row for row, key in enumerate(dict.fromkeys(keys))}
    ids, first_occurrences = factorize_keys(np.array(keys, np.uint64))
    assert ids.tolist() == [rows[key] for key in keys]
    assert first_occurrences.tolist() == [keys.index(key) for key in rows]
    table = KeyTable.from_keys(np.array(list(rows), np.uint64))
    assert table.find_rows(np.array(keys + others, np.uint64)).tolist() == [rows.get(key, -1) for key in keys + others]


def test_a_full_key_table_raises_instead_of_overflowing():
    buffer = np.zeros(3, np.uint64)
    table = KeyTable.with_capacity(2)._replace(keys=buffer[:2])
    with pytest.raises(IndexError, match="full"):
        table.insert(np.array([7, 8, 9], np.uint64), 0)
    assert buffer.tolist() == [7, 8, 0]


@given(PHRASES, st.lists(WORDS, max_size=25))
def test_scan_finds_what_brute_force_finds(phrases, words):
    spans = combinations(range(len(words) + 1), 2)
    expected = [(a, b, phrases.index(phrase)) for a, b in spans if (phrase := " ".join(words[a:b])) in phrases]
    assert list(zip(*find_phrases(phrases, " ".join(words)), strict=True)) == expected


def test_no_phrase_crosses_a_line():
    assert len(find_phrases(["a b"], "a\nb a, b").start) == 1


@given(PHRASES, st.lists(WORDS, min_size=1, max_size=8), st.randoms())
def test_segmentation_has_the_greatest_gain(phrases, words, random):
    gain = {phrase: random.uniform(-2, 5) * (" " in phrase) for phrase in phrases}
    matches = find_phrases(phrases, " ".join(words))
    gains = np.array([gain[phrases[row]] for row in matches.phrase])
    is_selected = select_segmentation(matches, gains, len(words))

    def sum_gains(cuts):
        parts = [" ".join(words[a:b]) for a, b in pairwise([0, *cuts, len(words)])]
        return sum(gain.get(part, -1e9 * (" " in part)) for part in parts)

    segmentations = (cuts for size in range(len(words)) for cuts in combinations(range(1, len(words)), size))
    assert gains[is_selected].sum() == pytest.approx(max(map(sum_gains, segmentations)))
    assert (matches.end[is_selected][:-1] <= matches.start[is_selected][1:]).all()
