"""Cutting a lone path's grid in two, so that a second thread has work.

The cut is made on one thread too: within `tol`, a large support's solution depends on its start.
"""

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


def gains_by_sections(design: Design, task: Task) -> bool:
    if len(task.grid) < STEPS or task.max_nonzero is not None:
        return False
    if isinstance(task.loss, Likelihood):
        middling = DENSE_ENTRIES / len(task.loss.Y) < design.entries < MOSTLY_PASSES
        return middling or _is_large_sparse(design)
    return _is_large_sparse(design) and design.entries > SPARSE_ENTRIES


def sections(design: Design, task: Task, lams: Array) -> list[Array]:
    if not isinstance(task.loss, Likelihood):  # descent keeps no factor, so it can start anywhere
        return np.split(lams, [int(FIRST_BY_DESCENT * len(lams))])
    if _is_large_sparse(design):  # reweighting takes hardly longer for a step of twice the length
        return [lams[::2].copy(), lams[1::2].copy()]
    # The continuation steps that lead to the second section take few Newton steps.
    return np.split(lams, [int(FIRST_OF_LIKELIHOOD * len(lams))])


def _is_large_sparse(design: Design) -> bool:
    return design.sparse and min(design.shape) > EXACT_SUPPORT
