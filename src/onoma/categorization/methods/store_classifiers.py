"""The workflows for tagging stores of Perrot et al. (section 5), built from scikit-learn and XGBoost."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from onoma.boosting import sigmoid
from onoma.categorization.methods.thesaurus_bt import count_votes, hash_cleaned_names
from onoma.categorization.results import categorize_by_votes
from onoma.categorization.ridge import count_character_ngrams
from onoma.categorization.sales import Sales
from onoma.categorization.store_model import RowScores
from onoma.categorization.thesaurus import Thesaurus
from onoma.text.bag_of_words import build_count_matrix
from onoma.text.hashing import KeyTable, combine_keys, extend_phrase_hash, factorize_keys
from onoma.text.tfidf import count_document_frequency
from onoma.text.validation import check_shape

CLASSIFIERS = ("forest", "svm")

# Field paths and the array keys under which models store them. The keys are part of the file format.
TRAINING_SET_STORED_KEYS = {"column_keys": "keys", "feature_matrix": "table", "label_matrix": "does"}

_DEFAULT_HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "svm": {"C": 100.0},
    "forest": {"min_samples_leaf": 1, "max_features": "sqrt"},
}
_HYPERPARAMETER_GRIDS: dict[str, dict[str, list[Any]]] = {
    "svm": {"C": [1.0, 10.0, 100.0]},
    "forest": {"min_samples_leaf": [1, 3], "max_features": ["sqrt", 0.3]},
}
_RANKER_HYPERPARAMETERS: dict[str, Any] = {"n_estimators": 60, "max_depth": 4, "learning_rate": 0.15, "max_bin": 16}
_DEFAULT_COLUMN_COUNT = 8  # The columns that feature selection keeps per activity.
_COLUMN_COUNT_GRID = (4, 8, 16)
_FOLD_COUNT = 3
_TREE_COUNT = 100
_MINHASH_COUNT = 3  # Hash functions per signature.
_MAX_SPARSE_DENSITY = 0.05  # The forest gets sparse input below this density.
_MIN_SCALE = 1e-9  # Avoids a division by zero for a store without positive quantities.


class TrainingSet(NamedTuple):
    """A fitted workflow is stored as its training data: refitting is deterministic, and needs no pickle."""

    column_keys: np.ndarray  # uint64 [column]
    feature_matrix: np.ndarray  # [labelled store, column]
    label_matrix: np.ndarray  # bool [labelled store, activity]

    def validate(self, activity_count: int) -> None:
        """Raise ValueError unless the arrays fit each other and `activity_count`."""
        store_count, column_count = len(self.label_matrix), self.column_keys.size
        check_shape("column_keys", self.column_keys, np.uint64, (column_count,))
        check_shape("feature_matrix", self.feature_matrix, np.floating, (store_count, column_count))
        check_shape("label_matrix", self.label_matrix, np.bool_, (store_count, activity_count))

    def take_columns(self, columns: np.ndarray) -> "TrainingSet":
        return TrainingSet(self.column_keys[columns], self.feature_matrix[:, columns], self.label_matrix)


@dataclass(frozen=True)
class Pivot:
    """Quantities by store and column. Depending on the method, a column is a group of families or a category."""

    totals: csr_array  # [store, column], divided by each store's maximum
    column_keys: np.ndarray  # uint64 [column]
    row_column: np.ndarray  # [row]

    @classmethod
    def from_sales(cls, sales: Sales, thesaurus: Thesaurus, method: str, stop_words: Collection[str]) -> "Pivot":
        if not len(sales.family.values):  # Without families, the product names take their role.
            sales = Sales(sales.table, sales.store, sales.product, sales.product)
        if method == "thesaurus":
            result = categorize_by_votes(sales, thesaurus, count_votes(sales, thesaurus, stop_words))
            row_column = result.category + 1
            column_keys = combine_keys(np.arange(len(result.categories) + 1), np.ones(1))
        else:
            if method == "pivot":
                family_keys = hash_cleaned_names(sales, thesaurus, stop_words)[1]
            else:
                family_keys = _compute_minhash_signatures(sales)
            family_column, first_families = factorize_keys(family_keys)
            row_column, column_keys = family_column[sales.family.codes], family_keys[first_families]
        shape = sales.store_count, len(column_keys)
        totals = build_count_matrix(sales.store.codes, row_column, shape, sales.quantity)
        store_maxima = totals.max(axis=1).toarray().clip(_MIN_SCALE)
        totals.data = totals.data.clip(0) / store_maxima.repeat(np.diff(totals.indptr))
        return cls(totals, column_keys, row_column)

    def build_feature_matrix(self, column_keys: np.ndarray) -> np.ndarray:
        """Return the dense totals [store, column] for `column_keys`. A column that this table lacks is 0."""
        columns = KeyTable.from_keys(self.column_keys).find_rows(column_keys)
        return self.totals[:, columns].toarray() * (columns >= 0)

    def build_training_set(self, labelled_stores: np.ndarray, label_matrix: np.ndarray) -> TrainingSet:
        """Return the training set, without the columns of a single labelled store, which cannot generalize."""
        store_counts = count_document_frequency(self.totals[labelled_stores])
        column_keys = self.column_keys[store_counts >= min(2, store_counts.max())]
        return TrainingSet(column_keys, self.build_feature_matrix(column_keys)[labelled_stores], label_matrix)

    def score_rows(self, training_set: TrainingSet) -> list[RowScores]:
        """Score each row by the covariance of its column with each activity in `training_set`."""
        centred_labels = training_set.label_matrix - training_set.label_matrix.mean(axis=0)
        covariance = training_set.feature_matrix.T @ centred_labels
        training_column = KeyTable.from_keys(training_set.column_keys).find_rows(self.column_keys)
        # The final row of zeros is for the columns that the training set lacks.
        return [RowScores(np.vstack([covariance, 0 * centred_labels[:1]]), training_column[self.row_column])]


def tune_workflow(
    training_set: TrainingSet, classifier: str, select: bool, search: bool
) -> tuple[TrainingSet, dict[str, Any]]:
    """Return the training set after feature selection, and the hyperparameters.

    With `search`, the column count and the hyperparameters maximize the cross-validated macro F1.
    """
    if search and len(training_set.label_matrix) >= 2 * _FOLD_COUNT:
        column_count, hyperparameters = _search_grid(training_set, classifier, select)
    else:
        column_count, hyperparameters = _DEFAULT_COLUMN_COUNT, _DEFAULT_HYPERPARAMETERS[classifier]
    rankings = _rank_columns(training_set) if select else []
    return training_set.take_columns(_select_columns(training_set, rankings, column_count)), hyperparameters


def predict_probabilities(
    training_set: TrainingSet, classifier: str, hyperparameters: Mapping[str, Any], features: np.ndarray
) -> np.ndarray:
    """Fit one classifier per activity (binary relevance), and return the probabilities [store, activity].

    An SVM's margin is mapped to a probability by a sigmoid. An activity with constant labels gets their value.
    """
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.svm import SVC

    probabilities = np.tile(training_set.label_matrix.mean(axis=0), (len(features), 1))
    training_features = training_set.feature_matrix
    if classifier == "svm":  # All activities share one kernel matrix, with scikit-learn's gamma="scale".
        gamma = 1 / (training_features.shape[1] * float(training_features.var()) or 1)
        features = rbf_kernel(features.astype(float), training_features.astype(float), gamma)
        training_features = rbf_kernel(training_features.astype(float), training_features.astype(float), gamma)
    elif np.count_nonzero(training_features) < _MAX_SPARSE_DENSITY * training_features.size:
        training_features = csc_array(training_features, dtype=np.float32)
        features = csr_array(features, dtype=np.float32)
    for activity, labels in enumerate(training_set.label_matrix.T):
        if not _has_both_classes(labels):
            continue
        if classifier == "svm":
            svm = SVC(kernel="precomputed", **hyperparameters).fit(training_features, labels)
            probabilities[:, activity] = sigmoid(2 * svm.decision_function(features))
        else:
            forest = RandomForestClassifier(_TREE_COUNT, random_state=0, **hyperparameters)
            probabilities[:, activity] = forest.fit(training_features, labels).predict_proba(features)[:, 1]
    return probabilities


def _has_both_classes(labels: np.ndarray) -> bool:
    return 0 < labels.sum() < len(labels)


def _compute_minhash_signatures(sales: Sales) -> np.ndarray:
    """Return the MinHash signature of each family's character n-grams. Families with equal signatures are merged."""
    family_matrix = sales.bags.family_matrix
    ngram_counts, ngram_keys = count_character_ngrams(sales.bags.words)
    family, ngram = (family_matrix @ ngram_counts).nonzero()
    signatures = np.zeros(family_matrix.shape[0], np.uint64)
    for seed in range(_MINHASH_COUNT):
        min_hashes = np.full(family_matrix.shape[0], np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(min_hashes, family, extend_phrase_hash(ngram_keys, np.uint64(seed))[ngram])
        signatures = combine_keys(signatures, min_hashes)
    return signatures


def _search_grid(training_set: TrainingSet, classifier: str, select: bool) -> tuple[int, dict[str, Any]]:
    """Return the column count and the hyperparameters with the best cross-validated macro F1."""
    from sklearn.metrics import f1_score
    from sklearn.model_selection import KFold, ParameterGrid

    grid = [
        (column_count, hyperparameters)
        for column_count in (_COLUMN_COUNT_GRID if select else (0,))
        for hyperparameters in ParameterGrid(_HYPERPARAMETER_GRIDS[classifier])
    ]
    feature_matrix, label_matrix = training_set.feature_matrix, training_set.label_matrix
    predictions = np.zeros((len(grid), *label_matrix.shape), bool)
    for train_rows, test_rows in KFold(_FOLD_COUNT, shuffle=True, random_state=0).split(feature_matrix):
        fold = TrainingSet(training_set.column_keys, feature_matrix[train_rows], label_matrix[train_rows])
        rankings = _rank_columns(fold) if select else []
        for index, (column_count, hyperparameters) in enumerate(grid):
            columns = _select_columns(fold, rankings, column_count)
            test_features = feature_matrix[test_rows][:, columns]
            probabilities = predict_probabilities(
                fold.take_columns(columns), classifier, hyperparameters, test_features
            )
            predictions[index, test_rows] = probabilities >= 0.5
    macro_f1_scores = [
        np.mean([f1_score(*pair, zero_division=0) for pair in zip(label_matrix.T, predicted.T, strict=True)])
        for predicted in predictions
    ]
    return grid[int(np.argmax(macro_f1_scores))]


def _rank_columns(training_set: TrainingSet) -> list[np.ndarray]:
    """Return, for each activity with both classes, the columns by descending total gain in boosted trees."""
    from xgboost import XGBClassifier

    ranker = XGBClassifier(**_RANKER_HYPERPARAMETERS, n_jobs=1, importance_type="total_gain")
    return [
        (-ranker.fit(training_set.feature_matrix, labels).feature_importances_).argsort(kind="stable")
        for labels in training_set.label_matrix.T
        if _has_both_classes(labels)
    ]


def _select_columns(training_set: TrainingSet, rankings: list[np.ndarray], column_count: int) -> np.ndarray:
    """Return the union of the first `column_count` columns of each ranking, or all columns if there is no ranking."""
    if not rankings:
        return np.arange(len(training_set.column_keys))
    return np.unique([ranking[:column_count] for ranking in rankings])
