"""Detection and parsing of each source format."""

import bz2
import gzip
import json
import threading
from functools import partial
from html import escape
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import onoma
from onoma.kb import tables
from onoma.kb.sources import find_sources
from onoma.kb.sources.wikimedia import parse_page_view_line, parse_wikidata_line

DUMP_HEADER = """<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" xml:lang="de"><siteinfo>
<base>https://de.example.org/wiki/Start</base><case>first-letter</case><namespaces><namespace key="0"/>
<namespace key="2">Benutzer</namespace><namespace key="6">Datei</namespace></namespaces></siteinfo>"""


def format_page(title, text, namespace=0, redirect=None):
    redirect_element = f'<redirect title="{redirect}"/>' if redirect else ""
    revision = f"<revision><text>{escape(text)}</text></revision>"
    return f"<page><title>{title}</title><ns>{namespace}</ns>{redirect_element}{revision}</page>\n"


DUMP_PAGES = [
    format_page(
        "Merkur (Planet)",
        "{{Infobox\n|a=1\n|b=2\n|Stern=[[sonne]]\n}}[[Datei:M.png|Ein [[Bild]]]]\n"
        "'''Merkur''' ist der kleinste [[Wandelstern]]. Siehe [[Merkur]], [[Ping]] und [[Benutzer:X|mich]].",
    ),
    format_page("Merkur", "* [[Merkur (Planet)]], bei der [[Sonne]]\n{{Begriffsklärung}}"),
    format_page("Wandelstern", "#WEITERLEITUNG [[Planeten]]", redirect="Planeten"),
    format_page("Planeten", "#WEITERLEITUNG [[Planet]]", redirect="Planet"),
    format_page("Ping", "", redirect="Pong") + format_page("Pong", "", redirect="Ping"),
    format_page("Benutzer:X", "[[Geheim]]", namespace=2),
]
DUMP = DUMP_HEADER + "".join(DUMP_PAGES) + "</mediawiki>"


def parse_source(path, language="en"):
    """Return the documents of a source, and its facts without their empty cells."""
    (source,) = find_sources([path])
    results = [chunk.parse() for chunk in source.iterate_chunks(language)]
    rows = [row for records in results for row in records.facts.to_pylist()]
    facts = [{column: value for column, value in row.items() if value} for row in rows]
    return [document for records in results for document in records.documents], facts


def encode_warc_record(url, html):
    body = b"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=iso-8859-1\r\n\r\n" + html.encode("latin-1")
    header = f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\nContent-Length: {len(body)}\r\n\r\n"
    return header.encode() + body + b"\r\n\r\n"


def test_multistream_german_dump_with_page_views_and_wikidata(tmp_path):
    (tmp_path / "dump.xml.bz2").write_bytes(
        b"".join(bz2.compress(part.encode()) for part in (DUMP_HEADER, *DUMP_PAGES, "</mediawiki>"))
    )
    (tmp_path / "views").write_text("de Planeten 5 0\nde.m Planet 2 0\nde Tippfehler 9 0\nen Planet 99 0\n")
    item = {"type": "item", "id": "Q525", "labels": {}, "aliases": {"de": [{"value": "Sol"}]}}
    items = [
        {**item, "sitelinks": {"dewiki": {"title": "Sonne"}}},
        {**item, "id": "Q9", "labels": {"de": {"value": "X"}}},
    ]
    (tmp_path / "wikidata.json").write_text("[\n" + ",\n".join(map(json.dumps, items)) + "\n]\n")
    kb = onoma.build_kb([tmp_path / name for name in ("dump.xml.bz2", "views", "wikidata.json")], tmp_path / "kb")
    entities = {row["id"]: row for row in tables.read_kb_table(kb.tables_directory, "entities").to_pylist()}
    assert kb.manifest["settings"]["language"] == "de"
    assert list(entities) == ["Merkur (Planet)", "Planet", "Sonne"]
    assert entities["Merkur (Planet)"]["description"] == "Merkur ist der kleinste Wandelstern."
    assert entities["Merkur (Planet)"]["url"] == "https://de.example.org/wiki/Merkur_(Planet)"
    assert (entities["Planet"]["views"], entities["Planet"]["in_links"], entities["Sonne"]["in_links"]) == (7, 1, 1)
    (link,) = onoma.link("Sol", kb=kb).links
    assert (link.entity, link.to_json()["qid"]) == ("Sonne", "Q525")


