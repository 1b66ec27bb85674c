"""Cheap access to the few columns in use, for designs where a column is costly to read."""

import numpy as np

from .._runtime import Array, require_memory
from .base import Design
from .dense import DenseDesign
from .sparse import SparseDesign
from .stacked import StackedDesign


class ColumnStore:
    """Keeps requested columns in their own dtype, and reads only those that it lacks."""

    def __init__(self, design: Design) -> None:
        self.design = self.local = design
        if not design.by_column:
            self._slot_of = np.full(design.shape[1], -1)
            self._owners = np.empty(0, np.int64)
            self._values = design.take(self._owners)
            self.local = DenseDesign(self._values.T)

    def slots(self, columns: Array) -> Array:
        """Where these columns lie in `local`, after the latest `fetch`."""
        return columns if self.design.by_column else self._slot_of[columns]

    def fetch(self, requests: list[Array]) -> None:
        """Make all of these columns available, forgetting others if room is short."""
        if self.design.by_column or not requests:
            return
        wanted = np.bincount(np.concatenate(requests)).nonzero()[0]
        held = self._slot_of[wanted]
        missing = wanted[held < 0]
        if not missing.size:
            return
        if len(wanted) > len(self._owners):
            self._grow(min(len(wanted) * 4 // 3, self.design.shape[1]))
        slots = np.flatnonzero(self._owners < 0)[: len(missing)]
        if len(slots) < len(missing):
            idle = self._owners >= 0
            idle[held[held >= 0]] = False
            reused = np.flatnonzero(idle)[: len(missing) - len(slots)]
            self._slot_of[self._owners[reused]] = -1
            slots = np.concatenate([slots, reused])
        self._owners[slots], self._slot_of[missing] = missing, slots
        self.design.copy_columns(missing, slots, self._values)

    def _grow(self, capacity: int) -> None:
        old, n = self._values, self.design.shape[0]
        require_memory(capacity * n * old.itemsize / 8, f"Holding {capacity:,} columns")
        self._values = np.empty((capacity, n), old.dtype)
        self._values[: len(old)] = old
        self._owners = np.concatenate([self._owners, np.full(capacity - len(old), -1)])
        self.local = DenseDesign(self._values.T)


class StackedStore:
    """A `ColumnStore` for each part, so that the cheap ones need no copies."""

    def __init__(self, design: StackedDesign) -> None:
        self.design, self._stores = design, list(map(ColumnStore, design.parts))
        self.local = StackedDesign([store.local for store in self._stores])

    def slots(self, columns: Array) -> Array:
        slots = np.empty_like(columns)
        for k, places, own in self.design.split(columns):
            slots[places] = self.local.edges[k] + self._stores[k].slots(own)
        return slots

    def fetch(self, requests: list[Array]) -> None:
        for k, _, own in self.design.split(np.concatenate(requests)) if requests else ():
            self._stores[k].fetch([own])
        self.local = StackedDesign([store.local for store in self._stores])


type Store = ColumnStore | StackedStore


def store_for(design: Design) -> Store:
    return StackedStore(design) if isinstance(design, StackedDesign) else ColumnStore(design)


def copy_of_columns(design: Design, columns: Array) -> Design:
    """A copy of these columns, in memory."""
    if isinstance(design, SparseDesign):
        return SparseDesign(design.matrix[:, columns])
    require_memory(len(columns) * design.shape[0], f"A copy of {len(columns):,} columns")
    return DenseDesign(np.asarray(design.take(columns), float).T)
