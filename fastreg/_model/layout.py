"""The shapes of the arrays that results store, which loading checks."""

import dataclasses
from typing import Any

import numpy as np

from .solution import Coefs


@dataclasses.dataclass(frozen=True)
class Layout:
    """Annotates an array with its dtype and its axes. Axes of one name have one length.

    On an `int`, it names the axis of an earlier field along which that is a position.
    """

    dtype: type
    axes: str

    def admits(self, value: Any, lengths: dict[str, int]) -> bool:
        if self.dtype is int:
            return type(value) is int and 0 <= value < lengths[self.axes]
        axes = self.axes.split()
        shape = (value.shape[0], value.width) if isinstance(value, Coefs) else value.shape
        if len(shape) != len(axes):
            return False
        fits = shape == tuple(map(lengths.setdefault, axes, shape, strict=True))
        return fits and np.issubdtype(value.dtype, self.dtype)
