"""Measures the accuracy and calibration of the bundled linker."""

from collections import defaultdict
from itertools import pairwise
from statistics import mean

import numpy as np
from bundle_data import Corpora
from link_peers import load_most_frequent_sense, train_spacy_linker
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

import onoma
from onoma.io.streams import open_bytes, parse_json, read_numbered_lines

_SCORE_BIN_EDGES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.9, 1)


def report_accuracy(corpora: Corpora) -> None:
    """Print the accuracy on given spans and the end-to-end F1 of onoma and its peers."""
    gold = {name: load_documents(corpora.data, name) for name in GOLD_SETS}
    baseline = load_most_frequent_sense(corpora)
    accuracies = {"onoma": [measure_span_accuracy(documents) for documents in gold.values()]}
    for system, peer in {"most frequent sense": baseline, "spaCy EntityLinker": train_spacy_linker(corpora)}.items():
        accuracies[system] = [
            compute_accuracy(documents, map(peer.link_spans, documents)) for documents in gold.values()
        ]
    accuracies["coverage of onoma's KB"] = [
        onoma.evaluate("link", documents, documents).coverage for documents in gold.values()
    ]
    rows = ([system, *values, mean(values)] for system, values in accuracies.items())
    print_table(["accuracy, spans given", *gold, "mean"], rows)

    f1_scores = defaultdict(dict)
    for name, kind in KINDS.items():
        f1_scores["onoma"][name] = measure_end_to_end_f1(gold[name], kind)
        f1_scores["most frequent sense"][name] = compute_f1(gold[name], map(baseline.link, gold[name]))
        for system, links in _load_stored_predictions(corpora, name).items():
            predicted = (
                onoma.Document.coerce({"text": document.text, "links": links[document.id]}) for document in gold[name]
            )
            f1_scores[f"{system} (stored)"][name] = compute_f1(gold[name], predicted)
    print_table(["F1, end to end", *KINDS], ([system, *map(row.get, KINDS)] for system, row in f1_scores.items()))


def _load_stored_predictions(corpora: Corpora, dataset: str) -> dict[str, dict[str, list]]:
    """Return the published links of other systems on `dataset`, by system and document id."""
    path = corpora.data / dataset / "predictions.jsonl"
    predictions = defaultdict(dict)
    if path.exists():
        with open_bytes(path) as stream:
            for line_number, line in read_numbered_lines(stream, dataset):
                record = parse_json(line, dataset, line_number)
                predictions[record["system"]][record["id"]] = record["links"]
    return predictions


def report_calibration(corpora: Corpora) -> None:
    """Print the mean score, precision and count of the links in each score bin."""

    def collect_outcomes(dataset: str, kind: str, spans: bool) -> list[tuple[float, bool]]:
        gold = load_documents(corpora.data, dataset)
        predicted = onoma.Linker(kind=kind, threshold=_SCORE_BIN_EDGES[0]).link_many(gold, spans=spans)
        return [
            (link.score, link[:4] in {gold_link[:4] for gold_link in gold_document.links})
            for gold_document, document in zip(gold, predicted, strict=True)
            for link in document.links
            if link.entity and any(start <= link.start < end for start, end in gold_document.scored)
        ]

    def format_bin(outcomes: list[tuple[float, bool]], low: float, high: float) -> str:
        in_bin = np.array([outcome for outcome in outcomes if low < outcome[0] <= high])
        return f"{in_bin[:, 0].mean():.2f} → {in_bin[:, 1].mean():.2f} ({len(in_bin)})"

    columns = {"spans given": [outcome for name in GOLD_SETS for outcome in collect_outcomes(name, "all", True)]}
    for kind in ("names", "all"):
        datasets = [name for name in KINDS if KINDS[name] == kind and name != "aquaint"]
        columns[f"--kind {kind}"] = [outcome for name in datasets for outcome in collect_outcomes(name, kind, False)]
    rows = (
        [f"{low} to {high}", *(format_bin(outcomes, low, high) for outcomes in columns.values())]
        for low, high in pairwise(_SCORE_BIN_EDGES)
    )
    print_table(["score", *columns], rows)
