"""The service under load from this process, on loopback."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from bundle_data import Corpora
from link_speed import load_timing_texts
from measuring import print_table

from onoma import Linker

CONNECTIONS, REQUESTS = 16, 200_000


@contextmanager
def run_server(*options: object) -> Iterator[tuple[int, int]]:
    command = [sys.executable, "-m", "onoma", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield int(re.search(rb":(\d+)", server.stdout.readline())[1]), server.pid
        finally:
            server.terminate()


def build_request(path: str, **body) -> bytes:
    content = json.dumps(body).encode()
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    )
    return head.encode() + b"\r\n\r\n" + content


async def _send_requests(port: int, requests: Iterator[bytes], seconds: list[float]) -> None:
    """A minimal client, since a full one would take more of the two cores than the server does."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for request in requests:
        start = time.perf_counter()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        assert head.startswith(b"HTTP/1.1 200"), head
        seconds.append(time.perf_counter() - start)
    writer.close()


def measure_load(
    port: int, requests: Iterator[bytes], connections: int, background_requests: list[bytes] = ()
) -> tuple[float, ...]:
    """Return requests per second, and the median and 99th-percentile latency in milliseconds."""
    seconds, start = [], time.perf_counter()

    async def run_connections() -> float:
        background = asyncio.create_task(_send_requests(port, iter(background_requests), []))
        await asyncio.gather(*(_send_requests(port, requests, seconds) for _ in range(connections)))
        rate = len(seconds) / (time.perf_counter() - start)
        await background
        return rate

    return asyncio.run(run_connections()), *(1000 * np.percentile(seconds, [50, 99])).tolist()


def report_service(corpora: Corpora) -> None:
    long, short = ([document.text for document in part] for part in load_timing_texts(corpora))
    messages, huge = (
        [build_request("/link", text=text) for text in short],
        build_request("/link", text=" ".join(long * 3)[:3_000_000]),
    )
    with run_server() as (port, process):

        def measure_row(label: str, count: int, connections: int, background_requests: list[bytes] = ()) -> tuple:
            results = measure_load(port, islice(cycle(messages), count), connections, background_requests)
            resident = int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1])
            return label, *results, round(resident * 1024 / 1e6)

        measure_row("warming up", 2 * len(messages), CONNECTIONS)
        rows = [measure_row("one connection", 5000, 1)]
        rows += [measure_row(f"{CONNECTIONS} connections, half {half}", REQUESTS // 2, CONNECTIONS) for half in (1, 2)]
        rows.append(measure_row("the same beside a text of 3 MB", 3000, CONNECTIONS, [huge]))
        print_table(("chat messages", "a second", "median ms", "p99 ms", "server MB"), rows)

        linker, rows = Linker(), []
        for label, texts in (("1,000 messages", list(islice(cycle(short), 1000))), ("100 articles", long[:100])):
            deque(linker.link_many(texts), 0)
            start = time.perf_counter()
            for _ in range(20):
                deque(linker.link_many(texts), 0)
            direct = 20 / (time.perf_counter() - start)
            served = measure_load(port, iter([build_request("/link/batch", documents=texts)] * 20), 1)[0]
            rows.append((label, direct, served, served / direct))
        print_table(("batches a second", "Python", "HTTP", "ratio"), rows)
