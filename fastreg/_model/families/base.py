"""What a family supplies."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from ..._runtime import Array

FamilyName = Literal["gaussian", "binomial", "multinomial", "poisson"]


class Family(ABC):
    """Arrays have the K outputs along their last axis. A *link* is a whole linear predictor."""

    name: FamilyName
    has_classes = False
    largest_link = np.inf  # held-out links are cut off here, so that their errors stay finite

    @abstractmethod
    def mean(self, links: Array) -> Array: ...

    @abstractmethod
    def deviances(self, Y: Array, links: Array) -> Array:
        """Twice each row's loss, with a last axis of length one."""


class CurvedFamily(Family):
    """One whose Hessian varies. Kernels find its means in `_kernels.likelihood`, by its `code`."""

    code: int

    @abstractmethod
    def link(self, means: Array) -> Array: ...

    @abstractmethod
    def times_hessian(self, means: Array, moves: Array) -> Array:
        """How the means change when the links move a little."""

    def hessian(self, means: Array, weights: Array) -> Array:
        """That of the K intercepts."""
        return np.array(
            [weights @ self.times_hessian(means, one) for one in np.eye(means.shape[1])]
        )
