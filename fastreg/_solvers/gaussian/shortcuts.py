"""The gate: which of squared error's own methods takes a task, and what they keep between tasks.

- Ridge has a closed form, and so do its held-out predictions.
- Tall data is compressed to about p rows, through Gram matrices that folds share.
- At lam = 0, every penalty gives least squares.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..._designs import DenseDesign
from ..._model import Folds, Problem, Rows, Solution, SquaredError, Task
from ..._runtime import Array, parallel_map
from ..path.driver import finish_paths, follow_paths, start_paths
from ..path.pace import work_of_path
from ..standard_form import standardise
from .bounded import bounded_least_squares
from .compression import Compressed, Compressor
from .ridge import Ridge

# Up to this many columns, a Gram matrix repays its cost on tall data even for a short path, and
# up to that many for a long one.
CHEAP_GRAM, LARGEST_GRAM = 600, 8192
# Entries times passes, below which compression's fixed cost is more than it saves.
LEAST_WORK = 2e6
# An X of more entries is compressed or read in place, so that it need not fit in memory.
LARGEST_COPY = 2e7
# On a copy of fewer entries than this, even one ridge fit within bounds is no slower.
QUICK_COPY = 1e6
# Costs for each row of X, where an entry of the whole Gram matrix costs 1: copying an entry of X,
# an entry of a Gram matrix that grows with the support, and a column's passes for one lam.
COPY_COST, GROWTH_COST, PASS_COST = 75, 3, 40


class Shortcuts:
    """For the tasks that share this one's responses and, but for `l1_ratio`, its penalty."""

    def __init__(
        self, problem: Problem, task: Task[SquaredError], folds: Folds | None, solver: type
    ) -> None:
        self._problem, self._task, self._folds, self._solver = problem, task, folds, solver
        self.compressor = Compressor(problem, task, folds)

    def method(self, task: Task) -> Callable[[list[Task]], list[Solution]] | None:
        """For a task of one output, or of joint ones, that is not ridge's."""
        if task.grid.is_zero:
            return self._bounded_least_squares
        if not self.compresses(task):
            return self._bounded_ridge if self._reads_in_place(task) else None
        in_doubt = self._may_choose(task) and not self._repays(task, self._problem.width // 8)
        return self._cheaper_paths if in_doubt else self._compressed_paths

    def lams(self, task: Task) -> Array | None:
        """The automatic grid, where it follows from a factorisation that is needed anyway."""
        if not task.penalty.l1_ratio:  # bounds do not change ridge's grid
            return self.ridge.lams(task)
        if self.compresses(task):
            return start_paths(*self.compressor.of(task.rows).standard_form(task))[0][0].lams
        return None

    def takes_as_ridge(self, task: Task) -> bool:
        return (not task.penalty.l1_ratio or task.grid.is_zero) and self.ridge.can_solve(task)

    def compresses(self, task: Task) -> bool:
        design = self._problem.design
        n, p = design.shape
        deep = task.grid.is_long and task.max_nonzero is None and p < LARGEST_GRAM
        if design.sparse:
            repaid = deep and p <= CHEAP_GRAM and p * p <= design.entries
        else:
            repaid = deep or p <= CHEAP_GRAM
        tall = n >= (1.5 if self._may_choose(task) else 3) * p
        if not (design.sparse or task.penalty.l1_ratio):  # ridge's working set is all of X
            repaid = tall = n > p
        passes = (len(task.grid) + 4) * len(task.loss.responses.Y)
        return repaid and tall and n * p * min(passes, 100) > LEAST_WORK

    def fold_deviances(self, task: Task, models: list[Solution]) -> Array | None:
        """Each fold's held-out errors from its Gram matrix, where that is at hand and accurate."""
        folds, loss = self._folds, task.loss
        if not (folds and "grams" in vars(self.compressor) and self.compressor.grams.partition):
            return None
        errors = parallel_map(
            lambda k: self.compressor.grams.mean_squared_errors(loss, folds.testing(k), models[k]),
            range(len(folds)),
            len(folds) * len(task.grid) * len(self.compressor.grams.columns) ** 2,
        )
        return None if any(error is None for error in errors) else np.array(errors)

    def _reads_in_place(self, task: Task) -> bool:
        """Whether this is ridge within bounds, on an X that should not be copied."""
        design, (n, p) = self._problem.design, self._problem.design.shape
        large = design.entries > (LARGEST_COPY if task.grid.is_long else QUICK_COPY)
        # Nearer to square, its n x n matrices take much of the copy's memory, and far more time.
        return large and p > 15 * n and not (design.sparse or task.penalty.l1_ratio)

    def _may_choose(self, task: Task) -> bool:
        """Whether the task's own support may decide. Without compression its columns are copied."""
        design, (n, p) = self._problem.design, self._problem.design.shape
        alone = len(task.loss.responses.Y) == 1 and not (self._folds or task.start)
        alone &= task.penalty.l1_ratio > 0
        affordable = design.entries <= LARGEST_COPY or n < 3 * p
        return alone and isinstance(design, DenseDesign) and affordable

    def _repays(self, task: Task, support: int) -> bool:
        """Whether the Gram matrix of all columns costs less than the passes over this many."""
        p, passes = self._problem.width, PASS_COST * (len(task.grid) + 4)
        return p * (p + COPY_COST) < support * (GROWTH_COST * support + passes)

    def _cheaper_paths(self, tasks: list[Task]) -> list[Solution]:
        started = start_paths(self._problem, standardise(self._problem, tasks))
        if self._repays(tasks[0], started[0][0].expected_support()):
            return self._compressed_paths(tasks)
        return finish_paths(*started)

    def _compressed_paths(self, tasks: list[Task]) -> list[Solution]:
        def compress(rows: Rows) -> Compressed:
            data = self.compressor.of(rows)
            data.triangle  # noqa: B018 (made here, once, and not by every task's thread)
            return data

        p = len(self.compressor.grams.columns)  # this makes them before any thread asks
        row_sets = list(dict.fromkeys(task.rows for task in tasks))
        cost = p**3 if self.compressor.grams.partition else 100 * self._problem.design.entries
        each = parallel_map(compress, row_sets, len(row_sets) * cost)
        data = dict(zip(row_sets, each, strict=True))
        work = len(tasks) * work_of_path(3 * p * p, len(tasks[0].grid))
        return parallel_map(lambda task: data[task.rows].follow_path(task), tasks, work)

    def _bounded_ridge(self, tasks: list[Task]) -> list[Solution]:
        def solve(task: Task) -> Solution:
            solution = self.ridge.solve_within_bounds(task)
            return solution or follow_paths(self._problem, standardise(self._problem, [task]))[0]

        return parallel_map(solve, tasks, np.inf)

    def _bounded_least_squares(self, tasks: list[Task]) -> list[Solution]:
        return [bounded_least_squares(self._problem, task, self._solver) for task in tasks]

    @cached_property
    def ridge(self) -> Ridge:
        return Ridge(self._problem, self._task, self._folds, self.compressor.of)
