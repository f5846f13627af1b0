"""Matching by review distance (paper, section 5), with stable marriage and Ricochet's Sequential Rippling (5.4)."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from onoma.boosting import sigmoid
from onoma.errors import InputError
from onoma.matching.blocking import decode_pairs, encode_pairs, find_field_candidates
from onoma.matching.clustering import LABELLED_SCORE, Adjacency
from onoma.matching.comparison import ComparedPairs
from onoma.matching.measures import EDIT_SIMILARITY, PRESENT
from onoma.matching.methods.distances import Distances
from onoma.matching.model import MatchModel
from onoma.matching.pipeline import EPSILON, MatchProblem, MatchSolution, classify_pairs, run_default_method
from onoma.matching.reviews import compute_review_log_odds
from onoma.matching.training import DesignMatrix

MAX_PAIRS = 50_000_000
_NEIGHBOUR_COUNT = 8  # Candidates per record, by the lower bound of the distance.
_BASELINE_EDIT_SIMILARITY = 0.1  # Subtracted from the edit similarity, because unrelated words share some letters.

_PairValues = tuple[np.ndarray, np.ndarray, np.ndarray]  # The left record, right record and a value of each pair.


class _ReviewedRecords:
    """The records that have review words, with lower bounds on the distances from the left ones to the right ones."""

    def __init__(self, problem: MatchProblem, distances: Distances) -> None:
        records = problem.records
        self.distances = distances
        self.has_words = np.diff(distances.documents.indptr) > 0
        self.indices = np.flatnonzero(self.has_words)
        self.left = self.indices[self.indices < records.left_count]
        self.right = self.indices[records.is_single_table | (self.indices >= records.left_count)]
        self.lower_bounds = self.compute_lower_bounds(self.left, self.right)

    def compute_lower_bounds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the bounds between the records `rows` and `columns`; infinity for a record with itself."""
        if len(rows) * len(columns) > MAX_PAIRS:
            raise InputError(
                f"The paper's methods compare all pairs, up to {MAX_PAIRS:,}, but these records form "
                f"{len(rows) * len(columns):,}. Omit `method`, or match the records in groups."
            )
        if not len(rows) or not len(columns):
            raise InputError("The reviews of one table contain no word that distinguishes records. Omit `method`.")
        return np.where(rows[:, None] == columns, np.inf, self.distances.compute_lower_bounds(rows, columns))

    def find_nearest_pairs(self) -> np.ndarray:
        """Return the distinct pair keys of each record's nearest neighbours by lower bound."""
        nearest_right = self.lower_bounds.argsort(axis=1, kind="stable")[:, :_NEIGHBOUR_COUNT]
        nearest_left = self.lower_bounds.argsort(axis=0, kind="stable")[:_NEIGHBOUR_COUNT]
        forward_keys = encode_pairs(self.left[:, None], self.right[nearest_right])
        backward_keys = encode_pairs(self.left[nearest_left], self.right)
        keys = np.unique(np.concatenate((forward_keys, backward_keys), axis=None))
        return keys[np.not_equal(*decode_pairs(keys))]

    def compute_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the exact distance of each pair; NaN if either record has no review words."""
        distances = np.full(len(left), np.nan)
        is_valid = self.has_words[left] & self.has_words[right]
        distances[is_valid] = self.distances.compute_distances(left[is_valid], right[is_valid])
        return distances


def run_distance_method(problem: MatchProblem, distances: Distances, method: str) -> MatchSolution:
    """Match records by the `distances` of their reviews, combined with their fields if they share any."""
    reviewed = _ReviewedRecords(problem, distances)
    if problem.records.shared_field_count:
        return _match_with_fields(problem, reviewed, method)
    if problem.model and (problem.model.method != method or problem.model.distance is None):
        raise InputError(f"The model was not trained for `method={method!r}` on reviews only. Retrain it.")
    # The number of matches comes from the default method, because distances estimate it poorly.
    estimate = run_default_method(replace(problem, model=None, threshold=None))
    match_count = int(np.sum(estimate.log_odds >= 0))
    max_distance = _select_max_distance(problem, reviewed)
    if estimate.duplicates == "none":
        left, right, distance = _match_one_to_one(problem, reviewed, match_count, max_distance)
        if max_distance is None:
            max_distance = distance.max(initial=0)
    else:
        if max_distance is None:
            nearest_distances = reviewed.compute_distances(*decode_pairs(reviewed.find_nearest_pairs()))
            max_distance = np.sort(np.append(nearest_distances, 0))[match_count]
        left, right, distance = _find_pairs_within(reviewed, max_distance)
    # The similarity of section 5.4.2 is 1 / (1 + distance), whose log-odds are -log(distance).
    left, right, log_odds = _apply_labels(problem, left, right, -np.log(np.maximum(distance, EPSILON)))
    is_edge = log_odds > -LABELLED_SCORE
    cluster = cluster_by_rippling(left[is_edge], right[is_edge], sigmoid(log_odds[is_edge]), len(problem.records))
    model = MatchModel(method, {}, float(max_distance))
    return MatchSolution(left, right, log_odds, cluster, estimate.duplicates, model)


def _select_max_distance(problem: MatchProblem, reviewed: _ReviewedRecords) -> float | None:
    """Return the distance threshold from `threshold`, else the most accurate one on the labels, else the model's."""
    if problem.threshold is not None:
        return 1 / max(problem.threshold, EPSILON) - 1
    left, right, is_match = problem.labels
    distance = reviewed.compute_distances(left, right)
    order = distance.argsort(kind="stable")[: np.count_nonzero(np.isfinite(distance))]
    if len(set(is_match[order].tolist())) < 2:
        return problem.model.distance if problem.model else None
    last_accepted = np.argmax(np.where(is_match[order], 1, -1).cumsum())
    return float(distance[order][last_accepted : last_accepted + 2].mean())


