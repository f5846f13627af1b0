"""Reads documents from files, directories and tables, one shard at a time."""

import io
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from onoma import defaults
from onoma.documents import BATCH_CHARACTERS, Document, batch_by_size
from onoma.errors import InputError, NoTextError, format_list, require_choice
from onoma.io.formats import (
    FORMAT_BY_EXTENSION,
    FORMAT_BY_NAME,
    TABLE_FORMATS,
    detect_format,
    detect_signature,
    get_format,
)
from onoma.io.readers import slack
from onoma.io.streams import (
    MAX_DOCUMENT_BYTES,
    Location,
    decode_text,
    describe_location,
    get_extension,
    make_size_error,
    open_bytes,
    parse_json,
    read_all,
    read_json_records,
)
from onoma.progress import log_message

if TYPE_CHECKING:
    from onoma.io.tables import Table

MAX_ARCHIVE_BYTES = 2_000_000_000
_TABLE_BATCH_ROWS = 4096


@dataclass(frozen=True)
class ReadOptions:
    """The parameters for reading documents. `output` is a file that directories are read without."""

    encoding: str | None = None
    text_column: str = defaults.TEXT_COLUMN
    id_column: str = defaults.ID_COLUMN
    format: str | None = None
    output: Location | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            require_choice("format", self.format, FORMAT_BY_NAME)


DEFAULT_READ_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Shard:
    """Numbered records of one file. JSON stays unparsed until a worker calls `parse_documents`.

    Attributes:
        name: The file's name, for error messages.
        records: Pairs of a line number and a line of JSON, a dict or a Document.
        options: The names of the text and id fields.
        id_prefix: What precedes the line number in the id of a record that has none.
        thread_field: The field that groups the records into complete threads, if they are messages of a chat export.
    """

    name: str
    records: list[tuple[int, Any]]
    options: ReadOptions = DEFAULT_READ_OPTIONS
    id_prefix: str = ""
    thread_field: str | None = None

    def parse_documents(self) -> list[Document]:
        return [self._parse_record(number, record) for number, record in self.records]

    def _parse_record(self, number: int, record: Any) -> Document:
        if isinstance(record, Document):
            return record
        parsed = parse_json(record, self.name, number) if isinstance(record, str) else record
        default_id = f"{self.id_prefix}{number}"
        if isinstance(parsed, str):
            return Document(parsed, id=default_id)
        try:
            return Document.from_json(
                parsed, default_id=default_id, text_column=self.options.text_column, id_column=self.options.id_column
            )
        except InputError as error:
            raise type(error)(f"{self.name}, line {number}: {error}") from None


@dataclass(frozen=True)
class _Source:
    """A file to read, its `name` for messages, and the `id` of the document that it holds."""

    location: Location
    name: str
    id: str
    id_prefix: str  # For the documents without an id, if it holds several.


def read_documents(locations: Iterable[Location], options: ReadOptions = DEFAULT_READ_OPTIONS) -> Iterator[Document]:
    return parse_shards(read_shards(list(locations), options))


def parse_shards(shards: Iterable[Shard]) -> Iterator[Document]:
    return chain.from_iterable(shard.parse_documents() for shard in shards)


def read_shards(locations: Sequence[Location], options: ReadOptions) -> Iterator[Shard]:
    """Read files and directories. If there are several, generated ids name their source."""
    directory_count = sum(Path(location).is_dir() for location in locations)

    def read_location(location: Location) -> Iterator[Shard]:
        name, is_directory = describe_location(location), Path(location).is_dir()
        has_siblings = (directory_count if is_directory else len(locations)) > 1
        source = _Source(location, name, name, f"{name}:" if has_siblings else "")
        return _read_directory(Path(location), source, options) if is_directory else _read_file(source, options)

    return _merge_single_documents(chain.from_iterable(map(read_location, locations)))


def read_table_shards(source: Any, options: ReadOptions) -> Iterator[Shard]:
    """Read the rows of a data frame."""
    from onoma.io.table_input import read_table

    return _shard_table(read_table(source), options, "")


def make_shards(
    records: Iterable[tuple[int, Any]],
    name: str,
    options: ReadOptions,
    size: int = BATCH_CHARACTERS,
    id_prefix: str = "",
) -> Iterator[Shard]:
    """Group numbered records into shards of about `size` characters."""
    return (Shard(name, batch, options, id_prefix) for batch in batch_by_size(records, _get_record_size, size))


def list_files(directory: Path, extensions: tuple[str, ...] | None = None) -> list[Path]:
    """Return the non-hidden files below `directory` that have one of the `extensions`, sorted."""
    return sorted(
        path
        for path in directory.rglob("*")
        if (extensions is None or get_extension(path) in extensions)
        and path.is_file()
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(directory).parts)
    )


