"""The untrained scorer of the default method.

It combines two log-odds: that the span is a variant of the name (match), and that it is a mention instead of ordinary
language (specificity). Costs are in log-odds, and frequencies are on the Zipf scale.
"""

from typing import NamedTuple

import numpy as np

from onoma.extraction.dictionary import SHORTENED, WITHOUT_INITIAL, Dictionary
from onoma.extraction.features import Features
from onoma.extraction.preprocessing import MAX_ZIPF
from onoma.extraction.spelling_candidates import BEGINNING, DIGIT, ENDING, VOWEL
from onoma.text.tokenizer import COMMA

LENGTH_BONUS = 1.0  # Log-odds added per token when overlapping spans compete.


class Ramp(NamedTuple):
    """A linear function that is 0 at `start` and 1 at `end`, clipped to that range. It may be decreasing."""

    start: float
    end: float

    def __call__(self, value: np.ndarray | float) -> np.ndarray:
        return np.minimum(np.maximum((value - self.start) / (self.end - self.start), 0), 1)


class StyleParameters(NamedTuple):
    """How a dictionary's style and a text's capitalization are interpreted.

    Attributes:
        sentence_case: Maps the dictionary's title-case fraction to evidence that it lists terms.
        common_noun: Maps its proper-noun fraction to evidence that it lists terms.
        coherence: Maps its topic coherence to evidence that it lists terms.
        text_has_capitals: Maps the number of name-like tokens in a text to evidence that the writer uses capitals.
        capital_reliability: Maps a text's capital fraction to the weight of capitals as evidence.
        dictionary_size: Maps log10 of the entity count to the weight of costs for coincidental matches.
    """

    sentence_case: Ramp = Ramp(0.45, 0.2)
    common_noun: Ramp = Ramp(0.42, 0.22)
    coherence: Ramp = Ramp(0.1, 0.22)
    text_has_capitals: Ramp = Ramp(0, 2)
    capital_reliability: Ramp = Ramp(0.75, 0.25)
    dictionary_size: Ramp = Ramp(0, 4)


class TypoParameters(NamedTuple):
    """The cost of a spelling correction.

    Attributes:
        variant_similarity: Maps the two words' cosine to the probability that they are spelling variants.
        max_variant_capitalization: A word that is capitalized this often is a name, not a variant.
        consonant_variant_weight: Scales that probability for edit kinds less plausible than a vowel change.
        min_inflection_probability: The lower bound of that probability for a changed ending in a term.
        max_uninflected_length: In other languages, a changed ending of a longer word is an inflection.
        name_word: Maps the word's capitalized fraction to support for the correction.
        rare_context: Maps the lowest frequency among the uncorrected words to support for the correction.
        real_word_frequency: The frequency above which a word may be intended as written.
        real_word_cost: The cost per Zipf above `real_word_frequency`.
        support_discount: Subtracted from `real_word_cost` at full support.
        single_word_cost: The base cost of correcting a name's only content word.
        short_word_length: The length below which such a word costs more.
        short_word_cost: The cost per letter below `short_word_length`.
        single_word_frequency: The frequency above which such a word costs 1 more per Zipf.
        single_word_dictionary_size: Maps log10 of the entity count to the weight of the single-word costs.
        base_cost: The cost of any correction.
        digit_cost: The cost of changing a number.
        inside_word_cost: The cost of replacing a character within a known word of an unspaced script.
    """

    variant_similarity: Ramp = Ramp(0.3, 0.6)
    max_variant_capitalization: float = 0.8
    consonant_variant_weight: float = 0.5
    min_inflection_probability: float = 0.5
    max_uninflected_length: int = 4
    name_word: Ramp = Ramp(0.8, 1)
    rare_context: Ramp = Ramp(5, 3.5)
    real_word_frequency: float = 2.5
    real_word_cost: float = 2
    support_discount: float = 1.6
    single_word_cost: float = 0.8
    short_word_length: float = 8.0
    short_word_cost: float = 0.5
    single_word_frequency: float = 1
    single_word_dictionary_size: Ramp = Ramp(0, 4.5)
    base_cost: float = 0.5
    digit_cost: float = 4
    inside_word_cost: float = 3


