"""Rows that each of several sets of rows uses equally often form an *atom*, as a fold does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._problem import Rows
from .._types import Array


class Atoms(NamedTuple):
    labels: Array  # each row's atom, or -1 if no set gives it weight
    examples: Array  # one row of each atom
    few: bool  # so few that a matrix for each atom is no dearer than one for each set


def find_atoms(row_sets: Sequence[Rows]) -> Atoms:
    n = len(row_sets[0].weights)
    labels, used, span = np.zeros(n, np.int64), np.zeros(n, bool), 1
    for rows in row_sets:
        used |= rows.weights > 0
        if rows.counts is not None:
            base = int(rows.counts.max()) + 1
            labels, span = labels * base + rows.counts, span * base
            if span >> 30:
                labels, span = np.unique(labels, return_inverse=True)[1], n
    first = np.zeros(1, np.int64)
    if span > 1:
        _, first, labels[used] = np.unique(labels[used], return_index=True, return_inverse=True)
    return Atoms(
        np.where(used, labels, -1), used.nonzero()[0][first], len(first) <= len(row_sets) + 2
    )
