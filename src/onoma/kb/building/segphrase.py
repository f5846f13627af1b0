"""SegPhrase (Liu et al. 2015; Pangloss 3.4): the quality and rectified frequency of phrases.

Names and frequent n-grams are counted in the corpus. A classifier, trained to predict which of them are used as
anchor text, assigns each a quality. Segmenting the corpus by count and quality then rectifies the counts, so that
"York Times" no longer includes the occurrences of "New York Times".
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.boosting import Forest, sigmoid, train_forest
from onoma.io.arrays import map_arrays, save_arrays
from onoma.io.database import Database, column_to_numpy
from onoma.jit import kernel
from onoma.kb import tables
from onoma.kb.building.shards import CorpusShard, LinkedText, create_shard_view, run_shard_pass
from onoma.kb.index import Words
from onoma.kb.indexing.name_features import compute_phrase_gain
from onoma.kb.indexing.words import compute_surprisal, get_word_stats
from onoma.kb.quantization import MAX_BYTE, quantize_count, quantize_fraction, quantize_signed
from onoma.parallel import Pool
from onoma.text.hashing import KeyTable, factorize_keys, factorize_rows
from onoma.text.phrases import (
    PhraseIndex,
    PhraseMatches,
    allocate_prefix_filter,
    hash_phrases,
    hash_texts,
    scan_phrases,
    select_segmentation,
)
from onoma.text.tokenizer import BRACKET, COMMA, LINE, LOWER, MIXED, Tokens, tokenize

# The columns of the matrix that `_count_matches` fills: these counts, then two one-based page numbers as state.
COUNT_COLUMNS = ("occurrences", "lower_case", "enclosed", "linked", "unlinked")
_COUNTER_WIDTH = len(COUNT_COLUMNS) + 2
_OCCURRENCES, _LOWER_CASE, _ENCLOSED, _LINKED, _UNLINKED, _LAST_LINKED_PAGE, _LAST_UNLINKED_PAGE = range(_COUNTER_WIDTH)

_BATCH_SIZE = 200_000
_FIXED_POINT_SCALE = 1000  # Integer sums do not depend on the order in which threads add them.
_PHRASE_INDEX_PREFIX = "phrases."
_GAIN_FILE = "gain.npy"
_BOOSTING_OPTIONS = {"rounds": 40, "max_depth": 5, "eta": 0.25, "nthread": 1}


@dataclass(frozen=True)
class SegPhraseParameters:
    """The thresholds and feature scales of phrase mining.

    Attributes:
        max_ngram_length: The maximum number of words in a phrase that is not a name.
        min_count: The minimum count of a candidate n-gram within one shard, and of a training example in the corpus.
        min_anchor_fraction: A phrase that is linked in this fraction of its documents is a positive example.
        min_heuristic_quality: The lower bound on the quality that is derived from the linked fraction alone.
        min_training_examples: The minimum number of examples in each class for training the classifier.
        max_training_examples: The maximum number of training examples.
        min_stored_quality: The minimum quality for storing a phrase that is not a name.
        edge_pmi_range: The pointwise mutual information (PMI) of an edge word is divided by this for quantization.
        phrase_pmi_range: The PMI of all words of a phrase is divided by this for quantization.
        surprisal_steps: The number of quantization steps per nat of mean word surprisal.
    """

    max_ngram_length: int = 4
    min_count: int = 5
    min_anchor_fraction: float = 0.05
    min_heuristic_quality: float = 0.1
    min_training_examples: int = 50
    max_training_examples: int = 60_000
    min_stored_quality: float = 0.3
    edge_pmi_range: int = 20
    phrase_pmi_range: int = 40
    surprisal_steps: int = 10


_PARAMETERS = SegPhraseParameters()


def find_frequent_ngrams(text: LinkedText) -> pa.Table:
    """Return the frequent n-grams of one shard as the column `phrase`.

    As in Apriori, an n-gram is a candidate only if both of its (n-1)-grams are frequent.
    """
    keys, gaps, word_indices = text.get_token_keys(), text.get_gaps(), column_to_numpy(text.tokens, "word")
    starts = np.flatnonzero(np.bincount(word_indices)[word_indices] >= _PARAMETERS.min_count)
    chunks = []
    for length in range(2, _PARAMETERS.max_ngram_length + 1):
        starts = starts[:-1][np.diff(starts) == 1]
        starts = starts[gaps[starts + length - 1] < COMMA]
        ngram_indices, first_occurrences = factorize_keys(hash_phrases(keys, starts, starts + length))
        is_frequent = np.bincount(ngram_indices, minlength=len(first_occurrences)) >= _PARAMETERS.min_count
        frequent_starts = starts[first_occurrences[is_frequent]]
        words = (text.vocabulary["word"].take(word_indices[frequent_starts + offset]) for offset in range(length))
        chunks += pc.replace_substring(pc.binary_join_element_wise(*words, " "), " 's", "'s").chunks
        starts = starts[is_frequent[ngram_indices]]
    return pa.table({"phrase": pa.chunked_array(chunks, pa.string())})


def mine_phrases(
    database: Database,
    name_batches: Iterator[list[str]],
    shards: Sequence[CorpusShard],
    words: Words,
    work_directory: Path,
    pool: Pool,
) -> Iterator[pa.Table]:
    """Yield the batches of the phrases table, for the names in `name_batches` and the frequent n-grams of `shards`."""
    if not shards:
        return
    index = _index_candidates(database, name_batches, shards)
    save_arrays(index, work_directory, _PHRASE_INDEX_PREFIX)
    run_shard_pass(partial(_write_phrase_counts, work_directory), shards, pool, "Counting phrases")
    create_shard_view(database, "shard_phrases", shards, "phrases")
    sums = ", ".join(f"sum({column})::BIGINT AS {column}" for column in COUNT_COLUMNS)
    database.execute(f"""
        CREATE TABLE corpus_counts AS
        SELECT key, corpus, {sums} FROM shard_phrases WHERE in_partition(key) GROUP BY ALL;
        CREATE TABLE phrase_totals AS
            FROM (SELECT key, {sums} FROM corpus_counts WHERE in_partition(key) GROUP BY key)
            JOIN (FROM candidates WHERE in_partition(key)) USING (key);
        DROP TABLE candidates""")
    np.save(work_directory / _GAIN_FILE, _score_phrases(database, index, words))
    run_shard_pass(partial(_write_rectified_counts, work_directory), shards, pool, "Segmenting")
    create_shard_view(database, "shard_segments", shards, "segments")
    database.execute(f"""
        CREATE TABLE selected_phrases AS
            WITH segments AS (
                SELECT key, corpus, sum(rectified)::BIGINT AS rectified FROM shard_segments
                WHERE in_partition(key) GROUP BY ALL)
            SELECT lower(phrase) AS phrase, corpus, counts.unlinked, counts.occurrences, counts.lower_case,
                   coalesce(rectified, 0) AS rectified, round({tables.PERCENT} * quality) AS quality, key
            FROM (FROM phrase_totals WHERE in_partition(key) AND unlinked > 0) JOIN corpus_counts AS counts USING (key)
            JOIN qualities USING (key) LEFT JOIN segments USING (key, corpus)
            WHERE is_name OR (quality >= {_PARAMETERS.min_stored_quality} AND rectified > 1)""")
    yield from database.query_batches("FROM selected_phrases ORDER BY phrase, corpus, key", tables.ROWS_PER_GROUP)


def segment_shard(shard: CorpusShard, work_directory: Path) -> PhraseMatches:
    """Return the most probable segmentation of `shard`, from the matches and gains that `mine_phrases` saved."""
    rows = shard.load_table("matches")
    starts = np.cumsum(column_to_numpy(rows, "start_delta"), dtype=np.int32)
    matches = PhraseMatches(starts, starts + column_to_numpy(rows, "length"), column_to_numpy(rows, "phrase"))
    gains = np.load(work_directory / _GAIN_FILE, mmap_mode="r")[matches.phrase]
    selection = select_segmentation(matches, gains, int(matches.end.max(initial=0)))
    return PhraseMatches(*(column[selection] for column in matches))


def compute_typical_link_probability(database: Database) -> float | None:
    """Return the mean link probability of the frequent names, weighted by their links. Requires `mine_phrases`."""
    return database.query_value(f"""
        SELECT sum({_FIXED_POINT_SCALE} * linked * linked // (linked + unlinked)) // sum(linked) / {_FIXED_POINT_SCALE}
        FROM phrase_totals WHERE linked > 0 AND linked + unlinked >= {_PARAMETERS.min_count}""")


def _index_candidates(
    database: Database, name_batches: Iterator[list[str]], shards: Sequence[CorpusShard]
) -> PhraseIndex:
    """Create the table `candidates` from the names and the frequent n-grams, and return their phrase index."""
    create_shard_view(database, "shard_ngrams", shards, "ngrams")
    prefix_filter = allocate_prefix_filter(database.query_value("SELECT count(*) FROM entities") * 2)

    def add_phrases(phrases: list[str], is_name: bool) -> None:
        keys = hash_texts(tokenize(phrases), prefix_filter)
        columns = {"key": keys, "phrase": pa.array(phrases, pa.string()), "is_name": np.full(len(keys), is_name)}
        database.append("candidate_forms", pa.table(columns).filter(keys > 0))

    for names in name_batches:
        add_phrases(names, is_name=True)
    for batch in database.query_batches("SELECT DISTINCT phrase FROM shard_ngrams", _BATCH_SIZE):
        add_phrases(batch["phrase"].to_pylist(), is_name=False)
    database.execute("""
        CREATE TABLE candidates AS SELECT key, min(phrase) AS phrase, bool_or(is_name) AS is_name
        FROM candidate_forms WHERE in_partition(key) GROUP BY key; DROP TABLE candidate_forms""")
    table = KeyTable.with_capacity(database.query_value("SELECT count(*) FROM candidates"))
    used_count = 0
    for batch in database.query_batches("SELECT key FROM candidates ORDER BY key", _BATCH_SIZE):
        used_count += len(table.insert(column_to_numpy(batch, "key"), used_count))
    return PhraseIndex(table, prefix_filter)


def _save_counts(shard: CorpusShard, table_name: str, keys: np.ndarray, counts: dict[str, np.ndarray]) -> None:
    """Save `counts` by phrase key as a table of `shard`, together with the shard's corpus."""
    corpus = shard.load_table("pages", ["corpus"])["corpus"][0]
    shard.save_table(table_name, pa.table({"key": keys, **counts, "corpus": pa.repeat(corpus, len(keys))}))


def _write_phrase_counts(work_directory: Path, shard: CorpusShard) -> None:
    """Save the candidates' occurrences in `shard` as its table `matches`, and their counts as `phrases`."""
    if shard.has_table("phrases"):
        return
    index, text = map_arrays(PhraseIndex, work_directory, _PHRASE_INDEX_PREFIX), shard.load_text()
    gaps = text.get_gaps()
    matches = scan_phrases(index, text.get_token_keys(), gaps)
    start_deltas = np.diff(matches.start, prepend=np.int32(0))
    lengths = (matches.end - matches.start).astype(np.uint8)
    shard.save_table("matches", pa.table({"start_delta": start_deltas, "length": lengths, "phrase": matches.phrase}))

    phrase_indices, first_matches = factorize_rows(matches.phrase)
    starts, ends = text.get_link_spans()
    link_ends = np.zeros(len(gaps), np.int32)
    link_ends[starts] = ends
    pages = np.arange(len(text.pages), dtype=np.int32).repeat(column_to_numpy(text.pages, "length"))
    counts = np.zeros((len(first_matches), _COUNTER_WIDTH), np.int32)
    shapes = column_to_numpy(text.tokens, "shape")
    _count_matches(matches._replace(phrase=phrase_indices), shapes, gaps, pages, link_ends, counts)
    keys = index.table.keys[matches.phrase[first_matches]]
    _save_counts(shard, "phrases", keys, dict(zip(COUNT_COLUMNS, counts.T, strict=False)))


@kernel
def _count_matches(
    matches: PhraseMatches,
    shapes: np.ndarray,
    gaps: np.ndarray,
    pages: np.ndarray,
    link_ends: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add `matches` to `counts`, which is int32 [phrase, _COUNTER_WIDTH].

    The other arrays have an element per token; `link_ends` holds the end of the link that starts there, or 0. Editors
    link a name once per page, so `linked` and `unlinked` count pages, and no page counts as both.
    """
    max_link_end = 0  # Of the links that start before `next_token`.
    next_token = 0
    for match in range(len(matches.start)):
        start, end = matches.start[match], matches.end[match]
        counter = counts[matches.phrase[match]]
        page_number = pages[start] + 1
        while next_token <= start:
            max_link_end = max(max_link_end, link_ends[next_token])
            next_token += 1
        counter[_OCCURRENCES] += 1
        counter[_LOWER_CASE] += shapes[start] == LOWER and shapes[end - 1] < MIXED
        counter[_ENCLOSED] += BRACKET <= gaps[start] < LINE and gaps[end] >= BRACKET
        if counter[_LAST_LINKED_PAGE] == page_number:
            continue
        if link_ends[start] == end:
            counter[_LINKED] += 1
            counter[_UNLINKED] -= counter[_LAST_UNLINKED_PAGE] == page_number
            counter[_LAST_LINKED_PAGE] = page_number
        elif counter[_LAST_UNLINKED_PAGE] != page_number and max_link_end < end:  # Part of a longer link is neither.
            counter[_UNLINKED] += 1
            counter[_LAST_UNLINKED_PAGE] = page_number


def _score_phrases(database: Database, index: PhraseIndex, words: Words) -> np.ndarray:
    """Create the table `qualities`, and return the gain of each phrase in `index` from its unrectified count."""
    phrase_count = len(index.table.keys)
    occurrences = np.zeros(phrase_count + 1, np.float32)  # Row -1 is for the phrases that are not in `index`.
    for batch in database.query_batches("SELECT key, occurrences FROM phrase_totals", _BATCH_SIZE):
        occurrences[index.table.find_rows(column_to_numpy(batch, "key"))] = column_to_numpy(batch, "occurrences")
    token_count = float(database.query_value("SELECT sum(count) FROM word_counts"))
    compute_features = partial(_compute_quality_features, index, occurrences, words, token_count)
    classifier = _train_classifier(database, compute_features)
    gains = np.zeros(phrase_count, np.float32)
    database.execute("CREATE TABLE qualities (key UBIGINT, quality FLOAT)")
    for batch in database.query_batches("FROM phrase_totals", _BATCH_SIZE):
        tokens, keys = tokenize(batch["phrase"].to_pylist()), column_to_numpy(batch, "key")
        linked = column_to_numpy(batch, "linked")
        linked_fraction = linked / np.maximum(linked + column_to_numpy(batch, "unlinked"), 1)
        quality = np.clip(linked_fraction / _PARAMETERS.min_anchor_fraction, _PARAMETERS.min_heuristic_quality, 1)
        if classifier is not None:
            probability = sigmoid(classifier.predict(compute_features(batch, tokens)))
            quality = np.where(quality == 1, (1 + probability) / 2, probability)
        quality[np.diff(tokens.token_offsets) == 1] = 1
        counts, surprisal = column_to_numpy(batch, "occurrences"), compute_surprisal(words, tokens)
        gains[index.table.find_rows(keys)] = compute_phrase_gain(counts, quality, surprisal, token_count)
        database.append("qualities", pa.table({"key": keys, "quality": quality}))
    return gains


def _train_classifier(database: Database, compute_features: Callable[[pa.Table, Tokens], np.ndarray]) -> Forest | None:
    """Train the quality classifier. Return None if either class has too few examples."""
    examples = database.query_table(f"""
        FROM phrase_totals WHERE occurrences >= {_PARAMETERS.min_count} AND contains(phrase, ' ')
        AND (linked = 0 OR linked >= {_PARAMETERS.min_anchor_fraction} * (linked + unlinked))
        ORDER BY key LIMIT {_PARAMETERS.max_training_examples}""")
    is_anchor = column_to_numpy(examples, "linked") > 0
    if min(is_anchor.sum(), (~is_anchor).sum()) < _PARAMETERS.min_training_examples:
        return None
    features = compute_features(examples, tokenize(examples["phrase"].to_pylist()))
    return train_forest(features, is_anchor, _BOOSTING_OPTIONS)


def _compute_quality_features(
    index: PhraseIndex, occurrences: np.ndarray, words: Words, token_count: float, phrases: pa.Table, tokens: Tokens
) -> np.ndarray:
    """Return SegPhrase's concordance and informativeness features and Pangloss's stop-word features.

    `phrases` are rows of `phrase_totals`, and `tokens` their tokens. The result is uint8 [phrase, feature].
    """
    starts, ends = tokens.token_offsets[:-1], tokens.token_offsets[1:]
    counts, lengths = column_to_numpy(phrases, "occurrences"), np.diff(tokens.token_offsets)
    surprisal = compute_surprisal(words, tokens)
    word_rows = words.table.find_rows(tokens.key)
    features = []
    # Compare the first word, and then the last word, with the remainder of the phrase.
    for edge_tokens, remainder_range in ((starts, (starts + 1, ends)), (ends - 1, (starts, ends - 1))):
        remainder_rows = index.table.find_rows(hash_phrases(tokens.key, *remainder_range))
        conditional_probability = counts / np.maximum(occurrences[remainder_rows], counts)
        edge_rows = word_rows[edge_tokens]
        edge_frequency = get_word_stats(words, edge_rows, "frequency")
        pmi = np.log(conditional_probability / tables.decode_frequency(edge_frequency))
        features += [
            quantize_signed(pmi / _PARAMETERS.edge_pmi_range),
            quantize_count(counts * np.maximum(pmi, 0)),
            quantize_fraction(conditional_probability),
            edge_frequency,
            *(get_word_stats(words, edge_rows, field) for field in ("role", "after_article", "ends_phrase")),
        ]
    features += [
        quantize_signed((np.log(counts / token_count) + surprisal) / _PARAMETERS.phrase_pmi_range),
        np.minimum(_PARAMETERS.surprisal_steps * surprisal / np.maximum(lengths, 1), MAX_BYTE),
        np.minimum(lengths, MAX_BYTE),
        quantize_fraction(column_to_numpy(phrases, "lower_case") / counts),
        quantize_fraction(column_to_numpy(phrases, "enclosed") / counts),
    ]
    return np.column_stack(features).astype(np.uint8)


def _write_rectified_counts(work_directory: Path, shard: CorpusShard) -> None:
    """Save the number of times that each phrase is a segment of `shard` as its table `segments`."""
    if shard.has_table("segments"):
        return
    phrase_rows, counts = np.unique(segment_shard(shard, work_directory).phrase, return_counts=True)
    keys = map_arrays(PhraseIndex, work_directory, _PHRASE_INDEX_PREFIX).table.keys[phrase_rows]
    _save_counts(shard, "segments", keys, {"rectified": counts})
