"""A likelihood at lam = 0, which is any lam on unpenalised columns.

Where the optimum is not unique, least squares on its predictors finds the one of least norm.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._designs import DenseDesign, SparseDesign
from .._model import Coefs, Grid, PartialLikelihood, Problem, Rows, Solution, Task
from .._runtime import Array
from .path.driver import follow_paths
from .standard_form import Columns, standardise
from .surrogates import ridge_on, with_coefs_of

# A coefficient whose distance to its bound moves the predictors by less than this is on it.
AT_BOUND = 1e-11
# If the terms of a refit differ by less than this, the optimum is unique, and is kept as solved.
UNIQUE = 1e-7


def maximum_likelihood(problem: Problem, task: Task, solver: Any) -> Solution:
    """`solver` is the class `Solver`."""
    factor = np.full(p := problem.design.shape[1], np.inf)
    factor[task.penalty.included(p)] = 0.0
    free = task.penalty._replace(l1_ratio=1.0, factor=factor, groups=None, joint=False)
    (form,) = standardise(
        problem, [replace(task, penalty=free, grid=Grid(np.ones(1)), start=None, max_nonzero=None)]
    )
    solved = replace(follow_paths(problem, [form])[0], lams=np.zeros(1), end=None)
    if task.free is not None:  # least squares has no way to hold the other coefficients at zero
        return solved

    predictors = solved.predictors(problem.design, slice(None))
    if is_cox := isinstance(task.loss, PartialLikelihood):
        problem, task, predictors = _on_differences(problem, task, predictors, form.columns)
    refit = ridge_on(problem, task, predictors, 0.0)
    (least,) = solver(problem).solve([refit])
    values, norms = least.coefs.on(np.arange(p)), form.columns.norms[:p]
    for end in task.penalty.bounds or ():
        near = np.abs(values - end) * np.where(norms > 0, norms, 1.0) < AT_BOUND
        values = np.where(near, end, values)
    moved = np.abs(values - solved.coefs.on(np.arange(p))) @ norms
    if moved.max() < UNIQUE or (task.penalty.bounds and least.deviance.max() > AT_BOUND**2):
        return solved
    coefs = Coefs.from_dense(values)
    if is_cox:
        return replace(solved, coefs=coefs, intercepts=form.columns.intercepts(np.zeros(1), coefs))
    return with_coefs_of(replace(least, coefs=coefs), refit, solved)


def _on_differences(
    problem: Problem, task: Task, predictors: Array, columns: Columns
) -> tuple[Problem, Task, Array]:
    """A Cox model fixes only the differences between rows that risk sets link to each other."""
    rows, others = task.loss.risk_sets(task.rows).linked_pairs()
    X = problem.design.slab(0, slice(0, problem.design.shape[0]))
    differences, weights = X[rows].astype(float) - X[others], np.ones(len(rows))
    design = (
        SparseDesign(differences.tocsc()) if problem.design.sparse else DenseDesign(differences)
    )
    factor = task.penalty.weights(columns.norms, columns.scales)[1]
    penalty = task.penalty._replace(standardize=False, factor=factor)
    return (
        replace(problem, design=design, weights=weights, centered=False),
        replace(task, rows=Rows(weights), penalty=penalty),
        predictors[rows] - predictors[others],
    )
