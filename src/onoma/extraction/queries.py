"""Active learning: selects the extractor's most uncertain candidates for labelling."""

from collections.abc import Iterable, Iterator

import numpy as np

from onoma.active_learning import UncertainLink, select_link_queries
from onoma.documents import BATCH_CHARACTERS, Document, batch_by_size
from onoma.errors import InputError
from onoma.extraction.extractor import Extractor
from onoma.extraction.results import create_links, select_hits

_MIN_QUERY_SCORE = 0.05  # Candidates with a lower score are not queried.
# The selected queries differ from each other in these features.
_DIVERSITY_FEATURES = (
    "word_count",
    "surprisal",
    "has_typo",
    "has_plural_change",
    "has_order_change",
    "is_abbreviation",
    "capital_count",
    "max_topic_similarity",
    "is_nested",
)


def select_queries(extractor: Extractor, documents: Iterable[Document], count: int) -> list[Document]:
    """Return documents with up to `count` unlabelled links in total. Each lists its candidates as `alternatives`."""
    if extractor.options.method != "default":
        raise InputError("`ask` requires `method='default'`, because only that method is trained. Omit `method`.")
    return select_link_queries(_iterate_uncertain_links(extractor, documents), count)


def _iterate_uncertain_links(extractor: Extractor, documents: Iterable[Document]) -> Iterator[UncertainLink]:
    threshold = extractor.options.threshold
    for batch in batch_by_size(enumerate(documents), lambda pair: len(pair[1].text), BATCH_CHARACTERS):
        texts = [document.text for _, document in batch]
        scored, hits = extractor.score_candidates(texts)
        selection = select_hits(hits, extractor.dictionary, _MIN_QUERY_SCORE, overlaps=False)
        rows = selection.source_rows[selection.selected_rows]
        feature_rows = iter(np.stack([scored.features[name][rows] for name in _DIVERSITY_FEATURES], axis=1))
        batch_links = create_links(texts, scored.batch.tokens, extractor.dictionary, selection)
        for (index, document), links in zip(batch, batch_links, strict=True):
            for link in links:
                yield UncertainLink.from_link(link, threshold, index, document, next(feature_rows))
