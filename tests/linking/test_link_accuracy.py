"""Lower bounds on the bundled linker's accuracy on real datasets, about 0.02 below the measured values."""

import pytest

import onoma
from onoma.io.document_input import read_documents
from onoma.metrics import score_links


def score_dataset(path, *, spans, **linker_options):
    """Return the scores of the linker on the gold documents at `path`. Entity ids must match exactly."""
    gold = list(read_documents([path]))
    predicted = onoma.Linker(**linker_options).link_many(gold, spans=spans)
    return score_links(list(zip(gold, predicted, strict=True)))


@pytest.mark.parametrize(("dataset", "min_accuracy"), [("msnbc", 0.715), ("conel", 0.745), ("kore50", 0.505)])
def test_accuracy_on_given_spans(find_dataset, dataset, min_accuracy):
    scores = score_dataset(find_dataset(f"link/{dataset}/gold.jsonl"), spans=True, threshold=0)
    assert scores.accuracy >= min_accuracy


@pytest.mark.parametrize(
    ("dataset", "kind", "min_f1"), [("msnbc", "names", 0.62), ("conel", "all", 0.59), ("kore50", "names", 0.50)]
)
def test_end_to_end_f1(find_dataset, dataset, kind, min_f1):
    scores = score_dataset(find_dataset(f"link/{dataset}/gold.jsonl"), spans=False, kind=kind)
    assert scores.f1 >= min_f1
