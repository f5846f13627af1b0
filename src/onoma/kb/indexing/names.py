"""The names of the index and their senses, with anchor statistics (Pangloss 3.7.2).

Statistics are computed per corpus and then pooled, together with their minimum and maximum, so that the number of
features does not depend on the number of corpora.
"""

from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.io.arrays import ArrayWriter, save_arrays
from onoma.io.database import Database, column_to_numpy
from onoma.kb.index import ANCHOR, GAIN_RANGE, INFLECTED, LISTED, MAX_SENSES, NAME_STATS, SENSE_STATS, Words
from onoma.kb.indexing.name_features import (
    compute_entropy_bytes,
    compute_max_inner_gaps,
    compute_phrase_gain,
    compute_title_similarities,
    find_closing_marks,
    get_pseudo_counts,
)
from onoma.kb.indexing.words import compute_surprisal
from onoma.kb.priors import boost_name_stats, boost_sense_stats
from onoma.kb.quantization import BYTE_VALUES, quantize_count, quantize_fraction, quantize_signed
from onoma.kb.tables import PERCENT, SCHEMAS, get_float_column
from onoma.text.phrases import PhraseIndex, allocate_prefix_filter, hash_texts
from onoma.text.tokenizer import Tokens, tokenize

_BATCH_SIZE = 200_000
_FORMS_PER_PARTITION = 250_000
_KEY_SPACE_SIZE = 2**64
_EPSILON = 1e-9  # Prevents division by zero.
# The tokenizer drops the symbol of "US$", and the remaining "us" must not become a name of the currency.
_CURRENCY_PATTERN = r"^[A-Za-z]{1,3}\p{Sc}$"


@dataclass(frozen=True)
class NameParameters:
    """The smoothing of name and sense statistics.

    Attributes:
        count_smoothing: Added to the denominator of link probabilities and of the lower-case fraction.
        prior_smoothing: Added to the denominator of sense priors.
        reference_popularity: The pseudo-count of a partial name, joined form or acronym is multiplied by
            sqrt(popularity / this value), because such an alias more probably refers to a popular entity.
        min_popularity_factor: The lower bound on that multiplier.
        max_popularity_factor: The upper bound on that multiplier.
    """

    count_smoothing: float = 0.5
    prior_smoothing: float = 0.2
    reference_popularity: int = 25
    min_popularity_factor: float = 0.5
    max_popularity_factor: int = 4


_PARAMETERS = NameParameters()

# Returns a row per sense for the keys from min_key to max_key, and a row with entity -1 for a phrase without senses.
# `punctuation` packs (count, inner_gap, closing_mark), so that its maximum selects the most frequent form's values.
_POOL_SENSES_QUERY = f"""
WITH partition_forms AS (FROM name_forms WHERE key BETWEEN {{min_key}} AND {{max_key}}),
partition_phrases AS (FROM keyed_phrases WHERE key BETWEEN {{min_key}} AND {{max_key}}),
corpus_senses AS (
    SELECT key, entity, corpus, bool_or(linked) AS linked, sum(count)::BIGINT AS count
    FROM partition_forms WHERE count > 0 GROUP BY key, entity, corpus),
corpus_totals AS (
    SELECT key, corpus, bool_or(linked) AS linked, sum(count)::BIGINT AS total FROM corpus_senses GROUP BY key, corpus),
priors AS (
    SELECT key, entity, count(*) AS sense_corpus_count, min(count / total) AS min_prior, max(count / total) AS max_prior
    FROM corpus_senses JOIN corpus_totals USING (key, corpus) GROUP BY key, entity),
corpus_usage AS (
    SELECT key, coalesce(total, 0) AS links, coalesce(unlinked, 0) AS unlinked,
           occurrences, lower_case, rectified, quality
    FROM (FROM corpus_totals WHERE linked) FULL JOIN partition_phrases USING (key, corpus)),
usage AS (
    SELECT key, sum(links)::BIGINT AS links, sum(unlinked)::BIGINT AS unlinked,
           min(links / (links + unlinked + {_PARAMETERS.count_smoothing})) AS min_link_probability,
           max(links / (links + unlinked + {_PARAMETERS.count_smoothing})) AS max_link_probability,
           sum(occurrences)::DOUBLE AS occurrences, sum(lower_case)::DOUBLE AS lower_case,
           sum(rectified)::DOUBLE AS rectified, max(quality) AS quality
    FROM corpus_usage GROUP BY key),
senses AS (
    SELECT key, entity, sum(count)::BIGINT AS count, sum(count * is_lower::INT)::BIGINT AS lower_count,
           max(origin) AS origin, (sum(count) + max(pseudo_count)) * sqrt(any_value(popularity)) AS weight,
           max(jaro_winkler) AS jaro_winkler, max(edit_similarity) AS edit_similarity,
           max(hash_similarity) AS hash_similarity, any_value(surprisal) AS surprisal,
           max((count + 1) * {BYTE_VALUES**2} + inner_gap::INT * {BYTE_VALUES} + closing_mark)::BIGINT AS punctuation
    FROM partition_forms GROUP BY key, entity
    UNION ALL BY NAME
    SELECT key, -1 AS entity, 0 AS count, 0 AS lower_count, 0 AS weight, any_value(surprisal) AS surprisal,
           0 AS punctuation
    FROM partition_phrases ANTI JOIN partition_forms USING (key) GROUP BY key)
FROM senses LEFT JOIN priors USING (key, entity) LEFT JOIN usage USING (key)
LEFT JOIN (SELECT key, count(*) AS name_corpus_count FROM corpus_totals GROUP BY key) USING (key)
ORDER BY key, weight DESC, entity
"""


