"""The default and exact methods, and the behaviour that all methods share."""

import json
import pickle
import re

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onoma
from onoma.extraction.extractor import METHODS

pytestmark = pytest.mark.kernels


def extract_mentions(text, names, **options):
    """Return the mention, entity and reason of each link."""
    links = onoma.extract(text, names, **options).links
    assert all(text[link.start : link.end] == link.mention for link in links)
    return [(link.mention, link.entity, link.fields["reason"]) for link in links]


@pytest.mark.parametrize(
    ("name", "text", "mention", "reason"),
    [
        ("Manchester", "The train to Manchestr was late.", "Manchestr", "typo"),
        ("Johnny Depp", "any film with johhny depp in it", "johhny depp", "typo"),
        ("Brad Pitt", "a film with brad pit in it", "brad pit", "typo"),
        ("ibuprofen", "She takes ibuprofin daily.", "ibuprofin", "typo"),
        ("kidney stone", "He had two kidney stones.", "kidney stones", "plural"),
        ("allergy", "No known allergies.", "allergies", "plural"),
        ("Robert De Niro", "starring robert deniro", "robert deniro", "joined words"),
        ("Spiderman", "We saw Spider Man today.", "Spider Man", "split word"),
        ("Manchester", "He went to Man-\nchester by train.", "Man-\nchester", "split word"),
        ("Cancer, Breast", "She had breast cancer.", "breast cancer", "word order"),
        ("Tom Hanks", "Cast: Hanks, Tom and others", "Hanks, Tom", "word order"),
        ("breast cancer", "a cancer of the breast", "cancer of the breast", "word order, small words"),
        ("type 2 diabetes", "living with type II diabetes", "type II diabetes", "numeral"),
        ("Samuel L. Jackson", "with samuel jackson", "samuel jackson", "no initial"),
        ("Initech Inc.", "She left Initech in May.", "Initech", "shortened"),
        ("Asthma", "Patients in London and Paris with asthma.", "asthma", "exact"),
        ("It", "We watched It last night.", "It", "exact"),
        ("MAP", "Levels of MAP were high.", "MAP", "exact"),
        ("python", "I write python at work.", "python", "exact"),
        ("Yahoo!", "He joined Yahoo! in 2001.", "Yahoo!", "exact"),
        ("C++", "We use C++, not C.", "C++", "exact"),
        ("München", "Wir sind mit dem Zug nach Münchn gefahren.", "Münchn", "typo"),
        ("Москва", "Мы не были в Москве и не знаем, что это.", "Москве", "typo"),
        ("北京大学", "他在北京大学学习。", "北京大学", "exact"),
        ("中国工商银行", "我在中国工商很行有一个账户。", "中国工商很行", "typo"),
        ("東京タワー", "昨日、東京タワーに行きました。", "東京タワー", "exact"),
    ],
)
def test_the_default_method_finds_a_name_and_reports_the_reason(name, text, mention, reason):
    assert extract_mentions(text, [name, "Quite Another Name"]) == [(mention, name, reason)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("It", "I think it is fine. It was."),
        ("MAP", "look at the map"),
        ("Apple", "Anna and Ben each ate an apple in Rome."),
        ("Paris", "The parts arrived."),
        ("BRCA1", "A mutation in BRCA2."),
        ("New York", "It is all new. York is old."),
        ("New York", "What is new\n\nYork Minster"),
        ("Mary", "We met Marie."),
        ("Python", "See https://example.org/python for more."),
        ("华人", "中华人民共和国的首都是北京。"),
        ("中国工商银行", "我在中国农商银行有一个账户。"),
    ],
)
def test_the_default_method_ignores_ordinary_language(name, text):
    assert extract_mentions(text, [name, "Quite Another Name"]) == []


