"""Ridge and least squares at any lam, from one orthogonal factorisation of a small matrix."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._kernels.gap import EPS
from .._runtime import factoring
from .._types import Array

# Columns whose penalised scales differ by more than this need an SVD that is accurate for each.
GRADED = 1e3
REFINEMENTS = 3


class Models(NamedTuple):
    """Ridge solutions, one a row, with their squared residuals and absolute gaps."""

    coefs: Array
    rss: Array
    gaps: Array
    n_iter: Array | int = 1


def rank_tolerance(shape: tuple[int, ...]) -> float:
    return 4 * EPS * max(*shape, 8)


class FreeColumns:
    """An orthonormal basis of the unpenalised columns, and the way back to their coefficients."""

    def __init__(self, Z: Array) -> None:
        norms = np.linalg.norm(Z, axis=0)
        U, values, Vt = np.linalg.svd(Z / norms, full_matrices=False)
        kept = values > rank_tolerance(Z.shape)
        self.basis, self.to_coefs = U[:, kept], Vt[kept].T / values[kept] / norms[:, None]
        self.strengths = values[kept]  # of unit columns along each vector of the basis

    def remove(self, vectors: Array) -> Array:
        return vectors - self.basis @ (self.basis.T @ vectors) if self.basis.size else vectors

    def fit(self, vectors: Array) -> Array:
        return self.to_coefs @ (self.basis.T @ vectors)


def ranked_svd(unit: Array, scales: Array) -> tuple[Array, Array, Array]:
    """The SVD of unit * scales, less the directions that are only the rounding of unit columns."""
    tolerance = rank_tolerance(unit.shape)
    if not unit.size or scales.max() <= GRADED * scales.min():
        U, values, Vt = np.linalg.svd(unit * scales, full_matrices=False)
        kept = values > tolerance * max(values.max(initial=0.0), scales.max(initial=0.0))
        return U[:, kept], values[kept], Vt[kept].T
    # The rank is decided before scaling, so that a large column's rounding hides no small one.
    Q, R, pivots = scipy.linalg.qr(unit, mode="economic", pivoting=True)
    rank = int(np.sum(np.abs(R.diagonal()) > tolerance))
    graded = np.empty((len(scales), rank))
    graded[pivots] = np.where(np.abs(R[:rank]) > tolerance, R[:rank], 0.0).T
    if not rank:
        return Q[:, :0], np.zeros(0), graded
    # Jacobi's method, with rows sorted by norm (job "F") and no small value discarded.
    values, V, U, work, _, _ = lapack.dgejsv(graded * scales[:, None], joba=2, jobr=0, jobp=1)
    return Q[:, :rank] @ U, values * (work[0] / work[1]), V


class Spectrum:
    """Minimises |y - Z w|^2 / 2 + lam sum l2 w^2 / 2. At lam = 0 the penalty breaks the ties.

    With the unpenalised columns projected out and the rest divided by sqrt(l2), Z = U S V'.
    """

    def __init__(self, Z: Array, l2: Array) -> None:
        self._Z, self._l2, penalised = Z, l2, l2 > 0
        self.free = FreeColumns(Z[:, ~penalised])
        norms, roots = np.linalg.norm(Z[:, penalised], axis=0), np.sqrt(l2[penalised])
        unit = self.free.remove(Z[:, penalised] / norms)
        with factoring(min(unit.shape)):
            self.vectors, self._singular, V = ranked_svd(unit, norms / roots)
        self.eigenvalues = self._singular**2
        # Z @ directions = U S
        self._directions = np.empty((len(l2), V.shape[1]))
        self._directions[penalised] = V / roots[:, None]
        if not penalised.all():
            spanned = Z[:, penalised] @ self._directions[penalised]
            self._directions[~penalised] = -self.free.fit(spanned)

    def basis_coefs(self) -> Array:
        """The coefficients that give `vectors`, followed by those that give the free basis."""
        free = np.zeros((len(self._l2), self.free.basis.shape[1]))
        free[self._l2 == 0] = self.free.to_coefs
        return np.hstack([self._directions / self._singular, free])

    def solve(self, y: Array, lams: Array) -> Models:
        """Newton steps from zero: the first solves the problem, the others refine it."""
        shifted, free = self.eigenvalues + lams[:, None], self._l2 == 0
        coefs, along = np.zeros((len(lams), len(free))), np.zeros_like(shifted)
        residuals, errors = y[None], self._singular * (self.free.remove(y) @ self.vectors)
        for _ in range(1 + REFINEMENTS):
            along += errors / shifted
            coefs += errors / shifted @ self._directions.T
            coefs[:, free] += self.free.fit(residuals.T).T
            residuals = y - coefs @ self._Z.T
            errors = self._singular * (self.free.remove(residuals.T).T @ self.vectors)
            errors -= lams[:, None] * along
            # The next step would give a dual point, and what it would gain is the gap.
            gaps = np.sum(errors**2 / shifted, axis=1) + np.sum(
                (residuals @ self.free.basis) ** 2, 1
            )
            if gaps.max() <= (100 * EPS) ** 2 * (y @ y):
                break
        return Models(coefs, np.sum(residuals**2, axis=1), gaps / 2)
