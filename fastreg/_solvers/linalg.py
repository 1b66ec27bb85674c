"""Dense factorisations, with the checks that say how many digits they keep."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import lapack

from .._designs import Design, tiles
from .._kernels.gap import rounding_level
from .._kernels.symmetric import cholesky
from .._runtime import Array, checkpoint, factoring

# A squared system is used while its condition number leaves about nine digits.
MAX_CONDITION = 1e7
# Steps of iterative refinement, each of which gains as many digits again.
REFINEMENTS = 3


def rank_tolerance(shape: tuple[int, ...]) -> float:
    """The singular value that rounding alone can give to dependent unit columns."""
    return 2 * rounding_level(max(shape))


class Span:
    """An orthonormal basis of some columns, and the way back to their coefficients."""

    def __init__(self, Z: Array) -> None:
        norms = np.linalg.norm(Z, axis=0)
        U, values, Vt = np.linalg.svd(Z / norms, full_matrices=False)
        kept = values > rank_tolerance(Z.shape)
        self.basis, self.to_coefs = U[:, kept], Vt[kept].T / values[kept] / norms[:, None]
        self.strengths = values[kept]  # of unit columns along each vector of the basis

    def remove(self, vectors: Array) -> Array:
        return vectors - self.basis.dot(self.basis.T.dot(vectors)) if self.basis.size else vectors

    def fit(self, vectors: Array) -> Array:
        return self.to_coefs @ (self.basis.T @ vectors)


def trusted_cholesky(matrix: Array, norm: float, most: float = MAX_CONDITION) -> Array | None:
    """Overwrite a symmetric matrix with its upper factor; None if solves would lose digits."""
    with factoring(len(matrix)):
        return matrix if cholesky(matrix) and is_trusted(matrix, norm, most) else None


def is_trusted(factor: Array, norm: float, most: float = MAX_CONDITION) -> bool:
    """Whether the matrix with this upper factor and 1-norm has a condition number up to `most`."""
    return lapack.dpocon(factor.T, norm, "L")[0] * most >= 1


def cholesky_solve(factor: Array, vectors: Array) -> Array:
    """Solve for each row of `vectors`."""
    return lapack.dpotrs(factor.T, vectors.T, lower=True)[0].T


def centered(values: Any, origin: Array, offset: Array, root: Array) -> Array:
    """root * (values - origin - offset), for a tile with one observation a row."""
    values = values.toarray() if scipy.sparse.issparse(values) else values
    return root[:, None] * (np.subtract(values, origin, dtype=float) - offset)


def stack_triangles(*matrices: Array) -> Array:
    """A triangle R whose R'R is the sum of the matrices' M'M, found without squaring them."""
    checkpoint()
    return np.asarray(np.linalg.qr(np.vstack(matrices), mode="r"))


def triangle_of(design: Design, axis: int, chosen: Array, width: int, tile: Callable) -> Array:
    """The R of a matrix with one row for each `chosen` row (axis 0) or column (axis 1) of X.

    `tile(slab, places in the slab, places in X)` gives a few of its rows at a time.
    """

    def of_slab(slab: Any, part: slice) -> Array:
        own, triangle = chosen[(part.start <= chosen) & (chosen < part.stop)], np.zeros((0, width))
        for piece in tiles(len(own), width, least=4 * width):
            triangle = stack_triangles(triangle, tile(slab, own[piece] - part.start, own[piece]))
        return triangle

    return design.reduce_slabs(axis, of_slab, stack_triangles)
