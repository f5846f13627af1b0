"""Measures the speed and memory use of linking, through the Python API and through the command."""

import shutil
import sys
import time
from collections import deque
from statistics import median

from bundle_data import Corpora
from link_peers import load_most_frequent_sense, train_spacy_linker
from measuring import GOLD_SETS, load_documents, measure_command, measure_cpu_time, measure_process, print_table

from onoma import Document, Linker
from onoma.io.document_output import write_documents

_MESSAGE_REPEATS = 5  # The message datasets are too small to time in one pass.
_LATENCY_MESSAGE_LENGTHS = range(90, 111)
_COMMAND_REPEATS = 3


def load_timing_texts(corpora: Corpora) -> tuple[list[Document], list[Document]]:
    """Return news articles and chat messages that the model was not trained on."""

    def load_texts(*datasets: str) -> list[str]:
        return [document.text for name in datasets for document in load_documents(corpora.data, name)]

    articles = list(map(Document, load_texts("geo-lgl", "msnbc", "aquaint")))
    conversations = load_texts("conel", "reddit-comments", "reddit-posts")
    return articles, [Document(line) for text in conversations for line in text.splitlines() if line]


def report_speed(corpora: Corpora) -> None:
    """Print the single-core throughput of onoma and its peers, and the latency of one message."""
    linker, baseline, spacy_linker = Linker(), load_most_frequent_sense(corpora), train_spacy_linker(corpora)
    articles, messages = load_timing_texts(corpora)
    messages *= _MESSAGE_REPEATS
    rows = []
    for name, documents in (("news articles", articles), ("chat messages", messages)):
        size = sum(len(document.text) for document in documents) / 1e6
        rate = size / measure_cpu_time(lambda documents=documents: deque(linker.link_many(documents), 0))
        peer_rate = size / measure_cpu_time(lambda documents=documents: deque(map(baseline.link, documents), 0))
        ratio = rate / peer_rate
        rows.append([f"{name}, M characters/s", f"{rate:.2f}", f"most frequent sense {peer_rate:.2f}", f"{ratio:.2f}"])

    gold = [document for name in GOLD_SETS for document in load_documents(corpora.data, name)]
    mention_count = sum(len(document.links) for document in gold)
    rate = mention_count / measure_cpu_time(lambda: deque(linker.link_many(gold, spans=True), 0))
    peer_rate = mention_count / measure_cpu_time(lambda: deque(map(spacy_linker.link_spans, gold), 0), 2)
    rows.append(["given spans, mentions/s", f"{rate:,.0f}", f"spaCy {peer_rate:,.0f}", f"{rate / peer_rate:.0f}"])

    def measure_latency_ms(document: Document) -> float:
        start_time = time.perf_counter()
        linker.link(document.text)
        return 1000 * (time.perf_counter() - start_time)

    latency = median(
        measure_latency_ms(message) for message in messages if len(message.text) in _LATENCY_MESSAGE_LENGTHS
    )
    rows.append(["one message of 100 characters, ms", f"{latency:.2f}", "", ""])
    print_table(["one core", "onoma", "peer", "ratio"], rows)


def report_command(corpora: Corpora) -> None:
    """Print the wall-clock time and peak memory of the command, from start-up to large inputs."""
    cache_directory, input_path = corpora.work / "cold", corpora.work / "in.jsonl"
    news_articles, _ = load_timing_texts(corpora)
    shutil.rmtree(cache_directory, ignore_errors=True)
    environment = {"ONOMA_CACHE": str(cache_directory), "NUMBA_CACHE_DIR": str(cache_directory)}
    arguments = ("link", "--text", "flying to nyc")
    usages = {"first run ever": measure_command(*arguments, **environment)}
    usages["`link --text`"] = min(measure_command(*arguments, **environment) for _ in range(_COMMAND_REPEATS))
    usages["`--help`"] = min(measure_command("--help") for _ in range(_COMMAND_REPEATS))
    usages["`import onoma`"] = measure_process(sys.executable, "-c", "import onoma")

    articles = news_articles + [Document(document.text) for document in load_documents(corpora.data, "enwiki-valid")]
    text = "\n".join(article.text for article in articles)
    inputs = {
        f"{len(text) / 1e6:.0f} MB of documents": (articles, 1),
        f"{10 * len(text) / 1e6:.0f} MB of documents": (articles * 10, 1),
        "the same, `--workers 2`": (articles * 10, 2),
        "one document of 1 MB": ([Document(text[: 10**6])], 1),
        "one document of 10 MB": ([Document((text * 3)[: 10**7])], 1),
    }
    for name, (documents, workers) in inputs.items():
        write_documents(documents, input_path)
        usages[name] = measure_command("link", input_path, "--workers", workers, **environment)
    rows = ([name, f"{usage.seconds:.2f}", f"{usage.megabytes:.0f}"] for name, usage in usages.items())
    print_table(["command", "seconds", "peak MB"], rows)
