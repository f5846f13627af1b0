"""The pipeline of the default method: candidates, their features, and their heuristic log-odds."""

from typing import NamedTuple

import numpy as np

from onoma.boosting import sigmoid
from onoma.extraction import heuristics
from onoma.extraction.abbreviations import expand_abbreviations, find_abbreviation_uses
from onoma.extraction.candidates import Candidates, find_candidates
from onoma.extraction.dictionary import Dictionary
from onoma.extraction.features import Features, compute_features
from onoma.extraction.preprocessing import TextBatch
from onoma.extraction.results import Hits
from onoma.extraction.spelling_candidates import find_corrections
from onoma.text.hashing import KeyTable, combine_keys, factorize_rows
from onoma.text.spans import expand_ranges


class ScoredCandidates(NamedTuple):
    """The candidates of a batch, with their features and heuristic log-odds."""

    batch: TextBatch
    candidates: Candidates
    features: Features
    log_odds: np.ndarray

    def take(self, rows: np.ndarray) -> "ScoredCandidates":
        features = {name: column[rows] for name, column in self.features.items()}
        return ScoredCandidates(self.batch, self.candidates.take(rows), features, self.log_odds[rows])

    def to_hits(self, log_odds: np.ndarray, length_bonus: float) -> Hits:
        """Return one hit per candidate with the final `log_odds`. Each token adds `length_bonus` to the priority."""
        candidates = self.candidates
        priority = log_odds + length_bonus * (candidates.end - candidates.start)
        return Hits(candidates.start, candidates.end, candidates.form, candidates.changes, sigmoid(log_odds), priority)


def score_candidates(batch: TextBatch, dictionary: Dictionary, *, spans: bool = False) -> ScoredCandidates:
    """Find and score the candidates of `batch`.

    With `spans`, the caller supplies the mentions, so all corrections are kept and only the choice of name is scored.
    """
    corrections = find_corrections(batch, dictionary.words, exhaustive=spans)
    candidates = find_candidates(batch, dictionary, corrections)
    if not spans:
        candidates = _drop_redundant_variants(candidates, dictionary)
    features = compute_features(batch, dictionary, corrections, candidates)
    compute_log_odds = heuristics.compute_match_log_odds if spans else heuristics.compute_mention_log_odds
    scored = ScoredCandidates(batch, candidates, features, compute_log_odds(features, dictionary))
    return _add_document_support(_add_abbreviations(scored), dictionary)


def _is_in(keys: np.ndarray, key_set: np.ndarray) -> np.ndarray:
    """Return `np.isin(keys, key_set)`, computed with a hash table."""
    table = KeyTable.with_capacity(len(key_set))
    table.insert(key_set, 0)
    return table.find_rows(keys) >= 0


def _drop_redundant_variants(candidates: Candidates, dictionary: Dictionary) -> Candidates:
    """Drop the inexact candidates of each span that matches a listed name exactly."""
    span_keys = combine_keys(candidates.start, candidates.end)
    is_exact = (candidates.changes == 0) & (candidates.form < dictionary.name_count)
    return candidates.take(np.flatnonzero(is_exact | ~_is_in(span_keys, span_keys[is_exact])))


def _add_abbreviations(scored: ScoredCandidates) -> ScoredCandidates:
    """Add candidates for the abbreviations that the texts define, and flag other candidates with the same span."""
    batch, candidates, features, log_odds = scored
    uses = find_abbreviation_uses(batch)
    is_redefined = _is_in(combine_keys(candidates.start, candidates.end), combine_keys(uses.start, uses.end))
    priority = np.where(is_redefined, -np.inf, log_odds + heuristics.LENGTH_BONUS * (candidates.end - candidates.start))
    expansions, source_rows, coverage = expand_abbreviations(uses, candidates, priority)
    features = {**features, "is_redefined": is_redefined, "long_form_coverage": np.zeros(len(is_redefined))}
    if not len(source_rows):
        return ScoredCandidates(batch, candidates, features, log_odds)
    # An abbreviation inherits all other features from its long form.
    overrides = {
        "is_abbreviation": np.ones(len(source_rows), bool),
        "long_form_coverage": coverage,
        "gap_before": batch.gap[expansions.start],
        "gap_after": batch.gap[expansions.end],
    }
    features = {
        name: np.concatenate([column, overrides.get(name, column[source_rows])]) for name, column in features.items()
    }
    log_odds = np.concatenate([log_odds, heuristics.compute_short_form_log_odds(log_odds[source_rows], coverage)])
    return ScoredCandidates(batch, candidates.concatenate(expansions), features, log_odds)


def _add_document_support(scored: ScoredCandidates, dictionary: Dictionary) -> ScoredCandidates:
    """Add features from the text's other candidates: those with the same entity, the same span or a longer span."""
    batch, candidates, features, log_odds = scored
    start, end = candidates.start, candidates.end
    is_probable = (log_odds > 0) & ~features["is_redefined"]
    entity_group = factorize_rows(batch.text_index[start], dictionary.get_entities(candidates.form))[0]
    form_group = factorize_rows(entity_group, candidates.form, candidates.changes)[0]
    entity_support = np.bincount(entity_group, is_probable)[entity_group]
    form_support = np.bincount(form_group, is_probable)[form_group]

    probable_rows, length = np.flatnonzero(is_probable), end - start
    covering_row, token = expand_ranges(start[probable_rows], end[probable_rows])
    max_covering_length = np.zeros(len(batch.word), np.int32)
    np.maximum.at(max_covering_length, token, length[probable_rows][covering_row])

    span_group = factorize_rows(start, end)[0]
    max_log_odds = np.full(len(span_group), -np.inf)
    np.maximum.at(max_log_odds, span_group, log_odds)
    features = {
        **features,
        "repeat_count": np.bincount(form_group)[form_group],
        "support_count": entity_support - form_support,
        "is_nested": np.maximum(max_covering_length[start], max_covering_length[end - 1]) > length,
        "span_candidate_count": np.bincount(span_group)[span_group],
        "margin_to_best": max_log_odds[span_group] - log_odds,
    }
    return ScoredCandidates(batch, candidates, features, heuristics.apply_document_support(log_odds, features))
