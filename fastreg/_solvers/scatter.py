"""Weighted Gram matrices of [X, Y], from one pass over the rows, for ridge and for tall paths."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._designs.base import tiles
from .._designs.dense import Tile
from .._kernels.symmetric import add_gram, add_multiple, mirror
from .._memory import require_memory
from .._problem import Problem, Rows, Solution
from .._runtime import checkpoint, parallel_map, thread_count
from .._types import Array
from .._values import reject_columns, require_finite
from .atoms import Atoms, find_atoms
from .centered import CenteredSparse

# Weighted quantiles of the rows whose median is the origin: typical values, and exact for a
# constant column.
_PROBES = np.linspace(0.05, 0.95, 9)
# The fewest rows of each atom in one update of its Gram matrix.
BAND_ROWS = 400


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
        add_multiple(share, part.covariance, covariance)
    return Scatter(weights.sum(), origin, offset, covariance)


def _origin(slab: Array, rows: Array, columns: Array, Y: Array, weights: Array) -> Array:
    running = np.cumsum(weights[rows])
    probes = rows[np.searchsorted(running, _PROBES * running[-1])]
    sample = np.hstack([slab[np.ix_(probes, columns)], Y[:, probes].T], dtype=float)
    return np.sort(sample, axis=0)[len(probes) // 2]


def _from_sums(origin: Array, sums: Array) -> Scatter:
    """`sums` is the upper triangle of the Gram matrix of [X, Y, 1], about the origin."""
    total = sums[-1, -1]
    offset, covariance = sums[:-1, -1] / total, np.empty((len(origin), len(origin)))
    mirror(sums, 1 / total, offset, covariance)
    return Scatter(total, origin, offset, covariance)


def _slab_scatters(
    labels: Array, count: int, columns: Array, Y: Array, weights: Array, slab: Array, part: slice
) -> list[Scatter | None]:
    """Each atom's scatter over one slab, which is read once, a band of rows at a time."""
    labels, Y, weights, p = labels[part], Y[:, part], weights[part], len(columns)
    members = [(labels == label).nonzero()[0] for label in range(count)]
    origins = np.zeros((count, p + len(Y)))
    sums = np.zeros((count, p + len(Y) + 1, p + len(Y) + 1))
    for label, rows in enumerate(members):
        if rows.size:
            origins[label] = _origin(slab, rows, columns, Y, weights)
    with np.errstate(all="ignore"):  # bad values are reported from the result
        for band in tiles(len(slab), p + len(Y), least=BAND_ROWS * count):
            groups = [m[slice(*np.searchsorted(m, [band.start, band.stop]))] for m in members]
            rows, cuts = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
            root = np.sqrt(weights[rows])
            tile = Tile(rows, columns, cuts, origins[:, :p].copy(), root, np.ones(p))
            values = tile.of(slab, spare=len(Y) + 1)
            values[:, p:-1] = root[:, None] * (Y[:, rows].T - origins[labels[rows], p:])
            values[:, -1] = root
            for label in np.diff(cuts).nonzero()[0].tolist():
                checkpoint()
                add_gram(values, slice(cuts[label], cuts[label + 1]), sums[label])
        return [
            _from_sums(origin, total) if rows.size else None
            for origin, total, rows in zip(origins, sums, members, strict=True)
        ]


def _merge_each(first: list, second: list) -> list:
    def merge_pair(pair: tuple) -> Scatter | None:
        with np.errstate(all="ignore"):
            return merge(pair)

    work = 10 * sum(part.covariance.size for part in first if part)
    return parallel_map(merge_pair, list(zip(first, second, strict=True)), work)


class Scatters:
    """The scatters of several sets of rows, over the columns that are not excluded.

    When their atoms are few, one pass finds the atoms' scatters and each set is a sum of them.
    """

    def __init__(
        self,
        problem: Problem,
        row_sets: Sequence[Rows],
        ys: Sequence[Array],
        atoms: Atoms | None = None,
    ) -> None:
        self._problem, self.columns = problem, problem.included
        self._places = {id(y): k for k, y in enumerate(ys)}
        self._ys, self.Y = list(ys), np.array(ys)  # the list keeps the ids taken
        p, size = len(self.columns), len(self.columns) + len(ys)
        labels, self._examples, few = atoms or find_atoms(row_sets)
        self._shared = few and not problem.design.sparse
        held = (len(self._examples) if self._shared else 1) * thread_count() + 4
        require_memory(held * size**2, f"The Gram matrix of {p:,} columns", "Use fewer columns.")
        if p < problem.design.shape[1] or (labels < 0).any():
            require_finite(problem.design, problem.names)
        if self._shared:
            self._atoms = self._measure(labels, len(self._examples), problem.weights)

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
        errors = np.einsum("lj,lj->l", vectors @ covariance, vectors)
        errors += (vectors[:, :p] @ shift - rows.weights @ centered_y) ** 2
        return errors if (errors >= 1e-6 * (vectors**2 @ covariance.diagonal())).all() else None

    def place(self, y: Array) -> int:
        """The row of `Y` that holds this response."""
        return self._places[id(y)]

    def of(self, rows: Rows) -> Scatter:
        if self._problem.design.sparse:
            return _sparse_scatter(self._problem, rows, self.columns, self.Y)
        if self._shared:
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


def _sparse_scatter(problem: Problem, rows: Rows, columns: Array, Y: Array) -> Scatter:
    Z = CenteredSparse.measure(problem, rows, columns)
    means, centered = zip(*(rows.center(y) for y in Y), strict=True)
    responses = scipy.sparse.csr_array(np.array(centered) * rows.root)
    stored, offsets = scipy.sparse.vstack([Z.stored, responses]), np.append(Z.offsets, [0] * len(Y))
    covariance = (stored @ stored.T).toarray() - np.outer(offsets, offsets)
    return Scatter(
        rows.total, np.append(Z.origin, means), np.append(Z.offset, [0] * len(Y)), covariance
    )
