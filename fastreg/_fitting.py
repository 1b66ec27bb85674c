"""`fit` and `path`, for a list of responses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._assembly import callers_order, make_fit, make_path, warn_unless_converged
from ._input import (
    given_lams,
    number,
    read_data,
    read_grid,
    read_penalty,
    running_with,
    separate_losses,
    size_limit,
)
from ._model import Grid, Problem, Solution, Task, WarmStart
from ._runtime import expect
from ._solvers.dispatch import Solver
from .results import CrossValidation, Fit, RegularizationPath


def fit_all(
    X: Any, Y: Any, lam: Any, starts: Any, options: Mapping[str, Any], nan_policy: str | None = None
) -> list[Fit]:
    lam = number("lam", lam, 0.0)
    problem, Y = read_data(X, Y, options, nan_policy)
    penalty, grid = read_penalty(problem, options, options["l1_ratio"]), Grid(np.array([lam]))
    if not isinstance(starts, Sequence) or isinstance(starts, str):
        starts = [starts] * len(Y)
    if len(starts) != len(Y):
        raise ValueError(f"warm_start has {len(starts)} results for {len(Y)} responses.")
    tasks = [
        Task(loss, loss.responses.rows, penalty, grid, start=_warm_start(problem, start, lam))
        for loss, start in zip(separate_losses(problem, Y), starts, strict=True)
    ]
    solutions = solve_tasks(problem, tasks, options)
    return [make_fit(problem, *pair) for pair in zip(tasks, solutions, strict=True)]


def path_all(
    X: Any, Y: Any, lams: Any, options: Mapping[str, Any], nan_policy: str | None = None
) -> list[RegularizationPath]:
    asked, limit = given_lams(lams), size_limit(options["max_nonzero"])
    problem, Y = read_data(X, Y, options, nan_policy)
    penalty, tasks = read_penalty(problem, options, options["l1_ratio"]), []
    for loss in separate_losses(problem, Y):
        rows = loss.responses.rows
        grid = read_grid(problem, rows, penalty, asked, options["n_lams"], options["lam_min_ratio"])
        tasks.append(Task(loss, rows, penalty, grid, limit, needs_dof=True))
    paths = []
    for task, solution in zip(tasks, solve_tasks(problem, tasks, options), strict=True):
        order = callers_order(solution.lams, asked)
        paths.append(make_path(problem, task, solution if order is None else solution[order]))
    return paths


def solve_tasks(problem: Problem, tasks: list[Task], options: Mapping[str, Any]) -> list[Solution]:
    with running_with(options):
        expect(sum(len(task.grid) for task in tasks))
        solutions = list(Solver(problem).solve(tasks))
    warn_unless_converged(problem, solutions)
    return solutions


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
    if earlier.l1_ratio == 0 or earlier.lam < lam / 4:
        return None  # thinning it out is slower than starting cold
    return WarmStart(earlier.lam, earlier.support, earlier.coef[earlier.support])
