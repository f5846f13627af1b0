"""Converts wikitext to plain text with links. It follows MediaWiki closely for prose, and expands no templates."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from onoma.documents import Link

# Every wiki accepts these prefixes, regardless of its language.
_CANONICAL_NAMESPACES = "media special talk user project wikipedia wp mediawiki template help portal draft module book"
_EMBED_NAMESPACES = {"file", "image", "category"}
_INTERWIKI_PREFIXES = (
    "w wikt wiktionary s wikisource q wikiquote b wikibooks n wikinews c commons m meta d wikidata doi voy species "
    "wikivoyage wikiversity wikispecies wikimedia metawikimedia mediawikiwiki wikifunctions wikitech foundation"
)
_NON_ARTICLE_PREFIXES = {*_CANONICAL_NAMESPACES.split(), *_INTERWIKI_PREFIXES.split(), *_EMBED_NAMESPACES}
_LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(?:-[a-z-]+)?|simple")
_SUBDOMAIN_BY_LANGUAGE = {"nb": "no", "gsw": "als", "yue": "zh-yue", "nan": "zh-min-nan", "lzh": "zh-classical"}
_ARTICLE_PATH_PREFIX = "/wiki/"
_TITLE_CACHE_SIZE = 1 << 16
_MIN_INFOBOX_PARAMETERS = 3  # A template with this many named parameters on separate lines is treated as an infobox.

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_NON_PROSE_TAG = re.compile(
    r"<(ref|references|math|chem|gallery|timeline|source|syntaxhighlight|pre|score|imagemap|nowiki)\b[^<>]*>",
    re.IGNORECASE,
)
_BLOCK_DELIMITER = re.compile(r"\{\{|\}\}|\n[: ]*\{\||\n *\|\}(?!\})")  # Of templates and tables.
_LINK = re.compile(r"\[\[([^\[\]|\n{}<>]*+)(?:\|((?:[^\[\]\n]++|\](?!\])|\[(?!\[))*+))?\]\]")
_LINK_WITH_TRAIL = re.compile(_LINK.pattern + r"([a-zß-öø-ÿα-ωа-џ]*)")
_PREFIXED_LINK_START = re.compile(r"\[\[ *([^\[\]|:\n]{2,40}):")
_LINK_DELIMITER = re.compile(r"\[\[|\]\]|\n\n")
_TEMPLATE_PARAMETER = re.compile(r"\n\s*\|[^=\n|]+=")
_EXTERNAL_LINK = re.compile(r"\[(?:https?:|ftp:|)//[^\s\[\]]*+ ?([^\]\n]{0,500}+)\]")
_HTML_TAG = re.compile(r"</?([A-Za-z]\w*+)[^<>\n]*+>")
_LINE_MARKUP = re.compile(r"\n(?:=[^\n]*= *(?=\n|\Z)|[*#:;]+ *|-{4,})")
_EMPHASIS = re.compile(r"''+")
_BEHAVIOUR_SWITCH = re.compile(r"__[A-Z]+__")
_EMPTY_PARENTHESES = re.compile(r" \([ ,;]*\)")


@dataclass(frozen=True)
class Site:
    """The rules by which a wiki interprets titles.

    Attributes:
        namespaces: Its localized namespace names, in lower case.
        embed_namespaces: Those for files and categories.
        capitalises_titles: Whether it converts the first letter of a title to upper case.
    """

    namespaces: frozenset[str] = frozenset()
    embed_namespaces: frozenset[str] = frozenset()
    capitalises_titles: bool = True

    def is_non_article_prefix(self, prefix: str) -> bool:
        """Return whether `prefix`, the text before a colon, selects another namespace or another wiki."""
        name = prefix.strip().lower()
        is_standard_prefix = name.removesuffix(" talk") in _NON_ARTICLE_PREFIXES
        return name in self.namespaces or is_standard_prefix or bool(_LANGUAGE_PREFIX.fullmatch(prefix.strip()))

    def normalize_title(self, target: str) -> str | None:
        """Return the article title for a link `target`, or None for a section, another namespace or another wiki."""
        return _normalize_title(self, target)


DEFAULT_SITE = Site()  # The rules that all Wikipedias share.


@lru_cache(_TITLE_CACHE_SIZE)
def _normalize_title(site: Site, target: str) -> str | None:
    title = " ".join(html.unescape(unquote(target)).replace("_", " ").split()).removeprefix(":")
    prefix, colon, _ = title.partition(":")
    if not title or "#" in title or (colon and site.is_non_article_prefix(prefix)):
        return None
    initial = title[0].title()  # Georgian letters have an upper case, but no title case.
    return initial + title[1:] if site.capitalises_titles and len(initial) == 1 else title


def get_wikipedia_code(language: str) -> str:
    """Return the subdomain of the Wikipedia in `language`."""
    return _SUBDOMAIN_BY_LANGUAGE.get(language, language)


def get_wikipedia_hosts(language: str) -> tuple[str, str]:
    """Return the desktop and mobile host names of the Wikipedia in `language`."""
    code = get_wikipedia_code(language)
    return f"{code}.wikipedia.org", f"{code}.m.wikipedia.org"


def parse_wikipedia_url(url: str, language: str) -> str | None:
    """Return the title if `url` is an article of the Wikipedia in `language`, and otherwise None."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return None
    is_wikipedia = parts.netloc.lower() in get_wikipedia_hosts(language)
    if not is_wikipedia or not parts.path.startswith(_ARTICLE_PATH_PREFIX) or parts.fragment:
        return None
    return DEFAULT_SITE.normalize_title(parts.path.removeprefix(_ARTICLE_PATH_PREFIX))


