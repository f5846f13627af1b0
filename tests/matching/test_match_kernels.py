"""Checks the kernels and solvers of `match` against libraries and naive implementations."""

from itertools import permutations

import numpy as np
import ot
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from onoma.matching import measures
from onoma.matching.clustering import LABELLED_SCORE, _argsort_descending, assign_one_to_one, cluster_records
from onoma.matching.encoding import EncodedRecords
from onoma.matching.methods.distances import DocumentOptions, WordMoversDistances, build_review_documents
from onoma.matching.methods.review_matching import cluster_by_rippling, iterate_stable_matches
from onoma.matching.records import read_records
from onoma.matching.reviews import Reviews

pytestmark = pytest.mark.kernels

SEEDS = st.integers(0, 10_000)


def encode_table(table, reviews=None):
    record_table = read_records(table.assign(id=range(len(table))), reviews)
    return EncodedRecords.from_tables([record_table], np.arange(len(table)))


def compare_values(left, right):
    records = encode_table(pd.DataFrame({"name": [left, right]}))
    return measures.compute_measures(records.arrays, records.is_long, 1, np.array([0]), np.array([1]))[0, 0]


@given(SEEDS)
def test_wmd_equals_pot_and_lower_bound_holds(seed):
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 4, (6, 9)) * (rng.random((6, 9)) < 0.6) + np.eye(6, 9)
    vectors = rng.normal(size=(9, 3)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    distances = WordMoversDistances(csr_array(weights.astype(np.float32)), vectors)
    distributions = weights / weights.sum(axis=1)[:, None]
    cost = np.linalg.norm(vectors[:, None] - vectors, axis=2).astype(float)
    expected = np.array([[ot.emd2(source, target, cost) for target in distributions] for source in distributions])
    assert distances.compute_distances(*np.indices((6, 6)).reshape(2, -1)) == pytest.approx(expected.ravel(), abs=1e-5)
    assert (distances.compute_lower_bounds(np.arange(6), np.arange(6)) <= expected).all()


@given(SEEDS)
def test_both_assignments_equal_the_unique_stable_matching(seed):
    rng = np.random.default_rng(seed)
    distance = rng.random((4, 5))

    def is_stable(columns):
        column_distance = {column: distance[row, column] for row, column in enumerate(columns)}
        return not any(
            distance[row, column] < min(column_distance[columns[row]], column_distance.get(column, np.inf))
            for row, column in np.ndindex(4, 5)
        )

    (expected,) = filter(is_stable, permutations(range(5), 4))
    matches = iterate_stable_matches(distance * rng.random((4, 5)), lambda row, column: distance[row, column])
    assert sorted(match[:2] for match in matches) == list(enumerate(expected))
    left, right = np.indices((4, 5), np.int32).reshape(2, -1)
    assert tuple(right[assign_one_to_one(left, right + 4, -distance.ravel(), 9)]) == expected


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=12))
def test_positive_pairs_form_connected_components(edges):
    left, right = np.array(edges, np.int32).reshape(-1, 2).T.copy()
    expected = connected_components(csr_array((np.ones(len(edges)), (left, right)), (10, 10)), directed=False)[1]
    cluster = cluster_records(left, right, np.ones(len(edges)), 10)
    assert ((cluster[:, None] == cluster) == (expected[:, None] == expected)).all()


@pytest.mark.parametrize(("negative_log_odds", "cluster_count"), [(-0.5, 1), (-3, 2), (-LABELLED_SCORE, 2)])
def test_negative_pairs_prevent_merges(negative_log_odds, cluster_count):
    left, right = np.array([[0, 1, 0], [1, 2, 2]], np.int32)
    assert len(set(cluster_records(left, right, np.array([3, 2, negative_log_odds]), 3))) == cluster_count


def test_rippling_cuts_a_weak_edge_between_two_triangles():
    left, right = np.array([0, 0, 1, 3, 3, 4, 2]), np.array([1, 2, 2, 4, 5, 5, 5])
    similarity = np.array([9, 9, 8, 9, 9, 8, 5]) / 10
    assert cluster_by_rippling(left, right, similarity, 7).tolist() == [0, 0, 0, 3, 3, 3, 6]


@given(st.text("abc", min_size=1, max_size=9), st.text("abc", min_size=1, max_size=9))
def test_edit_similarity_equals_rapidfuzz(left, right):
    similarity = compare_values(left, right)[measures.EDIT_SIMILARITY] / 255
    assert similarity == pytest.approx(OSA.normalized_similarity(left, right), abs=0.003)


@pytest.mark.parametrize(
    ("left", "right", "measure", "is_high"),
    [
        ("oven NN-SD797S", "oven nnsd797s", measures.SHARED_CODE, True),
        ("oven NN-SD797S", "oven xr200", measures.MISSING_CODE, True),
        ("studio 8.0 suite", "studio v8 suite", measures.CONFLICTING_NUMBERS, False),
        ("studio 8 suite", "studio 9 suite", measures.CONFLICTING_NUMBERS, True),
        ("north face", "northface", measures.MIN_COVERAGE, True),
        ("$1,299.00", "1299", measures.AMOUNT_SIMILARITY, True),
        ("$1,299.00", "12.99", measures.AMOUNT_SIMILARITY, False),
    ],
)
def test_measures_detect_codes_numbers_and_amounts(left, right, measure, is_high):
    assert (compare_values(left, right)[measure] > 200) == is_high


@pytest.mark.parametrize(
    ("weights", "expected"),
    [("binary", [1, 1]), ("nd", [3 / 4, 1 / 4]), ("nt", [3 * np.log(2), 0]), ("lt", [(1 + np.log(3)) * np.log(2), 0])],
)
def test_review_documents_follow_the_weighting_scheme(weights, expected):
    table = pd.DataFrame({"id": [0, 0, 1], "text": ["The sushi, the sushi", "Sushi and tea, rare", "the tea"]})
    reviews = Reviews.from_records(encode_table(pd.DataFrame(index=range(2)), table), stems=False)
    documents, words = build_review_documents(reviews, DocumentOptions(weights, min_count=2))
    assert words == ["sushi", "tea"] and documents.toarray()[0] == pytest.approx(expected)


@given(st.lists(st.floats(width=32, allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0])))
def test_packed_argsort_equals_stable_descending_argsort(scores):
    scores = np.array(scores, np.float32)
    assert _argsort_descending(scores).tolist() == (-scores).argsort(kind="stable").tolist()


@given(st.text("abcdefgh", min_size=1, max_size=12), st.text("abcdefgh", min_size=1, max_size=12))
def test_bigram_filter_has_no_false_negatives(word, text):
    substrings = (text[start:end] for start in range(len(text)) for end in range(start, len(text) + 1))
    edits = min(OSA.distance(word, substring) for substring in substrings)
    assert measures._passes_bigram_filter([*text.encode()], [*word.encode()], edits)
