"""Runs a task that adds links to documents, in this process or on a worker pool."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any, TypeVar

from onoma import defaults
from onoma.active_learning import QueryDocuments
from onoma.documents import Document, DocumentLike, DocumentList
from onoma.errors import InputError
from onoma.io.atomic import write_json
from onoma.io.dataframes import DataFrame, convert_like, is_dataframe, is_identified_by_index, set_source_index
from onoma.io.document_input import ReadOptions, Shard, make_shards, parse_shards, read_shards, read_table_shards
from onoma.io.document_output import build_link_table, encode_documents, is_json_output, write_documents
from onoma.io.streams import Location
from onoma.parallel import Shared, open_pool
from onoma.progress import track_progress

Rendered = TypeVar("Rendered")
DocumentProcessor = Callable[[Iterable[Document]], Iterable[Document]]
DocumentSource = DocumentLike | os.PathLike[str] | Iterable[DocumentLike | os.PathLike[str]] | DataFrame

_WARM_UP_TEXT = "Loading the index and the kernels once, before the workers start."


def is_single_document(source: object) -> bool:
    """Return whether `source` is one document, as opposed to a collection or a path."""
    return isinstance(source, str | Document | Mapping)


def shard_documents(source: Any, options: ReadOptions, *, strings_are_paths: bool = False) -> Iterator[Shard]:
    """Split a DocumentSource into shards. A string is a text unless `strings_are_paths` is set."""
    if is_dataframe(source):
        yield from read_table_shards(source, options)
        return
    if is_single_document(source) or isinstance(source, os.PathLike):
        source = [source]
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        raise InputError(f"`documents` cannot be a {type(source).__name__}. Pass texts, dicts, paths or a data frame.")

    def is_path(numbered_item: tuple[int, Any]) -> bool:
        item = numbered_item[1]
        return isinstance(item, os.PathLike) or (strings_are_paths and isinstance(item, str))

    for are_paths, items in groupby(enumerate(source, 1), is_path):
        if are_paths:
            yield from read_shards([path for _, path in items], options)
        elif options.format is not None:
            raise InputError("`format` applies to files and standard input. Omit it for other documents.")
        else:
            records = ((n, Document(item, id=str(n)) if isinstance(item, str) else item) for n, item in items)
            yield from make_shards(records, "the documents", options)


def iterate_documents(source: Any, options: ReadOptions, *, strings_are_paths: bool = False) -> Iterator[Document]:
    """Yield the documents of a DocumentSource. A string is a text unless `strings_are_paths` is set."""
    return parse_shards(shard_documents(source, options, strings_are_paths=strings_are_paths))


@dataclass(frozen=True)
class DocumentInput:
    """The documents of one run, and the parameters for reading them."""

    source: DocumentSource
    encoding: str | None
    text_column: str
    id_column: str
    format: str | None = None
    strings_are_paths: bool = False
    output: Location | None = None

    def read_shards(self) -> Iterator[Shard]:
        """Read the documents lazily, in shards."""
        options = ReadOptions(self.encoding, self.text_column, self.id_column, self.format, self.output)
        return shard_documents(self.source, options, strings_are_paths=self.strings_are_paths)


@dataclass(frozen=True)
class DocumentTask:
    """A function over documents, and how to distribute it.

    Attributes:
        process: Adds links to documents. It receives one shard at a time unless `needs_all` or `is_query` is set.
        description: The label of the progress bar.
        needs_all: Whether `process` must receive all documents in one call.
        is_query: Whether the results are active-learning queries, which are selected over all documents.
        regroup: Combines documents before `process` and separates them afterwards, as for message threads.
        accepts_threads: Whether `process` takes `thread`, for the shards of chat exports.
        workers: The number of worker processes.
        cluster: The address of a Dask scheduler whose workers replace the local ones.
    """

    process: DocumentProcessor
    description: str
    needs_all: bool = False
    is_query: bool = False
    regroup: Callable[[list[Document], DocumentProcessor], Iterable[Document]] | None = None
    accepts_threads: bool = False
    workers: int = defaults.WORKERS
    cluster: str | None = None

    def iterate_results(self, documents: DocumentInput) -> Iterator[Document]:
        """Yield the processed documents in input order."""
        return chain.from_iterable(self._run(documents.read_shards(), list))

    def collect_results(self, documents: DocumentInput) -> Any:
        """Return a Document for one document, a table of links for a data frame, and otherwise a DocumentList."""
        results, source = DocumentList(self.iterate_results(documents)), documents.source
        if self.is_query or not (is_single_document(source) or is_dataframe(source)):
            return results
        if is_single_document(source):
            return results[0]
        links = convert_like(build_link_table(results), source)
        if not is_identified_by_index(source, documents.id_column):
            return links
        return set_source_index(links, source, [row for row, result in enumerate(results) for _ in result.links])

    def select_queries(self, documents: DocumentInput) -> QueryDocuments:
        """Run a task whose `is_query` is set."""
        (queries,) = self._run(documents.read_shards(), lambda queries: queries)
        return queries

    def write_results(self, documents: DocumentInput, output: Location) -> None:
        """Write the processed documents to `output`, in the format of its extension."""
        if is_json_output(output, for_documents=True):
            write_json(self._run(documents.read_shards(), encode_documents), output)
        else:
            write_documents(self.iterate_results(documents), output)

    def _run(self, shards: Iterable[Shard], render: Callable[[Any], Rendered]) -> Iterator[Rendered]:
        """Process and `render` each shard. Workers also parse and render, so that those steps scale too."""
        if self.needs_all or self.is_query:
            if self.workers != 1 or self.cluster:
                raise InputError("`ask` runs in one process. Omit `workers` and `cluster`.")
            yield render(self.process(parse_shards(track_progress(shards, self.description))))
            return
        with open_pool(self.workers, self.cluster) as pool, pool.share(self.process) as process:
            if self.workers > 1:
                list(self.process([Document(_WARM_UP_TEXT)]))

            def map_shards(shards: Iterable[Shard], render: Callable[[Any], Any]) -> Iterator[Any]:
                return track_progress(
                    pool.map(partial(_process_shard, process, self.accepts_threads, render), shards), self.description
                )

            def process_groups(groups: Iterable[Document]) -> Iterator[Document]:
                return chain.from_iterable(map_shards(shard_documents(groups, ReadOptions()), list))

            if self.regroup is None:
                yield from map_shards(shards, render)
            else:
                yield render(self.regroup(list(parse_shards(shards)), process_groups))


def _process_shard(
    process: Shared[Any], accepts_threads: bool, render: Callable[[Any], Rendered], shard: Shard
) -> Rendered:
    if accepts_threads and shard.thread_field is not None:
        return render(process.get()(shard.parse_documents(), thread=shard.thread_field))
    return render(process.get()(shard.parse_documents()))
