"""The features of each candidate. Frequencies are on the Zipf scale: log10 of the occurrences per billion words.

Trained models refer to the features through STORED_FEATURE_NAMES in model.py.
"""

import numpy as np

from onoma.extraction.candidates import (
    ABBREVIATION,
    JOINED_WORDS,
    NUMERAL,
    PLURAL,
    SPLIT_WORD,
    STOP_WORDS,
    TYPO,
    WORD_ORDER,
    Candidates,
)
from onoma.extraction.dictionary import Dictionary
from onoma.extraction.preprocessing import MAX_SURPRISAL, TextBatch, hash_surface_forms
from onoma.extraction.spelling_candidates import Corrections
from onoma.kb.english_statistics import load_english_statistics
from onoma.text.language_statistics import ZIPF_STEPS
from onoma.text.phrases import hash_phrases
from onoma.text.spans import max_in_ranges, sum_ranges
from onoma.text.tokenizer import BRACKET, COMMA, LOWER, MIXED, SPACE, STOP, UPPER

Features = dict[str, np.ndarray]

_CONTEXT_WINDOW_SIZE = 12  # Tokens on each side of a candidate.
_CONTEXT_NORM_SMOOTHING = 400  # Added to the context's summed vector norms, which shrinks short contexts toward 0.
_DEFAULT_CAPITALIZED_PERCENT = 50  # For words without statistics.
_BYTE_MAX = 255
_COSINE_OFFSET, _COSINE_SCALE = 128, 127  # Quantize a cosine to a byte.
_TRIGRAM_LENGTH = 3


def compute_features(
    batch: TextBatch, dictionary: Dictionary, corrections: Corrections, candidates: Candidates
) -> Features:
    """Return the features that depend on one candidate alone. scoring.py adds those that involve several."""
    is_content = (batch.vocabulary.stem != 0)[batch.word]
    return {
        **_compute_name_features(batch, dictionary, candidates),
        **_compute_change_features(batch, dictionary, corrections, candidates),
        **_compute_lexical_features(batch, dictionary, candidates, is_content),
        **_compute_case_features(batch, candidates, is_content),
        **_compute_topic_features(batch, dictionary, candidates),
    }


def _compute_name_features(batch: TextBatch, dictionary: Dictionary, candidates: Candidates) -> Features:
    """Describe the dictionary form and its name."""
    forms, form = dictionary.forms, candidates.form
    name = forms.name[form]
    form_stats, name_stats = forms.stats[form], dictionary.names.stats[name]
    surface_keys = hash_surface_forms(batch.tokens, candidates.start, candidates.end)
    return {
        "name_usage_count": name_stats["count"],
        "is_preferred": name_stats["is_preferred"],
        "synonym_count": name_stats["synonym_count"],
        "is_learned": name_stats["is_learned"],
        "log_entity_count": np.full(len(name), np.log10(dictionary.entity_count)),
        "form_origin": form_stats["origin"],
        "name_word_count": forms.word_offsets[form + 1] - forms.word_offsets[form],
        "name_capital_count": form_stats["capital_count"],
        "name_acronym_count": form_stats["acronym_count"],
        "name_max_gap": form_stats["max_gap"],
        "is_identical": dictionary.names.surface_key[name] == surface_keys,
    }


