"""The steps that a path takes, and how many steps and columns each batch has."""

import bisect
import math
import operator
from typing import NamedTuple

import numpy as np

from ..._designs import Design
from ..._kernels.active_set import EXACT_SUPPORT
from ..._kernels.gap import STEP
from ..._kernels.workspace import Workspace
from ..._model import Likelihood, Problem
from ..._runtime import Array
from ..standard_form import StandardForm

# A distant lam is reached through continuation steps no longer than this ratio.
LONGEST_STEP = 0.78
# They serve only as warm starts, so a rough solution will do.
ROUGH_TOL, ROUGH_SWEEPS = 1e-2, 150
# A working set has so many columns for each in the support, and so many besides.
COLUMNS_PER_NONZERO, SPARE_COLUMNS = 3, 280
# Sparse columns are cheap, and their supports grow faster. A likelihood rescales them all.
SPARE_SPARSE_COLUMNS, SPARE_REWEIGHTED = 7000, 1000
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
# They count as such up to this condition number.
LEAP_CONDITION = 30


def make_schedule(
    problem: Problem,
    first: float,
    lams: Array,
    from_first: bool = False,
    longest: float = LONGEST_STEP,
) -> Array:
    """A STEP record for each step on the way from `first` through `lams`.

    With `from_first`, the way begins with a continuation step at `first` itself.
    """
    long_steps = np.count_nonzero(lams[1:] < longest * lams[:-1])
    if not (from_first or long_steps or lams[0] < longest * first):
        return _steps(lams, True, problem.tol, problem.max_iter)
    above = np.minimum(np.append(first, lams[:-1]), first)
    way, ends = [first] if from_first else [], []
    for upper, lam in zip(above.tolist(), lams.tolist(), strict=True):
        # Sixteen decades down, the penalty is rounding and no step is too long.
        fall = max(lam / upper, 1e-16) if lam < upper else 1.0
        count = max(math.ceil(math.log(fall) / math.log(longest)), 1)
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


class Approach(NamedTuple):
    """How a path gets to a distant first lam."""

    support: int  # a guess at its size there
    leaps: bool  # it goes straight there, without continuation steps
    by_descent: bool
    well_conditioned: bool = False


def plan_approach(
    design: Design, ws: Workspace, l1_ratio: float, lam_max: float, lam: float
) -> Approach:
    """Judged by the columns that violate `lam` at the start.

    Continuation pays where there are too many of them for the rows to tell apart.
    """
    (n, p), share = design.shape, lam / lam_max if lam_max and l1_ratio else 0.0
    violators = (ws.scores > share).nonzero()[0]
    count, norms = len(violators), ws.norms[violators]
    # The Rayleigh quotient at y, which is large where the columns have much in common.
    correlations = ws.products[violators] / norms
    largest = correlations.dot(correlations) / (ws.anchor.dot(ws.anchor) or 1.0)
    # Of columns that move together only a few enter, until a small lam tells them apart.
    support, leaps = int(count / max(largest * share * l1_ratio, 1.0)), 2 * count <= n or p <= n
    if count < (EXACT_SUPPORT if design.sparse else LARGE_SUPPORT) or n <= EXACT_SUPPORT:
        return Approach(support, leaps, False)
    # The least eigenvalue, if the columns are independent.
    least = max(1 - math.sqrt(count / n), 0.0) ** 2
    least += lam * (1 - l1_ratio) * float(np.median(ws.l2[violators] / norms**2))
    easy = bool(largest < LEAP_CONDITION * least)
    return Approach(support, leaps or easy, easy or design.sparse, easy)


def work_of_path(entries: float, lams: int) -> float:
    """Roughly, in multiply-adds, on a working set of so many entries."""
    return entries * (lams + 15)


def working_set_size(
    design: Design, form: StandardForm, support: int, least: int, steps: int, breadth: float
) -> int:
    """For a path with so many `steps` to go, from this support."""
    n, p = design.shape[0], form.n_coefs
    spare = int(breadth * (SPARE_COLUMNS + min(n // 3, SPARE_COLUMNS)))
    size = COLUMNS_PER_NONZERO * support + (spare if steps > 1 else min(spare, 8 + p // 16))
    if design.sparse:
        spare = SPARE_REWEIGHTED if isinstance(form.task.loss, Likelihood) else SPARE_SPARSE_COLUMNS
        size += min(4 * COLUMNS_PER_NONZERO * support, spare)
    size, copies = max(size, least), form.outputs if isinstance(form.task.loss, Likelihood) else 1
    return p if 3 * size >= 2 * p or copies * design.entries <= UNSCREENED_ENTRIES else size


def batch_end(
    design: Design, lams: list[float], first: int, breadth: int, complete: bool, active: int
) -> int:
    """Where a batch from lams[first] ends, if a step stores `breadth` values.

    A `complete` working set has all columns.
    """
    length = min(max(BATCH_ENTRIES // breadth, 4), BATCH_STEPS)
    end = min(first + length, len(lams))
    span = SPARSE_SPAN if design.sparse and active > 100 else BATCH_SPAN
    if complete or lams[end - 1] >= span**LAST_BATCH * lams[first]:
        return end
    return bisect.bisect(lams, -span * lams[first], first, end, key=operator.neg)
