"""A preliminary estimate of the entities in each text, which the topic and coherence features compare with."""

from typing import NamedTuple

import numpy as np

from onoma.jit import kernel
from onoma.kb.index import Index
from onoma.kb.quantization import dequantize_fraction
from onoma.linking.candidates import Candidates
from onoma.linking.decoding import resolve_overlaps
from onoma.linking.features.schema import MENTION_PROBABILITY_COLUMN
from onoma.linking.mention_detection import Spans
from onoma.linking.text_batch import TextBatch, factorize_within_groups
from onoma.text.embeddings import DIMENSIONS, add_scaled, decode_into

_FRACTION_BY_BYTE = dequantize_fraction(np.arange(256)).astype(np.float32)
_MIN_MENTION_PROBABILITY = 0.1  # Less probable spans are not part of the context.


class Context(NamedTuple):
    """The probable mentions of each text. A surface form counts once, through its first mention."""

    span_offsets: np.ndarray  # int64 [text + 1]
    key: np.ndarray  # uint64 [span]: the phrase hash
    form: np.ndarray  # int32 [span]: the surface form's id, equal for the same words in the same text
    is_mention: np.ndarray  # bool [span]: probable, and not overlapped by a more probable mention
    representative: np.ndarray  # int32 [form]: the span of the form's first mention, or -1
    mention_count: np.ndarray  # int32 [form]
    mention_probability: np.ndarray  # float32 [span]
    candidate_probability: np.ndarray  # float32 [candidate]: conditional on its span being a mention
    form_embeddings: np.ndarray  # float32 [form, dimension]: the representative's expected entity embedding
    candidate_embeddings: np.ndarray  # float32 [candidate, dimension]


def estimate_context(
    index: Index, batch: TextBatch, spans: Spans, candidates: Candidates, candidate_probability: np.ndarray
) -> Context:
    """Return the context that follows from the mention detector's probabilities and `candidate_probability`."""
    text_index = batch.text_index[spans.start]
    key = spans.compute_keys(batch)
    span_count = len(key)  # Also an upper bound on the number of forms.
    mention_probability = _FRACTION_BY_BYTE[candidates.matrix[candidates.offsets[:-1], MENTION_PROBABILITY_COLUMN]]
    context = Context(
        span_offsets=text_index.searchsorted(np.arange(len(batch.tokens.token_offsets), dtype=np.int32)),
        key=key,
        form=factorize_within_groups(text_index, key),
        is_mention=resolve_overlaps(spans, mention_probability, _MIN_MENTION_PROBABILITY),
        representative=np.full(span_count, -1, np.int32),
        mention_count=np.zeros(span_count, np.int32),
        mention_probability=mention_probability,
        candidate_probability=candidate_probability,
        form_embeddings=np.zeros((span_count, DIMENSIONS), np.float32),
        candidate_embeddings=np.empty((len(candidate_probability), DIMENSIONS), np.float32),
    )
    _fill_context(index.entities.codes, candidates, context)
    return context


@kernel
def _fill_context(entity_codes: np.ndarray, candidates: Candidates, context: Context) -> None:
    """Fill the representatives, mention counts and embeddings of `context`."""
    for span in range(len(context.form)):
        form = context.form[span]
        is_representative = context.is_mention[span] and context.representative[form] < 0
        context.mention_count[form] += context.is_mention[span]
        if is_representative:
            context.representative[form] = span
        for candidate in range(candidates.offsets[span], candidates.offsets[span + 1]):
            embedding = context.candidate_embeddings[candidate]
            decode_into(embedding, entity_codes[candidates.entity[candidate]])
            if is_representative:
                probability = np.float64(context.candidate_probability[candidate])
                add_scaled(context.form_embeddings[form], embedding, probability)
