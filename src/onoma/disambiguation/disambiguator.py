"""`Disambiguator`, which clusters the mentions of a name by the entity that they refer to."""

import heapq
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from onoma import defaults
from onoma.active_learning import build_query_documents, to_query
from onoma.disambiguation.assignments import ClusterAssignments, MentionQuery
from onoma.disambiguation.cluster_keywords import select_cluster_keywords
from onoma.disambiguation.clustering import NameClusterer
from onoma.disambiguation.context_features import ContextEncoder
from onoma.disambiguation.corpus import Corpus
from onoma.disambiguation.mentions import MentionLabels, align_labels, select_mentions
from onoma.disambiguation.methods.diffusion import Diffusion, merge_labelled_clusters, sample_queries
from onoma.documents import Alternative, Document, DocumentLike, Link, batch_by_size, round_scores
from onoma.errors import InputError, import_extra, require_choice, require_fraction, require_positive
from onoma.io.streams import Location
from onoma.parallel import Shared, open_pool
from onoma.progress import track_progress

METHODS = ("default", "diffusion")
_MENTIONS_PER_SHARD = 1000
_MIN_ALTERNATIVE_SCORE = 0.05  # A second-best cluster with a lower score is not reported.


class _Prediction(NamedTuple):
    """The output for one mention."""

    entity: str | None
    score: float
    alternatives: tuple[Alternative, ...]
    keywords: str

    def apply_to(self, link: Link) -> Link:
        fields = {**(link.fields or {}), "label": self.keywords}
        return Link(link.start, link.end, link.mention, self.entity, self.score, self.alternatives, fields)


_GroupResult = tuple[list[_Prediction], list[MentionQuery]]


@dataclass(frozen=True)
class _ClusteringTask:
    """The state that workers share to cluster the mentions of any name."""

    corpus: Corpus
    labels: MentionLabels
    encoder: ContextEncoder | None  # None selects diffusion
    diffusion: Diffusion
    joint_colours: np.ndarray | None  # [mention], if one diffusion ran on all names
    min_cluster_fraction: float

    def cluster_group(self, mentions: np.ndarray, query_count: int) -> _GroupResult:
        """Return a prediction for each of the `mentions` of one name, and queries unless `query_count` is 0."""
        if self.encoder:
            clusterer = NameClusterer(self.encoder, mentions, self.labels)
            assignments = clusterer.assign_clusters()
            queries = clusterer.select_queries(query_count) if query_count else []
        else:
            if self.joint_colours is None:
                colour = self.diffusion.colour_mentions(self.corpus, mentions)
            else:
                colour = self.joint_colours[mentions]
            assignments = merge_labelled_clusters(mentions, colour, self.labels)
            queries = sample_queries(mentions, colour, self.labels, self.min_cluster_fraction) if query_count else []
        return self._build_predictions(mentions, assignments), queries

    def _build_predictions(self, mentions: np.ndarray, assignments: ClusterAssignments) -> list[_Prediction]:
        """Return each mention's prediction. Unlabelled clusters get ids such as 'apple#1', in descending size."""
        clusters, cluster_index, sizes = np.unique(assignments.cluster, return_inverse=True, return_counts=True)
        name = self.corpus.group_names[self.corpus.mention_group[mentions[0]]]
        labelled_ids = set(self.labels.values())
        new_ids = (entity for number in itertools.count(1) if (entity := f"{name}#{number}") not in labelled_ids)
        entity_ids = dict(enumerate(assignments.entities))
        for cluster in clusters[(-sizes).argsort(kind="stable")].tolist():
            if cluster not in entity_ids:
                entity_ids[cluster] = next(new_ids)
        cluster_keywords = select_cluster_keywords(self.corpus, mentions, cluster_index)
        keywords = dict(zip(map(entity_ids.get, clusters.tolist()), cluster_keywords, strict=True))
        predictions = []
        for mention, cluster, score, alternative, alternative_score in zip(
            mentions.tolist(),
            assignments.cluster.tolist(),
            round_scores(assignments.score).tolist(),
            assignments.alternative.tolist(),
            round_scores(assignments.alternative_score).tolist(),
            strict=True,
        ):
            if mention in self.labels:
                predictions.append(_Prediction(self.labels[mention], 1.0, (), keywords.get(self.labels[mention], "")))
                continue
            has_alternative = alternative_score >= _MIN_ALTERNATIVE_SCORE and alternative in entity_ids
            alternatives = (Alternative(entity_ids[alternative], alternative_score),) if has_alternative else ()
            predictions.append(_Prediction(entity_ids[cluster], score, alternatives, keywords[entity_ids[cluster]]))
        return predictions


def _cluster_shard(task: Shared[_ClusteringTask], query_count: int, groups: list[np.ndarray]) -> list[_GroupResult]:
    with threadpool_limits(1):  # The rounding of BLAS results depends on the thread count.
        return [task.get().cluster_group(mentions, query_count) for mentions in groups]


