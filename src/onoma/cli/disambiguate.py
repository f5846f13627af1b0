"""`onoma disambiguate` and `onoma discover`."""

from typing import Annotated

from typer import Argument, Context, Option

from onoma import defaults
from onoma.cli import options
from onoma.cli.documents import prepare_run

_METHODS_BY_OPTION = {
    "vectors": ("default",),
    "alpha": ("diffusion",),
    "gamma": ("diffusion",),
    "delta": ("diffusion",),
    "least_cluster": ("diffusion",),
}


def run_disambiguate(
    context: Context,
    documents: options.Documents = None,
    text: options.Text = None,
    name: Annotated[list[str] | None, Option("--name", metavar="NAME", help="A name to find. Repeatable.")] = None,
    spans: options.Spans = False,
    output: options.Output = None,
    labels: Annotated[list[str] | None, Option(metavar="DOCS", help="Documents whose links have entities.")] = None,
    ask: options.Ask = None,
    method: Annotated[str, Option(metavar="M", help="default, or the paper's diffusion.")] = defaults.METHOD,
    vectors: options.Vectors = defaults.VECTORS,
    alpha: Annotated[
        float, Option(metavar="P", help="Diffusion: the minimum attachment of an interior vertex.")
    ] = defaults.DIFFUSION_ALPHA,
    gamma: Annotated[
        float, Option(metavar="P", help="Diffusion: the fraction of its dominant colour that a vertex keeps.")
    ] = defaults.DIFFUSION_GAMMA,
    delta: Annotated[
        float, Option(metavar="P", help="Diffusion: the fraction of the repository that an interior vertex receives.")
    ] = defaults.DIFFUSION_DELTA,
    jointly: Annotated[bool, Option("--jointly", help="Diffusion: use one graph for all names.")] = False,
    least_cluster: Annotated[
        float, Option(metavar="P", help="Diffusion: --ask samples the clusters above this fraction of the mentions.")
    ] = defaults.DIFFUSION_MIN_CLUSTER_FRACTION,
    spacy: Annotated[
        str | None, Option(metavar="MODEL", help="Diffusion: the spaCy model whose nouns and names are the context.")
    ] = None,
    workers: options.Workers = defaults.WORKERS,
    cluster: options.Cluster = None,
    format: options.Format = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = defaults.TEXT_COLUMN,
    id_column: options.IdColumn = defaults.ID_COLUMN,
) -> None:
    """Cluster the mentions of a name by entity, without a knowledge base."""
    from onoma.api.disambiguation import create_disambiguate_task

    options.warn_unused_options(context, _METHODS_BY_OPTION)
    run = prepare_run(
        documents,
        text,
        output,
        ask=ask,
        format=format,
        encoding=encoding,
        text_column=text_column,
        id_column=id_column,
        labels=labels or (),
    )
    task = create_disambiguate_task(
        name or (),
        spans=spans,
        labels=labels or (),
        ask=run.ask,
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
    run.execute(task)


def run_discover(
    documents: Annotated[list[str], Argument(metavar="LINKED", help="The output of `onoma link`, as JSON Lines.")],
    output: options.Output = None,
    kb: options.Kb = None,
    min_count: Annotated[
        int, Option(metavar="N", help="The minimum number of documents that mention a proposal.")
    ] = defaults.DISCOVER_MIN_COUNT,
    workers: options.Workers = defaults.WORKERS,
    cluster: options.Cluster = None,
    encoding: options.Encoding = None,
) -> None:
    """Propose new entities from the recurring names that `link` left unlinked, as a table for `kb add`."""
    from onoma.api.discovery import discover
    from onoma.api.output import check_outputs
    from onoma.cli.output import output_table

    check_outputs([output], documents)
    proposals = discover(documents, kb=kb, min_count=min_count, workers=workers, cluster=cluster, encoding=encoding)
    output_table(proposals, output)
