"""Compares each kernel of the linker with a reference implementation."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from onoma.kb.quantization import dequantize_fraction, quantize_fraction, quantize_signed
from onoma.linking.decoding import compute_span_softmax, resolve_overlaps
from onoma.linking.features.context import estimate_context
from onoma.linking.features.hdbscan import HdbscanWorkspace, cluster_points
from onoma.linking.features.schema import add_margin_features
from onoma.linking.mention_detection import Spans
from onoma.linking.preprocessing import preprocess_texts
from onoma.text.embeddings import decode_vectors, normalize_rows, sum_word_vectors
from onoma.text.phrases import hash_texts
from onoma.text.tokenizer import MIXED, tokenize

pytestmark = pytest.mark.kernels

NAMES = ["Paris", "France", "java", "python", "Bernie Sanders", "Sanders", "New York Times", "planet", "mercury"]
TEXTS = st.lists(st.sampled_from([*NAMES, "and", "in", ","]), min_size=1, max_size=40).map(" ".join)
CANDIDATE_COUNTS = st.lists(st.integers(1, 5), max_size=6)


def find_candidates(linker, texts, input_spans=None):
    return linker.cascade.find_candidates(linker.cascade.find_spans(texts, input_spans))


@given(st.integers(0, 10_000), st.integers(4, 40), st.integers(2, 4))
def test_hdbscan_matches_scikit_learn(seed, point_count, min_cluster_size):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(point_count, 3)) + 6 * rng.normal(size=(4, 3))[rng.integers(0, 4, point_count)]
    workspace = HdbscanWorkspace.allocate(point_count)
    workspace.density[:] = 1 / (np.linalg.norm(points[:, None] - points, axis=2) + np.eye(point_count))
    cluster_points(workspace, point_count, min_cluster_size)
    expected = HDBSCAN(min_cluster_size, min_samples=1, allow_single_cluster=True, copy=True).fit_predict(points)
    if expected.max() <= 0:
        assert len(set(workspace.label.tolist())) == 1
    else:
        assert adjusted_rand_score(expected, workspace.label) == 1
        assert ((expected < 0) == (workspace.label < 0)).all()


@given(CANDIDATE_COUNTS, st.integers(0, 99))
def test_softmax_and_margins_match_reference(candidate_counts, seed):
    offsets = np.cumsum([0, *candidate_counts])
    matrix = np.random.default_rng(seed).integers(0, 9, (offsets[-1], 2), np.uint8) * np.uint8([1, 0])
    scores = matrix[:, 0].astype(np.float32)
    probability, order = compute_span_softmax(scores, offsets)
    add_margin_features(matrix, offsets, np.array([[0, 1]]))
    for rows in map(np.arange, offsets[:-1], offsets[1:]):
        assert probability[rows] == pytest.approx(softmax(scores[rows]), abs=1e-6)
        assert order[rows].tolist() == sorted(rows, key=lambda row: -scores[row])
        margins = [128 + scores[row] - scores[rows[rows != row]].max() if len(rows) > 1 else 0 for row in rows]
        assert matrix[rows, 1].tolist() == margins


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 4), st.integers(0, 5)), max_size=12))
def test_overlaps_are_resolved_greedily(scored_spans):
    start, length, scores = np.array(sorted(scored_spans), np.int32).reshape(-1, 3).T.copy()
    expected, used_tokens = [], set()
    for span in sorted(np.flatnonzero(scores >= 2), key=lambda span: -scores[span]):
        if used_tokens.isdisjoint(tokens := range(start[span], start[span] + length[span])):
            expected.append(span)
            used_tokens.update(tokens)
    spans = Spans(start, start + length, start, np.zeros((len(start), 2), np.int32), start)
    assert np.flatnonzero(resolve_overlaps(spans, scores, 2)).tolist() == sorted(expected)


@settings(max_examples=30)
@given(st.lists(TEXTS, min_size=1, max_size=3))
def test_sliding_windows_match_recomputed_sums(linker, texts):
    index, model_settings = linker.kb.index, linker.model.settings
    batch, spans, candidates, _ = find_candidates(linker, texts)
    text_start, text_end = (batch.tokens.token_offsets[batch.text_index[spans.start] + side] for side in (0, 1))
    embeddings = decode_vectors(index.entities.codes[candidates.entity])
    sizes = {"near_window": model_settings.near_window, "wide_window": model_settings.wide_window, "document": 999}
    for feature, size in sizes.items():
        window_start, window_end = np.maximum(text_start, spans.start - size), np.minimum(text_end, spans.end + size)
        sums = sum_word_vectors(index.words.vectors, batch.word_row, window_start, spans.start)
        sums += sum_word_vectors(index.words.vectors, batch.word_row, spans.end, window_end)
        cosine = (normalize_rows(sums)[candidates.span_index] * embeddings).sum(axis=1)
        assert candidates.rows["similarity"][feature] == pytest.approx(quantize_signed(cosine), abs=1.01)


@settings(max_examples=30)
@given(TEXTS)
def test_mention_features_and_candidates_match_direct_counts(linker, text):
    index = linker.kb.index
    batch, spans, candidates, _ = find_candidates(linker, [text])
    for span, (start, end, name) in enumerate(zip(spans.start, spans.end, spans.name, strict=True)):
        span_candidates = slice(*candidates.offsets[span : span + 2])
        form, words = candidates.rows[span_candidates]["form"][0], batch.tokens.get_words(slice(start, end))
        assert (form["word_count"], form["character_count"]) == (len(words), len("".join(words)))
        assert form["capitalised_percent"] == 100 * (batch.tokens.shape[start:end] >= MIXED).sum() // len(words)
        entities = candidates.entity[span_candidates].tolist()
        assert len(set(entities)) == len(entities)
        assert entities[0] == index.senses.entity[index.names.sense_start[name]]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["Paris", "France", "Texas", "Java", "Indonesia"]), min_size=1, max_size=8))
def test_cooccurrence_matches_set_intersection(linker, names):
    entities = linker.kb.index.entities
    batch, spans, candidates, _ = linker.cascade.prune_candidates(find_candidates(linker, ["\n".join(names)]))
    context = estimate_context(linker.kb.index, batch, spans, candidates, np.zeros(len(candidates.entity), np.float32))
    span_index = candidates.span_index
    votes = (
        dequantize_fraction(candidates.rows["stage"]["pruner_probability"]) * context.mention_probability[span_index]
    )
    form, is_representative = context.form[span_index], np.isin(span_index, context.representative)
    document_sets = [
        set(entities.documents[slice(*entities.document_offsets[entity : entity + 2])]) for entity in candidates.entity
    ]
    for candidate, documents in enumerate(document_sets):
        cosines = [len(documents & other) / np.sqrt((len(documents) + 1) * (len(other) + 1)) for other in document_sets]
        total = (cosines * votes)[is_representative & (form != form[candidate]) & (votes >= 0.01)].sum()
        expected = quantize_fraction(total / 2) * bool(documents)
        assert candidates.rows["coherence"]["cooccurrence"][candidate] == pytest.approx(expected, abs=8)


@given(
    st.lists(st.sampled_from(["Topeka, ", "R-", "Dole-", "tired, ", "Topeka ", "Kan. ", "Kan ", "kan. "])).map("".join)
)
def test_state_abbreviations_match_regex(linker, text):
    expanded = re.sub(r"(Topeka, |R-)Kan\.", r"\1Kansas.", text)
    assert preprocess_texts(linker.kb.index, [text]).tokens.key.tolist() == tokenize([expanded]).key.tolist()


@given(st.lists(st.sampled_from(["Portland, ", "Portland ", "ME ", "Me. ", "Me ", "me ", "maine "])).map("".join))
def test_towns_before_state_match_regex(linker, text):
    index = linker.kb.index
    (full_name,) = index.names.phrases.table.find_rows(hash_texts(tokenize(["Portland, Maine"])))
    batch = preprocess_texts(index, [text])
    start, end, name = batch.matches
    towns = re.finditer(r"Portland, (ME|Me\.)|(?<!Portland, )Portland, maine (?!Portland|Me)", text)
    town_offsets = batch.tokens.start[start[(name == full_name) & (end == start + 1)]]
    assert town_offsets.tolist() == [town.start() for town in towns]


@given(st.lists(st.sampled_from(["Andy ", "Andy, ", "Mayor ", "Q. ", "Trapani ", "trapani "])).map("".join))
def test_unknown_persons_match_regex(linker, text):
    input_spans = np.array([(0, *word.span()) for word in re.finditer("[Tt]rapani", text)], int).reshape(-1, 3)
    _, spans, candidates, _ = find_candidates(linker, [text], input_spans)
    is_unknown_person = candidates.rows["source"]["is_unknown_person"][spans.input_index[candidates.span_index] >= 0]
    assert set(is_unknown_person.tolist()) <= {bool(re.search(r"Andy (Q\. )?Trapani", text))}
    assert len(is_unknown_person) >= len(input_spans)
