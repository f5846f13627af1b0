"""Compiles a list of names into a Dictionary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.errors import InputError
from onoma.extraction.dictionary import (
    BAG_SEED,
    FORM_DTYPE,
    LISTED,
    MAX_BAG_SIZE,
    NAME_DTYPE,
    SHORTENED,
    STYLE_DTYPE,
    WILDCARD_KEY,
    WITHOUT_INITIAL,
    Dictionary,
    FormIndex,
    Forms,
    Names,
    WordIndex,
)
from onoma.extraction.preprocessing import MAX_NAME_TOKENS, Vocabulary, hash_surface_forms
from onoma.kb.english_statistics import load_english_statistics
from onoma.kb.quantization import quantize_count
from onoma.progress import log_message
from onoma.text.edit_distance import Spellings
from onoma.text.embeddings import normalize_rows, sum_word_vectors
from onoma.text.fuzzy import FuzzyIndex
from onoma.text.hashing import KeyTable, factorize_keys, factorize_rows
from onoma.text.phrases import PhraseIndex, allocate_prefix_filter, hash_phrases, mark_phrases
from onoma.text.spans import compute_group_offsets, expand_ranges, max_in_ranges, sum_ranges
from onoma.text.strings import StringArray
from onoma.text.tokenizer import MIXED, TITLE, UPPER, Tokens, concatenate_tokens, is_unspaced, tokenize

_OPTIONAL_SUFFIXES = "inc ltd llc plc corp gmbh jr sr"  # Mentions often omit these.
_WILDCARD_NAME_LENGTHS = range(5, 17)  # Unspaced names of these lengths match with one wrong character.
_STYLE_SAMPLE_SIZE = 20_000  # The number of names from which the style is estimated.
_TOKENIZATION_BATCH_SIZE = 50_000
_COHERENCE_SMOOTHING = 100  # Added to the name count, which shrinks the topic coherence of a small dictionary.
_TOPIC_SCALE = 1 << 12  # The length of the integer topic vector.
_MAX_EXAMPLE_LENGTH = 60  # The characters of a name that a message quotes.


class NameTable(NamedTuple):
    """One row per name of an entity. If two entities share a name, the earlier row wins a tie."""

    source: str  # Describes the origin of the rows in messages.
    id: pa.Array
    name: pa.Array
    usage_count: np.ndarray  # How often the name refers to the entity, or 0.
    is_preferred: np.ndarray
    is_learned: np.ndarray

    def add_learned_names(self, learned_names: Sequence[tuple[str, str]]) -> "NameTable":
        """Return the table extended by those (id, name) pairs whose id it already contains."""
        if not learned_names:
            return self
        ids, names = (pa.array(column, pa.string()) for column in zip(*learned_names, strict=True))
        is_known = pc.is_in(ids, self.id)
        added_count = is_known.true_count
        return NameTable(
            self.source,
            pa.concat_arrays([self.id, ids.filter(is_known)]),
            pa.concat_arrays([self.name, names.filter(is_known)]),
            np.pad(self.usage_count, (0, added_count)),
            np.pad(self.is_preferred, (0, added_count)),
            np.pad(self.is_learned, (0, added_count), constant_values=True),
        )


def compile_dictionary(table: NameTable) -> Dictionary:
    """Compile `table`, dropping duplicate names and names without tokens."""
    encoded_ids = pc.dictionary_encode(table.id)
    entity = encoded_ids.indices.to_numpy()
    rows = np.lexsort((~table.is_preferred, -table.usage_count, table.is_learned)).astype(np.int32)
    tokens = _tokenize_names(table, rows)
    surface_keys = hash_surface_forms(tokens, tokens.token_offsets[:-1], tokens.token_offsets[1:])
    kept = factorize_rows(surface_keys, entity[rows])[1]
    kept = kept[tokens.token_offsets[kept + 1] > tokens.token_offsets[kept]]
    rows, start, end = rows[kept], tokens.token_offsets[kept], tokens.token_offsets[kept + 1]

    stats = np.zeros(len(rows), NAME_DTYPE)
    stats["count"] = quantize_count(table.usage_count[rows])
    stats["is_preferred"] = table.is_preferred[rows]
    stats["synonym_count"] = quantize_count(np.bincount(entity[rows]))[entity[rows]]
    stats["is_learned"] = table.is_learned[rows]
    has_leading_mark = tokens.start[start] > tokens.text_offsets[kept]
    has_trailing_mark = tokens.end[end - 1] < tokens.text_offsets[kept + 1] - 1
    stats["leading_mark"] = tokens.codes[tokens.start[start] - 1] * has_leading_mark
    stats["trailing_mark"] = tokens.codes[tokens.end[end - 1]] * has_trailing_mark
    names = Names(StringArray.from_texts(table.name.take(rows)), entity[rows], stats, surface_keys[kept])

    word, first_tokens = factorize_keys(tokens.key)
    spellings = Spellings.from_tokens(tokens, first_tokens)
    vocabulary = Vocabulary.from_spellings(tokens.key[first_tokens], spellings)
    forms, unspaced = _build_forms(tokens, word, vocabulary, start, end)
    del tokens, word, surface_keys, kept, start, end  # These use more memory than all later steps.
    form_index = _build_form_index(forms, vocabulary, unspaced)
    words = _build_word_index(vocabulary, spellings, forms, len(rows))
    style, topic = _estimate_style(forms, words, max(1, len(rows) - int(stats["is_learned"].sum())))
    return Dictionary(StringArray.from_texts(encoded_ids.dictionary), names, words, forms, form_index, style, topic)


def _tokenize_names(table: NameTable, rows: np.ndarray) -> Tokens:
    """Tokenize the names in `rows`. A name longer than MAX_NAME_TOKENS gets no tokens."""
    pa.default_memory_pool().release_unused()
    batches, skipped_names = [], []
    for batch_start in range(0, len(rows), _TOKENIZATION_BATCH_SIZE):
        names = table.name.take(rows[batch_start : batch_start + _TOKENIZATION_BATCH_SIZE]).to_pylist()
        tokens = tokenize(names)
        lengths = np.diff(tokens.token_offsets)
        for index in np.flatnonzero((lengths == 0) | (lengths > MAX_NAME_TOKENS)):
            if not table.is_learned[rows[batch_start + index]]:
                skipped_names.append(names[index])
            names[index] = ""
        batches.append(tokenize(names) if lengths.max() > MAX_NAME_TOKENS else tokens)
    if not any(len(batch.key) for batch in batches):
        raise InputError(f"{table.source} contains no names. Pass a table with one row per name.")
    if skipped_names:
        log_message(
            f"{len(skipped_names):,} name(s) of {table.source} cannot be matched, such as "
            f"{skipped_names[0][:_MAX_EXAMPLE_LENGTH]!r}. A name requires 1 to {MAX_NAME_TOKENS} words; "
            "URLs and e-mail addresses do not count as words."
        )
    return concatenate_tokens(batches)


def _build_word_index(vocabulary: Vocabulary, spellings: Spellings, forms: Forms, name_count: int) -> WordIndex:
    stems = vocabulary.stem[factorize_keys(vocabulary.stem)[1]]
    word = forms.word[: forms.word_offsets[name_count]]
    name = np.arange(name_count).repeat(np.diff(forms.word_offsets[: name_count + 1]))
    distinct_pairs = factorize_rows(name, word)[1]
    document_frequency = np.bincount(word[distinct_pairs], minlength=len(vocabulary.key) + 1).astype(np.int32)
    return WordIndex(
        KeyTable.from_keys(vocabulary.key),
        vocabulary,
        KeyTable.from_keys(stems),
        FuzzyIndex.build(spellings, 2),
        document_frequency,
    )


def _find_optional_tokens(tokens: Tokens, token: np.ndarray, name: np.ndarray) -> dict[int, np.ndarray]:
    """Return, for each form origin, a mask of the entries of `token` that it omits. `name` is each entry's name."""
    codes, start, end = tokens.codes, tokens.start[token], tokens.end[token]
    is_first = np.diff(name, prepend=-1) != 0
    is_last = np.diff(name, append=-1) != 0
    previous_end = tokens.end[token - 1]
    starts_qualifier = (codes[start - 1] == ord("(")) & (codes[start - 2] == ord(" "))
    starts_qualifier &= codes[end[is_last]][name] == ord(")")
    starts_subtitle = (codes[previous_end] == ord(":")) & (codes[previous_end + 1] == ord(" "))
    is_suffix = is_last & np.isin(tokens.key[token], tokenize([_OPTIONAL_SUFFIXES]).key)
    tail_count = (~is_first & (starts_qualifier | starts_subtitle | is_suffix)).cumsum(dtype=np.int32)
    is_initial = (end - start == 1) & (codes[end] == ord(".")) & (tokens.shape[token] == TITLE)
    is_between_words = ~is_first & ~is_last & ~np.roll(is_initial, 1) & ~np.roll(is_initial, -1)
    return {WITHOUT_INITIAL: is_initial & is_between_words, SHORTENED: tail_count > tail_count[is_first][name]}


