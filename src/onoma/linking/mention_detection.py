"""Surface form extraction (Pangloss 3.4): finds the spans that may be mentions.

Spans that overlap the most probable segmentation are kept, and the abstain model selects among them.
"""

from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper
from onoma.kb.index import BARE_TITLE, Index
from onoma.kb.quantization import quantize_fraction
from onoma.linking.english_rules import WordClassTable, is_name_homograph, load_word_class_table
from onoma.linking.text_batch import TextBatch, get_word_role
from onoma.text.characters import CHARACTER_TABLE, FOLD_BITS, CharacterTable
from onoma.text.hashing import (
    EMPTY_KEY,
    KeyTable,
    combine_keys,
    finalize_hash,
    find_or_insert,
    find_row,
    hash_character,
)
from onoma.text.phrases import MAX_PHRASE_TOKENS, hash_phrases, hash_texts
from onoma.text.spans import expand_ranges, mark_covered, sum_ranges
from onoma.text.tokenizer import COMMA, HANDLE, LOWER, MIXED, TITLE, tokenize

# A full name can be the antecedent of a short form. These quantized bounds select the names that qualify.
_FULL_NAME_MIN_LINK_PROBABILITY = int(quantize_fraction(0.15))
_FULL_NAME_MAX_LOWER_CASE_FRACTION = int(quantize_fraction(0.3))
_MIN_INFLECTED_LENGTH = 4  # In characters: shorter inflections match unrelated names.
_SLOTS_PER_TOKEN = 3  # A text has at most two keys per token, so its hash table is never full.
_FIRST_LETTER_MASK = np.uint64(2**FOLD_BITS - 1)


class Spans(NamedTuple):
    """Token ranges that may be mentions, ordered by `start`."""

    start: np.ndarray  # int32
    end: np.ndarray  # int32
    name: np.ndarray  # int32: the row in `Index.names`, or -1
    # int32 [span, 2]: the rows of full names in the text that this word may abbreviate, the nearest preceding one first
    antecedents: np.ndarray
    input_index: np.ndarray  # int32: the index among the caller's spans, or -1 for a detected span

    def compute_keys(self, batch: TextBatch) -> np.ndarray:
        """Return the phrase hash of each span."""
        return hash_phrases(batch.tokens.key, self.start, self.end)

    def take(self, indices: np.ndarray) -> "Spans":
        """Return the spans at `indices`."""
        return Spans(*(column.take(indices, axis=0) for column in self))


class _AntecedentTable(NamedTuple):
    """Maps the first word, the last word and the acronym of one text's full names to two of those names."""

    table: KeyTable
    names: np.ndarray  # int32 [row, 2]


def detect_spans(index: Index, batch: TextBatch) -> Spans:
    """Return the matched names in `batch` and the short forms of its full names."""
    token_count = len(batch.tokens.key)
    capacity = len(batch.matches.start) + 2 * token_count
    start, end, name = np.empty((3, capacity), np.int32)
    spans = Spans(start, end, name, np.empty((capacity, 2), np.int32), np.empty(capacity, np.int32))
    table_capacity = 2 * token_count + 1
    workspace = _AntecedentTable(KeyTable.with_capacity(table_capacity), np.empty((table_capacity, 2), np.int32))
    count = _detect_spans(index, batch, CHARACTER_TABLE, load_word_class_table(), workspace, spans)
    return Spans(*(column[:count] for column in spans))


