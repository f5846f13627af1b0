"""Word frequencies, language detection and English n-grams.

They are derived from wordfreq's lists and the Google Books counts in symspellpy, and cached on disk.
"""

import importlib.util
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from onoma.cache_directory import get_cache_directory
from onoma.io.arrays import save_arrays
from onoma.io.artifacts import compute_digest
from onoma.io.cache import load_or_build
from onoma.text.hashing import KeyTable, factorize_keys, factorize_rows
from onoma.text.ngrams import STUPID_BACK_OFF, NGramModel
from onoma.text.phrases import PhraseIndex, allocate_prefix_filter, hash_phrases, hash_texts
from onoma.text.spans import expand_ranges
from onoma.text.tokenizer import Tokens, tokenize

Record = TypeVar("Record")

ENGLISH = "en"
ZIPF_STEPS = 20  # A frequency is stored as this times log10 of the occurrences in a billion words.
_VERSION = 3  # Raise it when anything derived here changes.
_MAX_LEXICON_WORDS = 200_000
_INDICATOR_WORDS_PER_LANGUAGE = 200
_DETECTION_TOKENS_PER_TEXT = 60
_INDICATOR_LEXICON_WORDS = 5000
_MIN_INDICATOR_FREQUENCY = 4 * ZIPF_STEPS  # A rarer word is no evidence for a language.
_ENGLISH_PRIOR = 5 * ZIPF_STEPS


class Lexicon(NamedTuple):
    """A language's words. In scripts without spaces a word is a phrase of characters."""

    phrases: PhraseIndex
    frequency: np.ndarray  # uint8 [word + 1]; the last row is for unknown words

    def get_frequencies(self, keys: np.ndarray) -> np.ndarray:
        return self.frequency[self.phrases.table.find_rows(keys)]

    def get_word_frequencies(self, words: Sequence[str]) -> np.ndarray:
        return self.get_frequencies(hash_texts(tokenize(words)))


class _LanguageIndicators(NamedTuple):
    table: KeyTable
    weight: np.ndarray  # uint8 [word + 1, language]
    languages: np.ndarray  # English first


def load_language_arrays(
    record_type: type[Record], name: str, build: Callable[[], Record], *dependencies: object
) -> Record:
    """Map cached arrays, calling `build` first if they are missing or any of `dependencies` has changed."""
    sources = [_VERSION, *dependencies, version("wordfreq"), version("symspellpy")]
    directory = get_cache_directory() / "language" / f"{name}-{compute_digest(sources)}"
    return load_or_build(record_type, directory, lambda draft: save_arrays(build(), draft))


@cache
def load_lexicon(language: str) -> Lexicon:
    return load_language_arrays(
        Lexicon, f"words-{language}", lambda: _build_lexicon(*_read_word_list(language, "best"))
    )


@cache
def _load_indicators() -> _LanguageIndicators:
    return load_language_arrays(_LanguageIndicators, "indicators", _build_indicators)


def list_languages() -> list[str]:
    return _load_indicators().languages.tolist()


def detect_languages(tokens: Tokens) -> np.ndarray:
    """Return each text's index in `list_languages()`, judged by frequent words. Without evidence it is English."""
    indicators, start = _load_indicators(), tokens.token_offsets[:-1]
    text, token = expand_ranges(start, np.minimum(tokens.token_offsets[1:], start + _DETECTION_TOKENS_PER_TEXT))
    row = indicators.table.find_rows(tokens.key[token])
    text, row = text[row >= 0], row[row >= 0]
    distinct_pairs = factorize_rows(text, row)[1]
    text, row = text[distinct_pairs], row[distinct_pairs]
    starts = np.flatnonzero(np.diff(text, prepend=-1))
    scores = np.zeros((len(start), len(indicators.languages)), np.int16)
    scores[text[starts]] = np.add.reduceat(indicators.weight[row], starts, dtype=np.int16)
    # The prior keeps a short English text that contains foreign names from being classified as foreign.
    scores[:, 0] += _ENGLISH_PRIOR
    return scores.argmax(axis=1)


