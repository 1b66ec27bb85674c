"""`fit` and `path` for a list of responses, and the way from a solution to the user's result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._input import number, path_task, read_data, read_lams, read_penalty, read_relax, refit_shares
from ._model import Coefs, Grid, Loss, PartialLikelihood, Problem, Solution, Task, WarmStart
from ._output.baseline import BaselineHazard
from ._output.prediction import without_lone_output
from ._runtime import Array, expect
from ._solvers.dispatch import Solver
from ._solvers.relaxation import relaxed
from .exceptions import NoOptimumWarning, _warn
from .results import CrossValidation, Fit, RegularizationPath

Solved = list[tuple[Task, Solution]]


def fit_all(X: Any, Y: Any, lam: Any, starts: Any, options: Mapping[str, Any]) -> list[Fit]:
    lam = number("lam", lam, 0.0)
    problem, _, losses = read_data(X, Y, options)
    penalty, grid = read_penalty(problem, options), Grid(np.array([lam]))
    share = read_relax(options["relax"])
    if not isinstance(starts, Sequence) or isinstance(starts, str):
        starts = [starts] * len(losses)
    if len(starts) != len(losses):
        raise ValueError(f"warm_start has {len(starts)} results for {len(losses)} responses.")
    tasks = []
    for loss, earlier in zip(losses, starts, strict=True):
        start = _warm_start(problem, loss, earlier, lam)
        tasks.append(Task(loss, loss.rows, penalty, grid, start=start, relax=refit_shares([share])))
    return [make_path(problem, *pair, share)[0] for pair in solve_tasks(problem, tasks)]


def path_all(X: Any, Y: Any, lams: Any, options: Mapping[str, Any]) -> list[RegularizationPath]:
    asked = read_lams(lams)
    problem, _, losses = read_data(X, Y, options)
    penalty, share = read_penalty(problem, options), read_relax(options["relax"])
    tasks = [path_task(problem, loss, penalty, asked, options, [share]) for loss in losses]
    paths = []
    for task, solution in solve_tasks(problem, tasks):
        order = callers_order(solution.lams, asked)
        models = solution if order is None else solution[order]
        paths.append(make_path(problem, task, models, share))
    return paths


def solve_tasks(problem: Problem, tasks: list[Task]) -> Solved:
    expect(sum(len(task.grid) for task in tasks))
    penalised = zip(tasks, Solver(problem).solve(tasks), strict=True)
    solutions = [_relaxed_if_asked(problem, task, solution) for task, solution in penalised]
    warn_unless_converged(problem, solutions)
    return list(zip(tasks, solutions, strict=True))


def _relaxed_if_asked(problem: Problem, task: Task, solution: Solution) -> Solution:
    """An automatic grid ends before the first refit without an optimum; a given one raises."""
    if solution.refits is None:
        return solution
    _, count, error = solution.refits
    if error is not None:
        cause = no_refit_message(task, solution.lams[count], error)
        if task.grid.lams is not None:
            raise ValueError(f"{cause} Use a larger lam, or relax=0.")
        _warn(f"The path ends after {count:,} models. {cause}", NoOptimumWarning)
    return relaxed(problem, task, solution, *task.relax)[:count]


def no_refit_message(task: Task, lam: float, error: Any) -> str:
    return f"The refit of {task.loss.name} at lam={lam:.4g} has no finite optimum: {error.cause}."


def _warm_start(problem: Problem, loss: Loss, earlier: Any, lam: float) -> WarmStart | None:
    if isinstance(earlier, CrossValidation):
        earlier = earlier.path
    if isinstance(earlier, RegularizationPath):
        earlier = earlier[int(np.abs(earlier.lams - lam).argmin())] if len(earlier) else None
    if earlier is None:
        return None
    if not isinstance(earlier, Fit):
        raise TypeError(f"warm_start must be an earlier fit or path, not {type(earlier).__name__}.")
    coefs = np.atleast_2d(earlier.coef)
    if (count := coefs.shape[1]) != problem.width:
        raise ValueError(f"warm_start has {count:,} coefficients for {problem.width:,} columns.")
    if earlier.l1_ratio == 0 or earlier.lam < lam / 4:
        return None  # thinning it out is slower than starting cold
    if earlier.family != loss.family.name or len(coefs) != len(loss.Y):
        return None
    outputs, columns = found = coefs.nonzero()
    return WarmStart(earlier.lam, outputs * problem.design.shape[1] + columns, coefs[found])


def callers_order(solved: Array, asked: Array | None) -> Array | None:
    """Where the lams asked for and reached lie among the falling `solved`; None if in order."""
    if asked is None or (len(asked) == len(solved) and (asked == solved).all()):
        return None
    places = np.searchsorted(-solved, -asked)
    return places[places < len(solved)]


def warn_unless_converged(problem: Problem, models: Sequence[Any]) -> None:
    """`models` is a list of anything with `gaps` and `n_iter`."""
    gaps = np.concatenate([some.gaps.ravel() for some in models])
    if (missed := ~(gaps <= problem.tol)).any():
        sweeps = np.concatenate([some.n_iter.ravel() for some in models])
        exhausted = missed & (sweeps >= problem.max_iter)
        causes = [f"Raise max_iter ({problem.max_iter:,})."] if exhausted.any() else []
        if (missed & ~exhausted).any():
            causes.append(
                "More sweeps would not help: rounding rules out a certificate, as some columns "
                "are nearly dependent or lam is tiny beside their scale. Replace such columns by "
                "their differences, or raise the smallest lam or tol."
            )
        _warn(
            f"{missed.sum():,} of {gaps.size:,} models missed tol={problem.tol:g}: the largest "
            f"duality gap is {gaps.max():.2g}. {' '.join(causes)}",
            problem.warning,
        )


def r_squared(error: Any, variance: Any) -> Array:
    """Without variance to explain, an exact fit scores 1 and any other 0, as in scikit-learn."""
    if np.count_nonzero(variance) == np.size(variance):
        return 1 - error / variance
    return np.where(variance > 0, 1 - error / np.where(variance > 0, variance, 1.0), error == 0)


def coefs_and_intercepts(problem: Problem, task: Task, solution: Solution) -> tuple[Coefs, Array]:
    """The models in the user's terms: on X's own columns, and with no center or baseline."""
    coefs, baselines = solution.coefs, task.loss.baselines
    if problem.ones:
        return coefs.first(problem.width), coefs.dot(np.eye(1, coefs.width, problem.width)[0])
    intercepts = baselines + (solution.intercepts - coefs.dot(solution.center))
    if task.loss.family.name == "multinomial":
        intercepts -= intercepts.mean(axis=1, keepdims=True)
    return coefs, intercepts


def make_path(problem: Problem, task: Task, solution: Solution, relax: float) -> RegularizationPath:
    coefs, intercepts = coefs_and_intercepts(problem, task, solution)
    baseline = None
    if isinstance(task.loss, PartialLikelihood):
        intercepts = np.zeros_like(intercepts)
        baseline = BaselineHazard.of(problem, task.loss, solution)
    return RegularizationPath(
        solution.lams,
        without_lone_output(intercepts),
        solution.gaps[:, 0],
        solution.n_iter[:, 0],
        r_squared(solution.deviance, task.loss.null_deviance(task.rows))[:, 0],
        solution.dof,
        task.penalty.l1_ratio,
        problem.tol,
        task.penalty.standardize,
        problem.names,
        coefs,
        solution.scales[: problem.width].copy(),  # a view would keep all tasks' statistics
        task.loss.family.name,
        task.loss.classes,
        task.loss.offset is not None,
        baseline,
        relax,
        problem.groups,
        task.penalty.joint,
        task.loss.names,
        problem.encoding,
    )
