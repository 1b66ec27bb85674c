"""Newton's method on the norms of the active groups.

At the optimum, an unknown is its gradient times its *compliance* t, which follows from its group's
norm. For given norms that is ridge, with the matrix I + Z t Z' over the rows, or I + t^½ Z'Z t^½
over the columns: the *model* keeps a Cholesky factor R of the smaller. What ridge leaves is a lasso
with one column for each group, its *axis* through R, and `newton.minimise` finds the new norms.

A step sets the unknowns from the new gradient with the present compliances, not the model's. So an
old model still gains digits at the rate by which the compliances have changed, even in a group that
has just entered, although the objective may rise on the way.

Gradients and lam are over the loss's mean curvature, as its frozen Hessian is.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .active_set import ActiveSet
from .blas import fortran
from .block import stored_add
from .cholesky import BLOCK_COLUMNS, JITTER
from .few_vectors import add_mixtures, products
from .gram import grow_gram, mirror_rows
from .groups import (
    FREE,
    LONE,
    PENALISED,
    axis_of,
    compliance_of,
    correlate_all,
    find_move,
    group_compliance,
)
from .jit import helper, pruned
from .losses import grow_hessian, take_curvature
from .newton import minimise
from .scalars import larger
from .triangular import solve_backward, solve_forward

# Past this many compliant columns for each row, the matrix over the rows is the cheaper.
COLUMNS_PER_ROW = 1.3


class Model(NamedTuple):
    """With several responses a group has no single axis, so each column is a *unit*; else each
    group is."""

    scales: Array  # the roots of the rows' curvatures; empty if the Hessian is not diagonal
    upper: Array  # R; its inverse if there are several responses, as products are then faster
    compliant: Array  # the columns that R covers, unless it is over the rows
    roots: Array  # of their compliances
    axes: Array  # for each entry, its step when the norm takes a step of 1
    reduced: Array  # each unit through R
    vectors: Array  # room for one of R's length for each response
    spare: Array
    flat_upper: Array  # views of those two matrices
    flat_reduced: Array
    norms: ActiveSet


@helper
def plan_model(active: Any, model: Any, count: int) -> tuple:
    """For the first `count` groups: R's side, whether it is over the rows, and the columns."""
    width, compliant, grouped = active.state[0].responses, 0, 0
    for g in range(count):
        group = active.groups[g]
        size = (group.stop - group.first) // width if group.kind != LONE else 0
        compliant, grouped = compliant + (size if group.norm else 0), grouped + size
    # Zero groups count by half: they are not factored, but would be in the Gram matrix.
    by_rows = 0 < 2.0 * COLUMNS_PER_ROW * model.scales.size < compliant + grouped
    columns = active.groups[count - 1].stop // width if count else 0
    return model.scales.size if by_rows else compliant, by_rows, columns


@helper
def mix_columns(active: Any, model: Any, first: int, stop: int, out: Array) -> None:
    """Sum these columns times their `steps`, at the rows' scales."""
    block, along = active.block, 0.0
    for i in range(out.size):
        out[i] = 0.0
    for j in range(first, stop):
        c = active.columns[j]
        stored_add(block.values, block.rows, c.start, c.length, active.steps[j], out)
        along += active.steps[j] * c.offset
    for i in range(out.size):
        out[i] = model.scales[i] * (out[i] - along * block.root[i])


@pruned
def grow_products(active: Any, rows: Any, loss: Any, count: int) -> None:
    state = active.state[0]
    old, block, columns = state.n_gram, active.block, active.columns
    if count > old:
        if loss is None:
            known, scratch = active.known, active.sparse_scratch
            grow_gram(block, rows, columns, active.gram, old, count, known, scratch)
        else:
            grow_hessian(loss.point, loss.hessian, block, rows, active, old, count)
        state.n_gram = count


