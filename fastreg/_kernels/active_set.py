"""The covariance solver: a batch of lams on a working set, with its active set's Gram matrix.

Each lam takes one or more *rounds*: activate violators, minimise over the active set, and take all
gradients from the residual again.

The residual is updated by the steps taken, never recomputed. It is thus the exact residual of a y
perturbed by rounding, and its products with the columns are accurate beside its own norm, however
small that is. This makes it a good dual point at any lam.

With a likelihood as the `loss`, the Gram matrix is a frozen Hessian, and `proximal_newton` does
each round's minimisation. It leaves its dual point in the residual's place.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .blas import fortran
from .block import correlate, subtract
from .gap import GAP_FLOOR, duality_gap, record
from .gram import SparseScratch, grow_gram, replace_row, shortlist, swap_columns
from .jit import helper, pruned_kernel
from .losses import grow_hessian
from .newton import PRECISION, is_optimal, minimise
from .proximal_newton import minimise_loss, start_loss
from .scalars import larger, smaller

# Supports up to this size are solved to PRECISION, whatever the tolerance.
EXACT_SUPPORT = 500
# Shares of the threshold at which to join the Gram matrix (sooner if the support is large), and
# to leave it. Wider margins save passes over the working set and cost Gram entries.
JOIN, EARLY_JOIN, LEAVE = 0.99, 0.98, 0.88
# A Hessian is renewed again and again, so its columns leave sooner.
EARLY_LEAVE = 0.98
# Past this support, a wasted round costs less than activating columns without a forecast.
WARY_SUPPORT = 100
# Rounds without a lower objective, after which rounding is all that is left.
STALLS = 6
# Past this many sweeps, and four for each active column, the support is too near singular.
CRAWL = 1000
# Multiply-adds between two returns to Python, for progress and Ctrl-C.
WORK_BUDGET = 2e8

FINISHED, PAUSED, GRAM_FULL, GIVEN_UP = range(4)
RESUME = -1

STATE = np.dtype(
    [
        ("n_active", np.int64),
        ("wanted", np.int64),  # the active columns, and those queued behind them to join
        ("done", np.int64),  # steps of the batch
        ("rounds", np.int64),  # at this lam
        ("stalls", np.int64),
        ("unfinished", np.int64),  # the last round ran out of work
        ("nonzero", np.int64),  # coefficients, as of the last round; those at a bound count too
        ("max_support", np.int64),
        ("lam", np.float64),  # where `gradient` was taken
        ("earlier_lam", np.float64),
        ("doubt", np.float64),  # the error of extrapolated gradients, over l1; 0 if they are exact
        ("earlier_doubt", np.float64),
        *[(name, np.float64) for name in ("objective", "empty_objective", "precision", "rounding")],
        ("work", np.float64),
    ],
    align=True,
)


class ActiveSet(NamedTuple):
    state: Array
    factor: Array
    columns: Array  # the working set's records, active columns first
    gradient: Array
    earlier: Array  # the gradient at the previous lam
    residual: Array
    known: Array  # the Gram matrix of all of X, or empty
    gram: Array
    upper: Array
    order: Array
    steps: Array  # the active columns' moves since the residual was updated
    scratch: Array  # three rows, each as long as `gradient` or `order`
    indices: Array
    sparse_scratch: SparseScratch | None


@helper
def plan_round(state: Any, step: Any, support: int) -> tuple:
    """Set the precision; return the threshold for joining, and how far to extrapolate gradients."""
    lam, exact = step.lam, support <= EXACT_SUPPORT and step.asked
    if exact or state.rounds == 0:
        state.precision = PRECISION if exact else larger(0.3 * smaller(step.tol, 1e-2), PRECISION)
    # The gap is taken over the active set, so a reported step leaves no violator outside it.
    slack = 0.0 if step.asked else state.precision
    threshold, lookahead = lam * (1.0 + slack) - state.doubt, 0.0
    if state.rounds == 0 and state.earlier_lam > state.lam > lam:
        threshold = lam * (JOIN if exact else EARLY_JOIN)
        lookahead = smaller((state.lam - lam) / (state.earlier_lam - state.lam), 2.0)
    elif state.rounds == 0 and support > WARY_SUPPORT:
        threshold = larger(lam, state.lam) * (1.0 + state.precision)
    elif state.unfinished:  # the gradients of a half-solved system would admit the wrong ones
        threshold = 1e300
    return threshold, lookahead


@helper
def queue_support(block: Any, active: Any) -> int:
    """Queue the non-zero columns to become active, set `steps` to the coefs, and count them."""
    state, columns, support = active.state[0], active.columns, 0
    for j in range(columns.size):
        active.earlier[j] = 0.0
        support += columns[j].coef != 0.0
        if j >= state.wanted and columns[j].coef != 0.0:
            swap_columns(block, columns, active.gradient, active.earlier, state.wanted, j)
            state.wanted += 1
    for j in range(state.wanted):
        active.steps[j] = columns[j].coef
    return support


@helper
def activate(block: Any, active: Any, count: int) -> int:
    """Activate the `count` columns listed in `indices`. Returns the first that lacks a Gram row."""
    state, columns, gradient = active.state[0], active.columns, active.gradient
    for k in range(count):
        swap_columns(block, columns, gradient, active.earlier, state.wanted, active.indices[k])
        state.wanted += 1
    old, state.n_active = state.n_active, state.wanted
    products = gradient.size + (state.n_active - old) * old
    state.work += products * block.values.size / larger(columns.size, 1)
    return old


@helper
def deactivate(block: Any, active: Any, least: float) -> None:
    """Take columns that have drifted far from the support out of the active set."""
    state, columns, gradient = active.state[0], active.columns, active.gradient
    for j in range(state.n_active - 1, -1, -1):
        if columns[j].coef == 0.0 and abs(gradient[j]) < least * columns[j].l1:
            last = state.wanted = state.n_active = state.n_active - 1
            swap_columns(block, columns, gradient, active.earlier, j, last)
            replace_row(active.gram, j, last)
            if columns[j].place >= 0:
                active.order[columns[j].place] = j


@helper
def enter_step(active: Any, lam: float, lookahead: float) -> None:
    """Keep the gradients as the `earlier` ones, and extrapolate the inactive ones."""
    state, gradient, earlier = active.state[0], active.gradient, active.earlier
    state.earlier_lam, state.lam, state.objective = state.lam, lam, np.inf
    n_active = state.n_active
    for j in range(gradient.size):
        now, ahead = gradient[j], lookahead if j >= n_active else 0.0
        gradient[j], earlier[j] = now + ahead * (now - earlier[j]), now


@helper
def begin_round(active: Any, step: Any, deviance: float, activated: int) -> None:
    """Note the active gradients, and count a stall if the last round gained nothing."""
    state, objective, nonzero = active.state[0], 0.5 * deviance, 0
    for j in range(state.n_active):
        c = active.columns[j]
        objective += step.lam * (c.l1 * abs(c.coef) + 0.5 * c.l2 * c.coef * c.coef)
        c.checked, active.steps[j] = active.gradient[j], 0.0
        nonzero += c.coef != 0.0
    state.nonzero = nonzero
    visible = 1e-14 * larger(objective, GAP_FLOOR * state.empty_objective)
    crawling = step.sweeps > CRAWL + 4 * state.n_active
    state.stalls += activated == 0 and (state.objective - objective <= visible or crawling)
    state.objective = smaller(state.objective, objective)


@helper
def update_doubt(
    state: Any, batch: Any, residual: Array, lookahead: float, noise: float, reach: float
) -> None:
    """Trust the extrapolated gradients if the residual has gone on in a nearly straight line.

    `reach` is the most that a residual of norm 1 adds to a column's gradient, over its l1.
    """
    step, doubt = batch.steps[state.done], np.inf
    if lookahead > 0.0 and state.done >= 2 and step.sweeps < step.max_sweeps:
        last, before, square = batch.duals[state.done - 1], batch.duals[state.done - 2], 0.0
        for i in range(residual.size):
            bend = residual[i] - last[i] - lookahead * (last[i] - before[i])
            square += bend * bend
        doubt = reach * (math.sqrt(square) + 4.0 * noise)
        doubt += (1.0 + lookahead) * state.doubt + lookahead * state.earlier_doubt
    if state.rounds == 0:
        state.earlier_doubt = state.doubt
    state.doubt = doubt if doubt < (1.0 - JOIN) * step.lam else 0.0


@pruned_kernel
def solve_batch(
    block: Any, rows: Any, active: Any, loss: Any, batch: Any, y: Array, first: int
) -> int:
    """Solve the batch from step `first` on. After PAUSED or GRAM_FULL, call again with RESUME.

    `loss` is None for squared error.
    """
    state, factor, columns = active.state[0], active.factor[0], active.columns
    gradient, residual = active.gradient, active.residual
    state.work, least_l1, reach = 0.0, np.inf, 0.0
    for j in range(gradient.size):
        if columns[j].l1 > 0.0 or columns[j].coef == 0.0:  # the others are always active
            least_l1 = smaller(least_l1, columns[j].l1)
            reach = larger(reach, columns[j].norm / columns[j].l1)
    if first != RESUME:
        state.done, state.earlier_lam, state.doubt = first, 0.0, 0.0
        if queue_support(block, active) > state.max_support:
            return GIVEN_UP
        if loss is None:
            state.empty_objective = 0.5 * fortran("ddot", (y.size, y, 1, y, 1))
            fortran("dcopy", (y.size, y, 1, residual, 1))
            subtract(block, rows, columns, state.wanted, active.steps, residual)
        else:
            start_loss(block, rows, active, loss)
        correlate(block, rows, columns, gradient.size, residual, gradient)
    while state.done < batch.steps.size:
        step = batch.steps[state.done]
        lam, support = step.lam, factor.size - factor.holes
        if state.work > WORK_BUDGET:
            return PAUSED
        if larger(support, state.nonzero) > state.max_support:
            return GIVEN_UP
        deviance = square = fortran("ddot", (residual.size, residual, 1, residual, 1))
        noise, apart = state.rounding * math.sqrt(square), 0.0
        if loss is not None:
            at_point = loss.point.state[0]
            deviance, square, apart = at_point.deviance, 0.0, 2.0 * at_point.divergence
            noise += at_point.noise

        threshold, lookahead = plan_round(state, step, support)
        count = shortlist(
            columns, gradient, active.earlier, state.wanted, least_l1, threshold, lookahead, noise,
            16 + support // 4, active.indices, active.scratch[0],
        )  # fmt: skip
        if state.wanted + count >= active.order.size:
            return GRAM_FULL
        old, new = activate(block, active, count), state.n_active
        if loss is None:
            known, scratch = active.known, active.sparse_scratch
            grow_gram(block, rows, columns, active.gram, old, new, known, scratch)
        elif new > old:
            grow_hessian(loss.point, loss.hessian, block, rows, active, old, new)

        spent = state.stalls >= STALLS or step.sweeps >= step.max_sweeps
        quiet = count == 0 and not state.unfinished
        if state.rounds == 0:
            enter_step(active, lam, lookahead)
        elif spent or (quiet and is_optimal(columns, new, gradient, lam, state.precision, noise)):
            checked, empty = columns[: gradient.size if spent else new], state.empty_objective
            gap = duality_gap(checked, gradient, lam, deviance, square, apart, noise, empty)
            if gap <= step.tol or spent:
                onward = record(batch, state.done, checked, residual, gap, deviance)
                state.done += 1
                state.rounds = state.stalls = 0
                if not onward:
                    break
                if loss is not None:
                    deactivate(block, active, EARLY_LEAVE * lam)
                elif new > 32 + support + support // 4:
                    deactivate(block, active, LEAVE * lam)
                continue
            state.precision *= 0.01

        begin_round(active, step, deviance, count)
        deadline = state.work + 5 * WORK_BUDGET
        if loss is None:
            minimise(active, step, noise, deadline)
            subtract(block, rows, columns, new, active.steps, residual)
        elif not minimise_loss(block, rows, active, loss, step, reach, deadline):
            return GIVEN_UP
        update_doubt(state, batch, residual, lookahead, noise, reach)
        correlate(block, rows, columns, new if state.doubt else gradient.size, residual, gradient)
        state.rounds += 1
        state.unfinished = state.work > deadline
    return FINISHED
