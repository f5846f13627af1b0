"""The accuracy of `match` without labels, with a few labels, and in the experiments of its paper."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import print_table

import onoma
from onoma.matching.encoding import EncodedRecords
from onoma.matching.methods.distances import (
    DocumentOptions,
    build_review_documents,
    keep_top_words,
    train_domain_vectors,
)
from onoma.matching.records import read_records
from onoma.matching.reviews import Reviews
from onoma.text.tokenizer import tokenize

RECORD_DATASETS = ("abt-buy", "amazon-google", "dblp-acm", "dblp-scholar", "febrl2", "febrl4", "fodors-zagats")
REVIEW_DATASETS = ("hotels", "cars", "movies", "hotels-dups")
PAPER_DATASETS = REVIEW_DATASETS[:3]


def _read_csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def get_duplicate_mode(name: str) -> str:
    """Return the `duplicates` parameter for the dataset `name`."""
    return {"dblp-scholar": "right", "hotels-dups": "both"}.get(name, "auto")


@dataclass(frozen=True)
class Dataset:
    """One or two tables with their reviews and true pairs."""

    tables: list[pd.DataFrame]
    reviews: list[pd.DataFrame | None]
    gold: pd.DataFrame
    duplicates: str

    @classmethod
    def load(cls, data: Path, name: str, with_fields: bool = True, review_count: int = 0) -> "Dataset":
        """Load the dataset `name`, with the first `review_count` reviews of each record."""
        directory = data / name
        sides = [side for side in ("left", "right") if (directory / f"{side}.csv").exists()]
        tables = [_read_csv(directory / f"{side}.csv") for side in sides]
        reviews = [
            _read_csv(directory / f"{side}_reviews.csv.xz").groupby("id").head(review_count) if review_count else None
            for side in sides
        ]
        tables = [table if with_fields else table[["id"]] for table in tables]
        return cls(tables, reviews, _read_csv(directory / "gold.csv"), get_duplicate_mode(name))

    def select_records(self, left_ids: pd.Series, right_ids: pd.Series) -> "Dataset":
        tables = [table[table.id.isin(ids)] for table, ids in zip(self.tables, (left_ids, right_ids), strict=True)]
        reviews = [
            None if review_table is None else review_table[review_table.id.isin(table.id)]
            for review_table, table in zip(self.reviews, tables, strict=True)
        ]
        gold = self.gold[self.gold.left_id.isin(left_ids) & self.gold.right_id.isin(right_ids)]
        return Dataset(tables, reviews, gold, self.duplicates)

    def truncate_reviews(self, *counts: int) -> "Dataset":
        """Keep the first reviews of each record, with one of `counts` per table."""
        reviews = [table.groupby("id").head(count) for table, count in zip(self.reviews, counts, strict=True)]
        return replace(self, reviews=reviews)

    def encode_records(self) -> EncodedRecords:
        return EncodedRecords.from_tables(list(map(read_records, self.tables, self.reviews)), np.zeros(0, int))

    def run_match(self, **options) -> pd.DataFrame:
        return onoma.match(*self.tables, reviews=self.reviews, **{"duplicates": self.duplicates, **options})

    def measure_f1(self, **options) -> float:
        return onoma.evaluate("match", self.gold, self.run_match(**options)).f1

    def measure_best_f1(self, **options) -> float:
        """Return the F1 at the optimal threshold, as the paper reports it."""
        pairs = self.run_match(threshold=0, duplicates="none", **options)
        true_positives = self.label_pairs(pairs.sort_values("score", ascending=False, kind="stable")).cumsum()
        return float((2 * true_positives / (np.arange(1, len(pairs) + 1) + len(self.gold))).max())

    def label_pairs(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return whether each of `pairs` is a true pair."""
        true_pairs = set(map(frozenset, self.gold.to_numpy()))
        return np.array([frozenset(pair) in true_pairs for pair in pairs[["left_id", "right_id"]].to_numpy()])


def report_match_reviews(data: Path, work: Path) -> None:
    """Print the F1 with reviews, with fields, and with both."""
    settings = {
        "reviews": (False, 200),
        "20 reviews": (False, 20),
        "fields": (True, 0),
        "fields and 20 reviews": (True, 20),
    }
    rows = []
    for label, (with_fields, review_count) in settings.items():
        scores = [
            Dataset.load(data, name, with_fields, review_count).measure_f1()
            if review_count or name != "movies"
            else None
            for name in REVIEW_DATASETS
        ]
        rows.append((label, *scores))
    print_table(("F1", *REVIEW_DATASETS), rows)


def report_match_unrelated(data: Path, work: Path) -> None:
    """Count the pairs between two tables that share no entity, and those within the left table."""
    rows = []
    for name in (name for name in RECORD_DATASETS if name != "febrl2"):
        dataset = Dataset.load(data, name)
        left, right = dataset.tables
        left_ids = left.id[::2]
        matching_ids = dataset.gold.right_id[dataset.gold.left_id.isin(left_ids)]
        disjoint = dataset.select_records(left_ids, right.id[~right.id.isin(matching_ids)])
        rows.append((name, len(left_ids), len(disjoint.run_match(duplicates="auto")), len(onoma.match(left))))
    print_table(("set", "left rows", "false pairs across", "pairs within the whole left table"), rows)


