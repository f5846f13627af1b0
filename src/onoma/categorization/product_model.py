"""The default categorizer: a linear model of the words, trained on labels and self-trained from the thesaurus.

Each row's prediction is then adjusted toward those of the other rows in its family and store.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from onoma.boosting import softmax_rows
from onoma.categorization.ridge import (
    LINEAR_MODEL_STORED_KEYS,
    BlockWeights,
    DesignMatrix,
    LinearModel,
    WordFeatures,
    apply_idf,
    compute_smoothed_idf,
)
from onoma.categorization.sales import Sales
from onoma.categorization.thesaurus import Thesaurus
from onoma.categorization.thesaurus_features import ThesaurusFeatures
from onoma.io.artifacts import nest_stored_keys
from onoma.text.bag_of_words import sum_rows_by_group
from onoma.text.hashing import KeyTable, factorize_keys, factorize_rows
from onoma.text.spans import compute_group_offsets
from onoma.text.validation import check_shape

_ROW_BATCH_SIZE = 20_000

# Field paths and the array keys under which models store them. The keys are part of the file format.
PRODUCT_MODEL_STORED_KEYS = {
    **nest_stored_keys("linear", "linear", LINEAR_MODEL_STORED_KEYS),
    "class_prior": "usual",
    "evidence_weights": "trust",
    "label_keys": "answer_keys",
    "label_categories": "answers",
}
# The index of each field of EvidenceWeights in the stored array. The indices are part of the file format.
_STORED_WEIGHT_INDICES = {"linear": 0, "thesaurus": 1, "class_prior": 2, "group_prior": 3, "group_mixture": 4}


class EvidenceWeights(NamedTuple):
    """The weight of each kind of evidence."""

    linear: float
    thesaurus: float
    class_prior: float  # A model that is trained on labels has mostly learned this prior already.
    group_prior: float  # The exponent of the prior from the row's family and store.
    group_mixture: float  # The weight with which that prior is also added to the probabilities.

    @classmethod
    def from_array(cls, array: np.ndarray) -> "EvidenceWeights":
        return cls(**{field: array[index] for field, index in _STORED_WEIGHT_INDICES.items()})

    def to_array(self) -> np.ndarray:
        array = np.empty(len(_STORED_WEIGHT_INDICES))
        for field, index in _STORED_WEIGHT_INDICES.items():
            array[index] = getattr(self, field)
        return array


class ProductParameters(NamedTuple):
    """The tuned values of the default categorizer. Supervision ranges from 0 without labels to 1 with enough.

    Attributes:
        family_weight: The weight of a row's family words relative to its product words.
        block_weights: The weights of words, character n-grams and embeddings.
        whitening: How far the embeddings are whitened, from 0 to 1.
        intercept_scale: The value of the constant column.
        iteration_count: The number of conjugate-gradient iterations.
        l2_penalty: The ridge penalty at full supervision.
        pseudo_label_penalty: The ridge penalty that is added without supervision.
        penalty_row_count: The row count from which all of `pseudo_label_penalty` applies.
        penalty_exponent: How that penalty grows with the row count below `penalty_row_count`.
        balance_exponent: Each example is weighted by its class's total weight to the power of minus this value.
        balance_exponent_slope: Added to `balance_exponent` per unit of supervision.
        pseudo_label_weight: The weight of a pseudo-label if there are also labels.
        max_example_count: The approximate limit on labelled examples, and on pseudo-labelled ones.
        sample_batch_count: Self-training uses about this many row batches.
        labels_per_category: The mean number of labels per category at which supervision is 1.
        unsupervised_weights: The evidence weights at supervision 0.
        supervised_weights: The evidence weights at supervision 1.
        initial_boost: Multiplies the thesaurus and class prior weights until the model is self-trained.
        initial_boost_slope: Subtracted from the thesaurus's `initial_boost` per unit of supervision.
        store_prior_strength: The other rows of a store count as at most this many observations.
        family_prior_strength: The other rows of a store's family count as at most this many observations.
    """

    family_weight: float = 0.25
    block_weights: BlockWeights = BlockWeights(words=1, ngrams=1.2, embeddings=0.7)
    whitening: float = 0.6
    intercept_scale: float = 0.2
    iteration_count: int = 15
    l2_penalty: float = 0.6
    pseudo_label_penalty: float = 9
    penalty_row_count: int = 5000
    penalty_exponent: float = 0.3
    balance_exponent: float = 0.3
    balance_exponent_slope: float = 0.4
    pseudo_label_weight: float = 0.2
    max_example_count: int = 40_000
    sample_batch_count: int = 6
    labels_per_category: int = 20
    unsupervised_weights: EvidenceWeights = EvidenceWeights(
        linear=9, thesaurus=0.4, class_prior=0.28, group_prior=1, group_mixture=0
    )
    supervised_weights: EvidenceWeights = EvidenceWeights(
        linear=11, thesaurus=0.28, class_prior=0.05, group_prior=0.3, group_mixture=0.7
    )
    initial_boost: float = 2.5
    initial_boost_slope: float = 1.5
    store_prior_strength: int = 8
    family_prior_strength: int = 4


_PARAMETERS = ProductParameters()


class ProductModel(NamedTuple):
    """The fitted arrays of the default categorizer."""

    linear: LinearModel
    class_prior: np.ndarray  # float32 [category]: its fraction of the rows
    evidence_weights: np.ndarray  # float32: from `EvidenceWeights.to_array`
    label_keys: np.ndarray  # uint64: the labelled rows, from `Sales.hash_rows`
    label_categories: np.ndarray  # int64 [label key]

    def validate(self, category_count: int, vectors_source: str) -> None:
        """Raise ValueError unless the arrays fit each other, `category_count` and the word vectors."""
        self.linear.validate(category_count, 1, vectors_source)
        check_shape("class_prior", self.class_prior, np.floating, (category_count,))
        check_shape("evidence_weights", self.evidence_weights, np.floating, (len(_STORED_WEIGHT_INDICES),))
        check_shape("label_keys", self.label_keys, np.uint64, (self.label_keys.size,))
        check_shape("label_categories", self.label_categories, np.integer, (self.label_keys.size,))
        if ((self.label_categories < 0) | (self.label_categories >= category_count)).any():
            raise ValueError(f"a label refers to a category beyond the {category_count} that exist")

    def find_labels(self, sales: Sales, rows: np.ndarray) -> np.ndarray:
        """Return the labelled category of each of `rows`, or -1. A label from the same store takes precedence."""
        if not len(self.label_categories):
            return np.full(len(rows), -1)
        table, categories = KeyTable.from_keys(self.label_keys), np.append(self.label_categories, -1)
        same_store = categories[table.find_rows(sales.hash_rows(rows, include_store=True))]
        any_store = categories[table.find_rows(sales.hash_rows(rows, include_store=False))]
        return np.where(same_store >= 0, same_store, any_store)


class Predictions(NamedTuple):
    """The category probabilities of some rows."""

    rows: np.ndarray
    probabilities: np.ndarray  # [row, category]
    independent_probabilities: np.ndarray  # [row, category]: before the adjustment toward family and store


@dataclass(frozen=True)
class ProductFeatures:
    """A table of sales with everything that is needed to score its rows."""

    sales: Sales
    words: WordFeatures
    thesaurus: ThesaurusFeatures

    @classmethod
    def from_sales(
        cls, sales: Sales, thesaurus: Thesaurus, category_count: int, vectors_source: str
    ) -> "ProductFeatures":
        words = WordFeatures.from_words(sales.bags.words, sales.bags.keys, vectors_source)
        return cls(sales, words, ThesaurusFeatures.from_sales(sales, words, thesaurus, category_count, vectors_source))

    def predict_batches(
        self, model: ProductModel, batches: Sequence[np.ndarray] | None = None
    ) -> Iterator[Predictions]:
        """Yield the predictions for each of `batches`, which hold whole stores. The default is all rows."""
        sales, linear = self.sales, model.linear
        weights = EvidenceWeights.from_array(model.evidence_weights)
        word_scores = weights.linear * linear.score_words(self.words)
        product_log_odds = linear.compute_tfidf(sales.bags.product_matrix, self.words) @ word_scores
        product_log_odds += weights.thesaurus * self.thesaurus.product_log_odds
        family_log_odds = linear.compute_tfidf(sales.bags.family_matrix, self.words) @ word_scores
        family_log_odds *= _PARAMETERS.family_weight
        family_log_odds += (
            weights.thesaurus * self.thesaurus.family_log_odds
            + weights.linear * linear.extra_weights[0]
            + weights.class_prior * np.log(model.class_prior)
        )
        for rows in _batch_rows_by_store(sales) if batches is None else batches:
            log_odds = product_log_odds[sales.product.codes[rows]] + family_log_odds[sales.family.codes[rows]]
            self.thesaurus.add_votes(log_odds, rows, weights.thesaurus)
            independent = softmax_rows(log_odds)
            labels = model.find_labels(sales, rows)
            labels = np.where(labels >= 0, labels, self.thesaurus.votes.fixed_category[rows])
            is_labelled = labels >= 0
            one_hot = np.eye(independent.shape[1], dtype=np.float32)[labels[is_labelled]]
            independent[is_labelled] = one_hot
            probabilities = _apply_group_prior(independent, sales, rows, model.class_prior, weights)
            probabilities[is_labelled] = one_hot
            yield Predictions(rows, probabilities, independent)


class _TrainingSet(NamedTuple):
    """Labelled or pseudo-labelled examples."""

    matrix: csr_array  # TF-IDF [example, word]
    category: np.ndarray
    weight: np.ndarray

    @classmethod
    def from_rows(
        cls, sales: Sales, idf: np.ndarray, rows: np.ndarray, category: np.ndarray, weight: np.ndarray
    ) -> "_TrainingSet":
        products = apply_idf(sales.bags.product_matrix[sales.product.codes[rows]], idf)
        families = apply_idf(sales.bags.family_matrix[sales.family.codes[rows]], idf)
        return cls(products + _PARAMETERS.family_weight * families, category, weight)


def train_product_model(
    features: ProductFeatures, labelled_rows: np.ndarray, labels: np.ndarray, category_count: int
) -> ProductModel:
    """Fit a model to the category indices `labels` of `labelled_rows`, then self-train it on the other rows."""
    parameters, sales = _PARAMETERS, features.sales
    supervision = min(len(labelled_rows) / (parameters.labels_per_category * category_count), 1)
    idf = compute_smoothed_idf(vstack((sales.bags.product_matrix, sales.bags.family_matrix), "csr"))

    training_sets = []
    if len(labelled_rows):
        stride = len(labelled_rows) // parameters.max_example_count + 1
        sample_rows, sample_labels = labelled_rows[::stride], labels[::stride]
        # A store's rows of one category are similar, so together they weigh the square root of their number.
        group = factorize_rows(sales.store.codes[sample_rows], sample_labels)[0]
        sample_weights = np.bincount(group)[group] ** -0.5
        training_sets.append(_TrainingSet.from_rows(sales, idf, sample_rows, sample_labels, sample_weights))
        linear = _fit_linear(training_sets, features.words, idf, category_count, supervision, parameters.l2_penalty)
    else:
        linear = LinearModel.create_empty(features.words, category_count)

    unsupervised, supervised = parameters.unsupervised_weights.to_array(), parameters.supervised_weights.to_array()
    final_weights = ((1 - supervision) * unsupervised + supervision * supervised).astype(np.float32)
    thesaurus_boost = parameters.initial_boost - parameters.initial_boost_slope * supervision
    boost = EvidenceWeights(
        linear=1, thesaurus=thesaurus_boost, class_prior=parameters.initial_boost, group_prior=1, group_mixture=1
    )
    initial_weights = final_weights * boost.to_array().astype(np.float32)
    uniform_prior = np.full(category_count, 1 / category_count, np.float32)
    model = ProductModel(linear, uniform_prior, initial_weights, *_index_labels(sales, labelled_rows, labels))

    all_batches = _batch_rows_by_store(sales)
    batches = all_batches[:: max(len(all_batches) // parameters.sample_batch_count, 1)]
    model, _ = _update_class_prior(model, features, batches)
    model, (rows, probabilities, _) = _update_class_prior(model, features, batches)

    unlabelled = np.flatnonzero(~np.isin(rows, labelled_rows))[:: len(rows) // parameters.max_example_count + 1]
    pseudo_labels = probabilities[unlabelled].argmax(axis=1)
    pseudo_weights = probabilities[unlabelled].max(axis=1) ** 2
    if len(labelled_rows):
        pseudo_weights = pseudo_weights * parameters.pseudo_label_weight
    training_sets.append(_TrainingSet.from_rows(sales, idf, rows[unlabelled], pseudo_labels, pseudo_weights))
    size_factor = min(len(rows) / parameters.penalty_row_count, 1) ** parameters.penalty_exponent
    l2_penalty = parameters.l2_penalty + parameters.pseudo_label_penalty * (1 - supervision) * size_factor
    linear = _fit_linear(training_sets, features.words, idf, category_count, supervision, l2_penalty)
    return _update_class_prior(model._replace(linear=linear, evidence_weights=final_weights), features, batches)[0]


def _fit_linear(
    training_sets: Sequence[_TrainingSet],
    words: WordFeatures,
    idf: np.ndarray,
    category_count: int,
    supervision: float,
    l2_penalty: float,
) -> LinearModel:
    """Fit a partly class-balanced ridge regression to one-hot targets."""
    parameters = _PARAMETERS
    category = np.concatenate([training_set.category for training_set in training_sets])
    weight = np.concatenate([training_set.weight for training_set in training_sets])
    balance_exponent = parameters.balance_exponent + parameters.balance_exponent_slope * supervision
    weight = weight * (np.bincount(category, weight, category_count)[category] + 2) ** -balance_exponent
    matrix = vstack([training_set.matrix for training_set in training_sets], "csr")
    intercept = np.full((len(weight), 1), parameters.intercept_scale)
    design = DesignMatrix(matrix, words, idf, intercept, parameters.block_weights, parameters.whitening)
    targets, sample_weights = np.eye(category_count)[category], (weight / weight.mean())[:, None]
    solution = design.solve_ridge(targets, sample_weights, l2_penalty, parameters.iteration_count)
    return design.build_model(solution)._replace(extra_weights=parameters.intercept_scale * solution[-1:])


def _update_class_prior(
    model: ProductModel, features: ProductFeatures, batches: Sequence[np.ndarray]
) -> tuple[ProductModel, Predictions]:
    """Run one EM step: return `model` with the prior re-estimated from its predictions, and those predictions."""
    predictions = Predictions(*map(np.concatenate, zip(*features.predict_batches(model, batches), strict=True)))
    expected_counts = predictions.independent_probabilities.sum(axis=0)
    class_prior = (expected_counts + 1) / (len(predictions.rows) + len(expected_counts))
    return model._replace(class_prior=class_prior.astype(np.float32)), predictions


def _index_labels(sales: Sales, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of the labelled `rows`, with and without the store, and their labels. Conflicts are dropped."""
    keys = np.concatenate([sales.hash_rows(rows, include_store=True), sales.hash_rows(rows, include_store=False)])
    labels = np.tile(labels, 2)
    group, first_rows = factorize_keys(keys)
    conflict_counts = np.bincount(group, labels != labels[first_rows][group], len(first_rows))
    consistent_rows = first_rows[conflict_counts == 0]
    return keys[consistent_rows], labels[consistent_rows]


