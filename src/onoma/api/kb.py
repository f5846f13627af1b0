"""The functions behind `onoma kb`.

PyArrow, DuckDB and the build passes are imported inside the functions, so that `onoma kb show` does not load them.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onoma import defaults
from onoma.errors import InputError, OutputError, StoreError, require_choice
from onoma.io.artifacts import MANIFEST_FILE, recreate_directory
from onoma.io.dataframes import TableSource, is_dataframe
from onoma.io.streams import Location
from onoma.kb.edits import ALL_ENTITIES, EditStore, count_edit_bytes
from onoma.kb.knowledge_base import BUNDLED_DIRECTORY, DEFAULT_KB, KnowledgeBase
from onoma.kb.layer import KB_FORMAT
from onoma.progress import log_message

if TYPE_CHECKING:
    from onoma.kb.sources.source import Source

_MEMORY_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(I?)B?|B?)")
_DECIMAL_UNIT, _BINARY_UNIT = 1000, 1024
_GIGABYTE = 1e9
_ROUNDING_MARGIN_GIGABYTES = 0.05  # Makes formatting to one decimal round up.
_PROCESS_MEMORY = 700 << 20  # Bytes for a process's libraries and its current shard.
_COORDINATOR_FRACTION = 0.2  # The main process needs this fraction of _PROCESS_MEMORY if workers process the shards.
# DuckDB's fraction of the remaining memory. It exceeds its limit, and arrays with a value per entity need memory too.
_DATABASE_FRACTION = 0.55
_MIN_DATABASE_MEMORY = 200 << 20
_MAX_EAGER_PATCH_BYTES = 1 << 20  # The size of edits and layer tables up to which an edit builds the patch.


def build_kb(
    sources: TableSource | Iterable[TableSource],
    output: Location,
    *,
    vectors: Location = defaults.VECTORS,
    language: str | None = None,
    infer_redirects: bool = defaults.INFER_REDIRECTS,
    extends: KnowledgeBase | Location | None = None,
    id_scheme: str = defaults.ID_SCHEME,
    columns: Mapping[str, str] | None = None,
    memory: str | int = defaults.BUILD_MEMORY,
    workers: int = defaults.WORKERS,
    cluster: str | None = None,
    encoding: str | None = None,
) -> KnowledgeBase:
    """Build a knowledge base from dumps, linked documents, pages and tables.

    An existing knowledge base in `output` remains usable until the new one is complete, and keeps its edits. An
    interrupted build resumes when it is run again.

    Args:
        sources: A path, URL or data frame, or an iterable of those. The format of each is detected from its content;
            docs/knowledge-bases.md lists the formats.
        output: The directory to write to. It must be new, empty or a knowledge base.
        vectors: The word vectors: 'default', a word2vec or GloVe file, a model2vec directory or hub name, or 'train'
            to train them on the sources.
        language: The language code of the sources. The default is the one that a dump declares, or else 'en'.
        infer_redirects: Merge ids that appear to be the same entity, if no source has redirects.
        extends: A knowledge base, its directory or 'default'. The result is then a layer on top of it. The default
            is the base of the layer in `output`, if there is one.
        id_scheme: 'existing' if an id that is already in use means that entity, 'own' if equal ids in the base are
            coincidences, or 'auto' to infer it for each table.
        columns: The header for each table column that has a different one, as in {'name': 'Company'}. It applies to
            the tables that have that header.
        memory: The memory limit on this machine, as bytes or as a size such as '2GB'.
        workers: The number of worker processes. It does not affect the result.
        cluster: The address of a Dask scheduler to run on.
        encoding: The encoding of input files. The default is to detect it.

    Returns:
        The knowledge base, with its index built.

    Raises:
        InputError: A source or parameter is invalid, or the sources contain no entities.
        OutputError: `output` cannot be written, or contains something other than a knowledge base.
        StoreError: `extends` cannot be loaded, or includes `output` among its layers.

    Examples:
        >>> kb = onoma.build_kb("examples/glossary.csv", "glossary-kb")
        >>> [link.entity for link in onoma.link("is project neptune on track?", kb=kb).links]
        ['neptune']
    """
    from onoma.extraction.dictionary_loading import open_dictionary
    from onoma.kb.building import build_tables
    from onoma.kb.building.settings import BuildSettings
    from onoma.kb.id_schemes import ID_SCHEMES
    from onoma.kb.index_cache import open_index
    from onoma.parallel import open_pool
    from onoma.text.language_statistics import ENGLISH

    output_directory = Path(output)
    if output_directory.resolve().is_relative_to(BUNDLED_DIRECTORY):
        raise OutputError("The bundled knowledge base cannot be replaced. Choose another directory for `output`.")
    require_choice("id_scheme", id_scheme, ID_SCHEMES)
    detected_sources = _find_mapped_sources(_as_source_iterable(sources), columns, encoding)
    base = _open_current_base(output_directory) if extends is None else KnowledgeBase.coerce(extends)
    if base:
        if {os.fspath(vectors), base.root.manifest["vectors"]["name"]} != {defaults.VECTORS}:
            raise InputError(
                "A build with `extends` requires the default vectors in both knowledge bases. "
                "Use `onoma kb add` instead."
            )
        base.get_relative_reference(output_directory)  # Reports a cycle of layers before the build starts.
    language = language or next((source.language for source in detected_sources if source.language), ENGLISH)
    settings = BuildSettings(vectors=os.fspath(vectors), language=language, infer_redirects=infer_redirects)
    database_memory = _compute_database_memory(memory, 1 if cluster else workers)
    background = KnowledgeBase().tables_directory if language == ENGLISH else None
    with open_pool(workers, cluster) as pool:
        build_tables(
            detected_sources,
            output_directory,
            settings,
            pool=pool,
            memory=database_memory,
            background=background,
            base=base,
            id_scheme=id_scheme,
        )
    kb = KnowledgeBase.coerce(output)
    open_index(kb, database_memory)
    if not kb.root.manifest["documents"]:  # A knowledge base without documents is probably meant for `extract`.
        open_dictionary(kb)
    return kb


def add_to_kb(
    kb: Location,
    table: TableSource,
    *,
    extends: KnowledgeBase | Location | None = None,
    id_scheme: str = defaults.ID_SCHEME,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> KnowledgeBase:
    """Add entities and names to a knowledge base, or update existing entities, without a rebuild.

    The numbers of new and changed entities are printed to standard error.

    Args:
        kb: The directory of the knowledge base. A new directory becomes a layer on `extends` or, without that, a
            knowledge base of `table` alone.
        table: A path or data frame with the columns `id` and `name`, or either one, and optionally `description`,
            `url`, `qid`, `count`, `aliases` and `same_as`. Empty cells leave the existing values unchanged.
        extends: The knowledge base that `kb` is a layer on, its directory or 'default'.
        id_scheme: 'existing' if an id that is already in use means that entity, 'own' if equal ids in the base are
            coincidences, or 'auto' to infer it for each table.
        columns: The header in `table` for each of those columns that has a different one, as in {'name': 'Company'}.
        encoding: The encoding of the file. The default is to detect it.

    Returns:
        The knowledge base with the edits applied.

    Raises:
        InputError: `table` is invalid, empty or contains redirects, its ids are ambiguous or are row numbers that
            are in use, or `kb` exists and does not extend `extends`.
        OutputError: `kb` is the bundled knowledge base, or cannot be created.
        StoreError: A knowledge base or its edits cannot be accessed.

    Examples:
        >>> kb = onoma.add_to_kb("company-kb", "examples/glossary.csv", extends="default")
        >>> [link.entity for link in onoma.link("Project Neptune moves to Manhattan", kb=kb).links]
        ['neptune', 'Manhattan']
    """
    from onoma.io.table_input import apply_column_mapping, read_table
    from onoma.kb.id_schemes import EXISTING, ID_SCHEMES, IdResolver, TableIds
    from onoma.kb.records import TABLE_COLUMNS, parse_facts

    require_choice("id_scheme", id_scheme, ID_SCHEMES)
    mapped_table = apply_column_mapping(table, columns, TABLE_COLUMNS, encoding)
    input_table = read_table(mapped_table, expected=TABLE_COLUMNS, encoding=encoding)
    facts = parse_facts(input_table)
    if facts["redirect"].null_count < len(facts):
        raise InputError(
            f"{input_table.name} contains redirects, which only `onoma kb build` follows. Add them as names instead."
        )
    if not len(facts):
        raise InputError(f"{input_table.name} has no rows. Add at least one below the header.")
    is_new_root = extends is None and _is_new_kb(kb)
    if is_new_root:
        build_kb([input_table.rows], kb)
    knowledge_base = _open_for_editing(kb, extends)
    rows = facts.to_pylist()
    table_ids = TableIds.from_facts(input_table.name, rows)
    resolver = IdResolver(knowledge_base, table_ids.names)
    own_ids = resolver.assign_own_ids(table_ids, EXISTING if is_new_root else id_scheme)
    same_as = resolver.resolve_same_as(table_ids, own_ids)
    for row in rows:
        stored_id = own_ids.get(row["id"], row["id"])
        is_known = stored_id in resolver.edits.entities or stored_id in same_as
        if stored_id != row["id"] and not table_ids.names[row["id"]] and not is_known:
            row["title"] = row["id"]  # The prefix is not part of the name.
        row["id"] = stored_id
    EditStore(knowledge_base.path).add_facts(rows, dict.fromkeys(own_ids.values()) | same_as)

    new_ids = set(table_ids.names) if is_new_root else set(own_ids.values()) - resolver.edits.entities.keys()
    changed_ids = {row["id"] for row in rows if row["id"] not in new_ids and not resolver.edits.contains_fact(row)}
    changed_ids |= {entity for entity, _ in same_as.items() - resolver.edits.same_as.items()} - new_ids
    unchanged_count = len({row["id"] for row in rows}) - len(new_ids) - len(changed_ids)
    log_message(
        f"Entities in {input_table.name}: {len(new_ids):,} new, {len(changed_ids):,} changed, "
        f"{unchanged_count:,} unchanged."
    )
    return _open_with_index(kb)


def remove_from_kb(
    kb: Location,
    ids: str | Iterable[str] = (),
    *,
    names: str | Iterable[str] = (),
    extends: KnowledgeBase | Location | None = None,
) -> KnowledgeBase:
    """Hide entities or names in a knowledge base, without a rebuild. `add_to_kb` restores them.

    Args:
        kb: The directory of the knowledge base. A new directory becomes a layer on `extends`.
        ids: The ids of the entities to hide.
        names: Hide only these names: for the entities `ids` or, without `ids`, for all entities.
        extends: The knowledge base that `kb` is a layer on, its directory or 'default'.

    Returns:
        The knowledge base with the edits applied.

    Raises:
        InputError: An id or name is unknown, both `ids` and `names` are empty, or `kb` exists and does not extend
            `extends`.
        OutputError: `kb` is the bundled knowledge base, or cannot be created.
        StoreError: A knowledge base or its edits cannot be accessed.

    Examples:
        >>> kb = onoma.remove_from_kb("filtered-kb", "Paris", extends="default")
        >>> "Paris" in [sense.entity for sense in kb.senses("Paris")]
        False
    """
    from onoma.kb.lookup import find_entity_rows

    ids, names = ([value] if isinstance(value, str) else list(value) for value in (ids, names))
    if not ids and not names:
        raise InputError("There is nothing to remove. Pass `ids` or `names`.")
    knowledge_base = _open_for_editing(kb, extends)
    rows = find_entity_rows(knowledge_base, ids)
    if unknown_ids := [entity for entity in ids if entity not in rows]:
        raise InputError(f"{kb} has no entity {unknown_ids[0]!r}. `onoma kb show NAME` lists the ids for a name.")
    if unknown_names := [name for name in names if not knowledge_base.senses(name)]:
        raise InputError(f"{kb} has no name {unknown_names[0]!r}. Check its spelling.")
    hidden_names = [(entity, name) for name in names for entity in ids or [ALL_ENTITIES]]
    EditStore(knowledge_base.path).hide_entries(() if names else ids, hidden_names)
    return _open_with_index(kb)


def summarize_kb(kb: Location | None) -> dict[str, Any]:
    """Return the record that `onoma kb show` prints for the knowledge base in the directory `kb`."""
    return KnowledgeBase(kb).summarize()


def list_sense_rows(kb: Location | None, name: str) -> list[dict[str, Any]]:
    """Return the rows that `onoma kb show NAME` prints, or raise InputError if `name` is unknown."""
    senses = KnowledgeBase(kb).senses(name)
    if not senses:
        raise InputError(f"The knowledge base has no name or id {name!r}. Check its spelling.")
    return [asdict(sense) for sense in senses]


def _as_source_iterable(sources: Any) -> Iterable[TableSource]:
    """Return `sources` as an iterable of sources. A string or data frame is iterable, but is a single source."""
    is_single = isinstance(sources, str | os.PathLike) or is_dataframe(sources) or not isinstance(sources, Iterable)
    return [sources] if is_single else sources


def _find_mapped_sources(
    locations: Iterable[TableSource], columns: Mapping[str, str] | None, encoding: str | None
) -> "list[Source]":
    """Detect the sources at `locations`, and apply `columns` to the tables that have its headers."""
    from onoma.io.table_input import apply_column_mapping, read_table
    from onoma.kb.building.ids import TABLE_KINDS
    from onoma.kb.records import TABLE_COLUMNS, parse_facts
    from onoma.kb.sources import find_sources
    from onoma.kb.sources.source import Source

    if not columns:
        return find_sources(locations, encoding)
    sources, missing_headers = [], set(columns.values())
    for location in locations:
        is_path = isinstance(location, str | os.PathLike)
        for source in find_sources([location], encoding) if is_path else [Source("table", "table")]:
            if source.kind not in TABLE_KINDS:
                sources.append(source)
                continue
            expected = (*TABLE_COLUMNS, *columns.values())
            table = read_table(source.location if is_path else location, expected=expected, encoding=encoding)
            missing_headers -= {header for header in columns.values() if table.has_columns(header)}
            table = apply_column_mapping(table, columns, TABLE_COLUMNS, encoding, if_present=True)
            sources.append(replace(source, kind="table", facts=parse_facts(table)))
    if missing_headers:
        raise InputError(f"No table among the sources has the header {min(missing_headers)!r}. Correct `columns`.")
    return sources


def _open_current_base(directory: Path) -> KnowledgeBase | None:
    """Return the base of the layer in `directory`, or None if it contains no layer."""
    try:
        reference = json.loads((directory / MANIFEST_FILE).read_bytes())["extends"]
    except (OSError, ValueError, KeyError, TypeError):  # A build also replaces a corrupt knowledge base.
        return None
    if not isinstance(reference, str):
        return None
    try:
        base = KnowledgeBase.coerce(reference if reference == DEFAULT_KB else directory.resolve() / reference)
    except StoreError as error:
        raise StoreError(
            f"{directory} is a layer on {reference}, which cannot be opened. "
            "Pass its current location as `extends`, or another directory as `output`."
        ) from error
    log_message(f"{directory} remains a layer on {reference}. To build without that base, use a new directory.")
    return base


def _compute_database_memory(memory: str | int, worker_count: int) -> int:
    """Return DuckDB's limit in bytes, for a build that has `memory` in total and `worker_count` local workers."""
    match = _MEMORY_SIZE.fullmatch(str(memory).strip().upper())
    if match is None:
        raise InputError(f"`memory` is {memory!r}. Pass a size such as 2GB or 1500MB.")
    number, prefix, binary_marker = match.groups()
    total_bytes = float(number) * (_BINARY_UNIT if binary_marker else _DECIMAL_UNIT) ** " KMGT".index(prefix or " ")
    reserved_bytes = int(_PROCESS_MEMORY * (1 if worker_count <= 1 else worker_count + _COORDINATOR_FRACTION))
    database_bytes = int((total_bytes - reserved_bytes) * _DATABASE_FRACTION)
    if database_bytes < _MIN_DATABASE_MEMORY:
        required_bytes = reserved_bytes + _MIN_DATABASE_MEMORY / _DATABASE_FRACTION
        required_gigabytes = required_bytes / _GIGABYTE + _ROUNDING_MARGIN_GIGABYTES
        raise InputError(
            f"A build with {worker_count} worker(s) requires more than {memory}. "
            f"Pass `memory='{required_gigabytes:.1f}GB'` or more."
        )
    return database_bytes


