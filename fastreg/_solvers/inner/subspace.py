"""Subspace correction, for columns that must move together, such as year and year squared.

One column at a time, descent would take millions of cycles to move in a direction in which they
nearly cancel. So each such direction is cycled too, as a column of its own. While no sign changes,
the L1 penalty is linear along it.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.block import COLUMN, Block
from ..._runtime import Array
from ..linalg import Span

# A direction in which unit columns have a singular value under this gets a dense column.
WEAK = 0.3


def penalty_slopes(columns: Array, coefs: Array, lam: float) -> Array:
    return lam * (columns["l1"] * np.sign(coefs) + columns["l2"] * coefs)


class Subspace(NamedTuple):
    free: Array  # the columns that they combine
    vectors: Array  # orthonormal, one a row
    to_coefs: Array

    @classmethod
    def among(cls, free: Array, span: Span) -> Subspace:
        weak = span.strengths < WEAK
        return cls(free, np.ascontiguousarray(span.basis.T[weak]), span.to_coefs[:, weak])

    def as_columns(self, like: Block, columns: Array) -> tuple[Block, Array]:
        (count, n), records = self.vectors.shape, np.zeros(len(self.vectors), COLUMN)
        records["start"], records["length"] = n * np.arange(count), n
        records["lower"], records["upper"] = -np.inf, np.inf
        records["l2"] = columns["l2"][self.free] @ self.to_coefs**2
        return like._replace(values=self.vectors.reshape(-1)), records

    def slopes(self, columns: Array, coefs: Array, lam: float) -> Array:
        return penalty_slopes(columns[self.free], coefs[self.free], lam) @ self.to_coefs

    def apply(self, steps: Array, old: Array, new: Array, columns: Array) -> Array:
        """Add these steps to `new`, and go back towards `old` if they cross zero or a bound."""
        if not steps.size:
            return new
        c, start = columns[self.free], old[self.free]
        lower = np.where((c["l1"] > 0) & (start > 0), 0.0, c["lower"])
        upper = np.where((c["l1"] > 0) & (start < 0), 0.0, c["upper"])
        end = new[self.free] = new[self.free] + self.to_coefs @ steps
        edges = np.clip(end, lower, upper)
        if (crossed := (edges != end).nonzero()[0]).size:
            shares = (edges - start)[crossed] / (end - start)[crossed]
            new = np.clip(old + shares.min() * (new - old), columns["lower"], columns["upper"])
            first = crossed[shares.argmin()]
            new[self.free[first]] = edges[first]
        return new
