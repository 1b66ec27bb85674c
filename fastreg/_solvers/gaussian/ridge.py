"""Ridge: which of its systems to use, and what it keeps between tasks."""

import itertools
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._kernels.active_set import EXACT_SUPPORT
from ..._kernels.gap import GAP_FLOOR
from ..._model import Coefs, Folds, Problem, Rows, Solution, SquaredError, Task
from ..._runtime import Array, checkpoint, parallel_map, require_memory
from ..standard_form import Columns, standardise
from .ridge_bounded import BoundedRidge, Stalled
from .ridge_folds import FoldFormula, ridge_selections
from .ridge_iterative import IterativeRidge
from .ridge_tall import TallRidge
from .ridge_wide import WideRidge

RidgeSystem = TallRidge | WideRidge | IterativeRidge

# Sparse X with a side up to the first is always decomposed for a path, which gives it an exact
# grid and degrees of freedom. With both sides over the second, it is never factored.
CHEAP_SIDE, LARGEST_SIDE = 2000, 12_000
# Work is counted in multiply-adds of BLAS 3. These are the costs of an eigendecomposition over
# side^3, of an entry of a vector or sparse matrix, and of a term of a sparse Gram matrix.
EIGEN_COST, ENTRY_COST, SPARSE_GRAM_COST = 14, 25, 30
CALL_COST = 1.5e6  # of the Python in one iteration of conjugate gradients
# What conjugate gradients usually needs for a path, and the fewest iterations worth a try.
PATH_ITERATIONS, FEW_ITERATIONS = 300, 40
# In place of a factor, it must give as many digits.
FACTOR_TOL = 1e-15


class Ridge:
    """For the tasks that share this one's responses. `compress` gives rows' `Compressed`."""

    def __init__(
        self, problem: Problem, task: Task[SquaredError], folds: Folds | None, compress: Any
    ) -> None:
        self._problem, self._task, self._folds, self._compress = problem, task, folds, compress
        self._rows, design = task.loss.rows, problem.design
        self._width = len(task.penalty.included(design.shape[1]))
        self._side = side = min(self._rows.size, self._width)
        refits = len(folds or ()) * PATH_ITERATIONS * (4 * design.entries + 20 * side) * ENTRY_COST
        repaid = side <= LARGEST_SIDE and EIGEN_COST * side**3 < refits
        self._decomposed = not design.sparse or side <= CHEAP_SIDE or repaid

    def lams(self, task: Task) -> Array:
        return task.grid.spanning(*self.extremes) if task.grid.lams is None else task.grid.lams

    def can_solve(self, task: Task) -> bool:
        if task.penalty.bounds is not None:
            return False
        if self._decomposed or not (lams := self.lams(task)).any():
            return True
        assert isinstance(self.full_system, IterativeRidge)
        return bool(lams[lams > 0][-1] > self.full_system.least_lam)

    def solve(self, tasks: list[Task]) -> list[Solution]:
        count, outputs = len(tasks[0].grid), sum(len(task.loss.Y) for task in tasks)
        size = count * self._problem.design.shape[1] * outputs
        require_memory(size, f"A ridge path of {count:,} models", "Use fewer lams.")
        runs = [list(run) for _, run in itertools.groupby(tasks, lambda task: task.rows)]
        if runs[1:] and self._decomposed and self._rows.size > self._width:
            self._compress(self._rows)  # what folds share is made here, and not by every thread
        return list(itertools.chain(*parallel_map(self._solve_on_same_rows, runs, np.inf)))

    def solve_within_bounds(self, task: Task) -> Solution | None:
        """For wide dense X. None if that is left to the path algorithm."""
        columns = self._columns(task.rows)
        if np.isfinite(np.array(task.penalty.bounds)[:, columns.l2 == 0]).any():
            return None
        with suppress(Stalled):
            system = BoundedRidge(self._problem, task, columns)
            return _solve(system, task.loss, task.rows, self.lams(task), needs_dof=False)
        return None

    def predicts_folds(self, task: Task) -> bool:
        """Whether the formula is exact for the folds, and cheaper than refitting them."""
        (l1_ratio, standardize, _, bounds, *_), folds = task.penalty, self._folds
        plain = not (l1_ratio or standardize or bounds or task.relax) and task.max_nonzero is None
        if not (plain and folds and folds.complementary and self._decomposed):
            return False
        n, p, side, lams = self._rows.size, self._width, self._side, len(task.grid)
        sizes = np.diff(folds.starts).astype(float)
        refit = len(folds) * (EIGEN_COST * side**3 + (n <= p) * n * (n + 2 * lams) * p)
        return sizes.max() == 1 or lams * np.sum(sizes**2 * (side + sizes)) < refit

    def predict_folds(self, tasks: list[Task], shrink: bool) -> tuple[list[Array], Array]:
        """Held-out predictors for tasks on one grid, and the folds to refit nonetheless."""
        system, (loss, outputs) = self.full_system, _joined(tasks)
        assert self._folds and not isinstance(system, IterativeRidge)
        formula = FoldFormula(system, self._folds, self.lams(tasks[0]), shrink)
        predictors, doubtful = formula.predictors(loss)
        return [predictors[..., some] for some in outputs], doubtful

    def selections(self, selected: Array) -> Array:
        assert self._folds
        return ridge_selections(self._problem, self._folds, selected)

    def _solve_on_same_rows(self, tasks: list[Task]) -> list[Solution]:
        rows, system, solutions = tasks[0].rows, None, list[Solution]()
        for _, alike in itertools.groupby(tasks, lambda task: self.lams(task).tobytes()):
            some = list(alike)
            (loss, outputs), lams, needs_dof = _joined(some), self.lams(some[0]), some[0].needs_dof
            needs_dof &= not some[0].penalty.l1_ratio
            joint = self._try_iterating(loss, rows, lams) if not (needs_dof or system) else None
            if joint is None:
                system = system or (self.full_system if rows is self._rows else self._system(rows))
                joint = _solve(system, loss, rows, lams, needs_dof)
            solutions += map(joint.of_outputs, outputs) if some[1:] else [joint]
        return solutions

    def _try_iterating(self, loss: SquaredError, rows: Rows, lams: Array) -> Solution | None:
        """One lam on sparse X by conjugate gradients, while that is cheaper than a factor."""
        problem, side, entries = self._problem, self._side, self._problem.design.entries
        if not (problem.design.sparse and self._decomposed and side > EXACT_SUPPORT):
            return None
        factoring = side**3 / 6 + side**2 * 10 * ENTRY_COST
        factoring += SPARSE_GRAM_COST * entries**2 / max(rows.size, self._width)
        iteration = ENTRY_COST * (2 * entries + 10 * rows.size) + CALL_COST
        most = int(factoring / (len(loss.Y) * iteration))
        if len(lams) > 1 or not lams[0] or most < FEW_ITERATIONS or "full_system" in vars(self):
            return None
        hasty = replace(problem, tol=FACTOR_TOL, max_iter=min(most, problem.max_iter))
        solution = _solve(IterativeRidge(hasty, rows, self._columns(rows)), loss, rows, lams, False)
        finished = solution.n_iter.max() < most and solution.gaps.max() <= problem.tol
        return solution if finished else None

    def _system(self, rows: Rows) -> RidgeSystem:
        if self._decomposed and rows.size > self._width:
            return TallRidge(self._compress(rows))
        kind = WideRidge if self._decomposed else IterativeRidge
        return kind(self._problem, rows, self._columns(rows))

    def _columns(self, rows: Rows) -> Columns:
        one = replace(self._task, loss=SquaredError(self._task.loss.responses, slice(1)), rows=rows)
        return standardise(self._problem, [one])[0].columns

    @cached_property
    def full_system(self) -> RidgeSystem:
        return self._system(self._rows)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return self.full_system.extremes()


