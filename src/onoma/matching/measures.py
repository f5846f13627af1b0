"""Computes the similarity measures of pairs of records, field by field."""

from typing import NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper, prefetch
from onoma.matching.encoding import RecordArrays
from onoma.matching.terms import CODE, NUMBER, get_value_letters
from onoma.text.edit_distance import allocate_pattern, compute_edit_distance, set_pattern
from onoma.text.tokenizer import MAX_WORD_LENGTH

# Each measure is one byte, and all are 0 if either record lacks the field. model.py maps them to their stored names.
PRESENT = 0
MIN_COVERAGE = 1  # A value's coverage is the fraction of its total IDF that the other record contains.
MAX_COVERAGE = 2
SHARED_INFORMATION = 3  # The square root of the shared IDF, relative to MAX_INFORMATION.
EDIT_SIMILARITY = 4  # Of the whole values.
SHARED_NUMBERS = 5
CONFLICTING_NUMBERS = 6  # Each value has a number that the other lacks.
MISSING_NUMBERS = 7
SHARED_CODE = 8
MISSING_CODE = 9
AMOUNT_SIMILARITY = 10
MEASURE_COUNT = 11

MAX_BYTE = 255  # Represents 1.
MAX_INFORMATION = 64  # The shared IDF at which SHARED_INFORMATION saturates.

_BIGRAM_HASH_FACTOR = 11
_BIGRAM_HASH_MASK = 63  # Selects a bit of a 64-bit set.
_MAX_BIGRAMS_PER_EDIT = 3  # A transposition changes three bigrams, and other edits fewer.
_PREFETCH_DISTANCE = 2  # Pairs between two prefetch stages.


class MeasureParameters(NamedTuple):
    """Tuned values of the similarity measures. A term's score is how well the other record contains it, from 0 to 1.

    Attributes:
        max_fuzzy_terms: Values with more terms are compared by exact terms only.
        max_searched_letters: The length of the prefix of a value in which substrings are searched.
        other_field_score: The score of a term that the other record has in a different field.
        min_fuzzy_word_length: The minimum length of a word or code that is searched as an approximate substring.
        min_fuzzy_number_length: The same for a number.
        letters_per_edit: A term is allowed about one edit per this many letters.
        max_word_edits: The maximum number of edits in a word or code. A number is allowed one.
        substring_score: The score of a term that is an exact substring of the other value.
        short_substring_score: The same for a term of `min_fuzzy_word_length` letters.
        word_edit_penalty: Multiplies the edits per letter, which are subtracted from the score.
        code_edit_penalty: The same for a code.
        abbreviation_score: The score of a word that is a prefix of one of the other value's words, or the reverse.
        full_code_length: Shorter codes count proportionally less in SHARED_CODE.
        zero_amount_byte: AMOUNT_SIMILARITY if exactly one amount is 0, which usually means unknown.
    """

    max_fuzzy_terms: int = 40
    max_searched_letters: int = 400
    other_field_score: float = 0.9
    min_fuzzy_word_length: int = 3
    min_fuzzy_number_length: int = 5
    letters_per_edit: int = 5
    max_word_edits: int = 3
    substring_score: float = 0.95
    short_substring_score: float = 0.7
    word_edit_penalty: float = 1.5
    code_edit_penalty: float = 2.5
    abbreviation_score: float = 0.6
    full_code_length: int = 7
    zero_amount_byte: int = 140


PARAMETERS = MeasureParameters()


class _Containment(NamedTuple):
    """How far the terms of one value are contained in the other record."""

    coverage: float
    shared_idf: float
    shared_numbers: float
    missing_numbers: float
    shared_code: float
    missing_code: float


