"""Ridge's held-out residuals without refitting.

With H the hat matrix of the full data, deleting a fold's rows turns their residuals r into
(I - H)_kk^-1 r. For one row that is leave-one-out. I - H is built from lam / (d + lam), so that
it keeps its digits however small lam is.
"""

import numpy as np

from ..._designs import tiles
from ..._model import Folds, Problem, SquaredError
from ..._runtime import Array, checkpoint, parallel_map
from .ridge_tall import TallRidge
from .ridge_wide import WideRidge
from .spectrum import interpolative

# A fold whose block of I - H is closer than this to singular is refitted instead.
SINGULAR = 1e-7
# On tall data a leverage near 1 costs digits too. Such folds are refitted as well, if refitting
# all would take no more multiply-adds than this.
SHAKY, AFFORDABLE = 1e-3, 1e10


class FoldFormula:
    """`shrink` makes each fold's lam what it is for the folds' own, renormalised weights."""

    def __init__(
        self, system: TallRidge | WideRidge, folds: Folds, lams: Array, shrink: bool
    ) -> None:
        self._folds, self._lams, self._shares = folds, lams, 1 - shrink * folds.weights
        self._basis = system.eigenbasis(lams[-1] * self._shares.min())
        self._values, n = self._basis.eigenvalues, folds.everything.size
        # 1 if part of y lies beyond the basis, where no lam fits it. Otherwise that is rounding.
        self._beyond = float(len(self._values) < n)
        cheap = len(folds) * n * len(self._values) ** 2 <= AFFORDABLE
        self._least = SHAKY if cheap and isinstance(system, TallRidge) else SINGULAR

    def predictors(self, loss: SquaredError) -> tuple[Array, Array]:
        """An array (tested rows, L, K), and the folds that must be refitted instead."""
        folds, rows = self._folds, self._folds.everything
        self._Y, self._along = loss.null_model(rows)[1].T, self._basis.project(loss)
        self._observed = loss.observed
        out = np.zeros((len(folds.rows), len(self._lams), len(self._along)))
        breadth = len(self._values) + out[0].size
        work = out.size * (len(self._values) + 100)  # a predictor's passes through memory count too
        if len(folds) == len(folds.rows):
            order = np.argsort(folds.rows)
            parts = [order[part] for part in tiles(len(order), 2 * breadth, least=32)]
            trusted = np.empty(len(folds), bool)
            trusted[order] = np.concatenate(parallel_map(lambda k: self._rows(k, out), parts, work))
        else:
            trusted = np.array(parallel_map(lambda k: self._fold(k, out), range(len(folds)), work))
        return out, (~trusted).nonzero()[0]

    def _filters(self, lams: Array) -> Array:
        """lam / (d + lam). With nothing beyond the basis any multiple serves, even at lam = 0."""
        top = lams + (0.0 if self._beyond else self._values.min())
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(top[..., None] / (self._values + lams[..., None]), copy=False)

    def _unfitted(self, rows: Array, vectors: Array) -> Array:
        """The weighted residuals that no lam fits, with shape (rows, K)."""
        if not self._beyond:
            return np.zeros((len(rows), len(self._along)))
        return self._Y[rows] * self._folds.everything.root[rows, None] - vectors @ self._along.T

    def _rows(self, chosen: Array, out: Array) -> Array:
        """Leave-one-out for these folds. Returns which of them kept their digits."""
        rows, shares = self._folds.rows[chosen], self._shares[chosen]
        vectors = self._basis.at_rows(rows)
        root = self._folds.everything.root[rows, None]
        squares, unfitted = vectors**2, self._unfitted(rows, vectors)
        slack, trusted = self._beyond * (1 - squares.sum(axis=1)), np.empty(len(rows), bool)
        # Rows of equal weight share their filters. Otherwise each row has its own.
        alike, breadth = shares.min() == shares.max(), len(self._values) * len(self._lams)
        ones = np.ones((1, len(self._values)))
        for part in [slice(None)] if alike else tiles(len(rows), 8 * breadth, least=1):
            checkpoint()
            lams = shares[0] * self._lams if alike else np.outer(shares[part], self._lams)
            filters = self._filters(lams)
            diagonal = _filtered(squares[part], filters, ones)[..., 0] + slack[part, None]
            trusted[part] = diagonal[:, -1] > self._least
            diagonal[~trusted[part]] = 1.0
            values = _filtered(vectors[part], filters, self._along)
            values += unfitted[part, None]
            values *= (-1 / (diagonal * root[part]))[..., None]
            values += self._observed(rows[part])
            out[chosen[part]] = values
        return trusted

    def _fold(self, fold: int, out: Array) -> bool:
        places = self._folds.places(fold)
        rows, filters = self._folds.rows[places], self._filters(self._shares[fold] * self._lams)
        vectors = self._basis.at_rows(rows)
        slack = np.eye(len(rows)) - vectors @ vectors.T if self._beyond else 0.0
        # Rounding is relative to the largest filter, 1, however small this fold's block is.
        if np.linalg.eigvalsh(_block(vectors, filters[-1]) + slack)[0] <= self._least:
            return False
        unfitted, (few, mixtures) = self._unfitted(rows, vectors), interpolative(filters)
        spanning = np.array([_block(vectors, row).ravel() for row in few])
        for part in tiles(len(filters), len(rows) ** 2 + self._along.size, least=1):
            checkpoint()
            blocks = (mixtures[part] @ spanning).reshape(-1, len(rows), len(rows)) + slack
            residuals = vectors @ (filters[part, :, None] * self._along.T) + unfitted
            errors = np.linalg.solve(blocks, residuals) / self._folds.everything.root[rows, None]
            out[places, part] = self._observed(rows) - errors.transpose(1, 0, 2)
        return True


