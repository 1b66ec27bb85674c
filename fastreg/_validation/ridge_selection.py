"""Ridge's selection frequencies, where no fold is refitted."""

import numpy as np

from .._designs.base import tiles
from .._problem import Problem
from .._types import Array
from .folds import Folds


def selection_counts(problem: Problem, folds: Folds, selected: Array) -> Array:
    """How many folds select each column: ridge drops only those that their training rows hold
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
