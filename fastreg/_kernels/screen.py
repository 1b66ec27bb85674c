"""Proof that a batch solved on the working set is optimal over all columns.

Scaled by 1 / lam, the dual points of a path move slowly. So X is multiplied by only a few of them,
the *anchors*. Each of the others is a point on the chord between two anchors plus an error e, and
its product with z_j lies between the anchors', give or take |z_j| |e|. A column whose ratio stays
under 1 by that bound is *screened*: zero is optimal for it. The others get exact products.

For each batch: `scale_duals`, `screen`, `check_exactly` and `accept`. `ws` is a `Workspace`.
With several outputs, a dual point has n values for each, and its products p values for each.
"""

import math
from typing import Any

import numpy as np

from .._runtime import Array
from .blas import fortran
from .jit import inlined, kernel
from .scalars import larger, smaller
from .workspace import TOP_SCORE

# The most dual points that meet all of X in a batch. The passes take vectors four at a time.
ANCHORS = 4
# How far past the last anchor, in chords, the scores look.
LOOKAHEAD = 1.5
# A violator's score is its ratio times this, which puts it ahead of all others.
PRIORITY = 1e6


@inlined
def anchor_index(checked: int, anchor: int) -> int:
    """The anchors are spread evenly over the checked dual points, and end with the last."""
    return larger(checked * (anchor + 1) // ANCHORS - 1, anchor)


@kernel
def scale_duals(ws: Any, batch: Any, solved: int, vectors: Array) -> int:
    """Move the dual points to check to the front, centred and over their lam; return how many.

    Times the weights' root, to meet raw X, they also follow the anchors in `vectors`.
    """
    state, root, n = ws.state[0], ws.root, ws.anchor.size
    steps, duals, state.binding, count = batch.steps, batch.duals, 0, 0
    for index in range(solved):
        state.binding |= steps[index].asked
    square = fortran("ddot", (n, ws.anchor, 1, ws.anchor, 1))
    for index in range(solved):
        # A batch of continuation steps alone still gets its pass, to score the columns.
        if steps[index].asked or (not state.binding and index >= solved - 2):
            source, dual, vector = duals[index], duals[count], vectors[ANCHORS + count]
            inverse = 1.0 / steps[index].lam
            for start in range(0, n, root.size):
                along = state.centered * fortran("ddot", (root.size, root, 1, (source, start), 1))
                for i in range(root.size):
                    cell = np.uint64(start + i)
                    dual[cell] = (source[cell] - along * root[i]) * inverse
                    vector[cell] = dual[cell] * root[i]
            square = larger(square, fortran("ddot", (n, dual, 1, dual, 1)))
            ws.steps[count] = index
            count += 1
    for a in range(smaller(count, ANCHORS)):
        fortran("dcopy", (n, (vectors, ANCHORS + anchor_index(count, a), 0), 1, (vectors, a, 0), 1))
    state.checked, state.proven, state.norm = count, count, math.sqrt(square)
    return count


@inlined
def distance_to_chord(point: Array, left: Array, right: Array, start: int, stop: int) -> float:
    along = span = square = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        along += (point[i] - left[i]) * (right[i] - left[i])
        span += (right[i] - left[i]) * (right[i] - left[i])
    share = smaller(along / span, 1.0) if along > 0.0 else 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        error = point[i] - left[i] - share * (right[i] - left[i])
        square += error * error
    return math.sqrt(square)


@kernel
def screen(ws: Any, duals: Array, products: Array, working_set: Array) -> int:
    """Bound each column's ratio along the batch, in `ws.scores`. Returns how many need a check."""
    state, scores, rise, fall, reach = ws.state[0], ws.scores, ws.rise, ws.fall, ws.reach
    left, left_products, first, n = ws.anchor, ws.products, 0, ws.root.size
    p = products.shape[1] * n // left.size
    for a in range(len(products)):
        last = anchor_index(state.checked, a)
        right, right_products = duals[last], products[a]
        if first >= last:  # no dual point lies on this chord
            left_products = right_products
        keep = 1.0 if a else 0.0  # the first chord replaces the old scores, which may be infinite
        for k in range(left.size // n):
            radius = 0.0
            for index in range(first, last):
                distance = distance_to_chord(duals[index], left, right, k * n, k * n + n)
                radius = larger(radius, distance)
            radius += state.rounding * state.norm
            for j in range(np.uint64(k * p), np.uint64(k * p + p)):
                up = larger(left_products[j], right_products[j]) * rise[j]
                down = -smaller(left_products[j], right_products[j]) * fall[j]
                bound = larger(up, down) + radius * reach[j]
                scores[j] = larger(bound, keep * smaller(scores[j], 2.0))
        left, left_products, first = right, right_products, last + 1
    for k in range(working_set.size):
        scores[working_set[k]] = 0.0
    unscreened = 0
    for j in range(products.shape[1]):
        unscreened += scores[j] > 1.0
    return unscreened if state.binding else 0


@kernel
def check_exactly(ws: Any, products: Array, columns: Array) -> None:
    """Replace the bounds of the unscreened among `columns` by their true ratios."""
    state = ws.state[0]
    for k in range(columns.size):
        j = columns[k]
        if ws.scores[j] > 1.0:
            worst, noise = 0.0, state.rounding * state.norm * ws.reach[j]
            for index in range(products.shape[0]):
                product = products[index, k]
                ratio = larger(product * ws.rise[j], -product * ws.fall[j]) + noise
                if ratio > 1.0:
                    state.proven = smaller(state.proven, index)
                worst = larger(worst, ratio)
            ws.scores[j] = worst


@kernel
def accept(ws: Any, duals: Array, products: Array, solved: int) -> int:
    """Score the columns for the next batch, move the anchor, and return how many steps hold."""
    state, scores, rise, fall, reach = ws.state[0], ws.scores, ws.rise, ws.fall, ws.reach
    failed, noise = state.proven < state.checked, state.rounding * state.norm
    last = products[len(products) - 1]
    before = products[len(products) - 2] if len(products) > 1 else ws.products
    l1, violated = ws.l1, 1.0 if failed else np.inf
    for j in range(last.size, scores.size):  # a likelihood's intercepts
        scores[j] = np.inf
    for j in range(last.size):
        ahead = last[j] + LOOKAHEAD * (last[j] - before[j])
        up, down = larger(last[j], ahead) * rise[j], -smaller(last[j], ahead) * fall[j]
        score = larger(up, down) + noise * reach[j]
        score = PRIORITY * scores[j] if scores[j] > violated else larger(score, 0.0)
        scores[j] = np.inf if l1[j] == 0.0 else smaller(score, 0.5 * TOP_SCORE)
    for a in range(len(products) - 1, -1, -1):
        index = anchor_index(state.checked, a)
        if index < state.proven:
            fortran("dcopy", (ws.anchor.size, (duals, index, 0), 1, ws.anchor, 1))
            fortran("dcopy", (last.size, (products, a, 0), 1, ws.products, 1))
            break
    return ws.steps[state.proven] if failed else solved


@kernel
def pool_scores(scores: Array, l1: Array, owners: Array, sums: Array) -> None:
    """Give each unknown its group's ratio, the norm of its members'; 0 if it is excluded."""
    for group in range(sums.size):
        sums[group] = 0.0
    for j in range(scores.size):
        sums[np.uint64(owners[j])] += scores[j] * scores[j]
    for group in range(sums.size):
        norm = math.sqrt(sums[group])
        sums[group] = smaller(norm, 0.5 * TOP_SCORE) if norm < np.inf else norm
    for j in range(scores.size):
        scores[j] = sums[np.uint64(owners[j])] if l1[j] < np.inf else 0.0


@kernel
def add_squared_ratios(ws: Any, products: Array, ids: Array, ranks: Array, sums: Array) -> None:
    """For `check_exactly` on groups: sums[step, rank] covers the unknowns of that rank."""
    noise = ws.state[0].rounding * ws.state[0].norm
    for index in range(products.shape[0]):
        for k in range(ids.size):
            j, product = np.uint64(ids[k]), products[index, k]
            ratio = larger(product * ws.rise[j], -product * ws.fall[j]) + noise * ws.reach[j]
            sums[index, np.uint64(ranks[k])] += ratio * ratio
