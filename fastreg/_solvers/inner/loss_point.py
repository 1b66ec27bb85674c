"""A task's likelihood at the working set's coefficients."""

import numpy as np

from ..._kernels.losses import Point, evaluate_point
from ..._runtime import Array
from ..standard_form import StandardForm
from .subproblem import Subproblem

# A deviance under this share of the curvature is an exact fit, beside which gaps are rounding.
EXACT_FIT = 1e-12


def make_loss_point(form: StandardForm) -> Point:
    loss, rows = form.task.loss, form.task.rows
    point, exact = loss.point(rows), EXACT_FIT * loss.curvature(rows)
    point.state["empty_objective"] = loss.null_deviance(rows)[0] / 2 + exact
    return point


def deviance_at(point: Point, sub: Subproblem, coefs: Array) -> float:
    """Move the point to these coefficients of the working set."""
    move = np.zeros((len(point.y) // len(point.root), len(point.root)))
    sub.subtract(coefs, move.ravel())
    point.predictors[:] = point.offset - (move * point.inverse_root).ravel()
    return evaluate_point(point)
