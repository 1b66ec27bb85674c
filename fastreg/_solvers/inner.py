"""Which inner solver takes a support of which size."""

import numpy as np

from .._kernels.active_set import EXACT_SUPPORT
from .._kernels.gap import Batch
from .covariance import CovarianceSolver
from .descent import DescentSolver
from .dual_newton import DualNewtonSolver
from .exposure import Exposure
from .orthogonal import ROUNDING, OrthogonalSolver
from .subproblem import InnerSolver, Subproblem

# The largest matrix that a path factors again and again.
LARGEST_FACTOR = 4000
# Up to this multiple of n, updating a factor of the support beats factoring n x n at every step.
GRAM_ROWS = 2.5
# Each time that descent hands a support back, the covariance method may take this much more.
HYSTERESIS = 1.25
# Rounding may hide this share of the objective before a batch is solved again.
NEGLIGIBLE = 1e-10


class SolverChoice:
    """One path's solver, which changes when one gives up."""

    def __init__(self, n: int, sparse: bool, has_l2: bool) -> None:
        self._has_l2, self._prefers_descent = has_l2, sparse and n > EXACT_SUPPORT
        # An L2 term lets the support outgrow n, and then the n x n form is the smaller one.
        self._by_rows = has_l2 and n <= LARGEST_FACTOR
        beside_rows = min(max(EXACT_SUPPORT, int(GRAM_ROWS * n)), 3 * LARGEST_FACTOR // 2)
        self._largest_gram = beside_rows if self._by_rows else LARGEST_FACTOR
        self._gram_limit = EXACT_SUPPORT if self._prefers_descent else self._largest_gram
        self._n, self._exposure, self._may_orthogonalise = n, Exposure(), True
        self.solver = self._iterative() if self._prefers_descent else self._covariance()

    def solve(self, sub: Subproblem, batch: Batch) -> None:
        """Solve the batch's first steps, and again by an SVD if rounding spoils them."""
        while not self.solver.solve(sub, batch):
            self._change(int(np.count_nonzero(sub.columns["coef"])))
            sub.columns["place"] = -1
        steps, orthogonal = batch.steps[: sub.done], isinstance(self.solver, OrthogonalSolver)
        hidden = self._exposure.hidden_gains(sub, steps, ROUNDING if orthogonal else sub.rounding)
        steps["gap"] = np.minimum(steps["gap"] + hidden, 1.0)
        stalled = (steps["gap"] > steps["tol"]) & (steps["sweeps"] < steps["max_sweeps"])
        spoilt = steps["asked"] & (stalled | (hidden > NEGLIGIBLE))
        if self._may_orthogonalise and spoilt.any():
            self._may_orthogonalise, self.solver = False, OrthogonalSolver()
            sub.done, sub.columns["place"] = int(spoilt.argmax()), -1
            self.solve(sub, batch)

    def _change(self, support: int) -> None:
        if not isinstance(self.solver, DescentSolver):
            self.solver = self._iterative()
            return
        if self.solver.too_slow:
            self._prefers_descent, self._gram_limit = False, self._largest_gram
        self.solver = self._covariance() if support <= self._gram_limit else self._iterative()

    def _covariance(self) -> InnerSolver:
        limit = self._gram_limit
        self._gram_limit = min(int(HYSTERESIS * limit), self._largest_gram)
        return CovarianceSolver(limit, self._has_l2)

    def _iterative(self) -> InnerSolver:
        if self._by_rows and not self._prefers_descent:
            return DualNewtonSolver()
        return DescentSolver(self._n, LARGEST_FACTOR, self._by_rows)
