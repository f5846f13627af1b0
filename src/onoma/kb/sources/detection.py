"""Detects the format of each source from its first bytes."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from onoma.errors import InputError
from onoma.io.dataframes import TableSource
from onoma.io.document_input import list_files
from onoma.io.formats import TABLE_FORMATS, get_format
from onoma.io.streams import JSON_EXTENSIONS, STANDARD_STREAM, get_extension, open_bytes
from onoma.kb.records import has_header
from onoma.kb.sources.mediawiki import parse_dump_language
from onoma.kb.sources.pages import PAGE_EXTENSIONS
from onoma.kb.sources.source import Source, read_table_facts
from onoma.kb.sources.wikimedia import PAGE_VIEW_LINE

_HEAD_BYTES = 1 << 16
_BOM_BYTES = 4  # The length of the longest byte order mark.
# The pattern that the start of each kind of source matches, in order of precedence. Manifests store the kinds.
_SIGNATURES = {
    "dump": re.compile(r"(?:<\?xml[^>]*>\s*)?<mediawiki\b"),
    "warc": re.compile(r"WARC/\d"),
    "wikilinks": re.compile(r"URL\t\S*\r?\n(?:MENTION|TOKEN)\t"),
    "obo": re.compile(r"(?:![^\n]*\n\s*)*(?:format-version:|\[Term\])"),
    "wikidata": re.compile(r'(?:\[\s*)?\{(?=[^\n]*"id": ?"[QP]\d+")(?=[^\n]*"(?:labels|claims)": ?\{)'),
    "views": re.compile(rf"(?:{PAGE_VIEW_LINE.pattern}(?:\n|\Z)){{2}}|{PAGE_VIEW_LINE.pattern}\Z"),
    "documents": re.compile(r'\{[^\n]*(?<!\\)"(?i:text)" ?:'),
    "rows": re.compile(r"\{"),
}
_CHECKSUM_FILE_NAME = re.compile(r"(?i)(?:.*-)?(?:md5|sha\d+)sums(?:\.txt)?")
_SUPPORTED_FORMATS = (
    "A source is a table of names, JSON Lines of linked documents, a MediaWiki or Wikidata dump, page views, "
    "a WARC or Wikilinks file, an OBO ontology, or a directory of Markdown or HTML pages."
)


def find_sources(locations: Iterable[TableSource], encoding: str | None = None) -> list[Source]:
    """Detect the format of all `locations`, so that an invalid one is reported before any file is read in full."""
    sources = []
    for location in locations:
        if not isinstance(location, str | os.PathLike):
            sources.append(Source("table", "table", facts=read_table_facts(location, encoding)))
            continue
        path = os.fspath(location)
        if path == STANDARD_STREAM:
            raise InputError("A build reads its sources more than once, so it cannot use standard input. Pass a file.")
        sources += _detect_directory(path, encoding) if Path(path).is_dir() else [_detect_file(path, encoding)]
    return sources


def _detect_directory(directory: str, encoding: str | None) -> list[Source]:
    """Return one source if `directory` has pages other than a README, and otherwise a source for each file."""
    page_paths, paths = list_files(Path(directory), PAGE_EXTENSIONS), list_files(Path(directory))
    if not paths:
        raise InputError(f"{directory} is an empty directory. {_SUPPORTED_FORMATS}")
    if any(path.stem.lower() != "readme" for path in page_paths):
        return [Source(directory, "pages", encoding)]
    data_paths = [path for path in paths if path not in page_paths and not _CHECKSUM_FILE_NAME.fullmatch(path.name)]
    return [_detect_file(str(path), encoding) for path in data_paths]


def _detect_file(location: str, encoding: str | None) -> Source:
    with open_bytes(location) as stream:
        head_bytes = stream.read(_HEAD_BYTES)
    extension = get_extension(location)
    if get_format(location) in TABLE_FORMATS:
        return Source(location, "table", encoding)
    head = head_bytes.decode(json.detect_encoding(head_bytes[:_BOM_BYTES]), "replace").lstrip("\ufeff \t\r\n")
    if not head:
        raise InputError(f"{location} is empty. Omit it, or add content.")
    kind = next((kind for kind, signature in _SIGNATURES.items() if signature.match(head)), None)
    if kind is None and extension in JSON_EXTENSIONS:
        kind = "rows"
    if kind is None and (head[0] == "<" or extension in PAGE_EXTENSIONS or not has_header(head)):
        raise InputError(f"{location} is not a recognised source. {_SUPPORTED_FORMATS}")
    return Source(location, kind or "table", encoding, parse_dump_language(head) if kind == "dump" else None)
