"""Weighted Gram matrices of [X, Y], from one pass over the rows, for ridge and for tall paths."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg.blas import daxpy

from .._designs.base import tiles
from .._designs.dense import shifted_tile
from .._kernels.blas import add_gram
from .._memory import require_memory
from .._problem import Problem, Rows, Solution
from .._runtime import checkpoint, thread_count
from .._types import Array
from .._values import reject_columns, require_finite
from .centered import CenteredSparse

# Weighted quantiles of the rows whose median is the origin: typical values, and exact for a
# constant column.
_PROBES = np.linspace(0.05, 0.95, 9)


class Scatter(NamedTuple):
    """Total weight, mean (as origin + offset) and covariance matrix of some rows."""

    weight: float
    origin: Array
    offset: Array
    covariance: Array


def merge(parts: Sequence[Scatter | None], counts: Any = None) -> Scatter | None:
    """The scatter of all parts, each taken `counts` times. It only adds, so it loses no digits."""
    times = np.ones(len(parts)) if counts is None else counts
    present = [(part, part.weight * t) for part, t in zip(parts, times, strict=True) if part and t]
    if not present:
        return None
    if len(present) == 1:
        return present[0][0]._replace(weight=present[0][1])
    weights = np.array([weight for _, weight in present])
    shares, origin = weights / weights.sum(), present[weights.argmax()][0].origin
    means = np.array([part.origin - origin + part.offset for part, _ in present])
    offset = shares @ means
    covariance = (shares * (means - offset).T) @ (means - offset)
    for (part, _), share in zip(present, shares, strict=True):
        daxpy(part.covariance.ravel(), covariance.ravel(), a=share)
    return Scatter(weights.sum(), origin, offset, covariance)


def mirrored(upper: Array) -> Array:
    """The symmetric matrix of a triangle whose other half is zero."""
    full = upper + upper.T
    np.fill_diagonal(full, upper.diagonal())
    return full


class _Sums:
    """The scatter of some rows of a slab, added up a band of the slab at a time."""

    def __init__(self, slab: Array, rows: Array, columns: Array, Y: Array, weights: Array) -> None:
        self._slab, self._rows, self._columns, self._Y = slab, rows, columns, Y
        self._root, running = np.sqrt(weights[rows]), np.cumsum(weights[rows])
        probes = rows[np.searchsorted(running, _PROBES * running[-1])]
        sample = np.hstack([slab[np.ix_(probes, columns)], Y[:, probes].T], dtype=float)
        self._origin = np.sort(sample, axis=0)[len(probes) // 2]
        self._sums = np.zeros((len(self._origin) + 1,) * 2)  # of [X, Y, 1], about the origin

    def add(self, band: slice) -> None:
        part = slice(*np.searchsorted(self._rows, [band.start, band.stop]))
        rows, root, p = self._rows[part], self._root[part], len(self._columns)
        if rows.size:
            checkpoint()
            spare = len(self._Y) + 1
            tile = shifted_tile(
                self._slab, rows, self._columns, self._origin[:p], root, spare=spare
            )
            tile[:, p:-1] = root[:, None] * (self._Y[:, rows].T - self._origin[p:])
            tile[:, -1] = root
            add_gram(tile, self._sums)

    def scatter(self) -> Scatter:
        total = self._sums[-1, -1]
        offset, covariance = self._sums[:-1, -1] / total, mirrored(self._sums[:-1, :-1])
        covariance /= total
        covariance -= offset[:, None] * offset
        return Scatter(total, self._origin, offset, covariance)


def _slab_scatters(
    labels: Array, count: int, columns: Array, Y: Array, weights: Array, slab: Array, part: slice
) -> list[Scatter | None]:
    members = [(labels[part] == label).nonzero()[0] for label in range(count)]
    sums = [
        _Sums(slab, rows, columns, Y[:, part], weights[part]) if rows.size else None
        for rows in members
    ]
    with np.errstate(all="ignore"):  # bad values are reported from the result
        # A band stays in cache while each atom takes its rows from it.
        for band in tiles(len(slab), len(columns) + len(Y), least=256 * count):
            for atom in filter(None, sums):
                atom.add(band)
        return [atom.scatter() if atom else None for atom in sums]


def _merge_each(first: list, second: list) -> list:
    with np.errstate(all="ignore"):
        return [merge(pair) for pair in zip(first, second, strict=True)]


class Scatters:
    """The scatters of several sets of rows, over the columns that are not excluded.

    Rows that every set uses equally often form an *atom*. When the atoms are few, as with K folds,
    one pass finds their scatters and each set is a sum of them.
    """

    def __init__(self, problem: Problem, row_sets: Sequence[Rows], ys: Sequence[Array]) -> None:
        self._problem, self.columns = problem, problem.included
        self._places = {id(y): k for k, y in enumerate(ys)}
        self._ys, self.Y = list(ys), np.array(ys)  # the list keeps the ids taken
        p, size = len(self.columns), len(self.columns) + len(ys)
        self._labels, self._examples = _atoms(problem.weights, row_sets)
        self.shared = not problem.design.sparse and len(self._examples) <= len(row_sets) + 2
        held = (len(self._examples) if self.shared else 1) * thread_count() + 4
        require_memory(held * size**2, f"The Gram matrix of {p:,} columns", "Use fewer columns.")
        if p < problem.design.shape[1] or (self._labels < 0).any():
            require_finite(problem.design, problem.names)
        if self.shared:
            self._atoms = self._measure(self._labels, len(self._examples), problem.weights)

    @staticmethod
    def would_share(problem: Problem, row_sets: Sequence[Rows]) -> bool:
        return len(_atoms(problem.weights, row_sets)[1]) <= len(row_sets) + 2

    def mean_squared_error(
        self, rows: Rows, y: Array, centered_y: Array, models: Solution
    ) -> Array | None:
        """The models' errors on these rows, or None if the subtraction would cancel six digits."""
        _, origin, offset, covariance = self.of(rows)
        p, columns = len(self.columns), self.columns
        coefs = models.coefs.toarray() if scipy.sparse.issparse(models.coefs) else models.coefs
        vectors = np.zeros((len(coefs), len(origin)))
        vectors[:, :p], vectors[:, p + self.place(y)] = coefs[:, columns], -1.0
        shift = (origin[:p] - models.origin[columns]) + (offset[:p] - models.offset[columns])
        errors = np.sum(vectors @ covariance * vectors, axis=1)
        errors += (vectors[:, :p] @ shift - rows.weights @ centered_y) ** 2
        return errors if (errors >= 1e-6 * (vectors**2 @ covariance.diagonal())).all() else None

    def place(self, y: Array) -> int:
        """The row of `Y` that holds this response."""
        return self._places[id(y)]

    def of(self, rows: Rows) -> Scatter:
        if self._problem.design.sparse:
            return _sparse_scatter(self._problem, rows, self.columns, self.Y)
        if self.shared:
            counts = None if rows.counts is None else rows.counts[self._examples]
            scatter = merge(self._atoms, counts)
        else:
            scatter = self._measure(np.where(rows.weights > 0, 0, -1), 1, rows.weights)[0]
        assert scatter is not None
        return scatter

    def _measure(self, labels: Array, count: int, weights: Array) -> list[Scatter | None]:
        design, columns = self._problem.design, self.columns
        measure = functools.partial(_slab_scatters, labels, count, columns, self.Y, weights)
        atoms = design.reduce_slabs(0, measure, _merge_each)
        for atom in filter(None, atoms):
            squares = atom.covariance.diagonal()[: len(self.columns)]
            reject_columns(design, squares, self._problem.names, columns)
        return atoms