def merge_input_spans(index: Index, batch: TextBatch, detected: Spans, start: np.ndarray, end: np.ndarray) -> Spans:
    """Return the caller's token ranges [start, end) and, as context, the `detected` spans that overlap none of them."""
    size = len(batch.word_row) + 1
    input_index = np.flatnonzero(end > start).astype(np.int32)
    start, end = start[input_index], end[input_index]

    names = index.names.phrases.table.find_rows(hash_phrases(batch.tokens.key, start, end))
    detected_row = KeyTable.from_keys(combine_keys(detected.start, detected.end)).find_rows(combine_keys(start, end))
    names = np.where(detected_row >= 0, np.append(detected.name, np.int32(-1))[detected_row], names)
    unknown = np.flatnonzero((names < 0) | (index.names.stats["senses"][names] == 0))
    if len(unknown):
        names[unknown] = _find_variant_names(index, batch, start[unknown], end[unknown])

    token_antecedents = np.full((size, 2), -1, np.int32)
    is_single_token = detected.end - detected.start == 1
    token_antecedents[detected.start[is_single_token]] = detected.antecedents[is_single_token]
    # "Mr Sanders" has the antecedents of "Sanders".
    antecedents = np.where((end - start <= 2)[:, None], token_antecedents[end - 1], -1)

    input_spans = Spans(start, end, names, antecedents, input_index)
    overlap_counts = sum_ranges(mark_covered(start, end, size), detected.start, detected.end)
    context_spans = detected.take(np.flatnonzero(overlap_counts == 0))
    merged = Spans(*map(np.concatenate, zip(input_spans, context_spans, strict=True)))
    return merged.take(np.argsort(merged.start, kind="stable"))


