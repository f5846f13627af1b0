"""Links from the web to Wikipedia (Pangloss 3.3.3 and 3.3.4): WARC files and the Wikilinks corpus."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urljoin

from onoma.documents import Document, batch_by_size
from onoma.errors import InputError
from onoma.io.streams import decode_text
from onoma.kb.records import CHUNK_CHARACTERS, Chunk, SourceRecords
from onoma.kb.sources.html import read_html
from onoma.kb.sources.wikitext import get_wikipedia_hosts, parse_wikipedia_url

_MAX_PAGE_BYTES = 1 << 23  # Longer bodies are truncated.
_READ_BYTES = 1 << 20


class _Response(NamedTuple):
    """An HTTP response with an HTML body."""

    url: str
    charset: str | None
    body: bytes


def split_warc(stream: io.BufferedReader, location: str, language: str) -> Iterator[Chunk]:
    """Yield chunks of the HTML pages in the WARC file at `location` that can link to the Wikipedia in `language`."""
    responses = _read_responses(stream, location, language)
    for batch in batch_by_size(responses, lambda response: len(response.body), CHUNK_CHARACTERS):
        yield _ResponseChunk(batch, language)


def _read_responses(stream: io.BufferedReader, location: str, language: str) -> Iterator[_Response]:
    """Yield the HTML responses whose URL or body contains a host name of the Wikipedia in `language`."""
    from warcio.archiveiterator import ArchiveIterator
    from warcio.exceptions import ArchiveLoadFailed

    hosts = get_wikipedia_hosts(language)
    try:
        for record in ArchiveIterator(stream):
            url = record.rec_headers.get_header("WARC-Target-URI") or ""
            headers = Message()
            headers["Content-Type"] = record.http_headers and record.http_headers.get_header("Content-Type")
            if record.rec_type == "response" and headers["Content-Type"] and "html" in headers.get_content_type():
                body = record.content_stream().read(_MAX_PAGE_BYTES)
                if any(host in url or host.encode() in body for host in hosts):
                    yield _Response(url, headers.get_content_charset(), body)
            while record.raw_stream.read(_READ_BYTES):  # Consume the record, to detect truncation.
                pass
            if record.length is None or record.raw_stream.limit:
                raise EOFError("a record is shorter than its Content-Length")
    except (ArchiveLoadFailed, AttributeError) as error:  # warcio raises AttributeError for a truncated header.
        raise InputError(f"{location} is not a complete WARC file. Download it again.") from error
    stream.read(1)  # warcio treats a truncated compressed stream as complete, whereas this read raises an error.


@dataclass(frozen=True)
class _ResponseChunk:
    """Web pages, of which those that link to the Wikipedia in `language` become documents."""

    responses: list[_Response]
    language: str

    def parse(self) -> SourceRecords:
        documents = []
        for url, charset, body in self.responses:
            with suppress(InputError):  # A crawl contains pages that declare the wrong encoding.
                text, links = read_html(decode_text(body, url, charset), partial(self._resolve_href, url))
                if links:
                    documents.append(Document(text, tuple(links)))
        return SourceRecords(documents)

    def _resolve_href(self, base_url: str, href: str) -> str | None:
        with suppress(ValueError):
            return parse_wikipedia_url(urljoin(base_url, href), self.language) if "/wiki/" in href else None
        return None


def parse_wikilinks_line(line: str, language: str) -> Iterator[dict[str, Any]]:
    """Yield the name in a line of Wikilinks. The corpus has no page text, so it provides no link probabilities."""
    record_type, *fields = line.rstrip("\r\n").split("\t")
    if record_type == "MENTION":
        mention, _, url = fields
        if mention.strip() and (title := parse_wikipedia_url(url, language)):
            yield {"id": title, "title": title, "name": mention.strip()}