def _get_record_size(numbered_record: tuple[int, Any]) -> int:
    record = numbered_record[1]
    if isinstance(record, Mapping):
        return sum(len(value) + 1 for value in record.values() if isinstance(value, str))
    return len(record) if isinstance(record, str) else len(getattr(record, "text", ""))


def _merge_single_documents(shards: Iterable[Shard]) -> Iterator[Shard]:
    """Combine consecutive shards of one parsed document each, so that many small files are processed in batches."""

    def is_single(shard: Shard) -> bool:
        return len(shard.records) == 1 and isinstance(shard.records[0][1], Document) and shard.thread_field is None

    for are_single, group in groupby(shards, is_single):
        if are_single:
            yield from make_shards((shard.records[0] for shard in group), "the documents", DEFAULT_READ_OPTIONS)
        else:
            yield from group


def _read_file(source: _Source, options: ReadOptions) -> Iterator[Shard]:
    location, name, encoding = source.location, source.name, options.encoding
    format_name = FORMAT_BY_NAME[options.format] if options.format else get_format(location)
    if format_name == "json" and (shards := _read_slack_channel([source], options)) is not None:
        yield from shards
        return
    with open_bytes(location) as stream:
        # JSON Lines and mbox are streamed, so they are recognized before the whole input is read.
        signature = format_name or detect_signature(stream.peek())
        if signature == "json":
            yield from make_shards(read_json_records(stream, name, encoding), name, options, id_prefix=source.id_prefix)
            return
        if signature == "mbox":
            yield from make_shards(_read_mbox(stream, source, encoding), name, DEFAULT_READ_OPTIONS)
            return
        max_bytes = MAX_DOCUMENT_BYTES if signature in ("text", "html", "eml") else None
        buffer = [read_all(stream, location, max_bytes)]
    format_name = format_name or detect_format(buffer[0]) or _detect_text_format(buffer[0], name, options)
    if format_name in TABLE_FORMATS:
        from onoma.io.table_input import parse_table

        expected, required = (options.text_column, options.id_column), (options.text_column,)
        table = parse_table(buffer, location, format_name, expected, required, encoding)
        yield from _shard_table(table, options, source.id_prefix)
    elif format_name == "json":
        records = read_json_records(io.BufferedReader(io.BytesIO(buffer.pop())), name, encoding)
        yield from make_shards(records, name, options, id_prefix=source.id_prefix)
    elif format_name == "zip":
        yield from _read_archive(buffer.pop(), source, options)
    else:
        yield Shard(name, [(1, _parse_document(buffer.pop(), format_name, source, encoding))])


def _detect_text_format(data: bytes, name: str, options: ReadOptions) -> str:
    """Distinguish delimited rows from prose. A single line is prose, which spares a short text the import of Arrow."""
    if b"\n" not in data.strip():
        return "text"
    from onoma.io.csv import resembles_table

    return "csv" if resembles_table(decode_text(data, name, options.encoding), options.text_column) else "text"


def _parse_document(data: bytes, format_name: str, source: _Source, encoding: str | None) -> Document:
    """Extract the text of a file that holds one document. Each format's library is imported on first use."""
    name = source.name
    if format_name == "pdf":
        from onoma.io.readers.pdf import extract_pdf_text

        return Document(extract_pdf_text(data, name), id=source.id)
    if format_name == "docx":
        from onoma.io.readers.docx import extract_docx_text

        return Document(extract_docx_text(data, name), id=source.id)
    if len(data) > MAX_DOCUMENT_BYTES:
        raise make_size_error(name, MAX_DOCUMENT_BYTES)
    if format_name in ("eml", "mbox"):
        from onoma.io.readers.mail import parse_message

        return Document.from_json(parse_message(data, name, encoding), default_id=source.id)
    if format_name == "html":
        from onoma.io.readers.html import extract_html_text

        return Document(extract_html_text(decode_text(data, name, encoding)), id=source.id)
    return Document(decode_text(data, name, encoding), id=source.id)


def _read_mbox(stream: io.BufferedReader, source: _Source, encoding: str | None) -> Iterator[tuple[int, Document]]:
    from onoma.io.readers.mail import parse_message, split_mbox

    for number, (line_number, data) in enumerate(split_mbox(stream, source.name), 1):
        record = parse_message(data, f"{source.name}, message at line {line_number}", encoding)
        yield line_number, Document.from_json(record, default_id=f"{source.id_prefix}{number}")


