"""Opens dictionaries. The dictionary of a knowledge base is compiled once and cached beside its index.

The readers and the builder are imported lazily, so that opening a cached dictionary does not load PyArrow.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from onoma.extraction.dictionary import DICTIONARY_VERSION, Dictionary
from onoma.io.arrays import save_arrays
from onoma.io.dataframes import TableSource
from onoma.kb.index_cache import load_derived_arrays
from onoma.kb.knowledge_base import DEFAULT_KB, KnowledgeBase

if TYPE_CHECKING:
    from onoma.extraction.dictionary_builder import NameTable

DictionarySource = TableSource | KnowledgeBase | Iterable[str | tuple[str, str]] | Mapping[str, str | Iterable[str]]


def open_dictionary(
    source: DictionarySource, encoding: str | None = None, learned_names: Sequence[tuple[str, str]] = ()
) -> Dictionary:
    """Return the compiled dictionary of `source`, extended by the (id, name) pairs in `learned_names`."""
    kb = _resolve_kb(source)
    if kb is None or learned_names:
        return _compile_source(source, encoding, learned_names)

    def write_dictionary(directory: Path) -> None:
        save_arrays(_compile_source(kb, None, ()), directory)

    return load_derived_arrays(kb, Dictionary, (kb.version, DICTIONARY_VERSION), write_dictionary)[0]


def load_name_table(source: DictionarySource, encoding: str | None = None) -> "NameTable":
    """Return the names of `source` without compiling them."""
    from onoma.extraction.dictionary_sources import read_kb_names, read_names

    kb = _resolve_kb(source)
    return read_kb_names(kb) if kb else read_names(source, encoding)


def _resolve_kb(source: DictionarySource) -> KnowledgeBase | None:
    """Return the knowledge base that `source` is or names, or None for any other source."""
    if isinstance(source, KnowledgeBase):
        return KnowledgeBase.coerce(source)
    if isinstance(source, str | os.PathLike) and (source == DEFAULT_KB or Path(source).is_dir()):
        return KnowledgeBase.coerce(source)
    return None


def _compile_source(
    source: DictionarySource, encoding: str | None, learned_names: Sequence[tuple[str, str]]
) -> Dictionary:
    from onoma.extraction.dictionary_builder import compile_dictionary

    return compile_dictionary(load_name_table(source, encoding).add_learned_names(learned_names))
