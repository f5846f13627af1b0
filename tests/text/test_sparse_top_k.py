import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from onoma.text.sparse_rows import SparseRows, compute_row_dots
from onoma.text.sparse_top_k import TopKSearch

pytestmark = pytest.mark.kernels


@given(st.integers(0, 10_000), st.booleans())
def test_neighbours_and_dots_are_those_of_the_dense_product(seed, is_self):
    random = np.random.default_rng(seed)
    queries, others = (random.integers(1, 4, (2, 7, 6)) * (random.random((2, 7, 6)) < 0.4)).astype(np.float32)
    others = queries if is_self else others
    dots = queries @ others.T
    rows = SparseRows.from_matrix(csr_array(queries)), SparseRows.from_matrix(csr_array(others))
    assert compute_row_dots(*rows, *np.indices((7, 7)).reshape(2, -1)).tolist() == dots.ravel().tolist()
    dots *= 1 - is_self * np.eye(7)
    search = TopKSearch.from_matrices(csr_array(queries), None if is_self else csr_array(others))
    neighbours = search.find_nearest(3)
    assert neighbours.similarity.tolist() == (-np.sort(-dots)[:, :3]).tolist()
    assert (
        np.take_along_axis(np.pad(dots, ((0, 0), (0, 1))), neighbours.row, 1).tolist() == neighbours.similarity.tolist()
    )
    assert all(len(set(rows[rows >= 0])) == np.count_nonzero(rows >= 0) for rows in neighbours.row)
    batches = [search.find_nearest(3, None, start, end, thread_count=2).row for start, end in ((0, 2), (2, 7))]
    assert np.vstack(batches).tolist() == neighbours.row.tolist()


def test_the_budget_drops_the_commonest_columns():
    others = csr_array(np.array([[5, 0], [5, 0], [5, 0], [0, 1]], np.float32))
    assert TopKSearch.from_matrices(csr_array(np.ones((1, 2), np.float32)), others).find_nearest(
        2, budget=3
    ).row.tolist() == [[3, -1]]
