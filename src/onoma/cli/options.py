"""Options that have the same meaning in every command."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated

from typer import Argument, Context, Option

from onoma.errors import InputError
from onoma.progress import log_message

Output = Annotated[
    str | None,
    Option("--output", "-o", metavar="FILE", help="The output file; its extension sets the format. - is stdout."),
]
Kb = Annotated[str | None, Option("--kb", metavar="DIR", help="The knowledge base. [default: the bundled one]")]
ModelDirectory = Annotated[str | None, Option("--model", metavar="DIR", help="A model from `onoma train`.")]
ModelOutput = Annotated[str, Option("--output", "-o", metavar="MODEL", help="The directory to save the model to.")]
Workers = Annotated[int, Option(metavar="N", help="The number of worker processes.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The encoding of input files. [default: detected]")]
Format = Annotated[
    str | None,
    Option(metavar="NAME", help="The input format: jsonl, csv, xlsx, text, html, eml, pdf, ... [default: detected]"),
]
TextColumn = Annotated[str, Option(metavar="NAME", help="The column or field that holds the text.")]
IdColumn = Annotated[str, Option(metavar="NAME", help="The column or field that holds the id.")]
Ask = Annotated[int | None, Option(metavar="N", help="Write the N most informative items to label, not results.")]
Documents = Annotated[
    list[str] | None,
    Argument(
        metavar="DOCS", help="Files or directories of text, JSON, tables, HTML, mail, DOCX or PDF. - is standard input."
    ),
]
LabelledDocuments = Annotated[
    list[str], Argument(metavar="DOCS", help="Labelled documents, such as a completed --ask file.")
]
Text = Annotated[str | None, Option("--text", metavar="TEXT", help="Process this text instead of files.")]
Spans = Annotated[bool, Option("--spans", help="Take the mentions from each document's links.")]
Vectors = Annotated[
    str, Option(metavar="SOURCE", help="Word vectors: a word2vec or GloVe file, or a model2vec directory or hub name.")
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="NAME=HEADER", help="Read the column NAME from HEADER, as in name=Company. Repeatable."),
]


def parse_column_mapping(assignments: Sequence[str] | None) -> dict[str, str] | None:
    """Convert the values of --column to the `columns` parameter of the API."""
    if invalid := [assignment for assignment in assignments or () if "=" not in assignment]:
        raise InputError(f"--column is {invalid[0]!r}. Write it as NAME=HEADER, as in name=Company.")
    mapping: dict[str, str] = {}
    for name, header in (assignment.split("=", 1) for assignment in assignments or ()):
        if mapping.setdefault(name, header) != header:
            raise InputError(f"--column gives {name!r} two headers, {mapping[name]!r} and {header!r}. Keep one.")
    return mapping or None


def warn_unused_options(context: Context, methods_by_option: Mapping[str, Collection[str]]) -> None:
    """Report each option that differs from its default although the selected --method ignores it."""
    for parameter in context.command.params:
        methods = methods_by_option.get(parameter.name or "")
        if methods is None or context.params["method"] in methods:
            continue
        if context.params[parameter.name or ""] not in (None, (), [], parameter.default):
            log_message(f"{parameter.opts[0]} has no effect here. It applies to --method {' or '.join(methods)}.")


def log_saved_model(task: str, directory: str) -> None:
    """Tell the user how to use the model that `onoma train` saved."""
    log_message(f"Wrote the model to {directory}. Use it with: onoma {task} --model {directory}")
