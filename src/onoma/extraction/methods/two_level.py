"""2ED (Wen et al., section 3): FuzzyED, a distance that combines word edits and character edits.

The weight of a word is its IDF divided by the summed IDF of its string. Inserting or deleting a word costs its weight.
Substituting a word costs (1 - s) times the sum of both weights, where s = 1 - edits / longer length must reach `tau`.
A substring matches a name if 1 minus the minimum total cost reaches `delta`.
"""

from typing import NamedTuple

import numpy as np

from onoma.extraction.candidates import EXTRA_CAPACITY, TYPO, WORD_COUNT
from onoma.extraction.dictionary import Dictionary, Forms
from onoma.extraction.methods.exact import drop_punctuated_hits
from onoma.extraction.preprocessing import MAX_NAME_TOKENS, compute_name_gaps
from onoma.extraction.results import Hits
from onoma.jit import append_row, collect_rows, kernel, kernel_helper
from onoma.text.edit_distance import Spellings
from onoma.text.fuzzy import WORD_LENGTHS
from onoma.text.hashing import factorize_keys, factorize_rows
from onoma.text.spans import compute_group_offsets, expand_ranges
from onoma.text.tfidf import compute_idf
from onoma.text.tokenizer import BOUNDARY, Tokens

_EPSILON = 1e-9  # Keeps rounding errors from rejecting a score that equals its threshold.
_SCORE_SCALE = 10**9  # The kernel returns scores as integers on this scale.
_WINDOW_RADIUS = 2 * MAX_NAME_TOKENS  # The maximum distance of a matched token from the core token.
_PRIORITY_EXPONENT = 3  # How much the score counts against the length when hits overlap.


class CoreIndex(NamedTuple):
    """Maps each word to the names of which it is a core word.

    A name's core words are its highest-weighted words whose weights sum to more than 1 - delta, so every match
    contains one of them.
    """

    idf: np.ndarray  # float64 [word + 1]; the last value is for a word that is in no name
    offsets: np.ndarray  # int64 [word + 1]
    name: np.ndarray  # int32

    @classmethod
    def from_dictionary(cls, dictionary: Dictionary, delta: float) -> "CoreIndex":
        name_count, forms = dictionary.name_count, dictionary.forms
        document_frequency = np.maximum(dictionary.words.document_frequency, 1)
        idf = compute_idf(document_frequency, name_count, count_offset=document_frequency)  # log(1 + N / df)
        offsets = forms.word_offsets[: name_count + 1]
        name, word = expand_ranges(offsets[:-1], offsets[1:])[0], forms.word[: offsets[-1]]
        word = word[np.lexsort((-idf[word], name))]
        preceding_idf = np.zeros(len(word))
        for position in range(1, int(np.diff(offsets).max())):
            rows = offsets[:-1][np.diff(offsets) > position] + position
            preceding_idf[rows] = preceding_idf[rows - 1] + idf[word[rows - 1]]
        is_core = preceding_idf / np.bincount(name, idf[word])[name] <= 1 - delta + _EPSILON
        word, name = word[is_core], name[is_core].astype(np.int32)
        return cls(idf, compute_group_offsets(word, len(idf)), name[word.argsort(kind="stable")])


class _TokenArrays(NamedTuple):
    """The tokens of a batch, and the dictionary words that are similar to each distinct word."""

    word: np.ndarray  # [token]
    gap: np.ndarray  # [token + 1]
    idf: np.ndarray  # [token]
    similar_offsets: np.ndarray  # [word + 1]: into the two arrays below
    similar_word: np.ndarray  # the dictionary words whose similarity reaches tau, including the word itself
    similarity: np.ndarray


class _Matches(NamedTuple):
    """The output of the search kernel. `score` is scaled by _SCORE_SCALE."""

    start: np.ndarray
    end: np.ndarray
    name: np.ndarray
    score: np.ndarray


