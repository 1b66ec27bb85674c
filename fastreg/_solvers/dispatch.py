"""Chooses the method for each task, and runs tasks in groups that share their passes over X."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._model import (
    Folds,
    Grid,
    JointSquaredError,
    Problem,
    Rows,
    Solution,
    SquaredError,
    Task,
    concatenate,
)
from .._runtime import Array, checkpoint, parallel_map, split, thread_count
from .gaussian.shortcuts import Shortcuts
from .maximum_likelihood import maximum_likelihood
from .path.driver import follow_paths, start_paths
from .path.pace import work_of_path
from .relaxation import with_refits
from .sections import count_teams, gains_by_sections, sections
from .standard_form import standardise
from .surrogates import Surrogates
from .truncated_newton import SOME_L1, has_many_violators, iterate_or_follow

Method = Callable[[list[Task]], list[Solution]]

# A group's working memory, in floats: this many, or this share of X's entries if that is more.
GROUP_FLOATS, GROUP_SHARE = 1 << 24, 0.3
LARGEST_GROUP = 256


class Solver:
    """Solves one call's tasks. Those on the same responses may differ in `l1_ratio`, but in no
    other part of the penalty. `folds` names the folds to come, so that they can share work."""

    def __init__(self, problem: Problem, folds: Mapping[Rows, Folds] | None = None) -> None:
        self.problem, self._folds = problem, folds or {}
        self._shortcuts: dict[object, Shortcuts] = {}
        self._surrogates = Surrogates(problem, Solver)

    def shortcuts(self, task: Task) -> Shortcuts | None:
        """The gate to everything that holds for squared error alone."""
        if not isinstance(task.loss, SquaredError):
            return None
        responses = task.loss.responses
        if responses not in self._shortcuts:
            folds = self._folds.get(responses.rows)
            self._shortcuts[responses] = Shortcuts(self.problem, task, folds, Solver)
        return self._shortcuts[responses]

    def lams(self, tasks: Sequence[Task]) -> list[Array]:
        """Each task's values of lam. An automatic grid may take a pass over X of its own."""
        known = {task: task.grid.lams for task in tasks}
        for task in tasks:
            if known[task] is None and (shortcuts := self.shortcuts(task)):
                known[task] = shortcuts.lams(task)
            elif known[task] is None and not task.penalty.l1_ratio:
                known[task] = self._surrogates.ridge_lams(task)
        for group in self._groups(task for task in tasks if known[task] is None):
            paths = start_paths(self.problem, standardise(self.problem, group))[0]
            known.update(zip(group, (path.lams for path in paths), strict=True))
        return [lams for task in tasks if (lams := known[task]) is not None]

    def solve(self, tasks: Iterable[Task]) -> Iterator[Solution]:
        """Solve the tasks in order, holding only a bounded number of them at a time."""
        if isinstance(tasks, Sequence) and len(tasks) == 1:
            yield from self._finished([*tasks], [self._solve_alone(tasks[0])])
            return
        for group in self._groups(tasks):
            yield from self._finished(group, self._solve_together(group))
            if not self._folds:  # responses come in order, so only the last can be needed again
                self._shortcuts = dict([*self._shortcuts.items()][-1:])

    def _solve_together(self, tasks: list[Task]) -> list[Solution]:
        checkpoint()
        by_method: dict[Method, list[Task]] = {}
        for task in tasks:
            by_method.setdefault(self._method(task), []).append(task)
        solved: dict[Task, Solution] = {}
        for method, some in by_method.items():
            solved.update(zip(some, method(some), strict=True))
        return [
            solved[task].pooled() if isinstance(task.loss, JointSquaredError) else solved[task]
            for task in tasks
        ]

    def _method(self, task: Task) -> Method:
        shortcuts, lams = self.shortcuts(task), task.grid.lams
        if shortcuts and shortcuts.takes_as_ridge(task):
            return shortcuts.ridge.solve
        is_joint = task.penalty.joint and task.penalty.l1_ratio and not task.grid.is_zero
        if shortcuts and len(task.loss.Y) > 1 and not is_joint:
            return self._output_by_output
        # A path cannot find ridge's grid by itself, and it does not reach lam = 0.
        lacks_grid = lams is None and not task.penalty.l1_ratio
        if lacks_grid or (lams is not None and lams[0] > lams[-1] == 0):
            return self._grid_by_grid
        if shortcuts:
            return shortcuts.method(task) or self._follow_paths
        if task.grid.is_zero:
            return self._maximum_likelihood
        if task.penalty.bounds or task.penalty.is_grouped(len(task.loss.Y)):
            return self._follow_paths
        if not task.penalty.l1_ratio:
            return self._surrogates.ridge
        (n, p), is_cold_fit = self.problem.design.shape, len(task.grid) == 1 and not task.start
        # On wide data many columns violate and few stay, which conjugate gradients is slow to find.
        if is_cold_fit and len(task.loss.Y) > 1 and task.penalty.l1_ratio <= SOME_L1 and p <= n:
            return self._multinomial_fits
        return self._follow_paths

    def _multinomial_fits(self, tasks: list[Task]) -> list[Solution]:
        forms = standardise(self.problem, tasks)
        iterates = list(map(has_many_violators, forms))
        if not any(iterates):
            return follow_paths(self.problem, forms)
        pairs = list(zip(forms, iterates, strict=True))
        return parallel_map(lambda pair: iterate_or_follow(self.problem, *pair), pairs, np.inf)

    def _maximum_likelihood(self, tasks: list[Task]) -> list[Solution]:
        return [maximum_likelihood(self.problem, task, Solver) for task in tasks]

    def _output_by_output(self, tasks: list[Task]) -> list[Solution]:
        parts = ([replace(task, loss=loss) for loss in task.loss.separated()] for task in tasks)
        return [concatenate(list(self.solve(outputs)), axis=1) for outputs in parts]

    def _grid_by_grid(self, tasks: list[Task]) -> list[Solution]:
        parts = list(map(self._without_zero, tasks))
        solved = iter(self._solve_together(list(itertools.chain(*parts))))
        return [concatenate([next(solved) for _ in pieces]) for pieces in parts]

    def _follow_paths(self, tasks: list[Task]) -> list[Solution]:
        def follow(some: list[Task]) -> list[Solution]:
            return follow_paths(self.problem, standardise(self.problem, some))

        design = self.problem.design
        teams = count_teams(design, len(tasks))
        if teams == 1:
            return follow(tasks)
        work = len(tasks) * work_of_path(5 * design.entries, len(tasks[0].grid))
        parts = [tasks[part] for part in split(len(tasks), teams)]
        return list(itertools.chain(*parallel_map(follow, parts, work)))

    def _without_zero(self, task: Task) -> list[Task]:
        """The task with its grid known, and with any lam of 0 as a task of its own."""
        (lams,) = self.lams([task])
        return [
            replace(task, grid=Grid(part))
            for part in (lams[lams > 0], lams[lams == 0])
            if part.size
        ]

    def _solve_alone(self, task: Task) -> Solution:
        design = self.problem.design
        if not gains_by_sections(design, task) or self._method(task) != self._follow_paths:
            return self._solve_together([task])[0]
        grids = map(Grid, sections(design, task, self.lams([task])[0]))
        parts = parallel_map(self._follow_paths, [[replace(task, grid=g)] for g in grids], np.inf)
        solution = concatenate([part for (part,) in parts])
        return solution[np.argsort(-solution.lams)]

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
        if shortcuts and shortcuts.takes_as_ridge(task):  # its coefficients are the result
            return n if shares_rows else 4 * min(n, p) ** 2 + 110 * p + 2 * n
        n, p = n * len(task.loss.Y), p * len(task.loss.Y)
        duals = 0 if shortcuts and shortcuts.compresses(task) else 100 * n
        return 3 * min(n, p, 4000) ** 2 + 16 * p + duals + 2 * n

    def _finished(self, tasks: list[Task], solutions: list[Solution]) -> list[Solution]:
        solutions = list(map(self._limited, tasks, solutions, strict=True))
        return with_refits(self, tasks, solutions) if tasks[0].relax else solutions

    def _limited(self, task: Task, solution: Solution) -> Solution:
        if task.max_nonzero is None:
            return solution
        over = solution.coefs.first(self.problem.width).n_nonzero() > task.max_nonzero
        return solution[: over.argmax() + task.overshoots] if over.any() else solution
