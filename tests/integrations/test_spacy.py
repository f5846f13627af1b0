"""The spaCy pipeline component."""

import shutil

import spacy

TEXTS = ["😀 visiting manhattan next week, moma is amazing", "", "Barack Obama's dog"]


def list_entities(doc):
    return [(span.text, span.kb_id_, span._.onoma_score) for span in doc.ents]


def test_component_matches_linker_in_any_number_of_processes(linker):
    nlp = spacy.blank("en")
    nlp.add_pipe("onoma")
    expected = [
        [(link.mention, link.entity, link.score) for link in document.links] for document in linker.link_many(TEXTS)
    ]
    assert expected[0] and [list_entities(nlp(text)) for text in TEXTS] == expected
    assert list(map(list_entities, nlp.pipe(TEXTS, n_process=2, batch_size=1))) == expected


def test_component_links_existing_entities():
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "GPE", "pattern": name} for name in ("Paris", "Qqzzx")])
    nlp.add_pipe("onoma")
    doc = nlp("Barack Obama flew from Paris to Qqzzx")
    assert [(span.label_, span.kb_id_) for span in doc.ents] == [("GPE", "Paris"), ("GPE", "NIL")]


def test_saved_pipeline_loads_its_knowledge_base_from_another_directory(glossary, tmp_path, monkeypatch):
    shutil.copytree(glossary.path, tmp_path / "kb")
    monkeypatch.chdir(tmp_path)
    nlp = spacy.blank("en")
    nlp.add_pipe("onoma", config={"kb": "kb", "threshold": 0.01})
    nlp.to_disk("saved")
    monkeypatch.chdir("saved")
    assert [span.kb_id_ for span in spacy.load(".")("Project Neptune is late").ents] == ["neptune"]
