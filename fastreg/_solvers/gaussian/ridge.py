"""Ridge without bounds: from the models of one of its three systems to a solution."""

import numpy as np

from ..._kernels.gap import GAP_FLOOR
from ..._model import Coefs, Rows, Solution, SquaredError
from ..._runtime import Array, checkpoint
from .ridge_iterative import IterativeRidge
from .ridge_tall import TallRidge
from .ridge_wide import WideRidge

RidgeSystem = TallRidge | WideRidge | IterativeRidge


def solve_ridge(
    system: RidgeSystem, loss: SquaredError, rows: Rows, lams: Array, needs_dof: bool
) -> Solution:
    columns, (intercepts, Y) = system.columns, loss.null_model(rows)
    values, *rest = system.solve(loss, lams, once=len(lams) == 1 and not needs_dof)
    shape = len(lams), len(Y)
    rss, gaps, n_iter = (np.broadcast_to(field, len(values)).reshape(shape) for field in rest)
    coefs = Coefs.from_dense(values.reshape(*shape, -1))
    l2 = np.where(columns.l2 < np.inf, columns.l2, 0.0)
    squares = np.einsum("lkj,lkj,j->lk", coefs.values, coefs.values, l2)
    objectives = (rss + lams[:, None] * squares) / 2
    scale = np.maximum(objectives, GAP_FLOOR * (Y**2 @ rows.weights) / 2)
    gaps = np.minimum(gaps, objectives) / np.where(scale > 0, scale, 1.0)
    dof = None
    if needs_dof and not isinstance(system, IterativeRidge):
        eigenvalues = system.eigenbasis(lams[-1]).eigenvalues
        kept = 1 / (1 + lams[:, None] / eigenvalues[eigenvalues > 0])
        dof = kept.sum(axis=1) - loss.responses.centered
    checkpoint(rss.size)
    intercepts = columns.intercepts(intercepts, coefs)
    return Solution(lams, coefs, intercepts, rss, gaps, n_iter, columns.origin, columns.scales, dof)
