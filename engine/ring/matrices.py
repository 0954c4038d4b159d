"""The checked door to the matrix product, which spreads a large one over the current pool."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from engine.ring.kernels import Array, checked_input, current_path, native, new_output, word_bytes
from engine.ring.threads import pieces_for, spread

LEAST_PIECE = 1 << 20
"""Multiply-adds. Fewer take about as long as a thread takes to wake."""


def _matrix_input(x: Array, dtype: np.dtype[Any]) -> tuple[Any, bool]:
    """The kernel reads a transposed view in place, which spares X.T @ X a copy."""
    by_columns = not x.flags.c_contiguous and x.mT.flags.c_contiguous
    stored = x.mT if by_columns else x
    return checked_input(stored, dtype, stored.shape), by_columns


def matmul(a: Array, b: Array, low_bits: bool = False) -> Array:
    """With `low_bits`, each word of a stands for its lowest bit, which takes no multiplication."""
    if not (a.ndim == b.ndim >= 2 and (*a.shape[:-2], a.shape[-1]) == b.shape[:-1]):
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    batch, (m, n), p = a.shape[:-2], a.shape[-2:], b.shape[-1]
    dtype, size = a.dtype, word_bytes(a.dtype)
    result, out = new_output(dtype, (*batch, m, p))
    left, right = _matrix_input(a, dtype), _matrix_input(b, dtype)
    arguments = current_path(), size, out, *left, *right, prod(batch), m, n, p
    pieces = pieces_for(result.size * n, LEAST_PIECE)
    if pieces == 1 and not low_bits:
        had_memory = native().hr_matmul(*arguments)
    else:
        piece = partial(native().hr_matmul_piece, *arguments, low_bits)
        had_memory = all(spread(lambda number: piece(number, pieces), pieces))
    if not had_memory:
        raise MemoryError("no memory for the panels of a matrix product")
    return result
