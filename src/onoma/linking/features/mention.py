"""Features of a span that do not depend on its candidates: its form, its words and the names that overlap it."""

from typing import Any, NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper, prefetch
from onoma.kb.index import Index
from onoma.kb.quantization import quantize_count, quantize_fraction
from onoma.linking.features.schema import FEATURE_ROW, view_as_rows
from onoma.linking.mention_detection import Spans
from onoma.linking.text_batch import TextBatch
from onoma.text import characters
from onoma.text.characters import CHARACTER_TABLE, CharacterTable
from onoma.text.tokenizer import BRACKET, JOINER, LINE, LOWER, MIXED, POSSESSIVE, SPACE, STOP

_COUNTER_COUNT = 4
_OCCURRENCES, _LOWER_CASE, _CAPITALISED, _IN_CAPITALISED_RUN = range(_COUNTER_COUNT)
_MAX_OCCURRENCE_COUNT = 63
_QUANTIZED_COUNTS = quantize_count(np.arange(_MAX_OCCURRENCE_COUNT + 1)).astype(np.uint8)
_WORD_LENGTH_SCALE = 4  # `mean_word_length` is in quarters of a character.
# The quantized link probability of a name that the corpus never uses. It is rare, so an occurrence is likely a mention.
_UNSEEN_NAME_LINK_PROBABILITY = 160
_PREFETCH_STEP = 3  # In spans.


class _UsageStatistics(NamedTuple):
    """The capitalisation of each word, line and text of a batch."""

    word_counters: np.ndarray  # int32 [local word, _COUNTER_COUNT]
    line_capitalised_fraction: np.ndarray  # uint8 [token]
    text_capitalised_fraction: np.ndarray  # uint8 [text]


def compute_mention_features(index: Index, batch: TextBatch, spans: Spans) -> np.ndarray:
    """Return a FEATURE_ROW for each span. Its `sense` and `entity` groups are those of the name's first sense."""
    token_count = len(batch.word_row)
    usage = _UsageStatistics(
        word_counters=np.zeros((token_count, _COUNTER_COUNT), np.int32),
        line_capitalised_fraction=np.empty(token_count, np.uint8),
        text_capitalised_fraction=np.empty(len(batch.tokens.token_offsets), np.uint8),
    )
    rows = view_as_rows(np.zeros((len(spans.start), FEATURE_ROW.itemsize), np.uint8))
    _compute_mention_features(index, batch, CHARACTER_TABLE, spans, usage, rows)
    return rows


@kernel_helper
def _classify_capital_before(batch: TextBatch, token: int) -> int:
    """Return 0 unless a capitalised word directly precedes `token`; 1 if that word starts a sentence; otherwise 2."""
    tokens = batch.tokens
    if tokens.gap[token] > SPACE or tokens.gap[token] == POSSESSIVE or tokens.shape[token - 1] < MIXED:
        return 0
    return 1 + (tokens.gap[token - 1] < STOP)


@kernel_helper
def _is_adjacent_capital(batch: TextBatch, token: int) -> bool:
    """Return whether `token` is capitalised and directly follows the previous token."""
    return JOINER <= batch.tokens.gap[token] <= SPACE and batch.tokens.shape[token] >= MIXED


@kernel_helper
def _get_inner_gap(batch: TextBatch, token: int) -> int:
    """Return the gap before `token`. The period after an initial counts as a space."""
    tokens = batch.tokens
    follows_initial = tokens.gap[token] == STOP and tokens.end[token - 1] - tokens.start[token - 1] == 1
    return SPACE if follows_initial else tokens.gap[token]


