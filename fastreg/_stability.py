"""Stability selection: how often each column is among the first to enter on half of the rows."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ._cv import Certificates
from ._fitting import warn_unless_converged
from ._input import (
    integer,
    number,
    path_task,
    read_data,
    read_halves,
    read_penalty,
    read_relax,
)
from ._model import Grid, Solution, Task
from ._runtime import expect
from ._solvers.dispatch import Solver
from ._solvers.standard_form import standardise
from .results import Stability

# A path on which too few columns have entered is run again on twice as many decades, while it ends
# above this ratio and has under this many columns for each row.
LEAST_RATIO, FAR_FROM_FULL = 1e-6, 0.25


def select_stably(X: Any, y: Any, options: Mapping[str, Any]) -> Stability:
    threshold = number("threshold", options["threshold"], 0.0, 1.0)
    if threshold <= 0.5:
        raise ValueError(f"threshold must be above 0.5 for the bound to hold, not {threshold:g}.")
    count = integer("n_subsamples", options["n_subsamples"], 2)
    read_relax(options["relax"])  # which changes no support
    problem, Y, (loss,) = read_data(X, y, options)
    if not (penalty := read_penalty(problem, options)).l1_ratio:
        raise ValueError("Ridge selects every column, so stability needs an l1_ratio above 0.")
    # Constant columns cannot enter. Counted among the noise, they would void the bound.
    weights = standardise(problem, [Task(loss, loss.rows, penalty, Grid())])[0].columns.l2
    candidates = (np.arange(len(weights)) < problem.width) & (weights > 0) & (weights < np.inf)
    # A unit is a group, or else a column.
    units = problem.groups.codes if problem.groups else np.arange(problem.width)
    sizes = np.sort(np.bincount(units[candidates[: problem.width]]))[::-1]
    size, bound = _size(options, threshold, int(np.count_nonzero(sizes)))
    # A model with more non-zeros than this has at least `size` penalised units.
    limit = int(sizes[: size - 1].sum()) + int(np.count_nonzero(weights[: problem.width] == 0))

    halves = read_halves(count, options, Y[0] if loss.family.stratifies else None, problem.weights)
    tasks: Iterable[Task] = (
        replace(
            path_task(problem, loss, penalty, None, options, rows=rows),
            max_nonzero=limit,
            overshoots=True,
        )
        for rows in halves
    )
    times, certificates = np.zeros(units.max() + 1), []
    expect(count * integer("n_lams", options["n_lams"], 1))
    while tasks:
        asked, solving = itertools.tee(tasks)
        again = []
        for task, models in zip(asked, Solver(problem).solve(solving), strict=True):
            order = models.coefs.entry_order(models.scales)
            first = list(dict.fromkeys(units[order[candidates[order]]].tolist()))[:size]
            if len(first) < size and _can_go_further(task, models):
                longer = Grid(None, 2 * len(task.grid) - 1, None, task.grid.default_ratio**2)
                again.append(replace(task, grid=longer))
                continue
            times[first] += 1
            certificates.append(Certificates(models.gaps, models.n_iter))
        tasks = again
    warn_unless_converged(problem, certificates)
    frequency = times[units] * candidates[: problem.width] / count
    return Stability(frequency, threshold, bound, size, count, problem.names, problem.groups)


def _can_go_further(task: Task, models: Solution) -> bool:
    """One dominant column can keep all others out to the end of the usual grid."""
    automatic = task.grid.min_ratio is None and task.grid.default_ratio > LEAST_RATIO
    return automatic and models.coefs.n_nonzero()[-1] < FAR_FROM_FULL * task.rows.size


def _size(options: Mapping[str, Any], threshold: float, p: int) -> tuple[int, float]:
    """How many of p columns each half selects, and the bound on false selections at that size."""
    allowed = number("false_positives", options["false_positives"], 0.0, strict=True)
    if not (margin := (2 * threshold - 1) * p):
        raise ValueError("No column both varies and is penalised, so there is nothing to select.")
    if options["max_nonzero"] is not None:
        size = integer("max_nonzero", options["max_nonzero"], 1)
    elif not (size := int(math.sqrt(allowed * margin) * (1 + 1e-12))):  # 2 * 0.6 - 1 is under 0.2
        raise ValueError(
            "With so few columns, a half could select none. Raise threshold, or raise "
            f"false_positives to {math.ceil(100 / margin) / 100:g} or more."
        )
    return min(size, p), min(size, p) ** 2 / margin
