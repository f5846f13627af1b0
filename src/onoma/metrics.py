"""Evaluation metrics. The field names of the result classes are the keys that `onoma evaluate` writes."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from statistics import mean
from typing import Any

from onoma.documents import Document, get_group
from onoma.errors import InputError


@dataclass(frozen=True)
class LinkScores:
    """Scores of links. A link is correct if both its span and its entity are.

    Attributes:
        precision: The fraction of predicted links that are correct.
        recall: The fraction of gold links that were predicted.
        f1: The harmonic mean of precision and recall.
        accuracy: Among the gold mentions whose exact span was predicted, the fraction with the correct entity.
        coverage: The fraction of gold mentions whose entity is in the knowledge base.
        gold: The number of gold links.
        found: The number of predicted links.
        correct: The number of correct links.
    """

    precision: float
    recall: float
    f1: float
    accuracy: float
    coverage: float | None
    gold: int
    found: int
    correct: int


@dataclass(frozen=True)
class PairScores:
    """Scores of a set of pairs.

    Attributes:
        precision: The fraction of predicted pairs that are correct.
        recall: The fraction of gold pairs that were predicted.
        f1: The harmonic mean of precision and recall.
        gold: The number of gold pairs.
        found: The number of predicted pairs.
        correct: The number of correct pairs.
    """

    precision: float
    recall: float
    f1: float
    gold: int
    found: int
    correct: int

    @classmethod
    def from_counts(cls, gold: int, predicted: int, correct: int) -> "PairScores":
        f1 = _divide(2 * correct, gold + predicted)
        return cls(_divide(correct, predicted), _divide(correct, gold), f1, gold, predicted, correct)


@dataclass(frozen=True)
class ClusterScores:
    """Scores of a clustering.

    Attributes:
        b_cubed: The F1 of the mean per-item precision and recall.
        v_measure: The harmonic mean of homogeneity and completeness.
        ari: The adjusted Rand index.
        pair_f1: The F1 over pairs of items in the same cluster.
        gold_clusters: The number of gold clusters.
        found_clusters: The number of predicted clusters.
        items: The number of items.
    """

    b_cubed: float
    v_measure: float
    ari: float
    pair_f1: float
    gold_clusters: int
    found_clusters: int
    items: int


@dataclass(frozen=True)
class GroupScores:
    """Scores of one clustering per name.

    Attributes:
        b_cubed: The mean B-cubed F1 over the names.
        v_measure: The mean V-measure.
        ari: The mean adjusted Rand index.
        groups: The scores of each name.
    """

    b_cubed: float
    v_measure: float
    ari: float
    groups: Mapping[str, ClusterScores]


@dataclass(frozen=True)
class TagScores:
    """Scores of categories or tags.

    Attributes:
        accuracy: The fraction of items whose whole set of tags is correct.
        macro_f1: The mean F1 over the gold tags.
        micro_f1: The F1 over all (item, tag) pairs.
        items: The number of gold items.
    """

    accuracy: float
    macro_f1: float
    micro_f1: float
    items: int


def pair_documents(gold: Iterable[Document], predicted: Iterable[Document]) -> list[tuple[Document, Document]]:
    """Pair each gold document with the predicted one of the same id. Repeated ids are paired in order."""
    unpaired: dict[str, list[Document]] = {}
    for document in reversed(list(predicted)):
        unpaired.setdefault(str(document.id), []).append(document)
    pairs = []
    for document in gold:
        if not unpaired.get(str(document.id)):
            raise InputError(f"The gold document {document.id!r} has no prediction. Run the task on the gold file.")
        prediction = unpaired[str(document.id)].pop()
        if prediction.text != document.text:
            raise InputError(f"The text of document {document.id!r} differs from the gold text. Check the files.")
        pairs.append((document, prediction))
    return pairs


def score_links(
    pairs: Sequence[tuple[Document, Document]], canonicalize: Callable[[str], Any] | None = None
) -> LinkScores:
    """Score (gold, predicted) documents. `canonicalize` resolves an id in the knowledge base, or returns None."""

    def resolve_entity(entity: Any) -> Any:
        canonical = canonicalize(entity) if canonicalize and isinstance(entity, str) else None
        return entity if canonical is None else canonical

    gold_count = predicted_count = correct_count = detected_count = covered_count = 0
    for gold, predicted in pairs:
        labels = {link[:2]: link.entity for link in gold.links if isinstance(link.entity, str) or link.entity is True}
        unlabelled_spans = {link[:2] for link in gold.links if link.entity is not None} - labels.keys()
        ranges = gold.scored
        predictions = {
            link[:2]: link.entity
            for link in predicted.links
            if link[:2] in labels
            or (link[:2] not in unlabelled_spans and any(start <= link.start < end for start, end in ranges))
        }
        gold_count += len(labels)
        predicted_count += sum(isinstance(entity, str) for entity in predictions.values())
        for span, entity in labels.items():
            detected_count += span in predictions
            correct_count += isinstance(predictions.get(span), str) and (
                entity is True or resolve_entity(predictions[span]) == resolve_entity(entity)
            )
            covered_count += entity is True or (canonicalize is not None and canonicalize(entity) is not None)
    return LinkScores(
        precision=_divide(correct_count, predicted_count),
        recall=_divide(correct_count, gold_count),
        f1=_divide(2 * correct_count, predicted_count + gold_count),
        accuracy=_divide(correct_count, detected_count),
        coverage=None if canonicalize is None else _divide(covered_count, gold_count),
        gold=gold_count,
        found=predicted_count,
        correct=correct_count,
    )


def score_pairs(gold: Set[Any], predicted: Set[Any]) -> PairScores:
    """Score a predicted set against the gold set."""
    return PairScores.from_counts(len(gold), len(predicted), len(gold & predicted))


def score_clusters(gold: Sequence[Hashable], predicted: Sequence[Hashable]) -> ClusterScores:
    """Score a clustering. Both sequences give the cluster of each item."""
    item_count = len(gold)
    overlaps, gold_sizes, predicted_sizes = (
        Counter(zip(gold, predicted, strict=True)),
        Counter(gold),
        Counter(predicted),
    )

    def count_pairs(sizes: Counter[Any]) -> int:
        return sum(math.comb(size, 2) for size in sizes.values())

    def compute_entropy(sizes: Counter[Any]) -> float:
        return sum(size / item_count * math.log(item_count / size) for size in sizes.values())

    precision = _divide(sum(n**2 / predicted_sizes[cluster] for (_, cluster), n in overlaps.items()), item_count)
    recall = _divide(sum(n**2 / gold_sizes[cluster] for (cluster, _), n in overlaps.items()), item_count)
    pairs = PairScores.from_counts(count_pairs(gold_sizes), count_pairs(predicted_sizes), count_pairs(overlaps))
    expected_correct = _divide(pairs.gold * pairs.found, math.comb(item_count, 2))
    max_excess = (pairs.gold + pairs.found) / 2 - expected_correct
    entropy_sum = compute_entropy(gold_sizes) + compute_entropy(predicted_sizes)
    return ClusterScores(
        b_cubed=_divide(2 * precision * recall, precision + recall),
        v_measure=2 * (entropy_sum - compute_entropy(overlaps)) / entropy_sum if entropy_sum else 1.0,
        ari=(pairs.correct - expected_correct) / max_excess if max_excess else 1.0,
        pair_f1=pairs.f1,
        gold_clusters=len(gold_sizes),
        found_clusters=len(predicted_sizes),
        items=item_count,
    )


def score_groups(pairs: Sequence[tuple[Document, Document]]) -> GroupScores:
    """Score the clusters of each name. A gold mention without a predicted entity counts as a singleton cluster."""
    assignments: dict[str, list[tuple[Hashable, Hashable]]] = {}
    for index, (gold, predicted) in enumerate(pairs):
        entities = {link[:2]: link.entity for link in predicted.links if isinstance(link.entity, str)}
        for link in gold.links:
            if isinstance(link.entity, str):
                cluster = entities.get(link[:2], (index, link.start, link.end))
                assignments.setdefault(get_group(link), []).append((link.entity, cluster))
    if not assignments:
        raise InputError("The gold documents have no link with an entity. Check the order of the files.")
    groups = {name: score_clusters(*zip(*items, strict=True)) for name, items in assignments.items()}
    return GroupScores(
        b_cubed=mean(scores.b_cubed for scores in groups.values()),
        v_measure=mean(scores.v_measure for scores in groups.values()),
        ari=mean(scores.ari for scores in groups.values()),
        groups=groups,
    )


def score_tags(gold: Set[tuple[Hashable, str]], predicted: Set[tuple[Hashable, str]]) -> TagScores:
    """Score sets of (item, tag) pairs. Predictions for items that are not in `gold` are ignored."""
    items = {item for item, _ in gold}
    predicted = {pair for pair in predicted if pair[0] in items}
    gold_counts, predicted_counts, correct_counts = (
        Counter(tag for _, tag in pairs) for pairs in (gold, predicted, gold & predicted)
    )
    f1_scores = [2 * correct_counts[tag] / (n + predicted_counts[tag]) for tag, n in sorted(gold_counts.items())]
    incorrect_items = {item for item, _ in gold ^ predicted}
    return TagScores(
        accuracy=_divide(len(items - incorrect_items), len(items)),
        macro_f1=_divide(sum(f1_scores), len(f1_scores)),
        micro_f1=score_pairs(gold, predicted).f1,
        items=len(items),
    )


def _divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0
