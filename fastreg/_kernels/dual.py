"""Newton's method on the dual, for supports larger than n: its systems are n x n.

With an L2 term, a dual point t fixes the coefficients: w(t) = clip(soft(Z't, lam l1) / (lam l2)).
The optimum solves t = y - Z w(t). That equation is the gradient of a convex, piecewise quadratic
function, whose Hessian is I + K / lam, with K the sum of z z' / l2 over the *free* columns: those
at neither zero nor a bound. Each Newton step d is shortened by a line search.

A column with little or no L2 term is given more, about its last value: a proximal term.
`system` is a `DualSystem`.
"""

import math
from typing import Any

import numpy as np

from .._runtime import Array
from .active_set import EXACT_SUPPORT, FINISHED, GIVEN_UP, PAUSED, RESUME, WORK_BUDGET
from .blas import fortran
from .block import correlate, subtract
from .dual_system import (
    CENTERS,
    COEFS,
    DIRECTION,
    DUAL,
    EARLIER,
    IMAGE,
    LAST_SOLVED,
    RESIDUAL,
    damping,
    factor,
    is_stale,
    newton_direction,
    update_matrix,
)
from .gap import duality_gap, record, soft_threshold
from .jit import helper, inlined, kernel
from .newton import PRECISION, is_optimal
from .scalars import larger, smaller

# Large supports are solved to this share of `tol`, as the coefficients' error is the gap's root.
MARGIN = 0.01
# Up to this many rows, solving them exactly costs little more.
EXACT_ROWS = 250
# Newton steps without progress after which another method should try: while the free columns still
# change, and once they have settled.
STALLS, FINE_STALLS = 40, 4
# Each round gains about three digits on the columns with a proximal term.
PROXIMAL_ROUNDS = 14
LINE_SEARCH_STEPS = 50
# Lengths of d over that of t. A longer step than the first leaves more rounding in Z't than the gap
# allows for, and the line search cannot judge a shorter one than the second.
SHORT_STEP, TINY_STEP = 0.5, 1e-13


@inlined
def coef_at(state: Any, c: Any, gradient: float, center: float, lam: float) -> float:
    l2 = damping(state, c)
    shrunk = soft_threshold(gradient + lam * (l2 - c.l2) * center, lam * c.l1)
    return smaller(larger(shrunk / (lam * l2), c.lower), c.upper) if shrunk else 0.0


@inlined
def is_free(c: Any) -> bool:
    return (c.coef != 0.0 or c.l1 == 0.0) and c.lower < c.coef < c.upper


@helper
def place(block: Any, system: Any, y: Array, lam: float) -> None:
    """Set the coefficients to w(t), and their residual, and list the columns that K has wrong."""
    state, columns, products = system.state[0], system.columns, system.products
    coefs, residual, changed, support = products[COEFS], system.vectors[RESIDUAL], 0, 0
    for j in range(columns.size):
        c = columns[j]
        c.coef = coefs[j] = coef_at(state, c, products[DUAL, j], products[CENTERS, j], lam)
        system.changed[changed] = j
        changed, support = changed + (is_free(c) != (c.place >= 0)), support + (c.coef != 0.0)
    state.changed, state.support = changed, support
    fortran("dcopy", (y.size, y, 1, residual, 1))
    subtract(block, block.rows, columns, columns.size, coefs, residual)


@helper
def extrapolate(rows: Array, of_last: float, of_earlier: float) -> None:
    for i in range(rows.shape[1]):
        last = rows[DUAL, i]
        rows[DUAL, i], rows[EARLIER, i] = of_last * last + of_earlier * rows[EARLIER, i], last


@helper
def predict(system: Any, lam: float) -> None:
    """Follow the line through the last two dual points, or else keep the last one's w(t)."""
    state, of_earlier = system.state[0], 0.0
    of_last = lam / state.lam if state.lam else 1.0
    if state.earlier_lam > state.lam > lam:
        of_earlier = (lam - state.lam) / (state.earlier_lam - state.lam)
        of_last = 1.0 - of_earlier
    extrapolate(system.vectors, of_last, of_earlier)
    extrapolate(system.products, of_last, of_earlier)
    state.earlier_lam, state.lam, state.refining = state.lam, lam, 0


@helper
def line_search(system: Any, lam: float) -> float:
    """A share of the Newton step that ends near the minimum. The slope rises along it."""
    state, vectors, products = system.state[0], system.vectors, system.products
    start = square = 0.0
    for i in range(vectors.shape[1]):
        start += vectors[DIRECTION, i] * (vectors[DUAL, i] - vectors[RESIDUAL, i])
        square += vectors[DIRECTION, i] * vectors[DIRECTION, i]
    low, high, at_low, at_high, t = 0.0, 1.0, start, 0.0, 1.0
    for turn in range(LINE_SEARCH_STEPS if start < 0.0 else 0):
        slope = start + t * square
        for j in range(system.columns.size):
            c, change = system.columns[j], products[DIRECTION, j]
            coef = coef_at(state, c, products[DUAL, j] + t * change, products[CENTERS, j], lam)
            slope += change * (coef - c.coef)
        if slope <= -0.1 * start and (turn == 0 or slope >= 0.1 * start):
            break
        if slope < 0.0:
            low, at_low = t, slope
        else:
            high, at_high = t, slope
        t = low + (high - low) * (0.5 if turn % 2 else at_low / (at_low - at_high))
    return t


