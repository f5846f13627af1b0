"""Builds a knowledge base's tables in passes over shards, so that the corpus is never in memory as a whole."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma import defaults
from onoma.errors import InputError
from onoma.io.artifacts import compute_digest, recreate_directory, remove_other_versions
from onoma.io.database import Database, matrix_to_binary, open_scratch_database
from onoma.kb import tables
from onoma.kb.building import entities
from onoma.kb.building.entity_embeddings import compute_link_contexts
from onoma.kb.building.ids import check_table_ids, resolve_layer_ids
from onoma.kb.building.redirects import resolve_redirects
from onoma.kb.building.segphrase import compute_typical_link_probability, mine_phrases
from onoma.kb.building.settings import TRAINED_VECTORS, BuildSettings
from onoma.kb.building.shards import CorpusShard, create_shard_view
from onoma.kb.building.staging import stage_sources
from onoma.kb.building.word2vec import TrainedVectors, train_vectors
from onoma.kb.building.words import add_phrase_rows, aggregate_word_counts
from onoma.kb.id_schemes import EXISTING
from onoma.kb.indexing.words import MAX_VECTOR_WORDS, decode_word_frequencies, load_words, sort_by_frequency
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.kb.layer import KB_FORMAT
from onoma.kb.sources.source import Source
from onoma.parallel import Pool
from onoma.progress import log_message
from onoma.text.embeddings import Projection
from onoma.text.pretrained import Embedder, load_default_vectors, load_vectors

_SHARD_FORMAT_VERSION = 3  # Increment when the files in the work directory change, so that no build resumes on them.


def build_tables(
    sources: Sequence[Source],
    output_directory: Path,
    settings: BuildSettings,
    *,
    pool: Pool,
    memory: int,
    background: Path | None,
    base: KnowledgeBase | None = None,
    id_scheme: str = EXISTING,
) -> None:
    """Build a knowledge base in `output_directory`, or a layer on `base`. An interrupted build resumes.

    `memory` is DuckDB's limit in bytes. `background` is a tables directory whose word statistics smooth those of the
    corpus. `id_scheme` is one of ID_SCHEMES, and applies to each source.
    """
    output_directory = output_directory.resolve()
    fingerprints = [source.compute_fingerprint() for source in sources]
    identity = [fingerprints, settings.to_manifest(), str(background), version("onoma"), _SHARD_FORMAT_VERSION]
    work_directory = output_directory / f"work-{compute_digest(identity)}"
    with KB_FORMAT.lock_for_writing(output_directory):
        remove_other_versions(work_directory)
        if work_directory.exists():
            log_message("Resuming the interrupted build from its finished shards.")
        work_directory.mkdir(exist_ok=True)
        try:
            shards = stage_sources(sources, settings.language, work_directory, pool)
            if not shards:
                raise InputError(entities.NO_ENTITIES_MESSAGE)
            draft_directory = recreate_directory(work_directory / "draft")
            with open_scratch_database(work_directory, memory, pool.local_worker_count) as database:
                builder = _TableBuilder(database, shards, settings, work_directory, draft_directory, pool, base)
                manifest = builder.write_tables(background, sources, id_scheme)
        except InputError:
            shutil.rmtree(work_directory)  # Corrected sources have new fingerprints, so this build cannot resume.
            raise
        manifest["sources"] = [
            {"name": source.name, "kind": source.kind, "corpus": source.corpus} for source in sources
        ]
        manifest["settings"] = settings.to_manifest()
        if base:
            manifest["extends"] = base.get_relative_reference(output_directory)
        KB_FORMAT.publish(output_directory, draft_directory, manifest)
        shutil.rmtree(work_directory)


@dataclass(frozen=True)
class _TableBuilder:
    """Runs the passes that follow staging, and writes the tables into `draft_directory`."""

    database: Database
    shards: list[CorpusShard]
    settings: BuildSettings
    work_directory: Path
    draft_directory: Path
    pool: Pool
    base: KnowledgeBase | None

    def write_tables(self, background: Path | None, sources: Sequence[Source], id_scheme: str) -> dict[str, Any]:
        """Write all tables, and return the manifest entries that describe them."""
        database, settings, work_directory, pool = self.database, self.settings, self.work_directory, self.pool
        for table_name in ("anchors", "pages", "words", "facts"):
            create_shard_view(database, f"shard_{table_name}", self.shards, table_name)
        row_count = database.query_value("SELECT count(*) + (SELECT count(*) FROM shard_facts) FROM shard_anchors")
        database.expect_rows(row_count)
        if id_scheme != EXISTING:
            check_table_ids(database, sources)
        text_shards = [shard for shard in self.shards if len(shard.load_table("pages", ["length"]))]

        word_table = aggregate_word_counts(database, settings.language, background)
        uses_default_vectors = settings.vectors in (defaults.VECTORS, TRAINED_VECTORS)
        vector_entry = self._write_words(word_table, None if uses_default_vectors else load_vectors(settings.vectors))
        words = load_words(self.draft_directory)
        compute_link_contexts(database, self.shards, words, work_directory, pool)

        entities.aggregate_ids(database)
        resolve_redirects(database, words, settings.infer_redirects)
        entities.merge_redirected_ids(database)
        entity_count = entities.assign_entity_rows(database, settings)
        if self.base:
            self._write_table("own_ids", [resolve_layer_ids(database, sources, self.base, id_scheme)])
        self._write_table("redirects", entities.iterate_redirect_batches(database))
        self._write_table("names", entities.iterate_name_batches(database))
        surface_forms = entities.iterate_surface_forms(database)
        self._write_table("phrases", mine_phrases(database, surface_forms, text_shards, words, work_directory, pool))

        embed_entities = None
        if settings.vectors == TRAINED_VECTORS:
            # Training requires the phrases and redirects, so the passes above used the default vectors.
            trained_vectors = train_vectors(database, text_shards, work_directory, pool)
            word_table = add_phrase_rows(word_table, trained_vectors.list_phrases(MAX_VECTOR_WORDS // 2))
            vector_entry = self._write_words(word_table, trained_vectors)
            words = load_words(self.draft_directory)
            compute_link_contexts(database, self.shards, words, work_directory, pool, "trained_contexts")
            embed_entities = partial(_embed_entities, trained_vectors, tables.read_projection(self.draft_directory))

        self._write_table("entities", entities.iterate_entity_batches(database, words, settings, embed_entities))
        return {
            "entities": entity_count,
            "documents": database.query_value("SELECT count(*) FROM shard_pages"),
            "links": database.query_value("SELECT count(*) FROM shard_anchors"),
            "qids": database.query_value("SELECT count(qid) FROM entities"),
            "usual_link_probability": compute_typical_link_probability(database) if text_shards else None,
            "vectors": vector_entry,
        }

    def _write_table(self, table_name: str, batches: Iterable[pa.Table]) -> None:
        tables.write_kb_table(self.draft_directory, table_name, batches, self.settings.compression_level)

    def _write_words(self, word_table: pa.Table, embedder: Embedder | None) -> dict[str, str]:
        """Write the words and projection tables, and return the manifest's `vectors` entry.

        An `embedder` of None selects the default vectors, which every installation can derive again. Any others are
        stored, so that the knowledge base does not depend on an external file.
        """
        frequent_words = sort_by_frequency(word_table).slice(0, MAX_VECTOR_WORDS)
        frequencies = decode_word_frequencies(frequent_words)
        embeddings = (embedder or load_default_vectors()).embed(frequent_words["word"].to_pylist())
        if self.base:
            projection = tables.read_projection(self.base.root.tables_directory)
        else:
            projection = Projection.fit(embeddings, frequencies)
        self._write_table("projection", [tables.encode_projection(projection)])
        if embedder is None:
            self._write_table("words", [word_table.append_column("vector", pa.nulls(len(word_table), pa.binary()))])
            return {"name": defaults.VECTORS, "checksum": load_default_vectors().compute_checksum()}
        vectors = matrix_to_binary(projection.compute_word_vectors(embeddings, frequencies))
        vector_column = vectors.take(pc.index_in(word_table["word"], frequent_words["word"]))
        self._write_table("words", [word_table.append_column("vector", vector_column)])
        return {"name": Path(self.settings.vectors).name}


def _embed_entities(trained_vectors: TrainedVectors, projection: Projection, ids: list[str]) -> np.ndarray:
    """Return the projected trained vector of each of `ids`, or zeros if the entity is too rare to have one."""
    embeddings = trained_vectors.embed_entities(ids)
    return projection.project(embeddings) * embeddings.any(axis=1, keepdims=True)
