import csv
import json
import os
import re
import subprocess
import sys

import pytest

from onoma.cli.command import translate_parameters


def parse_json_lines(text):
    return list(map(json.loads, text.splitlines()))


def test_a_pipe_gets_json_lines_with_the_inputs_fields(run_command):
    (document,) = parse_json_lines(
        run_command("link", "--kind", "names", stdin='{"id": 7, "user": "u", "text": "😀 in Paris"}\n').stdout
    )
    (link,) = document.pop("links")
    assert document == {"id": 7, "user": "u", "text": "😀 in Paris"}
    assert list(link) == ["start", "end", "mention", "entity", "score", "alternatives"]
    assert (link["start"], link["entity"]) == (5, "Paris")


def test_a_terminal_gets_a_view_in_which_text_stays_text():
    pty = pytest.importorskip("pty")
    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "onoma", "link", "--text", "[/x] :smile: \x1b[2J in Paris"]
    subprocess.run(command, stdout=terminal, check=True, env={**os.environ, "TERM": "xterm", "NO_COLOR": ""})
    output = os.read(controller, 9999).decode()
    assert "[/x] :smile:" in re.sub(r"\x1b\[[\d;]*m", "", output)
    assert "\x1b[2J" not in output
    assert "mParis\x1b[0m" in output


def test_workers_and_hash_seeds_change_nothing(run_command, write_jsonl, examples):
    messages = parse_json_lines((examples / "chat.jsonl").read_text("utf-8")) * 500
    path = write_jsonl("many.jsonl", [{**message, "id": index} for index, message in enumerate(messages)])
    serial_output = run_command("link", path, PYTHONHASHSEED="1").stdout
    assert run_command("link", path, "--workers", 2, PYTHONHASHSEED="2").stdout == serial_output
    assert [document["id"] for document in parse_json_lines(serial_output)] == list(range(len(messages)))


def test_tables_in_and_out_then_evaluate(run_command, tmp_path, examples):
    (tmp_path / "in.csv").write_text("Ticket;Body\n007;Flying to Paris\n")
    run_command("link", "in.csv", "--id-column", "ticket", "--text-column", "body", "--kind", "names", "-o", "out.csv")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["id"], row["mention"], row["entity"]) == ("007", "Paris", "Paris")
    run_command("link", examples / "chat.jsonl", "-o", "predicted.jsonl.gz")
    assert (
        parse_json_lines(run_command("evaluate", "link", "predicted.jsonl.gz", "predicted.jsonl.gz").stdout)[0]["f1"]
        == 1
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["link", "missing.jsonl"], "missing.jsonl does not exist"),
        (["link", "in.jsonl", "-o", "out.jsonl"], "in.jsonl, line 2"),
        (["link", "in.jsonl", "-o", "in.jsonl"], "is also an input"),
        (["link", "--text", "x", "--kb", "nowhere"], "no knowledge base at nowhere"),
        (["link", "--text", "x", "--kind", "some"], "--kind is 'some'. Choose one of: all, names"),
        (["link", "--text", "x", "-o", "out.pdf"], "cannot write .pdf"),
        (["link", "--text", "x", "-o", "no/directory.jsonl"], "Cannot write"),
        (["kb", "show", "qzxjkvw"], "no name or id"),
    ],
)
def test_errors_are_one_line_and_lose_nothing(run_command, tmp_path, arguments, message):
    (tmp_path / "in.jsonl").write_text('{"text": "Paris"}\nnot json\n')
    (tmp_path / "out.jsonl").write_text("old")
    assert message in run_command(*arguments, status=1).stderr.splitlines()[-1]
    assert (tmp_path / "out.jsonl").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "heavy_modules"),
    [
        (["--help"], {"numpy", "numba", "pyarrow"}),
        (["link", "--text", "Paris"], {"pyarrow", "duckdb", "xgboost", "tokenizers", "sklearn"}),
        (["link", "-", "--kb", "kb"], {"pyarrow", "duckdb", "xgboost", "tokenizers", "sklearn"}),
    ],
)
def test_heavy_libraries_stay_unloaded(run_command, linker, examples, arguments, heavy_modules):
    linker.link("The index is built by now.")
    if "kb" in arguments:
        run_command("kb", "add", "kb", examples / "glossary.csv", "--extends", "default")
    log = run_command(*arguments, stdin='{"text": "Paris"}', PYTHONPROFILEIMPORTTIME="1").stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in loaded
    assert not heavy_modules & loaded


def test_a_json_file_is_one_array(run_command, examples, tmp_path):
    lines = run_command("link", examples / "chat.jsonl", "-o", "-").stdout.splitlines()
    run_command("link", examples / "chat.jsonl", "-o", "linked.json")
    assert json.loads((tmp_path / "linked.json").read_bytes()) == list(map(json.loads, lines))
    run_command("evaluate", "link", "linked.json", "linked.json", "-o", "scores.json")
    assert json.loads((tmp_path / "scores.json").read_bytes())["f1"] == 1


def test_ignored_options_are_reported(run_command, examples):
    arguments = "extract", "--dictionary", examples / "films.csv", "--text", "hi", "--delta", 0.9
    assert "--delta has no effect" in run_command(*arguments, ONOMA_QUIET="0").stderr
    assert "no effect" not in run_command(*arguments, "--method", "2ed", ONOMA_QUIET="0").stderr
    assert "only once" in run_command("extract", "--dictionary", "-", status=1).stderr
    sales = examples / "sales.csv", "--thesaurus", examples / "thesaurus.csv"
    assert "no column 'tax'" in run_command("categorize", *sales, "--settle-by", "tax", status=1).stderr


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Name it with `text_column`.", "Name it with --text-column."),
        ("`method='exact'` ignores `spans=True`.", "--method exact ignores --spans."),
        ("Use `columns={'name': 'HEADER'}`.", "Use --column name=HEADER."),
        ("Run `onoma kb build`, or pass `context`.", "Run `onoma kb build`, or pass `context`."),
        ("The cell is '`method`'.", "The cell is '`method`'."),
    ],
)
def test_parameter_names_become_options(message, expected):
    options = {"text_column": "--text-column", "method": "--method", "spans": "--spans", "columns": "--column"}
    assert translate_parameters(message, options) == expected
