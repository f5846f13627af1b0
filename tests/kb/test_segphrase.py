"""The phrase-counting kernel, compared with a set-based reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onoma.kb.building import segphrase
from onoma.text.phrases import PhraseMatches

pytestmark = pytest.mark.kernels

TOKEN_COUNT, PAGE_LENGTH, PHRASE_COUNT = 12, 4, 3
# (start, length, phrase)
MATCH = st.tuples(st.integers(0, TOKEN_COUNT - 1), st.integers(1, 3), st.integers(0, PHRASE_COUNT - 1))


@given(st.lists(MATCH, unique_by=lambda match: match[:2]), st.randoms())
def test_phrase_counts_equal_the_sizes_of_page_sets(matches, random):
    matches = sorted(
        (start, length, phrase) for start, length, phrase in matches if start % PAGE_LENGTH + length <= PAGE_LENGTH
    )
    links = {start: start + length for start, length, _ in matches if random.random() < 0.3}
    starts, lengths, phrases = np.array(matches, np.int32).reshape(-1, 3).T.copy()
    link_ends = np.array([links.get(token, 0) for token in range(TOKEN_COUNT + 1)], np.int32)
    pages = np.arange(TOKEN_COUNT, dtype=np.int32) // PAGE_LENGTH
    zeros = np.zeros(TOKEN_COUNT + 1, np.uint8)
    counts = np.zeros((PHRASE_COUNT, segphrase._COUNTER_WIDTH), np.int32)
    segphrase._count_matches(PhraseMatches(starts, starts + lengths, phrases), zeros, zeros, pages, link_ends, counts)

    def is_inside_link(start, end):
        return any(link_start <= start and end <= link_end for link_start, link_end in links.items())

    for phrase_index in range(PHRASE_COUNT):
        spans = [(start, start + length) for start, length, phrase in matches if phrase == phrase_index]
        linked_pages = {start // PAGE_LENGTH for start, end in spans if links.get(start) == end}
        unlinked_pages = {start // PAGE_LENGTH for start, end in spans if not is_inside_link(start, end)}
        expected = {
            "occurrences": len(spans),
            "linked": len(linked_pages),
            "unlinked": len(unlinked_pages - linked_pages),
        }
        assert expected.items() <= dict(zip(segphrase.COUNT_COLUMNS, counts[phrase_index], strict=False)).items()
