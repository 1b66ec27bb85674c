"""Coordinate descent on the residual, for supports too large for a Gram matrix.

It minimises in the metric I - A'A, where A has two orthogonal rows, the *axes*. The first has norm
1 or 0, and centres the columns or not. The second, of norm under 1, damps what they have in common.
An update costs the column's stored entries: the residual's move along the axes is two scalars,
`shift`, and is added at the end of a pass.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .blas import fortran
from .block import stored_add, stored_dot
from .gap import soft_threshold
from .jit import helper, inlined, kernel
from .scalars import larger, smaller

# Cycles between two Anderson extrapolations.
DEPTH = 4
# A violated dual constraint is overshot by this share, so that its neighbours do not undo it.
OVERSHOOT = 0.3
# After each pass over all constraints, most of the work left is among those that were violated.
PROJECTION_PASSES, REVISITS = 10, 5

PACKED = np.dtype(
    [
        *[(name, np.int64) for name in ("start", "length")],
        *[(name, np.float64) for name in ("offset", "tilt")],  # its products with the axes
        ("slope", np.float64),  # a linear term of its penalty
        *[(name, np.float64) for name in ("square", "l1", "l2", "lower", "upper")],
    ],
    align=True,
)


class Packed(NamedTuple):
    """The columns being cycled, side by side."""

    values: Array
    rows: Array
    columns: Array  # a PACKED record each
    axes: Array


@kernel
def pack(block: Any, columns: Array, chosen: Array, scale: Array, packed: Any) -> None:
    """Copy the chosen columns to the end of `packed`, with each row times `scale`."""
    n, centering, common = scale.size, packed.axes[0], packed.axes[1]
    first = packed.columns.size - chosen.size
    start = packed.columns[first - 1].start + packed.columns[first - 1].length if first else 0
    for k in range(chosen.size):
        c, new = columns[chosen[k]], packed.columns[first + k]
        source, where = block.values[c.start : c.start + c.length], block.rows[c.start :]
        target, rows = packed.values[start : start + c.length], packed.rows[start:]
        square = offset = tilt = 0.0
        for entry in range(source.size):
            i = np.uint32(entry) if c.length == n else where[entry]
            value = target[entry] = source[entry] * scale[i]
            square += value * value
            offset += value * centering[i]
            tilt += value * common[i]
        for entry in range(source.size if c.length < n else 0):
            rows[entry] = where[entry]
        new.start, new.length, new.offset, new.tilt = start, c.length, offset, tilt
        new.square, new.slope = square - offset * offset - tilt * tilt, 0.0
        new.l1, new.l2, new.lower, new.upper = c.l1, c.l2, c.lower, c.upper
        start += c.length


@kernel
def survey(packed: Any, coefs: Array, usage: Array) -> None:
    """Over the columns in use, add to usage[i] row i's share of each, and its entry in a power
    iteration from the second axis towards their principal direction."""
    for j in range(coefs.size):
        c = packed.columns[j]
        values, rows = packed.values[c.start : c.start + c.length], packed.rows[c.start :]
        inverse = 1.0 / (c.square + c.offset * c.offset + c.tilt * c.tilt)
        for entry in range(values.size if coefs[j] != 0.0 else 0):
            i = np.uint32(entry) if c.length == len(usage) else rows[entry]
            share = inverse * values[entry]
            usage[i, 0] += share * values[entry]
            usage[i, 1] += share * c.tilt


@inlined
def gradient_of(packed: Any, c: Any, residual: Array, shift: tuple) -> float:
    stored = stored_dot(packed.values, packed.rows, c.start, c.length, residual)
    return stored - c.slope + shift[0] * c.offset + shift[1] * c.tilt


@inlined
def take_step(packed: Any, c: Any, step: float, residual: Array, shift: tuple) -> tuple:
    """Subtract `step` times the column from the residual, and return the new shift."""
    stored_add(packed.values, packed.rows, c.start, c.length, -step, residual)
    return shift[0] + step * c.offset, shift[1] + step * c.tilt


@helper
def settle(packed: Any, residual: Array, shift: tuple) -> None:
    centering, common = packed.axes[0], packed.axes[1]
    for i in range(residual.size):
        residual[i] += shift[0] * centering[i] + shift[1] * common[i]


@helper
def cycle(packed: Any, lam: float, coefs: Array, residual: Array) -> float:
    """Minimise over each column in turn. Returns the sum of |coefficient x gradient's error|."""
    shift, error = (0.0, 0.0), 0.0
    for j in range(coefs.size):
        c = packed.columns[j]
        curvature, gradient = c.square + lam * c.l2, gradient_of(packed, c, residual, shift)
        coef = soft_threshold(gradient + c.square * coefs[j], lam * c.l1) * (1.0 / curvature)
        coef = smaller(larger(coef, c.lower), c.upper)
        step = coef - coefs[j]
        if step != 0.0:
            shift = take_step(packed, c, step, residual, shift)
            coefs[j] = coef
            error += abs(step * coef) * curvature
    settle(packed, residual, shift)
    return error


