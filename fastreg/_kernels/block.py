"""The working set's columns as the solvers see them: float64, weighted and centred.

Column j is z_j = stored_j - offset_j * root, where `root` is the square root of the weights.
A column of n entries is stored centred, without row numbers. Only the shorter, sparse ones have
an offset. These helpers are all that a solver knows of the difference. They take the block's
`rows` as an argument, None if it is dense and has one output, so that Numba compiles only the
branch in use. With several outputs, a column stands once for each, and has no offset.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .blas import fortran
from .jit import inlined, pruned

COLUMN = np.dtype(
    [
        ("id", np.int64),  # the column of X
        ("start", np.int64),  # where it lies in the block
        ("length", np.int64),
        ("offset", np.float64),
        ("norm", np.float64),
        ("l1", np.float64),  # its penalty is lam (l1 |w| + l2 w^2 / 2)
        ("l2", np.float64),
        ("lower", np.float64),
        ("upper", np.float64),
        ("coef", np.float64),
        ("checked", np.float64),  # its gradient when last taken from the residual
        ("place", np.int64),  # its row in the Cholesky factor, or -1
        ("sentinel", np.int32),  # it scored so low that, if it enters, outside columns soon will
        ("output", np.int32),  # the n values of a vector that it meets
    ],
    align=True,
)
# Unsigned indices spare each access a test for a negative one.
_ONE, _TWO = np.uint64(1), np.uint64(2)


class Block(NamedTuple):
    values: Array
    rows: Array  # empty if all columns are full: `values` is then a matrix in the records' order
    root: Array


@inlined
def stored_dot(values: Array, rows: Array, start: int, length: int, vector: Array) -> float:
    if length == vector.size:
        return fortran("ddot", (length, (values, start), 1, vector, 1))
    k, end = np.uint64(start), np.uint64(start + length)
    even = odd = 0.0
    while k + _ONE < end:
        even += values[k] * vector[rows[k]]
        odd += values[k + _ONE] * vector[rows[k + _ONE]]
        k += _TWO
    return even + odd + (values[k] * vector[rows[k]] if k < end else 0.0)


@inlined
def stored_add(
    values: Array, rows: Array, start: int, length: int, times: float, vector: Array
) -> None:
    if length == vector.size:
        fortran("daxpy", (length, times, (values, start), 1, vector, 1))
        return
    k, end = np.uint64(start), np.uint64(start + length)
    while k + _ONE < end:  # a column's rows differ, so both loads may precede both stores
        i, j = rows[k], rows[k + _ONE]
        vector[i], vector[j] = vector[i] + times * values[k], vector[j] + times * values[k + _ONE]
        k += _TWO
    if k < end:
        vector[rows[k]] += times * values[k]


@pruned
def correlate(block: Any, rows: Any, columns: Array, count: int, vector: Array, out: Array) -> None:
    """out[j] = z_j . vector, for the first `count` columns."""
    n = block.root.size
    if rows is None:
        fortran("dgemv T", (n, count, 1.0, block.values, n, vector, 1, 0.0, out, 1))
        return
    along = fortran("ddot", (n, block.root, 1, vector, 1))
    for j in range(count):
        c = columns[j]
        own = vector[c.output * n :][:n]
        out[j] = stored_dot(block.values, rows, c.start, c.length, own) - c.offset * along


@pruned
def subtract(
    block: Any, rows: Any, columns: Array, count: int, steps: Array, vector: Array
) -> None:
    """vector -= sum of steps[j] z_j, over the first `count` columns."""
    n = block.root.size
    if rows is None:
        fortran("dgemv N", (n, count, -1.0, block.values, n, steps, 1, 1.0, vector, 1))
        return
    along = 0.0
    for j in range(count):
        if steps[j] != 0.0:
            c = columns[j]
            stored_add(block.values, rows, c.start, c.length, -steps[j], vector[c.output * n :][:n])
            along += steps[j] * c.offset
    fortran("daxpy", (n, along, block.root, 1, vector, 1))