def _filtered(rows: Array, filters: Array, along: Array) -> Array:
    """sum_r rows[i, r] filters[l, r] along[k, r]. The filters are shared, or a set for each row."""
    if filters.ndim == 2 and len(along) < len(rows):
        return np.tensordot(rows, filters[:, None] * along, (1, 2))
    return np.tensordot(filters * rows[:, None], along, (2, 1))


def _block(vectors: Array, filters: Array) -> Array:
    checkpoint()
    scaled = vectors * np.sqrt(filters)
    return scaled @ scaled.T


def ridge_selections(problem: Problem, folds: Folds, selected: Array) -> Array:
    """How many folds use each of the `selected` columns, without refits.

    Ridge drops only those that the training rows hold constant (or zero, with no free intercept).
    """
    live, design = folds.everything.weights > 0, problem.design
    suspects, counts = selected.copy(), selected * len(folds)
    if len(folds) > 1 and folds.times_tested.max() == 1:
        # Each fold trains on all of one half or the other, so the column is constant on that half.
        halves = np.split(folds.rows, [folds.starts[len(folds) // 2]])
        weights = np.array([np.bincount(half, minlength=len(live)) / len(half) for half in halves])
        suspects &= (design.moments(weights, weights)[:, 2] == 0).any(axis=0)
    # A training row of each fold: the first row with weight that it does not test.
    ranks = np.cumsum(live)[folds.rows] - 1
    leading = ranks == np.arange(len(ranks)) - np.repeat(folds.starts[:-1], np.diff(folds.starts))
    references = live.nonzero()[0][np.add.reduceat(leading, folds.starts[:-1], dtype=int)]
    columns = suspects.nonzero()[0]
    for part in tiles(len(columns), len(folds.rows) + len(live)):
        values = design.take(columns[part])
        for row in np.unique(references):
            differs = (values != (values[:, [row]] if problem.centered else 0)) & live
            tested = np.add.reduceat(differs[:, folds.rows], folds.starts[:-1], axis=1, dtype=int)
            constant = tested[:, references == row] == differs.sum(axis=1)[:, None]
            counts[columns[part]] -= constant.sum(axis=1)
    return counts