def _match_one_to_one(
    problem: MatchProblem, reviewed: _ReviewedRecords, match_count: int, max_distance: float | None
) -> _PairValues:
    """Return the unlabelled pairs of the stable matching up to `max_distance` or, without one, up to `match_count`."""
    left, right, is_match = problem.labels
    lower_bounds = reviewed.lower_bounds.copy()
    lower_bounds[np.isin(reviewed.left, left[is_match])] = np.inf
    lower_bounds[:, np.isin(reviewed.right, right[is_match])] = np.inf
    for left_record, right_record in zip(left[~is_match], right[~is_match], strict=True):
        lower_bounds[np.ix_(reviewed.left == left_record, reviewed.right == right_record)] = np.inf

    def compute_distance(row: int, column: int) -> float:
        return reviewed.distances.compute_distances(reviewed.left[[row]], reviewed.right[[column]])[0]

    matches = iterate_stable_matches(lower_bounds, compute_distance)
    if max_distance is None:
        accepted = list(islice(matches, max(match_count - int(is_match.sum()), 0)))
    else:
        accepted = list(takewhile(lambda match: match[2] <= max_distance, matches))
    rows, columns, distance = np.array(accepted).reshape(-1, 3).T
    return reviewed.left[rows.astype(int)], reviewed.right[columns.astype(int)], distance


def _find_pairs_within(reviewed: _ReviewedRecords, max_distance: float) -> _PairValues:
    """Return all pairs up to `max_distance`, including those within one table."""
    lower_bounds = reviewed.compute_lower_bounds(reviewed.indices, reviewed.indices)
    rows, columns = np.nonzero(np.triu(lower_bounds <= max_distance))
    left, right = reviewed.indices[rows], reviewed.indices[columns]
    distance = reviewed.compute_distances(left, right)
    is_within = distance <= max_distance
    return left[is_within], right[is_within], distance[is_within]


def _apply_labels(problem: MatchProblem, left: np.ndarray, right: np.ndarray, log_odds: np.ndarray) -> _PairValues:
    """Return the sorted union of these pairs and the labelled ones. A label overrides `log_odds`."""
    keys, first_index = np.unique(np.concatenate([problem.label_keys, encode_pairs(left, right)]), return_index=True)
    return *decode_pairs(keys), np.concatenate([problem.label_scores, log_odds])[first_index]


