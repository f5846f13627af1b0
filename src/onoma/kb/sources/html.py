"""Converts the main content of an HTML page to plain text with links."""

from collections.abc import Callable

from onoma.documents import Link
from onoma.io.readers.html import INVISIBLE_TAGS, parse_html

_SKIPPED_TAGS = INVISIBLE_TAGS | {"head", "nav", "pre", "footer"}


def read_html(markup: str, resolve_href: Callable[[str], str | None]) -> tuple[str, list[Link]]:
    """Return the prose of `markup` and its links. `resolve_href` returns the entity id for an href, or None."""
    return parse_html(markup, resolve_href, _SKIPPED_TAGS)
