"""The entities of the index: popularity, title features, vectors and co-occurrence."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from onoma.io.arrays import ArrayWriter
from onoma.io.database import Database, binary_to_matrix, column_to_numpy
from onoma.kb import tables
from onoma.kb.aliases import generate_name_variants, strip_qualifiers
from onoma.kb.index import ENTITY_STATS, TITLE_KEYWORD_COUNT, Words
from onoma.kb.indexing.names import NameIndexer
from onoma.kb.indexing.words import get_word_stats
from onoma.kb.priors import boost_entity_stats, compute_ordinal_ranks, compute_popularity, compute_tied_ranks
from onoma.kb.quantization import MAX_BYTE, quantize_count, quantize_fraction, quantize_rank
from onoma.progress import track_progress
from onoma.text.embeddings import CODE_BYTES, encode_vectors, sum_word_vectors
from onoma.text.tokenizer import MIXED, Tokens, tokenize

_BATCH_SIZE = 100_000


@dataclass(frozen=True)
class EntityParameters:
    """The thresholds and smoothing of entity statistics.

    Attributes:
        max_keyword_frequency: Title words with a higher stored frequency, such as "new" and "of", are not keywords.
        concept_fraction: An entity with a larger fraction of lower-case names is a concept.
        context_pseudo_count: Added to the number of links that follow an article, or a locative preposition.
        lower_case_smoothing: Added to the denominator of the lower-case fraction.
        max_person_words: Titles with more words are not personal names.
    """

    max_keyword_frequency: int = 115
    concept_fraction: float = 0.3
    context_pseudo_count: float = 0.1
    lower_case_smoothing: float = 0.2
    max_person_words: int = 3


_PARAMETERS = EntityParameters()


def index_entities(
    database: Database, tables_directory: Path, output_directory: Path, words: Words, name_indexer: NameIndexer
) -> None:
    """Write the `entities` arrays of the index, and add each entity's names to `name_indexer`."""
    popularity, ranks, view_bytes = _load_popularity(tables_directory)
    writer = ArrayWriter(output_directory)
    parquet_file = pq.ParquetFile(tables.get_table_path(tables_directory, "entities"), pre_buffer=False)
    batch_count = math.ceil(len(popularity) / _BATCH_SIZE)
    start = 0
    for batch in track_progress(parquet_file.iter_batches(_BATCH_SIZE), "Indexing entities", batch_count):
        entities = pa.Table.from_batches([batch])
        end = start + len(batch)
        titles = pc.coalesce(entities["title"], entities["id"])
        names = database.query_table(f"FROM names WHERE entity >= {start} AND entity < {end}")
        batch_rows = column_to_numpy(names, "entity") - start
        name_texts = pc.coalesce(names["name"], strip_qualifiers(titles).take(batch_rows))  # Null is the bare title.
        names = names.set_column(names.schema.get_field_index("name"), "name", name_texts)
        stats = compute_link_stats(entities, names, batch_rows)
        stats["views"] = view_bytes[start:end]
        title_keywords, codes = compute_title_features(titles, entities["vector"], words, stats)
        if name_indexer.is_small_corpus:
            boost_entity_stats(stats)
        writer.append("entities.stats", stats)
        writer.append("entities.title_keywords", title_keywords)
        writer.append("entities.codes", codes)
        writer.append("entities.qid", parse_qids(entities["qid"]))
        _write_ragged_arrays(writer, entities)
        variants = generate_name_variants(titles, ranks[start:end], is_concept(stats))
        name_indexer.add_names(start, titles, popularity[start:end], names, variants)
        start = end


def is_concept(stats: np.ndarray) -> np.ndarray:
    """Return, for each ENTITY_STATS record, whether the entity is often written in lower case."""
    return stats["lower_case"] > quantize_fraction(_PARAMETERS.concept_fraction)


def parse_qids(qids: pa.ChunkedArray) -> np.ndarray:
    """Return the number of each Wikidata id as uint32, or 0 if it is null or malformed."""
    digits = pc.struct_field(pc.extract_regex(qids, r"^Q(?P<number>\d{1,9})$"), "number")
    return digits.cast(pa.uint32()).fill_null(0).to_numpy()


def compute_link_stats(entities: pa.Table, names: pa.Table, entity_rows: np.ndarray) -> np.ndarray:
    """Return an ENTITY_STATS record for each of `entities`, with the fields that depend on links and names.

    `names` has the columns `name`, `count` and `linked`, and `entity_rows` holds the row in `entities` for each.
    """
    entity_count = len(entities)
    stats = np.zeros(entity_count, ENTITY_STATS)
    in_links = column_to_numpy(entities, "in_links")
    counts, is_linked = column_to_numpy(names, "count"), column_to_numpy(names, "linked")
    for column in ("in_links", "out_links", "length"):
        stats[column] = quantize_count(column_to_numpy(entities, column))
    stats["length"] *= column_to_numpy(entities, "has_page")
    stats["listed"] = quantize_count(np.bincount(entity_rows, counts * ~is_linked, entity_count))
    for column in ("after_article", "after_locative"):
        fraction = (column_to_numpy(entities, column) + _PARAMETERS.context_pseudo_count) / (in_links + 1)
        stats[column] = (in_links > 0) * quantize_fraction(fraction)
    # Listed names are usually capitalised like headings, so only links and lower-case entries are informative.
    is_lower = pc.utf8_is_lower(names["name"]).to_numpy().astype(bool)
    informative_counts = np.bincount(entity_rows, counts * (is_linked | is_lower), entity_count)
    lower_counts = np.bincount(entity_rows, counts * is_lower, entity_count)
    lower_fraction = lower_counts / (informative_counts + _PARAMETERS.lower_case_smoothing)
    stats["lower_case"] = (informative_counts > 0) * quantize_fraction(lower_fraction)
    return stats


