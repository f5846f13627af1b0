"""Top-k search: the rows of one sparse matrix that have the greatest dot product with each row of another.

A query's rarest columns are used first, and the rest are dropped at a budget, so the time is linear in the rows
however common some columns are. Without a budget the result is exact. sparse-dot-topn computes the products.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sparse_dot_topn import sp_matmul_topn

from onoma.text.spans import rank_within_groups


class Neighbours(NamedTuple):
    row: np.ndarray  # int32 [query, rank], best first and padded with -1. Ties break the same way in any batch.
    similarity: np.ndarray  # float32 [query, rank]


class TopKSearch(NamedTuple):
    queries: csr_matrix  # with columns numbered from the rarest
    postings: csr_matrix  # the other matrix, transposed
    is_self: bool  # whether both matrices are the same, in which case a row is not its own neighbour

    @classmethod
    def from_matrices(cls, queries: Any, others: Any = None) -> "TopKSearch":
        """Prepare a search among the rows of `others` or, without those, among the `queries` themselves."""
        postings = csr_matrix((queries if others is None else others).T, dtype=np.float32)
        rarest_first = np.diff(postings.indptr).argsort(kind="stable")
        rank = np.empty(len(rarest_first), np.int32)
        rank[rarest_first] = np.arange(len(rank))
        ordered = csr_matrix((queries.data.astype(np.float32), rank[queries.indices], queries.indptr), queries.shape)
        ordered.sort_indices()
        return cls(ordered, postings[rarest_first], others is None)

    def find_nearest(
        self, count: int, budget: int | None = None, start: int = 0, end: int | None = None, thread_count: int = 1
    ) -> Neighbours:
        """Find `count` neighbours for each query in [start, end), reading at most `budget` postings for each."""
        queries = self.queries[start:end]
        if budget is not None:
            cost = np.append(0, np.diff(self.postings.indptr)[queries.indices].cumsum())
            queries.data *= cost[1:] <= (cost[queries.indptr[:-1]] + budget).repeat(np.diff(queries.indptr))
            queries.eliminate_zeros()
        product = sp_matmul_topn(
            queries, self.postings, count + self.is_self, sort=True, n_threads=thread_count
        ).tocoo()
        entries = np.flatnonzero(product.col != product.row + start) if self.is_self else np.arange(product.nnz)
        ranks = rank_within_groups(product.row[entries])
        entries, ranks = entries[ranks < count], ranks[ranks < count]
        shape = queries.shape[0], count
        neighbours = Neighbours(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
        neighbours.row[product.row[entries], ranks] = product.col[entries]
        neighbours.similarity[product.row[entries], ranks] = product.data[entries]
        return neighbours
