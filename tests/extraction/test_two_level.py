"""2ED and its rescoring, compared with a brute-force reference and the paper's examples."""

import math
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

import onoma

pytestmark = pytest.mark.kernels

WORDS = st.sampled_from("a of abcd abce bacd abcde xbcde abcdefghij abdcefghix abcdefghijklmno abxdefgxijklxno".split())
PHRASES = st.lists(WORDS, min_size=1, max_size=4).map(tuple)


def compute_similarity(left, right):
    return 1 - OSA.distance(left, right) / max(len(left), len(right))


def compute_reference_score(words, name, compute_idf, tau):
    """Return 1 minus FuzzyED, computed by recursion."""
    word_weights, name_weights = (
        [compute_idf(word) / sum(map(compute_idf, phrase)) for word in phrase] for phrase in (words, name)
    )

    @cache
    def compute_cost(i, j):
        if i == len(words) or j == len(name):
            return sum(word_weights[i:]) + sum(name_weights[j:])
        costs = [word_weights[i] + compute_cost(i + 1, j), name_weights[j] + compute_cost(i, j + 1)]
        if (similarity := compute_similarity(words[i], name[j])) >= tau - 1e-9:
            costs.append((1 - similarity) * (word_weights[i] + name_weights[j]) + compute_cost(i + 1, j + 1))
        return min(costs)

    return 1 - compute_cost(0, 0)


@given(
    st.lists(PHRASES, min_size=1, max_size=8, unique=True),
    st.lists(WORDS, max_size=12),
    st.sampled_from([0.5, 0.65, 0.8, 1.0]),
    st.sampled_from([0.5, 0.75, 0.8, 1.0]),
)
def test_the_pruned_search_equals_brute_force(names, words, delta, tau):
    def compute_idf(word):
        return math.log1p(len(names) / max(1, sum(word in name for name in names)))

    def has_similar_edges(start, end, name):
        edges = words[start], words[end - 1]
        return all(any(compute_similarity(edge, word) >= tau - 1e-9 for word in name) for edge in edges)

    scores = {
        (start, end, name): compute_reference_score(words[start:end], name, compute_idf, tau)
        for end in range(len(words) + 1)
        for start in range(end)
        for name in names
    }
    matches = {match: score for match, score in scores.items() if score >= delta - 1e-9}
    expected = {match: score for match, score in matches.items() if has_similar_edges(*match)}

    extractor = onoma.Extractor(list(map(" ".join, names)), method="2ed", delta=delta, tau=tau)
    hits = extractor.find_hits([" ".join(words)])[1]
    hit_names = [tuple(name.split()) for name in extractor.dictionary.names.text.take(hits.form)]
    actual = dict(zip(zip(hits.start.tolist(), hits.end.tolist(), hit_names, strict=True), hits.score, strict=True))
    assert actual == pytest.approx(expected, abs=1e-4)
    for (start, end, name), score in matches.items():  # Shrinking drops only the matches that contain a better one.
        assert any(
            start <= hit_start and hit_end <= end and hit_name == name and hit_score > score - 1e-4
            for (hit_start, hit_end, hit_name), hit_score in actual.items()
        )


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("2ed", ["Code of Honour", "About the Promise"]),
        ("2ed-rescored", ["Code of Honour"]),
        ("default", ["Code of Honour"]),
    ],
)
def test_the_examples_of_the_paper(method, expected):
    text = "I saw code of honor. We talked about the premise."
    links = onoma.extract(text, ["Code of Honour", "About the Promise"], method=method).links
    assert [link.entity for link in links] == expected
    assert links[0].mention == "code of honor"


def test_rescoring_applies_the_formula_of_the_paper_to_custom_ngrams_and_vectors(tmp_path):
    (tmp_path / "counts.txt").write_text("about the premise 5\nabout the promise 9\n")
    (tmp_path / "vectors.txt").write_text("premise 1 0\npromise 0.6 0.8\npromse 1 0\n")
    options = {"ngrams": tmp_path / "counts.txt", "vectors": tmp_path / "vectors.txt", "base": 10}
    texts, names = ["about the premise", "about the promse"], ["About the Promise"]
    intended, typo = onoma.extract(texts, names, method="2ed-rescored", **options)
    assert intended.links[0].score == pytest.approx(1 - (10**0.4 - 1) / 9 / 3, abs=1e-4)
    assert typo.links == onoma.extract(texts, names, method="2ed")[1].links
