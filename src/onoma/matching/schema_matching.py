"""Infers the kind of each column, normalizes its values, and pairs the columns of two tables by name or content."""

import html
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.documents import normalize_column_name
from onoma.io.value_parsing import parse_dates, parse_numbers, parse_serial_dates
from onoma.matching.terms import hash_terms, split_terms
from onoma.text.tokenizer import tokenize

TEXT, NUMBER, DATE, PHONE = "text", "number", "date", "phone"  # The kinds of column.

_PHONE_PATTERN = r"^\+?[\s()./-]*(?:\d[\s()./-]*){7,15}(?:(?i:x|ext\.?) ?\d+)?$"
_PHONE_PREFIX_PATTERN = r"^\+|^0\d"
_SHORT_VALUE_WITH_DIGIT_PATTERN = r"^.{0,40}\d.{0,40}$"
_MAX_AMOUNT = 1e12  # Larger numbers are ids, whose last digits a float would lose.

_ColumnGroup = tuple[list[int], list[int]]  # The indices of a field's columns in the left and the right table.


@dataclass(frozen=True)
class SchemaParameters:
    """Tuned values of schema matching.

    Attributes:
        sample_size: The number of values per column from which its kind and content are inferred.
        min_kind_fraction: The fraction of the sample that must parse as a kind for the column to have that kind.
        min_phone_digits: The minimum number of trailing digits by which phone numbers are compared.
        phone_length_quantile: The quantile of a column's digit counts that sets the number of compared digits.
        min_similarity: The minimum content similarity at which columns with different names are paired.
        same_name_factor: Columns with the same name are paired unless both are this many times more similar to others.
        min_part_word_fraction: A column joins a multi-column field if the opposite column has at least this fraction
            of its word count unaccounted for.
    """

    sample_size: int = 2000
    min_kind_fraction: float = 0.8
    min_phone_digits: int = 7
    phone_length_quantile: float = 0.15
    min_similarity: float = 0.12
    same_name_factor: float = 4
    min_part_word_fraction: float = 0.5


PARAMETERS = SchemaParameters()


@dataclass(frozen=True)
class Column:
    """A column with its inferred kind."""

    name: str
    values: pa.Array
    sample: pa.Array  # without nulls
    kind: str

    @classmethod
    def from_values(cls, name: str, values: pa.Array) -> "Column":
        non_null = values.drop_null()
        sample_size = min(len(non_null), PARAMETERS.sample_size)
        sample = non_null.take(np.linspace(0, len(non_null) - 1, sample_size).astype(np.int64))
        return cls(name, values, sample, _infer_kind(sample))

    @cached_property
    def date_counts(self) -> Counter[object]:
        """The sample parsed as dates. Spreadsheet serial dates look like numbers until compared with a date column."""
        return Counter(normalize_values(self.sample, DATE, 0)[0].to_pylist())

    @cached_property
    def mean_word_count(self) -> float:
        return len(tokenize(self.sample.to_pylist(), keep_addresses=True).key) / len(self.sample)


@dataclass(frozen=True)
class Field:
    """The columns of each table that hold the same attribute.

    Several columns of one table are concatenated. A field that has no column in one table is not shared.
    """

    columns: tuple[tuple[Column, ...], ...]  # [table]

    @property
    def is_shared(self) -> bool:
        return all(self.columns)

    @property
    def name(self) -> str:
        names = ["+".join(column.name for column in side) for side in self.columns if side]
        return names[0] if len(set(map(normalize_column_name, names))) == 1 else "/".join(names)

    @property
    def kind(self) -> str:
        """The common kind. Unpunctuated phone numbers and serial dates look like numbers, so another kind prevails."""
        kinds = {side[0].kind if len(side) == 1 else TEXT for side in self.columns if side} - {NUMBER} or {NUMBER}
        return kinds.pop() if len(kinds) == 1 else TEXT

    @property
    def phone_digit_count(self) -> int:
        """The number of trailing digits to compare, which nearly all values have; 0 unless the kind is PHONE."""
        if self.kind != PHONE:
            return 0
        lengths = [pc.utf8_length(_extract_phone_digits(side[0].sample)).to_numpy() for side in self.columns if side]
        quantiles = (np.quantile(side, PARAMETERS.phone_length_quantile, method="lower") for side in lengths)
        return max(PARAMETERS.min_phone_digits, int(min(quantiles)))


