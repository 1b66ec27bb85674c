"""Coordinate descent on the residual, for supports too large for a Gram matrix.

An update costs the column's stored entries: centring is one scalar, `shift`, and the true residual
is residual + shift * root.
"""

import math
from typing import Any

import numpy as np

from .._types import Array
from .blas import fortran
from .block import stored_add, stored_dot
from .gap import soft_threshold
from .jit import helper, kernel

# Cycles between two Anderson extrapolations.
DEPTH = 5
# A violated dual constraint is overshot by this share, so that its neighbours do not undo it.
OVERSHOOT = 0.3
PROJECTION_PASSES = 12

PACKED = np.dtype(
    [
        *[(name, np.int64) for name in ("start", "length")],
        *[
            (name, np.float64)
            for name in ("offset", "square", "inverse", "l1", "l2", "lower", "upper")
        ],
    ],
    align=True,
)


@kernel
def pack(
    block: Any, columns: Array, chosen: Array, scale: Array, centered: bool, lam: float,
    packed: Any, out: Array, leverage: Array,
) -> None:  # fmt: skip
    """Copy the chosen columns side by side, with each row times `scale`, and centre them anew.

    Adds to leverage[i] the share that row i has in each of these columns that is in use.
    """
    start, n = 0, scale.size
    for k in range(chosen.size):
        c, new = columns[chosen[k]], out[k]
        source, where = block.values[c.start : c.start + c.length], block.rows[c.start :]
        target, rows = packed.values[start : start + c.length], packed.rows[start:]
        square = along = 0.0
        for entry in range(source.size):
            i = np.uint32(entry) if c.length == n else where[entry]
            target[entry], rows[entry] = source[entry] * scale[i], i
            square += target[entry] * target[entry]
            along += target[entry] * packed.root[i]
        new.start, new.length, new.offset = start, c.length, along if centered else 0.0
        new.square = square - new.offset * new.offset
        new.inverse = 1.0 / (new.square + lam * c.l2)
        new.l1, new.l2, new.lower, new.upper = c.l1, c.l2, c.lower, c.upper
        share = 1.0 / square
        for entry in range(source.size if c.coef != 0.0 else 0):
            leverage[rows[entry]] += share * target[entry] * target[entry]
        start += c.length


@helper
def cycle(block: Any, columns: Array, lam: float, coefs: Array, residual: Array) -> float:
    """Minimise over each column in turn. Returns the sum of |coefficient x gradient's error|."""
    values, rows = block.values, block.rows
    shift = error = 0.0
    for j in range(coefs.size):
        c = columns[j]
        gradient = stored_dot(values, rows, c.start, c.length, residual) + shift * c.offset
        coef = soft_threshold(gradient + c.square * coefs[j], lam * c.l1) * c.inverse
        coef = min(max(coef, c.lower), c.upper)
        step = coef - coefs[j]
        if step != 0.0:
            stored_add(values, rows, c.start, c.length, -step, residual)
            shift += step * c.offset
            coefs[j] = coef
            error += abs(step * coef) * (c.square + lam * c.l2)
    if shift != 0.0:
        fortran("daxpy", (residual.size, shift, block.root, 1, residual, 1))
    return error


@helper
def anderson_weights(moves: Array, system: Array) -> bool:
    """Leave in the last row of `system` the affine combination of the moves that is shortest."""
    depth, count, weights = DEPTH, moves.shape[1], system[DEPTH]
    for k in range(depth):
        fortran(
            "dgemv T", (count, depth - k, 1.0, moves[k], count, moves[k], 1, 0.0, system[k, k:], 1)
        )
    if fortran("dpotrf L", (depth, system, depth, 0)) != 0.0:
        return False
    for k in range(depth):
        weights[k] = 1.0
    fortran("dtrsv LNN", (depth, system, depth, weights, 1))
    total = fortran("ddot", (depth, weights, 1, weights, 1))
    fortran("dtrsv LTN", (depth, system, depth, weights, 1))
    for k in range(depth):
        weights[k] /= total
    return True


