"""Entity vectors (Pangloss 3.6): word-vector centroids of an entity's link contexts, description and title."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from onoma.io.arrays import map_arrays, save_arrays
from onoma.io.database import Database, binary_to_matrix, column_to_numpy, matrix_to_binary
from onoma.kb.building.shards import CorpusShard, create_shard_view, run_shard_pass
from onoma.kb.descriptions import embed_descriptions
from onoma.kb.index import Words
from onoma.parallel import Pool
from onoma.text.embeddings import DIMENSIONS, normalize_rows, quantize_to_int8, sum_word_vectors


@dataclass(frozen=True)
class ContextParameters:
    """The composition of an entity's context vector.

    Attributes:
        window_size: The number of words on each side of a link that form its local context.
        document_weight: The weight of the whole document in a link's context. The local context has weight 1.
        intro_length: The number of words at the start of an entity's page that form an additional context.
        intro_weight: The number of links that this additional context counts as.
        link_smoothing: The context vector has the weight links / (links + this value).
    """

    window_size: int = 20
    document_weight: float = 0.7
    intro_length: int = 80
    intro_weight: int = 4
    link_smoothing: float = 0.7


_PARAMETERS = ContextParameters()


def compute_link_contexts(
    database: Database,
    shards: Sequence[CorpusShard],
    words: Words,
    work_directory: Path,
    pool: Pool,
    table_name: str = "contexts",
) -> None:
    """Create the view `shard_contexts`: for each shard and `id`, the number of `links` and their mean `vector`.

    Each shard stores its rows as `table_name`.
    """
    save_arrays(words, work_directory, f"{table_name}.")
    run_shard_pass(partial(_write_shard_contexts, work_directory, table_name), shards, pool, "Computing contexts")
    create_shard_view(database, "shard_contexts", shards, table_name)


def compute_entity_vectors(entities: pa.Table, contexts: pa.Table, words: Words) -> np.ndarray:
    """Return a unit vector for each of `entities`, which has the columns `title` and `description`.

    `contexts` has the columns `batch_row` (the row in `entities`), `links` and `vector`.
    """
    shard_means = binary_to_matrix(contexts["vector"], DIMENSIONS).view(np.int8)
    link_counts, means = _compute_weighted_means(
        column_to_numpy(contexts, "batch_row"), column_to_numpy(contexts, "links"), shard_means, len(entities)
    )
    context_weights = (link_counts / (link_counts + _PARAMETERS.link_smoothing)).astype(np.float32)
    return normalize_rows(normalize_rows(means) * context_weights[:, None] + embed_descriptions(entities, words))


def _write_shard_contexts(work_directory: Path, table_name: str, shard: CorpusShard) -> None:
    if shard.has_table(table_name):
        return
    words, text = map_arrays(Words, work_directory, f"{table_name}."), shard.load_text()
    word_rows = text.expand_to_tokens(words.table.find_rows(column_to_numpy(text.vocabulary, "key")))
    sum_ranges = partial(sum_word_vectors, words.vectors, word_rows)
    link_starts, link_ends = text.get_link_spans()
    link_pages = column_to_numpy(text.links, "page")
    page_offsets = text.get_page_offsets()
    page_starts, page_ends = page_offsets[:-1], page_offsets[1:]

    link_vectors = sum_ranges(np.maximum(link_starts - _PARAMETERS.window_size, page_starts[link_pages]), link_starts)
    link_vectors += sum_ranges(link_ends, np.minimum(link_ends + _PARAMETERS.window_size, page_ends[link_pages]))
    link_vectors = normalize_rows(link_vectors)
    link_vectors += _PARAMETERS.document_weight * normalize_rows(sum_ranges(page_starts, page_ends))[link_pages]
    has_title = text.pages["id"].is_valid().to_numpy().astype(bool)
    intro_ends = np.minimum(page_starts + _PARAMETERS.intro_length, page_ends)
    intro_vectors = normalize_rows(sum_ranges(page_starts, intro_ends)[has_title])

    ids = pa.chunked_array([*text.links["id"].chunks, *text.pages["id"].drop_null().chunks], pa.string())
    encoded_ids = ids.combine_chunks().dictionary_encode()
    weights = np.repeat([1, _PARAMETERS.intro_weight], [len(link_vectors), len(intro_vectors)])
    vectors = quantize_to_int8(np.concatenate([normalize_rows(link_vectors), intro_vectors]))
    distinct_ids = encoded_ids.dictionary
    link_counts, means = _compute_weighted_means(encoded_ids.indices.to_numpy(), weights, vectors, len(distinct_ids))
    encoded_means = matrix_to_binary(np.rint(means).astype(np.int8))
    shard.save_table(table_name, pa.table({"id": distinct_ids, "links": link_counts, "vector": encoded_means}))


def _compute_weighted_means(
    groups: np.ndarray, weights: np.ndarray, vectors: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's total weight, and the weighted mean of its int8 `vectors`.

    The sums are integers, so the result does not depend on the order of the rows.
    """
    totals = np.bincount(groups, weights, group_count).astype(np.int64)
    membership = csr_array((weights.astype(np.float64), (groups, np.arange(len(groups)))), (group_count, len(groups)))
    sums = membership @ vectors
    return totals, sums.astype(np.float32) / np.maximum(totals, 1).astype(np.float32)[:, None]
