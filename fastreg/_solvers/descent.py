"""Accelerated descent on the residual: linear in time and memory, whatever the support."""

from typing import Any

import numpy as np

from .._kernels.active_set import EXACT_SUPPORT, WORK_BUDGET
from .._kernels.descent import DEPTH, accelerated_cycles, project_dual
from .._kernels.gap import Batch
from .._runtime import checkpoint
from .._types import Array
from .balance import Balance
from .stepwise import StepwiseSolver
from .subproblem import Subproblem
from .trail import Point, Trail

# Zero coefficients whose gradient is expected within this share of the threshold are cycled too.
NEAR = 0.975
# Rounds that one balance serves. Renewing it costs about three cycles.
RENEWAL = 3
# The share of `tol` that the dual constraints may be exceeded by, before rescaling.
MARGIN = 0.2
# After this many cycles at one lam, compare with a factorisation, at this many of its
# multiply-adds for each stored entry visited.
PATIENCE, ENTRY_COST, FACTORINGS = 200, 20, 0.3


class DescentSolver(StepwiseSolver):
    """Gives up where a direct method is faster, if its matrix has at most `largest_factor` rows."""

    def __init__(self, n: int, largest_factor: int, by_rows: bool) -> None:
        self._largest_factor, self._by_rows = largest_factor, by_rows
        self._trail, self._balance = Trail(), Balance(n)
        self._effort = 0.5  # the cycles' error over the gap wanted, as has lately sufficed

    def begin(self, sub: Subproblem) -> None:
        super().begin(sub)
        self._lengths, self._l1 = self.columns["length"].copy(), self.columns["l1"].copy()
        self._lasso = not self.columns["l2"].any()
        self._trail.carry_to(sub)

    def restart(self) -> None:
        self._trail = Trail()

    def solve(self, sub: Subproblem, batch: Batch) -> bool:
        self.columns, self.too_slow = sub.columns, False
        if batch.steps[sub.done]["asked"] and self._is_small():
            return False
        suited = super().solve(sub, batch)
        self._balance.renew(sub)  # the next batch numbers its candidates anew
        return suited

    def solve_step(self, sub: Subproblem, step: Any) -> bool:
        lam, tol = float(step["lam"]), float(step["tol"])
        sweeps = int(step["max_sweeps"] - step["sweeps"])
        _, coefs, gradient, held, residual = self._trail.predict(sub, lam)
        balance, wanted = self._balance, np.zeros(len(coefs), bool)
        self._trial_effort, self._attempts, used, best = self._effort, 0, 0, np.inf
        while True:
            if balance.age >= RENEWAL:
                balance.renew(sub)
            wanted |= (coefs != 0) | (np.abs(gradient) > NEAR * lam * self._l1)
            balance.include(sub, wanted)
            allowed = tol * (residual @ residual / 2 + lam * (np.abs(coefs) @ self._l1))
            entries = int(self._lengths[balance.cycled].sum()) + len(held)
            most = min(max(int(WORK_BUDGET / entries / 4), 2 * DEPTH), PATIENCE, sweeps - used)
            start = balance.residual(residual, held)
            cycles, held, dual = self._descend(coefs, start, lam, tol, allowed, most)
            used += cycles
            step["sweeps"] += cycles
            sub.move_to(coefs)
            gap, gradient, residual = self.measure_gap(sub, lam, dual), sub.gradient, sub.residual
            self.too_slow = self._is_slow(len(held), used, entries)
            if self.too_slow or (step["asked"] and self._is_small()):
                return False
            if gap <= tol:
                self._effort = min(max(self._trial_effort * 1.15, 0.05), 10.0)
            if gap <= tol or used >= sweeps or (self._trial_effort * tol < 1e-20 and gap >= best):
                self._trail.add(Point(lam, coefs, gradient.copy(), held, residual.copy()))
                return True
            best, outside = min(best, gap), np.abs(gradient) > lam * self._l1
            outside[balance.cycled] = False
            misses = residual - held
            if mispredicted := misses @ misses > allowed:
                balance.relax(misses)
            if cycles < most and not (self._attempts < 8 and (mispredicted or outside.any())):
                self._trial_effort *= 0.5

    def _descend(
        self, coefs: Array, start: Array, lam: float, tol: float, allowed: float, most: int
    ) -> tuple[int, Array, Array]:
        """Improve `coefs` on the balanced problem, until its gap should be within `allowed`.

        Returns the cycles taken, the weighted residual, and a feasible dual point near that.
        """
        packed, cycled, scale = self._balance.packed, self._balance.cycled, self._balance.scale
        iterates, residuals = np.empty((DEPTH + 2, len(cycled))), np.empty((DEPTH + 2, len(start)))
        iterates[0], residuals[0], cycles = coefs[cycled], start, 0
        scratch = np.empty((DEPTH + 1, len(cycled))), np.empty((DEPTH + 1, DEPTH))
        while True:
            error = self._trial_effort * allowed
            cycles += accelerated_cycles(
                packed, lam, error, most - cycles, iterates, residuals, *scratch
            )
            checkpoint()
            dual = residuals[0].copy()
            gap = project_dual(packed, iterates[0], lam, MARGIN * tol, dual) if self._lasso else 0.0
            self._attempts += 1
            if gap <= allowed or cycles >= most or self._attempts % 4 == 0:
                coefs[cycled] = iterates[0]
                return cycles, residuals[0] * scale, dual * scale
            self._trial_effort *= 0.5

    def _support(self) -> int:
        return int(np.count_nonzero(self.columns["coef"] != 0))

    def _is_small(self) -> bool:
        """Whether the support is one of those that must be solved exactly."""
        return self._support() <= EXACT_SUPPORT

    def _is_slow(self, n: int, cycles: int, entries: int) -> bool:
        side = min(self._support(), n) if self._by_rows else self._support()
        costly = cycles >= PATIENCE and cycles * entries * ENTRY_COST > FACTORINGS * side**3
        return costly and side <= self._largest_factor
