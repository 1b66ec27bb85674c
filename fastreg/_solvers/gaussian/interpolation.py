"""An interpolative decomposition: what depends smoothly on lam is needed at few of its values."""

import numpy as np
import scipy.linalg

from ..._kernels.gap import EPS
from ..._runtime import Array


def interpolative(rows: Array) -> tuple[Array, Array]:
    """A few of the rows, rescaled, and the mixtures of them that give all rows up to rounding.

    Of a ridge path's 100 rows, 10 to 50 suffice. Any linear map of those serves the rest.
    """
    peaks = np.abs(rows).max(axis=1, keepdims=True, initial=0.0)
    if len(rows) == 1 or not peaks.any():
        return rows[:1], np.ones((len(rows), 1))
    unit = rows / np.where(peaks > 0, peaks, 1.0)
    R, pivots = scipy.linalg.qr(unit.T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(R.diagonal()) > 8 * EPS * abs(R[0, 0]))
    mixtures = np.empty((len(rows), rank))
    mixtures[pivots] = scipy.linalg.solve_triangular(R[:rank, :rank], R[:rank]).T
    return unit[pivots[:rank]], mixtures * peaks
