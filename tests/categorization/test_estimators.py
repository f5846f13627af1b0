"""`Categorizer` and `Tagger`, through the API, the command and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import onoma

pytestmark = pytest.mark.kernels

# The family name and the products of each store kind.
STORE_KINDS = {
    "bakery": ("Bread", "baguette croissant brioche sourdough muffin bagel"),
    "flowers": ("Flowers", "roses tulips orchid lilies bouquet daisies"),
    "alcohol": ("Beers", "lager stout cider porter pilsner whisky"),
}
THESAURUS = pd.DataFrame({"category": list(STORE_KINDS), "keyword": ["bread", "flower", "beer"]})


@pytest.fixture(scope="module")
def sales():
    """Thirty stores of one kind each. The last ten have an uninformative family name."""
    rng, rows = np.random.default_rng(0), []
    for store in range(30):
        kind, (family, products) = list(STORE_KINDS.items())[store % 3]
        for product in rng.choice(products.split(), 4, replace=False):
            rows.append((f"s{store}", f"{product} {rng.integers(99)}", family if store < 20 else "Misc", kind))
    return pd.DataFrame(rows, columns=["store", "product", "family", "kind"])


@pytest.fixture(scope="module")
def activities(sales):
    return sales[["store", "kind"]].drop_duplicates().rename(columns={"kind": "activity"})


def test_the_example_is_categorized_without_labels_and_has_reasons(examples):
    result = onoma.categorize(pd.read_csv(examples / "sales.csv"), examples / "thesaurus.csv")
    expected = ["bakery"] * 7 + ["soft drinks"] * 2 + ["alcohol"] + ["soft drinks"] * 3 + ["alcohol"] + ["flowers"] * 4
    assert result.category.tolist() == expected
    reasons = result.set_index("product").reason
    assert reasons["Baguette"] == "keyword 'bread' in its family"
    assert reasons["BAGUETTES"] == "keyword 'bread' in its family in other stores"
    assert reasons["Almond croissant"] in ("the word 'almond'", "the word 'croissant'")


def test_labels_override_predictions_and_train_without_a_thesaurus(sales):
    labels = sales[:40].rename(columns={"kind": "category"})
    labels.loc[0, "category"] = "odd"
    unmatched_label = pd.DataFrame({"product": ["claw hammer"], "category": ["tools"]})
    result = onoma.categorize(sales, labels=pd.concat([labels, unmatched_label]))
    assert result.category.tolist() == ["odd", *sales.kind[1:]]
    assert result.reason[0] == "label"


def test_rows_without_words_or_below_the_threshold_are_unknown(sales):
    rows = pd.concat([sales, pd.DataFrame({"store": ["new", "newer"], "product": ["?", "qzx"]})], ignore_index=True)
    result = onoma.categorize(rows, THESAURUS, threshold=0.9)[-2:]
    assert result.category.tolist() == ["unknown"] * 2
    assert result.reason.str.startswith(("no words", "perhaps")).all()


@pytest.mark.parametrize("method", ["default", "thesaurus"])
def test_a_saved_categorizer_applies_to_new_sales(sales, tmp_path, method):
    categorizer = onoma.train_categorize(sales[:80], THESAURUS, output=tmp_path / "model", method=method)
    new_sales = sales[70:].reset_index(drop=True)
    result = onoma.categorize(new_sales, model=tmp_path / "model")
    assert result.equals(onoma.categorize(new_sales, model=pickle.loads(pickle.dumps(categorizer))))
    assert method == "thesaurus" or result.category.tolist() == new_sales.kind.tolist()
    with pytest.raises(onoma.InputError, match="`model` cannot be combined with `thesaurus`"):
        onoma.categorize(new_sales, THESAURUS, model=categorizer)


def test_a_fitted_model_keeps_its_threshold_unless_one_is_passed(sales):
    categorizer = onoma.train_categorize(sales, THESAURUS, threshold=1)
    assert (onoma.categorize(sales, model=categorizer).category == "unknown").any()
    assert not (onoma.categorize(sales, model=categorizer, threshold=0).category == "unknown").any()
    assert categorizer.threshold == 1


def test_changed_word_vectors_are_rejected(sales, tmp_path):
    (tmp_path / "vectors.txt").write_text("the 1 0\nbread 0 1\n")
    onoma.train_categorize(sales, THESAURUS, output=tmp_path / "model", vectors=tmp_path / "vectors.txt")
    (tmp_path / "vectors.txt").write_text("the 2 0\nbread 0 1\n")
    with pytest.raises(onoma.StoreError, match="have changed"):
        onoma.Categorizer.load(tmp_path / "model")


@pytest.mark.parametrize("field", ["class_prior", "evidence_weights", "label_keys"])
def test_a_categorizer_with_a_truncated_array_is_rejected_on_load(sales, tmp_path, field):
    categorizer = onoma.Categorizer().fit(sales, sales.kind)
    categorizer.model_ = categorizer.model_._replace(**{field: getattr(categorizer.model_, field)[:-1]})
    categorizer.save(tmp_path / "model")
    with pytest.raises(onoma.StoreError, match="expected"):
        onoma.Categorizer.load(tmp_path / "model")


def test_a_categorizer_with_a_label_out_of_range_is_rejected_on_load(sales, tmp_path):
    categorizer = onoma.Categorizer().fit(sales, sales.kind)
    categorizer.model_.label_categories[0] = len(STORE_KINDS)
    categorizer.save(tmp_path / "model")
    with pytest.raises(onoma.StoreError, match="beyond the 3 that exist"):
        onoma.Categorizer.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("method", "field"), [("default", "word_weights"), ("default", "embedding_weights"), ("pivot", "feature_matrix")]
)
def test_a_tagger_with_a_truncated_array_is_rejected_on_load(sales, activities, tmp_path, method, field):
    tagger = onoma.train_tag(sales, activities, method=method)
    tagger.model_ = tagger.model_._replace(**{field: getattr(tagger.model_, field)[:-1]})
    tagger.save(tmp_path / "model")
    with pytest.raises(onoma.StoreError, match=field):
        onoma.Tagger.load(tmp_path / "model")


def test_the_categorizer_supports_clone_pipeline_and_grid_search(sales):
    drop_target = FunctionTransformer(lambda rows: rows.drop(columns="kind"))
    pipeline = make_pipeline(drop_target, clone(onoma.Categorizer(THESAURUS)))
    search = GridSearchCV(pipeline, {"categorizer__method": ["thesaurus", "default"]}, cv=2).fit(sales, sales.kind)
    assert search.best_params_ == {"categorizer__method": "default"}
    assert search.best_score_ == 1


def test_the_tagger_supports_grid_search_and_pickling(sales):
    stores = [rows for _, rows in sales.groupby("store", sort=False)]
    search = GridSearchCV(onoma.Tagger(THESAURUS), {"method": ["thesaurus", "default"]}, cv=2)
    search.fit(stores, [[rows.kind.iloc[0]] for rows in stores])
    assert search.best_score_ == 1
    assert pickle.loads(pickle.dumps(search.best_estimator_)).predict(stores[:1]) == [["bakery"]]


def test_suggestions_extend_the_thesaurus(sales):
    extended = onoma.categorize(sales, THESAURUS, suggest=True)
    assert extended.keyword[:3].tolist() == THESAURUS.keyword.tolist()
    assert len(extended) > 10
    for row in extended[3:].itertuples():
        assert row.keyword in STORE_KINDS[row.category][1]
        assert row.keyword in row.examples
    assert onoma.categorize(sales, extended).reason.str.startswith("keyword").mean() > 0.9


def test_product_queries_serve_as_labels_and_are_not_repeated(sales):
    queries = onoma.categorize(sales, THESAURUS, ask=5)
    assert len(queries) == 5
    assert queries.category.isna().all()
    assert (queries.family == "Misc").all()
    next_queries = onoma.categorize(sales, THESAURUS, labels=queries.assign(category=queries.suggestion), ask=200)
    assert not set(next_queries["product"]) & set(queries["product"])


def test_store_queries_serve_as_labels_and_are_not_repeated(sales):
    queries = onoma.tag(sales, ask=3)
    labels = queries.assign(activity=sales.groupby("store").kind.first()[queries.store].tolist())
    assert set(labels.activity) == set(STORE_KINDS)
    assert not set(onoma.tag(sales, labels, ask=9).store) & set(queries.store)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "pivot", "classifier": "svm"},
        {"method": "minhash", "select": True},
        {"method": "thesaurus", "classifier": "svm", "select": True, "search": True},
    ],
)
def test_every_method_tags_stores_after_saving_and_loading(sales, activities, tmp_path, options):
    labels = pd.concat([activities[:12], activities[:12].assign(activity="shop")])  # Every labelled store is a shop.
    onoma.train_tag(sales, labels, thesaurus=THESAURUS, output=tmp_path / "model", **options)
    tags = onoma.tag(sales, model=tmp_path / "model").query("activity != 'shop'")
    assert onoma.evaluate("tag", activities[:20] if options else activities, tags).accuracy == 1
    assert all(row.products.split()[0] in STORE_KINDS[row.activity][1] for row in tags[:20].itertuples())


def test_the_commands_write_rows_pivot_and_tags(run_command, examples, tmp_path):
    arguments = examples / "sales.csv", "--thesaurus", examples / "thesaurus.csv"
    run_command("categorize", *arguments, "-o", "rows.xlsx", "--pivot", "pivot.csv")
    assert pd.read_csv(tmp_path / "pivot.csv").flowers.tolist() == [0, 0, 0, 0, 390, 82]
    assert '"accuracy":1.0' in run_command("evaluate", "categorize", "rows.xlsx", "rows.xlsx").stdout
    run_command("tag", *arguments, "--labels", examples / "activities.csv", "-o", "tags.csv")
    tags = pd.read_csv(tmp_path / "tags.csv").groupby("store").activity.agg(set)
    assert tags[["s2", "s4", "s6"]].tolist() == [{"bakery"}, {"bar", "cafe"}, {"florist"}]
    assert "No store is labelled. Pass --labels" in run_command("tag", *arguments, status=1).stderr


def test_without_families_the_thesaurus_method_tags_but_does_not_categorize(sales):
    rows = sales.drop(columns="family").assign(product=sales.family)
    labels = sales[["store", "kind"]][:48].rename(columns={"kind": "activity"})
    with pytest.raises(onoma.InputError, match="no column 'family'"):
        onoma.categorize(rows, THESAURUS, method="thesaurus")
    tags = onoma.tag(rows, labels, thesaurus=THESAURUS, method="thesaurus")
    assert tags.activity[:20].tolist() == sales.kind[:80:4].tolist()


@pytest.mark.parametrize(("task", "column"), [("tag", "activity"), ("categorize", "category")])
def test_evaluation_ignores_the_unicode_normalization_form(task, column):
    gold, predicted = (
        pd.DataFrame({"store": [text], "product": [text], column: [text]}) for text in ("cafe\u0301", "café")
    )
    assert onoma.evaluate(task, gold, predicted).accuracy == 1


def test_custom_headers_are_read_and_preserved(sales, run_command, tmp_path):
    renamed = sales.rename(columns={"store": "Shop", "product": "Item"})
    renamed.to_csv(tmp_path / "sales.csv", index=False)
    renamed[:40].to_csv(tmp_path / "labels.csv", index=False)
    assert "--column store=HEADER" in run_command("categorize", "sales.csv", status=1).stderr
    column_options = "--column store=shop --column product=Item --column category=kind".split()
    run_command("categorize", "sales.csv", "--labels", "labels.csv", *column_options, "-o", "result.csv")
    result = pd.read_csv(tmp_path / "result.csv")
    assert result[renamed.columns].equals(renamed)
    assert result.category.equals(renamed.kind)


def test_an_unfitted_estimator_and_an_unknown_parameter_raise_input_error(sales):
    with pytest.raises(onoma.InputError, match="Call `fit` first"):
        onoma.Tagger().predict(sales)
    with pytest.raises(onoma.InputError, match="Choose one of"):
        onoma.Categorizer().set_params(colour="red")


def test_a_data_frame_keeps_its_index_and_dtypes(sales):
    rows = sales[::-2].astype({"family": "category"}).assign(score=1)
    result = onoma.categorize(rows, THESAURUS)
    assert result.drop(columns=["category", "score", "reason"]).equals(rows.rename(columns={"score": "original_score"}))
    assert (result.category.astype(str) == rows.kind).mean() > 0.9
