"""A likelihood's Hessian, frozen at an earlier point, as the active set's Gram matrix.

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
from .cholesky import JITTER
from .gram import grow_gram, mirror_rows
from .jit import helper, pruned
from .likelihood import LossPoint


class FrozenLoss(NamedTuple):
    point: LossPoint
    within: Array  # the rows' scales for entries within an output, and between two outputs
    between: Array
    scaled: Block  # room for the active columns at those scales
    cross: Array  # room for the entries between outputs; empty if there is one output
    move: Array  # minus the last step's change of the predictors, times the weights' root
    trial: Array  # predictors along that step
    start: Array  # the active coefficients before it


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
def grow_hessian(block: Any, rows: Any, active: Any, loss: Any, old: int, new: int) -> None:
    """Add the rows and columns from `old` to `new`."""
    columns, gram, cross = active.columns, active.gram, loss.cross
    scale_rows(block, columns, new, loss.within, loss.scaled.values)
    scaled_gram(loss.scaled, rows, active, gram, old, new)
    if cross.size:
        scale_rows(block, columns, new, loss.between, loss.scaled.values)
        scaled_gram(loss.scaled, rows, active, cross, old, new)
        for j in range(new):
            for k in range(np.uint64(old if j < old else 0), np.uint64(new)):
                if columns[j].output != columns[k].output:
                    gram[j, k] = -cross[j, k]


@helper
def freeze(active: Any, loss: Any) -> None:
    """Take the curvature at the present point, and discard the factor of the old one."""
    point, factor = loss.point, active.factor[0]
    inverse = 1.0 / math.sqrt(point.state[0].curvature)
    for cell in range(point.y.size):
        loss.within[cell] = inverse * math.sqrt(point.mean[cell] * point.complement[cell])
        loss.between[cell] = inverse * point.mean[cell]
    point.state[0].frozen, point.state[0].waste = True, 0.0
    factor.size, factor.holes, factor.jitter = 0, 0, JITTER
    factor.lam = np.inf if factor.lam else 0.0
    for j in range(active.state[0].n_active):
        active.columns[j].place = -1


@helper
def linearised_residual(loss: Any, out: Array) -> None:
    """The residual after the last step, as the frozen Hessian predicts it."""
    point, move, within, between = loss.point, loss.move, loss.within, loss.between
    scale, n = point.state[0].curvature, point.root.size
    for cell in range(out.size):
        out[cell] = point.residual[cell] + scale * within[cell] * within[cell] * move[cell]
    for i in range(n if loss.cross.size else 0):
        # Sums from either end leave out a class's own term, which may dwarf the others.
        before = after = 0.0
        for cell in range(i, out.size, n):
            opposite = out.size - n + 2 * i - cell
            out[cell] -= scale * between[cell] * before
            out[opposite] -= scale * between[opposite] * after
            before += between[cell] * move[cell]
            after += between[opposite] * move[opposite]
