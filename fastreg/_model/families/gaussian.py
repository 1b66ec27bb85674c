"""Numbers, with squared error."""

import numpy as np

from ..._runtime import Array
from .base import RowFamily


class Gaussian(RowFamily):
    name = "gaussian"

    def mean(self, links: Array) -> Array:
        return links

    def deviances(self, Y: Array, links: Array) -> Array:
        errors = links - Y
        return np.square(errors, out=errors)
