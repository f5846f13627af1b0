"""Compares `match` with Splink on the record datasets and on generated people, and its WMD with that of POT."""

import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from match_accuracy import RECORD_DATASETS, Dataset, get_duplicate_mode
from measuring import measure_command, measure_process, print_table
from threadpoolctl import threadpool_limits

import onoma
from onoma.matching.methods.distances import DocumentOptions, create_distances
from onoma.matching.methods.review_matching import iterate_stable_matches
from onoma.matching.reviews import Reviews

SPLINK_SCRIPT = Path(__file__).with_name("match_peers.py")

# The generated people.
SHARED_FRACTION = 0.7  # Of each table's people, the fraction that the other table also contains.
TYPO_RATE = 0.08
PRESENT_RATE, EMAIL_PRESENT_RATE = 0.95, 0.6
ADDRESS_CHANGE_RATE = 0.1


class Measurement(NamedTuple):
    """The accuracy and resource usage of one run."""

    f1: float
    seconds: float
    cpu_seconds: float
    megabytes: float


def _compare_with_splink(
    directory: Path, work: Path, configuration: str, *options: object
) -> tuple[Measurement, Measurement]:
    """Measure onoma and Splink. Splink's F1 is the better of its raw and its one-to-one pairs."""
    tables = sorted(path for path in directory.iterdir() if path.name in ("left.csv", "right.csv"))
    onoma_usage = measure_command("match", *tables, *options, "-o", work / "onoma.csv")
    splink_usage = measure_process(sys.executable, SPLINK_SCRIPT, configuration, directory, work / "splink.csv")
    splink_pairs = pd.read_csv(work / "splink.csv", dtype={"left_id": str, "right_id": str})
    ranked_pairs = splink_pairs.sort_values("match_weight", ascending=False)
    one_to_one_pairs = ranked_pairs.drop_duplicates("left_id").drop_duplicates("right_id")
    onoma_f1, *splink_f1s = (
        onoma.evaluate("match", directory / "gold.csv", pairs).f1
        for pairs in (work / "onoma.csv", splink_pairs, one_to_one_pairs)
    )
    return Measurement(onoma_f1, *onoma_usage), Measurement(max(splink_f1s), *splink_usage)


def report_match_splink(data: Path, work: Path) -> None:
    """Print the F1 and CPU time of onoma and Splink on each record dataset."""
    measure_command("match", data / "cars/left.csv", data / "cars/right.csv")  # Compiles the kernels before timing.
    rows = []
    for name in RECORD_DATASETS:
        onoma_run, splink_run = _compare_with_splink(
            data / name, work, "generic", "--duplicates", get_duplicate_mode(name)
        )
        ratio = onoma_run.cpu_seconds / splink_run.cpu_seconds
        rows.append((name, onoma_run.f1, splink_run.f1, onoma_run.cpu_seconds, splink_run.cpu_seconds, ratio))
    print_table(("set", "onoma F1", "Splink F1", "onoma CPU s", "Splink CPU s", "ratio"), rows)


