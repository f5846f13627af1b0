"""The accuracy of `extract`: against peer libraries, after training, and on near matches."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from extract_peers import PEERS
from measuring import compute_f1, print_table
from rapidfuzz.distance import OSA
from sklearn.metrics import roc_auc_score, roc_curve

import onoma
from onoma.boosting import Booster
from onoma.extraction.extractor import METHODS
from onoma.extraction.heuristics import compute_mention_log_odds
from onoma.extraction.preprocessing import TextBatch
from onoma.extraction.scoring import score_candidates
from onoma.extraction.training import BOOSTER_SETTINGS
from onoma.io.document_input import read_documents
from onoma.io.table_input import read_table

DATASETS = ("cdr_disease", "gsc_phenotypes", "movie_people", "movie_titles", "ncbi_disease", "ocr_places")
FOLD_COUNT = 5
QUERY_COUNT = 50
FALSE_POSITIVE_RATE = 0.1  # The point on the ROC curve at which recall is reported.
MISSING_LOG_ODDS = -99.0  # The score of a pair that is not a candidate.


def _read_gold(directory: Path) -> list[onoma.Document]:
    """Read the labelled documents. In a dataset without ids, every link gets the entity True."""
    documents = list(read_documents([directory / "documents.jsonl.gz"]))
    if any(link.entity for document in documents for link in document.links):
        return documents
    return [document.with_links(link._replace(entity=True) for link in document.links) for document in documents]


def _split_documents(documents: list[onoma.Document]) -> tuple[list[onoma.Document], list[onoma.Document]]:
    """Return the training documents and the test documents, a quarter chosen by the hash of the id."""
    training, test = [], []
    for document in documents:
        (test if zlib.crc32(str(document.id).encode()) % 4 == 0 else training).append(document)
    return training, test


def _append_mean(label: str, scores: list[float]) -> tuple[object, ...]:
    return label, *scores, float(np.mean(scores))


def report_extract_accuracy(data: Path, work: Path) -> None:
    """Print the F1 on the held-out quarter of each dataset."""
    scores: dict[str, list[float]] = {}
    for dataset in DATASETS:
        dictionary = data / dataset / "dictionary.csv.gz"
        training, test = _split_documents(_read_gold(data / dataset))
        rows = [tuple(row.values()) for row in read_table(dictionary).rows.to_pylist()]
        for peer, build_matcher in PEERS.items():
            find_matches = build_matcher(rows)
            predicted = (
                document.with_links(
                    onoma.Link(start, end, "", entity) for start, end, entity in find_matches(document.text)
                )
                for document in test
            )
            scores.setdefault(peer, []).append(compute_f1(test, predicted))
        queries = onoma.extract(training, dictionary, ask=QUERY_COUNT)
        query_spans = {(document.id, link.start, link.end) for document in queries for link in document.links}
        configurations = {method: {"method": method} for method in reversed(METHODS)}
        for label, documents in (
            (f"default, {QUERY_COUNT} labels", _label_queries(training, query_spans)),
            ("default, trained on the other three quarters", training),
        ):
            configurations[label] = {"model": onoma.train_extract(documents, dictionary)}
        for label, options in configurations.items():
            scores.setdefault(label, []).append(compute_f1(test, onoma.extract(test, dictionary, **options)))
    print_table(("F1", *DATASETS, "mean"), (_append_mean(*row) for row in scores.items()))


def _label_queries(gold: list[onoma.Document], query_spans: set[tuple[str, int, int]]) -> list[onoma.Document]:
    """Return documents in which only the `query_spans` (id, start, end) are labelled, from `gold`."""
    labelled = []
    for document in gold:
        entities = {(link.start, link.end): link.entity for link in document.links}
        spans = sorted((start, end) for document_id, start, end in query_spans if document_id == document.id)
        links = tuple(
            onoma.Link(start, end, document.text[start:end], entities.get((start, end))) for start, end in spans
        )
        if spans:
            labelled.append(replace(document, links=links, fields={"scored": spans}))
    return labelled


def _find_pair_rows(pairs: list[dict[str, str]], tokens, hits, dictionary) -> np.ndarray:
    """Return, for each pair, the row of `hits` that has its span and name, or -1."""
    offsets = np.array([len(pair["left"]) for pair in pairs])
    lengths = [len(pair["mention"]) for pair in pairs]
    starts, ends = tokens.find_token_ranges(np.arange(len(pairs)), offsets, offsets + lengths)
    rows = np.flatnonzero(np.isin(hits.start, starts))
    names = map(str.lower, dictionary.names.text.take(dictionary.forms.name[hits.form[rows]]))
    rows_by_key = dict(zip(zip(hits.start[rows], hits.end[rows], names, strict=True), rows, strict=True))
    pair_keys = zip(starts, ends, (pair["name"].lower() for pair in pairs), strict=True)
    return np.array([rows_by_key.get(key, -1) for key in pair_keys])


def _score_pairs(directory: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the labels of a dataset's near matches, and their scores by method."""
    pairs = read_table(directory / "near_matches.csv.gz").rows.to_pylist()
    texts = [pair["left"] + pair["mention"] + pair["right"] for pair in pairs]
    labels = np.array([int(pair["label"]) for pair in pairs])
    dictionary_path = directory / "dictionary.csv.gz"
    names = dictionary_path if dictionary_path.exists() else sorted({pair["name"] for pair in pairs})
    similarities = [OSA.normalized_similarity(pair["mention"].lower(), pair["name"].lower()) for pair in pairs]
    scores = {"edit similarity": np.array(similarities)}
    for method in ("2ed", "2ed-rescored"):
        extractor = onoma.Extractor(names, method=method, delta=0.5, tau=0.75)  # Low enough to score every pair.
        tokens, hits = extractor.find_hits(texts)
        scores[method] = np.append(hits.score, 0)[_find_pair_rows(pairs, tokens, hits, extractor.dictionary)]

    dictionary = extractor.dictionary
    scored = score_candidates(TextBatch.from_texts(texts, None), dictionary, spans=True)
    rows = _find_pair_rows(pairs, tokens, scored.candidates, dictionary)
    features = {name: column[rows] for name, column in scored.features.items()}
    log_odds = features["heuristic_log_odds"] = compute_mention_log_odds(features, dictionary)
    scores["default"] = np.where(rows >= 0, log_odds, MISSING_LOG_ODDS)
    folds = np.array([zlib.crc32(pair["doc"].encode()) % FOLD_COUNT for pair in pairs])
    trained_scores = np.full(len(pairs), MISSING_LOG_ODDS)
    for fold in range(FOLD_COUNT):
        is_training, is_test = (rows >= 0) & (folds != fold), (rows >= 0) & (folds == fold)
        training_features = {name: column[is_training] for name, column in features.items()}
        booster = Booster.fit(training_features, labels[is_training], BOOSTER_SETTINGS, log_odds[is_training])
        trained_scores[is_test] = (log_odds + booster.predict(features))[is_test]
    return labels, {**scores, "default, trained": trained_scores}


def report_near_matches(data: Path, work: Path) -> None:
    """Print the area under the ROC curve, and one point on it. The trees are cross-validated by document."""
    results = {path.parent.name: _score_pairs(path.parent) for path in sorted(data.glob("*/near_matches.csv.gz"))}
    rows = []
    for method in next(iter(results.values()))[1]:
        areas = [float(roc_auc_score(labels, scores[method])) for labels, scores in results.values()]
        curves = [roc_curve(labels, scores[method])[:2] for labels, scores in results.values()]
        recalls = [np.interp(FALSE_POSITIVE_RATE, *curve) for curve in curves]
        rows.append((*_append_mean(method, areas), float(np.mean(recalls))))
    print_table(("ROC AUC", *results, "mean", f"recall at {FALSE_POSITIVE_RATE:.0%} false positives"), rows)
