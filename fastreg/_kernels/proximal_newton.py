"""Minimising a likelihood over the active set, by a sequence of least-squares problems.

Each takes the true gradient and the frozen Hessian, and `newton.minimise` solves it. Its residual
meets the optimality conditions of the unpenalised columns exactly, so that is the dual point.
`active` is an `active_set.ActiveSet`, and `loss` a `losses.FrozenLoss`.
"""

import math
from typing import Any

import numpy as np

from .blas import fortran
from .block import correlate, subtract
from .cholesky import JITTER
from .gap import GAP_FLOOR, violation
from .jit import helper
from .losses import divergence, evaluate, grow_hessian, linearised_residual, take_curvature
from .newton import PRECISION, is_optimal, minimise
from .scalars import larger, smaller

# Steps at one lam after which another method should try.
MOST_STEPS = 150
# The share of `tol` that the loss's term of the gap may take.
MARGIN = 0.01
# A short step is kept if the slope has turned by up to this multiple of what was predicted.
OVERSHOOT = 1.5
# Under this multiple, the frozen Hessian is too strong to be worth keeping.
UNDERSHOOT = 0.3
HALVINGS = 600
# With an L2 term the factor is stale, and each digit costs a solve. So a model may keep this share
# of its error, which is about what the frozen Hessian leaves anyway.
FORCING = 0.03
# The steps that a fresh Hessian would need too, at each lam.
FREE_STEPS = 2
# The work that a model may take past the deadline. Half solved, it can raise the objective.
OVERTIME = 1e10
# Costs in multiply-adds of a matrix-vector product: one of a matrix product, and a mean.
PRODUCT_COST, MEAN_COST = 0.6, 40.0


@helper
def start_loss(block: Any, rows: Any, active: Any, loss: Any) -> None:
    """Evaluate the loss at the coefficients in `active.steps`."""
    point = loss.point
    find_move(block, rows, active, loss, active.state[0].wanted)
    fortran("dcopy", (point.y.size, point.offset, 1, point.predictors, 1))
    try_step(loss, 1.0)
    fortran("dcopy", (point.y.size, loss.trial, 1, point.predictors, 1))
    fortran("dcopy", (point.y.size, point.residual, 1, active.residual, 1))
    point.state[0].deviance = 2.0 * divergence(point, active.residual, 0.0)
    active.state[0].empty_objective = point.state[0].empty_objective
    if not point.state[0].frozen:
        freeze(active, loss)


@helper
def freeze(active: Any, loss: Any) -> None:
    """Take the curvature at the present point, and discard the factor of the old one."""
    at_point, factor = loss.point.state[0], active.factor[0]
    take_curvature(loss.point, loss.hessian)
    at_point.frozen, at_point.waste = True, 0.0
    factor.size, factor.holes, factor.jitter = 0, 0, JITTER
    factor.lam = np.inf if factor.lam else 0.0
    for j in range(active.state[0].n_active):
        active.columns[j].place = -1


@helper
def find_move(block: Any, rows: Any, active: Any, loss: Any, count: int) -> None:
    for cell in range(loss.move.size):
        loss.move[cell] = 0.0
    subtract(block, rows, active.columns, count, active.steps, loss.move)


@helper
def try_step(loss: Any, share: float) -> bool:
    """Evaluate the loss after this share of the move, and say whether that is short: under 1 for
    every predictor."""
    point, inverse_root, long_moves = loss.point, loss.point.inverse_root, 0
    for start in range(0, loss.move.size, inverse_root.size):
        move, predictors, trial = loss.move[start:], point.predictors[start:], loss.trial[start:]
        for i in range(inverse_root.size):
            change = share * move[i] * inverse_root[i]
            trial[i] = predictors[i] - change
            long_moves += abs(change) >= 1.0
    evaluate(point, loss.trial)
    return long_moves == 0


