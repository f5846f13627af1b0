"""The default method: clusters the documents that mention one name, assuming one entity per document.

Communities of the nearest-neighbour graph are merged while they are similar, which determines the number of clusters.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from onoma.boosting import softmax_rows
from onoma.disambiguation.assignments import ClusterAssignments, MentionQuery, build_membership_matrix
from onoma.disambiguation.context_features import ContextEncoder
from onoma.disambiguation.label_propagation import (
    compute_prior_covariance,
    predict_entity_scores,
    propagate_labels,
    select_query_nodes,
)
from onoma.disambiguation.louvain import detect_communities
from onoma.disambiguation.mentions import MentionLabels

MAX_LANDMARKS = 1500  # This many documents are compared pairwise. The others are classified by regression on those.
_DOCUMENT_BATCH_SIZE = 2000
_SELF_EDGE_PENALTY = 9  # Exceeds every similarity, so that no node is its own neighbour.
_EMPTY_CONTEXT_NORM = 1e-6  # A context with a smaller squared norm has no words.
_EPSILON = 1e-12  # Prevents division by zero.


@dataclass(frozen=True)
class GraphParameters:
    """Tuned values of the nearest-neighbour graph and its communities.

    Attributes:
        max_neighbours: The maximum number of neighbours per node.
        min_neighbours: The minimum number; one fewer in a graph of at most `small_graph_size` nodes.
        small_graph_size: See `min_neighbours`.
        nodes_per_neighbour: Between those bounds, the node count is divided by this.
        weight_exponent: The exponent of a similarity's excess over the median in the edge weight.
        resolution: The resolution of the modularity.
        degree_offset: Added to the degree of a long document, so that it can form a singleton cluster.
        short_length: The context length, in tokens, up to which a document counts as short.
        long_length: The context length from which it counts as long.
    """

    max_neighbours: int = 10
    min_neighbours: int = 3
    small_graph_size: int = 8
    nodes_per_neighbour: int = 6
    weight_exponent: float = 1.5
    resolution: float = 0.7
    degree_offset: float = 1.67
    short_length: int = 50
    long_length: int = 300


@dataclass(frozen=True)
class MergeParameters:
    """Tuned values of the score by which communities are merged.

    Attributes:
        min_score: The minimum score at which two communities merge.
        prior_neighbour_rank: The mean similarity to the neighbour of this rank is the prior within a community.
        min_prior_similarity: The lower bound of that prior.
        prior_pair_count: The weight of that prior, in ordered pairs of members.
        min_within_similarity: The lower bound of the mean similarity within a community.
        edge_pseudocount: Added to the observed edge weight between two communities.
        expected_edge_pseudocount: Added to the expected edge weight.
        connectivity_weight: The weight of the square root of their ratio.
        small_size_bonus: For short documents, this is divided by the square root of the smaller size and added.
        min_cluster_fraction: A community with a smaller fraction of the short documents usually consists of
            near-duplicates of one sentence.
        small_fraction_bonus: The maximum bonus for being below that fraction.
        long_document_penalty: Subtracted for long documents.
    """

    min_score: float = 0.42
    prior_neighbour_rank: int = 3
    min_prior_similarity: float = 1e-3
    prior_pair_count: int = 2
    min_within_similarity: float = 1e-4
    edge_pseudocount: float = 0.09
    expected_edge_pseudocount: float = 0.45
    connectivity_weight: float = 0.65
    small_size_bonus: float = 0.2
    min_cluster_fraction: float = 0.03
    small_fraction_bonus: float = 0.25
    long_document_penalty: float = 0.08


@dataclass(frozen=True)
class ScoringParameters:
    """Tuned values of the kernel ridge regression that scores each document's clusters.

    Attributes:
        l2_penalty: Added to the diagonal of the similarity matrix.
        softmax_scale: Multiplies the predictions before the softmax.
    """

    l2_penalty: float = 0.5
    softmax_scale: float = 4


GRAPH = GraphParameters()
MERGE = MergeParameters()
SCORING = ScoringParameters()


def build_neighbour_graph(similarity: np.ndarray) -> csr_array:
    """Return the symmetric nearest-neighbour graph, weighted by excess `similarity` and scaled to mean degree 1."""
    node_count = len(similarity)
    min_neighbours = GRAPH.min_neighbours if node_count > GRAPH.small_graph_size else GRAPH.min_neighbours - 1
    neighbour_count = max(min_neighbours, node_count // GRAPH.nodes_per_neighbour)
    neighbour_count = min(GRAPH.max_neighbours, neighbour_count, node_count - 1)
    off_diagonal = similarity - np.diag(np.full(node_count, _SELF_EDGE_PENALTY, np.float32))
    neighbours = np.argpartition(-off_diagonal, neighbour_count - 1, axis=1)[:, :neighbour_count]
    excess = np.take_along_axis(off_diagonal, neighbours, axis=1) - _compute_median_similarity(similarity)
    weights = excess.clip(0) ** GRAPH.weight_exponent
    offsets = np.arange(node_count + 1) * neighbour_count
    graph = csr_array((weights.ravel(), neighbours.ravel(), offsets), (node_count, node_count))
    return (graph + graph.T) * (node_count / max(2 * weights.sum(), _EPSILON))


def _compute_median_similarity(similarity: np.ndarray) -> float:
    return float(np.median(similarity[np.tri(len(similarity), k=-1, dtype=bool)]))


def cluster_nodes(similarity: np.ndarray, graph: csr_array, length: np.ndarray) -> np.ndarray:
    """Return each node's cluster, numbered from 0. `length` is the number of tokens in each node's context."""
    relative_length = ((length - GRAPH.short_length) / (GRAPH.long_length - GRAPH.short_length)).clip(0, 1)
    node_weights = graph.sum(axis=1) + GRAPH.degree_offset * relative_length
    community = detect_communities(graph, node_weights, GRAPH.resolution)
    excess = similarity - np.float32(_compute_median_similarity(similarity) / 2)
    np.fill_diagonal(excess, 0)
    rank = min(MERGE.prior_neighbour_rank, len(excess) - 1)
    membership = build_membership_matrix(community)
    merger = _CommunityMerger(
        similarity_sums=membership @ (membership @ excess).T,
        edge_sums=(membership @ graph @ membership.T).toarray(),
        sizes=membership.sum(axis=1),
        weights=membership @ node_weights,
        node_count=len(community),
        prior_similarity=max(np.partition(excess, -rank, axis=1)[:, -rank].mean(), MERGE.min_prior_similarity),
        long_fraction=float(relative_length.mean()),
    )
    return np.unique(merger.merge_communities()[community], return_inverse=True)[1]


@dataclass
class _CommunityMerger:
    """Agglomerative clustering of communities, on sums over their members that it updates in place."""

    similarity_sums: np.ndarray  # [community, community]
    edge_sums: np.ndarray  # [community, community]
    sizes: np.ndarray  # [community]
    weights: np.ndarray  # [community]: the sum of the node weights
    node_count: int
    prior_similarity: float
    long_fraction: float  # from 0 if all documents are short, to 1 if all are long

    def compute_merge_scores(self, community: int) -> np.ndarray:
        """Return the score of merging `community` with each other one.

        The main term is the mean similarity between their members relative to that within each, which is the cosine
        of their centroids corrected for the noise of short texts. Graph edges and small sizes add to it.
        """
        sizes = self.sizes
        within_sums = self.similarity_sums.diagonal() + MERGE.prior_pair_count * self.prior_similarity
        within = (within_sums / (sizes * (sizes - 1) + MERGE.prior_pair_count)).clip(MERGE.min_within_similarity)
        cosine = self.similarity_sums[community] / (sizes[community] * sizes * np.sqrt(within[community] * within))
        observed_edges = self.edge_sums[community] + MERGE.edge_pseudocount
        expected_edges = self.weights[community] * self.weights / max(self.weights.sum(), _EPSILON)
        connectivity = observed_edges / (expected_edges + MERGE.expected_edge_pseudocount)
        smaller_size = np.minimum(sizes[community], sizes)
        shortfall = (1 - smaller_size / (MERGE.min_cluster_fraction * self.node_count)).clip(0)
        size_bonus = MERGE.small_size_bonus / np.sqrt(smaller_size) + MERGE.small_fraction_bonus * shortfall
        return (
            cosine
            + MERGE.connectivity_weight * np.sqrt(connectivity)
            + size_bonus * (1 - self.long_fraction)
            - MERGE.long_document_penalty * self.long_fraction
        )

    def merge_communities(self) -> np.ndarray:
        """Merge the best pair until none reaches the minimum score, and return each community's representative."""
        communities = np.arange(len(self.sizes))
        representative = communities.copy()
        scores = np.array([self.compute_merge_scores(community) for community in communities.tolist()])
        np.fill_diagonal(scores, -np.inf)
        while scores.max() >= MERGE.min_score:
            target, source = divmod(int(scores.argmax()), len(scores))
            representative[representative == source] = target
            for sums in (self.similarity_sums, self.edge_sums):
                sums[target] += sums[source]
                sums[:, target] += sums[:, source]
            self.sizes[target] += self.sizes[source]
            self.weights[target] += self.weights[source]
            self.weights[source] = 0
            target_scores = np.where(representative == communities, self.compute_merge_scores(target), -np.inf)
            scores[target] = scores[:, target] = target_scores
            scores[source] = scores[:, source] = scores[target, target] = -np.inf
        return representative


