"""Passes over genotypes at two bits each. A byte has four samples, the first in its lowest bits.

A `table` has the four values of each of the 256 bytes, with -1 where the column's fill belongs. So
one load and one blend decode a byte into a vector register. Numba would not use vectors for that.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .._runtime import Array
from .jit import kernel, pruned_kernel

# With so many columns at once, the sums for this many vectors just fit in the registers.
COLUMNS, MOST_VECTORS = 3, 4
# Bytes of each column at a time, so that the vectors' part stays in cache.
BAND = 8192

_WHOLE = ir.IntType(64)
_FOUR, _FOUR_WHOLE = ir.VectorType(ir.DoubleType(), 4), ir.VectorType(_WHOLE, 4)


def _add_sums(
    typing_context: Any, columns: Any, table: Any, fills: Any, origins: Any, vectors: Any, out: Any
) -> Any:
    """`add_products` for a few columns. All but `table` and `out` are tuples."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        def arrays(k: int) -> list[Any]:
            struct = context.make_array(signature.args[k].dtype)
            return [struct(context, builder, a) for a in cgutils.unpack_tuple(builder, given[k])]

        def whole_array(k: int) -> Any:
            return context.make_array(signature.args[k])(context, builder, given[k])

        def repeated(k: int) -> list[Any]:
            firsts = cgutils.unpack_tuple(builder, given[k])
            firsts = [builder.insert_element(_FOUR(None), first, _WHOLE(0)) for first in firsts]
            lane = ir.VectorType(ir.IntType(32), 4)(None)
            return [builder.shuffle_vector(first, first, lane) for first in firsts]

        def four(array: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, _FOUR.as_pointer()), [index])

        def decoded(k: int, index: Any) -> Any:
            byte = builder.zext(builder.load(builder.gep(lines[k].data, [index])), _WHOLE)
            x = builder.load(four(values, byte), align=8)
            is_gap = builder.icmp_signed("<", builder.bitcast(x, _FOUR_WHOLE), _FOUR_WHOLE(None))
            x = builder.select(is_gap, stand_ins[k], x)
            return builder.fsub(x, shifts[k]) if centred else x

        centred = not isinstance(origins, types.NoneType)
        lines, values, stand_ins = arrays(0), whole_array(1), repeated(2)
        shifts, factors = repeated(3) if centred else [], arrays(4)
        width = len(factors) + centred
        sums = [cgutils.alloca_once_value(builder, _FOUR(None)) for _ in range(len(lines) * width)]
        with cgutils.for_range(builder, lines[0].nitems) as loop:
            xs = [decoded(k, loop.index) for k in range(len(lines))]
            for a in range(width):  # one vector at a time spares registers
                factor = builder.load(four(factors[a % len(factors)], loop.index), align=8)
                for x, total in zip(xs, sums[a::width], strict=True):
                    x = x if a < len(factors) else builder.fmul(x, x)
                    term = builder.fmul(x, factor, flags=["contract"])
                    term = builder.fadd(builder.load(total), term, flags=["contract"])
                    builder.store(term, total)
        for k, total in enumerate(sums):
            target = four(whole_array(5), _WHOLE(k))
            added = builder.fadd(builder.load(target, align=8), builder.load(total))
            builder.store(added, target, align=8)

    return types.none(columns, table, fills, origins, vectors, out), generate


add_sums: Any = intrinsic(_add_sums)


@pruned_kernel
def add_products(
    packed: Array, chosen: Array, band: tuple, table: Array,
    fills: Array, origins: Array | None, vectors: tuple, out: Array,
) -> None:  # fmt: skip
    """Add to out[k, a] four partial sums of column chosen[k] times vectors[a], on a band of bytes.

    With `origins`, the columns are less those, and a last sum has their squares times vectors[0].
    The columns come in multiples of COLUMNS.
    """
    start, stop = band
    for k in range(0, chosen.size, COLUMNS):
        first, second, third = packed[chosen[k]], packed[chosen[k + 1]], packed[chosen[k + 2]]
        columns = first[start:stop], second[start:stop], third[start:stop]
        own = fills[k], fills[k + 1], fills[k + 2]
        if origins is None:
            add_sums(columns, table, own, None, vectors, out[k:])
        else:
            shifts = origins[k], origins[k + 1], origins[k + 2]
            add_sums(columns, table, own, shifts, vectors, out[k:])


@kernel
def decode(packed: Array, chosen: Array, samples: Array, values: Array, out: Array) -> None:
    """out[k, i] = values[k] at the code of samples[i] in column chosen[k]."""
    for k in range(chosen.size):
        column, own, target = packed[chosen[k]], values[k], out[k]
        for i in range(samples.size):
            sample = np.uint64(samples[i])
            byte = np.uint64(column[sample >> np.uint64(2)])
            target[i] = own[(byte >> (np.uint64(2) * (sample & np.uint64(3)))) & np.uint64(3)]
