"""Accuracy floors of `match` on real datasets, about 0.02 below the measured F1."""

import pandas as pd
import pytest

import onoma

REVIEWS_PER_RECORD = 20


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.mark.parametrize(("dataset", "min_f1"), [("abt-buy", 0.93), ("amazon-google", 0.71), ("fodors-zagats", 0.96)])
def test_f1_on_records(find_dataset, dataset, min_f1):
    directory = find_dataset(f"match/{dataset}")
    pairs = onoma.match(directory / "left.csv", directory / "right.csv")
    assert onoma.evaluate("match", directory / "gold.csv", pairs).f1 >= min_f1


@pytest.mark.parametrize(("dataset", "min_f1"), [("cars", 0.69), ("movies", 0.75)])
def test_f1_on_reviews_only(find_dataset, dataset, min_f1):
    directory = find_dataset(f"match/{dataset}")
    sides = "left", "right"
    tables = [read_csv(directory / f"{side}.csv")[["id"]] for side in sides]
    reviews = [read_csv(directory / f"{side}_reviews.csv.xz").groupby("id").head(REVIEWS_PER_RECORD) for side in sides]
    assert onoma.evaluate("match", directory / "gold.csv", onoma.match(*tables, reviews=reviews)).f1 >= min_f1
