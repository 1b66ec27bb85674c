"""The memory of the covariance solver, whose mathematics is in `_kernels.active_set`."""

from collections.abc import Callable

import numpy as np

from ..._kernels.active_set import (
    FINISHED,
    GRAM_FULL,
    PAUSED,
    RESUME,
    STATE,
    ActiveSet,
    solve_batch,
)
from ..._kernels.block import Block
from ..._kernels.cholesky import FACTOR, JITTER
from ..._kernels.cox import LANES, CoxHessian, CoxPoint
from ..._kernels.gap import Batch, rounding_level
from ..._kernels.gram import LINK, SparseScratch
from ..._kernels.hessian import RowHessian
from ..._kernels.losses import FrozenLoss, Point
from ..._runtime import checkpoint, factoring, require_memory
from .subproblem import Subproblem, enlarged, padded

# When the Gram matrix runs out of rows, it grows by this factor and this many more.
GROWTH, EXTRA_ROWS = 1.3, 120
# Past this side it grows so many times further, up to n rows, as copying it then takes long.
LARGE_SIDE, LARGE_GROWTH = 1500, 2
# Entries of the sparse columns that join it together. More would not stay in cache.
LINKS = 80_000
# The pauses from which a solve counts as long.
SLOW = 8


class CovarianceSolver:
    """Keeps its Gram matrix and factor from batch to batch, up to a support of `max_support`.

    `point` is given for a likelihood.
    """

    _gram = _upper = np.empty((0, 0))
    _order = np.empty(0, np.int64)

    def __init__(self, n: int, max_support: int, has_l2: bool, point: Point | None = None) -> None:
        self._state, self._likely_most = np.zeros(1, STATE), min(n, max_support)
        self._state["max_support"], self._state["rounding"] = max_support, rounding_level(n)
        # A lam of 0 marks a factor that never goes stale.
        self._factor = np.array([(0, 0, np.inf if has_l2 else 0.0, JITTER)], FACTOR)
        self._loss = None if point is None else frozen_loss(point)

    def solve(self, sub: Subproblem, batch: Batch, if_slow: Callable | None = None) -> bool:
        """`if_slow(sub)` is called each time that a long solve has doubled its work."""
        count, first, pauses = len(sub.columns), sub.done, 0
        steps, earlier = np.empty(count), np.empty(count)
        scratch = None if sub.rows is None else sparse_scratch(len(sub.block.root))
        status = PAUSED if len(self._order) else GRAM_FULL
        while status in (PAUSED, GRAM_FULL):
            if status == GRAM_FULL:
                self._grow(count)
            length = max(count, len(self._order))
            active = ActiveSet(
                self._state, self._factor, sub.columns, sub.gradient, earlier, sub.residual,
                sub.gram, self._gram, self._upper, self._order, steps,
                np.empty((3, length)), np.empty(length, np.int64), scratch,
            )  # fmt: skip
            side = max(3 * len(self._order) // 4, 0 if sub.sparse else min(len(sub.y), count))
            loss = self._loss and with_room(self._loss, sub, len(self._order))
            with factoring(side):
                status = solve_batch(sub.block, sub.rows, active, loss, batch, sub.y, first)
            first = RESUME
            checkpoint()
            pauses += status == PAUSED
            if if_slow and status == PAUSED and pauses >= SLOW and pauses.bit_count() == 1:
                if_slow(sub)
        sub.done = self._state["done"].item()
        return status == FINISHED

    def keep(self, sub: Subproblem) -> int:
        return self._state["n_active"].item()

    def _grow(self, working_set: int) -> None:
        n_active, size = self._state["n_active"].item(), self._factor["size"].item()
        needed = GROWTH * max(len(self._order), self._state["wanted"].item()) + EXTRA_ROWS
        if len(self._order) > LARGE_SIDE:
            needed = max(needed, min(LARGE_GROWTH * needed, self._likely_most))
        capacity = padded(min(needed, working_set + 16))
        require_memory(2 * capacity**2, f"A support of {n_active:,} columns")
        self._gram = enlarged(self._gram, n_active, capacity)
        self._upper = enlarged(self._upper, size, capacity)
        self._order = enlarged(self._order, size, capacity)


def sparse_scratch(n: int) -> SparseScratch:
    return SparseScratch(np.zeros(n), np.zeros(n, np.uint32), np.empty(LINKS, LINK))


def frozen_loss(point: Point) -> FrozenLoss:
    """The arrays that last from batch to batch."""
    move, trial, within, between = np.empty((4, len(point.y)))
    none = np.empty(0)
    if not isinstance(point, CoxPoint):
        unsized = RowHessian(
            within, between, np.empty(len(point.root)), Block(none, none, none), none
        )
        return FrozenLoss(point, unsized, move, trial, none)
    lanes = np.empty(LANES * len(point.flows)), np.empty(LANES * len(point.shares))
    hessian = CoxHessian(np.empty_like(point.shares), np.empty(len(point.shares)), *lanes)
    return FrozenLoss(point, hessian, move, trial, none)


def with_room(loss: FrozenLoss, sub: Subproblem, capacity: int) -> FrozenLoss:
    """For this many active columns."""
    hessian, block = loss.hessian, sub.block
    if isinstance(hessian, RowHessian):
        room = len(block.values) if sub.sparse else capacity * len(block.root)
        cross = np.empty((capacity if len(sub.y) > len(block.root) else 0,) * 2)
        hessian = hessian._replace(scaled=block._replace(values=np.empty(room)), cross=cross)
    return loss._replace(hessian=hessian, start=np.empty(capacity))
