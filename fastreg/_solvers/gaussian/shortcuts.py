"""The gate: which of squared error's own methods takes a task, and what they keep between tasks.

- Ridge has a closed form, and so do its held-out predictions.
- Tall data is compressed to about p rows, through Gram matrices that folds share.
- At lam = 0, every penalty gives least squares.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._model import Folds, Problem, Rows, Solution, SquaredError, Task
from ..._runtime import Array, lazy, parallel_map, require_memory
from ..path.driver import start_paths
from ..standard_form import standardise
from .bounded import bounded_least_squares
from .compression import Compressed
from .gram import Grams
from .ridge import RidgeSystem, solve_ridge
from .ridge_folds import FoldFormula, ridge_selections
from .ridge_iterative import IterativeRidge
from .ridge_tall import TallRidge
from .ridge_wide import WideRidge

# Sparse X is factored while its smaller side is at most this long.
SPARSE_FACTOR = 2000
# Up to this many columns, a Gram matrix repays its cost on tall data even for a short path, and
# up to that many for a long one.
CHEAP_GRAM, LARGEST_GRAM = 600, 8192
# Up to this density, so does that of sparse X for a long one.
THIN = 0.15
# An eigendecomposition costs about this many times n^3 operations of BLAS 3.
EIGEN_COST = 14


class Shortcuts:
    """For the tasks that share this one's responses and, but for `l1_ratio`, its penalty."""

    def __init__(
        self,
        problem: Problem,
        task: Task,
        folds: Folds | None,
        solve: Callable[[Problem, Task], Solution],
    ) -> None:
        self._problem, self._task, self._folds, self._solve = problem, task, folds, solve
        self._responses, self._penalty = task.loss.responses, task.penalty
        self._included = task.penalty.included(problem.design.shape[1])

    def method(self, task: Task) -> Callable[[list[Task]], list[Solution]] | None:
        if self.is_ridge(task):
            return self._ridge
        if task.grid.lams is not None and task.grid.lams[0] == 0:
            return self._bounded_least_squares
        return self._compressed_paths if self.compresses(task) else None

    def lams(self, task: Task) -> Array | None:
        """The automatic grid, where it follows from a factorisation that is needed anyway."""
        if not task.penalty.l1_ratio:  # bounds do not change ridge's grid
            return self._ridge_lams(task)
        if self.compresses(task):
            return start_paths(*self._compressed(task.rows).standard_form(task))[0][0].lams
        return None

    def is_ridge(self, task: Task) -> bool:
        """Whether one of ridge's systems solves it."""
        if self._penalty.bounds is not None:
            return False
        if task.grid.lams is not None and task.grid.lams[0] == 0:
            return True
        if task.penalty.l1_ratio or self._is_factored(self._responses.rows):
            return not task.penalty.l1_ratio
        system, lams = self._full_system, self._ridge_lams(task)
        assert isinstance(system, IterativeRidge)
        return bool(lams[lams > 0][-1] > system.least_lam)

    def compresses(self, task: Task) -> bool:
        design = self._problem.design
        n, p = design.shape
        deep = len(task.grid) > 10 and task.max_nonzero is None and p < LARGEST_GRAM
        if design.sparse:
            repaid = deep and p <= CHEAP_GRAM and p * p <= design.entries <= THIN * n * p
        else:
            repaid = deep or p <= CHEAP_GRAM
        return repaid and n >= 3 * p and n * p > 20_000

    def predicts_folds(self, task: Task) -> bool:
        """Whether ridge's formula is exact for the folds, and cheaper than refitting them."""
        folds, rows = self._folds, self._responses.rows
        plain = not task.penalty.l1_ratio and task.max_nonzero is None and self.is_ridge(task)
        if not (folds and plain and folds.complementary and self._is_factored(rows)):
            return False
        sizes, n, p = np.diff(folds.starts).astype(float), rows.size, len(self._included)
        side, lams = min(n, p), len(task.grid)
        refit = len(folds) * (EIGEN_COST * side**3 + (n <= p) * n * (n + 2 * lams) * p)
        cheaper = sizes.max() == 1 or lams * np.sum(sizes**2 * (side + sizes)) < refit
        return cheaper and not self._penalty.standardize

    def predict_folds(self, tasks: list[Task], shrink: bool) -> tuple[list[Array], Array]:
        """Held-out predictors for tasks on one grid, and the folds to refit nonetheless."""
        system, lams, (loss, outputs) = self._full_system, tasks[0].grid.lams, self._joined(tasks)
        assert self._folds and lams is not None and not isinstance(system, IterativeRidge)
        predictors, doubtful = FoldFormula(system, self._folds, lams, shrink).predictors(loss)
        return [predictors[..., some] for some in outputs], doubtful

    def ridge_selections(self, selected: Array) -> Array:
        assert self._folds
        return ridge_selections(self._problem, self._folds, selected)

    def fold_deviances(self, task: Task, models: list[Solution]) -> Array | None:
        """Each fold's held-out errors from its Gram matrix, where that is at hand and accurate."""
        folds, loss = self._folds, task.loss
        if not (folds and "_grams" in vars(self) and self._grams.partition):
            return None
        assert isinstance(loss, SquaredError)
        errors = parallel_map(
            lambda k: self._grams.mean_squared_errors(loss, folds.testing(k), models[k]),
            range(len(folds)),
            len(folds) * len(task.grid) * len(self._included) ** 2,
        )
        return None if any(error is None for error in errors) else np.array(errors)

    def _ridge(self, tasks: list[Task]) -> list[Solution]:
        count = len(tasks[0].grid)
        size = count * self._problem.design.shape[1] * len(self._joined(tasks)[0].Y)
        require_memory(size, f"A ridge path of {count:,} models", "Use fewer lams.")

        def solve(same_rows: list[Task]) -> list[Solution]:
            rows, solutions = same_rows[0].rows, list[Solution]()
            system = self._full_system if rows is self._responses.rows else self._system(rows)
            for _, alike in itertools.groupby(
                same_rows, lambda task: self._ridge_lams(task).tobytes()
            ):
                (loss, outputs), first = self._joined(some := list(alike)), some[0]
                joint = solve_ridge(system, loss, rows, self._ridge_lams(first), first.needs_dof)
                solutions += map(joint.of_outputs, outputs) if some[1:] else [joint]
            return solutions

        runs = [list(run) for _, run in itertools.groupby(tasks, lambda task: task.rows)]
        if any(self._uses_gram(run[0].rows) for run in runs):
            self._grams  # noqa: B018 (made here, once, and not by every thread)
        return list(itertools.chain(*parallel_map(solve, runs, np.inf)))

    def _ridge_lams(self, task: Task) -> Array:
        return task.grid.spanning(*self._extremes) if task.grid.lams is None else task.grid.lams

    def _compressed_paths(self, tasks: list[Task]) -> list[Solution]:
        def compress(rows: Rows) -> Compressed:
            data = self._compressed(rows)
            data.triangle  # noqa: B018 (made here, once, and not by every task's thread)
            return data

        self._grams  # noqa: B018
        row_sets = list(dict.fromkeys(task.rows for task in tasks))
        data = dict(zip(row_sets, parallel_map(compress, row_sets, np.inf), strict=True))
        return parallel_map(lambda task: data[task.rows].follow_path(task), tasks, np.inf)

    def _bounded_least_squares(self, tasks: list[Task]) -> list[Solution]:
        return [bounded_least_squares(self._problem, task, self._solve) for task in tasks]

    def _joined(self, tasks: list[Task]) -> tuple[SquaredError, list[slice]]:
        """One loss with the outputs of all these tasks, and where each task's lie in it."""
        everything = np.arange(len(self._responses.Y))
        outputs = [everything[task.loss.outputs] for task in tasks]
        ends = itertools.accumulate(map(len, outputs), initial=0)
        loss = SquaredError(self._responses, np.concatenate(outputs))
        return loss, list(itertools.starmap(slice, itertools.pairwise(ends)))

    def _is_factored(self, rows: Rows) -> bool:
        return (
            not self._problem.design.sparse or min(rows.size, len(self._included)) <= SPARSE_FACTOR
        )

    def _uses_gram(self, rows: Rows) -> bool:
        return self._is_factored(rows) and rows.size > len(self._included)

    def _system(self, rows: Rows) -> RidgeSystem:
        if self._uses_gram(rows):
            return TallRidge(self._compressed(rows))
        one = replace(self._task, loss=SquaredError(self._responses, slice(1)), rows=rows)
        columns = standardise(self._problem, [one])[0].columns
        return (WideRidge if self._is_factored(rows) else IterativeRidge)(
            self._problem, rows, columns
        )

    def _compressed(self, rows: Rows) -> Compressed:
        if rows is self._responses.rows:
            return self._full_compressed
        return Compressed(self._problem, self._penalty, rows, self._grams)

    @lazy
    def _grams(self) -> Grams:
        return Grams(self._problem, self._included, self._responses, self._folds)

    @lazy
    def _full_compressed(self) -> Compressed:
        return Compressed(self._problem, self._penalty, self._responses.rows, self._grams)

    @lazy
    def _full_system(self) -> RidgeSystem:
        return self._system(self._responses.rows)

    @lazy
    def _extremes(self) -> tuple[float, float]:
        return self._full_system.extremes()
