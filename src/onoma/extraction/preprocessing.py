"""Vocabularies, gaps and word statistics of tokenized text. Dictionary names and input texts share this code."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper
from onoma.kb.english_statistics import load_english_statistics
from onoma.text import characters
from onoma.text.characters import CHARACTER_TABLE, CharacterTable
from onoma.text.edit_distance import Spellings
from onoma.text.hashing import EMPTY_KEY, KeyTable, factorize_rows, finalize_hash, hash_characters
from onoma.text.language_statistics import (
    ZIPF_STEPS,
    detect_languages,
    get_frequencies_by_language,
    list_languages,
    load_lexicon,
)
from onoma.text.phrases import scan_phrases, select_segmentation
from onoma.text.spans import expand_ranges
from onoma.text.stems import hash_stems
from onoma.text.tokenizer import BOUNDARY, JOINER, LINE, NUMBER, SPACE, STOP, Tokens, is_unspaced, tokenize

MAX_NAME_TOKENS = 64  # In an unspaced script, each character is a token.
MAX_ZIPF = 9  # The Zipf frequency is log10 of the occurrences per billion words, so this is a probability of 1.
MAX_SURPRISAL = MAX_ZIPF * ZIPF_STEPS  # The surprisal of an out-of-vocabulary word.

_STOP_WORDS = "the a an of in and"  # A variant of a name may add or drop these.
_ROMAN_NUMERALS = {"ii": "2", "iii": "3", "iv": "4", "vi": "6", "vii": "7", "viii": "8", "ix": "9"}
_MAX_ABBREVIATION_LENGTH = 3  # A period after a word of up to this length need not end a sentence.
_NEWLINE, _PARAGRAPH_SEPARATOR = map(ord, "\n\u2029")
# Frequency lists pool all numbers, although short ones such as years are as frequent as common words. A number
# therefore gets this frequency, less half a Zipf per digit.
_NUMBER_FREQUENCY = 7 * ZIPF_STEPS
_FREQUENCY_DROP_PER_DIGIT = 10


class Vocabulary(NamedTuple):
    """The properties of distinct words."""

    key: np.ndarray  # uint64
    stem: np.ndarray  # uint64; 0 for a stop word
    is_plural: np.ndarray
    is_numeral: np.ndarray

    @classmethod
    def from_spellings(cls, keys: np.ndarray, spellings: Spellings) -> "Vocabulary":
        """Stem the words with these `keys` and `spellings`."""
        stems, is_plural = hash_stems(spellings)
        override_table, override_stems = _build_stem_overrides()
        rows = override_table.find_rows(keys)
        is_numeral = (rows >= 0) & (override_stems[rows] != 0)
        return cls(keys, np.where(rows >= 0, override_stems[rows], stems), is_plural, is_numeral)


@dataclass(frozen=True)
class TextBatch:
    """Tokenized texts with the language statistics of their words.

    A word is a distinct spelling in one language. Frequencies and surprisals are in Zipf steps.
    """

    texts: Sequence[str]
    tokens: Tokens
    gap: np.ndarray  # [token + 1]: from `compute_name_gaps`
    text_index: np.ndarray  # [token]
    word: np.ndarray  # [token]
    vocabulary: Vocabulary
    spellings: Spellings
    language: np.ndarray  # [word]; English is 0
    frequency: np.ndarray  # [word]
    english_row: np.ndarray  # [word]: the row in the English statistics, or -1
    is_unspaced: np.ndarray  # [token]
    surprisal: np.ndarray  # [token]: -log10 of its probability
    continues_word: np.ndarray  # [token + 1]: whether it and the preceding character belong to one word

    @classmethod
    def from_texts(cls, texts: Sequence[str], language: str | None) -> "TextBatch":
        """Preprocess `texts`. If `language` is None, it is detected per text."""
        tokens = tokenize(texts)
        text_index = tokens.get_text_indices()
        if language is None:
            token_language = detect_languages(tokens)[text_index]
        else:
            token_language = np.full(len(texts), list_languages().index(language))[text_index]
        word, first_tokens = factorize_rows(tokens.key, token_language)
        keys = tokens.key[first_tokens]
        spellings = Spellings.from_tokens(tokens, first_tokens)
        frequency = get_frequencies_by_language(keys, token_language[first_tokens])
        is_number = tokens.shape[first_tokens] == NUMBER
        digit_counts = spellings.get_all_lengths()[is_number]
        frequency[is_number] = np.maximum(_NUMBER_FREQUENCY - _FREQUENCY_DROP_PER_DIGIT * digit_counts, 0)

        surprisal = MAX_SURPRISAL - frequency.astype(np.int16)[word]
        unspaced = is_unspaced(tokens)
        continues_word = np.zeros(len(word) + 1, bool)
        for language_index in np.unique(token_language[unspaced]).tolist():
            is_selected = unspaced & (token_language == language_index)
            _segment_words(tokens, is_selected, list_languages()[language_index], surprisal, continues_word)
        return cls(
            texts=texts,
            tokens=tokens,
            gap=compute_name_gaps(tokens),
            text_index=text_index,
            word=word,
            vocabulary=Vocabulary.from_spellings(keys, spellings),
            spellings=spellings,
            language=token_language[first_tokens],
            frequency=frequency,
            english_row=load_english_statistics().table.find_rows(keys),
            is_unspaced=unspaced,
            surprisal=surprisal,
            continues_word=continues_word,
        )


def compute_name_gaps(tokens: Tokens) -> np.ndarray:
    """Return the token gaps for name matching.

    A line wrap becomes SPACE, a blank line becomes BOUNDARY, and the period of "St." does not end a sentence.
    """
    gaps = tokens.gap.copy()
    _reclassify_gaps(tokens, CHARACTER_TABLE, gaps)
    return gaps


def hash_surface_forms(tokens: Tokens, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return a case- and accent-sensitive hash of each token range from `start` to `end`."""
    keys = np.empty(len(start), np.uint64)
    _hash_surface_forms(tokens, start.astype(np.int64), end.astype(np.int64), keys)
    return keys