class NameClusterer:
    """Clusters the `mentions` of one name and selects queries among them.

    A row is a document that contains some of the mentions. The landmarks are the rows that form the graph's nodes: an
    evenly spaced sample, and all labelled rows.
    """

    def __init__(self, encoder: ContextEncoder, mentions: np.ndarray, labels: MentionLabels) -> None:
        self.encoder = encoder
        self.mentions = mentions
        self.mention_row = np.unique(encoder.corpus.mention_document[mentions], return_inverse=True)[1]
        self.row_count = int(self.mention_row[-1]) + 1
        label_counts: dict[int, Counter[str | None]] = {}
        for index in np.flatnonzero(np.isin(mentions, list(labels))):
            label_counts.setdefault(self.mention_row[index], Counter())[labels[mentions[index]]] += 1
        row_entities = {
            row: entity for row, counts in label_counts.items() if (entity := counts.most_common(1)[0][0]) is not None
        }
        self.entities = list(dict.fromkeys(row_entities.values()))
        sampled_rows = np.linspace(0, self.row_count - 1, min(self.row_count, MAX_LANDMARKS)).round()
        self.landmarks = np.union1d(sampled_rows, list(label_counts)).astype(np.int64)
        # `labelled_nodes` have an entity. `queried_nodes` also include those that are labelled None.
        self.labelled_nodes = self.landmarks.searchsorted(np.array(list(row_entities), np.int64))
        self.labelled_entity = np.array([self.entities.index(entity) for entity in row_entities.values()], np.int64)
        self.queried_nodes = self.landmarks.searchsorted(np.array(list(label_counts), np.int64))
        is_landmark = np.isin(self.mention_row, self.landmarks)
        mention_node = self.landmarks.searchsorted(self.mention_row[is_landmark])
        self.features = encoder.compute_features(mentions[is_landmark], mention_node)
        self.similarity = self.features.compute_similarities()

    @cached_property
    def graph(self) -> csr_array:
        return build_neighbour_graph(self.similarity)

    @cached_property
    def unsupervised_clusters(self) -> np.ndarray:
        """The cluster of each landmark, without labels. Landmarks with an empty context join the largest cluster."""
        is_empty = self.similarity.diagonal() < _EMPTY_CONTEXT_NORM
        cluster, nodes = np.zeros(len(self.landmarks), np.int64), np.flatnonzero(~is_empty)
        if len(nodes) > 2:
            similarity = self.similarity[np.ix_(nodes, nodes)] if is_empty.any() else self.similarity
            graph = build_neighbour_graph(similarity) if is_empty.any() else self.graph
            cluster[nodes] = cluster_nodes(similarity, graph, self.features.length[nodes])
            cluster[is_empty] = np.bincount(cluster[nodes]).argmax()
        return cluster

    @cached_property
    def covariance(self) -> np.ndarray:
        if len(self.landmarks) == 1:
            return np.ones((1, 1))
        return compute_prior_covariance(self.similarity, self.graph, self.unsupervised_clusters)

    @cached_property
    def entity_scores(self) -> np.ndarray:
        return predict_entity_scores(self.covariance, self.labelled_nodes, self.labelled_entity)

    def select_queries(self, count: int) -> list[MentionQuery]:
        """Return up to `count` queries, each the first mention in its document."""
        mention_counts = np.bincount(self.mention_row)[self.landmarks]
        nodes = select_query_nodes(self.covariance, self.queried_nodes, self.entity_scores, mention_counts, count)
        return [
            MentionQuery(priority, int(self.mentions[self.mention_row.searchsorted(self.landmarks[node])]))
            for priority, node in nodes
        ]

    def assign_clusters(self) -> ClusterAssignments:
        """Propagate the labels over the landmarks, and assign every mention to a cluster."""
        landmark_cluster = self.unsupervised_clusters
        if len(self.labelled_nodes):
            landmark_cluster = propagate_labels(self.entity_scores, landmark_cluster, self.labelled_nodes)
            landmark_cluster[self.labelled_nodes] = self.labelled_entity
        cluster_ids, landmark_cluster = np.unique(landmark_cluster, return_inverse=True)
        if len(cluster_ids) == 1:
            probabilities, cluster = np.ones((self.row_count, 1)), np.zeros(self.row_count, np.int64)
        else:
            probabilities, cluster = self._classify_rows(landmark_cluster)
        rows = np.arange(self.row_count)
        score = probabilities[rows, cluster]
        probabilities[rows, cluster] = -1
        alternative = probabilities.argmax(axis=1)
        return ClusterAssignments(
            cluster=cluster_ids[cluster][self.mention_row],
            score=score[self.mention_row],
            alternative=cluster_ids[alternative][self.mention_row],
            alternative_score=probabilities[rows, alternative].clip(0, score)[self.mention_row],
            entities=self.entities,
        )

    def _classify_rows(self, landmark_cluster: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities [row, cluster], by kernel ridge regression on the landmarks, and each cluster."""
        landmark_count = len(landmark_cluster)
        targets = np.eye(landmark_cluster.max() + 1)[landmark_cluster]
        prior = np.bincount(landmark_cluster) / landmark_count
        inverse = np.linalg.inv(self.similarity + SCORING.l2_penalty * np.eye(landmark_count))
        dual_weights = (inverse @ (targets - prior)).astype(np.float32)
        predictions = np.zeros((self.row_count, len(prior)), np.float32)
        if self.row_count > landmark_count:
            lexical_weights = self.features.lexical.T @ dual_weights
            embedding_weights = self.features.embeddings.T @ dual_weights
            for start in range(0, self.row_count, _DOCUMENT_BATCH_SIZE):
                end = start + _DOCUMENT_BATCH_SIZE
                batch = slice(*self.mention_row.searchsorted([start, end]))
                features = self.encoder.compute_features(self.mentions[batch], self.mention_row[batch] - start)
                predictions[start:end] = (
                    features.lexical @ lexical_weights + features.embeddings @ embedding_weights + prior
                )
        cluster = predictions.argmax(axis=1)
        cluster[self.landmarks] = landmark_cluster
        # For a landmark, use the mean of its target and its leave-one-out prediction.
        predictions[self.landmarks] = targets - dual_weights / inverse.diagonal()[:, None] / 2
        return softmax_rows(SCORING.softmax_scale * predictions), cluster
