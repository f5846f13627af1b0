"""Writes linked documents as JSON Lines, as a table with one row per link, or as a web page."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from onoma.documents import Document
from onoma.errors import OutputError
from onoma.highlighting import render_page
from onoma.io.atomic import open_output, write_json
from onoma.io.streams import JSON_EXTENSIONS, Location, encode_json_line, get_extension

if TYPE_CHECKING:
    import pyarrow as pa

_TABLE_EXTENSIONS = (".csv", ".tsv", ".parquet", ".xlsx")
_HTML_EXTENSION = ".html"


def is_json_output(location: Location, *, for_documents: bool = False) -> bool:
    """Return whether `location` takes JSON. Raise OutputError if its extension is not supported."""
    extension, other_extensions = (
        get_extension(location),
        (*_TABLE_EXTENSIONS, _HTML_EXTENSION) if for_documents else _TABLE_EXTENSIONS,
    )
    if extension and extension not in JSON_EXTENSIONS + other_extensions:
        raise OutputError(
            f"onoma cannot write {extension} files here. End the name in one of: .jsonl, {', '.join(other_extensions)}."
        )
    return extension not in other_extensions


def encode_documents(documents: Iterable[Document]) -> bytes:
    return b"".join([encode_json_line(document.to_json()) for document in documents])


def write_documents(documents: Iterable[Document], location: Location) -> None:
    if get_extension(location) == _HTML_EXTENSION:
        with open_output(location) as stream:
            stream.writelines(render_page("onoma", (document.to_html() for document in documents)))
    elif is_json_output(location, for_documents=True):
        write_json((encode_json_line(document.to_json()) for document in documents), location)
    else:
        from onoma.io.table_output import write_table

        write_table(build_link_table(documents), location)


def build_link_table(documents: Iterable[Document]) -> "pa.Table":
    """Return one row per link: its document's id, the link, and the link's further fields as text."""
    import pyarrow as pa

    def encode_text(value: Any) -> bytes | None:
        return None if value is None else str(value).encode("utf-8", "replace")

    links = [(document.id, link) for document in documents for link in document.links]
    rows = [
        (
            encode_text(document_id),
            link.start,
            link.end,
            encode_text(link.mention),
            link.entity if isinstance(link.entity, str) else None,
            link.score,
            json.dumps(dict(link.alternatives), ensure_ascii=False),
        )
        for document_id, link in links
    ]
    string, integer = pa.string(), pa.int64()
    types = {"id": string, "start": integer, "end": integer, "mention": string, "entity": string}
    schema = pa.schema({**types, "score": pa.float64(), "alternatives": string})
    table = pa.table(list(zip(*rows, strict=True)) or [()] * len(schema), schema=schema)
    for field in dict.fromkeys(field for _, link in links for field in link.fields or () if field not in schema.names):
        table = table.append_column(
            field, pa.array([encode_text((link.fields or {}).get(field)) for _, link in links], string)
        )
    return table