def _joined(tasks: list[Task]) -> tuple[SquaredError, list[slice]]:
    """One loss with the outputs of all these tasks, and where each task's lie in it."""
    if len(tasks) == 1:
        return tasks[0].loss, [slice(None)]
    responses = tasks[0].loss.responses
    everything = np.arange(len(responses.Y))
    outputs = [everything[task.loss.outputs] for task in tasks]
    ends = itertools.accumulate(map(len, outputs), initial=0)
    places = list(itertools.starmap(slice, itertools.pairwise(ends)))
    return SquaredError(responses, np.concatenate(outputs)), places


def _solve(
    system: RidgeSystem, loss: SquaredError, rows: Rows, lams: Array, needs_dof: bool
) -> Solution:
    columns, (intercepts, Y) = system.columns, loss.null_model(rows)
    values, *rest = system.solve(loss, lams, once=len(lams) == 1 and not needs_dof)
    shape = len(lams), len(Y)
    rss, gaps, n_iter = (np.full(len(values), field).reshape(shape) for field in rest)
    coefs = Coefs.from_dense(values.reshape(*shape, -1))
    l2 = np.where(columns.l2 < np.inf, columns.l2, 0.0)
    squares = np.einsum("lkj,lkj,j->lk", coefs.values, coefs.values, l2)
    objectives = (rss + lams[:, None] * squares) / 2
    scale = np.maximum(objectives, GAP_FLOOR * rows.mean_squares(Y) / 2)
    gaps = np.minimum(gaps, objectives) / np.where(scale > 0, scale, 1.0)
    dof = None
    if needs_dof and not isinstance(system, IterativeRidge):
        eigenvalues = system.eigenbasis(lams[-1]).eigenvalues
        kept = 1 / (1 + lams[:, None] / eigenvalues[eigenvalues > 0])
        dof = kept.sum(axis=1) - loss.responses.centered
    checkpoint(rss.size)
    intercepts = columns.intercepts(intercepts, coefs)
    return Solution(lams, coefs, intercepts, rss, gaps, n_iter, columns.origin, columns.scales, dof)
