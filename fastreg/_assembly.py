"""From a solver's solution to the result that the user gets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._model import Coefs, Problem, Solution, Task
from ._output.archive import label_array
from ._runtime import Array
from .exceptions import _warn
from .results import Fit, RegularizationPath


def callers_order(solved: Array, asked: Array | None) -> Array | None:
    """Where each lam that was asked for and reached lies among the falling `solved`; None if so."""
    if asked is None or (len(asked) == len(solved) and (asked == solved).all()):
        return None
    places = np.searchsorted(-solved, -asked)
    return places[places < len(solved)]


def warn_unless_converged(problem: Problem, models: Sequence[Any]) -> None:
    """`models` is a list of anything with `gaps` and `n_iter`."""
    gaps = np.concatenate([some.gaps.ravel() for some in models])
    if not (gaps <= problem.tol).all():
        missed = ~(gaps <= problem.tol)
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
    coefs, baselines = solution.coefs, task.loss.responses.baselines[task.loss.outputs]
    if problem.ones:
        return coefs.first(problem.width), coefs.dot(np.eye(1, coefs.width, problem.width)[0])
    return coefs, baselines + (solution.intercepts - coefs.dot(solution.center))


def make_path(problem: Problem, task: Task, solution: Solution) -> RegularizationPath:
    coefs, intercepts = coefs_and_intercepts(problem, task, solution)
    return RegularizationPath(
        solution.lams,
        intercepts[:, 0],
        solution.gaps[:, 0],
        solution.n_iter[:, 0],
        r_squared(solution.deviance, task.loss.null_deviance(task.rows))[:, 0],
        solution.dof,
        task.penalty.l1_ratio,
        problem.tol,
        task.penalty.standardize,
        feature_names(problem),
        coefs,
        solution.scales[: problem.width],
    )


def make_fit(problem: Problem, task: Task, solution: Solution) -> Fit:
    return make_path(problem, task, solution)[0]


def feature_names(problem: Problem) -> Array | None:
    return None if problem.names is None else label_array(problem.names)
