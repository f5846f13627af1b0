"""The functions behind `onoma extract` and `onoma train extract`."""

from collections.abc import Mapping
from functools import partial
from typing import TypedDict, Unpack, overload

from onoma import defaults
from onoma.api.document_runner import DocumentInput, DocumentSource, DocumentTask, iterate_documents
from onoma.documents import Document, DocumentLike, DocumentList
from onoma.errors import InputError
from onoma.extraction.dictionary_loading import DictionarySource, load_name_table
from onoma.extraction.extractor import Extractor
from onoma.extraction.model import ExtractModel
from onoma.extraction.queries import select_queries
from onoma.io.artifacts import save_if_requested
from onoma.io.dataframes import DataFrame, Frame
from onoma.io.document_input import ReadOptions
from onoma.io.streams import Location


class _ExtractOptions(TypedDict, total=False):
    """The keyword parameters of `extract` that do not affect its return type."""

    method: str
    spans: bool
    threshold: float | None
    overlaps: bool
    model: ExtractModel | Location | None
    language: str | None
    delta: float
    tau: float
    base: float
    ngrams: Location | None
    vectors: Location
    workers: int
    cluster: str | None
    columns: Mapping[str, str] | None
    format: str | None
    encoding: str | None
    text_column: str
    id_column: str


@overload
def extract(  # type: ignore[overload-overlap]
    documents: DocumentLike, dictionary: DictionarySource, *, ask: None = None, **options: Unpack[_ExtractOptions]
) -> Document: ...
@overload
def extract(  # type: ignore[overload-overlap]
    documents: Frame, dictionary: DictionarySource, *, ask: None = None, **options: Unpack[_ExtractOptions]
) -> Frame: ...
@overload
def extract(
    documents: DocumentSource,
    dictionary: DictionarySource,
    *,
    ask: int | None = None,
    **options: Unpack[_ExtractOptions],
) -> DocumentList: ...
def extract(
    documents: DocumentSource,
    dictionary: DictionarySource,
    *,
    method: str = defaults.METHOD,
    spans: bool = False,
    threshold: float | None = None,
    overlaps: bool = False,
    model: ExtractModel | Location | None = None,
    ask: int | None = None,
    language: str | None = None,
    delta: float = defaults.EXTRACT_DELTA,
    tau: float = defaults.EXTRACT_TAU,
    base: float = defaults.EXTRACT_BASE,
    ngrams: Location | None = None,
    vectors: Location = defaults.VECTORS,
    workers: int = defaults.WORKERS,
    cluster: str | None = None,
    columns: Mapping[str, str] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    text_column: str = defaults.TEXT_COLUMN,
    id_column: str = defaults.ID_COLUMN,
) -> Document | DocumentList | DataFrame:
    """Find the names of a dictionary in text, including misspelled ones.

    Each call compiles the dictionary, unless it is a knowledge base. For repeated calls, create an `Extractor`.

    Args:
        documents: A string, dict or Document; an iterable of those; `pathlib.Path`s of files; or a pandas, Polars or
            Arrow table with a text column.
        dictionary: A table with `id` and `name`, or its path; a knowledge base or its directory; a list of names or
            of (id, name) pairs; or a dict from id to one or more names.
        method: 'default', 'exact', '2ed' or '2ed-rescored'.
        spans: Take the mentions from each document's `links` instead of detecting them.
        threshold: The minimum score of a link, from 0 to 1. The default is 0.4, or `delta` for the 2ED methods.
        overlaps: Also return matches that overlap or lie within other matches.
        model: A model from `train_extract`, or its directory. It requires the default method.
        ask: Return documents with this many unlabelled links, chosen for labelling, instead of results.
        language: The language code of the texts, such as 'de'. The default is to detect it per text.
        delta: For 2ED, the minimum similarity of a whole name, from 0.5 to 1.
        tau: For 2ED, the minimum similarity of a word, from 0.5 to 1.
        base: For rescoring, the base of the distance curve, above 1. A larger value is more tolerant.
        ngrams: For rescoring, a file of n-gram counts or an ARPA file. The default is the bundled English counts.
        vectors: For rescoring, a word2vec or GloVe file, or a model2vec directory or hub name.
        workers: The number of worker processes. It does not affect the result.
        cluster: The address of a Dask scheduler to run on.
        columns: Maps column names to the headers of the dictionary table, as in `{"name": "Company"}`.
        format: The format of input files, such as 'csv', 'jsonl' or 'html'. The default is to detect it.
        encoding: The encoding of input files. The default is to detect it.
        text_column: The column or field that holds the text.
        id_column: The column or field that holds the document id.

    Returns:
        A Document for a single document. A table of the input's type, with one row per link, for a table.
        Otherwise, and always with `ask`, a list of Documents in input order.

    Raises:
        InputError: A document, the dictionary or a parameter is invalid.
        StoreError: The knowledge base or model cannot be loaded.

    Examples:
        >>> document = onoma.extract("casablanka, again", "examples/films.csv")
        >>> [(link.mention, link.entity, link.fields["reason"]) for link in document.links]
        [('casablanka', 'f4', 'typo')]
    """
    task = create_extract_task(
        dictionary,
        method=method,
        spans=spans,
        threshold=threshold,
        overlaps=overlaps,
        model=model,
        ask=ask,
        language=language,
        delta=delta,
        tau=tau,
        base=base,
        ngrams=ngrams,
        vectors=vectors,
        workers=workers,
        cluster=cluster,
        columns=columns,
        encoding=encoding,
    )
    return task.collect_results(DocumentInput(documents, encoding, text_column, id_column, format))


