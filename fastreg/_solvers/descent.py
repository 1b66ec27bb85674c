"""Accelerated descent on the residual: linear in time and memory, whatever the support."""

import numpy as np

from .._kernels.active_set import EXACT_SUPPORT, WORK_BUDGET
from .._kernels.descent import DEPTH, accelerated_cycles
from .._runtime import checkpoint
from .stepwise import StepwiseSolver
from .subproblem import Subproblem

# Zero coefficients whose gradient is expected within this share of the threshold are cycled too.
NEAR = 0.995
# A stored entry costs descent about as much as this many multiply-adds cost a factorisation.
ENTRY_COST = 20
PATIENCE = 200


class DescentSolver(StepwiseSolver):
    """Gives up where a direct method would be faster, unless the support is `patient_beyond`."""

    def __init__(self, patient_beyond: int) -> None:
        self._patient_beyond = patient_beyond

    def begin(self, sub: Subproblem) -> None:
        super().begin(sub)
        # Columns of equal length in a row let the processor predict the end of each loop.
        self._by_length = np.argsort(self.columns["length"], kind="stable")
        self._l1, self._lower, self._upper = (
            self.columns[name].copy() for name in ("l1", "lower", "upper")
        )
        self._history: list[tuple] = []

    def solve_step(self, sub: Subproblem, lam: float, sweeps: int) -> tuple[bool, int]:
        coefs, expected = self._extrapolate(sub, lam)
        precision, used, cycled = 2 * sub.tol, 0, np.zeros(len(coefs), bool)
        while True:
            cycled |= (coefs != 0) | (np.abs(expected) > NEAR * lam * self._l1)
            active = self._by_length[cycled[self._by_length]]
            columns = self.columns.take(active)
            entries = columns["length"].sum() + len(sub.residual)
            most = min(sweeps - used, max(int(WORK_BUDGET / entries / 4), 2 * DEPTH), PATIENCE)
            iterates = np.empty((DEPTH + 2, len(active)))
            residuals = np.empty((DEPTH + 2, len(sub.residual)))
            iterates[0], residuals[0] = coefs[active], sub.residual
            scratch = np.empty((DEPTH, len(active))), np.empty((DEPTH + 1, DEPTH))
            cycles = accelerated_cycles(
                sub.block, columns, lam, precision, most, iterates, residuals, *scratch
            )
            used += cycles
            coefs[active], sub.residual[:] = iterates[0], residuals[0]
            self.columns["coef"] = coefs
            checkpoint()
            gap, support = self.measure_gap(sub, lam, sub.residual), np.count_nonzero(coefs)
            slow = used >= PATIENCE and used * entries * ENTRY_COST > support**3 / 3
            if support <= self._patient_beyond and (slow or support < 0.8 * EXACT_SUPPORT):
                return False, used
            if gap <= sub.tol or used >= sweeps or precision < 1e-17:
                self._history = [*self._history[-1:], (lam, coefs, sub.gradient.copy())]
                return True, used
            expected = sub.gradient
            if cycles < most:
                precision *= 0.5

    def _extrapolate(self, sub: Subproblem, lam: float) -> tuple:
        """Move along the line through the last two solutions; also predict the gradients."""
        if len(self._history) < 2 or self._history[0][0] == self._history[1][0]:
            return self.columns["coef"].copy(), sub.gradient
        (lam0, coefs0, gradient0), (lam1, coefs1, gradient1) = self._history
        ahead = min((lam1 - lam) / (lam0 - lam1), 2.0)
        coefs = np.clip(coefs1 + ahead * (coefs1 - coefs0), self._lower, self._upper)
        coefs[coefs * coefs1 <= 0] = 0.0
        sub.step(coefs - coefs1)
        return coefs, gradient1 + ahead * (gradient1 - gradient0)
