"""The covariance solver: descent finds the support, and Newton steps on its factor finish it.

The residual is updated by the steps taken, never recomputed. It is thus the exact residual of a y
perturbed by rounding, and its products with the columns are accurate beside its own norm, however
small that is. This makes it a good dual point at any lam.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from .blas import fortran
from .block import correlate, subtract
from .cholesky import append_columns, close_holes, diagonal_shift, drop_columns
from .gap import GAP_FLOOR, duality_gap, record, soft_threshold, violation
from .gram import grow_gram, replace_member, shortlist, swap_candidates
from .jit import helper, kernel
from .scalars import larger, smaller
from .triangular import solve_backward, solve_forward

# Supports up to this size are solved to PRECISION, whatever the tolerance.
EXACT_SUPPORT = 500
# The error allowed in an optimality condition, relative to the penalty's slope.
PRECISION = 5e-10
# Shares of the threshold at which to join the Gram matrix (sooner if the support is large), and
# to leave it. Wider margins save passes over the candidates and cost Gram entries.
JOIN, EARLY_JOIN, LEAVE = 0.99, 0.98, 0.88
# The elastic net's factor serves while lam is within this ratio of its own; each step then gains
# a digit. Up to FRESH_FACTOR columns, factoring again is cheaper than those steps.
STALE, FRESH_FACTOR = 0.92, 56
# Rounds of Newton and descent between two looks at the residual.
ROUNDS = 12
# Looks at the residual without a lower objective, after which rounding is all that is left.
STALLS = 6
# Past this many sweeps, and four for each member, the support is too near singular to finish.
CRAWL = 1000
# Multiply-adds between two returns to Python, for progress and Ctrl-C.
WORK_BUDGET = 2e8

FINISHED, PAUSED, GRAM_FULL, OUTGROWN = range(4)

STATE = np.dtype(
    [
        *[
            (name, np.int64)
            for name in ("members", "wanted", "done", "looks", "stalls", "unfinished")
        ],
        *[(name, np.int64) for name in ("max_nonzero", "max_support")],
        *[(name, np.float64) for name in ("lam", "earlier_lam", "objective", "precision", "work")],
        *[(name, np.float64) for name in ("rounding", "empty_objective", "doubt", "earlier_doubt")],
    ],
    align=True,
)


class ActiveSet(NamedTuple):
    state: Array
    factor: Array
    columns: Array  # one record a candidate, members first
    gradient: Array
    earlier: Array  # the gradient at the previous lam
    residual: Array
    known: Array  # the Gram matrix of all of X, or empty
    gram: Array
    upper: Array
    order: Array
    steps: Array  # the members' moves since the residual was updated
    scratch: Array  # three rows, each as long as `gradient` or `order`
    indices: Array
    zeros: Array


@helper
def allowance(column: Any, lam: float, precision: float, noise: float) -> float:
    """The violation that counts as none. Without it, tied columns take turns for ever."""
    return precision * lam * (column.l1 + column.l2 * abs(column.coef)) + noise * column.norm


@helper
def move(
    column: Any, j: int, coef: float, gram: Array, members: int, gradient: Array, steps: Array
) -> None:
    """Set member j's coefficient, with the covariance update of all members' gradients."""
    fortran("daxpy", (members, column.coef - coef, (gram, j, 0), 1, gradient, 1))
    steps[j] += coef - column.coef
    column.coef = coef


@helper
def descend(active: Any, lam: float, noise: float) -> int:
    """One cycle of coordinate descent over the members outside the factor; counts the moves.

    Only the first to move may duplicate a free column: after it, the free columns are off their
    optimum, and their copies seem to violate.
    """
    state, columns, gram, gradient = active.state[0], active.columns, active.gram, active.gradient
    members, moved = state.members, 0
    for j in range(members):
        if columns[j].place < 0:
            change = fortran("ddot", (members, (gram, j, 0), 1, active.steps, 1))
            gradient[j] = columns[j].checked - change
    for j in range(members):
        c = columns[j]
        if c.place >= 0 or violation(c, gradient[j], lam) <= allowance(
            c, lam, state.precision, noise
        ):
            continue
        curvature = gram[j, j] + lam * c.l2
        duplicate = False
        for k in range(members if moved and c.coef == 0.0 else 0):
            if gram[j, k] * gram[j, k] > (1.0 - 1e-12) * curvature * gram[k, k]:
                duplicate |= columns[k].coef != 0.0
        if not duplicate:
            coef = soft_threshold(gradient[j] + gram[j, j] * c.coef, lam * c.l1) / curvature
            move(
                c, j, smaller(larger(coef, c.lower), c.upper), gram, members, gradient, active.steps
            )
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
        elif factor.holes > 2 + factor.size // 16 or factor.holes + state.members >= order.size:
            close_holes(active.upper, order, factor, columns, active.indices)
        count = np.int64(0)  # a literal would compile `append_columns` twice
        for j in range(state.members):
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
    dropped = np.int64(0)
    for k in range(size if crossing else 0):
        if edge[k] == edge[k]:
            j = order[k]
            if bold or k == first or (edge[k] - columns[j].coef) * direction[k] <= 0.0:
                move(columns[j], j, edge[k], active.gram, active.state[0].members, gradient, steps)
                columns[j].place = order[k] = -1
                active.indices[dropped] = k
                dropped += 1
    if dropped:
        drop_columns(upper, order, factor, active.indices, dropped)
    active.state[0].work += (1 + dropped) * size * size
    return dropped


@helper
def is_optimal(state: Any, columns: Array, gradient: Array, lam: float, noise: float) -> bool:
    for j in range(state.members):
        c = columns[j]
        if violation(c, gradient[j], lam) > allowance(c, lam, state.precision, noise):
            return False
    return True


@helper
def bend(residuals: Array, done: int, lookahead: float, residual: Array) -> float:
    """The residual's distance from where the line through the last two would have put it."""
    last, before, square = residuals[done - 1], residuals[done - 2], 0.0
    for i in range(residual.size):
        error = residual[i] - last[i] - lookahead * (last[i] - before[i])
        square += error * error
    return math.sqrt(square)


