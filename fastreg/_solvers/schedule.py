"""The steps that a path takes: those asked for, and hidden ones between them."""

import math

import numpy as np

from .._types import Array

# A distant lam is reached through hidden steps no longer than this ratio.
HIDDEN_STEP = 0.78
# They serve only as warm starts, so a rough solution will do.
HIDDEN_TOL, HIDDEN_SWEEPS = 1e-2, 150


def with_hidden_steps(first: float, lams: Array) -> tuple[Array, Array]:
    """The way from `first` through `lams`, and which of its steps were asked for."""
    above = np.minimum(np.concatenate([[first], lams[:-1]]), first)
    if not np.count_nonzero(lams < HIDDEN_STEP * above):
        return lams, np.ones(len(lams), bool)
    schedule, asked = [], []
    for upper, lam in zip(above.tolist(), lams.tolist(), strict=True):
        # Sixteen decades down, the penalty is rounding and no step is too long.
        fall = max(lam / upper, 1e-16) if lam < upper else 1.0
        steps = max(math.ceil(math.log(fall) / math.log(HIDDEN_STEP)), 1)
        schedule += [upper * fall ** (k / steps) for k in range(1, steps)] + [lam]
        asked += [False] * (steps - 1) + [True]
    return np.array(schedule), np.array(asked)
