"""The optimality conditions and the duality gap, for every solver of an L1 or bounded problem.

The primal is |y - Z w|^2 / 2 + sum h_j(w_j), with h_j(w) = lam (l1 |w| + l2 w^2 / 2) inside the
bounds. For any vector t, with g = Z't and r = y - Z w, its distance from the optimum is at most

    |r - t|^2 / 2 + sum [h_j(w_j) + h_j*(g_j) - g_j w_j].

Each term is non-negative, so the sum keeps its digits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .blas import fortran
from .jit import helper
from .scalars import larger, smaller

EPS = float(np.finfo(np.float64).eps)
# Gaps are relative to the objective, or to this share of the empty model's if that is larger.
GAP_FLOOR = 1e-10
# A batch ends once this many sentinels have entered: its later steps would fail their proof.
SENTINELS = 2

STEP = np.dtype(
    [
        ("lam", np.float64),
        ("tol", np.float64),
        ("gap", np.float64),
        ("deviance", np.float64),
        ("asked", np.bool_),  # else it is a continuation step: only a warm start
        ("sweeps", np.int64),
        ("max_sweeps", np.int64),
        ("begin", np.int64),  # the range of its entries in `Batch.ids` and `coefs`
        ("end", np.int64),
    ],
    align=True,
)


class Batch(NamedTuple):
    """Consecutive values of lam, and room for their solutions."""

    steps: Array
    duals: Array
    ids: Array  # with `coefs`, the non-zero coefficients of the whole path
    coefs: Array
    first_entry: int  # where the batch's begin
    max_nonzero: int  # a model with more ends the batch


def rounding_level(n: int) -> float:
    """The error of a computed product of two unit vectors of length n."""
    return EPS * (16.0 + math.sqrt(n))


@helper
def soft_threshold(value: float, threshold: float) -> float:
    return math.copysign(larger(abs(value) - threshold, 0.0), value)


@helper
def violation(column: Any, gradient: float, lam: float) -> float:
    """How steeply the objective falls in the best direction that the bounds leave open."""
    slope, l1 = gradient - lam * column.l2 * column.coef, lam * column.l1
    up = slope - (l1 if column.coef >= 0.0 else -l1) if column.coef < column.upper else 0.0
    down = -slope - (l1 if column.coef <= 0.0 else -l1) if column.coef > column.lower else 0.0
    return larger(up, down)


@helper
def duality_gap(
    columns: Array,
    gradient: Array,
    lam: float,
    rss: float,
    dual_square: float,
    apart_square: float,
    noise: float,
    empty_objective: float,
) -> float:
    """The least relative gap among a few multiples of t.

    The squares are |r|^2, |t|^2 and |r - t|^2. Shrinking t is required where h* is infinite, and
    worth a try where it is merely steep. `noise` is the rounding of a unit column's gradient.

    A likelihood gives its deviance, 0 and twice its divergence. As that is convex in t, a multiple
    of t has at most the mixture of the two.
    """
    objective = 0.5 * rss
    required = optional = 1.0
    for j in range(columns.size):
        c = columns[j]
        objective += lam * (c.l1 * abs(c.coef) + 0.5 * c.l2 * c.coef * c.coef)
        bound = c.upper if gradient[j] > 0.0 else c.lower
        if abs(gradient[j]) - noise * c.norm > lam * c.l1 and bound != c.coef:
            optional = smaller(optional, lam * c.l1 / abs(gradient[j]))
            if c.l2 == 0.0 and abs(bound) == np.inf:
                required = smaller(required, lam * c.l1 / abs(gradient[j]))
    gap, scale = objective, required  # t = 0 gives the objective itself
    while True:
        total = 0.5 * ((1.0 - scale) * (rss - scale * dual_square) + scale * apart_square)
        for j in range(columns.size if total < gap else 0):
            c, g = columns[j], scale * gradient[j]
            if c.l2 > 0.0 and violation(c, g, lam) <= noise * c.norm:
                continue  # rounding, which a tiny lam would magnify
            # `best` attains h*(g), up to the rounding of g.
            best = soft_threshold(g, lam * c.l1 + (noise * c.norm if c.l2 == 0.0 else 0.0))
            if best != 0.0:
                best = smaller(larger(best / (lam * c.l2), c.lower), c.upper)
            total += (best - c.coef) * (g - 0.5 * lam * c.l2 * (best + c.coef))
            total -= lam * c.l1 * (abs(best) - abs(c.coef))
        if total < gap:
            gap = larger(total, 0.0)
        if scale == optional:
            break
        scale = optional
    if not objective < np.inf:  # NaN too
        return 1.0
    return gap / larger(objective, GAP_FLOOR * empty_objective) if gap > 0.0 else 0.0


@helper
def record(
    batch: Any, index: int, columns: Array, dual: Array, gap: float, deviance: float
) -> bool:
    """Store the solution of one step, and say whether the batch should go on."""
    step = batch.steps[index]
    end = step.begin = batch.steps[index - 1].end if index else batch.first_entry
    sentinels = 0
    for j in range(columns.size):
        if columns[j].coef != 0.0:
            sentinels += columns[j].sentinel
            batch.ids[end], batch.coefs[end] = columns[j].id, columns[j].coef
            end += 1
    step.end, step.gap, step.deviance = end, gap, deviance
    fortran("dcopy", (dual.size, dual, 1, (batch.duals, index, 0), 1))
    missed = step.asked and gap > step.tol  # another method may do better from here on
    return end - step.begin <= batch.max_nonzero and sentinels < SENTINELS and not missed
