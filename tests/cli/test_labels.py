"""Label files: repeated `--ask` keeps what they hold, and every `--labels` counts."""

import csv
import json

import pytest


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def read_records(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@pytest.fixture
def table_commands(examples):
    sales = [examples / "sales.csv", "--thesaurus", examples / "thesaurus.csv"]
    return {
        "match": ["match", examples / "cafes.csv", examples / "listings.csv"],
        "categorize": ["categorize", *sales],
        "tag": ["tag", *sales],
    }


@pytest.mark.parametrize(
    ("task", "key_columns", "label_column", "label"),
    [
        ("match", ["left_id", "right_id"], "match", "yes"),
        ("categorize", ["product"], "category", "bakery"),
        ("tag", ["store"], "activity", "bar"),
    ],
)
def test_ask_appends_to_a_labelled_table(run_command, tmp_path, table_commands, task, key_columns, label_column, label):
    path = tmp_path / "queries.csv"
    run_command(*table_commands[task], "--ask", 2, "-o", path)
    first_rows = [{**row, "comment": "checked"} for row in read_rows(path)]
    first_rows[0][label_column] = label
    write_rows(path, first_rows)

    run_command(*table_commands[task], "--ask", 1, "-o", path)

    rows = read_rows(path)
    assert rows[:2] == first_rows
    assert len({tuple(row[column] for column in key_columns) for row in rows}) == len(rows) == 3


def test_ask_may_append_to_its_own_labels(run_command, tmp_path, examples, table_commands):
    path = tmp_path / "labels.csv"
    path.write_bytes((examples / "pair-answers.csv").read_bytes())
    labels = read_rows(path)

    run_command(*table_commands["match"], "--labels", path, "--ask", 1, "-o", path)

    rows = read_rows(path)
    assert [{column: row[column] for column in labels[0]} for row in rows[:-1]] == labels
    assert rows[-1]["match"] == ""


@pytest.mark.parametrize("task", ["link", "extract", "disambiguate"])
def test_ask_appends_to_labelled_documents(run_command, tmp_path, examples, task):
    arguments = {
        "link": [examples / "chat.jsonl"],
        "extract": [examples / "reviews.jsonl", "--dictionary", examples / "films.csv"],
        "disambiguate": [examples / "apples.jsonl", "--name", "apple"],
    }[task]
    path = tmp_path / "queries.jsonl"
    run_command(task, *arguments, "--ask", 2, "-o", path)
    first_records = read_records(path)
    first_records[0]["links"][0]["entity"] = "Labelled"
    path.write_text("".join(json.dumps(record) + "\n" for record in first_records), "utf-8")

    run_command(task, *arguments, "--ask", 1, "-o", path)

    records = read_records(path)
    assert records[: len(first_records)] == first_records
    spans = [(record["id"], link["start"]) for record in records for link in record["links"]]
    assert len(set(spans)) == len(spans) == 3


def test_ask_does_not_overwrite_results(run_command, tmp_path, examples):
    run_command("link", examples / "chat.jsonl", "-o", "linked.jsonl")
    content = (tmp_path / "linked.jsonl").read_bytes()
    process = run_command("link", examples / "chat.jsonl", "--ask", 2, "-o", "linked.jsonl", status=1)
    assert "holds results" in process.stderr
    assert (tmp_path / "linked.jsonl").read_bytes() == content


def test_every_label_file_counts(run_command, tmp_path, table_commands):
    (tmp_path / "a.csv").write_text("product,category\nBaguette,first\n")
    (tmp_path / "b.csv").write_text("product,category\nRye loaf,second\n")
    run_command(*table_commands["categorize"], "--labels", "a.csv", "--labels", "b.csv", "-o", "out.csv")
    categories = {row["product"]: row["category"] for row in read_rows(tmp_path / "out.csv")}
    assert (categories["Baguette"], categories["Rye loaf"]) == ("first", "second")


def test_conflicting_categories_are_rejected(run_command, tmp_path, table_commands):
    (tmp_path / "a.csv").write_text("product,category\nBaguette,first\n")
    (tmp_path / "b.csv").write_text("product,category\nBaguette,second\n")
    error = run_command(*table_commands["categorize"], "--labels", "a.csv", "--labels", "b.csv", status=1).stderr
    assert "a.csv" in error
    assert "b.csv" in error


def test_conflicting_pair_labels_are_rejected(run_command, tmp_path, examples, table_commands):
    label = read_rows(examples / "pair-answers.csv")[0]
    write_rows(tmp_path / "a.csv", [{**label, "match": "yes"}])
    write_rows(tmp_path / "b.csv", [{**label, "match": "no"}])
    error = run_command(*table_commands["match"], "--labels", "a.csv", "--labels", "b.csv", status=1).stderr
    assert "a.csv" in error
    assert "b.csv" in error


def test_conflicting_sense_labels_are_rejected(run_command, examples, write_jsonl):
    record = read_records(examples / "apple-answers.jsonl")[0]
    other = write_jsonl("other.jsonl", [{**record, "links": [{**record["links"][0], "entity": "another sense"}]}])
    labels = ["--labels", examples / "apple-answers.jsonl", "--labels", other]
    assert "two" in run_command("disambiguate", examples / "apples.jsonl", "--name", "apple", *labels, status=1).stderr


def test_a_repeated_single_path_option_is_rejected(run_command, examples, table_commands):
    process = run_command(*table_commands["categorize"], "--thesaurus", examples / "films.csv", status=1)
    assert "--thesaurus" in process.stderr