def _compute_match_fraction(texts: pa.Array, pattern: str) -> float:
    return pc.match_substring_regex(texts, pattern).true_count / len(texts)


def _infer_kind(sample: pa.Array) -> str:
    min_fraction = PARAMETERS.min_kind_fraction
    if _compute_match_fraction(sample, _SHORT_VALUE_WITH_DIGIT_PATTERN) < min_fraction:
        return TEXT
    if np.isfinite(parse_dates(sample)).mean() >= min_fraction:
        return DATE
    is_numeric = np.isfinite(parse_numbers(sample)[0]).mean() >= min_fraction
    has_phone_prefix = _compute_match_fraction(sample, _PHONE_PREFIX_PATTERN) > 1 - min_fraction
    if _compute_match_fraction(sample, _PHONE_PATTERN) >= min_fraction and (not is_numeric or has_phone_prefix):
        return PHONE
    return NUMBER if is_numeric else TEXT


def _extract_phone_digits(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"^[^1-9]+|\(0\)|(?i:x|ext\.?) ?\d+$|\D", "")


def normalize_values(texts: pa.Array, kind: str, phone_digit_count: int) -> tuple[pa.Array, np.ndarray]:
    """Return the canonical form of each of a column's distinct `texts`, and its amount or NaN.

    2020-03-04 and 4 March 2020 have the same canonical form. A phone number keeps its last `phone_digit_count`
    digits, which removes any country code.
    """
    if kind == PHONE:
        return pc.utf8_slice_codeunits(_extract_phone_digits(texts), -phone_digit_count), np.full(len(texts), np.nan)
    if kind == TEXT:
        is_escaped = pc.match_substring_regex(texts, r"&#?\w+;")
        if is_escaped.true_count:
            unescaped = pa.array(map(html.unescape, texts.filter(is_escaped).to_pylist()), pa.string())
            texts = pc.replace_with_mask(texts, is_escaped, unescaped)
        return texts, np.full(len(texts), np.nan)
    amounts = np.fmax(parse_dates(texts), parse_serial_dates(texts)) if kind == DATE else parse_numbers(texts)[0]
    is_parsed = np.abs(amounts) < _MAX_AMOUNT
    finite_amounts = np.where(is_parsed, amounts, 0)
    integer_texts = pa.array(finite_amounts.astype(np.int64)).cast(pa.string())
    canonical = pc.if_else(amounts == np.rint(amounts), integer_texts, pa.array(finite_amounts).cast(pa.string()))
    return pc.if_else(is_parsed, canonical, texts), np.where(is_parsed & (kind == NUMBER), amounts, np.nan)


def match_columns(tables: Sequence[Sequence[Column]]) -> list[Field]:
    """Group the columns of one or two `tables` into fields. The shared fields come first."""
    if len(tables) == 1:
        return [Field(((column,),)) for column in tables[0]]
    left, right = tables
    similarity = _compute_column_similarities(left, right)
    groups = _group_by_name(left, right, similarity)
    groups += _group_by_content(tables, similarity, groups)
    groups.sort(key=lambda group: min(group[0]))
    groups += [([i], []) for i in range(len(left)) if not any(i in group[0] for group in groups)]
    groups += [([], [j]) for j in range(len(right)) if not any(j in group[1] for group in groups)]
    return [
        Field((tuple(left[i] for i in sorted(left_indices)), tuple(right[j] for j in sorted(right_indices))))
        for left_indices, right_indices in groups
    ]


