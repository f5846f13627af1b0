"""Adding to and removing from a knowledge base, and layers on another one."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import onoma


def create_row_table(**cells):
    return pa.table({column: [value] for column, value in cells.items()})


def find_entities(kb_directory, name):
    return [sense.entity for sense in onoma.KnowledgeBase(kb_directory).senses(name)]


@pytest.fixture
def kb_directory(tmp_path, glossary):
    """A modifiable copy of the glossary."""
    return shutil.copytree(glossary.path, tmp_path / "kb")


def test_layer_extends_the_bundled_kb_without_modifying_it(tmp_path, examples, link_entities):
    kb = onoma.add_to_kb(tmp_path / "kb", examples / "glossary.csv", extends="default")
    assert link_entities("Project Neptune moves to Manhattan", kb=kb) == {
        "Project Neptune": "neptune",
        "Manhattan": "Manhattan",
    }
    assert link_entities("mercury stopped sending push notifications", kb=kb)["mercury"] == "mercury"
    assert link_entities("mercury is the closest planet to the sun", kb=kb)["mercury"] == "Mercury (planet)"
    assert sum(path.stat().st_size for path in kb.path.rglob("*")) < 200_000
    assert "neptune" not in link_entities("Project Neptune moves").values()

    onoma.add_to_kb(kb.path, create_row_table(id="Manhattan", name="the big island"))
    onoma.remove_from_kb(kb.path, "Paris")
    assert find_entities(kb.path, "the big island")[0] == "Manhattan"
    assert "Paris" not in link_entities("Flying to Paris", kb=kb.path).values()
    assert link_entities("Flying to Paris")["Paris"] == "Paris"


def test_build_creates_a_layer(tmp_path, examples, link_entities):
    kb = onoma.build_kb(examples / "wiki", tmp_path / "kb", extends="default")
    assert link_entities("Tollgate is down in Tokyo", kb=kb, kind="names") == {"Tollgate": "tollgate", "Tokyo": "Tokyo"}


def test_add_update_hide_and_restore(kb_directory, link_entities):
    onoma.add_to_kb(kb_directory, create_row_table(id="007", name="Zephyrine", description="A build cache", qid="Q5"))
    (link,) = onoma.link("zephyrine is down", kb=kb_directory).links
    assert (link.entity, link.fields) == ("007", {"qid": "Q5"})
    onoma.add_to_kb(kb_directory, create_row_table(id="007", url="https://example.com"))
    (sense,) = onoma.KnowledgeBase(kb_directory).senses("Zephyrine")
    assert (sense.description, sense.url) == ("A build cache", "https://example.com")

    onoma.remove_from_kb(kb_directory, ["007", "atlas-db"])
    assert find_entities(kb_directory, "zephyrine") == []
    assert find_entities(kb_directory, "atlas") == ["atlas-room"]
    onoma.add_to_kb(kb_directory, create_row_table(id="007"))
    assert find_entities(kb_directory, "zephyrine") == ["007"]

    onoma.remove_from_kb(kb_directory, names="paid time off")
    assert link_entities("paid time off is PTO", kb=kb_directory) == {"PTO": "pto"}
    onoma.add_to_kb(kb_directory, create_row_table(id="pto", name="Paid time off"))
    assert find_entities(kb_directory, "paid time off") == ["pto"]


def test_additions_exceed_the_reserved_index_capacity(kb_directory):
    names = [f"Widget {number} Mark" for number in range(3000)]
    onoma.add_to_kb(kb_directory, pa.table({"name": names}))
    top_entities = [find_entities(kb_directory, name)[0] for name in (names[0], names[-1], "QBR")]
    assert top_entities == [names[0], names[-1], "qbr"]


def test_edits_persist_across_concurrent_writers_a_crash_and_a_rebuild(kb_directory, examples):
    names = [f"Zephyrine {letter}" for letter in "ABCD"]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda name: onoma.add_to_kb(kb_directory, create_row_table(name=name)), names))
    crash_script = """if True:
        import os, pathlib, sys
        from onoma.kb.edits import EditStore
        with EditStore(pathlib.Path(sys.argv[1]))._open_transaction() as connection:
            connection.execute("PRAGMA cache_size = 1")
            connection.execute("DELETE FROM names")
            connection.executemany("INSERT INTO names (id, name) VALUES (?, 'x')", zip(range(50000)))
            os._exit(9)"""
    assert subprocess.run([sys.executable, "-c", crash_script, kb_directory]).returncode == 9
    onoma.remove_from_kb(kb_directory, "tollgate")
    onoma.build_kb(examples / "wiki", kb_directory)
    assert [find_entities(kb_directory, name) for name in names] == [[name] for name in names]
    assert find_entities(kb_directory, "Tollgate") == []


def test_adding_to_a_new_directory_builds_a_kb_from_the_table(tmp_path, link_entities):
    kb = onoma.add_to_kb(tmp_path / "kb", create_row_table(id="z", name="Zephyrine"))
    assert link_entities("Zephyrine in Paris", kb=kb) == {"Zephyrine": "z"}


def test_invalid_edits_are_rejected(kb_directory):
    with pytest.raises(onoma.OutputError, match="`extends='default'`"):
        onoma.add_to_kb("default", create_row_table(name="x"))
    with pytest.raises(onoma.InputError, match="does not extend"):
        onoma.add_to_kb(kb_directory, create_row_table(name="x"), extends="default")
    with pytest.raises(onoma.InputError, match="no entity 'missing'"):
        onoma.remove_from_kb(kb_directory, "missing")
    (kb_directory / "edits.sqlite").write_text("this is not a database, but it is long enough to look like one")
    with pytest.raises(onoma.StoreError, match="edits"):
        onoma.Linker(kb_directory)


def test_listed_names_are_linked_even_if_they_are_common_terms(tmp_path, link_entities):
    names = pa.table({"id": ["leave", "shop"], "name": ["PTO", "Checkout"]})
    kb = onoma.add_to_kb(tmp_path / "kb", names, extends="default")
    text = "Who looks after Checkout during my PTO?"
    assert link_entities(text, kb=kb) == {"Checkout": "shop", "PTO": "leave"}
    assert "PTO" not in link_entities(text)


def test_listed_surname_is_linked_after_any_first_name(tmp_path, link_entities):
    kb = onoma.add_to_kb(tmp_path / "kb", create_row_table(id="customer-7", name="Trapani"), extends="default")
    predicted = link_entities("Andy Trapani called. Trapani wants a refund.", kb=kb, kind="names")
    assert predicted == {"Trapani": "customer-7"}
