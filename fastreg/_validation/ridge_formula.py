"""Ridge's held-out residuals without refitting.

With H the hat matrix of the full data, deleting a fold's rows turns their residuals r into
(I - H)_kk^-1 r. For one row that is leave-one-out. I - H is built from lam / (d + lam), so that
it keeps its digits however small lam is.
"""

import numpy as np

from .._designs.base import tiles
from .._problem import Problem
from .._runtime import checkpoint, parallel_map
from .._solvers.ridge import is_factored, uses_gram
from .._solvers.ridge_tall import TallRidge
from .._solvers.ridge_wide import WideRidge
from .._solvers.skeleton import skeleton
from .._types import Array
from .folds import Folds

# A fold whose block of I - H is closer than this to singular is refitted instead.
SINGULAR = 1e-7
# On tall data a leverage near 1 costs digits too. Such folds are refitted as well, if refitting
# all would take no more multiply-adds than this.
SHAKY, AFFORDABLE = 1e-3, 1e10
# An eigendecomposition costs about this many times n^3 operations of BLAS 3.
EIGEN_COST = 14


def formula_applies(problem: Problem, folds: Folds, lams: int) -> bool:
    """Whether the formula is exact for these folds, and cheaper than refitting."""
    if problem.standardize or problem.bounds or not folds.complementary:
        return False
    if not is_factored(problem, folds.everything):
        return False
    sizes, n = np.diff(folds.starts).astype(float), folds.everything.size
    side = min(n, len(problem.included))
    refit = len(folds) * side**2 * EIGEN_COST * side
    if not uses_gram(problem, folds.everything):
        refit += len(folds) * n * (n + 2 * lams) * len(problem.included)
    return sizes.max() == 1 or lams * np.sum(sizes**2 * (side + sizes)) < refit


class RidgeFormula:
    """`shrink` makes each fold's lam what it is for the folds' own, renormalised weights."""

    def __init__(
        self,
        problem: Problem,
        system: TallRidge | WideRidge,
        folds: Folds,
        lams: Array,
        shrink: bool,
    ) -> None:
        self._problem, self._system, self._folds, self._lams = problem, system, folds, lams
        self._values = system.eigenvalues(lams[-1] * (1 - shrink * folds.weights.max()))
        self._shares = 1 - shrink * folds.weights
        rank = len(self._values) + system.unpenalised_rank + problem.centered
        self._complete = rank == folds.everything.size
        cheap = len(folds) * folds.everything.size * rank**2 <= AFFORDABLE
        self._least = SHAKY if cheap and isinstance(system, TallRidge) else SINGULAR

    def residuals(self, ys: list[Array]) -> tuple[Array, Array]:
        """An array (responses, tested rows, lams), and the folds that must be refitted instead."""
        folds, rows = self._folds, self._folds.everything
        centered = [self._problem.center(y, rows)[1] for y in ys]
        self._targets = np.array(centered) * rows.root
        self._along, self._along_free = map(
            np.array, zip(*map(self._system.projection, ys), strict=True)
        )
        out = np.empty((len(ys), len(folds.rows), len(self._lams)))
        work = out.size * len(self._values)
        if len(folds) == len(folds.rows):
            order = np.argsort(folds.rows)
            parts = [order[part] for part in tiles(len(order), len(self._values))]
            trusted = np.empty(len(folds), bool)
            trusted[order] = np.concatenate(parallel_map(lambda k: self._rows(k, out), parts, work))
        else:
            trusted = np.array(parallel_map(lambda k: self._fold(k, out), range(len(folds)), work))
        out /= rows.root[folds.rows, None]
        return out, (~trusted).nonzero()[0]

    def _filters(self, lams: Array) -> Array:
        """lam / (d + lam). Where nothing lies outside the basis any multiple serves, even at 0."""
        top = lams + self._values.min(initial=np.inf) if self._complete else lams
        with np.errstate(invalid="ignore"):
            return top[..., None] / (self._values + lams[..., None])

    def _outside(self, rows: Array, vectors: Array, free: Array) -> Array:
        """The part of y that no lam fits."""
        if self._complete:
            return np.zeros((len(self._targets), len(rows)))
        return self._targets[:, rows] - self._along @ vectors.T - self._along_free @ free.T

    def _rows(self, chosen: Array, out: Array) -> Array:
        checkpoint()
        rows, shares = self._folds.rows[chosen], self._shares[chosen]
        vectors, free = self._system.basis(rows)
        squares = vectors**2
        inside, outside = squares.sum(axis=1), self._outside(rows, vectors, free)
        slack = 0 * inside if self._complete else 1 - inside - np.sum(free**2, axis=1)
        # Where the filters are rescaled, only this shows a row that the free columns fit alone.
        trusted = inside > SINGULAR if self._complete else np.ones(len(rows), bool)
        trusted &= np.sum(squares * self._filters(shares * self._lams[-1]), 1) + slack > self._least
        # Rows of equal weight share their filters. Otherwise each row has its own.
        alike = shares.min() == shares.max()
        breadth = len(self._values) * len(self._lams)
        for part in [slice(None)] if alike else tiles(len(rows), 8 * breadth, least=1):
            checkpoint()
            lams = shares[0] * self._lams if alike else np.outer(shares[part], self._lams)
            filters = self._filters(lams)
            diagonal = _filtered(squares[part], filters) + slack[part, None]
            diagonal[~trusted[part]] = 1.0
            for k, along in enumerate(self._along):
                residuals = _filtered(vectors[part] * along, filters) + outside[k, part, None]
                out[k, chosen[part]] = residuals / diagonal
        return trusted

    def _fold(self, fold: int, out: Array) -> bool:
        places = self._folds.places(fold)
        rows, filters = self._folds.rows[places], self._filters(self._shares[fold] * self._lams)
        vectors, free = self._system.basis(rows)
        unpenalised = np.eye(len(rows)) - free @ free.T
        slack = 0.0 if self._complete else unpenalised - vectors @ vectors.T
        # Rounding is relative to the largest filter, 1, however small this fold's block is.
        weakest = _block(vectors, filters[-1]) + slack
        if min(np.linalg.eigvalsh(matrix)[0] for matrix in (weakest, unpenalised)) <= self._least:
            out[:, places] = 0.0
            return False
        outside = self._outside(rows, vectors, free).T
        few, mixtures = skeleton(filters)
        spanning = np.array([_block(vectors, row).ravel() for row in few])
        for part in tiles(len(filters), len(rows) ** 2 + self._along.size, least=1):
            checkpoint()
            blocks = (mixtures[part] @ spanning).reshape(-1, len(rows), len(rows)) + slack
            residuals = vectors @ (filters[part, :, None] * self._along.T) + outside
            out[:, places, part] = np.linalg.solve(blocks, residuals).T
        return True


def _filtered(rows: Array, filters: Array) -> Array:
    """Each row's product with each lam's filter: the same for all rows, or a set for each."""
    return rows @ filters.T if filters.ndim == 2 else np.matmul(filters, rows[..., None])[..., 0]


def _block(vectors: Array, filters: Array) -> Array:
    checkpoint()
    scaled = vectors * np.sqrt(filters)
    return scaled @ scaled.T
