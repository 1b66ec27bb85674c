"""Products of a flat matrix, whose rows lie `stride` apart, with `width` vectors.

BLAS copies the matrix before it multiplies by several vectors. For a few, that doubles the time.
"""

import numpy as np

from .._runtime import Array
from .blas import fortran
from .jit import helper
from .scalars import larger, smaller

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
    # Two rows meet four vectors in registers. A ragged end repeats its last row or vector.
    for j in range(0, count, 2):
        other = smaller(j + 1, count - 1)
        first, second = np.uint64(j * stride), np.uint64(other * stride)
        for a in range(0, width, 4):
            b, c, d = (
                smaller(a + 1, width - 1),
                smaller(a + 2, width - 1),
                smaller(a + 3, width - 1),
            )
            s, t = np.uint64(a * length), np.uint64(b * length)
            u, v = np.uint64(c * length), np.uint64(d * length)
            s0 = s1 = t0 = t1 = u0 = u1 = v0 = v1 = 0.0
            for i in range(np.uint64(length)):
                x, z = matrix[first + i], matrix[second + i]
                s0, s1 = s0 + x * vectors[s + i], s1 + z * vectors[s + i]
                t0, t1 = t0 + x * vectors[t + i], t1 + z * vectors[t + i]
                u0, u1 = u0 + x * vectors[u + i], u1 + z * vectors[u + i]
                v0, v1 = v0 + x * vectors[v + i], v1 + z * vectors[v + i]
            own, next_row = out[j * width :], out[other * width :]
            own[a], own[b], own[c], own[d] = s0, t0, u0, v0
            next_row[a], next_row[b], next_row[c], next_row[d] = s1, t1, u1, v1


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
    # Four rows stay in cache while they meet each vector. A ragged end has weights of zero.
    for j in range(0, count, 4):
        r0, r1 = np.uint64(j * stride), np.uint64(smaller(j + 1, count - 1) * stride)
        r2, r3 = (
            np.uint64(smaller(j + 2, count - 1) * stride),
            np.uint64(smaller(j + 3, count - 1) * stride),
        )
        for k in range(width):
            own, target, left = weights[j * width + k :], out[k * length :], count - j
            a, b = times * own[0], times * own[width] if left > 1 else 0.0
            c, d = (
                times * own[2 * width] if left > 2 else 0.0,
                times * own[3 * width] if left > 3 else 0.0,
            )
            for i in range(np.uint64(length)):
                target[i] += (
                    a * matrix[r0 + i]
                    + b * matrix[r1 + i]
                    + c * matrix[r2 + i]
                    + d * matrix[r3 + i]
                )