@pytest.mark.parametrize(
    "line", ["en Caf%C3%A9_au_lait 8 1234", "en.m Café_au_lait 8 0", "en.wikipedia Café_au_lait 77 mobile-web 8 A3F5"]
)
def test_page_view_formats(tmp_path, line):
    (tmp_path / "views.gz").write_bytes(gzip.compress(f"{line}\nen Special:Search 1 0\nen.b Cook 1 0\n".encode()))
    assert parse_source(tmp_path / "views.gz")[1] == [{"id": "Café au lait", "views": 8, "optional": True}]


def test_warc_and_wikilinks(tmp_path):
    html = '<script>x</script><p>Visit <a href="//en.wikipedia.org/wiki/Z%C3%BCrich"> <b>Zürich</b> </a>'
    html += 'or <a href="/wiki/B">b</a>'
    (tmp_path / "crawl.warc.gz").write_bytes(gzip.compress(encode_warc_record("http://a.example/", html)) * 2)
    documents, _ = parse_source(tmp_path / "crawl.warc.gz")
    assert [(document.text, [link[:4] for link in document.links]) for document in documents] == [
        ("Visit Zürich or b\n", [(6, 12, "Zürich", "Zürich")])
    ] * 2
    (tmp_path / "data-00001").write_text(
        "URL\thttp://a.example\nMENTION\ttubes\t4\thttp://en.wikipedia.org/wiki/Vacuum_tube\nTOKEN\tx\t1\n\n\n"
    )
    assert parse_source(tmp_path / "data-00001")[1] == [{"id": "Vacuum tube", "title": "Vacuum tube", "name": "tubes"}]


def test_obo_ontology(tmp_path):
    (tmp_path / "x.obo").write_text(
        "format-version: 1.2\n\n[Term]\nid: X:1 ! comment\nname: stop_codon\nalt_id: X:9\n"
        'def: "Says \\"stop\\"!" [a:b]\n'
        'synonym: "terminator" RELATED []\n\n[Term]\nid: X:2\nis_obsolete: true\n\n'
        "[Typedef]\nid: part_of\nname: part of\n"
    )
    assert parse_source(tmp_path / "x.obo")[1] == [
        {"id": "X:1", "title": "stop codon", "description": 'Says "stop"!'},
        {"id": "X:9", "redirect": "X:1"},
        {"id": "X:1", "name": "stop codon", "count": 4},
        {"id": "X:1", "name": "terminator", "count": 1},
    ]


def test_directory_of_pages(examples):
    documents, facts = parse_source(examples / "wiki")
    links = {document.id: [(link.mention, link.entity) for link in document.links] for document in documents}
    assert links == {
        "atlas": [("Skylight", "skylight"), ("the gateway", "tollgate")],
        "skylight": [("Atlas", "atlas"), ("API gateway", "tollgate")],
        "tollgate": [("customer database", "atlas")],
    }
    assert {"id": "tollgate", "name": "API gateway"} in facts


