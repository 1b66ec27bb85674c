"""Coordinate descent on the residual, for supports too large for a Gram matrix.

An update costs the column's stored entries: centring is one scalar, `shift`, and the true residual
is residual + shift * root.
"""

from typing import Any

import numpy as np

from .._types import Array
from .blas import fortran
from .block import stored_add, stored_dot
from .gap import soft_threshold
from .jit import helper, kernel

# Cycles between two Anderson extrapolations.
DEPTH = 5


@helper
def cycle(
    block: Any, columns: Array, lam: float, coefs: Array, residual: Array, shift: float
) -> tuple:
    """Minimise over each column in turn. Returns the shift and the largest relative correction."""
    worst = 0.0
    for j in range(coefs.size):
        c = columns[j]
        square = c.norm * c.norm
        gradient = stored_dot(block.values, block.rows, c.start, c.length, residual)
        gradient += shift * c.offset
        coef = soft_threshold(gradient + square * coefs[j], lam * c.l1) / (square + lam * c.l2)
        step = min(max(coef, c.lower), c.upper) - coefs[j]
        if step != 0.0:
            stored_add(block.values, block.rows, c.start, c.length, -step, residual)
            shift += step * c.offset
            coefs[j] += step
            if c.l1 + c.l2 > 0.0:
                worst = max(worst, abs(step) * square / (c.l1 + c.l2 * abs(coefs[j] - 0.5 * step)))
    return shift, worst / lam


@helper
def objective(columns: Array, lam: float, coefs: Array, residual: Array, shift: float) -> float:
    total = 0.5 * (fortran("ddot", (residual.size, residual, 1, residual, 1)) - shift * shift)
    for j in range(coefs.size):
        total += lam * abs(coefs[j]) * (columns[j].l1 + 0.5 * columns[j].l2 * abs(coefs[j]))
    return total


@helper
def anderson_weights(iterates: Array, moves: Array, system: Array, weights: Array) -> bool:
    """The affine combination of the iterates whose combined move is the shortest."""
    depth, count = moves.shape
    for k in range(depth):
        move, new, old = moves[k], iterates[k + 1], iterates[k]
        for j in range(count):
            move[j] = new[j] - old[j]
        weights[k] = 1.0
    fortran("dsyrk LT", (depth, count, 1.0, moves, count, 0.0, system, depth))
    if fortran("dpotrf L", (depth, system, depth, 0)) != 0.0:
        return False
    fortran("dtrsv LNN", (depth, system, depth, weights, 1))
    fortran("dtrsv LTN", (depth, system, depth, weights, 1))
    total = 0.0
    for k in range(depth):
        total += weights[k]
    for k in range(depth):
        weights[k] /= total
    return True


@kernel
def accelerated_cycles(
    block: Any,
    columns: Array,
    lam: float,
    precision: float,
    most: int,
    iterates: Array,
    residuals: Array,
    moves: Array,
    system: Array,
) -> int:
    """Cycle until no correction exceeds `precision`, at most `most` times; return how often.

    Row 0 of `iterates` and `residuals` holds the state on entry and on return. An extrapolation
    keeps the signs and bounds, and is accepted only if it lowers the objective.
    """
    count, n = iterates.shape[1], residuals.shape[1]
    coefs, residual = iterates[0], residuals[0]
    cycles = 0
    while cycles < most:
        fortran("dcopy", (count, coefs, 1, iterates[1], 1))
        for k in range(DEPTH):
            shift, worst = cycle(block, columns, lam, coefs, residual, 0.0)
            if shift != 0.0:
                fortran("daxpy", (n, shift, block.root, 1, residual, 1))
            cycles += 1
            if worst <= precision or cycles == most:
                return cycles
            fortran("dcopy", (count, coefs, 1, iterates[k + 2], 1))
            fortran("dcopy", (n, residual, 1, residuals[k + 2], 1))
        weights = system[DEPTH]
        if not anderson_weights(iterates[1:], moves, system, weights):
            continue
        trial, trial_residual, shift = iterates[1], residuals[1], 0.0
        fortran("dgemv N", (count, DEPTH, 1.0, iterates[2], count, weights, 1, 0.0, trial, 1))
        fortran("dgemv N", (n, DEPTH, 1.0, residuals[2], n, weights, 1, 0.0, trial_residual, 1))
        for j in range(count):
            c = columns[j]
            kept = trial[j] if trial[j] * coefs[j] > 0.0 or c.l1 == 0.0 else 0.0
            step = min(max(kept, c.lower), c.upper) - trial[j]
            if step != 0.0:
                stored_add(block.values, block.rows, c.start, c.length, -step, trial_residual)
                shift += step * c.offset
                trial[j] = min(max(kept, c.lower), c.upper)
        before = objective(columns, lam, coefs, residual, np.float64(0.0))
        if objective(columns, lam, trial, trial_residual, shift) < before:
            fortran("dcopy", (count, trial, 1, coefs, 1))
            fortran("dcopy", (n, trial_residual, 1, residual, 1))
            fortran("daxpy", (n, shift, block.root, 1, residual, 1))
    return cycles
