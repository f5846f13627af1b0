"""Derives the index from the tables, one batch of rows at a time."""

from pathlib import Path

from onoma.io.arrays import save_arrays
from onoma.io.database import open_scratch_database
from onoma.kb import tables
from onoma.kb.indexing.entities import index_entities
from onoma.kb.indexing.names import NameIndexer
from onoma.kb.indexing.words import add_spelling_index, load_words
from onoma.kb.priors import LARGE_CORPUS_LINKS


def build_index(tables_directory: Path, output_directory: Path, link_count: int, memory_limit: int) -> None:
    """Write the arrays of an `Index` into `output_directory`.

    `link_count` is the number of links in the corpus of the tables, and `memory_limit` is DuckDB's limit in bytes.
    """
    tables.validate_entity_references(tables_directory)
    with open_scratch_database(output_directory, memory_limit, threads=2) as database:
        for table_name in ("names", "phrases"):
            database.create_view(table_name, [tables.get_table_path(tables_directory, table_name)])
        words = load_words(tables_directory)
        name_indexer = NameIndexer(database, words, is_small_corpus=link_count < LARGE_CORPUS_LINKS)
        index_entities(database, tables_directory, output_directory, words, name_indexer)
        name_indexer.write_arrays(output_directory)
        words = add_spelling_index(words, tables_directory, name_indexer.occurs_in_name, database)
        save_arrays(words, output_directory, "words.")
