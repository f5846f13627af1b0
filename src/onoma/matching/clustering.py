"""One-to-one assignment and clustering on the graph whose nodes are records and whose edges are scored pairs."""

from typing import NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper
from onoma.text.spans import compute_group_offsets

NO_PAIR_SCORE = -1e4  # The score of a pair that is absent or excluded.
LABELLED_SCORE = 1000  # The score of a labelled match. Its negation is that of a labelled non-match.
_MAX_EDGE_WEIGHT = 4  # Bounds the log-odds of an unlabelled pair, so that it cannot outweigh many others.


class Adjacency(NamedTuple):
    """An undirected weighted graph in CSR form."""

    offsets: np.ndarray  # [record + 1]
    neighbour: np.ndarray
    weight: np.ndarray

    @classmethod
    def from_pairs(cls, left: np.ndarray, right: np.ndarray, weight: np.ndarray, record_count: int) -> "Adjacency":
        sources, targets = np.concatenate([left, right]), np.concatenate([right, left])
        order = sources.argsort(kind="stable")
        return cls(compute_group_offsets(sources, record_count), targets[order], np.tile(weight, 2)[order])


def _argsort_descending(scores: np.ndarray) -> np.ndarray:
    """Return a stable descending argsort. Sorting (score, index) packed into int64 is several times faster."""
    bits = (0 - scores.astype(np.float32)).view(np.int32).astype(np.int64)  # Unlike negation, 0 - x gives no -0.0.
    sortable_bits = bits ^ (bits >> 31 & 0x7FFFFFFF)
    return np.sort(sortable_bits << 32 | np.arange(len(scores))) & 0xFFFFFFFF


def assign_one_to_one(left: np.ndarray, right: np.ndarray, scores: np.ndarray, record_count: int) -> np.ndarray:
    """Return a mask of the pairs in the stable matching, which is the greedy one because scores are symmetric."""
    is_assigned = np.zeros(len(left), np.bool_)
    _assign_greedily(left, right, _argsort_descending(scores), np.zeros(record_count, np.bool_), is_assigned)
    return is_assigned


def compute_best_scores(
    left: np.ndarray, right: np.ndarray, scores: np.ndarray, mask: np.ndarray, record_count: int
) -> np.ndarray:
    """Return each record's maximum score over the pairs in `mask`, or NO_PAIR_SCORE."""
    best_scores, selected_scores = np.full(record_count, NO_PAIR_SCORE, scores.dtype), scores[mask]
    np.maximum.at(best_scores, left[mask], selected_scores)
    np.maximum.at(best_scores, right[mask], selected_scores)
    return best_scores


def cluster_records(left: np.ndarray, right: np.ndarray, log_odds: np.ndarray, record_count: int) -> np.ndarray:
    """Return each record's cluster.

    In descending order, each pair with non-negative `log_odds` merges its two clusters, unless the pairs between those
    have negative mean log-odds or include a labelled non-match.
    """
    is_labelled = np.abs(log_odds) >= LABELLED_SCORE
    weights = np.where(is_labelled, log_odds, log_odds.clip(-_MAX_EDGE_WEIGHT, _MAX_EDGE_WEIGHT)).astype(np.float32)
    matches = np.flatnonzero(log_odds >= 0)
    matches = matches[_argsort_descending(log_odds[matches])]
    cluster, next_member, size = np.arange(record_count), np.arange(record_count), np.ones(record_count, np.int64)
    graph = Adjacency.from_pairs(left, right, weights, record_count)
    _merge_clusters(left[matches], right[matches], graph, cluster, next_member, size)
    return cluster


@kernel
def _assign_greedily(
    left: np.ndarray, right: np.ndarray, order: np.ndarray, is_matched: np.ndarray, is_assigned: np.ndarray
) -> None:
    for pair in order:
        if not (is_matched[left[pair]] or is_matched[right[pair]]):
            is_matched[left[pair]] = is_matched[right[pair]] = is_assigned[pair] = True


@kernel_helper
def _sum_edge_weights(
    source: int, target: int, graph: Adjacency, cluster: np.ndarray, next_member: np.ndarray
) -> float:
    """Return the total weight between the clusters `source` and `target`; -1 if a label separates them."""
    total, member = 0.0, source
    while True:
        for edge in range(graph.offsets[member], graph.offsets[member + 1]):
            if cluster[graph.neighbour[edge]] == target:
                if graph.weight[edge] <= -LABELLED_SCORE:
                    return -1.0
                total += graph.weight[edge]
        member = next_member[member]
        if member == source:
            return total


@kernel
def _merge_clusters(
    left: np.ndarray,
    right: np.ndarray,
    graph: Adjacency,
    cluster: np.ndarray,
    next_member: np.ndarray,
    size: np.ndarray,
) -> None:
    """Merge clusters in place. A cluster's id is one of its members, and `next_member` links those in a cycle."""
    for pair in range(len(left)):
        smaller, larger = cluster[left[pair]], cluster[right[pair]]
        if size[smaller] > size[larger]:
            smaller, larger = larger, smaller
        if smaller == larger or _sum_edge_weights(smaller, larger, graph, cluster, next_member) < 0:
            continue
        member = smaller
        while cluster[member] == smaller:
            cluster[member] = larger
            member = next_member[member]
        next_member[smaller], next_member[larger] = next_member[larger], next_member[smaller]
        size[larger] += size[smaller]