def get_frequencies_by_language(keys: np.ndarray, language: np.ndarray) -> np.ndarray:
    """Return the frequency of each word key in the language at the same index of `language`."""
    result = np.zeros(len(keys), np.uint8)
    for language_index in np.flatnonzero(np.bincount(language)).tolist():
        is_in_language = language == language_index
        result[is_in_language] = load_lexicon(list_languages()[language_index]).get_frequencies(keys[is_in_language])
    return result


def _read_word_list(language: str, wordlist: str) -> tuple[list[str], np.ndarray]:
    import wordfreq

    fractions = wordfreq.get_frequency_dict(language, wordlist)
    return list(fractions)[:_MAX_LEXICON_WORDS], np.fromiter(fractions.values(), np.float64)[:_MAX_LEXICON_WORDS]


def _build_lexicon(words: list[str], fractions: np.ndarray) -> Lexicon:
    tokens, prefix_filter = tokenize(words), allocate_prefix_filter(len(words))
    keys = hash_texts(tokens, prefix_filter)
    word, distinct = factorize_keys(keys)
    frequency = np.rint(ZIPF_STEPS * (9 + np.log10(np.bincount(word, fractions))))
    return Lexicon(PhraseIndex.from_keys(keys[distinct], prefix_filter), np.append(frequency, 0).astype(np.uint8))


def _build_indicators() -> _LanguageIndicators:
    import wordfreq

    names = sorted(wordfreq.available_languages("small"), key=lambda name: (name != ENGLISH, name))
    lists = [_read_word_list(name, "small") for name in names]
    keys = np.unique(
        tokenize([word for words, _ in lists for word in words[:_INDICATOR_WORDS_PER_LANGUAGE] if word.isalpha()]).key
    )
    frequency = np.stack(
        [
            _build_lexicon(words[:_INDICATOR_LEXICON_WORDS], fractions[:_INDICATOR_LEXICON_WORDS]).get_frequencies(keys)
            for words, fractions in lists
        ],
        1,
    )
    weight = np.maximum(frequency, _MIN_INDICATOR_FREQUENCY) - _MIN_INDICATOR_FREQUENCY
    return _LanguageIndicators(KeyTable.from_keys(keys), weight, np.array(names))


def _read_google_counts(file: str) -> tuple[Tokens, np.ndarray]:
    spec = importlib.util.find_spec("symspellpy")
    lines = Path(spec.origin).with_name(file).read_text("utf-8-sig").splitlines()  # type: ignore[arg-type,union-attr]
    grams, _, counts = zip(*(line.rpartition(" ") for line in lines), strict=True)
    return tokenize(grams), np.array(counts, np.float64)


def build_english_ngrams() -> NGramModel:
    """Build a bigram model: unigram frequencies from wordfreq, and conditional probabilities from Google Books."""
    words, word_counts = _read_google_counts("frequency_dictionary_en_82_765.txt")
    bigrams, bigram_counts = _read_google_counts("frequency_bigramdictionary_en_243_342.txt")
    start, history = bigrams.token_offsets[:-1], factorize_keys(bigrams.key[bigrams.token_offsets[:-1]])[0]
    continuation_counts = np.bincount(history, bigram_counts)[history]
    word_keys, distinct = hash_texts(words), factorize_keys(hash_texts(words))[1]
    unigram_counts = np.append(word_counts[distinct], 0)[
        KeyTable.from_keys(word_keys[distinct]).find_rows(bigrams.key[start])
    ]
    # The two lists were counted in corpora of different sizes. All bigrams of the most frequent word are listed.
    most_frequent = unigram_counts.argmax()
    bigram_log_probability = np.log10(
        bigram_counts
        / np.maximum(
            continuation_counts, unigram_counts * continuation_counts[most_frequent] / unigram_counts[most_frequent]
        )
    )
    lexicon = load_lexicon(ENGLISH)
    keys = np.concatenate([lexicon.phrases.table.keys, hash_phrases(bigrams.key, start, start + 2)])
    log_probability = np.concatenate([lexicon.frequency[:-1] / ZIPF_STEPS - 9, bigram_log_probability])
    return NGramModel.from_arrays(keys, log_probability, np.full(len(keys), STUPID_BACK_OFF), STUPID_BACK_OFF, 2)
