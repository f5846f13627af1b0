"""The thesaurus: keywords of categories, and families whose category is fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from onoma.categorization.sales import Sales, SalesWords
from onoma.documents import normalize_column_name
from onoma.io.table_input import read_table
from onoma.io.value_parsing import parse_numbers
from onoma.progress import log_message
from onoma.text.bag_of_words import BagOfWords, build_count_matrix
from onoma.text.hashing import KeyTable, factorize_keys

UNKNOWN_CATEGORY = "unknown"
_MAX_REPORTED_CONFLICTS = 10


class Entry(NamedTuple):
    """A keyword of a category."""

    category: str
    keyword: str
    allowed_values: Sequence[str]  # The values of the `settle_by` column that are compatible with the category.
    is_ambiguous: bool


class FixedFamily(NamedTuple):
    """A family whose rows always get `category`. One of `id` and `name` may be empty."""

    id: str
    name: str
    category: str


class KeywordHits(NamedTuple):
    """The keywords that each distinct product and family contains."""

    products: csr_array  # binary [product + 1, entry]
    families: csr_array  # binary [family + 1, entry]


@dataclass(frozen=True)
class Thesaurus:
    """Entries with the same words form one keyword, which the index of the first of them identifies."""

    entries: Sequence[Entry]
    families: Sequence[FixedFamily]
    settle_by: str

    @classmethod
    def from_tables(cls, keywords: Any, families: Any, settle_by: str, encoding: str | None) -> "Thesaurus":
        """Read the tables `keywords` and `families`, either of which may be None, and report conflicting keywords."""
        entries = [] if keywords is None else _read_entries(keywords, settle_by, encoding)
        thesaurus = cls(entries, [] if families is None else _read_families(families, encoding), settle_by)
        thesaurus._report_conflicts()
        return thesaurus

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Thesaurus":
        """Invert `to_json`."""
        entries = [
            Entry(category=category, keyword=keyword, allowed_values=allowed_values, is_ambiguous=is_ambiguous)
            for category, keyword, allowed_values, is_ambiguous in record["entries"]
        ]
        families = [
            FixedFamily(id=family_id, name=name, category=category) for family_id, name, category in record["families"]
        ]
        return cls(entries, families, record["settle_by"])

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. Its keys and the order of the values in each row are part of the file format."""
        entries = [[entry.category, entry.keyword, entry.allowed_values, entry.is_ambiguous] for entry in self.entries]
        families = [[family.id, family.name, family.category] for family in self.families]
        return {"entries": entries, "families": families, "settle_by": self.settle_by}

    @cached_property
    def categories(self) -> list[str]:
        """The distinct categories in order of appearance."""
        names = [*(entry.category for entry in self.entries), *(family.category for family in self.families)]
        return list(dict.fromkeys(names))

    @cached_property
    def bags(self) -> BagOfWords:
        """The binary bag of words of each entry."""
        bags = BagOfWords.from_texts(pa.array([entry.keyword for entry in self.entries], pa.string()), stems=True)
        return bags._replace(counts=bags.counts.sign())

    @property
    def single_word_keys(self) -> np.ndarray:
        """The keys of the one-word keywords."""
        return self.bags.keys[self.bags.counts[np.diff(self.bags.counts.indptr) == 1].indices]

    @cached_property
    def entry_keyword(self) -> np.ndarray:
        """For each entry, the index of the first entry with the same words."""
        group, first_entries = factorize_keys(hash_bags(self.bags.counts, self.bags.keys))
        return first_entries[group]

    @cached_property
    def entry_category(self) -> np.ndarray:
        """For each entry, the index of its category."""
        return np.array([self._category_indices[entry.category] for entry in self.entries], np.int64)

    @cached_property
    def senses(self) -> csr_array:
        """The binary matrix [keyword, entry], with one entry per category of a keyword."""
        pair_keys = self.entry_keyword * len(self.categories) + self.entry_category
        entries = np.unique(pair_keys, return_index=True)[1]
        return build_count_matrix(self.entry_keyword[entries], entries, (len(self.entries), len(self.entries)))

    @cached_property
    def _category_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.categories)}

    def find_keywords(self, sales_words: SalesWords) -> KeywordHits:
        """Find the keywords whose words all occur, in any order, in each product and family.

        A longer keyword suppresses one that it contains, as "soft drink" suppresses "drink".
        """
        entry_matrix, entry_count = self.bags.counts, len(self.entries)
        lengths = np.diff(entry_matrix.indptr)
        word = KeyTable.from_keys(sales_words.keys).find_rows(self.bags.keys)[entry_matrix.indices]
        entry = np.arange(entry_count).repeat(lengths)
        is_used = (word >= 0) & (self.entry_keyword[entry] == entry)
        word_keywords = build_count_matrix(word[is_used], entry[is_used], (len(sales_words.keys), entry_count))
        subsets = _keep_complete_matches(entry_matrix @ entry_matrix.T, lengths).tocoo()
        is_proper = lengths[subsets.row] > lengths[subsets.col]
        contained_keywords = build_count_matrix(subsets.row, subsets.col, subsets.shape, is_proper)

        def find_hits(matrix: csr_array) -> csr_array:
            hits = _keep_complete_matches(matrix @ word_keywords, lengths)
            return (hits > hits @ contained_keywords).astype(np.float32)

        return KeywordHits(find_hits(sales_words.product_matrix), find_hits(sales_words.family_matrix))

    def find_fixed_categories(self, sales: Sales) -> np.ndarray:
        """Return the category of each row's fixed family, or -1. Families match by id if both tables have ids."""
        use_ids = sales.table.has_columns("family_id") and any(family.id for family in self.families)
        family_categories = {
            normalize_column_name(key): self._category_indices[family.category]
            for family in self.families
            if (key := family.id if use_ids else family.name)
        }
        if not family_categories:
            return np.full(len(sales), -1, np.int16)
        codes, values = sales.table.factorize("family_id") if use_ids else sales.family
        value_categories = [family_categories.get(normalize_column_name(value), -1) for value in values.to_pylist()]
        return np.array([*value_categories, -1], np.int16)[codes]

    def _report_conflicts(self) -> None:
        """Log the keywords that have several categories but are not marked as ambiguous."""
        senses = self.senses
        groups = (
            [self.entries[entry] for entry in senses.indices[start:end]] for start, end in pairwise(senses.indptr)
        )
        conflicts = [group for group in groups if len(group) > 1 and not any(entry.is_ambiguous for entry in group)]
        if conflicts:
            examples = "; ".join(
                f"{group[0].keyword!r}: {', '.join(entry.category for entry in group)}"
                for group in conflicts[:_MAX_REPORTED_CONFLICTS]
            )
            log_message(
                f"{len(conflicts)} keyword(s) have several categories and are treated as ambiguous. {examples}."
            )


