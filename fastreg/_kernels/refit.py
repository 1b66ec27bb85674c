"""Least squares on each of a path's supports, with one Cholesky factor that follows them."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .blas import fortran
from .block import correlate, subtract
from .cholesky import append_columns, close_holes, drop_columns, has_many_holes
from .jit import helper, kernel
from .triangular import solve_backward, solve_forward

# A unit column with a squared pivot under this may be dependent, so another method must decide.
LEAST_PIVOT = 1e-8
# After a second Newton step under this share of the first, the error is about its square.
LAST_STEP = 1e-5


class Factored(NamedTuple):
    columns: Array  # a COLUMN record each
    gram: Array
    upper: Array  # this and the next two are as in `cholesky`
    order: Array
    factor: Array
    indices: Array


@helper
def factor_support(system: Any, support: Array) -> bool:
    """False if its columns are nearly dependent."""
    columns, order, factor = system.columns, system.order, system.factor[0]
    dropped = added = np.int64(0)
    for k in range(factor.size):
        if order[k] >= 0 and not support[order[k]]:
            columns[order[k]].place = -1
            order[k], system.indices[dropped] = -1, k
            dropped += 1
    if dropped:
        drop_columns(system.upper, order, factor, system.indices, dropped)
    for j in range(columns.size):
        if support[j] and columns[j].place < 0:
            if added == 0 and has_many_holes(factor):
                close_holes(system.upper, order, factor, columns, system.indices)
            order[factor.size + added] = j
            added += 1
    fine = added == 0 or append_columns(system.upper, order, factor, columns, system.gram, added)
    for k in range(factor.size):
        if order[k] >= 0:
            fine &= system.upper[k, k] ** 2 > LEAST_PIVOT * system.gram[order[k], order[k]]
    if not fine:
        factor.size = factor.holes = 0
        for j in range(columns.size):
            columns[j].place = -1
    return fine


@helper
def newton_step(system: Any, gradient: Array, coefs: Array, step: Array) -> float:
    """Returns what it takes off the residual's square."""
    order, size = system.order, system.factor[0].size
    for k in range(size):
        step[k] = gradient[order[k]] if order[k] >= 0 else 0.0
    solve_forward(system.upper, size, step)
    gain = fortran("ddot", (size, step, 1, step, 1))
    solve_backward(system.upper, size, step)
    for k in range(size):
        if order[k] >= 0:
            coefs[order[k]] += step[k]
    return gain


@kernel
def refit_supports(
    block: Any, rows: Any, system: Any, y: Array, supports: Array, coefs: Array, results: Array,
    residual: Array, scratch: Array,
) -> None:  # fmt: skip
    """`coefs` start as zeros. `results` get each support's rss and gap, where it is solved."""
    columns, at_zero, gradient, step = system.columns, scratch[0], scratch[1], scratch[2]
    correlate(block, rows, columns, columns.size, y, at_zero)
    for model in range(len(supports)):
        if factor_support(system, supports[model]):
            first = newton_step(system, at_zero, coefs[model], step)
            fortran("dcopy", (y.size, y, 1, residual, 1))
            subtract(block, rows, columns, columns.size, coefs[model], residual)
            correlate(block, rows, columns, columns.size, residual, gradient)
            second = newton_step(system, gradient, coefs[model], step)
            if second <= LAST_STEP * LAST_STEP * first:
                square = fortran("ddot", (y.size, residual, 1, residual, 1))
                results[model, 0], results[model, 1] = abs(square - second), 0.5 * second
