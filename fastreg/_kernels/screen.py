"""Bounds that prove a column's coefficient zero without its product with each residual.

Scaled by 1 / lam, the dual points of a path move slowly. Write each as a point on the chord between
two *anchors* plus an error e. Its product with z_j then lies between the anchors', give or take
|z_j| |e|. A column's *ratio* is that product over its threshold: up to 1, zero is optimal.
"""

import math

from .._types import Array
from .blas import fortran
from .jit import kernel
from .scalars import larger, smaller


@kernel
def scale_duals(
    duals: Array, lams: Array, root: Array, centered: bool, vectors: Array, norms: Array
) -> None:
    """Centre and scale the dual points in place; `vectors` get the weights too, to meet raw X."""
    for step in range(lams.size):
        dual, vector, inverse = duals[step], vectors[step], 1.0 / lams[step]
        along = fortran("ddot", (root.size, root, 1, dual, 1)) if centered else 0.0
        for i in range(root.size):
            value = dual[i] = (dual[i] - along * root[i]) * inverse
            vector[i] = value * root[i]
        norms[step] = math.sqrt(fortran("ddot", (root.size, dual, 1, dual, 1)))


@kernel
def chord_radii(previous: Array, duals: Array, anchors: Array, radii: Array, room: Array) -> None:
    """Raise radii[a] and radii[a + 1] to the largest |e| on the chord that ends at anchor a."""
    n, left, first, chord, error = previous.size, previous, 0, (room, 0, 0), (room, 1, 0)
    for a in range(anchors.size):
        right = duals[anchors[a]]
        fortran("dcopy", (n, right, 1, chord, 1))
        fortran("daxpy", (n, -1.0, left, 1, chord, 1))
        span, radius = fortran("ddot", (n, chord, 1, chord, 1)), 0.0
        for step in range(first, anchors[a]):
            fortran("dcopy", (n, (duals, step, 0), 1, error, 1))
            fortran("daxpy", (n, -1.0, left, 1, error, 1))
            along = fortran("ddot", (n, error, 1, chord, 1))
            if along > 0.0:
                fortran("daxpy", (n, -smaller(along / span, 1.0), chord, 1, error, 1))
            radius = larger(radius, math.sqrt(fortran("ddot", (n, error, 1, error, 1))))
        radii[a], radii[a + 1] = larger(radii[a], radius), radius
        left, first = right, anchors[a] + 1


@kernel
def raise_ratios(
    products: Array, radii: Array, rise: Array, fall: Array, reach: Array, ratios: Array
) -> int:
    """Raise each column's ratio to its bound in each row; return the first row with one above 1.

    `rise` and `fall` are one over the thresholds for entering upwards and downwards, and `reach`
    is what an error of norm 1 can add to the ratio.
    """
    first = products.shape[0]
    for row in range(products.shape[0] - 1, -1, -1):
        product, radius, above = products[row], radii[row], 0
        for j in range(ratios.size):
            up, down = product[j] * rise[j], -product[j] * fall[j]
            ratio = (up if up > down else down) + radius * reach[j]
            ratios[j] = ratio if ratio > ratios[j] else ratios[j]
            above += ratio > 1.0
        if above:
            first = row
    return first
