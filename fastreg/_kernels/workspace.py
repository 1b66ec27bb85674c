"""One path's arrays: how they start, and how its working set is chosen from them."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .jit import helper, kernel
from .scalars import larger, smaller

# Scores are clipped below this. The search for a threshold runs from its inverse up to it.
TOP_SCORE = 1e20
# The search ends once the working set has this share of the size wanted.
CLOSE_ENOUGH = 0.95
# Sentinels are about this share of the working set, from the lowest score up.
SENTINEL_SHARE = 0.17

SCREENING = np.dtype(
    [
        ("checked", np.int64),  # how many of the batch's dual points are checked
        ("proven", np.int64),  # how many of those come before the first violation
        ("binding", np.int64),  # else they are continuation steps, which need no proof
        ("centered", np.int64),
        ("l1_ratio", np.float64),
        ("rounding", np.float64),  # of a product of unit vectors
        ("norm", np.float64),  # the largest among those dual points and the last anchor
        ("most_reach", np.float64),  # of any column; infinite if two are unpenalised
    ],
    align=True,
)


class Workspace(NamedTuple):
    """A column's *ratio* is its product with a dual point over its threshold for entering."""

    state: Array  # one SCREENING record
    root: Array  # of the row weights
    anchor: Array  # the latest dual point that was proven feasible, over its lam
    steps: Array  # the step of the batch that each checked dual point belongs to
    # The rest have one value for each unknown. The bounds are empty if there are none.
    norms: Array
    l1: Array
    l2: Array
    lower: Array
    upper: Array
    rise: Array  # the ratio that a product of 1 gives
    fall: Array  # and that of -1
    reach: Array  # the most that a dual point of norm 1 can give
    products: Array  # with `anchor`
    scores: Array  # the ratio expected in the next batch; while screening, a bound on the ratio


@kernel
def start_path(ws: Any, residual: Array, gradient: Array, shifts: Array, y_norm: float) -> float:
    """Anchor the workspace on the model without penalised columns, and return lam_max.

    `shifts` says how far each column's mean is from the center that passes over X take off.
    """
    state = ws.state[0]
    largest = noise = 0.0
    state.most_reach, unpenalised = 0.0, 0
    for j in range(gradient.size):
        # Unpenalised columns are always in the working set, so they need no proof.
        unpenalised += ws.l1[j] == 0.0
        inverse = 1.0 / (ws.l1[j] * (state.l1_ratio or 1.0)) if ws.l1[j] > 0.0 else 0.0
        ws.rise[j] = 0.0 if ws.upper.size and ws.upper[j] == 0.0 else inverse
        ws.fall[j] = 0.0 if ws.lower.size and ws.lower[j] == 0.0 else inverse
        ws.reach[j] = inverse * (ws.norms[j] + abs(shifts[j]))
        ws.scores[j] = larger(gradient[j] * ws.rise[j], -gradient[j] * ws.fall[j])
        state.most_reach = larger(state.most_reach, ws.reach[j])
        if ws.scores[j] > largest:
            largest, noise = ws.scores[j], state.rounding * ws.reach[j]
    if unpenalised > 1 or state.l1_ratio == 0.0:
        state.most_reach = np.inf
    if largest <= noise * y_norm:
        largest = 0.0
    scale = 1.0 / largest if largest else 1.0
    for i in range(residual.size):
        ws.anchor[i] = scale * residual[i]
    for j in range(gradient.size):
        ws.products[j] = scale * gradient[j]
        ws.scores[j] = np.inf if ws.l1[j] == 0.0 else smaller(scale * ws.scores[j], 1.0)
    return largest


@helper
def threshold_for(scores: Array, wanted: int) -> float:
    """One that about `wanted` scores pass, and no more. Bisection on counts beats a sort."""
    low, high, middle = 0.0, TOP_SCORE, 0.6  # most thresholds are a little above or below that
    while high > low * (1.0 + 1e-12) + 1.0 / TOP_SCORE:
        above = 0
        for j in range(scores.size):
            above += scores[j] > middle
        if above <= wanted:
            high = middle
        if above >= CLOSE_ENOUGH * wanted:
            low = middle
        middle = smaller(2.0 * low, 0.5 * (low + high)) if low else 0.5 * high
    return high


@kernel
def choose_working_set(ws: Any, columns: Array, ids: Array, kept: int, wanted: int) -> int:
    """After the `kept` records, add up to `wanted` columns of the highest scores; return the size.

    The records are laid out for a dense block.
    """
    scores, l1_ratio, n = ws.scores, ws.state[0].l1_ratio, ws.root.size
    for k in range(kept):
        ids[k] = columns[k].id
        scores[ids[k]] = -1.0  # under any threshold, so that it is not chosen twice
    threshold = threshold_for(scores, wanted) if wanted < scores.size else -0.5
    size, excess = kept, 0.0
    for j in range(scores.size):
        if scores[j] > threshold and ws.l1[j] < np.inf and size < ids.size:
            c, ids[size] = columns[size], j
            c.id, c.coef, c.place, c.norm = j, 0.0, -1, ws.norms[j]
            c.l1, c.l2 = l1_ratio * ws.l1[j], (1.0 - l1_ratio) * ws.l2[j]
            c.lower, c.upper = (ws.lower[j], ws.upper[j]) if ws.lower.size else (-np.inf, np.inf)
            excess += smaller(scores[j] - threshold, threshold)
            size += 1
    # The scores above the threshold fall off about exponentially.
    low = threshold + SENTINEL_SHARE * excess / larger(size - kept, 1)
    for k in range(size):
        c = columns[k]
        c.start, c.length, c.offset, c.output = k * n, n, 0.0, 0
        c.sentinel = k >= kept and scores[c.id] < low
        scores[c.id] = 0.0
    return size