def find_two_level_hits(tokens: Tokens, dictionary: Dictionary, cores: CoreIndex, delta: float, tau: float) -> Hits:
    """Find every match whose first and last words are each similar to a word of the name.

    Any other match only pads one of these with unrelated words.
    """
    arrays = _find_similar_words(tokens, dictionary, cores, tau)
    workspace = np.empty((2 * _WINDOW_RADIUS + 2, MAX_NAME_TOKENS + 1))

    def search_matches(output: _Matches) -> int:
        return _search_matches(arrays, dictionary.forms, cores, delta, workspace, output)

    matches = collect_rows(_Matches, len(arrays.word) + EXTRA_CAPACITY, search_matches)
    rows = factorize_rows(matches.start, matches.end, matches.name)[1]
    rows = rows[matches.name[rows].argsort(kind="stable")]
    start, end, name, scaled_score = (column[rows] for column in matches)
    word_offsets = dictionary.forms.word_offsets
    has_same_length = end - start == word_offsets[name + 1] - word_offsets[name]
    changes = np.where(scaled_score == _SCORE_SCALE, 0, np.where(has_same_length, TYPO, WORD_COUNT))
    score = scaled_score / _SCORE_SCALE
    hits = Hits(start, end, name, changes, score, compute_priority(start, end, score))
    return drop_punctuated_hits(hits, dictionary, arrays.gap)


