"""Training, active learning and the file format of extraction models."""

import json
from dataclasses import replace

import numpy as np
import pytest

import onoma
from onoma.extraction.model import STORED_FEATURE_NAMES, ExtractModel

NAMES = {"town": "Reading", "flu": "influenza", "tune": "Yesterday"}


def make_document(text, *labels):
    """Return a document with one link for each (mention, entity) pair in `labels`."""
    links = [
        {"start": text.index(mention), "end": text.index(mention) + len(mention), "entity": entity}
        for mention, entity in labels
    ]
    return {"text": text, "links": links}


def extract_entities(text, model):
    return [link.entity for link in onoma.extract(text, NAMES, model=model).links]


@pytest.fixture(scope="module")
def model():
    documents = [
        make_document("She caught the grippe in reading.", ("grippe", "flu"), ("reading", "town")),
        make_document("We heard Yesterday twice.", ("Yesterday", None)),
    ]
    return onoma.train_extract(documents, NAMES)


def test_labels_add_names_and_override_the_heuristics(model, tmp_path):
    model.save(tmp_path / "model")
    text = "Ann and Bo left reading with grippe, and sang Yesterday."
    assert extract_entities(text, None) == ["tune"]
    assert extract_entities(text, tmp_path / "model") == ["town", "flu"]


@pytest.mark.parametrize(("example_count", "is_overridden"), [(20, False), (200, True)])
def test_the_weight_of_context_grows_with_the_label_count(example_count, is_overridden):
    towns = [f"Town{first}{second}ham" for first in "abcdefghijklmno" for second in "abcdefghijklmno"]
    documents = [make_document(f"We went to {town} today.", (town, True)) for town in towns[:example_count]]
    documents += [make_document(f"We met with {town} today.") for town in towns[:example_count]]
    texts = [f"We went to {towns[-1]} today.", f"We met with {towns[-1]} today."]
    results = onoma.extract(texts, towns, model=onoma.train_extract(documents, towns), threshold=0)
    town_score, person_score = (document.links[0].score for document in results)
    assert town_score > max(person_score, 0.4)
    assert (person_score < 0.4) == is_overridden


def test_labelled_queries_train_a_model(run_command, examples, write_jsonl):
    dictionary_arguments = "--dictionary", examples / "films.csv"
    extract_arguments = "extract", examples / "reviews.jsonl", *dictionary_arguments
    queries = [json.loads(line) for line in run_command(*extract_arguments, "--ask", 2).stdout.splitlines()]
    query_links = [link for query in queries for link in query["links"]]
    assert len(query_links) == 2
    assert not any("entity" in link for link in query_links)

    train_arguments = "train", "extract", "labels.jsonl", *dictionary_arguments, "-o", "model"
    write_jsonl("labels.jsonl", queries)
    assert "no labels" in run_command(*train_arguments, status=1).stderr

    for link in query_links:
        link["entity"] = None
    write_jsonl("labels.jsonl", queries)
    run_command(*train_arguments)
    output_lines = run_command(*extract_arguments, "--model", "model").stdout.splitlines()
    mentions = {link["mention"] for line in output_lines for link in json.loads(line)["links"]}
    assert mentions
    assert not mentions & {link["mention"] for link in query_links}


def test_a_model_of_another_task_is_rejected(tmp_path, linker):
    linker.model.save(tmp_path / "model")
    with pytest.raises(onoma.StoreError, match="holds a link model"):
        onoma.Extractor(NAMES, model=tmp_path / "model")


def test_every_feature_has_a_distinct_stored_name(model):
    stored_names = model.booster.feature_names.tolist()
    assert stored_names == list(STORED_FEATURE_NAMES.values())
    assert len(set(stored_names)) == len(stored_names)


def test_label_counts_survive_saving(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = ExtractModel.load(tmp_path / "model")
    assert (loaded.learned_names, loaded.label_statistics) == (model.learned_names, model.label_statistics)


@pytest.mark.parametrize("defect", ["split_feature", "bin_edges", "feature_names"])
def test_inconsistent_trees_are_rejected_on_load(model, tmp_path, defect):
    booster, forest = model.booster, model.booster.forest
    replacements = {
        "split_feature": {"forest": forest._replace(split_feature=np.full_like(forest.split_feature, 255))},
        "bin_edges": {"bin_edges": booster.bin_edges[1:]},
        "feature_names": {"feature_names": np.array(["undefined", *booster.feature_names[1:]])},
    }
    replace(model, booster=booster._replace(**replacements[defect])).save(tmp_path / "model")
    with pytest.raises(onoma.StoreError, match="ValueError"):
        ExtractModel.load(tmp_path / "model")
