"""Corpus shards on disk. Each pass over the corpus reads the shards, and adds small tables to their directories."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from onoma.documents import Document
from onoma.io.database import Database, column_to_numpy
from onoma.parallel import Pool
from onoma.progress import track_progress
from onoma.text.function_words import get_roles
from onoma.text.hashing import factorize_keys
from onoma.text.tokenizer import BOUNDARY, tokenize


class LinkedText(NamedTuple):
    """The documents of a shard, tokenized once for all passes."""

    pages: pa.Table  # id (the title), length (in tokens)
    vocabulary: pa.Table  # key, word
    tokens: pa.Table  # word (the row in `vocabulary`), shape, gap
    links: pa.Table  # page, start_token, end_token, id

    @classmethod
    def from_documents(cls, documents: Sequence[Document]) -> tuple["LinkedText", pa.Array]:
        """Return the tokenized `documents`, and the mention of each link."""
        tokens = tokenize([document.text for document in documents])
        links_by_page = [[link for link in document.links if type(link.entity) is str] for document in documents]
        links = [link for page_links in links_by_page for link in page_links]
        link_pages = np.arange(len(documents), dtype=np.int32).repeat([len(page_links) for page_links in links_by_page])
        starts, ends, mentions, ids = (
            list(map(attrgetter(field), links)) for field in ("start", "end", "mention", "entity")
        )
        start_tokens, end_tokens = tokens.find_token_ranges(
            link_pages, np.array(starts, np.int64), np.array(ends, np.int64)
        )
        titles = [str(document.fields.get("title") or "") or None for document in documents]
        word_indices, first_tokens = factorize_keys(tokens.key)
        words = pa.array(tokens.get_words(first_tokens), pa.string())
        text = cls(
            pages=pa.table({"id": _sanitize_strings(titles), "length": np.diff(tokens.token_offsets)}),
            vocabulary=pa.table({"key": tokens.key[first_tokens], "word": words}),
            tokens=pa.table({"word": word_indices, "shape": tokens.shape, "gap": tokens.gap[:-1]}),
            links=pa.table(
                {"page": link_pages, "start_token": start_tokens, "end_token": end_tokens, "id": _sanitize_strings(ids)}
            ),
        )
        return text, _sanitize_strings(mentions)

    def expand_to_tokens(self, word_values: np.ndarray) -> np.ndarray:
        """Return a value per token from `word_values`, which has a value per vocabulary row."""
        return word_values[self.tokens["word"].to_numpy()]

    def get_token_keys(self) -> np.ndarray:
        """Return the word key of each token."""
        return self.expand_to_tokens(column_to_numpy(self.vocabulary, "key"))

    def get_token_roles(self) -> np.ndarray:
        """Return the function-word role of each token."""
        return self.expand_to_tokens(get_roles(column_to_numpy(self.vocabulary, "key")))

    def get_gaps(self) -> np.ndarray:
        """Return the gap class before each token and after the last one: uint8 [token + 1]."""
        return np.append(self.tokens["gap"].to_numpy(), np.uint8(BOUNDARY))

    def get_page_offsets(self) -> np.ndarray:
        """Return the token offsets of the pages: [page + 1]."""
        return np.concatenate([[0], np.cumsum(column_to_numpy(self.pages, "length"))])

    def get_link_spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and end token of each link."""
        return column_to_numpy(self.links, "start_token"), column_to_numpy(self.links, "end_token")


@dataclass(frozen=True)
class CorpusShard:
    """A directory of Parquet tables for one chunk of a source."""

    directory: Path

    def get_table_path(self, table_name: str) -> Path:
        return self.directory / f"{table_name}.parquet"

    def has_table(self, table_name: str) -> bool:
        return self.get_table_path(table_name).exists()

    def save_table(self, table_name: str, rows: pa.Table) -> None:
        """Write a table atomically, so that its existence marks the pass as finished."""
        path = self.get_table_path(table_name)
        temporary_path = path.with_suffix(".part")
        pq.write_table(rows, temporary_path, compression="lz4", use_dictionary=False, write_statistics=False)
        temporary_path.replace(path)

    def load_table(self, table_name: str, columns: list[str] | None = None) -> pa.Table:
        return pq.ParquetFile(self.get_table_path(table_name)).read(columns, use_threads=False)

    def load_text(self) -> LinkedText:
        return LinkedText(*map(self.load_table, ("pages", "vocabulary", "tokens", "links")))


def run_shard_pass(
    process_shard: Callable[[CorpusShard], None], shards: Sequence[CorpusShard], pool: Pool, label: str
) -> None:
    """Call `process_shard` on each of `shards` in `pool`, and show the progress under `label`."""
    for _ in track_progress(pool.map(process_shard, shards), label, len(shards)):
        pass


def create_shard_view(database: Database, view_name: str, shards: Iterable[CorpusShard], table_name: str) -> None:
    """Create a view that concatenates the table `table_name` of all `shards`."""
    database.create_view(view_name, [shard.get_table_path(table_name) for shard in shards])


def _sanitize_strings(strings: Sequence[str | None]) -> pa.Array:
    """Convert `strings` to Arrow. Lone surrogates become '?' and NUL becomes a space, since neither can be stored."""
    try:
        array = pa.array(strings, pa.string())
    except UnicodeEncodeError:
        array = pa.array([text and text.encode("utf-8", "replace") for text in strings], pa.string())
    return pc.replace_substring(array, "\0", " ")