class MatchParameters(NamedTuple):
    """The log-odds that a span is a variant of a name.

    Attributes:
        exact_log_odds: The value for an exact match. Even a rare name is not always the whole mention.
        plural_cost: The cost of a plural.
        name_plural_cost: The further cost of a plural of a one-word proper name.
        order_cost: The cost of a different word order.
        title_order_cost: The further cost of a different word order in a dictionary of titles.
        title_dictionary_size: Maps log10 of the entity count to the weight of `title_order_cost`.
        stop_word_cost: The cost of added or dropped stop words.
        spacing_cost: The cost of joined or split words.
        omitted_initial_cost: The cost of an omitted middle initial.
        punctuation_cost: The cost of inner punctuation that the name lacks.
        inversion_discount: The fraction of `punctuation_cost` that is waived for "Hanks, Tom".
        identical_bonus: Breaks ties in favour of identical case and accents.
        preferred_bonus: Breaks ties in favour of a preferred name.
        usage_bonus: Breaks ties per step of the quantized usage count.
    """

    exact_log_odds: float = 2.2
    plural_cost: float = 0.3
    name_plural_cost: float = 2.5
    order_cost: float = 0.5
    title_order_cost: float = 3
    title_dictionary_size: Ramp = Ramp(1, 4)
    stop_word_cost: float = 1.2
    spacing_cost: float = 0.8
    omitted_initial_cost: float = 0.3
    punctuation_cost: float = 3
    inversion_discount: float = 0.8
    identical_bonus: float = 0.1
    preferred_bonus: float = 0.05
    usage_bonus: float = 0.004


class SpecificityParameters(NamedTuple):
    """The log10 ratio of a name's expected frequency to the frequency of its words in ordinary language.

    Attributes:
        name_frequency: The expected frequency of a name in a dictionary of one entity.
        frequency_decay: The decrease of `name_frequency` per tenfold entity count.
        term_bonus: Added for a dictionary of terms.
        topic_weight: The weight of the span's similarity to the dictionary's topic.
        topic_coherence: Maps the dictionary's topic coherence to a factor of `topic_weight`.
        max_topic_similarity: The upper bound of that similarity.
        neutral_topic_similarity: The similarity that has no effect.
        capitalization_ceiling: Slightly above 1, which keeps log10(ceiling - capitalized fraction) finite.
        capitalized_bonus: Added if the span is capitalized like a name.
        lowercase_cost: Subtracted if the span lacks capitals that the name has.
        typo_cost: Subtracted for a typo that is not a spelling variant.
        rewording_cost: Subtracted for a reworded or shortened proper name.
        log_odds_scale: Converts the ratio to log-odds.
    """

    name_frequency: float = 6.3
    frequency_decay: float = 0.6
    term_bonus: float = 0.8
    topic_weight: float = 8
    topic_coherence: Ramp = Ramp(0, 0.3)
    max_topic_similarity: float = 0.5
    neutral_topic_similarity: float = 0.1
    capitalization_ceiling: float = 1.01
    capitalized_bonus: float = 1.5
    lowercase_cost: float = 0.3
    typo_cost: float = 2.5
    rewording_cost: float = 0.7
    log_odds_scale: float = 1.2


class PenaltyParameters(NamedTuple):
    """Costs for signs that a span is not a mention, and adjustments from the rest of its text.

    Attributes:
        sometimes_capitalized: Maps a word's capitalized fraction to evidence that it is also a name.
        sometimes_lowercase: Maps the same fraction to evidence that it is also a common noun.
        lowercase_cost: The cost of a proper name in lowercase.
        contrastive_case_cost: The further cost if the word is common in both cases.
        max_acronym_fraction: From this fraction of all-capital names on, capitals do not mark acronyms.
        frequent_word: Maps the span's lowest frequency to evidence that it is an ordinary word.
        lowercase_word: Maps its capitalized fraction to evidence that it is an ordinary word.
        acronym_cost: The cost of an acronym that is not in capitals.
        ambiguous_acronym_cost: The further cost for an ordinary word, or a large dictionary and a cased text.
        acronym_dictionary_size: Maps log10 of the entity count to the weight of the latter condition.
        generic_word_cost: The cost of a single word that names the type of the entities, as "syndrome" does.
        generic_name_fraction: The fraction of the names that contain a generic word.
        generic_name_count: The number of names that must contain it in addition.
        cut_word_cost: The cost per span boundary inside a word of an unspaced script.
        capital_neighbour_cost: The cost per capitalized neighbour.
        collocation_cost: The cost per unit of PMI above 1 with a neighbouring content word.
        short_span_length: The character count below which a span costs more.
        short_span_cost: The cost per character below `short_span_length`.
        single_word_cost: The cost of a one-word proper name.
        name_part_cost: The further cost if the word usually starts or ends a longer name.
        name_part: Maps the rate at which it does to a factor of `name_part_cost`.
        partial_long_form_cost: The cost per uncovered fraction of an abbreviation's long form.
        support_bonus: Added if another name of the entity occurs in the text.
        redefinition_cost: The cost of an unsupported span that the text defines as an abbreviation.
    """

    sometimes_capitalized: Ramp = Ramp(0.1, 0.3)
    sometimes_lowercase: Ramp = Ramp(1, 0.9)
    lowercase_cost: float = 0.3
    contrastive_case_cost: float = 2.5
    max_acronym_fraction: float = 0.8
    frequent_word: Ramp = Ramp(2.5, 3.5)
    lowercase_word: Ramp = Ramp(0.95, 0.75)
    acronym_cost: float = 0.7
    ambiguous_acronym_cost: float = 3.3
    acronym_dictionary_size: Ramp = Ramp(2, 4)
    generic_word_cost: float = 3
    generic_name_fraction: float = 0.02
    generic_name_count: int = 30
    cut_word_cost: float = 3
    capital_neighbour_cost: float = 1.5
    collocation_cost: float = 0.3
    short_span_length: int = 5
    short_span_cost: float = 0.7
    single_word_cost: float = 0.4
    name_part_cost: float = 2
    name_part: Ramp = Ramp(0.3, 0.7)
    partial_long_form_cost: float = 4
    support_bonus: float = 0.4
    redefinition_cost: float = 4.0


