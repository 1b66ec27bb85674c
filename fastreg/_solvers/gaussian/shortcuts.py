"""The gate: which of squared error's own methods takes a task, and what they keep between tasks.

- Ridge has a closed form, and so do its held-out predictions.
- Tall data is compressed to about p rows, through Gram matrices that folds share.
- At lam = 0, every penalty gives least squares.
"""

from collections.abc import Callable

import numpy as np

from ..._model import Folds, Problem, Rows, Solution, SquaredError, Task
from ..._runtime import Array, lazy, parallel_map
from ..path.driver import start_paths
from .bounded import bounded_least_squares
from .compression import Compressed
from .gram import Grams
from .ridge import Ridge
from .ridge_folds import ridge_selections

# Up to this many columns, a Gram matrix repays its cost on tall data even for a short path, and
# up to that many for a long one.
CHEAP_GRAM, LARGEST_GRAM = 600, 8192
# Up to this density, so does that of sparse X for a long one.
THIN = 0.15


class Shortcuts:
    """For the tasks that share this one's responses and, but for `l1_ratio`, its penalty."""

    def __init__(self, problem: Problem, task: Task, folds: Folds | None, solve: Callable) -> None:
        self._problem, self._task, self._folds, self._solve = problem, task, folds, solve

    def method(self, task: Task) -> Callable[[list[Task]], list[Solution]] | None:
        if self.is_ridge(task):
            return self._ridge.solve
        if _is_unpenalised(task):
            return self._bounded_least_squares
        return self._compressed_paths if self.compresses(task) else None

    def lams(self, task: Task) -> Array | None:
        """The automatic grid, where it follows from a factorisation that is needed anyway."""
        if not task.penalty.l1_ratio:  # bounds do not change ridge's grid
            return self._ridge.lams(task)
        if self.compresses(task):
            return start_paths(*self._compressed(task.rows).standard_form(task))[0][0].lams
        return None

    def is_ridge(self, task: Task) -> bool:
        """Whether one of ridge's systems solves it."""
        smooth = not task.penalty.l1_ratio or _is_unpenalised(task)
        return smooth and task.penalty.bounds is None and self._ridge.can_solve(task)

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
        plain = not task.penalty.l1_ratio and task.max_nonzero is None
        return plain and self.is_ridge(task) and self._ridge.predicts_folds(task)

    def predict_folds(self, tasks: list[Task], shrink: bool) -> tuple[list[Array], Array]:
        return self._ridge.predict_folds(tasks, shrink)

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
            len(folds) * len(task.grid) * len(self._grams.columns) ** 2,
        )
        return None if any(error is None for error in errors) else np.array(errors)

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

    def _compressed(self, rows: Rows) -> Compressed:
        if rows is self._task.loss.responses.rows:
            return self._full_compressed
        return Compressed(self._problem, self._task.penalty, rows, self._grams)

    @lazy
    def _full_compressed(self) -> Compressed:
        return Compressed(
            self._problem, self._task.penalty, self._grams.responses.rows, self._grams
        )

    @lazy
    def _grams(self) -> Grams:
        included = self._task.penalty.included(self._problem.design.shape[1])
        return Grams(self._problem, included, self._task.loss.responses, self._folds)

    @lazy
    def _ridge(self) -> Ridge:
        return Ridge(self._problem, self._task, self._folds, self._compressed)


def _is_unpenalised(task: Task) -> bool:
    return task.grid.lams is not None and task.grid.lams[0] == 0
