"""Aggregates the shards' anchors, pages and facts by id into the entities, names and redirects tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.errors import InputError
from onoma.io.database import Database, column_to_numpy, matrix_to_binary
from onoma.kb import tables
from onoma.kb.aliases import QUALIFIER_PATTERN, generate_name_variants, strip_qualifiers
from onoma.kb.building.entity_embeddings import compute_entity_vectors
from onoma.kb.building.settings import BuildSettings
from onoma.kb.index import Words
from onoma.kb.priors import compute_ordinal_ranks, compute_popularity
from onoma.text.embeddings import encode_vectors

NO_ENTITIES_MESSAGE = "The sources contain no entities. Pass a table with a 'name' column, or documents with 'links'."
_BATCH_SIZE = 40_000
_INHERITED_COLUMNS = ("description", "url", "qid")  # A redirect's target takes these if it has no value.
_DETAIL_COLUMNS = ("title", *_INHERITED_COLUMNS)  # Of several values, that of the first source is used.
_SUMMED_COLUMNS = ("in_links", "views", "after_article", "after_locative")
# Knuth's multiplicative hash, which permutes the document numbers.
_HASH_MULTIPLIER = 2654435761
_HASH_MODULUS = 2**32


@dataclass(frozen=True)
class AggregationParameters:
    """The thresholds for selecting entities and their data.

    Attributes:
        min_title_id_fraction: A corpus's ids are titles, not opaque codes, if this fraction equal one of their names.
        max_documents: The size of the sample of linking documents that each entity keeps for co-occurrence.
        title_length_threshold: An entity with a longer title ranks lower, by the square root of the length.
    """

    min_title_id_fraction: float = 0.2
    max_documents: int = 192
    title_length_threshold: int = 16


_PARAMETERS = AggregationParameters()


def format_bare_title_sql(column: str) -> str:
    """Return the SQL that removes the parenthesized qualifier from the title in `column`."""
    return rf"regexp_replace({column}, '{QUALIFIER_PATTERN}', '\1')"


def _format_columns(template: str, columns: Iterable[str]) -> str:
    """Return a SQL select list that defines each of `columns` by `template`, in which {0} is the column name."""
    return ", ".join(f"{template.format(column)} AS {column}" for column in columns)


def aggregate_ids(database: Database) -> None:
    """Create the tables `id_names`, `id_facts` and `corpus_id_kinds`, by the ids of the sources."""
    details = ", ".join(_DETAIL_COLUMNS)
    database.execute(f"""
        CREATE TABLE link_counts AS
            WITH links AS (SELECT id, document, bool_or(after_article) AS article, bool_or(after_locative) AS locative
                           FROM shard_anchors WHERE in_partition(id) GROUP BY ALL)
            SELECT id, count(*) AS in_links, count_if(article)::BIGINT AS after_article,
                   count_if(locative)::BIGINT AS after_locative FROM links GROUP BY id;
        CREATE TABLE pages AS
            SELECT id, max(length) AS length, max(out_links) AS out_links
            FROM shard_pages WHERE id IS NOT NULL GROUP BY id;
        -- Document titles are ids only if most link targets are among them. Otherwise they are headlines.
        CREATE TABLE ids AS
            SELECT id FROM link_counts UNION SELECT id FROM shard_facts WHERE redirect IS NULL AND optional IS NOT true
            UNION SELECT id FROM pages WHERE 2 * (SELECT count(*) FROM link_counts SEMI JOIN pages USING (id))
                                             > (SELECT count(*) FROM link_counts)
            UNION SELECT unnest([id, redirect]) FROM shard_facts WHERE redirect != '';
        CREATE TABLE id_names AS
            SELECT id, name, corpus, true AS linked, count(*) AS count, min(document) AS position
            FROM shard_anchors WHERE name IS NOT NULL AND in_partition(id) GROUP BY ALL
            UNION ALL
            SELECT id, name, corpus, false, greatest(sum(coalesce(count, 1)), 1)::BIGINT, min(position)
            FROM shard_facts SEMI JOIN ids USING (id) WHERE name IS NOT NULL AND in_partition(id) GROUP BY ALL;
        -- Ids that often equal one of their names, as on a wiki, are titles. Otherwise they are opaque codes.
        CREATE TABLE corpus_id_kinds AS
            WITH comparisons AS (
                SELECT corpus, id, bool_or(lower(name) = lower({format_bare_title_sql("id")})) AS equals_name
                FROM id_names GROUP BY ALL)
            SELECT corpus, avg(equals_name::INT) >= {_PARAMETERS.min_title_id_fraction} AS has_title_ids
            FROM comparisons GROUP BY corpus;
        CREATE TABLE id_facts AS
            WITH details AS (
                SELECT id, {_format_columns("arg_min({0}, position)", _DETAIL_COLUMNS)}, sum(views) AS views
                FROM shard_facts WHERE in_partition(id) AND (coalesce({details}) IS NOT NULL OR views IS NOT NULL)
                GROUP BY id)
            SELECT id, coalesce(in_links, 0) AS in_links, after_article, after_locative, {details},
                   coalesce(views, 0)::BIGINT AS views, length, out_links
            FROM (FROM ids WHERE in_partition(id)) LEFT JOIN (FROM link_counts WHERE in_partition(id)) USING (id)
            LEFT JOIN details USING (id) LEFT JOIN (FROM pages WHERE in_partition(id)) USING (id);
        DROP TABLE ids; DROP TABLE link_counts; DROP TABLE pages;
        """)


def merge_redirected_ids(database: Database) -> None:
    """Create the tables `entities` and `entity_names` by merging each source id in `redirects` into its target."""
    database.execute(f"""
        CREATE TABLE entity_names AS
            WITH all_names AS (
                SELECT coalesce(target, id) AS id, name, corpus, linked, count, position
                FROM id_names LEFT JOIN redirects ON id = source
                UNION ALL SELECT target, {format_bare_title_sql("source")}, 'redirects', false, 1, NULL FROM redirects)
            SELECT id, name, corpus, linked, sum(count)::BIGINT AS count, min(position) AS position
            FROM all_names WHERE in_partition(id) GROUP BY ALL;
        CREATE TABLE inherited_facts AS
            SELECT target AS id, {_format_columns("sum({0})::BIGINT", _SUMMED_COLUMNS)},
                   {_format_columns("arg_min({0}, source)", _INHERITED_COLUMNS)},
                   max(length) AS length, max(out_links) AS out_links
            FROM id_facts JOIN redirects ON id = source WHERE target != '' GROUP BY target;
        -- The title for an opaque id is its first listed name or, without one, its most frequent anchor text.
        CREATE TABLE derived_titles AS
            WITH opaque_ids AS (
                SELECT id FROM entity_names JOIN corpus_id_kinds USING (corpus) WHERE in_partition(id)
                GROUP BY id HAVING NOT bool_or(has_title_ids))
            SELECT id, arg_min(name, (linked, CASE WHEN linked THEN -count ELSE 0 END, position, name)) AS title
            FROM entity_names SEMI JOIN opaque_ids USING (id) GROUP BY id;
        CREATE TABLE entities AS
            SELECT id, coalesce(direct.title, derived_titles.title, id) AS title,
                   {_format_columns("coalesce(direct.{0}, inherited.{0})", _INHERITED_COLUMNS)},
                   coalesce(direct.description, inherited.description) IS NOT NULL
                   OR coalesce(direct.length, inherited.length) IS NOT NULL AS has_page,
                   {_format_columns("coalesce(direct.{0}, 0) + coalesce(inherited.{0}, 0)", _SUMMED_COLUMNS)},
                   {_format_columns("coalesce(direct.{0}, inherited.{0}, 0)", ("out_links", "length"))}
            FROM (FROM id_facts ANTI JOIN redirects ON id = source WHERE in_partition(id)) AS direct
            FULL JOIN (FROM inherited_facts WHERE in_partition(id)) AS inherited USING (id)
            LEFT JOIN (FROM derived_titles WHERE in_partition(id)) AS derived_titles USING (id);
        CREATE OR REPLACE TABLE entities AS FROM entities ORDER BY id;
        DROP TABLE inherited_facts; DROP TABLE derived_titles; DROP TABLE id_facts; DROP TABLE id_names;
        """)


def assign_entity_rows(database: Database, settings: BuildSettings) -> int:
    """Keep the most popular entities, add their `row` and `popularity_rank`, and return their number.

    Also creates `id_rows`, which maps ids and redirect sources to rows, and converts `entity_names` to rows.
    """
    entities = database.query_table("SELECT in_links, views, has_page, length(title) AS title_length FROM entities")
    if not len(entities):
        raise InputError(NO_ENTITIES_MESSAGE)
    popularity = compute_popularity(
        column_to_numpy(entities, "in_links"), column_to_numpy(entities, "views"), column_to_numpy(entities, "has_page")
    )
    # Among the many entities with a single link, those with short titles are mentioned more often.
    title_lengths = np.maximum(column_to_numpy(entities, "title_length"), _PARAMETERS.title_length_threshold)
    ranks = compute_ordinal_ranks(popularity / np.sqrt(title_lengths))
    is_kept = ranks < (settings.max_entities or len(ranks))
    rows = pa.array(np.cumsum(is_kept) - 1, pa.int32(), mask=~is_kept)
    database.execute(
        """
        CREATE OR REPLACE TABLE entities AS FROM entities POSITIONAL JOIN ranking WHERE row IS NOT NULL;
        CREATE TABLE id_rows AS
            SELECT id, row FROM entities UNION ALL SELECT source, row FROM redirects JOIN entities ON id = target;
        CREATE TABLE names_by_row AS
            SELECT row AS entity, name, corpus, linked, count
            FROM entity_names JOIN (FROM entities WHERE in_partition(id)) USING (id);
        CREATE OR REPLACE TABLE entity_names AS FROM names_by_row ORDER BY entity, name, corpus, linked;
        DROP TABLE names_by_row;
        """,
        ranking=pa.table({"row": rows, "popularity_rank": ranks}),
    )
    return int(is_kept.sum())


def _iterate_row_ranges(database: Database) -> Iterator[tuple[int, str]]:
    """Yield the start row of each batch of entities, and the SQL BETWEEN clause for its rows."""
    for start in range(0, database.query_value("SELECT count(*) FROM entities"), _BATCH_SIZE):
        yield start, f"BETWEEN {start} AND {start + _BATCH_SIZE - 1}"


def iterate_redirect_batches(database: Database) -> Iterator[pa.Table]:
    """Return the batches of the redirects table."""
    query = "SELECT source, row AS entity, inferred FROM redirects JOIN entities ON id = target ORDER BY source"
    return database.query_batches(query, tables.ROWS_PER_GROUP)


def iterate_name_batches(database: Database) -> Iterator[pa.Table]:
    """Yield the batches of the names table. A name that equals its entity's bare title is stored as null."""
    for start, in_range in _iterate_row_ranges(database):
        titles = database.query_table(f"SELECT title FROM entities WHERE row {in_range}")["title"]
        names = database.query_table(f"FROM entity_names WHERE entity {in_range}")
        is_title = pc.equal(names["name"], strip_qualifiers(titles).take(column_to_numpy(names, "entity") - start))
        yield names.set_column(names.schema.get_field_index("name"), "name", pc.if_else(is_title, None, names["name"]))


