import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, v_measure_score

import onoma
from onoma.metrics import score_clusters

TEXT = "Paris, London, Rome, Oslo and Bern"


def make_document(*links, **fields):
    spans = [
        {"start": TEXT.index(name), "end": TEXT.index(name) + len(name), "entity": entity} for name, entity in links
    ]
    return {"id": "a", "text": TEXT, "links": spans, **fields}


def test_scores_count_exact_spans_and_entities_within_the_scored_ranges():
    gold = make_document(("Paris", "Paris"), ("London", "No such entity"), ("Rome", "Rome"), scored=[[0, 25]])
    predicted = make_document(("Paris", "Paris"), ("London", "London"), ("Oslo", "Oslo"), ("Bern", "Bern"))
    scores = onoma.evaluate("link", [gold], [predicted])
    assert (scores.gold, scores.found, scores.correct) == (3, 3, 1)
    assert (scores.f1, scores.accuracy, scores.coverage) == pytest.approx((1 / 3, 1 / 2, 2 / 3))


def test_a_redirect_counts_as_its_target():
    assert onoma.evaluate("link", [make_document(("Oslo", "USA"))], [make_document(("Oslo", "United States"))]).f1 == 1


def test_mismatched_files_are_rejected():
    with pytest.raises(onoma.InputError, match="has no prediction"):
        onoma.evaluate("link", [make_document()], [make_document(id="b")])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=12))
def test_cluster_scores_agree_with_their_definitions(items):
    gold, predicted = zip(*items, strict=True)
    scores = score_clusters(gold, predicted)
    precision, recall = (
        np.mean([items.count(item) / side.count(item[n]) for item in items]) for n, side in ((1, predicted), (0, gold))
    )
    assert scores.b_cubed == pytest.approx(2 * precision * recall / (precision + recall))
    assert (scores.ari, scores.v_measure) == pytest.approx(
        (adjusted_rand_score(gold, predicted), v_measure_score(gold, predicted))
    )
