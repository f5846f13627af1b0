"""The method 'exact': the same words in the same order, ignoring case, accents and hyphens."""

import numpy as np

from onoma.extraction.dictionary import MAX_FORMS_PER_KEY, Dictionary
from onoma.extraction.preprocessing import MAX_NAME_TOKENS, compute_name_gaps, hash_surface_forms
from onoma.extraction.results import Hits
from onoma.text.phrases import scan_phrases
from onoma.text.spans import expand_ranges, max_in_ranges
from onoma.text.tokenizer import BOUNDARY, COMMA, Tokens


def find_exact_hits(tokens: Tokens, dictionary: Dictionary) -> Hits:
    """Find the listed names. The leftmost hit has the highest priority, then the longest, then an identical one."""
    index, gaps = dictionary.form_index, compute_name_gaps(tokens)
    matches = scan_phrases(index.phrases, tokens.key, gaps, BOUNDARY, MAX_NAME_TOKENS)
    range_start = index.offsets[matches.phrase]
    range_end = np.minimum(index.offsets[matches.phrase + 1], range_start + MAX_FORMS_PER_KEY)
    match, entry = expand_ranges(range_start, range_end)
    is_listed = index.form[entry] < dictionary.name_count
    match, form = match[is_listed], index.form[entry[is_listed]]
    start, end = matches.start[match], matches.end[match]
    is_identical = dictionary.names.surface_key[form] == hash_surface_forms(tokens, start, end)
    priority = (end - start - start.astype(np.int64) * (MAX_NAME_TOKENS + 1)) * 2 + is_identical
    hits = Hits(start, end, form, np.zeros(len(form), np.int32), np.ones(len(form)), priority)
    return drop_punctuated_hits(hits, dictionary, gaps)


def drop_punctuated_hits(hits: Hits, dictionary: Dictionary, gaps: np.ndarray) -> Hits:
    """Drop the hits that contain a comma, bracket or period, unless their name has such punctuation too."""
    max_gap = max_in_ranges(gaps, hits.start + 1, hits.end)
    return hits.take(np.flatnonzero((max_gap < COMMA) | (dictionary.forms.stats["max_gap"][hits.form] >= COMMA)))
