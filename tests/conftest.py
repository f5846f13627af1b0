import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import onoma

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=120, database=None)
settings.load_profile("quick")

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def find_dataset():
    """Return a function that resolves a path under ONOMA_DATA, and skips the test if that path does not exist."""

    def find(relative_path):
        if "ONOMA_DATA" not in os.environ or not (path := Path(os.environ["ONOMA_DATA"], relative_path)).exists():
            pytest.skip(f"ONOMA_DATA does not name a directory that contains {relative_path}")
        return path

    return find


@pytest.fixture(scope="session")
def samples(find_dataset):
    """The directory of real files in their native formats."""
    return find_dataset("link/raw")


@pytest.fixture(scope="session")
def linker():
    return onoma.Linker()


@pytest.fixture(scope="session")
def glossary(tmp_path_factory):
    """A knowledge base that tests share. Copy it before modifying it."""
    return onoma.build_kb(EXAMPLES / "glossary.csv", tmp_path_factory.mktemp("kb") / "glossary")


@pytest.fixture(scope="session")
def link_entities():
    """Return a function that links a text and maps each mention to its entity."""

    def link(text, **options):
        return {link.mention: link.entity for link in onoma.link(text, **options).links}

    return link


@pytest.fixture
def write_jsonl(tmp_path):
    def write(name, records):
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def run_command(tmp_path):
    """Return a function that runs the command in `tmp_path`, and asserts exit code `status` and no traceback."""

    def run(*arguments, status=0, stdin="", **environment):
        process = subprocess.run(
            [sys.executable, "-m", "onoma", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            env={**os.environ, **environment},
        )
        assert "Traceback" not in process.stderr, process.stderr
        assert process.returncode == status, process.stderr
        return process

    return run


@pytest.fixture(scope="session")
def wiki_documents():
    """A small linked corpus, in which Mercury is mostly the planet and NASA has two ids."""

    def parse_document(title, markup):
        text, links = "", []
        for index, part in enumerate(markup.replace("]", "[").split("[")):
            mention, _, entity = part.partition("|")
            if index % 2:
                links.append({"start": len(text), "end": len(text) + len(mention), "entity": entity or mention})
            text += mention
        return {"title": title, "text": text, "links": links}

    agency = "National Aeronautics and Space Administration"
    planet = f"[NASA|{agency}] launched a space probe into orbit around [Mercury|Mercury (planet)], close to the [Sun]."
    metal = "The toxic liquid metal [mercury|Mercury (element)] fills a [thermometer|Thermometer] in the laboratory."
    second_id = "[NASA] launched a space telescope into orbit, far from the sun."
    return [parse_document(f"Page {n}", text) for n, text in enumerate([planet] * 6 + [metal] * 3 + [second_id] * 2)]
