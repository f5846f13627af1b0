"""The first pass: parses each chunk of each source into a shard, with the counts that depend on no other shard."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.io.artifacts import recreate_directory
from onoma.io.database import column_to_numpy
from onoma.kb.building.segphrase import find_frequent_ngrams
from onoma.kb.building.shards import CorpusShard, LinkedText
from onoma.kb.building.words import count_words
from onoma.kb.records import Chunk
from onoma.kb.sources.source import Source
from onoma.parallel import Pool
from onoma.progress import track_progress
from onoma.text.function_words import DEFINITE, LOCATIVE, NO_ROLE

_MAX_SHARD_DOCUMENTS = 1 << 24  # A document's number is its shard's index times this value, plus its index there.
_MAX_NAME_LENGTH = 200  # Longer anchor texts count as links, but not as names.


@dataclass(frozen=True)
class _StagingTask:
    """A chunk, and the shard that a worker writes for it."""

    chunk: Chunk
    corpus: str
    shard_index: int
    shard: CorpusShard


def stage_sources(sources: Sequence[Source], language: str, work_directory: Path, pool: Pool) -> list[CorpusShard]:
    """Write a shard for each chunk of `sources`, and return the shards. Those of an interrupted build are reused."""
    shards: list[CorpusShard] = []

    def get_shard(index: int) -> CorpusShard:
        return CorpusShard(work_directory / f"shard-{index:06}")

    def generate_tasks() -> Iterator[_StagingTask]:
        for source_index, source in enumerate(sources):
            start = len(shards)
            # The recorded shard count lets a resumed build skip a finished source without reading it.
            count_path = work_directory / f"source-{source_index}.txt"
            recorded_count = int(count_path.read_text() or 0) if count_path.exists() else 0
            recorded_shards = [get_shard(start + offset) for offset in range(recorded_count)]
            if recorded_shards and all(shard.has_table("facts") for shard in recorded_shards):
                shards.extend(recorded_shards)
                continue
            for shard_index, chunk in enumerate(source.iterate_chunks(language, sources), start):
                shard = get_shard(shard_index)
                shards.append(shard)
                if not shard.has_table("facts"):
                    yield _StagingTask(chunk, source.corpus, shard_index, shard)
            count_path.write_text(str(len(shards) - start))

    for _ in track_progress(pool.map(_stage_chunk, generate_tasks()), "Reading sources"):
        pass
    return shards


def _stage_chunk(task: _StagingTask) -> None:
    """Parse the chunk of `task`, and write the tables of its shard."""
    with _pause_garbage_collection():
        records = task.chunk.parse()
        text, mentions = LinkedText.from_documents(records.documents)
        facts = records.facts
        del records
    shard = task.shard
    start_document = task.shard_index * _MAX_SHARD_DOCUMENTS
    recreate_directory(shard.directory)

    def save_with_corpus(table_name: str, rows: pa.Table, **extra_columns: np.ndarray) -> None:
        for column, values in {**extra_columns, "corpus": pa.repeat(task.corpus, len(rows))}.items():
            rows = rows.append_column(column, pa.array(values))
        shard.save_table(table_name, rows)

    page_count = len(text.pages)
    out_links = np.bincount(column_to_numpy(text.links, "page"), minlength=page_count)
    save_with_corpus("pages", text.pages, document=start_document + np.arange(page_count), out_links=out_links)
    shard.save_table("vocabulary", text.vocabulary)
    shard.save_table("tokens", text.tokens)
    shard.save_table("links", text.links)
    save_with_corpus("anchors", _collect_anchors(text, mentions, start_document))
    shard.save_table("words", count_words(text, facts))
    shard.save_table("ngrams", find_frequent_ngrams(text))
    facts = facts.set_column(facts.schema.get_field_index("id"), "id", pc.replace_substring(facts["id"], "\0", " "))
    # This table is written last, and marks the shard as finished.
    save_with_corpus("facts", facts, position=start_document + np.arange(len(facts)))


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector, which would repeatedly traverse the millions of acyclic objects from parsing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _collect_anchors(text: LinkedText, mentions: pa.Array, start_document: int) -> pa.Table:
    """Return a row for each distinct (document, id, name) among the links, with flags for the preceding word."""
    starts, ends = text.get_link_spans()
    preceding_roles = np.concatenate([[NO_ROLE], text.get_token_roles()])[starts]
    names = pc.utf8_trim_whitespace(mentions)
    is_name = (ends > starts) & (pc.utf8_length(names).to_numpy() <= _MAX_NAME_LENGTH)
    rows = pa.table(
        {
            "document": start_document + column_to_numpy(text.links, "page", np.int64),
            "id": text.links["id"],
            "name": pc.if_else(is_name, names, None),
            "after_article": preceding_roles == DEFINITE,
            "after_locative": preceding_roles == LOCATIVE,
        }
    )
    aggregations = [("after_article", "max"), ("after_locative", "max")]
    anchors = rows.group_by(["document", "id", "name"], use_threads=False).aggregate(aggregations)
    return anchors.rename_columns(rows.column_names)
