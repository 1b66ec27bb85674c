"""Copying part of a dense X to float64, on its way to BLAS."""

import numpy as np

from .._types import Array
from .jit import kernel


@kernel
def copy_tile(
    lines: Array, chosen: Array, places: Array, by_line: Array, by_place: Array, out: Array
) -> None:
    """out[a, b] = lines[chosen[a], places[b]], shifted and then scaled.

    `by_line` and `by_place` each hold a row of shifts and a row of scales.
    """
    shifts, scales = by_place[0], by_place[1]
    for a in range(chosen.size):
        line, target, shift, scale = lines[chosen[a]], out[a], by_line[0, a], by_line[1, a]
        for b in range(places.size):
            target[b] = (line[np.uint64(places[b])] - (shift + shifts[b])) * (scale * scales[b])
