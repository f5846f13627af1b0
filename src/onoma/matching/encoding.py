"""Encodes the rows of the left and then the right table as arrays. Rows that are equal in every field are merged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from onoma.matching.records import RecordTable
from onoma.matching.schema_matching import Column, Field, match_columns, normalize_values
from onoma.matching.terms import CODE, Terms, hash_terms, split_terms
from onoma.parallel import Pool
from onoma.text.hashing import factorize_keys, factorize_rows
from onoma.text.spans import compute_group_offsets, expand_ranges
from onoma.text.tfidf import compute_idf, count_document_frequency

FIELD_SAMPLE_SIZE = 20_000  # The number of values from which a field's statistics are estimated.


@dataclass(frozen=True)
class EncodingParameters:
    """Tuned values of record encoding.

    Attributes:
        idf_frequency_offset: Added to the document frequency in the IDF.
        idf_offset: Added to the IDF, so that a word that occurs in every record keeps a positive weight.
        long_field_terms: The mean term count above which a field, such as a description, is too long for edit distance.
        dependent_field_count: The number of short shared fields up to which the field independence is 0.
        independent_field_count: The number of short shared fields from which the field independence is 1.
    """

    idf_frequency_offset: float = 0.5
    idf_offset: float = 0.3
    long_field_terms: int = 25
    dependent_field_count: int = 3
    independent_field_count: int = 6


PARAMETERS = EncodingParameters()


class RecordArrays(NamedTuple):
    """The input of the blocking and comparison kernels. A word is a distinct term."""

    value: np.ndarray  # int32 [record, field], or -1 if missing
    terms: Terms
    term_word: np.ndarray  # int32 [term]
    idf: np.ndarray  # float32 [word]
    amount: np.ndarray  # float64 [value], or NaN
    word_offsets: np.ndarray  # int64 [record + 1]
    words: np.ndarray  # int32: the distinct words of each record


@dataclass(frozen=True)
class EncodedRecords:
    """The distinct records of one or two tables, with statistics of their fields and words."""

    tables: Sequence[RecordTable]
    fields: Sequence[Field]
    is_long: np.ndarray  # [field]
    mean_information: np.ndarray  # [field]: the mean total IDF of a value
    arrays: RecordArrays
    word_keys: np.ndarray  # uint64 [word]
    document_frequency: np.ndarray  # [word]
    row_records: Sequence[np.ndarray]  # [table][row]: the record of each row
    left_count: int  # the number of records that come from the left table

    def __len__(self) -> int:
        return len(self.arrays.value)

    @property
    def is_single_table(self) -> bool:
        return len(self.tables) == 1

    @property
    def shared_field_count(self) -> int:
        return sum(field.is_shared for field in self.fields)

    @property
    def shared_field_names(self) -> list[str]:
        return [field.name for field in self.fields if field.is_shared]

    @property
    def field_independence(self) -> float:
        """From 0 for a record that is mostly one title, to 1 for many short, independent fields such as a person's."""
        short_field_count = np.count_nonzero(~self.is_long[: self.shared_field_count])
        count_range = PARAMETERS.independent_field_count - PARAMETERS.dependent_field_count
        return min(max((short_field_count - PARAMETERS.dependent_field_count) / count_range, 0), 1)

    @classmethod
    def from_tables(
        cls,
        tables: Sequence[RecordTable],
        unmerged_rows: np.ndarray,
        pool: Pool = Pool(),  # noqa: B008
    ) -> "EncodedRecords":
        """Encode `tables`. The `unmerged_rows`, numbered across tables, and rows with reviews stay separate records."""
        fields = match_columns([[Column.from_values(*item) for item in table.columns.items()] for table in tables])
        value, texts, amount = _encode_values(tables, fields, pool)
        terms = split_terms(texts, pool)
        value[count_value_terms(terms, value) == 0] = -1
        steps: list[Callable[[], Any]] = [
            partial(_factorize_records, tables, value, unmerged_rows),
            partial(_factorize_terms, terms),
        ]
        (row_records, first_rows), (term_word, word_keys) = pool.map(lambda step: step(), steps)
        value = value[first_rows]
        record_words = _build_record_word_matrix(value, terms.term_offsets, term_word, len(word_keys), pool)
        document_frequency = count_document_frequency(record_words)
        idf = compute_record_idf(document_frequency, len(value))
        mean_term_count, mean_information = _compute_field_means(value, terms, term_word, idf)
        arrays = RecordArrays(
            value=value,
            terms=terms,
            term_word=term_word,
            idf=idf.astype(np.float32),
            amount=amount,
            word_offsets=record_words.indptr.astype(np.int64),
            words=record_words.indices.astype(np.int32, copy=False),
        )
        return cls(
            tables=tables,
            fields=fields,
            is_long=mean_term_count > PARAMETERS.long_field_terms,
            mean_information=mean_information,
            arrays=arrays,
            word_keys=word_keys,
            document_frequency=document_frequency,
            row_records=row_records,
            left_count=int(row_records[0].max()) + 1,
        )