def _is_new_kb(location: Location) -> bool:
    """Return whether `location` is a directory path that does not contain a knowledge base yet."""
    return location != DEFAULT_KB and not (Path(location) / MANIFEST_FILE).exists()


def _open_for_editing(location: Location, extends: KnowledgeBase | Location | None) -> KnowledgeBase:
    """Return the knowledge base at `location`. If it is new, first create it as an empty layer on `extends`."""
    directory = Path(location)
    reference = None if extends is None else KnowledgeBase.coerce(extends).get_relative_reference(directory)
    if reference is not None and _is_new_kb(location):
        with KB_FORMAT.lock_for_writing(directory):
            if _is_new_kb(location):  # Another process can have created it before the lock was acquired.
                KB_FORMAT.publish(directory, recreate_directory(directory / "draft"), {"extends": reference})
    kb = KnowledgeBase.coerce(location)
    if kb.is_bundled:
        raise OutputError("The bundled knowledge base cannot be edited. Pass a new directory with `extends='default'`.")
    if reference is not None and kb.manifest.get("extends") != reference:
        raise InputError(f"{location} exists and does not extend {extends}. Omit `extends`, or pass a new directory.")
    return kb


def _open_with_index(location: Location) -> KnowledgeBase:
    """Return the edited knowledge base. A small patch is built now, so that linking starts without that delay.

    A large patch is built on first use instead, so that a series of edits builds it once.
    """
    kb = KnowledgeBase.coerce(location)
    if count_edit_bytes(kb) <= _MAX_EAGER_PATCH_BYTES:
        _ = kb.index
    return kb
