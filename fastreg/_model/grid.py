"""The values of lam: given by the caller, or derived from the data."""

import math
from dataclasses import dataclass

import numpy as np

from .._runtime import Array

# Below this L1 share the first model lies so high that the default grid must be made longer.
SMALL_L1_RATIO = 0.01
# Ridge's grid overshoots the spectrum by this factor at both ends: 1% fit, and 1% shrinkage.
SPECTRUM_MARGIN = 100.0


def geometric(first: float, last: float, count: int) -> Array:
    return first * np.exp(np.arange(count) * (math.log(last / first) / max(count - 1, 1)))


@dataclass(frozen=True, eq=False)
class Grid:
    """Falling, distinct values of lam, or the rule that gives them once the data is measured."""

    lams: Array | None = None
    count: int = 100
    min_ratio: float | None = None
    default_ratio: float = 1e-2

    def __len__(self) -> int:
        return self.count if self.lams is None else len(self.lams)

    def below(self, lam_max: float, l1_ratio: float) -> Array:
        """The grid of a path whose first non-empty model lies just under `lam_max`."""
        ratio = self.default_ratio * min(l1_ratio / SMALL_L1_RATIO, 1.0)
        return self._from(lam_max or 1.0, ratio)

    def spanning(self, largest: float, smallest: float) -> Array:
        """The grid of a ridge path, from the extreme non-zero eigenvalues."""
        if largest == 0:
            largest = smallest = 1.0
        return self._from(SPECTRUM_MARGIN * largest, smallest / largest / SPECTRUM_MARGIN**2)

    def _from(self, first: float, default_ratio: float) -> Array:
        if self.lams is not None:
            return self.lams
        return geometric(first, first * (self.min_ratio or default_ratio), self.count)