def compute_measures(
    arrays: RecordArrays, is_long: np.ndarray, field_count: int, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Return uint8 [pair, field, measure] for the first `field_count` fields of the records `left` and `right`."""
    measures = np.zeros((len(left), field_count, MEASURE_COUNT), np.uint8)
    _compute_measures(arrays, is_long, left.astype(np.int32), right.astype(np.int32), allocate_pattern(), measures)
    return measures


@kernel_helper
def _has_word(arrays: RecordArrays, record: int, word: int) -> bool:
    has_word = False
    for record_word in arrays.words[arrays.word_offsets[record] : arrays.word_offsets[record + 1]]:
        has_word |= record_word == word  # Without a branch the loop is vectorized, and faster than a binary search.
    return has_word


@kernel_helper
def _is_abbreviation(arrays: RecordArrays, letters: np.ndarray, other_value: int) -> bool:
    """Return whether `letters` are a prefix of a word of `other_value`, as an initial or "st" is, or the reverse."""
    terms = arrays.terms
    other_letters = get_value_letters(terms, other_value)
    for term in range(terms.term_offsets[other_value], terms.term_offsets[other_value + 1]):
        length, index = min(len(letters), terms.length[term]), 0
        while index < length and letters[index] == other_letters[terms.start[term] + index]:
            index += 1
        if index == length and terms.kind[term] != NUMBER:
            return True
    return False


@kernel_helper
def _get_bigram_bit(letters: np.ndarray, index: int) -> int:
    return 1 << ((letters[index - 1] * _BIGRAM_HASH_FACTOR + letters[index]) & _BIGRAM_HASH_MASK)


@kernel_helper
def _passes_bigram_filter(text: np.ndarray, letters: np.ndarray, max_edits: int) -> bool:
    """Return False only if `text` cannot contain `letters` within `max_edits`. It is far cheaper than the distance."""
    text_bigrams = missing_count = 0
    for index in range(1, len(text)):
        text_bigrams |= _get_bigram_bit(text, index)
    for index in range(1, len(letters)):
        missing_count += not text_bigrams & _get_bigram_bit(letters, index)
    return missing_count <= _MAX_BIGRAMS_PER_EDIT * max_edits


@kernel_helper
def _score_term(
    arrays: RecordArrays,
    value: int,
    term: int,
    other_value: int,
    other_record: int,
    is_exact: bool,
    pattern: np.ndarray,
) -> float:
    """Return how well `other_value`, or else `other_record`, contains `term`. `is_exact` disables fuzzy matching."""
    terms, word = arrays.terms, arrays.term_word[term]
    if is_exact:
        return 1.0 * _has_word(arrays, other_record, word)
    for other_word in arrays.term_word[terms.term_offsets[other_value] : terms.term_offsets[other_value + 1]]:
        if other_word == word:
            return 1.0
    score = PARAMETERS.other_field_score * _has_word(arrays, other_record, word)
    kind = terms.kind[term]
    letters = get_value_letters(terms, value)[terms.start[term] : terms.start[term] + terms.length[term]]
    text = get_value_letters(terms, other_value)[: PARAMETERS.max_searched_letters]
    min_length = PARAMETERS.min_fuzzy_number_length if kind == NUMBER else PARAMETERS.min_fuzzy_word_length
    edit_limit = 1 if kind == NUMBER else PARAMETERS.max_word_edits
    max_edits = min((len(letters) + 1) // PARAMETERS.letters_per_edit, edit_limit)
    if not score and len(letters) >= min_length and _passes_bigram_filter(text, letters, max_edits):
        set_pattern(pattern, letters)
        edits = compute_edit_distance(pattern, len(letters), text, True)
        if edits == 0:
            is_short = len(letters) <= PARAMETERS.min_fuzzy_word_length
            return PARAMETERS.short_substring_score if is_short else PARAMETERS.substring_score
        if edits <= max_edits:
            edit_penalty = PARAMETERS.code_edit_penalty if kind == CODE else PARAMETERS.word_edit_penalty
            score = 1 - edit_penalty * edits / len(letters)
    is_word = kind != NUMBER and kind != CODE
    if score < PARAMETERS.abbreviation_score and is_word and _is_abbreviation(arrays, letters, other_value):
        return PARAMETERS.abbreviation_score
    return score


@kernel_helper
def _compute_containment(
    arrays: RecordArrays, value: int, other_value: int, other_record: int, is_exact: bool, pattern: np.ndarray
) -> _Containment:
    terms = arrays.terms
    total_idf = shared_idf = number_count = shared_numbers = shared_code = missing_code = 0.0
    for term in range(terms.term_offsets[value], terms.term_offsets[value + 1]):
        score = _score_term(arrays, value, term, other_value, other_record, is_exact, pattern)
        if terms.kind[term] == CODE:  # Its parts are separate terms, which contribute the IDF.
            shared_code = max(shared_code, score**2 * min(terms.length[term] / PARAMETERS.full_code_length, 1))
            missing_code = max(missing_code, 1 - score**2)
            continue
        idf = arrays.idf[arrays.term_word[term]]
        total_idf += idf
        shared_idf += idf * score
        if terms.kind[term] == NUMBER:
            number_count += 1
            shared_numbers += score >= PARAMETERS.other_field_score
    missing_numbers = number_count - shared_numbers
    return _Containment(shared_idf / total_idf, shared_idf, shared_numbers, missing_numbers, shared_code, missing_code)


@kernel_helper
def _compute_edit_similarity(left: np.ndarray, right: np.ndarray, pattern: np.ndarray) -> float:
    min_length, max_length = min(len(left), len(right)), max(len(left), len(right))
    prefix_length = 0
    while prefix_length < min_length and left[prefix_length] == right[prefix_length]:
        prefix_length += 1
    if prefix_length == min_length:
        return prefix_length / max_length
    set_pattern(pattern, left)
    return 1 - compute_edit_distance(pattern, len(left), right, False) / max_length


@kernel_helper
def _quantize(fraction: float) -> int:
    return int(MAX_BYTE * min(fraction, 1.0) + 0.5)


@kernel_helper
def _prefetch_pairs(arrays: RecordArrays, records: np.ndarray, pair: int) -> None:
    """Prefetch the data of the `records` after `pair` in three stages, because each load gives the next address."""
    if pair + 3 * _PREFETCH_DISTANCE >= len(records):
        return
    terms = arrays.terms
    record = records[pair + 3 * _PREFETCH_DISTANCE]
    prefetch(arrays.value, np.int64(record) * arrays.value.shape[1])
    prefetch(arrays.word_offsets, record)
    record = records[pair + 2 * _PREFETCH_DISTANCE]
    for value in arrays.value[record]:
        prefetch(terms.term_offsets, value)
        prefetch(terms.letter_offsets, value)
        prefetch(arrays.amount, value)
    prefetch(arrays.words, arrays.word_offsets[record])
    for value in arrays.value[records[pair + _PREFETCH_DISTANCE]]:
        prefetch(terms.letters, terms.letter_offsets[value])
        prefetch(arrays.term_word, terms.term_offsets[value])
        prefetch(terms.start, terms.term_offsets[value])
        prefetch(terms.length, terms.term_offsets[value])
        prefetch(terms.kind, terms.term_offsets[value])


@kernel
def _compute_measures(
    arrays: RecordArrays,
    is_long: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    pattern: np.ndarray,
    measures: np.ndarray,
) -> None:
    term_offsets = arrays.terms.term_offsets
    for pair in range(len(left)):
        _prefetch_pairs(arrays, left, pair)
        _prefetch_pairs(arrays, right, pair)
        for field in range(measures.shape[1]):
            left_value, right_value = arrays.value[left[pair], field], arrays.value[right[pair], field]
            if left_value < 0 or right_value < 0:
                continue
            left_term_count = term_offsets[left_value + 1] - term_offsets[left_value]
            right_term_count = term_offsets[right_value + 1] - term_offsets[right_value]
            is_exact = is_long[field] or max(left_term_count, right_term_count) > PARAMETERS.max_fuzzy_terms
            forward = _compute_containment(arrays, left_value, right_value, right[pair], is_exact, pattern)
            backward = _compute_containment(arrays, right_value, left_value, left[pair], is_exact, pattern)
            shared_idf = min(forward.shared_idf, backward.shared_idf)
            output = measures[pair, field]
            output[PRESENT] = MAX_BYTE
            output[MIN_COVERAGE] = _quantize(min(forward.coverage, backward.coverage))
            output[MAX_COVERAGE] = _quantize(max(forward.coverage, backward.coverage))
            output[SHARED_INFORMATION] = _quantize((shared_idf / MAX_INFORMATION) ** 0.5)
            output[SHARED_NUMBERS] = _quantize(min(forward.shared_numbers, backward.shared_numbers) / 2)
            output[CONFLICTING_NUMBERS] = _quantize(min(forward.missing_numbers, backward.missing_numbers))
            output[MISSING_NUMBERS] = _quantize(max(forward.missing_numbers, backward.missing_numbers) / 2)
            output[SHARED_CODE] = _quantize(max(forward.shared_code, backward.shared_code))
            output[MISSING_CODE] = _quantize(min(forward.missing_code, backward.missing_code))
            if not is_long[field]:
                left_letters = get_value_letters(arrays.terms, left_value)[:MAX_WORD_LENGTH]
                right_letters = get_value_letters(arrays.terms, right_value)[:MAX_WORD_LENGTH]
                output[EDIT_SIMILARITY] = _quantize(_compute_edit_similarity(left_letters, right_letters, pattern))
            left_amount, right_amount = arrays.amount[left_value], arrays.amount[right_value]
            if left_amount * right_amount > 0:
                output[AMOUNT_SIMILARITY] = _quantize(min(left_amount / right_amount, right_amount / left_amount) ** 2)
            elif left_amount * right_amount == 0:
                output[AMOUNT_SIMILARITY] = MAX_BYTE if left_amount == right_amount else PARAMETERS.zero_amount_byte
