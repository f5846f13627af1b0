"""`onoma categorize`, `onoma tag`, and their `train` commands."""

from typing import Annotated

from typer import Argument, Context, Option

from onoma import defaults
from onoma.cli import options

Sales = Annotated[
    str, Argument(metavar="SALES", help="A table with store and product, and optionally family and other columns.")
]
Thesaurus = Annotated[str | None, Option(metavar="TABLE", help="A table with category and keyword.")]
Families = Annotated[str | None, Option(metavar="TABLE", help="A table of families with a fixed category.")]
RowLabels = Annotated[
    list[str] | None, Option(metavar="TABLE", help="A table of sales rows with their category. Repeatable.")
]
StoreLabels = Annotated[list[str] | None, Option(metavar="TABLE", help="A table with store and activity. Repeatable.")]
CategorizeMethod = Annotated[str, Option(metavar="M", help="default, or the paper's thesaurus.")]
TagMethod = Annotated[str, Option(metavar="M", help="default, or the paper's pivot, minhash or thesaurus.")]
SettleBy = Annotated[str, Option(metavar="COLUMN", help="The column that resolves ambiguous keywords.")]
StopWords = Annotated[
    list[str] | None,
    Option("--stop-word", metavar="WORD", help="The paper's methods: an additional stop word. Repeatable."),
]
Classifier = Annotated[str, Option(metavar="forest|svm", help="The paper's methods: the classifier.")]
Select = Annotated[bool, Option("--select", help="The paper's methods: select features with boosted trees.")]
Search = Annotated[bool, Option("--search", help="The paper's methods: choose hyperparameters by grid search.")]
Pivot = Annotated[
    str | None,
    Option(metavar="FILE", help="Write the quantities by store and category. The rows are then written only with -o."),
]
Suggest = Annotated[bool, Option("--suggest", help="Write the thesaurus with suggested keywords, not results.")]
CategorizeThreshold = Annotated[float, Option(metavar="P", help="Rows with a lower score get the category unknown.")]

_CATEGORIZE_METHODS_BY_OPTION = {"vectors": ("default",), "stop_words": ("thesaurus",)}
_TAG_METHODS_BY_OPTION = {
    "classifier": ("pivot", "minhash", "thesaurus"),
    "select": ("pivot", "minhash", "thesaurus"),
    "search": ("pivot", "minhash", "thesaurus"),
    "stop_words": ("pivot", "thesaurus"),
    "vectors": ("default",),
}


def run_categorize(
    context: Context,
    sales: Sales,
    thesaurus: Thesaurus = None,
    labels: RowLabels = None,
    output: options.Output = None,
    pivot: Pivot = None,
    families: Families = None,
    threshold: CategorizeThreshold = defaults.CATEGORIZE_THRESHOLD,
    suggest: Suggest = False,
    ask: options.Ask = None,
    model: options.ModelDirectory = None,
    method: CategorizeMethod = defaults.METHOD,
    settle_by: SettleBy = defaults.SETTLE_BY,
    stop_words: StopWords = None,
    vectors: options.Vectors = defaults.VECTORS,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
) -> None:
    """Assign a category to every product in a table of sales."""
    column_mapping = options.parse_column_mapping(columns)
    options.warn_unused_options(context, _CATEGORIZE_METHODS_BY_OPTION)
    from onoma.api.categorization import compute_categorization
    from onoma.api.output import check_outputs
    from onoma.cli.output import output_table, prepare_table_output

    check_outputs([output, pivot], [sales, thesaurus, families], labels=labels, is_query=ask is not None)
    ask, write_output = prepare_table_output(output, ask, "category")
    result = compute_categorization(
        sales,
        thesaurus,
        labels=labels,
        families=families,
        model=model,
        method=method,
        threshold=threshold,
        pivot=bool(pivot),
        suggest=suggest,
        ask=ask,
        settle_by=settle_by,
        stop_words=tuple(stop_words or ()),
        vectors=vectors,
        columns=column_mapping,
        encoding=encoding,
    )
    if suggest or ask is not None:
        write_output(result)
        return
    if pivot:
        output_table(result.pivot, pivot)
    if output or not pivot:
        write_output(result.rows)


