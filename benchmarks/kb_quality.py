"""Linking quality with knowledge bases other than the one that the model was trained with."""

from dataclasses import replace
from statistics import mean

import pyarrow as pa
from bundle_data import SETTINGS, Corpora
from link_peers import MostFrequentSense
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
from onoma.io.document_input import read_documents
from onoma.io.document_output import write_documents
from onoma.kb.records import extract_first_sentence
from onoma.kb.tables import DEFAULT_COMPRESSION_LEVEL

_HELD_OUT_INTERVAL = 10  # Every tenth entry is a test document.


def report_vectors(corpora: Corpora) -> None:
    """Compare the default word vectors with vectors that are trained on the bundled corpus."""
    gold_sets = {name: load_documents(corpora.data, name) for name in GOLD_SETS}
    settings = replace(SETTINGS, vectors="train", compression_level=DEFAULT_COMPRESSION_LEVEL)
    trained_kb = corpora.build_full_kb("word2vec", settings)

    def measure_row(label: str, kb: onoma.KnowledgeBase | None) -> list:
        accuracy = mean(measure_span_accuracy(documents, kb=kb) for documents in gold_sets.values())
        f1 = mean(
            measure_end_to_end_f1(gold_sets[name], kind, kb=kb) for name, kind in KINDS.items() if name != "aquaint"
        )
        return [label, accuracy, f1]

    rows = [measure_row("default", None), measure_row("`--vectors train`", trained_kb)]
    print_table(["vectors", "mean accuracy", "mean F1"], rows)


def report_foldoc(corpora: Corpora) -> None:
    """Link held-out FOLDOC entries with a knowledge base from the other entries, and with one from a table."""
    dataset_directory, work_directory = corpora.data / "foldoc", corpora.work
    entries = list(read_documents([dataset_directory / "corpus.jsonl.zst"]))
    test_entries = entries[::_HELD_OUT_INTERVAL]
    training_entries = [entry for index, entry in enumerate(entries) if index % _HELD_OUT_INTERVAL]
    corpus_path = work_directory / "foldoc.jsonl"
    write_documents(training_entries, corpus_path)
    titles = [entry.fields["title"] for entry in entries]
    table = pa.table({"name": titles, "description": [extract_first_sentence(entry.text) for entry in entries]})
    sources = {"onoma, from nine tenths": corpus_path, "onoma, from headwords and first sentences": table}
    rows = []
    for label, source in sources.items():
        kb = onoma.build_kb([source, dataset_directory / "redirects.jsonl"], work_directory / "foldoc")
        scores = onoma.evaluate("link", test_entries, onoma.link(test_entries, kb=kb), kb=kb)
        rows.append([label, measure_span_accuracy(test_entries, kb=kb), scores.f1, scores.precision, scores.recall])

    baseline = MostFrequentSense(training_entries)
    predicted = list(map(baseline.link, test_entries))
    scores = onoma.metrics.score_links(list(zip(test_entries, predicted, strict=True)))
    accuracy = compute_accuracy(test_entries, map(baseline.link_spans, test_entries))
    rows.append(["most frequent sense", accuracy, compute_f1(test_entries, predicted), scores.precision, scores.recall])
    print_table(["FOLDOC", "accuracy", "F1", "precision", "recall"], rows)