def compute_record_idf(document_frequency: np.ndarray, record_count: int) -> np.ndarray:
    """Return the smoothed IDF by which words and blocking keys are weighted."""
    return compute_idf(
        document_frequency,
        record_count,
        count_offset=1,
        frequency_offset=PARAMETERS.idf_frequency_offset,
        idf_offset=PARAMETERS.idf_offset,
    )


def count_value_terms(terms: Terms, value: np.ndarray) -> np.ndarray:
    """Return the term count of each element of `value`; 0 where it is -1."""
    return np.append(np.diff(terms.term_offsets), 0)[value]


def _compute_field_means(value: np.ndarray, terms: Terms, term_word: np.ndarray, idf: np.ndarray) -> np.ndarray:
    """Return [2, field]: the mean term count of a value, and its mean total IDF without codes."""
    means = np.zeros((2, value.shape[1]))
    for field, values in enumerate(value.T):
        values = values[values >= 0]
        values = values[:: len(values) // FIELD_SAMPLE_SIZE + 1]
        term = expand_ranges(terms.term_offsets[values], terms.term_offsets[values + 1])[1]
        total_idf = idf[term_word[term]] @ (terms.kind[term] != CODE)
        means[:, field] = np.array([len(term), total_idf]) / max(len(values), 1)
    return means


def _factorize_terms(terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Return the word index of each term and the hash of each word."""
    keys = hash_terms(terms)
    term_word, first_terms = factorize_keys(keys)
    return term_word, keys[first_terms]


def _build_record_word_matrix(
    value: np.ndarray, term_offsets: np.ndarray, term_word: np.ndarray, word_count: int, pool: Pool
) -> csr_array:
    """Return the sparse matrix [record, word] of term counts."""
    value_count = len(term_offsets) - 1
    value_words = csr_array(
        (np.ones(len(term_word), np.float32), term_word, term_offsets.astype(np.int32)), (value_count, word_count)
    )

    def build_rows(batch: slice) -> csr_array:
        is_present = value[batch] >= 0
        offsets = np.append(0, is_present.sum(axis=1).cumsum()).astype(np.int32)
        entries = np.ones(offsets[-1], np.float32), value[batch][is_present], offsets
        return csr_array(entries, (len(is_present), value_count)) @ value_words

    return vstack(list(pool.map(build_rows, pool.split_range(len(value), len(value)))), "csr")


def _encode_values(
    tables: Sequence[RecordTable], fields: Sequence[Field], pool: Pool
) -> tuple[np.ndarray, pa.ChunkedArray, np.ndarray]:
    """Return the value index [row, field], and the canonical text and the amount of each value."""
    row_offsets = np.cumsum([0, *map(len, tables)])
    value = np.full((row_offsets[-1], len(fields)), -1, np.int32)
    text_chunks, amount_chunks, value_count = [], [np.zeros(0)], 0
    slots = [
        (index, side) for index, field in enumerate(fields) for side, columns in enumerate(field.columns) if columns
    ]
    factorized = pool.map(lambda slot: _factorize_values(fields[slot[0]], slot[1]), slots)
    for (index, side), (codes, texts, amounts) in zip(slots, factorized, strict=True):
        value[row_offsets[side] : row_offsets[side + 1], index] = np.where(codes >= 0, codes + value_count, -1)
        text_chunks.append(texts)
        amount_chunks.append(amounts)
        value_count += len(texts)
    return value, pa.chunked_array(text_chunks, pa.string()), np.concatenate(amount_chunks)


def _factorize_values(field: Field, side: int) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """Return each row's code or -1, and each code's canonical text and amount, for `field` in the table `side`."""
    columns = field.columns[side]
    values = columns[0].values
    if len(columns) > 1:
        values = pc.binary_join_element_wise(*(column.values.fill_null("") for column in columns), " ")
    encoded = pc.dictionary_encode(values)
    texts, amounts = normalize_values(encoded.dictionary, field.kind, field.phone_digit_count)
    return encoded.indices.fill_null(-1).to_numpy(), texts, amounts


def _factorize_records(
    tables: Sequence[RecordTable], value: np.ndarray, unmerged_rows: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the record of each row, by table, and the first row of each record."""
    row_counts = list(map(len, tables))
    side = np.arange(len(tables)).repeat(row_counts)
    is_unmerged = np.concatenate([np.diff(compute_group_offsets(table.review_row, len(table))) > 0 for table in tables])
    is_unmerged[unmerged_rows] = True
    row_record, first_rows = factorize_rows(side, np.where(is_unmerged, np.arange(1, len(value) + 1), 0), *value.T)
    return np.split(row_record, np.cumsum(row_counts)[:-1]), first_rows
