"""Which inner solver takes a support of which size."""

from collections.abc import Iterator

from .._kernels.active_set import EXACT_SUPPORT
from .covariance import CovarianceSolver
from .descent import DescentSolver
from .dual_newton import DualNewtonSolver
from .subproblem import InnerSolver

# The largest matrix that a path factors again and again.
LARGEST_FACTOR = 4000
UNLIMITED = 1 << 62


def inner_solvers(n: int, sparse: bool, has_l2: bool) -> Iterator[InnerSolver]:
    """The solvers that one path passes through, each taking over when the last gives up."""
    # An L2 term lets the support outgrow n, and then the n x n form is the smaller one.
    by_rows = has_l2 and n <= LARGEST_FACTOR
    gram_limit = max(EXACT_SUPPORT, 3 * n // 2) if by_rows else LARGEST_FACTOR
    if sparse:
        yield CovarianceSolver(EXACT_SUPPORT, has_l2)
        yield DescentSolver(patient_beyond=UNLIMITED if by_rows else LARGEST_FACTOR)
    yield CovarianceSolver(gram_limit, has_l2)
    yield DualNewtonSolver() if by_rows else DescentSolver(patient_beyond=-1)
