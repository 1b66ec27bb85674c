"""The Cholesky factor of the free coefficients' system, kept up to date as they come and go.

With `order[k]` the candidate in row k, the upper triangle R satisfies R'R = Gram + diagonal(shift).
A dropped column leaves a hole: `order[k]` is -1, and row and column k are the identity's.
"""

import math
from typing import Any

import numpy as np

from .._types import Array
from .blas import fortran
from .jit import helper

# A share of each diagonal entry that is added to it. It makes dependent columns ordinary: their
# Newton step runs far along the null direction and stops where a coefficient reaches zero.
# Gradients come from the residual, so it slows convergence near singularity but biases nothing.
JITTER = 1e-13
# Below this many new columns, level-2 BLAS beats the packing that level 3 does first.
BLOCK_COLUMNS = 4

FACTOR = np.dtype(
    [("size", np.int64), ("holes", np.int64), ("lam", np.float64), ("jitter", np.float64)],
    align=True,
)


@helper
def diagonal_shift(column: Any, factor: Any) -> float:
    return factor.lam * column.l2 + factor.jitter * column.norm * column.norm


@helper
def close_holes(upper: Array, order: Array, factor: Any, columns: Array, live: Array) -> None:
    size = 0
    for k in range(factor.size):
        if order[k] >= 0:
            live[size], order[size] = k, order[k]
            columns[order[k]].place = size
            size += 1
    for k in range(size):
        source, target, kept = upper[live[k]], upper[k, k:size], live[k:size]
        for i in range(kept.size):
            target[i] = source[np.uint64(kept[i])]
    factor.size, factor.holes = size, 0


@helper
def append_columns(
    upper: Array, order: Array, factor: Any, columns: Array, gram: Array, count: int
) -> bool:
    """Border R with the `count` candidates queued in `order`. False if a pivot is not positive."""
    size, stride = factor.size, upper.shape[1]
    for k in range(size):
        for new in range(size, size + count):
            upper[k, new] = gram[order[new], order[k]] if order[k] >= 0 else 0.0
    for new in range(size, size + count):
        source, target, later = gram[order[new]], upper[new, new:], order[new : size + count]
        for k in range(later.size):
            target[k] = source[np.uint64(later[k])]
        columns[order[new]].place = new
        upper[new, new] += diagonal_shift(columns[order[new]], factor)
    border, corner = upper[0, size:], upper[size, size:]
    if count < BLOCK_COLUMNS:
        for new in range(count):
            fortran("dtrsv LNN", (size, upper, stride, border[new:], stride))
    else:
        fortran("dtrsm RLTN", (count, size, 1.0, upper, stride, border, stride))
    fortran("dsyrk LN", (count, size, -1.0, border, stride, 1.0, corner, stride))
    factor.size += count
    return fortran("dpotrf L", (count, corner, stride, 0)) == 0.0


@helper
def drop_columns(upper: Array, order: Array, factor: Any, dropped: Array) -> None:
    """Rotate the rows `dropped` (rising, already marked as holes) into the live rows below them."""
    size = factor.size
    for i in range(dropped[0] + 1, size):
        if order[i] < 0:
            continue
        for d in range(dropped.size):
            k = dropped[d]
            if k < i and upper[k, i] != 0.0:
                inverse = 1.0 / math.sqrt(upper[i, i] * upper[i, i] + upper[k, i] * upper[k, i])
                cosine, sine = upper[i, i] * inverse, upper[k, i] * inverse
                fortran("drot", (size - i, upper[i, i:], 1, upper[k, i:], 1, cosine, sine))
    for d in range(dropped.size):
        k = dropped[d]
        for i in range(size):
            upper[min(i, k), max(i, k)] = 0.0
        upper[k, k] = 1.0
    factor.holes += dropped.size
