"""The wikitext parser, compared with mwparserfromhell."""

import bz2
from collections import Counter
from xml.etree import ElementTree

import mwparserfromhell
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onoma.kb.sources.wikitext import DEFAULT_SITE, read_wikitext

FRAGMENTS = [
    "word ",
    "[[Alpha]] ",
    "[[beta_two|label]] ",
    "{{cite|[[Hidden]]|{{x}}}} ",
    "<ref>[[Hidden]]</ref> ",
    "\n\n",
    "<!-- [[Hidden]] --> ",
    "[[File:x.png|a [[Hidden]] b]] ",
    "[http://example.org site] ",
    "<ref name=a/> ",
]


def find_reference_targets(source):
    """Return the articles that the prose links to, according to mwparserfromhell."""
    links = mwparserfromhell.parse(source, skip_style_tags=True).filter_wikilinks(recursive=False)
    return [title for link in links if (title := DEFAULT_SITE.normalize_title(str(link.title)))]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_links_match_mwparserfromhell(source):
    assert [link.entity for link in read_wikitext(source, DEFAULT_SITE)[1]] == find_reference_targets(source)


@given(st.text("[]{}|<>!-=:'&;#\nref/ a"))
def test_link_offsets_are_exact_for_any_markup(source):
    text, links = read_wikitext(source, DEFAULT_SITE)
    assert [text[link.start : link.end] for link in links] == [link.mention for link in links]


@pytest.mark.parametrize(
    ("source", "expected_text", "expected_links"),
    [
        ("''[[bus]]es'' &amp; [[AT&amp;T]]", "buses & AT&T", [("buses", "Bus"), ("AT&T", "AT&T")]),
        ("[[A#b|section]], [[wikt:c|word]], [[:fr:D|page]]", "section, word, page", []),
        ("[[Star Wars: Andor]]\n==Head==\n* x\n[[fr:Y]]", "Star Wars: Andor\n\nx", [("Star Wars: Andor",) * 2]),
        ("a\n{| class=x\n|-\n| [[B]] || {{f|}}\n|}\nc", "a\nc\nB", [("B", "B")]),
        ("{{never closed [[A]]", "{{never closed A", [("A", "A")]),
    ],
)
def test_markup_is_converted(source, expected_text, expected_links):
    text, links = read_wikitext(source, DEFAULT_SITE)
    assert text == expected_text
    assert [(link.mention, link.entity) for link in links] == expected_links


def test_real_articles_keep_their_prose_links(samples):
    pages = ElementTree.fromstring(bz2.decompress((samples / "enwiki-sample.xml.bz2").read_bytes()))
    expected, actual = Counter(), Counter()
    for source in [text.text for text in pages.iterfind(".//{*}text")][::4]:
        expected.update(find_reference_targets(source))
        actual.update(link.entity for link in read_wikitext(source, DEFAULT_SITE)[1])
    assert (expected & actual).total() > 0.998 * expected.total()