def _match_with_fields(problem: MatchProblem, reviewed: _ReviewedRecords, method: str) -> MatchSolution:
    """Score pairs by a linear function of the fields' edit similarities and the review distance (section 5.5)."""
    records = problem.records
    left, right = problem.collect_pairs(*find_field_candidates(records, problem.pool), reviewed.find_nearest_pairs())
    review_similarity = -reviewed.compute_distances(left, right)
    review_log_odds = compute_review_log_odds(left, right, review_similarity, len(records), is_cosine=False)
    pairs = ComparedPairs.from_records(records, left, right, review_log_odds, problem.pool)
    short_measures = pairs.measures[:, ~records.is_long[: records.shared_field_count]]
    presence = short_measures[:, :, PRESENT].sum(axis=1)
    edit_similarity = short_measures[:, :, EDIT_SIMILARITY].sum(axis=1) / np.where(presence, presence, np.nan)
    pairs = replace(pairs, agreement=(edit_similarity - _BASELINE_EDIT_SIMILARITY).astype(np.float32))
    solution = classify_pairs(problem, DesignMatrix.from_pairs(records, pairs, (PRESENT, EDIT_SIMILARITY)), method)
    if solution.duplicates == "none":
        return solution
    is_edge = solution.log_odds >= problem.min_log_odds
    similarity = sigmoid(solution.log_odds[is_edge].astype(float))
    return solution._replace(cluster=cluster_by_rippling(left[is_edge], right[is_edge], similarity, len(records)))


def iterate_stable_matches(
    lower_bounds: np.ndarray, compute_distance: Callable[[int, int], float]
) -> Iterator[tuple[int, int, float]]:
    """Yield the row, column and distance of each pair of the stable marriage, nearest first (section 5.4.1).

    Stopping at a threshold gives the variant with incomplete preference lists. Distances are symmetric, so the nearest
    unmatched pair is in every stable matching. `compute_distance` is called only for pairs whose entry in
    `lower_bounds` could still be the minimum.
    """
    estimates, is_exact = lower_bounds.astype(np.float64), np.zeros(lower_bounds.shape, bool)
    heap = [(float(values.min()), row, int(values.argmin())) for row, values in enumerate(estimates) if len(values)]
    heapq.heapify(heap)
    while heap and heap[0][0] < np.inf:
        distance, row, column = heapq.heappop(heap)
        is_current = estimates[row, column] == distance
        if is_current and is_exact[row, column]:
            estimates[:, column] = np.inf
            yield row, column, distance
            continue
        if is_current:
            estimates[row, column] = compute_distance(row, column)
            is_exact[row, column] = True
        column = int(estimates[row].argmin())
        heapq.heappush(heap, (float(estimates[row, column]), row, column))


def cluster_by_rippling(left: np.ndarray, right: np.ndarray, similarity: np.ndarray, record_count: int) -> np.ndarray:
    """Return the seed record of each record's cluster, by Sequential Rippling (section 5.4.2).

    In order of descending mean `similarity`, each record becomes a seed if it can reassign a neighbour that is more
    similar to it than to its current seed.
    """
    offsets, neighbour, weight = Adjacency.from_pairs(left, right, similarity, record_count)
    degree = np.diff(offsets)
    mean_similarity = np.bincount(np.arange(record_count).repeat(degree), weight, record_count) / np.maximum(degree, 1)
    seed = np.arange(record_count)
    seed_similarity = np.zeros(record_count)  # Infinite for a seed, and 0 for an unassigned record.
    cluster_size = np.ones(record_count, np.int64)

    def assign_record(record: int, new_seed: int, new_similarity: float) -> None:
        cluster_size[seed[record]] -= 1
        seed[record], seed_similarity[record] = new_seed, new_similarity
        cluster_size[new_seed] += 1

    def join_nearest_seed(record: int) -> None:
        edges = range(offsets[record], offsets[record + 1])
        seed_edges = [edge for edge in edges if seed_similarity[neighbour[edge]] == np.inf]
        seed_similarity[record] = 0
        if seed_edges:
            best_edge = max(seed_edges, key=weight.__getitem__)
            assign_record(record, neighbour[best_edge], weight[best_edge])

    for record in (-mean_similarity).argsort(kind="stable")[: np.count_nonzero(mean_similarity)].tolist():
        edges = range(offsets[record], offsets[record + 1])
        improving_edges = [edge for edge in edges if weight[edge] > seed_similarity[neighbour[edge]]]
        if improving_edges:
            previous_seeds = sorted({seed[record], *(seed[neighbour[edge]] for edge in improving_edges)} - {record})
            assign_record(record, record, np.inf)
            for edge in improving_edges:
                assign_record(neighbour[edge], record, weight[edge])
            for previous_seed in previous_seeds:
                if cluster_size[previous_seed] == 1 and seed[previous_seed] == previous_seed:
                    join_nearest_seed(previous_seed)
        elif not seed_similarity[record]:
            join_nearest_seed(record)
    return seed
