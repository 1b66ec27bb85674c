"""Counts. The link is the logarithm of the expected count."""

import numpy as np

from ..._kernels.likelihood import POISSON
from ..._runtime import Array
from .base import CurvedFamily


class Poisson(CurvedFamily):
    name, code, largest_link = "poisson", POISSON, 174.0

    def mean(self, links: Array) -> Array:
        return np.exp(links)

    def link(self, means: Array) -> Array:
        return np.log(means)

    def deviances(self, Y: Array, links: Array) -> Array:
        # In terms of log(mean / y), a count of a billion costs no digits.
        excess = links - np.log(np.where(Y > 0, Y, 1.0))
        return 2 * np.where(Y > 0, Y * (np.expm1(excess) - excess), np.exp(links))

    def times_hessian(self, means: Array, moves: Array) -> Array:
        return means * moves
