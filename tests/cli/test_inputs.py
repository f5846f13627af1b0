"""Inputs that are easy to misread: each gives the clean input's result, or an error that names the cause."""

import csv
import json

import pandas as pd
import pyarrow as pa
import pytest

import onoma

SHOPS = pd.DataFrame(
    [
        ["Grey Goose Dairy", "7 Weir Road", "555-0134"],
        ["Grey Goose Dairy Ltd", "7 Weir Rd", "555-0134"],
        ["Nadir Lenses", "31 Dock Street", "555-0188"],
        ["Apex Hinges", "2 Kiln Row", "555-0119"],
    ],
    columns=["name", "address", "phone"],
)
TEXTS = ["Flying to Berlin", "Greetings from Tokyo"]


def parse_records(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def list_entities(records):
    return [link["entity"] for record in records for link in record["links"]]


@pytest.mark.parametrize("variant", ["index", "blank header cell"])
def test_an_unnamed_column_changes_no_pair(tmp_path, variant):
    SHOPS.to_csv(tmp_path / "clean.csv", index=False)
    frame = SHOPS if variant == "index" else SHOPS.assign(**{"": ["", "", "call back", ""]})
    frame.to_csv(tmp_path / "variant.csv", index=variant == "index")
    expected, actual = (onoma.match(tmp_path / name) for name in ("clean.csv", "variant.csv"))
    assert len(expected) == 1
    assert actual.select(["left_id", "right_id"]) == expected.select(["left_id", "right_id"])
    assert variant != "index" or actual == expected


def test_a_value_that_spells_a_column_name_is_not_a_header(run_command, tmp_path):
    (tmp_path / "messages.csv").write_text("sender,type,body\nu1,text,Flying to Berlin\nu2,text,Hello\n")
    error = " ".join(run_command("link", "messages.csv", status=1).stderr.split())
    assert "no column 'text'" in error
    assert "sender, type, body" in error


def test_rows_of_several_files_identify_their_source(run_command, tmp_path):
    for name, text in zip(["jan.csv", "feb.csv"], TEXTS, strict=True):
        (tmp_path / name).write_text(f"text\n{text}\n")
    records = parse_records(run_command("link", "jan.csv", "feb.csv"))
    assert [record["id"] for record in records] == ["jan.csv:1", "feb.csv:1"]


@pytest.mark.parametrize("index", [[10, 20], ["b", "a"], [1, 0]])
def test_links_join_on_the_index_of_a_frame(index):
    frame = pd.DataFrame({"text": TEXTS}, index=index)
    joined = frame.join(onoma.link(frame, kind="names"))
    assert joined["entity"].tolist() == ["Berlin", "Tokyo"]
    assert joined["id"].tolist() == index


def test_pairs_refer_to_the_index_of_a_frame():
    pairs = onoma.match(SHOPS.set_axis([40, 30, 20, 10]))
    assert [{*pair} for pair in pairs[["left_id", "right_id"]].to_numpy().tolist()] == [{40, 30}]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (json.dumps([{"text": text} for text in TEXTS], indent=2), []),
        ("id,text\n" + "".join(f"{n},{text}\n" for n, text in enumerate(TEXTS)), []),
        ("body\n" + "\n".join(TEXTS), ["--format", "csv", "--text-column", "body"]),
    ],
)
def test_standard_input_is_parsed(run_command, content, options):
    records = parse_records(run_command("link", "-", *options, stdin=content))
    assert [record["text"] for record in records] == TEXTS


def test_standard_input_may_be_forced_to_text(run_command):
    content = "id,text\n1,Berlin\n"
    assert [record["text"] for record in parse_records(run_command("link", "--format", "txt", stdin=content))] == [
        content
    ]


def test_a_slack_thread_is_context(run_command, tmp_path):
    (tmp_path / "export/general").mkdir(parents=True)
    texts = ["NASA launched a probe into orbit around the planet closest to the Sun", None, "is it at mercury yet?"]
    messages = [
        {"type": "message", "user": "U1", "ts": f"100.{n}", "thread_ts": "100.0"} | ({"text": text} if text else {})
        for n, text in enumerate(texts)
    ]
    (tmp_path / "export/general/2026-03-02.json").write_text(json.dumps(messages))
    reply = parse_records(run_command("link", "export", "--threshold", 0))[-1]
    conversation = [{"text": text or "", "thread": 1} for text in texts]
    assert reply["links"] == onoma.link(conversation, thread="thread", threshold=0)[-1].to_json()["links"]
    assert reply["links"] != onoma.link(texts[-1], threshold=0).to_json()["links"]


@pytest.mark.parametrize(
    "content",
    [
        "store,product,Qty\ns1,white bread,300\ns2,white bread,10\n",
        "store,product,quantity\ns1,white bread,100\ns1,rye bread,200\ns1,Subtotal,300\ns2,white bread,10\n",
    ],
)
def test_a_pivot_counts_each_sale_once(run_command, tmp_path, examples, content):
    (tmp_path / "sales.csv").write_text(content)
    thesaurus = examples / "thesaurus.csv"
    run_command("categorize", "sales.csv", "--thesaurus", thesaurus, "--pivot", "pivot.csv")
    frame = pd.read_csv(tmp_path / "sales.csv")
    pivots = [
        list(csv.DictReader((tmp_path / "pivot.csv").read_text("utf-8-sig").splitlines())),
        onoma.categorize(frame, thesaurus, pivot=True).to_dict("records"),
    ]
    for rows in pivots:
        assert [sum(float(value) for name, value in row.items() if name != "store") for row in rows] == [300, 10]
    categorized = onoma.categorize(pa.Table.from_pandas(frame), thesaurus)
    assert categorized.column_names[:3] == list(frame.columns)
