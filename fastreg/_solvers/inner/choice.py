"""Which inner solver takes a batch, and which takes over when that one gives up."""

import numpy as np

from ..._kernels.active_set import EXACT_SUPPORT
from ..._kernels.gap import Batch
from .covariance import CovarianceSolver
from .descent import DescentSolver
from .dual_newton import DualNewtonSolver
from .exposure import Exposure
from .orthogonal import ROUNDING, OrthogonalSolver
from .stepwise import StepwiseSolver
from .subproblem import Subproblem

# Each has `solve`, which records the batch's steps from `sub.done` on or returns False to ask for
# another method, and `keep`, which puts first the records that must lead the next working set.
InnerSolver = CovarianceSolver | DualNewtonSolver | StepwiseSolver

# The largest matrix that a path factors again and again.
LARGEST_FACTOR = 4000
# Up to this multiple of n, or this support, its own factor is cheaper than the dual's n x n one.
GRAM_ROWS, LEAST_GRAM = 1.2, 100
# It stays so for this much longer while it must be solved exactly, which takes the dual more steps.
EXACT_STRETCH = 1.25
# On up to this many sparse columns, the lasso's factor is cheaper than the proofs of descent.
FEW_SPARSE_COLUMNS = 1100
# Each time that descent hands a support back, the covariance method may take this much more.
HYSTERESIS = 1.25
# A warm start whose terms add up to more than this multiple of y would leave its rounding behind.
LARGEST_START = 1e4


class InnerSolvers:
    """One path's current inner solver, for least squares on n rows."""

    def __init__(self, n: int, has_l2: bool, favours_descent: bool, noise: float) -> None:
        self._n, self._has_l2, self._noise, self._deflates = n, has_l2, noise, True
        self._prefers_descent = favours_descent and n > EXACT_SUPPORT
        # An L2 term lets the support outgrow n, and then the n x n form is the smaller one.
        self._by_rows = self._has_l2 and n <= LARGEST_FACTOR
        stretched = min(EXACT_STRETCH * GRAM_ROWS * n, EXACT_SUPPORT)
        beside_rows = int(max(LEAST_GRAM, stretched, GRAM_ROWS * n))
        self._largest_gram = beside_rows if self._by_rows else LARGEST_FACTOR
        self._gram_limit = EXACT_SUPPORT if self._prefers_descent else self._largest_gram
        self._solver = self._covariance()
        self._exposure, self._may_orthogonalise = Exposure(noise), True

    def solve(self, sub: Subproblem, batch: Batch) -> int:
        """Solve the batch's first `sub.done` steps. Returns how many records to keep."""
        while not self._solver.solve(sub, batch):
            self._change(int(np.count_nonzero(sub.columns["coef"])))
            sub.columns["place"] = -1
        rounding = ROUNDING if isinstance(self._solver, OrthogonalSolver) else sub.rounding
        spoilt = self._exposure.first_spoilt_step(sub, batch.steps[: sub.done], rounding)
        if spoilt is not None and self._may_orthogonalise:
            self._may_orthogonalise, self._solver = False, OrthogonalSolver()
            sub.done, sub.columns["place"] = spoilt, -1
            return self.solve(sub, batch)
        return self._solver.keep(sub)

    def start_with_descent(self, well_conditioned: bool) -> None:
        self._deflates = not well_conditioned  # without a common direction it only slows descent
        self._prefers_descent, self._gram_limit = True, EXACT_SUPPORT
        self._solver = self._iterative()

    def start_warm(self, terms: float) -> bool:
        """Whether a warm start may be used, whose terms add up to this multiple of y."""
        return terms <= LARGEST_START

    def forget_columns(self) -> None:
        """The next batch has other values in its columns, so keep only the choice of method."""
        self._exposure = Exposure(self._noise)
        if isinstance(self._solver, DescentSolver):
            self._solver.forget_solutions()
        elif isinstance(self._solver, DualNewtonSolver):
            self._solver = DualNewtonSolver(self._n)
        elif isinstance(self._solver, CovarianceSolver):
            self._solver = CovarianceSolver(self._n, self._gram_limit, self._has_l2)

    def _change(self, support: int) -> None:
        if isinstance(self._solver, DualNewtonSolver):
            # On a small support it may lack only the last digits, so it gets another turn once the
            # support is large. If it fails there too, the other solvers take over for good.
            self._by_rows = max(support, self._largest_gram) < EXACT_SUPPORT
            self._largest_gram = EXACT_SUPPORT if self._by_rows else LARGEST_FACTOR
            self._gram_limit = self._largest_gram
        elif not isinstance(self._solver, DescentSolver):
            self._solver = self._iterative()
            return
        elif self._solver.too_slow:
            self._prefers_descent, self._gram_limit = False, self._largest_gram
        self._solver = self._covariance() if support <= self._gram_limit else self._iterative()

    def _covariance(self) -> InnerSolver:
        limit = self._gram_limit
        self._gram_limit = min(int(HYSTERESIS * limit), self._largest_gram)
        return CovarianceSolver(self._n, limit, self._has_l2)

    def _iterative(self) -> InnerSolver:
        if self._by_rows and not self._prefers_descent:
            return DualNewtonSolver(self._n)
        return DescentSolver(self._n, LARGEST_FACTOR, self._by_rows, self._deflates)
