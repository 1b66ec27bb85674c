"""Passes over a dense X whose columns are contiguous. `columns[j]` is column j, of any dtype."""

from typing import Any

import numpy as np

from .._runtime import Array
from .jit import inlined, kernel
from .missing import filled, stand_in
from .scalars import smaller


@inlined
def add_terms(sums: tuple, shifted: float, weight: float, target: float) -> tuple:
    weighted = weight * shifted
    return sums[0] + weighted, sums[1] + weighted * shifted, sums[2] + target * shifted


@kernel
def moments(
    columns: Array,
    start: int,
    stop: int,
    pivots: Array,
    weights: Array,
    targets: Array,
    out: Array,
    gaps: Any,
) -> None:
    """Write to out[task, :, j] an origin and, with d = column j - origin, the sums of weights d,
    weights d^2 and targets d. Two columns at a time, from two halves, give longer runs to prefetch.
    """
    half = (stop - start + 1) // 2
    for j in range(start, start + half):
        k = smaller(j + half, stop - 1)
        x, z, gx, gz = columns[j], columns[k], stand_in(gaps, j), stand_in(gaps, k)
        for task in range(pivots.size):
            w, t = weights[task], targets[task]
            x0, z0 = filled(x[pivots[task]], gx) + 0.0, filled(z[pivots[task]], gz) + 0.0
            of_x = of_z = (0.0, 0.0, 0.0)
            for i in range(w.size):
                of_x = add_terms(of_x, filled(x[i], gx) - x0, w[i], t[i])
                of_z = add_terms(of_z, filled(z[i], gz) - z0, w[i], t[i])
            out[task, 0, j], out[task, 1, j], out[task, 2, j], out[task, 3, j] = (x0, *of_x)
            out[task, 0, k], out[task, 1, k], out[task, 2, k], out[task, 3, k] = (z0, *of_z)


@inlined
def three_apart(k: int, start: int, stop: int) -> tuple:
    """The k-th place in each third of a range, so that the processor sees long runs to prefetch.
    A ragged end repeats the last place."""
    first, third = start + k, (stop - start + 2) // 3
    return first, smaller(first + third, stop - 1), smaller(first + 2 * third, stop - 1)


@inlined
def four_from(k: int, count: int) -> tuple:
    return k, smaller(k + 1, count - 1), smaller(k + 2, count - 1), smaller(k + 3, count - 1)


@inlined
def three_by_four(columns: tuple, gaps: tuple, centers: tuple, vectors: tuple, n: int) -> tuple:
    """Each of three centred columns' products with four vectors, which all fit in registers."""
    (x0, x1, x2), (g0, g1, g2), (c0, c1, c2), (s, t, u, v) = columns, gaps, centers, vectors
    s0 = s1 = s2 = t0 = t1 = t2 = u0 = u1 = u2 = v0 = v1 = v2 = 0.0
    for i in range(np.uint64(n)):
        d0, d1, d2 = filled(x0[i], g0) - c0, filled(x1[i], g1) - c1, filled(x2[i], g2) - c2
        si, ti, ui, vi = s[i], t[i], u[i], v[i]
        s0, s1, s2 = s0 + d0 * si, s1 + d1 * si, s2 + d2 * si
        t0, t1, t2 = t0 + d0 * ti, t1 + d1 * ti, t2 + d2 * ti
        u0, u1, u2 = u0 + d0 * ui, u1 + d1 * ui, u2 + d2 * ui
        v0, v1, v2 = v0 + d0 * vi, v1 + d1 * vi, v2 + d2 * vi
    return (s0, t0, u0, v0), (s1, t1, u1, v1), (s2, t2, u2, v2)


@kernel
def products(
    columns: Array,
    chosen: Array,
    start: int,
    stop: int,
    center: Array,
    vectors: Array,
    out: Array,
    gaps: Any,
) -> None:
    """out[a, k] = (column chosen[k] - center[k]) . vectors[a], for k from start to stop."""
    count, n = vectors.shape
    for k in range((stop - start + 2) // 3):
        k0, k1, k2 = three_apart(k, start, stop)
        j0, j1, j2 = chosen[k0], chosen[k1], chosen[k2]
        three = columns[j0], columns[j1], columns[j2]
        centers = center[k0], center[k1], center[k2]
        own = stand_in(gaps, j0), stand_in(gaps, j1), stand_in(gaps, j2)
        for first in range(0, count, 4):
            a, b, c, d = four_from(first, count)
            four = vectors[a], vectors[b], vectors[c], vectors[d]
            sums = three_by_four(three, own, centers, four, n)
            out[a, k0], out[b, k0], out[c, k0], out[d, k0] = sums[0]
            out[a, k1], out[b, k1], out[c, k1], out[d, k1] = sums[1]
            out[a, k2], out[b, k2], out[c, k2], out[d, k2] = sums[2]


@kernel
def gather(
    columns: Array, chosen: Array, ids: Array,
    origin: Array, offset: Array, root: Array, out: Array, gaps: Any,
) -> None:  # fmt: skip
    """out[k] = root * (column chosen[k] - origin[ids[k]] - offset[ids[k]])."""
    for k in range(chosen.size):
        own = stand_in(gaps, chosen[k])
        column, target, large, small = columns[chosen[k]], out[k], origin[ids[k]], offset[ids[k]]
        for i in range(root.size):
            target[i] = root[i] * (filled(column[i], own) - large) - root[i] * small


@kernel
def copy_tile(columns: Array, tile: Any, out: Array, gaps: Any) -> None:
    """out[k] = column k of the `Tile`."""
    for k in range(tile.columns.size):
        own = stand_in(gaps, tile.columns[k])
        column, target, scale = columns[tile.columns[k]], out[k], tile.column_scale[k]
        for group in range(tile.centers.shape[0]):
            center = tile.centers[group, k]
            for i in range(np.uint64(tile.cuts[group]), np.uint64(tile.cuts[group + 1])):
                value = filled(column[np.uint64(tile.rows[i])], own)
                target[i] = (value - center) * (scale * tile.row_scale[i])
