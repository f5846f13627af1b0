"""`Tagger`: predicts the activities of each store from its sales."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from onoma import defaults
from onoma.categorization.estimator import Estimator
from onoma.categorization.labels import read_store_labels
from onoma.categorization.methods.store_classifiers import (
    CLASSIFIERS,
    TRAINING_SET_STORED_KEYS,
    Pivot,
    TrainingSet,
    predict_probabilities,
    tune_workflow,
)
from onoma.categorization.queries import select_store_queries
from onoma.categorization.ridge import LINEAR_MODEL_STORED_KEYS, LinearModel
from onoma.categorization.sales import Sales, StoreSalesSource
from onoma.categorization.store_model import StoreFeatures, list_supporting_products
from onoma.categorization.thesaurus import Thesaurus
from onoma.documents import round_scores
from onoma.errors import InputError, require_choice, require_positive
from onoma.io.artifacts import ModelFormat, encode_arrays, read_arrays
from onoma.io.dataframes import TableSources
from onoma.io.streams import Location
from onoma.metrics import score_tags
from onoma.text.pretrained import resolve_vectors_fingerprint

_TIE_TOLERANCE = 1e-6  # An activity within this distance of a store's best probability ties with it.

# The keys of `Tagger.settings_`, and the manifest keys under which they are stored. These are part of the file format.
_STORED_SETTING_KEYS = {
    "universal_activities": "shared",
    "C": "C",
    "min_samples_leaf": "min_samples_leaf",
    "max_features": "max_features",
}
_SETTINGS_BY_STORED_KEY = {stored_key: name for name, stored_key in _STORED_SETTING_KEYS.items()}


@dataclass(eq=False, kw_only=True)
class Tagger(Estimator):
    """A multi-label scikit-learn estimator whose samples are stores.

    The sales are one table, whose stores are numbered in order of appearance, or a list with one table per store.
    Cross-validation requires the list, because scikit-learn can split it by store.

    Args:
        thesaurus: A table with `category` and `keyword`, or its path.
        families: A table with `family_id` or `family`, and the fixed `category` of that family.
        method: 'default', or the paper's 'pivot', 'minhash' or 'thesaurus'.
        threshold: The minimum score of a tag. The default method always gives each store its best tag.
        settle_by: The column of the sales and the thesaurus that resolves ambiguous keywords.
        stop_words: Additional stop words for the name cleaning of the methods 'pivot' and 'thesaurus'.
        vectors: The word vectors: a word2vec or GloVe file, or a model2vec directory or hub name.
        encoding: The encoding of input files. The default is to detect it.
        classifier: For the paper's methods, 'forest' or 'svm'.
        select: For the paper's methods, select features with boosted trees.
        search: For the paper's methods, choose the hyperparameters by grid search.

    Attributes:
        classes_: The activities in the labels, sorted.

    Examples:
        >>> tagger = onoma.Tagger("examples/thesaurus.csv").fit("examples/sales.csv", labels="examples/activities.csv")
        >>> tagger.predict("examples/sales.csv")[-1]
        ['florist']
    """

    METHODS = ("default", "pivot", "minhash", "thesaurus")
    FORMAT = ModelFormat("tag", 1)

    threshold: float = defaults.TAG_THRESHOLD
    classifier: str = defaults.TAG_CLASSIFIER
    select: bool = False
    search: bool = False

    def fit(
        self,
        X: StoreSalesSource,
        y: Sequence[Collection[str] | None] | None = None,
        *,
        labels: TableSources | None = None,
    ) -> "Tagger":
        """Fit the tagger to the labelled stores.

        Args:
            X: A table of sales or its path, or a list with one table per store.
            y: The activities of each store, or None for an unlabelled store.
            labels: A table with `store` and `activity`, or its path. It replaces or supplements `y`.

        Returns:
            This tagger.

        Raises:
            InputError: A table or parameter is invalid, or no store is labelled.
        """
        require_choice("classifier", self.classifier, CLASSIFIERS)
        self._prepare_fit()
        if self.method == "thesaurus" and not self.thesaurus_.categories:
            raise InputError("`method='thesaurus'` requires `thesaurus`. Pass one, or use another method.")
        sales = Sales.from_stores(X, self.encoding)
        store_labels = read_store_labels(sales, y, labels, self.encoding)
        self.classes_ = np.array(sorted(set().union(*store_labels.values())), object)
        if not len(self.classes_):
            raise InputError(
                "No store is labelled. Pass `labels` with a store and an activity in each row; "
                "`ask` selects stores to label."
            )
        labelled_stores = np.array(list(store_labels))
        label_matrix = np.array([self._encode_activities(activities) for activities in store_labels.values()])
        self.model_: LinearModel | TrainingSet
        self.settings_: dict[str, Any]
        with threadpool_limits(1):  # The rounding of BLAS results depends on the thread count.
            if self.method == "default":
                self.model_ = self._get_features(sales).train_model(labelled_stores, label_matrix)
                # If every store has more than the activities that all share, the best tag is one of the others.
                is_universal = label_matrix.all(axis=0)
                is_universal &= label_matrix[:, ~is_universal].any(axis=1).all()
                self.settings_ = {"universal_activities": np.flatnonzero(is_universal).tolist()}
            else:
                training_set = self._get_pivot(sales).build_training_set(labelled_stores, label_matrix)
                self.model_, self.settings_ = tune_workflow(training_set, self.classifier, self.select, self.search)
        return self

    def predict_proba(self, X: StoreSalesSource) -> np.ndarray:
        """Predict the probability of each activity for each store.

        Args:
            X: A table of sales or its path, or a list with one table per store.

        Returns:
            An array with one row per store and one column per element of `classes_`.

        Raises:
            InputError: A table is invalid, or the tagger is not fitted.
        """
        self._require_fitted()
        sales = Sales.from_stores(X, self.encoding)
        with threadpool_limits(1):
            if isinstance(self.model_, LinearModel):
                return self._get_features(sales).predict_probabilities(self.model_)
            features = self._get_pivot(sales).build_feature_matrix(self.model_.column_keys)
            return predict_probabilities(self.model_, self.classifier, self.settings_, features)

    def predict(self, X: StoreSalesSource) -> list[list[str]]:
        """Predict the activities of each store.

        Args:
            X: A table of sales or its path, or a list with one table per store.

        Returns:
            One list of activities per store.

        Raises:
            InputError: A table is invalid, or the tagger is not fitted.
        """
        return [self.classes_[is_tagged].tolist() for is_tagged in self._select_tags(self.predict_proba(X))]

    def score(self, X: StoreSalesSource, y: Sequence[Collection[str]]) -> float:
        """Compute the macro F1 of `predict`.

        Args:
            X: A table of sales or its path, or a list with one table per store.
            y: The true activities of each store.

        Returns:
            The mean F1 over the activities.

        Raises:
            InputError: A table is invalid, or the tagger is not fitted.
        """

        def to_pairs(store_activities: Sequence[Collection[str]]) -> set[tuple[int, str]]:
            return {(store, name) for store, activities in enumerate(store_activities) for name in activities}

        return score_tags(to_pairs(y), to_pairs(self.predict(X))).macro_f1

    def tag(self, sales: StoreSalesSource, *, labels: TableSources | None = None) -> pa.Table:
        """Tag each store, and list the products that support each tag.

        Args:
            sales: A table of sales or its path, or a list with one table per store.
            labels: A table with `store` and `activity`, or its path. These stores keep their labels.

        Returns:
            One row per tag, with `store`, `activity`, `score` and `products`.

        Raises:
            InputError: A table is invalid, or the tagger is not fitted.
        """
        sales = Sales.from_stores(sales, self.encoding)
        probabilities = self.predict_proba(sales)
        is_tagged = self._select_tags(probabilities)
        for store, activities in read_store_labels(sales, None, labels, self.encoding).items():
            probabilities[store] = is_tagged[store] = self._encode_activities(activities)
        stores, activity_indices = np.nonzero(is_tagged)
        if isinstance(self.model_, LinearModel):
            row_scores = self._get_features(sales).score_rows(self.model_)
        else:
            row_scores = self._get_pivot(sales).score_rows(self.model_)
        columns = {
            "store": sales.store.values.take(stores),
            "activity": pa.array(self.classes_[activity_indices], pa.string()),
            "score": round_scores(probabilities[stores, activity_indices]),
            "products": list_supporting_products(sales, row_scores, stores, activity_indices),
        }
        return pa.table(columns)

    def ask(self, sales: StoreSalesSource, count: int, *, labels: TableSources | None = None) -> pa.Table:
        """Select the stores to label: the most uncertain ones or, before fitting, the most diverse ones.

        Args:
            sales: A table of sales or its path, or a list with one table per store.
            count: The maximum number of stores.
            labels: A table with `store` and `activity`, or its path. These stores are not selected.

        Returns:
            The stores, with an empty `activity`. Once that is filled in, the table is valid as `labels`.

        Raises:
            InputError: A table is invalid, or `count` is below 1.
        """
        require_positive("ask", count)
        sales = Sales.from_stores(sales, self.encoding)
        labelled_stores = list(read_store_labels(sales, None, labels, self.encoding))
        if not self.__sklearn_is_fitted__():
            features = StoreFeatures.from_sales(sales, Thesaurus([], [], self.settle_by), str(self.vectors))
            return select_store_queries(features, labelled_stores, count)
        probabilities = self.predict_proba(sales)
        suggestions = ["|".join(self.classes_[is_tagged]) for is_tagged in self._select_tags(probabilities)]
        return select_store_queries(self._get_features(sales), labelled_stores, count, probabilities, suggestions)

    def save(self, location: Location) -> None:
        """Save the fitted tagger, including its thesaurus.

        Args:
            location: The directory to save to.

        Raises:
            InputError: The tagger is not fitted.
            OutputError: The directory cannot be written.
        """
        self._require_fitted()
        stored_keys = LINEAR_MODEL_STORED_KEYS if isinstance(self.model_, LinearModel) else TRAINING_SET_STORED_KEYS
        manifest_fields = {
            "options": {"method": self.method, "classifier": self.classifier, "stop_words": list(self.stop_words)},
            "settings": {_STORED_SETTING_KEYS[name]: value for name, value in self.settings_.items()},
        }
        metadata = {"activities": self.classes_.tolist()}
        self._save_model(location, encode_arrays(self.model_, stored_keys), manifest_fields, metadata)

    @classmethod
    def load(
        cls, location: Location, *, threshold: float = defaults.TAG_THRESHOLD, encoding: str | None = None
    ) -> "Tagger":
        """Load a saved tagger.

        Args:
            location: The directory that `save` or `train_tag` wrote.
            threshold: The minimum score of a tag.
            encoding: The encoding of input files. The default is to detect it.

        Returns:
            The fitted tagger.

        Raises:
            StoreError: The model is missing or corrupt, or its word vectors have changed.
        """  # noqa: DOC501 (`_open_model` converts ValueError)
        tagger = cls(threshold=threshold, encoding=encoding)
        with tagger._open_model(location) as (stored, directory):
            tagger._set_stored_method(stored["options"]["method"])
            tagger.classifier = stored["options"]["classifier"]
            tagger.stop_words = stored["options"]["stop_words"]
            tagger.vectors = resolve_vectors_fingerprint(stored["vectors"])
            tagger.classes_ = np.array(stored["activities"], object)
            tagger.settings_ = {_SETTINGS_BY_STORED_KEY[key]: value for key, value in dict(stored["settings"]).items()}
            activity_count = len(tagger.classes_)
            if tagger.method == "default":
                tagger.model_ = read_arrays(LinearModel, directory, LINEAR_MODEL_STORED_KEYS)
                tagger.model_.validate(activity_count, len(tagger.thesaurus_.categories) + 1, tagger.vectors)
                if not set(tagger.settings_["universal_activities"]) < set(range(activity_count)):
                    raise ValueError(f"the universal activities are not a proper subset of the {activity_count} stored")
            else:
                tagger.model_ = read_arrays(TrainingSet, directory, TRAINING_SET_STORED_KEYS)
                tagger.model_.validate(activity_count)
        return tagger

    def _encode_activities(self, activities: Collection[str]) -> list[bool]:
        """Return the multi-hot encoding of `activities` over `classes_`."""
        return [name in activities for name in self.classes_]

    def _select_tags(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the mask [store, activity] of the tags to output."""
        if not isinstance(self.model_, LinearModel):
            return probabilities >= self.threshold
        specific_probabilities = np.delete(probabilities, self.settings_["universal_activities"], axis=1)
        max_probability = specific_probabilities.max(axis=1, keepdims=True)
        return probabilities >= np.minimum(self.threshold, max_probability - _TIE_TOLERANCE)

    def _get_features(self, sales: Sales) -> StoreFeatures:
        return sales.get_or_compute(StoreFeatures.from_sales, self.thesaurus_, str(self.vectors))

    def _get_pivot(self, sales: Sales) -> Pivot:
        return sales.get_or_compute(Pivot.from_sales, self.thesaurus_, self.method, self.stop_words)
