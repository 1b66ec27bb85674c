"""A contiguous NumPy array or memory map, read in place."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels import column_major, row_major
from .._kernels.block import Block
from .._runtime import (
    PIECE_WORK,
    Array,
    Selection,
    checkpoint,
    parallel_map,
    parallel_ranges,
    require_memory,
    split,
)
from .base import Design, Gathered, Operator, indices_of, kernel_view, tiles

# From this many vectors and columns on, BLAS gains more than a centred copy of each tile costs.
MANY_VECTORS, STRIPE = 100, 256
# With means up to this many standard deviations, BLAS may multiply first and centre afterwards.
UNCENTRED = 100
_NO_ROWS = np.empty(0, np.uint32)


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

    def of(self, slab: Array) -> Array:
        """Its values as float64, in the slab's order."""
        slab, by_columns = kernel_view(slab), abs(slab.strides[0]) < abs(slab.strides[1])
        out = np.empty((len(self.rows), len(self.columns)), order="F" if by_columns else "C")
        if by_columns:
            column_major.copy_tile(slab.T, self, out.T)
        else:
            row_major.copy_tile(slab, self, out)
        return out


class DenseDesign(Design):
    def __init__(self, array: Array) -> None:
        array = readable(np.asarray(array))
        self.array = kernel_view(array)
        self.shape = array.shape  # type: ignore[assignment]
        self.by_column = array.flags.f_contiguous
        self.always_finite = array.dtype.kind != "f"

    def moments(self, weights: Array, targets: Array) -> Array:
        out = np.zeros((len(weights), 4, self.shape[1]))
        pivots = weights.argmax(axis=1)  # the heaviest row cannot lie far from the mean
        kernels, lines = (column_major, self.array.T) if self.by_column else (row_major, self.array)
        parallel_ranges(
            lambda start, stop: kernels.moments(lines, start, stop, pivots, weights, targets, out),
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
        parallel_ranges(lambda a, b: kernel(lines, chosen, a, b, center, vectors, out), width, work)
        return out[:count]

    def _products_by_blas(self, vectors: Array, columns: Array, center: Array) -> Array:
        rows, out = np.arange(self.shape[0]), np.empty((len(vectors), len(columns)))
        first, *others = tiles(len(rows), STRIPE)

        def fill(part: slice) -> None:
            def tile(band: slice) -> Array:
                checkpoint()
                return Tile.centered(rows[band], columns[part], center[part]).of(self.array)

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
                tile = Tile.centered(rows[band], columns[part], center[part]).of(self.array)
                out[band] += tile @ coefs[part]

        work = (out.size + 8 * len(rows)) * len(columns)
        parallel_map(add_rows, tiles(len(rows), len(columns)), work)
        return out

    def operator(self, means: Array, deviations: Array) -> Operator:
        X, work = self.array, 4 * self.entries
        if X.dtype != float or (np.abs(means) > UNCENTRED * deviations).any():
            return super().operator(means, deviations)
        bands = split(len(X), 2 * (1 + int(work / PIECE_WORK)))
        return Operator(
            lambda coefs: np.vstack(parallel_map(lambda band: X[band] @ coefs, bands, work)),
            lambda lines: np.sum(
                parallel_map(lambda at: lines[:, at] @ X[at], bands, work), axis=0
            ),
            means,
        )

    def take(self, columns: Array) -> Array:
        out = np.empty((len(columns), self.shape[0]), self.array.dtype)
        self.copy_columns(columns, np.arange(len(columns)), out)
        return out

    def copy_columns(self, columns: Array, slots: Array, out: Array) -> None:
        if self.by_column:
            out[slots] = self.array.T[columns]
            return
        parallel_ranges(
            lambda a, b: row_major.copy_columns(self.array, columns[a:b], slots[a:b], out),
            len(columns),
            20 * len(columns) * self.shape[0],  # each entry is a cache miss
        )

    def slab(self, axis: int, part: slice) -> Array:
        return self.array[:, part] if axis else self.array[part]

    def gather(
        self, chosen: Array, ids: Array, origin: Array, offset: Array, root: Array
    ) -> Gathered:
        require_memory(len(ids) * len(root), "The columns in use")
        out, lines = np.empty((len(ids), len(root))), self.array.T
        parallel_ranges(
            lambda a, b: column_major.gather(lines, chosen, ids, a, b, origin, offset, root, out),
            len(ids),
            5 * out.size,
        )
        return Gathered(Block(out.reshape(-1), _NO_ROWS, root), None, None)
