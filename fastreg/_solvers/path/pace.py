"""How many columns and how many values of lam a batch takes."""

import bisect
import operator

import numpy as np

from ..._designs import Design
from ..._kernels.workspace import Workspace

# A working set has so many columns for each in the support, and so many besides.
COLUMNS_PER_NONZERO, SPARE_COLUMNS = 3, 280
# Sparse columns are cheap, and their supports grow faster.
SPARE_SPARSE_COLUMNS = 4000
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