def test_url_source_is_stored_without_its_query(tmp_path, examples):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=examples)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kb = onoma.build_kb(f"http://127.0.0.1:{server.server_port}/glossary.csv?token=secret", tmp_path / "kb")
        server.shutdown()
    assert kb.manifest["entities"] == 10
    assert "secret" not in json.dumps(kb.manifest)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("truncated.xml", DUMP[:-40].encode(), "is truncated"),
        ("truncated.xml.bz2", bz2.compress(DUMP.encode())[:-9], "truncated"),
        ("malformed.xml", DUMP.replace("</ns>", "</sn>").encode(), "line 3: the XML is malformed"),
        ("truncated.warc", encode_warc_record("http://a.example", "x" * 99)[:-30], "truncated"),
        ("truncated.warc.gz", gzip.compress(encode_warc_record("http://a.example", "x"))[:-4], "truncated"),
        ("truncated.json", b'[\n{"type": "item", "id": "Q1", "labels": {}},\n{"type": "it', "line 3: .*truncated"),
        ("photo.png", b"\x89PNG\r\n", "not a recognised source"),
        ("other.csv", b"colour,size\nred,1\n", "Its columns are: colour, size"),
        ("header.csv", b"id,name\n", "contain no entities"),
        ("missing-id.csv", b"id,name\n1,a\n,b\n", "line 3: id is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_sources_are_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(onoma.InputError, match=message):
        onoma.build_kb(tmp_path / name, tmp_path / "kb")


@pytest.mark.parametrize(
    ("name", "language", "kind"),
    [
        ("enwiki-sample.xml.bz2", "en", "dump"),
        ("bgwiki-sample.xml.bz2", "bg", "dump"),
        ("wikidata-head.json.gz", "en", "wikidata"),
        ("so-simple.obo.gz", "en", "obo"),
        ("commoncrawl-whirlwind.warc.gz", "an", "warc"),
        ("archive-org-2008.warc.gz", "en", "warc"),
        ("pagecounts-raw.txt", "en", "views"),
        ("pageviews-hourly.txt", "aa", "views"),
        ("wikilinks.txt", "en", "wikilinks"),
    ],
)
def test_real_samples_are_detected_and_parsed(samples, name, language, kind):
    assert find_sources([samples / name])[0].kind == kind
    documents, facts = parse_source(samples / name, language)
    assert any(document.links for document in documents) if kind in ("dump", "warc") else facts
    for document in documents:
        assert all(document.text[link.start : link.end] == link.mention for link in document.links)


def test_dump_directory_with_checksums_hatnotes_and_interwiki_links(tmp_path):
    pages = [
        format_page("Milano", "{{nota disambigua}}\nMilano, [[თბილისი]], [[Po]] e [[Wikivoyage:Milano|la guida]]."),
        format_page("Po", "{{Disambigua}}"),
    ]
    (tmp_path / "export").mkdir()
    (tmp_path / "export/dump.xml").write_text(DUMP_HEADER + "".join(pages) + "</mediawiki>", "utf-8")
    (tmp_path / "export/SHA256SUMS").write_text("0" * 64 + "  dump.xml\n")
    kb = onoma.build_kb(tmp_path / "export", tmp_path / "kb")
    assert tables.read_kb_table(kb.tables_directory, "entities")["id"].to_pylist() == ["Milano", "თბილისი"]


def test_norwegian_page_views_use_the_subdomain():
    assert [(fact["id"], fact["views"]) for fact in parse_page_view_line("no Oslo 5 0", "nb")] == [("Oslo", 5)]


def test_wikidata_keeps_multilingual_aliases_and_drops_disambiguation_items():
    aliases = {"en": [{"value": "Red Planet"}], "mul": [{"value": "Sol IV"}, {"value": "Red Planet"}]}
    item = {"type": "item", "id": "Q111", "labels": {"en": {"value": "Mars"}}, "aliases": aliases}
    facts = parse_wikidata_line(json.dumps(item), "en", False)
    assert [fact["name"] for fact in facts if "name" in fact] == ["Mars", "Red Planet", "Sol IV"]

    claims = {"P31": [{"mainsnak": {"datavalue": {"value": {"id": "Q4167410"}}}}]}
    assert list(parse_wikidata_line(json.dumps({**item, "claims": claims}), "en", False)) == []
