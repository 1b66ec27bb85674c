"""Least squares within bounds, of least norm where it is not unique."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse

from .._grid import Grid
from .._kernels.gap import GAP_FLOOR
from .._problem import Problem, Solution, Task
from .._types import Array
from .target import measure

# Ridge at these shares of the weakest column's curvature shows which bounds hold at lam = 0.
SMALL_LAMS = (1e-7, 1e-10, 1e-13, 1e-16, 1e-20)
# Gradients below this share of |x| |y| count as rounding.
FLAT = 1e-11


def bounded_least_squares(
    problem: Problem, task: Task, solve: Callable[[Problem, Task], Solution]
) -> Solution:
    """Ridge at a tiny lam finds the active bounds, and a direct solve the other coefficients."""
    assert problem.bounds is not None
    lower, upper = problem.bounds
    design, target = problem.design, measure(problem, [task])[0]
    mean, penalty = target.columns.mean, target.columns.penalty
    usable = penalty.l2 < np.inf
    penalised = usable & (penalty.l2 > 0)
    curvatures = penalty.spread[penalised] ** 2 / penalty.l2[penalised]
    weakest, empty = curvatures.min() if curvatures.size else 1.0, target.y @ target.y / 2
    factor = np.ones(len(mean)) if problem.factor is None else problem.factor

    centered_y = problem.center(task.y, task.rows)[1]

    def residuals(solution: Solution, coefs: Array) -> Array:
        return replace(solution, coefs=coefs[None]).residuals(design, slice(None), centered_y)[:, 0]

    def evaluated(solution: Solution, coefs: Array) -> Solution:
        residual = target.root * residuals(solution, coefs)
        residual -= problem.centered * target.root * (target.root @ residual)
        center = np.zeros(len(mean)) if design.sparse else mean
        gradient = design.products((target.root * residual)[None], slice(None), center)[0]
        noise = FLAT * (penalty.spread + np.abs(mean - center) * 1e-4) * np.sqrt(2 * empty)
        steep = usable & (np.abs(gradient) > noise)
        room = np.where(gradient > 0, upper, lower)[steep] - coefs[steep]
        rss = residual @ residual
        gap = min(gradient[steep] @ room, rss / 2) / (max(rss / 2, GAP_FLOOR * empty) or 1.0)
        lams, gaps, squares = np.array([[0.0], [gap], [rss]])
        return replace(
            solution, lams=lams, coefs=scipy.sparse.csr_array(coefs[None]), gaps=gaps, rss=squares
        )

    attempts = []
    for share in SMALL_LAMS:
        near = solve(problem, Task(task.y, task.rows, 0.0, Grid(np.array([share * weakest]))))
        coefs = near.coefs.toarray()[0]
        inside = usable & (lower < coefs) & (coefs < upper)
        exact = np.where(inside, 0.0, coefs)
        if inside.any():
            rest = replace(problem, factor=np.where(inside, factor, np.inf), bounds=None)
            y = residuals(near, exact)
            exact += solve(rest, Task(y, task.rows, 0.0, Grid(np.zeros(1)), single=True)).coefs[0]
        attempts += [evaluated(near, np.clip(exact, lower, upper)), evaluated(near, coefs)]
        if attempts[-2].gaps[0] <= min(problem.tol, 1e-8):
            return attempts[-2]
    return min(attempts, key=lambda attempt: (attempt.gaps[0], attempt.rss[0]))
