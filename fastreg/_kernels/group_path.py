"""The group solver: a batch of lams on a working set of whole groups, for any loss.

Each *turn* takes the true gradient of the active groups, and one step: Newton's (`group_newton`),
or on a large support that of conjugate gradients. The residual that a Newton step predicts meets
the conditions of the unpenalised columns exactly, so it is the dual point. Conjugate gradients
therefore end with a Newton step on those columns alone.
"""

import math
from typing import Any

import numpy as np

from .._runtime import Array
from .active_set import EXACT_SUPPORT, FINISHED, GRAM_FULL, PAUSED, WORK_BUDGET
from .blas import fortran
from .gap import GAP_FLOOR, duality_gap, record
from .group_conditions import find_errors, summarise
from .group_gradients import gradient_step
from .group_newton import add_axes, plan_model, refresh, step_on_norms
from .group_steps import move_if_under, plan_prediction, plan_steps, predict_residual
from .groups import activate_support, activate_violators, correlate_all, store_coefs
from .jit import helper, pruned, pruned_kernel
from .losses import divergence
from .newton import PRECISION
from .proximal_newton import HALVINGS
from .scalars import larger, smaller

# A group joins the active ones at this share of its threshold.
JOIN = 0.995
# They are copied anew once a third of their columns, and this many more, are zero.
IDLE_COLUMNS = 24
# Objectives that differ by this share are equal, up to rounding.
ROUNDING = 1e-12
# A step must gain this share of what its slope promises.
SUFFICIENT = 0.1
# An old model's steps may raise the objective by this share.
LENIENCY = 1e-2
# A lam that has needed so many models gets one for each step.
HARD_REFRESHES = 3
# The turns that a fresh model would need too, at each lam: to be exact, and to meet `tol`.
EXACT_TURNS, ROUGH_TURNS = 4, 2
# An error counts as falling if it gets under this share of an earlier one.
FALLING = 0.9
# From this error on, the next step may be the last.
NEARLY_EXACT = 1e-5
# Turns without a lower objective or error, after which rounding is all that is left.
NEWTON_STALLS, GRADIENT_STALLS = 12, 60
# After this many, one step may raise the objective by `tol`. A tiny group can need that to vanish,
# as the others make up for it only in the next step.
STUCK = 3
# An error this large is no rounding, even if the objective is too flat to show it.
UNMISTAKABLE = 0.1
# Where a multiply-add with a vector costs 1: one among matrices, and the upkeep of an entry.
PRODUCT_COST, ENTRY_COST = 0.3, 15.0
# The passes over the active columns that a step of conjugate gradients takes.
GRADIENT_PASSES = 3.0
# The models that a path takes for each lam, and the largest matrix that one may have.
MODELS_PER_LAM, LARGEST_MODEL = 0.3, 6000
# A step in which lam falls by more than this ratio takes so many.
LONG_STEP, MODELS_PER_LONG_STEP = 0.8, 2.0
# An L2 term damps a column if it has this share of the column's curvature.
DAMPED = 0.1


@pruned
def check_working_set(working: Any, active: Any, rows: Any, vector: Array) -> float:
    block, columns = working.block, working.columns
    correlate_all(block, rows, columns, columns.size, vector, active, working.gradient)
    return summarise(working)


@pruned
def begin_step(working: Any, active: Any, rows: Any, loss: Any, lam: float) -> None:
    """Move along the path's line, and activate the groups that are expected to enter."""
    state, ahead = active.state[0], 0.0
    if state.earlier_lam > state.lam > lam:
        if loss is None:
            ahead = (state.lam - lam) / (state.earlier_lam - state.lam)
        else:
            ahead = math.log(state.lam / lam) / math.log(state.earlier_lam / state.lam)
    ahead, fall = smaller(ahead, 2.0), lam / (state.lam or lam)
    state.objective = 0.5 * state.deviance + lam * state.penalty
    if not state.done:
        check_working_set(working, active, rows, active.residual)
    if 3 * store_coefs(working, active) < 2 * state.responses * (state.n_columns - IDLE_COLUMNS):
        activate_support(working, active)
    plan_prediction(working, active, ahead)
    if ahead:
        move_if_under(active, rows, loss, lam, state.objective)
    activate_violators(working, active, JOIN * lam, ahead if state.done else 0.0)
    for g in range(state.n_groups):
        group = active.groups[g]
        for k in range(group.first, group.stop):
            active.entries[k].expected = fall * working.gradient[group.shift + k]
    for source in range(working.lengths.size):
        working.summaries[source].checked = working.lengths[source]
    state.earlier_lam, state.lam = state.lam, lam
    state.turns = state.refreshes = state.stalls = state.has_dual = 0
    state.least_objective, state.least_error, state.slope = state.objective, np.inf, 0.0


