"""The Parquet tables of a knowledge base, from which everything else is derived. docs/formats.md lists the columns."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from onoma.kb.index import WORD_FRACTIONS
from onoma.kb.layer import KB_FORMAT
from onoma.text.embeddings import Projection
from onoma.text.language_statistics import ZIPF_STEPS

ROWS_PER_GROUP = 200_000
DEFAULT_COMPRESSION_LEVEL = 3  # Of Zstandard.
ZIPF_EXPONENT = 9  # The Zipf scale counts occurrences per 10 ** 9 words.
PERCENT = 100  # Phrase qualities and WORD_FRACTIONS are stored as percentages.
_DATA_PAGE_BYTES = 1 << 23
_CACHED_FILES = 8
_CACHED_ROW_GROUPS = 16
_TEXT, _COUNT = pa.string(), pa.int64()

# The table and column names are part of the stored format.
SCHEMAS = {
    "entities": pa.schema(
        {
            "id": _TEXT,
            "title": _TEXT,
            "description": _TEXT,
            "url": _TEXT,
            "qid": _TEXT,
            "has_page": pa.bool_(),
            **dict.fromkeys(("in_links", "out_links", "length", "views", "after_article", "after_locative"), _COUNT),
            "documents": pa.list_(pa.int32()),
            "vector": pa.binary(),
        }
    ),
    "names": pa.schema({"entity": pa.int32(), "name": _TEXT, "corpus": _TEXT, "linked": pa.bool_(), "count": _COUNT}),
    "phrases": pa.schema(
        {
            "phrase": _TEXT,
            "corpus": _TEXT,
            **dict.fromkeys(("unlinked", "occurrences", "lower_case", "rectified"), _COUNT),
            "quality": pa.uint8(),
        }
    ),
    "words": pa.schema(
        {
            "word": _TEXT,
            **dict.fromkeys(("frequency", "general_frequency", *WORD_FRACTIONS), pa.uint8()),
            "vector": pa.binary(),
        }
    ),
    "redirects": pa.schema({"source": _TEXT, "entity": pa.int32(), "inferred": pa.bool_()}),
    "own_ids": pa.schema({"source": _TEXT, "id": _TEXT, "same_as": _TEXT}),  # Only in a layer.
    "projection": pa.schema({"centre": pa.float32(), "weights": pa.list_(pa.float32()), "usual_length": pa.float64()}),
}
# These columns are sorted, so delta encoding compresses them much better than dictionary encoding.
_COLUMN_ENCODINGS = {
    **dict.fromkeys(("id", "name", "phrase", "word", "source"), "DELTA_BYTE_ARRAY"),
    "entity": "DELTA_BINARY_PACKED",
    "documents.list.element": "BYTE_STREAM_SPLIT",
    "vector": "DELTA_LENGTH_BYTE_ARRAY",
}


def get_table_path(directory: Path, table_name: str) -> Path:
    """Return the path of the Parquet file for `table_name`."""
    return directory / f"{table_name}.parquet"


def write_kb_table(
    directory: Path, table_name: str, batches: Iterable[pa.Table], compression_level: int = DEFAULT_COMPRESSION_LEVEL
) -> None:
    """Write `batches` as one table. Columns that are not in its schema are dropped."""
    schema = SCHEMAS[table_name]
    encodings = {path: encoding for path, encoding in _COLUMN_ENCODINGS.items() if path.split(".")[0] in schema.names}
    with pq.ParquetWriter(
        get_table_path(directory, table_name),
        schema,
        compression="zstd",
        compression_level=compression_level,
        column_encoding=encodings,
        use_dictionary=[column for column in schema.names if column not in encodings],
        data_page_size=_DATA_PAGE_BYTES,
        max_rows_per_page=ROWS_PER_GROUP,
    ) as writer:
        for batch in batches:
            writer.write_table(batch.select(schema.names).cast(schema).combine_chunks(), ROWS_PER_GROUP)


def read_kb_table(directory: Path, table_name: str, columns: list[str] | None = None) -> pa.Table:
    """Read `columns`, by default all, of a table into memory."""
    return pq.ParquetFile(get_table_path(directory, table_name)).read(columns)


@lru_cache(_CACHED_FILES)
def read_redirects(directory: Path) -> pa.Table:
    """Read the `source` and `entity` columns of the redirects. Caching is safe, as a tables directory is immutable."""
    return read_kb_table(directory, "redirects", ["source", "entity"])


def read_rows(directory: Path, table_name: str, rows: Iterable[int], columns: list[str]) -> Iterator[dict[str, Any]]:
    """Yield `columns` of each of `rows`, reading only the row groups that contain them."""
    path = get_table_path(directory, table_name)
    offsets = _read_row_group_offsets(path)
    for row in rows:
        group = int(offsets.searchsorted(row, "right")) - 1
        yield from _read_row_group(path, group, tuple(columns)).slice(row - offsets[group], 1).to_pylist()


@lru_cache(_CACHED_FILES)
def _read_row_group_offsets(path: Path) -> np.ndarray:
    metadata = pq.read_metadata(path)
    return np.cumsum([0, *(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))])


@lru_cache(_CACHED_ROW_GROUPS)
def _read_row_group(path: Path, group: int, columns: tuple[str, ...]) -> pa.Table:
    return pq.ParquetFile(path).read_row_group(group, list(columns))


def validate_entity_references(directory: Path) -> None:
    """Raise StoreError unless every `entity` in the names and redirects is a row of the entities table.

    These values become array indices in kernels, which do not check bounds.
    """
    entity_count = pq.read_metadata(get_table_path(directory, "entities")).num_rows
    for table_name in ("names", "redirects"):
        path = get_table_path(directory, table_name)
        for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(ROWS_PER_GROUP, columns=["entity"]):
            rows = batch["entity"].fill_null(-1).to_numpy()
            invalid_rows = rows[(rows < 0) | (rows >= entity_count)]
            if len(invalid_rows):
                reason = f"{path.name} refers to entity row {invalid_rows[0]}, but there are {entity_count:,} entities"
                raise KB_FORMAT.make_corruption_error(directory.parent, reason)


def get_float_column(rows: pa.Table, column: str, fill_value: float = 0) -> np.ndarray:
    """Return `column` of `rows` as a float64 array, with `fill_value` for null."""
    return np.nan_to_num(np.array(rows[column].to_numpy(), np.float64), nan=fill_value)


def decode_frequency(stored_frequency: np.ndarray) -> np.ndarray:
    """Convert frequencies from the stored Zipf scale to fractions of running text."""
    return 10 ** (stored_frequency / ZIPF_STEPS - ZIPF_EXPONENT)


def encode_projection(projection: Projection) -> pa.Table:
    """Return `projection` as the rows of the projection table."""
    norms = [projection.median_norm] * len(projection.centre)
    return pa.table({"centre": projection.centre, "weights": projection.matrix.tolist(), "usual_length": norms})


def read_projection(directory: Path) -> Projection:
    """Read the projection that `encode_projection` stored."""
    columns = read_kb_table(directory, "projection").to_pydict()
    centre, matrix = np.array(columns["centre"], np.float32), np.array(columns["weights"], np.float32)
    return Projection(centre, matrix, columns["usual_length"][0])
