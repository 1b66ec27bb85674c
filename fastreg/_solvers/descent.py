"""Accelerated descent on the residual: linear in time and memory, whatever the support.

In text, a few long documents dominate many columns, which makes those columns nearly parallel and
descent slow. So each step solves a *balanced* problem, in which row i has weight d_i <= 1 and the
missing share 1 - d_i of its residual is held at a predicted value. Its weighted residual is a dual
point of the true problem, and the true gap says when the prediction was good enough.
"""

from typing import NamedTuple

import numpy as np

from .._kernels.active_set import EXACT_SUPPORT, WORK_BUDGET
from .._kernels.block import Block
from .._kernels.descent import DEPTH, PACKED, accelerated_cycles, pack, project_dual
from .._runtime import checkpoint
from .._types import Array
from .stepwise import StepwiseSolver
from .subproblem import Subproblem

# Zero coefficients whose gradient is expected within this share of the threshold are cycled too.
NEAR = 0.985
# Rows are weighted down, at most to the floor, until none has more than this total leverage.
LEVERAGE, WEIGHT_FLOOR = 1.0, 0.003
# Weights short of full balance: the smaller they are, the more rests on the prediction.
DAMPING = 0.75
# The share of `tol` that the dual constraints may be exceeded by, before rescaling.
MARGIN = 0.2
# After this many cycles at one lam, compare with a factorisation, at this many of its
# multiply-adds for each stored entry visited.
PATIENCE, ENTRY_COST, FACTORINGS = 200, 20, 0.3


class Point(NamedTuple):
    lam: float
    coefs: Array
    gradient: Array
    dual: Array


