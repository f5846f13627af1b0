"""`onoma match` and `onoma train match`."""

from typing import Annotated

from typer import Argument, Context, Option

from onoma import defaults
from onoma.cli import options
from onoma.errors import InputError
from onoma.progress import log_message

Left = Annotated[str, Argument(metavar="LEFT", help="A table of records with an id column.")]
Right = Annotated[
    str | None, Argument(metavar="RIGHT", help="The table to link it to. Without one, LEFT is deduplicated.")
]
Reviews = Annotated[str | None, Option(metavar="TABLE", help="The reviews of that table: an id and a text per row.")]
Duplicates = Annotated[str, Option(metavar="auto|none|left|right|both", help="Which table may contain duplicates.")]
Labels = Annotated[
    list[str] | None, Option(metavar="TABLE", help="Labelled pairs: left_id, right_id and match. Repeatable.")
]
Method = Annotated[str, Option(metavar="M", help="default, or the paper's wmd, euclidean or jaccard.")]
Weights = Annotated[str, Option(metavar="nt|lt|nd|binary", help="wmd and euclidean: the weighting of review words.")]
TopWords = Annotated[int, Option(metavar="N", help="wmd: the number of words kept per record.")]
MinCount = Annotated[int, Option(metavar="N", help="The paper's methods: the minimum count of a review word.")]

_METHODS_BY_OPTION = {
    "top_words": ("wmd",),
    "vectors": ("wmd",),
    "weights": ("wmd", "euclidean"),
    "min_count": ("wmd", "euclidean", "jaccard"),
}


def run_match(
    context: Context,
    left: Left,
    right: Right = None,
    output: options.Output = None,
    left_reviews: Reviews = None,
    right_reviews: Reviews = None,
    duplicates: Duplicates = defaults.MATCH_DUPLICATES,
    clusters: Annotated[str | None, Option(metavar="FILE", help="Also write an entity id for every record.")] = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help=f"The minimum score of a pair. [default: {defaults.MATCH_THRESHOLD}]")
    ] = None,
    labels: Labels = None,
    ask: options.Ask = None,
    model: options.ModelDirectory = None,
    method: Method = defaults.METHOD,
    weights: Weights = defaults.MATCH_WEIGHTS,
    top_words: TopWords = defaults.MATCH_TOP_WORDS,
    min_count: MinCount = defaults.MATCH_MIN_COUNT,
    vectors: options.Vectors = defaults.VECTORS,
    workers: options.Workers = defaults.WORKERS,
    cluster: options.Cluster = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = defaults.TEXT_COLUMN,
    id_column: options.IdColumn = defaults.ID_COLUMN,
) -> None:
    """Find the rows that refer to the same entity, within one table or across two."""
    from onoma.api.matching import match_files
    from onoma.api.output import check_outputs
    from onoma.cli.output import output_table, prepare_table_output

    options.warn_unused_options(context, _METHODS_BY_OPTION)
    if ask is not None and clusters:
        raise InputError("--ask writes queries instead of results. Pass --ask or --clusters, not both.")
    check_outputs(
        [output, clusters], [left, right, left_reviews, right_reviews], labels=labels, is_query=ask is not None
    )
    ask, write_output = prepare_table_output(output, ask, "match")
    result = match_files(
        left,
        right,
        left_reviews=left_reviews,
        right_reviews=right_reviews,
        labels=labels,
        ask=ask,
        clusters=bool(clusters),
        method=method,
        duplicates=duplicates,
        threshold=threshold,
        model=model,
        weights=weights,
        top_words=top_words,
        min_count=min_count,
        vectors=vectors,
        workers=workers,
        cluster=cluster,
        encoding=encoding,
        id_column=id_column,
        text_column=text_column,
    )
    if result.clusters is not None:
        output_table(result.clusters, clusters)
    if output or clusters != "-":
        write_output(result.pairs)
    if result.summary:
        log_message(result.summary)


def run_train_match(
    context: Context,
    left: Left,
    output: options.ModelOutput,
    right: Right = None,
    left_reviews: Reviews = None,
    right_reviews: Reviews = None,
    duplicates: Duplicates = defaults.MATCH_DUPLICATES,
    labels: Labels = None,
    method: Method = defaults.METHOD,
    weights: Weights = defaults.MATCH_WEIGHTS,
    top_words: TopWords = defaults.MATCH_TOP_WORDS,
    min_count: MinCount = defaults.MATCH_MIN_COUNT,
    vectors: options.Vectors = defaults.VECTORS,
    workers: options.Workers = defaults.WORKERS,
    cluster: options.Cluster = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = defaults.TEXT_COLUMN,
    id_column: options.IdColumn = defaults.ID_COLUMN,
) -> None:
    """Train a match model on these tables and labels, for other tables with the same columns."""
    from onoma.api.matching import train_match

    options.warn_unused_options(context, _METHODS_BY_OPTION)
    train_match(
        left,
        right,
        output=output,
        left_reviews=left_reviews,
        right_reviews=right_reviews,
        labels=labels,
        method=method,
        duplicates=duplicates,
        weights=weights,
        top_words=top_words,
        min_count=min_count,
        vectors=vectors,
        workers=workers,
        cluster=cluster,
        encoding=encoding,
        id_column=id_column,
        text_column=text_column,
    )
    options.log_saved_model("match", output)
