"""`onoma link` and `onoma train link`."""

from typing import Annotated

from typer import Option

from onoma import defaults
from onoma.cli import options
from onoma.cli.documents import prepare_run

Kind = Annotated[str, Option(metavar="all|names", help="Link concepts and named entities, or only named entities.")]


def run_link(
    documents: options.Documents = None,
    text: options.Text = None,
    output: options.Output = None,
    kb: options.Kb = None,
    kind: Kind = defaults.LINK_KIND,
    spans: options.Spans = False,
    threshold: Annotated[
        float | None, Option(metavar="P", help="The minimum score of a link. [default: the model's]")
    ] = None,
    thread: Annotated[
        str | None, Option(metavar="FIELD", help="Messages with the same value in this field share context.")
    ] = None,
    model: options.ModelDirectory = None,
    ask: options.Ask = None,
    workers: options.Workers = defaults.WORKERS,
    cluster: options.Cluster = None,
    format: options.Format = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = defaults.TEXT_COLUMN,
    id_column: options.IdColumn = defaults.ID_COLUMN,
) -> None:
    """Link the mentions in text to knowledge-base entities."""
    from onoma.api.linking import create_link_task

    run = prepare_run(
        documents, text, output, ask=ask, format=format, encoding=encoding, text_column=text_column, id_column=id_column
    )
    task = create_link_task(
        kb=kb,
        kind=kind,
        spans=spans,
        threshold=threshold,
        thread=thread,
        model=model,
        ask=run.ask,
        workers=workers,
        cluster=cluster,
    )
    run.execute(task)


def run_train_link(
    documents: options.LabelledDocuments,
    output: options.ModelOutput,
    kb: options.Kb = None,
    kind: Kind = defaults.LINK_KIND,
    model: Annotated[
        str | None, Option("--model", metavar="DIR", help="The model to start from. [default: the bundled one]")
    ] = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = defaults.TEXT_COLUMN,
    id_column: options.IdColumn = defaults.ID_COLUMN,
) -> None:
    """Fine-tune the linker on labelled documents."""
    from onoma.api.linking import train_link

    train_link(
        documents,
        output=output,
        kb=kb,
        kind=kind,
        model=model,
        encoding=encoding,
        text_column=text_column,
        id_column=id_column,
    )
    options.log_saved_model("link", output)
