"""The `onoma` command. Each subcommand parses its options, calls the API and outputs the result.

Subcommands import the API when they run, which keeps `--help` fast.
"""

from collections.abc import Callable, Mapping
from typing import Annotated

import typer

from onoma.cli import categorize, disambiguate, evaluate, extract, kb, link, match, serve
from onoma.cli.command import Command


def _create_group(description: str, commands: Mapping[str, Callable[..., None]]) -> typer.Typer:
    group = typer.Typer(
        description=description,
        no_args_is_help=True,
        rich_markup_mode=None,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name, function in commands.items():
        group.command(name, cls=Command)(function)
    return group


app = _create_group(
    "Identify the real-world entities that messy text refers to.",
    {
        "link": link.run_link,
        "extract": extract.run_extract,
        "disambiguate": disambiguate.run_disambiguate,
        "discover": disambiguate.run_discover,
        "match": match.run_match,
        "categorize": categorize.run_categorize,
        "tag": categorize.run_tag,
        "evaluate": evaluate.run_evaluate,
        "serve": serve.run_serve,
        "review": serve.run_review,
    },
)
_TRAIN_COMMANDS: dict[str, Callable[..., None]] = {
    "link": link.run_train_link,
    "extract": extract.run_train_extract,
    "match": match.run_train_match,
    "categorize": categorize.run_train_categorize,
    "tag": categorize.run_train_tag,
}
_KB_COMMANDS: dict[str, Callable[..., None]] = {
    "build": kb.run_build,
    "add": kb.run_add,
    "remove": kb.run_remove,
    "show": kb.run_show,
}
app.add_typer(_create_group("Train a task's model on labelled examples.", _TRAIN_COMMANDS), name="train")
app.add_typer(_create_group("Build, edit and inspect knowledge bases.", _KB_COMMANDS), name="kb")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"onoma {version('onoma')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass
