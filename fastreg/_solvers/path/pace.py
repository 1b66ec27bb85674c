"""The steps that a path takes, and how many steps and columns each batch has."""

import bisect
import math
import operator

import numpy as np

from ..._designs import Design
from ..._kernels.gap import STEP
from ..._kernels.workspace import Workspace
from ..._model import Problem
from ..._runtime import Array

# A distant lam is reached through continuation steps no longer than this ratio.
LONGEST_STEP = 0.78
# They serve only as warm starts, so a rough solution will do.
ROUGH_TOL, ROUGH_SWEEPS = 1e-2, 150
# A working set has so many columns for each in the support, and so many besides.
COLUMNS_PER_NONZERO, SPARE_COLUMNS = 3, 280
# Sparse columns are cheap, and their supports grow faster.
SPARE_SPARSE_COLUMNS = 7000
# Up to this many entries, checking every column at every lam is cheaper than screening.
UNSCREENED_ENTRIES = 70_000
# A batch spans this ratio of lam. Longer batches save passes, but outrun their working set.
BATCH_SPAN = 0.32
# Rare words enter with little warning, and a sparse pass costs by the step.
SPARSE_SPAN = 0.7
# The last batch may be this many times as long, which is better than a very short one after it.
LAST_BATCH = 1.6
# These bound the memory of a batch's solutions.
BATCH_STEPS, BATCH_ENTRIES = 100, 1 << 22
# From this support on, a Gram matrix costs more than descent does on well-conditioned columns.
LARGE_SUPPORT = 1000
# They count as such up to this ratio of an eigenvalue to the L2 term.
LEAP_CONDITION = 30


def make_schedule(problem: Problem, first: float, lams: Array, from_first: bool = False) -> Array:
    """A STEP record for each step on the way from `first` through `lams`.

    With `from_first`, the way begins with a continuation step at `first` itself.
    """
    long_steps = np.count_nonzero(lams[1:] < LONGEST_STEP * lams[:-1])
    if not (from_first or long_steps or lams[0] < LONGEST_STEP * first):
        return _steps(lams, True, problem.tol, problem.max_iter)
    above = np.minimum(np.append(first, lams[:-1]), first)
    way, ends = [first] if from_first else [], []
    for upper, lam in zip(above.tolist(), lams.tolist(), strict=True):
        # Sixteen decades down, the penalty is rounding and no step is too long.
        fall = max(lam / upper, 1e-16) if lam < upper else 1.0
        count = max(math.ceil(math.log(fall) / math.log(LONGEST_STEP)), 1)
        way += [upper * fall ** (k / count) for k in range(1, count)] + [lam]
        ends.append(len(way) - 1)
    steps = _steps(way, False, ROUGH_TOL, min(problem.max_iter, ROUGH_SWEEPS))
    for name, value in (("asked", True), ("tol", problem.tol), ("max_sweeps", problem.max_iter)):
        steps[name][ends] = value
    return steps


def _steps(lams: Array | list[float], asked: bool, tol: float, max_sweeps: int) -> Array:
    steps = np.zeros(len(lams), STEP)
    steps["lam"], steps["asked"], steps["tol"], steps["max_sweeps"] = lams, asked, tol, max_sweeps
    return steps


def leap_size(ws: Workspace, l1_ratio: float, lam_max: float, lam: float) -> int:
    """The working set with which descent should go straight to a distant first lam, or 0.

    That pays if many columns will enter and a strong L2 term keeps their system well conditioned.
    If descent is slow nonetheless, it hands over.
    """
    if len(ws.scores) < LARGE_SUPPORT or not 0 < l1_ratio < 1 or lam > lam_max / 2:
        return 0
    violators = ws.scores * lam_max > lam
    if (count := int(np.count_nonzero(violators))) < LARGE_SUPPORT:
        return 0
    norms = ws.norms[violators]
    damping = lam * (1 - l1_ratio) * np.median(ws.l2[violators] / norms**2)
    # The Rayleigh quotient at y, which is large where the columns have much in common.
    eigenvalue = np.sum((ws.products[violators] / norms) ** 2) / (ws.anchor @ ws.anchor)
    return 2 * count if eigenvalue < LEAP_CONDITION * damping else 0


def working_set_size(design: Design, support: int, least: int) -> int:
    n, p = design.shape
    size = COLUMNS_PER_NONZERO * support + SPARE_COLUMNS + min(n // 3, SPARE_COLUMNS)
    if design.sparse:
        size += min(4 * COLUMNS_PER_NONZERO * support, SPARE_SPARSE_COLUMNS)
    size = max(size, least)
    return p if 3 * size >= 2 * p or design.entries <= UNSCREENED_ENTRIES else size


def batch_end(
    design: Design, lams: list[float], first: int, columns: int, complete: bool, active: int
) -> int:
    """Where a batch from lams[first] ends, on so many columns, which may be `complete`: all."""
    length = min(max(BATCH_ENTRIES // (columns + design.shape[0]), 4), BATCH_STEPS)
    end = min(first + length, len(lams))
    span = SPARSE_SPAN if design.sparse and active > 100 else BATCH_SPAN
    if complete or lams[end - 1] >= span**LAST_BATCH * lams[first]:
        return end
    return bisect.bisect(lams, -span * lams[first], first, end, key=operator.neg)
