"""Opening a knowledge base whose manifest, tables or derived arrays are invalid."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

import onoma
from onoma.io.arrays import flatten_arrays, map_arrays
from onoma.io.artifacts import recreate_directory
from onoma.kb import tables
from onoma.kb.index import Index
from onoma.kb.layer import KB_FORMAT
from onoma.kb.patch import Patch

DERIVED_RECORDS = {"index": Index, "patch": Patch}
# These arrays are independent of the length of every other array.
VARIABLE_LENGTH_ARRAYS = {
    "words.table.keys",
    "words.table.slots",
    "words.stats",
    "words.vectors",
    "names.phrases.table.slots",
    "names.phrases.prefix_filter",
    "new_word_keys",
}
# Removing the last offset of these leaves a valid array if the last row is empty.
VARIABLE_LENGTH_ARRAYS |= {"words.spelling_index.bucket_offsets"}


@pytest.fixture(scope="module")
def edited_kb(tmp_path_factory, glossary):
    """A knowledge base that has both an index and a patch. Copy it before modifying it."""
    directory = shutil.copytree(glossary.path, tmp_path_factory.mktemp("edited") / "kb")
    return onoma.add_to_kb(directory, pa.table({"id": ["cache"], "name": ["Zephyrine"]}))


def find_derived_directory(kb_directory, record_name):
    (directory,) = kb_directory.glob(f"derived/{record_name}-*")
    return directory


def replace_array(record, path, array):
    """Return a copy of the nested named tuple `record` with `array` at the dotted `path`."""
    field, _, remainder = path.partition(".")
    return record._replace(**{field: replace_array(getattr(record, field), remainder, array) if remainder else array})


def test_missing_corrupt_and_newer_knowledge_bases_are_rejected(tmp_path, glossary):
    directory = tmp_path / "kb"

    def assert_store_error(message):
        with pytest.raises(onoma.StoreError, match=message):
            onoma.Linker(onoma.KnowledgeBase(directory)).link("atlas")

    assert_store_error("no such directory")
    directory.mkdir()
    assert_store_error("has no manifest")
    shutil.copytree(glossary.path, directory, dirs_exist_ok=True, ignore=shutil.ignore_patterns("derived"))
    for overrides, message in [
        ({"format": 2}, "Upgrade onoma"),
        ({"vectors": {"checksum": "x"}}, "other default word vectors"),
    ]:
        (directory / "manifest.json").write_text(json.dumps({**glossary.manifest, **overrides}))
        assert_store_error(message)
    names_path = directory / glossary.manifest["content"] / "names.parquet"
    names_path.write_bytes(names_path.read_bytes()[::-1])
    assert_store_error("names.parquet has changed")
    names_path.write_bytes(b"")
    assert_store_error("names.parquet is missing or has the wrong size")
    (directory / "manifest.json").write_text("{")
    assert_store_error("damaged")


def test_truncated_index_is_rebuilt(tmp_path, glossary):
    directory = shutil.copytree(glossary.path, tmp_path / "kb")
    next(directory.glob("derived/*/senses.stats.npy")).write_bytes(b"")
    assert onoma.KnowledgeBase(directory).senses("qbr")[0].entity == "qbr"


@pytest.mark.parametrize("record_name", DERIVED_RECORDS)
def test_validation_detects_a_wrong_dtype_shape_or_length_in_any_array(edited_kb, record_name):
    record = map_arrays(DERIVED_RECORDS[record_name], find_derived_directory(edited_kb.path, record_name))
    record.validate()
    for path, array in flatten_arrays(record):
        invalid_arrays = [np.zeros(array.shape, np.float64), array[..., None]]
        if len(array) and path not in VARIABLE_LENGTH_ARRAYS:
            invalid_arrays.append(array[:-1])
        for invalid_array in invalid_arrays:
            with pytest.raises(ValueError):
                replace_array(record, path, invalid_array).validate()


@pytest.mark.parametrize(
    ("record_name", "path", "corrupt_array"),
    [
        ("index", "entities.codes", lambda array: array[:1]),
        ("index", "entities.ids.offsets", lambda array: array * 2),
        ("index", "names.sense_start", lambda array: array + 1000),
        ("index", "names.phrases.table.slots", lambda array: array[:2]),
        ("patch", "senses.entity", lambda array: array.astype(np.int8)),
        ("patch", "alias_offsets", lambda array: array * 2),
    ],
)
def test_inconsistent_derived_arrays_are_rebuilt(tmp_path, edited_kb, link_entities, record_name, path, corrupt_array):
    directory = shutil.copytree(edited_kb.path, tmp_path / "kb")
    array_path = find_derived_directory(directory, record_name) / f"{path}.npy"
    expected = np.load(array_path)
    np.save(array_path, corrupt_array(expected))
    kb = onoma.KnowledgeBase(directory)
    assert link_entities("Zephyrine is down before the QBR", kb=kb) == {"Zephyrine": "cache", "QBR": "qbr"}
    np.testing.assert_array_equal(np.load(array_path), expected, strict=True)


@pytest.mark.parametrize("is_layer", [False, True])
@pytest.mark.parametrize(
    ("table_name", "entity_row"), [("names", 10), ("names", -1), ("names", None), ("redirects", 10)]
)
def test_entity_reference_out_of_range_is_rejected(tmp_path, glossary, table_name, entity_row, is_layer):
    directory = tmp_path / "kb"
    draft_directory = recreate_directory(directory / "draft")
    shutil.copytree(glossary.tables_directory, draft_directory, dirs_exist_ok=True)
    row = {"entity": entity_row, "name": "x", "corpus": "x", "linked": False, "count": 1, "source": "x"}
    tables.write_kb_table(draft_directory, table_name, [pa.Table.from_pylist([row], tables.SCHEMAS[table_name])])
    manifest = {key: value for key, value in glossary.manifest.items() if key not in ("content", "files")}
    if is_layer:
        manifest["extends"] = glossary.get_relative_reference(directory)
    KB_FORMAT.publish(directory, draft_directory, manifest)  # The checksums are valid.
    with pytest.raises(onoma.StoreError, match=rf"{table_name}\.parquet refers to entity row .* 10 entities"):
        onoma.Linker(directory).link("atlas")
