"""The shared embedding space, in which a text is the sum of its word vectors.

Word vectors are int8 with their weight (Pangloss's idf, equation 1) built in, so sums are exact and
do not depend on order. Entity vectors, of which there are millions, are quantized to two bits per dimension.
"""

from typing import NamedTuple

import numpy as np

from onoma.jit import fastmath_helper, kernel, kernel_helper

DIMENSIONS = 128
CODE_BYTES = DIMENSIONS // 4

_HALF_WEIGHT_FREQUENCY = 5e-4  # A word of this frequency has half the weight of a rare one.
_INT8_SCALE = 400  # Maps the entries of a unit vector to the range of int8.
_WHITENING_STRENGTH = 0.5  # 0 leaves the principal axes as they are, 1 gives them equal variance.
# The optimal four-level quantizer of a normal distribution (Max 1960), scaled to give about unit length.
_LEVEL_VARIANCE = 0.8825
_QUANTIZER_THRESHOLDS = np.array([-0.9816, 0, 0.9816]) / np.sqrt(DIMENSIONS)
_QUANTIZER_LEVELS = np.array([-1.510, -0.4528, 0.4528, 1.510]) / np.sqrt(_LEVEL_VARIANCE * DIMENSIONS)
_MAX_VARIANCE_RATIO = 100  # Whitening treats smaller variances as this fraction of the largest.
_MIN_NORM = 1e-12
_MIN_SUM_NORM = 1e-4  # A shorter sum of word vectors is rounding error, and becomes zero.
_SHIFTS = np.arange(0, 8, 2, dtype=np.uint8)
_DECODED = _QUANTIZER_LEVELS[(np.arange(256)[:, None] >> _SHIFTS) & 3].astype(np.float32)
_DECODED_QUADS = _DECODED.view(np.complex128).ravel()


class Projection(NamedTuple):
    """Maps vectors of any width into the shared space, removing the mean direction of all text."""

    centre: np.ndarray  # float32 [width]
    matrix: np.ndarray  # float32 [width, DIMENSIONS]
    median_norm: float

    @classmethod
    def fit(cls, raw: np.ndarray, frequency: np.ndarray) -> "Projection":
        """Fit to the `raw` vectors of a vocabulary whose words have the relative `frequency`."""
        norms = np.linalg.norm(raw, axis=1)
        median_norm = float(np.median(norms[norms > 0]))
        mass = frequency * _compute_word_weights(raw, frequency, median_norm)
        centre = np.average(normalize_rows(raw), axis=0, weights=mass)
        deviations = (normalize_rows(raw) - centre) * np.sqrt(mass / mass.sum())[:, None]
        variances, axes = (part[..., ::-1][..., :DIMENSIONS] for part in np.linalg.eigh(deviations.T @ deviations))
        axes = (
            axes
            * np.sign(axes.sum(axis=0))
            * np.maximum(variances, variances[0] / _MAX_VARIANCE_RATIO) ** (-_WHITENING_STRENGTH / 2)
        )
        # A rotation evens out the variances, so that one quantizer fits every dimension.
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(DIMENSIONS, DIMENSIONS)))[0]
        return cls(centre.astype(np.float32), (axes @ rotation[: axes.shape[1]]).astype(np.float32), median_norm)

    def project(self, raw: np.ndarray) -> np.ndarray:
        return normalize_rows((normalize_rows(raw) - self.centre) @ self.matrix)

    def compute_word_vectors(self, raw: np.ndarray, frequency: np.ndarray) -> np.ndarray:
        return quantize_to_int8(self.project(raw) * _compute_word_weights(raw, frequency, self.median_norm)[:, None])


def _compute_word_weights(raw: np.ndarray, frequency: np.ndarray, median_norm: float) -> np.ndarray:
    """Down-weight frequent words, and words whose raw vector has a small norm."""
    return (
        np.minimum(1, np.linalg.norm(raw, axis=1) / median_norm)
        * _HALF_WEIGHT_FREQUENCY
        / (_HALF_WEIGHT_FREQUENCY + frequency)
    )


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to unit L2 norm. Zero rows stay zero."""
    vectors = vectors.astype(np.float32, copy=False)
    return vectors / np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), np.float32(_MIN_NORM))[:, None]


def quantize_to_int8(vectors: np.ndarray) -> np.ndarray:
    """Convert rows of at most unit norm to int8."""
    return np.clip(np.rint(vectors * _INT8_SCALE), -127, 127).astype(np.int8)


def encode_vectors(vectors: np.ndarray) -> np.ndarray:
    """Quantize each row's direction to CODE_BYTES. A zero row gives a zero code, which means "no vector"."""
    directions = normalize_rows(vectors)
    levels = sum((directions > threshold).view(np.uint8) for threshold in _QUANTIZER_THRESHOLDS.astype(np.float32))
    codes = sum(levels[:, position::4] << shift for position, shift in enumerate(_SHIFTS))  # type: ignore[index]
    return np.asarray(codes * directions.any(axis=1, keepdims=True))


def decode_vectors(codes: np.ndarray) -> np.ndarray:
    return _DECODED[codes].reshape(len(codes), DIMENSIONS) * codes.any(axis=1, keepdims=True)


def sum_word_vectors(vectors: np.ndarray, rows: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Sum the word vectors of each range [start, end) of `rows`. Rows without a vector are skipped."""
    sums = np.zeros((len(start), DIMENSIONS), np.float32)
    _sum_word_vectors(vectors, rows, start.astype(np.int64), end.astype(np.int64), sums)
    return sums


@kernel_helper
def add_word_vectors(
    total: np.ndarray, vectors: np.ndarray, rows: np.ndarray, start: int, end: int, scale: float
) -> None:
    factor = np.float32(scale)
    for token in range(start, end):
        if 0 <= rows[token] < len(vectors):
            vector = vectors[rows[token]]
            for i in range(len(total)):
                total[i] += factor * np.float32(vector[i])


@kernel_helper
def add_scaled(total: np.ndarray, vector: np.ndarray, scale: float) -> None:
    factor = np.float32(scale)
    for i in range(len(total)):
        total[i] += factor * vector[i]


@kernel_helper
def set_scaled(target: np.ndarray, vector: np.ndarray, scale: float) -> None:
    factor = np.float32(scale)
    for i in range(len(target)):
        target[i] = factor * vector[i]


@kernel_helper
def decode_into(vector: np.ndarray, code: np.ndarray) -> None:
    if code[0] | code[1] | code[2] | code[3]:
        quads = vector.view(np.complex128)  # Four floats move at once.
        for byte in range(CODE_BYTES):
            quads[byte] = _DECODED_QUADS[code[byte]]
    else:
        vector[:] = 0


@fastmath_helper
def dot(vector: np.ndarray, other: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(vector)):
        total += vector[i] * other[i]
    return total  # type: ignore[return-value]


@kernel_helper
def normalize_in_place(vector: np.ndarray) -> float:
    """Scale `vector` to unit norm, and return its former norm in units of one full-weight word."""
    norm = np.sqrt(dot(vector, vector))
    factor = np.float32(1 / norm if norm > _MIN_SUM_NORM else 0)
    for i in range(len(vector)):
        vector[i] *= factor
    return norm / _INT8_SCALE


@kernel
def _sum_word_vectors(
    vectors: np.ndarray, rows: np.ndarray, start: np.ndarray, end: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(start)):
        add_word_vectors(sums[i], vectors, rows, start[i], end[i], 1.0)
