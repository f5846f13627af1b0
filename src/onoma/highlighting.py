"""Renders text with highlighted spans as HTML. The output needs no scripts, and all text is escaped."""

from collections.abc import Iterable, Iterator
from html import escape
from typing import NamedTuple

# Styles are inline because notebooks strip style sheets or share them between cells.
_TEXT_STYLE = "white-space:pre-wrap;overflow-wrap:anywhere;line-height:2;margin:0 0 1em"
_MARK_STYLE = "color:inherit;border-radius:4px;padding:2px 3px;background:"
_LABEL_STYLE = "font-size:.72em;font-weight:600;opacity:.7;margin-left:.4em"
_LINKED_COLOR, _UNLINKED_COLOR = "#14b8a633", "#f59e0b33"
_PAGE_HEAD = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{}</title><body style="font:16px system-ui,sans-serif;max-width:50em;margin:1em auto;padding:0 1em">
"""


class Highlight(NamedTuple):
    start: int
    end: int
    label: str | None
    tooltip: str


def render_highlights(text: str, highlights: Iterable[Highlight], heading: str = "") -> str:
    """Return `text` as an HTML paragraph. Where highlights overlap, the earlier one colours the shared part."""
    parts = [f'<small style="opacity:.6;margin-right:1em">{escape(heading)}</small>'] if heading else []
    position = 0
    for start, end, label, tooltip in sorted(highlights, key=lambda highlight: (highlight.start, -highlight.end)):
        parts += [
            escape(text[position:start]),
            f'<mark style="{_MARK_STYLE}{_LINKED_COLOR if label else _UNLINKED_COLOR}" title="{escape(tooltip)}">',
            escape(text[max(start, position) : end]),
            f'<small style="{_LABEL_STYLE}">{escape(label)}</small></mark>' if label else "</mark>",
        ]
        position = max(position, end)
    parts.append(escape(text[position:]))
    # The classes stop notebooks from typesetting text between dollar signs as mathematics.
    return f'<p class="tex2jax_ignore mathjax_ignore" style="{_TEXT_STYLE}">{"".join(parts)}</p>\n'


def render_page(title: str, fragments: Iterable[str]) -> Iterator[bytes]:
    """Yield a complete HTML page, in UTF-8, whose body is `fragments`."""
    yield _PAGE_HEAD.format(escape(title)).encode("utf-8", "replace")
    yield from (fragment.encode("utf-8", "replace") for fragment in fragments)
