"""One path's arrays, and the choice of its working set from them."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.types import Array
from .jit import kernel

# Scores are clipped below this, so that a search from its inverse up to it finds any threshold.
TOP_SCORE = 1e20
# The search ends once the working set has this share of the size wanted.
CLOSE_ENOUGH = 0.95

SCREENING = np.dtype(
    [
        ("checked", np.int64),  # how many of the batch's dual points are checked
        ("proven", np.int64),  # how many of those come before the first violation
        ("binding", np.int64),  # else they are continuation steps, which need no proof
        ("centered", np.int64),
        ("l1_ratio", np.float64),
        ("rounding", np.float64),  # of a product of unit vectors
        ("norm", np.float64),  # the largest among those dual points and the last anchor
    ],
    align=True,
)


class Workspace(NamedTuple):
    """A column's *ratio* is its product with a dual point over its threshold for entering."""

    state: Array  # one SCREENING record
    root: Array  # of the row weights
    anchor: Array  # the latest dual point that was proven feasible, over its lam
    steps: Array  # the step of the batch that each checked dual point belongs to
    # The rest have one value for each column of X. The bounds are empty if there are none.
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
def choose_working_set(ws: Any, columns: Array, ids: Array, kept: int, wanted: int) -> int:
    """After the `kept` records, add up to `wanted` columns of the highest scores; return the size.

    The records are laid out for a dense block.
    """
    scores, l1_ratio, n = ws.scores, ws.state[0].l1_ratio, ws.root.size
    for k in range(kept):
        ids[k] = columns[k].id
        scores[ids[k]] = -1.0
    # Bisection on counts, which vectorise, is faster than a selection algorithm.
    low, threshold = 1.0 / TOP_SCORE, TOP_SCORE if wanted < scores.size else -0.5
    while threshold > low * (1.0 + 1e-12):
        middle, above = math.sqrt(low * threshold), 0
        for j in range(scores.size):
            above += scores[j] > middle
        if above <= wanted:
            threshold = middle
        if above >= CLOSE_ENOUGH * wanted:
            low = middle
    size = kept
    for j in range(scores.size):
        if scores[j] > threshold and ws.l1[j] < np.inf:
            c, ids[size] = columns[size], j
            c.id, c.coef, c.place, c.norm = j, 0.0, -1, ws.norms[j]
            c.l1, c.l2 = l1_ratio * ws.l1[j], (1.0 - l1_ratio) * ws.l2[j]
            c.lower, c.upper = (ws.lower[j], ws.upper[j]) if ws.lower.size else (-np.inf, np.inf)
            size += 1
    for k in range(size):
        columns[k].start, columns[k].length, columns[k].offset = k * n, n, 0.0
        scores[ids[k]] = 0.0
    return size
