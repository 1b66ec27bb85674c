"""Ridge and least squares at any lam, from one orthogonal factorisation of a small matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from ..._kernels.gap import EPS, rounding_level
from ..._model import SquaredError
from ..._runtime import Array, factoring
from ..linalg import REFINEMENTS, Span, rank_tolerance

# Columns whose penalised scales differ by more than this need an SVD that is accurate for each.
GRADED = 1e3
# The plain one, several times faster, serves them too if the singular values span up to this.
PLAIN_CONDITION = 1e7


class Models(NamedTuple):
    """Ridge solutions with their squared residuals and absolute gaps: a row for each lam and y."""

    coefs: Array
    rss: Array
    gaps: Array
    n_iter: Array | int = 1


class Eigenbasis(NamedTuple):
    """Orthonormal directions of the fitted values. Ridge keeps d / (d + lam) of y along each.

    What is unpenalised, a free intercept included, has infinite eigenvalues d.
    """

    eigenvalues: Array
    at_rows: Callable[[Array], Array]  # these rows of the directions
    project: Callable[[SquaredError], Array]  # each output's weighted y along them


def extremes(eigenvalues: Array) -> tuple[float, float]:
    """The largest and the smallest that is not zero."""
    return eigenvalues.max(initial=0.0), eigenvalues[eigenvalues > 0].min(initial=np.inf)


def interpolative(rows: Array) -> tuple[Array, Array]:
    """A few of the rows, rescaled, and the mixtures of them that give all rows up to rounding.

    Of a ridge path's 100 rows, 10 to 50 suffice. Any linear map of those serves the rest.
    """
    peaks = np.abs(rows).max(axis=1, keepdims=True, initial=0.0)
    if len(rows) == 1 or not peaks.any():
        return rows[:1], np.ones((len(rows), 1))
    unit = rows / np.where(peaks > 0, peaks, 1.0)
    R, pivots = scipy.linalg.qr(unit.T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(R.diagonal()) > 8 * EPS * abs(R[0, 0]))
    mixtures = np.empty((len(rows), rank))
    mixtures[pivots] = scipy.linalg.solve_triangular(R[:rank, :rank], R[:rank]).T
    return unit[pivots[:rank]], mixtures * peaks


def is_graded(scales: Array, spread: float = GRADED) -> bool:
    return bool(scales.size and scales.max() > spread * scales.min())


def svd_rounding(shape: tuple[int, ...]) -> float:
    """A plain SVD cannot tell a singular value under this share of the largest from zero."""
    return rounding_level(max(shape))


def ranked_svd(unit: Array, scales: Array) -> tuple[Array, Array, Array]:
    """The SVD of unit * scales, less the directions that are only the rounding of unit columns."""
    tolerance = rank_tolerance(unit.shape)
    if not is_graded(scales, PLAIN_CONDITION):
        U, values, Vt = np.linalg.svd(unit * scales, full_matrices=False)
        # A direction's rounding is that of the columns which it combines, or the SVD's own.
        noise = tolerance * np.sqrt(Vt**2 @ scales**2)
        kept = values > np.maximum(noise, svd_rounding(unit.shape) * values.max(initial=0.0))
        if not is_graded(scales) or not is_graded(values, PLAIN_CONDITION):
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
    Z stands for data whose columns could span as many as `dimension` directions.
    """

    def __init__(self, Z: Array, l2: Array, dimension: int) -> None:
        self._Z, self._l2, penalised = Z, l2, l2 > 0
        self.free = Span(Z[:, ~penalised])
        self._norms = np.linalg.norm(Z, axis=0)
        norms, roots = self._norms[penalised], np.sqrt(l2[penalised])
        unit = self.free.remove(Z[:, penalised] / norms)
        with factoring(min(unit.shape)):
            self.vectors, self._singular, V = ranked_svd(unit, norms / roots)
        self.eigenvalues = self._singular**2
        # How much rounding adds to the square of each direction's gradient, for a unit residual.
        self._noise = (4 * EPS) ** 2 * ((norms / roots) ** 2 @ V**2)
        # The largest eigenvalue that a direction which was dropped as rounding could really have.
        self._dropped = 0.0
        if V.shape[1] < min(len(V), dimension - self.free.basis.shape[1]):
            shares = np.maximum(1 - np.sum(V**2, axis=1), 0.0)
            self._dropped = rank_tolerance(unit.shape) ** 2 * (shares @ (norms / roots) ** 2)
            if not is_graded(norms / roots):
                self._dropped += (svd_rounding(unit.shape) * self._singular.max(initial=0.0)) ** 2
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

    def solve(self, Y: Array, lams: Array) -> Models:
        """Newton steps from zero: the first solves the problem, the others refine it."""
        errors = np.tile(self._singular * (self.free.remove(Y.T).T @ self.vectors), (len(lams), 1))
        y, lams = np.tile(Y, (len(lams), 1)), np.repeat(lams, len(Y))
        shifted, free = self.eigenvalues + lams[:, None], self._l2 == 0
        coefs, along = np.zeros((len(lams), len(free))), np.zeros_like(shifted)
        residuals = y
        for _ in range(1 + REFINEMENTS):
            along += errors / shifted
            coefs += errors / shifted @ self._directions.T
            coefs[:, free] += self.free.fit(residuals.T).T
            residuals = y - coefs @ self._Z.T
            errors = self._singular * (self.free.remove(residuals.T).T @ self.vectors)
            errors -= lams[:, None] * along
            # The next step would give a dual point, and what it would gain is the gap.
            gaps = np.sum(errors**2 / shifted, 1) + np.sum((residuals @ self.free.basis) ** 2, 1)
            if (gaps <= (100 * EPS) ** 2 * np.sum(y**2, axis=1)).all():
                break
        rss, positive = np.sum(residuals**2, axis=1), lams > 0
        gaps += rss * np.sum(self._noise / shifted, axis=1)
        gaps += (2 * EPS * (np.abs(coefs) @ self._norms)) ** 2  # the residual's own rounding
        gaps[positive] += rss[positive] * self._dropped / (self._dropped + lams[positive])
        return Models(coefs, rss, gaps / 2)
