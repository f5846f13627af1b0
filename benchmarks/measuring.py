"""Loading, scoring, timing and printing, for all sections."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from onoma import Document, Linker
from onoma.io.document_input import read_documents
from onoma.metrics import score_links

GOLD_SETS = ("aquaint", "conel", "kore50", "msnbc", "reddit-comments", "reddit-posts", "spotlight")
# What each set's annotators marked. AQUAINT has only first mentions, so its precision is a lower bound.
KINDS = {"msnbc": "names", "kore50": "names", "spotlight": "all", "conel": "all", "aquaint": "all"}


def load_documents(data: Path, name: str, part: str = "gold") -> list[Document]:
    return list(read_documents([data / name / f"{part}.jsonl"]))


def compute_f1(gold: Sequence[Document], predicted: Iterable[Document]) -> float:
    """Ids must match as written, as they must for the peers."""
    return score_links(list(zip(gold, predicted, strict=True))).f1


def compute_accuracy(gold: Sequence[Document], predicted: Iterable[Document]) -> float:
    return score_links(list(zip(gold, predicted, strict=True))).recall


def measure_span_accuracy(gold: Sequence[Document], **options) -> float:
    return compute_accuracy(gold, Linker(threshold=0, **options).link_many(gold, spans=True))


def measure_end_to_end_f1(gold: Sequence[Document], kind: str, **options) -> float:
    return compute_f1(gold, Linker(kind=kind, **options).link_many(gold))


def measure_cpu_time(function: Callable[[], object], repeats: int = 3) -> float:
    def measure_once() -> float:
        start = time.process_time()
        function()
        return time.process_time() - start

    return min(measure_once() for _ in range(repeats))


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure_process(*arguments: object, **environment: str) -> Usage:
    """Run a command. GNU time starts it, since a child of this large process would inherit its peak memory."""
    command = ["/usr/bin/time", "-f", "%e %U %S %M", *map(str, arguments)]
    process = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    )
    if process.returncode:
        sys.exit(process.stderr)
    seconds, user, system, kibibytes = map(float, process.stderr.splitlines()[-1].split())
    return Usage(seconds, user + system, kibibytes * 1024 / 1e6)


def measure_command(*arguments: object, **environment: str) -> Usage:
    return measure_process(sys.executable, "-m", "onoma", *arguments, **environment)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        cells = ("" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
