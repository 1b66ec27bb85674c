"""Running trials on one grid: by formula where that is exact, else as one task for each fold."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._designs import tiles
from .._model import (
    FEW_FOLDS,
    PREDICTORS_AT_ONCE,
    Folds,
    Grid,
    PartialLikelihood,
    Solution,
    Task,
    WarmStart,
    concatenate,
)
from .._runtime import Array, expect, require_memory, split
from .._solvers.dispatch import Solver
from .._solvers.relaxation import relaxed

# Reading X for one model costs about as much as the arithmetic of this many.
MODELS_AT_ONCE = 32


class Certificates(NamedTuple):
    gaps: Array
    n_iter: Array


@dataclass(eq=False)
class Trial:
    """A task on all rows, to be tried on some folds."""

    task: Task
    folds: Folds
    # Hold lam times the training weight fixed across folds, as scikit-learn's ridge does.
    fixed_alpha: bool = False
    keeps_models: bool = False  # the folds' own, whatever their size
    # Each fold's last model, and under None the full data's: where a longer grid goes on from.
    ends: dict[int | None, WarmStart | None] = field(default_factory=dict)
    certificates: list[Certificates] = field(default_factory=list)  # of every fold's models

    def on(self, fold: int | None, lams: Array) -> Task:
        task, end = self.task, self.ends.get(fold)
        start = end if end and lams[0] < end.lam else None
        if fold is None:
            return replace(task, grid=Grid(lams), start=start)
        rows = self.folds.training(fold)
        if self.fixed_alpha:
            lams = lams * (task.rows.total / rows.total)
        return Task(task.loss, rows, task.penalty, Grid(lams), start=start, relax=task.relax)


Requests = Sequence[tuple[Trial, Array]]  # each trial with its values of lam


class HeldOut:
    """A trial's folds on one grid. It keeps their predictors, which on wide data are small.

    Predictors have shape (rows, L, K), with a row for each of `trial.folds.rows`.
    """

    def __init__(self, solver: Solver, trial: Trial, lams: Array) -> None:
        self.solver, self.trial, self.lams = solver, trial, lams
        self.models: list[Solution] = []  # the folds', where they are kept
        self._supports: list[tuple[Array, Array]] = []  # a fold's columns, and bits for each model
        self._added_deviances: list[Array] = []  # each fold's, in a Cox model
        # Relaxed models count only as far as every fold, and the full data, has a refit.
        self.n_refits, self.refit_error = len(lams), None

    @cached_property
    def _relaxed(self) -> dict[float, HeldOut]:
        """The relaxed models' `HeldOut` for each share. Supports and certificates stay here."""
        return {k: type(self)(self.solver, self.trial, self.lams) for k in self.trial.task.relax}

    def relaxed(self, share: float) -> HeldOut:
        return self._relaxed[share] if share else self

    @cached_property
    def solution(self) -> Solution:
        """The full data's models."""
        return next(self.solver.solve([self.trial.on(None, self.lams)]))

    def model(self, index: int) -> Solution:
        """The full data's model at one lam, solved alone unless all are known."""
        if "solution" in vars(self):
            return self.solution[index : index + 1]
        task = self.trial.on(None, self.lams[index : index + 1])
        return next(self.solver.solve([replace(task, needs_dof=False)]))

    def add(self, fold: int | None, solution: Solution) -> None:
        """The models of a fold, or for None those of all rows."""
        refits = solution.refits
        if fold is not None:
            used = np.packbits(solution.coefs.in_use(), axis=1)
            self._supports.append((solution.coefs.columns, used))
            gaps = np.maximum(solution.gaps, refits.models.gaps) if refits else solution.gaps
            self.trial.certificates.append(Certificates(gaps, solution.n_iter))
        if refits and refits.n_finite < min(self.n_refits, len(solution.lams)):
            _, self.n_refits, self.refit_error = refits
        self._store(fold, solution)
        if refits:
            self._store_relaxed(fold, solution, refits.models)

    def _store_relaxed(self, fold: int | None, solution: Solution, refits: Solution) -> None:
        problem, folds = self.solver.problem, self.trial.folds
        if fold is None or self.models or self._added_deviances:
            task = self.trial.on(fold, self.lams)
            for share, other in self._relaxed.items():
                other._store(fold, relaxed(problem, task, solution, share))
            return
        # Only predictors are kept, and a mixture's are the mixture of the two models'.
        own = self.kept[places := folds.places(fold)]
        change = refits.predictors(problem.design, folds.rows[places]) - own
        for share, other in self._relaxed.items():
            other.kept[places] = own + share * change

    def _store(self, fold: int | None, solution: Solution) -> None:
        if fold is None:
            self.solution, self.lams = solution, solution.lams
            return
        self._keep(fold, solution)
        if isinstance(self.trial.task.loss, PartialLikelihood):
            self._added_deviances.append(self._added_deviance(fold, solution))

    def _added_deviance(self, fold: int, solution: Solution) -> Array:
        """The deviance that the test rows add to the training rows', for a unit of test weight.

        The test rows alone would make poor risk sets.
        """
        folds, design = self.trial.folds, self.solver.problem.design
        both, training = folds.both_parts(fold), folds.training(fold)
        deviances = self.trial.task.loss.evaluate(both, design, solution, False).deviances[:, None]
        tested = folds.weights[fold] * folds.everything.total
        return (both.total * deviances - training.total * solution.deviance) / tested

    def _keep(self, fold: int, solution: Solution) -> None:
        folds, design = self.trial.folds, self.solver.problem.design
        places = folds.places(fold)
        self.kept[places] = solution.predictors(design, folds.rows[places])

    @cached_property
    def kept(self) -> Array:
        return self._room_for(len(self.lams))

    def _room_for(self, models: int) -> Array:
        observed = self.trial.task.loss.observed(self.trial.folds.rows)
        _require_room(observed.size, models)
        return np.empty((len(observed), models, observed.shape[2]))

    def predictors(self, models: slice = slice(None)) -> Array:
        return self.kept[:, models]

    def few_models(self) -> list[slice]:
        """Ranges of models whose predictors take little memory."""
        size = len(self.lams) * self.trial.task.loss.observed(self.trial.folds.rows).size
        return split(len(self.lams), -(-size // PREDICTORS_AT_ONCE))

    def fold_deviances(self) -> Array:
        """Each fold's mean held-out deviance, with shape (folds, L, K)."""
        if self._added_deviances:
            return np.array(self._added_deviances)
        folds, loss = self.trial.folds, self.trial.task.loss
        parts = (loss.deviances(folds.rows, self.predictors(some)) for some in self.few_models())
        return np.concatenate(list(map(folds.means, parts)), axis=1)

    def mean_deviance(self, index: int) -> float:
        """The mean deviance of all tested rows, at one lam."""
        folds, model = self.trial.folds, slice(index, index + 1)
        if self._added_deviances:
            return np.average(self.fold_deviances()[:, index, 0], weights=folds.weights)
        deviances = self.trial.task.loss.deviances(folds.rows, self.predictors(model))
        return np.average(deviances.ravel(), weights=folds.row_weights)

    def pooled_deviances(self) -> Array:
        """The weighted sum of all tested rows' deviances, with shape (L, K)."""
        folds, loss = self.trial.folds, self.trial.task.loss
        total = np.zeros(self.kept.shape[1:])
        for band in tiles(len(folds.rows), 8 * total.size, least=1):  # each stays in cache
            deviances = loss.deviances(folds.rows[band], self.kept[band])
            total += np.einsum("i,ilk->lk", folds.row_weights[band], deviances)
        return total

    def selections(self, index: int) -> Array:
        """How many folds use each column at one lam."""
        counts = np.zeros(self.solver.problem.design.shape[1])
        for columns, bits in self._supports:
            counts[columns] += np.unpackbits(bits[index], count=len(columns))
        return counts


class FormulaPredictors(HeldOut):
    """Predictors that a closed form has given. Only folds where it loses digits are added."""

    def selections(self, index: int) -> Array:
        shortcuts = self.solver.shortcuts(self.trial.task)
        assert shortcuts
        coefs = self.solution.coefs[[index]]
        return shortcuts.ridge.selections(coefs.on(np.arange(coefs.width))[0].any(axis=0))


class KeptModels(HeldOut):
    """For tall data, where models are smaller. Predictors are computed on request."""

    def _keep(self, fold: int, solution: Solution) -> None:
        self.models.append(solution)

    def predictors(self, models: slice = slice(None)) -> Array:
        folds, count = self.trial.folds, len(self.lams[models])
        predictors = self._room_for(count)
        # One pass applies a few folds' models to all of their rows.
        for some in split(len(folds), -(-len(folds) * count // MODELS_AT_ONCE)):
            tested = np.zeros(len(folds.times_tested), bool)
            tested[folds.rows[folds.starts[some.start] : folds.starts[some.stop]]] = True
            joined = concatenate([solution[models] for solution in self.models[some]])
            everything = joined.predictors(self.solver.problem.design, tested.nonzero()[0])
            ranks = tested.cumsum() - 1
            for k, places in enumerate(map(folds.places, range(some.start, some.stop))):
                own = slice(k * count, (k + 1) * count)
                predictors[places] = everything[ranks[folds.rows[places]], own]
        return predictors

    def fold_deviances(self) -> Array:
        task = self.trial.on(None, self.lams)
        shortcuts = self.solver.shortcuts(task)
        deviances = shortcuts.fold_deviances(task, self.models) if shortcuts else None
        return super().fold_deviances() if deviances is None else deviances

    def pooled_deviances(self) -> Array:
        return np.tensordot(self.trial.folds.weights, self.fold_deviances(), 1)


def _require_room(values: int, lams: int) -> None:
    require_memory(2 * values * lams, f"{values:,} x {lams:,} predictions", "Use fewer lams.")


def hold_out(solver: Solver, requests: Requests) -> list[HeldOut]:
    """Run every trial on its values of lam. `max_nonzero` on the full data may cut those short."""
    by_formula, (n, p) = _by_formula(solver, requests), solver.problem.design.shape
    results, fold_jobs, full = [], [], list[tuple[HeldOut, int | None]]()
    for trial, lams in requests:
        if trial in by_formula:
            result, folds = by_formula[trial]
        else:
            small = n >= 3 * p and len(trial.folds) <= FEW_FOLDS
            kind = KeptModels if small or trial.keeps_models else HeldOut
            result, folds = kind(solver, trial, lams), range(len(trial.folds))
            full.append((result, None))
        results.append(result)
        fold_jobs.append([(result, int(fold)) for fold in folds])
        expect(len(lams) * (len(folds) + 1))
    if any(trial.task.max_nonzero is not None for trial, _ in requests):
        _run(solver, full)
        full = []
    # Fold by fold, so that the tasks which share their rows are neighbours.
    turns = itertools.chain(*itertools.zip_longest(*fold_jobs))
    _run(solver, full + [job for job in turns if job and len(job[0].lams)])
    return results


def _run(solver: Solver, jobs: list[tuple[HeldOut, int | None]]) -> None:
    """Solve each result's fold, or for None all of its rows."""
    tasks = (result.trial.on(fold, result.lams) for result, fold in jobs)
    for (result, fold), solution in zip(jobs, solver.solve(tasks), strict=True):
        result.trial.ends[fold] = solution.end
        result.add(fold, solution)


def _by_formula(solver: Solver, requests: Requests) -> dict[Trial, tuple[HeldOut, Sequence[int]]]:
    """The trials that a closed form serves, each with the folds that it must refit nonetheless."""
    alike: dict[tuple, list[tuple[Trial, Array]]] = {}
    for trial, lams in requests:
        task = trial.on(None, lams)
        if (shortcuts := solver.shortcuts(task)) and shortcuts.ridge.predicts_folds(task):
            alike.setdefault((shortcuts, lams.tobytes()), []).append((trial, lams))
    served: dict[Trial, tuple[HeldOut, Sequence[int]]] = {}
    for (shortcuts, _), same in alike.items():
        (first, lams), tasks = same[0], [trial.on(None, lams) for trial, lams in same]
        _require_room(len(same) * first.task.loss.observed(first.folds.rows).size, len(lams))
        predictors, doubtful = shortcuts.ridge.predict_folds(tasks, shrink=not first.fixed_alpha)
        for (trial, _), own in zip(same, predictors, strict=True):
            result = FormulaPredictors(solver, trial, lams)
            result.kept, served[trial] = own, (result, doubtful)
    return served
