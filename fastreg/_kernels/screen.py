"""Bounds that prove a column's coefficient zero without its product with each residual.

Scaled by 1 / lam, the dual points of a path move slowly. Write each as a point on the chord between
two *anchors* plus an error e. Its product with z_j then lies between the anchors', give or take
|z_j| |e|. A column's *ratio* is that product over its threshold: up to 1, zero is optimal.
"""

import math

from .._types import Array
from .blas import fortran
from .jit import kernel


@kernel
def scale_duals(
    duals: Array, lams: Array, root: Array, centered: bool, vectors: Array, norms: Array
) -> None:
    """Centre and scale the dual points in place; `vectors` get the weights too, to meet raw X."""
    for step in range(lams.size):
        dual, vector = duals[step], vectors[step]
        along = fortran("ddot", (root.size, root, 1, dual, 1)) if centered else 0.0
        inverse, square = 1.0 / lams[step], 0.0
        for i in range(root.size):
            dual[i] = (dual[i] - along * root[i]) * inverse
            vector[i] = dual[i] * root[i]
            square += dual[i] * dual[i]
        norms[step] = math.sqrt(square)


@kernel
def chord_radii(previous: Array, duals: Array, anchors: Array, radii: Array) -> None:
    """Raise radii[a] and radii[a + 1] to the largest |e| on the chord that ends at anchor a."""
    left, first = previous, 0
    for a in range(anchors.size):
        right = duals[anchors[a]]
        for step in range(first, anchors[a]):
            dual, along, span, square = duals[step], 0.0, 0.0, 0.0
            for i in range(dual.size):
                along += (dual[i] - left[i]) * (right[i] - left[i])
                span += (right[i] - left[i]) * (right[i] - left[i])
            share = min(max(along / span, 0.0), 1.0) if span > 0.0 else 0.0
            for i in range(dual.size):
                error = dual[i] - left[i] - share * (right[i] - left[i])
                square += error * error
            radii[a] = max(radii[a], math.sqrt(square))
            radii[a + 1] = max(radii[a + 1], math.sqrt(square))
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
