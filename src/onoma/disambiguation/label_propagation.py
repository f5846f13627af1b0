"""Propagates labels to similar nodes with a Gaussian process, whose posterior variance also selects the queries."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

_EPSILON = 1e-9  # Prevents division by zero.


@dataclass(frozen=True)
class PropagationParameters:
    """Tuned values of the Gaussian process.

    Attributes:
        noise_variance: The observation noise of a label.
        walk_probability: The probability that a random walk on the graph takes another step.
        graph_weight: The weight of the random-walk kernel in the prior covariance.
        similarity_weight: The weight of the centred similarity.
        cluster_weight: The weight of being in the same cluster.
        jitter: Added to the diagonal of the centred similarity, which keeps it positive.
        min_cluster_score: The mean entity score from which a cluster without labels takes propagated ones.
    """

    noise_variance: float = 0.1
    walk_probability: float = 0.9
    graph_weight: float = 0.4
    similarity_weight: float = 0.4
    cluster_weight: float = 0.2
    jitter: float = 1e-4
    min_cluster_score: float = 0.25


PARAMETERS = PropagationParameters()


def _convert_to_correlation(covariance: np.ndarray) -> np.ndarray:
    scale = 1 / np.sqrt(covariance.diagonal().clip(_EPSILON))
    return covariance * scale * scale[:, None]


def compute_prior_covariance(similarity: np.ndarray, graph: csr_array, cluster: np.ndarray) -> np.ndarray:
    """Return the covariance [node, node], a weighted sum of kernels on `graph`, `similarity` and `cluster`."""
    scale = 1 / np.sqrt(graph.sum(axis=1).clip(_EPSILON))
    identity = np.eye(len(scale))
    walks = np.linalg.inv(identity - PARAMETERS.walk_probability * graph.toarray() * scale * scale[:, None])
    centred = similarity - similarity.mean(axis=0) - similarity.mean(axis=1)[:, None] + similarity.mean()
    return (
        PARAMETERS.graph_weight * _convert_to_correlation(walks @ walks)
        + PARAMETERS.similarity_weight * _convert_to_correlation(centred + PARAMETERS.jitter * identity)
        + PARAMETERS.cluster_weight * (cluster[:, None] == cluster)
    )


def _compute_observed_covariance(covariance: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    return covariance[np.ix_(nodes, nodes)] + PARAMETERS.noise_variance * np.eye(len(nodes))


def predict_entity_scores(covariance: np.ndarray, labelled_nodes: np.ndarray, entity: np.ndarray) -> np.ndarray:
    """Return the posterior mean [node, entity], given the `entity` of each of `labelled_nodes`. It is 1 at best."""
    targets = np.eye(entity.max(initial=-1) + 1)[entity]
    observed_covariance = _compute_observed_covariance(covariance, labelled_nodes)
    return covariance[:, labelled_nodes] @ np.linalg.solve(observed_covariance, targets)


def propagate_labels(entity_scores: np.ndarray, cluster: np.ndarray, labelled_nodes: np.ndarray) -> np.ndarray:
    """Return each node's entity. A cluster with no labels and low scores is preserved, numbered after the entities."""
    mean_scores = np.bincount(cluster, entity_scores.max(axis=1)) / np.bincount(cluster)
    is_propagated = mean_scores >= PARAMETERS.min_cluster_score
    is_propagated[cluster[labelled_nodes]] = True
    return np.where(is_propagated[cluster], entity_scores.argmax(axis=1), entity_scores.shape[1] + cluster)


def select_query_nodes(
    covariance: np.ndarray, queried_nodes: np.ndarray, entity_scores: np.ndarray, weights: np.ndarray, count: int
) -> list[tuple[float, int]]:
    """Greedily select up to `count` nodes that are not in `queried_nodes`, and return (priority, node) pairs.

    The priority is a node's uncertainty times the reduction in posterior variance, averaged with `weights`, that its
    label would give after those of the nodes before it.
    """
    sorted_scores = np.sort(np.pad(entity_scores.clip(0, 1), ((0, 0), (2, 0))), axis=1)
    uncertainty = 1 - sorted_scores[:, -1] + sorted_scores[:, -2]
    uncertainty[queried_nodes] = -1
    weights = weights / weights.sum()
    observed_covariance = _compute_observed_covariance(covariance, queried_nodes)
    gain = np.linalg.solve(observed_covariance, covariance[queried_nodes])
    posterior = covariance - covariance[:, queried_nodes] @ gain
    squared_covariance = (posterior * posterior) @ weights
    queries = []
    for _ in range(min(count, int(np.sum(uncertainty >= 0)))):
        variance = posterior.diagonal() + PARAMETERS.noise_variance
        priority = np.where(uncertainty >= 0, uncertainty * squared_covariance / variance, -1)
        node = int(priority.argmax())
        queries.append((float(priority[node]), node))
        uncertainty[node] = -1
        # Conditioning on the node is a rank-one update.
        update = posterior[node] / np.sqrt(variance[node])
        squared_covariance += update * (update * (update**2 @ weights) - 2 * posterior @ (update * weights))
        posterior -= np.outer(update, update)
    return queries
