"""Splits values into terms: words, numbers, and model codes such as NN-SD797S, whose parts are also terms."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from onoma.jit import append_row, collect_rows, inlined_helper, kernel, kernel_helper
from onoma.parallel import Pool
from onoma.text.edit_distance import Spellings
from onoma.text.hashing import hash_word
from onoma.text.tokenizer import DOT, POSSESSIVE, TOUCHING, Tokens, tokenize

WORD, NUMBER, CODE = range(3)  # The kinds of term.

_VALUE_BATCH_SIZE = 50_000
_MIN_CODE_LENGTH = 4
_MAX_TERM_LENGTH = 64
_MAX_TERM_START = np.iinfo(np.uint16).max  # Terms that start later in their value are dropped.
_DIGIT_ZERO, _DIGIT_NINE = ord("0"), ord("9")


class Terms(NamedTuple):
    """The letters and terms of a sequence of values."""

    letters: np.ndarray  # uint16: the folded letters of all values, without spaces or punctuation
    letter_offsets: np.ndarray  # int64 [value + 1]
    term_offsets: np.ndarray  # int64 [value + 1]
    start: np.ndarray  # uint16 [term]: relative to the first letter of its value
    length: np.ndarray  # uint8 [term]
    kind: np.ndarray  # uint8 [term]


class _TermSpans(NamedTuple):
    """The output columns of `_find_term_spans`. `start` and `end` index the letters of the whole batch."""

    value: np.ndarray
    start: np.ndarray
    end: np.ndarray
    kind: np.ndarray


def split_terms(values: pa.ChunkedArray, pool: Pool = Pool()) -> Terms:  # noqa: B008
    """Split `values` into terms. Only terms that start in the first 65,536 letters of a value are kept."""
    batch_starts = range(0, max(len(values), 1), _VALUE_BATCH_SIZE)
    batches = (values.slice(start, _VALUE_BATCH_SIZE).combine_chunks() for start in batch_starts)
    batch_arrays = list(pool.map(_split_batch, batches))
    letters, letter_counts, term_counts, *term_columns = pool.map(np.concatenate, zip(*batch_arrays, strict=True))
    return Terms(letters, np.append(0, letter_counts.cumsum()), np.append(0, term_counts.cumsum()), *term_columns)


def _split_batch(values: pa.Array) -> tuple[np.ndarray, ...]:
    """Return the fields of `Terms` for one batch, with per-value counts instead of offsets."""
    tokens = tokenize(values.to_pylist(), keep_addresses=True)
    spellings = Spellings.from_tokens(tokens, np.arange(len(tokens.key)))
    spans = collect_rows(_TermSpans, 2 * len(tokens.key), lambda output: _find_term_spans(tokens, spellings, output))
    relative_start = spans.start - spellings.offsets[tokens.token_offsets[spans.value]]
    is_kept = relative_start <= _MAX_TERM_START
    return (
        spellings.letters.astype(np.uint16),
        np.diff(spellings.offsets[tokens.token_offsets]),
        np.bincount(spans.value[is_kept], minlength=len(values)),
        relative_start[is_kept].astype(np.uint16),
        np.minimum(spans.end - spans.start, _MAX_TERM_LENGTH)[is_kept].astype(np.uint8),
        spans.kind[is_kept].astype(np.uint8),
    )


def hash_terms(terms: Terms) -> np.ndarray:
    """Return the uint64 hash of each term's letters."""
    keys = np.empty(len(terms.kind), np.uint64)
    _hash_terms(terms, keys)
    return keys


@inlined_helper
def get_value_letters(terms: Terms, value: int) -> np.ndarray:
    return terms.letters[terms.letter_offsets[value] : terms.letter_offsets[value + 1]]


@kernel_helper
def _is_digit(letter: int) -> bool:
    return _DIGIT_ZERO <= letter <= _DIGIT_NINE


@kernel_helper
def _split_chunk(
    tokens: Tokens, spellings: Spellings, value: int, start_token: int, end_token: int, spans: _TermSpans, count: int
) -> int:
    """Append the terms of a chunk, which is the tokens between two spaces, and return the new span count."""
    letters = spellings.letters
    digit_count = 0
    initial_count = count
    for token in range(start_token, end_token):
        start, end = spellings.offsets[token], spellings.offsets[token + 1]
        is_fraction = token > start_token and tokens.gap[token] == DOT and _is_digit(letters[start - 1])
        while start < end and tokens.gap[token] != POSSESSIVE:
            is_number = _is_digit(letters[start])
            run_end, leading_zeros = start, 0
            while run_end < end and _is_digit(letters[run_end]) == is_number:
                leading_zeros += leading_zeros == run_end - start and letters[run_end] == _DIGIT_ZERO
                run_end += 1
            digit_count += is_number * (run_end - start)
            if not (is_fraction and leading_zeros == run_end - start):  # Version 8.0 equals version 8.
                term_start = min(start + leading_zeros, run_end - 1)
                count = append_row(spans, count, (value, term_start, run_end, NUMBER * is_number))
            start, is_fraction = run_end, False
    start, end = spellings.offsets[start_token], spellings.offsets[end_token]
    if digit_count and count > initial_count + 1 and _MIN_CODE_LENGTH <= end - start <= _MAX_TERM_LENGTH:
        count = append_row(spans, count, (value, start, end, CODE))
    return count


@kernel
def _find_term_spans(tokens: Tokens, spellings: Spellings, spans: _TermSpans) -> int:
    count = 0
    for value in range(len(tokens.token_offsets) - 1):
        start_token = tokens.token_offsets[value]
        for end_token in range(start_token + 1, tokens.token_offsets[value + 1] + 1):
            if not TOUCHING < tokens.gap[end_token] <= DOT:
                count = _split_chunk(tokens, spellings, value, start_token, end_token, spans, count)
                start_token = end_token
    return count


@kernel
def _hash_terms(terms: Terms, keys: np.ndarray) -> None:
    for value in range(len(terms.term_offsets) - 1):
        for term in range(terms.term_offsets[value], terms.term_offsets[value + 1]):
            keys[term] = hash_word(get_value_letters(terms, value)[terms.start[term] :][: terms.length[term]])