@helper
def extrapolate(
    block: Any, columns: Array, lam: float, weights: Array, iterates: Array, residuals: Array
) -> None:
    """Move row 0 to the combination of rows 2 on, signs and bounds kept, if that is lower."""
    count, n = iterates.shape[1], residuals.shape[1]
    coefs, residual, trial, trial_residual = iterates[0], residuals[0], iterates[1], residuals[1]
    fortran("dgemv N", (count, DEPTH, 1.0, iterates[2], count, weights, 1, 0.0, trial, 1))
    fortran("dgemv N", (n, DEPTH, 1.0, residuals[2], n, weights, 1, 0.0, trial_residual, 1))
    shift = change = 0.0
    for j in range(count):
        c, old = columns[j], coefs[j]
        new = min(max(trial[j] if trial[j] * old > 0.0 or c.l1 == 0.0 else 0.0, c.lower), c.upper)
        if new != trial[j]:
            stored_add(block.values, block.rows, c.start, c.length, trial[j] - new, trial_residual)
            shift += (new - trial[j]) * c.offset
            trial[j] = new
        change += lam * (c.l1 * (abs(new) - abs(old)) + 0.5 * c.l2 * (new - old) * (new + old))
    for i in range(n):
        trial_residual[i] += shift * block.root[i]
        change += 0.5 * (trial_residual[i] - residual[i]) * (trial_residual[i] + residual[i])
    if change < 0.0:
        fortran("dcopy", (count, trial, 1, coefs, 1))
        fortran("dcopy", (n, trial_residual, 1, residual, 1))


@kernel
def accelerated_cycles(
    block: Any, columns: Array, lam: float, allowed: float, most: int,
    iterates: Array, residuals: Array, moves: Array, system: Array,
) -> int:  # fmt: skip
    """Cycle until the error is within `allowed`, at most `most` times; return how often.

    Row 0 of `iterates` and `residuals` holds the state on entry and on return.
    """
    coefs, residual = iterates[0], residuals[0]
    norms = moves[DEPTH]
    for j in range(coefs.size):
        norms[j] = math.sqrt(columns[j].square)
    for cycles in range(most):
        k = cycles % DEPTH
        move, saved = moves[k], iterates[k + 2]
        fortran("dcopy", (coefs.size, coefs, 1, move, 1))
        if cycle(block, columns, lam, coefs, residual) <= allowed:
            return cycles + 1
        for j in range(coefs.size):
            move[j], saved[j] = (coefs[j] - move[j]) * norms[j], coefs[j]
        fortran("dcopy", (residual.size, residual, 1, residuals[k + 2], 1))
        if k == DEPTH - 1 and cycles + 1 < most and anderson_weights(moves, system):
            extrapolate(block, columns, lam, system[DEPTH], iterates, residuals)
    return most


@kernel
def project_dual(
    block: Any, columns: Array, coefs: Array, lam: float, margin: float, dual: Array
) -> float:
    """Push the lasso's dual point inside each violated constraint in turn, up to `margin`.

    Rescaling alone would pay for the worst violation on every column. Returns the part of the gap
    that these columns are then expected to give.
    """
    values, rows = block.values, block.rows
    gap = 0.0
    for _ in range(PROJECTION_PASSES):
        shift = worst = penalty = gap = 0.0
        for j in range(coefs.size):
            c = columns[j]
            limit = lam * c.l1
            gradient = stored_dot(values, rows, c.start, c.length, dual) + shift * c.offset
            excess = abs(gradient) - limit
            if limit == 0.0 or coefs[j] == (c.upper if gradient > 0.0 else c.lower):
                continue
            worst, penalty = max(worst, excess / limit), penalty + limit * abs(coefs[j])
            gap -= excess * abs(coefs[j])
            if excess > margin * limit:
                step = excess + OVERSHOOT * (excess - 2.0 * margin * limit)
                step = math.copysign(step, gradient) / c.square
                stored_add(values, rows, c.start, c.length, -step, dual)
                shift += step * c.offset
        if shift != 0.0:
            fortran("daxpy", (dual.size, shift, block.root, 1, dual, 1))
        gap += worst * penalty
        if worst <= 1.5 * margin:
            break
    return gap
