"""Passes over a dense X whose columns are contiguous. `columns[j]` is column j, of any dtype."""

from .._types import Array
from .jit import helper, kernel


@helper
def column_sums(column: Array, origin: float, weights: Array, target: Array) -> tuple:
    """With d = column - origin: the sums of weights d, weights d^2 and target d."""
    first = second = product = 0.0
    for i in range(column.size):
        shifted = column[i] - origin
        weighted = weights[i] * shifted
        first += weighted
        second += weighted * shifted
        product += target[i] * shifted
    return first, second, product


@kernel
def moments(
    columns: Array, start: int, stop: int, pivots: Array, weights: Array, targets: Array, out: Array
) -> None:
    """Write each task's origin and `column_sums` to out[task, :, j], in one pass over X."""
    for j in range(start, stop):
        for task in range(pivots.size):
            origin = columns[j, pivots[task]] + 0.0
            first, second, product = column_sums(columns[j], origin, weights[task], targets[task])
            out[task, 0, j], out[task, 1, j] = origin, first
            out[task, 2, j], out[task, 3, j] = second, product


@kernel
def products(
    columns: Array, chosen: Array, start: int, stop: int, center: Array, vectors: Array, out: Array
) -> None:
    """out[a, k] = (column chosen[k] - center[k]) . vectors[a], for k from start to stop.

    Four columns meet two vectors in registers. A ragged end repeats its last column or vector.
    """
    last_vector = vectors.shape[0] - 1
    for k0 in range(start, stop, 4):
        k1, k2, k3 = min(k0 + 1, stop - 1), min(k0 + 2, stop - 1), min(k0 + 3, stop - 1)
        j0, j1, j2, j3 = chosen[k0], chosen[k1], chosen[k2], chosen[k3]
        x0, x1, x2, x3 = columns[j0], columns[j1], columns[j2], columns[j3]
        c0, c1, c2, c3 = center[k0], center[k1], center[k2], center[k3]
        for a in range(0, last_vector + 1, 2):
            b = min(a + 1, last_vector)
            u, v = vectors[a], vectors[b]
            u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = 0.0
            for i in range(u.size):
                d0, d1, d2, d3 = x0[i] - c0, x1[i] - c1, x2[i] - c2, x3[i] - c3
                u0, u1, u2, u3 = u0 + d0 * u[i], u1 + d1 * u[i], u2 + d2 * u[i], u3 + d3 * u[i]
                v0, v1, v2, v3 = v0 + d0 * v[i], v1 + d1 * v[i], v2 + d2 * v[i], v3 + d3 * v[i]
            out[a, k0], out[a, k1], out[a, k2], out[a, k3] = u0, u1, u2, u3
            out[b, k0], out[b, k1], out[b, k2], out[b, k3] = v0, v1, v2, v3


@kernel
def gather(
    columns: Array, chosen: Array, origin: Array, offset: Array, root: Array, out: Array
) -> None:
    """out[k] = root * (column chosen[k] - origin[k] - offset[k])."""
    for k in range(chosen.size):
        column, target, large, small = columns[chosen[k]], out[k], origin[k], offset[k]
        for i in range(root.size):
            target[i] = root[i] * (column[i] - large) - root[i] * small