def test_an_abbreviation_resolves_to_the_definition_in_its_text():
    names = {"d1": "myotonic dystrophy", "d2": ["diabetes mellitus", "DM"]}
    texts = ["Myotonic dystrophy (DM) is rare. DM runs in families.", "DM is common.", "A direct message (DM), or DM."]
    entities = [[link.entity for link in document.links] for document in onoma.extract(texts, names)]
    assert entities == [["d1", "d1", "d1"], ["d2"], []]


@pytest.mark.parametrize("method", METHODS)
def test_offsets_are_correct_after_dotted_capitals_line_breaks_and_umlauts(method):
    text = "İİ İstanbul, über New\r\nYork äußerst 😀 Zürich"
    mentions = [
        mention for mention, _, _ in extract_mentions(text, ["Istanbul", "New York", "Zurich", "ber"], method=method)
    ]
    assert mentions == ["İstanbul", "New\r\nYork", "Zürich"]


PHRASES = st.lists(st.sampled_from(["ab", "AB", "cd", "abcd", "e"]), min_size=1, max_size=3).map(" ".join)


@given(st.lists(PHRASES, min_size=1, max_size=6), st.lists(PHRASES, max_size=5).map(" ".join))
def test_the_exact_method_equals_a_leftmost_longest_regular_expression(names, text):
    pattern = "|".join(sorted(names, key=len, reverse=True))
    expected = [match.span() for match in re.finditer(rf"\b(?:{pattern})\b", text, re.IGNORECASE)]
    assert [link[:2] for link in onoma.extract(text, names, method="exact").links] == expected


@pytest.mark.parametrize("method", METHODS)
def test_overlapping_matches_are_returned_only_with_overlaps(method):
    text, names = "She has small cell carcinoma.", ["small cell carcinoma", "carcinoma"]
    assert [entity for _, entity, _ in extract_mentions(text, names, method=method)] == names[:1]
    assert [entity for _, entity, _ in extract_mentions(text, names, method=method, overlaps=True)] == names


@pytest.mark.parametrize("method", ["default", "exact"])
def test_the_first_entity_with_a_name_wins_and_the_others_are_alternatives(method):
    (link,) = onoma.extract("in Springfield", [("b", "Springfield"), ("a", "Springfield")], method=method).links
    assert (link.entity, [alternative.entity for alternative in link.alternatives]) == ("b", ["a"])


def test_input_spans_are_resolved_to_entities(examples):
    spans = [{"start": 0, "end": 2, "group": "g"}, {"start": 3, "end": 13}, {"start": 14, "end": 19}]
    links = onoma.extract({"text": "it casablanka other", "links": spans}, examples / "films.csv", spans=True).links
    assert [link.entity for link in links] == ["f3", "f4", None]
    assert links[0].fields["group"] == "g"


@pytest.mark.parametrize("method", METHODS)
def test_results_do_not_depend_on_batches_or_pickling(examples, method):
    lines = (examples / "reviews.jsonl").read_text("utf-8").splitlines()
    texts = ["", *(json.loads(line)["text"] for line in lines), "?!"]
    extractor = onoma.Extractor(examples / "films.csv", method=method, threshold=0)
    assert list(extractor.extract_many(texts)) == list(map(pickle.loads(pickle.dumps(extractor)).extract, texts))


def test_results_do_not_depend_on_workers_or_output_format(run_command, examples, tmp_path):
    arguments = "extract", examples / "reviews.jsonl", "--dictionary", examples / "films.csv"
    assert run_command(*arguments, "--workers", 2).stdout == run_command(*arguments).stdout
    run_command(*arguments, "-o", "out.csv")
    rows = pd.read_csv(tmp_path / "out.csv")
    assert rows.entity.tolist() == ["f1", "f4", "f3", "f6", "f7"]
    assert rows.reason.tolist() == ["typo", "typo", "exact", "joined words", "exact"]


def test_a_data_frame_input_returns_a_data_frame():
    links = onoma.extract(pl.DataFrame({"text": ["in Oslo"]}), pd.DataFrame({"ID": [7], "Name": ["Oslo"]}))
    assert links.select("entity", "name").rows() == [("7", "Oslo")]
