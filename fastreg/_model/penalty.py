"""The penalty as the caller states it, and what it comes to for each column."""

from typing import NamedTuple

import numpy as np

from .._runtime import Array


class Penalty(NamedTuple):
    """sum_j f_j [l1_ratio |s_j w_j| + (1 - l1_ratio) / 2 (s_j w_j)^2], with w inside the bounds."""

    l1_ratio: float
    standardize: bool = False
    factor: Array | None = None
    bounds: tuple[Array, Array] | None = None

    def included(self, p: int) -> Array:
        """The columns that an infinite factor does not exclude."""
        return np.arange(p) if self.factor is None else (self.factor < np.inf).nonzero()[0]

    def weights(self, norms: Array, scales: Array) -> tuple[Array, Array]:
        """Each column's f s and f s^2, which are infinite where its coefficient must be zero."""
        s = scales if self.standardize else np.sign(norms)
        l1, usable = s, s > 0
        if self.factor is not None:
            usable &= self.factor < np.inf
            l1 = s * np.where(usable, self.factor, 0.0)
        if self.bounds is not None:
            usable &= self.bounds[0] < self.bounds[1]
        l2 = l1 * s if self.standardize else l1
        if np.count_nonzero(usable) == usable.size:
            return l1, l2
        return np.where(usable, l1, np.inf), np.where(usable, l2, np.inf)
