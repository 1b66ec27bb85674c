"""What a family supplies."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from ..._runtime import Array

FamilyName = Literal["gaussian", "binomial", "multinomial", "poisson", "cox"]


class Family(ABC):
    """Arrays have the K outputs along their last axis. A *link* is a whole linear predictor."""

    name: FamilyName
    has_classes = False
    largest_link = np.inf  # held-out links are cut off here, so that their errors stay finite

    @property
    def stratifies(self) -> bool:
        """Whether folds share out its outcomes evenly."""
        return self.has_classes or self.name == "cox"

    @abstractmethod
    def mean(self, links: Array) -> Array: ...


class RowFamily(Family):
    """One whose loss is a sum over rows."""

    @abstractmethod
    def deviances(self, Y: Array, links: Array) -> Array:
        """Twice each row's loss, with a last axis of length one."""


class CurvedFamily(RowFamily):
    """One whose Hessian varies. Kernels find its means in `_kernels.likelihood`, by its `code`."""

    code: int

    @abstractmethod
    def link(self, means: Array) -> Array: ...

    @abstractmethod
    def times_hessian(self, means: Array, moves: Array) -> Array:
        """How the means change when the links move a little."""
