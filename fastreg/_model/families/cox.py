"""Survival. The link is the logarithm of a relative hazard, and the loss a `PartialLikelihood`."""

import numpy as np

from ..._runtime import Array
from .base import Family


class Cox(Family):
    name = "cox"

    def mean(self, links: Array) -> Array:
        return np.exp(np.minimum(links, 700.0))  # further on it would overflow
