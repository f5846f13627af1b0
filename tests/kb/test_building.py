"""Building a knowledge base: statistics, redirects, vectors, determinism and invalid parameters."""

import shutil

import duckdb
import pandas as pd
import pytest

import onoma
from onoma.io.database import Database
from onoma.kb import tables
from onoma.kb.building import segphrase, staging
from onoma.kb.quantization import dequantize_fraction
from onoma.text.phrases import hash_texts
from onoma.text.tokenizer import tokenize

NASA_TITLE = "National Aeronautics and Space Administration"


def read_table_rows(kb, table_name):
    return tables.read_kb_table(kb.tables_directory, table_name).to_pylist()


def raise_disk_full(*_):
    raise OSError(28, "No space left on device")


@pytest.fixture
def corpus(write_jsonl, wiki_documents):
    return write_jsonl("wiki.jsonl", wiki_documents)


def test_corpus_statistics(tmp_path, corpus, link_entities):
    kb = onoma.build_kb(corpus, tmp_path / "kb")
    senses = kb.senses("MERCURY")
    assert [(sense.entity, sense.links) for sense in senses] == [("Mercury (planet)", 6), ("Mercury (element)", 3)]
    assert senses[0].prior == pytest.approx(6 / 9, abs=0.03)
    assert [row["unlinked"] for row in read_table_rows(kb, "phrases") if row["phrase"] == "sun"] == [2]
    assert [(sense.entity, sense.links) for sense in kb.senses("NASA")] == [(NASA_TITLE, 8)]
    assert link_entities("toxic mercury spilled in the laboratory", kb=kb) == {"mercury": "Mercury (element)"}
    assert link_entities("a space probe in orbit around mercury", kb=kb) == {"mercury": "Mercury (planet)"}
    query = f"SELECT max(in_links) FROM '{kb.tables_directory}/entities.parquet'"
    assert duckdb.sql(query).fetchall() == [(8,)]


def test_manifest_settings_have_the_stored_keys(glossary):
    assert list(glossary.manifest["settings"]) == [
        "vectors",
        "language",
        "infer_redirects",
        "keep_descriptions",
        "most_entities",
        "most_vectors",
        "compression_level",
        "credit",
        "url_prefix",
    ]


def test_priors_are_computed_per_corpus_after_following_redirects(tmp_path, corpus):
    names = pd.DataFrame({"id": ["Quicksilver"], "name": ["mercury"], "count": [4]})
    redirects = [("Quicksilver", "Hg"), ("Hg", "Mercury (element)"), ("Thermometer", "Loop"), ("Loop", "Thermometer")]
    redirects_path = tmp_path / "redirects.csv"
    redirects_path.write_text("from,to\n" + "".join(f"{source},{target}\n" for source, target in redirects))
    kb = onoma.build_kb([corpus, names, redirects_path], tmp_path / "kb")
    expected_ids = {"Mercury (element)", "Mercury (planet)", "NASA", NASA_TITLE, "Sun"}
    assert {row["id"] for row in read_table_rows(kb, "entities")} == expected_ids
    assert [sense.entity for sense in kb.senses("hg")] == ["Mercury (element)"]
    index = kb.index
    start = index.names.sense_start[index.names.phrases.table.find_rows(hash_texts(tokenize(["mercury"])))[0]]
    element_stats = index.senses.stats[start : start + 2][index.senses.entity[start : start + 2] == 0][0]
    assert dequantize_fraction(element_stats["min_prior"]) == pytest.approx(1 / 3, abs=0.01)
    assert dequantize_fraction(element_stats["max_prior"]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("is project neptune still on track?", {"project neptune": "neptune"}),
        ("atlas is down again, the replicas lag and queries fail", {"atlas": "atlas-db"}),
        ("let's meet in atlas, it has a projector and enough chairs", {"atlas": "atlas-room"}),
        (
            "who is on the on-call rota? check skylight before the QBR",
            {"on-call rota": "oncall", "skylight": "skylight", "QBR": "qbr"},
        ),
        ("is tolgate down?", {"tolgate": "tollgate"}),
        ("the project is going well and the team is happy", {}),
    ],
)
def test_table_names_are_linked_and_disambiguated_by_description(glossary, link_entities, text, expected):
    assert link_entities(text, kb=glossary) == expected


