"""The few operations through which every solver reads X."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._kernels import column_major
from .._kernels.block import Block
from .._runtime import (
    Array,
    Selection,
    parallel_map,
    parallel_ranges,
    require_memory,
    split,
    thread_count,
)

type OfSlab[Result] = Callable[[Any, slice], Result]
type Merge[Result] = Callable[[Result, Result], Result]

# Entries in a float64 working copy of part of X: enough for BLAS 3, and about a level-3 cache.
TILE_ENTRIES = 1 << 19
_NO_ROWS = np.empty(0, np.uint32)


class Gathered(NamedTuple):
    """A block, and if it is sparse, where its columns start and end, and their offsets."""

    block: Block
    starts: Any
    offsets: Any

    def matrix(self) -> tuple[Any, Array]:
        """The sparse columns as the rows of a CSR array, and their offsets."""
        narrow = max(self.starts[-1], len(self.block.root)) < 1 << 31
        rows = self.block.rows.view(np.int32) if narrow else self.block.rows.astype(np.int64)
        parts = self.block.values, rows, self.starts.astype(rows.dtype)
        shape = len(self.offsets), len(self.block.root)
        return scipy.sparse.csr_array(parts, shape), self.offsets


class Operator(NamedTuple):
    """Products with X about some center, from which the means are still `shift` away."""

    multiply: Callable[[Array], Array]
    products: Callable[[Array], Array]
    shift: Array

    def times(self, coefs: Array) -> Array:
        products = self.multiply(coefs)
        products -= self.shift @ coefs
        return products

    def transposed_times(self, vectors: Array) -> Array:
        """For (n, K) vectors."""
        lines = np.ascontiguousarray(vectors.T)
        return self.products(lines).T - np.outer(self.shift, lines.sum(axis=1))


class Gaps(NamedTuple):
    """Each column's stand-in for NaN, and for values that are larger than the limit."""

    fills: Array
    limit: float = np.inf

    def of(self, columns: Selection) -> Gaps:
        return Gaps(np.array(self.fills[columns]), self.limit)

    def fill(self, values: Array) -> Array:
        """A copy of an array that has these columns."""
        return np.where(np.abs(values) <= self.limit, values, self.fills)


class Design(ABC):
    shape: tuple[int, int]
    sparse = False
    # Whether single columns are cheap to read. If so, the design has `gather`, and its
    # `products` take any columns; if not, a `ColumnStore` keeps those in use.
    by_column = False
    always_finite = False
    least_slabs = 1  # more where a slab is a copy, which must stay small

    @property
    def entries(self) -> int:
        return self.shape[0] * self.shape[1]

    def center_near(self, means: Array) -> Array:
        """The best `center` for `products`."""
        return means

    @abstractmethod
    def moments(self, weights: Array, targets: Array) -> Array:
        """For each row of `weights` and `targets`, four statistics of each column x.

        They are an origin c near x's values, and the sums of weights (x - c),
        weights (x - c)^2 and targets (x - c). The shape is (tasks, 4, p).
        """

    @abstractmethod
    def products(self, vectors: Array, columns: Selection, center: Array) -> Array:
        """vectors @ (X[:, columns] - center). The center comes from `center_near`."""

    @abstractmethod
    def multiply(self, rows: Selection, columns: Selection, center: Array, coefs: Any) -> Array:
        """(X[rows, columns] - center) @ coefs. The rows and columns rise."""

    @abstractmethod
    def take(self, columns: Array) -> Array:
        """These columns' values, one column a row."""

    @abstractmethod
    def slab(self, axis: int, part: slice) -> Any:
        """Some whole rows (axis 0) or whole columns (axis 1), sparse or for `Tile.of`."""

    @abstractmethod
    def observed(self, weights: Array) -> Array:
        """Three rows: each column's weighted mean where it is not NaN, a magnitude near its mean
        square, and the weight that is NaN. Rows without weight may hold anything."""

    @abstractmethod
    def filled(self, gaps: Gaps) -> Design:
        """The same, with its gaps filled as they are read."""

    def gather(
        self, chosen: Array, ids: Array, origin: Array, offset: Array, root: Array
    ) -> Gathered:
        """The block of the `chosen` columns, less origin[ids] and offset[ids], times `root`."""
        require_memory(len(ids) * len(root), "The columns in use")
        out = np.empty((len(ids), len(root)))

        def fill(start: int, stop: int) -> None:
            self.gather_into(
                out[start:stop], chosen[start:stop], ids[start:stop], origin, offset, root
            )

        parallel_ranges(fill, len(ids), 5 * out.size)
        return Gathered(Block(out.reshape(-1), _NO_ROWS, root), None, None)

    def gather_into(self, out: Array, chosen: Array, ids: Array, *statistics: Array) -> None:
        for part in tiles(len(ids), self.shape[0], least=1):
            lines = kernel_view(self.take(chosen[part]))
            column_major.gather(
                lines, np.arange(len(lines)), ids[part], *statistics, out[part], None
            )

    def operator(self, means: Array, deviations: Array) -> Operator:
        """All of X less these means, for a method that multiplies by it again and again."""
        center, everything = self.center_near(means), slice(None)
        return Operator(
            lambda coefs: self.multiply(everything, everything, center, coefs),
            lambda vectors: self.products(vectors, everything, center),
            means - center,
        )

    def copy_columns(self, columns: Array, slots: Array, out: Array) -> None:
        out[slots] = self.take(columns)

    def reduce_slabs[Result](
        self, axis: int, function: OfSlab[Result], combine: Merge[Result]
    ) -> Result:
        """Apply `function(slab, its range)` across X, where the data is, and combine in order."""
        count = max(thread_count(), self.least_slabs) if self.entries > TILE_ENTRIES else 1
        parts = split(self.shape[axis], count)
        work = self.entries * min(self.shape)

        def run(share: slice) -> Result:
            return reduce(combine, (function(self.slab(axis, part), part) for part in parts[share]))

        return reduce(combine, parallel_map(run, split(len(parts), thread_count()), work))


def kernel_view(array: Array) -> Array:
    view = array.view(np.uint8 if array.dtype == bool else array.dtype)
    view.flags.writeable = False  # so that one compiled signature serves all arrays
    return view


def indices_of(selection: Selection, length: int) -> Array:
    return np.arange(*selection.indices(length)) if isinstance(selection, slice) else selection


def overlaps(edges: Array, selection: Selection) -> Iterator[tuple[int, slice, Array]]:
    """Each part that a rising selection meets, the places in the selection, and in the part."""
    chosen = indices_of(selection, edges[-1])
    cuts = np.searchsorted(chosen, edges)
    for k in (cuts[1:] > cuts[:-1]).nonzero()[0]:
        yield int(k), slice(cuts[k], cuts[k + 1]), chosen[cuts[k] : cuts[k + 1]] - edges[k]


def tiles(length: int, breadth: int, least: int = 256) -> list[slice]:
    """Cut range(length) into pieces that make tiles of this breadth."""
    return split(length, -(-length // max(TILE_ENTRIES // max(breadth, 1), least)))