_STYLE = StyleParameters()
_TYPO = TypoParameters()
_MATCH = MatchParameters()
_SPECIFICITY = SpecificityParameters()
_PENALTY = PenaltyParameters()


def compute_match_log_odds(features: Features, dictionary: Dictionary) -> np.ndarray:
    """Return the log-odds of each candidate's name, given that its span is a mention."""
    term_weight = _compute_term_weight(dictionary)
    name_weight = 1 - term_weight
    log_entity_count, word_count = features["log_entity_count"], features["word_count"]
    common_noun_fraction = 1 - dictionary.style[0]["proper_noun_fraction"]
    title_weight = name_weight * common_noun_fraction * _MATCH.title_dictionary_size(log_entity_count)
    size_weight = _STYLE.dictionary_size(log_entity_count)
    name_plural_cost = _MATCH.name_plural_cost * name_weight * (word_count == 1) * size_weight
    inner_gap = features["max_inner_gap"]
    has_extra_punctuation = (inner_gap >= COMMA) & (inner_gap > features["name_max_gap"])
    is_capitalized_pair = (features["capital_count"] == word_count) & (word_count == 2)
    is_inverted = features["has_order_change"] & (inner_gap == COMMA) & is_capitalized_pair  # As in "Hanks, Tom".
    cost = (
        features["has_typo"] * _compute_typo_cost(features, term_weight)
        + features["has_plural_change"] * (_MATCH.plural_cost + name_plural_cost)
        + features["has_order_change"] * (_MATCH.order_cost + _MATCH.title_order_cost * title_weight)
        + features["has_stop_word_change"] * _MATCH.stop_word_cost
        + (features["has_joined_words"] | features["has_split_word"]) * _MATCH.spacing_cost
        + (features["form_origin"] == SHORTENED)
        + (features["form_origin"] == WITHOUT_INITIAL) * _MATCH.omitted_initial_cost
        + _MATCH.punctuation_cost * has_extra_punctuation * (1 - _MATCH.inversion_discount * is_inverted)
    )
    return (
        _MATCH.exact_log_odds
        - cost
        + _MATCH.identical_bonus * features["is_identical"]
        + _MATCH.preferred_bonus * features["is_preferred"]
        + _MATCH.usage_bonus * features["name_usage_count"]
    )


def compute_mention_log_odds(features: Features, dictionary: Dictionary) -> np.ndarray:
    """Return the log-odds that each candidate is a mention of its name: a soft minimum of two terms, less penalties."""
    term_weight = _compute_term_weight(dictionary)
    case = _CaseEvidence.from_features(features, 1 - term_weight)
    specificity = _compute_specificity(features, dictionary, term_weight, case)
    penalty = _compute_penalty(features, dictionary, 1 - term_weight, case)
    match_log_odds = compute_match_log_odds(features, dictionary)
    return -np.logaddexp(-_SPECIFICITY.log_odds_scale * specificity, -match_log_odds) - penalty


