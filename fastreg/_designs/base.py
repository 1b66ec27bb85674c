"""The few operations through which every solver reads X."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._kernels.block import Block
from .._runtime import parallel_map, split, thread_count
from .._types import Array, Selection

Result = TypeVar("Result")

# Entries in a float64 working copy of part of X: enough for BLAS 3, and about a level-3 cache.
TILE_ENTRIES = 1 << 19


class Gathered(NamedTuple):
    block: Block
    starts: Array  # one more than there are columns
    offsets: Array | float


class Design(ABC):
    shape: tuple[int, int]
    sparse = False
    # Whether single columns are cheap to read. If so, the design has `gather`, and its
    # `products` take any columns; if not, a `ColumnStore` keeps those in use.
    by_column = False
    always_finite = False
    remote = False  # every operation is a round trip to other processes

    @property
    def entries(self) -> int:
        return self.shape[0] * self.shape[1]

    @abstractmethod
    def moments(self, weights: Array, targets: Array) -> Array:
        """For each row of `weights` and `targets`, four statistics of each column x.

        They are an origin c near x's values, and the sums of weights (x - c),
        weights (x - c)^2 and targets (x - c). The shape is (tasks, 4, p).
        """

    @abstractmethod
    def products(self, vectors: Array, columns: Selection, center: Array) -> Array:
        """vectors @ (X[:, columns] - center). A sparse design requires a center of zero."""

    @abstractmethod
    def multiply(self, rows: Selection, columns: Selection, center: Array, coefs: Any) -> Array:
        """(X[rows, columns] - center) @ coefs. The rows and columns rise."""

    @abstractmethod
    def take(self, columns: Array) -> Array:
        """These columns' values, one column a row."""

    @abstractmethod
    def slab(self, axis: int, part: slice) -> Any:
        """Some whole rows (axis 0) or whole columns (axis 1), as an array or a sparse array."""

    def gather(self, columns: Array, origin: Array, offset: Array, root: Array) -> Gathered:
        """The block of these columns, less `origin` and `offset`, times `root`."""
        raise NotImplementedError

    def copy_columns(self, columns: Array, slots: Array, out: Array) -> None:
        out[slots] = self.take(columns)

    def slab_count(self) -> int:
        return thread_count()

    def reduce_slabs(
        self,
        axis: int,
        function: Callable[[Any, slice], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        """Apply `function(slab, its range)` across X, where the data is, and combine in order."""
        parts = split(self.shape[axis], self.slab_count() if self.entries > TILE_ENTRIES else 1)
        work = self.entries * min(self.shape)

        def run(share: slice) -> Result:
            return reduce(combine, (function(self.slab(axis, part), part) for part in parts[share]))

        return reduce(combine, parallel_map(run, split(len(parts), thread_count()), work))


def indices_of(selection: Selection, length: int) -> Array:
    return np.arange(*selection.indices(length)) if isinstance(selection, slice) else selection


def tiles(length: int, breadth: int, least: int = 256) -> list[slice]:
    """Cut range(length) into pieces that make tiles of this breadth."""
    return split(length, -(-length // max(TILE_ENTRIES // max(breadth, 1), least)))
