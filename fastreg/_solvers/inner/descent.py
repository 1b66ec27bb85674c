"""Accelerated descent on the residual: linear in time and memory, whatever the support."""

from typing import Any

import numpy as np

from ..._kernels.active_set import EXACT_SUPPORT, WORK_BUDGET
from ..._kernels.descent import DEPTH, accelerated_cycles, project_dual
from ..._kernels.gap import Batch
from ..._runtime import Array, checkpoint
from .preconditioner import Preconditioner
from .predictor import PathPoint, Predictor
from .stepwise import StepwiseSolver
from .subproblem import Subproblem
from .subspace import Subspace

# Zero coefficients whose gradient is expected within this share of the threshold are cycled too.
NEAR = 0.975
# Without two earlier solutions to extrapolate, the missing columns are sought after so many cycles.
SCOUTING = 5
# Rounds that one preconditioner serves. Renewing it costs about three cycles.
RENEWAL = 3
# The share of `tol` that the dual constraints may be exceeded by, before rescaling.
MARGIN = 0.2
# The true gap is measured at least after every so many attempts. For the first few, a wrong
# prediction or a missing column is blamed for a large one, and not the cycles.
CHECKED_ATTEMPTS, EXCUSES = 4, 8
# After a success, the error that cycles may leave grows by this factor, within these limits.
LOOSENING, LEAST_SHARE, MOST_SHARE = 1.15, 0.3, 10.0
# Errors this far below the objective are rounding: more cycles cannot help.
HOPELESS = 1e-20
# After every so many cycles at one lam, this many columns of each kind are suspected of slowing it.
CRAWL, CRAWLERS, MOST_PINNED = 150, 8, 64
# After this many cycles at one lam, compare with a factorisation, at this many of its
# multiply-adds for each stored entry visited.
PATIENCE, ENTRY_COST, FACTORINGS = 200, 20, 0.3


class Effort:
    """The error that cycles may leave, over the gap wanted. It adapts to what has sufficed."""

    def __init__(self) -> None:
        self._usual = 0.5
        self.begin_step()

    def begin_step(self) -> None:
        self.share, self.attempts = self._usual, 0

    def tighten(self) -> None:
        self.share *= 0.5

    def sufficed(self) -> None:
        self._usual = min(max(LOOSENING * self.share, LEAST_SHARE), MOST_SHARE)


