"""Accuracy floors of `categorize` on a real sample, about 0.02 below the measured scores."""

import pandas as pd
import pytest

import onoma


@pytest.mark.parametrize(
    ("method", "use_labels", "min_accuracy"),
    [("thesaurus", False, 0.33), ("default", False, 0.65), ("default", True, 0.84)],
)
def test_accuracy_on_test_stores_reaches_the_floor(find_dataset, method, use_labels, min_accuracy):
    directory = find_dataset("categorize/mwpd")
    sales, gold, split = (
        pd.read_csv(directory / name, dtype=str, keep_default_na=False)
        for name in ("sales.csv.gz", "items.csv.gz", "split.csv")
    )
    is_train, is_test = (sales.store.isin(split.store[split.split == name]) for name in ("train", "test"))
    labels = sales.assign(category=gold.category)[is_train] if use_labels else None
    result = onoma.categorize(sales, directory / "thesaurus.csv", labels=labels, method=method)
    assert (result.category.astype(str) == gold.category)[is_test].mean() >= min_accuracy