def _compute_change_features(
    batch: TextBatch, dictionary: Dictionary, corrections: Corrections, candidates: Candidates
) -> Features:
    """Describe how the span differs from the form, and its most frequent corrected word."""
    words, changes = dictionary.words, candidates.changes
    token, correction = candidates.typo_token, candidates.correction
    word, is_typo = batch.word[token], token >= 0
    typo_length = batch.spellings.get_all_lengths()[word]
    typo_row = words.table.find_rows(batch.vocabulary.key[word])
    corrected_row = words.table.find_rows(corrections.key[correction])
    frequency_gain = corrections.frequency[correction].astype(int) - batch.frequency[word]

    context_gain = np.zeros(len(token), np.float32)
    corrected = np.flatnonzero(correction >= 0)
    corrected_score = _score_in_context(batch, token[corrected], corrections.key[correction[corrected]])
    original_score = _score_in_context(batch, token[corrected], batch.tokens.key[token[corrected]])
    context_gain[corrected] = corrected_score - original_score
    return {
        "has_typo": (changes & TYPO) > 0,
        "has_joined_words": (changes & JOINED_WORDS) > 0,
        "has_split_word": (changes & SPLIT_WORD) > 0,
        "has_plural_change": (changes & PLURAL) > 0,
        "has_numeral_change": (changes & NUMERAL) > 0,
        "has_order_change": (changes & WORD_ORDER) > 0,
        "has_stop_word_change": (changes & STOP_WORDS) > 0,
        "is_abbreviation": (changes & ABBREVIATION) > 0,
        "edit_count": candidates.edit_count,
        "edit_kind": corrections.edit_kind[correction],
        "typo_length": typo_length * is_typo,
        "typo_frequency": batch.frequency[word] * is_typo / ZIPF_STEPS,
        "correction_frequency": corrections.frequency[correction] / ZIPF_STEPS,
        "correction_frequency_gain": frequency_gain * is_typo / ZIPF_STEPS,
        "edits_per_letter": candidates.edit_count / np.maximum(typo_length, 1),
        "is_typo_last": token == candidates.end - 1,
        "correction_count": (corrections.offsets[word + 1] - corrections.offsets[word]) * is_typo,
        "typo_document_frequency": words.document_frequency[typo_row] * is_typo,
        "correction_document_frequency": words.document_frequency[corrected_row],
        "correction_length_gain": (words.fuzzy_index.words.get_lengths(corrected_row) - typo_length)
        * (correction >= 0),
        "is_typo_inside_word": is_typo & (batch.continues_word[token] | batch.continues_word[token + 1]),
        "typo_capitalized_fraction": _get_capitalized_percent(batch)[word] * is_typo / 100,
        "correction_similarity": np.nan_to_num(corrections.similarity[correction], nan=-1),
        "correction_context_gain": context_gain,
        "is_non_english": batch.language[batch.word[candidates.start]] != 0,
    }


def _score_in_context(batch: TextBatch, token: np.ndarray, word_keys: np.ndarray) -> np.ndarray:
    """Return the log10 probability of each of `word_keys` between the neighbours of `token`."""
    keys, ngrams = batch.tokens.key, load_english_statistics().ngrams
    next_token = np.minimum(token + 1, len(batch.word) - 1)
    trigrams = np.stack([keys[token - 1], word_keys, keys[next_token]], axis=1).ravel()
    middle = _TRIGRAM_LENGTH * np.arange(len(token)) + 1
    left_score = ngrams.compute_log_probability(trigrams, middle - (batch.gap[token] <= SPACE), middle)
    return left_score + ngrams.compute_log_probability(trigrams, middle, middle + 1) * (batch.gap[token + 1] <= SPACE)


def _compute_bigram_pmi(batch: TextBatch) -> np.ndarray:
    """Return each token's pointwise mutual information with the previous one, in Zipf steps; 0 for an unseen bigram."""
    keys, ngrams = batch.tokens.key, load_english_statistics().ngrams
    pmi = np.zeros(len(keys) + 1, np.int16)
    token = np.flatnonzero(batch.gap[:-1] <= SPACE)
    rows = ngrams.find_bigram_rows(keys[token - 1], keys[token])
    token, rows = token[rows >= 0], rows[rows >= 0]
    pmi[token] = np.maximum(batch.surprisal[token] + ngrams.log_probability[rows] * ZIPF_STEPS, 1)
    return pmi


