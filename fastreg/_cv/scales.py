"""How far down a grid must run for columns of every scale to have their turn.

Without `standardize`, a column a million times smaller than another enters at a lam a million
times smaller. In between, the held-out error is flat, and says nothing of what lies below.
"""

import numpy as np

from .._model import Solution, Task

# A model whose training error is under this share of the held-out error has all but interpolated.
SATURATED = 0.1


def lam_of_smallest_scale(task: Task, last: Solution, error: float) -> float:
    """The lam at which the smallest column that can still matter would enter, even as noise.

    `last` ends with the path's deepest model so far, and `error` is the least held-out deviance.
    """
    (l1_ratio, standardize, factor, *_), n = task.penalty, task.rows.size
    factors = np.ones(len(last.scales)) if factor is None else factor
    penalised = (last.scales > 0) & (factors > 0) & (factors < np.inf)
    if not penalised.any():
        return np.inf
    scales = np.ones(penalised.sum()) if standardize else last.scales[penalised]
    curvature = task.loss.curvature(task.rows)  # it turns a deviance into the residual's variance
    with np.errstate(divide="ignore"):
        # Noise has a correlation of about 1 / sqrt(n) with the residual.
        past_l1 = scales * np.sqrt(curvature * error / n) / np.float64(l1_ratio)
        past_l2 = curvature * scales**2 / np.float64(1 - l1_ratio)
    lams = np.minimum(past_l1, past_l2) / factors[penalised]
    # Once the n largest columns interpolate y, they leave nothing for smaller ones.
    if len(lams) > n and last.deviance[-1].mean() < SATURATED * error:
        return float(np.partition(lams, -n)[-n])
    return float(lams.min())
