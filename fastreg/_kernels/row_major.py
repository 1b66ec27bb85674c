"""Passes over a dense X whose rows are contiguous, in tiles of columns and a few rows at a time."""

from typing import Any

import numpy as np

from .._runtime import Array
from .jit import inlined, kernel
from .missing import filled, stand_in
from .scalars import larger, smaller

# Running sums in a tile. Wider tiles read longer runs of X; the sums must stay in cache.
TILE_SUMS = 32768


@kernel
def moments(
    rows: Array,
    start: int,
    stop: int,
    pivots: Array,
    weights: Array,
    targets: Array,
    out: Array,
    gaps: Any,
) -> None:
    """The sums of `column_major.moments`, added to a zeroed `out`."""
    last = rows.shape[0] - 1
    width = larger(256, TILE_SUMS // (4 * pivots.size))
    for left in range(start, stop, width):
        right = smaller(left + width, stop)
        for task in range(pivots.size):
            origin, pivot = out[task, 0, left:right], rows[pivots[task], left:right]
            for j in range(origin.size):
                origin[j] = filled(pivot[j], stand_in(gaps, left + j))
        for i0 in range(0, last + 1, 4):
            i1, i2, i3 = smaller(i0 + 1, last), smaller(i0 + 2, last), smaller(i0 + 3, last)
            x0, x1 = rows[i0, left:right], rows[i1, left:right]
            x2, x3 = rows[i2, left:right], rows[i3, left:right]
            for task in range(pivots.size):
                w, t = weights[task], targets[task]
                # A ragged end repeats the last row with weight zero.
                w0, w1, w2, w3 = w[i0], w[i1] * (i1 > i0), w[i2] * (i2 > i1), w[i3] * (i3 > i2)
                t0, t1, t2, t3 = t[i0], t[i1] * (i1 > i0), t[i2] * (i2 > i1), t[i3] * (i3 > i2)
                origin, first = out[task, 0, left:right], out[task, 1, left:right]
                second, product = out[task, 2, left:right], out[task, 3, left:right]
                for j in range(origin.size):
                    c, own = origin[j], stand_in(gaps, left + j)
                    d0, d1 = filled(x0[j], own) - c, filled(x1[j], own) - c
                    d2, d3 = filled(x2[j], own) - c, filled(x3[j], own) - c
                    first[j] += w0 * d0 + w1 * d1 + w2 * d2 + w3 * d3
                    second[j] += w0 * d0 * d0 + w1 * d1 * d1 + w2 * d2 * d2 + w3 * d3 * d3
                    product[j] += t0 * d0 + t1 * d1 + t2 * d2 + t3 * d3


@inlined
def _three(vectors: Array, a: int, i0: int, i1: int, i2: int) -> tuple:
    """A vector's entries, with zero for a row that is repeated."""
    return vectors[a, i0], vectors[a, i1] * (i1 > i0), vectors[a, i2] * (i2 > i1)


@kernel
def products(
    rows: Array,
    first: int,
    start: int,
    stop: int,
    center: Array,
    vectors: Array,
    out: Array,
    gaps: Any,
) -> None:
    """out[a, k] += (column first + k - center[k]) . vectors[a], for a multiple of four vectors."""
    last = rows.shape[0] - 1
    width = larger(256, TILE_SUMS // vectors.shape[0])
    for left in range(start, stop, width):
        right = smaller(left + width, stop)
        shift, begin, end = center[left:right], first + left, first + right
        for i0 in range(0, last + 1, 3):
            i1, i2 = smaller(i0 + 1, last), smaller(i0 + 2, last)
            x0, x1, x2 = rows[i0, begin:end], rows[i1, begin:end], rows[i2, begin:end]
            for a in range(0, vectors.shape[0], 4):
                s0, s1, s2 = _three(vectors, a, i0, i1, i2)
                t0, t1, t2 = _three(vectors, a + 1, i0, i1, i2)
                u0, u1, u2 = _three(vectors, a + 2, i0, i1, i2)
                v0, v1, v2 = _three(vectors, a + 3, i0, i1, i2)
                with_s, with_t = out[a, left:right], out[a + 1, left:right]
                with_u, with_v = out[a + 2, left:right], out[a + 3, left:right]
                for j in range(shift.size):
                    c, own = shift[j], stand_in(gaps, begin + j)
                    d0, d1 = filled(x0[j], own) - c, filled(x1[j], own) - c
                    d2 = filled(x2[j], own) - c
                    with_s[j] += s0 * d0 + s1 * d1 + s2 * d2
                    with_t[j] += t0 * d0 + t1 * d1 + t2 * d2
                    with_u[j] += u0 * d0 + u1 * d1 + u2 * d2
                    with_v[j] += v0 * d0 + v1 * d1 + v2 * d2


@kernel
def copy_columns(rows: Array, chosen: Array, slots: Array, out: Array) -> None:
    """out[slots[k]] = column chosen[k], in bands of rows that fill whole cache lines."""
    for top in range(0, rows.shape[0], 16):
        band = rows[top : top + 16]
        for k in range(chosen.size):
            target, j = out[slots[k], top : top + 16], chosen[k]
            for i in range(target.size):
                target[i] = band[i, j]


@kernel
def copy_tile(rows: Array, tile: Any, out: Array, gaps: Any) -> None:
    """out[i] = row i of the `Tile`."""
    for group in range(tile.centers.shape[0]):
        center = tile.centers[group]
        for i in range(tile.cuts[group], tile.cuts[group + 1]):
            row, target, scale = rows[tile.rows[i]], out[i], tile.row_scale[i]
            for k in range(center.size):
                j = np.uint64(tile.columns[k])
                value = filled(row[j], stand_in(gaps, j)) - center[k]
                target[k] = value * (scale * tile.column_scale[k])
