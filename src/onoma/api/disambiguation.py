"""The functions behind `onoma disambiguate`."""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict, Unpack, overload

from onoma import defaults
from onoma.api.document_runner import DocumentInput, DocumentSource, DocumentTask, iterate_documents
from onoma.disambiguation.disambiguator import Disambiguator
from onoma.documents import Document, DocumentLike, DocumentList
from onoma.io.dataframes import DataFrame, Frame
from onoma.io.document_input import ReadOptions
from onoma.io.streams import Location

Names = str | Sequence[str]


class _DisambiguatorOptions(TypedDict, total=False):
    """The keyword parameters of `Disambiguator`."""

    spans: bool
    method: str
    vectors: Location
    alpha: float
    gamma: float
    delta: float
    jointly: bool
    least_cluster: float
    spacy: str | None
    workers: int
    cluster: str | None


class _DisambiguateOptions(_DisambiguatorOptions, total=False):
    """The keyword parameters of `disambiguate` that do not affect its return type."""

    labels: DocumentSource
    format: str | None
    encoding: str | None
    text_column: str
    id_column: str


@overload
def disambiguate(  # type: ignore[overload-overlap]
    documents: DocumentLike, name: Names = (), *, ask: None = None, **options: Unpack[_DisambiguateOptions]
) -> Document: ...
@overload
def disambiguate(  # type: ignore[overload-overlap]
    documents: Frame, name: Names = (), *, ask: None = None, **options: Unpack[_DisambiguateOptions]
) -> Frame: ...
@overload
def disambiguate(
    documents: DocumentSource, name: Names = (), *, ask: int | None = None, **options: Unpack[_DisambiguateOptions]
) -> DocumentList: ...
def disambiguate(
    documents: DocumentSource,
    name: Names = (),
    *,
    spans: bool = False,
    labels: DocumentSource = (),
    ask: int | None = None,
    method: str = defaults.METHOD,
    vectors: Location = defaults.VECTORS,
    alpha: float = defaults.DIFFUSION_ALPHA,
    gamma: float = defaults.DIFFUSION_GAMMA,
    delta: float = defaults.DIFFUSION_DELTA,
    jointly: bool = False,
    least_cluster: float = defaults.DIFFUSION_MIN_CLUSTER_FRACTION,
    spacy: str | None = None,
    workers: int = defaults.WORKERS,
    cluster: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    text_column: str = defaults.TEXT_COLUMN,
    id_column: str = defaults.ID_COLUMN,
) -> Document | DocumentList | DataFrame:
    """Cluster the mentions of one or more names by the entity that they refer to, without a knowledge base.

    Args:
        documents: A string, dict or Document; an iterable of those; `pathlib.Path`s of files; or a pandas, Polars or
            Arrow table with a text column.
        name: One or more names to find in the texts.
        spans: Take the mentions from each document's `links`. With `name`, only the links of those names are used.
        labels: Documents whose links have entities, or the paths of files that hold them. A string is a path here.
        ask: Return documents with this many unlabelled links, chosen for labelling, instead of results.
        method: 'default', or the paper's 'diffusion'.
        vectors: The word vectors of the default method: a word2vec or GloVe file, or a model2vec directory or hub name.
        alpha: Diffusion: the attachment from which a vertex is interior, from 0 to 1.
        gamma: Diffusion: the fraction of its dominant colour that a vertex keeps.
        delta: Diffusion: the fraction of its colour's repository that an interior vertex receives.
        jointly: Diffusion: use one graph for all names.
        least_cluster: Diffusion: `ask` samples the clusters that exceed this fraction of a name's mentions.
        spacy: Diffusion: a spaCy model or its directory, whose nouns and named entities are the context words.
        workers: The number of worker processes. It does not affect the result.
        cluster: The address of a Dask scheduler to run on.
        format: The format of input files, such as 'csv', 'jsonl' or 'html'. The default is to detect it.
        encoding: The encoding of input files. The default is to detect it.
        text_column: The column or field that holds the text.
        id_column: The column or field that holds the document id.

    Returns:
        A Document for a single document. A table of the input's type, with one row per link, for a table.
        Otherwise, and always with `ask`, a list of Documents. Each link's entity comes from `labels`, or is an id such
        as 'apple#1'; its field `label` holds the keywords of the cluster.

    Raises:
        InputError: Neither `name` nor `spans` is set, or a document, label or parameter is invalid.

    Examples:
        >>> documents = onoma.disambiguate(Path("examples/apples.jsonl"), "apple")
        >>> documents[0].links[0].entity, documents[-1].links[0].entity
        ('apple#1', 'apple#2')
    """
    task = create_disambiguate_task(
        name,
        spans=spans,
        labels=labels,
        ask=ask,
        method=method,
        vectors=vectors,
        alpha=alpha,
        gamma=gamma,
        delta=delta,
        jointly=jointly,
        least_cluster=least_cluster,
        spacy=spacy,
        workers=workers,
        cluster=cluster,
        encoding=encoding,
    )
    return task.collect_results(DocumentInput(documents, encoding, text_column, id_column, format))


def create_disambiguate_task(
    name: Names,
    *,
    labels: DocumentSource,
    ask: int | None,
    encoding: str | None,
    **options: Unpack[_DisambiguatorOptions],
) -> DocumentTask:
    """Return the task that `disambiguate` and the command run. The parameters are those of `disambiguate`.

    The task receives all documents in one call, and `Disambiguator` distributes the names over its workers.
    """
    disambiguator = Disambiguator(name, **options)
    labelled = list(iterate_documents(labels, ReadOptions(encoding), strings_are_paths=True))
    if ask is None:
        return DocumentTask(partial(disambiguator.disambiguate, labels=labelled), "Reading", needs_all=True)
    return DocumentTask(partial(disambiguator.ask, count=ask, labels=labelled), "Reading", is_query=True)
