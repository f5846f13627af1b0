"""Checks the ids of a build's sources against each other, and resolves those of a layer against its base."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import pyarrow as pa

from onoma.io.database import Database, quote_sql
from onoma.kb.id_schemes import IdResolver, TableIds, are_row_numbers, check_row_numbers
from onoma.kb.layer import StoredLayer
from onoma.kb.sources.source import Source

TABLE_KINDS = ("table", "rows")


def check_table_ids(database: Database, sources: Sequence[Source]) -> None:
    """Raise InputError if two tables use the same row numbers as the ids of different entities."""
    source_names = {source.corpus: source.name for source in sources if source.kind in TABLE_KINDS}
    if len(source_names) <= 1:
        return
    query = "SELECT corpus FROM shard_facts GROUP BY corpus HAVING bool_and(regexp_full_match(id, '[0-9]+'))"
    numbered_corpora = set(database.query_table(query)["corpus"].to_pylist())
    tables = [
        _read_table_ids(database, corpus, name) for corpus, name in source_names.items() if corpus in numbered_corpora
    ]
    for first, second in combinations((table for table in tables if are_row_numbers(table.names)), 2):
        name_matches = {
            entity: not set(map(str.casefold, names)).isdisjoint(map(str.casefold, first.names[entity]))
            for entity, names in second.names.items()
            if names and first.names.get(entity)
        }
        check_row_numbers(second, name_matches, first.source_name)


def resolve_layer_ids(database: Database, sources: Sequence[Source], base: StoredLayer, id_scheme: str) -> pa.Table:
    """Return the `own_ids` table of a layer. An id is the layer's own if it is so in any corpus."""
    ids = database.query_table("SELECT id FROM entities")["id"].to_pylist()
    resolver = IdResolver(base, ids, is_base=True)
    own_ids = {entity: entity for entity in ids if not resolver.has_entity(entity)}
    same_as: dict[str, str] = {}
    for corpus, source in {source.corpus: source for source in sources}.items():
        table = _read_table_ids(database, corpus, source.name)
        names = {entity: table.names[entity] for entity in ids if entity in table.names}
        ids_are_names = table.ids_are_names or source.kind == "pages"  # The id of a page is its file name.
        own_ids |= resolver.assign_own_ids(replace(table, names=names, ids_are_names=ids_are_names), id_scheme)
        same_as |= {entity: target for entity, target in table.same_as.items() if entity in names}
    targets = resolver.resolve_same_as(TableIds("The sources", {}, False, same_as), own_ids)
    sorted_ids = sorted(own_ids)
    stored_ids = [own_ids[entity] for entity in sorted_ids]
    return pa.table({"source": sorted_ids, "id": stored_ids, "same_as": list(map(targets.get, stored_ids))})


def _read_table_ids(database: Database, corpus: str, source_name: str) -> TableIds:
    """Return the ids and names of the facts and anchors in `corpus`."""
    literal = quote_sql(corpus)
    facts = database.query_table(f"""
        SELECT id, name, same_as, id_is_name FROM shard_facts WHERE corpus = {literal} AND optional IS NOT true
        UNION SELECT id, name, NULL, false FROM shard_anchors WHERE corpus = {literal} ORDER BY ALL""")
    return TableIds.from_facts(source_name, facts.to_pylist())
