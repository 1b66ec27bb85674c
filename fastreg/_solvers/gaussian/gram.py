"""Weighted Gram matrices of X and its products with Y, from one pass over the rows."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._designs import SparseDesign, Tile, reject_columns, require_finite, tiles
from ..._kernels.symmetric import add_gram, add_multiple, mirror
from ..._model import FEW_FOLDS, Folds, Problem, Responses, Rows, Solution, SquaredError
from ..._runtime import Array, Selection, checkpoint, parallel_map, require_memory, thread_count

# Weighted quantiles of the rows whose median is the origin: typical values, and exact for a
# constant column.
_PROBES = np.linspace(0.05, 0.95, 9)
# The fewest rows of each part in one update of its Gram matrix.
BAND_ROWS = 400
# So many products with a vector are no slower than one with a matrix, which BLAS repacks.
FEW_VECTORS = 4


class Gram(NamedTuple):
    """Moments of the p columns and K responses of [X, Y], over some rows."""

    weight: float
    origin: Array  # the means are origin + offset
    offset: Array
    covariance: Array  # of X with [X, Y]
    y_variance: Array


def merge(parts: Sequence[Gram | None], counts: Array | None = None) -> Gram | None:
    """All parts together, each taken `counts` times. It only adds, so it loses no digits."""
    times = np.ones(len(parts)) if counts is None else counts
    present = [(part, part.weight * t) for part, t in zip(parts, times, strict=True) if part and t]
    if not present:
        return None
    if len(present) == 1:
        return present[0][0]._replace(weight=present[0][1])
    weights, p = np.array([weight for _, weight in present]), len(present[0][0].covariance)
    shares, origin = weights / weights.sum(), present[weights.argmax()][0].origin
    means = np.array([part.origin - origin + part.offset for part, _ in present])
    offset = shares @ means
    means -= offset
    covariance, y_variance = (shares * means[:, :p].T) @ means, shares @ means[:, p:] ** 2
    for (part, _), share in zip(present, shares, strict=True):
        add_multiple(share, part.covariance, covariance)
        y_variance += share * part.y_variance
    return Gram(weights.sum(), origin, offset, covariance, y_variance)


def _origin(slab: Array, rows: Array, columns: Array, Y: Array, weights: Array) -> Array:
    running = np.cumsum(weights[rows])
    probes = rows[np.searchsorted(running, _PROBES * running[-1])]
    sample = np.hstack([slab[np.ix_(probes, columns)], Y[:, probes].T], dtype=float)
    return np.sort(sample, axis=0)[len(probes) // 2]


def _as_range(rows: Array) -> Selection:
    """Rising rows without a gap as a slice, which copies nothing."""
    return slice(rows[0], rows[-1] + 1) if rows.size and rows[-1] - rows[0] < len(rows) else rows


def _slab_grams(
    labels: Array, count: int, columns: Array, Y: Array, weights: Array, slab: Array, part: slice
) -> list[Gram | None]:
    """Each part's Gram over one slab, which is read once, a band of rows at a time."""
    labels, Y, weights, p = labels[part], Y[:, part], weights[part], len(columns)
    members = [(labels == label).nonzero()[0] for label in range(count)]
    origins = np.zeros((count, p + len(Y)))
    for label, rows in enumerate(members):
        if rows.size:
            origins[label] = _origin(slab, rows, columns, Y, weights)
    # About the origins: X'X, and X' times [Y, 1].
    squares, products = np.zeros((count, p, p)), np.zeros((count, len(Y) + 1, p))
    Y1, root = np.empty((len(Y) + 1, len(labels))), np.sqrt(weights)
    Y1[-1] = 1.0
    np.subtract(Y, origins[labels if count > 1 else [0], p:].T, out=Y1[:-1])
    Y1 *= root
    with np.errstate(all="ignore"):  # bad values are reported from the result
        for band in tiles(len(slab), p, least=BAND_ROWS * count):
            groups = [m[slice(*np.searchsorted(m, [band.start, band.stop]))] for m in members]
            rows, cuts = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
            tile = Tile(rows, columns, cuts, origins[:, :p].copy(), root[rows], np.ones(p))
            values = tile.of(slab)
            for label in np.diff(cuts).nonzero()[0].tolist():
                checkpoint()
                some = slice(cuts[label], cuts[label + 1])
                add_gram(values, some, squares[label])
                vectors = Y1[:, _as_range(rows[some])]
                vectors = vectors[:, None] if len(Y1) <= FEW_VECTORS else vectors
                products[label] += (vectors @ values[some]).reshape(len(Y1), p)
        return [
            _about_means(origins[k], squares[k], products[k], Y1[:-1, rows], root[rows])
            for k, rows in enumerate(map(_as_range, members))
        ]


def _about_means(origin: Array, squares: Array, products: Array, Y: Array, root: Array) -> Any:
    """Y is about its origin, and times the `root` of the weights."""
    total, p = float(root @ root), len(squares)
    if not total:
        return None
    x_offset, y_offset = products[-1] / total, Y @ root / total
    covariance = np.empty((p, len(origin)))
    mirror(squares, 1 / total, x_offset, covariance)
    covariance[:, p:] = products[:-1].T / total - np.outer(x_offset, y_offset)
    y_variance = np.einsum("ki,ki->k", Y, Y) / total - y_offset**2
    return Gram(total, origin, np.append(x_offset, y_offset), covariance, y_variance)