def run_tag(
    context: Context,
    sales: Sales,
    labels: StoreLabels = None,
    thesaurus: Thesaurus = None,
    output: options.Output = None,
    families: Families = None,
    threshold: Annotated[float, Option(metavar="P", help="The minimum score of a tag.")] = defaults.TAG_THRESHOLD,
    ask: options.Ask = None,
    model: options.ModelDirectory = None,
    method: TagMethod = defaults.METHOD,
    classifier: Classifier = defaults.TAG_CLASSIFIER,
    select: Select = False,
    search: Search = False,
    settle_by: SettleBy = defaults.SETTLE_BY,
    stop_words: StopWords = None,
    vectors: options.Vectors = defaults.VECTORS,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
) -> None:
    """Predict the activities of every store from its sales."""
    column_mapping = options.parse_column_mapping(columns)
    options.warn_unused_options(context, _TAG_METHODS_BY_OPTION)
    from onoma.api.categorization import tag
    from onoma.api.output import check_outputs
    from onoma.cli.output import prepare_table_output

    check_outputs([output], [sales, thesaurus, families], labels=labels, is_query=ask is not None)
    ask, write_output = prepare_table_output(output, ask, "activity")
    table = tag(
        sales,
        labels,
        thesaurus=thesaurus,
        families=families,
        model=model,
        method=method,
        threshold=threshold,
        ask=ask,
        classifier=classifier,
        select=select,
        search=search,
        settle_by=settle_by,
        stop_words=tuple(stop_words or ()),
        vectors=vectors,
        columns=column_mapping,
        encoding=encoding,
    )
    write_output(table)


def run_train_categorize(
    context: Context,
    sales: Sales,
    output: options.ModelOutput,
    thesaurus: Thesaurus = None,
    labels: RowLabels = None,
    families: Families = None,
    method: CategorizeMethod = defaults.METHOD,
    settle_by: SettleBy = defaults.SETTLE_BY,
    stop_words: StopWords = None,
    vectors: options.Vectors = defaults.VECTORS,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
) -> None:
    """Fit a categorizer for use on later sales."""
    column_mapping = options.parse_column_mapping(columns)
    options.warn_unused_options(context, _CATEGORIZE_METHODS_BY_OPTION)
    from onoma.api.categorization import train_categorize

    train_categorize(
        sales,
        thesaurus,
        output=output,
        labels=labels,
        families=families,
        method=method,
        settle_by=settle_by,
        stop_words=tuple(stop_words or ()),
        vectors=vectors,
        columns=column_mapping,
        encoding=encoding,
    )
    options.log_saved_model("categorize", output)


def run_train_tag(
    context: Context,
    sales: Sales,
    output: options.ModelOutput,
    labels: StoreLabels = None,
    thesaurus: Thesaurus = None,
    families: Families = None,
    method: TagMethod = defaults.METHOD,
    classifier: Classifier = defaults.TAG_CLASSIFIER,
    select: Select = False,
    search: Search = False,
    settle_by: SettleBy = defaults.SETTLE_BY,
    stop_words: StopWords = None,
    vectors: options.Vectors = defaults.VECTORS,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
) -> None:
    """Fit a tagger for use on later sales."""
    column_mapping = options.parse_column_mapping(columns)
    options.warn_unused_options(context, _TAG_METHODS_BY_OPTION)
    from onoma.api.categorization import train_tag

    train_tag(
        sales,
        labels,
        output=output,
        thesaurus=thesaurus,
        families=families,
        method=method,
        classifier=classifier,
        select=select,
        search=search,
        settle_by=settle_by,
        stop_words=tuple(stop_words or ()),
        vectors=vectors,
        columns=column_mapping,
        encoding=encoding,
    )
    options.log_saved_model("tag", output)
