"""Moving the active groups. `loss` is None for squared error, and else a `losses.FrozenLoss`.

A group steps in *polar* form: its norm changes, and its direction turns. That follows the penalty,
and can end at zero. Columns of very different scales can make that curve worse than its tangent.
"""

import math
from typing import Any

import numpy as np

from .blas import fortran
from .groups import FREE, LONE, compliance_of, find_move, group_compliance
from .jit import helper, pruned
from .losses import divergence, evaluate, linearised_residual
from .proximal_newton import try_step
from .scalars import larger, smaller


@helper
def plan_steps(active: Any, count: int, lam: float, share: float, polar: bool) -> float:
    """Set the steps and trials for this share of the first `count` groups' changes and rotations.

    Returns what the objective would gain without its curvature.
    """
    entries, steps, gain, curvature = active.entries, active.steps, 0.0, active.state[0].curvature
    for g in range(active.state[0].n_groups):
        group = active.groups[g]
        change = share * group.change if g < count and group.kind != FREE else 0.0
        norm = group.target if share == 1.0 and change else group.norm + change
        if group.kind == LONE:
            e, steps[group.first] = entries[group.first], change
            e.trial = smaller(larger(norm, group.lower), group.upper)
            gain += (e.error + group.pull) * change - lam * e.l1 * (abs(e.trial) - abs(e.coef))
            continue
        norm = norm if polar else group.norm
        own, vanishes = group_compliance(group, norm, lam / curvature), polar and norm <= 0.0
        for k in range(np.uint64(group.first), np.uint64(group.stop)):
            e = entries[k]
            beside = share * e.rotation * compliance_of(e, own) if g < count else 0.0
            steps[k] = -e.coef if vanishes else change * e.direction + beside
            e.trial, gain = e.coef + steps[k], gain + e.error * steps[k]
    return gain


@helper
def plan_prediction(working: Any, active: Any, ahead: float) -> None:
    """Set the steps and trials by extrapolating the last two solutions, up to zero or a bound."""
    for g in range(active.state[0].n_groups):
        group, along = active.groups[g], 0.0
        for k in range(group.first, group.stop):
            e, c = active.entries[k], working.unknowns[group.shift + k]
            line = e.coef + ahead * (e.coef - c.checked) if ahead else e.coef
            e.trial, c.checked = smaller(larger(line, c.lower), c.upper), e.coef
            along += e.l1 * e.trial * e.l1 * e.coef
        for k in range(group.first, group.stop):
            e = active.entries[k]
            e.trial = e.trial if along > 0.0 or e.l1 == 0.0 else 0.0
            active.steps[k] = e.trial - e.coef


@pruned
def move_if_under(active: Any, rows: Any, loss: Any, lam: float, ceiling: float) -> bool:
    """Take the steps, unless the objective would pass the ceiling.

    The residual is updated and never recomputed, for the reason that `active_set` gives.
    """
    state, entries, size = active.state[0], active.entries, active.move.size
    penalty = deviance = 0.0
    for g in range(state.n_groups):
        square = 0.0
        for k in range(np.uint64(active.groups[g].first), np.uint64(active.groups[g].stop)):
            e = entries[k]
            square += e.l1 * e.trial * e.l1 * e.trial
            penalty += 0.5 * e.l2 * e.trial * e.trial
        penalty += math.sqrt(square)
    find_move(active, rows, state.n_columns, active.move)
    if loss is None:
        for cell in range(size):
            after = active.residual[cell] + active.move[cell]
            deviance += after * after
    else:
        try_step(loss, 1.0)
        deviance = 2.0 * divergence(loss.point, active.residual, 0.0)
    objective = 0.5 * deviance + lam * penalty
    if not objective <= ceiling:  # NaN too
        if loss is not None:
            evaluate(loss.point, loss.point.predictors)
        return False
    state.objective, state.deviance, state.penalty = objective, deviance, penalty
    for k in range(state.n_columns * state.responses):
        entries[k].coef = entries[k].trial
    if loss is None:
        fortran("daxpy", (size, 1.0, active.move, 1, active.residual, 1))
    else:
        fortran("dcopy", (size, loss.trial, 1, loss.point.predictors, 1))
    return True


@pruned
def predict_residual(active: Any, rows: Any, loss: Any, count: int) -> None:
    """Set `dual` to the residual that is predicted after the first `count` columns' steps."""
    find_move(active, rows, count, active.move)
    if loss is None:
        for cell in range(active.move.size):
            active.dual[cell] = active.residual[cell] + active.move[cell]
    else:
        linearised_residual(loss.point, loss.hessian, active.move, active.dual)
