"""Tests of `onoma.match`, `Matcher` and the command on synthetic and example tables."""

import pickle

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import onoma


def get_id_pairs(table):
    rows = pa.table(table).to_pylist()
    return {(row["left_id"], row["right_id"]) for row in rows}


def make_true_pairs(entities, left="l", right="r"):
    return {(f"{left}{entity}", f"{right}{entity}") for entity in entities}


def test_columns_are_paired_and_compared_by_kind(examples):
    result = onoma.Matcher().match(examples / "cafes.csv", examples / "listings.csv")
    assert result.fields == ("name/Business", "address/Street", "phone/Tel", "opened/Since")
    assert get_id_pairs(result.pairs) == {("001", "d"), ("002", "b"), ("004", "a"), ("006", "e"), ("006", "f")}
    first_pair = result.pairs.to_pylist()[0]
    assert first_pair["agree"] == "name/Business, address/Street, opened/Since" and first_pair["clash"] == "phone/Tel"


def test_full_name_pairs_with_its_parts_and_codes_ignore_punctuation(make_records):
    left, right = make_records(range(60), "l"), make_records(range(20, 80), "r", 0.1)
    right = pd.DataFrame({"id": right.id, "whole": right.a + " " + right.b, "model": "NN-" + right.code + "/S"})
    left = left[["id", "a", "b"]].assign(sku="nn" + left.code + "s")
    result = onoma.Matcher().match(left, right)
    assert result.fields == ("a+b/whole", "sku/model")
    assert get_id_pairs(result.pairs) == make_true_pairs(range(20, 60))


def test_overlapping_tables_match_and_disjoint_tables_do_not(make_records):
    assert get_id_pairs(
        onoma.match(make_records(range(200), "l"), make_records(range(100, 300), "r", 0.2))
    ) == make_true_pairs(range(100, 200))
    assert len(onoma.match(make_records(range(150), "l"), make_records(range(150, 300), "r"))) == 0
    assert (
        len(onoma.match(make_records(range(9), "l"), pd.DataFrame({"id": ["x", "y"], "colour": ["red", "blue"]}))) == 0
    )


def test_single_true_pair_is_matched(make_records):
    assert get_id_pairs(
        onoma.match(make_records(range(151), "l"), make_records(range(150, 300), "r", 0.1))
    ) == make_true_pairs([150])
    assert get_id_pairs(
        onoma.match(pd.concat([make_records(range(300), "l"), make_records([7], "r", 0.3)]))
    ) == make_true_pairs([7])


def test_one_table_is_deduplicated_into_clusters(make_records):
    table = pd.concat(
        [make_records(range(200), "l"), make_records(range(40), "r", 0.2), make_records(range(10), "s", 0.2)]
    )
    expected = make_true_pairs(range(40)) | make_true_pairs(range(10), "l", "s") | make_true_pairs(range(10), "r", "s")
    assert get_id_pairs(onoma.match(table)) == expected
    clusters = onoma.match(table, clusters=True)
    assert clusters.id.tolist() == table.id.tolist()
    gold = pd.DataFrame({"id": table.id, "entity": table.id.str[1:]})
    assert onoma.evaluate("match", gold, clusters).ari == 1


@pytest.mark.parametrize(
    ("duplicates", "expected_mode", "copy_count"), [("auto", "right", 30), ("right", "right", 30), ("none", "none", 0)]
)
def test_duplicates_parameter_selects_the_table_with_duplicates(make_records, duplicates, expected_mode, copy_count):
    right = pd.concat([make_records(range(100), "r", 0.1), make_records(range(30), "s", 0.1)])
    matches = onoma.Matcher(duplicates=duplicates).match(make_records(range(150), "l"), right)
    assert (matches.duplicates, len(matches.pairs)) == (expected_mode, 100 + copy_count)
    assert all(left[1:] == right[1:] for left, right in get_id_pairs(matches.pairs))


def test_three_tables_are_clustered_together(make_records):
    tables = make_records(range(50), "l"), make_records(range(25, 75), "r", 0.1), make_records(range(40, 100), "s", 0.1)
    clusters = onoma.match(*tables, clusters=True)
    assert (
        clusters.groupby("entity").id.agg(lambda ids: len({record_id[1:] for record_id in ids})).tolist() == [1] * 100
    )
    assert len(onoma.match(*tables).query("left_table == '2' and right_table == '3'")) == 35


