"""Tests of `onoma.disambiguate`, `Disambiguator` and `discover` on synthetic and example documents."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import spacy

import onoma
from onoma.disambiguation import clustering

TOPICS = [
    "guitar concert album singer drummer melody chorus band".split(),
    "surgeon hospital patient clinic nurse therapy diagnosis ward".split(),
    "goalkeeper striker league stadium referee penalty coach match".split(),
    "telescope galaxy orbit comet planet astronomer nebula star".split(),
]


def make_documents(name, topics, count_per_topic, word_count=8):
    """Return documents that start with `name`, each linked to the index of its topic."""
    rng = np.random.default_rng(len(name))
    texts = [
        (topic, " ".join([name, *rng.choice(TOPICS[topic], word_count)]))
        for _ in range(count_per_topic)
        for topic in topics
    ]
    return [
        {"id": f"{name}{index}", "text": text, "links": [{"start": 0, "end": len(name), "entity": str(topic)}]}
        for index, (topic, text) in enumerate(texts)
    ]


def list_entities(documents):
    return [link.entity for document in documents for link in document.links]


def test_example_splits_into_two_clusters_with_keywords(examples):
    results = onoma.disambiguate(examples / "apples.jsonl", "apple")
    assert list_entities(results) == ["apple#1"] * 6 + ["apple#2"] * 6
    company, fruit = results[0].links[0], results[-1].links[0]
    assert "iphone" in company.fields["label"] and "fruit" in fruit.fields["label"] and 0.5 < fruit.score <= 1


@pytest.mark.parametrize(("topics", "word_count"), [([0], 8), ([0, 1], 8), ([0, 1, 2, 3], 8), ([0, 1, 2], 300)])
def test_entity_count_is_inferred(topics, word_count):
    gold = make_documents("Morgan", topics, 30, word_count)
    assert onoma.evaluate("disambiguate", gold, onoma.disambiguate(gold, spans=True)).ari == 1


def test_documents_that_are_not_landmarks_are_classified(monkeypatch):
    monkeypatch.setattr(clustering, "MAX_LANDMARKS", 100)
    gold = make_documents("Morgan", [0, 1, 2], 900)
    assert onoma.evaluate("disambiguate", gold, onoma.disambiguate(gold, "morgan")).groups["morgan"].ari == 1


@pytest.mark.parametrize("options", [{}, {"method": "diffusion"}, {"method": "diffusion", "jointly": True}])
def test_result_is_independent_of_workers_and_pickling(options):
    gold = (
        make_documents("Morgan", [0, 1], 300) + make_documents("Lee", [2, 3], 300) + make_documents("Kim", [0, 3], 20)
    )
    expected = onoma.Disambiguator(spans=True, **options).disambiguate(gold)
    assert (
        pickle.loads(pickle.dumps(onoma.Disambiguator(spans=True, workers=2, **options))).disambiguate(gold) == expected
    )
    assert onoma.evaluate("disambiguate", gold, expected).groups["lee"].ari > 0.9


@pytest.mark.parametrize("method", ["default", "diffusion"])
def test_labels_override_propagate_and_merge_clusters(method):
    gold = make_documents("Morgan", [0, 1, 2], 30)
    queries = onoma.disambiguate(gold, spans=True, ask=3, method=method)
    topics_by_id = {document["id"]: document["links"][0]["entity"] for document in gold}
    assert sorted(topics_by_id[query.id] for query in queries) == ["0", "1", "2"]
    entities_by_topic = {"0": "singing doctor", "1": "singing doctor", "2": "footballer"}
    labels = [
        query.with_links([query.links[0]._replace(entity=entities_by_topic[topics_by_id[query.id]])])
        for query in queries
    ]
    labels.append({**gold[-1], "links": [{"start": 0, "end": 6, "entity": None}]})
    results = onoma.disambiguate(gold, spans=True, labels=labels, method=method)
    errors = [
        predicted != entities_by_topic[topic]
        for predicted, topic in zip(list_entities(results), topics_by_id.values(), strict=True)
    ]
    assert list_entities(results)[-1] is None and sum(errors[:-1]) <= (0 if method == "default" else 15)
    next_queries = onoma.disambiguate(gold, spans=True, labels=labels, ask=200, method=method)
    assert len(next_queries) > 70 and not {query.id for query in next_queries} & {query.id for query in queries}


def test_cluster_without_labels_stays_separate():
    gold = make_documents("Morgan", [0, 1], 30)
    assert list_entities(onoma.disambiguate(gold, spans=True, labels=gold[:1])) == ["0", "morgan#1"] * 30


@pytest.mark.parametrize("method", ["default", "diffusion"])
@pytest.mark.parametrize("texts", [["Kim sings"], ["Kim sings loudly"] * 20, ["Kim and Kim"], ["Kim", "Kim sings"]])
def test_minimal_context_gives_one_entity(method, texts):
    results = onoma.disambiguate(texts, "kim", method=method)
    assert len(set(list_entities(results))) == (2 if method == "diffusion" and "Kim" in texts else 1)
    assert onoma.disambiguate(texts, "kim", method=method, ask=1)


def test_empty_context_missing_names_and_invalid_input(capsys, monkeypatch):
    monkeypatch.setenv("ONOMA_QUIET", "0")
    assert set(list_entities(onoma.disambiguate(["Kim"] * 9, ["kim", "Lee"]))) == {"kim#1"}
    assert "No document mentions 'Lee'" in capsys.readouterr().err
    assert list_entities(onoma.disambiguate(["nobody"], "kim")) == []
    with pytest.raises(onoma.InputError, match="`name='apple'`, or `spans=True`"):
        onoma.disambiguate(["Kim"])
    with pytest.raises(onoma.InputError, match="None of the labels"):
        onoma.disambiguate(["Kim"], "kim", labels=make_documents("Lee", [0], 1))


def test_spacy_model_selects_the_context_words(tmp_path):
    pipeline = spacy.blank("en")
    pipeline.add_pipe("attribute_ruler").add([[{"LOWER": {"IN": ["cats", "dogs"]}}]], {"POS": "NOUN"})
    pipeline.to_disk(tmp_path / "model")
    texts = [
        f"Kim {verbs} {noun}"
        for verbs in ("washes grooms feeds", "paints sketches photographs")
        for noun in ("cats", "dogs")
    ]
    assert (
        list_entities(onoma.disambiguate(texts, "kim", method="diffusion", spacy=str(tmp_path / "model")))
        == ["kim#1", "kim#2"] * 2
    )


def test_discovered_entities_are_linked_after_kb_add(run_command, examples, tmp_path):
    run_command("link", examples / "tickets.jsonl", "-o", "linked.jsonl")
    run_command("discover", "linked.jsonl", "-o", "new.csv")
    assert pd.read_csv(tmp_path / "new.csv")[["id", "name"]].to_numpy().tolist() == [
        ["Quillfeather Cloud", "Quillfeather Cloud"],
        ["Quillfeather Cloud", "quillfeather"],
        ["Brindlewick Freight", "Brindlewick Freight"],
    ]
    run_command("kb", "add", "kb", "new.csv", "--extends", "default")
    run_command("link", examples / "tickets.jsonl", "--kb", "kb", "-o", "again.jsonl")
    links = [link["entity"] for line in (tmp_path / "again.jsonl").open() for link in json.loads(line)["links"]]
    assert (links.count("Quillfeather Cloud"), links.count("Brindlewick Freight")) == (3, 2)
    assert len(run_command("discover", "again.jsonl", "--kb", "kb").stdout.splitlines()) == 1


def test_homonyms_get_separate_proposals_with_unused_ids():
    unlinked = [
        {**document, "links": [{"start": 0, "end": 6, "entity": None}]}
        for document in make_documents("London", [0, 3], 20)
    ]
    ids = onoma.discover(unlinked)["id"].to_pylist()
    assert len(set(ids)) == 2 and all(entity.startswith("London (") for entity in ids)
