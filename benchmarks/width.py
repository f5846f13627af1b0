"""Times every task and method through each interface: on a tiny input, a typical one, and ten times that."""

import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from categorize_scores import write_sales
from link_service import build_request, measure_load, run_server
from match_speed import write_people
from measuring import measure_command, print_table

import onoma
from onoma.io.document_input import read_documents

SCALES = (0.01, 1, 10)
_REVIEW_COUNT, _PERSON_COUNT, _SALES_ROW_COUNT = 200, 5000, 50_000


def _write_inputs(data: Path, directory: Path, scale: float) -> None:
    directory.mkdir(exist_ok=True)
    texts = [item.text for item in read_documents([data / "extract/movie_reviews/documents.jsonl.xz"])]
    texts = pd.DataFrame({"text": texts[: int(_REVIEW_COUNT * scale)]})
    texts.to_json(directory / "texts.jsonl", orient="records", lines=True)
    measure_command("link", directory / "texts.jsonl", "-o", directory / "linked.jsonl")
    for side in (0, 1):  # Each text is a record, with half of its lines as reviews on each side.
        lines = texts.text.map(lambda item, side=side: item.splitlines()[side::2]).explode()
        lines.rename_axis("id").to_csv(directory / f"reviews{side}.csv")
    pd.DataFrame({"id": texts.index}).to_csv(directory / "ids.csv", index=False)
    write_people(directory, int(_PERSON_COUNT * scale))
    keywords = pd.read_csv(data / "categorize/bimedia/thesaurus.csv", keep_default_na=False).keyword
    write_sales(
        [word for word in keywords if "," not in word], directory / "sales.parquet", int(_SALES_ROW_COUNT * scale)
    )
    stores = pd.read_parquet(directory / "sales.parquet").store.unique()[::2]
    labels = {"store": stores, "activity": [f"activity {index % 3}" for index in range(len(stores))]}
    pd.DataFrame(labels).to_csv(directory / "activities.csv", index=False)


def _list_cases(data: Path, directory: Path) -> Iterator[tuple[str, list[Path], dict]]:
    texts, sales = [directory / "texts.jsonl"], [directory / "sales.csv"]
    thesaurus = {"thesaurus": data / "categorize/bimedia/thesaurus.csv"}
    yield "link", texts, {}
    for method in ("default", "exact", "2ed", "2ed-rescored"):
        yield "extract", texts, {"dictionary": data / "extract/movie_titles/dictionary.csv.gz", "method": method}
    for method in ("default", "diffusion"):
        yield "disambiguate", texts, {"name": "movie", "method": method}
    yield "discover", [directory / "linked.jsonl"], {}
    yield "match", [directory / "left.csv", directory / "right.csv"], {}
    reviews = {"left_reviews": directory / "reviews0.csv", "right_reviews": directory / "reviews1.csv"}
    for method in ("default", "wmd", "euclidean", "jaccard"):
        yield "match", [directory / "ids.csv"] * 2, {**reviews, "method": method}
    for method in ("default", "thesaurus"):
        yield "categorize", sales, {**thesaurus, "method": method}
    for method in ("default", "pivot", "minhash", "thesaurus"):
        yield "tag", sales, {**thesaurus, "labels": directory / "activities.csv", "method": method}


def _time_case(task: str, inputs: list[Path], options: dict, port: int) -> tuple[float, float, float | None]:
    arguments = [argument for name, value in options.items() for argument in (f"--{name.replace('_', '-')}", value)]
    command, start = measure_command(task, *inputs, *arguments).seconds, time.perf_counter()
    getattr(onoma, task)(*inputs, **options)
    python = time.perf_counter() - start
    if task not in ("link", "extract") or options.get("method", "default") != "default":
        return python, command, None
    request = build_request(f"/{task}/batch", documents=[item.text for item in read_documents(inputs)][:_REVIEW_COUNT])
    batches = max(sum(1 for _ in read_documents(inputs)) // _REVIEW_COUNT, 1)
    return python, command, batches / measure_load(port, iter([request] * batches), 1)[0]


def report_width(data: Path, work: Path) -> None:
    directories = [work / f"width-{scale}" for scale in SCALES]
    for directory, scale in zip(directories, SCALES, strict=True):
        _write_inputs(data, directory, scale)

    def measure_rows(port: int) -> Iterator[list[str]]:
        for cases in zip(*(_list_cases(data, directory) for directory in directories), strict=True):
            task, _, options = cases[0]
            _time_case(*cases[0], port)  # Imports and kernels load once.
            times = zip(*(_time_case(*case, port) for case in cases), strict=True)
            label = f"{task}{' by reviews' * ('left_reviews' in options)} {options.get('method', '')}".strip()
            yield [label, *(" / ".join(f"{item:.2f}" for item in part if item is not None) for part in times)]

    with run_server("--dictionary", data / "extract/movie_titles/dictionary.csv.gz") as (port, _):
        print_table(("seconds: tiny / typical / ten times", "Python", "command", "HTTP"), measure_rows(port))
