"""The functions behind `onoma link` and `onoma train link`."""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict, Unpack, overload

from onoma import defaults
from onoma.api.document_runner import (
    DocumentInput,
    DocumentSource,
    DocumentTask,
    is_single_document,
    iterate_documents,
)
from onoma.documents import Document, DocumentLike, DocumentList
from onoma.errors import InputError
from onoma.io.artifacts import save_if_requested
from onoma.io.dataframes import DataFrame, Frame
from onoma.io.document_input import ReadOptions
from onoma.io.streams import Location
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.linking.chunking import link_by_thread
from onoma.linking.linker import Linker
from onoma.linking.model import Model


class _LinkOptions(TypedDict, total=False):
    """The keyword parameters of `link` that do not affect its return type."""

    kb: KnowledgeBase | Location | None
    kind: str
    spans: bool
    threshold: float | None
    thread: str | None
    context: str | Sequence[str]
    model: Model | Location | None
    workers: int
    cluster: str | None
    format: str | None
    encoding: str | None
    text_column: str
    id_column: str


@overload
def link(documents: DocumentLike, *, ask: None = None, **options: Unpack[_LinkOptions]) -> Document: ...  # type: ignore[overload-overlap]
@overload
def link(documents: Frame, *, ask: None = None, **options: Unpack[_LinkOptions]) -> Frame: ...  # type: ignore[overload-overlap]
@overload
def link(documents: DocumentSource, *, ask: int | None = None, **options: Unpack[_LinkOptions]) -> DocumentList: ...
def link(
    documents: DocumentSource,
    *,
    kb: KnowledgeBase | Location | None = None,
    kind: str = defaults.LINK_KIND,
    spans: bool = False,
    threshold: float | None = None,
    thread: str | None = None,
    context: str | Sequence[str] = "",
    model: Model | Location | None = None,
    ask: int | None = None,
    workers: int = defaults.WORKERS,
    cluster: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    text_column: str = defaults.TEXT_COLUMN,
    id_column: str = defaults.ID_COLUMN,
) -> Document | DocumentList | DataFrame:
    """Link the mentions in text to knowledge-base entities.

    Args:
        documents: A string, dict or Document; an iterable of those; `pathlib.Path`s of files or directories; or a
            pandas, Polars or Arrow table with a text column.
        kb: A knowledge base or its directory. The default is the bundled one.
        kind: 'all' links concepts and named entities, 'names' only named entities.
        spans: Take the mentions from each document's `links` instead of detecting them.
        threshold: The minimum score of a link, from 0 to 1. The default is the model's.
        thread: A field name. Documents with the same value in this field are context for each other.
        context: Text that precedes a single document, such as earlier messages. It receives no links.
        model: A model from `train_link`, or its directory.
        ask: Return documents with this many unlabelled links, chosen for labelling, instead of results.
        workers: The number of worker processes. It does not affect the result.
        cluster: The address of a Dask scheduler to run on.
        format: The format of input files, such as 'csv', 'jsonl' or 'html'. The default is to detect it.
        encoding: The encoding of input files. The default is to detect it.
        text_column: The column or field that holds the text.
        id_column: The column or field that holds the document id.

    Returns:
        A Document for a single document. A table of the input's type, with one row per link, for a table;
        for a pandas frame without an id column, its index and its `id` are the frame's index labels.
        Otherwise, and always with `ask`, a list of Documents in input order.

    Raises:
        InputError: A document or parameter is invalid.
        StoreError: The knowledge base or model cannot be loaded.

    Examples:
        >>> document = onoma.link("Bernie Sanders spoke in Vermont.", kind="names")
        >>> [(link.mention, link.entity) for link in document.links]
        [('Bernie Sanders', 'Bernie Sanders'), ('Vermont', 'Vermont')]
    """
    if context:
        if ask is not None or not is_single_document(documents):
            raise InputError("`context` requires a single document and no `ask`. For many documents, use `thread`.")
        document = next(iterate_documents(documents, ReadOptions(encoding, text_column, id_column)))
        return Linker(kb, kind=kind, threshold=threshold, model=model).link(document, context=context, spans=spans)
    task = create_link_task(
        kb=kb,
        kind=kind,
        spans=spans,
        threshold=threshold,
        thread=thread,
        model=model,
        ask=ask,
        workers=workers,
        cluster=cluster,
    )
    return task.collect_results(DocumentInput(documents, encoding, text_column, id_column, format))


def create_link_task(
    *,
    kb: KnowledgeBase | Location | None,
    kind: str,
    spans: bool,
    threshold: float | None,
    thread: str | None,
    model: Model | Location | None,
    ask: int | None,
    workers: int,
    cluster: str | None,
) -> DocumentTask:
    """Return the task that `link` and the command run. The parameters are those of `link`."""
    linker = Linker(kb, kind=kind, threshold=threshold, model=model)
    create_task = partial(DocumentTask, workers=workers, cluster=cluster)
    if ask is None:
        regroup = None if thread is None else lambda messages, link_all: link_by_thread(messages, thread, link_all)
        return create_task(partial(linker.link_many, spans=spans), "Linking", regroup=regroup, accepts_threads=True)
    if thread is not None:
        raise InputError("Queries are selected per message. Pass `ask` or `thread`, not both.")
    from onoma.linking.queries import select_queries

    return create_task(partial(select_queries, linker, count=ask, spans=spans), "Selecting queries", is_query=True)


def train_link(
    documents: DocumentSource,
    *,
    output: Location | None = None,
    kb: KnowledgeBase | Location | None = None,
    kind: str = defaults.LINK_KIND,
    model: Model | Location | None = None,
    encoding: str | None = None,
    text_column: str = defaults.TEXT_COLUMN,
    id_column: str = defaults.ID_COLUMN,
) -> Model:
    """Fine-tune the linker on labelled documents.

    Args:
        documents: Labelled documents, or the paths of files that hold them. A string is a path here.
        output: The directory to save the model to. By default it is not saved.
        kb: A knowledge base or its directory. The default is the bundled one.
        kind: The kind of mention that the labels cover: 'all' or 'names'.
        model: The model to start from, or its directory. The default is the bundled one.
        encoding: The encoding of input files. The default is to detect it.
        text_column: The column or field that holds the text.
        id_column: The column or field that holds the document id.

    Returns:
        The model, for the `model` parameter of `link` and `Linker`.

    Raises:
        InputError: The documents are invalid or contain no labels.
        OutputError: The model cannot be saved to `output`.
        StoreError: The knowledge base or the initial model cannot be loaded.

    Examples:
        >>> model = onoma.train_link("examples/answers.jsonl")
        >>> onoma.link("denver is down", model=model).links
        ()
    """
    from onoma.linking.training.fine_tuning import fine_tune_model

    labelled = list(iterate_documents(documents, ReadOptions(encoding, text_column, id_column), strings_are_paths=True))
    return save_if_requested(fine_tune_model(Linker(kb, kind=kind, model=model), labelled), output)