def test_oversized_cluster_is_one_entity_with_linear_pair_count(make_records):
    copies = make_records([0] * 2000, "r").assign(id=[f"r{n:04}" for n in range(2000)])
    result = onoma.Matcher().match(pd.concat([copies, make_records(range(1, 100), "l")]))
    assert len(result.pairs) == 1999 and len(result.clusters["entity"].unique()) == 100


def test_result_is_independent_of_row_order_workers_and_pickling(make_records):
    left, right = make_records(range(200), "l"), make_records([*range(100, 300)], "r", 0.2)
    left = pd.concat([left, make_records(range(100, 110), "k")])
    expected = onoma.Matcher(duplicates="none").match(left, right).pairs.sort_by("left_id")
    matcher = pickle.loads(pickle.dumps(onoma.Matcher(duplicates="none", workers=2)))
    assert matcher.match(left[::-1], right[::-1]).pairs.sort_by("left_id") == expected


def test_result_has_the_type_of_the_first_table(make_records):
    assert isinstance(
        onoma.match(pl.from_pandas(make_records(range(5), "l")), make_records(range(5), "r")), pl.DataFrame
    )


@pytest.mark.parametrize("method", ["default", "wmd", "euclidean"])
def test_records_match_by_reviews_only(make_records, make_reviews, method):
    review_options = {"left_reviews": make_reviews(range(30), "l"), "right_reviews": make_reviews(range(10, 40), "r")}
    result = onoma.match(
        make_records(range(30), "l")[["id"]], make_records(range(10, 40), "r")[["id"]], method=method, **review_options
    )
    assert len(get_id_pairs(result) ^ make_true_pairs(range(10, 30))) <= 1
    words = set(" ".join(review_options["left_reviews"].query("id == @result.left_id[0]").text).split())
    assert set(result.shared_words[0].split(", ")) <= words


def test_jaccard_score_follows_the_fraction_of_shared_words():
    reviews = [
        pd.DataFrame({"id": ["x", "y"], "text": texts})
        for texts in (["tea sushi rice", "pizza"], ["tea sushi", "soup"])
    ]
    table = pd.DataFrame({"id": ["x", "y"]})
    result = onoma.match(table, table, reviews=reviews, method="jaccard", min_count=1, threshold=0.6, duplicates="none")
    assert result[["left_id", "right_id", "score"]].to_numpy().tolist() == [["x", "x", 1 / (1 + 1 / 3)]]


@pytest.mark.parametrize("method", ["default", "wmd"])
def test_partial_reviews_compensate_for_missing_fields(make_records, make_reviews, method):
    left, right = make_records(range(60), "l"), make_records(range(60), "r", 0.1)
    left.loc[:9, ["a", "b", "d", "code"]] = None
    review_options = {"left_reviews": make_reviews(range(30), "l"), "right_reviews": make_reviews(range(40), "r")}
    assert get_id_pairs(onoma.match(left, right, method=method, **review_options)) == make_true_pairs(range(60))
    assert get_id_pairs(onoma.match(left, right)) < make_true_pairs(range(60))


@pytest.mark.parametrize("method", ["default", "wmd"])
def test_reviews_match_sources_with_duplicates(make_records, make_reviews, method):
    right = pd.concat([make_reviews(range(30), "r"), make_reviews(range(5), "s")])
    tables = make_records(range(30), "l")[["id"]], right[["id"]].drop_duplicates()
    result = onoma.match(*tables, reviews=[make_reviews(range(30), "l"), right], method=method, duplicates="both")
    assert get_id_pairs(result) == make_true_pairs(range(30)) | make_true_pairs(range(5), right="s")


