"""Chooses the method for each task, and runs tasks in groups that share their passes over X."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._kernels.active_set import EXACT_SUPPORT
from .._model import (
    Folds,
    Grid,
    Problem,
    Responses,
    Rows,
    Solution,
    SquaredError,
    Task,
    concatenate,
)
from .._runtime import Array, checkpoint, parallel_map, thread_count
from .gaussian.shortcuts import Shortcuts
from .path.driver import follow_paths, start_paths
from .standard_form import standardise

Method = Callable[[list[Task]], list[Solution]]

# A group's working memory, in floats: this many, or this share of X's entries if that is more.
GROUP_FLOATS, GROUP_SHARE = 1 << 24, 0.3
LARGEST_GROUP = 256
# A lone sparse path is cut in two from this size of X and length of grid on. The late steps cost
# the most, so the first section has this share of them.
SECTIONED_ENTRIES, SECTIONED_STEPS, FIRST_SECTION = 100_000, 32, 0.85


class Solver:
    """Solves one call's tasks. Those on the same responses may differ in `l1_ratio`, but in no
    other part of the penalty. `folds` names the folds to come, so that they can share work."""

    def __init__(self, problem: Problem, folds: Mapping[Rows, Folds] | None = None) -> None:
        self.problem, self._folds = problem, folds or {}
        self._shortcuts: dict[Responses, Shortcuts] = {}

    def shortcuts(self, task: Task) -> Shortcuts | None:
        """The gate to everything that holds for squared error alone."""
        if not isinstance(task.loss, SquaredError):
            return None
        responses = task.loss.responses
        if responses not in self._shortcuts:
            folds = self._folds.get(responses.rows)
            self._shortcuts[responses] = Shortcuts(self.problem, task, folds, _solve_alone)
        return self._shortcuts[responses]

    def lams(self, tasks: Sequence[Task]) -> list[Array]:
        """Each task's values of lam, without solving for them."""
        known = {task: self._lams_without_a_pass(task) for task in tasks}
        for group in self._groups(task for task in tasks if known[task] is None):
            paths = start_paths(self.problem, standardise(self.problem, group))[0]
            known.update(zip(group, (path.lams for path in paths), strict=True))
        return [lams for task in tasks if (lams := known[task]) is not None]

    def solve(self, tasks: Iterable[Task]) -> Iterator[Solution]:
        """Solve the tasks in order, holding only a bounded number of them at a time."""
        alone = isinstance(tasks, Sequence) and len(tasks) == 1
        for group in self._groups(tasks):
            checkpoint()
            parts = [self._parts(task, alone) for task in group]
            by_method: dict[Method, list[Task]] = {}
            for part in (part for outputs in parts for sections in outputs for part in sections):
                by_method.setdefault(self._method(part), []).append(part)
            solved: dict[Task, Solution] = {}
            for method, some in by_method.items():
                solved.update(zip(some, method(some), strict=True))
            for task, outputs in zip(group, parts, strict=True):
                paths = [concatenate([solved[part] for part in sections]) for sections in outputs]
                yield self._limited(concatenate(paths, axis=1), task.max_nonzero)
            if not self._folds:  # responses come in order, so only the last can be needed again
                self._shortcuts = dict([*self._shortcuts.items()][-1:])

    def _lams_without_a_pass(self, task: Task) -> Array | None:
        shortcuts = self.shortcuts(task)
        return shortcuts.lams(task) if task.grid.lams is None and shortcuts else task.grid.lams

    def _method(self, task: Task) -> Method:
        shortcuts = self.shortcuts(task)
        return (shortcuts and shortcuts.method(task)) or self._follow_paths

    def _follow_paths(self, tasks: list[Task]) -> list[Solution]:
        def follow(some: list[Task]) -> list[Solution]:
            return follow_paths(self.problem, standardise(self.problem, some))

        if not self.problem.design.sparse:
            return follow(tasks)
        # A sparse pass costs by the vector, so tasks gain nothing by waiting for each other.
        return list(itertools.chain(*parallel_map(follow, [[task] for task in tasks], np.inf)))

    def _parts(self, task: Task, alone: bool) -> list[list[Task]]:
        """The task as one method can take it: for each output, the sections of its grid."""
        shortcuts = self.shortcuts(task)
        if shortcuts and shortcuts.is_ridge(task):
            return [[task]]
        lams, cuts = task.grid.lams, []
        if alone and self._is_sectioned(task):
            cuts.append(int(FIRST_SECTION * len(task.grid)))
        if lams is not None and len(lams) > 1 and lams[-1] == 0:  # no path reaches lam = 0
            cuts.append(-1)
        grids, losses = [task.grid], task.loss.separated()
        if cuts or not task.penalty.l1_ratio:  # and a path cannot find ridge's grid by itself
            grids = [Grid(section) for section in np.split(self.lams([task])[0], cuts)]
        if grids == [task.grid] and len(losses) == 1:
            return [[task]]
        return [[replace(task, loss=loss, grid=grid) for grid in grids] for loss in losses]

    def _is_sectioned(self, task: Task) -> bool:
        """Descent keeps no factor, so a second thread can start far down the path.

        One thread takes the same sections: within `tol`, descent's answer depends on its start.
        """
        design, long = self.problem.design, len(task.grid) >= SECTIONED_STEPS
        large = min(design.shape) > EXACT_SUPPORT and design.entries > SECTIONED_ENTRIES
        plain = task.max_nonzero is None and self._method(task) == self._follow_paths
        return design.sparse and large and long and plain

    def _groups(self, tasks: Iterable[Task]) -> Iterator[list[Task]]:
        group: list[Task] = []
        held, budget = 0.0, max(GROUP_FLOATS, GROUP_SHARE * self.problem.design.entries)
        for task in tasks:
            cost = self._floats_held(task, shares_rows=bool(group) and task.rows is group[-1].rows)
            full = held + cost > budget and len(group) % thread_count() == 0
            if group and (full or len(group) == LARGEST_GROUP):
                yield group
                group, held = [], 0.0
            group.append(task)
            held += cost
        if group:
            yield group

    def _floats_held(self, task: Task, shares_rows: bool) -> float:
        (n, p), shortcuts = self.problem.design.shape, self.shortcuts(task)
        if shortcuts and shortcuts.is_ridge(task):  # its coefficients are not working memory
            return n if shares_rows else 4 * min(n, p) ** 2 + 110 * p + 2 * n
        duals = 0 if shortcuts and shortcuts.compresses(task) else 100 * n
        return 3 * min(n, p, 4000) ** 2 + 16 * p + duals + 2 * n

    def _limited(self, solution: Solution, limit: int | None) -> Solution:
        if limit is None:
            return solution
        over = solution.coefs.first(self.problem.width).n_nonzero() > limit
        return solution[: over.argmax()] if over.any() else solution


def _solve_alone(problem: Problem, task: Task) -> Solution:
    return next(Solver(problem).solve([task]))
