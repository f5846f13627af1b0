"""`onoma kb build`, `add`, `remove` and `show`."""

from typing import Annotated

from typer import Argument, Option

from onoma import defaults
from onoma.cli import options
from onoma.progress import log_message

Extends = Annotated[
    str | None, Option(metavar="KB", help="Make it a layer on this knowledge base. `default` is the bundled one.")
]
IdScheme = Annotated[
    str,
    Option(
        metavar="SCHEME",
        help="`existing`: an id in use means that entity. `own`: equal ids in the base are coincidences. Or `auto`.",
    ),
]


def run_build(
    sources: Annotated[list[str], Argument(metavar="SOURCE", help="Paths or URLs. Their formats are detected.")],
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="The directory for the knowledge base.")],
    vectors: Annotated[
        str, Option(metavar="SOURCE", help="A word2vec or GloVe file, a model2vec directory or hub name, or `train`.")
    ] = defaults.VECTORS,
    language: Annotated[
        str | None, Option(metavar="CODE", help="The language of the sources. [default: a dump's, or else en]")
    ] = None,
    infer_redirects: Annotated[
        bool, Option(help="Merge ids that appear to be the same entity, if no source has redirects.")
    ] = defaults.INFER_REDIRECTS,
    extends: Extends = None,
    id_scheme: IdScheme = defaults.ID_SCHEME,
    columns: options.Columns = None,
    memory: Annotated[str, Option(metavar="SIZE", help="The memory limit on this machine.")] = defaults.BUILD_MEMORY,
    workers: options.Workers = defaults.WORKERS,
    cluster: options.Cluster = None,
    encoding: options.Encoding = None,
) -> None:
    """Build a knowledge base from dumps, linked documents, pages and tables."""
    from onoma.api.kb import build_kb

    kb = build_kb(
        sources,
        output,
        vectors=vectors,
        language=language,
        infer_redirects=infer_redirects,
        extends=extends,
        id_scheme=id_scheme,
        columns=options.parse_column_mapping(columns),
        memory=memory,
        workers=workers,
        cluster=cluster,
        encoding=encoding,
    )
    log_message(f"Built {output} with {kb.manifest['entities']:,} entities. Use it with: onoma link --kb {output}")


def run_add(
    directory: Annotated[str, Argument(metavar="DIR", help="The knowledge base. It is created if it is new.")],
    table: Annotated[str, Argument(metavar="TABLE", help="Rows of id, name and optionally description, url, count.")],
    extends: Extends = None,
    id_scheme: IdScheme = defaults.ID_SCHEME,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
) -> None:
    """Add or update entities and names, without a rebuild."""
    from onoma.api.kb import add_to_kb

    column_mapping = options.parse_column_mapping(columns)
    add_to_kb(directory, table, extends=extends, id_scheme=id_scheme, columns=column_mapping, encoding=encoding)
    log_message(f"Added {table} to {directory}. Use it with: onoma link --kb {directory}")


def run_remove(
    directory: Annotated[str, Argument(metavar="DIR", help="The knowledge base.")],
    ids: Annotated[list[str] | None, Argument(metavar="ID", help="The entities to hide.")] = None,
    names: Annotated[
        list[str] | None,
        Option("--name", metavar="NAME", help="Hide only this name, for the ids or for all entities. Repeatable."),
    ] = None,
    extends: Extends = None,
) -> None:
    """Hide entities or names, without a rebuild. `kb add` restores them."""
    from onoma.api.kb import remove_from_kb

    remove_from_kb(directory, ids or (), names=names or (), extends=extends)
    log_message(f"Hid {', '.join(names or ids or ())} in {directory}.")


def run_show(
    name: Annotated[str | None, Argument(metavar="NAME", help="A name or id to look up.")] = None,
    kb: options.Kb = None,
    output: options.Output = None,
) -> None:
    """Summarize a knowledge base, or list the entities that a name can refer to."""
    from onoma.api.kb import list_sense_rows, summarize_kb
    from onoma.cli.output import output_record, output_rows

    if name is None:
        output_record(summarize_kb(kb), output)
    else:
        output_rows(list_sense_rows(kb, name), output)