def write_people(directory: Path, count: int) -> None:
    """Write two tables of `count` generated people with typos and missing values, and their true pairs."""
    rng = np.random.default_rng(0)
    syllables = np.array(
        [start + vowel + end for start in "bdfghjklmnprstvw" for vowel in "aeiou" for end in ("", *"lnrs")]
    )
    shared_count = round(SHARED_FRACTION * count)
    total_count = 2 * count - shared_count

    def generate_words(vocabulary_size: int, max_syllables: int) -> pd.Series:
        vocabulary = pd.Series(
            ["".join(rng.choice(syllables, rng.integers(2, max_syllables + 1))) for _ in range(vocabulary_size)]
        )
        weights = 1 / (np.arange(vocabulary_size) + 10)  # A Zipf-Mandelbrot distribution.
        return vocabulary[rng.choice(vocabulary_size, total_count, p=weights / weights.sum())].reset_index(drop=True)

    def generate_numbers(low: int, high: int) -> pd.Series:
        return pd.Series(rng.integers(low, high, total_count)).astype(str)

    def add_typo(text: str) -> str:
        index, letter = rng.integers(len(text) - 1), text[rng.integers(len(text))]
        transposition, deletion, substitution = text[index + 1] + text[index], text[index + 1], letter + text[index + 1]
        return text[:index] + (transposition, deletion, substitution)[rng.integers(3)] + text[index + 2 :]

    people = pd.DataFrame(
        {"given": generate_words(5000, 2), "surname": generate_words(100_000, 3), "city": generate_words(3000, 3)}
    )
    people["birth"] = (np.datetime64("1940-01-01") + rng.integers(0, 24_000, total_count)).astype(str)
    people["street"] = generate_numbers(1, 300) + " " + generate_words(40_000, 3)
    people["street"] += rng.choice([" road", " street", " lane"], total_count)
    people["postcode"] = generate_numbers(10_000, 100_000)
    user_names = people.given + "." + people.surname + generate_numbers(1, 1000)
    people["email"] = user_names + "@" + generate_words(200, 2) + ".example"
    directory.mkdir(exist_ok=True)
    for side, rows in (("left", slice(0, count)), ("right", slice(count - shared_count, total_count))):
        table = people[rows].copy()
        for column in table:
            draws = rng.random(count)
            table.loc[draws < TYPO_RATE, column] = table.loc[draws < TYPO_RATE, column].map(add_typo)
            table.loc[draws > (EMAIL_PRESENT_RATE if column == "email" else PRESENT_RATE), column] = None
        has_moved = (rng.random(count) < ADDRESS_CHANGE_RATE) & (side == "right")
        table.loc[has_moved, ["street", "postcode"]] = people[["street", "postcode"]].to_numpy()[: has_moved.sum()]
        table.insert(0, "id", side[0] + table.index.astype(str))
        table.sample(frac=1, random_state=1).to_csv(directory / f"{side}.csv", index=False)
    shared_ids = pd.RangeIndex(count - shared_count, count).astype(str)
    gold = pd.DataFrame({"left_id": "l" + shared_ids, "right_id": "r" + shared_ids})
    gold.to_csv(directory / "gold.csv", index=False)


def report_match_people(data: Path, work: Path) -> None:
    """Print the F1, time and memory of onoma and Splink on large generated tables."""
    rows = []
    for count in (100_000, 1_000_000):
        directory = work / f"people-{count}"
        if not (directory / "gold.csv").exists():
            write_people(directory, count)
        measurements = _compare_with_splink(directory, work, "people", "--workers", 2)
        rows += [
            (f"{count:,}", name, f"{f1:.4f}", *usage)
            for name, (f1, *usage) in zip(("onoma", "Splink"), measurements, strict=True)
        ]
    print_table(("rows per table", "", "F1", "seconds", "CPU s", "MB"), rows)


@threadpool_limits.wrap(limits=1)  # As in the command. Idle BLAS threads would spin, which counts as CPU time.
def report_match_wmd(data: Path, work: Path) -> None:
    """Time the complete stable matching of the hotels with onoma and with POT, on the same review documents."""
    import ot

    records = Dataset.load(data, "hotels", with_fields=False, review_count=200).encode_records()
    distances = create_distances("wmd", records, Reviews.from_records(records, stems=False), DocumentOptions())
    left, right = np.arange(records.left_count), np.arange(records.left_count, len(records))

    def match_records(left: np.ndarray, right: np.ndarray) -> list[tuple[int, int, float]]:
        lower_bounds = distances.compute_lower_bounds(left, right)
        return list(
            iterate_stable_matches(lower_bounds, lambda i, j: distances.compute_distances(left[[i]], right[[j]])[0])
        )

    def compute_pot_distance(source: tuple, target: tuple) -> float:
        (source_weights, source_vectors), (target_weights, target_vectors) = source, target
        costs = np.sqrt(np.maximum(2 - 2 * source_vectors @ target_vectors.T, 0))
        return ot.emd2(source_weights, target_weights, costs)

    match_records(left[:5], right[:5])
    onoma_start = time.process_time()
    onoma_matches = match_records(left, right)
    pot_start = time.process_time()
    rows = [distances.documents[[row]] for row in range(len(records))]
    documents = [(row.data / row.data.sum(dtype=float), distances.vectors[row.indices].astype(float)) for row in rows]
    sources, targets = documents[: records.left_count], documents[records.left_count :]
    pot_distances = np.array([[compute_pot_distance(source, target) for target in targets] for source in sources])
    pot_matches = list(iterate_stable_matches(pot_distances, lambda i, j: pot_distances[i, j]))
    onoma_seconds, pot_seconds = pot_start - onoma_start, time.process_time() - pot_start
    common_count = len({match[:2] for match in onoma_matches} & {match[:2] for match in pot_matches})
    print_table(
        ("onoma s", "POT s", "ratio", "same pairs"),
        [(onoma_seconds, pot_seconds, pot_seconds / onoma_seconds, f"{common_count} of {len(pot_matches)}")],
    )
