"""Sets of rows. X is never cut up: a row is left out by giving it weight zero."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._runtime import Array

# Training rows are kept for reuse up to this many folds; beyond it they are made when needed.
FEW_FOLDS = 32


class Rows:
    """The rows that a task trains on. Tasks that share this object share its factorisations."""

    def __init__(self, base: Array, counts: Array | None = None) -> None:
        self.counts = counts  # how often each row is used; None for once each
        scaled = base if counts is None else base * counts
        self.total = float(scaled.sum())
        self.weights = scaled / self.total
        self.size = int(np.count_nonzero(self.weights))

    @cached_property
    def root(self) -> Array:
        return np.sqrt(self.weights)

    @cached_property
    def inverse_root(self) -> Array:
        """0 for a row without weight."""
        return 1 / np.where(self.root > 0, self.root, np.inf)

    def center(self, Y: Array) -> tuple[Array, Array]:
        """The mean of each vector in Y, and Y less those means: exactly zero if it is constant."""
        origins = Y[:, self.weights.argmax()]
        shifted = Y - origins[:, None]
        offsets = shifted.dot(self.weights)
        shifted -= offsets[:, None]
        return origins + offsets, shifted

    def mean_squares(self, Y: Array) -> Array:
        if len(Y) == 1:
            return (Y * Y).dot(self.weights)
        return np.einsum("ki,ki,i->k", Y, Y, self.weights)  # which makes no copy of them all


class ByRows[Value]:
    """Remembers a value for each of a few sets of rows."""

    def __init__(self) -> None:
        self._known: dict[Rows, Value] = {}

    def get(self, rows: Rows, compute: Callable[[Rows], Value]) -> Value:
        if (value := self._known.get(rows)) is None:
            if len(self._known) > FEW_FOLDS:
                self._known.clear()
            value = self._known[rows] = compute(rows)
        return value


@dataclass(eq=False)
class Splits:
    """Fold k tests on rows[starts[k] : starts[k + 1]], which rise, and trains on trains[k]."""

    rows: Array
    starts: Array
    trains: list[Array] | None = None  # None: each fold trains on all the rows it does not test


class Folds:
    """The splits as one response sees them: only rows with weight, and only folds that test any."""

    def __init__(self, splits: Splits, base: Array, everything: Rows) -> None:
        self._base, self.everything = base, everything
        live = everything.weights[splits.rows] > 0
        ends = np.append(0, np.cumsum(live))[splits.starts]
        kept = (ends[1:] > ends[:-1]).nonzero()[0]
        if not kept.size:
            raise ValueError("No fold tests a row with weight. Check folds and sample_weight.")
        self.rows, self.starts = splits.rows[live], np.append(ends[kept], ends[-1])
        self._trains = splits.trains and [splits.trains[k] for k in kept]
        self.complementary = self._trains is None
        self._training: dict[int, Rows] = {}
        self.row_weights = everything.weights[self.rows]
        self.weights = np.add.reduceat(self.row_weights, self.starts[:-1])
        if self.complementary and np.diff(self.starts).max() == everything.size:
            raise ValueError("A fold has no training rows with weight. Use at least two folds.")

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def times_tested(self) -> Array:
        return np.bincount(self.rows, minlength=len(self._base))

    def places(self, fold: int) -> slice:
        return slice(self.starts[fold], self.starts[fold + 1])

    def means(self, values: Array) -> Array:
        """Each fold's weighted mean of an array (tested rows, L, K)."""
        if len(self) == len(self.rows):
            return values
        sums = np.add.reduceat(values * self.row_weights[:, None, None], self.starts[:-1])
        return sums / self.weights[:, None, None]

    def testing(self, fold: int) -> Rows:
        return self._rows(np.bincount(self.rows[self.places(fold)], minlength=len(self._base)))

    def both_parts(self, fold: int) -> Rows:
        """The rows that the fold trains on, and those that it tests."""
        if self._trains is None:
            return self.everything
        used = np.append(self._trains[fold], self.rows[self.places(fold)])
        return self._rows(np.bincount(used, minlength=len(self._base)))

    def training(self, fold: int) -> Rows:
        if fold in self._training:
            return self._training[fold]
        if self._trains is None:
            counts = np.ones(len(self._base), np.int64)
            counts[self.rows[self.places(fold)]] = 0
        else:
            counts = np.bincount(self._trains[fold], minlength=len(self._base))
            if not counts @ self.everything.weights:
                raise ValueError(f"Fold {fold} has no training rows with weight.")
        if len(self._training) >= FEW_FOLDS:
            self._training.clear()
        self._training[fold] = self._rows(counts)
        return self._training[fold]

    def _rows(self, counts: Array) -> Rows:
        present = self.everything.counts
        return Rows(self._base, counts if present is None else counts * present)
