"""Measures learning curves of fine-tuning, with active and random queries, on text outside the training data."""

import random
from statistics import mean

from bundle_data import Corpora
from measuring import KINDS, load_documents, measure_end_to_end_f1, print_table

import onoma
from onoma import Document
from onoma.active_learning import build_query_documents

LABEL_COUNTS = (20, 50, 150, 400)
SPLIT_COUNT = 4
_MIN_QUERY_SCORE = 0.05  # Random queries are drawn from the same links as active ones.


def _label_queries(queries: list[Document], gold_by_id: dict[str, Document]) -> list[Document]:
    """Return `queries` with the gold entity of each span, or None where the gold has no such span."""

    def label_document(document: Document) -> Document:
        gold_entities = {link[:2]: link.entity for link in gold_by_id[document.id].links}
        return document.with_links(link._replace(entity=gold_entities.get(link[:2])) for link in document.links)

    return list(map(label_document, queries))


def _extract_scored_ranges(documents: list[Document]) -> list[Document]:
    """Return a document for each scored range, since the gold can label queries only there."""
    return [
        Document(
            document.text[start:end],
            tuple(link.shift(-start) for link in document.links if start <= link.start and link.end <= end),
            f"{document.id}:{start}",
        )
        for document in documents
        for start, end in document.scored
    ]


def report_fine_tuning(corpora: Corpora) -> None:
    """Print the mean end-to-end F1 over random splits after each of LABEL_COUNTS labels."""
    rows = []
    for name in ("msnbc", "spotlight", "conel", "reddit-comments"):
        kind, documents = KINDS.get(name, "all"), load_documents(corpora.data, name)
        curves_by_strategy = {"active": [], "random": []}
        for seed in range(SPLIT_COUNT):
            rng = random.Random(seed)
            shuffled = rng.sample(documents, len(documents))
            pool, test_documents = _extract_scored_ranges(shuffled[::2]), shuffled[1::2]
            gold_by_id = {document.id: document for document in pool}
            predicted = onoma.link(pool, kind=kind, threshold=_MIN_QUERY_SCORE)
            mentions = [(index, link) for index, document in enumerate(predicted) for link in document.links]
            rng.shuffle(mentions)
            for strategy, curves in curves_by_strategy.items():
                curve = [measure_end_to_end_f1(test_documents, kind)]
                for label_count in LABEL_COUNTS:
                    if strategy == "active":
                        queries = onoma.link(pool, kind=kind, ask=label_count)
                    else:
                        queries = build_query_documents(dict(enumerate(pool)), mentions[:label_count])
                    model = onoma.train_link(_label_queries(queries, gold_by_id), kind=kind)
                    curve.append(measure_end_to_end_f1(test_documents, kind, model=model))
                curves.append(curve)
        for strategy, curves in curves_by_strategy.items():
            rows.append([name, strategy, *map(mean, zip(*curves, strict=True))])
    print_table(["F1 by number of labels", "queries", "0", *map(str, LABEL_COUNTS)], rows)
