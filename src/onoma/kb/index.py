"""The layout of the index: plain arrays that processes memory-map and share (Pangloss section 4).

Statistics are records of bytes, on the scales of `quantization.py`, so that the linker can copy them directly into
its feature rows. The operating system's page cache replaces the paper's tier of LRU caches.
"""

from typing import Any, NamedTuple

import numpy as np

from onoma.jit import kernel_helper
from onoma.kb.quantization import make_byte_fields
from onoma.text.embeddings import CODE_BYTES, DIMENSIONS
from onoma.text.fuzzy import FuzzyIndex
from onoma.text.hashing import KeyTable, find_row
from onoma.text.phrases import PhraseIndex
from onoma.text.strings import StringArray
from onoma.text.validation import (
    check_array,
    check_fuzzy_index,
    check_key_table,
    check_max_count,
    check_offsets,
    check_strings,
)

INDEX_VERSION = 8  # Increment when the layout or any derived value changes. Existing indexes are then rebuilt.

# Each is the fraction of a word's corpus occurrences that have the property. The names are stored as Parquet columns.
WORD_FRACTIONS = (
    "capitalised",
    "linked",
    "opens_name",
    "closes_name",
    "before_link",
    "after_link",
    "after_article",
    "after_subject",
    "after_copula",
    "ends_phrase",
)
WORD_STATS = np.dtype(make_byte_fields("frequency general_frequency informality role " + " ".join(WORD_FRACTIONS)))
NAME_STATS = np.dtype(
    make_byte_fields(
        "link_probability min_link_probability max_link_probability links unlinked entropy senses "
        "lower_in_text quality gain rectified inner_gap closing_mark is_boosted"
    )
)
SENSE_STATS = np.dtype(
    make_byte_fields(
        "weight prior min_prior max_prior lower_prior capital_prior count origin jaro_winkler edit_similarity "
        "hash_similarity"
    )
)
ENTITY_STATS = np.dtype(
    make_byte_fields(
        "in_links views out_links length listed lower_case after_article after_locative title_words title_capitals "
        "qualified personal"
    )
)

# How a name relates to its entity, in ascending reliability. A sense's `origin` is the highest value that applies.
JOINED, ACRONYM, PREFIX, SUFFIX, INFLECTED, LISTED, ANCHOR, BARE_TITLE, TITLE = range(1, 10)

MAX_SENSES = 48  # Per name.
CLOSING_MARKS = ".!?)'’"  # Punctuation that can end a name but is not part of a token: "U.S.", "Yahoo!".
TITLE_KEYWORD_COUNT = 3
MIN_CORRECTED_LENGTH = 5  # Shorter out-of-vocabulary words are within one edit of too many known words.
GAIN_RANGE = 40  # A name's segmentation gain is divided by this value before `quantize_signed`.


class Words(NamedTuple):
    """The vocabulary, in descending frequency.

    Only the first rows have vectors. Words that occur only in names come last and have no statistics.
    """

    table: KeyTable
    stats: np.ndarray  # WORD_STATS [word]
    vectors: np.ndarray  # int8 [word, DIMENSIONS]
    spelling_index: FuzzyIndex  # the targets of spelling correction
    spelling_row: np.ndarray  # int32 [target]: the row in `table`


class Names(NamedTuple):
    """The surface forms. High-quality phrases without senses are included for segmentation."""

    phrases: PhraseIndex
    stats: np.ndarray  # NAME_STATS [name]
    sense_start: np.ndarray  # int32 [name]: the first row in `Senses`


class Senses(NamedTuple):
    """The candidate entities of each name, in descending weight."""

    entity: np.ndarray  # int32 [sense]
    stats: np.ndarray  # SENSE_STATS [sense]


class Entities(NamedTuple):
    """The entities in the order of the entities table, which is sorted by UTF-8 id. Added entities follow."""

    ids: StringArray
    stats: np.ndarray  # ENTITY_STATS [entity]
    codes: np.ndarray  # uint8 [entity, CODE_BYTES]: the quantized vector
    title_keywords: np.ndarray  # uint16 [entity, TITLE_KEYWORD_COUNT]: low key bits of the rarest title words, or 0
    qid: np.ndarray  # uint32 [entity]: the Wikidata item number, or 0
    documents: np.ndarray  # int32: the documents that link to each entity, concatenated, for co-occurrence
    document_offsets: np.ndarray  # uint32 [entity + 1]


class Index(NamedTuple):
    """All arrays that linking reads from a knowledge base."""

    words: Words
    names: Names
    senses: Senses
    entities: Entities

    def validate(self) -> None:
        """Raise ValueError if the dtypes, shapes or final offsets of a stored index are inconsistent.

        The check takes constant time and memory. It does not apply to a patched index, whose senses are not in the
        order of the names.
        """
        _validate_words(self.words)
        _validate_names(self.names, self.senses)
        _validate_entities(self.entities)


def _validate_words(words: Words) -> None:
    key_count = check_key_table("words.table", words.table)
    stats_count = check_array("words.stats", words.stats, WORD_STATS)
    check_max_count("words.stats", stats_count, key_count)
    vector_count = check_array("words.vectors", words.vectors, np.int8, column_count=DIMENSIONS)
    check_max_count("words.vectors", vector_count, stats_count)
    target_count = check_fuzzy_index("words.spelling_index", words.spelling_index)
    check_array("words.spelling_row", words.spelling_row, np.int32, target_count)
    if target_count and words.spelling_row[-1] >= stats_count:  # The rows are ascending.
        raise ValueError(f"words.spelling_row ends beyond the {stats_count} words with statistics.")


def _validate_names(names: Names, senses: Senses) -> None:
    name_count = check_key_table("names.phrases.table", names.phrases.table)
    if not check_array("names.phrases.prefix_filter", names.phrases.prefix_filter, np.uint8):
        raise ValueError("names.phrases.prefix_filter is empty.")
    check_array("names.stats", names.stats, NAME_STATS, name_count)
    check_array("names.sense_start", names.sense_start, np.int32, name_count)
    sense_count = int(names.sense_start[-1]) + int(names.stats[-1]["senses"]) if name_count else 0
    check_array("senses.entity", senses.entity, np.int32, sense_count)
    check_array("senses.stats", senses.stats, SENSE_STATS, sense_count)


def _validate_entities(entities: Entities) -> None:
    entity_count = check_strings("entities.ids", entities.ids)
    check_array("entities.stats", entities.stats, ENTITY_STATS, entity_count)
    check_array("entities.codes", entities.codes, np.uint8, entity_count, CODE_BYTES)
    check_array("entities.title_keywords", entities.title_keywords, np.uint16, entity_count, TITLE_KEYWORD_COUNT)
    check_array("entities.qid", entities.qid, np.uint32, entity_count)
    document_count = check_array("entities.documents", entities.documents, np.int32)
    check_offsets("entities.document_offsets", entities.document_offsets, np.uint32, document_count, entity_count)


@kernel_helper
def find_name(names: Names, key: Any) -> int:
    """Return the row of the name with hash `key`, or -1 if it is missing or has no senses."""
    row = find_row(names.phrases.table, key)
    return row if row >= 0 and names.stats[row].senses else -1