def compute_priority(start: np.ndarray, end: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Estimate the number of matched words. By score alone, a short exact name would hide every longer match."""
    return (end - start) * score**_PRIORITY_EXPONENT


def _find_similar_words(tokens: Tokens, dictionary: Dictionary, cores: CoreIndex, tau: float) -> _TokenArrays:
    word, first_tokens = factorize_keys(tokens.key)
    spellings, fuzzy_index = Spellings.from_tokens(tokens, first_tokens), dictionary.words.fuzzy_index
    exact_rows = dictionary.words.table.find_rows(tokens.key[first_tokens])
    exact_words = np.flatnonzero(exact_rows >= 0)
    neighbours = fuzzy_index.search(spellings, np.floor((1 - tau) * WORD_LENGTHS + _EPSILON))
    max_length = np.maximum(
        spellings.get_all_lengths()[neighbours.query], fuzzy_index.words.get_lengths(neighbours.word)
    )
    source_word = np.concatenate([exact_words, neighbours.query])
    order = source_word.argsort(kind="stable")
    return _TokenArrays(
        word=word,
        gap=compute_name_gaps(tokens),
        idf=cores.idf[exact_rows][word],
        similar_offsets=compute_group_offsets(source_word, len(exact_rows)),
        similar_word=np.concatenate([exact_rows[exact_words], neighbours.word])[order],
        similarity=np.concatenate([np.ones(len(exact_words)), 1 - neighbours.edits / max_length])[order],
    )


@kernel_helper
def _compare_token(tokens: _TokenArrays, token: int, name_words: np.ndarray, similarities: np.ndarray) -> bool:
    """Write the token's similarity to each of `name_words`, or -1, and return whether any is similar.

    The last element of `similarities` also receives the return value.
    """
    word, is_similar = tokens.word[token], False
    similarities[: len(name_words)] = -1
    for row in range(tokens.similar_offsets[word], tokens.similar_offsets[word + 1]):
        for position in range(len(name_words)):
            if name_words[position] == tokens.similar_word[row]:
                similarities[position], is_similar = tokens.similarity[row], True
    similarities[-1] = is_similar
    return is_similar


@kernel_helper
def _extend_window(
    tokens: _TokenArrays,
    core: int,
    step: int,
    name_words: np.ndarray,
    max_matched_idf: float,
    delta: float,
    similarities: np.ndarray,
) -> int:
    """Move from `core` by `step` while a match is possible (spanning). Return the last similar token (shrinking)."""
    token = last_similar = core
    total_idf = unmatched_idf = 0.0
    while abs(token - core) < _WINDOW_RADIUS and tokens.gap[max(token, token + step)] < BOUNDARY:
        token += step
        total_idf += tokens.idf[token]
        if _compare_token(tokens, token, name_words, similarities[_WINDOW_RADIUS + token - core]):
            last_similar = token
        else:
            unmatched_idf += tokens.idf[token]
        if total_idf * delta > max_matched_idf or unmatched_idf * delta > max_matched_idf * (1 - delta) + _EPSILON:
            break
    return last_similar


@kernel_helper
def _compute_lower_bound(
    token_idf: np.ndarray, word_idf: np.ndarray, name_words: np.ndarray, similarities: np.ndarray
) -> float:
    """Return the paper's filter bound: the cost of the words on either side that have no similar word on the other."""
    missing_idf = name_idf = unmatched_idf = span_idf = 0.0
    for position in range(len(name_words)):
        is_matched = False
        for token in range(len(similarities)):
            is_matched |= similarities[token, position] >= 0
        missing_idf += word_idf[name_words[position]] * (not is_matched)
        name_idf += word_idf[name_words[position]]
    for token in range(len(similarities)):
        unmatched_idf += token_idf[token] * (not similarities[token, -1])
        span_idf += token_idf[token]
    return missing_idf / name_idf + unmatched_idf / span_idf


@kernel_helper
def _compute_fuzzy_distance(
    token_idf: np.ndarray, word_idf: np.ndarray, name_words: np.ndarray, similarities: np.ndarray, costs: np.ndarray
) -> float:
    """Return FuzzyED by dynamic programming. `costs` is scratch space for one row of the table."""
    name_idf = span_idf = costs[0] = 0.0
    for word in name_words:
        name_idf += word_idf[word]
    for token in range(len(similarities)):
        span_idf += token_idf[token]
    for position in range(len(name_words)):
        costs[position + 1] = costs[position] + word_idf[name_words[position]] / name_idf
    for token in range(len(similarities)):
        deletion_cost, diagonal = token_idf[token] / span_idf, costs[0]
        costs[0] += deletion_cost
        for position in range(len(name_words)):
            insertion_cost = word_idf[name_words[position]] / name_idf
            cost = min(costs[position + 1] + deletion_cost, costs[position] + insertion_cost)
            if similarities[token, position] >= 0:
                cost = min(cost, diagonal + (1 - similarities[token, position]) * (deletion_cost + insertion_cost))
            diagonal, costs[position + 1] = costs[position + 1], cost
    return costs[len(name_words)]


@kernel
def _search_matches(
    tokens: _TokenArrays, forms: Forms, cores: CoreIndex, delta: float, workspace: np.ndarray, output: _Matches
) -> int:
    """Score the windows around each token that is similar to a core word. Return the row count.

    The rows of `workspace` hold the similarities of the tokens around the core; its last row is scratch space.
    """
    count, max_cost, costs = 0, 1 - delta + _EPSILON, workspace[-1]
    for core in range(len(tokens.word)):
        word = tokens.word[core]
        for similar_word in tokens.similar_word[tokens.similar_offsets[word] : tokens.similar_offsets[word + 1]]:
            for name in cores.name[cores.offsets[similar_word] : cores.offsets[similar_word + 1]]:
                name_words = forms.word[forms.word_offsets[name] : forms.word_offsets[name + 1]]
                max_matched_idf = len(name_words) * cores.idf[-1]  # No more of a substring's IDF can be matched.
                _compare_token(tokens, core, name_words, workspace[_WINDOW_RADIUS])
                left = _extend_window(tokens, core, -1, name_words, max_matched_idf, delta, workspace)
                right = _extend_window(tokens, core, 1, name_words, max_matched_idf, delta, workspace)
                for start in range(left, core + 1):
                    for end in range(core + 1, right + 2):
                        window = workspace[_WINDOW_RADIUS + start - core : _WINDOW_RADIUS + end - core]
                        token_idf = tokens.idf[start:end]
                        if not (window[0, -1] and window[-1, -1]):
                            continue
                        if _compute_lower_bound(token_idf, cores.idf, name_words, window) > max_cost:
                            continue
                        cost = _compute_fuzzy_distance(token_idf, cores.idf, name_words, window, costs)
                        if cost <= max_cost:
                            count = append_row(output, count, (start, end, name, round((1 - cost) * _SCORE_SCALE)))
    return count
