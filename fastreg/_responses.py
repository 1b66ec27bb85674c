"""The responses of a call, each with the rows on which it is present."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ._checks import responses
from ._problem import Problem, Rows
from ._types import Array


class Response(NamedTuple):
    y: Array
    rows: Rows


def read_responses(problem: Problem, Y: Any, nan_policy: str | None) -> list[Response]:
    """The columns of Y. Without a `nan_policy` this is the y of a function for one response."""
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit', not {nan_policy!r}.")
    name, omit = "Y" if nan_policy else "y", nan_policy == "omit"
    columns = responses(name, Y, len(problem.weights), omit)
    if nan_policy is None and len(columns) > 1:
        raise ValueError(
            f"y has {len(columns):,} columns. Use fit_each, path_each or cv_each for several."
        )
    if omit:
        return list(_without_missing(problem, columns))
    everything = Rows(problem.weights)
    return [Response(y, everything) for y in columns]


def _without_missing(problem: Problem, columns: Array) -> Iterator[Response]:
    shared: dict[bytes, Rows] = {}
    for index, y in enumerate(columns):
        present = ~np.isnan(y)
        if not problem.weights[present].any():
            raise ValueError(f"Y's column {index} is missing in every row that has weight.")
        if (key := present.tobytes()) not in shared:
            shared[key] = Rows(problem.weights, present.astype(np.int64))
        yield Response(np.where(present, y, y[present][0]), shared[key])
