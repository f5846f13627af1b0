"""MediaWiki XML dumps (https://www.mediawiki.org/wiki/Help:Export), of any wiki and language."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from onoma.documents import Document
from onoma.errors import InputError
from onoma.io.streams import wrap_text_stream
from onoma.kb.aliases import QUALIFIER_PATTERN, format_wiki_url
from onoma.kb.records import (
    CHUNK_CHARACTERS,
    NO_ENTITY,
    Chunk,
    SourceRecords,
    create_facts_from_rows,
    extract_first_sentence,
)
from onoma.kb.sources.wikitext import Site, find_first_targets, read_wikitext

_ARTICLE_NAMESPACE = "0"
_FILE_AND_CATEGORY_NAMESPACES = ("6", "14")
_MAX_PAGE_CHARACTERS = 1 << 28
_LANGUAGE_ATTRIBUTE = re.compile(r'<mediawiki[^>]*\sxml:lang="([\w-]+)"')
# A dump does not mark disambiguation pages, so they are detected by the templates of the larger Wikipedias.
# Only the English ones take a prefix: with one, such as in {{nota disambigua}}, the others are hatnotes of articles.
_DISAMBIGUATION_MARKER = re.compile(
    r"__DISAMBIG__|\{\{\s*(?:(?:[\w ]{1,30} )?disambig(?:uation)?|dab|disamb|hndis|geodis|numberdis|dp|dpintro"
    r"|disambigua|begriffsklärung|homonymie|desambiguaci[oó]n?|desambiguação|ujednoznacznienie|förgrening|täsmennyssivu"
    r"|rozcestník|egyért|anlam ayrımı|неоднозначность|пояснение|aimai|曖昧さ回避|消歧义|동음이의"
    r"|توضيح)\s*[|}]",
    re.IGNORECASE,
)


def parse_dump_language(head: str) -> str | None:
    """Return the language code that `head`, the start of a dump, declares."""
    return match[1] if (match := _LANGUAGE_ATTRIBUTE.search(head)) else None


def split_dump(stream: io.BufferedReader, location: str) -> Iterator[Chunk]:
    """Yield chunks of complete pages from the dump at `location`, without parsing them."""
    with wrap_text_stream(stream, lenient=True) as reader:
        buffer = reader.read(CHUNK_CHARACTERS)
        site, url_prefix = _parse_site_info(buffer, location)
        pages_start = buffer.find("<page>")
        line_number = 1 + buffer.count("\n", 0, pages_start)
        buffer = buffer[pages_start:]
        while True:
            pages_xml, closing_tag, buffer = buffer.rpartition("</page>")
            if pages_xml:
                yield _DumpChunk(pages_xml + closing_tag, site, url_prefix, location, line_number)
                line_number += pages_xml.count("\n")
            if len(buffer) > _MAX_PAGE_CHARACTERS:
                raise InputError(
                    f"{location}, line {line_number}: a page is too long. Use a dump without revision histories."
                )
            if not (block := reader.read(CHUNK_CHARACTERS)):
                break
            buffer += block
    if "</mediawiki>" not in buffer:
        raise InputError(
            f"{location} is truncated: it ends after line {line_number} without </mediawiki>. Download it again."
        )


def _parse_site_info(head: str, location: str) -> tuple[Site, str | None]:
    """Return the wiki's title rules and the URL prefix of its articles, from `head`, the start of the dump."""
    if "<page>" not in head:
        raise InputError(f"{location} is a MediaWiki dump without pages. Export it again.")
    match = re.search(r"<siteinfo>.*?</siteinfo>", head, re.DOTALL)
    site_info = _parse_xml(match[0] if match else "<siteinfo/>", location, 1)
    namespaces = {element.get("key"): element.text.lower() for element in site_info.iter("namespace") if element.text}
    site = Site(
        namespaces=frozenset(namespaces.values()),
        embed_namespaces=frozenset(namespaces[key] for key in _FILE_AND_CATEGORY_NAMESPACES if key in namespaces),
        capitalises_titles=site_info.findtext("case") != "case-sensitive",
    )
    url_match = re.match(r"https?://.*(?:title=|/)", site_info.findtext("base") or "")
    return site, url_match and url_match[0]


def _parse_xml(xml: str, location: str, line_number: int) -> ElementTree.Element:
    """Parse `xml`, which starts at `line_number` of the file at `location`."""
    try:
        return ElementTree.fromstring(xml)
    except ElementTree.ParseError as error:
        raise InputError(
            f"{location}, line {line_number + error.position[0] - 1}: the XML is malformed. Download the file again."
        ) from None


@dataclass(frozen=True)
class _DumpChunk:
    """A sequence of <page> elements that starts at `line_number` of the dump at `location`."""

    xml: str
    site: Site
    url_prefix: str | None
    location: str
    line_number: int

    def parse(self) -> SourceRecords:
        documents: list[Document] = []
        facts: list[dict[str, Any]] = []
        for page in _parse_xml(f"<pages>{self.xml}</pages>", self.location, self.line_number):
            title = page.findtext("title")
            if not title or not self._is_article(title, page.findtext("ns")):
                continue
            revisions, redirect = page.findall("revision/text"), page.find("redirect")
            wikitext = (revisions[-1].text or "") if revisions else ""
            if redirect is not None:
                facts.append({"id": title, "redirect": self._find_redirect_target(redirect, wikitext) or NO_ENTITY})
            elif title.endswith("(disambiguation)") or _DISAMBIGUATION_MARKER.search(wikitext):
                list_items = (line for line in wikitext.splitlines() if line.startswith("*"))
                name = re.sub(QUALIFIER_PATTERN, r"\1", title)
                facts.append({"id": title, "redirect": NO_ENTITY})
                for target in find_first_targets(list_items, self.site):
                    facts.append({"id": target, "name": name, "optional": True})
            else:
                text, links = read_wikitext(wikitext, self.site)
                documents.append(Document(text, tuple(links), title, {"title": title}))
                url = self.url_prefix and format_wiki_url(self.url_prefix, title)
                facts.append({"id": title, "title": title, "description": extract_first_sentence(text), "url": url})
        return SourceRecords(documents, create_facts_from_rows(facts))

    def _is_article(self, title: str, namespace: str | None) -> bool:
        """Return whether a page is in the article namespace. Old dumps have no <ns> element."""
        return bool(self.site.normalize_title(title)) if namespace is None else namespace == _ARTICLE_NAMESPACE

    def _find_redirect_target(self, redirect: ElementTree.Element, wikitext: str) -> str | None:
        """Return the article in the `title` attribute of `redirect` or, in old dumps, in the page's first link."""
        target = redirect.get("title") or next(iter(find_first_targets([wikitext], self.site)), None)
        return self.site.normalize_title(target) if target else None
