"""Minimising over the active set, on its Gram matrix alone.

Descent lets columns in, and Newton steps on the Cholesky factor finish the support and drop them.
`active` is an `active_set.ActiveSet`.
"""

import math
from typing import Any

import numpy as np

from .._runtime import Array
from .blas import fortran
from .cholesky import append_columns, close_holes, diagonal_shift, drop_columns, has_many_holes
from .gap import soft_threshold, violation
from .jit import helper
from .scalars import larger, smaller
from .triangular import solve_backward, solve_forward

# The error allowed in an optimality condition, relative to the penalty's slope.
PRECISION = 5e-10
# The elastic net's factor serves while lam is within this ratio of its own; each step then gains
# a digit. Up to FRESH_FACTOR columns, factoring again is cheaper than those steps.
STALE, FRESH_FACTOR = 0.87, 40
# Turns of Newton and descent in one round.
TURNS = 12


@helper
def allowance(column: Any, lam: float, precision: float, noise: float) -> float:
    """The violation that counts as none. Without it, tied columns take turns for ever."""
    return precision * lam * (column.l1 + column.l2 * abs(column.coef)) + noise * column.norm


@helper
def move(
    column: Any, j: int, coef: float, gram: Array, n_active: int, gradient: Array, steps: Array
) -> None:
    """Set column j's coefficient, with the covariance update of all active gradients."""
    fortran("daxpy", (n_active, column.coef - coef, (gram, j, 0), 1, gradient, 1))
    steps[j] += coef - column.coef
    column.coef = coef


@helper
def descend(active: Any, lam: float, noise: float) -> int:
    """One cycle of coordinate descent over the active columns outside the factor; counts the moves.

    Only the first to move may duplicate a free column: after it, the free columns are off their
    optimum, and their copies seem to violate.
    """
    state, columns, gram, gradient = active.state[0], active.columns, active.gram, active.gradient
    n_active, steps, moved = state.n_active, active.steps, 0
    for j in range(n_active):
        if columns[j].place < 0:
            row, change = gram[j], 0.0
            for k in range(n_active):  # most rows are too short to repay a call to BLAS
                change += row[k] * steps[k]
            gradient[j] = columns[j].checked - change
    for j in range(n_active):
        c = columns[j]
        allowed = allowance(c, lam, state.precision, noise)
        if c.place >= 0 or violation(c, gradient[j], lam) <= allowed:
            continue
        curvature = gram[j, j] + lam * c.l2
        duplicate = False
        for k in range(n_active if moved and c.coef == 0.0 else 0):
            if gram[j, k] * gram[j, k] > (1.0 - 1e-12) * curvature * gram[k, k]:
                duplicate |= columns[k].coef != 0.0
        if not duplicate:
            coef = soft_threshold(gradient[j] + gram[j, j] * c.coef, lam * c.l1) / curvature
            move(c, j, smaller(larger(coef, c.lower), c.upper), gram, n_active, gradient, steps)
            moved += 1
    return moved


@helper
def update_factor(active: Any, lam: float) -> None:
    """Append the coefficients that have become free, to a new factor if this one is stale."""
    state, factor, columns, order = active.state[0], active.factor[0], active.columns, active.order
    small = factor.size <= FRESH_FACTOR
    restart = factor.lam != 0.0 and (
        factor.lam != lam if small else not STALE * factor.lam <= lam <= factor.lam / STALE**1.01
    )
    while True:
        if restart:
            factor.size = factor.holes = 0
            factor.lam = 0.0 if factor.lam == 0.0 else lam if small else STALE * lam
        elif has_many_holes(factor) or factor.holes + state.n_active >= order.size:
            close_holes(active.upper, order, factor, columns, active.indices)
        count = np.int64(0)  # a literal would compile `append_columns` twice
        for j in range(state.n_active):
            c = columns[j]
            if restart:
                c.place = -1
            if c.place < 0 and c.coef != 0.0 and c.lower < c.coef < c.upper:
                order[factor.size + count] = j
                count += 1
        state.work += 0.1 * count * (factor.size + count) * (factor.size + count)
        if count == 0 or append_columns(active.upper, order, factor, columns, active.gram, count):
            return
        factor.jitter *= 10.0
        restart = factor.jitter < 1.0
        if not restart:
            return