@helper
def take_step(block: Any, rows: Any, system: Any, lam: float) -> None:
    """Move t along d, and update Z't.

    At first Z'd is taken as Z'(t + d) - Z't, so that a full step leaves a newly computed product.
    Later steps only refine it, and multiply d itself: a proximal term would magnify t's rounding.
    """
    state, vectors, products = system.state[0], system.vectors, system.products
    dual, direction, end = vectors[DUAL], vectors[DIRECTION], vectors[IMAGE]
    n, count = dual.size, products.shape[1]
    square = fortran("ddot", (n, direction, 1, direction, 1))
    length = math.sqrt(square / fortran("ddot", (n, dual, 1, dual, 1)))
    start = 0.0 if state.refining and length < SHORT_STEP else 1.0
    for i in range(n):
        end[i] = start * dual[i] + direction[i]
    correlate(block, rows, system.columns, count, end, products[DIRECTION])
    fortran("daxpy", (count, -start, products, 1, (products, DIRECTION, 0), 1))
    share = line_search(system, lam) if length > TINY_STEP else 1.0
    fortran("daxpy", (n, share, direction, 1, dual, 1))
    fortran("daxpy", (count, share, (products, DIRECTION, 0), 1, products, 1))
    state.refining = length < SHORT_STEP and (share == 1.0 or start == 0.0)


@helper
def finished_gap(system: Any, step: Any, y: Array) -> float:
    """The gap if the step is solved, or else infinity. It also counts the stalls."""
    state, columns, gradient = system.state[0], system.columns, system.products[DUAL]
    dual, residual = system.vectors[DUAL], system.vectors[RESIDUAL]
    rss = square = apart = empty = 0.0  # |r|^2, |t|^2, |r - t|^2 and the empty model's objective
    for i in range(y.size):
        rss, square = rss + residual[i] * residual[i], square + dual[i] * dual[i]
        apart += (residual[i] - dual[i]) * (residual[i] - dual[i])
        empty += 0.5 * y[i] * y[i]
    state.stalls = 0 if apart < 0.9 * state.error else state.stalls + 1
    state.error = smaller(state.error, apart)
    # The gradients at the residual are within |z| |r - t| of those at t.
    noise = 10.0 * state.rounding * math.sqrt(empty) - math.sqrt(apart)
    progressing = state.stalls < 2 and state.rounds < PROXIMAL_ROUNDS - 2
    exact = step.asked and (
        state.support <= EXACT_SUPPORT or (y.size <= EXACT_ROWS and progressing)
    )
    if step.asked and not state.refining:
        return np.inf
    if exact and not is_optimal(columns, columns.size, gradient, step.lam, PRECISION, noise):
        return np.inf
    noise = state.rounding * math.sqrt(square)
    gap = duality_gap(columns, gradient, step.lam, rss, square, apart, noise, empty)
    return gap if gap <= step.tol * (MARGIN if step.asked and progressing else 1.0) else np.inf


@inlined
def is_hopeless(state: Any, step: Any) -> bool:
    stalled = state.stalls >= (STALLS if state.changed else FINE_STALLS)
    return stalled or state.rounds >= PROXIMAL_ROUNDS or step.sweeps >= step.max_sweeps


@helper
def begin_round(block: Any, system: Any, y: Array, lam: float) -> None:
    """Take the proximal terms about the present coefficients."""
    state, products = system.state[0], system.products
    fortran("dcopy", (products.shape[1], (products, COEFS, 0), 1, (products, CENTERS, 0), 1))
    place(block, system, y, lam)
    state.rounds, state.error = state.rounds + 1, np.inf


@kernel
def solve_batch(block: Any, rows: Any, system: Any, batch: Any, y: Array, first: int) -> int:
    """Solve the batch from step `first` on. After PAUSED, call again with RESUME."""
    state, columns, vectors = system.state[0], system.columns, system.vectors
    products, n, count, state.work = system.products, y.size, columns.size, 0.0
    if first != RESUME:
        state.done, state.proximal = first, 0
        for j in range(count):
            state.proximal |= damping(state, columns[j]) > columns[j].l2
        for row in range(DIRECTION):
            correlate(block, rows, columns, count, vectors[row], products[row])
    while state.done < batch.steps.size:
        step = batch.steps[state.done]
        if state.rounds == 0:
            fortran("dcopy", (count, (products, COEFS, 0), 1, (products, LAST_SOLVED, 0), 1))
            predict(system, step.lam)
            begin_round(block, system, y, step.lam)
        if state.work > WORK_BUDGET:
            return PAUSED
        if state.changed:
            update_matrix(block, system)
            continue
        if is_stale(system) and not factor(system, step.lam):
            return GIVEN_UP
        precise = state.refining != 0 and n <= EXACT_ROWS
        newton_direction(system, step.lam, precise)
        take_step(block, rows, system, step.lam)
        place(block, system, y, step.lam)
        state.work += 2 * block.values.size + 10 * n * n
        step.sweeps += 1
        gap = finished_gap(system, step, y)
        if gap < np.inf:
            rss = fortran("ddot", (n, (vectors, RESIDUAL, 0), 1, (vectors, RESIDUAL, 0), 1))
            state.done, state.rounds = state.done + 1, 0
            if not record(batch, state.done - 1, columns, vectors[DUAL], gap, rss):
                break
        elif is_hopeless(state, step):
            return GIVEN_UP
        elif state.proximal and not state.changed:
            begin_round(block, system, y, step.lam)
    return FINISHED