def _build_forms(
    tokens: Tokens, word: np.ndarray, vocabulary: Vocabulary, start: np.ndarray, end: np.ndarray
) -> tuple[Forms, np.ndarray]:
    """Return the forms of the names with token ranges `start` to `end`, and a mask of their unspaced words."""
    name_count = len(start)
    name, token = (column.astype(np.int32) for column in expand_ranges(start, end))
    groups = [(token, np.arange(name_count, dtype=np.int32), end - start, np.full(name_count, LISTED, np.uint8))]
    for origin, is_omitted in _find_optional_tokens(tokens, token, name).items():
        is_kept = ~is_omitted & (np.bincount(name[is_omitted], minlength=name_count) > 0)[name]
        changed_names, lengths = np.unique(name[is_kept], return_counts=True)
        groups.append((token[is_kept], changed_names, lengths, np.full(len(changed_names), origin, np.uint8)))
    token, name, lengths, origins = map(np.concatenate, zip(*groups, strict=True))
    del groups
    word_offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    start, end, shape = word_offsets[:-1], word_offsets[1:], tokens.shape[token]
    stats = np.zeros(len(name), FORM_DTYPE)
    stats["origin"] = origins
    stats["capital_count"] = sum_ranges((shape >= MIXED) & (vocabulary.stem[word[token]] != 0), start, end)
    stats["acronym_count"] = sum_ranges(shape == UPPER, start, end)
    stats["max_gap"] = max_in_ranges(tokens.gap[token], start + 1, end)
    return Forms(name.astype(np.int32), word_offsets, word[token], stats), is_unspaced(tokens)[token]


