"""Cutting a lone path's grid in two, so that a second thread has work.

One thread takes the same sections: within `tol`, a large support's solution depends on its start.
"""

from collections.abc import Callable

import numpy as np

from .._designs import Design
from .._kernels.active_set import EXACT_SUPPORT
from .._model import Likelihood, Task
from .._runtime import Array

# A path is cut from this size of X and length of grid on.
SPARSE_ENTRIES, DENSE_ENTRIES, STEPS = 100_000, 600_000, 32
# Beyond this size a dense path is mostly passes over X, which use all threads anyway.
MOSTLY_PASSES = 3e6
# The late steps cost the most, so the first section has this share of them.
FIRST_BY_DESCENT, FIRST_OF_LIKELIHOOD = 0.85, 0.62


def sectioning(design: Design, task: Task) -> Callable[[Array], list[Array]] | None:
    """What cuts this task's values of lam, or None if that would not gain."""
    if len(task.grid) < STEPS or task.max_nonzero is not None:
        return None
    likelihood, large = isinstance(task.loss, Likelihood), min(design.shape) > EXACT_SUPPORT
    if likelihood and design.sparse and large:
        # Reweighting takes hardly longer for a step of twice the length.
        return lambda lams: [lams[::2].copy(), lams[1::2].copy()]
    if design.sparse and large and design.entries > SPARSE_ENTRIES:
        # Descent keeps no factor, so it can start far down the path.
        return lambda lams: np.split(lams, [int(FIRST_BY_DESCENT * len(lams))])
    if likelihood and DENSE_ENTRIES / len(task.loss.Y) < design.entries < MOSTLY_PASSES:
        # The continuation steps to the second section need few of the Newton steps.
        return lambda lams: np.split(lams, [int(FIRST_OF_LIKELIHOOD * len(lams))])
    return None
