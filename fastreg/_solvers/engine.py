"""Chooses the method for each task, and runs tasks in groups that share their passes over X."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._grid import Grid
from .._memory import require_memory
from .._problem import Problem, Rows, Solution, Task, joined
from .._runtime import checkpoint, parallel_map, split, thread_count
from .._types import Array
from .bounded import bounded_least_squares
from .driver import fix_grids, follow_in_sections, follow_paths
from .ridge import RidgeSystem, fix_grid, ridge_system, solve_ridge, uses_gram
from .ridge_iterative import IterativeRidge
from .scatter import Scatters
from .tall import Compressed
from .target import measure

# A group's working memory, in floats: this many, or this share of X's entries if that is more.
GROUP_FLOATS, GROUP_SHARE = 1 << 24, 0.3
LARGEST_GROUP = 256
# X with fewer entries stays in cache, so each thread does better with paths of its own.
CACHED_ENTRIES = 1 << 21
# Up to this many columns, a Gram matrix repays its cost on tall data even for a short path.
CHEAP_GRAM = 600
# Up to this density, so does that of sparse X for a long one.
THIN = 0.15


class Engine:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.scatters: Scatters | None = None  # set by callers who know all their rows in advance
        self.systems: dict[Rows, RidgeSystem] = {}  # factorisations that are worth keeping
        self.responses: list[Array] = []  # all that those must serve

    def solve(self, tasks: Iterable[Task]) -> Iterator[Solution]:
        """Solve the tasks in order, holding only a bounded number of them at a time."""
        group: list[Task] = []
        budget = max(GROUP_FLOATS, GROUP_SHARE * self.problem.design.entries)
        held, started, self._alone = 0.0, False, False
        for task in tasks:
            cost = self._floats_held(task, shares_rows=bool(group) and task.rows is group[-1].rows)
            full = held + cost > budget and len(group) % thread_count() == 0
            if group and (full or len(group) == LARGEST_GROUP):
                yield from self._solve_group(group)
                group, held, started = [], 0.0, True
            group.append(task)
            held += cost
        self._alone = len(group) == 1 and not started
        yield from self._solve_group(group)

    def is_tall(self, task: Task) -> bool:
        """Whether the task is solved from a Gram matrix of all columns."""
        if self._is_direct(task):
            return uses_gram(self.problem, task.rows)
        design = self.problem.design
        n, p = design.shape
        deep = len(task.grid) > 10 and task.max_nonzero is None and p * p < 4 * GROUP_FLOATS
        if design.sparse:
            repaid = deep and p <= CHEAP_GRAM and p * p <= design.entries <= THIN * n * p
        else:
            repaid = deep or p <= CHEAP_GRAM
        return repaid and n >= 3 * p and n * p > 20_000

    def _is_direct(self, task: Task) -> bool:
        return task.l1_ratio == 0 and self.problem.bounds is None

    def _floats_held(self, task: Task, shares_rows: bool) -> float:
        n, p = self.problem.design.shape
        if self._is_direct(task):  # its coefficients are the result, not working memory
            return n if shares_rows else 4 * min(n, p) ** 2 + 110 * p + 2 * n
        return 3 * min(n, p, 4000) ** 2 + 16 * p + 100 * n * (not self.is_tall(task)) + 2 * n

    def _solve_group(self, tasks: list[Task]) -> list[Solution]:
        checkpoint()
        direct = [task for task in tasks if self._is_direct(task)]
        stepped = [task for task in tasks if not self._is_direct(task)]
        solutions: dict[Task, Solution] = {}
        for some, solve in ((direct, self._solve_ridge), (stepped, self._solve_stepped)):
            if some:
                solutions.update(zip(some, solve(some), strict=True))
        return [self._limited(solutions[task], task.max_nonzero) for task in tasks]

    def _solve_stepped(self, tasks: list[Task]) -> list[Solution]:
        for task in tasks:
            if task.l1_ratio == 0 and task.grid.lams is None:  # bounds do not change ridge's grid
                fix_grid(ridge_system(self.problem, task.rows, [task.y], None), task.grid)
        # Tasks that share an automatic grid must meet it in order, so they take one route.
        solutions = (self._solve_tall if self.is_tall(tasks[0]) else self._solve_wide)(tasks)
        return list(map(self._with_least_squares, tasks, solutions))

    def _scatters_for(self, tasks: Sequence[Task]) -> Scatters:
        row_sets = list(dict.fromkeys(task.rows for task in tasks))
        ys = list({id(task.y): task.y for task in tasks}.values())
        return self.scatters or Scatters(self.problem, row_sets, ys)

    def _solve_wide(self, tasks: list[Task]) -> list[Solution]:
        problem, targets = self.problem, measure(self.problem, tasks)
        if problem.design.sparse and self._alone:
            return [follow_in_sections(problem, targets[0])]
        if problem.design.entries > CACHED_ENTRIES or problem.design.remote or len(tasks) == 1:
            return follow_paths(problem, targets)
        leaders = self._leaders(tasks)
        parts = [targets[part] for part in split(len(tasks), thread_count())]
        if len(parts) > 1 and 0 < len(leaders) < len(tasks):
            fix_grids(problem, [targets[k] for k in leaders])
        solved = parallel_map(lambda part: follow_paths(problem, part), parts, np.inf)
        return list(itertools.chain(*solved))

    def _solve_tall(self, tasks: list[Task]) -> list[Solution]:
        scatters = self._scatters_for(tasks)
        row_sets = list(dict.fromkeys(task.rows for task in tasks))

        def compress(rows: Rows) -> Compressed:
            data = Compressed(self.problem, rows, scatters)
            data.triangle  # noqa: B018 (computed here, once, and not by every task's thread)
            return data

        compressed = dict(zip(row_sets, parallel_map(compress, row_sets, np.inf), strict=True))

        def solve(task: Task) -> Solution:
            data = compressed[task.rows]
            (solution,) = follow_paths(*data.posed(task))
            return replace(solution, origin=data.origin, offset=data.offset)

        if len(leaders := self._leaders(tasks)) < len(tasks):
            for k in leaders:
                fix_grids(*compressed[tasks[k].rows].posed(tasks[k]))
        return parallel_map(solve, tasks, np.inf)

    @staticmethod
    def _leaders(tasks: list[Task]) -> list[int]:
        """The first task on each grid that is still to be fixed."""
        first = {id(t.grid): k for k, t in reversed(list(enumerate(tasks))) if t.grid.lams is None}
        return sorted(first.values())

    def _solve_ridge(self, tasks: list[Task]) -> list[Solution]:
        p, count = self.problem.design.shape[1], len(tasks[0].grid)
        require_memory(
            count * p * len(tasks), f"A ridge path of {count:,} models", "Use fewer lams."
        )
        tall = [task for task in tasks if self.is_tall(task) and task.rows not in self.systems]
        scatters = self._scatters_for(tall) if tall else None

        def solve(same: list[Task]) -> list[Solution]:
            rows = same[0].rows
            system = self.systems.get(rows) or ridge_system(
                self.problem, rows, [task.y for task in same], scatters
            )
            if isinstance(system, IterativeRidge):
                least = min(fix_grid(system, task.grid)[-1] for task in same)
                if system.is_too_graded(least):
                    paths = follow_paths(self.problem, measure(self.problem, same))
                    return list(map(self._with_least_squares, same, paths))
            return [solve_ridge(self.problem, system, task) for task in same]

        runs = [list(same) for _, same in itertools.groupby(tasks, lambda task: task.rows)]
        solved = []
        while runs and any(task.grid.lams is None for run in runs for task in run):
            solved.append(solve(runs.pop(0)))
        return list(itertools.chain(*solved, *parallel_map(solve, runs, np.inf)))

    def _with_least_squares(self, task: Task, path: Solution) -> Solution:
        """The driver leaves out lam = 0: add it, if it was asked for and the path got that far."""
        lams = task.grid.lams
        if lams is None or lams[-1] > 0 or len(path.lams) < len(lams) - 1:
            return path
        if self.problem.bounds is None:
            (last,) = self._solve_ridge(
                [Task(task.y, task.rows, 0.0, Grid(lams[-1:]), single=True)]
            )
        else:
            last = bounded_least_squares(
                self.problem, task, lambda p, t: next(Engine(p).solve([t]))
            )
        return joined([path, last])

    def _limited(self, solution: Solution, limit: int | None) -> Solution:
        if limit is None:
            return solution
        over: Array = (solution.coefs[:, : self.problem.width] != 0).sum(axis=1) > limit
        return solution[: over.argmax()] if over.any() else solution