def _build_form_index(forms: Forms, vocabulary: Vocabulary, unspaced: np.ndarray) -> FormIndex:
    start, end = forms.word_offsets[:-1], forms.word_offsets[1:]
    keys, stems = vocabulary.key[forms.word], vocabulary.stem[forms.word]
    unspaced_count = sum_ranges(unspaced, start, end)
    stem_count = sum_ranges(stems != 0, start, end)
    bag_forms = np.flatnonzero((stem_count > 0) & (stem_count <= MAX_BAG_SIZE) & (unspaced_count == 0))
    bag_keys = np.add.reduceat(stems, start)[bag_forms] + BAG_SEED

    # An unspaced form gets one variant per character, in which the wildcard replaces that character.
    wildcard_forms = np.flatnonzero((unspaced_count == end - start) & np.isin(unspaced_count, _WILDCARD_NAME_LENGTHS))
    variant_source, wildcard_position = expand_ranges(start[wildcard_forms], end[wildcard_forms])
    variant_forms = wildcard_forms[variant_source]
    variant, position = expand_ranges(start[variant_forms], end[variant_forms])
    variant_words = np.where(position == wildcard_position[variant], WILDCARD_KEY, keys[position])
    variant_offsets = compute_group_offsets(variant, len(wildcard_position))

    prefix_filter = allocate_prefix_filter(len(forms.word) + len(bag_keys) + len(variant_words) // 2)
    mark_phrases(bag_keys, prefix_filter)
    phrase_keys = hash_phrases(keys, start, end, prefix_filter, MAX_NAME_TOKENS)
    variant_keys = hash_phrases(variant_words, variant_offsets[:-1], variant_offsets[1:], prefix_filter)
    all_keys = np.concatenate([phrase_keys, bag_keys, variant_keys])
    form = np.concatenate([np.arange(len(phrase_keys)), bag_forms, variant_forms]).astype(np.int32)
    del keys, stems, variant_words, variant, position, phrase_keys, bag_keys, variant_keys
    table = KeyTable.with_capacity(len(all_keys))
    rows = table.insert(all_keys, 0)
    offsets = compute_group_offsets(rows, 0).astype(np.int32)
    return FormIndex(PhraseIndex(table, prefix_filter), offsets, form[rows.argsort(kind="stable")])


def _estimate_style(forms: Forms, words: WordIndex, name_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `Dictionary.style` and `Dictionary.topic`, estimated from the first `name_count` names."""
    # Sampling by hash makes the result independent of the row order.
    first_word_keys = words.vocabulary.key[forms.word[forms.word_offsets[:name_count]]]
    sampling_keys = first_word_keys + np.diff(forms.word_offsets)[:name_count].astype(np.uint64)
    sample = np.argpartition(sampling_keys, min(name_count, _STYLE_SAMPLE_SIZE) - 1)[:_STYLE_SAMPLE_SIZE]
    form, position = expand_ranges(forms.word_offsets[sample], forms.word_offsets[sample + 1])
    word, offsets = forms.word[position], compute_group_offsets(form, len(sample))

    english = load_english_statistics()
    english_rows = english.table.find_rows(words.vocabulary.key[word])
    is_content = words.vocabulary.stem[word] != 0
    content_count = sum_ranges(is_content, offsets[:-1], offsets[1:])
    capital_count, acronym_count = forms.stats["capital_count"][sample], forms.stats["acronym_count"][sample]
    later_capital_count = np.maximum(capital_count, 1).sum() - len(sample)
    later_word_count = np.maximum(content_count, 1).sum() - len(sample)
    capitalization = english.stats["capitalised"][english_rows[is_content]]  # The percentage plus 1; 0 if unknown.
    capitalization_sum = np.sum(capitalization[capitalization > 0] - 1.0) / 100
    vectors = normalize_rows(sum_word_vectors(english.vectors, english_rows, offsets[:-1], offsets[1:]))
    topic = vectors.sum(axis=0, dtype=np.float64)
    vector_count = vectors.any(axis=1).sum()

    style = np.zeros(1, STYLE_DTYPE)
    style["capitalized_fraction"] = np.mean(capital_count > 0)
    style["acronym_fraction"] = np.mean((acronym_count > 0) & (acronym_count >= content_count))
    style["title_case_fraction"] = (later_capital_count + 0.5) / (later_word_count + 1)
    style["proper_noun_fraction"] = (capitalization_sum + 0.5) / (np.count_nonzero(capitalization) + 1)
    # Subtracting `vector_count` removes each name's similarity to itself.
    style["topic_coherence"] = np.sqrt(max(topic @ topic - vector_count, 0)) / (vector_count + _COHERENCE_SMOOTHING)
    return style, np.rint(_TOPIC_SCALE * normalize_rows(topic[None])[0]).astype(np.int32)
