"""The n x n system of Newton's method on the dual: keeping K up to date, and solving with it."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .blas import fortran
from .block import stored_add
from .jit import helper, inlined
from .newton import PRECISION
from .scalars import larger

# A Cholesky factor costs one iteration of conjugate gradients for every so many rows. It is
# renewed when those have cost as much.
ROWS_PER_ITERATION = 25
# The share of the equation's error that conjugate gradients may leave.
FORCING = 0.003

STATE = np.dtype(
    [
        *[(name, np.int64) for name in ("done", "rounds", "stalls", "support")],
        ("changed", np.int64),  # how many columns K has wrong
        ("proximal", np.int64),  # some column has a proximal term
        ("refining", np.int64),  # Z't was computed anew at this lam, and has had only short steps
        ("iterations", np.int64),  # of conjugate gradients, on the present factor
        *[(name, np.float64) for name in ("lam", "earlier_lam", "rounding", "work")],
        ("error", np.float64),  # the least |r - t|^2 of this round
        ("least_l2", np.float64),  # of a unit column, its proximal term included
    ],
    align=True,
)
# The rows of `vectors`. The first three also name their products with the columns, in `products`.
DUAL, EARLIER, DIRECTION, RESIDUAL, ERROR, SEARCH, IMAGE = range(7)
# The other rows of `products`: w(t), the centres of the proximal terms, and the last solution.
COEFS, CENTERS, LAST_SOLVED = 3, 4, 5


class DualSystem(NamedTuple):
    state: Array
    columns: Array  # those in K have the `place` 0
    K: Array  # its upper triangle
    upper: Array  # the Cholesky factor of an earlier K + lam I
    vectors: Array
    products: Array
    changed: Array  # the columns that must join K or leave it
    joining: Array  # room for some dense columns


@inlined
def damping(state: Any, c: Any) -> float:
    """The column's L2 weight, with its proximal term."""
    return larger(c.l2, state.least_l2 * c.norm * c.norm)


@helper
def update_matrix(block: Any, system: Any) -> None:
    """Add or remove the last of the changed columns, as many as `joining` has room for."""
    state, joining, n = system.state[0], system.joining, block.root.size
    added, removed = 0, len(joining)  # they fill it from either end
    while state.changed and added < removed:
        state.changed -= 1
        c = system.columns[system.changed[state.changed]]
        z = joining[added if c.place < 0 else removed - 1]
        c.place, scale = 0 if c.place < 0 else -1, 1.0 / math.sqrt(damping(state, c))
        added, removed = added + (c.place >= 0), removed - (c.place < 0)
        for i in range(n):
            z[i] = -scale * c.offset * block.root[i]
        stored_add(block.values, block.rows, c.start, c.length, scale, z)
    fortran("dsyrk LN", (n, added, 1.0, joining, n, 1.0, system.K, n))
    leaving, count = (joining, removed, 0), len(joining) - removed
    fortran("dsyrk LN", (n, count, -1.0, leaving, n, 1.0, system.K, n))
    state.work += 0.05 * n * n * (added + count)


@inlined
def is_stale(system: Any) -> bool:
    """Whether the next solve, of two iterations at least, would bring them to a factor's cost."""
    return system.state[0].iterations + 2 >= len(system.upper) // ROWS_PER_ITERATION


@helper
def factor(system: Any, lam: float) -> bool:
    upper, n, trace = system.upper, len(system.upper), 0.0
    fortran("dcopy", (n * n, system.K, 1, upper, 1))
    system.state[0].iterations = 0
    for i in range(n):
        trace += upper[i, i]
    for i in range(n):  # the floor keeps the system positive in spite of the rounding of K
        upper[i, i] += larger(lam, 1e-14 * trace)
    return fortran("dpotrf L", (n, upper, n, 0)) == 0.0


@helper
def newton_direction(system: Any, lam: float, precise: bool) -> None:
    """Solve (K + lam I) d = lam (r - t) by conjugate gradients, preconditioned by the factor."""
    vectors, upper, n = system.vectors, system.upper, len(system.upper)
    direction, error = vectors[DIRECTION], vectors[ERROR]
    search, image = vectors[SEARCH], vectors[IMAGE]
    for i in range(n):
        direction[i] = search[i] = 0.0
        error[i] = lam * (vectors[RESIDUAL, i] - vectors[DUAL, i])
    forcing = PRECISION if precise else FORCING
    enough, last = forcing * forcing * fortran("ddot", (n, error, 1, error, 1)), 1.0
    for _ in range(1 + n // ROWS_PER_ITERATION):
        if fortran("ddot", (n, error, 1, error, 1)) <= enough:
            break
        system.state[0].iterations += 1
        fortran("dcopy", (n, error, 1, image, 1))
        fortran("dtrsv LNN", (n, upper, n, image, 1))
        square = fortran("ddot", (n, image, 1, image, 1))
        fortran("dtrsv LTN", (n, upper, n, image, 1))
        for i in range(n):
            search[i] = image[i] = image[i] + square / last * search[i]
        fortran("dsymv L", (n, 1.0, system.K, n, search, 1, lam, image, 1))
        length, last = square / fortran("ddot", (n, search, 1, image, 1)), square
        fortran("daxpy", (n, length, search, 1, direction, 1))
        fortran("daxpy", (n, -length, image, 1, error, 1))
