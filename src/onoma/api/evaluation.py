"""The function behind `onoma evaluate`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from onoma import defaults
from onoma.api.document_runner import DocumentSource, iterate_documents
from onoma.documents import UNANSWERED, Document
from onoma.errors import InputError, require_choice
from onoma.io.dataframes import TableSource
from onoma.io.document_input import ReadOptions
from onoma.io.streams import Location
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.kb.lookup import find_entity_rows
from onoma.metrics import (
    ClusterScores,
    GroupScores,
    LinkScores,
    PairScores,
    TagScores,
    pair_documents,
    score_clusters,
    score_groups,
    score_links,
    score_pairs,
    score_tags,
)

if TYPE_CHECKING:
    from onoma.io.tables import Table

Scores = LinkScores | GroupScores | PairScores | ClusterScores | TagScores

_DOCUMENT_TASKS = ("link", "extract", "disambiguate")
_LABEL_COLUMN_BY_TASK = {"match": "match", "categorize": "category", "tag": "activity"}
_COLUMNS = ("left_id", "right_id", "match", "id", "entity", "store", "product", "family", "category", "activity")
_MAX_REVERSED_RATIO = 0.05  # With more correct pairs in reverse order than this, pairs are taken to be unordered.


class _Options(TypedDict, total=False):
    """The keyword parameters of `evaluate`."""

    kb: KnowledgeBase | Location | None
    columns: Mapping[str, str] | None
    encoding: str | None
    text_column: str
    id_column: str


@overload
def evaluate(
    task: Literal["link", "extract"], gold: DocumentSource, predicted: DocumentSource, **options: Unpack[_Options]
) -> LinkScores: ...
@overload
def evaluate(
    task: Literal["disambiguate"], gold: DocumentSource, predicted: DocumentSource, **options: Unpack[_Options]
) -> GroupScores: ...
@overload
def evaluate(
    task: Literal["match"], gold: TableSource, predicted: TableSource, **options: Unpack[_Options]
) -> PairScores | ClusterScores: ...
@overload
def evaluate(
    task: Literal["categorize", "tag"], gold: TableSource, predicted: TableSource, **options: Unpack[_Options]
) -> TagScores: ...
@overload
def evaluate(task: str, gold: DocumentSource, predicted: DocumentSource, **options: Unpack[_Options]) -> Scores: ...
def evaluate(
    task: str,
    gold: DocumentSource,
    predicted: DocumentSource,
    *,
    kb: KnowledgeBase | Location | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    text_column: str = defaults.TEXT_COLUMN,
    id_column: str = defaults.ID_COLUMN,
) -> Scores:
    """Score a task's predictions against labels.

    Args:
        task: 'link', 'extract', 'disambiguate', 'match', 'categorize' or 'tag'.
        gold: The labels: documents or a table, as the task takes them, or their path.
        predicted: The task's output for the same input, or its path.
        kb: The knowledge base whose redirects count as their targets. For 'link' the default is the bundled one.
        columns: The tables' own headers by column name, as in `{"product": "Item"}`.
        encoding: The encoding of input files. The default is to detect it.
        text_column: The column or field of `gold` that holds the text.
        id_column: The column or field of `gold` that holds the document id.

    Returns:
        A dataclass whose fields are the task's metrics.

    Raises:
        InputError: The inputs are invalid, do not correspond to each other, or contain no labels.
        StoreError: The knowledge base cannot be loaded.

    Examples:
        >>> pairs = onoma.match("examples/cafes.csv", "examples/listings.csv")
        >>> onoma.evaluate("match", "examples/pair-answers.csv", pairs).recall
        1.0
    """
    require_choice("task", task, (*_DOCUMENT_TASKS, *_LABEL_COLUMN_BY_TASK))
    if task in _DOCUMENT_TASKS:
        pairs = pair_documents(
            iterate_documents(gold, ReadOptions(encoding, text_column, id_column), strings_are_paths=True),
            iterate_documents(predicted, ReadOptions(encoding), strings_are_paths=True),
        )
        return _evaluate_documents(task, pairs, kb)
    from onoma.io.table_input import apply_column_mapping, read_table

    sources = (apply_column_mapping(side, columns, _COLUMNS, encoding, if_present=True) for side in (gold, predicted))
    return _evaluate_tables(task, *(read_table(source, expected=_COLUMNS, encoding=encoding) for source in sources))


def _evaluate_documents(
    task: str, pairs: list[tuple[Document, Document]], kb: KnowledgeBase | Location | None
) -> LinkScores | GroupScores:
    if not any(link.entity not in (None, UNANSWERED) for gold, _ in pairs for link in gold.links):
        raise InputError("The gold documents have no link with an entity. Check the order of the files.")
    if task == "disambiguate":
        return score_groups(pairs)
    if kb is None and task == "extract":
        return score_links(pairs)
    ids = (link.entity for pair in pairs for side in pair for link in side.links if isinstance(link.entity, str))
    return score_links(pairs, find_entity_rows(KnowledgeBase.coerce(kb), ids).get)


def _evaluate_tables(task: str, gold: "Table", predicted: "Table") -> Scores:
    label_column = _LABEL_COLUMN_BY_TASK[task]
    if not len(gold) or (gold.has_columns(label_column) and gold.get_texts(label_column).null_count == len(gold)):
        raise InputError(f"{gold.name} contains no labels. Fill in some, or check the order of the files.")
    if task != "match":
        return _evaluate_categories(gold, predicted) if task == "categorize" else _evaluate_tags(gold, predicted)
    has_clusters = not gold.has_columns("left_id") and gold.has_columns("id", "entity")
    return _evaluate_clusters(gold, predicted) if has_clusters else _evaluate_pairs(gold, predicted)


def _read_rows(table: "Table", *columns: str) -> list[tuple[str, ...]]:
    table.require_columns(*columns)
    return list(zip(*(table.get_required_texts(column).to_pylist() for column in columns), strict=True))


def _evaluate_clusters(gold: "Table", predicted: "Table") -> ClusterScores:
    key = ("table", "id") if gold.has_columns("table") else ("id",)
    clusters = dict(zip(_read_rows(predicted, *key), _read_rows(predicted, "entity"), strict=True))
    if len(clusters) < len(predicted):
        raise predicted.make_row_error(0, f"ids recur across its tables. Add the column 'table' to {gold.name}.")
    predicted_clusters = [clusters.get(row, (None, row)) for row in _read_rows(gold, *key)]
    return score_clusters(_read_rows(gold, "entity"), predicted_clusters)


def _evaluate_pairs(gold: "Table", predicted: "Table") -> PairScores:
    """Score pairs. If `gold` has negative labels, it is a sample, and only its pairs are scored."""
    gold_pairs = _read_rows(gold, "left_id", "right_id")
    labels = gold.get_booleans("match").to_pylist() if gold.has_columns("match") else [True] * len(gold_pairs)
    positives = {pair for pair, label in zip(gold_pairs, labels, strict=True) if label is True}
    negatives = {pair for pair, label in zip(gold_pairs, labels, strict=True) if label is False}
    predictions = set(_read_rows(predicted, "left_id", "right_id"))
    # Within one table a pair is unordered. Between two tables, the reversed ids are different records.
    reversed_predictions = {pair[::-1] for pair in predictions} - predictions
    if len(reversed_predictions & positives) > _MAX_REVERSED_RATIO * len(predictions & positives):
        positives, negatives, predictions = (
            {tuple(sorted(pair)) for pair in pairs} for pairs in (positives, negatives, predictions)
        )
    return score_pairs(positives, predictions & (positives | negatives) if negatives else predictions)


def _evaluate_tags(gold: "Table", predicted: "Table") -> TagScores:
    def read_tags(table: "Table") -> set[tuple[str, str]]:
        table.require_columns("store", "activity")
        stores, cells = table.get_labels("store", required=True).to_pylist(), table.get_labels("activity").to_pylist()
        rows = zip(stores, cells, strict=True)
        return {(store, activity.strip()) for store, cell in rows if cell for activity in cell.split("|")}

    return score_tags(read_tags(gold), read_tags(predicted))


def _evaluate_categories(gold: "Table", predicted: "Table") -> TagScores:
    """Score categories. Rows are joined on the zero-based index in the gold column `row`, or else on their text."""
    key_columns = []
    if not gold.has_columns("row"):
        key_columns = [name for name in ("store", "family") if gold.has_columns(name)] + ["product"]
    for table in (gold, predicted):
        table.require_columns(*key_columns, "category")

    def read_keys(table: "Table") -> list[Any]:
        return list(zip(*(table.get_labels(name).to_pylist() for name in key_columns), strict=True))

    gold_keys = read_keys(gold) if key_columns else gold.get_counts("row").to_pylist()
    predicted_keys = read_keys(predicted) if key_columns else range(len(predicted))
    predictions = dict(zip(predicted_keys, predicted.get_labels("category").to_pylist(), strict=True))
    labels = {(row, category) for row, category in enumerate(gold.get_labels("category").to_pylist()) if category}
    return score_tags(labels, {(row, category) for row, _ in labels if (category := predictions.get(gold_keys[row]))})
