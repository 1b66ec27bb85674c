"""What a solver returns: L models of K outputs each."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._designs import Design
from .._runtime import Array, Selection, checkpoint, split

PREDICTORS_AT_ONCE = 1 << 23


class Coefs:
    """The (L, K, s) coefficients of the s rising `columns` in use, out of `width` in all."""

    def __init__(self, columns: Array, values: Array, width: int) -> None:
        self.columns, self.values, self.width = columns, values, width
        # Those of `toarray`.
        self.shape, self.dtype = (len(values), values.shape[1] * width), values.dtype

    @classmethod
    def from_dense(cls, values: Array) -> Coefs:
        return cls(np.arange(values.shape[2]), values, values.shape[2])

    @classmethod
    def of_model(cls, coef: Array) -> Coefs:
        """One model's, from an array (p,) or (K, p)."""
        values = np.atleast_2d(coef)
        used = np.flatnonzero(values.any(axis=0))
        return cls(used, values[None, :, used], values.shape[1])

    @classmethod
    def from_entries(cls, sizes: Array, ids: Array, entries: Array, width: int) -> Coefs:
        """Models of one output, given as the number of entries of each and then all entries."""
        columns = np.bincount(ids).nonzero()[0]
        places = np.empty(columns[-1] + 1 if columns.size else 0, np.int64)
        places[columns] = np.arange(len(columns))
        values = np.zeros((len(sizes), 1, len(columns)))
        starts = (np.arange(len(sizes)) * len(columns)).repeat(sizes)
        values.ravel()[starts + places[ids]] = entries
        return cls(columns, values, width)

    def unstacked(self, outputs: int) -> Coefs:
        """Models of one output, read as `outputs` outputs one after another."""
        if outputs == 1:
            return self
        owners, ids = np.divmod(self.columns, self.width // outputs)
        columns, places = np.unique(ids, return_inverse=True)
        values = np.zeros((len(self.values), outputs, len(columns)))
        values[:, owners, places] = self.values[:, 0]
        return Coefs(columns, values, self.width // outputs)

    def __getitem__(self, index: Any) -> Coefs:
        """Some models, or some models and outputs."""
        return Coefs(self.columns, self.values[index], self.width)

    def on(self, columns: Array) -> Array:
        """The values on a rising superset of the columns in use."""
        if len(columns) == len(self.columns):
            return self.values
        values = np.zeros((*self.values.shape[:2], len(columns)))
        values[..., np.searchsorted(columns, self.columns)] = self.values
        return values

    def first(self, width: int) -> Coefs:
        """Those of the first `width` columns alone."""
        count = int(self.columns.searchsorted(width))
        return Coefs(self.columns[:count], self.values[..., :count], width)

    def in_use(self) -> Array:
        """For each model, which of the `columns` some output uses."""
        return functools.reduce(np.logical_or, (self.values != 0).swapaxes(0, 1))

    def n_nonzero(self) -> Array:
        return np.count_nonzero(self.in_use(), axis=1)

    def entry_order(self, scales: Array) -> Array:
        """Columns as they first become non-zero, and within one model by standardised size."""
        if not len(self.values):
            return self.columns[:0]
        values = np.abs(self.values).max(axis=1)
        steps = (values != 0).argmax(axis=0)
        first = values[steps, np.arange(len(self.columns))]
        order = np.lexsort((-first * scales[self.columns], steps))
        return self.columns[order[first[order] != 0]]

    def dot(self, vector: Array) -> Array:
        models, outputs, used = self.values.shape
        products = self.values.reshape(models * outputs, used).dot(vector[self.columns])
        return products.reshape(models, outputs)

    def apply(self, design: Design, rows: Selection, center: Array) -> Array:
        """(X[rows] - center) times the coefficients, with shape (rows, L, K)."""
        models, outputs, used = self.values.shape
        matrix = self.values.reshape(models * outputs, used).T
        products = design.multiply(rows, self.columns, center[self.columns], matrix)
        return products.reshape(len(products), models, outputs)

    def toarray(self) -> Array:
        """One model a row, with one output after another."""
        return self.on(np.arange(self.width)).reshape(self.shape)

    def tocsr(self) -> scipy.sparse.csr_array:
        models, outputs, places = found = self.values.nonzero()
        entries = self.values[found], (models, outputs * self.width + self.columns[places])
        return scipy.sparse.csr_array(entries, self.shape)


class WarmStart(NamedTuple):
    lam: float
    columns: Array  # with several outputs, one output after another
    coefs: Array


class Refits(NamedTuple):
    """A path's models without their penalty. Only the first few may have an optimum."""

    models: Solution
    n_finite: int
    error: Any = None  # why the next has none


@dataclass
class Solution:
    """A task's models, by falling lam. A linear predictor is intercept + (x - center).coefs.

    `center` is near the columns' values, so that large means cost the predictor no digits.
    """

    lams: Array
    coefs: Coefs
    intercepts: Array  # (L, K), as are the next three; those are (L, 1) if outputs share a loss
    deviance: Array  # its weighted mean over the training rows
    gaps: Array
    n_iter: Array
    center: Array
    scales: Array  # the columns' standard deviations
    dof: Array | None = None
    end: WarmStart | None = None  # where a longer path would go on from
    refits: Refits | None = None  # if the task is to be relaxed

    def __getitem__(self, models: Selection) -> Solution:
        dof = None if self.dof is None else self.dof[models]
        fields = {name: getattr(self, name)[models] for name in _PER_OUTPUT}
        return replace(self, lams=self.lams[models], dof=dof, refits=None, **fields)

    def of_outputs(self, outputs: slice) -> Solution:
        return replace(self, **{name: getattr(self, name)[:, outputs] for name in _PER_OUTPUT})

    def pooled(self) -> Solution:
        """The models of outputs that were solved one by one, as models of the summed loss."""
        gaps, n_iter = (each.max(axis=1, keepdims=True) for each in (self.gaps, self.n_iter))
        return replace(self, deviance=self.deviance.sum(axis=1)[:, None], gaps=gaps, n_iter=n_iter)

    def predictors(self, design: Design, rows: Selection) -> Array:
        """These rows' linear predictors, with shape (rows, L, K)."""
        predictors = self.coefs.apply(design, rows, self.center)
        predictors += self.intercepts
        return predictors

    def predictors_in_parts(self, design: Design) -> Iterator[Array]:
        """All rows', for a few models at a time."""
        count = len(self.lams)
        for some in split(count, -(-count * design.shape[0] // PREDICTORS_AT_ONCE)) or [slice(0)]:
            checkpoint()
            yield self[some].predictors(design, slice(None))


_PER_OUTPUT = ("coefs", "intercepts", "deviance", "gaps", "n_iter")


def concatenate(parts: Sequence[Solution], axis: int = 0) -> Solution:
    """These solutions' models one after another, or along axis 1, their outputs side by side."""
    if len(parts) == 1:
        return parts[0]
    center, dofs = parts[0].center, [part.dof for part in parts if part.dof is not None]
    columns = np.unique(np.concatenate([part.coefs.columns for part in parts]))
    values = np.concatenate([part.coefs.on(columns) for part in parts], axis)
    intercepts = [part.intercepts + part.coefs.dot(center - part.center) for part in parts]
    return Solution(
        parts[0].lams if axis else np.concatenate([part.lams for part in parts]),
        Coefs(columns, values, parts[0].coefs.width),
        np.concatenate(intercepts, axis),
        np.concatenate([part.deviance for part in parts], axis),
        np.concatenate([part.gaps for part in parts], axis),
        np.concatenate([part.n_iter for part in parts], axis),
        center,
        parts[0].scales,
        np.concatenate(dofs) if len(dofs) == len(parts) and not axis else None,
        None if axis else parts[-1].end,
    )