def _compute_lexical_features(
    batch: TextBatch, dictionary: Dictionary, candidates: Candidates, is_content: np.ndarray
) -> Features:
    """Describe the words of the span and its two neighbours."""
    start, end, tokens = candidates.start, candidates.end, batch.tokens
    previous_token, next_token = start - 1, np.minimum(end, len(batch.word) - 1)
    has_previous, has_next = batch.gap[start] < COMMA, batch.gap[end] < COMMA
    pmi = _compute_bigram_pmi(batch)
    stats = load_english_statistics().stats[batch.english_row]

    # log2 of the number of names that contain each token, quantized to a byte.
    name_counts = dictionary.words.document_frequency[dictionary.words.table.find_rows(batch.vocabulary.key)]
    log_counts = np.minimum(ZIPF_STEPS * np.log2(1 + name_counts) / 2, _BYTE_MAX).astype(np.uint8)[batch.word]
    min_log_count = _BYTE_MAX - max_in_ranges((_BYTE_MAX - log_counts) * is_content, start, end)
    previous_log_count = log_counts[previous_token] * has_previous * is_content[previous_token]
    next_log_count = log_counts[next_token] * has_next * is_content[next_token]

    typo_token = np.where(candidates.typo_token >= 0, candidates.typo_token, end)
    max_uncorrected_surprisal = np.maximum(
        max_in_ranges(batch.surprisal, start, typo_token), max_in_ranges(batch.surprisal, typo_token + 1, end)
    )
    return {
        "word_count": end - start,
        "content_word_count": sum_ranges(is_content, start, end),
        "character_count": tokens.end[end - 1] - tokens.start[start],
        "has_letters": max_in_ranges(tokens.shape, start, end) > 1,
        "surprisal": (sum_ranges(batch.surprisal, start, end) - sum_ranges(pmi, start + 1, end)) / ZIPF_STEPS,
        "min_frequency": (MAX_SURPRISAL - max_in_ranges(batch.surprisal, start, end)) / ZIPF_STEPS,
        "min_uncorrected_frequency": (MAX_SURPRISAL - max_uncorrected_surprisal) / ZIPF_STEPS,
        "first_word_frequency": batch.frequency[batch.word[start]] / ZIPF_STEPS,
        "last_word_frequency": batch.frequency[batch.word[end - 1]] / ZIPF_STEPS,
        "starts_with_stop_word": ~is_content[start],
        "min_log_document_frequency": min_log_count / ZIPF_STEPS * 2,
        "max_inner_gap": max_in_ranges(batch.gap, start + 1, end),
        "gap_before": batch.gap[start],
        "gap_after": batch.gap[end],
        "pmi_before": pmi[start] / ZIPF_STEPS,
        "pmi_after": pmi[end] / ZIPF_STEPS,
        "role_before": stats["role"][batch.word[previous_token]] * has_previous,
        "role_after": stats["role"][batch.word[next_token]] * has_next,
        "log_document_frequency_before": previous_log_count / ZIPF_STEPS * 2,
        "log_document_frequency_after": next_log_count / ZIPF_STEPS * 2,
        "frequency_before": batch.frequency[batch.word[previous_token]] * has_previous / ZIPF_STEPS,
        "frequency_after": batch.frequency[batch.word[next_token]] * has_next / ZIPF_STEPS,
        "cut_word_count": batch.continues_word[start].astype(np.uint8) + batch.continues_word[end],
        "is_unspaced": batch.is_unspaced[start],
        "last_word_link_rate": stats["linked"][batch.word[end - 1]] / 100,
        "name_part_rate": (stats["opens_name"] / 100 + stats["closes_name"] / 100)[batch.word[start]],
    }


def _get_capitalized_percent(batch: TextBatch) -> np.ndarray:
    """Return the percentage of each word's mid-sentence occurrences that are capitalized in general English."""
    stored_percent = load_english_statistics().stats["capitalised"][batch.english_row]  # Plus 1; 0 if unknown.
    is_known = (stored_percent > 0) & (batch.language == 0)
    return np.where(is_known, stored_percent - 1, _DEFAULT_CAPITALIZED_PERCENT).astype(np.uint8)


