"""Compares `disambiguate` with one cluster per name, the paper's diffusion, and TF-IDF with Leiden.

As a program, `disambiguate_scores.py DOCS.jsonl.gz` runs only TF-IDF with Leiden. onoma is imported inside functions,
so that it does not count towards that program's time and memory.
"""

import gzip
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np

DATASETS = ("acronyms", "coarsewsd", "johnsmith", "lgl", "russe-wiki", "semcor", "semeval2013", "weps")
SMALL_DATASETS = ("johnsmith", "lgl", "russe-wiki")  # On all datasets, each diffusion setting takes seven minutes.
LABEL_FRACTION, LABEL_ROUNDS = 0.04, 4
WINDOW_SIZE, MAX_NEIGHBOURS = 200, 10


def cluster_with_leiden(documents: list[dict]) -> list[dict]:
    """Set each link's entity to its maximum-modularity community in the TF-IDF nearest-neighbour graph of contexts."""
    import igraph
    import leidenalg
    from sklearn.feature_extraction.text import TfidfVectorizer

    mentions = [(document["text"], link) for document in documents for link in document["links"]]
    contexts = [
        " ".join(text[: link["start"]].split()[-WINDOW_SIZE:] + text[link["end"] :].split()[:WINDOW_SIZE])
        for text, link in mentions
    ]
    weights = TfidfVectorizer(stop_words="english", sublinear_tf=True, dtype=np.float32).fit_transform(contexts)
    groups = np.array([link.get("group", text[link["start"] : link["end"]].casefold()) for text, link in mentions])
    for members in (np.flatnonzero(groups == group) for group in np.unique(groups)):
        similarity = (weights[members] @ weights[members].T).toarray()
        np.fill_diagonal(similarity, 0)
        neighbour_count = min(MAX_NEIGHBOURS, len(members) // 3)
        neighbours = np.argpartition(-similarity, neighbour_count, axis=1)[:, :neighbour_count].tolist()
        edges = {
            (min(i, j), max(i, j)): similarity[i, j]
            for i, row in enumerate(neighbours)
            for j in row
            if similarity[i, j]
        }
        graph = igraph.Graph(len(members), list(edges))
        partition = leidenalg.find_partition(
            graph, leidenalg.ModularityVertexPartition, weights=list(edges.values()), seed=0
        )
        for member, cluster in zip(members, partition.membership, strict=True):
            mentions[member][1]["entity"] = str(cluster)
    return documents


def _load_documents(path: Path) -> list[dict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def _cluster_with_onoma(gold: list[dict], with_labels: bool = False, **options) -> list:
    """Disambiguate the spans of `gold`. If `with_labels` is set, queries are first labelled from `gold`."""
    import onoma

    queried_spans, labels = set(), []
    query_count = int(LABEL_FRACTION * sum(len(document["links"]) for document in gold) / LABEL_ROUNDS)
    for _ in range(LABEL_ROUNDS if with_labels else 0):
        queries = onoma.disambiguate(gold, spans=True, labels=labels, ask=query_count, **options)
        queried_spans |= {(query.id, link.start) for query in queries for link in query.links}
        labels = []
        for document in gold:
            links = [link for link in document["links"] if (document["id"], link["start"]) in queried_spans]
            labels.append({**document, "links": links})
    return onoma.disambiguate(gold, spans=True, labels=labels, **options)


def _assign_one_cluster(gold: list[dict]) -> list[dict]:
    return [{**document, "links": [{**link, "entity": "one"} for link in document["links"]]} for document in gold]


def _print_scores(title: str, data: Path, methods: dict, datasets: tuple = DATASETS) -> None:
    """Print each method's mean scores over `datasets`, and its ARI on each."""
    from measuring import print_table

    import onoma

    paths = [data / name / "docs.jsonl.gz" for name in datasets]
    rows = []
    for label, method in methods.items():
        results = [onoma.evaluate("disambiguate", path, method(_load_documents(path))) for path in paths]
        means = np.mean([(scores.b_cubed, scores.v_measure, scores.ari) for scores in results], axis=0).tolist()
        rows.append((label, *means, *(f"{scores.ari:.2f}" for scores in results)))
    print_table((title, "B-cubed", "V-measure", "ARI", *datasets), rows)


def report_disambiguate_accuracy(data: Path, work: Path) -> None:
    """Print the scores of the default method and the baselines."""
    methods = {
        "one cluster per name": _assign_one_cluster,
        "TF-IDF with Leiden": cluster_with_leiden,
        "onoma": _cluster_with_onoma,
        "onoma, 4% labelled": partial(_cluster_with_onoma, with_labels=True),
    }
    _print_scores("means; then each set's ARI", data, methods)


def report_diffusion(data: Path, work: Path) -> None:
    """Print the scores of several diffusion settings."""
    settings = {f"alpha {alpha}": {"alpha": alpha} for alpha in (1.0, 0.75, 0.5, 0.25)}
    settings |= {"alpha 0.75, jointly": {"jointly": True}, "alpha 0.75, 4% sampled": {"with_labels": True}}
    methods = {"one cluster per name": _assign_one_cluster, "default": _cluster_with_onoma}
    for label, options in settings.items():
        methods[label] = partial(_cluster_with_onoma, method="diffusion", **options)
    _print_scores("diffusion", data, methods, SMALL_DATASETS)


def report_disambiguate_speed(data: Path, work: Path) -> None:
    """Print time and memory. The larger inputs repeat the apple sentences with random first and last words."""
    from measuring import measure_command, measure_process, print_table

    source, rng = data / "coarsewsd-large/docs.jsonl.gz", np.random.default_rng(0)
    rows = [("Leiden, coarsewsd-large", *measure_process(sys.executable, __file__, source))]
    rows.append(("onoma, coarsewsd-large", *measure_command("disambiguate", source, "--spans")))
    sentences = [words for document in _load_documents(source) if "apple" in (words := document["text"].split())]
    vocabulary = [word for sentence in sentences for word in sentence if word != "apple"]
    path = work / "apples.jsonl"
    for count in (20_000, 200_000):
        with path.open("w") as file:
            for index in range(count):
                first_word, last_word = (vocabulary[word] for word in rng.integers(len(vocabulary), size=2))
                text = " ".join([first_word, *sentences[index % len(sentences)][1:-1], last_word])
                print(json.dumps({"text": text}), file=file)
        rows.append((f"onoma, {count:,} sentences", *measure_command("disambiguate", path, "--name", "apple")))
    print_table(("", "seconds", "CPU s", "MB"), rows)


if __name__ == "__main__":
    print(*map(json.dumps, cluster_with_leiden(_load_documents(Path(sys.argv[1])))), sep="\n")
