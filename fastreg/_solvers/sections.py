"""Giving each thread work of its own: a team of tasks, or a section of a lone path's grid.

The cut is made on one thread too: within `tol`, a large support's solution depends on its start.
"""

import numpy as np

from .._designs import DenseDesign, Design
from .._kernels.active_set import EXACT_SUPPORT
from .._model import Likelihood, Task
from .._runtime import Array, thread_count

# A path is cut from this size of X and length of grid on.
SPARSE_ENTRIES, DENSE_ENTRIES, STEPS = 100_000, 500_000, 32
# With a likelihood or groups it is also cut if its last support, made dense, could be this large.
SUPPORT_ENTRIES = 50_000
# Beyond these sizes a dense path is mostly passes over X, which use all threads anyway.
LARGEST_OF_LIKELIHOOD, LARGEST_OF_DUAL = 3e6, 1e7
# With so many rows a column there are few passes. Each section may then copy X, up to this size.
TALL, LARGEST_TALL = 3, 3e7
# Up to this L1 share, most steps are the dual solver's, whose work for each lam the threads share.
LITTLE_L1 = 0.1
# The late steps cost the most, so the first section has this share of them.
FIRST_BY_DESCENT, FIRST_OF_DUAL, FIRST_OF_LIKELIHOOD = 0.85, 0.74, 0.62
# With groups it is more if there are many rows, as the matrices then outweigh all else.
FIRST_OF_GROUPS, MANY_ROWS = (0.7, 0.82), 1600
# A path of groups is cut from this many entries of X for all outputs on.
LEAST_OF_GROUPS = 100_000
# Between these sizes of a dense X, shared passes gain less than waiting for each other costs.
LEAST_OF_TEAMS, LARGEST_OF_TEAMS = 1e5, 1e7


def count_teams(design: Design, tasks: int) -> int:
    """Only the tasks of one team share their passes over X. A sparse pass costs by the vector."""
    if design.sparse:
        return tasks
    middling = LEAST_OF_TEAMS < design.entries < LARGEST_OF_TEAMS
    in_memory = isinstance(design, DenseDesign)
    return thread_count() if middling and in_memory and tasks >= thread_count() else 1


def gains_by_sections(design: Design, task: Task) -> bool:
    if len(task.grid) < STEPS or task.max_nonzero is not None:
        return False
    (n, p), outputs = design.shape, len(task.loss.Y)
    has_much_to_solve = n * min(n, p) * outputs > SUPPORT_ENTRIES
    if task.penalty.is_grouped(outputs):
        enough = has_much_to_solve or design.entries * outputs > LEAST_OF_GROUPS
        return enough and design.entries < LARGEST_OF_DUAL
    if isinstance(task.loss, Likelihood):
        enough = has_much_to_solve or design.entries * outputs > DENSE_ENTRIES
        most = LARGEST_TALL if n >= TALL * p else LARGEST_OF_LIKELIHOOD
        return (enough and design.entries < most) or _is_large_sparse(design)
    if design.sparse:
        return _is_large_sparse(design) and design.entries > SPARSE_ENTRIES
    middling = DENSE_ENTRIES < design.entries < LARGEST_OF_DUAL
    return n < p and middling and 0 < task.penalty.l1_ratio <= LITTLE_L1


def sections(design: Design, task: Task, lams: Array) -> list[Array]:
    """Mostly an early range and a late one, which is reached by cheap continuation steps."""
    share = FIRST_BY_DESCENT if design.sparse else FIRST_OF_DUAL
    if task.penalty.is_grouped(len(task.loss.Y)):
        share = np.interp(design.shape[0] * len(task.loss.Y), (0, MANY_ROWS), FIRST_OF_GROUPS)
    elif isinstance(task.loss, Likelihood):
        if _is_large_sparse(design):  # reweighting takes hardly longer for a step twice as long
            return [lams[::2].copy(), lams[1::2].copy()]
        share = FIRST_OF_LIKELIHOOD
    return np.split(lams, [int(share * len(lams))])


def _is_large_sparse(design: Design) -> bool:
    return design.sparse and min(design.shape) > EXACT_SUPPORT