@pruned
def measure(working: Any, active: Any, rows: Any, loss: Any, step: Any) -> None:
    """Take the gradient and the errors, and judge the progress."""
    state, residual, count = active.state[0], active.residual, active.state[0].n_columns
    size = math.sqrt(fortran("ddot", (residual.size, residual, 1, residual, 1)))
    state.noise, state.curvature = state.rounding * size, 1.0
    if loss is not None:
        state.noise += loss.point.state[0].noise
        state.curvature = loss.point.state[0].curvature
    correlate_all(active.block, rows, active.columns, count, residual, active, active.gradient)
    support = find_errors(working, active, step.lam, size)
    state.scale = larger(state.objective, GAP_FLOOR * state.empty_objective)
    gains = state.objective < state.least_objective - ROUNDING * state.scale
    state.stalls = 0 if gains or state.error < FALLING * state.least_error else state.stalls + 1
    state.least_objective = smaller(state.least_objective, state.objective)
    state.least_error = smaller(state.least_error, state.error)
    state.exact = step.asked and support <= EXACT_SUPPORT
    is_patient = state.uses_cg or (state.exact and state.error > UNMISTAKABLE)
    stalled = state.stalls >= (GRADIENT_STALLS if is_patient else NEWTON_STALLS)
    state.must_stop = stalled or step.sweeps >= step.max_sweeps


@pruned
def certify(working: Any, active: Any, rows: Any, loss: Any, batch: Any) -> bool:
    """At the dual point, let violators in, or else record a small gap. False ends the batch."""
    state, dual, apart, square = active.state[0], active.dual, 0.0, 0.0
    step, state.has_dual = batch.steps[state.done], False
    if loss is None:
        for cell in range(dual.size):
            difference = active.residual[cell] - dual[cell]
            apart, square = apart + difference * difference, square + dual[cell] * dual[cell]
    else:
        apart = 2.0 * divergence(loss.point, dual, 1.0)
    if not (state.must_stop or apart <= 2.0 * step.tol * state.scale):
        return True
    store_coefs(working, active)
    apart += 2.0 * check_working_set(working, active, rows, dual)
    gap = duality_gap(
        working.summaries, working.lengths, step.lam, state.deviance, square, apart, state.noise,
        state.empty_objective,
    )  # fmt: skip
    is_open = step.sweeps < step.max_sweeps and (state.exact or gap > step.tol)
    if is_open and activate_violators(working, active, step.lam * (1.0 + PRECISION), 0.0):
        state.least_error, state.last_error, state.stalls = np.inf, np.inf, 0
    elif gap <= step.tol or state.must_stop:
        state.done, state.turns = state.done + 1, -1
        return record(batch, state.done - 1, working.unknowns, dual, gap, state.deviance)
    return True


@pruned
def estimate_costs(active: Any, loss: Any, side: int, by_rows: bool, columns: int) -> tuple:
    """In multiply-adds: a pass over the active columns, a Newton turn, and a new model."""
    state, stored = active.state[0], active.block.values.size / larger(active.columns.size, 1)
    count, width = 1.0 * state.n_groups, state.responses
    units, vectors = columns if width > 1 else count, 1.0 + PRODUCT_COST * (width - 1)
    passing = stored * columns * vectors + ENTRY_COST * columns * width + active.move.size
    ridge = 2.0 * passing if by_rows else vectors * columns * columns
    turn = 2.0 * passing + ridge + vectors * side * (side + 2.0 * units) + 2.0 * count * count
    products = side * side * ((columns if by_rows else 0) + side / 3.0 + units)
    products += side * units * units + count * count * count / 3.0
    if loss is not None:
        products += 0.0 if by_rows else columns * stored * columns
    return passing, turn, 0.5 * PRODUCT_COST * products + 2.0 * ridge


@helper
def is_damped(active: Any) -> bool:
    """Whether the L2 term keeps conjugate gradients fast on a long step, by the latest column."""
    state = active.state[0]
    if not state.n_columns:
        return False
    last = active.entries[state.n_columns * state.responses - 1]
    return state.lam * last.l2 > DAMPED * state.curvature * last.norm * last.norm


@pruned
def choose_method(active: Any, model: Any, loss: Any) -> None:
    """Whether conjugate gradients take this turn, and else whether the model is factored anew.

    Each is tried for as long as the other would have taken.
    """
    state = active.state[0]
    side, by_rows, columns = plan_model(active, model, state.n_groups)
    passing, turn, renewal = estimate_costs(active, loss, side, by_rows, columns)
    units = columns if state.responses > 1 else state.n_groups
    fits = larger(units, side if by_rows else columns) <= LARGEST_MODEL

    is_long = state.lam < LONG_STEP * state.earlier_lam
    models = MODELS_PER_LONG_STEP if is_long and is_damped(active) else MODELS_PER_LAM
    as_gradient_steps = (models * renewal + EXACT_TURNS * turn) / (GRADIENT_PASSES * passing)
    if state.uses_cg and (state.turns > 2.0 * as_gradient_steps or state.stalls > NEWTON_STALLS):
        state.patience = 2.0 * larger(1.0 * state.turns, as_gradient_steps)
    uses_cg = not fits or (as_gradient_steps > state.patience and not state.exact)
    crawls = state.turns > ROUGH_TURNS and state.error > FALLING * state.last_error
    crawls |= 3 * state.stalls > NEWTON_STALLS  # after a jump, the error may fall for too long
    if uses_cg or state.uses_cg or crawls or state.refreshes >= HARD_REFRESHES:
        state.waste = np.inf
    state.waste += turn if state.turns >= (EXACT_TURNS if state.exact else ROUGH_TURNS) else 0.0
    state.stalls, state.uses_cg = state.stalls * (uses_cg == state.uses_cg), uses_cg
    # A lam's first turn refactors only if the model is invalid, when the waste is infinite.
    state.refactors = state.waste > (renewal if state.turns else 1e300)
    state.work += passing if uses_cg else turn + state.refactors * renewal


