"""`categorize` and `tag`: the paper's table 3, keyword suggestions, and a synthetic table of the paper's size."""

import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from measuring import measure_command, print_table

import onoma

STORE_DATASETS = ("foodpanda", "ubereats")
MIN_FOLD_SIZE = 100  # If the first fold has fewer stores, all four folds are pooled.
PAPER_ROW_COUNT = 11_600_000
# The numbers of stores, product names and families: each in the paper, and its minimum in a smaller table.
_DISTINCT_COUNTS = (2325, 20), (817_000, 50), (8400, 10)
_VOCABULARY_SIZE = 60_000
_HOME_FAMILY_FRACTION = 0.7  # The fraction of the rows whose family is determined by the product name.
_HASH_PRIME = 7919  # Scatters the product names over the families.


def _read_csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def _evaluate_tagging(directory: Path, **options) -> tuple[float, float, float]:
    """Return the exact-set accuracy, the macro F1 and the CPU seconds per run."""
    sales, labels, split = (_read_csv(directory / name) for name in ("sales.csv.gz", "labels.csv", "split.csv"))
    folds = [split.store[split.fold == fold] for fold in "0123"]
    if len(folds[0]) >= MIN_FOLD_SIZE:
        folds = folds[:1]
    options = {"thesaurus": directory / "thesaurus.csv", **options}
    predictions, start_time = [], time.process_time()
    for test_stores in folds:
        tags = onoma.tag(sales, labels[~labels.store.isin(test_stores)], **options)
        predictions.append(tags[tags.store.isin(test_stores)])
    seconds = (time.process_time() - start_time) / len(folds)
    scores = onoma.evaluate("tag", labels[labels.store.isin(pd.concat(folds))], pd.concat(predictions))
    return scores.accuracy, scores.macro_f1, seconds


def report_tag_workflows(data: Path, work: Path) -> None:
    """Print the scores of the default tagger and of each of the paper's workflows."""
    workflows = {"default": {}}
    for method, select, classifier in product(("pivot", "minhash", "thesaurus"), (False, True), ("forest", "svm")):
        label = f"{method}{', selected' * select}, {classifier}"
        workflows[label] = {"method": method, "select": select, "classifier": classifier}
    workflows["thesaurus, svm, searched"] = {"method": "thesaurus", "classifier": "svm", "search": True}
    rows = (
        (label, *(value for dataset in STORE_DATASETS for value in _evaluate_tagging(data / dataset, **options)))
        for label, options in workflows.items()
    )
    headers = (f"{dataset} {metric}" for dataset in STORE_DATASETS for metric in ("exact", "macro F1", "CPU s"))
    print_table(("", *headers), rows)


def report_categorize_seeds(data: Path, work: Path) -> None:
    """Print the row accuracy on mwpd's test stores with two keywords per category, suggestions, and labels."""
    directory = data / "mwpd"
    sales, items, full_thesaurus, split = (
        _read_csv(directory / name) for name in ("sales.csv.gz", "items.csv.gz", "thesaurus.csv", "split.csv")
    )
    gold = items[sales.store.isin(split.store[split.split == "test"])]
    seeds = full_thesaurus.groupby("category").head(2)
    thesauri = {
        "two seeds": seeds,
        "and all suggestions": onoma.categorize(sales, seeds, suggest=True),
        "the whole thesaurus": full_thesaurus,
    }
    rows = []
    for label, thesaurus in thesauri.items():
        results = (onoma.categorize(sales, thesaurus, method=method) for method in ("thesaurus", "default"))
        accuracies = [onoma.evaluate("categorize", gold, result).accuracy for result in results]
        rows.append((label, len(thesaurus), *accuracies))
    print_table(("accuracy", "keywords", "--method thesaurus", "default"), rows)
    labels = sales.assign(category=items.category)[sales.store.isin(split.store[split.split == "train"])]
    scores = onoma.evaluate("categorize", gold, onoma.categorize(sales, full_thesaurus, labels=labels))
    print_table(("with labels: accuracy", "macro F1"), [(scores.accuracy, scores.macro_f1)])


def write_sales(keywords: list[str], path: Path, row_count: int = PAPER_ROW_COUNT) -> None:
    """Write synthetic sales in the proportions of the paper's table, as Parquet to `path` and as CSV beside it."""
    rng = np.random.default_rng(0)
    store_count, name_count, family_count = (
        max(paper_count * row_count // PAPER_ROW_COUNT, min_count) for paper_count, min_count in _DISTINCT_COUNTS
    )
    syllables = [consonant + vowel for consonant in "bcdfglmnprstv" for vowel in "aeiou"]
    words = np.array(["".join(rng.choice(syllables, rng.integers(2, 5))) for _ in range(_VOCABULARY_SIZE)])

    def sample_skewed(distinct_count: int, size: int) -> np.ndarray:
        return (distinct_count * rng.random(size) ** 3).astype(np.int32)

    def build_column(codes: np.ndarray, values: list[str]) -> pa.Array:
        return pa.array(values).take(codes)

    name_codes = np.append(np.arange(name_count), sample_skewed(name_count, row_count - name_count))
    name_codes = name_codes[rng.permutation(row_count)]
    has_home_family = rng.random(row_count) < _HOME_FAMILY_FRACTION
    home_families = name_codes * np.int64(_HASH_PRIME) % family_count
    family_codes = np.where(has_home_family, home_families, sample_skewed(family_count, row_count))
    numbers = rng.integers(999, size=name_count)
    word_pairs = words[sample_skewed(len(words), 2 * name_count)].reshape(-1, 2)
    names = [f"{first} {second} {number}".upper() for number, (first, second) in zip(numbers, word_pairs, strict=True)]
    families = [f"{rng.choice(keywords if i % 3 else words)} {words[i]}" for i in range(family_count)]
    barcodes = [str(3_000_000_000_000 + i if i % 2 else i % 9999) for i in range(name_count)]  # Half are global.
    stores = [f"s{i:04}" for i in range(store_count)]
    columns = {
        "store": build_column(np.arange(row_count) * store_count // row_count, stores),
        "barcode": build_column(name_codes, barcodes),
        "product": build_column(name_codes, names),
        "family": build_column(family_codes, families),
        "quantity": rng.integers(-2, 400, row_count),
        "vat": build_column(family_codes % 4, ["2.1", "5.5", "10", "20"]),
    }
    pyarrow.csv.write_csv(pa.table(columns), path.with_suffix(".csv"), pyarrow.csv.WriteOptions(quoting_style="none"))
    pyarrow.parquet.write_table(pa.table(columns), path, dictionary_pagesize_limit=1 << 25)


def report_categorize_scale(data: Path, work: Path) -> None:
    """Print the time and memory of the command on a table of the paper's size."""
    thesaurus, path = data / "bimedia/thesaurus.csv", work / "sales.parquet"
    if not path.exists():
        write_sales([keyword for keyword in _read_csv(thesaurus).keyword if "," not in keyword], path)
    options = "--thesaurus", thesaurus, "--pivot", work / "pivot.csv"
    rows = (
        (method, extension, *measure_command("categorize", path.with_suffix(extension), "--method", method, *options))
        for method, extension in (("thesaurus", ".parquet"), ("thesaurus", ".csv"), ("default", ".parquet"))
    )
    print_table(("method", "from", "seconds", "CPU s", "MB"), rows)
