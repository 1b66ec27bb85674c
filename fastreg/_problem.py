"""What is to be solved: the data and penalty that a call shares, and its many tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from ._designs.base import Design
from ._grid import Grid
from ._types import Array, Selection
from ._values import reject_tiny_columns


@dataclass(frozen=True)
class Problem:
    """Checked input. A penalised intercept is the design's last column, a column of ones."""

    design: Design
    weights: Array
    centered: bool  # the intercept is free
    ones: bool  # the intercept is penalised
    standardize: bool
    factor: Array | None
    bounds: tuple[Array, Array] | None
    tol: float
    max_iter: int
    names: tuple[Any, ...] | None = None

    @property
    def width(self) -> int:
        """The number of the user's columns."""
        return self.design.shape[1] - self.ones

    @cached_property
    def included(self) -> Array:
        """The columns that `penalty_factor` does not exclude."""
        if self.factor is None:
            return np.arange(self.design.shape[1])
        return (self.factor < np.inf).nonzero()[0]

    def center(self, y: Array, rows: "Rows") -> tuple[float, Array]:
        """What a free intercept takes from y, and what it leaves."""
        return rows.center(y) if self.centered else (0.0, y)

    def penalty(self, mean: Array, variance: Array) -> "Penalty":
        """The penalty for columns with these weighted moments."""
        spread = np.sqrt(variance if self.centered else variance + mean * mean)
        deviation = np.sqrt(variance) if self.ones else spread
        if self.ones:
            deviation[-1] = 1.0
        if self.standardize:
            reject_tiny_columns(mean, deviation, self.names)
        scale = deviation if self.standardize else np.sign(spread)
        l1 = (
            scale
            if self.factor is None
            else scale * np.where(self.factor < np.inf, self.factor, 0.0)
        )
        l2 = l1 * scale if self.standardize else l1
        usable = scale > 0
        if self.factor is not None:
            usable &= self.factor < np.inf
        if self.bounds is not None:
            usable &= self.bounds[0] < self.bounds[1]
        if not usable.all():
            l1, l2 = np.where(usable, l1, np.inf), np.where(usable, l2, np.inf)
        return Penalty(l1, l2, spread, deviation)


class Penalty(NamedTuple):
    """Each column's f s and f s^2, which are infinite where its coefficient must be zero."""

    l1: Array
    l2: Array
    spread: Array  # the norm of the column as the solvers see it
    deviation: Array  # the s of `standardize`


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

    def center(self, y: Array) -> tuple[float, Array]:
        """The mean of y, and y less that mean: exactly zero if y is constant."""
        origin = y[self.weights.argmax()]
        shifted = y - origin
        offset = self.weights @ shifted
        return origin + offset, shifted - offset


class WarmStart(NamedTuple):
    lam: float
    support: Array
    coefs: Array


@dataclass(frozen=True, eq=False)
class Task:
    """One path: a response, rows, a mix of penalties and a grid. Folds are tasks too."""

    y: Array
    rows: Rows
    l1_ratio: float
    grid: Grid
    max_nonzero: int | None = None
    start: WarmStart | None = None
    single: bool = False  # a lone fit: it needs no spectrum, and its coefficients are dense


@dataclass
class Solution:
    """A task's models, by falling lam."""

    lams: Array
    coefs: Any  # (L, p): a CSR array, or a dense array for ridge and lone fits
    gaps: Array
    n_iter: Array
    rss: Array  # weighted mean squared residuals
    origin: Array  # with `offset`, the column means that were removed
    offset: Array
    deviation: Array
    dof: Array | None = None

    def __getitem__(self, chosen: Selection) -> "Solution":
        fields = {name: getattr(self, name) for name in _PER_MODEL}
        return replace(self, **{k: v[chosen] for k, v in fields.items() if v is not None})

    def fitted(self, design: Design, rows: Selection) -> Array:
        """These rows' centred predictions, one column a model. Large means cost them no digits."""
        columns, coefs = used_columns(self.coefs)
        fitted = design.multiply(rows, columns, self.origin[columns], coefs)
        fitted -= self.offset[columns] @ coefs
        return fitted

    def residuals(self, design: Design, rows: Selection, centered_y: Array) -> Array:
        fitted = self.fitted(design, rows)
        return np.subtract(centered_y[rows, None], fitted, out=fitted)


_PER_MODEL = ("lams", "coefs", "gaps", "n_iter", "rss", "dof")


def joined(parts: Sequence[Solution]) -> Solution:
    """The models of one task's several solutions, one after another."""
    if len(parts) == 1:
        return parts[0]
    fields: dict[str, Any] = {}
    for name in _PER_MODEL:
        values = [getattr(part, name) for part in parts]
        if any(map(scipy.sparse.issparse, values)):
            fields[name] = scipy.sparse.vstack(list(map(scipy.sparse.csr_array, values)), "csr")
        else:
            fields[name] = None if any(v is None for v in values) else np.concatenate(values)
    return replace(parts[0], **fields)


def used_columns(coefs: Any) -> tuple[Selection, Array]:
    """The columns that some model uses, and their coefficients with one model a column."""
    if not scipy.sparse.issparse(coefs):
        used = coefs.any(axis=0).nonzero()[0] if len(coefs) == 1 else slice(None)
        return used, coefs[:, used].T
    used = np.zeros(coefs.shape[1], bool)
    used[coefs.indices] = True
    columns, places = used.nonzero()[0], np.empty(len(used), np.int64)
    places[columns] = np.arange(len(columns))
    compact = np.zeros((len(columns), coefs.shape[0]))
    models = np.repeat(np.arange(coefs.shape[0]), coefs.indptr[1:] - coefs.indptr[:-1])
    compact[places[coefs.indices], models] = coefs.data
    return columns, compact