@helper
def has_room(active: Any, model: Any, count: int) -> bool:
    """For a model of `count` groups. If not, the state says how large a new one would be."""
    state = active.state[0]
    side, by_rows, columns = plan_model(active, model, count)
    if state.refactors:
        state.side, state.by_rows = side, by_rows
    units = columns if state.responses > 1 else count
    fits = state.side <= len(model.upper) and units < len(model.reduced)
    if fits and (state.by_rows or columns <= len(active.gram)):
        return True
    state.side, state.by_rows, state.units, state.gram_side = side, by_rows, units, columns
    return False


@pruned
def take_newton_step(active: Any, model: Any, rows: Any, loss: Any, step: Any, count: int) -> None:
    """On the first `count` groups. If the step may be the last, this finds its dual point too."""
    state, gap, columns = active.state[0], 0.0, np.int64(0)
    if state.refactors:
        refresh(active, model, rows, loss, step.lam / state.curvature, count)
        state.waste, state.refreshes = 0.0, state.refreshes + 1
    if count > state.modelled:
        add_axes(active, model, rows, loss, step.lam / state.curvature, count)
    if count:
        gap = step_on_norms(active, model, rows, step)
        columns = active.groups[count - 1].stop // state.responses
    is_near = state.error <= NEARLY_EXACT if state.exact else gap <= step.tol * state.scale
    state.has_dual = state.must_stop or is_near
    if state.has_dual and state.by_rows:
        for cell in range(active.dual.size):
            active.dual[cell] = active.residual[cell] - state.curvature * model.vectors[cell]
    elif state.has_dual:
        predict_residual(active, rows, loss, columns)


@pruned_kernel
def solve_groups(
    working: Any, active: Any, model: Any, rows: Any, loss: Any, batch: Any, begins: bool
) -> int:
    """After PAUSED or GRAM_FULL, call again without `begins`. `loss` is None for squared error.

    At first the residual, or the loss's predictors, must be those of no columns.
    """
    state, entries = active.state[0], active.entries
    state.work = 0.0
    if begins:
        activate_support(working, active)
        for k in range(state.n_columns * state.responses):
            active.steps[k] = entries[k].trial = entries[k].coef
        state.done, state.turns = 0, -1
        move_if_under(active, rows, loss, state.lam, np.inf)
    while state.done < batch.steps.size:
        step = batch.steps[state.done]
        if state.work > WORK_BUDGET:
            return PAUSED
        if state.turns < 0:
            begin_step(working, active, rows, loss, step.lam)
        if state.exact or not state.has_dual:  # else the gap alone decides
            measure(working, active, rows, loss, step)
        if state.has_dual and (state.must_stop or not state.exact or state.error <= PRECISION):
            if certify(working, active, rows, loss, batch):
                continue
            break

        choose_method(active, model, loss)
        count, swept = state.n_groups, step.sweeps
        # Each failed proof asks for a smaller error before the next.
        allowed = 0.8 * step.tol * state.scale / (1 + state.refreshes * state.refreshes)
        if state.uses_cg and state.estimated_gap > allowed and not state.must_stop:
            gradient_step(active, rows, loss, step.lam)
            state.has_dual = False
        else:
            count = state.n_free if state.uses_cg else count
            if not has_room(active, model, count):
                return GRAM_FULL
            take_newton_step(active, model, rows, loss, step, count)

        share = 1.0
        for attempt in range(HALVINGS if state.refactors else 1):
            gain = plan_steps(active, count, step.lam, share, attempt == 0)
            ceiling = state.objective + ROUNDING * state.scale - SUFFICIENT * larger(gain, 0.0)
            if not state.refactors:
                ceiling = state.least_objective + LENIENCY * state.scale
            elif state.stalls == STUCK:
                ceiling += step.tol * state.scale
            if move_if_under(active, rows, loss, step.lam, ceiling):
                break
            share, state.waste, state.slope = 0.5 * share if attempt else 1.0, np.inf, 0.0
        state.turns, step.sweeps = state.turns + 1, swept + 1
        state.last_error = np.inf if state.refactors else state.error
    return FINISHED
