"""Sends results to a file, a pipe or the terminal. User text is never interpreted as markup or control codes."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from onoma.api.output import save_record, save_rows, save_table
from onoma.api.query_output import TableQueryOutput
from onoma.documents import UNANSWERED, Document

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.table import Table

_MAX_TERMINAL_ROWS = 50
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def is_terminal_output(output: str | None) -> bool:
    """Return whether results are displayed for a person instead of written in a file format."""
    return not output and sys.stdout.isatty()


def output_table(table: "pa.Table", output: str | None) -> None:
    """Write `table` to `output`. Without one, a terminal shows the first rows and a pipe receives CSV."""
    if not is_terminal_output(output):
        save_table(table, output or "-")
        return
    rows = (row.values() for row in table.slice(0, _MAX_TERMINAL_ROWS).to_pylist())
    _print_renderables(_build_table(table.column_names, rows))
    if len(table) > _MAX_TERMINAL_ROWS:
        _print_renderables(f" and {len(table) - _MAX_TERMINAL_ROWS:,} more rows; -o FILE writes them all")


def prepare_table_output(
    output: str | None, ask: int | None, label_column: str
) -> tuple[int | None, Callable[["pa.Table"], None]]:
    """Return the number of queries to select, and the function that outputs the results or the queries."""
    if ask is None or not output:
        return ask, partial(output_table, output=output)
    query_output = TableQueryOutput.open(output, ask, label_column)
    return query_output.request_count, query_output.write


def output_rows(rows: Sequence[Mapping[str, Any]], output: str | None) -> None:
    """Write a few rows to `output`. Without one, a terminal shows a table and a pipe receives JSON Lines."""
    if not is_terminal_output(output):
        save_rows(rows, output or "-")
        return
    headers = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    _print_renderables(_build_table(headers, ([row[name] for name in headers] for row in rows), ("bold",)))


def output_record(record: Mapping[str, Any], output: str | None) -> None:
    """Write one row to `output`. Without one, a terminal shows a line per field and a pipe receives JSON."""
    if not is_terminal_output(output):
        save_record(record, output or "-")
        return
    _print_renderables(_build_table(("", ""), (item for item in record.items() if item[1] is not None), ("dim",)))


def print_documents(documents: Iterable[Document]) -> None:
    """Show each document's text with its mentions highlighted, followed by a table of its links."""
    for index, document in enumerate(documents):
        _print_renderables(*([""] if index else []), *_render_document(document))


def _make_printable(value: Any) -> str:
    """Replace control characters one for one, so that offsets remain valid."""
    return _UNPRINTABLE.sub(lambda match: " " if match[0] == "\r" else "\ufffd", str(value))


def _build_table(headers: Sequence[str], rows: Iterable[Iterable[Any]], styles: Sequence[str] = ()) -> "Table":
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, header_style="dim", show_header=any(headers))
    for index, header in enumerate(headers):
        table.add_column(header, style=styles[index] if index < len(styles) else None, overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else _make_printable(cell)) for cell in row))
    return table


def _print_renderables(*renderables: Any) -> None:
    from rich.console import Console

    for renderable in renderables:
        Console(highlight=False, markup=False, emoji=False).print(renderable)


def _render_document(document: Document) -> list[Any]:
    from rich.text import Text

    text = Text(_make_printable(document.text))
    for link in document.links:
        style = "bold cyan underline" if isinstance(link.entity, str) else "yellow underline"
        text.stylize(style, link.start, link.end)
    detail_field = "label" if any("label" in (link.fields or ()) for link in document.links) else "reason"
    rows = [
        (
            link.mention,
            "?" if link.entity is UNANSWERED else link.entity or "(none)",
            f"{link.score:.2f}",
            ", ".join(f"{entity} {score:.2f}" for entity, score in link.alternatives),
            (link.fields or {}).get(detail_field),
        )
        for link in document.links
    ]
    headers = ("mention", "entity", "score", "alternatives", detail_field if any(row[-1] for row in rows) else "")
    link_table = _build_table(headers, rows, ("cyan", "bold", "", "dim", "dim"))
    heading = Text.assemble((f"{_make_printable(document.id)}  ", "dim"), text)
    return [heading, link_table if rows else Text(" no links", "dim")]
