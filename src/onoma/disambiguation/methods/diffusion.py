"""Colour diffusion and its supervised sampling step (Ghoorchian, Rahimian and Girdzijauskas, section IV).

Each document is a clique of its context words and mentions. The cliques are never materialized: sums over neighbours
are computed through the documents, and each vertex or document keeps only its strongest colours.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from onoma import defaults
from onoma.disambiguation.assignments import ClusterAssignments, MentionQuery
from onoma.disambiguation.corpus import CONTEXT_WINDOW_SIZE, Corpus
from onoma.disambiguation.mentions import MentionLabels
from onoma.text.sparse_top_k import TopKSearch

_ATTACHMENT_TOLERANCE = 1e-9  # An attachment that equals `alpha` up to rounding reaches it.
_MIN_AMOUNT = 1e-6  # A smaller amount of colour is rounding error.


@dataclass(frozen=True)
class DiffusionParameters:
    """Tuned values of the diffusion and sampling that the paper does not define.

    Attributes:
        max_context_zipf: Without a spaCy pipeline, words below this Zipf frequency are context words.
        max_colours: The number of colours that a vertex or document keeps.
        max_rounds: The maximum number of rounds.
        stable_change_fraction: A round is stable if a smaller fraction of the vertices change their dominant colour.
        stable_round_count: The number of consecutive stable rounds that end the diffusion. Colour accumulates for
            several rounds before any vertex changes.
        sample_count_offset: Added to a cluster's sample count in the priority, so that unsampled clusters come first.
        unlabelled_score: The score of a cluster without labels.
    """

    max_context_zipf: float = 5.5
    max_colours: int = 24
    max_rounds: int = 75
    stable_change_fraction: float = 0.001
    stable_round_count: int = 8
    sample_count_offset: float = 0.01
    unlabelled_score: float = 0.5


PARAMETERS = DiffusionParameters()


@dataclass(frozen=True)
class Diffusion:
    """The diffusion process, with the paper's parameters.

    Attributes:
        alpha: The attachment from which a vertex is interior.
        gamma: The fraction of its dominant colour that a vertex keeps.
        delta: The fraction of its colour's repository that an interior vertex receives.
    """

    alpha: float = defaults.DIFFUSION_ALPHA
    gamma: float = defaults.DIFFUSION_GAMMA
    delta: float = defaults.DIFFUSION_DELTA

    def colour_mentions(self, corpus: Corpus, mentions: np.ndarray) -> np.ndarray:
        """Return the final colour of each of `mentions`, by diffusion on the graph of their contexts."""
        return self.compute_dominant_colours(_build_incidence_matrix(corpus, mentions))[: len(mentions)]

    def compute_dominant_colours(self, incidence: csr_array) -> np.ndarray:
        """Return each vertex's final dominant colour. `incidence` is [document, vertex], with no empty column."""
        graph = _CliqueGraph(incidence)
        colour_count, vertex_count = incidence.shape  # Each document starts with a colour of its own.
        vertices = np.arange(vertex_count)
        amounts = graph.vertex_documents.copy()  # [vertex, colour]
        repository = np.zeros(colour_count)
        dominant = np.full(vertex_count, -1)
        stable_rounds = 0
        for _ in range(PARAMETERS.max_rounds):
            previous, dominant = dominant, (amounts + graph.sum_neighbours(amounts)).argmax(axis=1)
            is_stable = np.mean(previous != dominant) < PARAMETERS.stable_change_fraction
            stable_rounds = stable_rounds + 1 if is_stable else 0
            if stable_rounds == PARAMETERS.stable_round_count:
                break
            is_interior = graph.compute_attachment(dominant) >= self.alpha - _ATTACHMENT_TOLERANCE
            entry_vertex = vertices.repeat(np.diff(amounts.indptr))
            is_dominant = amounts.indices == dominant[entry_vertex]
            # Interior vertices move their other colours to the repository, and receive their dominant one from it.
            is_deposited = is_interior[entry_vertex] & ~is_dominant
            repository += np.bincount(amounts.indices[is_deposited], amounts.data[is_deposited], colour_count)
            recipient_counts = np.bincount(dominant[is_interior], minlength=colour_count)
            withdrawal = repository * np.minimum(self.delta, 1 / recipient_counts.clip(1))
            repository -= withdrawal * recipient_counts
            retained = np.bincount(entry_vertex[is_dominant], self.gamma * amounts.data[is_dominant], vertex_count)
            retained = retained + withdrawal[dominant] * is_interior
            # A colour that is dominant nowhere cannot become dominant again, and is dropped.
            is_active = np.bincount(dominant, minlength=colour_count)[amounts.indices] > 0
            sent_fraction = np.where(is_dominant, 1 - self.gamma, ~is_deposited & is_active)
            amounts.data *= sent_fraction / graph.degree[entry_vertex].clip(1)
            amounts = csr_array((retained, (vertices, dominant)), amounts.shape) + graph.sum_neighbours(amounts)
        return dominant


