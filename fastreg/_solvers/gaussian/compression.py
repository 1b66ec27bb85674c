"""Tall data, compressed to about p rows that pose the same problem. X is not read again."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ..._designs import DenseDesign
from ..._kernels.gap import EPS
from ..._model import Folds, Problem, Rows, Solution, SquaredError, Task
from ..._runtime import Array
from ..linalg import centered, is_trusted, triangle_of, trusted_cholesky
from ..path.driver import follow_paths
from ..standard_form import Columns, StandardForm
from .gram import Grams

# A unit column with a squared pivot under this is taken for dependent, until X shows otherwise.
DEPENDENT = 1e-10


class Compressor:
    """Compresses any of a task's rows, through Gram matrices that it makes once."""

    def __init__(self, problem: Problem, task: Task[SquaredError], folds: Folds | None) -> None:
        self._problem, self._task, self._folds = problem, task, folds
        self._kept: dict[Rows, Compressed] = {}

    def of(self, rows: Rows) -> Compressed:
        data = self._kept.get(rows) or Compressed(self._problem, self._task, rows, self.grams)
        if rows is self._task.loss.rows:  # the full data's serves every grid
            self._kept[rows] = data
        return data

    @cached_property
    def grams(self) -> Grams:
        included = self._task.penalty.included(self._problem.design.shape[1])
        return Grams(self._problem, included, self._task.loss.responses, self._folds)


