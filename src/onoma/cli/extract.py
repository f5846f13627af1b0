"""`onoma extract` and `onoma train extract`."""

from typing import Annotated

from typer import Context, Option

from onoma import defaults
from onoma.cli import options
from onoma.cli.documents import prepare_run

Dictionary = Annotated[
    str,
    Option("--dictionary", metavar="TABLE|KB", help="A table with id and name, a list of names, or a knowledge base."),
]
Language = Annotated[
    str | None, Option(metavar="CODE", help="The language of the texts, such as de. [default: detected]")
]
Threshold = Annotated[
    float | None,
    Option(
        metavar="P", help=f"The minimum score of a link. [default: {defaults.EXTRACT_THRESHOLD}, or --delta for 2ED]"
    ),
]
Delta = Annotated[float, Option(metavar="P", help="2ED: the minimum similarity of a whole name.")]
Tau = Annotated[float, Option(metavar="P", help="2ED: the minimum similarity of a word.")]
Base = Annotated[float, Option(metavar="B", help="Rescoring: the base of the distance curve. Larger is more tolerant.")]

_METHODS_BY_OPTION = {
    "language": ("default",),
    "delta": ("2ed", "2ed-rescored"),
    "tau": ("2ed", "2ed-rescored"),
    "base": ("2ed-rescored",),
    "ngrams": ("2ed-rescored",),
    "vectors": ("2ed-rescored",),
}


def run_extract(
    context: Context,
    dictionary: Dictionary,
    documents: options.Documents = None,
    text: options.Text = None,
    output: options.Output = None,
    method: Annotated[str, Option(metavar="M", help="default, exact, 2ed or 2ed-rescored.")] = defaults.METHOD,
    spans: options.Spans = False,
    threshold: Threshold = None,
    overlaps: Annotated[bool, Option("--overlaps", help="Also return matches that overlap others.")] = False,
    model: options.ModelDirectory = None,
    ask: options.Ask = None,
    language: Language = None,
    delta: Delta = defaults.EXTRACT_DELTA,
    tau: Tau = defaults.EXTRACT_TAU,
    base: Base = defaults.EXTRACT_BASE,
    ngrams: Annotated[str | None, Option(metavar="FILE", help="Rescoring: n-gram counts or an ARPA file.")] = None,
    vectors: options.Vectors = defaults.VECTORS,
    workers: options.Workers = defaults.WORKERS,
    cluster: options.Cluster = None,
    columns: options.Columns = None,
    format: options.Format = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = defaults.TEXT_COLUMN,
    id_column: options.IdColumn = defaults.ID_COLUMN,
) -> None:
    """Find the names of a dictionary in text, including misspelled ones."""
    options.warn_unused_options(context, _METHODS_BY_OPTION)
    from onoma.api.extraction import create_extract_task

    run = prepare_run(
        documents,
        text,
        output,
        ask=ask,
        format=format,
        encoding=encoding,
        text_column=text_column,
        id_column=id_column,
        other_inputs=(dictionary, ngrams),
    )
    task = create_extract_task(
        dictionary,
        method=method,
        spans=spans,
        threshold=threshold,
        overlaps=overlaps,
        model=model,
        ask=run.ask,
        language=language,
        delta=delta,
        tau=tau,
        base=base,
        ngrams=ngrams,
        vectors=vectors,
        workers=workers,
        cluster=cluster,
        columns=options.parse_column_mapping(columns),
        encoding=encoding,
    )
    run.execute(task)


def run_train_extract(
    documents: options.LabelledDocuments,
    dictionary: Dictionary,
    output: options.ModelOutput,
    language: Language = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = defaults.TEXT_COLUMN,
    id_column: options.IdColumn = defaults.ID_COLUMN,
) -> None:
    """Train an extraction model on labelled documents."""
    from onoma.api.extraction import train_extract

    train_extract(
        documents,
        dictionary,
        output=output,
        language=language,
        columns=options.parse_column_mapping(columns),
        encoding=encoding,
        text_column=text_column,
        id_column=id_column,
    )
    options.log_saved_model("extract", output)
