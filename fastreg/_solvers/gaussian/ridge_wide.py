"""Ridge through the n x n system: w = Z'a / l2, where (K + lam I) a = y and K = Z Z' / l2."""

import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from ..._designs import SparseDesign, Tile, tiles
from ..._kernels.gap import EPS
from ..._kernels.symmetric import add_gram, mirror
from ..._model import Problem, Rows, SquaredError
from ..._runtime import Array, checkpoint, factoring, require_memory, thread_count
from .. import linalg
from ..linalg import MAX_CONDITION, Span, centered, cholesky_solve, rank_tolerance
from ..standard_form import Columns
from .spectrum import Eigenbasis, Models, Spectrum, extremes, interpolative
from .wide_columns import WideColumns

# Up to this many entries, the orthogonal route factors the columns themselves.
EXPLICIT_ENTRIES = 1 << 22
# Past this many columns that route is slow, and refinement serves up to this condition number.
LONG_ROUTE, REFINABLE = 500, 1e11
# Past this side, the workspace of LAPACK's fastest eigensolver overflows a 32-bit integer.
LARGEST_EVD = 32_766


class WideRidge(WideColumns):
    """Cholesky for one lam and eigenvectors for many; orthogonal factors when K loses digits."""

    def __init__(self, problem: Problem, rows: Rows, columns: Columns, used: Any = True) -> None:
        super().__init__(problem, rows, columns)
        self._means = columns.origin + columns.offset
        held = (4 + thread_count()) * rows.size**2
        require_memory(held, f"Ridge on {rows.size:,} rows", "Use fewer rows, or the lasso.")
        self._kernel = self._kernel_of(used)
        # K's part along the intercept would distort its norm.
        if problem.centered and self._root @ self._kernel @ self._root > self._kernel.trace() / 2:
            unit = Span(self._root[:, None])
            self._kernel = unit.remove(unit.remove(self._kernel).T)
        self._norm = lapack.dlange("1", self._kernel.T)
        # Where the orthogonal route would take long, K may lose more digits and be refined.
        self._condition = REFINABLE if len(self._squares) > LONG_ROUTE else MAX_CONDITION

    def extremes(self) -> tuple[float, float]:
        values, vectors = self._eigen
        largest, least = extremes(values)
        if least * self._condition > self._norm:
            # A zero eigenvalue is real if no column has a part along it, and not just a small one.
            null = vectors[:, values == 0].sum(axis=1)
            noise = 100 * EPS * self._norm / least * np.linalg.norm(null) * self.columns.norms
            if (
                not null.any()
                or (np.abs(self._products(null[None])) <= noise)[:, self._squares > 0].all()
            ):
                return largest, least
        return extremes(self._reduced[0].eigenvalues)

    def eigenbasis(self, lam: float) -> Eigenbasis:
        values, vectors = self._eigen
        if not self._keeps_digits(lam):
            values, vectors = self._reduced[0].eigenvalues, self._reduced[0].vectors
        free = self._free.basis

        def at_rows(rows: Array) -> Array:
            places = np.searchsorted(self._live, rows)
            return np.hstack([vectors[places], free[places]])

        def project(loss: SquaredError) -> Array:
            Y = self._targets(loss)
            return np.hstack([self._free.remove(Y.T).T @ vectors, Y @ free])

        return Eigenbasis(np.append(values, np.full(free.shape[1], np.inf)), at_rows, project)

    def solve(self, loss: SquaredError, lams: Array, once: bool) -> Models:
        Y = self._targets(loss)
        shifts = np.repeat(lams, len(Y))[:, None]
        if (inverse := self._inverse(shifts, once and "_eigen" not in vars(self))) is None:
            return self._solve_reduced(Y, lams)
        Y = np.tile(Y, (len(lams), 1))
        duals = inverse(Y)
        coefs, leftovers = self._lift(duals, len(lams), self._inverse_l2), Y - duals @ self._kernel
        if self._norm * np.abs(duals).max() > MAX_CONDITION * np.abs(Y).max():
            # K's rounding has cost digits. A step on the residual from X itself restores them.
            step = inverse(Y - self._fitted(coefs) - shifts * duals)
            duals, coefs = duals + step, coefs + self._products(step) * self._inverse_l2
            leftovers = Y - self._fitted(coefs)
        residuals = self._free.remove(leftovers.T).T
        self._fit_unpenalised(coefs, leftovers)
        # At the dual point lam a, the penalty's terms of the gap vanish by construction.
        gaps = np.sum((residuals - shifts * duals) ** 2, axis=1) / 2
        return Models(coefs, np.sum(residuals**2, axis=1), gaps)

    def _inverse(self, shifts: Array, by_cholesky: bool) -> Callable[[Array], Array] | None:
        """What solves each row with K + its shift, or None if that would keep too few digits."""
        remove, lam = self._free.remove, shifts[-1, 0]
        if by_cholesky:
            system = self._deflated(self._norm / len(self._live))
            np.fill_diagonal(system, system.diagonal() + lam)
            R = linalg.trusted_cholesky(system, self._norm + lam, self._condition)
            return None if R is None else lambda Y: remove(cholesky_solve(R, remove(Y.T).T).T).T
        (values, U), trusted = self._eigen, self._keeps_digits(lam)
        return (lambda Y: (remove(Y.T).T @ U / (values + shifts)) @ U.T) if trusted else None

    def _fitted(self, coefs: Array) -> Array:
        """Z w for each row w, up to a part along the intercept."""
        design, origin = self._problem.design, self.columns.origin
        used = np.flatnonzero(coefs.any(axis=0))
        return design.multiply(self._live, used, origin[used], coefs.T[used]).T * self._root

    def _keeps_digits(self, lam: float) -> bool:
        return (self._eigen[0].min(initial=self._norm) + lam) * self._condition > self._norm

    def _products(self, duals: Array) -> Array:
        """Z'a for each row a, which must be orthogonal to the intercept."""
        if self._problem.design.sparse:
            return (self._stored @ duals.T).T
        vectors = np.zeros((len(duals), len(self._rows.root)))
        vectors[:, self._live] = duals * self._root
        return self._problem.design.products(
            vectors, slice(None), self._problem.design.center_near(self._means)
        )

    def _lift(self, duals: Array, lams: int, inverse_l2: Array) -> Array:
        """The coefficients Z'a / l2. Each y's path is a mixture of a few of its a."""
        outputs = len(duals) // lams
        if lams == 1:
            return self._products(duals) * inverse_l2
        coefs = np.empty((lams, outputs, len(inverse_l2)))
        for k in range(outputs):
            few, mixtures = interpolative(duals[k::outputs])
            np.matmul(mixtures, self._products(few) * inverse_l2, out=coefs[:, k])
        return coefs.reshape(len(duals), -1)

    def _kernel_of(self, chosen: Any) -> Array:
        """K, over the columns under this mask."""
        if self._problem.design.sparse:
            return SparseDesign(self._stored.T).outer_products(self._inverse_l2 * chosen)
        live, means, scales = self._live, self._means, np.sqrt(self._inverse_l2 * chosen)

        def of_slab(slab: Array, part: slice) -> Array:
            total, used = np.zeros((len(live), len(live))), scales[part].nonzero()[0]
            for columns in (used[piece] for piece in tiles(len(used), len(live))):
                checkpoint()
                tile = Tile.centered(live, columns, means[part][columns])
                tile = tile._replace(column_scale=scales[part][columns])
                add_gram(tile.of(slab).T, slice(None), total)
            return total

        kernel: Array = self._problem.design.reduce_slabs(1, of_slab, operator.add)
        mirror(kernel, 1.0, np.zeros(len(kernel)), kernel)
        kernel *= self._root
        kernel *= self._root[:, None]
        return kernel

    def _deflated(self, shift: float) -> Array:
        """K off the unpenalised columns, and `shift` times the identity along them."""
        basis, dgemm = self._free.basis, scipy.linalg.blas.dgemm
        system = self._kernel.copy().T
        if basis.size:
            across = dgemm(1.0, system, basis)
            across -= basis @ (basis.T @ across + shift * np.eye(basis.shape[1])) / 2
            pair = np.hstack([basis, across]), np.hstack([across, basis])
            system = dgemm(-1.0, *pair, 1.0, system, trans_b=True, overwrite_c=True)
        return system.T

    @cached_property
    def _eigen(self) -> tuple[Array, Array]:
        size = self._norm or 1.0
        system = self._deflated(-size).T
        driver = "evd" if len(system) <= LARGEST_EVD else "evr"
        with factoring(len(system)):
            values, vectors = scipy.linalg.eigh(system, overwrite_a=True, driver=driver)
        skipped = self._free.basis.shape[1]
        values = np.where(values > rank_tolerance(system.shape) * size, values, 0.0)
        return values[skipped:], vectors[:, skipped:]

    @cached_property
    def _reduced(self) -> tuple[Spectrum, Array, Array, Array]:
        """The same problem on few columns: the heaviest as they are, and n that stand for the rest.

        Also returns the heavy columns, 1 / l2 of the rest, and the map from the stand-ins'
        coefficients to a.
        """
        n, (origin, offset, *_, l2) = len(self._live), self.columns
        weight = np.where(l2 == 0, np.inf, self._squares)
        count = max(n + len(self._unpenalised), EXPLICIT_ENTRIES // n)
        heavy = np.argsort(-weight)[: min(count, np.count_nonzero(weight))]
        rest = self._inverse_l2.copy()
        rest[heavy] = 0.0
        values, Vt = np.zeros(0), np.zeros((0, n))
        if rest.any():
            live, root = self._live, self._root

            def tile(slab: Any, local: Array, columns: Array) -> Array:
                Z = centered(slab[np.ix_(live, local)], origin[columns], offset[columns], root)
                return (Z * np.sqrt(rest[columns])).T

            triangle = linalg.triangle_of(self._problem.design, 1, rest.nonzero()[0], n, tile)
            _, values, Vt = np.linalg.svd(triangle, full_matrices=False)
        kept = values > rank_tolerance((n,)) * values.max(initial=0.0)
        Z = np.hstack([self._explicit(heavy), Vt[kept].T * values[kept]])
        l2 = np.append(l2[heavy], np.ones(kept.sum()))
        spectrum = Spectrum(Z, l2, n - self._problem.centered)
        return spectrum, heavy, rest, Vt[kept] / values[kept, None]

    def _solve_reduced(self, Y: Array, lams: Array) -> Models:
        spectrum, heavy, rest, to_duals = self._reduced
        models = spectrum.solve(Y, lams)
        if to_duals.size:
            duals = models.coefs[:, len(heavy) :] @ to_duals
            duals -= self._problem.centered * np.outer(duals @ self._root, self._root)
            coefs = self._lift(duals, len(lams), rest)
        else:
            coefs = np.zeros((len(models.coefs), len(rest)))
        coefs[:, heavy] = models.coefs[:, : len(heavy)]
        return models._replace(coefs=coefs)
