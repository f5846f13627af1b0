"""Accuracy floors on real samples, about 0.02 below the measured scores."""

import pytest

import onoma
from onoma.io.document_input import read_documents


def load_sample(find_dataset, name):
    """Return the labelled documents and the dictionary path."""
    directory = find_dataset(f"extract/{name}")
    return list(read_documents([directory / "documents.jsonl.gz"])), directory / "dictionary.csv.gz"


def compute_f1(gold, predicted):
    """Return the micro F1 of exact (span, entity) matches."""
    expected, actual = (
        {(index, link.start, link.end, link.entity) for index, document in enumerate(side) for link in document.links}
        for side in (gold, predicted)
    )
    return 2 * len(expected & actual) / (len(expected) + len(actual))


@pytest.mark.parametrize(("name", "min_f1"), [("gsc_phenotypes", 0.60), ("ncbi_disease", 0.66)])
def test_untrained_f1_reaches_the_floor(find_dataset, name, min_f1):
    documents, dictionary = load_sample(find_dataset, name)
    assert compute_f1(documents, onoma.extract(documents, dictionary)) >= min_f1


def test_trained_f1_reaches_the_floor(find_dataset):
    documents, dictionary = load_sample(find_dataset, "gsc_phenotypes")
    model = onoma.train_extract(documents[::2], dictionary)
    assert compute_f1(documents[1::2], onoma.extract(documents[1::2], dictionary, model=model)) >= 0.66
