"""Two classes. y is the share of the second, and the link its log odds."""

import numpy as np
lazy from scipy import special

from ..._kernels.likelihood import BINOMIAL
from ..._runtime import Array
from .base import CurvedFamily


class Binomial(CurvedFamily):
    name, code, has_classes = "binomial", BINOMIAL, True

    def mean(self, links: Array) -> Array:
        return special.expit(links)

    def link(self, means: Array) -> Array:
        return special.logit(means)

    def deviances(self, Y: Array, links: Array) -> Array:
        # Neither term cancels, however large the link.
        losses = np.log1p(np.exp(-np.abs(links))) + links * ((links > 0) - Y)
        return 2 * np.maximum(losses - (special.entr(Y) + special.entr(1 - Y)), 0.0)

    def times_hessian(self, means: Array, moves: Array) -> Array:
        return means * (1 - means) * moves
