"""A source of a known format, and its division into chunks that workers parse."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from onoma.documents import batch_by_size
from onoma.errors import InputError
from onoma.io.dataframes import TableSource
from onoma.io.document_input import Shard, list_files
from onoma.io.streams import is_url, open_bytes, read_numbered_lines, read_url_version, split_sheet_name
from onoma.io.table_input import parse_json_table, read_table
from onoma.kb.records import (
    CHUNK_CHARACTERS,
    CHUNK_ROWS,
    TABLE_COLUMNS,
    Chunk,
    FactChunk,
    SourceRecords,
    create_facts_from_rows,
    parse_facts,
)
from onoma.kb.sources.mediawiki import split_dump
from onoma.kb.sources.obo import parse_obo
from onoma.kb.sources.pages import PAGE_EXTENSIONS, split_pages
from onoma.kb.sources.web import parse_wikilinks_line, split_warc
from onoma.kb.sources.wikimedia import parse_page_view_line, parse_wikidata_line

LineParser = Callable[[str], Iterable[dict[str, Any]]]  # Converts a line to rows of facts.


@dataclass(frozen=True)
class Source:
    """An input of a build.

    Attributes:
        location: The path or URL.
        kind: The detected format.
        encoding: The text encoding, or None to detect it.
        language: The language code, if the source declares one.
        facts: The content, if the source is a data frame or a table with renamed columns.
    """

    location: str
    kind: str
    encoding: str | None = None
    language: str | None = None
    facts: pa.Table | None = None

    @property
    def name(self) -> str:
        """The file name alone, which can be stored without exposing a local path or the credentials in a URL."""
        if is_url(self.location):
            return self.location.partition("?")[0].rstrip("/").rpartition("/")[2].rpartition("@")[2]
        return Path(self.location).resolve().name

    @property
    def corpus(self) -> str:
        """The corpus name. It is shared by files whose names differ only in digits, and by all files of a crawl."""
        stem = re.sub(r"[-_ ]*\d+", "", self.name.partition(".")[0])
        return {"warc": "web", "wikilinks": "wikilinks"}.get(self.kind, stem or "corpus")

    def compute_fingerprint(self) -> Any:
        """Return a JSON value that changes when the source does, so that a build resumes only on the same input."""
        if self.facts is not None:
            digest = hashlib.sha256()
            for batch in self.facts.to_batches(CHUNK_ROWS):
                digest.update(batch.serialize())
            return [self.name, digest.hexdigest()]
        if is_url(self.location):
            return [self.location, self.encoding, read_url_version(self.location)]
        root, sheet_name = split_sheet_name(self.location)
        paths = list_files(Path(root), PAGE_EXTENSIONS) if self.kind == "pages" else [Path(root)]
        return [
            self.encoding,
            sheet_name,
            [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths],
        ]

    def iterate_chunks(self, language: str, all_sources: Sequence["Source"] = ()) -> Iterator[Chunk]:
        """Yield the chunks of the source. A dump among `all_sources` restricts Wikidata to the dump's pages."""
        location = self.location
        if self.kind == "pages":
            yield from split_pages(Path(location), list_files(Path(location), PAGE_EXTENSIONS), self.encoding)
            return
        if self.kind == "table":
            yield from _split_facts(read_table_facts(location, self.encoding) if self.facts is None else self.facts)
            return
        with open_bytes(location) as stream:
            if self.kind == "dump":
                yield from split_dump(stream, location)
            elif self.kind == "warc":
                yield from split_warc(stream, location, language)
            else:
                # Logs and crawls contain invalid bytes, which must affect only their line.
                is_lenient = self.kind in ("views", "wikilinks")
                lines = read_numbered_lines(stream, location, self.encoding, lenient=is_lenient)
                has_dump = any(source.kind == "dump" for source in all_sources)
                yield from self._split_lines(lines, language, has_dump)

    def _split_lines(self, lines: Iterator[tuple[int, str]], language: str, has_dump: bool) -> Iterator[Chunk]:
        """Yield the chunks of a line-based format from its (line number, line) pairs."""
        if self.kind == "obo":
            for rows in batch_by_size(parse_obo(lines, self.location), lambda _: 0, CHUNK_ROWS):
                yield FactChunk(create_facts_from_rows(rows))
            return
        line_parsers: dict[str, LineParser] = {
            "views": partial(parse_page_view_line, language=language),
            "wikilinks": partial(parse_wikilinks_line, language=language),
            "wikidata": partial(parse_wikidata_line, language=language, only_articles=has_dump),
        }
        for batch in batch_by_size(lines, lambda numbered_line: len(numbered_line[1]), CHUNK_CHARACTERS):
            if self.kind == "documents":
                yield _DocumentChunk(Shard(self.location, batch))
            else:
                yield LineChunk(self.location, batch, line_parsers.get(self.kind))


@dataclass(frozen=True)
class _DocumentChunk:
    """JSON Lines of linked documents."""

    shard: Shard

    def parse(self) -> SourceRecords:
        return SourceRecords(self.shard.parse_documents())


@dataclass(frozen=True)
class LineChunk:
    """Numbered lines of facts from the file at `location`. Without `parse_line`, they are the JSON rows of a table."""

    location: str
    lines: list[tuple[int, str]]
    parse_line: LineParser | None

    def parse(self) -> SourceRecords:
        if self.parse_line is None:
            return SourceRecords(facts=parse_facts(parse_json_table(self.lines, self.location)))
        rows: list[dict[str, Any]] = []
        for line_number, line in self.lines:
            try:
                rows += self.parse_line(line)
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                raise InputError(
                    f"{self.location}, line {line_number}: the line is truncated or corrupt. Download the file again."
                ) from None
        return SourceRecords(facts=create_facts_from_rows(rows))


def read_table_facts(table: TableSource, encoding: str | None) -> pa.Table:
    """Read a user table from a file or data frame as facts."""
    return parse_facts(read_table(table, expected=TABLE_COLUMNS, encoding=encoding))


def _split_facts(facts: pa.Table) -> Iterator[Chunk]:
    for start in range(0, len(facts), CHUNK_ROWS):
        rows = pa.array(range(start, min(start + CHUNK_ROWS, len(facts))))
        yield FactChunk(facts.take(rows))  # Pickling a slice would serialize the whole table.
