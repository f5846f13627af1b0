"""Active learning (Pangloss 3.8.1): selects the most uncertain mentions for labelling."""

from collections.abc import Iterable, Iterator

from onoma.active_learning import UncertainLink, select_link_queries
from onoma.documents import Document, batch_by_size
from onoma.linking.chunking import split_passages
from onoma.linking.features.schema import view_as_matrix
from onoma.linking.linker import BATCH_CHARACTERS, Linker
from onoma.linking.results import predict_links

_MIN_QUERY_SCORE = 0.05  # Detected spans with a lower score are not queried.


def select_queries(linker: Linker, documents: Iterable[Document], count: int, spans: bool) -> list[Document]:
    """Return documents with up to `count` unlabelled links in total. Each lists its candidates as `alternatives`."""
    return select_link_queries(_iterate_uncertain_links(linker, documents, spans), count)


def _iterate_uncertain_links(linker: Linker, documents: Iterable[Document], spans: bool) -> Iterator[UncertainLink]:
    items = (
        (document_index, document, offset, passage)
        for document_index, document in enumerate(documents)
        for offset, passage in split_passages(document)
    )
    threshold = 0 if spans else _MIN_QUERY_SCORE
    for batch in batch_by_size(items, lambda item: len(item[-1].text), BATCH_CHARACTERS):
        passages = [passage for *_, passage in batch]
        predictions = predict_links(linker.cascade, passages, kind=linker.kind, spans=spans, threshold=threshold)
        matrix = view_as_matrix(predictions.ranking.rows)
        span_indices = iter(predictions.span_indices.tolist())
        for (document_index, document, offset, _), links in zip(batch, predictions.links, strict=True):
            for link, span in zip(links, span_indices, strict=False):
                if isinstance(link.entity, str):
                    yield UncertainLink.from_link(
                        link.shift(offset), linker.threshold, document_index, document, matrix[span]
                    )
