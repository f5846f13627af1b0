"""A directory of Markdown or HTML pages that link to each other. Each page is an entity."""

import html
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import yaml
from markdown_it import MarkdownIt

from onoma.documents import Document, batch_by_size, normalize_column_name
from onoma.errors import InputError
from onoma.io.streams import get_extension, read_text
from onoma.kb.records import CHUNK_CHARACTERS, Chunk, SourceRecords, create_facts_from_rows, extract_first_sentence
from onoma.kb.sources.html import read_html

_MARKDOWN_EXTENSIONS = (".md", ".markdown")
PAGE_EXTENSIONS = (*_MARKDOWN_EXTENSIONS, ".html", ".htm")
_INDEX_PAGE_STEMS = ("index", "readme", "_index")  # Such a page represents its directory.
_WIKI_SCHEME = "wiki:"  # Marks the hrefs that were converted from [[wiki links]].
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_WIKI_LINK = re.compile(r"(!?)\[\[([^\[\]|\n]+?)(?:\\?\|([^\[\]\n]+))?\]\]")
_HEADINGS = [re.compile(rf"<{tag}\b[^<>]*>(.{{1,500}}?)</{tag}>", re.DOTALL | re.IGNORECASE) for tag in ("h1", "title")]


class _Page(NamedTuple):
    """A page as HTML, with the values from its front matter or headings."""

    path: str  # relative to the source directory
    markup: str
    title: str
    aliases: list[str]
    description: str | None


def split_pages(directory: Path, paths: list[Path], encoding: str | None) -> Iterator[Chunk]:
    """Yield chunks of the pages at `paths`. The files are read twice, so that only their names stay in memory."""

    def read_pages() -> Iterator[_Page]:
        return (_read_page(directory, path, encoding) for path in paths)

    ids_by_path = _assign_ids([path.relative_to(directory).as_posix() for path in paths])
    ids_by_name = {}
    for page in read_pages():
        for name in (*page.aliases, page.title):
            ids_by_name[normalize_column_name(name)] = ids_by_path[page.path]
    # File names take precedence over titles and aliases, and earlier paths over later ones.
    for path, entity in reversed(ids_by_path.items()):
        for name in (_get_page_stem(path), _get_page_path(path)):
            ids_by_name[normalize_column_name(name)] = entity
    for pages in batch_by_size(read_pages(), lambda page: len(page.markup), CHUNK_CHARACTERS):
        yield _PageChunk(pages, ids_by_path, ids_by_name)


def _get_page_path(path: str) -> str:
    """Return `path` without its extension or, for an index page, the path of its directory."""
    page_path = PurePosixPath(path).with_suffix("")
    is_index_page = page_path.name.lower() in _INDEX_PAGE_STEMS and page_path.parent.name
    return str(page_path.parent if is_index_page else page_path)


def _get_page_stem(path: str) -> str:
    return PurePosixPath(_get_page_path(path)).name


def _assign_ids(paths: list[str]) -> dict[str, str]:
    """Return each page's id: the first of its stem, its path without extension and its full path that is unique."""
    candidates_by_path = {path: (_get_page_stem(path), _get_page_path(path)) for path in paths}
    counts = Counter(candidate for candidates in candidates_by_path.values() for candidate in set(candidates))
    return {
        path: next((candidate for candidate in candidates if counts[candidate] == 1), path)
        for path, candidates in candidates_by_path.items()
    }


def _read_page(directory: Path, path: Path, encoding: str | None) -> _Page:
    text = re.sub(r"\r\n?", "\n", read_text(path, encoding))
    is_markdown = get_extension(path) in _MARKDOWN_EXTENSIONS
    fields, text = _split_front_matter(text, path) if is_markdown else ({}, text)
    text = _WIKI_LINK.sub(_convert_wiki_link, text)
    markup = MarkdownIt("commonmark").enable("table").render(text) if is_markdown else text
    relative_path = path.relative_to(directory).as_posix()
    title = _strip_if_text(fields.get("title")) or _find_heading(markup)
    title = title or re.sub(r"[-_]", " ", _get_page_stem(relative_path))
    alias_field = fields.get("aliases") or []
    alias_values = alias_field.split(",") if isinstance(alias_field, str) else alias_field
    aliases = list(filter(None, map(_strip_if_text, alias_values)))
    return _Page(relative_path, markup, title, aliases, _strip_if_text(fields.get("description")))


def _split_front_matter(text: str, path: Path) -> tuple[dict[str, Any], str]:
    """Return the YAML front matter of the Markdown `text`, and the remaining text."""
    match = _FRONT_MATTER.match(text)
    if not match:
        return {}, text
    try:
        fields = yaml.load(
            match[1], yaml.BaseLoader
        )  # This loader keeps scalars as strings, and constructs no objects.
    except (yaml.YAMLError, RecursionError) as error:
        # YAML's line numbers are zero-based, and start after the opening delimiter.
        line_number = getattr(getattr(error, "problem_mark", None), "line", 0) + 2
        raise InputError(f"{path}, line {line_number}: the front matter is not valid YAML. Quote its values.") from None
    return (fields, text[match.end() :]) if isinstance(fields, dict) else ({}, text)


def _find_heading(markup: str) -> str | None:
    """Return the text of the first <h1> or, without one, of the <title>."""
    for pattern in _HEADINGS:
        if (match := pattern.search(markup)) and (heading := read_html(match[1], lambda _: None)[0].strip()):
            return heading
    return None


def _strip_if_text(value: Any) -> str | None:
    return value.strip() if isinstance(value, str) else None


def _convert_wiki_link(match: re.Match[str]) -> str:
    """Return the HTML anchor for a match of _WIKI_LINK. An embed, which starts with '!', is removed."""
    embed_marker, target, label = match.groups()
    target = target.partition("#")[0]
    return "" if embed_marker else f'<a href="{_WIKI_SCHEME}{quote(target)}">{html.escape(label or target)}</a>'


@dataclass(frozen=True)
class _PageChunk:
    """Pages, with the ids of all pages in the source for resolving their links."""

    pages: list[_Page]
    ids_by_path: dict[str, str]
    ids_by_name: dict[str, str]  # The keys are normalized titles, aliases and paths.

    def parse(self) -> SourceRecords:
        documents, facts = [], []
        for page in self.pages:
            entity = self.ids_by_path[page.path]
            text, links = read_html(page.markup, partial(self._resolve_href, page.path))
            documents.append(Document(text, tuple(links), entity, {"title": entity}))
            description = page.description or extract_first_sentence(text.removeprefix(page.title + "\n"))
            facts.append({"id": entity, "title": page.title, "description": description, "url": quote(page.path)})
            facts += [{"id": entity, "name": name} for name in (page.title, *page.aliases)]
        return SourceRecords(documents, create_facts_from_rows(facts))

    def _resolve_href(self, page_path: str, href: str) -> str | None:
        """Return the id of the page that `href` on the page at `page_path` refers to, or None."""
        target = unquote(re.split(r"[#?]", href)[0])
        if href.startswith(_WIKI_SCHEME):
            return self.ids_by_name.get(normalize_column_name(target.removeprefix(_WIKI_SCHEME).removesuffix(".md")))
        if not target or re.match(r"//|\w+:", href):
            return None
        path = posixpath.normpath(posixpath.join("/", posixpath.dirname(page_path), target)).lstrip("/")
        name = _get_page_path(path) if get_extension(path) in PAGE_EXTENSIONS else path
        return self.ids_by_path.get(path) or self.ids_by_name.get(normalize_column_name(name))