def _compute_case_features(batch: TextBatch, candidates: Candidates, is_content: np.ndarray) -> Features:
    """Describe the capitalization of the span, its neighbours and its text."""
    start, end, tokens = candidates.start, candidates.end, batch.tokens
    shape, text_index = tokens.shape, batch.text_index[start]
    text_start, text_end = tokens.token_offsets[:-1], tokens.token_offsets[1:]
    next_token = np.minimum(end, len(shape) - 1)
    has_capital, starts_sentence = shape >= MIXED, tokens.gap[:-1] >= STOP
    is_name_like = has_capital & is_content & ~starts_sentence
    cased_count = np.maximum(sum_ranges(shape >= LOWER, text_start, text_end), 1)
    text_capital_fraction = sum_ranges(has_capital & ~starts_sentence, text_start, text_end) / cased_count
    lowercase_percent = 100 - _get_capitalized_percent(batch)[batch.word]
    english = load_english_statistics()
    phrase_rows = english.phrases.find_rows(hash_phrases(tokens.key, start, end))
    return {
        "capital_count": sum_ranges(has_capital & is_content, start, end),
        "lowercase_count": sum_ranges((shape == LOWER) & is_content, start, end),
        "acronym_count": sum_ranges(shape == UPPER, start, end),
        "starts_sentence": starts_sentence[start],
        "starts_with_capital": has_capital[start],
        "is_quoted": (batch.gap[start] == BRACKET) & (batch.gap[end] >= BRACKET),
        "has_capital_before": is_name_like[start - 1] & (batch.gap[start] <= SPACE),
        "has_capital_after": is_name_like[next_token] & (batch.gap[end] <= SPACE),
        "text_capital_fraction": text_capital_fraction[text_index],
        "phrase_capitalized_fraction": english.phrase_capitalised[phrase_rows],
        "text_name_count": sum_ranges(is_name_like, text_start, text_end)[text_index],
        "min_capitalized_fraction": (100 - max_in_ranges(lowercase_percent * is_content, start, end)) / 100,
    }


def _compute_topic_features(batch: TextBatch, dictionary: Dictionary, candidates: Candidates) -> Features:
    """Describe the cosine similarity of the span and its context to the dictionary's topic vector."""
    english, start, end = load_english_statistics(), candidates.start, candidates.end
    vector_rows = english.get_vector_rows(batch.english_row)
    dot_products = np.einsum("ij,j->i", english.vectors[vector_rows], dictionary.topic, dtype=np.int32)
    projection = np.rint(dot_products / np.linalg.norm(dictionary.topic).clip(1)).astype(np.int32)[batch.word]
    norm = np.rint(english.vector_norms[vector_rows]).astype(np.int32)[batch.word]
    cosine = projection / norm
    quantized_cosine = (_COSINE_OFFSET + _COSINE_SCALE * projection / norm).astype(np.uint8)

    offsets, text_index = batch.tokens.token_offsets, batch.text_index[start]
    context_start = np.maximum(start - _CONTEXT_WINDOW_SIZE, offsets[text_index])
    context_end = np.minimum(end + _CONTEXT_WINDOW_SIZE, offsets[text_index + 1])
    span_projection, span_norm = sum_ranges(projection, start, end), sum_ranges(norm, start, end)
    context_projection = sum_ranges(projection, context_start, context_end) - span_projection
    context_norm = sum_ranges(norm, context_start, context_end) - span_norm
    next_token = np.minimum(end, len(projection) - 1)
    return {
        "topic_similarity": span_projection / span_norm,
        "has_vector": span_norm > end - start,
        "max_topic_similarity": (max_in_ranges(quantized_cosine, start, end) - float(_COSINE_OFFSET)) / _COSINE_SCALE,
        "context_topic_similarity": context_projection / (context_norm + _CONTEXT_NORM_SMOOTHING),
        "topic_similarity_before": cosine[start - 1] * (batch.gap[start] < COMMA),
        "topic_similarity_after": cosine[next_token] * (batch.gap[end] < COMMA),
    }
