"""Conjugate gradients on the active groups, for supports whose model would cost too much.

The preconditioner is the model of `group_newton`, with a diagonal Gram matrix.
"""

from typing import Any

from .group_steps import predict_residual
from .groups import PENALISED, axis_of, compliance_of, group_compliance
from .jit import helper, inlined, pruned
from .losses import take_curvature
from .scalars import larger, smaller


@inlined
def nearest_allowed(active: Any, group: Any, norm: float) -> float:
    crosses = norm * group.norm < 0.0 and active.entries[group.first].l1 > 0.0
    return 0.0 if crosses else smaller(larger(norm, group.lower), group.upper)


@helper
def precondition(active: Any, lam: float) -> float:
    """Set the changes and rotations to the preconditioned error. Returns Polak and Ribière's share
    of the last search direction, times its slope."""
    entries, novelty, slope = active.entries, 0.0, 0.0
    for g in range(active.state[0].n_groups):
        group, along, curvature = active.groups[g], 0.0, 1e-300
        own = group_compliance(group, group.norm, lam)
        for k in range(group.first, group.stop):
            e = entries[k]
            e.compliance = compliance_of(e, own)
            axis, give = axis_of(e, e.compliance, lam), 1.0 + e.compliance * e.norm * e.norm
            along += axis * e.error / give
            curvature += axis * (axis * e.norm * e.norm / give + lam * e.l2 * e.direction)
        group.change = along / curvature
        group.target = nearest_allowed(active, group, group.norm + group.change)
        # A group that this alone takes to zero or a bound goes there, outside the search.
        group.binds = group.target != group.norm + group.change
        for k in range(group.first, group.stop):
            e = entries[k]
            axis, square = axis_of(e, e.compliance, lam), e.norm * e.norm
            rest = (e.error - square * axis * group.change) / (1.0 + e.compliance * square)
            e.rotation = e.compliance * (rest - lam * e.l2 * group.change * e.direction)
            step = 0.0 if group.binds else group.change * e.direction + e.rotation
            slope, novelty = slope + step * e.error, novelty + step * (e.error - e.last_error)
            e.last_error = e.error
    state = active.state[0]
    share, state.slope = novelty / state.slope if state.slope else 0.0, slope
    return larger(share, 0.0)


@helper
def choose_search(active: Any, lam: float) -> tuple:
    """Leave the search direction in `steps`. Returns the objective's slope along it, and the
    penalty's curvature."""
    entries, share = active.entries, precondition(active, lam / active.state[0].curvature)
    slope = curvature = 0.0
    for g in range(active.state[0].n_groups):
        group, leader = active.groups[g], entries[active.groups[g].first]
        moves = (group.norm != 0.0 or leader.l1 == 0.0) and group.lower < group.norm < group.upper
        own, kept = share if moves else 0.0, 0.0 if group.binds else 1.0
        group.search = kept * (group.change + own * group.search)
        for k in range(group.first, group.stop):
            e = entries[k]
            e.search = kept * (e.rotation + own * e.search)
            step = active.steps[k] = group.search * e.direction + e.search
            slope, curvature = slope + step * e.error, curvature + lam * e.l2 * step * step
            if group.kind == PENALISED and moves:
                curvature += lam * e.search * e.search / (e.inverse_square * group.norm)
    return slope, curvature


@pruned
def gradient_step(active: Any, rows: Any, loss: Any, lam: float) -> None:
    """Set the changes and rotations that minimise the expansion along the search direction, with no
    norm past zero or a bound."""
    slope, curvature = choose_search(active, lam)
    if loss is not None:
        take_curvature(loss.point, loss.hessian)
    predict_residual(active, rows, loss, active.state[0].n_columns)
    for cell in range(active.move.size):
        curvature += active.move[cell] * (active.dual[cell] - active.residual[cell])
    length = slope / curvature if slope > 0.0 and curvature > 0.0 else 0.0
    active.state[0].slope *= length > 0.0
    for g in range(active.state[0].n_groups):
        group = active.groups[g]
        if not group.binds:
            group.target = nearest_allowed(active, group, group.norm + length * group.search)
        group.change = group.target - group.norm
        for k in range(group.first, group.stop):
            e = active.entries[k]
            e.rotation = length * e.search / e.compliance if e.compliance else 0.0