class _CliqueGraph:
    """The multigraph in which two vertices have one edge for each document that contains both."""

    def __init__(self, incidence: csr_array) -> None:
        self.incidence = incidence
        self.vertex_documents = incidence.T.tocsr()
        self.document_counts = self.vertex_documents.sum(axis=1)
        self.degree = self.vertex_documents @ incidence.sum(axis=1) - self.document_counts

    def sum_neighbours(self, amounts: csr_array) -> csr_array:
        """Return the sum of `amounts` [vertex, colour] over each vertex's neighbours."""
        amounts.eliminate_zeros()
        clique_sums = _multiply_truncated(self.vertex_documents, _multiply_truncated(self.incidence, amounts))
        sums = clique_sums - diags_array(self.document_counts) @ amounts
        sums.data[sums.data < _MIN_AMOUNT] = 0
        sums.eliminate_zeros()
        return sums.tocsr()

    def compute_attachment(self, dominant: np.ndarray) -> np.ndarray:
        """Return the fraction of each vertex's neighbours that have its `dominant` colour (equation 3)."""
        document, vertex = self.incidence.nonzero()
        keys = document * len(self.incidence.indptr) + dominant[vertex]
        _, key_index, key_counts = np.unique(keys, return_inverse=True, return_counts=True)
        return np.bincount(vertex, key_counts[key_index] - 1, len(dominant)) / self.degree.clip(1)


def _multiply_truncated(left: csr_array, right: csr_array) -> csr_array:
    """Return `left @ right` with only the `max_colours` largest entries of each row."""
    colour, amount = TopKSearch.from_matrices(left, right.T).find_nearest(min(PARAMETERS.max_colours, right.shape[1]))
    is_valid = colour >= 0
    return csr_array((amount[is_valid], (np.nonzero(is_valid)[0], colour[is_valid])), (left.shape[0], right.shape[1]))


def _build_incidence_matrix(corpus: Corpus, mentions: np.ndarray) -> csr_array:
    """Return the matrix [document, vertex]. The vertices are `mentions`, followed by their context words."""
    document = np.unique(corpus.mention_document[mentions], return_inverse=True)[1]
    mention_index, token, _ = corpus.find_context_tokens(mentions, CONTEXT_WINDOW_SIZE)
    if corpus.is_noun is None:
        is_context = corpus.zipf_frequency[corpus.token_word[token]] < PARAMETERS.max_context_zipf
    else:
        is_context = corpus.is_noun[token]
    word = np.unique(corpus.token_word[token[is_context]], return_inverse=True)[1]
    rows = np.append(document, document[mention_index[is_context]])
    columns = np.append(np.arange(len(mentions)), len(mentions) + word)
    return csr_array((np.ones(len(rows), np.float32), (rows, columns))).sign()


def sample_queries(
    mentions: np.ndarray, colour: np.ndarray, labels: MentionLabels, min_cluster_fraction: float
) -> list[MentionQuery]:
    """Return the unlabelled `mentions` of the clusters above `min_cluster_fraction`, in a fixed random order.

    Their priorities distribute the queries over the clusters in proportion to size.
    """
    sizes = np.bincount(colour)
    sample_counts = Counter(colour[np.isin(mentions, list(labels))].tolist())
    queries = []
    for index in np.random.default_rng(0).permutation(len(mentions)).tolist():
        cluster = colour[index]
        if sizes[cluster] > min_cluster_fraction * len(mentions) and mentions[index] not in labels:
            priority = sizes[cluster] / (sample_counts[cluster] + PARAMETERS.sample_count_offset)
            queries.append(MentionQuery(priority, int(mentions[index])))
            sample_counts[cluster] += 1
    return queries


def merge_labelled_clusters(mentions: np.ndarray, colour: np.ndarray, labels: MentionLabels) -> ClusterAssignments:
    """Give each cluster the majority entity of its `labels`. Its score is the smoothed fraction that agree."""
    label_counts: dict[int, Counter[str]] = {}
    for mention, mention_colour in zip(mentions.tolist(), colour.tolist(), strict=True):
        if (entity := labels.get(mention)) is not None:
            label_counts.setdefault(mention_colour, Counter())[entity] += 1
    entities = list(dict.fromkeys(counts.most_common(1)[0][0] for counts in label_counts.values()))
    colour_cluster = len(entities) + np.arange(colour.max() + 1)
    colour_score = np.full(colour.max() + 1, PARAMETERS.unlabelled_score)
    for labelled_colour, counts in label_counts.items():
        ((entity, count),) = counts.most_common(1)
        colour_cluster[labelled_colour] = entities.index(entity)
        colour_score[labelled_colour] = (count + PARAMETERS.unlabelled_score) / (counts.total() + 1)
    cluster = colour_cluster[colour]
    return ClusterAssignments(cluster, colour_score[colour], cluster, np.zeros(len(cluster)), entities)