class NameIndexer:
    """Collects the surface forms of all entities in a database, then pools them by key into names and senses.

    Attributes:
        is_small_corpus: Whether the statistics of explicit names are boosted.
        occurs_in_name: bool [word + 1]: whether each word occurs in a name. Unknown words set the last element.
    """

    def __init__(self, database: Database, words: Words, *, is_small_corpus: bool) -> None:
        self._database = database
        self._words = words
        self._prefix_filter = allocate_prefix_filter(database.query_value("SELECT count(*) FROM names"))
        self.is_small_corpus = is_small_corpus
        self.occurs_in_name = np.zeros(len(words.stats) + 1, bool)

    def add_names(
        self, start_row: int, titles: pa.ChunkedArray, popularity: np.ndarray, names: pa.Table, variants: pa.Table
    ) -> None:
        """Add the stored `names` and generated `variants` of the batch of entities that begins at `start_row`."""
        batch_rows = np.concatenate([column_to_numpy(names, "entity") - start_row, column_to_numpy(variants, "row")])
        texts = pa.chunked_array([*names["name"].chunks, *variants["name"].chunks], pa.string())
        is_linked = column_to_numpy(names, "linked")
        origins = np.concatenate([np.where(is_linked, ANCHOR, LISTED), column_to_numpy(variants, "origin")])
        popularity_factors = np.clip(
            np.sqrt(popularity[batch_rows] / _PARAMETERS.reference_popularity),
            _PARAMETERS.min_popularity_factor,
            _PARAMETERS.max_popularity_factor,
        )
        tokens = tokenize(texts.to_pylist())
        is_currency = pc.match_substring_regex(texts, _CURRENCY_PATTERN).to_numpy().astype(bool)
        forms = {
            **self._compute_key_columns(tokens),
            "entity": (batch_rows + start_row).astype(np.int32),
            "corpus": pa.chunked_array([*names["corpus"].chunks, pa.nulls(len(variants), pa.string())]),
            "linked": np.pad(is_linked, (0, len(variants))),
            "count": np.pad(column_to_numpy(names, "count"), (0, len(variants))),
            "is_lower": pc.utf8_is_lower(texts),
            "origin": origins.astype(np.uint8),
            "pseudo_count": get_pseudo_counts(origins) * np.where(origins < INFLECTED, popularity_factors, 1),
            "popularity": popularity[batch_rows].astype(np.float32),
            "inner_gap": compute_max_inner_gaps(tokens),
            "closing_mark": find_closing_marks(tokens),
            **compute_title_similarities(texts, tokens, titles, batch_rows),
        }
        self._database.append("name_forms", pa.table(forms).filter((forms["key"] > 0) & ~is_currency))
        word_rows = self._words.table.find_rows(tokens.key)
        self.occurs_in_name[word_rows] = True
        self._database.append("unknown_name_words", pa.table({"key": np.unique(tokens.key[word_rows < 0])}))

    def write_arrays(self, output_directory: Path) -> None:
        """Write the `names` and `senses` arrays of the index, one key range at a time."""
        database = self._database
        self._create_keyed_phrases()
        # Single words make up nearly all segments, so this sum approximates the length of the corpus.
        corpus_size = database.query_value("SELECT coalesce(sum(rectified), 0)::DOUBLE FROM keyed_phrases")
        writer = ArrayWriter(output_directory)
        partition_count = database.query_value("SELECT count(*) FROM name_forms") // _FORMS_PER_PARTITION + 1
        key_offsets = [_KEY_SPACE_SIZE * partition // partition_count for partition in range(partition_count + 1)]
        keys = []
        for start_key, end_key in pairwise(key_offsets):
            query = _POOL_SENSES_QUERY.format(min_key=f"{start_key}::UBIGINT", max_key=f"{end_key - 1}::UBIGINT")
            keys.append(_write_partition(writer, database.query_table(query), corpus_size, self.is_small_corpus))
        database.execute("DROP TABLE name_forms; DROP TABLE keyed_phrases")
        phrase_index = PhraseIndex.from_keys(np.concatenate(keys), self._prefix_filter)
        save_arrays(phrase_index, output_directory, "names.phrases.")

    def _create_keyed_phrases(self) -> None:
        """Create the table `keyed_phrases`: the phrases table with a key and a surprisal instead of the text."""
        empty_batch = SCHEMAS["phrases"].empty_table()  # Creates the table even if there are no phrases.
        for batch in chain([empty_batch], self._database.query_batches("FROM phrases", _BATCH_SIZE)):
            key_columns = self._compute_key_columns(tokenize(batch["phrase"].to_pylist()))
            other_columns = {column: batch[column] for column in batch.column_names if column != "phrase"}
            rows = pa.table({**key_columns, **other_columns})
            self._database.append("keyed_phrases", rows.filter(key_columns["key"] > 0))

    def _compute_key_columns(self, tokens: Tokens) -> dict[str, np.ndarray]:
        """Return the `key` and `surprisal` of each text, and register the text in the prefix filter."""
        return {"key": hash_texts(tokens, self._prefix_filter), "surprisal": compute_surprisal(self._words, tokens)}


def _write_partition(writer: ArrayWriter, rows: pa.Table, corpus_size: float, is_small_corpus: bool) -> np.ndarray:
    """Append the names and senses in `rows`, a result of _POOL_SENSES_QUERY, and return the keys of the names."""
    keys, entities = column_to_numpy(rows, "key"), column_to_numpy(rows, "entity", np.int32)
    starts_name = np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)]
    name_indices, name_starts = np.cumsum(starts_name) - 1, np.flatnonzero(starts_name)
    name_count = len(name_starts)
    is_kept = (entities >= 0) & (np.arange(len(keys)) - name_starts[name_indices] < MAX_SENSES)
    sense_counts = np.bincount(name_indices[is_kept], minlength=name_count)

    sense_stats = _compute_sense_stats(rows, name_indices)
    name_stats = _compute_name_stats(rows.take(name_starts), corpus_size)
    count_fractions, _ = _normalize_by_name(get_float_column(rows, "count"), name_indices, _EPSILON)
    name_stats["entropy"] = compute_entropy_bytes(name_indices, count_fractions, name_count)
    name_stats["senses"] = sense_counts
    punctuation = np.maximum.reduceat(column_to_numpy(rows, "punctuation"), name_starts)
    name_stats["inner_gap"] = punctuation // BYTE_VALUES % BYTE_VALUES
    name_stats["closing_mark"] = punctuation % BYTE_VALUES
    if is_small_corpus:
        is_explicit = sense_stats["origin"] >= INFLECTED
        weight_fractions, _ = _normalize_by_name(get_float_column(rows, "weight"), name_indices, _EPSILON)
        boost_sense_stats(sense_stats, is_explicit, weight_fractions)
        has_explicit_sense = np.bincount(name_indices, is_explicit) > 0
        boost_name_stats(name_stats, has_explicit_sense, get_float_column(rows, "surprisal")[name_starts])

    sense_starts = writer.row_counts.get("senses.entity", 0) + np.cumsum(sense_counts) - sense_counts
    writer.append("names.sense_start", sense_starts.astype(np.int32))
    writer.append("names.stats", name_stats)
    writer.append("senses.entity", entities[is_kept])
    writer.append("senses.stats", sense_stats[is_kept])
    return keys[name_starts]


