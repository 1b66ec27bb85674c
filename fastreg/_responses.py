"""The data of a call: its problem, and each response with the rows on which it is present."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ._checks import responses
from ._frames import real_values, require_same_rows
from ._options import Options, make_problem
from ._problem import Problem, Rows
from ._types import Array


class Response(NamedTuple):
    y: Array
    rows: Rows


def read_data(
    X: Any, Y: Any, nan_policy: str | None, options: Options, **by_row: Any
) -> tuple[Problem, list[Response]]:
    """Without a `nan_policy`, Y is the y of a function for one response.

    `by_row` holds the call's other inputs that have a value for each row, to compare their labels.
    """
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit', not {nan_policy!r}.")
    name, omit = "Y" if nan_policy else "y", nan_policy == "omit"
    require_same_rows(X=X, **{name: Y}, sample_weight=options["sample_weight"], **by_row)
    problem = make_problem(X, options)
    if Y is None:
        raise TypeError(f"{name} is None. Pass one response for each row of X.")
    columns = responses(name, real_values(name, Y), len(problem.weights), omit)
    if nan_policy is None and len(columns) > 1:
        raise ValueError(
            f"y has {len(columns):,} columns. Use fit_each, path_each or cv_each for several."
        )
    if omit:
        return problem, list(_without_missing(problem, columns))
    everything = Rows(problem.weights)
    return problem, [Response(y, everything) for y in columns]


def _without_missing(problem: Problem, columns: Array) -> Iterator[Response]:
    shared: dict[bytes, Rows] = {}
    for index, y in enumerate(columns):
        present = ~np.isnan(y)
        if not problem.weights[present].any():
            raise ValueError(f"Y's column {index} is missing in every row that has weight.")
        if (key := present.tobytes()) not in shared:
            shared[key] = Rows(problem.weights, present.astype(np.int64))
        yield Response(np.where(present, y, y[present][0]), shared[key])