def _group_by_name(left: Sequence[Column], right: Sequence[Column], similarity: np.ndarray) -> list[_ColumnGroup]:
    """Pair columns with the same name, unless their contents disagree: each table may have an unrelated `code`."""
    right_indices = {normalize_column_name(column.name): j for j, column in enumerate(right)}
    groups = []
    for i, column in enumerate(left):
        j = right_indices.get(normalize_column_name(column.name))
        if j is None:
            continue
        if similarity[i, j] * PARAMETERS.same_name_factor >= min(similarity[i].max(), similarity[:, j].max()):
            groups.append(([i], [j]))
    return groups


def _group_by_content(
    tables: Sequence[Sequence[Column]], similarity: np.ndarray, name_groups: Sequence[_ColumnGroup]
) -> list[_ColumnGroup]:
    """Greedily group the columns that are not in `name_groups`, in order of descending `similarity`."""
    left, right = tables
    groups = list(name_groups)
    candidate_count = np.count_nonzero(similarity >= PARAMETERS.min_similarity)
    for flat_index in np.argsort(-similarity, axis=None, kind="stable")[:candidate_count]:
        i, j = pair = divmod(int(flat_index), len(right))
        group_indices = [
            next((index for index, group in enumerate(groups) if pair[side] in group[side]), -1) for side in (0, 1)
        ]
        if group_indices == [-1, -1]:
            groups.append(([i], [j]))
        elif -1 in group_indices and max(group_indices) >= len(name_groups) and left[i].kind == right[j].kind == TEXT:
            # A full name in one table matches a first and a last name in the other, if it has enough words for both.
            group, side = groups[max(group_indices)], group_indices.index(-1)
            parts, whole = group[side], group[1 - side]
            part_word_count = sum(tables[side][part].mean_word_count for part in parts)
            remaining_word_count = tables[1 - side][whole[0]].mean_word_count - part_word_count
            required_word_count = PARAMETERS.min_part_word_fraction * tables[side][pair[side]].mean_word_count
            if len(whole) == 1 and remaining_word_count >= required_word_count:
                parts.append(pair[side])
    return groups[len(name_groups) :]


def _count_content_features(column: Column) -> Counter[object]:
    """Count the terms of the sample. Ids and amounts rarely recur in one, so their lengths and prefixes count too."""

    def list_term_keys(texts: list[str]) -> list[int]:
        return hash_terms(split_terms(pa.chunked_array([texts], pa.string()))).tolist()

    texts = normalize_values(column.sample, column.kind, PARAMETERS.min_phone_digits)[0].to_pylist()
    if column.kind == TEXT:
        return Counter(list_term_keys(texts))
    suffix_keys = list_term_keys([text[-PARAMETERS.min_phone_digits :] for text in texts])
    return Counter([*suffix_keys, *((column.kind, len(text), text[:2]) for text in texts)])


def _compute_bhattacharyya_coefficient(left: Counter[object], right: Counter[object]) -> float:
    overlap = sum((count * right[feature]) ** 0.5 for feature, count in left.items() if feature in right)
    return overlap / max(left.total() * right.total(), 1) ** 0.5


def _compute_column_similarities(left: Sequence[Column], right: Sequence[Column]) -> np.ndarray:
    """Return the content similarity [left column, right column], from 0 to 1."""
    similarity = np.zeros((len(left), len(right)))
    right_features = list(map(_count_content_features, right))
    for i, left_counts in enumerate(map(_count_content_features, left)):
        for j, right_counts in enumerate(right_features):
            if {left[i].kind, right[j].kind} == {DATE, NUMBER}:
                similarity[i, j] = _compute_bhattacharyya_coefficient(left[i].date_counts, right[j].date_counts)
            else:
                similarity[i, j] = _compute_bhattacharyya_coefficient(left_counts, right_counts)
    return similarity