def _shard_table(table: "Table", options: ReadOptions, id_prefix: str) -> Iterator[Shard]:
    """Convert rows to records. Without an id column, a row's id is its pandas index label or its number from 1."""
    text_key = table.find_column(options.text_column)
    if text_key is None:
        raise NoTextError(
            f"{table.name} has no column {options.text_column!r}. Its columns are: "
            f"{format_list(table.rows.column_names) or 'none'}. "
            "Name the one that holds the text with `text_column`."
        )
    # A flat column with one of these names holds something else, such as URLs.
    flat_columns = {field.name for field in table.rows.schema if not field.type.num_fields} & {"links", "scored"}
    cells = table.rows.rename_columns({name: f"original_{name}" for name in flat_columns - {text_key}})
    batches = (batch.to_pylist() for batch in cells.to_batches(_TABLE_BATCH_ROWS))
    rows: Iterable[dict[str, Any]] = chain.from_iterable(batches)
    if not table.has_columns(options.id_column):
        numbers = (f"{id_prefix}{number}" for number in range(1, len(table) + 1))
        ids = numbers if table.index_labels is None else table.index_labels
        rows = ({options.id_column: row_id, **row} for row_id, row in zip(ids, rows, strict=True))
    return make_shards(zip(table.line_numbers.tolist(), rows, strict=True), table.name, options)


def _read_archive(data: bytes, source: _Source, options: ReadOptions) -> Iterator[Shard]:
    from onoma.io.archives import open_archive

    with TemporaryDirectory(prefix="onoma-") as directory:
        with open_archive(io.BytesIO(data), source.name, MAX_ARCHIVE_BYTES) as archive:
            try:
                archive.extractall(directory)  # This drops absolute and parent components of the member paths.
            except OSError as error:
                raise InputError(f"{source.name} cannot be unpacked ({error}). Set TMPDIR, or unpack it.") from error
        yield from _read_directory(Path(directory), source, replace(options, format=None))


def _read_directory(directory: Path, parent: _Source, options: ReadOptions) -> Iterator[Shard]:
    """Read every file of a supported format, and report the others. Ids are paths relative to `directory`."""
    skipped: Counter[str] = Counter()
    sources = []
    for path in list_files(directory):
        if _is_output(path, options.output):
            continue
        relative_path = path.relative_to(directory).as_posix()
        name = f"{parent.name.rstrip('/')}/{relative_path}"
        file_id = name if parent.id_prefix else relative_path
        if options.format or get_format(path) not in (None, "zip"):
            sources.append(_Source(path, name, file_id, f"{file_id}:"))
        else:
            skipped[get_extension(path) or "no extension"] += 1

    def get_channel(source: _Source) -> Path | None:
        return Path(source.location).parent if slack.DAY_FILE_NAME.fullmatch(Path(source.location).name) else None

    read_count, textless_errors = 0, []
    for channel, group in groupby(sources, get_channel):
        files = list(group)
        if channel and (shards := _read_slack_channel(files, options)) is not None:
            read_count += len(files)
            yield from shards
            continue
        for source in files:
            try:
                yield from _read_directory_entry(source, options)
                read_count += 1
            except NoTextError as error:
                textless_errors.append(error)
    for textless_error in textless_errors:
        log_message(f"Skipped: {textless_error}")
    if not read_count:
        raise (
            textless_errors[0]
            if textless_errors
            else InputError(
                f"{parent.name} contains no documents ({', '.join(FORMAT_BY_EXTENSION)}). Name their `format`."
            )
        )
    if skipped or textless_errors:
        reasons = [f"{count:,} {extension}" for extension, count in skipped.most_common()]
        reasons += [f"{len(textless_errors):,} without text"] if textless_errors else []
        skipped_count = skipped.total() + len(textless_errors)
        log_message(
            f"{parent.name}: read {read_count:,} file(s), and skipped {skipped_count:,} ({format_list(reasons)})."
        )


def _read_directory_entry(source: _Source, options: ReadOptions) -> Iterator[Shard]:
    """Read one file. Raise NoTextError if its first record has no text, as in a configuration file."""
    shards = _read_file(source, options)
    for shard in shards:
        replace(shard, records=shard.records[:1]).parse_documents()
        return chain([shard], shards)
    return iter(())


def _is_output(path: Path, output: Location | None) -> bool:
    """Return whether `path` is the file that this run writes, by name or through standard output."""
    with suppress(OSError, ValueError, AttributeError):
        return os.path.samestat(path.stat(), Path(output).stat() if output else os.fstat(sys.stdout.fileno()))
    return False


def _read_slack_channel(files: Sequence[_Source], options: ReadOptions) -> Iterator[Shard] | None:
    """Read the day files of one channel into shards of complete threads. Return None if they are not Slack's."""
    messages = []
    for source in files:
        if not slack.DAY_FILE_NAME.fullmatch(Path(source.location).name):
            return None
        with open_bytes(source.location) as stream:
            for number, line in read_json_records(stream, source.name, options.encoding):
                if not slack.is_slack_message(message := parse_json(line, source.name, number)):
                    return None
                messages.append(message)
    threads = slack.group_threads(Path(files[0].location).absolute().parent.name, messages)
    batches = batch_by_size(threads, lambda thread: sum(len(message.text) + 1 for message in thread), BATCH_CHARACTERS)
    return (
        Shard(files[0].name, list(enumerate(chain.from_iterable(batch), 1)), thread_field=slack.THREAD_FIELD)
        for batch in batches
    )
