"""Reading a dense X that has gaps. A pass's `gaps` is None, or a `Gaps`.

A value is a gap if it is NaN, or larger than the limit.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .._runtime import Array
from .jit import HELPER_OPTIONS, inlined, kernel


def filled(value: Any, gaps: Any, column: Any) -> Any:
    raise TypeError("Only kernels may call a helper.")


@overload(filled, jit_options=HELPER_OPTIONS | {"forceinline": True}, strict=False)
def _filled(value: Any, gaps: Any, column: Any) -> Any:
    def as_it_is(value: Any, gaps: Any, column: Any) -> Any:
        return value

    def or_fill(value: Any, gaps: Any, column: Any) -> Any:
        fill = gaps.fills[np.uint64(column)]
        return value if abs(value) <= gaps.limit else fill

    return as_it_is if isinstance(gaps, types.NoneType) else or_fill


@inlined
def terms(value: float, origin: float, weight: float) -> tuple:
    present = value == value
    shifted = value - origin if present & (weight > 0.0) else 0.0
    return weight * shifted, weight * shifted * shifted, 0.0 if present else weight


@kernel
def observe_columns(
    columns: Array, start: int, stop: int, origins: Array, weights: Array, out: Array
) -> None:
    """out[:, j] = the weighted sums of x - origin, of its square, and of being NaN."""
    for j in range(start, stop):
        x, origin, first, second, absent = columns[j], origins[j], 0.0, 0.0, 0.0
        for i in range(weights.size):
            a, b, c = terms(x[i], origin, weights[i])
            first, second, absent = first + a, second + b, absent + c
        out[0, j], out[1, j], out[2, j] = first, second, absent


@kernel
def observe_rows(
    rows: Array, start: int, stop: int, origins: Array, weights: Array, out: Array
) -> None:
    """The same, added to a zeroed `out`."""
    for left in range(start, stop, 1024):
        right = left + 1024 if left + 1024 < stop else stop
        first, second, absent = out[0, left:right], out[1, left:right], out[2, left:right]
        origin = origins[left:right]
        for i in range(weights.size):
            x, weight = rows[i, left:right], weights[i]
            for j in range(x.size):
                a, b, c = terms(x[j], origin[j], weight)
                first[j], second[j], absent[j] = first[j] + a, second[j] + b, absent[j] + c


@kernel
def fill_columns(out: Array, slots: Array, columns: Array, gaps: Any) -> None:
    """In place, where out[slots[k]] is a copy of column columns[k]."""
    for k in range(slots.size):
        line, j = out[slots[k]], columns[k]
        for i in range(line.size):
            line[i] = filled(line[i], gaps, j)
