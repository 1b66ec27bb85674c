"""The fold partition: rows that every fold uses equally often form one part."""

from typing import NamedTuple

import numpy as np

from ..._model import FEW_FOLDS, Folds
from ..._runtime import Array


class Partition(NamedTuple):
    labels: Array  # each row's part, or -1 if it has no weight
    examples: Array  # one row of each part


def fold_partition(folds: Folds) -> Partition | None:
    """None unless the parts are so few that a matrix for each is no dearer than one a fold."""
    if len(folds) > FEW_FOLDS:
        return None
    row_sets = list(map(folds.training, range(len(folds))))
    if not folds.complementary:
        row_sets += map(folds.testing, range(len(folds)))
    used = folds.everything.weights > 0
    labels, span = np.zeros(len(used), np.int64), 1
    for rows in row_sets:
        assert rows.counts is not None
        base = int(rows.counts.max()) + 1
        labels, span = labels * base + rows.counts, span * base
        if span >> 30:
            labels, span = np.unique(labels, return_inverse=True)[1], len(used)
    _, first, labels[used] = np.unique(labels[used], return_index=True, return_inverse=True)
    if len(first) > len(row_sets) + 3:
        return None
    return Partition(np.where(used, labels, -1), used.nonzero()[0][first])
