"""Stored knowledge bases and models load in every later release.

The fixtures in `stored` are never regenerated. The expected scores are those of the release that wrote them.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import onoma

TEXT = "Project Neptune moves to the new Skylight dashboard, and Zephyrine says tollgate is down"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored/format-1", tmp_path / "stored")


def approximate(rows):
    """Compare each row's last value, a score, to within the rounding differences between processors."""
    return [(*row[:-1], pytest.approx(row[-1], abs=5e-4)) for row in rows]


def list_links(document):
    return [(link.mention, link.entity, link.score) for link in document.links]


def test_knowledge_base_opens_with_its_edits(stored):
    kb = onoma.KnowledgeBase(stored / "kb")
    (neptune,), (added,) = kb.senses("neptune"), kb.senses("zephyrine")
    assert (neptune.entity, neptune.prior, neptune.url) == ("neptune", 0.946, "https://wiki.example.com/neptune")
    assert neptune.description.startswith("The migration of our billing and invoices")
    assert (added.entity, added.prior, added.title) == ("zeph", 1.0, "Zephyrine")
    assert not kb.senses("atlas-db")


def test_layer_opens_on_the_bundled_knowledge_base(stored):
    kb = onoma.KnowledgeBase(stored / "layer")
    (added,) = kb.senses("zephyrine")
    assert (added.entity, added.description) == ("zeph", "Our scheduling service")
    assert kb.senses("the borough")[0].entity == "Manhattan"
    assert kb.senses("berlin")[0].entity == "Berlin"
    assert not kb.senses("iraq")


def test_layer_opens_with_its_own_ids(tmp_path, link_entities):
    layer = shutil.copytree(Path(__file__).parent / "stored/format-1-own-ids/layer", tmp_path / "layer")
    assert link_entities("Aflac, Nvidia and Microsoft Corporation fund the Billing migration", kb=layer) == {
        "Aflac": "AFL",
        "Nvidia": "NVDA",
        "Microsoft Corporation": "MSFT",
        "Billing migration": "local:Neptune",
    }


@pytest.mark.parametrize(
    ("kind", "scores"), [("all", [0.8171, 0.7528, 0.8979, 0.8436]), ("names", [0.7871, 0.7004, 0.9334, 0.5885])]
)
def test_link_model_reproduces_its_scores(stored, kind, scores):
    document = onoma.link(TEXT, kb=stored / "kb", model=stored / "link", kind=kind, threshold=0)
    mentions = ["Project Neptune", "Skylight", "Zephyrine", "tollgate"]
    entities = ["neptune", "skylight", "zeph", "tollgate"]
    assert list_links(document) == approximate(zip(mentions, entities, scores, strict=True))


def test_link_model_reproduces_its_scores_on_given_spans(stored):
    document = {"text": TEXT, "links": [{"start": 8, "end": 15}, {"start": 33, "end": 41}]}
    linked = onoma.link(document, kb=stored / "kb", model=stored / "link", spans=True, threshold=0)
    assert list_links(linked) == approximate([("Neptune", "neptune", 0.9015), ("Skylight", "skylight", 0.9379)])


def test_link_model_applies_its_label_offsets(stored):
    linked = onoma.link("denver is down", model=stored / "link", threshold=0)
    assert list_links(linked) == approximate([("denver", "Denver", 0.1782)])


def test_extract_model_reproduces_its_scores(stored, examples):
    text = "we loved the wiz, but it was no casablanka"
    extracted = onoma.extract(text, examples / "films.csv", model=stored / "extract", threshold=0)
    expected = [("the wiz", "f5", 0.9363), ("it", "f3", 0.0429), ("casablanka", "f4", 0.7449)]
    assert list_links(extracted) == approximate(expected)


def test_match_model_reproduces_its_scores(stored, examples):
    pairs = onoma.match(examples / "cafes.csv", examples / "listings.csv", model=stored / "match").to_pylist()
    expected = [("001", "d", 0.9871), ("002", "b", 0.9738), ("004", "a", 0.9794), ("006", "e", 0.9075)]
    assert [(pair["left_id"], pair["right_id"], pair["score"]) for pair in pairs] == approximate(
        [*expected, ("006", "f", 0.995)]
    )


def test_categorize_model_reproduces_its_scores(stored, examples):
    rows = onoma.categorize(pd.read_csv(examples / "sales.csv"), model=stored / "categorize").iloc[[3, 9, 11, 16]]
    expected = [("bakery", 0.9954), ("alcohol", 0.9908), ("soft drinks", 0.9953), ("flowers", 0.9952)]
    assert list(zip(rows.category, rows.score, strict=True)) == approximate(expected)


def test_tag_model_reproduces_its_scores(stored, examples):
    tags = onoma.tag(pd.read_csv(examples / "sales.csv"), model=stored / "tag", threshold=0).query("store == 's6'")
    expected = [("bakery", 0.1764), ("bar", 0.161), ("cafe", 0.161), ("florist", 0.5747)]
    assert list(zip(tags.activity, tags.score, strict=True)) == approximate(expected)


@pytest.mark.parametrize(
    "command",
    [
        "link --text a --kb kb",
        "link --text a --model link",
        "extract --text a --dictionary films.csv --model extract",
        "match cafes.csv --model match",
        "categorize sales.csv --model categorize",
        "tag sales.csv --model tag",
    ],
)
def test_newer_format_is_refused(stored, examples, run_command, command):
    *arguments, directory = (examples / word if word.endswith(".csv") else word for word in command.split())
    manifest = stored / directory / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    assert "Upgrade onoma" in run_command(*arguments, stored / directory, status=1).stderr
