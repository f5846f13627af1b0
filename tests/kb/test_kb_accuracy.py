"""Knowledge bases built from real samples: their sizes, and lower bounds on linking quality."""

import onoma
from onoma.io.document_input import read_documents
from onoma.io.document_output import write_documents

HELD_OUT_INTERVAL = 10


def get_counts(kb):
    return {key: kb.manifest[key] for key in ("documents", "entities", "links")}


def test_mediawiki_dump_has_the_expected_counts(tmp_path, samples):
    kb = onoma.build_kb(samples / "enwiki-sample.xml.bz2", tmp_path / "kb")
    assert get_counts(kb) == {"documents": 98, "entities": 19_019, "links": 22_634}


def test_held_out_dictionary_entries_are_linked(tmp_path, find_dataset):
    dataset_directory = find_dataset("link/foldoc")
    entries = list(read_documents([dataset_directory / "corpus.jsonl.zst"]))
    held_out = entries[::HELD_OUT_INTERVAL]
    corpus_path = tmp_path / "corpus.jsonl"
    write_documents([entry for index, entry in enumerate(entries) if index % HELD_OUT_INTERVAL], corpus_path)
    kb = onoma.build_kb([corpus_path, dataset_directory / "redirects.jsonl"], tmp_path / "kb")
    assert get_counts(kb) == {"documents": 10_464, "entities": 11_269, "links": 41_897}
    end_to_end = onoma.evaluate("link", held_out, onoma.link(held_out, kb=kb), kb=kb)
    gold_spans = onoma.evaluate("link", held_out, onoma.link(held_out, kb=kb, spans=True), kb=kb)
    assert end_to_end.f1 > 0.58
    assert end_to_end.recall > 0.84
    assert gold_spans.accuracy > 0.965
