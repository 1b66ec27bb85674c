"""Looking for the best lam: on the first grid, past its ends, and between its points."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._model import Likelihood, geometric
from .._runtime import Array
from .._solvers.dispatch import Solver
from ..exceptions import GridEdgeWarning, _warn
from .held_out import HeldOut, Trial, hold_out
from .scales import lam_of_smallest_scale

# A grid grows a decade at a time, while the last one gained this share of the empty model's error.
WORTHWHILE_GAIN = 1e-6
REFINED_POINTS = 20


@dataclass(eq=False)
class Search:
    """Trials whose grids have one length and are judged together.

    `score` turns their held-out predictions into a table with a column for each lam. Its first row
    is the error to minimise; the others are the caller's. `table` holds it, by falling lam.
    """

    trials: list[Trial]
    score: Callable[[list[HeldOut]], Array]
    empty_error: float
    grows: bool
    by_deviance: bool = True  # the error is the mean deviance

    def __post_init__(self) -> None:
        self.pending: list[Array] = []  # each trial's next values of lam
        self.rounds: list[list[HeldOut]] = []
        self._tables: list[Array] = []
        self._cut_short = False

    def add(self, results: list[HeldOut]) -> None:
        self._cut_short |= len(results[0].lams) < len(self.pending[0])
        self.pending = []
        if not len(results[0].lams):
            if not self.rounds:
                raise ValueError("Every lam has more than max_nonzero non-zero coefficients.")
            return
        self.rounds.append(results)
        self._tables.append(self.score(results))
        lams = np.hstack([[result.lams for result in results] for results in self.rounds])
        self.order = np.argsort(-lams[0], kind="stable")
        self.lams, self.table = lams[:, self.order], np.hstack(self._tables)[:, self.order]
        self.best = int(self.table[0].argmin())

    def locate(self, index: int, trial: int = 0) -> tuple[HeldOut, int]:
        """The predictions that hold the `index`-th lam, and its place among them."""
        place = int(self.order[index])
        for results in self.rounds:
            if place < len(results[trial].lams):
                break
            place -= len(results[trial].lams)
        return results[trial], place

    def falling_end(self) -> int:
        """-1 if the error is still falling at the smallest lam, 1 if at the largest, else 0."""
        last = len(self.table[0]) - 1
        if self.best == last and not self._cut_short and self._falls_towards(last):
            return -1
        return int(self.best == 0 and not self._is_empty_at_top() and self._falls_towards(0))

    def _falls_towards(self, end: int) -> bool:
        """Whether this end has the least error of its decade, by a worthwhile gain."""
        lams, errors = self.lams[0], self.table[0]
        if len(lams) == 1 or lams[end] == 0:
            return False
        decades = np.abs(np.log10(np.maximum(lams, 1e-300) / lams[end]))
        lowest = errors[end] <= errors[decades <= 1].min()
        decades[end] = np.inf
        gain = errors[np.abs(decades - 1).argmin()] - errors[end]
        return lowest and gain > WORTHWHILE_GAIN * abs(self.empty_error)

    def _misses_a_scale(self) -> bool:
        """Whether some columns are too small to have had their turn."""
        for index, task in enumerate(trial.task for trial in self.trials):
            if not task.penalty.l1_ratio and task.grid.min_ratio is None:
                continue  # ridge's own grid spans every scale
            result, place = self.locate(self.best, index)
            error = self.table[0, self.best] if self.by_deviance else result.mean_deviance(place)
            last = self.locate(-1, index)[0].solution
            unexplained = error > WORTHWHILE_GAIN * task.loss.null_deviance(task.rows).mean() > 0
            if unexplained and self.lams[index, -1] > lam_of_smallest_scale(task, last, error):
                return True
        return False

    def _is_saturated(self) -> bool:
        """Past a perfect fit, a likelihood's coefficients grow for ever, and some metrics creep."""
        task = self.trials[0].task
        if not isinstance(task.loss, Likelihood):
            return False
        lasts = (self.locate(-1, index)[0].solution for index in range(len(self.trials)))
        least = WORTHWHILE_GAIN * task.loss.null_deviance(task.rows)[0]
        return all(last.deviance[-1, 0] < least for last in lasts)

    def _has_settled(self) -> bool:
        """Whether the last decade left the full data's deviance as it was.

        A fold that separates its classes may go on gaining at every smaller lam.
        """
        task = self.trials[0].task
        if len(self.rounds) < 2 or not isinstance(task.loss, Likelihood):
            return False
        # Near its limit, the deviance changes with the square of the coefficients' change.
        least = WORTHWHILE_GAIN**2 * task.loss.null_deviance(task.rows)[0]
        pairs = zip(*self.rounds[-2:], strict=True)
        return all(
            abs(a.solution.deviance[-1, 0] - b.solution.deviance[-1, 0]) < least for a, b in pairs
        )

    def _is_empty_at_top(self) -> bool:
        if not any(trial.task.penalty.l1_ratio for trial in self.trials):
            return False
        (result, place), factor = self.locate(0), self.trials[0].task.penalty.factor
        coefs = result.model(place).coefs
        used = coefs.columns[coefs.in_use()[0]]
        return self.grows or not (used.size if factor is None else factor[used].any())

    def grow(self) -> bool:
        """Queue another decade at the grid's own spacing, if a better lam may lie past an end."""
        if not self.grows or len(self.lams[0]) == 1:
            return False
        side = self.falling_end()
        if not side and not self._cut_short and (self._falls_towards(-1) or self._misses_a_scale()):
            side = -1
        if not side or (side < 0 and self._is_saturated()):
            return False
        if side < 0 and self._has_settled() and not self._misses_a_scale():
            return False
        first_grid = self.rounds[0][0].lams
        count = max(round(math.log(10) / math.log(first_grid[0] / first_grid[1])), 1)
        count = min(count, 10 * len(first_grid))
        self.pending = [
            np.sort(geometric(end, end * 10.0**side, count + 1)[1:])[::-1].copy()
            for end in self.lams[:, 0 if side > 0 else -1]
        ]
        return True

    def refine(self) -> bool:
        """Queue a finer grid between the neighbours of the best value."""
        lams = self.lams[0]
        above, below = lams[max(self.best - 1, 0)], lams[min(self.best + 1, len(lams) - 1)]
        fine = (geometric if below else np.linspace)(above, below, REFINED_POINTS + 2)[1:-1]
        fine = fine[~np.isclose(fine[:, None], lams, rtol=1e-12, atol=0).any(axis=1)]
        self.pending = [fine] if fine.size else []
        return bool(self.pending)

    def warn_at_edge(self) -> None:
        if not self.grows and (side := self.falling_end()):
            end = "largest" if side > 0 else "smallest"
            _warn(
                f"The held-out error is still falling at the {end} lam, "
                f"{self.lams[0, self.best]:.3g}. Extend the grid, or leave it automatic.",
                GridEdgeWarning,
            )


def run_searches(solver: Solver, searches: Sequence[Search], refine: bool = False) -> None:
    """Advance all searches together, so that they share their passes over X."""
    grids = iter(solver.lams([trial.task for search in searches for trial in search.trials]))
    for search in searches:
        search.pending = [next(grids) for _ in search.trials]

    def advance(active: Sequence[Search]) -> None:
        requests = [pair for s in active for pair in zip(s.trials, s.pending, strict=True)]
        results = iter(hold_out(solver, requests))
        for search in active:
            search.add([next(results) for _ in search.trials])

    active = searches
    while active:
        advance(active)
        active = [search for search in active if search.grow()]
    if refine:
        advance([search for search in searches if search.refine()])