@pruned
def refresh(active: Any, model: Any, rows: Any, loss: Any, lam: float, count: int) -> None:
    """Factor at the present point, for the first `count` groups. None has its axis yet."""
    state, upper, stride = active.state[0], model.upper, model.upper.shape[1]
    (side, by_rows, columns), width = plan_model(active, model, count), state.responses
    if loss is not None:
        take_curvature(loss.point, loss.hessian)
        state.n_gram = 0
    state.side, state.by_rows, state.modelled, used = side, by_rows, 0, 0
    model.norms.factor[0].size = model.norms.factor[0].holes = 0
    model.norms.factor[0].jitter = JITTER
    for g in range(state.n_groups):
        group = active.groups[g]
        own = group_compliance(group, group.norm, lam) if g < count else 0.0
        for k in range(group.first, group.stop):
            active.entries[k].compliance = compliance_of(active.entries[k], own)
        for j in range(group.first // width, group.stop // width if own else 0):
            model.compliant[used] = j
            model.roots[used] = math.sqrt(active.entries[j * width].compliance)
            used += 1
    if not by_rows:
        grow_products(active, rows, loss, columns)
    for i in range(side):
        source, root = active.gram[0 if by_rows else model.compliant[i]], model.roots[i]
        for j in range(i if width > 1 else 0):
            upper[i, j] = 0.0
        for j in range(np.uint64(i), np.uint64(side)):
            upper[i, j] = 0.0 if by_rows else root * model.roots[j] * source[model.compliant[j]]
        upper[i, i] += 1.0
    panel = model.reduced
    for first in range(0, used if by_rows else 0, len(panel)):
        size = used - first if used - first < len(panel) else len(panel)
        for k in range(size):
            j = model.compliant[first + k]
            active.steps[j] = model.roots[first + k]
            mix_columns(active, model, j, j + 1, panel[k, :side])
        fortran("dsyrk LN", (side, size, 1.0, panel, panel.shape[1], 1.0, upper, stride))
    # The identity keeps it positive definite. After a NaN, the objective's test refuses the step.
    fortran("dpotrf L", (side, upper, stride, 0))
    if width > 1:
        fortran("dtrtri LN", (side, upper, stride, 0))


@helper
def columns_of_unit(active: Any, unit: int) -> tuple:
    if active.state[0].responses > 1:
        return unit, unit + 1
    return active.groups[unit].first, active.groups[unit].stop


@pruned
def add_axes(active: Any, model: Any, rows: Any, loss: Any, lam: float, count: int) -> None:
    """Give the lasso on the norms its columns, up to `count` groups."""
    state, groups, reduced, gram = active.state[0], active.groups, model.reduced, model.norms.gram
    width, side, old = state.responses, state.side, state.modelled
    for g in range(old, count):
        own = group_compliance(groups[g], groups[g].norm, lam)
        for k in range(groups[g].first, groups[g].stop):
            model.axes[k] = axis_of(active.entries[k], compliance_of(active.entries[k], own), lam)
    columns = groups[count - 1].stop // width
    for j in range(columns):
        active.steps[j] = 1.0 if width > 1 else model.axes[j]
    first, stop = (groups[old].first // width, columns) if width > 1 else (old, count)
    if not state.by_rows:
        grow_products(active, rows, loss, columns)
    for unit in range(first, stop):
        low, high = columns_of_unit(active, unit)
        if state.by_rows:
            mix_columns(active, model, low, high, reduced[unit, :side])
            continue
        mixed, weights, length = active.scratch, (active.steps, low), active.gram.shape[1]
        corner = active.gram, low, 0
        fortran("dgemv N", (columns, high - low, 1.0, corner, length, weights, 1, 0.0, mixed, 1))
        for i in range(side):
            reduced[unit, i] = model.roots[i] * mixed[model.compliant[i]]
        for other in range(unit + 1):
            total = mixed[other] if width > 1 else 0.0
            for j in range(groups[other].first, groups[other].stop) if width == 1 else range(0):
                total += mixed[j] * model.axes[j]
            gram[unit, other] = total
    new, fresh, length, stride = stop - first, (reduced, first, 0), reduced.shape[1], gram.shape[1]
    sign, keep = (1.0, 0.0) if state.by_rows else (-1.0, 1.0)
    if width > 1:
        fortran("dtrmm LLNN", (side, new, 1.0, model.upper, len(model.upper), fresh, length))
    elif new >= BLOCK_COLUMNS:
        fortran("dtrsm LLNN", (side, new, 1.0, model.upper, len(model.upper), fresh, length))
    for unit in range(first, stop if width == 1 and new < BLOCK_COLUMNS else first):
        solve_forward(model.upper, side, reduced[unit])
    border, corner = (gram, first, 0), (gram, first, first)
    fortran(
        "dgemm TN", (first, new, side, sign, reduced, length, fresh, length, keep, border, stride)
    )
    fortran("dsyrk UT", (new, side, sign, fresh, length, keep, corner, stride))
    if width > 1:
        pool_units(active, model, first, stop, count)
    mirror_rows(gram, old, count)
    for g in range(old, count):
        group, c, square = groups[g], model.norms.columns[g], 0.0
        for k in range(group.first, group.stop):
            gram[g, g] += lam * active.entries[k].l2 * model.axes[k] * active.entries[k].direction
            along = model.axes[k] * active.entries[k].norm
            square += along * along
        gram[g, g] = larger(gram[g, g], 1e-15 * square)
        c.coef, c.norm, c.place = group.norm, math.sqrt(gram[g, g]), -1
        c.l1, c.l2 = active.entries[group.first].l1 if group.kind == LONE else 1.0, 0.0
        c.lower, c.upper = (1.0, 1.0) if group.kind == FREE else (group.lower, group.upper)
    state.modelled = count


@helper
def pool_units(active: Any, model: Any, first: int, stop: int, count: int) -> None:
    """Turn the new columns' products into those of their groups' axes, in place."""
    state, groups, gram, angles = active.state[0], active.groups, model.norms.gram, active.scratch
    width = state.responses
    for j in range(first, stop):
        axis = model.axes, j * width
        fortran("dgemv T", (width, j + 1, 1.0, model.axes, width, axis, 1, 0.0, angles, 1))
        for k in range(j + 1):
            gram[j, k] *= angles[k]
    for g in range(state.modelled, count if count < stop else 0):
        for h in range(g + 1):
            total = 0.0
            for j in range(groups[g].first // width, groups[g].stop // width):
                for k in range(groups[h].first // width, groups[h].stop // width):
                    total += gram[j, k] if j >= k else gram[k, j]
            gram[g, h] = total


@helper
def solve_through(model: Any, side: int, width: int, forward: bool) -> None:
    """Multiply the vectors by the inverse of R' or, backwards, of R."""
    upper, stride, vectors, spare = model.upper, len(model.upper), model.vectors, model.spare
    if width == 1 and forward:
        solve_forward(upper, side, vectors)
    elif width == 1:
        solve_backward(upper, side, vectors)
    elif forward:
        for k in range(width):
            fortran("dcopy", (side, (vectors, k * side), 1, (spare, k), width))
        for cell in range(side * width):
            vectors[cell] = 0.0
        add_mixtures(model.flat_upper, stride, side, side, spare, width, 1.0, vectors)
    else:
        products(model.flat_upper, stride, side, side, vectors, width, spare)
        for k in range(width):
            fortran("dcopy", (side, (spare, k), width, (vectors, k * side), 1))


@helper
def find_norms(active: Any, model: Any, step: Any) -> None:
    """Solve the lasso on the norms, from its last solution. `gradient` has the units' products."""
    state, norms = active.state[0], model.norms
    count, lam, width, inverse = state.modelled, step.lam, state.responses, 1.0 / state.curvature
    for g in range(count):
        group, c = active.groups[g], norms.columns[g]
        total, ridge = group.pull, 0.0 if width > 1 else active.gradient[g]
        for k in range(group.first, group.stop):
            total += model.axes[k] * active.entries[k].error
            ridge += model.axes[k] * active.gradient[k] if width > 1 else 0.0
        c.checked = norms.gradient[g] = inverse * total - ridge
        norms.steps[g] = c.coef - group.norm
    stride = norms.gram.shape[1]
    fortran("dsymv U", (count, -1.0, norms.gram, stride, norms.steps, 1, 1.0, norms.gradient, 1))
    norms.state[0].n_active, norms.state[0].work, step.lam = count, 0.0, inverse * lam
    minimise(norms, step, inverse * state.noise, np.inf)
    step.lam = lam
    for g in range(count):
        active.groups[g].change, active.groups[g].target = norms.steps[g], norms.columns[g].coef


@pruned
def step_on_norms(active: Any, model: Any, rows: Any, step: Any) -> float:
    """Set the modelled groups' changes and rotations. The model's own step is left in `steps` or,
    over the rows, its change of the residual in `vectors`, over minus the mean curvature.

    Returns about what it adds to the gap to scale that residual to a dual point.
    """
    state, groups, entries, steps = active.state[0], active.groups, active.entries, active.steps
    width, side, count, vectors = state.responses, state.side, state.modelled, model.vectors
    size, inverse = groups[count - 1].stop, 1.0 / state.curvature
    columns, length = size // width, model.reduced.shape[1]
    units = columns if width > 1 else count
    if state.by_rows:
        for k in range(size):
            steps[k] = -inverse * entries[k].compliance * entries[k].error
        find_move(active, rows, columns, vectors)
    for k in range(width):
        for i in range(side):
            if state.by_rows:
                vectors[k * side + i] *= model.scales[i]
            else:
                error = entries[model.compliant[i] * width + k].error
                vectors[k * side + i] = inverse * model.roots[i] * error
    solve_through(model, side, width, np.bool_(True))
    products(model.flat_reduced, length, side, units, vectors, width, active.gradient)
    find_norms(active, model, step)

    for g in range(count):
        for k in range(groups[g].first, groups[g].stop):
            steps[k] = model.axes[k] * groups[g].change
    weights, sign = steps if width > 1 else model.norms.steps, 1.0 if state.by_rows else -1.0
    add_mixtures(model.flat_reduced, length, side, units, weights, width, sign, vectors)
    solve_through(model, side, width, np.bool_(False))
    fall = active.gradient  # of the gradient, by the model's step
    for k in range(width):
        for i in range(side):
            if state.by_rows:
                vectors[k * side + i] *= model.scales[i]
            else:
                steps[model.compliant[i] * width + k] += model.roots[i] * vectors[k * side + i]
    if state.by_rows:
        correlate_all(active.block, rows, active.columns, columns, vectors, active, fall)
    else:
        for g in range(count):
            first, stop = groups[g].first, groups[g].stop
            is_rigid = groups[g].kind != LONE and not entries[first].compliance
            for j in range(first // width, stop // width if is_rigid else 0):
                row, out = (active.gram, j, 0), (fall, j * width)
                if width == 1:
                    fall[j] = fortran("ddot", (columns, steps, 1, row, 1))
                else:
                    fortran("dgemv N", (width, columns, 1.0, steps, width, row, 1, 0.0, out, 1))
        for k in range(width):
            for i in range(side):
                entry = model.compliant[i] * width + k
                fall[entry] = (
                    inverse * entries[entry].error - vectors[k * side + i] / model.roots[i]
                )
    curvature, lam, gap = state.curvature, step.lam, 0.0
    for g in range(count):
        group, square = groups[g], 0.0
        for k in range(np.uint64(group.first), np.uint64(group.stop)):
            e = entries[k]
            e.rotation = inverse * e.error - fall[k]
            held = group.pull * e.l1 * e.l1 * e.direction + lam * e.l2 * e.coef
            e.expected = held + curvature * e.rotation
            e.rotation -= inverse * lam * e.l2 * group.change * e.direction
            square += e.expected * e.expected * e.inverse_square
        if group.kind == PENALISED and group.l2 == 0.0:
            gap = larger(gap, math.sqrt(square) / lam - 1.0)
    return gap * lam * state.penalty