def compute_title_features(
    titles: pa.ChunkedArray, stored_codes: pa.ChunkedArray, words: Words, stats: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Set the title fields of the ENTITY_STATS records `stats`, and return the title keywords and vector codes."""
    tokens = tokenize(titles.to_pylist())
    word_rows = words.table.find_rows(tokens.key)
    _set_title_stats(stats, titles, tokens, word_rows, words)
    title_keywords = _select_title_keywords(tokens, get_word_stats(words, word_rows, "frequency"))
    return title_keywords, _fill_missing_codes(stored_codes, tokens, word_rows, words)


def _load_popularity(tables_directory: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each entity's popularity, its rank by popularity, and its quantized page-view rank."""
    in_links, views, has_page = (
        column_to_numpy(tables.read_kb_table(tables_directory, "entities", [column]), column)
        for column in ("in_links", "views", "has_page")
    )
    popularity = compute_popularity(in_links, views, has_page)
    view_bytes = np.where(views > 0, quantize_rank(compute_tied_ranks(views)), 0).astype(np.uint8)
    return popularity, compute_ordinal_ranks(popularity), view_bytes


def _set_title_stats(
    stats: np.ndarray, titles: pa.ChunkedArray, tokens: Tokens, word_rows: np.ndarray, words: Words
) -> None:
    """Set the fields of `stats` that describe the form of the title without its qualifier."""
    bare_titles = strip_qualifiers(titles)
    starts = tokens.token_offsets[:-1]
    _, ends = tokens.find_token_ranges(
        np.arange(len(stats)), np.zeros(len(stats), int), pc.utf8_length(bare_titles).to_numpy()
    )
    word_counts = np.maximum(ends - starts, 0)
    cumulative_capitals = np.concatenate([[0], np.cumsum(tokens.shape >= MIXED)])
    ends = starts + word_counts
    # The first word of a title is capitalised by convention, so it is not counted.
    capital_counts = cumulative_capitals[ends] - cumulative_capitals[np.minimum(starts + 1, ends)]
    stats["title_words"] = np.minimum(word_counts, MAX_BYTE)
    stats["title_capitals"] = (word_counts > 1) * quantize_fraction(capital_counts / np.maximum(word_counts - 1, 1))
    has_qualifier = pc.not_equal(bare_titles, titles).to_numpy()
    stats["qualified"] = 2 * has_qualifier + pc.match_substring(bare_titles, ", ").to_numpy()
    opens_name = np.append(get_word_stats(words, word_rows, "opens_name"), 0)[starts]
    has_person_length = (word_counts >= 2) & (word_counts <= _PARAMETERS.max_person_words)
    stats["personal"] = opens_name * has_person_length * (capital_counts == word_counts - 1)


def _select_title_keywords(tokens: Tokens, frequencies: np.ndarray) -> np.ndarray:
    """Return the low key bits of each title's rarest words: uint16 [title, TITLE_KEYWORD_COUNT], padded with 0."""
    title_indices = tokens.get_text_indices()
    order = np.lexsort((frequencies, title_indices))
    ranks = np.arange(len(order)) - tokens.token_offsets[title_indices]
    is_keyword = (ranks < TITLE_KEYWORD_COUNT) & (frequencies[order] <= _PARAMETERS.max_keyword_frequency)
    keywords = np.zeros((len(tokens.token_offsets) - 1, TITLE_KEYWORD_COUNT), np.uint16)
    keywords[title_indices[is_keyword], ranks[is_keyword]] = tokens.key[order[is_keyword]].astype(np.uint16)
    return keywords


def _fill_missing_codes(
    stored_codes: pa.ChunkedArray, title_tokens: Tokens, word_rows: np.ndarray, words: Words
) -> np.ndarray:
    """Return `stored_codes` as uint8 [entity, CODE_BYTES], with the code of the title's vector instead of null."""
    is_missing = stored_codes.is_null().to_numpy().astype(bool)
    codes = np.empty((len(is_missing), CODE_BYTES), np.uint8)
    codes[~is_missing] = binary_to_matrix(stored_codes, CODE_BYTES)
    starts, ends = title_tokens.token_offsets[:-1][is_missing], title_tokens.token_offsets[1:][is_missing]
    codes[is_missing] = encode_vectors(sum_word_vectors(words.vectors, word_rows, starts, ends))
    return codes


def _write_ragged_arrays(writer: ArrayWriter, entities: pa.Table) -> None:
    """Append the ids and the linking documents of `entities`."""
    utf8 = np.frombuffer("".join(entities["id"].to_pylist()).encode(), np.uint8)
    writer.append_ragged("entities.ids.utf8", "entities.ids.offsets", utf8, pc.binary_length(entities["id"]).to_numpy())
    documents = pc.list_flatten(entities["documents"]).to_numpy()
    document_counts = pc.list_value_length(entities["documents"]).fill_null(0).to_numpy()
    writer.append_ragged("entities.documents", "entities.document_offsets", documents, document_counts)
