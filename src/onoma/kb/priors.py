"""Priors that do not come from a name's anchor counts: entity popularity, and corrections for small corpora.

The linker is trained on a large wiki, where a name without links is usually noise. In a glossary or a small wiki, a
listed name is meant to be linked. The `boost_*` functions therefore give such names the statistics of frequently
linked ones, with a link probability that rises with the surprisal of their words.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from onoma.kb.quantization import (
    BYTE_VALUES,
    dequantize_count,
    dequantize_fraction,
    quantize_count,
    quantize_fraction,
    quantize_rank,
)

LARGE_CORPUS_LINKS = 1_000_000  # From this many links on, a corpus's statistics are neither boosted nor penalized.
PRIOR_FIELDS = ("prior", "min_prior", "max_prior", "lower_prior", "capital_prior")  # Of SENSE_STATS.


@dataclass(frozen=True)
class PopularityParameters:
    """The conversion of page views to an equivalent number of links (Pangloss 3.7.3).

    Attributes:
        top_link_fraction: The most viewed page counts as this fraction of all links.
        min_total_links: The total number of links is taken to be at least this value.
        rank_exponent: The link equivalent decays with this power of the page-view rank.
        pseudo_count: Added to every entity's links, so that popularity is positive.
    """

    top_link_fraction: float = 0.008
    min_total_links: int = 10_000
    rank_exponent: float = 0.65
    pseudo_count: float = 0.5


@dataclass(frozen=True)
class SmallCorpusParameters:
    """The statistics that are assumed for listed names, and the penalty for rarely linked ones.

    Attributes:
        pseudo_links: The links that are added to each entity and listed name.
        views_rank: The page-view rank that each entity has at least.
        prior_strength: The number of links that a sense's weight fraction counts as when its prior is smoothed.
        min_reliable_count: The priors of a sense with fewer links are replaced by the smoothed prior.
        max_link_probability: The assumed link probability of a name whose words never co-occur by coincidence.
        midpoint_frequency: A name with this expected frequency gets half of `max_link_probability`.
        link_probability_strength: The weight of the assumed link probability, in documents.
        phrase_quality: The minimum quality of a listed name, and its rectified fraction if that is unknown.
        penalty_weight: The log-odds penalty per unit of log(typical link probability / link probability).
        min_link_probability: The lower bound on the link probability in that ratio.
    """

    pseudo_links: int = 25
    views_rank: int = 30_000
    prior_strength: int = 2
    min_reliable_count: int = 3
    max_link_probability: float = 0.85
    midpoint_frequency: float = 2e-5
    link_probability_strength: int = 6
    phrase_quality: float = 0.9
    penalty_weight: float = 2.0
    min_link_probability: float = 1e-3


_POPULARITY = PopularityParameters()
SMALL_CORPUS = SmallCorpusParameters()


def compute_popularity(in_links: np.ndarray, views: np.ndarray, has_page: np.ndarray) -> np.ndarray:
    """Return each entity's popularity in units of links, as float32.

    `views` count by rank only, because a source can cover any period from an hour to a year.
    """
    top_links = _POPULARITY.top_link_fraction * max(in_links.sum(), _POPULARITY.min_total_links)
    popularity = (in_links + has_page).astype(np.float32) + np.float32(_POPULARITY.pseudo_count)
    has_views = views > 0
    popularity[has_views] += top_links * (1.0 + compute_tied_ranks(views[has_views])) ** -_POPULARITY.rank_exponent
    return popularity


def compute_tied_ranks(values: np.ndarray) -> np.ndarray:
    """Return, for each of `values`, the number of larger ones."""
    return len(values) - np.searchsorted(np.sort(values), values, "right")


def compute_ordinal_ranks(values: np.ndarray) -> np.ndarray:
    """Return the index of each of `values` in descending order, as int32. Ties keep their input order."""
    order = np.argsort(-values, kind="stable")
    ranks = np.empty(len(values), np.int32)
    ranks[order] = np.arange(len(values), dtype=np.int32)
    return ranks


def boost_entity_stats(stats: np.ndarray) -> None:
    """Increase the links and views in the ENTITY_STATS records `stats`, in place."""
    stats["in_links"] = quantize_count(dequantize_count(stats["in_links"]) + SMALL_CORPUS.pseudo_links)
    stats["views"] = np.maximum(stats["views"], quantize_rank(SMALL_CORPUS.views_rank))


def boost_sense_stats(stats: np.ndarray, is_explicit: np.ndarray, weight_fraction: np.ndarray) -> None:
    """Increase the counts and smooth the priors in the SENSE_STATS records `stats`, in place.

    Only the senses where `is_explicit` holds change. `weight_fraction` is each sense's fraction of its name's total
    weight, which serves as the prior where there are no counts.
    """
    count = dequantize_count(stats["count"])
    strength = SMALL_CORPUS.prior_strength
    prior = (dequantize_fraction(stats["prior"]) * count + weight_fraction * strength) / (count + strength)
    for field in PRIOR_FIELDS:
        is_unreliable = (stats[field] <= 1) | (count < SMALL_CORPUS.min_reliable_count)  # Byte 1 is a prior of 0.
        stats[field] = np.where(is_explicit & is_unreliable, quantize_fraction(prior), stats[field])
    stats["count"] = np.where(is_explicit, quantize_count(count + SMALL_CORPUS.pseudo_links * prior), stats["count"])


def boost_name_stats(stats: np.ndarray, is_explicit: np.ndarray, surprisal: np.ndarray) -> None:
    """Increase the link statistics in the NAME_STATS records `stats`, in place.

    Only the names where `is_explicit` holds change. `surprisal` is that of each name's words, in nats.
    """
    links, unlinked = dequantize_count(stats["links"]), dequantize_count(stats["unlinked"])
    strength = SMALL_CORPUS.link_probability_strength
    assumed_probability = SMALL_CORPUS.max_link_probability / (1 + np.exp(-surprisal) / SMALL_CORPUS.midpoint_frequency)
    smoothed_probability = (links + strength * assumed_probability) / (links + unlinked + strength)
    probability = np.maximum(smoothed_probability, dequantize_fraction(stats["link_probability"]))
    probability_byte = quantize_fraction(probability)
    quality_byte = quantize_fraction(SMALL_CORPUS.phrase_quality)
    boosted_links = links + SMALL_CORPUS.pseudo_links
    boosted_fields = {
        "link_probability": probability_byte,
        "min_link_probability": probability_byte,
        "max_link_probability": probability_byte,
        "links": quantize_count(boosted_links),
        "unlinked": quantize_count(boosted_links * (1 / probability - 1)),
        "rectified": np.where(stats["rectified"], stats["rectified"], quality_byte),
        "quality": np.maximum(stats["quality"], quality_byte),
        "is_boosted": 1,
    }
    for field, values in boosted_fields.items():
        stats[field] = np.where(is_explicit, values, stats[field])


def compute_link_penalties(manifest: Mapping[str, Any]) -> np.ndarray:
    """Return the value to subtract from a link's log-odds for each quantized link probability: float32 [256].

    In a small corpus, a name with a much lower link probability than is typical there is usually a common word. The
    comparison within the corpus of `manifest` makes the penalty independent of how densely its authors link.
    """
    typical_probability = manifest.get("usual_link_probability")
    if not typical_probability or manifest["links"] >= LARGE_CORPUS_LINKS:
        return np.zeros(BYTE_VALUES, np.float32)
    byte_values = np.arange(BYTE_VALUES)
    probability = np.maximum(dequantize_fraction(byte_values), SMALL_CORPUS.min_link_probability)
    log_ratio = np.log(typical_probability / probability)
    return (SMALL_CORPUS.penalty_weight * np.maximum(log_ratio, 0) * (byte_values > 0)).astype(np.float32)
