"""Builds the weighted blocking keys of each record, whose dot products rank its candidate matches.

The keys are its words, their spelling corrections, concatenations of adjacent terms, and pairs of its frequent words:
John and Smith are each too frequent to look up, but the pair is not.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from onoma.jit import kernel, kernel_helper, prefetch
from onoma.matching.encoding import EncodedRecords, RecordArrays, compute_record_idf, count_value_terms
from onoma.matching.terms import CODE, NUMBER, get_value_letters
from onoma.parallel import Pool
from onoma.text.edit_distance import Spellings
from onoma.text.fuzzy import MAX_TYPO_EDITS, FuzzyIndex
from onoma.text.hashing import (
    KeyTable,
    extend_phrase_hash,
    find_first_occurrences,
    find_or_insert,
    hash_word,
    prefetch_slot,
)
from onoma.text.spans import compute_group_offsets, expand_ranges

_CORRECTION_BATCH_SIZE = 20_000
_RECORD_PREFETCH_DISTANCE = 2  # Records between two prefetch stages.
_ENTRY_PREFETCH_DISTANCE = 24


class BlockingKeyParameters(NamedTuple):
    """Tuned values of the blocking keys.

    Attributes:
        long_field_weight: The weight of a word in a long field.
        derived_key_weight: The weight of a word pair, and of a concatenation that is not itself a word.
        paired_word_count: The number of a record's frequent words, rarest first, that are combined into pairs.
        concatenation_record_limit: The record count from which `max_concatenation_fields` applies.
        max_concatenation_fields: With more shared fields, a large table has enough keys without concatenations.
        min_corrected_length: The minimum length of a word that takes part in spelling correction.
        max_vocabulary_size: The number of words, most frequent first, that take part in spelling correction.
        two_edit_vocabulary_limit: The vocabulary size from which corrections are limited to one edit.
        max_typo_frequency: The document frequency up to which a word may be a typo.
        records_per_typo: `max_typo_frequency` grows by 1 for each multiple of this record count.
    """

    long_field_weight: float = 0.15
    derived_key_weight: float = 0.5
    paired_word_count: int = 4
    concatenation_record_limit: int = 100_000
    max_concatenation_fields: int = 4
    min_corrected_length: int = 3
    max_vocabulary_size: int = 200_000
    two_edit_vocabulary_limit: int = 30_000
    max_typo_frequency: int = 2
    records_per_typo: int = 100_000


PARAMETERS = BlockingKeyParameters()


class _KeyBuffers(NamedTuple):
    """The key matrix under construction, in CSR form, and scratch arrays."""

    offsets: np.ndarray  # int32 [record + 1]
    key: np.ndarray  # int32 [entry]
    weight: np.ndarray  # float32 [entry]
    table: KeyTable
    usage: np.ndarray  # int32 [key, 2]: the index after its last entry, and its document frequency
    frequent_words: np.ndarray  # int64: the current record's rarest frequent words, as (frequency << 32) + word


def build_blocking_keys(records: EncodedRecords, max_frequency: int, pool: Pool) -> csr_array:
    """Return the sparse matrix [record, key], with rows normalized before unshared keys are dropped.

    A word that occurs in more than `max_frequency` records is too expensive to look up, and forms word pairs.
    """
    arrays, word_count = records.arrays, len(records.word_keys)
    concatenate = (
        len(records) < PARAMETERS.concatenation_record_limit
        or records.shared_field_count <= PARAMETERS.max_concatenation_fields
    )
    term_count = int(count_value_terms(arrays.terms, arrays.value).sum())
    paired_count = PARAMETERS.paired_word_count
    derived_capacity = concatenate * term_count + len(records) * paired_count * (paired_count - 1) // 2
    buffers = _KeyBuffers(
        offsets=np.zeros(len(records) + 1, np.int32),
        key=np.empty(2 * term_count + derived_capacity, np.int32),
        weight=np.empty(2 * term_count + derived_capacity, np.float32),
        table=KeyTable.with_capacity(word_count + derived_capacity),
        usage=np.zeros((word_count + derived_capacity, 2), np.int32),
        frequent_words=np.empty(paired_count + 1, np.int64),
    )
    buffers.table.insert(records.word_keys, 0)
    corrections = _find_spelling_corrections(records, pool)
    key_count = _collect_keys(
        arrays, records.is_long, corrections, records.document_frequency, max_frequency, concatenate, buffers
    )
    key, weight = buffers.key[: buffers.offsets[-1]], buffers.weight[: buffers.offsets[-1]]
    key_frequency = buffers.usage[:key_count, 1]
    idf = compute_record_idf(key_frequency, len(records)).astype(np.float32)
    is_shared = key_frequency > 1
    key_column = np.where(is_shared, is_shared.cumsum() - 1, -1).astype(np.int32)
    entry_count = _normalize_and_prune(buffers.offsets, key, weight, idf, key_column)
    return csr_array((weight[:entry_count], key[:entry_count], buffers.offsets), (len(records), int(is_shared.sum())))


def _find_spelling_corrections(records: EncodedRecords, pool: Pool) -> np.ndarray:
    """Return for each rare word the nearest more frequent word, the most frequent among ties; -1 for other words."""
    terms, frequency = records.arrays.terms, records.document_frequency
    corrections = np.full(len(frequency), -1, np.int32)
    first_term = find_first_occurrences(records.arrays.term_word)
    kind, length = terms.kind[first_term], terms.length[first_term]
    is_eligible = (kind != NUMBER) & (length >= PARAMETERS.min_corrected_length)
    is_eligible &= (kind != CODE) | (len(frequency) < PARAMETERS.max_vocabulary_size)
    vocabulary = np.flatnonzero(is_eligible)
    vocabulary = vocabulary[(-frequency[vocabulary]).argsort(kind="stable")[: PARAMETERS.max_vocabulary_size]]

    def get_spellings(words: np.ndarray) -> Spellings:
        value = terms.term_offsets.searchsorted(first_term[words], "right") - 1
        start = terms.letter_offsets[value] + terms.start[first_term[words]]
        word_index, letter_index = expand_ranges(start, start + length[words])
        offsets = compute_group_offsets(word_index, len(words)).astype(np.int32)
        return Spellings(terms.letters[letter_index].astype(np.uint32), offsets)

    max_typo_frequency = PARAMETERS.max_typo_frequency + len(records) // PARAMETERS.records_per_typo
    rare_ranks = np.flatnonzero(frequency[vocabulary] <= max_typo_frequency)
    max_edits = 2 if len(vocabulary) < PARAMETERS.two_edit_vocabulary_limit else 1
    index = FuzzyIndex.build(get_spellings(vocabulary), max_edits)

    def correct_batch(batch: slice) -> None:
        ranks = rare_ranks[batch]
        matches = index.search(get_spellings(vocabulary[ranks]), np.minimum(MAX_TYPO_EDITS, max_edits))
        more_frequent = np.flatnonzero(matches.word < ranks[matches.query])
        # The best match of a query is sorted last, because the last assignment to an element takes effect.
        order = more_frequent[np.lexsort((-matches.word[more_frequent], -matches.edits[more_frequent]))]
        corrections[vocabulary[ranks[matches.query[order]]]] = vocabulary[matches.word[order]]

    list(pool.map(correct_batch, pool.split_range(len(rare_ranks), _CORRECTION_BATCH_SIZE)))
    return corrections


@kernel_helper
def _add_key(buffers: _KeyBuffers, row_start: int, entry_count: int, key: int, weight: float) -> int:
    """Add `key` to the current record and return the new entry count. A repeated key keeps its maximum weight."""
    last_entry = buffers.usage[key, 0] - 1
    if last_entry >= row_start:
        buffers.weight[last_entry] = max(buffers.weight[last_entry], weight)
        return entry_count
    buffers.key[entry_count] = key
    buffers.weight[entry_count] = weight
    buffers.usage[key, 0] = entry_count + 1
    buffers.usage[key, 1] += 1
    return entry_count + 1


@kernel_helper
def _insert_rank(ranks: np.ndarray, count: int, rank: Any) -> int:
    """Insert `rank` into the sorted, distinct `ranks[:count]` and return the new count. The last slot is scratch."""
    for index in range(count):
        if ranks[index] == rank:
            return count
    index = count
    while index and ranks[index - 1] > rank:
        ranks[index] = ranks[index - 1]
        index -= 1
    ranks[index] = rank
    return min(count + 1, len(ranks) - 1)


@kernel_helper
def _hash_word_pair(words: np.ndarray, i: int, j: int) -> Any:
    return extend_phrase_hash(np.uint64(words[i]), np.uint64(words[j]))


@kernel_helper
def _prefetch_records(
    arrays: RecordArrays, record: int, corrections: np.ndarray, frequency: np.ndarray, buffers: _KeyBuffers
) -> None:
    """Prefetch the data of the records after `record` in two stages, because the second depends on the first."""
    near, far = record + _RECORD_PREFETCH_DISTANCE, record + 2 * _RECORD_PREFETCH_DISTANCE
    if far < len(arrays.value):
        for value in arrays.value[far]:
            prefetch(arrays.terms.term_offsets, value)
        for value in arrays.value[near]:
            prefetch(arrays.term_word, arrays.terms.term_offsets[value])
        for word in arrays.words[arrays.word_offsets[near] : arrays.word_offsets[near + 1]]:
            prefetch(corrections, word)
            prefetch(frequency, word)
            prefetch(buffers.usage, 2 * np.int64(word))


@kernel
def _collect_keys(
    arrays: RecordArrays,
    is_long: np.ndarray,
    corrections: np.ndarray,
    frequency: np.ndarray,
    max_frequency: int,
    concatenate: bool,
    buffers: _KeyBuffers,
) -> int:
    """Write the keys of all records to `buffers` and return the number of distinct keys. Words are the first keys."""
    terms = arrays.terms
    entry_count, key_count = 0, len(frequency)
    for record in range(len(arrays.value)):
        row_start, frequent_count = entry_count, 0
        _prefetch_records(arrays, record, corrections, frequency, buffers)
        for field, value in enumerate(arrays.value[record]):
            weight = PARAMETERS.long_field_weight if is_long[field] else 1.0
            for term in range(terms.term_offsets[value], terms.term_offsets[value + 1] if value >= 0 else 0):
                word = arrays.term_word[term]
                entry_count = _add_key(buffers, row_start, entry_count, word, weight)
                if corrections[word] >= 0:
                    entry_count = _add_key(buffers, row_start, entry_count, corrections[word], weight)
                if is_long[field]:
                    continue
                if frequency[word] > max_frequency:
                    frequent_count = _insert_rank(
                        buffers.frequent_words, frequent_count, (frequency[word] << 32) + word
                    )
                if concatenate and term > terms.term_offsets[value] and terms.start[term - 1] < terms.start[term]:
                    end = terms.start[term] + terms.length[term]
                    concatenation = get_value_letters(terms, value)[terms.start[term - 1] : end]
                    key = find_or_insert(buffers.table, hash_word(concatenation), key_count)
                    key_weight = 1.0 if key < len(frequency) else PARAMETERS.derived_key_weight
                    entry_count = _add_key(buffers, row_start, entry_count, key, key_weight)
                    key_count += key == key_count
        for j in range(1, frequent_count):
            for i in range(j):
                prefetch_slot(buffers.table, _hash_word_pair(buffers.frequent_words, i, j))
        for j in range(1, frequent_count):
            for i in range(j):
                key = find_or_insert(buffers.table, _hash_word_pair(buffers.frequent_words, i, j), key_count)
                entry_count = _add_key(buffers, row_start, entry_count, key, PARAMETERS.derived_key_weight)
                key_count += key == key_count
        buffers.offsets[record + 1] = entry_count
    return key_count


@kernel
def _normalize_and_prune(
    offsets: np.ndarray, key: np.ndarray, weight: np.ndarray, idf: np.ndarray, key_column: np.ndarray
) -> int:
    """Apply `idf`, L2-normalize the rows and renumber the keys, in place. Return the remaining entry count.

    A key whose `key_column` is -1 contributes to the norm of its row and is then dropped.
    """
    entry_count = start = 0
    for record in range(len(offsets) - 1):
        end, squared_norm = offsets[record + 1], 0.0
        for entry in range(start, end):
            upcoming_key = key[min(entry + _ENTRY_PREFETCH_DISTANCE, len(key) - 1)]
            prefetch(idf, upcoming_key)
            prefetch(key_column, upcoming_key)
            weight[entry] *= idf[key[entry]]
            squared_norm += weight[entry] ** 2
        for entry in range(start, end):
            if key_column[key[entry]] >= 0:
                key[entry_count] = key_column[key[entry]]
                weight[entry_count] = weight[entry] / np.sqrt(squared_norm)
                entry_count += 1
        start = end
        offsets[record + 1] = entry_count
    return entry_count
