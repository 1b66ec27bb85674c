"""K classes. Y is 1 in a row's own class, and the links are log probabilities up to a constant."""

import numpy as np
lazy from scipy import special

from ..._kernels.likelihood import MULTINOMIAL
from ..._runtime import Array
from .base import CurvedFamily


class Multinomial(CurvedFamily):
    name, code, has_classes = "multinomial", MULTINOMIAL, True

    def mean(self, links: Array) -> Array:
        return special.softmax(links, axis=-1)

    def link(self, means: Array) -> Array:
        return np.log(means)

    def deviances(self, Y: Array, links: Array) -> Array:
        return -2 * np.sum(Y * special.log_softmax(links, axis=-1), axis=-1, keepdims=True)

    def times_hessian(self, means: Array, moves: Array) -> Array:
        return means * (moves - np.einsum("...k,...k->...", means, moves)[..., None])
