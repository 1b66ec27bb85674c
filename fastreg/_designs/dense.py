"""A contiguous NumPy array or memory map, read in place."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .._kernels import column_major, missing, row_major
from .._runtime import (
    PIECE_WORK,
    Array,
    Selection,
    checkpoint,
    parallel_map,
    parallel_ranges,
    split,
)
from .base import Design, Gaps, Operator, indices_of, kernel_view, tiles

# From this many vectors and columns on, BLAS gains more than a centred copy of each tile costs.
MANY_VECTORS, STRIPE = 100, 256
# With means up to this many standard deviations, BLAS may multiply first and centre afterwards.
UNCENTRED = 100


def is_readable(array: Array) -> bool:
    """Whether the kernels can read this array as it lies."""
    flags, dtype = array.flags, array.dtype
    native = dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")
    return native and flags.aligned and (flags.c_contiguous or flags.f_contiguous)


def readable(array: Array) -> Array:
    """The array itself if the kernels can read it, else a copy that they can."""
    if is_readable(array):
        return array
    dtype = array.dtype.newbyteorder("=")
    return np.array(array, np.float64 if dtype.char in "eg" else dtype, order="K")


class Tile(NamedTuple):
    """Part of X, centred and then scaled. The rows between two `cuts` share a row of `centers`."""

    rows: Array
    columns: Array
    cuts: Array
    centers: Array
    row_scale: Array
    column_scale: Array

    @classmethod
    def centered(cls, rows: Array, columns: Array, center: Array) -> Tile:
        cuts, centers = np.array([0, len(rows)]), np.array(center, ndmin=2)
        return cls(rows, columns, cuts, centers, np.ones(len(rows)), np.ones(len(columns)))

    def of(self, slab: Array | LazySlab) -> Array:
        """Its values as float64, in the slab's order."""
        return self.of_array(slab) if isinstance(slab, np.ndarray) else slab.tile(self)

    def of_array(self, slab: Array, gaps: Gaps | None = None) -> Array:
        slab, by_columns = kernel_view(slab), abs(slab.strides[0]) < abs(slab.strides[1])
        out = np.empty((len(self.rows), len(self.columns)), order="F" if by_columns else "C")
        if by_columns:
            column_major.copy_tile(slab.T, self, out.T, gaps)
        else:
            row_major.copy_tile(slab, self, out, gaps)
        return out


class LazySlab(ABC):
    """A slab whose values exist only in the tiles that are copied from it."""

    shape: tuple[int, ...]

    @abstractmethod
    def tile(self, tile: Tile) -> Array: ...

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        """By rows, as positions or a mask, or by `np.ix_` of rows and rising columns."""
        rows, columns = key if isinstance(key, tuple) else (key, np.arange(self.shape[1]))
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.flatten()
        return self.tile(Tile.centered(rows, columns.flatten(), np.zeros(columns.size)))


class SlabWithGaps(LazySlab):
    def __init__(self, values: Array, gaps: Gaps) -> None:
        self._values, self._gaps, self.shape = values, gaps, values.shape

    def tile(self, tile: Tile) -> Array:
        return tile.of_array(self._values, self._gaps)


