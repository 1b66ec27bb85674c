"""Newton's method on the dual, for supports larger than n: its systems are n x n.

With an L2 term, a dual point t fixes the coefficients: w(t) = clip(soft(Z't, lam l1) / (lam l2)).
The optimum solves t = y - Z w(t). That equation is the gradient of a convex, piecewise quadratic
function, whose Hessian is I + K / lam, with K the sum of z z' / l2 over the free columns.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from ..._runtime import Array, checkpoint, factoring, split
from .stepwise import StepwiseSolver
from .subproblem import Subproblem

# A column with little or no L2 term is tied to its last value, by this share of the others' joint
# L2 weight. A weaker tie converges in fewer steps, and costs the Hessian digits.
PROXIMAL = 1e-3
# Steps without a smaller gap, after which rounding is all that is left.
STALLS = 60
LINE_SEARCH_STEPS = 50


class DualNewtonSolver(StepwiseSolver):
    _lam = 0.0  # of the last step

    def begin(self, sub: Subproblem) -> None:
        super().begin(sub)
        c, n = self.columns, len(sub.residual)
        self._l1, self._lower, self._upper = c["l1"].copy(), c["lower"].copy(), c["upper"].copy()
        square, damped = c["norm"] ** 2, c["l2"] > 0
        joint = np.median(square[damped] / c["l2"][damped]) * len(c) if damped.any() else 1.0
        self._l2 = np.maximum(c["l2"], PROXIMAL * square / joint)
        self._ties = self._l2 - c["l2"]
        self._in_kernel, self._kernel = np.zeros(len(c), bool), np.zeros((n, n))

    def solve_step(self, sub: Subproblem, step: Any) -> bool:
        lam, tol = float(step["lam"]), float(step["tol"])
        dual = sub.residual * (lam / (self._lam or lam))  # this scaling leaves w(t) as it is
        self._lam, stalls, best, length = lam, 0, np.inf, 0.0
        tie = lam * self._ties
        anchors = self.columns["coef"].copy()
        lowest = self.objective(sub, lam), anchors
        while True:
            sub.correlate(dual)
            gradient = sub.gradient + tie * anchors
            coefs = self._move(sub, gradient, lam)
            gap = self.measure_gap(sub, lam, dual, known=True)
            lowest = min(lowest, (self.objective(sub, lam), coefs), key=lambda pair: pair[0])
            stalls, best = (0, gap) if gap < 0.9 * best else (stalls + 1, best)
            # A full step that leaves the free columns as they were has solved the equation.
            settled = length == 1.0 and np.array_equal(self._is_free(coefs), self._in_kernel)
            if gap <= tol and (stalls >= 3 or (settled and not tie.any())):
                return True
            if step["sweeps"] >= step["max_sweeps"] or stalls >= STALLS:
                sub.move_to(lowest[1])  # the dual's steps need not lower the objective
                self.measure_gap(sub, lam, sub.residual.copy())
                return True
            if settled and tie.any():
                gradient += tie * (coefs - anchors)
                anchors, coefs = coefs, self._move(sub, gradient, lam)
            with factoring(len(dual)):
                direction = self._direction(sub, coefs, lam, sub.residual - dual)
            length = self._line_search(sub, lam, dual, direction, gradient, coefs)
            dual = dual + length * direction
            step["sweeps"] += 1
            checkpoint()

    def _move(self, sub: Subproblem, gradient: Array, lam: float) -> Array:
        coefs = self._coefs(gradient, lam)
        sub.move_to(coefs)
        return coefs

    def _is_free(self, coefs: Array) -> Array:
        return ((coefs != 0) | (self._l1 == 0)) & (self._lower < coefs) & (coefs < self._upper)

    def _coefs(self, gradient: Array, lam: float) -> Array:
        shrunk = gradient - np.clip(gradient, -lam * self._l1, lam * self._l1)
        return np.clip(shrunk / (lam * self._l2), self._lower, self._upper)

    def _direction(self, sub: Subproblem, coefs: Array, lam: float, error: Array) -> Array:
        free = self._is_free(coefs)
        for changed, sign in ((free & ~self._in_kernel, 1.0), (self._in_kernel & ~free, -1.0)):
            which = changed.nonzero()[0]
            for part in split(len(which), 1 + len(which) // 1024):
                scaled = sub.dense_columns(which[part]) / np.sqrt(self._l2[which[part], None])
                self._kernel = blas.dsyrk(sign, scaled.T, 1.0, self._kernel, overwrite_c=True)
        self._in_kernel = free
        system = self._kernel.copy(order="F")
        # The floor keeps the system positive in spite of the rounding of K.
        np.einsum("ii->i", system)[:] += max(lam, 1e-14 * np.trace(system))
        factor, failed = lapack.dpotrf(system, overwrite_a=True, clean=False)
        return error if failed else lam * lapack.dpotrs(factor, error)[0]

    def _line_search(
        self, sub: Subproblem, lam: float, dual: Array, direction: Array, gradient: Array, w: Array
    ) -> float:
        """A step of at most 1 near the minimum along `direction`, where the slope is monotone."""
        sub.correlate(direction)
        change, start = sub.gradient, direction @ (dual - sub.residual)

        def slope(t: float) -> float:
            moved = self._coefs(gradient + t * change, lam) - w
            return start + t * (direction @ direction) + change @ moved

        low, high, at_low, at_high = 0.0, 1.0, start, slope(1.0)
        if start >= 0 or at_high <= -0.1 * start:
            return 1.0
        for turn in range(LINE_SEARCH_STEPS):
            share = 0.5 if turn % 2 else at_low / (at_low - at_high)
            t = low + share * (high - low)
            if abs(at_t := slope(t)) <= -0.1 * start:
                return t
            if at_t < 0:
                low, at_low = t, at_t
            else:
                high, at_high = t, at_t
        return low