class Compressed:
    """The statistics of one set of rows, and on request a triangle R with R'R = Z'Z."""

    def __init__(
        self, problem: Problem, task: Task[SquaredError], rows: Rows, grams: Grams
    ) -> None:
        self.problem, self.rows, self._Y = problem, rows, grams.responses.Y
        _, origin, offset, covariance, self.y_squares = grams.of(rows)
        included, p = grams.columns, len(grams.columns)
        moments = np.zeros((3, problem.design.shape[1]))
        moments[:, included] = origin[:p], offset[:p], covariance.diagonal()
        self.columns = Columns.from_moments(problem, task.penalty, *moments)
        self._y_origin, self._y_offset = problem.centered * np.array([origin[p:], offset[p:]])
        if not problem.centered:
            means = origin + offset
            covariance = covariance + np.outer(means[:p], means)
            self.y_squares = self.y_squares + means[p:] ** 2
        # Z has only the columns that can be non-zero.
        places = (self.columns.l2[included] < np.inf).nonzero()[0]
        self.used, self._covariance = included[places], covariance
        self.gram = covariance[:, :p] if len(places) == p else covariance[np.ix_(places, places)]
        self.cross = covariance[places, p:].T  # Y'Z

    @cached_property
    def triangle(self) -> tuple[Array, Array]:
        """R and a row of zeros, and each y in the same basis. Its last entry is what Z misses."""
        return self._from_gram or self._from_rows()

    def standard_form(self, task: Task) -> tuple[Problem, list[StandardForm]]:
        """The task on the compressed rows, for the path driver."""
        (Z, Y), p = self.triangle, len(self.columns.origin)
        X, Y, zeros = Z, np.ascontiguousarray(Y[task.loss.outputs]), np.zeros(p)
        if len(self.used) < p:
            X = np.zeros((len(Z), p), order="F")
            X[:, self.used] = Z
        columns = self.columns._replace(origin=zeros, offset=zeros)
        null_model = np.zeros(len(Y)), Y[0], Y[0] @ X
        form = StandardForm(
            task, columns, np.ones(len(Z)), False, *null_model, task.penalty.bounds, p, p
        )
        if len(Y) > 1:
            form = form.with_outputs(Y, Y @ X)
        if self._from_gram and len(self.used) == p:
            form = form._replace(gram=self._covariance)
        return replace(self.problem, design=DenseDesign(np.asfortranarray(X))), [form]

    def follow_path(self, task: Task) -> Solution:
        (solution,) = follow_paths(*self.standard_form(task))
        y_means = (self._y_origin + self._y_offset)[task.loss.outputs]
        intercepts = self.columns.intercepts(y_means, solution.coefs)
        return replace(solution, intercepts=intercepts, center=self.columns.origin)

    def apply(self, rows: Any, coefs: Array) -> Array:
        """These rows of Z, from X, times a matrix."""
        origin, offset = self.columns.origin[self.used], self.columns.offset[self.used]
        products = self.problem.design.multiply(rows, self.used, origin, coefs)
        products -= offset @ coefs
        products *= self.rows.root[rows, None]
        return products

    @cached_property
    def _from_gram(self) -> tuple[Array, Array] | None:
        """By Cholesky, unless squaring has cost digits that the solution needs."""
        norms = self.columns.norms[self.used]
        if not norms.size:
            return np.zeros((1, 0)), np.sqrt(np.maximum(self.y_squares, 0.0))[:, None]
        unit = self.gram * (1 / norms)
        unit *= 1 / norms[:, None]
        if (factored := _ranked_cholesky(unit)) is None:
            return None
        factor, pivots = factored
        rank, cross = len(factor), (self.cross / norms).T
        fitted = solve_triangular(factor[:, :rank], cross[pivots[:rank]], "T", check_finite=False)
        left = self.y_squares - np.sum(fitted**2, axis=0)
        if (left < 1e-9 * self.y_squares).any():
            return None
        if rank < len(norms) and self._loses_signal(factor, pivots, fitted):
            return None
        Z = np.zeros((rank + 1, len(norms)), order="F")
        Z.T[pivots, :rank] = factor.T * norms[pivots, None]
        return Z, np.vstack([fitted, np.sqrt(np.maximum(left, 0.0))]).T

    def _loses_signal(self, factor: Array, pivots: Array, fitted: Array) -> bool:
        """Whether the columns that Cholesky cut off as dependent would explain more of some y.

        The Gram matrix has lost what sets them apart, so this takes a pass over X.
        """
        rank, cut = len(factor), len(pivots) - len(factor)
        # The first vectors combine the unit columns to nothing, and the others fit each y.
        vectors = np.zeros((len(pivots), cut + fitted.shape[1]))
        targets = np.hstack([factor[:, rank:], fitted])
        vectors[pivots[:rank]] = solve_triangular(factor[:, :rank], targets)
        vectors[pivots[rank:], :cut] = -np.eye(cut)
        images = self.apply(slice(None), vectors / self.columns.norms[self.used, None])
        Y = centered(self._Y.T, self._y_origin, self._y_offset, self.rows.root)
        residuals = Y - images[:, cut:]
        norms = np.linalg.norm(vectors[:, :cut], axis=0), np.linalg.norm(residuals, axis=0)
        return bool((np.abs(images[:, :cut].T @ residuals) > 4 * EPS * np.outer(*norms)).any())

    def _from_rows(self) -> tuple[Array, Array]:
        used, root, p = self.used, self.rows.root, len(self.used)
        origin, offset = self.columns.origin[used], self.columns.offset[used]
        Y = centered(self._Y.T, self._y_origin, self._y_offset, root)

        def tile(slab: Any, local: Array, rows: Array) -> Array:
            Z = centered(slab[np.ix_(local, used)], origin, offset, root[rows])
            return np.hstack([Z, Y[rows]])

        R = triangle_of(self.problem.design, 0, root.nonzero()[0], p + Y.shape[1], tile)
        left = np.linalg.norm(R[p:, p:], axis=0)
        return np.vstack([R[:p, :p], np.zeros(p)]), np.vstack([R[:p, p:], left]).T


def _ranked_cholesky(gram: Array) -> tuple[Array, Array] | None:
    """R, with a row for each independent column, and its column order; None if ill-conditioned."""
    norm = lapack.dlange("1", gram.T)
    # Pivoting is rarely needed, and is several times slower.
    if (factor := trusted_cholesky(gram.copy(), norm)) is not None:
        return factor, np.arange(len(gram))
    factor, pivots, rank, _ = lapack.dpstrf(gram, DEPENDENT)
    factor = np.triu(factor[:rank])
    return (factor, pivots - 1) if is_trusted(factor[:, :rank], norm) else None
