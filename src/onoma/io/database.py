"""DuckDB, for aggregations that may not fit in memory."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from onoma.errors import OnomaError

_PARTITION_FILTER = re.compile(r"in_partition\(([^()]*(?:\([^()]*\))?)\)")
_CREATE_TABLE = re.compile(r"CREATE TABLE (\w+) AS")
_BYTES_PER_ROW = 260  # The memory that joins and aggregations need per input row.


class Database:
    """A scratch database. Keyword arguments name the Arrow tables that a statement reads."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, memory: int) -> None:
        self._connection, self._memory = connection, memory
        self.partition_count = 1

    def expect_rows(self, rows: int) -> None:
        """Set the number of partitions so that one partition of `rows` rows fits in memory."""
        self.partition_count = 1 + rows * _BYTES_PER_ROW // self._memory

    @contextmanager
    def _open_cursor(self, tables: dict[str, pa.Table]) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._connection.cursor() as cursor:
            for name, table in tables.items():
                cursor.register(name, table)
            yield cursor

    def execute(self, sql: str, **tables: pa.Table) -> None:
        """Run statements. A `CREATE TABLE name AS` that filters by `in_partition(key)` runs once per partition.

        DuckDB spills one large join or aggregation well, but runs out of memory when a query has several.
        """
        with self._open_cursor(tables) as cursor:
            for statement in (parsed.query for parsed in cursor.extract_statements(sql)):
                for partition in range(self.partition_count if "in_partition(" in statement else 1):
                    partition_statement = _PARTITION_FILTER.sub(
                        rf"hash(\1) % {self.partition_count} = {partition}" if self.partition_count > 1 else "true",
                        statement,
                    )
                    cursor.execute(
                        _CREATE_TABLE.sub(r"INSERT INTO \1", partition_statement) if partition else partition_statement
                    )

    def query_table(self, sql: str, **tables: pa.Table) -> pa.Table:
        with self._open_cursor(tables) as cursor:
            return cursor.sql(sql).to_arrow_table()

    def query_value(self, sql: str) -> Any:
        return self._connection.execute(sql).fetchall()[0][0]

    def query_batches(self, sql: str, rows: int) -> Iterator[pa.Table]:
        """Yield a large result in batches of `rows`. Other statements may run in between."""
        with self._open_cursor({}) as cursor:
            for batch in cursor.sql(sql).to_arrow_reader(rows):
                yield pa.Table.from_batches([batch])

    def append(self, name: str, rows: pa.Table) -> None:
        """Add rows to a table, which the first call creates."""
        self.execute(f"CREATE TABLE IF NOT EXISTS {name} AS FROM rows LIMIT 0; INSERT INTO {name} FROM rows", rows=rows)

    def create_view(self, name: str, paths: Iterable[Path]) -> None:
        """Make Parquet files readable as one table."""
        files = ", ".join(quote_sql(_escape_glob(path)) for path in paths)
        self.execute(f"CREATE OR REPLACE VIEW {name} AS FROM read_parquet([{files}], hive_partitioning = false)")


@contextmanager
def open_scratch_database(directory: Path, memory: int, threads: int = 1) -> Iterator[Database]:
    """Open a database that stays within `memory` bytes by spilling to `directory`."""
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "memory_limit": f"{memory}B",
        "temp_directory": str(directory / "spill"),
        "threads": threads,
        "enable_external_file_cache": False,
    }
    try:
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield Database(connection, memory)
    except duckdb.IOException as error:
        raise OSError(str(error)) from error
    except duckdb.OutOfMemoryException as error:
        raise OnomaError(
            "The query exceeds the memory limit or the disk space. Raise `memory`, or free disk space."
        ) from error


def quote_sql(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _escape_glob(path: Path) -> str:
    return "".join(f"[{character}]" if character in "*?[" else character for character in str(path))


def column_to_numpy(rows: pa.Table, column: str, dtype: Any = None) -> np.ndarray:
    """Return a numeric column as a writable array, with NaN for null."""
    return np.array(rows[column].to_numpy(), dtype)


def binary_to_matrix(column: pa.ChunkedArray, width: int) -> np.ndarray:
    """Return the non-null values of a binary column, each `width` bytes long, as a matrix."""
    values = column.drop_null().cast(pa.binary(width)).combine_chunks()
    if not len(values):
        return np.zeros((0, width), np.uint8)
    return np.frombuffer(values.buffers()[1], np.uint8, len(values) * width, values.offset * width).reshape(-1, width)


def matrix_to_binary(matrix: np.ndarray) -> pa.Array:
    """Return the rows of `matrix` as a binary column; the inverse of `binary_to_matrix`."""
    dtype = pa.binary(matrix.shape[1] * matrix.itemsize)
    return pa.Array.from_buffers(dtype, len(matrix), [None, pa.py_buffer(matrix.tobytes())]).cast(pa.binary())
