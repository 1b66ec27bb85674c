"""Held-out predictions for a grid of lam. Nothing here chooses among them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from .._grid import Grid
from .._memory import require_memory
from .._problem import Solution, Task, WarmStart, joined
from .._runtime import parallel_map, split
from .._solvers.engine import Engine
from .._solvers.scatter import Scatters
from .._types import Array
from .folds import Folds
from .selections import Selections, ridge_selections

# Reading X for one model costs about as much as the arithmetic of this many.
MODELS_AT_ONCE = 32


@dataclass(eq=False)
class Trial:
    """One response and one mix of penalties, to be tried on some folds."""

    y: Array
    folds: Folds
    l1_ratio: float
    max_nonzero: int | None = None
    # Hold lam times the training weight fixed across folds, as scikit-learn's ridge does.
    fixed_alpha: bool = False
    # Each fold's last model, and under None the full data's: where a longer grid goes on from.
    ends: dict[int | None, WarmStart] = field(default_factory=dict)

    def task(self, fold: int | None, grid: Grid) -> Task:
        everything, end = self.folds.everything, self.ends.get(fold)
        start = end if end and grid.lams is not None and grid.lams[0] < end.lam else None
        if fold is None:
            return Task(self.y, everything, self.l1_ratio, grid, self.max_nonzero, start)
        rows = self.folds.training(fold)
        if self.fixed_alpha and grid.lams is not None:
            grid = Grid(grid.lams * (everything.total / rows.total))
        return Task(self.y, rows, self.l1_ratio, grid, None, start)

    def remember(self, fold: int | None, solution: Solution) -> None:
        coefs = solution.coefs
        if scipy.sparse.issparse(coefs) and len(solution.lams):
            last = slice(coefs.indptr[-2], None)
            support, values = coefs.indices[last].astype(np.int64), coefs.data[last].copy()
            self.ends[fold] = WarmStart(solution.lams[-1], support, values)


class Certificates(NamedTuple):
    gaps: Array
    n_iter: Array


class HeldOut:
    """A trial's folds on one grid: `residuals` has a row for each of `trial.folds.rows`.

    They come from ridge's formula, with a few folds refitted; or are kept as each fold is solved;
    or, on tall data, are computed on request from the folds' models, which are far smaller.
    """

    def __init__(self, engine: Engine, trial: Trial, grid: Grid) -> None:
        self._engine, self.trial, self.grid = engine, trial, grid
        self.certificates: list[Certificates] = []
        self._residuals: Array | None = None
        self._selections = Selections()
        self._by_formula = False
        self._models: dict[int, Solution] = {}
        self._scatters: Scatters | None = None

    @property
    def lams(self) -> Array:
        assert self.grid.lams is not None
        return self.grid.lams

    @cached_property
    def solution(self) -> Solution:
        """The full data's models."""
        return next(self._engine.solve([self.trial.task(None, self.grid)]))

    def model(self, index: int) -> Solution:
        """One of them, without the cost of the others."""
        if "solution" in vars(self):
            return self.solution[index : index + 1]
        return next(self._engine.solve([self.trial.task(None, Grid(self.lams[index : index + 1]))]))

    def penalised_support(self, index: int) -> int:
        """The number of penalised columns that one of the full data's models uses."""
        used, factor = self.model(index).coefs.nonzero()[1], self._engine.problem.factor
        return len(used) if factor is None else int(np.count_nonzero(factor[used]))

    def residuals(self, models: slice = slice(None)) -> Array:
        if self._residuals is not None:
            return self._residuals[:, models]
        solutions = [self._models[fold][models] for fold in range(len(self.trial.folds))]
        passes = -(-len(solutions) * len(solutions[0].lams) // MODELS_AT_ONCE)
        groups = split(len(solutions), passes)
        return np.vstack([part for g in groups for part in self._test_together(g, solutions[g])])

    def _centered_y(self, fold: int) -> Array:
        return self._engine.problem.center(self.trial.y, self.trial.folds.training(fold))[1]

    def _test_together(self, group: slice, solutions: list[Solution]) -> Iterator[Array]:
        """Some folds' residuals, from one pass that applies all their models to all their rows."""
        folds, first, count = self.trial.folds, solutions[0], len(solutions[0].lams)
        tested = np.zeros(len(self.trial.y), bool)
        tested[folds.rows[folds.starts[group.start] : folds.starts[group.stop]]] = True
        fitted = joined(solutions).fitted(self._engine.problem.design, tested.nonzero()[0])
        places = tested.cumsum() - 1
        for k, own in enumerate(solutions):
            rows = folds.rows[folds.places(group.start + k)]
            shift = own.coefs @ ((own.origin - first.origin) + (own.offset - first.offset))
            predicted = fitted[places[rows], k * count : (k + 1) * count] - shift
            yield self._centered_y(group.start + k)[rows, None] - predicted

    def squared_errors(self) -> Array | None:
        """Each fold's mean squared errors from its Gram matrix, where that keeps their digits."""
        if self._scatters is None:
            return None
        scatters, trial, p = self._scatters, self.trial, self._engine.problem.width

        def measure(k: int) -> Array | None:
            rows, models = trial.folds.testing(k), self._models[k]
            return scatters.mean_squared_error(rows, trial.y, self._centered_y(k), models)

        errors = parallel_map(
            measure, range(len(trial.folds)), len(trial.folds) * len(self.lams) * p * p
        )
        return None if any(error is None for error in errors) else np.array(errors)

    def selection_frequency(self, index: int) -> Array:
        problem, folds = self._engine.problem, self.trial.folds
        if self._by_formula:
            counts = ridge_selections(problem, folds, self.solution.coefs[index] != 0)
        else:
            counts = self._selections.counts(index, problem.design.shape[1])
        return counts[: problem.width] / len(folds)

    def use_formula(self, residuals: Array) -> None:
        self._residuals, self._by_formula = residuals, True

    def add_fold(self, fold: int, solution: Solution) -> None:
        folds, engine = self.trial.folds, self._engine
        self.certificates.append(Certificates(solution.gaps, solution.n_iter))
        self.trial.remember(fold, solution)
        if not self._by_formula:
            self._selections.add(solution.coefs)
        if engine.scatters is not None and not self._by_formula:
            self._scatters, self._models[fold] = engine.scatters, solution
            return
        if self._residuals is None:
            require_room(len(folds.rows), len(self.lams))
            self._residuals = np.empty((len(folds.rows), len(self.lams)))
        places = folds.places(fold)
        self._residuals[places] = solution.residuals(
            engine.problem.design, folds.rows[places], self._centered_y(fold)
        )


def require_room(rows: int, lams: int) -> None:
    require_memory(3 * rows * lams, f"{rows:,} x {lams:,} held-out predictions", "Use fewer lams.")
