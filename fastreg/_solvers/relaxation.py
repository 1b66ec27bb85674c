"""The relaxed lasso: each model is mixed with its refit on its support without a penalty.

Refits are tasks at lam = 0, on a *stand-in* for X that has only the columns in use.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._designs import ColumnStore, DenseDesign, columns_of
from .._model import (
    Coefs,
    Grid,
    Penalty,
    Problem,
    Refits,
    Responses,
    Rows,
    Solution,
    SquaredError,
    Task,
)
from .._runtime import Array, checkpoint, parallel_map
from ..exceptions import _NoOptimum
from .gaussian.compression import Compressed
from .gaussian.refits import least_squares_on
from .path.pace import work_of_path
from .standard_form import StandardForm, standardise


class StandIn(NamedTuple):
    problem: Problem
    form: StandardForm
    columns: Array  # of X
    compressed: Compressed | None = None  # if its rows are not those of X either


def with_refits(solver: Any, tasks: list[Task], solutions: list[Solution]) -> list[Solution]:
    """`solver` is the `Solver` that found these solutions."""
    problem, kind = solver.problem, type(solver)
    columns = np.unique(np.concatenate([solution.coefs.columns for solution in solutions]))
    if not columns.size:
        return [replace(each, refits=Refits(each, len(each.lams))) for each in solutions]
    stand_ins = [_of_compressed(solver, task) for task in tasks]
    if plain := [task for task, known in zip(tasks, stand_ins, strict=True) if not known]:
        small = problem.on_columns(columns, columns_of(problem.design, columns))
        forms = iter(standardise(small, [replace(task, penalty=Penalty(0.0)) for task in plain]))
        stand_ins = [known or StandIn(small, next(forms), columns) for known in stand_ins]

    def refit(job: tuple) -> Solution:
        stand_in, task, solution = job
        return replace(solution, refits=_refits(stand_in, task, solution, kind))

    work = sum(
        work_of_path(2 * s.coefs.columns.size * len(problem.weights), len(s.lams))
        for s in solutions
    )
    return parallel_map(refit, list(zip(stand_ins, tasks, solutions, strict=True)), work)


def _of_compressed(solver: Any, task: Task) -> StandIn | None:
    shortcuts = solver.shortcuts(task)
    if not (shortcuts and shortcuts.compresses(task)):
        return None
    data = shortcuts.compressed(task.rows)
    Z, Y = data.triangle
    rows, scale = Rows(weights := np.ones(len(Z))), np.sqrt(len(Z))  # for the weights' sum of 1
    design = DenseDesign(np.asfortranarray(scale * Z))
    small = replace(solver.problem.on_columns(data.used, design), weights=weights, centered=False)
    loss = SquaredError(Responses(scale * Y[task.loss.outputs], rows, False), slice(0, 1))
    (form,) = standardise(small, [Task(loss, rows, Penalty(0.0), Grid())])
    return StandIn(small, form, data.used, data)


def _refits(stand_in: StandIn, task: Task, solution: Solution, solver: type) -> Refits:
    (small, form, columns, compressed), used = stand_in, solution.coefs.columns
    ids, masks, known = columns.searchsorted(used), solution.coefs.values != 0, dict[bytes, int]()
    firsts = [known.setdefault(mask.tobytes(), model) for model, mask in enumerate(masks)]
    distinct = np.array(list(known.values()), int)
    distinct = distinct[masks[distinct].any(axis=(1, 2))]  # an empty model is its own refit
    values, intercepts = solution.coefs.values.copy(), solution.intercepts.copy()
    deviance, gaps = solution.deviance.copy(), solution.gaps.copy()
    center, solved = solution.center[used], np.zeros(len(distinct), bool)

    if is_gaussian := isinstance(task.loss, SquaredError):
        found = least_squares_on(masks[distinct, 0], ids, form, ColumnStore(small.design))
        values[distinct, 0], deviance[distinct, 0], gaps[distinct, 0] = found
        solved = found[2] <= small.tol
        if bounds := task.penalty.bounds:
            solved &= ((bounds[0][used] <= found[0]) & (found[0] <= bounds[1][used])).all(axis=1)
    count, error = len(masks), None
    for model in distinct[~solved]:
        checkpoint()
        unpenalised = _unpenalised(stand_in, task, solution, ids, masks[model])
        try:
            (refit,) = solver(small).solve([unpenalised])
        except _NoOptimum as caught:
            count, error = int(model), caught.with_traceback(None)
            break
        values[model] = refit.coefs.on(np.arange(len(columns)))[0][:, ids]
        intercepts[model] = refit.intercepts[0] + values[model] @ (center - refit.center[ids])
        deviance[model], gaps[model] = refit.deviance[0], refit.gaps[0]
    if is_gaussian:  # both models pass through the means
        stats, at = (compressed.columns, used) if compressed else (form.columns, ids)
        shift = (stats.origin[at] - center) + stats.offset[at]
        intercepts = solution.intercepts + (solution.coefs.values - values) @ shift
    coefs = Coefs(used, values, solution.coefs.width)
    refits = replace(solution, coefs=coefs, intercepts=intercepts, deviance=deviance, gaps=gaps)
    return Refits(replace(refits[np.array(firsts, int)], lams=solution.lams), count, error)


def _unpenalised(
    stand_in: StandIn, task: Task, solution: Solution, ids: Array, mask: Array
) -> Task:
    """It frees the coefficients under this (K, ids) mask. Its penalty only breaks ties."""
    (_, standardize, factor, bounds), columns = task.penalty, stand_in.columns
    free = np.zeros((len(mask), len(columns)), bool)
    free[:, ids] = mask
    weights = np.ones(len(columns)) if factor is None else factor[columns]
    weights = np.where(free.any(axis=0), weights, np.inf)
    if standardize:
        weights[ids] *= np.where(mask.any(axis=0), solution.scales[columns[ids]] ** 2, 1.0)
    penalty = Penalty(0.0, False, weights, bounds and (bounds[0][columns], bounds[1][columns]))
    own = stand_in.form.task
    return Task(
        own.loss, own.rows, penalty, Grid(np.zeros(1)), free=free if len(mask) > 1 else None
    )


def relaxed(problem: Problem, task: Task, solution: Solution, share: float) -> Solution:
    """The mixture with this share of the refits. Only its first `n_finite` models count."""
    if not share:
        return solution
    assert solution.refits
    refits, own = solution.refits.models, solution.coefs

    def mixture(penalised: Array, refitted: Array) -> Array:
        return (1 - share) * penalised + share * refitted

    values, bounds = mixture(own.values, refits.coefs.values), task.penalty.bounds
    if bounds:
        values = np.clip(values, bounds[0][own.columns], bounds[1][own.columns])
    mixed = Solution(
        solution.lams,
        Coefs(own.columns, values, own.width),
        mixture(solution.intercepts, refits.intercepts),
        # A residual of least squares is orthogonal to the way from there to the penalised model.
        refits.deviance + (1 - share) ** 2 * (solution.deviance - refits.deviance),
        np.maximum(solution.gaps, refits.gaps),
        solution.n_iter,
        solution.center,
        solution.scales,
    )
    if share < 1 and (bounds or not isinstance(task.loss, SquaredError)):
        parts = mixed.predictors_in_parts(problem.design)
        deviances = [task.loss.mean_deviances(task.rows, predictors) for predictors in parts]
        mixed.deviance = np.concatenate(deviances)[:, None]
    return mixed
