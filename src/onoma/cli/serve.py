"""`onoma serve` and `onoma review`."""

import re
import sys
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Annotated

from typer import Argument, Option

from onoma import defaults
from onoma.cli import options
from onoma.errors import InputError, require_positive

Port = Annotated[int, Option(metavar="N", help="The port to listen on; 0 selects a free one.")]


def run_serve(
    kb: options.Kb = None,
    model: options.ModelDirectory = None,
    dictionary: Annotated[
        str | None, Option(metavar="TABLE|KB", help="The dictionary of /extract. [default: the knowledge base]")
    ] = None,
    extract_model: Annotated[str | None, Option(metavar="DIR", help="A model from `onoma train extract`.")] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="The address to listen on. Any but loopback admits other machines.")
    ] = defaults.HOST,
    port: Port = defaults.SERVE_PORT,
    workers: options.Workers = defaults.WORKERS,
    allow: Annotated[
        list[str] | None, Option(metavar="ORIGIN", help="Also allow this origin, such as https://tools.example.com.")
    ] = None,
) -> None:
    """Run the HTTP service and its web page."""
    from onoma.server.app import create_app
    from onoma.server.runner import open_listener, run_server
    from onoma.server.service import ServiceSettings

    require_positive("workers", workers)
    origins = tuple(origin.lower().rstrip("/") for origin in allow or ())
    if invalid := [origin for origin in origins if not re.fullmatch(r"https?://[\w.-]+(:\d+)?", origin)]:
        raise InputError(f"--allow {invalid[0]} is not an origin. Pass one such as https://tools.example.com.")
    settings = ServiceSettings(kb, model, dictionary, extract_model, host, origins)
    listener, url = open_listener(host, port)
    # Creating the app here reports errors before any worker starts, and builds the index only once.
    app = create_app(settings)
    print(f"Serving on {url} until Ctrl-C.", flush=True)
    run_server(partial(create_app, settings) if workers > 1 else lambda: app, listener, workers)


def run_review(
    queries: Annotated[str, Argument(metavar="FILE", help="A file that --ask wrote.")],
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Save to this new file. [default: in place]")
    ] = None,
    kb: Annotated[
        str | None, Option("--kb", metavar="DIR", help="Show titles and descriptions from this knowledge base.")
    ] = None,
    port: Port = defaults.REVIEW_PORT,
    encoding: options.Encoding = None,
) -> None:
    """Label the items of an --ask file by keyboard, in a browser."""
    import webbrowser

    from onoma.server.annotation import AnnotationSession, create_annotation_app
    from onoma.server.runner import open_listener, run_server

    if "-" in (queries, output):
        raise InputError("Each label is saved to a file at once, so - cannot be used. Pass a path.")
    session = AnnotationSession(Path(queries), Path(output) if output else None, encoding, kb)
    listener, url = open_listener(defaults.HOST, port)
    print(f"Label at {url} and stop with Ctrl-C. Each label is saved to {session.path}.", flush=True)
    if sys.stdout.isatty():
        Thread(target=webbrowser.open, args=[url], daemon=True).start()
    run_server(partial(create_annotation_app, session), listener)
