"""The Cholesky factor of the free coefficients' system, kept up to date as they come and go.

With `order[k]` the column in row k, the upper triangle R satisfies R'R = Gram + diagonal(shift).
A dropped column leaves a hole: `order[k]` is -1, and row and column k are the identity's.
"""

import math
from typing import Any

import numpy as np

from .._runtime import Array
from .blas import fortran
from .jit import helper
from .scalars import larger, smaller
from .triangular import solve_forward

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


def rows_with_holes(live: int) -> int:
    """The most that a factor can have, if it closes its holes whenever it `has_many_holes`."""
    return live + live // 15 + 4


@helper
def has_many_holes(factor: Any) -> bool:
    return factor.holes > 2 + factor.size // 16


@helper
def close_holes(upper: Array, order: Array, factor: Any, columns: Array, live: Array) -> None:
    size = 0
    for k in range(factor.size):
        if order[k] >= 0:
            live[size], order[size] = k, order[k]
            columns[order[k]].place = size
            size += 1
    for k in range(size):
        source, target = upper[live[k]], upper[k]
        for i in range(np.uint64(k), np.uint64(size)):
            target[i] = source[np.uint64(live[i])]
    factor.size, factor.holes = size, 0


@helper
def append_columns(
    upper: Array, order: Array, factor: Any, columns: Array, gram: Array, count: int
) -> bool:
    """Border R with the `count` columns queued in `order`. False if a pivot is not positive."""
    size, stride = factor.size, upper.shape[1]
    end = factor.size = size + count
    # The border is solved in the unused rows below the triangle, where it is contiguous.
    for new in range(size, end):
        source, target = gram[order[new]], upper[new]
        for k in range(end):
            target[k] = source[order[k]] if order[k] >= 0 else 0.0
        columns[order[new]].place = new
        target[new] += diagonal_shift(columns[order[new]], factor)
        if count < BLOCK_COLUMNS:
            solve_forward(upper, size, target)
    border, corner = (upper, size, 0), (upper, size, size)
    if count >= BLOCK_COLUMNS:
        fortran("dtrsm LLNN", (size, count, 1.0, upper, stride, border, stride))
    for new in range(size, end):
        fortran("dcopy", (size, (upper, new, 0), 1, (upper, 0, new), stride))
    fortran("dsyrk LT", (count, size, -1.0, border, stride, 1.0, corner, stride))
    return fortran("dpotrf L", (count, corner, stride, 0)) == 0.0


@helper
def drop_columns(upper: Array, order: Array, factor: Any, dropped: Array, count: int) -> None:
    """Rotate the `count` rows in `dropped` (rising, marked as holes) into the live ones below."""
    size = factor.size
    for i in range(dropped[0] + 1, size):
        if order[i] < 0:
            continue
        for d in range(count):
            k = dropped[d]
            if k < i and upper[k, i] != 0.0:
                inverse = 1.0 / math.sqrt(upper[i, i] * upper[i, i] + upper[k, i] * upper[k, i])
                cosine, sine = upper[i, i] * inverse, upper[k, i] * inverse
                fortran("drot", (size - i, (upper, i, i), 1, (upper, k, i), 1, cosine, sine))
    for d in range(count):
        k = dropped[d]
        for i in range(size):
            upper[smaller(i, k), larger(i, k)] = 0.0
        upper[k, k] = 1.0
    factor.holes += count