class DenseDesign(Design):
    def __init__(self, array: Array, gaps: Gaps | None = None) -> None:
        array = readable(np.asarray(array))
        self.array = kernel_view(array)
        self.shape = array.shape  # type: ignore[assignment]
        self.by_column = array.flags.f_contiguous
        self.always_finite = array.dtype.kind != "f"
        self._gaps = None if self.always_finite else gaps
        self._whole = SlabWithGaps(self.array, self._gaps) if self._gaps else self.array

    def moments(self, weights: Array, targets: Array) -> Array:
        out = np.zeros((len(weights), 4, self.shape[1]))
        pivots = weights.argmax(axis=1)  # the heaviest row cannot lie far from the mean
        kernels, lines = (column_major, self.array.T) if self.by_column else (row_major, self.array)
        parallel_ranges(
            lambda start, stop: kernels.moments(
                lines, start, stop, pivots, weights, targets, out, self._gaps
            ),
            self.shape[1],
            3 * self.entries * len(weights),
        )
        return out

    def products(self, vectors: Array, columns: Selection, center: Array) -> Array:
        count, width = len(vectors), len(center)
        if count >= MANY_VECTORS and width >= STRIPE:
            return self._products_by_blas(vectors, indices_of(columns, self.shape[1]), center)
        if self.by_column:
            kernel, lines = column_major.products, self.array.T
            chosen: Any = indices_of(columns, self.shape[1])
            out = np.empty((count, width))
        else:
            assert isinstance(columns, slice)
            kernel, lines, chosen = row_major.products, self.array, columns.start or 0
            if count % 4:
                vectors = np.vstack([vectors, np.zeros((-count % 4, self.shape[0]))])
            out = np.zeros((len(vectors), width))
        work = self.shape[0] * width * max(count, 2)
        parallel_ranges(
            lambda a, b: kernel(lines, chosen, a, b, center, vectors, out, self._gaps), width, work
        )
        return out[:count]

    def _products_by_blas(self, vectors: Array, columns: Array, center: Array) -> Array:
        rows, out = np.arange(self.shape[0]), np.empty((len(vectors), len(columns)))
        first, *others = tiles(len(rows), STRIPE)

        def fill(part: slice) -> None:
            def tile(band: slice) -> Array:
                checkpoint()
                return Tile.centered(rows[band], columns[part], center[part]).of(self._whole)

            np.matmul(vectors[:, first], tile(first), out=out[:, part])
            for band in others:
                out[:, part] += vectors[:, band] @ tile(band)

        stripes = max(len(tiles(len(columns), 4 * len(rows))), 2)
        parallel_map(fill, split(len(columns), stripes + stripes % 2), out.size * len(rows))
        return out

    def multiply(self, rows: Selection, columns: Selection, center: Array, coefs: Any) -> Array:
        rows, columns = indices_of(rows, self.shape[0]), indices_of(columns, self.shape[1])
        out, stripes = np.zeros((len(rows), coefs.shape[1])), tiles(len(columns), 256)

        def add_rows(band: slice) -> None:
            for part in stripes:
                checkpoint()
                tile = Tile.centered(rows[band], columns[part], center[part]).of(self._whole)
                out[band] += tile @ coefs[part]

        work = (out.size + 8 * len(rows)) * len(columns)
        parallel_map(add_rows, tiles(len(rows), len(columns)), work)
        return out

    def operator(self, means: Array, deviations: Array) -> Operator:
        X, work = self.array, 4 * self.entries
        if X.dtype != float or self._gaps or (np.abs(means) > UNCENTRED * deviations).any():
            return super().operator(means, deviations)
        bands = split(len(X), 2 * (1 + int(work / PIECE_WORK)))

        def multiply(coefs: Array) -> Array:
            out = np.empty((coefs.shape[1], len(X)))  # each output's values lie together
            parallel_map(lambda at: np.matmul(coefs.T, X[at].T, out=out[:, at]), bands, work)
            return out.T

        return Operator(
            multiply,
            lambda lines: np.sum(
                parallel_map(lambda at: lines[:, at] @ X[at], bands, work), axis=0
            ),
            means,
        )

    def take(self, columns: Array) -> Array:
        out = np.empty((len(columns), self.shape[0]), float if self._gaps else self.array.dtype)
        self.copy_columns(columns, np.arange(len(columns)), out)
        return out

    def copy_columns(self, columns: Array, slots: Array, out: Array) -> None:
        def copy(start: int, stop: int) -> None:
            some, own = columns[start:stop], slots[start:stop]
            if self.by_column:
                out[own] = self.array.T[some]
            else:
                row_major.copy_columns(self.array, some, own, out)
            if self._gaps:
                missing.fill_columns(out, own, some, self._gaps)

        # Each entry of a row-major column is a cache miss.
        parallel_ranges(
            copy, len(columns), (2 if self.by_column else 20) * len(columns) * self.shape[0]
        )

    def slab(self, axis: int, part: slice) -> Any:
        values = self.array[:, part] if axis else self.array[part]
        if not self._gaps:
            return values
        return SlabWithGaps(values, self._gaps.of(part) if axis else self._gaps)

    def gather_into(self, out: Array, chosen: Array, ids: Array, *statistics: Array) -> None:
        column_major.gather(self.array.T, chosen, ids, *statistics, out, self._gaps)

    def observed(self, weights: Array) -> Array:
        p, live = self.shape[1], weights.nonzero()[0]
        # About a value of its own, the mean of a constant column is exact.
        origins, lacking, rows = np.zeros(p), np.arange(p), slice(0, 1)
        while lacking.size and rows.start < len(live):
            values = self.array[np.ix_(live[rows], lacking)]
            origins[lacking] = values[(values == values).argmax(axis=0), np.arange(len(lacking))]
            lacking, rows = lacking[np.isnan(origins[lacking])], slice(rows.stop, 2 * rows.stop)
        origins[lacking], out = 0.0, np.zeros((3, p))
        kernel, lines = (
            (missing.observe_columns, self.array.T)
            if self.by_column
            else (missing.observe_rows, self.array)
        )
        parallel_ranges(
            lambda a, b: kernel(lines, a, b, origins, weights, out), p, 3 * self.entries
        )
        with np.errstate(all="ignore"):  # bad values are reported from the result
            out[:2] /= np.maximum(weights.sum() - out[2], weights[live].min())
            out[0] += origins
            out[1] += out[0] ** 2
        return out

    def filled(self, gaps: Gaps) -> Design:
        return DenseDesign(self.array, gaps)
