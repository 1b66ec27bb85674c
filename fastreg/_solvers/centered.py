"""Weighted, centred columns of X in the forms that direct methods need."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._designs.base import tiles
from .._designs.sparse import block_matrix
from .._problem import Problem, Rows
from .._runtime import checkpoint
from .._types import Array
from .._values import reject_columns


def centered(values: Any, origin: Array, offset: Array, root: Array) -> Array:
    """root * (values - origin - offset), for a tile with one observation a row."""
    values = values.toarray() if scipy.sparse.issparse(values) else values
    return root[:, None] * (np.subtract(values, origin, dtype=float) - offset)


def stack_triangles(*matrices: Array) -> Array:
    """A triangle R whose R'R is the sum of the matrices' M'M, found without squaring them."""
    checkpoint()
    return np.asarray(np.linalg.qr(np.vstack(matrices), mode="r"))


def triangle_of(chosen: Array, tile: Callable[[Array], Array], width: int) -> Array:
    """The R of the matrix whose rows are `tile(chosen)`, a few of them at a time."""
    triangle = np.zeros((0, width))
    for part in tiles(len(chosen), width, least=4 * width):
        triangle = stack_triangles(triangle, tile(chosen[part]))
    return triangle


class CenteredSparse(NamedTuple):
    """Sparse columns, one a row: `stored` less `offsets` times the weights' root."""

    stored: Any
    offsets: Array
    origin: Array
    offset: Array

    @classmethod
    def gather(
        cls, problem: Problem, rows: Rows, columns: Array, origin: Array, offset: Array
    ) -> "CenteredSparse":
        block, starts, offsets = problem.design.gather(columns, origin, offset, rows.root)
        stored = block_matrix(block, starts[:-1], np.diff(starts))
        return cls(stored, np.asarray(offsets), origin, offset)

    @classmethod
    def measure(cls, problem: Problem, rows: Rows, columns: Array) -> "CenteredSparse":
        """Gather the columns about their means."""
        weights = rows.weights[None]
        origin, offset, squares, _ = problem.design.moments(weights, weights)[0]
        reject_columns(problem.design, squares, problem.names)
        return cls.gather(problem, rows, columns, origin[columns], offset[columns])