def _merge_each(first: list, second: list) -> list:
    def merge_pair(pair: tuple) -> Gram | None:
        with np.errstate(all="ignore"):
            return merge(pair)

    work = 10 * sum(part.covariance.size for part in first if part)
    return parallel_map(merge_pair, list(zip(first, second, strict=True)), work)


class Partition(NamedTuple):
    """Rows that every fold uses equally often form one part."""

    labels: Array  # each row's part, or -1 if it has no weight
    examples: Array  # one row of each part


def fold_partition(folds: Folds) -> Partition | None:
    """None unless the parts are so few that a matrix for each is no dearer than one a fold."""
    if len(folds) > FEW_FOLDS:
        return None
    row_sets = list(map(folds.training, range(len(folds))))
    if not folds.complementary:
        row_sets += map(folds.testing, range(len(folds)))
    used = folds.everything.weights > 0
    labels, span = np.zeros(len(used), np.int64), 1
    for rows in row_sets:
        assert rows.counts is not None
        base = int(rows.counts.max()) + 1
        labels, span = labels * base + rows.counts, span * base
        if span >> 30:
            labels, span = np.unique(labels, return_inverse=True)[1], len(used)
    _, first, labels[used] = np.unique(labels[used], return_index=True, return_inverse=True)
    if len(first) > len(row_sets) + 3:
        return None
    return Partition(np.where(used, labels, -1), used.nonzero()[0][first])


class Grams:
    """The Gram of any rows, over these `columns`.

    With few folds, one pass finds that of each part of their partition, and each fold's is a sum.
    """

    def __init__(
        self, problem: Problem, columns: Array, responses: Responses, folds: Folds | None
    ) -> None:
        self._problem, self.columns, self.responses = problem, columns, responses
        design, p = problem.design, len(columns)
        self.partition = fold_partition(folds) if folds and not design.sparse else None
        count = len(self.partition.examples) if self.partition else 1
        size = (count * thread_count() + 4) * p * (p + len(responses.Y))
        require_memory(size, f"The Gram matrix of {p:,} columns", "Use fewer columns.")
        if p < design.shape[1] or responses.rows.size < design.shape[0]:
            require_finite(design, problem.names)
        if self.partition:
            self._parts = self._measure(self.partition.labels, count, problem.weights)

    def of(self, rows: Rows) -> Gram:
        if self._problem.design.sparse:
            return self._of_sparse(rows)
        if self.partition:
            counts = None if rows.counts is None else rows.counts[self.partition.examples]
            gram = merge(self._parts, counts)
        else:
            gram = self._measure(np.where(rows.weights > 0, 0, -1), 1, rows.weights)[0]
        assert gram is not None
        return gram

    def mean_squared_errors(self, loss: SquaredError, rows: Rows, models: Solution) -> Array | None:
        """The (L, K) errors on these rows, or None if the subtraction would cancel six digits."""
        _, origin, offset, covariance, y_variance = self.of(rows)
        p, coefs = len(self.columns), models.coefs.on(np.arange(models.coefs.width))
        coefs = coefs[..., self.columns]
        shift = (origin[:p] - models.center[self.columns]) + offset[:p]
        bias = models.intercepts + coefs @ shift - (origin + offset)[p:][loss.outputs]
        pulls = (coefs.reshape(bias.size, p) @ covariance[:, :p]).reshape(coefs.shape)
        pulls -= 2 * covariance[:, p:][:, loss.outputs].T
        errors = np.einsum("lkj,lkj->lk", coefs, pulls) + y_variance[loss.outputs] + bias**2
        sizes = coefs**2 @ covariance.diagonal() + y_variance[loss.outputs]
        return errors if (errors >= 1e-6 * sizes).all() else None

    def _measure(self, labels: Array, count: int, weights: Array) -> list[Gram | None]:
        design, columns = self._problem.design, self.columns
        measure = functools.partial(_slab_grams, labels, count, columns, self.responses.Y, weights)
        parts = design.reduce_slabs(0, measure, _merge_each)
        for part in filter(None, parts):
            reject_columns(design, part.covariance.diagonal(), self._problem.names, columns)
        return parts

    def _of_sparse(self, rows: Rows) -> Gram:
        design, weights, columns = self._problem.design, rows.weights[None], self.columns
        origin, offset, squares, _ = design.moments(weights, weights)[0]
        reject_columns(design, squares, self._problem.names)
        stored, offsets = design.gather(columns, columns, origin, offset, rows.root).matrix()
        means, Y = rows.center(self.responses.Y)
        squares = SparseDesign(stored.tocsc()).outer_products(np.ones(len(rows.root)))
        squares -= np.outer(offsets, offsets)
        covariance = np.hstack([squares, stored @ (Y * rows.root).T])
        origin, offset = np.append(origin[columns], means), np.pad(offset[columns], (0, len(Y)))
        return Gram(rows.total, origin, offset, covariance, rows.mean_squares(Y))