def _atoms(weights: Array, row_sets: Sequence[Rows]) -> tuple[Array, Array]:
    """Each row's atom, or -1 if no set gives it weight, and one row of each atom."""
    labels, used = np.zeros(len(weights), np.int64), np.zeros(len(weights), bool)
    for rows in row_sets:
        used |= rows.weights > 0
        if rows.counts is not None:
            labels = labels * (int(rows.counts.max()) + 1) + rows.counts
            if labels.max() >> 30:
                labels = np.unique(labels, return_inverse=True)[1]
    if labels.any():
        _, first, labels[used] = np.unique(labels[used], return_index=True, return_inverse=True)
        return np.where(used, labels, -1), used.nonzero()[0][first]
    return used - 1, used.nonzero()[0][:1]


def _sparse_scatter(problem: Problem, rows: Rows, columns: Array, Y: Array) -> Scatter:
    Z = CenteredSparse.measure(problem, rows, columns)
    means, centered = zip(*(rows.center(y) for y in Y), strict=True)
    responses = scipy.sparse.csr_array(np.array(centered) * rows.root)
    stored, offsets = scipy.sparse.vstack([Z.stored, responses]), np.append(Z.offsets, [0] * len(Y))
    covariance = (stored @ stored.T).toarray() - np.outer(offsets, offsets)
    return Scatter(
        rows.total, np.append(Z.origin, means), np.append(Z.offset, [0] * len(Y)), covariance
    )