def iterate_surface_forms(database: Database) -> Iterator[list[str]]:
    """Yield batches of all names and title variants that the index can contain."""
    for _, in_range in _iterate_row_ranges(database):
        entities = database.query_table(f"""
            SELECT title, popularity_rank,
                   row IN (SELECT entity FROM entity_names WHERE entity {in_range} AND name = lower(name)) AS is_concept
            FROM entities WHERE row {in_range}""")
        variants = generate_name_variants(
            entities["title"], column_to_numpy(entities, "popularity_rank"), column_to_numpy(entities, "is_concept")
        )
        names = database.query_table(f"SELECT name FROM entity_names WHERE entity {in_range}")
        yield pc.unique(pa.chunked_array([*names["name"].chunks, *variants["name"].chunks], pa.string())).to_pylist()


def iterate_entity_batches(
    database: Database, words: Words, settings: BuildSettings, embed_entities: Callable[[list[str]], np.ndarray] | None
) -> Iterator[pa.Table]:
    """Yield the batches of the entities table.

    `embed_entities`, if any, returns the trained unit vectors of ids, with zeros for those that have none.
    """
    _create_context_tables(database)
    for start, in_range in _iterate_row_ranges(database):
        entities = database.query_table(f"FROM entities WHERE row {in_range}")
        contexts = database.query_table(
            f"SELECT row - {start} AS batch_row, links, vector FROM contexts WHERE row {in_range}"
        )
        vectors = compute_entity_vectors(entities, contexts, words)
        if embed_entities:
            vectors = vectors + embed_entities(entities["id"].to_pylist())
        # Without links or a page, the vector is that of the title, which indexing can compute again.
        has_context = (column_to_numpy(entities, "in_links") > 0) | column_to_numpy(entities, "has_page")
        is_stored = has_context & (column_to_numpy(entities, "popularity_rank") < (settings.max_vectors or np.inf))
        documents = database.query_table(f"FROM linking_documents WHERE row {in_range}")
        document_offsets = np.searchsorted(column_to_numpy(documents, "row"), start + np.arange(len(entities) + 1))

        columns = dict(zip(entities.column_names, entities.columns, strict=True))
        columns["title"] = pc.if_else(pc.equal(columns["title"], columns["id"]), None, columns["title"])
        columns["vector"] = pc.if_else(is_stored, matrix_to_binary(encode_vectors(vectors)), None)
        columns["documents"] = pa.ListArray.from_arrays(
            document_offsets.astype(np.int32), column_to_numpy(documents, "document_index", np.int32)
        )
        if not settings.keep_descriptions:
            columns["description"] = pa.nulls(len(entities), pa.string())
        yield pa.table(columns)