def hash_bags(matrix: csr_array, word_keys: np.ndarray) -> np.ndarray:
    """Return the sum of `word_keys` over each row of `matrix`: an order-independent key that is 0 for an empty row."""
    cumulative_keys = np.append(np.uint64(0), word_keys[matrix.indices].cumsum())
    return cumulative_keys[matrix.indptr[1:]] - cumulative_keys[matrix.indptr[:-1]]


def normalize_settle_values(values: Sequence[str]) -> list[str]:
    """Normalize values of the `settle_by` column, so that "5,5%" and "5.50" are equal."""
    numbers = parse_numbers(pa.array(values, pa.string()))[0].tolist()
    return [
        value.strip().casefold() if np.isnan(number) else f"{number:.10g}"
        for value, number in zip(values, numbers, strict=True)
    ]


def _keep_complete_matches(word_counts: csr_array, keyword_lengths: np.ndarray) -> csr_array:
    """Binarize `word_counts` in place, keeping the cells that equal the length of their column's keyword."""
    word_counts.data = (word_counts.data == keyword_lengths[word_counts.indices]).astype(np.float32)
    word_counts.eliminate_zeros()
    return word_counts


def _read_entries(source: Any, settle_by: str, encoding: str | None) -> list[Entry]:
    table = read_table(source, expected=("category", "keyword"), required=("category",), encoding=encoding)
    table.require_columns("category", "keyword")
    categories = table.get_labels("category", required=True).to_pylist()
    keywords = table.get_texts("keyword").to_pylist()
    settle_cells = table.get_texts(settle_by).to_pylist()
    ambiguous_flags = table.get_booleans("ambiguous").to_pylist()
    allowed = {cell: normalize_settle_values(cell.replace(";", "|").split("|")) for cell in set(settle_cells) if cell}
    return [
        Entry(category, keyword or "", allowed.get(cell, []), bool(flag))
        for category, keyword, cell, flag in zip(categories, keywords, settle_cells, ambiguous_flags, strict=True)
    ]


def _read_families(source: Any, encoding: str | None) -> list[FixedFamily]:
    table = read_table(source, expected=("family_id", "family", "category"), required=("category",), encoding=encoding)
    table.require_columns("family_id" if table.has_columns("family_id") else "family", "category")
    ids, names = (table.get_labels(column).fill_null("").to_pylist() for column in ("family_id", "family"))
    families = list(map(FixedFamily, ids, names, table.get_labels("category", required=True).to_pylist()))
    seen_categories: dict[str, str] = {}
    for row, (family_id, name, category) in enumerate(families):
        if not family_id and not name:
            raise table.make_empty_cell_error(row, "the family")
        if seen_categories.setdefault(family_id or normalize_column_name(name), category) != category:
            problem = f"the family {family_id or name!r} has a different category in an earlier row. Delete one row."
            raise table.make_row_error(row, problem)
    return families
