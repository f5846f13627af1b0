"""Generators of synthetic records and reviews. The id of a row is a prefix followed by the index of its entity."""

import numpy as np
import pandas as pd
import pytest

SYLLABLES = [start + vowel + end for start in "bdgklmnprstv" for vowel in "aeiou" for end in ("", "n", "r")]


def generate_words(count, seed):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(SYLLABLES, 3)) for _ in range(count)]


@pytest.fixture(scope="session")
def make_records():
    """Return a function that selects from 300 records, and deletes a letter from `typo_rate` of their cells."""
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(generate_words(size, size), 300) for name, size in (("a", 60), ("b", 250), ("c", 20))}
    table = pd.DataFrame(
        {**columns, "d": generate_words(300, 1), "code": rng.integers(10_000, 99_999, 300).astype(str)}
    )

    def make_table(entities, prefix, typo_rate=0.0):
        records = table.iloc[list(entities)].copy()
        has_typo = np.random.default_rng(ord(prefix)).random(records.shape) < typo_rate
        records = records.mask(has_typo, records.map(lambda text: text[:2] + text[3:]))
        return records.assign(id=[f"{prefix}{entity}" for entity in entities]).reset_index(drop=True)

    return make_table


@pytest.fixture(scope="session")
def make_reviews():
    """Return a function that generates reviews from common words and six words specific to each of 40 entities."""
    specific_words, common_words = np.reshape(generate_words(240, 2), (40, 6)), generate_words(80, 3)

    def make_table(entities, prefix):
        rng = np.random.default_rng(ord(prefix))
        rows = [
            (f"{prefix}{entity}", " ".join([*rng.choice(common_words, 12), *rng.choice(specific_words[entity], 2)]))
            for entity in entities
            for _ in range(12)
        ]
        return pd.DataFrame(rows, columns=["id", "text"])

    return make_table