class Disambiguator:
    """Clusters the mentions of each name by their contexts, and infers the number of entities.

    Args:
        name: One or more names to find in the texts.
        spans: Take the mentions from each document's `links`. With `name`, only the links of those names are used.
        method: 'default', or the paper's 'diffusion'.
        vectors: The word vectors of the default method: a word2vec or GloVe file, or a model2vec directory or hub name.
        alpha: Diffusion: the attachment from which a vertex is interior, from 0 to 1.
        gamma: Diffusion: the fraction of its dominant colour that a vertex keeps.
        delta: Diffusion: the fraction of its colour's repository that an interior vertex receives.
        jointly: Diffusion: use one graph for all names.
        least_cluster: Diffusion: `ask` samples the clusters that exceed this fraction of a name's mentions.
        spacy: Diffusion: a spaCy model or its directory, whose nouns and named entities are the context words.
        workers: The number of worker processes. It does not affect the result.
        cluster: The address of a Dask scheduler to run on.

    Raises:
        InputError: A parameter is invalid.

    Examples:
        >>> texts = ["Kim sings in a band.", "The band hired Kim to sing."]
        >>> [document.links[0].entity for document in onoma.Disambiguator("Kim").disambiguate(texts)]
        ['kim#1', 'kim#1']
    """

    def __init__(
        self,
        name: str | Sequence[str] = (),
        *,
        spans: bool = False,
        method: str = defaults.METHOD,
        vectors: Location = defaults.VECTORS,
        alpha: float = defaults.DIFFUSION_ALPHA,
        gamma: float = defaults.DIFFUSION_GAMMA,
        delta: float = defaults.DIFFUSION_DELTA,
        jointly: bool = False,
        least_cluster: float = defaults.DIFFUSION_MIN_CLUSTER_FRACTION,
        spacy: str | None = None,
        workers: int = defaults.WORKERS,
        cluster: str | None = None,
    ) -> None:
        require_choice("method", method, METHODS)
        require_fraction("alpha", alpha)
        require_fraction("gamma", gamma)
        require_fraction("delta", delta)
        require_fraction("least_cluster", least_cluster)
        if method == "default" and (jointly or spacy):
            raise InputError("`jointly` and `spacy` require `method='diffusion'`. Pass it, or omit them.")
        self.names = [name] if isinstance(name, str) else list(name)
        self.spans = spans
        self.method = method
        self.vectors = str(vectors)
        self.diffusion = Diffusion(alpha, gamma, delta)
        self.jointly = jointly
        self.min_cluster_fraction = least_cluster
        self.spacy = spacy
        self.workers = workers
        self.cluster = cluster

    def disambiguate(self, documents: Iterable[DocumentLike], *, labels: Iterable[DocumentLike] = ()) -> list[Document]:
        """Cluster the mentions in `documents`.

        Args:
            documents: Strings, dicts or Documents.
            labels: Documents whose links have entities. They are matched to `documents` by id, text and span.

        Returns:
            The documents with a link per mention. Its entity comes from `labels`, or is an id such as 'apple#1'.

        Raises:
            InputError: Neither `name` nor `spans` is set, or a document or label is invalid.
        """
        return self._cluster_documents(documents, labels, 0)[0]

    def ask(
        self, documents: Iterable[DocumentLike], count: int, *, labels: Iterable[DocumentLike] = ()
    ) -> list[Document]:
        """Select the most informative mentions to label.

        Args:
            documents: Strings, dicts or Documents.
            count: The maximum total number of mentions.
            labels: Existing labels, whose mentions are not selected again.

        Returns:
            Documents with unlabelled links, each of which lists its most probable clusters as `alternatives`.

        Raises:
            InputError: Neither `name` nor `spans` is set, or `count`, a document or a label is invalid.
        """
        require_positive("ask", count)
        results, queries = self._cluster_documents(documents, labels, count)
        links = [(index, link) for index, document in enumerate(results) for link in document.links]
        selected = [links[query.mention] for query in heapq.nlargest(count, queries, key=lambda query: query.priority)]
        return build_query_documents(dict(enumerate(results)), [(index, to_query(link)) for index, link in selected])

    def _cluster_documents(
        self, documents: Iterable[DocumentLike], labels: Iterable[DocumentLike], query_count: int
    ) -> tuple[list[Document], list[MentionQuery]]:
        """Return the documents with their predictions, and the candidate queries of all names."""
        selected = select_mentions(map(Document.coerce, documents), self.names, self.spans)
        mention_labels = align_labels(selected, map(Document.coerce, labels))
        if not any(document.links for document in selected):
            return selected, []
        task = self._create_task(selected, mention_labels)
        groups = task.corpus.group_mentions()
        shards = list(batch_by_size(groups, len, _MENTIONS_PER_SHARD))
        predictions: dict[int, _Prediction] = {}
        queries: list[MentionQuery] = []
        with open_pool(min(self.workers, len(shards)), self.cluster) as pool, pool.share(task) as shared_task:
            shard_results = pool.map(partial(_cluster_shard, shared_task, query_count), shards)
            group_results = itertools.chain.from_iterable(track_progress(shard_results, "Clustering", len(shards)))
            for mentions, (group_predictions, group_queries) in zip(groups, group_results, strict=True):
                predictions.update(zip(mentions.tolist(), group_predictions, strict=True))
                queries += group_queries
        mention_indices = itertools.count()
        results = [
            document.with_links(predictions[next(mention_indices)].apply_to(link) for link in document.links)
            for document in selected
        ]
        return results, queries

    def _create_task(self, documents: Sequence[Document], labels: MentionLabels) -> _ClusteringTask:
        corpus = Corpus.from_documents(documents, _load_spacy_pipeline(self.spacy) if self.spacy else None)
        joint_colours = None
        if self.jointly:
            joint_colours = self.diffusion.colour_mentions(corpus, np.arange(corpus.mention_count))
        encoder = ContextEncoder.from_corpus(corpus, self.vectors) if self.method == "default" else None
        return _ClusteringTask(corpus, labels, encoder, self.diffusion, joint_colours, self.min_cluster_fraction)


def _load_spacy_pipeline(name: str) -> Any:
    try:
        return import_extra("spacy", "spacy").load(name)
    except OSError as error:
        raise InputError(f"spaCy cannot load {name!r}. Set `spacy` to an installed model or its directory.") from error
