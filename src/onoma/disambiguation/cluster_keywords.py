"""Selects the keywords that distinguish each cluster from the other clusters of the same name."""

from dataclasses import dataclass

import numpy as np

from onoma.disambiguation.assignments import build_membership_matrix
from onoma.disambiguation.corpus import Corpus
from onoma.text.bag_of_words import build_count_matrix
from onoma.text.spans import rank_within_groups


@dataclass(frozen=True)
class KeywordParameters:
    """Tuned values of keyword selection.

    Attributes:
        keyword_count: The maximum number of keywords per cluster.
        window_size: The number of tokens on each side of a mention that are considered.
        max_mentions: The number of mentions per cluster that are considered.
        max_zipf: The Zipf frequency from which a word is too common to be a keyword.
        min_zipf: Rarer words get no higher weight than a word of this Zipf frequency.
        count_discount: Subtracted from a word's count in a cluster, which penalizes words that occur once.
    """

    keyword_count: int = 4
    window_size: int = 30
    max_mentions: int = 5000
    max_zipf: float = 5.6
    min_zipf: float = 3
    count_discount: float = 0.5


PARAMETERS = KeywordParameters()


def select_cluster_keywords(corpus: Corpus, mentions: np.ndarray, cluster: np.ndarray) -> list[str]:
    """Return the comma-separated keywords of each cluster. `cluster` numbers `mentions` from 0 without gaps."""
    order = cluster.argsort(kind="stable")
    sample = order[rank_within_groups(cluster[order]) < PARAMETERS.max_mentions]
    mention_index, token, _ = corpus.find_context_tokens(mentions[sample], PARAMETERS.window_size)
    vocabulary, token_column = np.unique(corpus.token_word[token], return_inverse=True)
    occurrences = build_count_matrix(mention_index, token_column, (len(sample), len(vocabulary))).sign()
    cluster_counts = build_membership_matrix(cluster[sample]) @ occurrences
    total_counts = cluster_counts.sum(axis=0)
    words = [corpus.words[word] for word in vocabulary]
    is_eligible = np.array([len(word) > 1 and not word.isdigit() for word in words], bool)
    zipf = corpus.zipf_frequency[vocabulary].clip(PARAMETERS.min_zipf)
    term_weight = (PARAMETERS.max_zipf - zipf).clip(0) * is_eligible
    keywords = []
    for index, size in enumerate(np.bincount(cluster[sample])):
        entries = slice(cluster_counts.indptr[index], cluster_counts.indptr[index + 1])
        columns, counts = cluster_counts.indices[entries], cluster_counts.data[entries]
        outside_rate = (total_counts[columns] - counts) / max(len(sample) - size, 1)
        scores = ((counts - PARAMETERS.count_discount) / size - outside_rate) * term_weight[columns]
        best = (-scores).argsort(kind="stable")[: PARAMETERS.keyword_count]
        keywords.append(", ".join(words[column] for column in columns[best[scores[best] > 0]]))
    return keywords
