"""Runs Splink 5: `match_peers.py generic|people DIRECTORY OUT.csv` reads left.csv and right.csv in DIRECTORY."""

import logging
import re
import sys
from collections import Counter
from pathlib import Path

import duckdb
import pandas as pd
from splink import DuckDBAPI, Linker, SettingsCreator, block_on
from splink import comparison_library as compare

WORD = re.compile(r"[^\W_]+")
MIN_PHRASE_WORDS = 3.5  # A column with a higher mean word count is compared by word overlap.
MAX_BLOCKING_WORDS = 20  # A column with at threshold this mean word count gives no blocking keys.


def create_linker(tables, threads, **settings):
    database = DuckDBAPI(duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False}))
    link_type = "link_only" if len(tables) == 2 else "dedupe_only"
    registered = [database.register(table, dataset_display_name=f"t{index}") for index, table in enumerate(tables)]
    base_settings = {"link_type": link_type, "unique_id_column_name": "id", "retain_matching_columns": False}
    return Linker(registered, SettingsCreator(**base_settings, **settings), log_level=logging.ERROR)


def create_overlap_comparison(column):
    overlap = f"2.0 * len(list_intersect({column}_l, {column}_r)) / (len({column}_l) + len({column}_r))"
    levels = [{"sql_condition": f"{column}_l IS NULL OR {column}_r IS NULL", "is_null_level": True}]
    levels += [{"sql_condition": f"{overlap} >= {threshold}"} for threshold in (0.95, 0.8, 0.65, 0.5, 0.3)]
    return {"output_column_name": column, "comparison_levels": [*levels, {"sql_condition": "ELSE"}]}


def configure_generic(paths):
    """Return a linker, a sample size and training rules for any table.

    It blocks on each record's three rarest words, and compares phrases by word overlap.
    """
    tables = [pd.read_csv(path, dtype=str, keep_default_na=False) for path in paths]
    columns = [column for column in tables[0].columns[1:] if column in tables[-1]]
    words = [table[columns].map(lambda value: WORD.findall(value.lower())) for table in tables]
    lengths = {column: pd.concat(side[column].map(len) for side in words).replace(0, None).mean() for column in columns}
    is_phrase = {column: lengths[column] > MIN_PHRASE_WORDS for column in columns}
    short_columns = [column for column in columns if lengths[column] < MAX_BLOCKING_WORDS]
    bags = [[{word for cell in row for word in cell} for row in side[short_columns].to_numpy()] for side in words]
    left_counts, right_counts = (Counter(word for bag in side for word in bag) for side in (bags[0], bags[-1]))
    for index, (table, cells, side) in enumerate(zip(tables, words, bags, strict=True)):
        rarest = [
            sorted(
                (count, word) for word in bag if (count := left_counts[word] * right_counts[word]) > (len(paths) == 1)
            )
            for bag in side
        ]
        keys = {
            f"key{rank}": [ranked[rank][1] if rank < len(ranked) else None for ranked in rarest] for rank in range(3)
        }
        values = {
            column: [(sorted(set(cell)) if is_phrase[column] else " ".join(cell)) or None for cell in cells[column]]
            for column in columns
        }
        tables[index] = pd.DataFrame({"id": table["id"], **keys, **values})
    linker = create_linker(
        tables,
        threads=1,
        comparisons=[
            create_overlap_comparison(column)
            if is_phrase[column]
            else compare.JaroWinklerAtThresholds(column, [0.92, 0.8]).configure(term_frequency_adjustments=True)
            for column in columns
        ],
        blocking_rules_to_generate_predictions=[f"l.key{i} = r.key{j}" for i in range(3) for j in range(3)],
        probability_two_random_records_match=(0.7 if len(tables) == 2 else 2) / max(map(len, tables)),
    )
    return linker, 3e5, [block_on("key0"), block_on("key1")]


def configure_people(paths):
    """Return a linker, a sample size and training rules for the generated people, as Splink's tutorial advises.

    It uses library comparisons, several narrow blocking rules, and a prior from deterministic rules.
    """
    import pyarrow.csv

    convert_options = pyarrow.csv.ConvertOptions(
        column_types={"birth": "string", "postcode": "string"}, strings_can_be_null=True
    )
    rules = [("email",), ("given", "surname", "city"), ("surname", "birth"), ("given", "birth"), ("postcode", "street")]
    linker = create_linker(
        [pyarrow.csv.read_csv(path, convert_options=convert_options) for path in paths],
        threads=2,
        comparisons=[
            compare.NameComparison("given"),
            compare.NameComparison("surname"),
            compare.DateOfBirthComparison("birth", input_is_string=True),
            compare.JaroWinklerAtThresholds("street", [0.95, 0.88]),
            compare.ExactMatch("city").configure(term_frequency_adjustments=True),
            compare.DamerauLevenshteinAtThresholds("postcode", [1]),
            compare.EmailComparison("email"),
        ],
        blocking_rules_to_generate_predictions=[
            block_on(*rule) for rule in (*rules, ("postcode", "surname"), ("birth", "city"))
        ],
    )
    deterministic_rules = [block_on("email"), block_on("given", "surname", "birth")]
    linker.training.estimate_probability_two_random_records_match(deterministic_rules, recall=0.8)
    return linker, 1e7, [block_on("surname", "birth"), block_on("postcode", "street")]


if __name__ == "__main__":
    linker, max_pairs, rules = {"generic": configure_generic, "people": configure_people}[sys.argv[1]](
        [path for side in ("left", "right") if (path := Path(sys.argv[2], f"{side}.csv")).exists()]
    )
    linker.training.estimate_u_using_random_sampling(max_pairs=max_pairs, seed=1)
    for rule in rules:
        linker.training.estimate_parameters_using_expectation_maximisation(rule, estimate_without_term_frequencies=True)
    pairs = linker.inference.predict(threshold_match_probability=0.5).as_duckdbpyrelation()
    pairs.select("id_l AS left_id, id_r AS right_id, match_weight").write_csv(sys.argv[3])
