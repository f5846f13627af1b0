"""Community detection in a weighted graph by the Louvain method (Blondel et al., 2008)."""

import numpy as np
from scipy.sparse import csr_array

from onoma.disambiguation.assignments import build_membership_matrix
from onoma.jit import kernel
from onoma.text.sparse_rows import SparseRows

_MAX_SWEEPS = 20
_MIN_IMPROVEMENT = 1e-9  # A smaller gain is rounding error, and moves no node.
_EPSILON = 1e-12  # Prevents division by zero.


def detect_communities(graph: csr_array, node_weights: np.ndarray, resolution: float) -> np.ndarray:
    """Return each node's community in the symmetric `graph`, numbered from 0.

    `node_weights` replace the degrees in the modularity, so a node with a higher weight more often stays alone.
    """
    community, level_graph, level_weights = np.arange(len(node_weights)), graph, node_weights
    while True:
        level_community = _optimize_locally(level_graph, level_weights, resolution, np.arange(len(level_weights)))
        if level_community.max() + 1 == len(level_community):
            return _optimize_locally(graph, node_weights, resolution, community)
        membership = build_membership_matrix(level_community)
        community = level_community[community]
        level_graph = membership @ level_graph @ membership.T
        level_weights = membership @ level_weights


def _optimize_locally(
    graph: csr_array, node_weights: np.ndarray, resolution: float, community: np.ndarray
) -> np.ndarray:
    """Move nodes between communities, starting from and modifying `community`, and return it renumbered."""
    community_weights = np.bincount(community, node_weights, len(community))
    penalty = resolution / max(node_weights.sum(), _EPSILON)
    edge_sums = np.zeros(len(community))
    _move_nodes(SparseRows.from_matrix(graph), node_weights, penalty, community, community_weights, edge_sums)
    return np.unique(community, return_inverse=True)[1]


@kernel
def _move_nodes(
    graph: SparseRows,
    node_weights: np.ndarray,
    penalty: float,
    community: np.ndarray,
    community_weights: np.ndarray,
    edge_sums: np.ndarray,
) -> None:
    """Move each node to the adjacent community with the highest modularity gain, until no node moves."""
    for _ in range(_MAX_SWEEPS):
        move_count = 0
        for node in range(len(community)):
            for edge in range(graph.offsets[node], graph.offsets[node + 1]):
                edge_sums[community[graph.column[edge]]] += graph.value[edge] * (graph.column[edge] != node)
            best = current = community[node]
            community_weights[current] -= node_weights[node]
            best_gain = edge_sums[current] - penalty * node_weights[node] * community_weights[current]
            neighbours = graph.column[graph.offsets[node] : graph.offsets[node + 1]]
            for neighbour in neighbours:
                candidate = community[neighbour]
                gain = edge_sums[candidate] - penalty * node_weights[node] * community_weights[candidate]
                if gain > best_gain + _MIN_IMPROVEMENT:
                    best, best_gain = candidate, gain
            for neighbour in neighbours:
                edge_sums[community[neighbour]] = 0
            community[node] = best
            community_weights[best] += node_weights[node]
            move_count += best != current
        if not move_count:
            break
