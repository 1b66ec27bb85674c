"""From a solver's solution to the path that the user gets."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ._archive import label_array
from ._problem import Problem, Rows, Solution
from ._types import Array
from .exceptions import ConvergenceWarning, _warn
from .results import RegularizationPath


def callers_order(solved: Array, asked: Array | None) -> Array | None:
    """Where each lam that was asked for and reached lies among the falling `solved`; None if so."""
    if asked is None or (len(asked) == len(solved) and (asked == solved).all()):
        return None
    places = np.searchsorted(-solved, -asked)
    return places[places < len(solved)]


def warn_unless_converged(problem: Problem, models: Iterable[Any]) -> None:
    """`models` are solutions or paths: anything with `gaps` and `n_iter`."""
    gaps, sweeps = np.hstack([(some.gaps, some.n_iter) for some in models])
    if (missed := ~(gaps <= problem.tol)).any():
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
            ConvergenceWarning,
        )


def r_squared(error: Any, variance: Any) -> Array:
    """Without variance to explain, an exact fit scores 1 and any other 0, as in scikit-learn."""
    return np.where(variance > 0, 1 - error / np.where(variance > 0, variance, 1.0), error == 0)


def make_path(
    problem: Problem, y: Array, rows: Rows, l1_ratio: float, solution: Solution
) -> RegularizationPath:
    y_mean, centered = rows.center(y)
    coefs, p = solution.coefs, problem.width
    intercepts = y_mean * problem.centered - coefs @ (solution.origin + solution.offset)
    if problem.ones:
        intercepts, coefs = coefs @ np.eye(1, p + 1, p)[0], coefs[:, :p]
    variance = (rows.weights * centered) @ centered
    return RegularizationPath(
        solution.lams,
        intercepts,
        solution.gaps,
        solution.n_iter,
        r_squared(solution.rss, variance),
        solution.dof,
        l1_ratio,
        problem.tol,
        problem.standardize,
        None if problem.names is None else label_array(problem.names),
        coefs,
        solution.deviation[:p],
    )