def report_match_labels(data: Path, work: Path) -> None:
    """Print the F1, including the labelled pairs, by label count. Each step has two rounds of queries."""
    datasets = {name: Dataset.load(data, name) for name in RECORD_DATASETS[:5]}
    datasets["cars"] = Dataset.load(data, "cars", review_count=20)
    rows = []
    for name, dataset in datasets.items():
        labels, scores = None, [dataset.measure_f1()]
        for query_counts in ((10, 10), (15, 15), (50, 50)):
            for query_count in query_counts:
                queries = dataset.run_match(ask=query_count, labels=labels)[["left_id", "right_id"]]
                labels = pd.concat([labels, queries.assign(match=dataset.label_pairs(queries))])
            scores.append(dataset.measure_f1(labels=labels))
        rows.append((name, *scores))
    print_table(("F1 by label count", "0", "20", "50", "150"), rows)


def report_match_paper(data: Path, work: Path) -> None:
    """Reproduce figure 2 and tables 4 to 8 of the paper."""
    datasets = {name: Dataset.load(data, name, with_fields=False, review_count=200) for name in REVIEW_DATASETS}
    vectors = {
        name: {"general": "default", "domain": _cache_domain_vectors(datasets[name], work / f"{name}.vec")}
        for name in PAPER_DATASETS
    }
    _print_top_word_scores(datasets["hotels"], vectors["hotels"])
    _print_method_scores({name: datasets[name] for name in PAPER_DATASETS}, vectors)

    scores = onoma.evaluate("match", datasets["hotels-dups"].gold, datasets["hotels-dups"].run_match(method="wmd"))
    print_table(("table 5", "precision", "recall", "F1"), [("hotels-dups", scores.precision, scores.recall, scores.f1)])

    _print_review_count_scores(datasets["hotels"])

    rows = []
    for name in PAPER_DATASETS[:2]:
        with_reviews = [Dataset.load(data, name, review_count=count).measure_f1(method="wmd") for count in (20, 100)]
        rows.append((name, Dataset.load(data, name).measure_f1(), *with_reviews))
    print_table(("table 7", "fields", "and 20 reviews", "and 100"), rows)

    rows = [(name, *_measure_word_overlap(Dataset.load(data, name, review_count=200))) for name in PAPER_DATASETS[:2]]
    print_table(("table 8: overlap", "mean", "deviation"), rows)


def _print_top_word_scores(dataset: Dataset, vectors: dict) -> None:
    sample = dataset.select_records(dataset.gold.left_id[:100], dataset.gold.right_id[:100])
    counts = (10, 20, 40, 70, 100)
    rows = [
        (kind, *(sample.measure_best_f1(method="wmd", vectors=source, top_words=count) for count in counts))
        for kind, source in vectors.items()
    ]
    print_table(("figure 2: top words", *map(str, counts)), rows)


def _print_method_scores(datasets: dict[str, Dataset], vectors: dict[str, dict]) -> None:
    rows = [("Jaccard", *(dataset.measure_best_f1(method="jaccard") for dataset in datasets.values()))]
    for kind, weights in product(("Euclidean", "domain", "general"), ("lt", "nt", "nd")):
        method, label = ("euclidean", kind) if kind == "Euclidean" else ("wmd", f"WMD {kind}")
        scores = [
            dataset.measure_best_f1(method=method, vectors=vectors[name].get(kind, "default"), weights=weights)
            for name, dataset in datasets.items()
        ]
        rows.append((f"{label} {weights.upper()}", *scores))
    scores = [dataset.measure_f1(method="wmd") for dataset in datasets.values()]
    rows.append(("WMD general NT, automatic threshold", *scores))
    print_table(("table 4: best F1", *datasets), rows)


def _print_review_count_scores(dataset: Dataset) -> None:
    review_counts = dataset.reviews[0].id.value_counts()
    pairs = dataset.gold[dataset.gold.left_id.isin(review_counts.index[review_counts >= 100])][:120]
    sample, counts = dataset.select_records(pairs.left_id, pairs.right_id), (5, 17, 37, 75, 200)
    scores = {
        count_pair: sample.truncate_reviews(*count_pair).measure_best_f1(method="wmd")
        for count_pair in combinations_with_replacement(counts, 2)
    }
    rows = [(left_count, *(scores.get((left_count, right_count)) for right_count in counts)) for left_count in counts]
    print_table((f"table 6: reviews of {len(pairs)} pairs", *map(str, counts)), rows)


def _cache_domain_vectors(dataset: Dataset, path: Path) -> Path:
    """Write the vectors of `--vectors train` to `path` unless it exists, and return it."""
    if not path.exists():
        records = dataset.encode_records()
        words = build_review_documents(Reviews.from_records(records, stems=False), DocumentOptions())[1]
        pd.DataFrame(train_domain_vectors(records, words), words).to_csv(path, sep=" ", header=False)
    return path


def _measure_word_overlap(dataset: Dataset) -> tuple[float, float]:
    """Return the mean and standard deviation of the F1 between a record's field words and its top 50 review words."""
    records = replace(dataset, tables=dataset.tables[:1], reviews=dataset.reviews[:1]).encode_records()
    documents, words = build_review_documents(Reviews.from_records(records, stems=False), DocumentOptions())
    top_documents, scores = keep_top_words(documents, 50), []
    columns = [column.fill_null("").to_pylist() for column in records.tables[0].columns.values()]
    for row, cells in enumerate(zip(*columns, strict=True)):
        field_words = set(tokenize(cells).get_words())
        review_words = {words[word] for word in top_documents[[row]].indices}
        scores.append(2 * len(field_words & review_words) / (len(field_words) + len(review_words)))
    return float(np.mean(scores)), float(np.std(scores))
