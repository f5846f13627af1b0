"""Fuzz tests: a corrupt file gives a result or an OnomaError, and no other exception."""

import json
import os
import random

import pytest

import onoma
from onoma.io.document_input import read_documents
from onoma.io.document_output import encode_documents
from onoma.io.table_input import read_table
from onoma.io.value_parsing import parse_dates
from onoma.kb.sources.html import read_html
from onoma.kb.sources.obo import parse_obo
from onoma.kb.sources.source import LineChunk
from onoma.kb.sources.web import parse_wikilinks_line
from onoma.kb.sources.wikimedia import parse_page_view_line, parse_wikidata_line
from onoma.text.ngrams import read_ngrams

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
CORRUPT_BYTES = [
    b"\0",
    b"\xff",
    b'"',
    b"\n",
    b"\r",
    b"\t",
    b",",
    b";",
    b"[",
    b"{",
    b"<",
    b"\\",
    b"-",
    b"9" * 30,
    b"null",
    b" ",
]
ITEM = {
    "id": "Q1",
    "type": "item",
    "labels": {"en": {"value": "Sun"}},
    "aliases": {"en": [{"value": "Sol"}]},
    "sitelinks": {"enwiki": {"title": "Sun"}},
}


def corrupt_sample(sample, rng):
    content = bytearray(sample.encode())
    for _ in range(rng.randint(1, 4)):
        position = rng.randrange(len(content) + 1)
        content[position : position + rng.choice([0, 1, 5, 40])] = rng.choice(
            [*CORRUPT_BYTES, b"", content[position // 2 : position]]
        )
    return bytes(content)


def read_lines(path):
    return path.read_text("utf-8", "replace").splitlines()


def make_line_parser(parse, *options):
    return lambda path: LineChunk(
        path.name, list(enumerate(read_lines(path))), lambda line: parse(line, "en", *options)
    ).parse()


def parse_table(path):
    table = read_table(path, expected=("id", "count"))
    return parse_dates(table.get_texts("day").combine_chunks()), table.get_numbers("count"), table.get_counts("count")


PARSERS = {
    "in.csv": ('Title\nid,count,day\n"a, b",12,3 May 2020\nc,3,2020-05-04\nTotal,15,\n', parse_table),
    "in.jsonl": (
        '{"id": 1, "text": "ab", "scored": [[0, 2]], "links": [{"start": 0, "end": 1, "entity": "x"}]}\n' * 2,
        lambda path: encode_documents(read_documents([path])),
    ),
    "in.json": ('[{"id": "a", "count": 1},\n{"id": "b", "count": 2}]', parse_table),
    "in.obo": (
        '[Term]\nid: X:1\nname: a \\W b ! c\ndef: "d" []\nsynonym: "e" EXACT []\nalt_id: X:2\n',
        lambda path: list(parse_obo(enumerate(read_lines(path), 1), path.name)),
    ),
    "in.html": (
        '<h1>a</h1><p>b <a href="c#d">e &amp; f</a></p>',
        lambda path: read_html("".join(read_lines(path)), str),
    ),
    "in.arpa": ("\\data\\\nngram 1=1\n\n\\1-grams:\n-1.5\ta\t-0.3\n\n\\2-grams:\n-2\ta a\n\\end\\\n", read_ngrams),
    "counts.txt": ("a\t5\nb\t3\na b\t2\n", read_ngrams),
    "views": ("en Sun 12 0\nen.wikipedia Moon_(x) 5 desktop 7 A7\n", make_line_parser(parse_page_view_line)),
    "wikilinks": (
        "MENTION\tthe sun\t12\thttp://en.wikipedia.org/wiki/Sun%27\n",
        make_line_parser(parse_wikilinks_line),
    ),
    "wikidata": (f"[\n{json.dumps(ITEM)},\n]\n", make_line_parser(parse_wikidata_line, False)),
}


@pytest.mark.parametrize("name", PARSERS)
def test_corrupt_input_raises_only_onoma_errors(tmp_path, name):
    (sample, parse), path, rng = PARSERS[name], tmp_path / name, random.Random(0)
    path.write_text(sample)
    assert parse(path)
    for _ in range(ROUNDS):
        path.write_bytes(corrupt_sample(sample, rng))
        try:
            parse(path)
        except onoma.OnomaError as error:
            assert str(error).endswith(".")


@pytest.mark.parametrize("depth", [100, *range(950, 1000, 4), 100_000])
def test_deep_json_passes_through_or_is_refused(tmp_path, depth):
    nested = "[" * depth + "]" * depth
    (tmp_path / "in.jsonl").write_text(f'{{"text": "a", "nest": {nested}}}')
    try:
        assert nested.encode() in encode_documents(read_documents([tmp_path / "in.jsonl"]))
    except onoma.InputError:
        assert depth > 100
