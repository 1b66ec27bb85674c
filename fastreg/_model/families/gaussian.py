"""Numbers, with squared error."""

import numpy as np

from ..._runtime import Array
from .base import Family


class Gaussian(Family):
    name = "gaussian"

    def mean(self, links: Array) -> Array:
        return links

    def link(self, means: Array) -> Array:
        return means

    def deviances(self, Y: Array, links: Array) -> Array:
        errors = links - Y
        return np.square(errors, out=errors)

    def times_hessian(self, means: Array, moves: Array) -> Array:
        return moves * np.ones_like(means)