@cache
def _build_stem_overrides() -> tuple[KeyTable, np.ndarray]:
    """Return the words with a fixed stem, and those stems: 0 for a stop word, the digits for a Roman numeral."""
    possessive_key = tokenize(["it's"]).key[1]
    stop_word_keys = np.append(tokenize([_STOP_WORDS]).key, possessive_key)
    keys = np.concatenate([stop_word_keys, tokenize(list(_ROMAN_NUMERALS)).key])
    stems = np.concatenate([np.zeros_like(stop_word_keys), tokenize(list(_ROMAN_NUMERALS.values())).key])
    return KeyTable.from_keys(keys), stems


def _segment_words(
    tokens: Tokens, is_selected: np.ndarray, language: str, surprisal: np.ndarray, continues_word: np.ndarray
) -> None:
    """Join the selected characters into the most probable words, updating `surprisal` and `continues_word` in place.

    A word's surprisal is divided evenly among its characters.
    """
    lexicon = load_lexicon(language)
    is_inner_gap = np.append(is_selected, False) & np.append(False, is_selected)
    gaps = np.where(is_inner_gap, tokens.gap, SPACE).astype(np.uint8)
    matches = scan_phrases(lexicon.phrases, tokens.key, gaps, SPACE)
    cumulative_surprisal = np.append(0, surprisal.cumsum())
    word_surprisal = MAX_SURPRISAL - lexicon.frequency[matches.phrase].astype(int)
    gain = cumulative_surprisal[matches.end] - cumulative_surprisal[matches.start] - word_surprisal
    selected = select_segmentation(matches, gain, len(tokens.key))
    start, end = matches.start[selected], matches.end[selected]
    word, token = expand_ranges(start, end)
    character_surprisal = (word_surprisal[selected] // (end - start))[word]
    surprisal[token] = np.where(is_selected[token], character_surprisal, surprisal[token])
    continues_word[token] = token > start[word]


@kernel_helper
def _classify_line_gap(codes: np.ndarray, table: CharacterTable) -> int:
    """Return the gap type for `codes`, the characters between two tokens on different lines."""
    line_count, gap = 0, SPACE
    for code in codes:
        kind = table.kind[code]
        line_count += code == _NEWLINE or code == _PARAGRAPH_SEPARATOR
        if kind != characters.NEWLINE and kind != characters.BLANK:
            gap = STOP  # This includes a bullet, and any punctuation that ends a list item.
    second_code = codes[min(1, len(codes) - 1)]
    is_hyphenated = table.kind[codes[0]] == characters.HYPHEN and table.kind[second_code] == characters.NEWLINE
    return BOUNDARY if line_count > 1 else JOINER if is_hyphenated else gap


@kernel
def _reclassify_gaps(tokens: Tokens, table: CharacterTable, gaps: np.ndarray) -> None:
    for token in range(1, len(tokens.key)):
        previous_end = tokens.end[token - 1]
        if gaps[token] == LINE:
            gaps[token] = _classify_line_gap(tokens.codes[previous_end : tokens.start[token]], table)
        previous_length = previous_end - tokens.start[token - 1]
        is_short = previous_length <= _MAX_ABBREVIATION_LENGTH
        if gaps[token] == STOP and is_short and table.kind[tokens.codes[previous_end]] == characters.PERIOD:
            initial_kind = table.kind[tokens.codes[tokens.start[token - 1]]]
            gaps[token] = SPACE if initial_kind == characters.UPPER or previous_length == 1 else STOP


@kernel
def _hash_surface_forms(tokens: Tokens, start: np.ndarray, end: np.ndarray, keys: np.ndarray) -> None:
    for span in range(len(start)):
        key = EMPTY_KEY
        for token in range(start[span], end[span]):
            key = hash_characters(key, tokens.codes[tokens.start[token] : tokens.end[token]])
        keys[span] = finalize_hash(key)
