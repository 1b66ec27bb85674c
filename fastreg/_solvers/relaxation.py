"""The relaxed lasso: each model is mixed with its refit on its support without a penalty.

Refits are solved on a *stand-in* for X that has only the columns in use. Least squares follows the
supports with one Cholesky factor where it can. Every other refit is a task at lam = 0.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._designs import DenseDesign, copy_of_columns
from .._model import (
    Coefs,
    Grid,
    JointSquaredError,
    Penalty,
    Problem,
    Refits,
    Responses,
    Rows,
    Solution,
    SquaredError,
    Task,
    concatenate,
)
from .._runtime import Array, checkpoint, parallel_map
from ..exceptions import _NoOptimum
from .gaussian.refits import least_squares_on
from .path.pace import work_of_path
from .standard_form import StandardForm, standardise


class StandIn(NamedTuple):
    problem: Problem
    form: StandardForm
    columns: Array  # of X
    means: tuple[Array, Array]  # theirs in X, as an origin and an offset


def with_refits(solver: Any, tasks: list[Task], solutions: list[Solution]) -> list[Solution]:
    """`solver` is the `Solver` that found these solutions."""
    if isinstance(tasks[0].loss, JointSquaredError):
        return [_of_joint(solver, *pair) for pair in zip(tasks, solutions, strict=True)]
    problem, kind = solver.problem, type(solver)
    columns = np.unique(np.concatenate([solution.coefs.columns for solution in solutions]))
    if not columns.size:
        return [replace(each, refits=Refits(each, len(each.lams))) for each in solutions]
    stand_ins = [_of_compressed(solver, task) for task in tasks]
    if plain := [task for task, known in zip(tasks, stand_ins, strict=True) if not known]:
        small = problem.on_columns(columns, copy_of_columns(problem.design, columns))
        forms = standardise(small, [replace(task, penalty=Penalty(0.0)) for task in plain])
        others = (StandIn(small, form, columns, form.columns[:2]) for form in forms)
        stand_ins = [known or next(others) for known in stand_ins]

    def refit(job: tuple) -> Solution:
        stand_in, task, solution = job
        return replace(solution, refits=_refits(stand_in, task, solution, kind))

    work = sum(
        work_of_path(2 * s.coefs.columns.size * len(problem.weights), len(s.lams))
        for s in solutions
    )
    return parallel_map(refit, list(zip(stand_ins, tasks, solutions, strict=True)), work)


def _of_joint(solver: Any, task: Task, solution: Solution) -> Solution:
    """Without a penalty, nothing joins the responses."""
    parts = [replace(task, loss=loss) for loss in task.loss.separated()]
    # A response that has no support keeps its deviance, which is then the null model's.
    nulls = task.rows.mean_squares(task.loss.null_model(task.rows)[1])
    deviance = np.tile(nulls, (len(solution.lams), 1))
    gaps, n_iter = (each.repeat(len(parts), axis=1) for each in (solution.gaps, solution.n_iter))
    apart = replace(solution, deviance=deviance, gaps=gaps, n_iter=n_iter)
    own = [apart.of_outputs(slice(k, k + 1)) for k in range(len(parts))]
    models = [each.refits.models for each in with_refits(solver, parts, own) if each.refits]
    return replace(solution, refits=Refits(concatenate(models, axis=1).pooled(), len(deviance)))


def _of_compressed(solver: Any, task: Task) -> StandIn | None:
    shortcuts = solver.shortcuts(task)
    if not (shortcuts and shortcuts.compresses(task)):
        return None
    data = shortcuts.compressor.of(task.rows)
    Z, Y = data.triangle
    rows, scale = Rows(weights := np.ones(len(Z))), np.sqrt(len(Z))  # for the weights' sum of 1
    design = DenseDesign(np.asfortranarray(scale * Z))
    small = replace(solver.problem.on_columns(data.used, design), weights=weights, centered=False)
    loss = SquaredError(Responses(scale * Y[task.loss.outputs], rows, False), slice(0, 1))
    (form,) = standardise(small, [Task(loss, rows, Penalty(0.0), Grid())])
    return StandIn(
        small, form, data.used, (data.columns.origin[data.used], data.columns.offset[data.used])
    )


def _refits(stand_in: StandIn, task: Task, solution: Solution, solver: type) -> Refits:
    (small, form, columns, means), used = stand_in, solution.coefs.columns
    ids, masks = columns.searchsorted(used), solution.coefs.values != 0
    firsts, left = _distinct_supports(masks)
    values, intercepts = solution.coefs.values.copy(), solution.intercepts.copy()
    deviance, gaps = solution.deviance.copy(), solution.gaps.copy()
    # Of equally good refits, the one with the least ridge penalty is taken.
    weights = task.penalty.weights(np.ones(solution.coefs.width), solution.scales)[1][used]

    if is_gaussian := isinstance(task.loss, SquaredError):
        found = least_squares_on(masks[left, 0], ids, weights, form, small.design)
        values[left, 0], deviance[left, 0], gaps[left, 0] = found
        left = left[
            ~(gaps[left, 0] <= small.tol) | (_within(task, used, found[0]) != found[0]).any(axis=1)
        ]
    count, error = len(masks), None
    for model in left:
        checkpoint()
        try:
            (refit,) = solver(small).solve(
                [_unpenalised(stand_in, task, ids, masks[model], weights)]
            )
        except _NoOptimum as caught:
            count, error = int(model), caught.with_traceback(None)
            break
        values[model] = refit.coefs.on(np.arange(len(columns)))[0][:, ids]
        shift = solution.center[used] - refit.center[ids]
        intercepts[model] = refit.intercepts[0] + values[model] @ shift
        deviance[model], gaps[model] = refit.deviance[0], refit.gaps[0]
    if is_gaussian:  # both models pass through the means
        shift = (means[0][ids] - solution.center[used]) + means[1][ids]
        intercepts = solution.intercepts + (solution.coefs.values - values) @ shift
    coefs = Coefs(used, values[firsts], solution.coefs.width)
    fields = intercepts[firsts], deviance[firsts], gaps[firsts], solution.n_iter
    return Refits(
        Solution(solution.lams, coefs, *fields, solution.center, solution.scales), count, error
    )


def _distinct_supports(masks: Array) -> tuple[Array, Array]:
    """For each model the first with its support; and those first ones, unless they are empty."""
    known: dict[bytes, int] = {}
    firsts = [known.setdefault(mask.tobytes(), model) for model, mask in enumerate(masks)]
    distinct = np.array(list(known.values()), int)
    return np.array(firsts, int), distinct[masks[distinct].any(axis=(1, 2))]


def _within(task: Task, columns: Array, values: Array) -> Array:
    bounds = task.penalty.bounds
    return np.clip(values, bounds[0][columns], bounds[1][columns]) if bounds else values


def _unpenalised(stand_in: StandIn, task: Task, ids: Array, mask: Array, weights: Array) -> Task:
    """The task at lam = 0 that frees the coefficients under this (K, ids) mask."""
    columns, own, bounds = stand_in.columns, stand_in.form.task, task.penalty.bounds
    free, factor = np.zeros((len(mask), len(columns)), bool), np.full(len(columns), np.inf)
    free[:, ids], factor[ids] = mask, np.where(mask.any(axis=0), weights, np.inf)
    penalty = Penalty(0.0, False, factor, bounds and (bounds[0][columns], bounds[1][columns]))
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

    values = _within(task, own.columns, mixture(own.values, refits.coefs.values))
    mixed = Solution(
        solution.lams,
        Coefs(own.columns, values, own.width),
        mixture(solution.intercepts, refits.intercepts),
        # A least-squares residual is orthogonal to the support, so this is quadratic in the share.
        refits.deviance + (1 - share) ** 2 * (solution.deviance - refits.deviance),
        np.maximum(solution.gaps, refits.gaps),
        solution.n_iter,
        solution.center,
        solution.scales,
    )
    if share < 1 and (task.penalty.bounds or not isinstance(task.loss, SquaredError)):
        parts = mixed.predictors_in_parts(problem.design)
        deviances = [task.loss.mean_deviances(task.rows, predictors) for predictors in parts]
        mixed.deviance = np.concatenate(deviances)[:, None]
    return mixed