def test_names_in_non_latin_scripts(tmp_path, link_entities):
    (tmp_path / "names.txt").write_text("name\n東京タワー\nМосква\n\n!!!\nМосква\n", "utf-8")
    kb = onoma.build_kb(tmp_path / "names.txt", tmp_path / "kb", language="ja")
    assert link_entities("明日は東京タワーへ行く。москва", kb=kb) == {"東京タワー": "東京タワー", "москва": "Москва"}


def test_parallel_and_resumed_builds_write_identical_tables(tmp_path, corpus, examples, monkeypatch):
    sources = [corpus, examples / "glossary.csv"]
    expected = onoma.build_kb(sources, tmp_path / "parallel", workers=2).manifest

    previous_manifest = onoma.build_kb(examples / "glossary.csv", tmp_path / "kb").manifest
    with monkeypatch.context() as patch, pytest.raises(onoma.OutputError, match="No space left"):
        patch.setattr(segphrase, "_write_rectified_counts", raise_disk_full)
        onoma.build_kb(sources, tmp_path / "kb")
    assert onoma.KnowledgeBase(tmp_path / "kb").manifest == previous_manifest

    monkeypatch.setattr(staging, "_stage_chunk", lambda _: pytest.fail("a finished shard was staged again"))
    assert onoma.build_kb(sources, tmp_path / "kb").manifest == expected
    assert not list((tmp_path / "kb").glob("work-*"))


def test_partitioned_queries_write_identical_tables(tmp_path, corpus, examples, monkeypatch):
    def force_partitions(database, _):
        assert database.partition_count == 1
        database.partition_count = 3

    sources = [corpus, examples / "glossary.csv"]
    expected = onoma.build_kb(sources, tmp_path / "unpartitioned").manifest
    monkeypatch.setattr(Database, "expect_rows", force_partitions)
    assert onoma.build_kb(sources, tmp_path / "partitioned").manifest == expected


def test_custom_vectors_are_stored_in_the_knowledge_base(tmp_path, examples, link_entities):
    vectors_path = tmp_path / "vectors.txt"
    vectors_path.write_text("database 1 0 0\nsql 1 0.1 0\nroom 0 1 0\nsofa 0 1 0.1\nthe 0 0 1\n")
    kb = onoma.build_kb(examples / "glossary.csv", tmp_path / "kb", vectors=vectors_path)
    vectors_path.unlink()
    shutil.rmtree(kb.path / "derived")
    predicted = [
        link_entities(f"atlas has {word}", kb=onoma.KnowledgeBase(kb.path), threshold=0.01)["atlas"]
        for word in ("sql", "sofa")
    ]
    assert predicted == ["atlas-db", "atlas-room"]


def test_trained_vectors_include_phrases_and_are_deterministic(tmp_path, write_jsonl, wiki_documents):
    pytest.importorskip("gensim")
    corpus = write_jsonl("wiki.jsonl", wiki_documents * 10)
    first_kb, second_kb = (onoma.build_kb(corpus, tmp_path / name, vectors="train") for name in ("first", "second"))
    assert first_kb.manifest == second_kb.manifest
    assert any(" " in row["word"] and row["vector"] for row in read_table_rows(first_kb, "words"))
    assert onoma.link("the planet Mercury", kb=first_kb).links[0].mention == "Mercury"


def test_build_rejects_an_unrelated_output_directory(tmp_path, examples):
    (tmp_path / "thesis.txt").write_text("unrelated content")
    with pytest.raises(onoma.OutputError, match="not a knowledge base"):
        onoma.build_kb(examples / "glossary.csv", tmp_path)


def test_insufficient_memory_error_states_the_required_size(tmp_path, examples):
    with pytest.raises(onoma.InputError, match=r"Pass `memory='1\.\dGB'`"):
        onoma.build_kb(examples / "glossary.csv", tmp_path / "kb", memory="500MB")
