"""Running trials: by formula where that is exact, else as one task for each fold."""

import itertools
from collections.abc import Iterable, Sequence

from .._model import FEW_FOLDS
from .._runtime import Array, expect
from .._solvers.dispatch import Solver
from .held_out import FormulaPredictors, HeldOut, KeptModels, KeptPredictors, Trial, require_room

Job = tuple[HeldOut, int | None]  # a fold, or None for all rows


def hold_out(solver: Solver, requests: Sequence[tuple[Trial, Array]]) -> list[HeldOut]:
    """Run every trial on its values of lam. `max_nonzero` on the full data may cut those short."""
    by_formula, (n, p) = _by_formula(solver, requests), solver.problem.design.shape
    results, refits, full = [], [], list[Job]()
    for trial, lams in requests:
        if trial in by_formula:
            result, folds = by_formula[trial]
        else:
            kind = KeptModels if n >= 3 * p and len(trial.folds) <= FEW_FOLDS else KeptPredictors
            result, folds = kind(solver, trial, lams), range(len(trial.folds))
            full.append((result, None))
        results.append(result)
        refits.append([(result, int(fold)) for fold in folds])
        expect(len(lams) * (len(folds) + 1))
    if any(trial.task.max_nonzero is not None for trial, _ in requests):
        _run(solver, full)
        full = []
    # Fold by fold, so that the tasks which share their rows are neighbours.
    turns = itertools.chain(*itertools.zip_longest(*refits))
    _run(solver, full + [job for job in turns if job and len(job[0].lams)])
    return results


def _run(solver: Solver, jobs: list[Job]) -> None:
    tasks = (result.trial.on(fold, result.lams) for result, fold in jobs)
    for (result, fold), solution in zip(jobs, solver.solve(tasks), strict=True):
        result.trial.ends[fold] = solution.end
        if fold is None:
            result.solution, result.lams = solution, solution.lams
        else:
            result.add_fold(fold, solution)


def _by_formula(
    solver: Solver, requests: Iterable[tuple[Trial, Array]]
) -> dict[Trial, tuple[HeldOut, Sequence[int]]]:
    """The trials that a closed form serves, each with the folds that it must refit nonetheless."""
    alike: dict[tuple, list[tuple[Trial, Array]]] = {}
    for trial, lams in requests:
        task = trial.on(None, lams)
        if (shortcuts := solver.shortcuts(task)) and shortcuts.predicts_folds(task):
            alike.setdefault((shortcuts, lams.tobytes()), []).append((trial, lams))
    served: dict[Trial, tuple[HeldOut, Sequence[int]]] = {}
    for (shortcuts, _), same in alike.items():
        (first, lams), tasks = same[0], [trial.on(None, lams) for trial, lams in same]
        require_room(len(same) * first.task.loss.observed(first.folds.rows).size, len(lams))
        predictors, doubtful = shortcuts.predict_folds(tasks, shrink=not first.fixed_alpha)
        for (trial, _), own in zip(same, predictors, strict=True):
            served[trial] = FormulaPredictors(solver, trial, lams, own), doubtful
    return served