@helper
def evict_members(block: Any, active: Any, lam: float) -> None:
    """Return members that have drifted far from the support to the other candidates."""
    state, columns, gradient = active.state[0], active.columns, active.gradient
    for j in range(state.members - 1, -1, -1):
        if columns[j].coef == 0.0 and abs(gradient[j]) < LEAVE * lam * columns[j].l1:
            last = state.wanted = state.members = state.members - 1
            swap_candidates(block, columns, gradient, active.earlier, j, last)
            replace_member(active.gram, j, last)
            if columns[j].place >= 0:
                active.order[columns[j].place] = j


@kernel
def solve_batch(block: Any, active: Any, batch: Any) -> int:
    """Solve the batch's remaining steps on the candidates. Call again after PAUSED or GRAM_FULL."""
    state, factor, columns = active.state[0], active.factor[0], active.columns
    gradient, residual, steps = active.gradient, active.residual, active.steps
    state.work, least_l1, reach = 0.0, np.inf, 0.0
    for j in range(gradient.size):
        least_l1 = smaller(least_l1, columns[j].l1)
        reach = larger(reach, columns[j].norm / columns[j].l1)
    while state.done < batch.steps.size:
        step = batch.steps[state.done]
        lam, support = step.lam, factor.size - factor.holes
        if state.work > WORK_BUDGET:
            return PAUSED
        if support > state.max_support:
            return OUTGROWN
        rss = fortran("ddot", (residual.size, residual, 1, residual, 1))
        noise = state.rounding * math.sqrt(rss)

        # Admit the candidates that are expected to enter, or that turn out to violate.
        if support <= EXACT_SUPPORT:
            state.precision = PRECISION
        elif state.looks == 0:
            state.precision = larger(0.3 * smaller(step.tol, 1e-2), PRECISION)
        threshold, lookahead = lam * (1.0 + state.precision) - state.doubt, 0.0
        if state.looks == 0 and state.earlier_lam > state.lam > lam:
            threshold = lam * (JOIN if support <= EXACT_SUPPORT else EARLY_JOIN)
            lookahead = smaller((state.lam - lam) / (state.earlier_lam - state.lam), 2.0)
        elif state.looks == 0 and support > 100:
            threshold = larger(lam, state.lam) * (1.0 + state.precision)
        elif state.unfinished:  # the gradients of a half-solved system would admit the wrong ones
            threshold = 1e300
        count = shortlist(
            columns, gradient, active.earlier, state.wanted, least_l1, threshold, lookahead, noise,
            16 + support // 4, active.indices, active.scratch[0],
        )  # fmt: skip
        if state.wanted + count >= active.order.size:
            return GRAM_FULL
        for k in range(count):
            swap_candidates(
                block, columns, gradient, active.earlier, state.wanted, active.indices[k]
            )
            state.wanted += 1
        grow_gram(
            block, columns, active.gram, state.members, state.wanted, active.known, active.zeros
        )
        state.work += (gradient.size + (state.wanted - state.members) * support) * columns[0].length
        members = state.members = state.wanted

        spent = state.stalls >= STALLS or step.sweeps >= step.max_sweeps
        if state.looks == 0:
            state.earlier_lam, state.lam, state.objective = state.lam, lam, np.inf
            for j in range(gradient.size):
                ahead = lookahead if j >= members else 0.0
                now = gradient[j]
                gradient[j], active.earlier[j] = now + ahead * (now - active.earlier[j]), now
        elif spent or (
            count == 0 and not state.unfinished and is_optimal(state, columns, gradient, lam, noise)
        ):
            checked = columns[: gradient.size if spent else members]
            gap = duality_gap(
                checked, gradient, lam, rss, rss, 0.0, state.rounding, state.empty_objective
            )
            if gap <= step.tol or spent:
                onward = record(batch, state.done, checked, residual, gap, rss, state.max_nonzero)
                state.done += 1
                state.looks = state.stalls = 0
                if not onward:
                    break
                if members > 32 + support + support // 4:
                    evict_members(block, active, lam)
                continue
            state.precision *= 0.01

        objective = 0.5 * rss
        for j in range(members):
            c = columns[j]
            objective += lam * (c.l1 * abs(c.coef) + 0.5 * c.l2 * c.coef * c.coef)
            c.checked, steps[j] = gradient[j], 0.0
        visible = 1e-14 * larger(objective, GAP_FLOOR * state.empty_objective)
        crawling = step.sweeps > CRAWL + 4 * members
        state.stalls += count == 0 and (state.objective - objective <= visible or crawling)
        state.objective = smaller(state.objective, objective)

        moved, deadline = 1, state.work + 5 * WORK_BUDGET
        for turn in range(ROUNDS + 1):
            update_factor(active, lam)
            bold = state.looks < 2 and turn < ROUNDS // 2
            while newton_step(active, lam, noise, bold, moved == 0):
                if state.work > deadline:
                    break
            if turn == ROUNDS or step.sweeps >= step.max_sweeps:
                break
            step.sweeps += 1
            if state.work > deadline:
                break
            # Gradients from the Gram matrix carry the rounding of the steps taken.
            travelled = 0.0
            for j in range(members):
                travelled += abs(steps[j]) * columns[j].norm
            rough = noise + state.rounding * travelled
            moved = descend(active, lam, rough)
            if moved == 0 and is_optimal(state, columns, gradient, lam, rough):
                break
        subtract(block, columns, members, steps, residual)
        # Where the path runs straight, the other candidates' extrapolated gradients will do.
        doubt = np.inf
        if lookahead > 0.0 and state.done >= 2 and step.sweeps < step.max_sweeps:
            doubt = reach * (bend(batch.duals, state.done, lookahead, residual) + 4.0 * noise)
            doubt += (1.0 + lookahead) * state.doubt + lookahead * state.earlier_doubt
        if state.looks == 0:
            state.earlier_doubt = state.doubt
        state.doubt = doubt if doubt < (1.0 - JOIN) * lam else 0.0
        correlate(block, columns, members if state.doubt else gradient.size, residual, gradient)
        state.looks += 1
        state.unfinished = state.work > deadline
    return FINISHED
