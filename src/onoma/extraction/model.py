"""The trained extraction model and its file format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onoma.boosting import BOOSTER_STORED_KEYS, Booster
from onoma.extraction.dictionary import Dictionary
from onoma.extraction.features import Features
from onoma.extraction.label_statistics import LabelCount, LabelStatistics
from onoma.extraction.scoring import ScoredCandidates
from onoma.io.artifacts import ModelFormat, encode_arrays, encode_json_lines, read_arrays, read_json_lines
from onoma.io.streams import Location

MODEL_FORMAT = ModelFormat("extract", 1)
_NAMES_FILE = "names.jsonl"
_LABEL_COUNTS_FILE = "tallies.jsonl"

# The values of the two maps below are part of the file format.
_STORED_GROUPINGS = {
    "mention_entity": "pair",
    "surface_form": "written",
    "entity": "entity",
    "previous_word": "before",
    "previous_bigram": "two_before",
    "next_word": "after",
    "mention_next_word": "around",
}
STORED_FEATURE_NAMES = {
    "name_usage_count": "count",
    "is_preferred": "preferred",
    "synonym_count": "synonyms",
    "is_learned": "learned",
    "log_entity_count": "size",
    "form_origin": "origin",
    "name_word_count": "name_words",
    "name_capital_count": "name_capitals",
    "name_acronym_count": "name_acronyms",
    "name_max_gap": "name_gap",
    "is_identical": "identical",
    "has_typo": "typo",
    "has_joined_words": "joined_words",
    "has_split_word": "split_word",
    "has_plural_change": "plural",
    "has_numeral_change": "numeral",
    "has_order_change": "word_order",
    "has_stop_word_change": "small_words",
    "is_abbreviation": "abbreviation",
    "edit_count": "edits",
    "edit_kind": "edit_kind",
    "typo_length": "typo_letters",
    "typo_frequency": "typo_frequency",
    "correction_frequency": "meant_frequency",
    "correction_frequency_gain": "meant_is_commoner",
    "edits_per_letter": "typo_share",
    "is_typo_last": "typo_is_last",
    "correction_count": "typo_readings",
    "typo_document_frequency": "typo_in_names",
    "correction_document_frequency": "meant_in_names",
    "correction_length_gain": "letters_lost",
    "is_typo_inside_word": "typo_in_word",
    "typo_capitalized_fraction": "typo_capitalised",
    "correction_similarity": "similarity",
    "correction_context_gain": "misfit",
    "is_non_english": "foreign",
    "word_count": "words",
    "content_word_count": "content_words",
    "character_count": "letters",
    "has_letters": "has_letters",
    "surprisal": "surprise",
    "min_frequency": "rarest",
    "min_uncorrected_frequency": "rarest_other",
    "first_word_frequency": "first_frequency",
    "last_word_frequency": "last_frequency",
    "starts_with_stop_word": "opens_small",
    "min_log_document_frequency": "in_names",
    "max_inner_gap": "inner_gap",
    "gap_before": "gap_before",
    "gap_after": "gap_after",
    "pmi_before": "bond_before",
    "pmi_after": "bond_after",
    "role_before": "role_before",
    "role_after": "role_after",
    "log_document_frequency_before": "in_names_before",
    "log_document_frequency_after": "in_names_after",
    "frequency_before": "frequency_before",
    "frequency_after": "frequency_after",
    "cut_word_count": "cuts_word",
    "is_unspaced": "unspaced",
    "last_word_link_rate": "linked",
    "name_part_rate": "in_longer_names",
    "capital_count": "capitals",
    "lowercase_count": "lower_case",
    "acronym_count": "acronyms",
    "starts_sentence": "opens_sentence",
    "starts_with_capital": "opens_capital",
    "is_quoted": "quoted",
    "has_capital_before": "capital_before",
    "has_capital_after": "capital_after",
    "text_capital_fraction": "text_capitals",
    "phrase_capitalized_fraction": "phrase_capitalised",
    "text_name_count": "text_names",
    "min_capitalized_fraction": "capitalised",
    "topic_similarity": "topic",
    "has_vector": "has_vector",
    "max_topic_similarity": "best_topic",
    "context_topic_similarity": "context_topic",
    "topic_similarity_before": "topic_before",
    "topic_similarity_after": "topic_after",
    "is_redefined": "redefined",
    "long_form_coverage": "long_share",
    "repeat_count": "repeats",
    "support_count": "support",
    "is_nested": "nested",
    "span_candidate_count": "rivals",
    "margin_to_best": "behind_best",
    "mention_entity_count": "pair_seen",
    "mention_entity_positive_rate": "pair_right",
    "mention_entity_lift": "pair_lift",
    "surface_form_count": "written_seen",
    "surface_form_positive_rate": "written_right",
    "surface_form_lift": "written_lift",
    "entity_count": "entity_seen",
    "entity_positive_rate": "entity_right",
    "entity_lift": "entity_lift",
    "previous_word_count": "before_seen",
    "previous_word_positive_rate": "before_right",
    "previous_word_lift": "before_lift",
    "previous_bigram_count": "two_before_seen",
    "previous_bigram_positive_rate": "two_before_right",
    "previous_bigram_lift": "two_before_lift",
    "next_word_count": "after_seen",
    "next_word_positive_rate": "after_right",
    "next_word_lift": "after_lift",
    "mention_next_word_count": "around_seen",
    "mention_next_word_positive_rate": "around_right",
    "mention_next_word_lift": "around_lift",
    "heuristic_log_odds": "rules",
    "base_margin": "start",
}
_GROUPINGS_BY_STORED_NAME = {stored_name: grouping for grouping, stored_name in _STORED_GROUPINGS.items()}


@dataclass(frozen=True)
class ExtractModel:
    """A model that corrects the heuristic scores. `train_extract` creates it.

    Attributes:
        learned_names: The (id, name) pairs that the labelled documents add to the dictionary.
        label_statistics: Label counts by surface form, entity and context.
        booster: Trees over the stored feature names, which predict a log-odds correction.
    """

    learned_names: tuple[tuple[str, str], ...]
    label_statistics: LabelStatistics
    booster: Booster

    def predict_log_odds(self, scored: ScoredCandidates, dictionary: Dictionary) -> np.ndarray:
        """Return the corrected log-odds of each candidate in `scored`."""
        features, base_margin = compute_model_inputs(scored, dictionary, self.label_statistics)
        return base_margin + self.booster.predict(features)

    def save(self, location: Location) -> None:
        """Save the model to the directory `location`. Raise OutputError if it cannot be written."""
        files = {
            _NAMES_FILE: encode_json_lines(self.learned_names),
            _LABEL_COUNTS_FILE: encode_json_lines(map(_encode_label_count, self.label_statistics.counts)),
        }
        MODEL_FORMAT.save(Path(location), encode_arrays(self.booster, BOOSTER_STORED_KEYS), {}, files)

    @classmethod
    def load(cls, location: Location) -> "ExtractModel":
        """Load the model in the directory `location`. Raise StoreError if it is missing or corrupt."""
        with MODEL_FORMAT.open(Path(location)) as (_, directory):
            booster = read_arrays(Booster, directory, BOOSTER_STORED_KEYS)
            booster.validate()
            if unknown_names := set(booster.feature_names.tolist()) - set(STORED_FEATURE_NAMES.values()):
                raise ValueError(f"the trees use the unknown feature {min(unknown_names)!r}")
            learned_names = tuple((entity, name) for entity, name in read_json_lines(directory / _NAMES_FILE))
            counts = tuple(map(_decode_label_count, read_json_lines(directory / _LABEL_COUNTS_FILE)))
            return cls(learned_names, LabelStatistics(counts), booster)


def compute_model_inputs(
    scored: ScoredCandidates, dictionary: Dictionary, label_statistics: LabelStatistics
) -> tuple[Features, np.ndarray]:
    """Return the features of the trees by stored name, and the log-odds that the trees correct."""
    count_features, base_margin = label_statistics.compute_features(scored, dictionary)
    features = {**scored.features, **count_features, "heuristic_log_odds": scored.log_odds, "base_margin": base_margin}
    return {STORED_FEATURE_NAMES[name]: column for name, column in features.items()}, base_margin


def _encode_label_count(count: LabelCount) -> list[Any]:
    """Return a row of the label counts file. The order of its values is part of the file format."""
    stored_grouping = _STORED_GROUPINGS[count.grouping]
    return [stored_grouping, count.words, count.entity, count.total_count, count.positive_count, count.expected_count]


def _decode_label_count(row: list[Any]) -> LabelCount:
    stored_grouping, words, entity, total_count, positive_count, expected_count = row
    return LabelCount(
        grouping=_GROUPINGS_BY_STORED_NAME[stored_grouping],
        words=words,
        entity=entity,
        total_count=total_count,
        positive_count=positive_count,
        expected_count=expected_count,
    )
