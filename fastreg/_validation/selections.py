"""How many folds select each column."""

from typing import Any

import numpy as np
import scipy.sparse

from .._designs.base import tiles
from .._problem import Problem
from .._types import Array
from .folds import FEW_FOLDS, Folds


class Selections:
    """Keeps the first few folds' sparse models, and for the rest only how many use each entry."""

    def __init__(self) -> None:
        self._models: list[Any] = []
        self._counts: Any = None

    def add(self, coefs: Any) -> None:
        if scipy.sparse.issparse(coefs) and len(self._models) < FEW_FOLDS:
            self._models.append(coefs)
        else:
            used = (coefs != 0).astype(np.int32)
            self._counts = used if self._counts is None else self._counts + used

    def counts(self, index: int, width: int) -> Array:
        counts = np.zeros(width)
        for coefs in self._models:
            counts[coefs.indices[coefs.indptr[index] : coefs.indptr[index + 1]]] += 1
        if self._counts is not None:
            counts += np.eye(1, self._counts.shape[0], index)[0] @ self._counts
        return counts


def ridge_selections(problem: Problem, folds: Folds, selected: Array) -> Array:
    """The counts without refits: ridge drops only the columns that the training rows hold
    constant (or zero, without a free intercept)."""
    live, design = folds.everything.weights > 0, problem.design
    suspects, counts = selected.copy(), selected * len(folds)
    if len(folds) > 1 and folds.times_tested.max() == 1:
        # Each fold trains on all of one half or the other, so the column is constant on that half.
        halves = np.split(folds.rows, [folds.starts[len(folds) // 2]])
        weights = np.array([np.bincount(half, minlength=len(live)) / len(half) for half in halves])
        suspects &= (design.moments(weights, weights)[:, 2] == 0).any(axis=0)
    # A training row of each fold: the first row with weight that it does not test.
    ranks = np.cumsum(live)[folds.rows] - 1
    leading = ranks == np.arange(len(ranks)) - np.repeat(folds.starts[:-1], np.diff(folds.starts))
    references = live.nonzero()[0][np.add.reduceat(leading, folds.starts[:-1], dtype=int)]
    columns = suspects.nonzero()[0]
    for part in tiles(len(columns), len(folds.rows) + len(live)):
        values = design.take(columns[part])
        for row in np.unique(references):
            differs = (values != (values[:, [row]] if problem.centered else 0)) & live
            tested = np.add.reduceat(differs[:, folds.rows], folds.starts[:-1], axis=1, dtype=int)
            constant = tested[:, references == row] == differs.sum(axis=1)[:, None]
            counts[columns[part]] -= constant.sum(axis=1)
    return counts