def _create_context_tables(database: Database) -> None:
    """Create the tables `contexts` and `linking_documents`, both sorted by entity row."""
    database.execute(f"""
        CREATE TABLE contexts AS
            SELECT row, links, vector FROM shard_contexts JOIN (FROM id_rows WHERE in_partition(row)) USING (id);
        CREATE OR REPLACE TABLE contexts AS FROM contexts ORDER BY row;
        CREATE TABLE document_indices AS
            SELECT document, row_number() OVER (ORDER BY document) - 1 AS document_index FROM shard_pages;
        CREATE TABLE linking_documents AS
            WITH pairs AS (SELECT DISTINCT row, document_index FROM (
                SELECT id, document FROM shard_anchors UNION ALL SELECT id, document FROM shard_pages)
                JOIN (FROM id_rows WHERE in_partition(row)) USING (id) JOIN document_indices USING (document))
            -- All entities sample from the same permutation of the documents, which preserves their overlaps.
            FROM pairs QUALIFY row_number() OVER (
                PARTITION BY row ORDER BY document_index * {_HASH_MULTIPLIER} % {_HASH_MODULUS}
            ) <= {_PARAMETERS.max_documents};
        CREATE OR REPLACE TABLE linking_documents AS FROM linking_documents ORDER BY row, document_index;
        """)
