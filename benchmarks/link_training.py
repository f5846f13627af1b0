"""Benchmarks that retrain the model: feature ablation, hyperparameter search, and cross-validation on short texts."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from statistics import mean

from bundle_data import Corpora, get_fold, load_messages
from link_peers import load_most_frequent_sense
from measuring import (
    GOLD_SETS,
    KINDS,
    compute_accuracy,
    compute_f1,
    load_documents,
    measure_end_to_end_f1,
    measure_span_accuracy,
    print_table,
)

from onoma import Document, Linker
from onoma.linking.features.schema import FEATURE_FAMILIES
from onoma.linking.model import GIVEN_SPANS, PRUNER, RANKER, Forests, Model, Settings
from onoma.linking.training.examples import TrainingSet, build_ranking_examples
from onoma.linking.training.fitting import compute_ranking_loss, train_model

END_TO_END_DATASETS = [name for name in KINDS if name != "aquaint"]
_TRAINED_STAGES = [stage for stage in Forests._fields if stage != GIVEN_SPANS]  # That one has no effect at threshold 0.
_UNTUNED_SETTINGS = Settings(near_window=5, wide_window=25, min_topic_size=3)
_TRIAL_COUNT = 8
_SEARCH_RANGES = {"near_window": (2, 10), "wide_window": (12, 60), "min_topic_size": (2, 6)}
# Training sets with more documents than this keep one document per interval.
_MAX_UNSAMPLED_DOCUMENTS = 1000
_SUBSAMPLING_INTERVAL = 4


@cache
def _load_training_sets(corpora: Corpora) -> list[TrainingSet]:
    return corpora.build_training_sets()


def _subsample_documents(training_sets: list[TrainingSet]) -> list[TrainingSet]:
    """Subsample and reweight the large training sets, so that many models can be trained."""

    def subsample_set(training_set: TrainingSet) -> TrainingSet:
        if len(training_set.documents) <= _MAX_UNSAMPLED_DOCUMENTS:
            return training_set
        documents = training_set.documents[::_SUBSAMPLING_INTERVAL]
        return replace(training_set, documents=documents, weight=training_set.weight * _SUBSAMPLING_INTERVAL)

    return list(map(subsample_set, training_sets))


def _filter_documents(training_sets: list[TrainingSet], include: Callable[[Document], bool]) -> list[TrainingSet]:
    return [
        replace(training_set, documents=list(filter(include, training_set.documents))) for training_set in training_sets
    ]


def report_features(corpora: Corpora) -> None:
    """Print the mean accuracy and F1 of a model trained without each feature family."""
    gold = {name: load_documents(corpora.data, name) for name in GOLD_SETS}
    training_sets = _subsample_documents(_load_training_sets(corpora))

    def evaluate_ablation(family: str, patterns: tuple[str, ...]) -> list:
        model = train_model(training_sets, _UNTUNED_SETTINGS, excluded_features=patterns, stages=_TRAINED_STAGES)
        accuracy = mean(measure_span_accuracy(documents, model=model) for documents in gold.values())
        f1 = mean(measure_end_to_end_f1(gold[name], KINDS[name], model=model) for name in END_TO_END_DATASETS)
        return [family, accuracy, f1]

    rows = (evaluate_ablation(family, patterns) for family, patterns in {"nothing": (), **FEATURE_FAMILIES}.items())
    print_table(["without", "mean accuracy", "mean F1"], rows)


def report_search(corpora: Corpora) -> None:
    """Print the results of a random hyperparameter search (Pangloss 3.7.1), which uses only the training data."""
    all_sets = _load_training_sets(corpora)
    training_sets = _subsample_documents(_filter_documents(all_sets, lambda document: get_fold(document) != 0))
    validation_sets = _filter_documents(all_sets, lambda document: get_fold(document) == 0)
    rng, initial_model = random.Random(0), Model.load()
    trials = [_UNTUNED_SETTINGS]
    for _ in range(_TRIAL_COUNT - 1):
        trials.append(Settings(**{field: rng.randint(*bounds) for field, bounds in _SEARCH_RANGES.items()}))

    def evaluate_settings(settings: Settings) -> list:
        model = train_model(training_sets, settings, initial_model=initial_model, stages=(PRUNER, RANKER))
        examples = build_ranking_examples(validation_sets, model, pruned=True)
        loss = compute_ranking_loss(examples, examples.base_margin + model.forests.ranker.predict(examples.matrix))
        return [settings.near_window, settings.wide_window, settings.min_topic_size, f"{loss:.4f}"]

    print_table(["near window", "wide window", "topic size", "held-out log loss"], map(evaluate_settings, trials))


def _train_two_folds(corpora: Corpora, documents: list[Document]) -> Iterator[tuple[list[Document], Model]]:
    """Yield each half of `documents` with a model trained without it, since the bundled model was trained on both."""
    for fold in (documents[::2], documents[1::2]):
        yield fold, _train_held_out_model(corpora, fold)


def _train_held_out_model(corpora: Corpora, held_out: list[Document]) -> Model:
    held_out_ids = {document.id for document in held_out}
    all_sets = _subsample_documents(_load_training_sets(corpora))
    training_sets = _filter_documents(all_sets, lambda document: document.id not in held_out_ids)
    return train_model(training_sets, _UNTUNED_SETTINGS, stages=_TRAINED_STAGES)


def _score_folds(folds: Iterable[tuple[list[Document], Model]]) -> list[float]:
    """Return the accuracy on given spans, the F1 of `kind='names'` and the spurious link count of `kind='all'`."""
    gold, span_predictions, name_predictions, spurious_count = [], [], [], 0
    for documents, model in folds:
        gold += documents
        span_predictions += Linker(model=model, threshold=0).link_many(documents, spans=True)
        name_predictions += Linker(model=model, kind="names").link_many(documents)
        spurious_count += _count_spurious_links(documents, Linker(model=model).link_many(documents))
    return [compute_accuracy(gold, span_predictions), compute_f1(gold, name_predictions), spurious_count]


def _count_spurious_links(gold: list[Document], predicted: Iterable[Document]) -> int:
    """Return the number of predicted links that are not in lower case and overlap no gold link."""
    return sum(
        not gold_document.text[link.start : link.end].islower()
        and all(gold_link.end <= link.start or link.end <= gold_link.start for gold_link in gold_document.links)
        for gold_document, document in zip(gold, predicted, strict=True)
        for link in document.links
    )


def _score_baseline(corpora: Corpora, gold: list[Document]) -> list:
    baseline = load_most_frequent_sense(corpora)
    predicted = list(map(baseline.link, gold))
    return [
        "most frequent sense",
        compute_accuracy(gold, map(baseline.link_spans, gold)),
        compute_f1(gold, predicted),
        _count_spurious_links(gold, predicted),
    ]


def report_tweets(corpora: Corpora) -> None:
    """Print cross-validated scores on the tweets of the training data."""
    gold = load_documents(corpora.data, "tweeki", "train")
    rows = [["onoma", *_score_folds(_train_two_folds(corpora, gold))], _score_baseline(corpora, gold)]
    print_table(["tweets", "accuracy", "F1", "spurious links"], rows)


def report_tickets(corpora: Corpora) -> None:
    """Print cross-validated scores on the messages of scripts/messages.txt."""
    gold = load_messages()
    rows = [
        ["onoma", *_score_folds(_train_two_folds(corpora, gold))],
        ["onoma, trained on none of them", *_score_folds([(gold, _train_held_out_model(corpora, gold))])],
        _score_baseline(corpora, gold),
    ]
    print_table(["tickets", "accuracy", "F1", "spurious links"], rows)
