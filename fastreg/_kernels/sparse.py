"""Passes over a CSC matrix, given as (data, indices, indptr) with unsigned indices."""

import numpy as np

from .._runtime import Array
from .column_major import add_terms
from .jit import kernel
from .scalars import smaller

# Vectors that meet a column at once, each in its own register.
LANES = 4


@kernel
def moments(
    matrix: tuple,
    start: int,
    stop: int,
    pivots: Array,
    weights: Array,
    targets: Array,
    zeros: Array,
    out: Array,
) -> None:
    """The sums of `column_major.moments`, about zero unless that would cancel two digits."""
    data, indices, indptr = matrix
    for j in range(start, stop):
        values, rows = data[indptr[j] : indptr[j + 1]], indices[indptr[j] : indptr[j + 1]]
        for task in range(pivots.size):
            weight, target = weights[task], targets[task]
            origin, sums = 0.0, (0.0, 0.0, 0.0)
            for k in range(values.size):
                sums = add_terms(sums, values[k], weight[rows[k]], target[rows[k]])
            if sums[0] * sums[0] > 0.99 * sums[1]:
                for k in range(values.size):
                    zeros[rows[k]] = values[k]
                origin, sums = zeros[pivots[task]], (0.0, 0.0, 0.0)
                for i in range(zeros.size):
                    sums = add_terms(sums, zeros[i] - origin, weight[i], target[i])
                    zeros[i] = 0.0
            out[task, 0, j], out[task, 1, j], out[task, 2, j], out[task, 3, j] = (origin, *sums)


@kernel
def products(matrix: tuple, chosen: Array, start: int, stop: int, lanes: Array, out: Array) -> None:
    """out[4 b + a, k] = column chosen[k] . lanes[b, :, a]."""
    data, indices, indptr = matrix
    for k in range(start, stop):
        begin, end = indptr[chosen[k]], indptr[chosen[k] + 1]
        values, rows = data[begin:end], indices[begin:end]
        for b in range(lanes.shape[0]):
            s0 = s1 = s2 = s3 = 0.0
            for entry in range(values.size):
                x, v = values[entry], lanes[b, rows[entry]]
                s0, s1, s2, s3 = s0 + x * v[0], s1 + x * v[1], s2 + x * v[2], s3 + x * v[3]
            sums = (s0, s1, s2, s3)
            for a in range(smaller(LANES, out.shape[0] - LANES * b)):
                out[LANES * b + a, k] = sums[a]


@kernel
def gather(
    matrix: tuple,
    chosen: Array,
    origin: Array,
    offset: Array,
    root: Array,
    starts: Array,
    values: Array,
    rows: Array,
) -> None:
    """Fill a block. A column that `starts` gives n entries is stored in full, and centred."""
    data, indices, indptr = matrix
    for k in range(chosen.size):
        begin, end = indptr[chosen[k]], indptr[chosen[k] + 1]
        source, source_rows = data[begin:end], indices[begin:end]
        target, target_rows = values[starts[k] : starts[k + 1]], rows[starts[k] : starts[k + 1]]
        if target.size == root.size:
            for i in range(root.size):
                target[i], target_rows[i] = 0.0, i
            for entry in range(source.size):
                target[source_rows[entry]] = source[entry]
            for i in range(root.size):
                target[i] = root[i] * (target[i] - origin[k]) - root[i] * offset[k]
        else:
            for entry in range(source.size):
                target[entry] = root[source_rows[entry]] * source[entry]
                target_rows[entry] = source_rows[entry]


@kernel
def add_outer_products(matrix: tuple, start: int, stop: int, scales: Array, out: Array) -> None:
    """Add scales[j] x x' for each column x of this range to the upper triangle of `out`."""
    data, indices, indptr = matrix
    for j in range(start, stop):
        values, rows = data[indptr[j] : indptr[j + 1]], indices[indptr[j] : indptr[j + 1]]
        for a in range(values.size):
            line, times = out[rows[a]], scales[j] * values[a]
            for b in range(np.uint64(a), np.uint64(values.size)):
                line[rows[b]] += times * values[b]