def _compute_sense_stats(rows: pa.Table, name_indices: np.ndarray) -> np.ndarray:
    """Return a SENSE_STATS record for each of `rows`."""
    stats = np.zeros(len(rows), SENSE_STATS)
    count, lower_count = get_float_column(rows, "count"), get_float_column(rows, "lower_count")
    for field, values, smoothing in (
        ("weight", get_float_column(rows, "weight"), _EPSILON),
        ("prior", count, _PARAMETERS.prior_smoothing),
        ("lower_prior", lower_count, _PARAMETERS.prior_smoothing),
        ("capital_prior", count - lower_count, _PARAMETERS.prior_smoothing),
    ):
        fractions, is_known = _normalize_by_name(values, name_indices, smoothing)
        stats[field] = is_known * quantize_fraction(fractions)
    is_in_all_corpora = get_float_column(rows, "sense_corpus_count") == get_float_column(rows, "name_corpus_count")
    stats["min_prior"] = quantize_fraction(get_float_column(rows, "min_prior") * is_in_all_corpora)
    stats["max_prior"] = quantize_fraction(get_float_column(rows, "max_prior"))
    stats["count"] = quantize_count(count)
    for field in ("origin", "jaro_winkler", "edit_similarity", "hash_similarity"):
        stats[field] = get_float_column(rows, field)
    return stats


