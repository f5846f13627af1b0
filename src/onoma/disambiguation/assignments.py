"""Representations of cluster assignments that all methods share."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array


class ClusterAssignments(NamedTuple):
    """The best and the second-best cluster of each mention of one name."""

    cluster: np.ndarray
    score: np.ndarray
    alternative: np.ndarray
    alternative_score: np.ndarray
    entities: list[str]  # the entity ids that labels give to the first clusters


class MentionQuery(NamedTuple):
    """A mention to label, and the priority by which it is ranked against the queries of all names."""

    priority: float
    mention: int


def build_membership_matrix(cluster: np.ndarray) -> csr_array:
    """Return the indicator matrix [cluster, member] of the assignment `cluster`."""
    return csr_array((np.ones(len(cluster)), (cluster, np.arange(len(cluster)))))
