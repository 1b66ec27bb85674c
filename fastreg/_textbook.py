"""Regularisation as textbooks state it: beside the mean squared error, or as input noise."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._api import fit
from ._designs import TILE_ENTRIES, tiles
from ._fitting import make_path, r_squared, solve_tasks
from ._input import (
    DEFAULTS,
    integer,
    number,
    per_column,
    random_generator,
    read_data,
    read_lams,
    require_non_negative,
)
from ._model import Grid, Penalty, Problem, Task
from ._runtime import Array, require_memory, running
from ._solvers.linalg import centered, stack_triangles
from ._solvers.standard_form import StandardForm, standardise
from .results import Fit


def textbook_penalty(lam: ArrayLike, l2_share: float) -> dict[str, Any]:
    """The keywords that minimise mean((y - b - Xw)^2) + lam (a |w|^2 + (1 - a) |w|_1).

    Here a is `l2_share`. A sequence of `lam` gives the keywords for `path` or `cv`.
    """
    share, lams = number("l2_share", l2_share, 0.0, 1.0), read_lams(lam, "lam")
    if lams is None:
        raise TypeError("lam must be a number or a sequence of numbers, not None.")
    lams = lams * (1 + share) / 2
    strength = {"lams": lams} if np.ndim(lam) else {"lam": float(lams[0])}
    return {**strength, "l1_ratio": (1 - share) / (1 + share)}


@running()
def fit_noisy(
    X: Any,
    y: Any,
    variance: ArrayLike,
    *,
    copies: int | None = None,
    random_state: Any = 0,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> Fit:
    """Least squares on X plus zero-mean noise of this variance (a scalar, or one for each column).

    An integer `copies` draws that many Gaussian copies of the data, in bounded memory. None is the
    average over all noise, which is ridge with lam = variance. `predict` adds no noise.
    """
    shared: Any = {"fit_intercept": fit_intercept, "sample_weight": sample_weight}
    problem, Y, (loss,) = read_data(X, y, DEFAULTS | shared)
    variances = per_column("variance", variance, problem, 0.0)
    require_non_negative("variance", variances)
    lam = float(variances.max())
    if copies is None:
        factor = variances / lam if variances.min() < lam else None
        task = Task(loss, loss.rows, Penalty(0.0, factor=factor), Grid(np.array([lam])))
        return make_path(problem, *solve_tasks(problem, [task])[0], 0.0)[0]

    copies, p = integer("copies", copies, 1), problem.width
    advice = "Use copies=None, the exact average over all noise."
    require_memory(8 * p * p, f"Noisy copies of {p:,} columns", advice)
    rows = loss.rows
    (form,) = standardise(problem, [Task(loss, rows, Penalty(0.0), Grid())])
    rng = random_generator(random_state)
    triangle = _noisy_triangle(problem, form, variances**0.5, copies, rng)
    # The first row of the triangle is the intercept's equation; the rest are free of it.
    rest = np.vstack([triangle[problem.centered :, problem.centered :], np.zeros(p + 1)])
    model = fit(rest[:, :p], rest[:, p], 0.0, l1_ratio=0.0, fit_intercept=False)
    intercept = 0.0
    if problem.centered:
        noise_mean, y_part = triangle[0, 1:-1] / triangle[0, 0], triangle[0, -1] / triangle[0, 0]
        y_mean, mean = rows.center(Y)[0][0], form.columns.origin + form.columns.offset
        intercept = float(y_mean + y_part - (mean + noise_mean) @ model.coef)
    fitted = problem.design.multiply(slice(None), slice(None), np.zeros(p), model.coef[:, None])
    rss = rows.weights @ (Y[0] - intercept - fitted[:, 0]) ** 2
    return replace(
        model,
        intercept=intercept,
        lam=lam,
        train_r2=float(r_squared(rss, loss.null_deviance(rows)[0])),
        feature_names=problem.names,
        _scales=form.columns.scales,
        _encoding=problem.encoding,
    )


def _noisy_triangle(
    problem: Problem, form: StandardForm, deviations: Array, copies: int, rng: np.random.Generator
) -> Array:
    """The R of the stacked copies of [1, X + noise, y], about the clean means."""
    (origin, offset, *_), p = form.columns, problem.width
    triangle = np.zeros((0, problem.centered + p + 1))
    for rows in tiles(len(form.residual), p):
        live = form.root[rows] > 0
        if not live.any():
            continue
        root = form.root[rows][live]
        clean = centered(problem.design.slab(0, rows)[live], origin, offset, root)
        ends = root[:, None][:, : problem.centered], form.residual[rows][live, None]
        at_once = max(TILE_ENTRIES, 2 * p * p) // clean.size or 1
        for done in range(0, copies, at_once):
            count = min(at_once, copies - done)
            noisy = clean + rng.standard_normal((count, *clean.shape)) * np.outer(root, deviations)
            first, last = (np.tile(end, (count, 1)) for end in ends)
            triangle = stack_triangles(triangle, np.hstack([first, noisy.reshape(-1, p), last]))
    return triangle
