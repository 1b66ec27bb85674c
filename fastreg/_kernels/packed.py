"""Passes over genotypes at two bits each. A byte has four samples, the first in its lowest bits.

Each *code* of each sample adds some values to LANES sums. The two samples of a half byte have 16
pairs of codes, so a small table holds their sum, and one vector addition takes it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .._runtime import Array
from .jit import kernel
from .scalars import smaller

LANES = 8
# Bytes of a column whose tables fill the fastest cache.
RUN = 12
# The columns and bytes that are copied at once, so that the file is read in long runs.
STRIPE, TILE = 512, 80 * RUN


def _add_run(typing_context: Any, tile: Any, start: Any, tables: Any, sums: Any, at: Any) -> Any:
    """Add to the sums from `at` on the lookups of RUN bytes. Numba would not use vectors for it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def data(k: int) -> Any:
            return context.make_array(signature.args[k])(context, builder, values[k]).data

        def lanes(array: Any, index: Any) -> Any:
            vector = ir.VectorType(ir.DoubleType(), LANES)
            return builder.bitcast(builder.gep(array, [index]), vector.as_pointer())

        whole, target = ir.IntType(64), lanes(data(3), values[4])
        totals = [builder.load(target, align=8), None]
        for k in range(RUN):
            byte = builder.load(builder.gep(data(0), [builder.add(values[1], whole(k))]))
            byte = builder.zext(byte, whole)
            for half, pair in enumerate(
                (builder.and_(byte, whole(15)), builder.lshr(byte, whole(4)))
            ):
                index = builder.mul(builder.add(pair, whole(32 * k + 16 * half)), whole(LANES))
                term = builder.load(lanes(data(2), index), align=8)
                totals[half] = term if totals[half] is None else builder.fadd(totals[half], term)
        builder.store(builder.fadd(*totals), target, align=8)

    return types.none(tile, types.int64, tables, sums, types.int64), generate


add_run: Any = intrinsic(_add_run)


@kernel
def add_sums(
    packed: Array, chosen: Array, values: Array, tile: Array, tables: Array, sums: Array
) -> None:
    """sums[k] += values[i, code] over the samples i of column chosen[k], for up to STRIPE columns.

    `values` is zero from the last sample on to the end of a run.
    """
    length = packed.shape[1]
    for left in range(0, length, TILE):
        width = smaller(TILE, length - left)
        for k in range(chosen.size):
            source, target = packed[chosen[k], left:], tile[k]
            for place in range(width):
                target[place] = source[place]
        for start in range(0, width, RUN):
            for half in range(2 * RUN):
                sample = 4 * (left + start) + 2 * half
                first, second = values[sample], values[sample + 1]
                for pair in range(16):
                    for lane in range(LANES):
                        tables[half, pair, lane] = first[pair & 3, lane] + second[pair >> 2, lane]
            for k in range(chosen.size):
                add_run(tile, k * TILE + start, tables, sums, k * LANES)


@kernel
def decode(packed: Array, chosen: Array, samples: Array, values: Array, out: Array) -> None:
    """out[k, i] = values[k] at the code of samples[i] in column chosen[k]."""
    for k in range(chosen.size):
        column, own, target = packed[chosen[k]], values[k], out[k]
        for i in range(samples.size):
            sample = np.uint64(samples[i])
            byte = np.uint64(column[sample >> np.uint64(2)])
            target[i] = own[(byte >> (np.uint64(2) * (sample & np.uint64(3)))) & np.uint64(3)]