def _compute_name_stats(rows: pa.Table, corpus_size: float) -> np.ndarray:
    """Return a NAME_STATS record for each of `rows`, without the fields that depend on the senses."""
    stats = np.zeros(len(rows), NAME_STATS)
    links, unlinked = get_float_column(rows, "links"), get_float_column(rows, "unlinked")
    occurrences, rectified = get_float_column(rows, "occurrences"), get_float_column(rows, "rectified")
    is_in_corpus, has_occurrences = links + unlinked > 0, occurrences > 0
    smoothing = _PARAMETERS.count_smoothing
    stats["link_probability"] = is_in_corpus * quantize_fraction(links / (links + unlinked + smoothing))
    for field in ("min_link_probability", "max_link_probability"):
        stats[field] = is_in_corpus * quantize_fraction(get_float_column(rows, field))
    stats["links"] = quantize_count(links)
    stats["unlinked"] = quantize_count(unlinked)
    lower_case_fraction = get_float_column(rows, "lower_case") / (occurrences + smoothing)
    stats["lower_in_text"] = has_occurrences * quantize_fraction(lower_case_fraction)
    stats["rectified"] = has_occurrences * quantize_fraction(rectified / np.maximum(occurrences, 1))
    # A name that occurs only in links has no stored quality. Anchors are the positive class of quality, so it gets 1.
    quality = get_float_column(rows, "quality", fill_value=PERCENT) / PERCENT
    stats["quality"] = quantize_fraction(quality)
    count = np.where(has_occurrences, rectified, links)
    gain = compute_phrase_gain(count, quality, get_float_column(rows, "surprisal"), corpus_size)
    stats["gain"] = quantize_signed(gain / GAIN_RANGE)
    return stats


def _normalize_by_name(values: np.ndarray, name_indices: np.ndarray, smoothing: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each of `values` divided by its name's total plus `smoothing`, and whether that total is positive."""
    totals = np.bincount(name_indices, values)[name_indices]
    return values / (totals + smoothing), totals > 0