@kernel_helper
def _count_usage(batch: TextBatch, usage: _UsageStatistics) -> None:
    tokens = batch.tokens
    for text_index in range(len(tokens.token_offsets) - 1):
        line_start = tokens.token_offsets[text_index]
        text_words = text_capitals = line_words = line_capitals = 0
        for token in range(line_start, tokens.token_offsets[text_index + 1]):
            counters = usage.word_counters[batch.local_word_id[token]]
            is_mid_sentence = tokens.gap[token] <= BRACKET
            is_capitalised = tokens.shape[token] >= MIXED
            counters[_OCCURRENCES] += 1
            counters[_LOWER_CASE] += tokens.shape[token] == LOWER
            counters[_CAPITALISED] += is_capitalised and is_mid_sentence
            counters[_IN_CAPITALISED_RUN] += is_capitalised and (
                _classify_capital_before(batch, token) == 2 or _is_adjacent_capital(batch, token + 1)
            )
            line_words += 1
            line_capitals += is_capitalised
            if tokens.gap[token + 1] >= LINE:
                usage.line_capitalised_fraction[line_start : token + 1] = quantize_fraction(line_capitals / line_words)
                text_words += line_words
                text_capitals += line_capitals
                line_start, line_words, line_capitals = token + 1, 0, 0
        usage.text_capitalised_fraction[text_index] = quantize_fraction(text_capitals / max(text_words, 1))


