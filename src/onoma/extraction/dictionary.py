"""The layout of a compiled dictionary: plain arrays that processes memory-map and share."""

from typing import NamedTuple

import numpy as np

from onoma.extraction.preprocessing import Vocabulary
from onoma.kb.quantization import make_byte_fields
from onoma.text.fuzzy import FuzzyIndex
from onoma.text.hashing import KeyTable
from onoma.text.phrases import PhraseIndex
from onoma.text.strings import StringArray
from onoma.text.validation import check_array, check_fuzzy_index, check_key_table, check_offsets, check_strings

DICTIONARY_VERSION = 3  # Raise this when the layout, a field name or any derived number changes.

WILDCARD_KEY = np.uint64(0x2545F4914F6CDD1D)  # Replaces the key of a mistyped character in an unspaced script.
BAG_SEED = np.uint64(0xD6E8FEB86659FD93)  # The key of a bag of stems is this plus the keys of the stems.
MAX_BAG_SIZE = 8  # Names with more stems match only in their listed word order.
MAX_FORMS_PER_KEY = 8  # Further forms with the same key are ignored.

# How a form derives from its name.
LISTED, WITHOUT_INITIAL, SHORTENED = range(3)

NAME_DTYPE = np.dtype(
    [
        *make_byte_fields("count is_preferred synonym_count is_learned"),
        ("leading_mark", np.uint32),  # The code point before the first token, or 0.
        ("trailing_mark", np.uint32),  # The code point after the last token, as in "Yahoo!", or 0.
    ]
)
FORM_DTYPE = np.dtype(make_byte_fields("origin capital_count acronym_count max_gap"))
STYLE_DTYPE = np.dtype(
    [
        ("capitalized_fraction", np.float64),  # Of the names, those that contain a capital.
        ("acronym_fraction", np.float64),  # Of the names, those that are all capitals.
        ("title_case_fraction", np.float64),  # Of the words after a name's first, those with a capital.
        ("proper_noun_fraction", np.float64),  # Of these words' occurrences in general text, those with a capital.
        ("topic_coherence", np.float64),  # How similar the embeddings of the names are.
    ]
)


class WordIndex(NamedTuple):
    """The distinct words of the names."""

    table: KeyTable
    vocabulary: Vocabulary
    stems: KeyTable
    fuzzy_index: FuzzyIndex
    document_frequency: np.ndarray  # int32 [word + 1]: the number of names that contain the word


class Names(NamedTuple):
    """The names in tie-breaking order: the earlier one wins."""

    text: StringArray
    entity: np.ndarray  # int32
    stats: np.ndarray  # NAME_DTYPE
    surface_key: np.ndarray  # uint64: from `hash_surface_forms`


class Forms(NamedTuple):
    """The word sequences to search for. The first ones are the names themselves, in the same order."""

    name: np.ndarray  # int32
    word_offsets: np.ndarray  # int32 [form + 1]
    word: np.ndarray  # int32
    stats: np.ndarray  # FORM_DTYPE


class FormIndex(NamedTuple):
    """Maps keys to forms. A form has keys for its words, its bag of stems, and its words with one wildcard."""

    phrases: PhraseIndex
    offsets: np.ndarray  # int32 [key + 1]
    form: np.ndarray  # int32


class Dictionary(NamedTuple):
    """A compiled dictionary."""

    ids: StringArray
    names: Names
    words: WordIndex
    forms: Forms
    form_index: FormIndex
    style: np.ndarray  # STYLE_DTYPE [1]
    topic: np.ndarray  # int32 [dimension]: the mean direction of the names' embeddings

    @property
    def entity_count(self) -> int:
        return len(self.ids.offsets) - 1

    @property
    def name_count(self) -> int:
        """The number of names. Forms below this index are names as listed."""
        return len(self.names.entity)

    def get_entities(self, forms: np.ndarray) -> np.ndarray:
        """Return the entity index of each form."""
        return self.names.entity[self.forms.name[forms]]

    def validate(self) -> None:
        """Raise ValueError unless the dtypes, lengths and last offsets are consistent. No whole array is read."""
        names, words, forms, form_index = self.names, self.words, self.forms, self.form_index
        check_strings("ids", self.ids)
        name_count = check_strings("names.text", names.text)
        check_array("names.entity", names.entity, np.int32, name_count)
        check_array("names.stats", names.stats, NAME_DTYPE, name_count)
        check_array("names.surface_key", names.surface_key, np.uint64, name_count)

        word_count = check_fuzzy_index("words.fuzzy_index", words.fuzzy_index)
        check_key_table("words.table", words.table)
        check_key_table("words.stems", words.stems)
        check_array("words.table.keys", words.table.keys, np.uint64, word_count)
        check_array("words.vocabulary.key", words.vocabulary.key, np.uint64, word_count)
        check_array("words.vocabulary.stem", words.vocabulary.stem, np.uint64, word_count)
        check_array("words.vocabulary.is_plural", words.vocabulary.is_plural, bool, word_count)
        check_array("words.vocabulary.is_numeral", words.vocabulary.is_numeral, bool, word_count)
        check_array("words.document_frequency", words.document_frequency, np.int32, word_count + 1)

        form_count = check_array("forms.name", forms.name, np.int32)
        form_word_count = check_array("forms.word", forms.word, np.int32)
        check_offsets("forms.word_offsets", forms.word_offsets, np.int32, form_word_count, form_count)
        check_array("forms.stats", forms.stats, FORM_DTYPE, form_count)
        check_key_table("form_index.phrases.table", form_index.phrases.table)
        check_array("form_index.phrases.prefix_filter", form_index.phrases.prefix_filter, np.uint8)
        entry_count = check_array("form_index.form", form_index.form, np.int32)
        check_offsets("form_index.offsets", form_index.offsets, np.int32, entry_count)
        check_array("style", self.style, STYLE_DTYPE, 1)
        check_array("topic", self.topic, np.int32)
        if form_count < name_count:
            raise ValueError(f"there are {form_count} forms for {name_count} names")
