"""Reading, caching and validating dictionaries."""

import numpy as np
import pandas as pd
import pytest

import onoma
from onoma.extraction.dictionary import Dictionary
from onoma.io.arrays import assemble_arrays, flatten_arrays, map_arrays, save_arrays


def extract_mentions(text, dictionary):
    """Return the mention, entity and reason of each link."""
    links = onoma.extract(text, dictionary).links
    assert all(text[link.start : link.end] == link.mention for link in links)
    return [(link.mention, link.entity, link.fields["reason"]) for link in links]


@pytest.fixture(scope="module")
def dictionary():
    return onoma.Extractor(["Samuel L. Jackson", "Initech Inc.", "中国工商银行", "the"]).dictionary


def test_blank_and_duplicate_names_are_skipped(tmp_path):
    (tmp_path / "clean.csv").write_text("id,name\n007,James Bond\n")
    (tmp_path / "messy.csv").write_text("id,name\n1,\n007,James Bond\n2,  \n007,James Bond\n,\n3,!!\n")
    clean, messy = (extract_mentions("see James Bond !!", tmp_path / name) for name in ("clean.csv", "messy.csv"))
    assert clean == messy == [("James Bond", "007", "exact")]


def test_a_text_file_has_one_name_per_line(tmp_path):
    (tmp_path / "names.txt").write_text("Washington, D.C.\n\nOslo\n")
    mentions = extract_mentions("Oslo or Washington DC", tmp_path / "names.txt")
    assert [entity for _, entity, _ in mentions] == ["Oslo", "Washington, D.C."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,name\n", "contains no names"),
        ("id,name\n1,\n", "contains no names"),
        ("id,label\n1,Oslo\n", "no column 'name'. Its columns are: id, label"),
        ("id,name\n1,Oslo\n,Bergen\n", "line 3: id is empty"),
        ("Oslo\nBergen\n", "may be a header or a name"),
    ],
)
def test_an_invalid_dictionary_raises_input_error(tmp_path, content, message):
    (tmp_path / "names.csv").write_text(content)
    with pytest.raises(onoma.InputError, match=message):
        onoma.Extractor(tmp_path / "names.csv")


def test_a_knowledge_base_serves_as_a_dictionary_with_its_edits(examples, tmp_path):
    kb, documents = onoma.build_kb(examples / "films.csv", tmp_path / "kb").path, [examples / "reviews.jsonl"]
    assert onoma.extract(documents, kb) == onoma.extract(documents, examples / "films.csv")
    onoma.add_to_kb(kb, pd.DataFrame({"id": ["f10"], "name": ["Metropolis"]}))
    onoma.remove_from_kb(kb, "f4")
    assert extract_mentions("Casablanca or Metropolis", kb) == [("Metropolis", "f10", "exact")]


def test_validate_accepts_a_memory_mapped_dictionary(dictionary, tmp_path):
    save_arrays(dictionary, tmp_path)
    map_arrays(Dictionary, tmp_path).validate()


@pytest.mark.parametrize("corrupt", [lambda array: array[:-1], lambda array: np.zeros(len(array), np.float16)])
@pytest.mark.parametrize(
    "path",
    [
        "ids.utf8",
        "names.text.offsets",
        "names.stats",
        "words.table.keys",
        "words.vocabulary.stem",
        "words.fuzzy_index.words.letters",
        "words.document_frequency",
        "forms.word_offsets",
        "forms.word",
        "form_index.offsets",
        "form_index.form",
        "style",
    ],
)
def test_validate_rejects_a_truncated_or_retyped_array(dictionary, path, corrupt):
    arrays = dict(flatten_arrays(dictionary))
    arrays[path] = corrupt(arrays[path])
    with pytest.raises(ValueError, match=path.partition(".")[0]):
        assemble_arrays(Dictionary, arrays.get).validate()