def _find_variant_names(index: Index, batch: TextBatch, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return for each token range the row of a name that differs only in spacing or inflection, or -1."""
    lengths = np.minimum(end - start, MAX_PHRASE_TOKENS)
    words = iter(batch.tokens.get_words(expand_ranges(start, start + lengths)[1]))
    variants = [_generate_variants(list(islice(words, length))) for length in lengths.tolist()]
    rows = index.names.phrases.table.find_rows(hash_texts(tokenize(list(chain.from_iterable(variants)))))
    # Reversed, so that the most probable variant of a span is assigned last.
    matched = np.flatnonzero((rows >= 0) & (index.names.stats["senses"][rows] > 0))[::-1]
    span_index = np.repeat(np.arange(len(start)), list(map(len, variants)))
    names = np.full(len(start), -1, np.int32)
    names[span_index[matched]] = rows[matched]
    return names


def _generate_variants(words: list[str]) -> list[str]:
    """Return other inflections and spacings of the phrase `words`, the most probable first."""
    phrase = " ".join(words).replace(" 's", "'s")
    if phrase.endswith("s"):
        inflections = [phrase[:-1], phrase[:-2], phrase[: -len("ies")] + "y", phrase[:-1] + "'s"]
    else:
        inflections = [phrase + "s"]
    if len(words) == 1:
        spacings = [f"{phrase[:i]} {phrase[i:]}" for i in range(2, min(len(phrase) - 2, MAX_PHRASE_TOKENS))]
    else:
        spacings = [" ".join(words[:i]) + " ".join(words[i:]) for i in range(1, len(words))]
    return [*(variant for variant in inflections if len(variant) >= _MIN_INFLECTED_LENGTH), *spacings, f"the {phrase}"]


@kernel_helper
def _is_full_name(index: Index, batch: TextBatch, match: int) -> bool:
    """Return whether `match` is a multi-word name that nearly always refers to a named entity."""
    start, end, name = batch.matches.start[match], batch.matches.end[match], batch.matches.phrase[match]
    stats = index.names.stats[name]
    if not batch.in_segmentation[match] or end - start < 2 or not stats.senses:
        return False
    sense = index.names.sense_start[name]
    entity = index.entities.stats[index.senses.entity[sense]]
    is_often_linked = stats.link_probability >= _FULL_NAME_MIN_LINK_PROBABILITY
    if batch.tokens.shape[start] >= MIXED and batch.tokens.shape[end - 1] >= MIXED:
        return is_often_linked or index.senses.stats[sense].origin >= BARE_TITLE
    is_mention = is_often_linked or not stats.link_probability
    return is_mention and entity.lower_case < _FULL_NAME_MAX_LOWER_CASE_FRACTION and entity.title_capitals > 1


@kernel_helper
def _insert_antecedent(antecedents: _AntecedentTable, row_count: int, key: Any, name: int, is_nearest: bool) -> int:
    """Add `name` under `key`, in first position if `is_nearest`, and return the new row count."""
    names = antecedents.names
    row = find_or_insert(antecedents.table, key, row_count)
    if row == row_count:
        names[row, 0], names[row, 1] = name, -1
    elif names[row, 0] != name and is_nearest:
        names[row, 0], names[row, 1] = name, names[row, 0]
    elif names[row, 0] != name and names[row, 1] < 0:
        names[row, 1] = name
    return row_count + (row == row_count)


@kernel_helper
def _register_full_name(
    index: Index,
    batch: TextBatch,
    character_table: CharacterTable,
    match: int,
    antecedents: _AntecedentTable,
    row_count: int,
    is_nearest: bool,
) -> int:
    """Add `match` under its first word, its last word and its acronym, and return the new row count."""
    tokens = batch.tokens
    start, end, name = batch.matches.start[match], batch.matches.end[match], batch.matches.phrase[match]
    acronym_hash, acronym_length = EMPTY_KEY, 0
    for token in range(start, end):
        if not get_word_role(index, batch.word_row[token]):
            initial = character_table.folded[tokens.codes[tokens.start[token]]] & _FIRST_LETTER_MASK
            acronym_hash = hash_character(acronym_hash, initial)
            acronym_length += 1
            if token == start or token == end - 1:
                row_count = _insert_antecedent(antecedents, row_count, tokens.key[token], name, is_nearest)
    if acronym_length > 1:
        return _insert_antecedent(antecedents, row_count, finalize_hash(acronym_hash), name, is_nearest)
    return row_count


@kernel_helper
def _may_be_mention(index: Index, batch: TextBatch, start: int, end: int) -> bool:
    """Return whether the token range is neither an @handle nor only function words in their normal case."""
    tokens = batch.tokens
    if tokens.gap[start] == HANDLE:
        return False
    for token in range(start, end):
        expected_shape = TITLE if tokens.gap[token] > COMMA else LOWER
        if not get_word_role(index, batch.word_row[token]) or tokens.shape[token] > expected_shape:
            return True
    return False


@kernel_helper
def _append_span(spans: Spans, count: int, start: int, end: int, name: int) -> int:
    spans.start[count], spans.end[count], spans.name[count] = start, end, name
    spans.antecedents[count, 0] = spans.antecedents[count, 1] = spans.input_index[count] = -1
    return count + 1


@kernel
def _detect_spans(
    index: Index,
    batch: TextBatch,
    character_table: CharacterTable,
    word_classes: WordClassTable,
    workspace: _AntecedentTable,
    spans: Spans,
) -> int:
    """Fill `spans` and return their count."""
    tokens, matches = batch.tokens, batch.matches
    span_count = match = 0
    for text_index in range(len(tokens.token_offsets) - 1):
        text_start, text_end = tokens.token_offsets[text_index], tokens.token_offsets[text_index + 1]
        slots = workspace.table.slots[: _SLOTS_PER_TOKEN * (text_end - text_start) + 2]
        slots[:] = 0
        antecedents = _AntecedentTable(KeyTable(workspace.table.keys, slots), workspace.names)
        row_count = 0
        # A short form may precede its full name, so a first pass registers all full names.
        for later_match in range(match, len(matches.start)):
            if matches.start[later_match] >= text_end:
                break
            if _is_full_name(index, batch, later_match):
                row_count = _register_full_name(
                    index, batch, character_table, later_match, antecedents, row_count, False
                )
        full_name_end = text_start
        for token in range(text_start, text_end):
            row = find_row(antecedents.table, tokens.key[token]) if row_count and token >= full_name_end else -1
            token_span = span_count  # The index of this token's single-token span, if it has one.
            while match < len(matches.start) and matches.start[match] == token:
                end, name = matches.end[match], matches.phrase[match]
                is_name = index.names.stats[name].senses and (
                    end > token + 1 or not is_name_homograph(word_classes, tokens, token)
                )
                if is_name and _may_be_mention(index, batch, token, end):
                    span_count = _append_span(spans, span_count, token, end, name)
                if _is_full_name(index, batch, match):
                    row_count = _register_full_name(index, batch, character_table, match, antecedents, row_count, True)
                    row = -1
                    full_name_end = end
                match += 1
            if row >= 0 and _may_be_mention(index, batch, token, token + 1):
                if token_span == span_count or spans.end[token_span] != token + 1:
                    token_span = span_count
                    span_count = _append_span(spans, span_count, token, token + 1, -1)
                spans.antecedents[token_span, 0] = antecedents.names[row, 0]
                spans.antecedents[token_span, 1] = antecedents.names[row, 1]
    return span_count
