"""The functions behind `onoma match` and `onoma train match`."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict, Unpack, overload

import pyarrow as pa
import pyarrow.compute as pc

from onoma import defaults
from onoma.errors import InputError, format_list
from onoma.io.artifacts import save_if_requested
from onoma.io.dataframes import (
    DataFrame,
    Frame,
    TableSource,
    TableSources,
    convert_like,
    get_index_labels,
    is_identified_by_index,
)
from onoma.io.streams import Location
from onoma.matching.matcher import Matcher
from onoma.matching.model import MatchModel


class _MatcherOptions(TypedDict, total=False):
    """The parameters of `Matcher`."""

    method: str
    duplicates: str
    threshold: float | None
    model: MatchModel | Location | None
    weights: str
    top_words: int
    min_count: int
    vectors: Location
    workers: int
    cluster: str | None
    encoding: str | None
    id_column: str
    text_column: str


class _MatchOptions(_MatcherOptions, total=False):
    """The keyword parameters of `match`, none of which affects its return type."""

    left_reviews: TableSource | None
    right_reviews: TableSource | None
    reviews: Sequence[TableSource | None]
    labels: TableSources | None
    ask: int | None
    clusters: bool


@overload
def match(table: Frame, /, *tables: TableSource, **options: Unpack[_MatchOptions]) -> Frame: ...
@overload
def match(table: Location, /, *tables: TableSource, **options: Unpack[_MatchOptions]) -> pa.Table: ...
def match(
    *tables: TableSource,
    left_reviews: TableSource | None = None,
    right_reviews: TableSource | None = None,
    reviews: Sequence[TableSource | None] = (),
    labels: TableSources | None = None,
    ask: int | None = None,
    clusters: bool = False,
    method: str = defaults.METHOD,
    duplicates: str = defaults.MATCH_DUPLICATES,
    threshold: float | None = None,
    model: MatchModel | Location | None = None,
    weights: str = defaults.MATCH_WEIGHTS,
    top_words: int = defaults.MATCH_TOP_WORDS,
    min_count: int = defaults.MATCH_MIN_COUNT,
    vectors: Location = defaults.VECTORS,
    workers: int = defaults.WORKERS,
    cluster: str | None = None,
    encoding: str | None = None,
    id_column: str = defaults.ID_COLUMN,
    text_column: str = defaults.TEXT_COLUMN,
) -> DataFrame:
    """Find the rows that refer to the same entity, within one table or across several.

    Args:
        *tables: Paths, or pandas, Polars or Arrow tables. A single table is deduplicated.
        left_reviews: The reviews of the first table: a table with an id and a text per row.
        right_reviews: The reviews of the second table.
        reviews: A table of reviews, or None, for each of `tables`. It replaces `left_reviews` and `right_reviews`.
        labels: A table with the columns `left_id`, `right_id` and `match`, or a list of such tables.
        ask: Return this many pairs, chosen for labelling, instead of results.
        clusters: Return the entity of every row instead of pairs.
        method: 'default', or the paper's 'wmd', 'euclidean' or 'jaccard', which require reviews.
        duplicates: Which of two tables may contain duplicates: 'none', 'left', 'right' or 'both'. 'auto' estimates it.
        threshold: The minimum score of a pair, from 0 to 1. The default is 0.5; the paper's methods learn theirs.
        model: A model from `train_match`, or its directory.
        weights: The term weighting of 'wmd' and 'euclidean': 'nt', 'lt', 'nd' or 'binary'.
        top_words: The number of words per record that 'wmd' keeps, from 1 to 1000.
        min_count: The paper's methods drop review words that occur less often.
        vectors: The word vectors of 'wmd': a word2vec or GloVe file, or a model2vec directory or hub name.
            'train' trains them on the reviews.
        workers: The number of worker threads. It does not affect the result.
        cluster: The address of a Dask scheduler to run on.
        encoding: The encoding of input files. The default is to detect it.
        id_column: The column that holds the record id, in tables and reviews.
        text_column: The column that holds the text of a review.

    Returns:
        A table of the first table's type, or an Arrow table for a path. It has a row per pair, with `left_id`,
        `right_id`, `score` and the evidence columns, in the order of the left and then the right table. With
        `clusters` it has the `table`, `id` and `entity` of every input row. The ids of a pandas frame
        without an id column are its index labels.

    Raises:
        InputError: A table or parameter is invalid.
        StoreError: The model cannot be loaded.

    Examples:
        >>> pair = onoma.match("examples/cafes.csv", "examples/listings.csv").to_pylist()[0]
        >>> pair["left_id"], pair["right_id"], pair["clash"]
        ('001', 'd', 'phone/Tel')
    """
    matcher = Matcher(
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
    if not isinstance(reviews, list | tuple) or (reviews and (left_reviews is not None or right_reviews is not None)):
        raise InputError("Pass either `left_reviews` and `right_reviews`, or `reviews` as a list with one per table.")
    reviews = reviews or (left_reviews, right_reviews)
    if ask is None:
        matches = matcher.match(*tables, reviews=reviews, labels=labels)
        result = matches.clusters if clusters else matches.pairs
    elif clusters:
        raise InputError("`ask` returns queries instead of results. Pass `ask` or `clusters`, not both.")
    else:
        result = matcher.ask(*tables, count=ask, reviews=reviews, labels=labels)
    return convert_like(_restore_index_labels(result, tables, id_column), tables[0])


def _restore_index_labels(result: pa.Table, tables: Sequence[TableSource], id_column: str) -> pa.Table:
    """Convert the ids that came from pandas indexes back from text, so that they join on those indexes."""
    is_pair = len(tables) <= 2
    sources = {
        "left_id": tables[:1] if is_pair else tables,
        "right_id": tables[-1:] if is_pair else tables,
        "id": tables,
    }
    for column, frames in sources.items():
        if column in result.column_names and all(is_identified_by_index(frame, id_column) for frame in frames):
            labels = {str(label): label for frame in frames for label in get_index_labels(frame) or ()}
            if len(set(map(type, labels.values()))) == 1 and not isinstance(next(iter(labels.values())), tuple):
                ids = pa.array(list(labels.values())).take(pc.index_in(result[column], pa.array(list(labels))))
                result = result.set_column(result.column_names.index(column), column, ids)
    return result


class MatchOutput(NamedTuple):
    """The tables and the message that the command outputs."""

    pairs: pa.Table
    clusters: pa.Table | None = None
    summary: str | None = None


def match_files(
    left: Location,
    right: Location | None,
    *,
    left_reviews: Location | None,
    right_reviews: Location | None,
    labels: TableSources | None,
    ask: int | None,
    clusters: bool,
    **options: Unpack[_MatcherOptions],
) -> MatchOutput:
    """Return the output of the command, which can have both pairs and `clusters`. With `ask`, pairs are queries."""
    matcher = Matcher(**options)
    tables, reviews = [left] if right is None else [left, right], (left_reviews, right_reviews)
    if ask is not None:
        return MatchOutput(matcher.ask(*tables, count=ask, reviews=reviews, labels=labels))
    matches = matcher.match(*tables, reviews=reviews, labels=labels)
    compared = [*(["reviews"] if "shared_words" in matches.pairs.column_names else []), *matches.fields]
    summary = f"{len(matches.pairs):,} pair(s). Compared: {format_list(compared) or 'nothing'}."
    if right is not None and matcher.duplicates == "auto":
        summary += f" Duplicates: {matches.duplicates}."
    return MatchOutput(matches.pairs, matches.clusters if clusters else None, summary)


def train_match(
    left: TableSource,
    right: TableSource | None = None,
    *,
    output: Location | None = None,
    left_reviews: TableSource | None = None,
    right_reviews: TableSource | None = None,
    labels: TableSources | None = None,
    method: str = defaults.METHOD,
    duplicates: str = defaults.MATCH_DUPLICATES,
    threshold: float | None = None,
    model: MatchModel | Location | None = None,
    weights: str = defaults.MATCH_WEIGHTS,
    top_words: int = defaults.MATCH_TOP_WORDS,
    min_count: int = defaults.MATCH_MIN_COUNT,
    vectors: Location = defaults.VECTORS,
    workers: int = defaults.WORKERS,
    cluster: str | None = None,
    encoding: str | None = None,
    id_column: str = defaults.ID_COLUMN,
    text_column: str = defaults.TEXT_COLUMN,
) -> MatchModel:
    """Train a match model on these tables and labels, for other tables with the same columns.

    Args:
        left: A path, or a pandas, Polars or Arrow table.
        right: The table to link it to. Without one, `left` is deduplicated.
        output: The directory to save the model to. By default it is not saved.
        left_reviews: The reviews of `left`: a table with an id and a text per row.
        right_reviews: The reviews of `right`.
        labels: A table with the columns `left_id`, `right_id` and `match`. Without it the model is self-trained.
        method: 'default', or the paper's 'wmd', 'euclidean' or 'jaccard', which require reviews.
        duplicates: Which of two tables may contain duplicates: 'none', 'left', 'right' or 'both'. 'auto' estimates it.
        threshold: The minimum score of a pair. Only the paper's methods on reviews alone store it in the model.
        model: The model to start from, or its directory.
        weights: The term weighting of 'wmd' and 'euclidean': 'nt', 'lt', 'nd' or 'binary'.
        top_words: The number of words per record that 'wmd' keeps, from 1 to 1000.
        min_count: The paper's methods drop review words that occur less often.
        vectors: The word vectors of 'wmd', as for `match`.
        workers: The number of worker threads. It does not affect the result.
        cluster: The address of a Dask scheduler to run on.
        encoding: The encoding of input files. The default is to detect it.
        id_column: The column that holds the record id, in tables and reviews.
        text_column: The column that holds the text of a review.

    Returns:
        The model, for the `model` parameter of `match` and `Matcher`.

    Raises:
        InputError: A table or parameter is invalid.
        OutputError: The model cannot be saved to `output`.
        StoreError: The initial model cannot be loaded.

    Examples:
        >>> tables = "examples/cafes.csv", "examples/listings.csv"
        >>> model = onoma.train_match(*tables, labels="examples/pair-answers.csv")
        >>> len(onoma.match(*tables, model=model))
        5
    """
    matcher = Matcher(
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
    tables = [left] if right is None else [left, right]
    matches = matcher.match(*tables, reviews=(left_reviews, right_reviews), labels=labels)
    return save_if_requested(matches.model, output)
