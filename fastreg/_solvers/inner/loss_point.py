"""The memory in which kernels evaluate a task's likelihood."""

import numpy as np

from ..._kernels import likelihood
from ..._kernels.jit import exposed
from ..._kernels.likelihood import STATE, LossPoint
from ..._runtime import Array
from ..standard_form import StandardForm
from .subproblem import Subproblem

evaluate, divergence = exposed(likelihood.evaluate), exposed(likelihood.divergence)

# A deviance under this share of the curvature is an exact fit, beside which gaps are rounding.
EXACT_FIT = 1e-12


def make_loss_point(form: StandardForm) -> LossPoint:
    loss, rows, root = form.task.loss, form.task.rows, form.root
    state = np.zeros(1, STATE)
    state["family"] = loss.family.code
    state["empty_objective"] = loss.null_deviance(rows)[0] / 2 + EXACT_FIT * loss.curvature(rows)
    offset = np.zeros(loss.Y.size) if loss.offset is None else (loss.offset * (root > 0)).ravel()
    inverse_root = 1 / np.where(root > 0, root, np.inf)
    return LossPoint(state, root, inverse_root, loss.Y.ravel(), offset, *np.empty((4, loss.Y.size)))


def deviance_at(point: LossPoint, sub: Subproblem, coefs: Array) -> float:
    """Move the point to these coefficients of the working set."""
    move = np.zeros((len(point.y) // len(point.root), len(point.root)))
    sub.subtract(coefs, move.ravel())
    point.predictors[:] = point.offset - (move * point.inverse_root).ravel()
    evaluate(point, point.predictors)
    deviance = point.state["deviance"] = 2 * divergence(point, point.residual, 0.0)
    return deviance