def create_extract_task(
    dictionary: DictionarySource,
    *,
    method: str,
    spans: bool,
    threshold: float | None,
    overlaps: bool,
    model: ExtractModel | Location | None,
    ask: int | None,
    language: str | None,
    delta: float,
    tau: float,
    base: float,
    ngrams: Location | None,
    vectors: Location,
    workers: int,
    cluster: str | None,
    columns: Mapping[str, str] | None,
    encoding: str | None,
) -> DocumentTask:
    """Create the task that `extract` and the command run. The parameters are those of `extract`."""
    extractor = Extractor(
        _map_dictionary_columns(dictionary, columns, encoding),
        method=method,
        threshold=threshold,
        overlaps=overlaps,
        model=model,
        language=language,
        delta=delta,
        tau=tau,
        base=base,
        ngrams=ngrams,
        vectors=vectors,
        encoding=encoding,
    )
    create_task = partial(DocumentTask, workers=workers, cluster=cluster)
    if ask is None:
        return create_task(partial(extractor.extract_many, spans=spans), "Extracting")
    if spans:
        raise InputError("Queries determine which spans are mentions. Pass `ask` or `spans`, not both.")
    return create_task(partial(select_queries, extractor, count=ask), "Selecting queries", is_query=True)


def train_extract(
    documents: DocumentSource,
    dictionary: DictionarySource,
    *,
    output: Location | None = None,
    language: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    text_column: str = defaults.TEXT_COLUMN,
    id_column: str = defaults.ID_COLUMN,
) -> ExtractModel:
    """Train an extraction model on labelled documents.

    Args:
        documents: Labelled documents, or the paths of files that hold them. A string is a path here.
        dictionary: The dictionary, in any form that `extract` accepts.
        output: The directory to save the model to. By default it is not saved.
        language: The language code of the texts, such as 'de'. The default is to detect it per text.
        columns: Maps column names to the headers of the dictionary table, as in `{"name": "Company"}`.
        encoding: The encoding of input files. The default is to detect it.
        text_column: The column or field that holds the text.
        id_column: The column or field that holds the document id.

    Returns:
        The model, for the `model` parameter of `extract` and `Extractor`.

    Raises:
        InputError: The documents or the dictionary are invalid, or the documents contain no labels.
        OutputError: The model cannot be saved to `output`.
        StoreError: The knowledge base cannot be loaded.

    Examples:
        >>> model = onoma.train_extract("examples/film-answers.jsonl", "examples/films.csv")
        >>> [link.entity for link in onoma.extract("we loved the wiz", "examples/films.csv", model=model).links]
        ['f5']
    """
    from onoma.extraction.training import train_model

    labelled = list(iterate_documents(documents, ReadOptions(encoding, text_column, id_column), strings_are_paths=True))
    name_table = load_name_table(_map_dictionary_columns(dictionary, columns, encoding), encoding)
    return save_if_requested(train_model(name_table, labelled, language), output)


def _map_dictionary_columns(
    dictionary: DictionarySource, columns: Mapping[str, str] | None, encoding: str | None
) -> DictionarySource:
    if not columns:
        return dictionary  # Skipping the imports keeps PyArrow unloaded for a knowledge base's cached dictionary.
    from onoma.extraction.dictionary_sources import DICTIONARY_COLUMNS
    from onoma.io.table_input import apply_column_mapping

    return apply_column_mapping(dictionary, columns, DICTIONARY_COLUMNS, encoding)
