"""Status messages and progress bars on standard error. ONOMA_QUIET=1 disables them."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

Item = TypeVar("Item")

PROGRESS_BAR_DELAY_SECONDS = 0.5


def log_message(message: str) -> None:
    """Print a status message to standard error."""
    if not _is_quiet():
        print(f"onoma: {message}", file=sys.stderr, flush=True)


def track_progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`. On a terminal, show a progress bar once they have taken PROGRESS_BAR_DELAY_SECONDS."""
    remaining = iter(items)
    if _is_quiet() or not sys.stderr.isatty():
        yield from remaining
        return
    deadline = time.monotonic() + PROGRESS_BAR_DELAY_SECONDS
    for completed, item in enumerate(remaining):
        if time.monotonic() > deadline:
            yield from _show_progress_bar(chain([item], remaining), description, completed, total)
            return
        yield item


def _is_quiet() -> bool:
    return os.environ.get("ONOMA_QUIET", "0") not in ("", "0")


def _show_progress_bar(items: Iterable[Item], description: str, completed: int, total: int | None) -> Iterator[Item]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total, completed=completed)
        for item in items:
            yield item
            bar.advance(task)