@helper
def anderson_weights(moves: Array, system: Array) -> bool:
    """Leave in the last row of `system` the affine combination of the moves that is shortest."""
    depth, count, weights = DEPTH, moves.shape[1], system[DEPTH]
    for k in range(depth):
        move, products = moves[k], system[k, k:]
        fortran("dgemv T", (count, depth - k, 1.0, move, count, move, 1, 0.0, products, 1))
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
def extrapolate(packed: Any, lam: float, weights: Array, iterates: Array, residuals: Array) -> None:
    """Move row 0 to the combination of rows 2 on, signs and bounds kept, if that is lower."""
    count, n = iterates.shape[1], residuals.shape[1]
    coefs, residual, trial, trial_residual = iterates[0], residuals[0], iterates[1], residuals[1]
    fortran("dgemv N", (count, DEPTH, 1.0, iterates[2], count, weights, 1, 0.0, trial, 1))
    fortran("dgemv N", (n, DEPTH, 1.0, residuals[2], n, weights, 1, 0.0, trial_residual, 1))
    shift, change = (0.0, 0.0), 0.0
    for j in range(count):
        c, old = packed.columns[j], coefs[j]
        signed = trial[j] if trial[j] * old > 0.0 or c.l1 == 0.0 else 0.0
        new = smaller(larger(signed, c.lower), c.upper)
        if new != trial[j]:
            shift = take_step(packed, c, new - trial[j], trial_residual, shift)
            trial[j] = new
        change += c.slope * (new - old)
        change += lam * (c.l1 * (abs(new) - abs(old)) + 0.5 * c.l2 * (new - old) * (new + old))
    settle(packed, trial_residual, shift)
    # The loss is half the residual's square in the inverse metric.
    common, apart, both, damping = packed.axes[1], 0.0, 0.0, 0.0
    for i in range(n):
        difference, total = trial_residual[i] - residual[i], trial_residual[i] + residual[i]
        change += 0.5 * difference * total
        apart, both = apart + common[i] * difference, both + common[i] * total
        damping += common[i] * common[i]
    if change + 0.5 * apart * both / (1.0 - damping) < 0.0:
        fortran("dcopy", (count, trial, 1, coefs, 1))
        fortran("dcopy", (n, trial_residual, 1, residual, 1))


@kernel
def accelerated_cycles(
    packed: Any, lam: float, allowed: float, most: int,
    iterates: Array, residuals: Array, moves: Array, system: Array,
) -> int:  # fmt: skip
    """Cycle until the error is within `allowed`, at most `most` times; return how often.

    Row 0 of `iterates` and `residuals` holds the state on entry and on return.
    """
    coefs, residual = iterates[0], residuals[0]
    norms = moves[DEPTH]
    for j in range(coefs.size):
        norms[j] = math.sqrt(packed.columns[j].square)
    for cycles in range(most):
        k = cycles % DEPTH
        move, saved = moves[k], iterates[k + 2]
        fortran("dcopy", (coefs.size, coefs, 1, move, 1))
        if cycle(packed, lam, coefs, residual) <= allowed:
            return cycles + 1
        for j in range(coefs.size):
            move[j], saved[j] = (coefs[j] - move[j]) * norms[j], coefs[j]
        fortran("dcopy", (residual.size, residual, 1, residuals[k + 2], 1))
        if k == DEPTH - 1 and cycles + 1 < most and anderson_weights(moves, system):
            extrapolate(packed, lam, system[DEPTH], iterates, residuals)
    return most


@kernel
def project_dual(
    packed: Any, coefs: Array, lam: float, margin: float, dual: Array, pushed: Array
) -> float:
    """Push the lasso's dual point inside each violated constraint in turn, up to `margin`.

    Rescaling alone would pay for the worst violation on every column. Returns the part of the gap
    that these columns are then expected to give.
    """
    gap, count = 0.0, 0
    for turn in range(PROJECTION_PASSES * REVISITS):
        complete, shift = turn % REVISITS == 0, (0.0, 0.0)
        visits, count, worst, penalty, slack = coefs.size if complete else count, 0, 0.0, 0.0, 0.0
        for k in range(visits):
            j = k if complete else pushed[k]
            c = packed.columns[j]
            limit, gradient = lam * c.l1, gradient_of(packed, c, dual, shift)
            excess = abs(gradient) - limit
            if limit == 0.0 or coefs[j] == (c.upper if gradient > 0.0 else c.lower):
                continue
            worst, penalty = larger(worst, excess / limit), penalty + limit * abs(coefs[j])
            slack -= excess * abs(coefs[j])
            if excess > margin * limit:
                step = excess + OVERSHOOT * (excess - 2.0 * margin * limit)
                shift = take_step(packed, c, math.copysign(step, gradient) / c.square, dual, shift)
                pushed[count] = j
                count += 1
        settle(packed, dual, shift)
        if complete:
            gap = slack + worst * penalty
            if worst <= 1.5 * margin:
                break
    return gap
