"""Document frequencies and inverse document frequency (IDF) weights."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def count_document_frequency(matrix: "csr_array") -> np.ndarray:
    """Return the number of stored entries in each column of a document-term matrix."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def compute_idf(
    document_frequency: np.ndarray,
    document_count: int,
    *,
    count_offset: float | np.ndarray = 0,
    frequency_offset: float = 0,
    idf_offset: float = 0,
) -> np.ndarray:
    """Return `log((document_count + count_offset) / (document_frequency + frequency_offset)) + idf_offset`.

    The offsets select the smoothing variant. With all three at 1 it is scikit-learn's smoothed IDF.
    """
    return np.log((document_count + count_offset) / (document_frequency + frequency_offset)) + idf_offset
