"""Converts HTML to plain text with one line per block, and optionally its hyperlinks to links."""

import re
from collections.abc import Callable, Collection, Mapping

from lxml import etree

from onoma.documents import Link

INVISIBLE_TAGS = frozenset(("script", "style", "noscript", "template", "svg"))
_INLINE_TAGS = frozenset(
    "a abbr b bdi bdo big cite code data del dfn em font i ins kbd mark nobr q s samp small span strike strong sub sup "
    "time tt u var wbr".split()
)
_WHITESPACE = re.compile(r"\s+")
_WHITESPACE_IN_LINE = re.compile(r"[^\S\n]+")


def extract_html_text(markup: str) -> str:
    """Return the visible text of a page, starting with its title."""
    return parse_html(markup, lambda _: None, INVISIBLE_TAGS)[0].rstrip()


def parse_html(
    markup: str, resolve: Callable[[str], str | None], skipped_tags: Collection[str]
) -> tuple[str, list[Link]]:
    """Return the text outside `skipped_tags`, and its links. `resolve` maps an href to an entity id, or to None."""
    collector = _TextCollector(resolve, skipped_tags)
    parser = etree.HTMLParser(target=collector, no_network=True, huge_tree=True)
    parser.feed(markup.replace("\0", " ") or " ")
    parser.close()
    text, links = "".join(collector.parts), []
    for start, end, entity in collector.anchors:
        if mention := text[start:end].strip():
            start = text.index(mention, start)
            links.append(Link(start, start + len(mention), mention, entity))
    return text, links


class _TextCollector:
    """A target for lxml's parser, which names the methods `start`, `end`, `data` and `close`."""

    def __init__(self, resolve: Callable[[str], str | None], skipped_tags: Collection[str]) -> None:
        self._resolve, self._skipped_tags = resolve, skipped_tags
        self._length = self._skipped_depth = self._preformatted_depth = 0
        self._open_anchor: tuple[int, str] | None = None
        self.parts: list[str] = []
        self.anchors: list[tuple[int, int, str]] = []

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._skipped_depth += tag in self._skipped_tags
        self._preformatted_depth += tag == "pre"
        self._end_line(tag)
        if tag == "a" and not self._skipped_depth and (entity := self._resolve(attributes.get("href", ""))):
            self._open_anchor = self._length, entity

    def end(self, tag: str) -> None:
        self._skipped_depth -= tag in self._skipped_tags
        self._preformatted_depth -= tag == "pre"
        if tag == "a" and self._open_anchor:
            self.anchors.append((self._open_anchor[0], self._length, self._open_anchor[1]))
            self._open_anchor = None
        self._end_line(tag)

    def data(self, text: str) -> None:
        if not self._skipped_depth:
            self._append_text((_WHITESPACE_IN_LINE if self._preformatted_depth else _WHITESPACE).sub(" ", text))

    def close(self) -> None:
        pass

    def _end_line(self, tag: str) -> None:
        if tag not in _INLINE_TAGS and self.parts and self.parts[-1] != "\n":
            self._append_text("\n")

    def _append_text(self, text: str) -> None:
        if not self.parts or self.parts[-1][-1].isspace():
            text = text.lstrip(" ") if self.parts else text.lstrip()
        if text:
            self.parts.append(text)
            self._length += len(text)
