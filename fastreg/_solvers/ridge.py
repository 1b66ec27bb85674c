"""Ridge without bounds: the choice of system, its grid, and the solution."""

from collections.abc import Sequence

import numpy as np

from .._grid import Grid
from .._kernels.gap import GAP_FLOOR
from .._memory import require_memory
from .._problem import Problem, Rows, Solution, Task
from .._runtime import checkpoint, thread_count
from .._types import Array
from .ridge_iterative import IterativeRidge
from .ridge_tall import TallRidge
from .ridge_wide import WideRidge
from .scatter import Scatters
from .tall import Compressed
from .target import measure

RidgeSystem = TallRidge | WideRidge | IterativeRidge

# Sparse X is factored while its smaller side is at most this long.
SPARSE_FACTOR = 2000


def is_factored(problem: Problem, rows: Rows) -> bool:
    side = min(rows.size, len(problem.included))
    return not problem.design.sparse or side <= SPARSE_FACTOR


def uses_gram(problem: Problem, rows: Rows) -> bool:
    return is_factored(problem, rows) and rows.size > len(problem.included)


def ridge_system(
    problem: Problem, rows: Rows, ys: Sequence[Array], scatters: Scatters | None
) -> RidgeSystem:
    """The factorisation that serves all these responses on these rows."""
    if uses_gram(problem, rows):
        data = Compressed(problem, rows, scatters or Scatters(problem, [rows], ys))
        return TallRidge(problem, rows, data)
    if factored := is_factored(problem, rows):
        held = (4 + thread_count()) * rows.size**2
        require_memory(held, f"Ridge on {rows.size:,} rows", "Use fewer rows, or the lasso.")
    stats = measure(problem, [Task(ys[0], rows, 0.0, Grid())])[0].columns
    return (WideRidge if factored else IterativeRidge)(problem, rows, stats)


def fix_grid(system: RidgeSystem, grid: Grid) -> Array:
    if grid.lams is not None:
        return grid.lams
    values = system.eigenvalues()
    values = values[values > 0]
    return grid.spanning(values.max(initial=0.0), values.min(initial=np.inf))


def solve_ridge(problem: Problem, system: RidgeSystem, task: Task) -> Solution:
    lams, penalty = fix_grid(system, task.grid), system.penalty
    coefs, rss, gaps, n_iter = system.solve(task.y, lams, task.single)
    y = problem.center(task.y, task.rows)[1]
    l2 = np.where(penalty.l2 < np.inf, penalty.l2, 0.0)
    objectives = (rss + lams * np.einsum("lj,lj,j->l", coefs, coefs, l2)) / 2
    scale = np.maximum(objectives, GAP_FLOOR * (task.rows.weights * y * y).sum() / 2)
    gaps = np.minimum(gaps, objectives) / np.where(scale > 0, scale, 1.0)
    dof = None
    if not task.single and not isinstance(system, IterativeRidge):
        values = system.eigenvalues(lams[-1])
        values = values[values > 0]
        dof = np.sum(values / (values + lams[:, None]), axis=1) + system.unpenalised_rank
    checkpoint(len(lams))
    n_iter = np.zeros(len(lams), np.int64) + n_iter
    return Solution(
        lams, coefs, gaps, n_iter, rss, system.origin, system.offset, penalty.deviation, dof
    )