def _batch_rows_by_store(sales: Sales) -> list[np.ndarray]:
    """Split all row indices into batches of about _ROW_BATCH_SIZE that hold whole stores."""
    order = sales.store.codes.argsort(kind="stable")
    store_offsets = compute_group_offsets(sales.store.codes, 0)
    boundaries = store_offsets[store_offsets.searchsorted(np.arange(_ROW_BATCH_SIZE, len(order), _ROW_BATCH_SIZE))]
    return np.split(order, np.unique(boundaries[boundaries < len(order)]))


def _apply_group_prior(
    probabilities: np.ndarray, sales: Sales, rows: np.ndarray, class_prior: np.ndarray, weights: EvidenceWeights
) -> np.ndarray:
    """Replace `class_prior` in `probabilities` with the mean of the family's other rows, backed off to the store's."""
    store, family = sales.store.codes[rows], sales.family.codes[rows]
    has_family = family < len(sales.family.values)
    levels = (
        ((store,), _PARAMETERS.store_prior_strength),
        ((store, family), _PARAMETERS.family_prior_strength * has_family),
    )
    prior = class_prior
    for group_columns, max_strength in levels:
        group, first_rows = factorize_rows(*group_columns)
        neighbour_count = np.bincount(group)[group] - 1
        strength = np.minimum(neighbour_count, max_strength).astype(np.float32)[:, None]
        neighbour_sum = (sum_rows_by_group(group, len(first_rows), probabilities)[group] - probabilities).clip(0)
        neighbour_weight = strength / neighbour_count.clip(1).astype(np.float32)[:, None]
        prior = (neighbour_sum * neighbour_weight + prior) / (strength + 1)
    posterior = probabilities * (prior / class_prior) ** np.float32(weights.group_prior)
    mixture = posterior / posterior.sum(axis=1, keepdims=True) + np.float32(weights.group_mixture) * prior
    return mixture / mixture.sum(axis=1, keepdims=True)
