"""`fit` and `path`, for a list of responses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._assembly import callers_order, make_path, warn_unless_converged
from ._grid import Grid
from ._options import (
    Options,
    given_lams,
    l1_share,
    make_grid,
    running_with,
    size_limit,
)
from ._problem import Problem, Task, WarmStart
from ._responses import read_data
from ._runtime import expect
from ._solvers.engine import Engine
from .results import CrossValidation, Fit, RegularizationPath


def fit_all(
    X: Any, Y: Any, nan_policy: str | None, lams: Any, starts: Any, options: Options
) -> list[Fit]:
    """`lams` holds one value, or one for each response."""
    l1_ratio = l1_share(options["l1_ratio"])
    problem, responses = read_data(X, Y, nan_policy, options)
    if not isinstance(starts, Sequence) or isinstance(starts, str):
        starts = [starts] * len(responses)
    if len(starts) != len(responses):
        raise ValueError(f"warm_start has {len(starts)} results for {len(responses)} responses.")
    tasks = [
        Task(y, rows, l1_ratio, Grid(np.array([lam])), None, _warm_start(problem, start, lam), True)
        for (y, rows), start, lam in zip(
            responses, starts, np.full(len(starts), lams).tolist(), strict=True
        )
    ]
    return [path[0] for path in _solve(problem, tasks, None, options)]


def path_all(
    X: Any,
    Y: Any,
    nan_policy: str | None,
    lams: Any,
    n_lams: int,
    lam_min_ratio: float | None,
    max_nonzero: int | None,
    options: Options,
) -> list[RegularizationPath]:
    asked, limit = given_lams(lams), size_limit(max_nonzero)
    l1_ratio = l1_share(options["l1_ratio"])
    problem, responses = read_data(X, Y, nan_policy, options)
    tasks = [
        Task(
            y, rows, l1_ratio, make_grid(problem, rows.weights, asked, n_lams, lam_min_ratio), limit
        )
        for y, rows in responses
    ]
    return _solve(problem, tasks, asked, options)


def _solve(
    problem: Problem, tasks: list[Task], asked: Any, options: Options
) -> list[RegularizationPath]:
    paths = []
    with running_with(options):
        expect(sum(len(task.grid) for task in tasks))
        for task, solution in zip(tasks, Engine(problem).solve(tasks), strict=True):
            order = callers_order(solution.lams, asked)
            ordered = solution if order is None else solution[order]
            paths.append(make_path(problem, task.y, task.rows, task.l1_ratio, ordered))
    warn_unless_converged(problem, paths)
    return paths


def _warm_start(problem: Problem, earlier: Any, lam: float) -> WarmStart | None:
    if isinstance(earlier, CrossValidation):
        earlier = earlier.path
    if isinstance(earlier, RegularizationPath):
        earlier = earlier[int(np.abs(earlier.lams - lam).argmin())] if len(earlier) else None
    if earlier is None:
        return None
    if not isinstance(earlier, Fit):
        raise TypeError(f"warm_start must be an earlier fit or path, not {type(earlier).__name__}.")
    if len(earlier.coef) != problem.width:
        raise ValueError(
            f"warm_start has {len(earlier.coef):,} coefficients for {problem.width:,} columns."
        )
    if (
        earlier.l1_ratio == 0 or earlier.lam < lam / 4
    ):  # thinning it out is slower than starting cold
        return None
    return WarmStart(earlier.lam, earlier.support, earlier.coef[earlier.support])