@kernel_helper
def _add_form_features(
    index: Index, batch: TextBatch, character_table: CharacterTable, start: int, end: int, row: Any
) -> None:
    tokens, form = batch.tokens, row.form
    character_count = upper_case_count = max_length = capitalised_count = typo_count = max_gap = 0
    min_frequency = 255
    for token in range(start, end):
        length = tokens.end[token] - tokens.start[token]
        word_row = batch.word_row[token]
        character_count += length
        max_length = max(max_length, length)
        typo_count += batch.is_corrected[token]
        frequency = index.words.stats[word_row].frequency if 0 <= word_row < len(index.words.stats) else 0
        min_frequency = min(min_frequency, frequency)
        max_gap = max(max_gap, _get_inner_gap(batch, token) if token > start else 0)
        if tokens.shape[token] >= MIXED:
            capitalised_count += 1
            for position in range(tokens.start[token], tokens.end[token]):
                upper_case_count += character_table.kind[tokens.codes[position]] == characters.UPPER
    word_count = end - start
    form.word_count = min(word_count, 255)
    form.character_count = min(character_count, 255)
    form.upper_case_count = min(upper_case_count, 255)
    form.mean_word_length = min(_WORD_LENGTH_SCALE * character_count // word_count, 255)
    form.max_word_length = min(max_length, 255)
    form.min_word_frequency = min_frequency
    form.first_shape = tokens.shape[start]
    form.last_shape = tokens.shape[end - 1]
    form.capitalised_percent = 100 * capitalised_count // word_count
    form.typo_count = min(typo_count, 255)
    form.gap_before = tokens.gap[start]
    form.gap_after = tokens.gap[end]
    form.max_inner_gap = max_gap
    form.unexpected_gap = max_gap if max_gap > max(SPACE, row.name.inner_gap) else 0
    form.capital_before = _classify_capital_before(batch, start)
    form.capital_after = _is_adjacent_capital(batch, end)


@kernel_helper
def _add_word_features(index: Index, batch: TextBatch, start: int, end: int, row: Any) -> None:
    """Copy the corpus statistics of the span's first and last words, and of the adjacent words."""
    stats, word_row, gap = index.words.stats, batch.word_row, batch.tokens.gap
    if 0 <= word_row[start] < len(stats):
        row.first_word = stats[word_row[start]]
    if 0 <= word_row[end - 1] < len(stats):
        row.last_word = stats[word_row[end - 1]]
    if gap[start] <= SPACE and 0 <= word_row[start - 1] < len(stats):
        row.word_before = stats[word_row[start - 1]]
    if gap[end] <= SPACE and 0 <= word_row[end] < len(stats):
        row.word_after = stats[word_row[end]]


@kernel_helper
def _add_usage_features(batch: TextBatch, usage: _UsageStatistics, start: int, end: int, row: Any) -> None:
    """Add the text's usage of the span's first or last word, whichever occurs less often in it."""
    first_counters = usage.word_counters[batch.local_word_id[start]]
    last_counters = usage.word_counters[batch.local_word_id[end - 1]]
    counters = first_counters if first_counters[_OCCURRENCES] < last_counters[_OCCURRENCES] else last_counters
    row.usage.line_capitalised_fraction = usage.line_capitalised_fraction[start]
    row.usage.text_capitalised_fraction = usage.text_capitalised_fraction[batch.text_index[start]]
    row.usage.occurrence_count = _QUANTIZED_COUNTS[min(counters[_OCCURRENCES], _MAX_OCCURRENCE_COUNT)]
    row.usage.lower_case_percent = 100 * counters[_LOWER_CASE] // counters[_OCCURRENCES]
    row.usage.capitalised_percent = 100 * counters[_CAPITALISED] // counters[_OCCURRENCES]
    row.usage.in_longer_name_percent = 100 * counters[_IN_CAPITALISED_RUN] // counters[_OCCURRENCES]


@kernel_helper
def _add_segment_features(index: Index, batch: TextBatch, first_match: int, start: int, end: int, row: Any) -> None:
    """Add the maximum link probability of the names that enclose the span, are nested in it and cross it."""
    matches, segment = batch.matches, row.segment
    for match in range(first_match, len(matches.start)):
        match_start, match_end = matches.start[match], matches.end[match]
        if match_start >= end:
            break
        if match_end <= start:
            continue
        stats = index.names.stats[matches.phrase[match]]
        score = stats.link_probability if stats.link_probability or not stats.senses else _UNSEEN_NAME_LINK_PROBABILITY
        if match_start == start and match_end == end:
            segment.is_selected = batch.in_segmentation[match]
        elif match_start <= start and match_end >= end:
            segment.enclosing_score = max(segment.enclosing_score, score)
        elif match_start >= start and match_end <= end:
            segment.nested_score = max(segment.nested_score, score)
        else:
            segment.crossing_score = max(segment.crossing_score, score)


@kernel_helper
def _prefetch_statistics(index: Index, names: np.ndarray, span: int) -> None:
    """Prefetch for later spans in three stages, since each address depends on the previous load."""
    if span + 3 * _PREFETCH_STEP < len(names):
        prefetch(index.names.sense_start, names[span + 3 * _PREFETCH_STEP])
        name = names[span + 2 * _PREFETCH_STEP]
        if name >= 0:
            prefetch(index.senses.stats, index.names.sense_start[name])
            prefetch(index.senses.entity, index.names.sense_start[name])
        name = names[span + _PREFETCH_STEP]
        if name >= 0 and index.names.stats[name].senses:
            prefetch(index.entities.stats, index.senses.entity[index.names.sense_start[name]])


@kernel
def _compute_mention_features(
    index: Index,
    batch: TextBatch,
    character_table: CharacterTable,
    spans: Spans,
    usage: _UsageStatistics,
    rows: np.ndarray,
) -> None:
    _count_usage(batch, usage)
    first_match = 0
    for span in range(len(rows)):
        row, start, end = rows[span], spans.start[span], spans.end[span]
        name, antecedent = spans.name[span], spans.antecedents[span, 0]
        _prefetch_statistics(index, spans.name, span)
        if name >= 0:
            row.name = index.names.stats[name]
            row.usage.is_boosted_capitalised = row.name.is_boosted and batch.tokens.shape[start] >= MIXED
            if row.name.senses:
                sense = index.names.sense_start[name]
                row.sense = index.senses.stats[sense]
                row.entity = index.entities.stats[index.senses.entity[sense]]
        if antecedent >= 0:
            antecedent_entity = index.senses.entity[index.names.sense_start[antecedent]]
            row.usage.antecedent_score = 1 + index.entities.stats[antecedent_entity].personal
        while first_match < len(batch.matches.start) and batch.matches.end[first_match] <= start:
            first_match += 1
        _add_form_features(index, batch, character_table, start, end, row)
        _add_word_features(index, batch, start, end, row)
        _add_usage_features(batch, usage, start, end, row)
        _add_segment_features(index, batch, first_match, start, end, row)
