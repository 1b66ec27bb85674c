"""Reading a dense X that has gaps. A pass's `gaps` is None, or a `Gaps`.

A value is a gap if it is NaN, or larger than the limit.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .._runtime import Array
from .jit import HELPER_OPTIONS, inlined, kernel


def stand_in(gaps: Any, column: Any) -> Any:
    """A column's fill and the limit, or None. Take it outside a loop, which then vectorises."""
    raise TypeError("Only kernels may call a helper.")


def filled(value: Any, own: Any) -> Any:
    """The value, or the fill of its column's `stand_in`."""
    raise TypeError("Only kernels may call a helper.")


@overload(stand_in, jit_options=HELPER_OPTIONS | {"forceinline": True}, strict=False)
def _stand_in(gaps: Any, column: Any) -> Any:
    if isinstance(gaps, types.NoneType):
        return lambda gaps, column: None
    return lambda gaps, column: (gaps.fills[np.uint64(column)], gaps.limit)


@overload(filled, jit_options=HELPER_OPTIONS | {"forceinline": True}, strict=False)
def _filled(value: Any, own: Any) -> Any:
    def or_fill(value: Any, own: Any) -> Any:
        fill, limit = own
        return value if abs(value) <= limit else fill

    return (lambda value, own: value) if isinstance(own, types.NoneType) else or_fill


@inlined
def terms(value: float, origin: float, weight: float) -> tuple:
    shifted, present = value - origin, value == value
    shifted = shifted if present & (weight > 0.0) else 0.0
    return weight * shifted, weight * shifted * shifted, weight * (not present)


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
        line, own = out[slots[k]], stand_in(gaps, columns[k])
        for i in range(line.size):
            line[i] = filled(line[i], own)
