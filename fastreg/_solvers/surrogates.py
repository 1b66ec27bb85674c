"""What a likelihood borrows from squared error: ridge's grid and basis.

Ridge, under any loss, gives the coefficients of least penalty among those with its predictors.
So once the predictors are known, squared error's ridge finds the coefficients.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._designs import DenseDesign
from .._kernels.active_set import EXACT_SUPPORT
from .._model import (
    Coefs,
    Grid,
    Penalty,
    Problem,
    Responses,
    Rows,
    Solution,
    SquaredError,
    Task,
    concatenate,
)
from .._runtime import Array, parallel_map
from .gaussian.ridge import Ridge
from .gaussian.ridge_wide import REFINABLE
from .gaussian.shortcuts import LARGEST_COPY, Shortcuts
from .linalg import MAX_CONDITION
from .standard_form import standardise
from .truncated_newton import iterate_or_follow

# A long grid repays a factor with up to so many rows.
LARGEST_SHARED_FACTOR = 1000
# Models up to this ratio of lam apart share one refit. Further apart, the smaller lose digits.
BAND = 1e5
# These models cannot be refined from X, so their basis must serve a lam that is this much smaller.
UNREFINED = MAX_CONDITION / REFINABLE


class Surrogates:
    """For the tasks of one call. `solver` is the class `Solver`."""

    def __init__(self, problem: Problem, solver: Any) -> None:
        self._problem, self._solver = problem, solver
        self._kept: dict[Rows, Ridge] = {}

    def ridge_lams(self, task: Task) -> Array:
        curvature = task.loss.curvature(task.rows)
        return task.grid.spanning(*(curvature * value for value in self._ridge(task).extremes))

    def ridge(self, tasks: list[Task]) -> list[Solution]:
        """Without bounds."""

        def solve(task: Task) -> Solution:
            design, n = self._problem.design, task.rows.size
            wide = n < len(task.penalty.included(design.shape[1]))
            few_rows = n <= EXACT_SUPPORT or (not design.sparse and task.grid.is_long)
            if wide and few_rows:
                return self._on_principal_components(task)
            return _ridge_path(self._problem, task)

        return parallel_map(solve, tasks, np.inf)

    def _on_principal_components(self, task: Task) -> Solution:
        n, rows, ridge = self._problem.design.shape[0], task.rows, self._ridge(task)
        lams, curvature, live = task.grid.lams, task.loss.curvature(rows), rows.root.nonzero()[0]
        assert lams is not None
        system: Any = ridge.full_system
        values, at_rows, _ = system.eigenbasis(UNREFINED * lams[-1] / curvature)
        kept, free = (values > 0) & (values < np.inf), (system.columns.l2 == 0).nonzero()[0]
        # A last column of zeros is there for an X that has no other.
        X, count = np.zeros((n, len(free) + kept.sum() + 1), order="F"), len(free)
        X[:, :count] = self._problem.design.take(free).T
        vectors, root = at_rows(live), rows.root[live, None]
        X[live, count:-1] = vectors[:, kept] * np.sqrt(values[kept]) / root
        small = self._problem.on_columns(free, DenseDesign(X))
        penalty = Penalty(0.0, factor=1.0 * (np.arange(X.shape[1]) >= count))
        solved = _ridge_path(small, Task(task.loss, rows, penalty, task.grid))

        def lifted(some: Solution) -> Solution:
            """Squared error's ridge keeps d / (d + lam) of a component with the eigenvalue d.

            So its targets are the predictors, with each component stretched by lam / d.
            """
            lam, used = some.lams[-1] / curvature, some.coefs.columns
            stretch = np.concatenate([np.zeros(count), lam / values[kept], [0.0]])
            targets = some.predictors(small.design, slice(None))
            if (lost := vectors[:, values == 0]).size:  # rounding hides their small eigenvalues
                each = [task.loss.derivatives(rows, at).residuals for at in targets.swapaxes(0, 1)]
                residuals = np.stack(each, axis=1)[live] * (lam / some.lams[:, None])
                along = np.tensordot(lost * root, residuals, (0, 0))
                targets[live] += np.tensordot(lost / root, along, 1)
            targets += np.tensordot(X[:, used] * stretch[used], some.coefs.values, (1, 2))
            refit = ridge_on(self._problem, task, targets, lam)
            return with_coefs_of(ridge.solve([refit])[0], refit, some)

        bands = np.log(lams / lams[-1]) // np.log(BAND)
        return concatenate([lifted(solved[bands == band]) for band in np.unique(bands)[::-1]])

    def _ridge(self, task: Task) -> Ridge:
        stand_in = ridge_on(self._problem, task, np.zeros((len(task.rows.root), 1)), 1.0)
        ridge = (
            self._kept.get(task.rows)
            or Shortcuts(self._problem, stand_in, None, self._solver).ridge
        )
        if task.rows is task.loss.rows:  # the full data's serves its grid and then its path
            self._kept = {task.rows: ridge}
        return ridge


def _ridge_path(problem: Problem, task: Task) -> Solution:
    """By conjugate gradients, unless X is small enough to copy and a factor is the faster."""
    (form,) = standardise(problem, [task])
    l2, many_lams = form.columns.l2[: form.n_coefs], task.grid.is_long
    largest = LARGEST_SHARED_FACTOR if many_lams and not problem.design.sparse else EXACT_SUPPORT
    large = form.outputs * problem.design.entries > LARGEST_COPY * (1 if many_lams else 0.25)
    iterates = l2.all() and (large or np.count_nonzero(l2 < np.inf) > largest)
    return iterate_or_follow(problem, form, bool(iterates))


def ridge_on(problem: Problem, task: Task, predictors: Array, lam: float) -> Task:
    """Squared error's ridge, with one response for each model and output of these predictors."""
    Y = np.ascontiguousarray(predictors.reshape(len(predictors), -1).T)
    loss = SquaredError(Responses(Y, task.rows, problem.centered), slice(None))
    return Task(loss, task.rows, task.penalty._replace(l1_ratio=0.0), Grid(np.array([lam])))


def with_coefs_of(least: Solution, refit: Task, solved: Solution) -> Solution:
    shape, found = solved.intercepts.shape, least.coefs
    coefs = Coefs(found.columns, found.values.reshape(*shape, len(found.columns)), found.width)
    intercepts = (least.intercepts + refit.loss.baselines).reshape(shape)
    return replace(
        solved,
        gaps=np.maximum(solved.gaps, least.gaps.reshape(shape).max(axis=1, keepdims=True)),
        coefs=coefs,
        intercepts=intercepts,
        center=least.center,
        scales=least.scales,
        end=None,
    )
