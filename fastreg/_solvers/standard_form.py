"""A task in standard form: the statistics that turn X's columns into weighted, centred ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._designs import reject_columns, reject_tiny_columns
from .._model import Coefs, Penalty, Problem, Task
from .._runtime import Array


class Columns(NamedTuple):
    """Solvers see column j as z_j = root * (x_j - origin_j - offset_j).

    `root` is the square root of the row weights. The mean is kept in two parts, a value from the
    column and a small offset, whose sum would lose digits. Without a free intercept both are zero.
    """

    origin: Array
    offset: Array
    norms: Array  # of z
    scales: Array  # the s of `standardize`
    l1: Array  # the penalty's weights
    l2: Array

    @classmethod
    def from_moments(
        cls, problem: Problem, penalty: Penalty, origin: Array, offset: Array, variance: Array
    ) -> "Columns":
        """For one task, or with a row for each of several."""
        norms = scales = np.sqrt(np.maximum(variance, 0.0, out=variance), out=variance)
        if not problem.centered:
            norms = np.hypot(scales, origin + offset)
            scales[..., -1] = 1.0
            scales = scales if problem.ones else norms
        if penalty.standardize:
            reject_tiny_columns(origin + offset, scales, problem.names)
        if not problem.centered:
            origin = offset = np.zeros(norms.shape)
        return cls(origin, offset, norms, scales, *penalty.weights(norms, scales))

    def intercepts(self, null_intercepts: Array, coefs: Coefs) -> Array:
        """About `origin`. On centred columns, squared error keeps the null model's intercepts."""
        return null_intercepts - coefs.dot(self.offset)


class StandardForm(NamedTuple):
    """A task of one output, with its null model: the one that has no columns."""

    task: Task
    columns: Columns
    root: Array
    centered: bool  # the columns and the residual are orthogonal to `root`
    intercept: Array
    residual: Array  # times `root`
    gradient: Array  # its product with each z
    gram: Array = np.empty((0, 0))  # of all the z, where it is known already


def standardise(problem: Problem, tasks: Sequence[Task]) -> list[StandardForm]:
    """Measure all tasks in one pass over X, which also finds any value that is not finite.

    Their penalties may differ in `l1_ratio` alone.
    """
    null_models = [task.loss.null_model(task.rows) for task in tasks]
    weights = np.array([task.rows.weights for task in tasks])
    weighted = weights * np.array([residuals[0] for _, residuals in null_models])
    sums = problem.design.moments(weights, weighted)
    origins, offsets, squares, gradients = sums[:, 0], sums[:, 1], sums[:, 2], sums[:, 3]
    reject_columns(problem.design, squares, problem.names)
    if not problem.centered:
        gradients += origins * weighted.sum(axis=1)[:, None]
    squares -= offsets**2
    every = Columns.from_moments(problem, tasks[0].penalty, origins, offsets, squares)
    forms = []
    for k, task in enumerate(tasks):
        (intercept, residuals), root = null_models[k], task.rows.root
        columns, null_model = (
            [field[k] for field in every],
            (intercept, root * residuals[0], gradients[k]),
        )
        forms.append(StandardForm(task, Columns(*columns), root, problem.centered, *null_model))
    return forms
