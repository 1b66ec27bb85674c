"""The Hessian of a sum over rows, frozen at an earlier point, as the active set's Gram matrix.

Two columns of one output have the entry sum_i z_i z'_i h_i, with h the curvature. Columns of the
classes k and k' have -sum_i z_i z'_i p_ik p_ik'. Either is a plain Gram matrix of rescaled rows.
The matrix is kept over the mean curvature, and each step multiplies it by the present mean.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .blas import fortran
from .block import Block
from .gram import grow_gram, mirror_rows
from .jit import helper, pruned


class RowHessian(NamedTuple):
    within: Array  # the rows' scales for entries within an output, and between two outputs
    between: Array
    sums: Array  # scratch: each row's running sum over the classes
    scaled: Block  # room for the active columns at those scales
    cross: Array  # room for the entries between outputs; empty if there is one output


@helper
def scale_rows(block: Any, columns: Array, count: int, scales: Array, out: Array) -> None:
    n = block.root.size
    for j in range(count):
        c = columns[j]
        source, target, own = block.values[c.start :], out[c.start :], scales[c.output * n :]
        if c.length == n:
            for i in range(n):
                target[i] = source[i] * own[i]
        else:
            rows = block.rows[c.start :]
            for entry in range(c.length):
                target[entry] = source[entry] * own[rows[entry]]


@pruned
def scaled_gram(block: Any, rows: Any, active: Any, gram: Array, old: int, new: int) -> None:
    columns, known, scratch = active.columns, active.known, active.sparse_scratch
    if rows is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
        if rows.size:
            grow_gram(block, rows, columns, gram, old, new, known, scratch)
            return
    if old:
        grow_gram(block, None, columns, gram, old, new, known, None)
        return
    n = block.root.size
    fortran("dsyrk UT", (new, n, 1.0, block.values, n, 0.0, gram, gram.shape[1]))
    mirror_rows(gram, old, new)


@helper
def grow_hessian(
    point: Any, hessian: Any, block: Any, rows: Any, active: Any, old: int, new: int
) -> None:
    columns, gram, cross = active.columns, active.gram, hessian.cross
    scale_rows(block, columns, new, hessian.within, hessian.scaled.values)
    scaled_gram(hessian.scaled, rows, active, gram, old, new)
    if cross.size:
        scale_rows(block, columns, new, hessian.between, hessian.scaled.values)
        scaled_gram(hessian.scaled, rows, active, cross, old, new)
        for j in range(new):
            for k in range(np.uint64(old if j < old else 0), np.uint64(new)):
                if columns[j].output != columns[k].output:
                    gram[j, k] = -cross[j, k]


@helper
def take_curvature(point: Any, hessian: Any) -> None:
    inverse = 1.0 / math.sqrt(point.state[0].curvature)
    for cell in range(point.y.size):
        hessian.within[cell] = inverse * math.sqrt(point.mean[cell] * point.complement[cell])
        hessian.between[cell] = inverse * point.mean[cell]


@helper
def linearised_residual(point: Any, hessian: Any, move: Array, out: Array) -> None:
    within, between = hessian.within, hessian.between
    scale, n = point.state[0].curvature, point.root.size
    for cell in range(out.size):
        out[cell] = point.residual[cell] + scale * within[cell] * within[cell] * move[cell]
    # Sums from either end leave out a class's own term, which may dwarf the others.
    sums, outputs = hessian.sums, out.size // n
    for k in range(2 * outputs if hessian.cross.size else 0):
        start = n * (k if k < outputs else 2 * outputs - 1 - k)
        scales, moves, own = between[start:], move[start:], out[start:]
        for i in range(n):
            passed = sums[i] if k % outputs else 0.0
            own[i] -= scale * scales[i] * passed
            sums[i] = passed + scales[i] * moves[i]
