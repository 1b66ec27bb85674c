"""Ridge through the p x p system."""

from functools import cached_property

import numpy as np

from ..._kernels.gap import EPS
from ..._model import SquaredError
from ..._runtime import Array
from ..linalg import cholesky_solve, rank_tolerance, trusted_cholesky
from .compression import Compressed
from .spectrum import Eigenbasis, Models, Spectrum, extremes


class TallRidge:
    def __init__(self, data: Compressed) -> None:
        self._data, self.columns = data, data.columns
        self._l2 = data.columns.l2[data.used]

    @cached_property
    def _spectrum(self) -> Spectrum:
        return Spectrum(self._data.triangle[0], self._l2, len(self._l2))

    def extremes(self) -> tuple[float, float]:
        return extremes(self._spectrum.eigenvalues)

    def eigenbasis(self, lam: float) -> Eigenbasis:
        data, spectrum, intercepts = self._data, self._spectrum, int(self._data.problem.centered)
        vectors, coefs = np.hstack([spectrum.vectors, spectrum.free.basis]), spectrum.basis_coefs()

        def at_rows(rows: Array) -> Array:
            return np.hstack([data.apply(rows, coefs), data.rows.root[rows, None][:, :intercepts]])

        def project(loss: SquaredError) -> Array:
            return np.pad(data.triangle[1][loss.outputs] @ vectors, ((0, 0), (0, intercepts)))

        free = np.full(spectrum.free.basis.shape[1] + intercepts, np.inf)
        return Eigenbasis(np.append(spectrum.eigenvalues, free), at_rows, project)

    def solve(self, loss: SquaredError, lams: Array, once: bool) -> Models:
        models = None
        if once and self._l2.size and "_spectrum" not in vars(self):
            models = self._by_cholesky(loss, lams[0]) or self._by_rows(loss, lams[0])
        if models is None:
            models = self._spectrum.solve(self._data.triangle[1][loss.outputs], lams)
        coefs = np.zeros((len(models.coefs), len(self.columns.l2)))
        coefs[:, self._data.used] = models.coefs
        return models._replace(coefs=coefs)

    def _by_cholesky(self, loss: SquaredError, lam: float) -> Models | None:
        gram, cross = self._data.gram, self._data.cross[loss.outputs]
        scale = 1 / np.sqrt(gram.diagonal() + lam * self._l2)
        system = gram * np.outer(scale, scale)
        np.fill_diagonal(system, 1.0)
        if (factor := trusted_cholesky(system, np.abs(system).sum(axis=0).max())) is None:
            return None
        coefs = scale * cholesky_solve(factor, scale * cross)
        gradients = cross - coefs @ gram
        errors = scale * (gradients - lam * self._l2 * coefs)
        gaps = np.sum(errors * cholesky_solve(factor, errors), axis=1) / 2
        rss = self._data.y_squares[loss.outputs] - np.sum(coefs * (cross + gradients), axis=1)
        return Models(coefs, np.maximum(rss, 0.0), gaps)

    def _by_rows(self, loss: SquaredError, lam: float) -> Models | None:
        """Dependent columns, such as dummies, spoil the p x p system at a small lam. The triangle
        then has fewer rows than columns, and the system of those rows keeps its digits."""
        Z, Y = self._data.triangle
        Z, Y, left = Z[:-1], Y[loss.outputs, :-1], Y[loss.outputs, -1]
        if not (len(Z) < len(self._l2) and self._l2.all()):
            return None
        # The missing rows were taken for rounding. If they could matter, `Spectrum` bounds that.
        dropped = rank_tolerance(Z.shape) ** 2 * np.sum(self._data.gram.diagonal() / self._l2)
        if dropped >= EPS * lam:
            return None
        system = (Z / self._l2) @ Z.T + lam * np.eye(len(Z))
        if (factor := trusted_cholesky(system, np.abs(system).sum(axis=0).max())) is None:
            return None
        duals = cholesky_solve(factor, Y)
        coefs = duals @ Z / self._l2
        residuals = Y - coefs @ Z.T
        gaps = np.sum((residuals - lam * duals) ** 2, axis=1) / 2
        return Models(coefs, np.sum(residuals**2, axis=1) + left**2, gaps)
