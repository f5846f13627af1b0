"""Tokenizes a batch of texts, corrects their spelling and matches the knowledge base's names."""

from collections.abc import Sequence

import numpy as np

from onoma.jit import append_row, kernel
from onoma.kb.index import GAIN_RANGE, MIN_CORRECTED_LENGTH, Index, Names, Words, find_name
from onoma.kb.quantization import dequantize_signed
from onoma.linking.english_rules import load_state_table, match_us_states
from onoma.linking.text_batch import TextBatch, factorize_within_groups
from onoma.text.characters import CHARACTER_TABLE, CharacterTable
from onoma.text.fuzzy import FuzzyWorkspace, find_closest_word
from onoma.text.hashing import extend_phrase_hash, find_row
from onoma.text.phrases import PhraseMatches, scan_phrases, select_segmentation
from onoma.text.tokenizer import (
    HASHTAG,
    LOWER,
    MAX_WORD_LENGTH,
    SPACE,
    STOP,
    TITLE,
    TOUCHING,
    UPPER,
    Tokens,
    hash_token,
    tokenize,
    write_folded_letters,
)

_GAIN_BY_BYTE = dequantize_signed(np.arange(256)) * GAIN_RANGE


def preprocess_texts(index: Index, texts: Sequence[str]) -> TextBatch:
    """Return the tokens of `texts` with their word rows, name matches and segmentation in `index`."""
    tokens = tokenize(texts)
    token_count = len(tokens.key)
    text_index = tokens.get_text_indices()
    word_row = np.empty(token_count, np.int32)
    is_corrected = np.zeros(token_count, np.bool_)
    letters = np.empty(MAX_WORD_LENGTH, np.uint32)
    _look_up_words(index.words, tokens, CHARACTER_TABLE, word_row, is_corrected, letters, FuzzyWorkspace.allocate())

    matches = scan_phrases(index.names.phrases, tokens.key, tokens.gap)
    variant_matches, state_matches = np.empty((2, len(PhraseMatches._fields), 2 * token_count), np.int32)
    variant_count = _match_name_variants(index.names, tokens, CHARACTER_TABLE, PhraseMatches(*variant_matches))
    state_count = match_us_states(load_state_table(), index, tokens, word_row, PhraseMatches(*state_matches))
    if variant_count or state_count:
        # Of several matches with the same span, the first in this order is kept.
        merged = np.concatenate([state_matches[:, :state_count], matches, variant_matches[:, :variant_count]], axis=1)
        _, distinct = np.unique(merged[0].astype(np.int64) << 32 | merged[1], return_index=True)
        matches = PhraseMatches(*np.ascontiguousarray(merged[:, distinct]))

    gains = _GAIN_BY_BYTE[index.names.stats["gain"][matches.phrase]]
    in_segmentation = select_segmentation(matches, gains, token_count)
    local_word_id = factorize_within_groups(text_index, tokens.key)
    return TextBatch(tokens, text_index, word_row, is_corrected, local_word_id, matches, in_segmentation)


@kernel
def _look_up_words(
    words: Words,
    tokens: Tokens,
    character_table: CharacterTable,
    word_row: np.ndarray,
    is_corrected: np.ndarray,
    letters: np.ndarray,
    workspace: FuzzyWorkspace,
) -> None:
    """Fill `word_row`. An out-of-vocabulary word is spell-corrected, which replaces its key in `tokens`."""
    for token in range(len(word_row)):
        word_row[token] = find_row(words.table, tokens.key[token])
        start, end = tokens.start[token], tokens.end[token]
        if word_row[token] < 0 and end - start >= MIN_CORRECTED_LENGTH and LOWER <= tokens.shape[token] < UPPER:
            length = write_folded_letters(tokens.codes, start, end, character_table, letters)
            closest = find_closest_word(words.spelling_index, letters[:length], workspace)
            if closest >= 0:
                word_row[token] = words.spelling_row[closest]
                is_corrected[token] = True
                tokens.key[token] = words.table.keys[word_row[token]]


@kernel
def _match_name_variants(names: Names, tokens: Tokens, character_table: CharacterTable, output: PhraseMatches) -> int:
    """Write the names that the phrase index misses to `output`, and return their count.

    These are hashtags that the tokenizer split ("#YouTube") and names with a middle initial ("Ada K. Lovelace").
    """
    count, gap = 0, tokens.gap
    for start in range(len(tokens.key) - 1):
        end = start + 1
        if gap[start] == HASHTAG and gap[end] == TOUCHING:
            while gap[end] == TOUCHING:
                end += 1
            key = hash_token(tokens.codes, tokens.start[start], tokens.end[end - 1], character_table)
        elif tokens.end[end] - tokens.start[end] == 1 and gap[end] == SPACE and gap[end + 1] == STOP:
            if not tokens.shape[start] == tokens.shape[end] == tokens.shape[end + 1] == TITLE:
                continue
            key = extend_phrase_hash(tokens.key[start], tokens.key[start + 2])
            end = start + 3
        else:
            continue
        name = find_name(names, key)
        if name >= 0:
            count = append_row(output, count, (start, end, name))
    return count
