"""Running trials: by formula where that is exact, else as one task for each fold."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._grid import Grid
from .._problem import Problem
from .._runtime import expect
from .._solvers.atoms import find_atoms
from .._solvers.engine import Engine
from .._solvers.ridge import fix_grid, ridge_system
from .._solvers.ridge_iterative import IterativeRidge
from .._solvers.scatter import Scatters
from .folds import FEW_FOLDS
from .held_out import HeldOut, Trial, require_room
from .ridge_formula import RidgeFormula, formula_applies


def shared_engine(problem: Problem, trials: Sequence[Trial], grid: Grid) -> Engine:
    """An engine that, on tall data with few folds, reads X once for all of these trials."""
    engine, folds = Engine(problem), trials[0].folds
    engine.responses = ys = list({id(trial.y): trial.y for trial in trials}.values())
    if len(folds) > FEW_FOLDS or problem.design.sparse or any(t.folds is not folds for t in trials):
        return engine
    if all(engine.is_tall(trial.task(None, grid)) for trial in trials):
        parts = list(map(folds.training, range(len(folds))))
        if not folds.complementary:
            parts += map(folds.testing, range(len(folds)))
        if (atoms := find_atoms(row_sets := [folds.everything, *parts])).few:
            engine.scatters = Scatters(problem, row_sets, ys, atoms)
    return engine


def hold_out(engine: Engine, requests: Sequence[tuple[Trial, Grid]]) -> list[HeldOut]:
    """Run every trial on its grid. The full data fixes an automatic grid, and may cut it short."""
    results = [HeldOut(engine, trial, grid) for trial, grid in requests]
    refits = _apply_formula(engine, results)
    refitted = [result for result in results if result not in refits]
    refits |= {result: range(len(result.trial.folds)) for result in refitted}
    expect(sum(len(result.grid) * (len(folds) + 1) for result, folds in refits.items()))

    full: list[tuple[HeldOut, int | None]] = [(result, None) for result in refitted]
    if any(r.trial.max_nonzero is not None or r.trial.fixed_alpha for r in refitted):
        _run(engine, lambda: iter(full))
        full = []

    def jobs() -> Iterator[tuple[HeldOut, int | None]]:
        """Fold by fold, so that the tasks which share their rows are neighbours."""
        yield from full
        turns = [zip(itertools.repeat(r), folds) for r, folds in refits.items() if len(r.grid)]
        yield from filter(None, itertools.chain.from_iterable(itertools.zip_longest(*turns)))

    _run(engine, jobs)
    return results


def _run(engine: Engine, jobs: Callable[[], Iterator[tuple[HeldOut, int | None]]]) -> None:
    tasks = (result.trial.task(fold, result.grid) for result, fold in jobs())
    for solution, (result, fold) in zip(engine.solve(tasks), jobs(), strict=True):
        if fold is not None:
            result.add_fold(int(fold), solution)
            continue
        result.solution = solution
        result.trial.remember(None, solution)
        if len(solution.lams) < len(result.grid):
            result.grid = Grid(solution.lams)


def _apply_formula(engine: Engine, results: list[HeldOut]) -> dict[HeldOut, Any]:
    """Serve the ridge trials that need no refits; returns the folds that each still needs."""
    problem, refits, alike = engine.problem, {}, dict[tuple, list[HeldOut]]()
    ridge = [r for r in results if r.trial.l1_ratio == 0 and r.trial.max_nonzero is None]
    for result in ridge:
        trial, rows = result.trial, result.trial.folds.everything
        if not formula_applies(problem, trial.folds, len(result.grid)):
            continue
        if rows not in engine.systems:
            engine.systems[rows] = ridge_system(problem, rows, engine.responses, engine.scatters)
        lams = fix_grid(engine.systems[rows], result.grid)
        alike.setdefault((trial.folds, trial.fixed_alpha, lams.tobytes()), []).append(result)
    for (folds, fixed_alpha, _), same in alike.items():
        system, lams = engine.systems[folds.everything], same[0].lams
        assert not isinstance(system, IterativeRidge)
        require_room(len(folds.rows) * len(same), len(lams))
        formula = RidgeFormula(problem, system, folds, lams, not fixed_alpha)
        residuals, doubtful = formula.residuals([result.trial.y for result in same])
        for result, own in zip(same, residuals, strict=True):
            result.use_formula(own)
            refits[result] = doubtful
    return refits
