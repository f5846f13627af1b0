"""Accuracy floors of `tag` on real samples, about 0.02 below the measured scores."""

import pandas as pd
import pytest

import onoma


@pytest.mark.parametrize(("name", "min_macro_f1"), [("foodpanda", 0.45), ("ubereats", 0.44)])
def test_macro_f1_on_a_held_out_fold_reaches_the_floor(find_dataset, name, min_macro_f1):
    directory = find_dataset(f"categorize/{name}")
    sales, labels, split = (
        pd.read_csv(directory / file_name, dtype=str, keep_default_na=False)
        for file_name in ("sales.csv.gz", "labels.csv", "split.csv")
    )
    test_stores = split.store[split.fold == "0"]
    is_test = labels.store.isin(test_stores)
    tags = onoma.tag(sales, labels[~is_test], thesaurus=directory / "thesaurus.csv")
    assert onoma.evaluate("tag", labels[is_test], tags[tags.store.isin(test_stores)]).macro_f1 >= min_macro_f1
