"""Least squares within bounds, of least norm where it is not unique."""

import numpy as np

from ..._kernels.gap import GAP_FLOOR
from ..._model import Coefs, Grid, Problem, Responses, Solution, SquaredError, Task
from ..._runtime import Array
from ..standard_form import standardise

# Ridge at these shares of the weakest column's curvature shows which bounds hold at lam = 0.
SMALL_LAMS = (1e-7, 1e-10, 1e-13, 1e-16, 1e-20)
# Gradients below this share of |x| |y| count as rounding.
FLAT = 1e-11


def bounded_least_squares(problem: Problem, task: Task, solver: type) -> Solution:
    """Ridge at a tiny lam finds the active bounds, and a direct solve the other coefficients."""
    assert task.penalty.bounds is not None
    (lower, upper), ridge = task.penalty.bounds, task.penalty._replace(l1_ratio=0.0)
    design, (form,) = problem.design, standardise(problem, [task])
    origin, offset, norms, _, _, l2 = form.columns
    usable = l2 < np.inf
    curvatures = norms[usable & (l2 > 0)] ** 2 / l2[usable & (l2 > 0)]
    weakest, empty = np.array([min(curvatures, default=1.0)]), form.residual @ form.residual / 2
    factor = np.ones(len(l2)) if ridge.factor is None else ridge.factor
    center, y = design.center_near(origin + offset), task.loss.null_model(task.rows)[1][0]
    noise = FLAT * (norms + np.abs(origin + offset - center) * 1e-4) * np.sqrt(2 * empty)

    def residuals(values: Array) -> Array:
        coefs = Coefs.from_dense(values[None, None])
        return y - coefs.apply(design, slice(None), origin)[:, 0, 0] + offset @ values

    def evaluated(near: Solution, values: Array) -> Solution:
        residual = form.root * residuals(values)
        residual -= problem.centered * form.root * (form.root @ residual)
        gradient = design.products((form.root * residual)[None], slice(None), center)[0]
        steep = usable & (np.abs(gradient) > noise)
        room = np.where(gradient > 0, upper, lower)[steep] - values[steep]
        rss, coefs = residual @ residual, Coefs.from_dense(values[None, None])
        gap = min(gradient[steep] @ room, rss / 2) / (max(rss / 2, GAP_FLOOR * empty) or 1.0)
        intercepts = form.columns.intercepts(form.intercept, coefs)
        (rss, gap), scales = np.array([[[rss]], [[gap]]]), near.scales
        return Solution(np.zeros(1), coefs, intercepts, rss, gap, near.n_iter, origin, scales)

    attempts = []
    for share in SMALL_LAMS:
        (near,) = solver(problem).solve([Task(task.loss, task.rows, ridge, Grid(share * weakest))])
        values = near.coefs.toarray()[0]
        inside = usable & (lower < values) & (values < upper)
        exact = np.where(inside, 0.0, values)
        if inside.any():
            responses = Responses(residuals(exact)[None], task.rows, problem.centered)
            free = ridge._replace(factor=np.where(inside, factor, np.inf), bounds=None)
            rest = Task(SquaredError(responses, slice(1)), task.rows, free, task.grid)
            exact += next(solver(problem).solve([rest])).coefs.toarray()[0]
        attempts += [evaluated(near, np.clip(exact, lower, upper)), evaluated(near, values)]
        if attempts[-2].gaps.item() <= min(problem.tol, 1e-8):
            return attempts[-2]
    return min(attempts, key=lambda attempt: (attempt.gaps.item(), attempt.deviance.item()))
