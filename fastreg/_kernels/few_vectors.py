"""Products of a flat matrix, whose rows lie `stride` apart, with `width` vectors.

BLAS copies the matrix before it multiplies by several vectors. For a few, that doubles the time.
"""

import numpy as np

from .._runtime import Array
from .blas import fortran
from .column_major import four_from, three_apart, three_by_four
from .jit import helper, inlined
from .scalars import larger

# From this many vectors on, BLAS is the faster.
MANY = 13


@helper
def products(
    matrix: Array, stride: int, length: int, count: int, vectors: Array, width: int, out: Array
) -> None:
    """out[j, k] = matrix[j] . vectors[k], for `count` rows of this length."""
    if width == 1 and length:
        fortran("dgemv T", (length, count, 1.0, matrix, stride, vectors, 1, 0.0, out, 1))
        return
    if width >= MANY:
        apart = larger(length, 1)
        fortran(
            "dgemm TN", (width, count, length, 1.0, vectors, apart, matrix, stride, 0.0, out, width)
        )
        return
    for j in range((count + 2) // 3):
        j0, j1, j2 = three_apart(j, 0, count)
        rows = matrix[j0 * stride :], matrix[j1 * stride :], matrix[j2 * stride :]
        first, second, third = out[j0 * width :], out[j1 * width :], out[j2 * width :]
        for k in range(0, width, 4):
            a, b, c, d = four_from(k, width)
            s, t = vectors[a * length :], vectors[b * length :]
            u, v = vectors[c * length :], vectors[d * length :]
            sums = three_by_four(rows, (None, None, None), (0.0, 0.0, 0.0), (s, t, u, v), length)
            first[a], first[b], first[c], first[d] = sums[0]
            second[a], second[b], second[c], second[d] = sums[1]
            third[a], third[b], third[c], third[d] = sums[2]


@inlined
def mixed(weights: tuple, values: tuple) -> float:
    return weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2]


@inlined
def weights_at(weights: Array, places: tuple, k: int, times: tuple) -> tuple:
    """Three rows' weights for vector k."""
    first, second, third = places
    return (
        times[0] * weights[first + k],
        times[1] * weights[second + k],
        times[2] * weights[third + k],
    )


@helper
def add_mixtures(
    matrix: Array, stride: int, length: int, count: int, weights: Array, width: int, times: float,
    out: Array,
) -> None:  # fmt: skip
    """out[k] += times * the sum of weights[j, k] matrix[j]."""
    if width == 1:
        fortran("dgemv N", (length, count, times, matrix, stride, weights, 1, 1.0, out, 1))
        return
    if width >= MANY and length:
        fortran(
            "dgemm NT",
            (length, width, count, times, matrix, stride, weights, width, 1.0, out, length),
        )
        return
    third = (count + 2) // 3
    for j in range(third):
        j0, j1, j2 = three_apart(j, 0, count)
        x0, x1, x2 = matrix[j0 * stride :], matrix[j1 * stride :], matrix[j2 * stride :]
        places = j0 * width, j1 * width, j2 * width
        # A row that a ragged end repeats gets no weight.
        once = times, times * (j + third < count), times * (j + 2 * third < count)
        for k in range(0, width - 3, 4):
            a, b = weights_at(weights, places, k, once), weights_at(weights, places, k + 1, once)
            c = weights_at(weights, places, k + 2, once)
            d = weights_at(weights, places, k + 3, once)
            s, t = out[k * length :], out[(k + 1) * length :]
            u, v = out[(k + 2) * length :], out[(k + 3) * length :]
            for i in range(np.uint64(length)):
                values = x0[i], x1[i], x2[i]
                s[i] += mixed(a, values)
                t[i] += mixed(b, values)
                u[i] += mixed(c, values)
                v[i] += mixed(d, values)
        for k in range(width - width % 4, width):
            a, s = weights_at(weights, places, k, once), out[k * length :]
            for i in range(np.uint64(length)):
                s[i] += mixed(a, (x0[i], x1[i], x2[i]))
