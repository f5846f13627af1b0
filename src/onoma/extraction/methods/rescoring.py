"""2ED's post-processing (Wen et al., sections 4 and 5): an intended word is scored by embedding, not by spelling.

The paper's third step, which separates a period from the preceding word, is part of the tokenizer.
"""

import math
from typing import NamedTuple

import numpy as np

from onoma.extraction.candidates import TYPO, WORD_SUBSTITUTION
from onoma.extraction.dictionary import Dictionary
from onoma.extraction.methods.two_level import compute_priority
from onoma.extraction.results import Hits
from onoma.text.embeddings import normalize_rows
from onoma.text.ngrams import NGramModel
from onoma.text.pretrained import Embedder
from onoma.text.spans import expand_ranges
from onoma.text.tokenizer import Tokens

_MIN_LOG10_PROBABILITY = -10.8 / math.log(10)  # The paper's threshold, interpreted as a natural logarithm.
_NGRAM_ORDER = 3


class Rescorer(NamedTuple):
    """Rescores 2ED's hits. `base` is that of the exponential curve that maps a cosine to a distance."""

    ngrams: NGramModel
    vectors: Embedder
    base: float

    def rescore(self, tokens: Tokens, dictionary: Dictionary, hits: Hits) -> Hits:
        """Return `hits` with new scores for those in which a differing word appears to be intended."""
        typo_rows = np.flatnonzero(hits.changes == TYPO)
        if not len(typo_rows):
            return hits
        typo_hits = hits.take(typo_rows)
        hit, token = expand_ranges(typo_hits.start, typo_hits.end)
        position, length = token - typo_hits.start[hit], typo_hits.end - typo_hits.start
        name_word = dictionary.forms.word[dictionary.forms.word_offsets[typo_hits.form][hit] + position]
        text_keys, name_keys = tokens.key[token], dictionary.words.table.keys[name_word]
        changed = np.flatnonzero(text_keys != name_keys)
        changed = changed[self._is_intended(text_keys, name_keys, changed, position[changed], length[hit[changed]])]
        if not len(changed):
            return hits
        name_words = dictionary.words.fuzzy_index.words.get_words(name_word[changed])
        cosine = self._compute_cosines(tokens.get_words(token[changed]), name_words)
        distance = (self.base ** (1 - cosine.clip(0, 1)) - 1) / (self.base - 1)
        rescored = np.unique(hit[changed])
        score, changes = hits.score.copy(), hits.changes.copy()
        score[typo_rows[rescored]] = 1 - np.bincount(hit[changed], distance)[rescored] / length[rescored]
        changes[typo_rows[rescored]] = WORD_SUBSTITUTION
        return hits._replace(changes=changes, score=score, priority=compute_priority(hits.start, hits.end, score))

    def _is_intended(
        self,
        text_keys: np.ndarray,
        name_keys: np.ndarray,
        changed: np.ndarray,
        position: np.ndarray,
        length: np.ndarray,
    ) -> np.ndarray:
        """Return whether any n-gram around each `changed` word has the same validity in the text and in the name.

        `position` is the word's index in its hit, and `length` is the word count of that hit.
        """
        ngram_length = np.minimum(length, _NGRAM_ORDER)
        is_intended = np.zeros(len(changed), bool)
        for shift in range(_NGRAM_ORDER):
            start = changed - position + (position - shift).clip(0, length - ngram_length)
            end = start + ngram_length
            is_intended |= self._is_valid_ngram(text_keys, start, end) == self._is_valid_ngram(name_keys, start, end)
        return is_intended

    def _is_valid_ngram(self, keys: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        is_probable = self.ngrams.compute_log_probability(keys, start, end - 1) > _MIN_LOG10_PROBABILITY
        return self.ngrams.contains(keys, start, end) & is_probable

    def _compute_cosines(self, text_words: list[str], name_words: list[str]) -> np.ndarray:
        words, rows = np.unique(text_words + name_words, return_inverse=True)
        vectors = normalize_rows(self.vectors.embed(words.tolist()))[rows].astype(np.float64)
        return (vectors[: len(text_words)] * vectors[len(text_words) :]).sum(axis=1)
