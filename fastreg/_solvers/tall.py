"""Tall data, compressed to about p rows that pose the same problem. X is not read again."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._designs.dense import DenseDesign
from .._kernels.gap import EPS
from .._kernels.symmetric import cholesky
from .._lazy import lazy
from .._problem import Problem, Rows, Task
from .._types import Array
from .centered import centered, stack_triangles, triangle_of
from .scatter import Scatters
from .target import Columns, Target

# A squared system is used while its condition number leaves about nine digits.
MAX_CONDITION = 1e7


class Compressed:
    """The statistics of one set of rows, and on request a triangle R with R'R = [Z, Y]'[Z, Y]."""

    def __init__(self, problem: Problem, rows: Rows, scatters: Scatters) -> None:
        self._problem, self._rows, self.scatters = problem, rows, scatters
        _, origin, offset, self.gram = scatters.of(rows)
        included, p = scatters.columns, problem.design.shape[1]
        stats = np.zeros((3, p))
        stats[:, included] = np.array([origin, offset, self.gram.diagonal()])[:, : len(included)]
        self.origin, self.offset, variance = stats
        self.penalty = problem.penalty(self.origin + self.offset, np.maximum(variance, 0.0))
        if not problem.centered:
            self.gram = self.gram + np.outer(origin + offset, origin + offset)
            origin = offset = np.zeros(len(origin))
            stats[:2] = 0.0
        self._origin, self._offset = origin, offset
        # The columns that can be non-zero, and their places in `gram`.
        self.places = (self.penalty.l2[included] < np.inf).nonzero()[0]
        self.columns = included[self.places]

    def column_gram(self) -> Array:
        """Z'Z, over the columns that can be non-zero."""
        p = len(self.scatters.columns)
        return (
            self.gram[:p, :p]
            if len(self.places) == p
            else self.gram[np.ix_(self.places, self.places)]
        )

    @lazy
    def triangle(self) -> tuple[Array, Array]:
        """R's columns for Z, and for Y. Below Z's rows, each response keeps only its norm."""
        return self._from_gram or self._from_rows()

    @lazy
    def _from_gram(self) -> tuple[Array, Array] | None:
        """By Cholesky, unless squaring has cost digits that the solution needs."""
        p, norms = len(self.scatters.columns), self.penalty.spread[self.columns]
        cross, squares = self.gram[self.places, p:] / norms[:, None], self.gram.diagonal()[p:]
        if not norms.size:
            return np.zeros((1, 0)), np.sqrt(np.maximum(squares, 0.0))[None]
        unit = self.column_gram() * (1 / norms)
        unit *= 1 / norms[:, None]
        if (factored := _ranked_cholesky(unit)) is None:
            return None
        factor, pivots = factored
        rank = len(factor)
        fitted = scipy.linalg.solve_triangular(
            factor[:, :rank], cross[pivots[:rank]], trans="T", check_finite=False
        )
        left = squares - np.sum(fitted**2, axis=0)
        if (left < 1e-9 * squares).any():
            return None
        if rank < len(norms) and self._loses_signal(factor, pivots, fitted):
            return None
        Z = np.zeros((rank + 1, len(norms)), order="F")
        Z.T[pivots, :rank] = factor.T * norms[pivots, None]
        return Z, np.vstack([fitted, np.sqrt(np.maximum(left, 0.0))])

    def _loses_signal(self, factor: Array, pivots: Array, fitted: Array) -> bool:
        """Whether the columns that Cholesky cut off as dependent would explain more of some y.

        The Gram matrix has lost what sets them apart, so this takes a pass over X.
        """
        rank, cut = len(factor), len(pivots) - len(factor)
        # The first vectors combine the unit columns to nothing, and the others fit each y.
        vectors = np.zeros((len(pivots), cut + fitted.shape[1]))
        vectors[pivots[:rank]] = scipy.linalg.solve_triangular(
            factor[:, :rank], np.hstack([factor[:, rank:], fitted])
        )
        vectors[pivots[rank:], :cut] = -np.eye(cut)
        columns, root = self.columns, self._rows.root[:, None]
        coefs = vectors / self.penalty.spread[columns, None]
        images = self._problem.design.multiply(slice(None), columns, self.origin[columns], coefs)
        images = root * (images - self.offset[columns] @ coefs)
        Y = np.array([self._problem.center(y, self._rows)[1] for y in self.scatters.Y])
        residuals = root * Y.T - images[:, cut:]
        norms = np.linalg.norm(vectors[:, :cut], axis=0), np.linalg.norm(residuals, axis=0)
        return bool((np.abs(images[:, :cut].T @ residuals) > 4 * EPS * np.outer(*norms)).any())

    def _from_rows(self) -> tuple[Array, Array]:
        p, q = len(self.scatters.columns), len(self.columns)
        places = np.append(self.places, np.arange(p, len(self._origin)))
        origin, offset = self._origin[places], self._offset[places]
        factor = functools.partial(
            _slab_triangle, self.columns, self.scatters.Y, origin, offset, self._rows.root
        )
        R = self._problem.design.reduce_slabs(0, factor, stack_triangles)
        left = np.linalg.norm(R[q:, q:], axis=0)
        return np.vstack([R[:q, :q], np.zeros(q)]), np.vstack([R[:q, q:], left])

    def posed(self, task: Task) -> tuple[Problem, list[Target]]:
        """The task on the compressed rows, for the path driver."""
        Z, Y = self.triangle
        place, p = self.scatters.place(task.y), len(self.origin)
        X = Z
        if len(self.columns) < p:
            X = np.zeros((len(Z), p), order="F")
            X[:, self.columns] = Z
        y, zeros = np.ascontiguousarray(Y[:, place]), np.zeros(p)
        columns = Columns(zeros, zeros, zeros, self.penalty, np.einsum("i,ij->j", y, X))
        target = Target(task, np.ones(len(y)), y, False, columns)
        if self._from_gram and len(self.columns) == p:
            target = target._replace(gram=self.gram)
        return replace(self._problem, design=DenseDesign(np.asfortranarray(X))), [target]


def _ranked_cholesky(gram: Array) -> tuple[Array, Array] | None:
    """R, with a row for each independent column, and its column order; None if ill-conditioned."""
    norm, factor = lapack.dlange("1", gram.T), gram.copy()
    # Pivoting is rarely needed, and is several times slower.
    if cholesky(factor) and lapack.dpocon(factor.T, norm, "L")[0] * MAX_CONDITION >= 1:
        return factor, np.arange(len(gram))
    factor, pivots, rank, _ = lapack.dpstrf(gram)
    factor = np.triu(factor[:rank])
    trusted = lapack.dpocon(factor[:, :rank], norm)[0] * MAX_CONDITION >= 1
    return (factor, pivots - 1) if trusted else None


def _slab_triangle(
    columns: Array, Y: Array, origin: Array, offset: Array, root: Array, slab: Any, part: slice
) -> Array:
    q, root, Y = len(columns), root[part], Y[:, part]

    def tile(rows: Array) -> Array:
        Z = centered(slab[np.ix_(rows, columns)], origin[:q], offset[:q], root[rows])
        return np.hstack([Z, centered(Y[:, rows].T, origin[q:], offset[q:], root[rows])])

    return triangle_of(root.nonzero()[0], tile, len(origin))