class DescentSolver(StepwiseSolver):
    """Gives up where a direct method is faster, if its matrix has at most `largest_factor` rows."""

    def __init__(self, largest_factor: int, by_rows: bool) -> None:
        self._largest_factor, self._by_rows = largest_factor, by_rows
        self._weights: Array | None = None
        self._history: list[Point] = []
        self._ids = np.zeros(0, np.int64)
        self._effort = 0.5  # the cycles' error over the gap wanted, as has lately sufficed

    def begin(self, sub: Subproblem) -> None:
        super().begin(sub)
        self._lengths, self._l1, self._lower, self._upper = (
            self.columns[name].copy() for name in ("length", "l1", "lower", "upper")
        )
        # Columns of equal length in a row let the processor predict the end of each loop.
        self._by_length = np.argsort(self._lengths, kind="stable")
        self._lasso = not self.columns["l2"].any()
        self._history = [self._carried(sub, point) for point in self._history]
        self._ids = self.columns["id"].copy()

    def _carried(self, sub: Subproblem, point: Point) -> Point:
        """A solution from the last batch, on this one's candidates."""
        coefs = np.zeros(max(self._ids.max(), self.columns["id"].max()) + 1)
        coefs[self._ids] = point.coefs
        sub.correlate(point.dual)
        return point._replace(coefs=coefs[self.columns["id"]], gradient=sub.gradient.copy())

    def restart(self) -> None:
        self._history = []

    def solve_step(self, sub: Subproblem, lam: float, tol: float, sweeps: int) -> tuple[bool, int]:
        _, coefs, gradient, held = self._predict(sub, lam)
        used, attempts, best, cycled = 0, 0, np.inf, np.zeros(len(coefs), bool)
        effort, margin = self._effort, MARGIN * tol
        while True:
            cycled |= (coefs != 0) | (np.abs(gradient) > NEAR * lam * self._l1)
            active = self._by_length[cycled[self._by_length]]
            block, columns, scale = self._balance(sub, active, lam)
            iterates = np.empty((DEPTH + 2, len(active)))
            residuals = np.empty((DEPTH + 2, len(scale)))
            start = scale * (sub.residual - held) + held / scale
            residuals[0] = start - sub.centered * (start @ block.root) * block.root
            iterates[0] = coefs[active]
            scratch = np.empty((DEPTH + 1, len(active))), np.empty((DEPTH + 1, DEPTH))
            objective = sub.residual @ sub.residual / 2 + lam * np.abs(coefs) @ self._l1
            entries = len(block.values) + len(scale)
            while True:
                most = min(sweeps - used, max(int(WORK_BUDGET / entries / 4), 2 * DEPTH), PATIENCE)
                allowed = effort * tol * objective
                used += (cycles := accelerated_cycles(
                    block, columns, lam, allowed, most, iterates, residuals, *scratch
                ))  # fmt: skip
                checkpoint()
                dual, expected = residuals[0].copy(), 0.0
                if self._lasso:
                    expected = project_dual(block, columns, iterates[0], lam, margin, dual)
                attempts += 1
                if expected <= tol * objective or cycles == most or attempts % 4 == 0:
                    break
                effort *= 0.5
            coefs[active], held = iterates[0], residuals[0] * scale
            sub.move_to(coefs)
            gap, gradient = self.measure_gap(sub, lam, dual * scale), sub.gradient
            if self._direct_is_faster(int(np.count_nonzero(coefs)), len(scale), used, entries):
                return False, used
            if gap <= tol or used >= sweeps or (effort * tol < 1e-20 and gap >= best):
                if gap <= tol:
                    self._effort = min(max(effort * 1.15, 0.05), 10.0)
                self._history = [*self._history[-1:], Point(lam, coefs, gradient.copy(), held)]
                return True, used
            best, outside = min(best, gap), (np.abs(gradient) > lam * self._l1) & ~cycled
            misses = (sub.residual - held) ** 2
            if mispredicted := misses.sum() > tol * objective:
                self._weights = np.where(misses > misses.mean(), np.sqrt(scale), scale**2)
            if cycles < most and not (attempts < 8 and (mispredicted or outside.any())):
                effort *= 0.5

    def _direct_is_faster(self, support: int, n: int, cycles: int, entries: int) -> bool:
        side = min(support, n) if self._by_rows else support
        if side > self._largest_factor:
            return False
        slow = cycles >= PATIENCE and cycles * entries * ENTRY_COST > FACTORINGS * side**3
        return slow or support < 0.8 * EXACT_SUPPORT

    def _balance(self, sub: Subproblem, active: Array, lam: float) -> tuple[Block, Array, Array]:
        """Pack the active columns under the present row weights, and then improve those."""
        n, entries = len(sub.residual), int(self._lengths[active].sum())
        weights = np.ones(n) if self._weights is None else self._weights
        scale, leverage = np.sqrt(weights), np.zeros(n)
        root = scale * sub.block.root
        block = Block(np.empty(entries), np.empty(entries, np.uint32), root / np.sqrt(root @ root))
        columns = np.empty(len(active), PACKED)
        pack(sub.block, sub.columns, active, scale, sub.centered, lam, block, columns, leverage)
        most = LEVERAGE * max(1.0, len(active) / max(int(np.count_nonzero(leverage)), 1))
        self._weights = np.clip(most * weights / (leverage + 1e-300), WEIGHT_FLOOR, 1.0) ** DAMPING
        return block, columns, scale

    def _predict(self, sub: Subproblem, lam: float) -> Point:
        """Move along the line through the last two solutions."""
        if len(self._history) < 2:
            return Point(lam, self.columns["coef"].copy(), sub.gradient, sub.residual.copy())
        before, last = self._history
        ahead = min((last.lam - lam) / (before.lam - last.lam), 2.0) if before.lam > last.lam else 0
        coefs, gradient, dual = (
            new + ahead * (new - old) for old, new in zip(before[1:], last[1:], strict=True)
        )
        coefs = np.clip(coefs * (coefs * last.coefs > 0), self._lower, self._upper)
        sub.move_to(coefs)
        return Point(lam, coefs, gradient, dual)
