"""Checks the Louvain method and the colour diffusion against naive implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from onoma.disambiguation.louvain import detect_communities
from onoma.disambiguation.methods.diffusion import Diffusion

pytestmark = pytest.mark.kernels

SEEDS = st.integers(0, 10_000)
GAMMA, DELTA = 0.66, 0.01


@given(SEEDS)
def test_no_single_move_increases_modularity(seed):
    rng = np.random.default_rng(seed)
    graph = np.triu(rng.integers(1, 5, (12, 12)) * (rng.random((12, 12)) < 0.25), 1).astype(float)
    graph += graph.T
    weights = graph.sum(axis=1) + 0.5

    def compute_modularity(community):
        return ((graph - np.outer(weights, weights) / weights.sum()) * (community[:, None] == community)).sum()

    community = detect_communities(csr_array(graph), weights, 1.0)
    moves = [np.where(np.arange(12) == node, community[neighbour], community) for node, neighbour in np.argwhere(graph)]
    assert all(compute_modularity(move) <= compute_modularity(community) + 1e-6 for move in moves)


def run_dense_diffusion(incidence, alpha):
    """Return the dominant colours on the explicit graph, and the minimum margin by which one was dominant."""
    adjacency = incidence.T @ incidence * (1 - np.eye(incidence.shape[1]))
    degree = adjacency.sum(axis=1)
    amounts, repository, dominant = incidence.T.copy(), np.zeros(len(incidence)), None
    stable_rounds, min_margin = 0, np.inf
    for round_index in range(75):
        sums = amounts + adjacency @ amounts
        if round_index:  # The first round sums integers, so its ties are exact and break identically.
            min_margin = min(min_margin, np.diff(np.sort(sums)[:, -2:]).min())
        previous, dominant = dominant, sums.argmax(axis=1)
        stable_rounds = stable_rounds + 1 if np.array_equal(previous, dominant) else 0
        if stable_rounds == 8:
            break
        is_interior = (adjacency * (dominant[:, None] == dominant)).sum(axis=1) / degree >= alpha
        is_dominant = np.eye(len(incidence))[dominant]
        repository += (amounts * (1 - is_dominant))[is_interior].sum(axis=0)
        withdrawals = is_dominant * is_interior[:, None] * DELTA * repository
        repository -= withdrawals.sum(axis=0)
        sent_fraction = (1 - GAMMA) * is_dominant + (1 - is_dominant) * ~is_interior[:, None]
        sent = amounts * sent_fraction * is_dominant.any(axis=0)
        amounts = GAMMA * amounts * is_dominant + withdrawals + adjacency @ (sent / degree[:, None])
    return dominant, min_margin


def generate_diffusion_case(seed, alpha):
    """Return an incidence matrix and its expected colours. Draws in which rounding could break a tie are repeated."""
    rng = np.random.default_rng(seed)
    for _ in range(100):
        shared_words = rng.random((6, 8)) < 0.25
        incidence = np.hstack([np.eye(6), np.eye(6), shared_words[:, shared_words.any(axis=0)]])
        expected, min_margin = run_dense_diffusion(incidence, alpha)
        if min_margin >= 1e-3:
            return incidence, expected
    pytest.fail("100 consecutive graphs had near ties")


@given(SEEDS, st.sampled_from([0.5, 0.75, 1.0]))
def test_sparse_diffusion_equals_dense_diffusion(seed, alpha):
    incidence, expected = generate_diffusion_case(seed, alpha)
    colours = Diffusion(alpha, GAMMA, DELTA).compute_dominant_colours(csr_array(incidence.astype(np.float32)))
    assert colours.tolist() == expected.tolist()