def read_wikitext(wikitext: str, site: Site) -> tuple[str, list[Link]]:
    """Return the prose of `wikitext` and its links. The links of each infobox and table follow as an extra line."""
    prose, blocks = _split_blocks("\n" + _remove_non_prose_tags(_COMMENT.sub("", wikitext)))
    link_lines = ("; ".join(link[0] for link in _LINK.finditer(_remove_embeds(block, site))) for block in blocks)
    text = "\n".join([_remove_embeds(prose, site), *filter(None, link_lines)])
    text = _EXTERNAL_LINK.sub(r"\1", text)
    text = _HTML_TAG.sub(lambda tag: " " if tag[1].lower() == "br" else "", text)
    text = _LINE_MARKUP.sub("\n", text)
    for pattern in (_EMPHASIS, _BEHAVIOUR_SWITCH, _EMPTY_PARENTHESES):
        text = pattern.sub("", text)
    return _extract_links(text.strip(), site)


def find_first_targets(lines: Iterable[str], site: Site) -> list[str]:
    """Return the title of the first link in each of `lines`, if that link leads to an article."""
    links = filter(None, map(_LINK.search, lines))
    return [title for link in links if (title := site.normalize_title(link[1]))]


def _remove_non_prose_tags(text: str) -> str:
    """Remove references, formulas, code and similar elements, including their content."""
    parts, position, unclosed_tags = [], 0, set()
    while tag := _NON_PROSE_TAG.search(text, position):
        parts.append(text[position : tag.start()])
        position = tag.end()
        if not tag[0].endswith("/>") and tag[1] not in unclosed_tags:
            if (closing_start := text.find(f"</{tag[1]}", position)) < 0:
                unclosed_tags.add(tag[1])  # Repeating the search for each such tag would take quadratic time.
            else:
                position = text.find(">", closing_start) + 1 or len(text)
    return "".join(parts) + text[position:]


def _split_blocks(text: str) -> tuple[str, list[str]]:
    """Return `text` without templates and tables, and the removed tables and infoboxes that contain links."""
    open_blocks: list[tuple[int, bool]] = []  # start, is_table
    outer_blocks: list[tuple[int, int, bool]] = []  # start, end, is_table
    for delimiter in _BLOCK_DELIMITER.finditer(text):
        is_table = delimiter[0][0] == "\n"
        if delimiter[0][-1] != "}":
            open_blocks.append((delimiter.start(), is_table))
        elif open_blocks and open_blocks[-1][1] == is_table:
            start = open_blocks.pop()[0]
            while outer_blocks and outer_blocks[-1][0] > start:
                outer_blocks.pop()
            outer_blocks.append((start, delimiter.end(), is_table))
    parts, linked_blocks, position = [], [], 0
    for start, end, is_table in outer_blocks:
        parts.append(text[position:start])
        position = end
        has_links = text.find("[[", start, end) >= 0
        if has_links and (is_table or len(_TEMPLATE_PARAMETER.findall(text, start, end)) >= _MIN_INFOBOX_PARAMETERS):
            linked_blocks.append(text[start:end])
    return "".join(parts) + text[position:], linked_blocks


def _remove_embeds(text: str, site: Site) -> str:
    """Remove images with their captions, categories and interlanguage links."""
    parts, copied_end, position = [], 0, 0
    while link_start := _PREFIXED_LINK_START.search(text, position):
        prefix, position = link_start[1].strip(), link_start.end()
        is_interlanguage = _LANGUAGE_PREFIX.fullmatch(prefix) and text[link_start.start() - 1] == "\n"
        if prefix.lower() in _EMBED_NAMESPACES or prefix.lower() in site.embed_namespaces or is_interlanguage:
            depth = 1
            while depth and (delimiter := _LINK_DELIMITER.search(text, position)):
                depth = {"[[": depth + 1, "]]": depth - 1}.get(delimiter[0], 0)  # A blank line closes all links.
                position = delimiter.end()
            parts.append(text[copied_end : link_start.start()])
            copied_end = position
    return "".join(parts) + text[copied_end:]


def _extract_links(text: str, site: Site) -> tuple[str, list[Link]]:
    """Replace the links in `text` with their labels, decode HTML entities, and return the result and the links."""
    leading_text, *groups = _LINK_WITH_TRAIL.split(text)
    parts = [html.unescape(leading_text)]
    links, text_length = [], len(parts[0])
    # The split yields the three groups of each link, followed by the text up to the next link.
    for target, label, trail, following_text in zip(groups[::4], groups[1::4], groups[2::4], groups[3::4], strict=True):
        mention = html.unescape((label or target.removeprefix(":")) + trail)
        following_text = html.unescape(following_text)
        if mention and (title := _normalize_title(site, target)):
            links.append(Link(text_length, text_length + len(mention), mention, title))
        parts += mention, following_text
        text_length += len(mention) + len(following_text)
    return "".join(parts), links