@helper
def newton_step(active: Any, lam: float, noise: float, bold: bool, refine: bool) -> int:
    """Step towards the optimum with the signs fixed; drop what reaches zero or a bound.

    Returns the number dropped. Stopping at the first edge always lowers the objective. A `bold`
    step drops everything that the full step would carry past its edge, which saves many solves.
    """
    factor, columns, order, upper = active.factor[0], active.columns, active.order, active.upper
    gradient, steps, size = active.gradient, active.steps, factor.size
    error, direction, edge = active.scratch[0], active.scratch[1], active.scratch[2]
    for k in range(size):
        error[k] = 0.0
        if order[k] >= 0:
            c = columns[order[k]]
            error[k] = gradient[order[k]] - lam * (math.copysign(c.l1, c.coef) + c.l2 * c.coef)
        direction[k] = error[k]
    solve_forward(upper, size, direction)
    solve_backward(upper, size, direction)
    if refine and 0.0 != factor.lam != lam:  # solve again for what the stale diagonal left over
        # The second factor makes two solves exact on the Gram matrix's null space too.
        staleness = (factor.lam - lam) * (factor.lam / lam)
        for k in range(size):
            edge[k] = staleness * columns[larger(order[k], 0)].l2 * direction[k]
            error[k] += edge[k]
        solve_forward(upper, size, edge)
        solve_backward(upper, size, edge)
        fortran("daxpy", (size, 1.0, edge, 1, direction, 1))

    length, crossing, first = 1.0, 0, -1
    for k in range(size):
        edge[k] = np.nan
        if order[k] >= 0 and direction[k] != 0.0:
            c = columns[order[k]]
            wall, margin = c.upper if direction[k] > 0.0 else c.lower, 0.0
            if c.l1 > 0.0 and (c.coef > 0.0) != (direction[k] > 0.0):
                # A coefficient within this margin of zero is rounding.
                margin = 0.01 * allowance(c, lam, PRECISION, noise) / (c.norm * c.norm + lam * c.l2)
                wall = 0.0
            if abs(direction[k]) + margin >= abs(wall - c.coef):
                edge[k] = wall
                crossing += 1
                if first < 0 or (wall - c.coef) / direction[k] < length:
                    length, first = smaller((wall - c.coef) / direction[k], 1.0), k
    # Very many crossings mean a null direction, along which only the first one matters.
    bold = bold and crossing <= size // 8

    for k in range(size):
        if order[k] >= 0:
            j, change = order[k], length * direction[k]
            columns[j].coef += change
            steps[j] += change
            gradient[j] -= length * error[k] - diagonal_shift(columns[j], factor) * change
    dropped: Any = np.int64(0)  # a literal would compile `drop_columns` twice
    for k in range(size if crossing else 0):
        if edge[k] == edge[k]:
            j = order[k]
            if bold or k == first or (edge[k] - columns[j].coef) * direction[k] <= 0.0:
                move(columns[j], j, edge[k], active.gram, active.state[0].n_active, gradient, steps)
                columns[j].place = order[k] = -1
                active.indices[dropped] = k
                dropped += 1
    if dropped:
        drop_columns(upper, order, factor, active.indices, dropped)
    active.state[0].work += (1 + dropped) * size * size
    return dropped


@helper
def is_optimal(
    columns: Array, count: int, gradient: Array, lam: float, precision: float, noise: float
) -> bool:
    for j in range(count):
        if violation(columns[j], gradient[j], lam) > allowance(columns[j], lam, precision, noise):
            return False
    return True


@helper
def minimise(active: Any, step: Any, noise: float, deadline: float) -> None:
    """Alternate the two until the active set is optimal, or the work reaches the `deadline`."""
    state, columns, lam, moved = active.state[0], active.columns, step.lam, 1
    for turn in range(TURNS + 1):
        update_factor(active, lam)
        bold = state.rounds < 2 and turn < TURNS // 2
        while newton_step(active, lam, noise, bold, moved == 0):
            if state.work > deadline:
                break
        if turn == TURNS or step.sweeps >= step.max_sweeps:
            break
        step.sweeps += 1
        if state.work > deadline:
            break
        # Gradients from the Gram matrix carry the rounding of the steps taken.
        rough = noise
        for j in range(state.n_active):
            rough += state.rounding * abs(active.steps[j]) * columns[j].norm
        moved = descend(active, lam, rough)
        count, precision = state.n_active, state.precision
        if moved == 0 and is_optimal(columns, count, active.gradient, lam, precision, rough):
            break
