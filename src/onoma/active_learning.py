"""Active learning, shared by all tasks: selects the items whose labels are most informative."""

import heapq
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from onoma.documents import UNANSWERED, Alternative, Document, Link
from onoma.errors import InputError, require_positive

SHORTLIST_FACTOR = 30  # Diversity is optimized among this many candidates per requested query.
_CANDIDATES_PER_QUERY = 100  # Bounds memory: only this many of the most uncertain links are kept per query.
_SAME_GROUP_DECAY = 0.25  # Multiplies the score of a row each time that another of its group is selected.
_DISTANCE_OFFSET = 0.3  # Added to the distance from the selected rows, so that a duplicate keeps some of its score.
_MIN_PEAK, _MAX_PEAK = 0.2, 0.8  # The range of the score at which uncertainty is highest.
_STD_EPSILON = 1e-6  # Avoids division by zero for a constant feature.
_SCORE_EPSILON = 1e-9  # Lets distance rank the rows whose score is 0.


class UncertainLink(NamedTuple):
    """A candidate query: a predicted link, with its uncertainty and the features that measure its diversity."""

    uncertainty: float
    document_index: int
    document: Document
    query: Link
    features: np.ndarray

    @classmethod
    def from_link(
        cls, link: Link, threshold: float, document_index: int, document: Document, features: np.ndarray
    ) -> "UncertainLink":
        """Score a link. Uncertainty peaks midway between 0.5 and `threshold`, where a label can change a decision."""
        peak, score = min(max((threshold + 0.5) / 2, _MIN_PEAK), _MAX_PEAK), link.score or 0.0
        uncertainty = (score / peak) ** (2 * peak) * ((1 - score) / (1 - peak)) ** (2 - 2 * peak)
        return cls(uncertainty, document_index, document, to_query(link), features.copy())


class QueryDocuments(list[Document]):
    """Documents with unlabelled links. `ranking` lists the links best first, each with its key in `sources`."""

    sources: Mapping[int, Document]
    ranking: list[tuple[int, Link]]


def collect_labels(documents: Iterable[Document]) -> list[Any]:
    """Return the entity of every labelled link. Raise InputError if there is none, or if two contradict each other."""
    labels, entities = [], dict[tuple[str, str, int, int], Any]()
    for document in documents:
        for link in document.links:
            if link.entity is UNANSWERED:
                continue
            labels.append(link.entity)
            earlier = entities.setdefault((str(document.id), document.text, link.start, link.end), link.entity)
            # True means any entity, so it contradicts only null.
            if earlier != link.entity and (None in (earlier, link.entity) or True not in (earlier, link.entity)):
                raise InputError(f"The labels assign two entities to {link.mention!r} in {document.id!r}. Delete one.")
    if not labels:
        raise InputError('The documents contain no labels. Give links an "entity": an id, or null for no entity.')
    return labels


def to_query(link: Link) -> Link:
    """Return the link without a label. Its predicted entity becomes the first of the `alternatives`."""
    alternatives = (Alternative(str(link.entity), link.score or 0), *link.alternatives)
    return link._replace(entity=UNANSWERED, alternatives=alternatives)


def select_link_queries(candidates: Iterable[UncertainLink], count: int) -> QueryDocuments:
    """Return documents that hold up to `count` unlabelled links in total."""
    require_positive("ask", count)
    links = heapq.nlargest(count * _CANDIDATES_PER_QUERY, candidates, key=lambda link: link.uncertainty)
    if not links:
        return build_query_documents({}, [])
    name_ids = np.unique([link.query.mention.casefold() for link in links], return_inverse=True)[1]
    document_frequency = np.bincount(np.unique([name_ids, [link.document_index for link in links]], axis=1)[0])
    # A label for a name that recurs across documents applies to more than one mention.
    scores = np.array([link.uncertainty for link in links]) * np.sqrt(document_frequency[name_ids])
    rows = select_diverse_rows(scores, np.array([link.features for link in links]), name_ids, count)
    selected = [links[row] for row in rows]
    return build_query_documents(
        {link.document_index: link.document for link in selected},
        [(link.document_index, link.query) for link in selected],
    )


def select_diverse_rows(scores: np.ndarray, features: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Greedily select up to `count` rows that have high `scores` and are distant from the rows already selected.

    Rows with the same value in `groups`, such as mentions of one name, count as similar whatever their `features`.
    """
    rows = np.argsort(-scores, kind="stable")[: count * SHORTLIST_FACTOR]
    if not len(rows):
        return rows
    points = features[rows].astype(np.float32)
    points = (points - points.mean(axis=0)) / (points.std(axis=0) + _STD_EPSILON) / np.sqrt(2 * points.shape[1])
    priority, distance, selected = scores[rows] + _SCORE_EPSILON, np.ones(len(rows)), []
    for _ in range(min(count, len(rows))):
        best = int(np.argmax(priority * (_DISTANCE_OFFSET + distance)))
        selected.append(rows[best])
        distance = np.minimum(distance, np.linalg.norm(points - points[best], axis=1))
        priority[groups[rows] == groups[rows[best]]] *= _SAME_GROUP_DECAY
        priority[best] = -np.inf
    return np.array(selected)


def build_query_documents(documents: Mapping[int, Document], queries: Iterable[tuple[int, Link]]) -> QueryDocuments:
    """Return the documents that have `queries`, in index order, with only the queried spans marked as `scored`."""
    ranking = list(queries)
    links_by_document: dict[int, list[Link]] = {}
    for index, link in sorted(ranking, key=lambda query: (query[0], query[1][:2])):
        links_by_document.setdefault(index, []).append(link)
    result = QueryDocuments(
        Document(
            documents[index].text,
            tuple(links),
            documents[index].id,
            {**documents[index].fields, "scored": [[link.start, link.end] for link in links]},
        )
        for index, links in links_by_document.items()
    )
    result.sources, result.ranking = documents, ranking
    return result
