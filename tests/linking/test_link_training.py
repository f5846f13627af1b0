"""Query selection, fine-tuning and training from scratch."""

import pytest

import onoma
from onoma.documents import UNANSWERED
from onoma.linking.model import GIVEN_SPANS, Settings
from onoma.linking.training.augmentation import Augmenter
from onoma.linking.training.examples import TrainingSet
from onoma.linking.training.fitting import train_model

TEMPLATES = ["can you check {}?", "{} is slow today", "i moved it to {}", "we talked about {}", "ask about {} later"]


def make_labelled_documents(name, entity):
    """Return one document per template, in which `name` is labelled as `entity`."""
    texts = [template.format(name) for template in TEMPLATES]
    return [
        {"text": text, "links": [{"start": text.index(name), "end": text.index(name) + len(name), "entity": entity}]}
        for text in texts
    ]


def test_queries_are_limited_distinct_and_unlabelled(examples):
    queries = onoma.link(examples / "chat.jsonl", ask=5)
    links = [link for document in queries for link in document.links]
    assert len({link.mention.lower() for link in links}) == len(links) == 5
    assert all(link.entity is UNANSWERED and link.alternatives for link in links)
    assert all(document.scored == [list(link[:2]) for link in document.links] for document in queries)
    with pytest.raises(onoma.InputError, match="no labels"):
        onoma.train_link(queries)


def test_fine_tuning_changes_only_labelled_names(tmp_path, link_entities):
    assert link_entities("how is denver doing") == {"denver": "Denver"}
    documents = make_labelled_documents("denver", None) + make_labelled_documents("python", "Monty Python")
    model_directory = tmp_path / "model"
    onoma.train_link(documents, output=model_directory)
    assert link_entities("how is denver doing", model=model_directory) == {}
    assert link_entities("do you like python", model=model_directory) == {"python": "Monty Python"}
    unrelated_text = "Flying from Boston to Tokyo with Lufthansa"
    assert link_entities(unrelated_text, model=model_directory) == link_entities(unrelated_text)


def test_cascade_trained_from_scratch_fits_its_training_set(linker, wiki_documents):
    articles = [onoma.Document.coerce(record) for record in wiki_documents] * 12
    augmented = list(Augmenter(linker.kb, articles).generate_documents())
    assert any(document.text.islower() for document in augmented)
    for document in augmented:
        assert all(document.text[link.start : link.end] == link.mention for link in document.links)
    model = train_model([TrainingSet(augmented, linker.kb, ("all", "names", GIVEN_SPANS))], Settings())
    assert onoma.evaluate("link", wiki_documents, onoma.link(wiki_documents, model=model)).recall > 0.8