class DescentSolver(StepwiseSolver):
    """Gives up on a support that must be solved exactly, and where a direct method is faster."""

    _forgets = False

    def __init__(self, n: int, largest_factor: int, by_rows: bool, deflates: bool) -> None:
        self._largest_factor, self._by_rows = largest_factor, by_rows
        self._predictor, self._effort = Predictor(), Effort()
        self._metric = Preconditioner(n, deflates)
        self._crawlers = np.zeros(0, np.int64)  # columns of X that may need subspace correction

    def forget_solutions(self) -> None:
        self._predictor, self._forgets = Predictor(), True

    def begin(self, sub: Subproblem) -> None:
        super().begin(sub)
        self._lengths, self._l1 = self.columns["length"].copy(), self.columns["l1"].copy()
        self._lasso = not self.columns["l2"].any()
        self._predictor.carry_to(sub)
        if sub.sparse and self._forgets:  # damping needs a predicted residual, which these lack
            self._metric = Preconditioner(len(sub.y), deflates=False, balances=False)
        if self._crawlers.size:
            self._pin(self._crawlers[:0])

    def solve(self, sub: Subproblem, batch: Batch) -> bool:
        self.too_slow, support = False, np.count_nonzero(sub.columns["coef"])
        if batch.steps[sub.done]["asked"] and support <= EXACT_SUPPORT:
            return False
        suited = super().solve(sub, batch)
        self._metric.renew(sub)  # the next batch numbers its columns anew
        return suited

    def solve_step(self, sub: Subproblem, step: Any) -> bool:
        lam, tol = float(step["lam"]), float(step["tol"])
        sweeps = int(step["max_sweeps"] - step["sweeps"])
        _, coefs, gradient, held, residual = self._predictor.predict(sub, lam)
        metric, wanted = self._metric, np.zeros(len(coefs), bool)
        effort, used, best = self._effort, 0, np.inf
        effort.begin_step()
        while True:
            if metric.age >= RENEWAL:
                metric.renew(sub)
            wanted |= (coefs != 0) | (np.abs(gradient) > NEAR * lam * self._l1)
            span = self._free_columns(sub, self._pinned)
            metric.include(sub, wanted, Subspace.among(self._free, span))
            allowed = tol * (residual @ residual / 2 + lam * (np.abs(coefs) @ self._l1))
            entries = int(self._lengths[metric.cycled].sum()) + len(held)
            most = min(max(int(WORK_BUDGET / entries / 4), 2 * DEPTH), PATIENCE)
            most = min(most, (sweeps - used + 1) // 2)  # so that another method can have a turn
            scouts = not (used or self._predictor.has_line) and most >= SCOUTING
            most = SCOUTING if scouts else most
            start = metric.residual(residual, held)
            before = coefs
            cycles, coefs, held, dual = self._descend(
                before, start, lam, tol, allowed, most, scouts
            )
            used += cycles
            step["sweeps"] += cycles
            sub.move_to(coefs)
            gap, gradient, residual = self.measure_gap(sub, lam, dual), sub.gradient, sub.residual
            support = int(np.count_nonzero(coefs != 0))
            side = min(support, len(held)) if self._by_rows else support
            self.too_slow = self._is_slow(sub, side, used, entries, sweeps)
            if self.too_slow or (step["asked"] and support <= EXACT_SUPPORT):
                return False
            if gap <= tol:
                effort.sufficed()
            if gap <= tol or used >= sweeps or (effort.share * tol < HOPELESS and gap >= best):
                self._predictor.add(PathPoint(lam, coefs, gradient.copy(), held, residual.copy()))
                return True
            if used // CRAWL > (used - cycles) // CRAWL:
                self._pin(self._likely_crawlers(coefs - before))
            best, outside = min(best, gap), np.abs(gradient) > lam * self._l1
            outside[metric.cycled] = False
            misses = residual - held
            if mispredicted := misses @ misses > allowed:
                metric.relax(misses)
            excused = effort.attempts < EXCUSES and (mispredicted or outside.any())
            if cycles < most and not excused:
                effort.tighten()

    def _pin(self, crawlers: Array) -> None:
        self._crawlers = np.append(crawlers, self._crawlers)[:MOST_PINNED]
        pinned = np.isin(self.columns["id"], self._crawlers).nonzero()[0]
        self._pinned = np.union1d(pinned, self._unpenalised)

    def _likely_crawlers(self, moves: Array) -> Array:
        """The columns in use that are moving most, or are penalised least, for their norm."""
        c = self.columns[self.columns["coef"] != 0]
        ranks = -np.abs(moves[self.columns["coef"] != 0]) * c["norm"], c["l1"] / c["norm"]
        return c["id"][np.union1d(*(np.argsort(rank)[:CRAWLERS] for rank in ranks))]

    def _descend(
        self,
        coefs: Array,
        start: Array,
        lam: float,
        tol: float,
        allowed: float,
        most: int,
        scouts: bool,
    ) -> tuple[int, Array, Array, Array]:
        """Improve `coefs` on the preconditioned problem, until its gap should be within `allowed`.

        Returns the cycles taken, the coefficients, the weighted residual, and a dual point near it.
        """
        metric, effort, packed = self._metric, self._effort, self._metric.packed
        count, cycles = len(packed.columns), 0
        iterates, residuals = np.empty((DEPTH + 2, count)), np.empty((DEPTH + 2, len(start)))
        iterates[0], residuals[0] = metric.packed_coefs(coefs), start
        subspace = metric.subspace
        slopes = subspace.slopes(self.columns, coefs, lam)
        packed.columns["slope"][: len(slopes)] = slopes
        scratch = np.empty((DEPTH + 1, count)), np.empty((DEPTH + 1, DEPTH))
        while True:
            cycles += accelerated_cycles(
                packed, lam, effort.share * allowed, most - cycles, iterates, residuals, *scratch
            )
            checkpoint()
            dual = residuals[0].copy()
            gap, pushed = 0.0, np.empty(count, np.int64)
            if self._lasso and not (scouts and cycles == most):  # scouting needs no proof
                gap = project_dual(packed, iterates[0], lam, MARGIN * tol, dual, pushed)
            effort.attempts += 1
            if gap <= allowed or cycles >= most or effort.attempts % CHECKED_ATTEMPTS == 0:
                coefs = metric.unpacked_coefs(iterates[0], coefs, self.columns)
                return cycles, coefs, residuals[0] * metric.scale, dual * metric.scale
            effort.tighten()

    def _is_slow(self, sub: Subproblem, side: int, cycles: int, entries: int, allowed: int) -> bool:
        """Whether a factor with this many rows would have been faster, or needs the sweeps left."""
        direct = FACTORINGS * side**3 + (0 if sub.sparse else entries * side)
        costly = cycles * entries * ENTRY_COST > direct
        slow = costly and cycles >= (PATIENCE if sub.sparse else 4 * DEPTH)
        return side <= self._largest_factor and (slow or (2 * cycles >= allowed and not sub.sparse))
