"""Quantization of statistics to single bytes.

Decision trees need only the order of the values. Byte 0 is reserved for "unknown". The functions accept arrays in
Python and scalars in kernels. They return floats that are offset by 0.5, so that the cast to uint8 rounds them.
"""

from typing import Any

import numpy as np

from onoma.jit import kernel_helper

BYTE_VALUES = 256
MAX_BYTE = 255
BYTE_OFFSET = 1.5  # 1 skips the byte for "unknown", and 0.5 makes the cast round.
FRACTION_STEPS = 254  # Bytes 1 to 255 cover the fractions 0 to 1.
_COUNT_STEPS_PER_DOUBLING = 10
_SIGNED_ZERO = 128.0  # The byte for 0 on the signed scale.
_SIGNED_OFFSET = _SIGNED_ZERO + 0.5
_SIGNED_STEPS = 127  # On each side of zero.


@kernel_helper
def quantize_fraction(fraction: Any) -> Any:
    """Quantize a fraction from 0 to 1 on a square-root scale, which has finer steps near 0."""
    return BYTE_OFFSET + FRACTION_STEPS * np.sqrt(np.minimum(np.maximum(fraction, 0.0), 1.0))


@kernel_helper
def dequantize_fraction(byte: Any) -> Any:
    """Invert `quantize_fraction`."""
    return (np.maximum(byte - 1.0, 0.0) / FRACTION_STEPS) ** 2


@kernel_helper
def quantize_count(count: Any) -> Any:
    """Quantize a count of up to 40 million on a logarithmic scale, in steps of 7%."""
    return np.minimum(BYTE_OFFSET + _COUNT_STEPS_PER_DOUBLING * np.log2(1.0 + count), float(MAX_BYTE))


@kernel_helper
def dequantize_count(byte: Any) -> Any:
    """Invert `quantize_count`."""
    return 2.0 ** (np.maximum(byte - 1.0, 0.0) / _COUNT_STEPS_PER_DOUBLING) - 1


@kernel_helper
def quantize_signed(value: Any) -> Any:
    """Quantize a value from -1 to 1, such as a cosine, on a linear scale."""
    return _SIGNED_OFFSET + _SIGNED_STEPS * np.minimum(np.maximum(value, -1.0), 1.0)


@kernel_helper
def dequantize_signed(byte: Any) -> Any:
    """Invert `quantize_signed`."""
    return (byte - _SIGNED_ZERO) / _SIGNED_STEPS


def quantize_rank(rank: Any) -> Any:
    """Quantize a zero-based rank on a descending logarithmic scale, so that the top rank has the largest byte."""
    return BYTE_VALUES - quantize_count(rank)


def make_byte_fields(names: str) -> list[tuple[str, Any]]:
    """Return a uint8 field of a structured dtype for each of the space-separated `names`."""
    return [(name, np.uint8) for name in names.split()]
