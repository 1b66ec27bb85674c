"""Which inner solver takes a support of which size."""

from .._kernels.active_set import EXACT_SUPPORT
from .covariance import CovarianceSolver
from .descent import DescentSolver
from .dual_newton import DualNewtonSolver
from .subproblem import InnerSolver

# The largest matrix that a path factors again and again.
LARGEST_FACTOR = 4000
# Up to this multiple of n, updating a factor of the support beats factoring n x n at every step.
GRAM_ROWS = 2.5
# Each time that descent hands a support back, the covariance method may take this much more.
HYSTERESIS = 1.25


class SolverChoice:
    """One path's solver, which changes when one gives up."""

    def __init__(self, n: int, sparse: bool, has_l2: bool) -> None:
        self._has_l2, self._prefers_descent = has_l2, sparse and n > EXACT_SUPPORT
        # An L2 term lets the support outgrow n, and then the n x n form is the smaller one.
        self._by_rows = has_l2 and n <= LARGEST_FACTOR
        beside_rows = min(max(EXACT_SUPPORT, int(GRAM_ROWS * n)), 3 * LARGEST_FACTOR // 2)
        self._largest_gram = beside_rows if self._by_rows else LARGEST_FACTOR
        self._gram_limit = EXACT_SUPPORT if self._prefers_descent else self._largest_gram
        self._n = n
        self.solver = self._iterative() if self._prefers_descent else self._covariance()

    def change(self, support: int) -> None:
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