def test_distance_threshold_is_learned_from_labels(make_records, make_reviews, tmp_path):
    tables = make_records(range(30), "l")[["id"]], make_records(range(10, 40), "r")[["id"]]
    options = {
        "left_reviews": make_reviews(range(30), "l"),
        "right_reviews": make_reviews(range(10, 40), "r"),
        "method": "wmd",
    }
    labels = pd.DataFrame([(f"l{n}", f"r{n + shift}", not shift) for n in range(10, 20) for shift in (0, 1)])
    model = onoma.train_match(*tables, labels=labels.set_axis(["left_id", "right_id", "match"], axis=1), **options)
    model.save(tmp_path / "model")
    result = onoma.match(*tables, model=tmp_path / "model", **options)
    assert get_id_pairs(result) == make_true_pairs(range(10, 30)) and (1 / result.score - 1).max() < model.distance


def test_labels_override_scores_and_are_not_queried_again(make_records):
    left, right = make_records(range(100), "l"), make_records(range(50, 150), "r", 0.2)
    labels = pd.DataFrame(
        {"left_id": ["l60", "l1", "l2"], "right_id": ["r60", "r149", "r148"], "match": ["no", "YES", ""]}
    )
    assert get_id_pairs(onoma.match(left, right, labels=labels)) == make_true_pairs(range(50, 100)) - make_true_pairs(
        [60]
    ) | {("l1", "r149")}
    queries = onoma.match(left, right, ask=5)
    assert len(queries) == 5 and queries.match.isna().all() and {"left_a", "right_a"} < set(queries.columns)
    assert not get_id_pairs(queries) & get_id_pairs(onoma.match(left, right, ask=5, labels=queries.assign(match="no")))


def test_command_writes_pairs_and_clusters_trains_and_evaluates(run_command, examples, tmp_path):
    tables = examples / "cafes.csv", examples / "listings.csv"
    run_command("train", "match", *tables, "--labels", examples / "pair-answers.csv", "-o", "model")
    run_command("match", *tables, "--model", "model", "-o", "pairs.csv", "--clusters", "entities.csv")
    assert len(pd.read_csv(tmp_path / "entities.csv").entity.unique()) == 7
    assert '"f1":1.0' in run_command("evaluate", "match", examples / "pair-answers.csv", "pairs.csv").stdout
    assert (
        "do not share"
        in run_command("match", examples / "films.csv", "--id-column", "name", "--model", "model", status=1).stderr
    )


@pytest.mark.parametrize(
    ("records", "reviews", "message"),
    [
        ("id,name\n", None, "has no records"),
        ("id,name\n1,a\n2,b\n1,c\n", None, "line 4: the id '1' is on line 2 too"),
        ("id,name\n1,a\n,b\n", None, "line 3: id is empty"),
        ("id,name\n1,\n2,\n", None, "nothing to compare"),
        ("id\n1\n2\n", "id,text\n1,good\n9,bad\n", "line 3: the id '9' is not in"),
        ("id\n1\n2\n", "id,body\n1,good\n", "no column 'text'"),
    ],
)
def test_invalid_table_raises_input_error(tmp_path, records, reviews, message):
    (tmp_path / "records.csv").write_text(records)
    (tmp_path / "reviews.csv").write_text(reviews or "")
    with pytest.raises(onoma.InputError, match=message):
        onoma.match(tmp_path / "records.csv", left_reviews=reviews and tmp_path / "reviews.csv")


@pytest.mark.parametrize("values", [["x"], ["!", "?"], ["1", "2"], ["same", "same"], ["a", None]])
def test_degenerate_tables_are_accepted(values):
    table = pd.DataFrame({"id": range(len(values)), "value": values, "empty": None})
    texts = table[["id"]].assign(text=values)
    for tables in ([table], [table, table]):
        assert len(onoma.match(*tables, clusters=True)) == len(values) * len(tables)
        assert len(onoma.match(*tables, reviews=[texts] * len(tables), ask=1)) <= 1


def test_spreadsheet_serial_dates_match_formatted_dates(examples):
    cafes = pd.read_csv(examples / "cafes.csv", dtype=str)
    days = (pd.to_datetime(cafes.opened) - pd.Timestamp("1899-12-30")).dt.days
    results = [onoma.match(table, examples / "listings.csv") for table in (cafes, cafes.assign(opened=days))]
    assert results[0].equals(results[1])


def test_gold_table_without_labels_is_rejected(examples):
    queries = onoma.match(examples / "cafes.csv", examples / "listings.csv", ask=2)
    with pytest.raises(onoma.InputError, match="contains no labels"):
        onoma.evaluate("match", queries, queries)