@helper
def line_search(active: Any, loss: Any) -> bool:
    """Halve the step until the slope shows that it gains. False if it never does.

    The loss is convex, so the objective has fallen if the slope has turned less than predicted.
    Slopes keep their digits where a difference of two objectives would not.
    """
    point, move, size, share = loss.point, loss.move, loss.move.size, 1.0
    start = fortran("ddot", (size, point.residual, 1, move, 1))
    noise = point.state[0].noise * math.sqrt(fortran("ddot", (size, move, 1, move, 1)))
    noise += 1e-14 * abs(start)
    predicted = fortran("ddot", (size, active.residual, 1, move, 1)) - start
    for _ in range(HALVINGS):
        short = try_step(loss, share)
        turned = fortran("ddot", (size, point.residual, 1, move, 1)) - start
        if turned <= (OVERSHOOT if short else 1.0) * predicted + noise:
            break
        share *= 0.5
    else:
        for j in range(active.state[0].n_active):
            active.columns[j].coef = loss.start[j]
        return False
    if share < 1.0 or turned < UNDERSHOOT * predicted - noise:
        point.state[0].waste = np.inf
    fortran("dcopy", (size, loss.trial, 1, point.predictors, 1))
    for j in range(active.state[0].n_active if share < 1.0 else 0):
        c = active.columns[j]
        c.coef = smaller(larger(loss.start[j] + share * active.steps[j], c.lower), c.upper)
    return True


@helper
def solve_model(active: Any, loss: Any, step: Any, noise: float, deadline: float) -> None:
    """Minimise the quadratic model, whose Hessian is the mean curvature times the Gram matrix."""
    columns, lam, scale = active.columns, step.lam, loss.point.state[0].curvature
    for j in range(active.state[0].n_active):
        active.gradient[j] /= scale
        columns[j].checked, active.steps[j] = active.gradient[j], 0.0
        loss.start[j] = columns[j].coef
    step.lam, allowed = lam / scale, noise / scale
    for j in range(active.state[0].n_active if active.factor[0].lam else 0):
        error = violation(columns[j], active.gradient[j], step.lam) / columns[j].norm
        allowed = larger(allowed, FORCING * error)
    minimise(active, step, allowed, deadline)
    step.lam = lam
    for j in range(active.state[0].n_active):  # without the rounding of large steps that cancelled
        active.steps[j] = columns[j].coef - loss.start[j]


@helper
def minimise_loss(
    block: Any, rows: Any, active: Any, loss: Any, step: Any, reach: float, deadline: float
) -> bool:
    """Take steps until the active set is optimal or the work reaches the `deadline`.

    The dual point is left in `active.residual`. False asks for another method.
    """
    state, point, at_point = active.state[0], loss.point, loss.point.state[0]
    count, size, exact = state.n_active, point.y.size, state.precision <= PRECISION
    entries = count * block.values.size / larger(active.columns.size, 1)
    step_cost = 2.0 * (entries + count * count) + MEAN_COST * size
    products = count * ((1.0 if size > point.root.size else 0.5) * entries + at_point.column_cost)
    products += count * count * count / 6.0
    allowed = MARGIN * step.tol * larger(state.objective, GAP_FLOOR * state.empty_objective)
    for turn in range(MOST_STEPS):
        correlate(block, rows, active.columns, count, point.residual, active.gradient)
        norm = math.sqrt(fortran("ddot", (size, point.residual, 1, point.residual, 1)))
        noise = state.rounding * norm + at_point.noise
        # Unpenalised columns are allowed the error of the least penalised ones.
        slack = noise + 0.5 * PRECISION * smaller(0.01 * norm, step.lam / reach)
        optimal = is_optimal(active.columns, count, active.gradient, step.lam, PRECISION, slack)
        spent = step.sweeps >= step.max_sweeps or state.work > deadline
        if turn and (optimal or spent or not exact):
            at_point.divergence = divergence(point, active.residual, 1.0)
            if at_point.divergence <= allowed or spent:
                at_point.deviance = 2.0 * divergence(point, active.residual, 0.0)
                return True
        at_point.waste += step_cost if turn >= FREE_STEPS else 0.0
        # A Hessian is best taken after a lam's first step, which ends near its solution.
        repaid = turn > 0 and at_point.waste > PRODUCT_COST * products + FREE_STEPS * step_cost
        if repaid or at_point.waste == np.inf:
            freeze(active, loss)
            grow_hessian(point, loss.hessian, block, rows, active, np.int64(0), count)
            state.work += 0.1 * products
        solve_model(active, loss, step, noise, deadline + OVERTIME)
        find_move(block, rows, active, loss, count)
        linearised_residual(point, loss.hessian, loss.move, active.residual)
        if not line_search(active, loss):
            break
        state.work += step_cost
    return False