def compute_short_form_log_odds(long_form_log_odds: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    """Return the log-odds of abbreviations. `coverage` is the fraction of the long form that the name covers."""
    return long_form_log_odds - _PENALTY.partial_long_form_cost * np.maximum(1 - coverage, 0)


def apply_document_support(log_odds: np.ndarray, features: Features) -> np.ndarray:
    """Raise `log_odds` if the text has another name of the entity; otherwise lower it if the span is redefined."""
    redefinition_offset = -_PENALTY.redefinition_cost * features["is_redefined"]
    return log_odds + np.where(features["support_count"] > 0, _PENALTY.support_bonus, redefinition_offset)


class _CaseEvidence(NamedTuple):
    """What the capitalization of each candidate and its text indicates."""

    text_has_capitals: np.ndarray
    capital_reliability: np.ndarray  # Capitals are most informative in a text that has some, but not everywhere.
    is_lowercased: np.ndarray  # Whether the span lacks capitals that the name has.

    @classmethod
    def from_features(cls, features: Features, name_weight: float) -> "_CaseEvidence":
        return cls(
            _STYLE.text_has_capitals(features["text_name_count"]),
            name_weight * _STYLE.capital_reliability(features["text_capital_fraction"]),
            (features["lowercase_count"] > 0) & (features["name_capital_count"] > features["capital_count"]),
        )


def _compute_term_weight(dictionary: Dictionary) -> float:
    """Return a value from 0 for a dictionary of proper names to 1 for one of terms, which text has in lowercase."""
    style = dictionary.style[0]
    case_evidence = max(1 - style["capitalized_fraction"], _STYLE.sentence_case(style["title_case_fraction"]))
    term_evidence = max(case_evidence, _STYLE.coherence(style["topic_coherence"]))
    return float(_STYLE.common_noun(style["proper_noun_fraction"]) * term_evidence)


def _compute_variant_probability(features: Features, term_weight: float) -> np.ndarray:
    """Return the probability that a corrected word is a spelling variant (honor) or inflection (ischemic)."""
    edit_kind = features["edit_kind"]
    is_common_noun = features["typo_capitalized_fraction"] < _TYPO.max_variant_capitalization
    similarity = _TYPO.variant_similarity(features["correction_similarity"]) * is_common_noun
    kind_weight = np.where(edit_kind <= VOWEL, 1, _TYPO.consonant_variant_weight)
    spelling_probability = similarity * (features["edit_count"] == 1) * kind_weight
    inflection_probability = np.maximum(
        term_weight * np.maximum(similarity, _TYPO.min_inflection_probability),
        features["is_non_english"] * (features["typo_length"] > _TYPO.max_uninflected_length),
    )
    return np.where(edit_kind == ENDING, inflection_probability, spelling_probability)


def _compute_typo_cost(features: Features, term_weight: float) -> np.ndarray:
    # A common word was probably intended, unless it is part of a name itself or the rest of the name is rare.
    frequency = features["typo_frequency"]
    support = np.maximum(
        _TYPO.name_word(features["typo_capitalized_fraction"]),
        _TYPO.rare_context(features["min_uncorrected_frequency"]),
    )
    real_word_cost = (
        np.maximum(frequency - _TYPO.real_word_frequency, 0)
        * (_TYPO.real_word_cost - _TYPO.support_discount * support)
        * ~features["is_unspaced"]
    )
    single_word_cost = (
        _TYPO.single_word_cost
        + _TYPO.short_word_cost * np.maximum(_TYPO.short_word_length - features["typo_length"], 0)
        + np.maximum(frequency - _TYPO.single_word_frequency, 0)
    )
    # In a small dictionary, a coincidental near match is rare.
    single_word_cost *= _TYPO.single_word_dictionary_size(features["log_entity_count"])
    typo_probability = 1 - _compute_variant_probability(features, term_weight)
    return (
        _TYPO.base_cost
        + (features["edit_count"] - 1)
        + typo_probability * (real_word_cost + (features["content_word_count"] == 1) * single_word_cost)
        + (features["edit_kind"] == BEGINNING)
        + _TYPO.digit_cost * (features["edit_kind"] == DIGIT)
        + _TYPO.inside_word_cost * features["is_typo_inside_word"]
    )


def _compute_specificity(
    features: Features, dictionary: Dictionary, term_weight: float, case: _CaseEvidence
) -> np.ndarray:
    """Compare a name's expected frequency, which falls with the dictionary size, to the frequency of its words."""
    parameters, style, name_weight = _SPECIFICITY, dictionary.style[0], 1 - term_weight
    is_capitalized = (features["capital_count"] > features["starts_sentence"]) & (features["lowercase_count"] == 0)
    is_reworded = (
        features["has_plural_change"]
        | features["has_order_change"]
        | features["has_stop_word_change"]
        | features["has_joined_words"]
        | features["has_split_word"]
        | (features["form_origin"] == SHORTENED)
    )
    topic_weight = parameters.topic_weight * parameters.topic_coherence(style["topic_coherence"])
    topic_similarity = np.minimum(features["max_topic_similarity"], parameters.max_topic_similarity)
    log_lowercase_fraction = np.log10(parameters.capitalization_ceiling - features["min_capitalized_fraction"])
    phrase_fraction = features["phrase_capitalized_fraction"]
    return (
        parameters.name_frequency
        - parameters.frequency_decay * features["log_entity_count"]
        - (MAX_ZIPF - features["surprisal"])
        + parameters.term_bonus * term_weight
        + topic_weight * (topic_similarity - parameters.neutral_topic_similarity) * features["has_vector"]
        - style["proper_noun_fraction"] * log_lowercase_fraction
        + name_weight * (phrase_fraction >= 0) * (np.maximum(2 * phrase_fraction, is_capitalized) - 1)
        + parameters.capitalized_bonus * is_capitalized * case.capital_reliability
        + features["is_identical"] * (features["name_capital_count"] == 0)
        - name_weight * case.is_lowercased * (parameters.lowercase_cost + case.text_has_capitals)
        - parameters.typo_cost * features["has_typo"] * (1 - _compute_variant_probability(features, term_weight))
        - parameters.rewording_cost * name_weight * is_reworded
    )


def _compute_penalty(features: Features, dictionary: Dictionary, name_weight: float, case: _CaseEvidence) -> np.ndarray:
    """Return the summed costs of wrong case, fragments, generic words and cut words."""
    is_single_word, log_entity_count = features["word_count"] == 1, features["log_entity_count"]
    capitalized_fraction = features["min_capitalized_fraction"]

    # "Apple" and "apple" are both common, so the writer's choice of case is informative.
    case_contrast = (
        is_single_word
        * _PENALTY.sometimes_capitalized(capitalized_fraction)
        * _PENALTY.sometimes_lowercase(capitalized_fraction)
    )
    lowercase_cost = _PENALTY.lowercase_cost + _PENALTY.contrastive_case_cost * case_contrast * case.text_has_capitals

    is_lowercased_acronym = (
        (features["name_acronym_count"] > features["acronym_count"])
        & (features["name_word_count"] == 1)
        & (dictionary.style[0]["acronym_fraction"] < _PENALTY.max_acronym_fraction)
    )
    acronym_ambiguity = np.maximum(
        _PENALTY.frequent_word(features["min_frequency"]) * _PENALTY.lowercase_word(capitalized_fraction),
        case.text_has_capitals * _PENALTY.acronym_dictionary_size(log_entity_count),
    )
    generic_threshold = _PENALTY.generic_name_fraction * dictionary.name_count + _PENALTY.generic_name_count
    is_generic = 2 ** features["min_log_document_frequency"] > generic_threshold
    fragment_cost = _compute_fragment_cost(features, name_weight, case.capital_reliability)
    return (
        name_weight * case.is_lowercased * lowercase_cost
        + is_lowercased_acronym * (_PENALTY.acronym_cost + _PENALTY.ambiguous_acronym_cost * acronym_ambiguity)
        + fragment_cost * _STYLE.dictionary_size(log_entity_count)
        + _PENALTY.generic_word_cost * is_single_word * is_generic
        + _PENALTY.cut_word_cost * features["cut_word_count"]
    )


def _compute_fragment_cost(features: Features, name_weight: float, capital_reliability: np.ndarray) -> np.ndarray:
    """Return the cost of signs that the span is part of a longer phrase, which a large dictionary matches by chance."""
    neighbour_count = features["has_capital_before"].astype(int) + features["has_capital_after"]
    capital_neighbour_count = neighbour_count * features["starts_with_capital"]
    collocation_before = np.maximum(features["pmi_before"] * (features["role_before"] == 0) - 1, 0)
    collocation_after = np.maximum(features["pmi_after"] * (features["role_after"] == 0) - 1, 0)
    missing_length = np.maximum(_PENALTY.short_span_length - features["character_count"], 0)
    name_part_cost = _PENALTY.name_part_cost * _PENALTY.name_part(features["name_part_rate"])
    return (
        _PENALTY.capital_neighbour_cost * capital_neighbour_count * capital_reliability
        + _PENALTY.collocation_cost * (collocation_before + collocation_after)
        + _PENALTY.short_span_cost * missing_length * ~features["is_unspaced"]
        + name_weight * (features["word_count"] == 1) * (_PENALTY.single_word_cost + name_part_cost)
    )
