"""Ridge through the n x n system: w = Z'a / l2, where (K + lam I) a = y and K = Z Z' / l2."""

import functools
import operator
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._designs.base import tiles
from .._designs.dense import Tile
from .._kernels.symmetric import add_gram, mirror
from .._lazy import lazy
from .._problem import Problem, Rows
from .._runtime import checkpoint, factoring
from .._types import Array
from .centered import centered, stack_triangles, triangle_of
from .ridge_tall import trusted_cholesky
from .spectrum import FreeColumns, Models, Spectrum, rank_tolerance
from .tall import MAX_CONDITION
from .target import Columns
from .wide_columns import WideColumns

# Up to this many entries, the orthogonal route factors the columns themselves.
EXPLICIT_ENTRIES = 1 << 22
# Past this side, the workspace of LAPACK's fastest eigensolver overflows a 32-bit integer.
LARGEST_EVD = 32_766


class WideRidge(WideColumns):
    """Cholesky for one lam and eigenvectors for many; orthogonal factors when K loses digits."""

    def __init__(self, problem: Problem, rows: Rows, stats: Columns) -> None:
        super().__init__(problem, rows, stats)
        self._kernel = self._sparse_kernel() if problem.design.sparse else self._dense_kernel()
        if problem.centered and self._needs_recentering():
            unit = FreeColumns(self._root[:, None])
            self._kernel = unit.remove(unit.remove(self._kernel).T)
        self._norm = lapack.dlange("1", self._kernel.T)
        self._factors: dict[float, Array | None] = {}
        self._orthogonal = False

    def _sparse_kernel(self) -> Array:
        return (self._stored.T @ (self._stored * self._inverse_l2[:, None])).toarray()

    def _dense_kernel(self) -> Array:
        of_slab = functools.partial(_slab_kernel, self._live, self._stats.mean, self._inverse_l2)
        kernel: Array = self._problem.design.reduce_slabs(1, of_slab, operator.add)
        mirror(kernel, 1.0, np.zeros(len(kernel)), kernel)
        kernel *= self._root
        kernel *= self._root[:, None]
        return kernel

    def _needs_recentering(self) -> bool:
        """Whether K's part along the intercept is large enough to distort its norm."""
        return (
            self._root @ np.einsum("ij,j->i", self._kernel, self._root) > self._kernel.trace() / 2
        )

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

    @lazy
    def _eigen(self) -> tuple[Array, Array]:
        system = self._deflated(-(self._norm or 1.0)).T
        driver = "evd" if len(system) <= LARGEST_EVD else "evr"
        with factoring(len(system)):
            values, vectors = scipy.linalg.eigh(system, overwrite_a=True, driver=driver)
        skipped = self._free.basis.shape[1]
        values = np.where(values > rank_tolerance(system.shape) * self._norm, values, 0.0)
        return values[skipped:], vectors[:, skipped:]

    def eigenvalues(self, lam: float = 0.0) -> Array:
        """The spectrum, accurate enough for `lam`.

        If K's eigenvalues are not, this system takes the orthogonal route from now on.
        """
        if not self._orthogonal:
            least = self._eigen[0].min(initial=self._norm) + lam
            self._orthogonal = least * MAX_CONDITION <= self._norm
        return self._reduced[0].eigenvalues if self._orthogonal else self._eigen[0]

    def solve(self, y: Array, lams: Array, single: bool) -> Models:
        y = self._target(y)
        if single and (factor := self._factor(lams[0])) is not None:
            duals = self._free.remove(lapack.dpotrs(factor, self._free.remove(y))[0])[None]
        else:
            self._orthogonal |= single
            values = self.eigenvalues(lams[-1])
            if self._orthogonal:
                return self._solve_reduced(y, lams)
            vectors = self._eigen[1]
            duals = (self._free.remove(y) @ vectors / (values + lams[:, None])) @ vectors.T
        leftovers = y - scipy.linalg.blas.dgemm(1.0, self._kernel.T, duals.T).T
        residuals = self._free.remove(leftovers.T).T
        coefs = self._lift(duals, self._inverse_l2)
        self._fit_unpenalised(coefs, leftovers)
        # At the dual point lam a, the penalty's terms of the gap vanish by construction.
        gaps = np.sum((residuals - lams[:, None] * duals) ** 2, axis=1) / 2
        return Models(coefs, np.sum(residuals**2, axis=1), gaps)

    def basis(self, rows: Array) -> tuple[Array, Array]:
        """These rows of the eigenvectors, and of an orthonormal basis of what is unpenalised."""
        places = np.searchsorted(self._live, rows)
        return self._vectors[places], self._free.basis[places]

    def projection(self, y: Array) -> tuple[Array, Array]:
        """The weighted y in the two bases of `basis`."""
        y = self._target(y)
        return self._free.remove(y) @ self._vectors, y @ self._free.basis

    @property
    def _vectors(self) -> Array:
        return self._reduced[0].vectors if self._orthogonal else self._eigen[1]

    def _factor(self, lam: float) -> Array | None:
        if lam not in self._factors:
            system = self._deflated(self._norm / len(self._live))
            np.fill_diagonal(system, system.diagonal() + lam)
            self._factors = {lam: trusted_cholesky(system, self._norm + lam)}
        return self._factors[lam]

    @lazy
    def _reduced(self) -> tuple[Spectrum, Array, Array, Array]:
        """The same problem on few columns: the heaviest as they are, and n that stand for the rest.

        Also returns the heavy columns, 1 / l2 of the rest, and the map from the stand-ins'
        coefficients to a.
        """
        n, stats = len(self._live), self._stats
        weight = np.where(stats.penalty.l2 == 0, np.inf, stats.penalty.spread**2 * self._inverse_l2)
        count = max(n + len(self._unpenalised), EXPLICIT_ENTRIES // n)
        heavy = np.argsort(-weight)[: min(count, np.count_nonzero(weight))]
        rest = self._inverse_l2.copy()
        rest[heavy] = 0.0
        values, Vt = np.zeros(0), np.zeros((0, n))
        if rest.any():
            factor = functools.partial(_slab_triangle, self._live, self._root, stats, rest)
            triangle = self._problem.design.reduce_slabs(1, factor, stack_triangles)
            _, values, Vt = np.linalg.svd(triangle, full_matrices=False)
        kept = values > rank_tolerance((n,)) * values.max(initial=0.0)
        Z = np.hstack([self._explicit(heavy), Vt[kept].T * values[kept]])
        l2 = np.append(stats.penalty.l2[heavy], np.ones(kept.sum()))
        return (
            Spectrum(Z, l2, n - self._problem.centered),
            heavy,
            rest,
            Vt[kept] / values[kept, None],
        )

    def _solve_reduced(self, y: Array, lams: Array) -> Models:
        spectrum, heavy, rest, to_duals = self._reduced
        models = spectrum.solve(y, lams)
        if to_duals.size:
            duals = models.coefs[:, len(heavy) :] @ to_duals
            duals -= self._problem.centered * np.outer(duals @ self._root, self._root)
            coefs = self._lift(duals, rest)
        else:
            coefs = np.zeros((len(lams), len(rest)))
        coefs[:, heavy] = models.coefs[:, : len(heavy)]
        return models._replace(coefs=coefs)


def _slab_kernel(live: Array, mean: Array, inverse_l2: Array, slab: Array, part: slice) -> Array:
    mean, scale = mean[part], np.sqrt(inverse_l2[part])
    total, used = np.zeros((len(live), len(live))), scale.nonzero()[0]
    for columns in (used[piece] for piece in tiles(len(used), len(live))):
        checkpoint()
        tile = Tile.centered(live, columns, mean[columns])._replace(column_scale=scale[columns])
        add_gram(tile.of(slab).T, slice(None), total)
    return total


def _slab_triangle(
    live: Array, root: Array, stats: Columns, inverse_l2: Array, slab: Any, part: slice
) -> Array:
    origin, offset, scale = stats.origin[part], stats.offset[part], np.sqrt(inverse_l2[part])

    def tile(columns: Array) -> Array:
        values = slab[np.ix_(live, columns)]
        return (centered(values, origin[columns], offset[columns], root) * scale[columns]).T

    return triangle_of(scale.nonzero()[0], tile, len(live))
