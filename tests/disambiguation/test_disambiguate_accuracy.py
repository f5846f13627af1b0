"""Accuracy floors of `disambiguate` on real datasets, about 0.02 below the measured scores."""

import pytest

import onoma


@pytest.mark.parametrize(
    ("dataset", "min_b_cubed", "min_ari"),
    [("coarsewsd", 0.87, 0.65), ("johnsmith", 0.80, 0.775), ("weps", 0.725, 0.485)],
)
def test_clustering_scores_without_labels(find_dataset, dataset, min_b_cubed, min_ari):
    gold = find_dataset(f"disambiguate/{dataset}/docs.jsonl.gz")
    scores = onoma.evaluate("disambiguate", gold, onoma.disambiguate(gold, spans=True))
    assert scores.b_cubed >= min_b_cubed
    assert scores.ari >= min_ari
